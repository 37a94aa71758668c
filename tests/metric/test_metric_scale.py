"""Many rows, copies of rows, and too little time."""

import threading
import tracemalloc

import numpy as np
import pytest
from samples import lit_sets
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import sandwich_opt as so
from sandwich_opt._metric.choosing.trials import folds
from sandwich_opt._metric.sets.copies import Copies
from sandwich_opt._modeling import deadline


def gaussians(n, seed=0):
    y = np.arange(n) % 2
    return np.random.default_rng(seed).standard_normal((n, 8)) + 1.5 / np.sqrt(8) * y[:, None], y


NEW = gaussians(4000, seed=1)


def test_there_is_no_cliff_past_2000_rows():
    X, y = gaussians(2001)
    model = so.RLMNN(strength=np.inf).fit(X, y)
    assert (accuracy := model.score(*NEW)) > LogisticRegression().fit(X, y).score(*NEW) - 0.01
    assert model.predict_proba(NEW[0]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


@pytest.mark.parametrize(
    "model",
    [so.RLMNN(strength=0.1, classifier="nearest", loss="squared"), so.LMNN(n_rounds=1)],
    ids=["RLMNN", "LMNN"],
)
def test_only_the_anchors_of_many_rows_get_neighbours(model):
    X, y = gaussians(6000)
    tracemalloc.start()
    model.set_params(n_anchors=100, tol=0.1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.bincount(y[np.unique(model.triplets_[:, 0])]).tolist() == [50, 50]
    assert peak < 8 * len(X) ** 2 / 2  # half of one table of all the distances


def test_copies_of_the_rows_change_no_confidence():
    X, y = gaussians(60)
    rows = np.random.default_rng(0).permutation(np.arange(180) % 60)
    firsts = rows[np.sort(np.unique(rows, return_index=True)[1])]
    once, thrice = (so.RLMNN().fit(X[each], y[each]) for each in (firsts, rows))
    assert thrice.predict_proba(NEW[0]) == pytest.approx(once.predict_proba(NEW[0]), abs=1e-6)
    assert thrice.choices_["copies"] == "120 merged" and len(thrice.label_weights_) == 180
    found = thrice.kneighbors(X[:1], 3)[1][0]
    assert sorted(found) == np.flatnonzero(rows == 0).tolist()
    formula = thrice.problem(X[rows], y[rows])
    assert formula.objective.value == pytest.approx(thrice.result_.objective)


def test_copies_whose_labels_differ_stay_in_one_fold():
    sets, y = lit_sets(5)
    sets, labels = [*sets, *sets[:, ::-1]], np.append(y, (y + 1) % 4)
    copies = Copies.of(sets, labels)
    assert len(copies.kept) == 40
    splits = folds(labels, copies.groups, np.random.default_rng(0))
    assert len(splits) == 4 and all(not set(a % 20) & set(b % 20) for a, b in splits)


class Counting(so.Solver):
    calls, threads = 0, frozenset()

    def solve(self, subproblem):
        self.calls += 1
        self.threads |= {threading.current_thread()}
        return so.solve(subproblem)


@pytest.mark.parametrize("model", [so.RLMNN(4, strength=0.01), so.LMNN()], ids=["RLMNN", "LMNN"])
def test_no_step_follows_the_deadline_and_none_runs_in_a_thread(model, monkeypatch):
    solver, steps, (X, y) = Counting(), [], gaussians(40)
    monkeypatch.setattr(deadline, "perf_counter", lambda: 3600.0 * (solver.calls > 2))
    model = clone(model).set_params(solver=solver, time_limit=100, callback=steps.append, tol=1e-6)
    with pytest.warns(ConvergenceWarning, match="TIME_LIMIT"):
        model.fit(X, y)
    assert solver.calls == 3 and solver.threads == {threading.current_thread()}
    assert model.result_.objective == steps[-1].objective < steps[0].objective


def test_late_sets_are_read_at_few_frames_and_still_classified():
    sets, y = lit_sets(frames=20)
    sets = sets[:, :, :4]
    with pytest.warns(ConvergenceWarning, match="TIME_LIMIT"):
        model = so.RLMNN(subspace_dim=2, time_limit=1e-9).fit(sets, y)
    assert np.count_nonzero(model.frame_weights_, axis=1).tolist() == [2] * len(y)
    assert model.score(sets, y) > 0.9


@pytest.mark.parametrize("model", [so.RLMNN(), so.LMNN()], ids=["RLMNN", "LMNN"])
def test_with_no_time_at_all_the_start_comes_back(model):
    X, y = gaussians(40)
    with pytest.warns(ConvergenceWarning, match="TIME_LIMIT"):
        model.set_params(time_limit=1e-9).fit(X, y)
    assert model.result_.iterations == 0 and np.isfinite(model.transform(X)).all()
    assert "No solver was called" in model.explain()
