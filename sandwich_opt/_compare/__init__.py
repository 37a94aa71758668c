"""The workbench: recording subproblems, checking users' parts, and comparing solvers."""
