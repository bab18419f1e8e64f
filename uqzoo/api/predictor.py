"""What a single fit and a blend of fits have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
import xarray as xr

from uqzoo.base.arrays import Array
from uqzoo.base.errors import check_choice
from uqzoo.base.parallel import Executor
from uqzoo.data import columns as encoding
from uqzoo.data.rows import Data
from uqzoo.predictive.public import Predictive, label_array
from uqzoo.validation import refits

if TYPE_CHECKING:
    from uqzoo.api.fit import Fit
    from uqzoo.inference.convergence import Health
    from uqzoo.inference.evidence import Evidence
    from uqzoo.validation.conformal import Conformal
    from uqzoo.validation.loo import Pointwise

type Measure = Literal["variance", "entropy"]


class Fitted(ABC):
    """Anything that predicts: a `Fit` or a `Blend`.

    Attributes
    ----------
    data
        The training rows.
    annotations
        Values that can be written as JSON, and are saved with the fit.
    """

    data: Data
    annotations: Mapping[str, Any]

    @abstractmethod
    def predict(
        self, X: Any, *, noise: bool = True, executor: Executor | None = None, progress: bool = True
    ) -> Predictive:
        """The distribution of y at each row of `X` or, with `noise=False`, that of its mean.

        Columns are matched to the training ones by name, and others are ignored. Under a log
        transform, `noise=False` gives the distribution of exp(the mean of ln y).
        """

    @abstractmethod
    def outside(self, X: Any) -> Array:
        """Which rows lie beyond the training range, or in a gap among the training rows."""

    @abstractmethod
    def function_draws(self, X: Any, size: int = 1000, *, seed: int | None = None) -> Array:
        """Joint draws of the underlying function: `size` x rows, or `size` x rows x classes.

        Unlike `rvs`, they keep the correlation between rows, so that a sum or a difference over
        rows has the right uncertainty. They hold no noise.
        """

    @property
    @abstractmethod
    def sampling_problems(self) -> tuple[str, ...]:
        """The part of `health.problems` that bears on predictions. It is free to ask for."""

    @property
    @abstractmethod
    def health(self) -> "Health":
        """Whether the sampling and the LOO can be trusted, and what to do if not."""

    @property
    @abstractmethod
    def method(self) -> str:
        """How the posterior was found, or `"blend"`."""

    @abstractmethod
    def evidence(self, method: str | None = None) -> "Evidence":
        """The marginal likelihood."""

    @abstractmethod
    def _loo_result(self) -> Any:
        """ArviZ's result for LOO as it stands."""

    @property
    @abstractmethod
    def _pointwise(self) -> "Pointwise":
        """Each training row's scores."""

    @property
    @abstractmethod
    def _members(self) -> list[tuple["Fit", float]]:
        """The fits that predictions come from, with their shares. A fit is its own only member."""

    @abstractmethod
    def _with_members(self, fits: Sequence["Fit"]) -> "Fitted":
        """The like of this, made of other fits in place of `_members`."""

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels, as given. Empty in regression."""
        return self.data.schema.classes

    @property
    def X(self) -> pd.DataFrame:
        """The training inputs."""
        return self.data.schema.decode(self.data)

    @property
    def y(self) -> pd.Series:
        """The training target."""
        observed = self.data.observed
        values = label_array(self.classes)[observed] if self.classes else observed
        return pd.Series(values, name=self.data.schema.target, copy=True)

    def decompose(
        self,
        X: Any,
        *,
        measure: Measure | None = None,
        unit: Literal["nats", "bits"] = "nats",
        executor: Executor | None = None,
        progress: bool = True,
    ) -> xr.Dataset:
        """Split each row's uncertainty into noise and what could be learnt.

        Parameters
        ----------
        measure
            `"variance"`, the default in regression, or `"entropy"`, the default for classes
            and for a blend of models of y with models of ln y.
        unit
            The unit of entropy.

        Returns
        -------
        xarray.Dataset
            Over `obs`: `total`, `aleatoric` and `epistemic`, and any parts of `epistemic` that the
            model adds. The coordinate `outside` marks rows outside the training data and, for
            entropy, `near_ceiling` marks rows where the draws are too few to show all of it. The
            attribute `scale` is `"log"` where a variance is that of ln y.
        """
        from uqzoo.predictive.decomposition import as_dataset

        measure = measure or self._default_measure
        check_choice("measure", measure, ("variance", "entropy"))
        check_choice("unit", unit, ("nats", "bits"))
        predictive = self.predict(X, executor=executor, progress=progress)
        on_log = predictive.logged and measure == "variance"
        parts = (predictive.log_scale() if on_log else predictive)._parts(measure)
        parts.update(self._extra_terms(X, parts["epistemic"], measure, executor, progress))
        result = as_dataset(parts, measure, unit).assign_coords(outside=("obs", self.outside(X)))
        return result.assign_attrs(
            scale="log" if on_log else "original", problems=" ".join(self.sampling_problems)
        )

    def _extra_terms(
        self, X: Any, epistemic: Array, measure: Measure, executor: Executor | None, progress: bool
    ) -> Mapping[str, Array]:
        return {}

    @property
    def _default_measure(self) -> Measure:
        return "entropy" if self.classes else "variance"

    def _frame(self, X: Any) -> pd.DataFrame:
        """New inputs as a table with the training columns' names."""
        (frame, named), schema = encoding.as_frame(X), self.data.schema
        if named and (schema.named or all(column.name in frame for column in schema.columns)):
            return frame
        return self._by_position(X)

    def _by_position(self, X: Any) -> pd.DataFrame:
        return self.data.schema.decode(self.data.schema.encode(X))

    def loo(
        self, *, repair: bool = False, budget: int = 10, executor: Executor | None = None
    ) -> Any:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        Parameters
        ----------
        repair
            Refit without each row whose Pareto k is too high. If there are more such rows than
            `budget`, they share that many refits. If no row's LOO can be trusted, as when chains
            sit in different modes, K-fold takes its place. A repair is remembered, saved, and
            used from then on.
        budget
            The most rows or folds to refit, for each model.
        executor
            Where to run the refits, such as a Dask client.

        Returns
        -------
        arviz.ELPDData
            With `elpd`, `se`, `elpd_i`, `warning`, a `note` of what was done and, except for
            K-fold, `pareto_k`, which is 0 at refitted rows.
        """
        if repair:
            self._repair(budget, executor)
        return self._loo_result()

    def _repair(self, budget: int, executor: Executor | None) -> None:
        for member, _ in self._members:
            refits.repair(member, budget, executor)

    def kfold(
        self, folds: int = 10, *, groups: Any = None, executor: Executor | None = None
    ) -> Any:
        """K-fold cross-validation, as ArviZ's result. The refits are remembered and saved.

        Parameters
        ----------
        groups
            One label per training row, or the name of an input. Whole groups are then held out,
            and the standard error counts groups, not rows.
        executor
            Where to run the refits, such as a Dask client.

        Warns
        -----
        TrustWarning
            If a refit does not converge, or fails. A failure makes its rows and the total NaN.
        """
        from uqzoo.validation.holding import kfold_result

        return kfold_result(self, folds, groups, executor)

    def conformal(
        self, X: Any, level: float = 0.9, *, folds: int = 10, executor: Executor | None = None
    ) -> "Conformal":
        """Intervals whose coverage does not rest on the model being right.

        Jackknife+ where the model has it in closed form, otherwise CV+ from `folds` refits.
        """
        from uqzoo.validation.conformal import conformal

        return conformal(self, X, level, folds=folds, executor=executor)

    def suggest(self, candidates: Any, n: int = 1, *, seed: int = 0) -> pd.DataFrame:
        """The `n` rows of `candidates` that would teach the most if observed together."""
        from uqzoo.posterior.suggest import suggest

        return suggest(self, candidates, n, seed=seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `uqzoo.load` reads. It contains the training rows."""
        from uqzoo.storage.netcdf import save

        save(self, path)
