"""What a run is asked to do. The docstring of `uqzoo.run` describes each option."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.contract.spec import Method, Task
from uqzoo.families import family_named
from uqzoo.tables import ReadOptions
from uqzoo.workflow.formulas import target_of
from uqzoo.workflow.option_values import parse

type TableSource = Path | pd.DataFrame

#: The options that say where the cells are in a file.
_FILE_LAYOUT = ("delimiter", "encoding", "header_row", "sheet")


@dataclass(frozen=True, kw_only=True)
class Reading(ReadOptions):
    """How to read a table, and whether to leave out incomplete rows in place of imputing."""

    drop_missing: bool = False

    def for_other_tables(self) -> Self:
        """The same for test rows or new rows: the rows to skip are the training file's."""
        return replace(self, skip_rows=())


@dataclass(frozen=True)
class Roles:
    """What each column is for."""

    target: str
    features: Sequence[str] = ()
    members: Sequence[str] = ()
    noise_column: str | None = None
    exposure_column: str | None = None
    censored_column: str | None = None
    group: str | None = None
    time: str | None = None
    effects: Sequence[str] = ()
    places: Sequence[str] = ()
    trials_column: str | None = None
    weight_column: str | None = None


@dataclass(frozen=True)
class Modelling:
    """Which models to fit, and the kind of target."""

    models: Sequence[str] = ()
    task: Task | None = None
    log: bool = False
    noise: Any = None
    transform: str | None = None
    censoring: str | None = None
    bounds: tuple[float | None, float | None] | None = None
    resolution: float | None = None
    levels: Sequence[Any] = ()
    formula: str | None = None
    noise_formula: str | None = None

    @property
    def formulas(self) -> dict[str, Any]:
        """Those that were given, by their option."""
        given = {"formula": self.formula, "noise_formula": self.noise_formula}
        return {name: text for name, text in given.items() if text is not None}

    @property
    def is_ordered(self) -> bool:
        """Whether the target is said to be classes with an order."""
        return bool(self.levels) or (self.noise is not None and family_named(self.noise).ordinal)


@dataclass(frozen=True)
class Sampling:
    """How to find each posterior. None leaves a choice to the model."""

    seed: int | None = None
    method: Method | None = None
    draws: int | None = None
    tune: int | None = None
    chains: int | None = None
    count_copies: bool = False
    cores: int | None = None
    extend: bool = True


@dataclass(frozen=True, eq=False)
class Validation:
    """How to score the fits."""

    test: TableSource | None = None
    folds: int | None = None
    horizon: int | None = None
    refits: int | None = None
    thorough: bool = False


@dataclass(frozen=True)
class Timing:
    """The seconds that the run may take, or else the plan of an earlier run to repeat."""

    budget: float | None = None
    plan: Path | Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.budget is not None and self.plan is not None:
            raise InputError(
                f"{option('plan', ...)} repeats a run, however long that takes. Leave out "
                f"{option('budget', ...)}."
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """A whole request. Without `out`, nothing is written. `title` and `notes` are the report's."""

    table: TableSource
    out: Path | None
    roles: Roles
    modelling: Modelling = field(default_factory=Modelling)
    sampling: Sampling = field(default_factory=Sampling)
    validation: Validation = field(default_factory=Validation)
    reading: Reading = field(default_factory=Reading)
    timing: Timing = field(default_factory=Timing)
    title: str | None = None
    notes: Sequence[str] = ()

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """The job that a command's flags or the keywords of `uqzoo.run` ask for, checked."""
        target = target_of(parse("target", options["target"]), parse("formula", options["formula"]))
        job = cls(
            table=parse("table", options["table"]),
            out=parse("out", options["out"]),
            roles=settings_from(Roles, {**options, "target": target}),
            modelling=settings_from(Modelling, options),
            sampling=settings_from(Sampling, options),
            validation=settings_from(Validation, options),
            reading=settings_from(Reading, options),
            timing=settings_from(Timing, options),
        )
        _refuse_file_options(job)
        return job


def settings_from[T](group: type[T], options: Mapping[str, Any]) -> T:
    """One of this module's groups of settings, from the options of the same names."""
    names = [item.name for item in fields(group)]  # type: ignore[arg-type]
    return group(**{name: parse(name, options[name]) for name in names})


def _refuse_file_options(job: Job) -> None:
    """An option that could have no effect is more likely a mistake than a wish."""
    if isinstance(job.table, Path):
        return
    if job.reading.skip_rows:
        raise InputError(
            f"{option('skip_rows', ...)} is for reading a file. Drop those rows from the DataFrame."
        )
    if isinstance(job.validation.test, Path):
        return
    for name in _FILE_LAYOUT:
        if getattr(job.reading, name) is not None:
            raise InputError(
                f"{option(name, ...)} is for reading a file, and this is a DataFrame. Leave it out."
            )
