"""A run's blend: which fits may have weight in it, and whether it joins them in the comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from uqzoo.api.blend import Blend, blend
from uqzoo.api.comparison import compare, verdict_in
from uqzoo.api.entrants import Entrant
from uqzoo.api.fit import Fit
from uqzoo.findings import run
from uqzoo.validation.holdout import held_out
from uqzoo.workflow.scoring import Scoring

BLEND = "blend"


def blend_of(
    fits: Mapping[str, Fit], table: pd.DataFrame, unfinished: Sequence[str], scoring: Scoring
) -> Blend:
    """The blend of the fits that `table` compares. Its weights never come from test rows.

    A score that was left optimistic earns no weight. Beside a sound model, nor does a fault that
    mixing cannot mend, nor the lack of slopes by group beside a best model that has them.
    """
    optimistic = [
        name for name in unfinished if not scoring.folds and held_out(fits[name]).in_doubt
    ]
    faulty = []
    if table.attrs["grade"] == "sound":
        faulty = [
            name for name in fits if name not in optimistic and _passes_on_caution(table, name)
        ]
    elif table.attrs["best"] and not _lacks_slopes(table, table.attrs["best"]):
        faulty = [name for name in fits if name not in optimistic and _lacks_slopes(table, name)]
    usable = [name for name in fits if table["grade"][name] != "unusable"]
    if set(usable) <= {*optimistic, *faulty}:
        optimistic, faulty = [], []
    rest = {name: fit for name, fit in fits.items() if name not in (*optimistic, *faulty)}
    found = blend(rest, "bagged", **scoring.units, folds=scoring.folds)
    findings = list(found.findings)
    if optimistic:
        findings.append(run.unfinished_members(optimistic))
    if faulty:
        findings.append(run.doubtful_members(faulty))
    shares = found.weights.reindex(list(fits), fill_value=0.0).to_numpy()
    return replace(found, fits=dict(fits), shares=shares, findings=tuple(findings))


def _passes_on_caution(table: pd.DataFrame, name: str) -> bool:
    """A mixture's calibration is tested afresh, but it takes its members' other faults."""
    verdict = verdict_in(table, name)
    return not verdict.unusable and any(
        finding.topic != "calibration" or finding.code in ("many_parameters", "noise_collapsed")
        for finding in verdict.caution
    )


def _lacks_slopes(table: pd.DataFrame, name: str) -> bool:
    return any(finding.code == "slopes_differ" for finding in verdict_in(table, name).findings)


def compared_with(
    fits: Mapping[str, Entrant], mixture: Blend, scoring: Scoring
) -> pd.DataFrame | None:
    """The comparison of the fits and their blend, unless that is only one of them."""
    if len(mixture.model_average.members) == 1:
        return None
    return compare({**fits, BLEND: mixture}, **scoring.arguments)


def is_recommended(table: pd.DataFrame | None) -> bool:
    """Whether such a comparison recommends the blend."""
    return table is not None and table.attrs["best"] == BLEND
