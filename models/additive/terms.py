"""What a formula says, as plain values. Nothing here has seen a table."""

import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

#: The functions that a formula may call. NumPy and PyTensor have them under the same names.
FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}
#: A number, a column's name, or a function and its arguments, such as `("log", "income")`.
#: `("center", name)` and `("scale", name)` use the column's training mean and sd.
type Expression = float | str | tuple[Any, ...]


@dataclass(frozen=True)
class Variable:
    """A column, or arithmetic on columns. `is_label` makes levels of its numbers, as `C()` does."""

    name: str
    expression: Expression
    is_label: bool = False

    @classmethod
    def of(cls, column: str) -> "Variable":
        """A column as it stands."""
        return cls(column, column)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return _columns(self.expression)


def _columns(expression: Expression) -> tuple[str, ...]:
    if isinstance(expression, tuple):
        return tuple(name for argument in expression[1:] for name in _columns(argument))
    return (expression,) if isinstance(expression, str) else ()


@dataclass(frozen=True)
class Fixed:
    """`a`, or the interaction `a:b`, whose coefficients have a weak prior."""

    variables: tuple[Variable, ...]

    @property
    def name(self) -> str:
        return ":".join(variable.name for variable in self.variables)


@dataclass(frozen=True)
class Smooth:
    """`s(x)`, `s(x, z)` or `s(x, by=g)`, with at most `k` basis functions beside its line."""

    variables: tuple[Variable, ...]
    by: Variable | None = None
    k: int | None = None

    @property
    def name(self) -> str:
        return _call(
            "s",
            *(variable.name for variable in self.variables),
            by=self.by.name if self.by else None,
        )


@dataclass(frozen=True)
class Group:
    """`(x | g)`, or `(x || g)` if not `correlated`. `g:h` has two columns in `by`."""

    by: tuple[str, ...]
    slopes: tuple[Fixed, ...] = ()
    intercept: bool = True
    correlated: bool = True


@dataclass(frozen=True)
class Trend:
    """`trend(date)`. `damping` is the share of the slope's excursion that outlasts one step."""

    time: str
    by: str | None = None
    damping: float | None = None

    @property
    def name(self) -> str:
        return _call("trend", self.time, by=self.by)


@dataclass(frozen=True)
class Season:
    """`season(date)`, of every calendar cycle that the rows resolve, or of one `period`.

    A period is `"year"`, `"week"`, `"day"`, a duration such as `"28 days"`, or a number: of steps
    if the time is a date, and else in the time's own units.
    """

    time: str
    period: str | float | None = None
    by: str | None = None
    harmonics: int | None = None
    drift: bool = True

    @property
    def name(self) -> str:
        period = f"{self.period:g}" if isinstance(self.period, float | int) else self.period
        return _call("season", self.time, *[period] * bool(period), by=self.by)


@dataclass(frozen=True)
class Autoregression:
    """`ar(date)`: errors whose correlation falls by a learnt factor at each step."""

    time: str
    by: str | None = None

    @property
    def name(self) -> str:
        return _call("ar", self.time, by=self.by)


@dataclass(frozen=True)
class Others:
    """Each input that is no group, and is in no fixed, smooth or time term: `.`, or `s(.)`.

    `. - x` is `without` x.
    """

    smooth: bool
    without: tuple[str, ...] = ()


type InTime = Trend | Season | Autoregression
type Term = Fixed | Smooth | Group | InTime | Others


@dataclass(frozen=True)
class Formula:
    """The `terms`, each of them once, and any `target` on the left side."""

    terms: tuple[Term, ...]
    intercept: bool = True
    target: str | None = None

    def of_kind[T](self, *kinds: type[T]) -> list[T]:
        """The terms of these classes."""
        return [term for term in self.terms if isinstance(term, kinds)]

    @property
    def in_time(self) -> list[InTime]:
        """The trends, seasons and autoregressions."""
        return [term for term in self.terms if isinstance(term, Trend | Season | Autoregression)]

    @property
    def variables(self) -> list[Variable]:
        """Those of every term, slopes by group included."""
        slopes = [slope for group in self.of_kind(Group) for slope in group.slopes]
        found = [v for term in (*self.of_kind(Fixed), *slopes) for v in term.variables]
        for smooth in self.of_kind(Smooth):
            found += [*smooth.variables, smooth.by] if smooth.by else smooth.variables
        return found + [Variable.of(term.time) for term in self.in_time]

    @property
    def labels(self) -> list[str]:
        """The columns whose numbers are levels: those in `C()`, and groups that a smooth is by."""
        marked = [each.columns[0] for each in self.variables if each.is_label]
        uses = Counter(name for each in self.variables for name in each.columns)
        by = Counter(smooth.by.name for smooth in self.of_kind(Smooth) if smooth.by)
        groups = [name for columns in self.groupings for name in columns]
        # A group that also stands as a number, as in `year + (1 | year)`, stays one.
        return list(dict.fromkeys(marked + [name for name in groups if 0 < by[name] == uses[name]]))

    @property
    def groupings(self) -> list[tuple[str, ...]]:
        """The columns of each grouping factor."""
        grouped = [group.by for group in self.of_kind(Group)]
        return list(dict.fromkeys(grouped + [(term.by,) for term in self.in_time if term.by]))


def evaluate(expression: Expression, read: Callable[[str, str], Any], xp: Any) -> Any:
    """Its values in the library `xp`. `read` takes a column's name, and `"center"` or the like."""
    if isinstance(expression, str):
        return read(expression, "")
    if not isinstance(expression, tuple):
        return np.float64(expression)
    function, *arguments = expression
    if function in ("center", "scale"):
        return read(arguments[0], function)
    apply = OPERATORS.get(function) or getattr(xp, function)
    return apply(*(evaluate(each, read, xp) for each in arguments))


def is_restricted(expression: Expression) -> bool:
    """Whether some numbers give it no finite value."""
    if not isinstance(expression, tuple):
        return False
    function, *arguments = expression
    if function == "**" and arguments[1] not in range(100):
        return True
    if function == "/" and _columns(arguments[1]):
        return True
    return function.startswith(("log", "sqrt")) or any(map(is_restricted, arguments))


def _call(function: str, *arguments: Any, by: str | None) -> str:
    return f"{function}({', '.join([*arguments, f'by={by}'] if by else arguments)})"
