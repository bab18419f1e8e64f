"""The one verdict on a fit, which Python, the terminal and the report all show."""

from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np

from uqzoo.base.arrays import count, select, some_rows, spread_out
from uqzoo.base.parallel import serial_blas
from uqzoo.posterior import prediction
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.predictive.mixture import mix
from uqzoo.validation import calibration_tests, refits
from uqzoo.validation.holdout import HeldOut, scored
from uqzoo.validation.psis_loo import importance_loo, standard_error

type Grade = Literal["sound", "caution", "unusable"]

#: The share of divergent draws that makes any fit unusable.
_MANY_DIVERGENT = 0.25
#: Under this many rows, LOO's effective parameters may be at most this share of them.
_FEW_ROWS = 100
_CROWDED = 0.3
#: In nats a row: what a density may win from ties before it is in doubt, and before it is refused;
#: and how far refits may fall below the fit's own score.
_PILED = 0.05
_COLLAPSED = 0.3
_CONTRADICTED = 2.0
#: The most by which two runs of an ensemble may differ in a typical row's probability.
_ALIKE = 0.1


@dataclass(frozen=True)
class Verdict:
    """Why a fit is `unusable`, and what else calls for `caution`. With neither, it is sound."""

    unusable: tuple[str, ...] = ()
    caution: tuple[str, ...] = ()

    @property
    def grade(self) -> Grade:
        """The verdict in a word."""
        return "unusable" if self.unusable else "caution" if self.caution else "sound"

    @property
    def reasons(self) -> tuple[str, ...]:
        """Each fault and its remedy, the worst first."""
        return self.unusable + self.caution


def judge(fit: ModelAverage, held: HeldOut) -> Verdict:
    """Grade a fit on its table, its sampling, and its predictions for the rows `held`."""
    members = list(fit.members.values())
    unusable = fit.gathered([_failures(member) for member in members])
    caution = sampling_doubts(fit, held)
    caution += tuple(
        dict.fromkeys(f.text for m in members for f in m.findings if f.weight == "doubt")
    )
    if held.in_doubt:
        caution += (held.note,)
    if held.method != "test rows":
        caution += fit.gathered([_crowding(member) for member in members])
    if len(held) and not fit.data.n_classes and (gain := calibration_tests.piled(held)) > _PILED:
        heaped = (
            f"Its noise has collapsed onto tied values of {fit.data.schema.target!r}, which adds "
            f"{gain:.2f} nats a row to its score that no probability could. Remove copied rows, or "
            "say that the target is counted, bounded or rounded.",
        )
        unusable, caution = (
            (unusable + heaped, caution) if gain > _COLLAPSED else (unusable, caution + heaped)
        )
    if np.isneginf(held.elpd).any():
        caution += (held.note,)
    if len(held) and not unusable:
        inputs = held.X[[column.name for column in fit.data.schema.columns]]
        caution += tuple(calibration_tests.faults(replace(held, X=inputs)))
    return Verdict(unusable, tuple(line for line in dict.fromkeys(caution) if line not in unusable))


def standing(fit: ModelAverage) -> Verdict:
    """The verdict that a single fit was given by `settle`, or else that of LOO as it stands."""
    if fit.only is None:
        return judge(fit, scored(fit))
    if "verdict" not in fit.only.memory:
        settle(fit.only, judge(fit, scored(fit)))
    return Verdict(**fit.only.memory["verdict"])


def settle(fit: Posterior, verdict: Verdict) -> None:
    """Keep a verdict with the fit, until its LOO is repaired."""
    fit.memory["verdict"] = asdict(verdict)


def _failures(fit: Posterior) -> list[str]:
    chains = fit.convergence
    if not np.isfinite(chains.r_hat or 1.0) or (chains.divergent or 0) >= _MANY_DIVERGENT:
        return list(chains.sampling_problems)
    done = [refit for refit in refits.leaving(fit).refits if np.isfinite(refit.elpd).all()]
    if 2 * sum(len(refit.held) for refit in done) < len(fit.data):
        return []
    gaps = np.concatenate([importance_loo(fit).elpd[r.held] - r.elpd for r in done])
    if gaps.mean() < _CONTRADICTED or gaps.sum() < 3 * standard_error(gaps):
        return []
    return [
        f"Refits contradict it: rows that they leave out score {gaps.mean():.1f} nats each below "
        "what the fit claims for them. Use a simpler model."
    ]


def _crowding(fit: Posterior) -> list[str]:
    """Where few rows are left over, their scores rise and fall together (Sivula et al., 2020)."""
    scores = importance_loo(fit)
    rows = len(fit.data)
    spent = float((scores.fitted - scores.elpd).sum())
    if not (rows < _FEW_ROWS and spent > _CROWDED * rows):
        return []
    return [
        f"It spends about {spent:.0f} of its {rows} rows on its parameters, so its score is less "
        "certain than its standard error says. Add rows, use fewer inputs, or score on other rows "
        "with test=."
    ]


def sampling_doubts(fit: ModelAverage, held: HeldOut) -> tuple[str, ...]:
    """The sampling problems that bear on its predictions."""
    return fit.gathered([_sampling_doubts(member, held) for member in fit.members.values()])


def _sampling_doubts(fit: Posterior, held: HeldOut) -> tuple[str, ...]:
    """Chains in separate modes pass as an ensemble, if rows that were truly left out confirm it."""
    chains = fit.convergence
    scattered = chains.separate_modes or fit.plan.geometry == "separate"
    clean = chains.divergent is not None and chains.divergent < refits.FEW_DIVERGENT
    confirmed = scattered and clean and not held.method.startswith("LOO")
    if chains.predictions_agree or (not chains.ok and confirmed and _halves_agree(fit)):
        return fit.sampling_problems[len(chains.sampling_problems) :]
    return fit.sampling_problems


def _halves_agree(fit: Posterior) -> bool:
    """Whether the first half of the chains predicts as the second does.

    Two whole runs would differ by 1/√2 as much.
    """
    chains = fit.trace["posterior"].sizes["chain"]
    size = count(fit.draws)
    if chains < 2:
        return False
    rows = fit.data.take(some_rows(len(fit.data), 200))
    cut = chains // 2 * size // chains
    halves = []
    for half in np.split(np.arange(size), [cut]):
        draws = select(fit.draws, half[spread_out(len(half), 200)])
        with serial_blas():
            mixture = mix(prediction.components(fit.model, fit.data, draws, rows))
        halves.append(np.exp(mixture.logpdf(rows.y)) if rows.n_classes else mixture.cdf(rows.y))
    return bool(np.sqrt(np.mean(np.subtract(*halves) ** 2) / 2) < _ALIKE)
