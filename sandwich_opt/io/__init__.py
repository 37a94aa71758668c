"""Reading tables and sets of frames. docs/files.md describes the formats."""

from ._columns import Table
from ._read_sets import read_sets
from ._read_table import read_table
from ._stacks import Sets

__all__ = ["Sets", "Table", "read_sets", "read_table"]
