"""A fit's automatic choices: all made before descent, on the training data, and recorded."""
