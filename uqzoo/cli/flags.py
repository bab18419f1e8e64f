"""The flags that commands share. A group of flags is a dataclass."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, is_dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand

from uqzoo.base.errors import InputError, listed
from uqzoo.base.files import refuse_if_read

if TYPE_CHECKING:
    from uqzoo.workflow import job

_READING = "Reading files"
_MODELS = "Models"
_SAMPLING = "Sampling"
_SCORING = "Scoring"
_TARGET = "The target"


def flag(metavar: str, help: str, panel: str | None = None, **options: Any) -> Any:
    """A flag that takes a value."""
    return Option(metavar=metavar, help=help, rich_help_panel=panel, **options)


FitFile = Annotated[Path, Argument(help="A saved fit, such as results/gp.nc.")]
FitFiles = Annotated[
    list[Path], Argument(help="Saved fits or traces, such as results/*.nc, or their folder.")
]
Keep = Annotated[list[str] | None, flag("COLUMNS", "Columns to copy to the output.")]
Scheduler = Annotated[str | None, flag("ADDRESS", "Work on the Dask cluster with this scheduler.")]
Test = Annotated[
    Path | None,
    flag(
        "FILE",
        "Score on the rows of this table, read with the same flags but --skip-rows.",
        _SCORING,
    ),
]


@dataclass(frozen=True)
class Reading:
    """How to read a table."""

    drop_missing: Annotated[
        bool,
        Option(
            "--drop-missing",
            help="Leave out incomplete rows, in place of filling them.",
            rich_help_panel=_READING,
        ),
    ] = False
    delimiter: Annotated[str | None, flag("CHAR", "One character, tab or space.", _READING)] = None
    decimal: Annotated[str | None, flag("MARK", "point or comma.", _READING)] = None
    encoding: Annotated[str | None, flag("CODEC", "Such as cp1250.", _READING)] = None
    header_row: Annotated[int | None, flag("ROW", "The row of names, from 1.", _READING)] = None
    skip_rows: Annotated[
        list[str] | None, flag("ROWS", "Rows to leave out, such as 2,10-12.", _READING)
    ] = None
    sheet: Annotated[str | None, flag("NAME", "A sheet's name or position.", _READING)] = None
    date_order: Annotated[str | None, flag("ORDER", "dmy, mdy or ymd.", _READING)] = None
    text: Annotated[list[str] | None, flag("COLUMNS", "Columns of labels.", _READING)] = None
    missing: Annotated[
        list[str] | None, flag("VALUE", "Another spelling of missing, such as -999.", _READING)
    ] = None

    def parsed(self) -> "job.Reading":
        """The same, as the workflow takes it."""
        from uqzoo.workflow import job

        return job.settings_from(job.Reading, vars(self))


@dataclass(frozen=True)
class Roles:
    """What each column is for."""

    target: Annotated[
        str | None, flag("COLUMN", "The column to predict, unless --formula names it.")
    ] = None
    features: Annotated[
        list[str] | None, flag("COLUMNS", "The inputs. By default, all but identifiers.")
    ] = None
    members: Annotated[
        list[str] | None, flag("COLUMNS", "Other models' predictions, such as 'pred_*', for bne.")
    ] = None
    noise_column: Annotated[
        str | None, flag("COLUMN", "Each row's known measurement error, as an sd.", _TARGET)
    ] = None
    exposure_column: Annotated[
        str | None, flag("COLUMN", "What a count is proportional to, such as days.", _TARGET)
    ] = None
    trials_column: Annotated[
        str | None, flag("COLUMN", "The trials, of which the target counts the successes.", _TARGET)
    ] = None
    weight_column: Annotated[
        str | None, flag("COLUMN", "How many times each row counts. Not survey weights.", _TARGET)
    ] = None
    censored_column: Annotated[
        str | None, flag("COLUMN", "True where the target is only a limit.", _TARGET)
    ] = None
    group: Annotated[
        str | None,
        flag(
            "COLUMN",
            "Score by holding out whole groups, such as sites. "
            "The column is an input only if --features lists it.",
            _SCORING,
        ),
    ] = None
    time: Annotated[
        str | None,
        flag(
            "COLUMN",
            "The time: each stretch is scored from its past alone, and timeseries joins the "
            "models. By default it is found; none turns that off. "
            "The column is an input too, unless --features leaves it out.",
            _SCORING,
        ),
    ] = None
    effects: Annotated[
        list[str] | None,
        flag(
            "COLUMNS",
            "Groups that each get a pooled effect. By default they are found; none turns that off.",
        ),
    ] = None
    places: Annotated[
        str | None, flag("LON,LAT", "A longitude and a latitude, for distances on the globe.")
    ] = None


@dataclass(frozen=True)
class Modelling:
    """Which models to fit."""

    models: Annotated[
        list[str] | None,
        flag(
            "NAMES",
            "By default linear, polynomial, additive, gp, bne and bnn; for classes, all but "
            "polynomial and bne. There are also mle, deepkernel, "
            "deepgp, deepensemble, batchensemble, dropout and priornetwork.",
            _MODELS,
        ),
    ] = None
    formula: Annotated[
        str | None,
        flag("TERMS", "The additive model, such as 'y ~ x + s(z) + (x | site)'.", _MODELS),
    ] = None
    noise_formula: Annotated[
        str | None,
        flag("TERMS", "How the additive model's noise changes, such as 's(x)'.", _MODELS),
    ] = None
    task: Annotated[
        Literal["regression", "classification"] | None,
        flag("TASK", "regression or classification. By default, labels mean classes.", _MODELS),
    ] = None
    log: Annotated[
        bool, Option("--log", help="Model the log of the target.", rich_help_panel=_TARGET)
    ] = False
    noise: Annotated[
        str | None,
        flag(
            "KIND",
            "gaussian, student to resist outliers, poisson, negative_binomial, zero_inflated, "
            "binomial, ordinal, beta for proportions or gamma for amounts. By default, "
            "it is chosen from the target's values.",
            _TARGET,
        ),
    ] = None
    transform: Annotated[
        Literal["log", "sqrt"] | None, flag("NAME", "log, or sqrt, which allows zeros.", _TARGET)
    ] = None
    censoring: Annotated[
        Literal["left", "right", "both"] | None,
        flag("SIDE", "left for detection limits, right for times cut short, or both.", _TARGET),
    ] = None
    bounds: Annotated[
        str | None, flag("LOW,HIGH", "Ends with a probability each, such as 0,none.", _TARGET)
    ] = None
    resolution: Annotated[
        float | None, flag("STEP", "The step to which the target was rounded.", _TARGET)
    ] = None
    levels: Annotated[
        list[str] | None,
        flag("LABELS", "The target's levels from the lowest, such as low,medium,high.", _TARGET),
    ] = None


@dataclass(frozen=True)
class Sampling:
    """How to find each posterior. None leaves a choice to the model."""

    seed: Annotated[
        int | None, flag("N", "By default, the saved fits' seed, or a new one.", _SAMPLING, min=0)
    ] = None
    method: Annotated[
        Literal["nuts", "exact", "laplace", "advi", "optimise"] | None,
        flag("NAME", "nuts, exact, laplace, advi or optimise. By default, the model's.", _SAMPLING),
    ] = None
    draws: Annotated[int | None, flag("N", "Draws per chain.", _SAMPLING, min=4)] = None
    tune: Annotated[int | None, flag("N", "Tuning steps per chain.", _SAMPLING, min=1)] = None
    chains: Annotated[int | None, flag("N", "Chains.", _SAMPLING, min=1)] = None
    count_copies: Annotated[
        bool,
        Option(
            "--count-copies", help="Count rows that seem entered twice.", rich_help_panel=_MODELS
        ),
    ] = False
    cores: Annotated[
        int | None, flag("N", "Chains to run at once. The results are the same.", _SAMPLING, min=1)
    ] = None
    extend: Annotated[
        bool,
        Option(help="Continue a run that falls short of its checks.", rich_help_panel=_SAMPLING),
    ] = True


@dataclass(frozen=True)
class Validation:
    """How to score the fits."""

    test: Test = None
    folds: Annotated[
        int | None,
        flag("K", "Score by K-fold. With --group or --time, K is 5 by default.", _SCORING, min=2),
    ] = None
    horizon: Annotated[
        int | None,
        flag(
            "STEPS", "How far ahead to score in time. By default, about a season.", _SCORING, min=1
        ),
    ] = None
    refits: Annotated[
        int | None,
        flag(
            "N",
            "The most refits per model to repair its LOO. Each costs about as much as the fit. "
            "By default 10 for the linear models and 2 to 5 for others. 0 turns it off.",
            _SCORING,
            min=0,
        ),
    ] = None
    thorough: Annotated[
        bool,
        Option(
            "--thorough",
            help="Continue, repair and plot every model, and save every draw.",
            rich_help_panel=_SCORING,
        ),
    ] = False


@dataclass(frozen=True)
class Timing:
    """How long a run may take."""

    budget: Annotated[
        float | None,
        flag("SECONDS", "Plan to finish in this time, and say what was cut.", _SAMPLING),
    ] = None
    plan: Annotated[
        Path | None, flag("FILE", "Repeat a run that had a budget, from its plan.json.", _SAMPLING)
    ] = None


def expanded(command: Callable[..., int]) -> Callable[..., int]:
    """The command as Typer needs it, with a flag for each field of its dataclass parameters."""
    parameters = signature(command).parameters
    groups: dict[str, Any] = {
        name: item.annotation for name, item in parameters.items() if is_dataclass(item.annotation)
    }
    inner = {name: signature(group).parameters for name, group in groups.items()}

    def call(**values: Any) -> int:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in inner[name]})
        return command(**values)

    flat: list[Parameter] = []
    for name, parameter in parameters.items():
        flat += inner[name].values() if name in inner else [parameter]
    call.__name__ = command.__name__
    call.__doc__ = command.__doc__
    call.__annotations__ = {part.name: part.annotation for part in flat}
    vars(call)["__signature__"] = Signature([p.replace(kind=Parameter.KEYWORD_ONLY) for p in flat])
    return call


class Command(TyperCommand):
    """A command that refuses two values for a flag that takes one. Typer would use the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse as usual, and again as if every flag could be repeated."""
        rest = super().parse_args(ctx, list(args))
        collecting = copy(self)
        collecting.params = [copy(parameter) for parameter in self.params]
        single = [p for p in collecting.params if p.param_type_name == "option" and not p.multiple]
        for parameter in single:
            parameter.multiple = True
        given = collecting.make_parser(ctx).parse_args(list(args))[0]
        for parameter in single:
            values = dict.fromkeys(given.get(str(parameter.name), ()))
            if len(values) > 1:
                ctx.fail(
                    f"{parameter.opts[0]} takes one value, but was given {listed(values)}. "
                    "Give it once."
                )
        return rest


def check_out(out: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    if not out.parent.is_dir():
        raise InputError(f"The folder {out.parent} does not exist. Create it, or change --out.")
    refuse_if_read(out, inputs)
