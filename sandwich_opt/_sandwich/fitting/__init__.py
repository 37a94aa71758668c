"""Finding a thin sandwich: starts, annealing, convex steps, and passes over large data."""
