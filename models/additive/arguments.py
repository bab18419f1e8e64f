"""The arguments of a call in a formula, such as those of `season(t, "week", harmonics=3)`."""

import math
from typing import Any

import pandas as pd
from formulae import expr

from uqzoo.base.errors import did_you_mean, joined
from uqzoo.models.additive import syntax
from uqzoo.models.additive.syntax import Node, Refusal, bare, function_of, place


def arguments_of(
    call: Node, counts: tuple[int, ...], keywords: tuple[str, ...] = ()
) -> tuple[list[Node], dict[str, Node]]:
    """A call's positional arguments, whose number is one of `counts`, and its keywords."""
    function = function_of(call)
    positional = [each for each in call.args if not isinstance(each, expr.Assign)]
    given: dict[str, Node] = {}
    for each in (each for each in call.args if isinstance(each, expr.Assign)):
        name = str(syntax.name_of(each.name))
        if name not in keywords:
            offer = did_you_mean(name, keywords) if keywords else "Remove it."
            raise Refusal(place(each), f"{function}() has no option {name!r}. {offer}")
        if given.setdefault(name, each.value) is not each.value:
            raise Refusal(place(each), f"{name} is given twice. Keep one.")
    if len(positional) not in counts:
        allowed = "one argument" if counts == (1,) else "one or two arguments"
        named = f", and then {joined(f'{name}=' for name in keywords)}" if keywords else ""
        raise Refusal(place(call), f"{function}() takes {allowed}{named}.")
    return positional, given


def literal(node: Node, kind: Any, problem: str) -> Any:
    """A value that is written out, and is of this kind. Otherwise the `problem` is raised."""
    value = node.value if isinstance(node, expr.Literal) else None
    if not isinstance(value, kind) or value == math.inf:
        raise Refusal(place(node), problem)
    return value


def whole_number(node: Node, what: str, least: int, most: int) -> int:
    """A whole number within limits. `what` names it in a refusal."""
    problem = f"{what} is a whole number from {least} to {most}."
    value = literal(bare(node), float, problem)
    if value % 1 or not least <= value <= most:
        raise Refusal(place(node), problem)
    return int(value)


def damping_of(node: Node) -> float:
    """A trend's damping."""
    problem = "damping is a number from 0 to 1."
    if (damping := literal(node, float, problem)) > 1:
        raise Refusal(place(node), problem)
    return float(damping)


def period_of(node: Node) -> str | float:
    """A season's period: a word, a duration or a number."""
    problem = (
        "A period is 'year', 'week', 'day', a duration such as '28 days', or a number above 0."
    )
    period: str | float = literal(node, str | float, problem)
    if isinstance(period, float):
        is_valid = period > 0
    else:  # pandas would read a bare number as nanoseconds
        is_duration = pd.to_timedelta(period, errors="coerce") >= pd.Timedelta(milliseconds=1)
        is_valid = period in ("year", "week", "day") or (is_duration and not period.isdigit())
    if not is_valid:
        raise Refusal(place(node), problem)
    return period
