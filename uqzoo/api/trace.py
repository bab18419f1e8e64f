"""A posterior that was sampled elsewhere, and came without its model."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr

from uqzoo.api.trace_groups import SAMPLE_DIMS, group, observations
from uqzoo.base.arrays import Array, chunks, spread_out
from uqzoo.base.errors import InputError
from uqzoo.data.subsampling import scored_rows
from uqzoo.data.support import COUNTS, Support
from uqzoo.findings import Finding, cross_validation, traces
from uqzoo.inference.convergence import Convergence, judge_chains
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.inference.psis import good_k, log_sum_exp, smooth
from uqzoo.posterior.posterior import MOST_COMPONENTS
from uqzoo.predictive.chunked import Chunked
from uqzoo.predictive.distribution import Predictive
from uqzoo.predictive.families import Categorical
from uqzoo.predictive.mixture import Distribution, mix
from uqzoo.predictive.replicated import replicated
from uqzoo.validation.arviz_results import as_arviz
from uqzoo.validation.calibration import Calibration, calibration_of
from uqzoo.validation.grading import Verdict, chain_failures, many_parameters, verdict_on
from uqzoo.validation.health import Health
from uqzoo.validation.model_weights import SMALL_DIFFERENCE
from uqzoo.validation.proper_score import SEED
from uqzoo.validation.psis_loo import Pointwise
from uqzoo.validation.schemes import HeldOut, LeaveOneOut

#: Of a longer variable, the elements whose chains' means differ the most are judged.
_MOST_ELEMENTS = 100
_MOST_REPLICATES = 2000
#: What samplers call each statistic.
_STATISTICS = {
    "diverging": ("diverging", "divergent"),
    "energy": ("energy",),
    "reached_max_treedepth": ("reached_max_treedepth", "maxdepth_reached"),
}


class Trace:
    """Any sampler's draws, with a pointwise `log_likelihood`, to be graded, compared and reported.

    `compare`, `answer` and `report` make one of a DataTree. With `observed_data`, they check that
    all fits are of the same y. With `posterior_predictive` too, they give errors and calibration.
    Whatever needs the model itself comes from `uqzoo.from_pymc`.

    Parameters
    ----------
    idata
        ArviZ's groups, as PyMC, nutpie, Bambi or ArviZ's converters write them.
    var_name
        The variable of `log_likelihood` to score, if there are several. Each of its elements is a
        row.

    Examples
    --------
    >>> trace = uqzoo.Trace(Linear().fit(X, y, seed=0).idata)  # or any other sampler's
    >>> trace.health.ok, round(trace.loo().elpd, -1)
    (True, -110.0)
    """

    method = "trace"

    def __init__(self, idata: xr.DataTree, *, var_name: str | None = None) -> None:
        if not isinstance(idata, xr.DataTree):
            raise InputError(
                "Give an xarray DataTree, such as pm.sample or az.from_netcdf returns."
            )
        self.idata = idata
        self._own = observations(idata, var_name)
        self.target = self._own.name
        self.labels = self._own.labels
        self.observed = None if self._own.observed is None else self._own.observed.astype(float)
        self.chains, self.draws, self.rows = self._own.log_likelihood.shape

    def __repr__(self) -> str:
        return f"<Trace of {self.target}: {self.chains} x {self.draws} draws at {self.rows} rows>"

    @property
    def has_predictions(self) -> bool:
        """Whether it has y and replicates of it, from which errors and calibration follow."""
        return self._own.replicates is not None

    @cached_property
    def is_discrete(self) -> bool:
        """Whether its likelihood is a probability. Replicates show that better than y's type."""
        y, drawn = self._own.observed, self._own.replicates
        if y is None or self._own.log_likelihood.max() > 1e-9:
            return False
        if drawn is None:
            return y.dtype.kind in "biu"
        return all(np.array_equal(values, np.round(values * 1.0)) for values in (y, drawn))

    @cached_property
    def classes(self) -> tuple[int, ...]:
        """`(0, 1)` if y and its replicates take no other value. Otherwise empty."""
        both = self._own.observed, self._own.replicates
        is_binary = self.has_predictions and all(np.isin(each, (0, 1)).all() for each in both)  # type: ignore[arg-type]
        return (0, 1) if is_binary and self.is_discrete else ()

    @cached_property
    def support(self) -> Support:
        """The values that y is taken to have."""
        if self.observed is None or not self.is_discrete:
            return Support()
        return COUNTS if self.observed.min() >= 0 else Support(step=1.0)

    @cached_property
    def parameters(self) -> dict[str, Array]:
        """The elements that are judged, as chains x draws. Those that never vary are left out."""
        found = {}
        for name, values in group(self.idata, "posterior").data_vars.items():
            # A discrete parameter may rightly keep one value throughout a chain.
            if values.dtype.kind != "f" or not set(SAMPLE_DIMS) <= set(values.dims):
                continue
            values = values.transpose(*SAMPLE_DIMS, ...)
            table = values.values.reshape(*values.shape[:2], -1)
            labels = list(product(*(values[dim].values for dim in values.dims[2:])))
            for place in _most_suspect(table):
                label = ", ".join(map(str, labels[place]))
                found[f"{name}[{label}]" if label else str(name)] = table[..., place]
        return found or {"the log likelihood": self._own.log_likelihood.sum(axis=2)}

    @cached_property
    def statistics(self) -> dict[str, Array]:
        """Those of NUTS that it has, as chains x draws."""
        given = group(self.idata, "sample_stats")
        return {
            name: given[own].transpose(*SAMPLE_DIMS, ...).values.astype(float)
            for name, names in _STATISTICS.items()
            for own in names
            if own in given
        }

    @cached_property
    def convergence(self) -> Convergence:
        """What the draws say about the sampler."""
        stats = dict.fromkeys(_STATISTICS, np.full((1, 2), np.nan)) | self.statistics
        judged = judge_chains(self.parameters, stats)
        found = judged.sampling_findings
        if "energy" not in self.statistics:
            found = tuple(finding for finding in found if finding.code != "low_bfmi")
        if self.chains == 1:
            found += (traces.single_chain(),)
        figures = {"divergent": judged.divergent, "max_depth": judged.max_depth}
        figures["bfmi"] = judged.bfmi
        unknown: dict[str, Any] = {name: None for name, v in figures.items() if pd.isna(v)}
        return replace(judged, sampling_findings=found, **unknown)

    @property
    def sampling_problems(self) -> tuple[str, ...]:
        """Each fault of the sampling, and its remedy."""
        return self.convergence.sampling_problems

    @cached_property
    def scores(self) -> Pointwise:
        """PSIS-LOO at every row."""
        from arviz_stats.base import array_stats

        size = self.chains * self.draws
        efficiency = 1.0
        if self.chains > 1:  # as ArviZ has it, so that the two fit the same tails
            with np.errstate(invalid="ignore", divide="ignore"):
                ess = array_stats.ess(np.array([*self.parameters.values()]), method="mean")
            efficiency = float(np.nan_to_num(np.mean(ess) / size, nan=1.0))
        terms = self._own.log_likelihood.reshape(size, -1).T
        pieces = []
        for index in chunks(self.rows, MOST_COMPONENTS // size):
            values = np.ascontiguousarray(terms[index])
            weights, k = smooth(-values, efficiency)
            pieces.append((log_sum_exp(weights + values), log_sum_exp(values) - np.log(size), k))
        elpd, fitted, k = (np.concatenate(column) for column in zip(*pieces, strict=True))
        return Pointwise(elpd, fitted, k, size, np.log(0.95) if self.classes else np.inf)

    @cached_property
    def _whole(self) -> HeldOut:
        found = []
        scores = self.scores
        if doubtful := int(scores.doubtful.sum()):
            limit = float(good_k(scores.draws))
            high_k = cross_validation.high_pareto_k(doubtful, self.rows, limit, repaired=True)
            at_stake = (scores.fitted - scores.elpd)[scores.doubtful].sum()
            is_slight = self.convergence.ok and at_stake < SMALL_DIFFERENCE
            found.append(high_k.with_severity("warning") if is_slight else high_k)
        if any(each != traces.single_chain() for each in self.convergence.sampling_findings):
            found.append(cross_validation.loo_of_poor_draws())
        size = MOST_COMPONENTS // _MOST_REPLICATES
        chunked = Chunked(lambda index: partial(self._left_out, index), self.rows, size)
        y = pd.Series(self.observed, range(self.rows), int if self.classes else float, self.target)
        support = Support() if self.classes else self.support
        return HeldOut(
            predictive=Predictive(chunked, self.classes, support=support),
            X=pd.DataFrame(index=y.index),
            y=y,
            elpd=scores.elpd,
            scheme=LeaveOneOut(),
            method="LOO",
            findings=tuple(found),
            rows=np.arange(self.rows),
        )

    def held_out(self, beside_fits: bool = False) -> HeldOut:
        """Its rows by LOO. Beside the zoo's fits, a long table is scored on their sample of it."""
        rows = scored_rows(self.rows)
        if not beside_fits or len(rows) == self.rows:
            return self._whole
        return replace(self._whole.take(rows), complete=True, scale=self.rows / len(rows))

    def _left_out(self, index: Array) -> Distribution:
        """The replicates of some rows, weighted as if each row had not been seen."""
        drawn, terms = self._own.replicates, self._own.replicate_terms
        if drawn is None or terms is None or self.observed is None:
            self._refuse_predictions()
        y = self.observed[index]
        if self.classes:  # the score is the probability of one class, and so gives the other's
            own = np.minimum(self.scores.elpd[index], -1e-300)
            other = np.log(-np.expm1(own))
            return mix(Categorical(np.where(y, [other, own], [own, other]).T[:, None]))
        some = np.ix_(index, spread_out(drawn.shape[1], _MOST_REPLICATES))
        shares = np.exp(smooth(-terms[some].astype(float))[0])
        of_ties = np.take(np.random.default_rng(SEED).random(self.rows), index)
        return replicated(drawn[some], shares, y, np.maximum(of_ties, self.is_discrete))

    def _refuse_predictions(self) -> NoReturn:
        raise InputError(self._lacks_replicates().message)

    def _lacks_replicates(self) -> Finding:
        lacking = ["observed_data"] * (self.observed is None) + ["posterior_predictive draws"]
        return traces.trace_lacks_replicates(lacking)

    @cached_property
    def verdict(self) -> Verdict:
        """Its grade, on its sampling, its LOO and any calibration."""
        found = [*chain_failures(self.convergence), *self.convergence.sampling_findings]
        found += [*self._whole.findings, *many_parameters(self.scores)]
        return verdict_on(found, self._whole if self.has_predictions else None)

    @property
    def remarks(self) -> tuple[Finding, ...]:
        """What cannot be given, with what would allow it, and what is assumed."""
        found = [traces.trace_lacks_model()]
        if not self.has_predictions:
            found.append(self._lacks_replicates())
        checks = {"diverging": "divergences", "energy": "E-BFMI"}
        if lacking := [check for name, check in checks.items() if name not in self.statistics]:
            found.append(traces.trace_lacks_statistics(lacking))
        if self.is_discrete and not self.classes:
            found.append(traces.taken_as_counts(self.target))
        return tuple(found)

    @property
    def health(self) -> Health:
        """As for a `Fit`. Its `notes` name what the trace cannot give."""
        return Health(
            **vars(self.convergence),
            verdict=self.verdict,
            high_k=int(self.scores.doubtful.sum()),
            loo_findings=self._whole.problems,
            remarks=self.remarks,
        )

    def loo(self) -> Any:
        """PSIS-LOO, as ArviZ's result."""
        return as_arviz(self.scores, self._whole, self._whole.rows, self._whole.rows)

    def calibration(self) -> Calibration:
        """As `uqzoo.calibration`, by LOO, from the replicates."""
        if not self.has_predictions:
            self._refuse_predictions()
        return self._calibration

    @cached_property
    def _calibration(self) -> Calibration:
        return calibration_of(None, self._whole)

    def evidence(self) -> Evidence:
        """A trace has none."""
        return Evidence.missing(f"The evidence needs the model: use {traces.WITH_THE_MODEL}.")


def _most_suspect(table: Array) -> Array:
    """Of chains x draws x elements, the positions of those to judge. A NaN is the most suspect."""
    with np.errstate(invalid="ignore", divide="ignore"):
        moves = ~(np.ptp(table, axis=(0, 1)) <= 1e-12 * np.abs(table).max(axis=(0, 1)))
        halves = np.concatenate([half.mean(axis=1) for half in np.array_split(table, 2, axis=1)])
        apart = np.nan_to_num(halves.std(axis=0) / table.std(axis=(0, 1)), nan=np.inf)
    places = np.flatnonzero(moves)
    return np.sort(places[np.argsort(-apart[places], kind="stable")[:_MOST_ELEMENTS]])
