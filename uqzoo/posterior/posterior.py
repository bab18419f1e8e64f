"""A model's posterior on one data set, and what it predicts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from uqzoo.base.arrays import Array, Draws, count, thin
from uqzoo.base.errors import rows_phrase
from uqzoo.base.parallel import serial_blas
from uqzoo.contract.effects_and_imputation import planned
from uqzoo.contract.plan import Plan
from uqzoo.contract.spec import ClosedForm, Spec, TermInfo, counts_duplicates, seen
from uqzoo.data import checks
from uqzoo.data.grouping import AVERAGE
from uqzoo.data.observation_model import ObservationModel, backward
from uqzoo.data.rows import Data, Rows
from uqzoo.data.subsampling import scored_rows
from uqzoo.data.support import Support
from uqzoo.findings import Finding, messages, sampling, warn
from uqzoo.findings.prediction import parameter_out_of_range
from uqzoo.inference.convergence import Convergence
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.inference.settings import Settings
from uqzoo.posterior import new_levels, prediction
from uqzoo.predictive.chunked import Chunked
from uqzoo.predictive.distribution import Predictive
from uqzoo.predictive.families import Components
from uqzoo.predictive.mixture import Distribution, defined_classes
from uqzoo.predictive.moments import recorded_moments
from uqzoo.predictive.operations import sampled
from uqzoo.predictive.recorded import as_recorded

if TYPE_CHECKING:
    from uqzoo.inference.sampling import NutsRun
    from uqzoo.posterior.extrapolation import TrainingRegion

#: The most components, over rows and draws, in one chunk of a prediction.
MOST_COMPONENTS = 2_000_000
#: The most values of the pointwise log likelihood that are kept, or computed at once.
MOST_LOG_LIKELIHOODS = 8_000_000
#: The draws over which the spread of a text input's levels is averaged.
_LEVEL_DRAWS = 32


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior:
    """A specification, its training `table`, its draws and the sampler's figures."""

    model: Spec
    table: Data
    settings: Settings
    trace: xr.DataTree
    convergence: Convergence
    evidences: Mapping[str, Evidence]
    versions: Mapping[str, str]
    simpler: Mapping[str, "Posterior"] = field(default_factory=dict)
    #: Costly results, kept once they are computed, and saved with the fit.
    memory: dict[str, Any] = field(default_factory=dict)
    #: Where the sampler stopped, if it fell short and was not allowed to go on. It is not saved.
    paused: "NutsRun | None" = None

    @property
    def could_continue(self) -> bool:
        """Whether its sampling would have gone on, had `settings.extend` allowed that."""
        was_stopped = not self.settings.extend and is_open_ended(self.settings, self.plan)
        return was_stopped and self.convergence.could_improve

    @cached_property
    def data(self) -> Data:
        """The rows that the model saw: those that were kept, with any duplicates counted once."""
        return seen(self.model, self.table)

    @cached_property
    def source(self) -> Array:
        """The position in `pool` of each row of the table."""
        table = self.table
        keys = np.arange(len(table))
        if table.original is not None and not counts_duplicates(self.model, table):
            keys = table.original
        elif table.kept is None:
            return keys
        if table.kept is not None:
            keys = keys + len(table)
            keys[table.kept] -= len(table)
        return np.unique(keys, return_inverse=True)[1]

    @cached_property
    def pool(self) -> Data:
        """The rows of `data`, and after them any that `max_rows` left out."""
        if self.table.kept is None:
            return self.data
        return self.table.take(np.unique(self.source, return_index=True)[1])

    @cached_property
    def scored(self) -> Array:
        """The positions in `pool`, in order, at which the fit is scored."""
        return np.unique(self.source[scored_rows(len(self.table))])

    @property
    def saw_scored_rows(self) -> bool:
        """Whether its likelihood saw any of those. If not, it needs no cross-validation."""
        return bool((self.scored < len(self.data)).any())

    @cached_property
    def repeats(self) -> Array:
        """How often each row of `data` counts. LOO leaves all of those out together."""
        original = self.data.original
        return np.ones(len(self.data), int) if original is None else np.bincount(original)[original]

    @cached_property
    def findings(self) -> list[Finding]:
        """What is suspect in the table."""
        return findings_of(self.model, self.table)

    @property
    def nested(self) -> dict[str, "Posterior"]:
        """Any nested models' posteriors, simplest first and ending in this one."""
        return {**self.simpler, "full": self} if self.simpler else {}

    @property
    def nested_findings(self) -> tuple[Finding, ...]:
        """What is wrong with the sampling of its nested fits."""
        return tuple(
            sampling.nested_fit_problem(name, cause)
            for name, fit in self.simpler.items()
            for cause in fit.sampling_findings
        )

    @property
    def sampling_findings(self) -> tuple[Finding, ...]:
        """What is wrong with its sampling, or with theirs."""
        return (*self.convergence.sampling_findings, *self.nested_findings)

    @property
    def sampling_problems(self) -> tuple[str, ...]:
        """The same, in words."""
        return messages(self.sampling_findings)

    @cached_property
    def plan(self) -> Plan:
        return planned(self.model, self.data)

    @cached_property
    def closed_form(self) -> ClosedForm:
        """That of an exact fit. It is kept, so that predictions share its factorisation."""
        closed = self.model.closed_form(self.data)
        assert closed is not None
        return closed

    @property
    def parameters(self) -> list[str]:
        """The variables worth showing."""
        names = [str(name) for name in self.trace["posterior"].data_vars]
        return [name for name in names if name not in self.plan.nuisance] or names

    @property
    def chunk(self) -> int:
        return MOST_COMPONENTS // (
            max(self.plan.predictive_draws, 200) * max(self.data.n_classes, 1)
        )

    @cached_property
    def training_region(self) -> "TrainingRegion":
        from uqzoo.posterior.extrapolation import TrainingRegion

        return TrainingRegion(self._but_trends(self.data.z))

    def outside(self, rows: Rows) -> Array:
        """Which rows lie outside the training data. A trend is made for later times."""
        trends = self._trend_features
        is_earlier = rows.z[:, trends] < self.data.z[:, trends].min(axis=0, initial=np.inf) - 1e-9
        return self.training_region.outside(self._but_trends(rows.z)) | is_earlier.any(axis=1)

    @cached_property
    def _trend_features(self) -> Array:
        times = {term.columns[0] for term in self.time_terms.values() if term.kind == "trend"}
        return np.array([owner.name in times for owner in self.data.schema.owners])

    def _but_trends(self, z: Array) -> Array:
        return np.where(self._trend_features, 0.0, z)

    @cached_property
    def time_terms(self) -> dict[str, TermInfo]:
        """Its trends, seasons and autoregressions, by name."""
        terms = self.model.terms(self.data)
        return {name: t for name, t in terms.items() if t.kind in ("trend", "season", "ar")}

    def without_future(self) -> "Posterior":
        """The same, if nothing new were to happen after its rows."""
        still = self.model.without_future(self.data)
        if still is None:
            return self
        return replace(self, table=replace(self.table, state=still.state), memory={})

    @cached_property
    def draws(self) -> Draws:
        """Every draw of every variable, the fixed ones included."""
        posterior = self.trace["posterior"]
        size = posterior.sizes["chain"] * posterior.sizes["draw"]
        fixed = self.trace["constant_data"].data_vars if "constant_data" in self.trace else {}
        draws = {str(k): np.broadcast_to(v.values, (size, *v.shape)) for k, v in fixed.items()}
        for name, values in posterior.data_vars.items():
            draws[str(name)] = values.values.reshape(size, *values.shape[2:])
        return draws

    @property
    def keeps_log_likelihood(self) -> bool:
        """Not for weighted rows, which ArviZ would count once each."""
        size = len(self.data) * count(self.draws)
        return 0 < size <= MOST_LOG_LIKELIHOODS and not self.data.is_weighted

    def log_likelihood(self, index: Array) -> Array:
        """Rows x draws, in the user's units."""
        with serial_blas():
            terms = prediction.left_out(self.model, self.data, self.draws, index)[1]
        return np.asarray(terms + self.data.take(index).log_jacobian[:, None])

    @cached_property
    def idata(self) -> xr.DataTree:
        """The trace, with the observed rows and, if it is small enough, their log likelihood."""
        tree = self.trace.copy()
        tree["observed_data"] = per_row(self.data.y, "y").to_dataset()
        if transform := self.data.schema.observation.transform:  # the log likelihood is of y itself
            tree["observed_data"].attrs["uqzoo_transform"] = transform
        if "log_likelihood" not in tree and self.keeps_log_likelihood:
            sizes = tree["posterior"].sizes
            values = self.log_likelihood(np.arange(len(self.data))).T
            shaped = values.reshape(sizes["chain"], sizes["draw"], -1)
            coords = dict(zip(("chain", "draw", "obs"), map(np.arange, shaped.shape), strict=True))
            tree["log_likelihood"] = xr.DataArray(shaped, coords=coords).to_dataset(name="y")
        return tree

    def _observation(self, support: Support | None) -> ObservationModel:
        """Its own, or that of a blend whose `support` is coarser."""
        own = self.data.schema.observation
        if support is None or support == own.support:
            return own
        return replace(own, support=replace(support, counted=False, inflated=False))

    def predictive(
        self, rows: Rows, noise: bool = True, support: Support | None = None
    ) -> Predictive:
        """The distribution of y at `rows` or, without `noise`, that of its mean."""
        is_exact = self.settings.method == "exact" and not self.plan.integrated
        closed = is_exact and count(self.draws) > 1
        draws = self.closed_form if closed else thin(self.draws, self.plan.predictive_draws)
        if isinstance(draws, Mapping):
            warn(*self._out_of_range(draws, rows), stacklevel=4)
        observation = self._observation(None if noise else support)
        build = partial(distribution, self.model, self.data, draws, observation, noise=noise)
        chunked = Chunked(lambda index: partial(build, rows.take(index)), len(rows), self.chunk)
        schema = self.data.schema
        if not noise:
            return Predictive(chunked, schema.classes, schema.logged)
        return Predictive(
            chunked, schema.classes, schema.logged, False, schema.support, rows.censored
        )

    def _out_of_range(self, draws: Draws, rows: Rows) -> list[Finding]:
        found = []
        for needed, shares in self.model.faults_at(self.data, draws, rows).items():
            if shares.any():
                where = rows_phrase(np.flatnonzero(shares).tolist())
                most = float(shares.max())
                found.append(parameter_out_of_range(where, self.data.schema.target, needed, most))
        return found

    def _where_defined(self, values: Array, rows: Rows) -> Array:
        """Draws x rows, with NaN throughout a row at which any draw's parameters are out of range.

        The draws that remain in range are no sample of the posterior.
        """
        for shares in self.model.faults_at(self.data, self.draws, rows).values():
            if shares.any():
                values = values.astype(float)
                values[:, shares > 0] = np.nan
        return values

    def function_draws(
        self,
        rows: Rows,
        size: int,
        rng: np.random.Generator,
        support: Support | None = None,
        new: Array | None = None,
    ) -> Array:
        """Joint draws of the function, with the draws first. `new` is as in `jointly`."""
        observation = self._observation(support)
        with serial_blas():
            if observation.mean_needs_quadrature:
                parts: Any = self.jointly(rows, size, rng, new)
                means = recorded_moments(parts, observation.transform, observation.support)[0]
                return self._where_defined(means.T, rows)
            if new is None and prediction.is_plain(self.data, rows):
                values = self.model.joint_draws(self.data, self.draws, rows, size, rng)
            else:
                values = self.jointly(rows, size, rng, new).mean()
        values = self._where_defined(values.swapaxes(0, 1), rows)
        return np.exp(values) if self.data.schema.logged else values

    def joint_rvs(
        self,
        rows: Rows,
        size: int,
        rng: np.random.Generator,
        noise: np.random.Generator,
        new: Array | None = None,
    ) -> Array:
        """Joint draws of y, with the draws first. What rows share comes from `rng`."""
        with serial_blas():
            parts = self.jointly(rows, size, rng, new)
        values = self._where_defined(sampled(parts, noise).T, rows)
        observation = self.data.schema.observation
        if self.data.n_classes:
            return defined_classes(values)
        return observation.support.record(backward(observation.transform, values))

    def jointly(
        self, rows: Rows, size: int, rng: np.random.Generator, new: Array | None
    ) -> Components:
        """y given all that the rows share. `new` has the codes of any new levels of text inputs."""
        if new is None:
            return prediction.jointly(self.model, self.data, self.draws, rows, size, rng)
        # Spawning leaves the generator as it was, so rows with no new level get the same draws.
        key = int(rng.spawn(1)[0].integers(2**63))
        rows = new_levels.as_known(rows, new)
        parts = prediction.jointly(self.model, self.data, self.draws, rows, size, rng)
        few = thin(self.draws, _LEVEL_DRAWS)
        # A group's effect is the same at every level of an input, and so plays no part.
        average = replace(rows, levels=np.full_like(rows.levels, AVERAGE))
        at = partial(self.model.components, self.data, few)
        return new_levels.with_drawn(parts, self.data, average, new, key, at)


def is_open_ended(settings: Settings, plan: Plan) -> bool:
    """Whether a longer run is an option. Chains in separate modes never come to agree."""
    may_help = plan.extend and plan.geometry != "separate"
    is_own = settings.method == "nuts" and settings.sampler == "uqzoo"
    return is_own and settings.has_default_length and may_help


def findings_of(model: Spec, table: Data) -> list[Finding]:
    """What is suspect in a table, with what the model does about its duplicates."""
    return [*checks.duplicates(table, counts_duplicates(model, table)), *checks.findings(table)]


def per_row(values: Array, name: str) -> xr.DataArray:
    """Values labelled by training row."""
    return xr.DataArray(values.copy(), coords={"obs": np.arange(len(values))}, name=name)


def distribution(
    model: Spec,
    data: Data,
    draws: Draws | ClosedForm,
    observation: ObservationModel,
    rows: Rows,
    *,
    noise: bool = True,
) -> Distribution:
    """The predictive distribution at a chunk of rows, from draws or from a closed form."""
    if not isinstance(draws, Mapping):
        parts, shares = prediction.in_closed_form(draws, data, rows)
    else:
        parts = prediction.components(model, data, draws, rows)
        shares = None
    return as_recorded(parts, shares, observation, noise)
