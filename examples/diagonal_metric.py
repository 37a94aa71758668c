"""A diagonal metric makes LMNN a linear program, which weighs features and drops useless ones."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_iris

import sandwich_opt as so


class DiagonalLP(so.MetricSDP):
    def declare(self):
        metric = cp.Variable(self.units.shape, name="metric")
        weights = cp.diag(metric)
        distances = self.differences**2 @ weights
        hinges = self.weights @ cp.pos(self.margins + self.push @ distances)
        diagonal = [metric == cp.diag(weights), weights >= 0]
        return cp.Problem(cp.Minimize(self.pull @ distances + hinges), diagonal)


X, y = load_iris(return_X_y=True)
X = np.hstack([X, 0.3 * np.random.default_rng(0).standard_normal((150, 3))])
model = so.LMNN(method="sdp", subproblem=DiagonalLP, solver="HIGHS").fit(X, y)
weights = np.diag(model.get_mahalanobis_matrix())
print("four measurements:", weights[:4].round(2), "three noise features:", weights[4:].round(2))
