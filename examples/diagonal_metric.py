"""A diagonal metric makes LMNN a linear program, which finds each feature a unit."""

import cvxpy as cp
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import sandwich_opt as so


class DiagonalLP(so.MetricSDP):
    def declare(self):
        metric = cp.Variable(self.units.shape, name="metric")
        weights = cp.diag(metric)
        distances = self.differences**2 @ weights
        hinges = self.weights @ cp.pos(self.margins + self.push @ distances)
        diagonal = [metric == cp.diag(weights), weights >= 0]
        return cp.Problem(cp.Minimize(self.pull @ distances + hinges), diagonal)


X, y = load_wine(return_X_y=True)
model = so.LMNN(method="sdp", subproblem=DiagonalLP, solver="HIGHS")
plain = cross_val_score(KNeighborsClassifier(3), X, y, cv=2).mean()
learned = cross_val_score(make_pipeline(model, KNeighborsClassifier(3)), X, y, cv=2).mean()
print(f"held-out accuracy in the data's own units: {plain:.2f}; reweighted: {learned:.2f}")
