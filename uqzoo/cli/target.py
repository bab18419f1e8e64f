"""The models' options for the target: from the flags, or else from its values."""

from typing import Any

from uqzoo.base.errors import InputError
from uqzoo.cli.flags import Modelling
from uqzoo.cli.output import Output
from uqzoo.cli.reading import Training
from uqzoo.contract.spec import checked
from uqzoo.data.rows import Data
from uqzoo.models.linear.model import Linear
from uqzoo.workflow.family_detection import propose


def given_options(training: Training, modelling: Modelling, output: Output) -> dict[str, Any]:
    """What the flags and the target's cells say."""
    if modelling.log and modelling.transform == "sqrt":
        raise InputError("--log and --transform sqrt are two transforms. Leave one out.")
    if modelling.censoring not in (None, training.describing.get("censoring", modelling.censoring)):
        raise InputError("The target's cells say on which side each is censored. Drop --censoring.")
    options = {
        "transform": "log" if modelling.log else modelling.transform,
        "noise": modelling.noise,
        "censoring": modelling.censoring,
        "bounds": None if modelling.bounds is None else _bounds(modelling.bounds),
        "resolution": modelling.resolution,
        **training.describing,
    }
    if options.get("exposure_column") and not modelling.noise:
        options["noise"] = "negative_binomial"
        output.note("An exposure is for counts, so the noise is negative binomial.")
    return {name: value for name, value in options.items() if value is not None}


def _bounds(typed: str) -> tuple[float | None, float | None]:
    try:
        low, high = (
            None if end.strip().lower() in ("", "none") else float(end) for end in typed.split(",")
        )
    except ValueError:
        raise InputError(
            f"--bounds {typed!r} is not understood. Give two ends, such as 0,100 or 0,none."
        ) from None
    return low, high


def rows_under(options: dict[str, Any], training: Training, task: Any, count_copies: bool) -> Data:
    """The training rows, checked. An error names a row as the file numbers it."""
    try:
        model = Linear(task=task, **options, **training.roles)
        return checked(model, training.X, training.y, False, count_copies, training.fill)
    except InputError as error:
        raise InputError(training.with_file_rows(str(error))) from error


def noticed_options(data: Data, test_y: Any, output: Output) -> dict[str, Any]:
    """Counts, a bound or a resolution, where the values suggest one and a quick fit agrees."""
    options, reason = propose(data, test_y)
    if options:
        output.note(f"{reason} For a plain continuous target, pass --noise gaussian.")
    return options
