"""`uqzoo sensitivity`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from uqzoo.base.errors import InputError, did_you_mean
from uqzoo.cli.flags import FitFile, Reading, Test, check_out, flag
from uqzoo.cli.output import Output

if TYPE_CHECKING:
    from uqzoo.api.predictor import Predictor

_FORMS = "uniform(LOW,HIGH), loguniform(LOW,HIGH), normal(MEAN,SD), lognormal(MU,SIGMA), a|b|c"


def sensitivity(
    *,
    fit: FitFile,
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="NAME=FORM", help=f"For Sobol indices: {_FORMS}, or one value."),
    ] = None,
    out: Annotated[Path | None, flag("FILE", "Also write the table, as CSV or Parquet.")] = None,
    test: Test = None,
    seed: Annotated[int, flag("N", "The random seed.", min=0)] = 0,
    reading: Reading,
    output: Output,
) -> None:
    """Say which inputs matter to a saved fit: their worth, or their Sobol indices."""
    from uqzoo.cli.saved import gather
    from uqzoo.tables import write_table

    if out is not None:
        check_out(out, fit, test)
    if inputs and test:
        raise InputError("Sobol indices hold out no rows. Leave out --test, or --input.")
    found = gather([fit], test, reading, output)
    if len(found.fits) > 1:
        raise InputError(f"{fit} holds several fits. Name one file.")
    [loaded] = found.fits.values()
    output.doubt(fit, loaded)
    if inputs:
        table = loaded.sensitivity(dict(_given(loaded, typed) for typed in inputs), seed=seed)
        meaning = (
            "first is the share of the function's variance that an input explains alone, and total "
            "adds its interactions."
        )
    else:
        table = loaded.sensitivity(seed=seed, **found.scoring.arguments)
        meaning = (
            f"worth is the rise in the {table.attrs['score']}, from {table.attrs['whole']:.3g} by "
            f"{table.attrs['method']}, when an input is not known. Inputs that move together "
            "share it."
        )
        table["shared_with"] = table["shared_with"].map(", ".join)
    rows = table.reset_index()
    output.results["sensitivity"] = records = rows.to_dict("records")
    shown = ([f"{v:.3g}" if isinstance(v, float) else str(v) for v in r.values()] for r in records)
    output.table(list(rows), shown)
    output.note(f"{meaning} The intervals are 90%. This describes the model, and not causes.")
    if out is not None:
        write_table(out, rows.assign(grade=output.results["grade"]))
        output.results["files"] = {"sensitivity": out}


def _given(fit: "Predictor", typed: str) -> tuple[str, Any]:
    """An input's name, and its distribution or its values."""
    import numpy as np
    from scipy import stats

    name, _, form = (part.strip() for part in typed.rpartition("="))
    kinds = {column.name: column.kind for column in fit.data.schema.columns}
    if name not in (known := [*fit.data.schema.names, *fit.data.schema.extras]):
        raise InputError(
            f"--input {typed!r} must begin with an input and =. {did_you_mean(name, known)}"
        )
    forms = {
        "uniform": lambda low, high: stats.uniform(low, high - low),
        "loguniform": stats.loguniform,
        "normal": stats.norm,
        "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    }
    try:
        if match := re.fullmatch(r"(\w+)\((.*),(.*)\)", form):
            given = forms[match[1].lower()](float(match[2]), float(match[3]))
            if np.isfinite(given.ppf(0.5)):
                return name, given
        else:
            truth = {"true": True, "false": False}
            read: Any = {"number": float, "boolean": lambda v: truth[v.lower()]}
            values = [read.get(kinds.get(name), str)(v.strip()) for v in form.split("|")]
            return name, values if len(values) > 1 else values[0]
    except (KeyError, ValueError):
        pass
    raise InputError(f"--input {typed!r} is not understood. Give {_FORMS}, or one value.")
