"""The metric learners as formulas: ``problem``, and an ``objective`` of the user's."""

import cvxpy as cp
import numpy as np
import pytest
from samples import BACKENDS, lit_sets, never_rises
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.model_selection import GridSearchCV

import sandwich_opt as so

SETS, Y = lit_sets(5, size=8)
X, X_Y = (part[::5] for part in load_iris(return_X_y=True))
X = X + 0.01 * np.random.default_rng(0).standard_normal(X.shape)
RLMNN = so.RLMNN(4, 2, 2, n_impostors=6, strength=0.02, whiten=0)
LMNN = so.LMNN(n_neighbors=2)
BOTH = pytest.mark.parametrize("model", [RLMNN, LMNN], ids=["RLMNN", "LMNN"])


def logistic(near, gaps):
    return cp.sum(near) + cp.sum(cp.logistic(gaps))


def robust_squares(near, gaps):
    return cp.mean(so.robust(near, "cauchy")) + cp.sum_squares(cp.pos(1 + gaps)) / gaps.size


def unlike_a_rotation(P):
    return cp.sum_squares(P.T @ P - np.eye(P.shape[1]))


def data(model):
    return (SETS, Y) if isinstance(model, so.RLMNN) else (X, X_Y)


def fit(model, /, **settings):
    return clone(model).set_params(**settings).fit(*data(model))


def value(model):
    return model.problem(*data(model)).objective.value


@pytest.mark.filterwarnings("ignore:The fit ended")
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (RLMNN, {}),
        (RLMNN, {"strength": np.inf}),
        (RLMNN, {"model": "neighborhood"}),
        (RLMNN, {"model": "pairwise", "method": "subgradient"}),
        (RLMNN, {"loss": so.Loss("tukey", schedule=(9, 2)), "max_iter": 2}),
        (RLMNN, {"terms": [so.Penalty("frobenius", 0.1), so.Penalty("l1", 0.01)]}),
        (RLMNN, {"objective": robust_squares}),
        (RLMNN, {"loss": {"entries": "logistic"}}),
        (RLMNN, {"terms": [so.Penalty(unlike_a_rotation, 0.1)]}),
        (LMNN, {"loss": "huber"}),
        (LMNN, {"method": "sdp", "metric_terms": [so.Penalty("l1", 0.01)]}),
        (LMNN, {"objective": logistic, "n_components": 2}),
    ],
    ids=lambda each: "" if hasattr(each, "fit") else ",".join(each),
)
def test_the_formula_has_the_fitted_value(model, settings, tmp_path):
    model = fit(model, tol=0.03, **settings)
    problem = model.problem(*data(model))
    (P,) = problem.variables()
    assert np.array_equal(P.value, model.components_.T)
    assert problem.objective.value == pytest.approx(model.result_.objective, rel=1e-9)
    assert all(np.max(each.violation()) < 1e-8 for each in problem.constraints)
    so.save(model, tmp_path / "model")
    loaded = so.load(tmp_path / "model").set_params(objective=model.objective, terms=model.terms)
    assert value(loaded) == pytest.approx(model.result_.objective, rel=1e-9)


@pytest.mark.filterwarnings("ignore:LMNN. the map has collapsed")  # the rows are arbitrary
@BOTH
def test_the_formula_of_given_triplets_and_pairs(model):
    samples = data(model)[0]
    triplets = np.array([(i, i + 4, i + 1) for i in range(15)])
    pairs = [(i, i + step, 1 if step == 4 else -1) for i in range(15) for step in (1, 4)]
    for given in ({"triplets": triplets}, {"pairs": pairs}):
        fitted = clone(model).set_params(tol=0.05).fit(samples, **given)
        problem = fitted.problem(samples, **given)
        assert problem.objective.value == pytest.approx(fitted.result_.objective)


@pytest.mark.filterwarnings("ignore:The fit ended")
@BOTH
def test_unfitted_it_is_at_the_start(model):
    assert value(model) == pytest.approx(fit(model, max_iter=0).result_.objective)
    assert not hasattr(model, "n_features_in_")


def test_other_data_get_their_own_triplets():
    model, order = fit(RLMNN, strength=np.inf), np.random.default_rng(0).permutation(len(Y))
    assert model.problem(SETS[order], Y[order]).objective.value == pytest.approx(value(model))


def test_the_printed_algorithm_has_no_formula():
    with pytest.raises(ValueError, match="has no formula"):
        value(clone(RLMNN).set_params(method="printed"))


@pytest.mark.filterwarnings("ignore:The fit ended")
@pytest.mark.parametrize("solver", BACKENDS)
def test_the_papers_model_by_irls(solver):
    loss = {"entries": so.Loss("logistic", 0.1, sharpness=0.08), "triplets": "squared"}
    model = so.RLMNN(3, 2, 1, n_impostors=2, strength=0.1, whiten=0, loss=loss, n_rounds=1)
    sets = [frames[:1] if index == 3 else frames for index, frames in enumerate(SETS[:12])]
    problem = model.problem(sets, Y[:12])
    assert "weights" in str(problem.subproblem(solver, method="irls"))
    result = problem.solve(solver, method="irls", max_iter=4)
    assert set(result.solves) == {solver}
    assert result.objective == pytest.approx(model.fit(sets, Y[:12]).result_.objective, rel=0.02)


def test_a_penalty_that_is_not_convex():
    term = so.Penalty(unlike_a_rotation, 1.0)
    free, held = (fit(RLMNN, terms=terms, tol=0.011).components_.T for terms in ([], [term]))
    assert np.abs(held.T @ held - np.eye(4)).max() < 0.1 < np.abs(free.T @ free - np.eye(4)).max()


@BOTH
def test_a_bound_on_the_number_of_features(model):
    terms = [so.Constraint(lambda P: so.nonzeros(P, axis=1) <= 3)]
    samples, y = data(model)
    model = clone(model).set_params(n_components=3, terms=terms, n_rounds=2, tol=0.1, n_impostors=2)
    model.fit(samples[..., :5], y)
    assert model.components_.any(axis=0).sum() == 3 and model.result_.status == "CONVERGED"


def share_left(model, *data):
    """Of the fit's objective, after ``Problem`` has gone on from it."""
    assert model.fit(*data).result_.status == "CONVERGED"
    return model.problem(*data).solve(max_iter=15).objective / model.result_.objective


@pytest.mark.filterwarnings("ignore:The fit ended")
@pytest.mark.parametrize(
    ("model", "settings"),
    [(RLMNN, {"strength": 0.003}), (LMNN, {}), (LMNN, {"objective": robust_squares})],
    ids=["weak pull", "LMNN", "objective"],
)
def test_solving_on_gains_under_one_percent(model, settings):
    assert 0.99 < share_left(clone(model).set_params(**settings), *data(model)) <= 1 + 1e-9


@pytest.mark.filterwarnings("ignore:The fit ended")
@pytest.mark.parametrize(("seed", "terms"), [(0, []), (11, []), (2, [so.Penalty("l1", 0.01)])])
def test_rlmnn_goes_on_from_a_plateau(seed, terms):
    model = clone(RLMNN).set_params(terms=terms)
    assert share_left(model, *lit_sets(5, size=8, seed=seed)) > 0.99


@pytest.mark.filterwarnings("ignore:The fit ended")
def test_a_tol_of_one_percent_does_not_excuse_a_plateau():
    assert share_left(clone(RLMNN).set_params(tol=0.01), *lit_sets(5, size=8, seed=5)) > 0.99


@pytest.mark.filterwarnings("ignore:The fit ended")
def test_lmnn_converges_on_features_of_very_different_scales():
    points, labels = (part[::3] for part in load_breast_cancer(return_X_y=True))
    model = so.LMNN().fit(points[:, :10], labels)
    problem = model.problem(points[:, :10], labels)
    assert (
        problem.solve(method="lagrangian", max_iter=15).objective > 0.99 * model.result_.objective
    )


@pytest.mark.filterwarnings("ignore:The fit ended")
def test_a_larger_weak_fit_passes_the_kinks_of_few_hinges():
    model = so.RLMNN(6, 2, strength=0.01 / 6)
    assert share_left(model, *lit_sets(6, size=20, seed=1)) > 0.99


@pytest.mark.filterwarnings("ignore:The fit ended")
def test_the_end_of_a_weak_short_descent_becomes_the_start():
    known, new = lit_sets(10, size=30, seed=1), lit_sets(50, size=30, seed=51)
    model = so.RLMNN(5, 2)
    assert 0.99 < share_left(model, *known) <= 1 + 1e-6 and "short descent" in model.explain()
    start = model.init_components_
    assert [np.vdot(start, start), np.vdot(start, model.components_)] == pytest.approx([5, 5])
    assert model.problem(*known).objective.value == pytest.approx(model.result_.objective)
    to_the_end = so.RLMNN(5, 2, strength=0.002, whiten=model.whiten_).fit(*known)
    assert to_the_end.score(*new) < model.score(*new)


@pytest.mark.filterwarnings("ignore:The fit ended")
@pytest.mark.parametrize("terms", [[], [so.Penalty("frobenius", 0.01)], [so.Bound("l1", 20)]])
def test_a_pair_of_strengths_ends_on_the_formula_of_the_second(terms, tmp_path):
    known = lit_sets(5, size=20)
    so.save(so.RLMNN(6, 2, strength=(0.002, 0.2), terms=terms).fit(*known), tmp_path / "model")
    model = so.load(tmp_path / "model")
    assert model.strength_ == 0.2 and model.result_.status == "CONVERGED"
    assert model.problem(*known).objective.value == pytest.approx(model.result_.objective)
    assert clone(model).set_params(max_iter=2).fit(*known).strength_ == 0.002


def test_a_large_default_fit_goes_on_along_a_flat_valley():
    model = so.RLMNN(8, 2, whiten=0, strength=0.0003, n_rounds=1).fit(*lit_sets(8, size=30))
    history = model.result_.history
    stopped = min(each.objective for each in history if each.phase != "going on")
    assert model.result_.status == "CONVERGED" and history[-1].objective < 0.99 * stopped


def test_a_trace_norm_that_could_fade_further_says_so():
    model = so.RLMNN(8, 2, strength=0.01, terms=[so.Bound("nuclear", 6)], tol=0.009)
    with pytest.warns(UserWarning, match=r"STALLED.*solve\(\) goes on.*trace norm"):
        model.fit(*lit_sets(5))


@pytest.mark.filterwarnings("ignore:The fit ended")
def test_a_large_fit_goes_on_with_its_named_solver():
    model = so.RLMNN(8, 2, whiten=0, strength=0.05, solver="OSQP", tol=0.009)
    assert share_left(model, *lit_sets(5)) > 0.99
    assert set(model.result_.solves) == {"OSQP"}
    assert "going on" in {each.phase for each in model.result_.history}


def with_variables(kind):
    """Terms that bring variables of their own, and the same terms without."""
    t = cp.Variable()

    def epigraph(P):
        sizes = cp.Variable(P.shape)
        return [cp.abs(P) <= sizes, cp.sum(sizes) <= 4]

    def envelope(P):
        Z = cp.Variable(P.shape)
        return cp.sum_squares(P - Z) + 2 * cp.sum(cp.abs(Z))

    shared = [so.Penalty(lambda _: t, 0.1), so.Constraint(lambda P: cp.sum(cp.abs(P)) <= t)]
    return {
        "constraint": ([so.Constraint(epigraph)], [so.Bound("l1", 4)]),
        "penalty": ([so.Penalty(envelope, 0.1)], [so.Penalty(lambda P: cp.sum(cp.huber(P)), 0.1)]),
        "shared": (shared, [so.Penalty("l1", 0.1)]),
    }[kind]


@pytest.mark.parametrize("kind", ["constraint", "penalty", "shared"])
@pytest.mark.parametrize("model", [so.Sandwich(2), so.RLMNN(2, 1, 1, n_impostors=2, strength=0.1)])
def test_terms_may_bring_variables_of_their_own(model, kind):
    own, plain = with_variables(kind)
    result = (model := clone(model).set_params(terms=own).fit(SETS[:, 0], Y)).result_
    problem = model.set_params(terms=plain).problem(SETS[:, 0], Y)
    assert result.status.ok and result.objective == pytest.approx(problem.objective.value, rel=1e-4)
    assert all(np.max(each.violation()) < 1e-5 for each in problem.constraints)


@pytest.mark.parametrize(
    "term",
    [
        so.Penalty(lambda P: cp.sum(cp.log(1 + cp.abs(P) / 0.1)), 0.02),
        so.Penalty(lambda P: cp.norm1(P) - cp.norm(P, "fro"), 0.05),
        so.Penalty(lambda P: -cp.log_det(P.T @ P), 0.05),
        so.Constraint(lambda P: P[0, 0] * P[1, 0] == 0),
        so.Constraint(lambda P: cp.norm(P[3]) >= 0.6),
    ],
    ids=["log", "difference", "log_det", "product", "reversed"],
)
@pytest.mark.parametrize("model", [so.Sandwich(2), so.RLMNN(2, 1, 1, n_impostors=2, strength=0.1)])
def test_terms_that_are_not_convex(model, term):
    model = clone(model).set_params(terms=[term]).fit(X[::2], X_Y[::2])
    assert model.result_.status.ok
    assert isinstance(term, so.Penalty) or term.violation(model.components_.T) <= 1e-6


def test_subgradient_steps_that_stick_at_a_kink_say_so():
    with pytest.warns(UserWarning, match="STALLED"):
        fit(RLMNN, method="subgradient")


@pytest.mark.filterwarnings("ignore:The fit ended")
def test_the_default_for_vectors_minimises_its_formula():
    model = so.RLMNN().fit(X[::2], X_Y[::2])
    problem = model.problem(X[::2], X_Y[::2])
    assert problem.objective.value == pytest.approx(model.result_.objective)
    assert problem.solve(max_iter=5).objective > 0.99 * model.result_.objective


def test_the_surrogate_in_p_holds_the_bound():
    model = clone(RLMNN).set_params(terms=[so.Bound("l21", 4.2)])
    problem = model.problem(SETS, Y)
    step, (P,) = problem.subproblem("SCS"), problem.variables()
    assert step.is_dcp() and any(each is P for each in step.variables())
    step.solve("SCS", eps=1e-7)
    assert np.linalg.norm(P.value, axis=1).sum() == pytest.approx(4.2, abs=1e-3)
    assert "reweighted" in str(problem.explain())


@pytest.mark.parametrize("solver", BACKENDS)
def test_a_logistic_lmnn_against_bfgs(solver):
    model = fit(LMNN, objective=logistic, solver=solver, callback=(steps := []).append)
    i, j, k = model.triplets_.T
    assert len(i) == 30 * 2 * 20  # no impostor is too far to count

    def by_hand(entries):
        images = X @ entries.reshape(4, 4)
        near, far = (np.sum((images[i] - images[other]) ** 2, axis=1) for other in (j, k))
        return near.sum() / 20 + np.logaddexp(0, near - far).sum()

    assert model.result_.objective == pytest.approx(by_hand(model.components_.T))
    assert model.result_.objective < 1.01 * minimize(by_hand, np.eye(4).ravel()).fun
    assert set(model.result_.solves) == {solver} and never_rises(steps)


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_equation_1_as_an_objective_in_any_units(size):
    model = fit(LMNN, objective=lambda near, gaps: size * (cp.sum(near) + cp.sum(cp.pos(1 + gaps))))
    exact = fit(LMNN, method="sdp").result_.objective
    assert model.result_.objective / (60 * size) == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("search", ["basis", "full"])
def test_an_objective_keeps_the_terms_and_the_gauge(search):
    terms = [so.Bound("l21", 4.2)]
    model = fit(RLMNN, objective=logistic, terms=terms, search=search, tol=0.011)
    assert np.linalg.norm(model.components_, axis=0).sum() <= 4.2 * (1 + 1e-6)
    assert np.vdot(model.components_, model.init_components_) == pytest.approx(4, rel=1e-5)
    assert model.result_.objective < 0.95 * model.result_.earlier[0][0].objective


def test_a_smooth_objective_stops_once_the_classes_are_far_apart():
    sets = np.eye(8)[Y, None] + 0.02 * np.random.default_rng(0).standard_normal((20, 1, 8))
    model = clone(RLMNN).set_params(subspace_dim=1, objective=lambda _, g: cp.sum(cp.logistic(g)))
    result = model.fit(sets, Y).result_
    assert result.status == "CONVERGED" and sum(result.solves.values()) < 30


def test_with_an_objective_it_is_still_an_estimator():
    sets, y = lit_sets()
    model = so.RLMNN(8, 2, whiten=0, classifier="nearest", objective=logistic, tol=0.011)
    search = GridSearchCV(model, {"n_neighbors": [3]}, cv=2, error_score="raise").fit(sets, y)
    fitted = search.best_estimator_
    assert fitted.score(*lit_sets(10, seed=1)) >= 0.9 and fitted.strength_ == 0
    assert any("objective replaces" in note for note in fitted.result_.notes)
    step = so.record(model.set_params(tol=0.5), sets, y)[0]
    assert so.solve(step, "SCS").objective == pytest.approx(so.solve(step).objective, rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objective": "logistic"}, "must be a function"),
        ({"objective": lambda near, gaps: gaps}, "scalar CVXPY expression"),
        ({"objective": lambda near, gaps: cp.sum(near + gaps)}, r"near \(60 target pairs\)"),
        ({"objective": lambda near, gaps: cp.sum(near) + cp.Variable()}, "variables of its own"),
        ({"objective": lambda near, gaps: cp.sum(cp.log(gaps))}, "not finite at the start"),
        ({"objective": lambda near, gaps: cp.sum(gaps)}, "without limit"),
        ({"objective": logistic, "method": "sdp"}, "leave method"),
    ],
)
def test_a_bad_objective_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(LMNN, **settings)


def test_the_neighbourhood_loss_against_a_loop():
    y = np.r_[Y[:-3], 0, 0, 7]  # uneven classes, and one set with no classmate
    model = clone(RLMNN).set_params(model="neighborhood", n_neighbors=2)
    with pytest.warns(UserWarning, match="too few members"):
        model.set_params(loss="squared").fit(SETS, y)
        start = clone(model).set_params(strength=np.inf).fit(SETS, y)
    same = (y[:, None] == y) & ~np.eye(20, dtype=bool)
    squares = start.pairwise_distances(SETS) ** 2
    targets = np.argsort(np.where(same, squares, np.inf), axis=1)[:19, :2]
    pairs = {frozenset((i, j)) for i in range(19) for j in targets[i]}
    tau = 0.4 * np.mean([squares[i, j] for i, j in pairs])
    votes = np.exp(-(model.pairwise_distances(SETS) ** 2) / tau) - np.eye(20)
    risk = sum(-np.log(votes[i, same[i]].sum() / votes[i].sum()) for i in range(19)) / 20
    pull = 0.02 * np.sum((model.components_ - model.init_components_) ** 2)
    assert model.result_.objective == pytest.approx(risk + pull)
    assert model.result_.objective < start.result_.objective / 2
