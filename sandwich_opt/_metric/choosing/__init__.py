"""RLMNN's automatic choices, all made on the training data before the fit."""
