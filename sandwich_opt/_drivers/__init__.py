"""Generators of steps, and the one loop that runs them. They know no model."""
