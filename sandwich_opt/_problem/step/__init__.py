"""From a point to its convex step: the rules, the working set, curvature and the subproblem."""
