"""How a formula's terms combine: which are the same, how they cross, and their order."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from uqzoo.models.additive.syntax import Node, Refusal, place
from uqzoo.models.additive.terms import Fixed, Group, Others, Smooth, Term

_MOST_TERMS = 1000


def only_fixed(terms: Sequence[Term], node: Node) -> list[Any]:
    """The terms, if they are all columns or arithmetic on them."""
    if not all(isinstance(term, Fixed) for term in terms):
        raise Refusal(
            place(node),
            "Only columns and arithmetic on them can stand here. For a smooth or a trend that "
            "differs by group, give it by=g.",
        )
    return list(terms)


def crossed(left: Sequence[Fixed], right: Sequence[Fixed], node: Node) -> list[Fixed]:
    """The interaction of each term on the left with each on the right."""
    refuse_too_many(len(left) * len(right) // 4, node)
    pairs = (dict.fromkeys(a.variables + b.variables) for a in left for b in right)
    return distinct(Fixed(tuple(pair)) for pair in pairs)


def refuse_too_many(count: int, node: Node) -> None:
    """Stop a formula that expands to more terms than could be fitted."""
    if count > _MOST_TERMS:
        raise Refusal(place(node), f"This makes over {_MOST_TERMS:,} terms. Name fewer.")


def is_unordered(term: Term) -> bool:
    """Whether it may be written in several orders that mean the same."""
    return isinstance(term, Fixed | Group | Others)


def key_of(term: Term) -> Any:
    """What makes two terms the same: `a:b` is `b:a`, and a name stands for one term."""
    if isinstance(term, Fixed):
        return frozenset(term.variables)
    if isinstance(term, Group):
        return frozenset(term.by), frozenset(map(key_of, term.slopes)), term.intercept
    return term.smooth if isinstance(term, Others) else term.name


def plain_column(term: Term) -> str | None:
    """The column, if the term is one column or its smooth."""
    if not isinstance(term, Fixed | Smooth) or len(term.variables) > 1:
        return None
    expression = term.variables[0].expression
    return expression if isinstance(expression, str) else None


def distinct(terms: Iterable[Fixed]) -> list[Fixed]:
    """The first of each set of terms that are the same."""
    firsts: dict[Any, Fixed] = {}
    for term in terms:
        firsts.setdefault(key_of(term), term)
    return list(firsts.values())


def by_order(terms: Iterable[Fixed]) -> list[Fixed]:
    """Main effects first, and then interactions of two, three and so on."""
    return sorted(terms, key=lambda term: len(term.variables))


def without_overlap(terms: list[Term]) -> list[Term]:
    """A grouping has each effect once, so that `(x | g) + (z | g)` has one intercept."""
    kept: list[Term] = []
    for term in terms:
        if isinstance(term, Group):
            same = [each for each in kept if isinstance(each, Group) and {*each.by} == {*term.by}]
            taken = {key_of(slope) for each in same for slope in each.slopes}
            term = replace(
                term,
                by=same[0].by if same else term.by,
                slopes=tuple(slope for slope in term.slopes if key_of(slope) not in taken),
                intercept=term.intercept and not any(each.intercept for each in same),
            )
            if not (term.slopes or term.intercept):
                continue
        kept.append(term)
    return kept
