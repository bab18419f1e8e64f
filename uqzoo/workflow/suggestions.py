"""Active learning from a file of candidates: which rows to measure next."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from uqzoo.findings.run import candidates_sampled
from uqzoo.loading import load
from uqzoo.tables import open_table
from uqzoo.workflow.conclusions import log_grade
from uqzoo.workflow.job import Reading
from uqzoo.workflow.log import Log
from uqzoo.workflow.new_rows import concatenate, imputable, input_rules, read_blocks


def suggest_rows(
    path: Path,
    candidates: Path,
    n: int,
    goal: str | None,
    keep: Iterable[str] | None,
    seed: int,
    reading: Reading,
    log: Log,
) -> tuple[pd.DataFrame, str]:
    """The rows that a saved fit chooses, with their numbers in the file, and what a gain means."""
    fit = load(path)
    table = open_table(candidates, reading, fit.data.schema.names)
    log_grade(path, fit, log)
    rules = input_rules(fit, table, log)
    imputed = imputable(*fit.model_average.tables)
    rows = concatenate(read_blocks(table, rules, keep, reading, log, imputed=imputed))
    chosen = fit.suggest(rows.frame, n, goal=_parse_goal(goal), seed=seed)
    if chosen.attrs["considered"] < len(rows.frame):
        log.tell(candidates_sampled(chosen.attrs["considered"], len(rows.frame)))

    positions = chosen.index.to_numpy()
    kept = rows.kept.iloc[positions].drop(columns=rows.frame.columns, errors="ignore")
    result = pd.concat([kept.set_axis(chosen.index), chosen], axis=1)
    name = "row"
    while name in result:
        name += "_"
    result.insert(0, name, rows.rows[positions])
    return result, _meaning(chosen, goal)


def _parse_goal(typed: str | None) -> Any:
    if typed is None:
        return None
    try:
        return float(typed)
    except ValueError:
        return typed.lower().replace("ise", "ize")


def _meaning(chosen: pd.DataFrame, goal: str | None) -> str:
    scale = " of the target's log" if chosen.attrs["scale"] == "log" else ""
    if goal is None:
        return (
            f"The candidates' mean epistemic variance{scale} is {chosen.attrs['epistemic']:.3g}. "
            "Each gain is how far that row would lower it, after the rows above."
        )
    if isinstance(_parse_goal(goal), str):
        return (
            f"Each gain is the improvement{scale} to expect on the best row so far, those "
            "above included."
        )
    return f"Each gain is how far that row would lower the epistemic variance{scale} near {goal}."
