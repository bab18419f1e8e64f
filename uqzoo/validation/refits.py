"""Fitting a model again without some of its rows: for K-fold, and to repair LOO.

Refits are kept in `fit.memory["refits"]`, by a key made from their rows. `fit.memory["repair"]` is
the key of those that repair its LOO.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uqzoo.base.arrays import Array, thin
from uqzoo.base.errors import InputError, SamplingError, counted
from uqzoo.base.parallel import Executor, executor_map, serial_blas
from uqzoo.base.progress import Progress
from uqzoo.contract.form import program_of
from uqzoo.contract.spec import Spec, prepared_again
from uqzoo.data.rows import Data
from uqzoo.data.training import before, without
from uqzoo.findings import Finding, cross_validation
from uqzoo.inference.convergence import SEPARATE_RHAT, Convergence
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.inference.settings import Settings
from uqzoo.posterior import prediction
from uqzoo.posterior.posterior import Posterior
from uqzoo.posterior.thinning import compact, thinned
from uqzoo.validation.psis_loo import importance_loo, log_densities

#: A refit gives one average, not a posterior's tails, so it needs fewer effective draws than a fit.
_MIN_ESS = 100
#: The share of divergent draws that a refit or an ensemble may have. Held-out rows judge both.
FEW_DIVERGENT = 0.03
_KEPT_DRAWS = 400
#: Up to so many rows, the refits of an ensemble have half its chains.
FEW_ROWS = 500
#: A log density with this Monte Carlo error rests on about two draws.
_NOISY = 0.7


@dataclass(frozen=True, eq=False)
class Refit:
    """A fit without the rows `held`, thinned, and those rows' log densities under it.

    Positions are those of the whole fit's `pool`. `error` is the densities' Monte Carlo standard
    error, and both are NaN at a row that is not scored. `problem` says why the refit cannot be
    trusted or, if `fit` is None, why it failed. A fit to the past alone lacks all the `later` rows.
    """

    held: Array
    fit: Posterior | None
    elpd: Array
    error: Array
    problem: Finding | None = None
    later: Array | None = None


def kfold(fit: Posterior, folds: list[Array], executor: Executor | None) -> list[Refit]:
    """One refit for each fold. Each learns the model's state afresh from its own rows."""
    key = refit_without(fit, [np.unique(fit.source[held]) for held in folds], False, executor)
    refits: list[Refit] = fit.memory["refits"][key]
    return refits


def first_stretches(fit: Posterior, stretches: Array) -> Array:
    """The stretch of each row of the pool, from those of the table's. A copy has its earliest."""
    own = np.full(len(fit.pool), stretches.max())
    np.minimum.at(own, fit.source, stretches)
    return own


def forward(fit: Posterior, stretches: Array, executor: Executor | None) -> list[Refit]:
    """One refit for each stretch of the table's rows but the first, on those before it."""
    own = first_stretches(fit, stretches)
    folds = [np.flatnonzero(own == number) for number in np.unique(own)[1:]]
    key = refit_without(fit, folds, False, executor, own)
    refits: list[Refit] = fit.memory["refits"][key]
    return refits


def findings_of(refits: Sequence[Refit]) -> tuple[Finding, ...]:
    """What is wrong with a set of refits, and what is worth knowing."""
    troubled = [(refit, refit.problem) for refit in refits if refit.problem is not None]
    failed = [(refit, cause) for refit, cause in troubled if refit.fit is None]
    unconverged = [cause for refit, cause in troubled if refit.fit is not None]
    found = []
    if failed:
        rows = sum(len(refit.held) for refit, _ in failed)
        found.append(cross_validation.refits_failed(len(failed), len(refits), rows, failed[0][1]))
    if unconverged:
        cause = unconverged[0]
        found.append(cross_validation.refits_unconverged(len(unconverged), len(refits), cause))
    if noisy := sum(int((refit.error > _NOISY).sum()) for refit in refits):
        found.append(cross_validation.noisy_refit_scores(noisy))
    return tuple(found)


def refit_without(
    fit: Posterior,
    folds: list[Array],
    frozen: bool,
    executor: Executor | None,
    times: Array | None = None,
) -> str:
    """See that the refits for these folds are in the fit's memory, and return their key.

    A `frozen` refit keeps the whole fit's state, such as its basis. With `times`, each refit also
    lacks every row that is later than its fold.
    """
    digest = hashlib.sha256(repr([held.tolist() for held in folds]).encode()).hexdigest()[:16]
    purpose = "kfold" if times is None else "time"
    key = f"loo-{digest}" if frozen else f"{purpose}-{digest}"
    if key not in fit.memory.get("refits", {}):
        evidence = next((e for e in fit.evidences.values() if e.reliable), None)
        rows = (fit.data, fit.scored, fit.pool.take(fit.scored))
        job = _Job(fit.model, *rows, frozen, _attempts(fit), is_ensemble(fit), evidence, times)
        action = counted(len(folds), "refit")
        refits = []
        with Progress(type(fit.model).__name__).stage(action, len(folds)) as step:
            for refit in executor_map(job, folds, executor):
                refits.append(refit)
                step()
        fit.memory.setdefault("refits", {})[key] = refits
    return key


def among(data: Data, positions: Array) -> Array:
    """Those positions in a fit's pool that are among its `data`, the rows that it saw."""
    return np.asarray(positions[positions < len(data)])


def is_ensemble(fit: Posterior) -> bool:
    """Whether its chains sit in different modes, or were started so that they would."""
    scattered = fit.plan.geometry == "separate" and len(fit.plan.starts) > 1
    return fit.convergence.separate_modes or scattered


def _attempts(fit: Posterior) -> list[Settings]:
    """A short run and then, in case that does not converge where the fit did, a full one."""
    settings = fit.settings
    plan = fit.plan
    if settings.method in ("nuts", "exact") and fit.model.closed_form(fit.data) is not None:
        return [replace(settings, method="exact", chains=1, draws=_KEPT_DRAWS)]
    if settings.method != "nuts":
        return [settings]
    draws = settings.draws or plan.draws
    chains = settings.chains or plan.chains
    if is_ensemble(fit):
        # Every chain is a member. Half of them score a little harshly on a few rows, but on more
        # rows each is so sure of itself that half give intervals which are plainly too narrow.
        if len(fit.data) <= FEW_ROWS:
            chains = max(chains // 2, min(chains, 4))
        return [replace(settings, draws=min(draws, max(draws // 2, 100)), chains=chains)]
    short = replace(settings, draws=min(draws, 500), chains=min(chains, 2))
    attempts = [short, replace(settings, draws=draws)]
    if fit.time_terms:  # it samples only a few scales, and a filter makes each draw costly
        attempts[0] = replace(short, draws=min(draws, 250))
    return attempts if fit.convergence.ok else attempts[:1]


@dataclass(frozen=True)
class _Job:
    """What a worker needs in order to refit without any given rows."""

    model: Spec
    data: Data
    scored: Array
    scored_rows: Data
    frozen: bool
    attempts: list[Settings]
    ensemble: bool
    evidence: Evidence | None
    times: Array | None

    def __call__(self, held: Array) -> Refit:
        try:
            return self._refit(held)
        except (InputError, SamplingError, np.linalg.LinAlgError) as error:
            unknown = np.full(len(held), np.nan)
            return Refit(held, None, unknown, unknown, cross_validation.refit_error(str(error)))

    def _refit(self, held: Array) -> Refit:
        from uqzoo.posterior.fitting import find_posterior

        later = None if self.times is None else np.flatnonzero(self.times >= self.times[held[0]])
        dropped = among(self.data, held if later is None else later)
        rows = without(self.data, dropped) if later is None else before(self.data, dropped)
        if not self.frozen:
            rows = prepared_again(self.model, rows)
        whole = self.evidence if self.frozen and len(held) == 1 else None
        plain = whole is None or bool(self.model.nested_models())
        for settings in self.attempts:
            seed = int(settings.rng(f"without {held[0]}").integers(2**31))
            fit = find_posterior(self.model, rows, replace(settings, seed=seed), False, refit=plain)
            problem = self._problem(fit.convergence)
            if problem is None:
                break
        elpd, error = np.full((2, len(held)), np.nan)
        _, places, own = np.intersect1d(held, self.scored, assume_unique=True, return_indices=True)
        if len(own):
            unseen = rows.schema.adopted(self.scored_rows.take(own))
            elpd[places], error[places] = log_densities(fit, unseen)
        # p(yᵢ | the rest) is also a ratio of two evidences. Far in the tail, where an average over
        # draws fails, that ratio keeps its accuracy.
        if whole is not None and not problem and (rest := fit.evidences.get("bridge")):
            se = np.hypot(whole.se, rest.se)
            if se < min(error[0], 0.25) and self._differs_only_by(held, fit):
                elpd = np.array([whole.log_evidence - rest.log_evidence])
                error = np.array([se])
        return Refit(held, thinned(fit, _KEPT_DRAWS), elpd, error, problem, later)

    def _differs_only_by(self, held: Array, refit: Posterior) -> bool:
        """Whether the two programs differ by one row's likelihood, and not in their priors too."""
        from uqzoo.inference.density.log_density import Density

        whole, rest = (Density(program_of(self.model, data)) for data in (self.data, refit.data))
        if whole.size != rest.size:
            return False
        draws = thin(refit.draws, 10)
        with serial_blas():
            added = [whole(point)[0] - rest(point)[0] for point in rest.points(draws)]
            terms = prediction.left_out(self.model, self.data, draws, held)[1]
        return bool(np.allclose(added, terms, rtol=0, atol=0.01))

    def _problem(self, verdict: Convergence) -> Finding | None:
        sound = verdict.ok
        if verdict.r_hat is not None and self.ensemble:  # scored as it is, if every chain moved
            sound = bool(np.isfinite(verdict.r_hat))
        elif verdict.r_hat is not None:
            mixed = verdict.r_hat <= SEPARATE_RHAT and (verdict.ess_bulk or 0) >= _MIN_ESS
            sound = mixed and (verdict.divergent or 0) < FEW_DIVERGENT
        return None if sound else next(iter(verdict.sampling_findings), None)


def lightened(fit: Posterior, values: int) -> Posterior:
    """`compact` for a fit, its nested fits and its refits. LOO is found first, from every draw."""
    importance_loo(fit)
    light = compact(fit, values)
    light.memory["refits"] = {
        key: [replace(r, fit=r.fit and compact(r.fit, values // len(each))) for r in each]
        for key, each in fit.memory.get("refits", {}).items()
    }
    simpler = {name: lightened(part, values // 2) for name, part in fit.simpler.items()}
    return replace(light, simpler=simpler)
