"""The only callers of a solver."""
