"""The methods, each a ``step`` from one state to the next, and the run from one start."""
