"""Settling a column's decimal mark and date order from the evidence of the whole file.

The evidence is always gathered from the top, in blocks of one size, so that the answer does
not depend on how the caller divides the file into chunks.
"""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from uqzoo.base.audience import option
from uqzoo.tables.cells import BLOCK_ROWS, Cells, Source
from uqzoo.tables.centuries import first_year_of
from uqzoo.tables.dates import best_orders, needs_order, to_dates
from uqzoo.tables.delimited import has_one_column
from uqzoo.tables.numbers import is_number, marked, shown_mark, to_numbers
from uqzoo.tables.options import DATE_ORDERS, ReadOptions
from uqzoo.tables.rules import ColumnRule

_TOP_ROWS = 1_000


class Conventions:
    """The decimal marks and date orders of a file's columns, each settled when first needed.

    Attributes
    ----------
    marks, orders : dict of int to str
        What has been settled so far, by the column's position.
    """

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.marks: dict[int, str] = {}
        self.orders: dict[int, str] = {}
        self._source = source
        self._options = options

    def decimal(self, position: int, cells: Cells, rule: ColumnRule) -> str:
        """The decimal mark by which to read `cells`, which are part of a column."""
        if position not in self.marks:
            text = marked(cells)
            text = text[is_number(text)]
            if text.empty:
                return "."
            mark = self._options.decimal or self._mark(position, rule)
            if mark is None:
                first = text.iloc[:1]
                point = to_numbers(first, ".").iloc[0]
                comma = to_numbers(first, ",").iloc[0]
                raise cells.refusal(
                    first.index,
                    "and the file does not show its decimal mark. Pass "
                    f"{option('decimal', 'point')} to read {point:g}, or "
                    f"{option('decimal', 'comma')} to read {comma:g}.",
                )
            self.marks[position] = mark
        return self.marks[position]

    def date_order(self, position: int, cells: Cells, rule: ColumnRule) -> str | None:
        """The order of day, month and year by which to read `cells`, if they need one."""
        if position not in self.orders:
            text = needs_order(cells.text)
            if text.empty:
                return None
            stated = self._options.date_order or rule.date_order
            orders = [stated] if stated else self._own_orders(position)
            if len(orders) > 1:
                start = first_year_of(rule.years)
                readings = pd.DataFrame({order: to_dates(text, order, start) for order in orders})
                ambiguous = readings[readings.nunique(axis=1) > 1]
                if ambiguous.empty:
                    return orders[0]
                choices = ", or ".join(
                    f"{option('date_order', order)} to read {date:%d %B %Y}"
                    for order, date in ambiguous.iloc[0].dropna().items()
                )
                raise cells.refusal(
                    ambiguous.index[:1], f"and the file does not show the day. Pass {choices}."
                )
            self.orders[position] = orders[0]
        return self.orders[position]

    def _column(self, position: int) -> Iterator[Cells]:
        """A column's first cells, which nearly always suffice, and then all of them."""
        yield self._top_cells[position]
        for block in self._source.blocks([position], BLOCK_ROWS):
            yield block.columns[0].present()

    @cached_property
    def _top_cells(self) -> list[Cells]:
        block = next(self._source.blocks(range(len(self._source.names)), _TOP_ROWS))
        return [cells.present() for cells in block.columns]

    @cached_property
    def _marks_elsewhere(self) -> set[str | None]:
        numeric = [cells for cells in self._top_cells if is_number(cells.text).mean() > 0.9]
        return {shown_mark(marked(cells)) for cells in numeric} - {None}

    def _mark(self, position: int, rule: ColumnRule) -> str | None:
        """The mark shown by a column's top, or else by its neighbours, or else lower down."""
        if mark := shown_mark(marked(self._top_cells[position])):
            return mark
        delimiter = self._source.delimiter
        elsewhere = self._marks_elsewhere
        # Where commas separate the cells, it takes a column's own evidence to make 1.234 large.
        point_is_usual = delimiter in (",", " ") or has_one_column(delimiter)
        if elsewhere == {"."} or (elsewhere == {","} and not point_is_usual):
            return next(iter(elsewhere))
        commas = rule.decimal == "," or elsewhere == {","}
        for cells in self._column(position):
            text = marked(cells)
            if mark := shown_mark(text):
                return mark
            commas = commas or text[is_number(text)].str.contains(",").any()
        return "." if point_is_usual and not commas else None

    def _own_orders(self, position: int) -> list[str]:
        orders = list(DATE_ORDERS)
        for cells in self._column(position):
            orders = best_orders(needs_order(cells.text), orders)
            if len(orders) == 1:
                break
        return orders
