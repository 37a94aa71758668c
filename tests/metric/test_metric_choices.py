"""The metric learners' automatic choices: all are reported, and none hangs on an idle setting."""

import numpy as np
import pytest
from samples import lit_sets
from sklearn.base import clone
from sklearn.datasets import load_iris

import sandwich_opt as so

X, Y = (part[::3] for part in load_iris(return_X_y=True))
SETS, SETS_Y = lit_sets(5, frames=12)
IDLE = [
    {"terms": [so.Penalty("l1", 0)]},
    {"n_components": 4},
    {"subproblem": so.HingeQP},
    {"time_limit": 1e4},
    {"n_anchors": 10**6},
    {"warm_start": True},
    {"max_iter": 499},
]


@pytest.fixture(scope="module", params=[so.RLMNN, so.LMNN])
def default(request):
    return request.param().fit(X, Y)


@pytest.mark.parametrize("setting", IDLE, ids=str)
def test_a_setting_that_changes_no_formula_changes_no_fit(default, setting):
    model = clone(default).set_params(**setting).fit(X, Y)
    assert model.components_ == pytest.approx(default.components_, abs=1e-6)
    assert model.result_.objective == pytest.approx(default.result_.objective)


@pytest.mark.parametrize("setting", [{"margin": 1.000001}, {"push": 0.500001}, {"n_impostors": 21}])
def test_a_slight_change_switches_nothing(setting):
    plain, changed = so.RLMNN().fit(X, Y), so.RLMNN(**setting).fit(X, Y)
    assert changed.choices_ == plain.choices_
    assert changed.pairwise_distances(X) == pytest.approx(plain.pairwise_distances(X), abs=0.01)


def test_a_setting_that_the_chosen_model_ignores_brings_a_warning():
    with pytest.warns(UserWarning, match="push has no effect.*model='triplet'"):
        so.RLMNN(push=2, strength=np.inf).fit(X, Y)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (so.RLMNN(), (X, Y)),
        (so.RLMNN(), (SETS**2, SETS_Y)),
        (so.RLMNN(8, tol=0.02), (SETS, SETS_Y)),
        (so.RLMNN(terms=[so.Penalty("l1", 1e-3)], tol=0.05), (X, Y)),
        (so.LMNN(2), (X, Y)),
    ],
    ids=["vectors", "sets", "reduced", "penalised", "LMNN"],
)
def test_the_choices_as_arguments_repeat_the_fit_and_leave_none_open(model, data):
    held = clone(model.fit(*data)).set_params(**model.choices_.arguments()).fit(*data)
    assert held.components_ == pytest.approx(model.components_, abs=1e-9)
    assert not held.choices_.arguments()
    assert [name for name, value in held.get_params().items() if value == "auto"] == ["solver"]


def test_held_choices_survive_a_penalty():
    plain = so.RLMNN(tol=0.05).fit(X, Y)
    free = clone(plain).set_params(terms=[so.Penalty("l1", 1e-4)])
    held = clone(free).set_params(**plain.choices_.arguments()).fit(X, Y)
    assert (held.ingredients_, held.model_) == (plain.ingredients_, plain.model_)
    assert (
        "affine = False. Why: P acts on your own features, since terms" in free.fit(X, Y).explain()
    )


def test_explain_says_whether_a_solver_was_called(tmp_path):
    still, moved = so.RLMNN(strength=np.inf).fit(X, Y), so.LMNN(solver="OSQP").fit(X, Y)
    assert "No solver was called" in still.explain() and "\n  strength" not in still.explain()
    assert "sqrt = True. Why: no feature is negative. Override: sqrt=." in still.explain()
    assert f"{moved.result_.solves['OSQP']} by OSQP" in moved.explain()
    for model in (still, moved):
        so.save(model, tmp_path / "model")
        assert so.load(tmp_path / "model").explain() == model.explain()


def test_compare_names_the_choices_in_which_its_models_differ():
    study = so.compare(so.LMNN(tol=0.05), X, Y, ["direct"], grid={"n_components": [2, 4]})
    said = " ".join(study.recommendation.split())
    assert "differ in automatic choices: init ('pca' or 'identity'). To hold" in said


@pytest.mark.parametrize("model", [so.RLMNN(3, whiten=1), so.LMNN()], ids=["RLMNN", "LMNN"])
def test_a_collapse_brings_a_warning(model):
    model = clone(model).set_params(terms=[so.Penalty("l21", 1e3)], tol=0.02)
    with pytest.warns(UserWarning, match="the map has collapsed"):
        model.fit(X, Y)
    assert "Note: the map has collapsed" in model.explain()
    assert np.median(model.pairwise_distances(X)) < 1e-2


def test_a_mild_penalty_keeps_the_maps_rank_and_accuracy():
    rng, y = np.random.default_rng(0), np.arange(320) % 8
    spreads = np.geomspace(1, 0.02, 100)
    points = (
        1 + (0.45 * rng.standard_normal((8, 100))[y] + rng.standard_normal((320, 100))) * spreads
    )
    model = so.RLMNN(10, terms=[so.Penalty("l21", 0.01)]).fit(points[:160], y[:160])
    assert model.whiten_ == 0 and np.linalg.matrix_rank(model.components_, 0.05) > 5
    assert model.score(points[160:], y[160:]) > 2 / 8
