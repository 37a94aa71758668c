"""What a sandwich chooses for itself is on record, and nothing else is switched."""

import numpy as np
import pytest
from samples import cloud
from sklearn.base import clone

import sandwich_opt as so

X = cloud(40, 3)


@pytest.mark.parametrize(
    ("model", "chosen"),
    [
        (so.Slab(), ["method", "n_init", "schedule"]),
        (so.Sandwich(1, init=[[1, 0, 0]], schedule=()), ["method", "starts"]),
        (so.Sandwich(2, method="selection", n_init=1), ["schedule"]),
        (
            so.Sandwich("auto", kernel="rbf", contamination=0.2, n_init=1, tol=1e-2),
            ["gamma", "n_landmarks", "n_components", "method", "schedule"],
        ),
    ],
    ids=range(4),
)
def test_the_record_is_printed_and_reproduces_the_fit(model, chosen):
    model = clone(model).fit(X)
    assert [each.name for each in model.choices_.made] == chosen
    assert all(name in model.explain() for name in [*chosen, *model.result_.solves])
    held = clone(model).set_params(**model.choices_.arguments()).fit(X)
    assert not held.choices_.arguments()
    assert np.array_equal(held.decision_function(X + 1), model.decision_function(X + 1))


@pytest.mark.parametrize("idle", [{"terms": [so.Penalty("l1", 0)]}, {"nu": 1e-3}, {"trim": 1e-3}])
def test_a_setting_that_leaves_the_formula_alone_leaves_the_fit_alone(idle):
    plain, varied = so.Sandwich(2).fit(X), so.Sandwich(2, **idle).fit(X)
    assert np.array_equal(varied.components_, plain.components_)
    assert varied.choices_ == plain.choices_ and varied.result_.status == "OPTIMAL"


def test_explain_says_when_no_solver_was_called():
    assert "No solver was called" in so.Slab().fit(X[:3]).explain()
