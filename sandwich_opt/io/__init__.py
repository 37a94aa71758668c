"""Reading tables and sets of frames. docs/files.md describes the formats."""

from ._columns import Table
from ._read_sets import Sets, read_sets
from ._read_table import read_table

__all__ = ["Sets", "Table", "read_sets", "read_table"]
