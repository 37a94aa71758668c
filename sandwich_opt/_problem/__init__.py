"""The problem language: a formula in CVXPY, and the rules that derive its convex steps."""
