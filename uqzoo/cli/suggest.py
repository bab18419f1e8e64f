"""`uqzoo suggest`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import uqzoo
from uqzoo.cli.flags import FitFile, Keep, Reading, check_out, flag
from uqzoo.cli.output import Output


def suggest(
    *,
    fit: FitFile,
    candidates: Annotated[Path, Argument(help="A table of the rows that could be measured.")],
    n: Annotated[int, Option("-n", metavar="N", min=1, help="How many to choose.")] = 5,
    goal: Annotated[
        str | None,
        flag("GOAL", "maximize, minimize, or a threshold to locate. By default, to learn."),
    ] = None,
    out: Annotated[Path | None, flag("FILE", "Also write them, as CSV or Parquet.")] = None,
    keep: Keep = None,
    seed: Annotated[int, flag("N", "The random seed.", min=0)] = 0,
    reading: Reading,
    output: Output,
) -> None:
    """Choose the rows whose measurement would teach a saved fit the most, or serve a goal."""
    import pandas as pd

    from uqzoo.cli.reading import fillable, input_rules, joined, new_rows, open_file
    from uqzoo.tables import write_table

    if out is not None:
        check_out(out, fit, candidates)
    loaded = uqzoo.load(fit)
    table = open_file(candidates, reading, loaded.data.schema.names)
    output.doubt(fit, loaded)
    rules = input_rules(loaded, table, output)
    filled = fillable(*loaded.model_average.tables)
    rows = joined(new_rows(table, rules, keep, reading, output, filled=filled))
    chosen = loaded.suggest(rows.frame, n, goal=_goal(goal), seed=seed)
    if (considered := chosen.attrs["considered"]) < len(rows.frame):
        output.note(f"Weighed a sample of {considered} of the {len(rows.frame):,} candidates.")

    places = chosen.index.to_numpy()
    kept = rows.kept.iloc[places].drop(columns=rows.frame.columns, errors="ignore")
    result = pd.concat([kept.set_axis(chosen.index), chosen], axis=1)
    name = "row"
    while name in result:
        name += "_"
    result.insert(0, name, rows.rows[places])
    if out is not None:
        write_table(out, result)
        output.results["files"] = {"suggestions": out}
    output.results["suggestions"] = records = result.to_dict("records")
    output.table(list(result), ([_shown(cell) for cell in row.values()] for row in records))
    scale = " of the target's log" if chosen.attrs["scale"] == "log" else ""
    if goal is None:
        output.note(
            f"The candidates' mean epistemic variance{scale} is {chosen.attrs['epistemic']:.3g}. "
            "Each gain is how far that row would lower it, after the rows above."
        )
    elif isinstance(_goal(goal), str):
        output.note(
            f"Each gain is the improvement{scale} to expect on the best row so far, those "
            "above included."
        )
    else:
        output.note(
            f"Each gain is how far that row would lower the epistemic variance{scale} near {goal}."
        )


def _goal(typed: str | None) -> Any:
    try:
        return None if typed is None else float(typed)
    except ValueError:
        return str(typed).lower().replace("ise", "ize")


def _shown(cell: object) -> str:
    return f"{cell:.6g}" if isinstance(cell, float) else str(cell)
