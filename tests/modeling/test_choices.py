"""The record of a model's automatic choices, and its printing."""

from dataclasses import replace

import pytest
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

import sandwich_opt as so
from sandwich_opt._modeling.choices import Choice, Choices, Explained


class Model(Explained, BaseEstimator):
    def fit(self):
        route = Choice("route", "exact", "the points lie in a plane", override="method=")
        self.choices_ = Choices((Choice("gamma", 1 / 3, "one over the features"), route))
        self.result_ = so.Result(None, so.Status.CONVERGED, 0.0, ())
        return self


def test_explain_says_what_why_and_how_to_override():
    with pytest.raises(NotFittedError):
        Model().explain()
    model = Model().fit()
    assert model.explain().splitlines() == [
        "Model chose:",
        "  gamma = 0.333333. Why: one over the features. Override: gamma=.",
        "  route: exact. Why: the points lie in a plane. Override: method=.",
        "No solver was called.",
    ]
    assert model.choices_.arguments() == {"gamma": 1 / 3}
    assert model.choices_["route"] == "exact"
    model.result_ = replace(model.result_, solves={"OSQP": 3})
    del model.choices_
    assert "no record" in model.explain() and "3 by OSQP" in model.explain()
