"""Saved models: the file, the values in it, and one schema for each model family."""
