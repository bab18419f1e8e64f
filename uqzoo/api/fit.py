"""A fitted model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from uqzoo.api.display import card
from uqzoo.api.model import Model, Plan
from uqzoo.api.predictor import Fitted, Measure
from uqzoo.base.arrays import Array, Draws, count, thin
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import Executor, serial_blas
from uqzoo.base.progress import Progress
from uqzoo.data.rows import Data, Rows
from uqzoo.inference.convergence import Convergence, Health
from uqzoo.inference.evidence import Evidence
from uqzoo.inference.settings import Settings
from uqzoo.predictive.combined import Exponentiated
from uqzoo.predictive.families import Categorical, Normal
from uqzoo.predictive.mixture import Distribution, mix
from uqzoo.predictive.public import Predictive, check_level
from uqzoo.validation.loo import (
    MOST_LOG_LIKELIHOODS,
    Pointwise,
    as_arviz,
    as_arviz_kfold,
    importance_loo,
    per_row,
)
from uqzoo.validation.refits import leaving

if TYPE_CHECKING:
    from uqzoo.posterior.support import Support

#: The most components, over rows and draws, in one chunk of a prediction.
_CHUNK = 2_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Fitted):
    """A model's posterior on one data set. It comes from `Model.fit` or `uqzoo.load`.

    Attributes
    ----------
    model
        The specification.
    settings
        The method, the seed, and any run lengths that were given.
    versions
        The libraries that made it.
    """

    model: Model
    data: Data
    settings: Settings
    trace: xr.DataTree
    convergence: Convergence
    evidences: Mapping[str, Evidence]
    versions: Mapping[str, str]
    simpler: Mapping[str, "Fit"] = field(default_factory=dict)
    annotations: Mapping[str, Any] = field(default_factory=dict)
    #: Costly results, kept once they are computed, and saved with the fit.
    memory: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        verdict = "has problems, see .health" if self.sampling_problems else "ok"
        return f"<Fit of {self.model!r} to {len(self.data)} rows by {self.method}: {verdict}>"

    def _repr_html_(self) -> str:
        how = f"by method {self.method!r} with seed {self.settings.seed}"
        problems, notes = self.sampling_problems, self._plan.notes
        return card(repr(self.model), self.data, how, self.summary(), problems, notes)

    @property
    def method(self) -> str:
        """How the posterior was found."""
        return self.settings.method

    @property
    def nested(self) -> dict[str, "Fit"]:
        """The nested models' fits, simplest first and ending in `"full"`. Only a BNE has any."""
        return {**self.simpler, "full": self} if self.simpler else {}

    @cached_property
    def idata(self) -> xr.DataTree:
        """ArviZ's view of the fit.

        It has `log_likelihood` up to 8 million values, which is 2,000 rows at 4,000 draws. Beyond
        that, `loo` computes it in chunks.
        """
        tree = self.trace.copy()
        tree["observed_data"] = per_row(self.data.observed, "y").to_dataset()
        if "log_likelihood" not in tree and self._keeps_log_likelihood:
            sizes = tree["posterior"].sizes
            values = self._log_likelihood(np.arange(len(self.data))).T
            shaped = values.reshape(sizes["chain"], sizes["draw"], -1)
            coords = dict(zip(("chain", "draw", "obs"), map(np.arange, shaped.shape), strict=True))
            tree["log_likelihood"] = xr.DataArray(shaped, coords=coords).to_dataset(name="y")
        return tree

    def summary(self, *, level: float = 0.9) -> pd.DataFrame:
        """ArviZ's summary of the parameters, with central intervals of probability `level`."""
        from arviz_base import rc_context
        from arviz_stats import summary

        check_level(level)
        if count(self._draws) == 1:
            values = self.trace["posterior"].to_dataset().isel(chain=[0, 0], draw=[0, 0])
            return summary(values, kind="stats", round_to="none")[["mean"]]
        kind = "all" if self.method == "nuts" else "stats"
        names = self._parameters
        with rc_context({"stats.ci_prob": level}):  # the tail ESS reads the global setting
            return summary(
                self.trace, names, kind=kind, ci_prob=level, ci_kind="eti", round_to="none"
            )

    def predict(
        self, X: Any, *, noise: bool = True, executor: Executor | None = None, progress: bool = True
    ) -> Predictive:
        if self.classes and not noise:
            raise InputError("Classes have no noise to leave out. Use proba() or function_draws().")
        return self._predictive(self.data.schema.encode(X), noise, executor, progress)

    def _predictive(
        self,
        rows: Rows,
        noise: bool = True,
        executor: Executor | None = None,
        progress: bool = False,
    ) -> Predictive:
        draws = None if self._is_closed else thin(self._draws, self._plan.predictive_draws)
        build = partial(distribution, self.model, self.data, draws, noise=noise)
        return Predictive(
            lambda index: partial(build, rows.take(index)),
            len(rows),
            self._chunk,
            self.classes,
            self.data.schema.logged,
            executor,
            Progress(type(self.model).__name__, progress),
        )

    def outside(self, X: Any) -> Array:
        return self._support.outside(self.data.schema.encode(X).z)

    def function_draws(self, X: Any, size: int = 1000, *, seed: int | None = None) -> Array:
        if size < 1:
            raise InputError(f"size must be at least 1, not {size}.")
        rows, rng = self.data.schema.encode(X), np.random.default_rng(seed)
        with serial_blas():
            values = self.model.joint_draws(self.data, self._draws, rows, size, rng).swapaxes(0, 1)
        return np.exp(values) if self.data.schema.logged else values

    def evidence(self, method: str | None = None) -> Evidence:
        """The marginal likelihood.

        By default it is exact where there is a closed form, and otherwise bridge sampling's. Ask
        for `"exact"` or `"bridge"` by name, or for `"smc"`, which samples afresh, as a cross-check.
        """
        if method == "smc":
            from uqzoo.inference.smc import smc_evidence

            return smc_evidence(self.model, self.data, self.settings)
        if method is not None and method not in self.evidences:
            raise InputError(
                f"This fit has no {method!r} evidence: 'exact' needs a closed form, and 'bridge' a "
                f"fit by NUTS. Use {listed([*self.evidences, 'smc'])}."
            )
        return self.evidences[method or next(iter(self.evidences))]

    @property
    def estimate(self) -> Any:
        """For `MLE`: the estimate, its Fisher information, standard errors, regions and AIC."""
        estimate = getattr(self.model.closed_form(self.data), "estimate", None)
        if estimate is None:
            raise InputError("Only an MLE fit has a point estimate. Use summary() for a posterior.")
        return estimate

    def bias(self, X: Any, *, level: float = 0.9) -> xr.Dataset:
        """For `BNE`: how the classic ensemble is wrong at each row.

        Returns
        -------
        xarray.Dataset
            Over `obs`: `mean`, which is E(y | x) minus the ensemble's prediction; `sd_ratio`, the
            noise's sd over the constant one; and `skewness`. Each has `_lower` and `_upper` ends of
            a central interval of probability `level`. `p_positive` is the probability that `mean`
            is above zero. Under a log transform, all refer to ln y.
        """
        from uqzoo.posterior.bias import bias

        return bias(self, X, level)

    def warp(self, X: Any, *, level: float = 0.9) -> xr.Dataset:
        """For `BNE`: the learnt G, as `G`, `G_lower` and `G_upper` over `obs` and `u`.

        G(u) is the probability of a y below the u quantile of Gaussian noise of constant size.
        """
        from uqzoo.posterior.bias import warp

        return warp(self, X, level)

    @property
    def sampling_problems(self) -> tuple[str, ...]:
        inner = [
            f"In the nested fit {name!r}, which the split of the uncertainty uses: {problem}"
            for name, fit in self.simpler.items()
            for problem in fit.sampling_problems
        ]
        return (*self.convergence.sampling_problems, *inner)

    @property
    def health(self) -> Health:
        state = leaving(self)
        return Health(
            **{**asdict(self.convergence), "sampling_problems": self.sampling_problems},
            high_k=int(state.scores.doubtful.sum()),
            loo_problems=state.problems,
            notes=(*self._plan.notes, *state.notes),
        )

    def _loo_result(self) -> Any:
        state = leaving(self)
        warning, note = not state.reliable, state.note
        if state.method.endswith("-fold"):
            return as_arviz_kfold(state.scores, warning, len(state.refits), note=note)
        return as_arviz(state.scores, warning, note)

    @property
    def _members(self) -> list[tuple["Fit", float]]:
        return [(self, 1.0)]

    def _with_members(self, fits: Sequence["Fit"]) -> "Fit":
        return fits[0]

    def _extra_terms(
        self, X: Any, epistemic: Array, measure: Measure, executor: Executor | None, progress: bool
    ) -> Mapping[str, Array]:
        each = {
            name: fit.decompose(X, measure=measure, executor=executor, progress=progress)
            for name, fit in self.simpler.items()
        }
        nested = {name: parts["epistemic"].values for name, parts in each.items()}
        return self.model.split_epistemic({**nested, "full": epistemic})

    @cached_property
    def _plan(self) -> Plan:
        return self.model.plan(self.data)

    @property
    def _parameters(self) -> list[str]:
        """The variables worth showing."""
        names = [str(name) for name in self.trace["posterior"].data_vars]
        return [name for name in names if name not in self._plan.nuisance] or names

    @property
    def _is_closed(self) -> bool:
        return self.method == "exact" and count(self._draws) > 1

    @property
    def _chunk(self) -> int:
        return _CHUNK // (max(self._plan.predictive_draws, 200) * max(self.data.n_classes, 1))

    @cached_property
    def _support(self) -> "Support":
        from uqzoo.posterior.support import Support

        return Support(self.data.z)

    @cached_property
    def _draws(self) -> Draws:
        """Every draw of every variable, the fixed ones included."""
        posterior = self.trace["posterior"]
        size = posterior.sizes["chain"] * posterior.sizes["draw"]
        fixed = self.trace["constant_data"].data_vars if "constant_data" in self.trace else {}
        draws = {str(k): np.broadcast_to(v.values, (size, *v.shape)) for k, v in fixed.items()}
        for name, values in posterior.data_vars.items():
            draws[str(name)] = values.values.reshape(size, *values.shape[2:])
        return draws

    @property
    def _keeps_log_likelihood(self) -> bool:
        return len(self.data) * count(self._draws) <= MOST_LOG_LIKELIHOODS

    def _log_likelihood(self, index: Array) -> Array:
        """Rows x draws, in the user's units."""
        with serial_blas():
            parts = self.model.loo_components(self.data, self._draws, index)
            return parts.logpdf(self.data.y[index, None]) + self.data.log_jacobian[index, None]

    @property
    def _pointwise(self) -> Pointwise:
        if "loo" not in self.memory:
            size = count(self._draws)
            source: Callable[[Array], Array] = self._log_likelihood
            if self._keeps_log_likelihood:
                kept = self.idata["log_likelihood"].to_dataset()["y"].values
                source = kept.reshape(size, -1).T.__getitem__
            efficiency = np.clip(np.nan_to_num(self.convergence.ess_bulk or size) / size, 0.1, 1)
            self.memory["loo"] = importance_loo(source, len(self.data), size, efficiency)
        scores: Pointwise = self.memory["loo"]
        return scores


def distribution(
    model: Model, data: Data, draws: Draws | None, rows: Rows, *, noise: bool = True
) -> Distribution:
    """The predictive distribution at a chunk of rows, from draws or else from the closed form."""
    if draws is None:
        closed = model.closed_form(data)
        assert closed is not None
        parts, shares = closed.predictive(rows)
    else:
        parts, shares = model.components(data, draws, rows), None
    if not noise and not isinstance(parts, Categorical):
        latent = parts.latent_variance if isinstance(parts, Normal) else np.zeros((1, 1))
        parts = Normal(parts.mean(), np.zeros((1, 1)), latent)
    mixture = mix(parts, shares)
    return Exponentiated(mixture) if data.schema.logged else mixture
