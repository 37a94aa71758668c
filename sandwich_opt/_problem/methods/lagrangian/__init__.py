"""The augmented Lagrangian method, on L-BFGS."""
