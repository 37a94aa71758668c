"""The bound from weights, for a sandwich with an objective of the user's own."""

import cvxpy as cp
import numpy as np
import pytest

import sandwich_opt as so
from sandwich_opt._problem.bounds.lengths import in_squared_lengths

rng = np.random.default_rng(0)
X = rng.standard_normal((24, 2)) * [2, 1] + 5
GROUPS, WEIGHTS = np.arange(24) % 3, rng.random(24)


def squares(R):
    return cp.sum(cp.square(R), axis=1)


CONVEX = {
    "fair": lambda R: cp.maximum(*(cp.sum_squares(R[g == GROUPS]) / 8 for g in range(3))),
    "worst": lambda R: cp.sum_largest(cp.norm(R, axis=1) ** 2, 5),
    "farthest": lambda R: cp.max(cp.norm(R.T, axis=0)),
    "weighted": lambda R: cp.norm(cp.multiply(WEIGHTS[:, None], R), "fro"),
    "soft": lambda R: cp.log_sum_exp(cp.sum(cp.multiply(R, R), axis=1)),
    "loop": lambda R: cp.max(cp.hstack([cp.sum_squares(R[i]) for i in range(24)])),
}


@pytest.mark.parametrize("name", CONVEX)
def test_the_bound_is_below_every_line(name):
    result = so.Sandwich(1, objective=CONVEX[name]).fit(X).result_
    R, r = cp.Variable(X.shape, value=rng.standard_normal(X.shape)), cp.Variable(24)
    rewritten, is_root = in_squared_lengths(cost := CONVEX[name](R), R, r)
    r.value = np.sum(R.value**2, axis=1)
    assert rewritten.value == pytest.approx(cost.value ** (1 + is_root))
    values = []
    for angle in np.linspace(0, np.pi, 25)[1:]:
        across = X @ [np.cos(angle), np.sin(angle)]
        for offset in across.mean() + np.linspace(-0.6, 0.6, 5):
            R.value = np.outer(across - offset, [1, 0])
            values.append(cost.value)
    assert 0.4 * result.objective < result.lower_bound <= min(result.objective, *values)
    assert "the bound is from weights" in result.notes


@pytest.mark.parametrize("settings", [{}, {"center": False}, {"n_components": 0}])
def test_least_squares_is_proved_without_forming_the_residuals(settings):
    data = rng.standard_normal((700, 30)) * 0.8 ** np.arange(30) + 1
    model = so.Sandwich(3, objective=cp.sum_squares).set_params(**settings).fit(data)
    spectrum = np.linalg.svd(data - model.center * data.mean(axis=0), compute_uv=False)
    assert model.result_.status is so.Status.OPTIMAL and not hasattr(model, "lower_bound_")
    assert model.result_.lower_bound == pytest.approx(np.sum(spectrum[model.n_components :] ** 2))


@pytest.mark.parametrize(
    "objective",
    [
        lambda R: cp.sum(cp.norm(R, axis=1)),  # concave in the squares
        lambda R: cp.sum_squares(R[:, 0]),
        lambda R: cp.sum_squares(cp.multiply([[1], [2]], R)),
        lambda R: cp.max(cp.sum(R**2, axis=0)),
        lambda R: cp.sum_squares(R) - 3 * squares(R)[0],  # not increasing
    ],
)
def test_any_other_objective_has_no_bound(objective):
    assert so.Sandwich(1, objective=objective, tol=1e-3).fit(X).result_.lower_bound == -np.inf
