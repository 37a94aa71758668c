"""Lower bounds that are derived from the formula, and that hold however inexact a solver was."""
