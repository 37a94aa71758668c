"""The outer loop, IRLS and annealing, with no model in sight."""

import numpy as np
import pytest
from samples import never_rises, objectives
from scipy.optimize import minimize_scalar

import sandwich_opt as so
from sandwich_opt._drivers.descent import Proposal, descend


def walk(*values):
    return (so.Step(index, value) for index, value in enumerate(values))


def test_the_best_point_is_kept():
    result = so.run(walk(5, 3, 4, 6))
    assert (result.point, result.objective, result.status) == (1, 3, "CONVERGED")
    assert objectives(result.history).tolist() == [5, 3, 3, 3]


def test_limits():
    assert so.run(walk(5, 4, 3, 2), max_iter=2).status == "MAX_ITER"
    assert so.run(walk(5, 4, 3, 2), max_iter=2).objective == 3
    assert so.run(walk(5, 4), time_limit=1e-12).status == "TIME_LIMIT"


@pytest.mark.parametrize("error", [StopIteration, KeyboardInterrupt])
def test_an_interruption_keeps_the_best_point(error):
    def callback(step):
        if step.objective < 4:
            raise error

    result = so.run(walk(5, 3, 1), callback=callback)
    assert (result.status, result.objective) == ("INTERRUPTED", 3)


def test_a_progress_bar_only_on_request(capsys):
    so.run(walk(2, 1))
    assert capsys.readouterr() == ("", "")
    so.run(walk(2, 1), progress=True)
    assert "steps" in capsys.readouterr().err


@pytest.mark.parametrize("schedule", [(1,), (16, 4, 1)])
def test_irls_finds_the_m_estimate_of_50000_values(schedule):
    values = np.append(np.random.default_rng(0).standard_normal(45_000), np.full(5_000, 30.0))
    loss = so.Loss("cauchy", 2.0, schedule)
    steps = so.irls(
        values.mean(), lambda c: (values - c) ** 2, lambda _, w: w @ values / w.sum(), loss
    )
    result = so.run(steps, callback=(seen := []).append)
    oracle = minimize_scalar(lambda c: loss((values - c) ** 2).mean(), bounds=(-1, 1))
    assert result.point == pytest.approx(oracle.x, abs=1e-3)
    assert result.status == "CONVERGED" and never_rises(seen)
    assert len(result.earlier) == len(schedule) - 1


def test_a_rise_is_seen_by_the_callback_and_the_best_point_is_kept():
    steps = (so.Step(value, value) for value in (1, 5, 100))
    assert so.run(steps, callback=(seen := []).append).point == 1 and not never_rises(seen)


def test_irls_survives_weights_that_all_vanish():
    steps = so.irls(
        0.0, lambda c: (np.array([9.0]) - c) ** 2, lambda *_: np.nan, so.Loss("tukey", 1)
    )
    assert so.run(steps).point == 0


def test_a_stack_of_starts_descends_as_each_would_alone():
    def height(x):
        return np.sum(x**4 - 3 * x**2 + x, axis=-1)

    def propose(x, damping):
        slope = 4 * x**3 - 6 * x + 1
        move = slope / np.expand_dims(damping, -1)
        return Proposal(x - move, height(x - move), np.sum(slope * move, axis=-1))

    def end(x, limit):
        *_, last = descend(so.Step(x, height(x)), propose, tol=1e-12, limit=limit)
        return last.point

    starts = np.random.default_rng(0).uniform(-3, 3, (6, 2))
    assert np.array_equal(end(starts, 7), [end(start, 7) for start in starts])
    minima = np.sort(np.roots([4, 0, -6, 1]))[[0, 2]]
    assert np.abs(end(starts, None)[..., None] - minima).min(axis=-1).max() < 1e-5
