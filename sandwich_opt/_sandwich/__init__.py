"""The minimum-margin sandwich: geometry, subproblems, methods, certificates and estimators."""
