"""Reading tables and sets of frames. docs/files.md describes the formats."""

from ._sets import Sets, read_sets
from ._table import Table
from ._tables import read_table

__all__ = ["Sets", "Table", "read_sets", "read_table"]
