"""Directions that can be read: a sparse sandwich, and one with no negative loading."""

import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so

X = scale(load_wine().data)
models = {
    "plain": so.Sandwich(1),
    "sparse": so.Sandwich(1, terms=[so.Bound("l1", 1.8)]),
    "non-negative": so.Sandwich(1, terms=[so.Constraint(lambda W: W >= 0)]),
}
for name, model in models.items():
    loadings = model.fit(X).components_
    print(
        f"{name}: {model.thickness_:.2f} thick, {np.count_nonzero(loadings)} loadings, "
        f"{np.sum(loadings < 0)} negative"
    )
