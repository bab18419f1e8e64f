"""Reading CSV, TSV, Excel and Parquet files, or DataFrames, and writing results.

Where a file could be read in two ways, an `InputError` names the row, the value and the
option that settles it. Each option is the `ReadOptions` field of the same name.
"""

from uqzoo.tables.columns import Columns, drop_missing, missing_cells, refuse_missing
from uqzoo.tables.features import Features, choose_features
from uqzoo.tables.options import ReadOptions
from uqzoo.tables.rules import ColumnRule, rules_from_record, rules_to_record
from uqzoo.tables.table import Table, open_frame, open_table
from uqzoo.tables.writing import write_table

__all__ = [
    "ColumnRule",
    "Columns",
    "Features",
    "ReadOptions",
    "Table",
    "choose_features",
    "drop_missing",
    "missing_cells",
    "open_frame",
    "open_table",
    "refuse_missing",
    "rules_from_record",
    "rules_to_record",
    "write_table",
]
