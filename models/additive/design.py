"""A formula and a table together: the columns, effects and processes that f is a sum of."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uqzoo.base.errors import InputError
from uqzoo.contract.effect_terms import EffectTerms
from uqzoo.contract.form import library
from uqzoo.contract.spec import TermInfo
from uqzoo.data.rows import Data, Rows
from uqzoo.models.additive import blocks, slopes
from uqzoo.models.additive.blocks import Block
from uqzoo.models.additive.processes import Process
from uqzoo.models.additive.terms import Fixed, Formula, Group, Others, Smooth, Variable
from uqzoo.models.additive.time_terms import TimeTerms
from uqzoo.models.additive.variables import Columns, Reader, Variables, crossed, ones, side_by_side

INTERCEPT = "intercept"
MAX_COLUMNS = 2000
MAX_CELLS = 100_000_000
#: The columns that a formula's smooths share out, with few rows and with many.
_SPLINE_COLUMNS = (120, 200)
_ROWS_PER_COLUMN = 5
#: The fewest and the most that one smooth gets.
_LEAST_SPLINE = 4
_MOST_SPLINE = 24
_MOST_SAMPLED = 12
_SURFACE_SIZE = 40
#: The most knots of a process that is not filtered: of a level, and of anything smoother.
_LEVEL_KNOTS = 120
_FEW_KNOTS = 12
#: The columns that the copies of one such process share out, where each level has its own.
_KNOT_COLUMNS = 400


@dataclass(frozen=True, eq=False)
class Design:
    """f = fixed · w + Σ blocks · basis + effects + Σ processes.

    Attributes
    ----------
    info, fixed
        What each term is, and the columns of those that have a weak prior, by the term's name.
    blocks
        The columns whose coefficients have learnt scales.
    filtered, knotted
        The processes that a Kalman filter integrates out, and those that are among the `blocks`,
        as their values at knots.
    """

    info: dict[str, TermInfo]
    fixed: dict[str, Columns]
    blocks: Sequence[Block]
    effects: EffectTerms
    filtered: Sequence[Process] = ()
    knotted: Sequence[Process] = ()

    @property
    def names(self) -> list[str]:
        """Those of the fixed coefficients."""
        return [name for columns in self.fixed.values() for name in columns.names]

    @property
    def sizes(self) -> list[int]:
        """The columns of each block."""
        return [block.size for block in self.blocks]

    @property
    def width(self) -> int:
        """The fixed and the blocks' columns."""
        return len(self.names) + sum(self.sizes)

    def fixed_columns(self, rows: Rows) -> Any:
        """Rows x fixed coefficients."""
        return side_by_side([columns.read for columns in self.fixed.values()])(rows)

    def block_columns(self, rows: Rows) -> Any:
        """Rows x the blocks' coefficients."""
        return side_by_side([block.read for block in self.blocks])(rows)

    def columns(self, rows: Rows) -> Any:
        """Both of those."""
        return side_by_side([self.fixed_columns, self.block_columns])(rows)

    def check_size(self, rows: int) -> None:
        """Refuse a design that would fill the memory."""
        if self.width > MAX_COLUMNS or self.width * rows > MAX_CELLS:
            raise InputError(
                f"This model has {self.width:,} columns on {rows:,} rows. The limits are "
                f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} rows x columns. Use fewer terms, a "
                "smaller k in the smooths, or (1 | g) for a label with many levels."
            )

    def with_knots(self, variables: Variables, filtered: Sequence[Process]) -> "Design":
        """The design in which only these of its processes are `filtered`."""
        knotted = [each for each in self.filtered if each not in filtered]
        most = _LEVEL_KNOTS // 3 if filtered else _LEVEL_KNOTS  # a filter carries every column
        more = [_on_knots(variables, each, most) for each in knotted]
        return replace(self, blocks=[*self.blocks, *more], filtered=filtered, knotted=knotted)


def design_of(
    formula: Formula, variables: Variables, is_gaussian: bool, with_groups: bool = True
) -> Design:
    """The design of a formula, with every process still `filtered`."""
    schema = variables.data.schema
    lines, smooths, labels = _with_others(formula, variables)
    _refuse_shared_names(formula, [*lines, *smooths, *labels])
    smoothed = {frozenset([v.name]) for each in smooths if not each.by for v in each.variables}
    spanned = smoothed | {frozenset()} if formula.intercept else smoothed
    fixed = {INTERCEPT: Columns([INTERCEPT], ones)} if formula.intercept else {}
    coded = variables.coded(lines, spanned)
    fixed |= {name: columns for name, columns in coded.items() if columns.names}
    info = {
        term.name: TermInfo("fixed", _columns(term.variables))
        for term in lines
        if term.name in fixed
    }
    if with_groups:
        for place, marker in enumerate(schema.marked, len(schema.sources)):
            name = schema.features[place]
            fixed[name] = Columns([name], _feature(place))
            info[name] = TermInfo("fixed", (schema.columns[marker].name,))

    found: list[Block] = []
    sloped = {term.name for term in lines}
    size = _spline_size(max(len(smooths), 1), variables.data, is_gaussian)
    for smooth in smooths:
        own = [v for v in smooth.variables if smooth.by or v.name not in sloped]
        sloped |= {v.name for v in own if not smooth.by}
        wanted = smooth.k or (size if len(smooth.variables) == 1 else _SURFACE_SIZE)
        found += blocks.of_smooth(variables, smooth, wanted, own)
        by = (smooth.by,) if smooth.by else ()
        info[smooth.name] = TermInfo("smooth", _columns((*smooth.variables, *by)))
    for label in labels:
        found += blocks.of_label(variables, label)
        info[label.name] = TermInfo("label", label.columns)

    in_time = TimeTerms(variables, sloped)
    for term in formula.in_time:
        in_time.add(term)
    info |= in_time.info
    groups = formula.of_kind(Group)
    for effect in schema.effects if with_groups else ():
        own_slopes = [slope for g in groups if g.by == effect.columns for slope in g.slopes]
        name = f"({' + '.join(slope.name for slope in own_slopes) or 1} | {effect.name})"
        inputs = _columns([v for slope in own_slopes for v in slope.variables])
        info[name] = TermInfo("group", (*inputs, *effect.columns))
    found = [block for block in (*found, *in_time.blocks) if block.size]
    return Design(info, fixed, found, slopes.effect_terms(variables, groups), in_time.processes)


def _spline_size(smooths: int, data: Data, is_gaussian: bool) -> int:
    """The columns of a smooth that has no `k`."""
    if is_gaussian:
        # Each level costs the square of the columns in every gradient.
        has_many_levels = sum(map(len, data.sizes)) > _SPLINE_COLUMNS[1]
        wanted = 0 if has_many_levels else len(data) // _ROWS_PER_COLUMN
        columns = int(np.clip(wanted, *_SPLINE_COLUMNS))
        size = min(columns // smooths, _MOST_SPLINE)
    else:  # such rows tell less each, and their coefficients are sampled, so they get fewer
        size = min(_SPLINE_COLUMNS[0] // smooths * 3 // 5, _MOST_SAMPLED)
    return max(size, _LEAST_SPLINE)


def _with_others(
    formula: Formula, variables: Variables
) -> tuple[list[Fixed], list[Smooth], list[Variable]]:
    """The fixed terms, the smooths and the shrunken labels, with `.` and `s(.)` written out."""
    schema = variables.data.schema
    lines = formula.of_kind(Fixed)
    smooths = formula.of_kind(Smooth)
    # A smooth's copies are centred, so their levels or their slope need a term of their own.
    pooled = [group.by for group in formula.of_kind(Group) if group.intercept]
    by = [
        Fixed((smooth.by,))
        for smooth in smooths
        if smooth.by and not (variables.is_label(smooth.by) and smooth.by.columns in pooled)
    ]
    lines = [term for term in dict.fromkeys(by) if term not in lines] + lines
    named = {
        *_columns([v for own in (lines, smooths) for term in own for v in term.variables]),
        *(term.time for term in formula.in_time),
        *(each.name for each in schema.factors),
    }
    labels = []
    for others in formula.of_kind(Others):
        rest = [each for each in schema.columns if each.name not in {*named, *others.without}]
        if others.smooth and schema.places and not named & set(schema.places.names):
            smooths.append(Smooth(tuple(map(Variable.of, schema.places.names))))
            rest = [each for each in rest if each.name not in schema.places.names]
        for column in rest:
            variable = Variable.of(column.name)
            if not others.smooth:
                lines.append(Fixed((variable,)))
            elif column.levels:
                labels.append(variable)
            else:
                smooths.append(Smooth((variable,)))
    return sorted(lines, key=lambda term: len(term.variables)), smooths, labels


def _refuse_shared_names(formula: Formula, terms: Sequence[Fixed | Smooth | Variable]) -> None:
    """Terms and what they learn are kept by name, which a column such as `a:b` could also have."""
    for own in ([Variable.of(INTERCEPT), *terms], {*formula.variables}):
        for name, count in Counter(each.name for each in own).items():
            if count > 1:
                raise InputError(
                    f"Two terms would both be called {name!r}. Rename the column of that name."
                )


def _columns(variables: Sequence[Variable]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for variable in variables for name in variable.columns))


def _feature(place: int) -> Reader:
    return lambda rows: rows.x[:, place, None]


def level_indicators(data: Data, effect: int) -> Reader:
    """A column for each level of an effect. A new level has none."""
    size = len(data.schema.effects[effect].levels)
    return lambda rows: (
        library(rows.x).isclose(rows.levels[:, effect, None], np.arange(size), 0) * 1.0
    )


def _on_knots(variables: Variables, process: Process, most: int) -> Block:
    """A process as a block. What it does after the last knot is drawn when it is predicted."""
    copies = process.copies
    read = process.loadings
    if process.by is not None:
        copies *= len(variables.data.schema.effects[process.by].levels)
        read = crossed(level_indicators(variables.data, process.by), read)
    if process.kind == "constant":
        return Block(process.term, process.scale, copies, read)
    most = most if process.kind == "walk" and process.copies == 1 else _FEW_KNOTS // min(copies, 3)
    wanted = np.clip(min(_KNOT_COLUMNS // copies, round(process.end)), 2, most)
    knots = int(variables.frozen(f"knots of {process.scale}", lambda: wanted))
    basis = process.on_knots(knots)
    in_time = crossed(read, lambda rows: basis(process.steps(rows)))
    return Block(process.term, process.scale, copies * knots, in_time)
