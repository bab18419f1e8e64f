"""Which model to believe: held-out scores and evidence in one table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.api.blend import Blend
from uqzoo.api.comparability import (
    by_name,
    comparable_evidences,
    has_prior,
    on_cells,
    probabilities,
)
from uqzoo.api.conclusion import conclusion
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import Executor
from uqzoo.validation import holdout
from uqzoo.validation.folds import by_time, shared_groups
from uqzoo.validation.grading import Verdict, judge
from uqzoo.validation.holdout import HeldOut, held_out
from uqzoo.validation.model_weights import SMALL_DIFFERENCE, is_tie, stacking
from uqzoo.validation.psis_loo import standard_error

_FEW_ROWS = 100
_FEW_GROUPS = 20
_MANY_MODELS = 11


def compare(
    fits: Mapping[str, Predictor] | Sequence[Predictor],
    *,
    repair: bool = False,
    budget: int = 10,
    groups: Any = None,
    folds: int | None = None,
    test: tuple[Any, Any] | None = None,
    time: Any = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Rank fits of the same rows by how well they predict rows that they have not seen.

    Parameters
    ----------
    fits
        Fits and blends, by name.
    repair, budget
        Whether to repair LOO by at most `budget` refits per model. Earlier repairs are used anyway.
    groups, folds, test
        Score by grouped K-fold, by K-fold or on a pair (X, y), in place of LOO. `groups` is one
        label per training row, or the name of an input; with `test`, those of the test rows.
    time
        Score each of `folds` stretches from its past, as in `Fit.kfold`.
    executor
        Where to run the refits, such as a Dask client.

    Returns
    -------
    pandas.DataFrame
        One row per fit, best first and unusable last. `attrs["verdict"]` is the answer in words,
        `attrs["best"]` and `attrs["grade"]` are the fit to use and its grade, and `attrs["notes"]`
        lists the caveats that bear on the whole table. `attrs["reasons"]` explains each grade.

        - `grade`: `"sound"`, `"caution"` or `"unusable"`, on the rows that were scored.
        - `elpd`, `se`: the summed held-out log density of y, and its standard error.
        - `elpd_diff`, `dse`, `tied`: the difference from the best, its standard error, and whether
          it is under 4 or under about two standard errors. The best is tied with itself.
        - `weight`: the stacking weight, which is not a probability.
        - `scored_by`, `elpd_ok`: how the score was found, and whether it can be trusted.
        - `log_evidence`, `evidence_se`, `evidence_method`: the marginal likelihood.
        - `log_bayes_factor`: against the highest reliable evidence. NaN if unreliable.
        - `probability`: of the model, at equal prior odds. Among the reliable evidences alone.
        - `method`, `sampling_ok`, `notes`: how the fit was made, and what to know about it.
    """
    named = by_name(fits)
    groups = shared_groups(by_time(time, groups, test), [fit.X for fit in named.values()], test)
    if repair and groups is None and folds is None and test is None:
        for fit in named.values():
            holdout.repair(fit.model_average, budget, executor)
    scored = {}
    support = holdout.shared_support(named.values())
    for name, fit in named.items():
        try:
            held = held_out(fit, groups=groups, folds=folds, test=test, executor=executor)
            scored[name] = holdout.rescored(held, support)
        except InputError as error:
            raise InputError(f"Cannot score {name!r}. {error}") from None
    verdicts = {name: judge(fit.model_average, scored[name]) for name, fit in named.items()}
    failed = [name for name, verdict in verdicts.items() if verdict.unusable]
    ranked = _ranked({name: fit for name, fit in named.items() if name not in failed}, scored)
    chances, withheld = probabilities(named, failed)
    table = pd.concat(
        [_scores(named, scored, ranked, failed), _evidences(named, chances, failed)], axis=1
    )
    table["method"] = [fit.method for fit in named.values()]
    table["sampling_ok"] = [not fit.sampling_problems for fit in named.values()]
    table["notes"] = [_remarks(fit, scored[name], verdicts[name]) for name, fit in named.items()]
    table["grade"] = [verdict.grade for verdict in verdicts.values()]
    table = table.loc[[*ranked, *(name for name in named if name not in ranked)]]
    table = table.rename_axis("model")
    best, said = conclusion(named, scored, verdicts, ranked)
    table.attrs = {
        "verdict": said,
        "best": best,
        "grade": "unusable" if best is None else verdicts[best].grade,
        "reasons": {name: list(verdict.reasons) for name, verdict in verdicts.items()},
        "notes": _caveats(table, named, scored, withheld, groups is not None),
    }
    return table


def _ranked(fits: Mapping[str, Predictor], scored: Mapping[str, HeldOut]) -> list[str]:
    """Names from best to worst. A blend must beat a model by more than rounding to precede it."""

    def merit(name: str) -> float:
        total = scored[name].elpd.sum()
        return float(total - 1e-9 * (1 + abs(total)) * isinstance(fits[name], Blend))

    finite = [
        name for name in fits if scored[name].complete and np.isfinite(scored[name].elpd).all()
    ]
    return sorted(finite, key=merit, reverse=True)


def _scores(
    fits: Mapping[str, Predictor],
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
        gaps = held.elpd - scored[ranked[0]].elpd if name in ranked else None
        if gaps is not None:
            row["elpd"] = held.elpd.sum()
            row["se"] = standard_error(held.elpd, held.groups)
            row["elpd_diff"] = min(gaps.sum(), 0.0)
            row["dse"] = standard_error(gaps, held.groups)
        elif held.complete and np.isfinite(held.elpd).all():  # unusable: listed, but not ranked
            row["elpd"] = held.elpd.sum()
            row["se"] = standard_error(held.elpd, held.groups)
        elif held.complete:
            row["elpd"] = row["elpd_diff"] = -np.inf
        rows[name] = {
            **row,
            "weight": weights.get(name, np.nan),
            "tied": gaps is not None and is_tie(gaps, held.groups),
            "scored_by": held.method,
            "elpd_ok": held.reliable,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _evidences(
    fits: Mapping[str, Predictor], chances: Mapping[str, float], failed: list[str]
) -> pd.DataFrame:
    evidences = {name: fit.evidence() for name, fit in fits.items()}
    sound = comparable_evidences(fits, failed)
    support = holdout.shared_support(fits.values())
    top = max(sound.values()) if len(sound) > 1 else np.nan
    rows = {
        name: {
            "log_evidence": evidence.log_evidence if on_cells(fits[name], support) else np.nan,
            "evidence_se": evidence.se,
            "evidence_method": evidence.method,
            "log_bayes_factor": sound.get(name, np.nan) - top,
            "probability": chances.get(name, np.nan),
        }
        for name, evidence in evidences.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def _remarks(fit: Predictor, held: HeldOut, verdict: Verdict) -> str:
    remarks = [*verdict.reasons, held.note, *fit.sampling_problems]
    evidence = fit.evidence()
    if isinstance(fit, Blend):
        remarks += fit.notes
    elif not evidence.reliable:
        remarks.append(("The evidence is unreliable. " if has_prior(fit) else "") + evidence.note)
    return " ".join(filter(None, dict.fromkeys(remarks)))


def _caveats(
    table: pd.DataFrame,
    fits: Mapping[str, Predictor],
    scored: Mapping[str, HeldOut],
    withheld: str,
    grouped: bool,
) -> list[str]:
    notes = [scope for scope in dict.fromkeys(each.scope for each in scored.values()) if scope]
    held = max(scored.values(), key=len)
    if grouped and held.groups is not None:
        count = len(np.unique(held.groups))
        units = "stretches of time" if held.method.startswith("forward") else "groups"
        opening = "Whole groups were held out, and standard" * held.method.startswith("grouped")
        notes.append(
            f"{opening or 'Standard'} errors treat the {count:,} {units} as the independent units"
            + (", which makes them rough." if count < _FEW_GROUPS else ".")
        )
    elif len(held) < _FEW_ROWS and len(fits) > 1:
        notes.append(
            f"With {len(held)} rows, the standard errors of differences tend to be too small. "
            f"A difference under {SMALL_DIFFERENCE:.0f} counts as a tie, whatever its error."
        )
    if len({scores.method.startswith("LOO") for scores in scored.values()}) > 1:
        notes.append(
            "Some scores are by K-fold, which trains on fewer rows than LOO and is a little "
            "harsher. To score every model alike, pass folds=10."
        )
    if len(fits) > _MANY_MODELS:
        notes.append(f"The best of {len(fits)} models owes part of its lead to chance.")
    if len({fit.data.schema.logged for fit in fits.values()}) > 1:
        notes.append("Models of ln y are scored on y, like the others, with the Jacobian included.")
    if other := [n for n, fit in fits.items() if not on_cells(fit, held.predictive.support)]:
        notes.append(
            "A density cannot be compared with a probability, so every model is scored on the same "
            f"cells of y. That changes the score of {listed(other)}."
        )
    if any(isinstance(fit, Blend) for fit in fits.values()):
        notes.append("Blends take no part in the stacking weights or the model probabilities.")
    if withheld and len(fits) > 1:
        notes.append(withheld)
    if table["probability"].isna().all():
        return notes
    notes.append(
        "Probabilities assume that one of the models with an evidence is true, at equal odds, and "
        "depend strongly on the priors."
    )
    likeliest = table["probability"].idxmax()
    if not table["tied"][likeliest]:
        notes.append(
            f"The evidence favours {likeliest!r}, which does not predict best. To choose a model "
            "for prediction, go by ELPD."
        )
    return notes


def is_about_evidence(note: str) -> bool:
    """Whether one of a table's notes bears only on its evidences and probabilities."""
    return "evidence" in note
