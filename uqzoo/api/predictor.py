"""What a single fit and a blend of fits have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd
import xarray as xr

from uqzoo.api.answer import as_html
from uqzoo.api.answer_wording import answer_for
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, check_choice, check_seed
from uqzoo.base.parallel import Executor
from uqzoo.data.rows import Data
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.posterior.acquisition import Goal
from uqzoo.posterior.active_learning import suggest
from uqzoo.posterior.coefficients import coefficients
from uqzoo.posterior.contrast import Contrast, contrast
from uqzoo.posterior.model_average import Measure, ModelAverage
from uqzoo.posterior.sobol import sobol
from uqzoo.predictive.decomposition import as_dataset
from uqzoo.predictive.distribution import Predictive, check_level
from uqzoo.storage import netcdf, records
from uqzoo.validation import arviz_results, holdout
from uqzoo.validation.conformal import Conformal, conformal
from uqzoo.validation.folds import check_count
from uqzoo.validation.health import Health
from uqzoo.validation.permutation_importance import permutation_importance
from uqzoo.validation.schemes import LeaveOneOut, choose_scheme

_FEWEST_SHOWN = 10
_MOST_SHOWN = 2000


class Predictor(ABC):
    """Anything that predicts: a `Fit` or a `Blend`.

    Attributes
    ----------
    annotations
        Values that can be written as JSON, and are saved with the fit.
    """

    annotations: Mapping[str, Any]

    def predict(
        self, X: Any, *, noise: bool = True, executor: Executor | None = None, progress: bool = True
    ) -> Predictive:
        """The distribution of y at each row of `X` or, with `noise=False`, that of its mean.

        Columns are matched to the training ones by name, and others are ignored. Under a log
        transform, `noise=False` gives the distribution of exp(the mean of ln y).
        """
        if self.classes and not noise:
            raise InputError("Classes have no noise to leave out. Use proba() or function_draws().")
        return self.model_average.predict(X, noise, executor, progress)

    def outside(self, X: Any) -> Array:
        """Which rows lie beyond the training range, or in a gap among the training rows."""
        return self.model_average.outside(X)

    def function_draws(self, X: Any, size: int = 1000, *, seed: int | None = None) -> Array:
        """Joint draws of the underlying function: `size` x rows, or `size` x rows x classes.

        They keep the correlation between rows, and hold no noise. For draws of y that do both, use
        `predict(X).rvs(joint=True)`.
        """
        if size < 1:
            raise InputError(f"size must be at least 1, not {size}.")
        return self.model_average.function_draws(X, size, seed)

    def coefficients(
        self, *, level: float = 0.9, part: Literal["main", "zero", "one"] = "main"
    ) -> pd.DataFrame:
        """The coefficients of `Linear`, `Polynomial` or `MLE`, in the user's units.

        Parameters
        ----------
        part
            In a family with extra zeros or ones, `"zero"` or `"one"` gives the coefficients of
            their log odds. The main ones are then about the other values.

        Returns
        -------
        pandas.DataFrame
            By `term`, and by `class` if there are more than two: `mean`, `sd`, and the `lower` and
            `upper` ends of a central interval of probability `level`. For `MLE` these are the
            estimate, its standard error and its confidence interval. Under a log or logit link,
            the exponentials of `mean` and of the ends follow, as `rate_ratio`, `odds_ratio` or
            the like; the intercept's is then a rate or odds. `baseline` is the level that a text
            input's is measured from. Log odds are against `attrs["baseline_class"]`.

        Raises
        ------
        InputError
            If the model has no coefficients. `contrast` serves every model.

        Examples
        --------
        >>> fit.coefficients().loc["income", ["lower", "upper"]]  # doctest: +SKIP
        """
        check_level(level)
        check_choice("part", part, ("main", "zero", "one"))
        return coefficients(self.model_average, level, part)

    def contrast(self, X_a: Any, X_b: Any, *, level: float = 0.9, seed: int = 0) -> Contrast:
        """The expected y at the rows `X_a`, less that at `X_b`: row by row, and on average.

        Both come from the same joint draws, so the uncertainty that they share cancels. Classes
        are compared by their probabilities. Where ln y has Student's tails, y has no mean, and
        medians are compared. A contrast is the model's, and need not be a causal effect.

        Parameters
        ----------
        X_a, X_b
            Rows that are paired by position. A single row is paired with each of the other's.
        level
            The probability of the central intervals.

        Returns
        -------
        Contrast
            With the tables `rows` and `average`.

        Examples
        --------
        >>> fit.contrast(X.assign(dose="high"), X.assign(dose="low")).average  # doctest: +SKIP
        """
        check_level(level)
        check_seed(seed)
        return contrast(self.model_average, X_a, X_b, level, seed)

    @property
    def sampling_problems(self) -> tuple[str, ...]:
        """The part of `health.problems` that bears on predictions. It is free to ask for."""
        return self.model_average.sampling_problems

    @property
    @abstractmethod
    def health(self) -> Health:
        """Whether the sampling and the LOO can be trusted, and what to do if not."""

    @property
    @abstractmethod
    def method(self) -> str:
        """How the posterior was found, or `"blend"`."""

    @abstractmethod
    def evidence(self, method: str | None = None) -> Evidence:
        """The marginal likelihood."""

    @abstractmethod
    def _record(self, groups: records.Groups) -> records.Record:
        """The manifest of a saved file. Its ArviZ groups are added to `groups`."""

    @property
    @abstractmethod
    def model_average(self) -> ModelAverage:
        """The value that the lower layers work on. It is internal."""

    @property
    def data(self) -> Data:
        """The training rows, as the models see them."""
        return self.model_average.data

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels, as given. Empty in regression."""
        return self.data.schema.classes

    @property
    def X(self) -> pd.DataFrame:
        """The training inputs."""
        return self.data.schema.index.labelled(self.model_average.X)

    @property
    def y(self) -> pd.Series:
        """The training target."""
        return self.data.schema.index.labelled(self.model_average.y)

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
            model adds. With effects, `new_groups` is the part that comes of not knowing a row's
            group. The coordinate `outside` marks rows outside the training data and, for
            entropy, `near_ceiling` marks rows where the draws are too few to show all of it. The
            attribute `scale` is `"log"` where a variance is that of ln y.
        """
        measure = measure or self.model_average.measure
        check_choice("measure", measure, ("variance", "entropy"))
        check_choice("unit", unit, ("nats", "bits"))
        predictive = self.predict(X, executor=executor, progress=progress)
        on_log = predictive.logged and measure == "variance"
        parts = self.model_average.parts(X, predictive, measure)
        result = as_dataset(parts, measure, unit).assign_coords(outside=("obs", self.outside(X)))
        return result.assign_attrs(
            scale="log" if on_log else "original", problems=" ".join(self.sampling_problems)
        )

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
            holdout.repair(self.model_average, budget, executor)
        return arviz_results.loo_result(self.model_average)

    def kfold(
        self,
        folds: int = 10,
        *,
        groups: Any = None,
        time: Any = None,
        executor: Executor | None = None,
    ) -> Any:
        """K-fold cross-validation, as ArviZ's result. The refits are remembered and saved.

        Parameters
        ----------
        groups
            One label per training row, or the name of an input. Whole groups are then held out,
            and the standard error counts groups, not rows.
        time
            One date or number per training row, or the name of an input. The rows are cut into
            `folds` + 1 stretches, and each but the first is predicted from those before it. Only
            those are scored, and the standard error counts stretches.
        executor
            Where to run the refits, such as a Dask client.

        Warns
        -----
        TrustWarning
            If a refit does not converge, or fails. A failure makes its rows and the total NaN.
        """
        check_count("folds", folds, 2 if time is None else 1)
        scheme = choose_scheme(groups=groups, folds=folds, time=time)
        return arviz_results.kfold_result(self.model_average, scheme, executor)

    def conformal(
        self, X: Any, level: float = 0.9, *, folds: int = 10, executor: Executor | None = None
    ) -> Conformal:
        """Intervals whose coverage does not rest on the model being right.

        Jackknife+ where the model has it in closed form, otherwise CV+ from `folds` refits.
        """
        return conformal(self.model_average, X, level, folds, executor)

    def suggest(
        self, candidates: Any, n: int = 1, *, goal: Goal | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """The `n` rows of `candidates` that are best observed together.

        Parameters
        ----------
        goal
            By default, to learn the most about all the candidates. `"maximize"` and `"minimize"`
            look for the best mean of y, and a number for where that mean crosses it. For two
            classes, these are about the probability of the second.

        Returns
        -------
        pandas.DataFrame
            The chosen rows, best first, indexed by their `position` among the candidates. The last
            column, `gain`, is what each adds to the picks before it: the fall in the candidates'
            mean epistemic variance, weighted to those near any threshold; or the expected
            improvement on the best row so far. (If the candidates have a `gain`, this is `gain_`.)
            `attrs["epistemic"]` is that variance before any pick, `attrs["scale"]` is `"log"` where
            these are of ln y, `attrs["considered"]` counts the candidates that were weighed
            jointly, and `attrs["problems"]` repeats any problems with the fit's sampling.
        """
        return suggest(self.model_average, candidates, n, seed, goal)

    def sensitivity(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        level: float = 0.9,
        seed: int = 0,
        groups: Any = None,
        folds: int | None = None,
        test: tuple[Any, Any] | None = None,
        time: Any = None,
    ) -> pd.DataFrame:
        """Which inputs matter to the model. That is not to say that they cause anything.

        Parameters
        ----------
        inputs
            For every input: a frozen `scipy.stats` distribution, a list of equally likely values,
            or one value. They are taken as independent. Leave it out for the table's own inputs.
        level
            The probability of the intervals.
        groups, folds, test, time
            Without `inputs`, how rows are held out, as in `compare`.

        Returns
        -------
        pandas.DataFrame
            By input. With `inputs`, the Sobol indices of the function: `first`, the share of its
            variance that the input explains alone, and `total`, with all its interactions. Without,
            `worth`, by which the held-out score worsens if the input is not known; `share`, that
            over the score; `important`; and `shared_with`, the inputs so closely bound to it
            that they have one worth together. `attrs["score"]` names the score. Indices and worth
            have `_lower` and `_upper` ends.
        """
        check_level(level)
        check_seed(seed)
        if inputs is None:
            scheme = choose_scheme(groups=groups, folds=folds, test=test, time=time)
            held = scheme.hold_out(self.model_average)
            return permutation_importance(self.model_average, held, level, seed)
        if any(option is not None for option in (groups, folds, test, time)):
            raise InputError(
                "Sobol indices hold out no rows. Give either inputs or a way to score."
            )
        return sobol(self.model_average, inputs, level, seed)

    def _first_screen(self, name: str) -> str:
        """The answer for a notebook, where it is quick to find and there are rows to judge by."""
        optimised = any(
            m.settings.method == "optimise" for m in self.model_average.members.values()
        )
        if (
            optimised
            or self.data.has_fractions
            or not _FEWEST_SHOWN <= len(self.data) <= _MOST_SHOWN
        ):
            return ""
        held = LeaveOneOut().hold_out(self.model_average)
        return as_html(answer_for(name, self.model_average, held, self.health.verdict))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `uqzoo.load` reads. It contains the training rows."""
        netcdf.write(path, self._record)
