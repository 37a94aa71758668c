"""Proving that no sandwich is thinner: weighted PCA, relaxations and global searches."""
