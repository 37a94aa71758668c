"""Large-margin metric learning: on the Grassmann manifold (RLMNN), and on vectors (LMNN)."""
