"""Manifolds, and the other sets and penalties that have a cheap projection."""
