"""Which model to believe: held-out scores and evidence in one table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.api import entrants
from uqzoo.api.blend import Blend
from uqzoo.api.comparability import (
    comparable_evidences,
    has_prior,
    has_same_intervals,
    is_of_all_rows,
    probabilities,
)
from uqzoo.api.conclusion import conclusion
from uqzoo.api.entrants import Entrant, Entrants, predictors
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import Executor
from uqzoo.data.support import Support
from uqzoo.findings import Finding, comparison, distinct, messages
from uqzoo.validation import holdout
from uqzoo.validation.grading import Verdict
from uqzoo.validation.model_weights import SMALL_DIFFERENCE, is_tie, stacking
from uqzoo.validation.schemes import HeldOut, Scheme

_FEW_ROWS = 100
_FEW_GROUPS = 20
_MANY_MODELS = 11


def compare(
    fits: Entrants,
    *,
    repair: bool = False,
    budget: int = 10,
    groups: Any = None,
    folds: int | None = None,
    test: tuple[Any, Any] | None = None,
    time: Any = None,
    horizon: int | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Rank fits of the same rows by how well they predict rows that they have not seen.

    Parameters
    ----------
    fits
        Fits and blends, by name. Any sampler's DataTree may be among them: see `Trace`.
    repair, budget
        Whether to repair LOO by at most `budget` refits per model. Earlier repairs are used anyway.
    groups, folds, test
        Score by grouped K-fold, by K-fold or on a pair (X, y), in place of LOO. `groups` is one
        label per training row, or the name of an input; with `test`, those of the test rows.
    time, horizon
        Score each of `folds` stretches from its past, as in `Fit.kfold`.
    executor
        Where to run the refits, such as a Dask client.

    Returns
    -------
    pandas.DataFrame
        One row per fit, best first and unusable last. `attrs["verdict"]` is the answer in words,
        `attrs["best"]` and `attrs["grade"]` are the fit to use and its grade, and `attrs["notes"]`
        lists the caveats that bear on the whole table. `attrs["reasons"]` explains each grade.
        `attrs["caveats"]` and `attrs["findings"]` hold those two as `Finding.as_dict` gives them.

        - `grade`: `"sound"`, `"caution"` or `"unusable"`, on the rows that were scored.
        - `elpd`, `se`: the summed held-out log density of y, and its standard error. Beyond 4,000
          rows, these and the differences are estimated from a sample that all fits share.
        - `elpd_diff`, `dse`, `tied`: the difference from the best, its standard error, and whether
          it is under 4 or under about two standard errors. The best is tied with itself.
        - `weight`: the stacking weight, which is not a probability.
        - `scored_by`, `elpd_ok`: how the score was found, and whether it can be trusted.
        - `log_evidence`, `evidence_se`, `evidence_method`: the marginal likelihood. NaN for a fit
          that `max_rows` kept from some rows.
        - `log_bayes_factor`: against the highest reliable evidence. NaN if unreliable.
        - `probability`: of the model, at equal prior odds. Among the reliable evidences alone.
        - `method`, `sampling_ok`, `notes`: how the fit was made, and what to know about it.

    References
    ----------
    Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out
    cross-validation and WAIC.

    Yao, Vehtari, Simpson and Gelman (2018). Using stacking to average Bayesian predictive
    distributions.

    Examples
    --------
    >>> table = uqzoo.compare({"line": line, "curve": fit})
    >>> table[["elpd", "elpd_diff", "dse", "tied"]].round()
            elpd  elpd_diff  dse   tied
    model
    curve  -49.0        0.0  0.0   True
    line  -105.0      -56.0  6.0  False
    >>> table.attrs["best"]
    'curve'
    """
    named = entrants.by_name(fits)
    own = predictors(named)
    scheme = entrants.scheme_of(
        named, groups=groups, folds=folds, test=test, time=time, horizon=horizon
    )
    support = entrants.support_of(named)
    if repair and scheme.is_loo:
        for fit in own.values():
            holdout.repair(fit.model_average, budget, executor)
    scored = {}
    for name in named:
        try:
            scored[name] = entrants.hold_out(name, named, scheme, executor)
        except InputError as error:
            raise InputError(f"Cannot score {name!r}. {error}") from None
    verdicts = {name: entrants.grade(fit, scored[name]) for name, fit in named.items()}
    failed = [name for name, verdict in verdicts.items() if verdict.unusable]
    ranked = _ranked({name: fit for name, fit in named.items() if name not in failed}, scored)
    chances, withheld = probabilities(own, failed, support)
    table = pd.concat(
        [_scores(named, scored, ranked, failed), _evidences(named, chances, failed, support)],
        axis=1,
    )
    table["method"] = [fit.method for fit in named.values()]
    table["sampling_ok"] = [not fit.sampling_problems for fit in named.values()]
    table["notes"] = [_remarks(fit, scored[name], verdicts[name]) for name, fit in named.items()]
    table["grade"] = [verdict.grade for verdict in verdicts.values()]
    table = table.loc[[*ranked, *(name for name in named if name not in ranked)]]
    table = table.rename_axis("model")
    found = conclusion(named, scored, verdicts, ranked)
    caveats = [*_score_caveats(named, scored, scheme, support), *_evidence_caveats(table, withheld)]
    # pandas writes attrs into Parquet files as JSON, so they hold only plain values.
    table.attrs = {
        "verdict": found.verdict,
        "best": found.best,
        "provisional": found.provisional,
        "blended": False,
        "grade": "unusable" if found.best is None else verdicts[found.best].grade,
        "reasons": {name: list(verdict.reasons) for name, verdict in verdicts.items()},
        "findings": {
            name: [finding.as_dict() for finding in verdict.findings]
            for name, verdict in verdicts.items()
        },
        "notes": list(messages(caveats)),
        "caveats": [finding.as_dict() for finding in caveats],
    }
    return table


def with_weights(table: pd.DataFrame, weights: Any) -> pd.DataFrame:
    """The comparison with a blend's `weights`, by name, in place of its own. None changes nothing.

    A blend may be stacked on other rows than those that are scored, or leave a fit out.
    """
    if weights is None:
        return table
    shares = dict(weights)
    single = table.index[table["method"] != "blend"]
    if not set(single) <= set(shares) <= set(table.index):
        raise InputError(f"The weights are for {listed(shares)}. Give them for {listed(single)}.")
    table = table.assign(weight=[float(shares.get(name, np.nan)) for name in table.index])
    table.attrs["blended"] = True
    return table


def verdict_in(table: pd.DataFrame, name: str) -> Verdict:
    """The findings behind one fit's grade in a comparison."""
    return Verdict(tuple(map(Finding.from_dict, table.attrs["findings"][name])))


def caveats_in(table: pd.DataFrame, *, about_evidence: bool) -> list[Finding]:
    """The findings on a whole comparison: those on its evidences, or else those on its scores."""
    caveats = map(Finding.from_dict, table.attrs["caveats"])
    return [each for each in caveats if (each.code in comparison.ABOUT_EVIDENCE) == about_evidence]


def _ranked(fits: Mapping[str, Entrant], scored: Mapping[str, HeldOut]) -> list[str]:
    """Names from best to worst. A blend must beat a model by more than rounding to precede it."""

    def merit(name: str) -> float:
        total = scored[name].elpd.sum()
        handicap = 1e-9 * (1 + abs(total)) if isinstance(fits[name], Blend) else 0.0
        return float(total - handicap)

    finite = [
        name for name in fits if scored[name].complete and np.isfinite(scored[name].elpd).all()
    ]
    return sorted(finite, key=merit, reverse=True)


def _scores(
    fits: Mapping[str, Entrant],
    scored: Mapping[str, HeldOut],
    ranked: list[str],
    failed: list[str],
) -> pd.DataFrame:
    single = [n for n, fit in fits.items() if scored[n].complete and not isinstance(fit, Blend)]
    single = [name for name in single if name not in failed]
    shares = stacking(np.array([scored[name].elpd for name in single]).T) if single else np.empty(0)
    weights = dict.fromkeys(failed, 0.0) | dict(zip(single, shares, strict=True))
    rows = {}
    for name, held in scored.items():
        row = dict.fromkeys(("elpd", "se", "elpd_diff", "dse"), np.nan)
        differences = held.elpd - scored[ranked[0]].elpd if name in ranked else None
        if differences is not None:
            row["elpd"], row["se"] = held.total, held.se
            lead, row["dse"] = held.summed(differences)
            row["elpd_diff"] = min(lead, 0.0)
        elif held.complete and np.isfinite(held.elpd).all():  # unusable: listed, but not ranked
            row["elpd"], row["se"] = held.total, held.se
        elif held.complete:
            row["elpd"] = row["elpd_diff"] = -np.inf
        rows[name] = {
            **row,
            "weight": weights.get(name, np.nan),
            "tied": differences is not None and is_tie(differences, held.groups),
            "scored_by": held.method,
            "elpd_ok": held.reliable,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _evidences(
    fits: Mapping[str, Entrant], chances: Mapping[str, float], failed: list[str], support: Support
) -> pd.DataFrame:
    evidences = {name: fit.evidence() for name, fit in fits.items()}
    own = predictors(fits)
    sound = comparable_evidences(own, failed, support)
    top = max(sound.values()) if len(sound) > 1 else np.nan
    rows = {
        name: {
            "log_evidence": evidence.log_evidence
            if name in own and is_of_all_rows(own[name], support)
            else np.nan,
            "evidence_se": evidence.se,
            "evidence_method": evidence.method,
            "log_bayes_factor": sound.get(name, np.nan) - top,
            "probability": chances.get(name, np.nan),
        }
        for name, evidence in evidences.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def _remarks(fit: Entrant, held: HeldOut, verdict: Verdict) -> str:
    remarks = list(messages([*verdict.findings, *held.findings]))
    remarks += fit.sampling_problems
    evidence = fit.evidence()
    if isinstance(fit, Blend):
        remarks += fit.notes
    elif not isinstance(fit, Predictor):
        remarks += messages(fit.remarks)
    elif not evidence.reliable and has_prior(fit):
        remarks += ["The evidence is unreliable.", evidence.note]
    elif not evidence.reliable:
        remarks.append(evidence.note)
    return " ".join(filter(None, dict.fromkeys(remarks)))


def _score_caveats(
    fits: Mapping[str, Entrant], scored: Mapping[str, HeldOut], scheme: Scheme, support: Support
) -> list[Finding]:
    own = predictors(fits)
    caveats = entrants.assumptions(fits)
    caveats += list(distinct(finding for held in scored.values() for finding in held.scope))
    held = max(scored.values(), key=len)
    if scheme.names_units and held.groups is not None:
        few = held.n_units < _FEW_GROUPS
        caveats.append(
            comparison.independent_units(held.n_units, scheme.units, scheme.holds_out_groups, few)
        )
    elif len(held) < _FEW_ROWS and len(fits) > 1:
        caveats.append(comparison.few_rows_to_compare(len(held), SMALL_DIFFERENCE))
    if len({scores.scheme.is_loo for scores in scored.values()}) > 1:
        caveats.append(comparison.mixed_schemes())
    if len(fits) > _MANY_MODELS:
        caveats.append(comparison.many_models(len(fits)))
    if len({fit.data.schema.logged for fit in own.values()}) > 1:
        caveats.append(comparison.jacobian_included())
    if changed := [name for name, fit in own.items() if not has_same_intervals(fit, support)]:
        caveats.append(comparison.rescored_on_intervals(changed))
    if any(isinstance(fit, Blend) for fit in fits.values()):
        caveats.append(comparison.blends_unweighted())
    return caveats


def _evidence_caveats(table: pd.DataFrame, withheld: Sequence[Finding]) -> list[Finding]:
    caveats = list(withheld) if len(table) > 1 else []
    if table["probability"].isna().all():
        return caveats
    caveats.append(comparison.probabilities_assume())
    likeliest = table["probability"].idxmax()
    if not table["tied"][likeliest]:
        caveats.append(comparison.evidence_disagrees(likeliest))
    return caveats
