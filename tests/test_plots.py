"""Each figure draws on the Axes that it is given, labels them, and shows the right numbers."""

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from samples import cloud, lit_sets

import sandwich_opt as so
from sandwich_opt import plots

X, (SETS, Y) = cloud(30, 2), lit_sets()


def new_axes(size=2):
    return Figure().add_subplot(projection="3d" if size == 3 else None)


@pytest.mark.parametrize(("size", "k"), [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2)])
def test_the_drawn_boundary_is_half_a_thickness_away(size, k):
    model = so.Sandwich(k).fit(points := cloud(30, size))
    line = plots.sandwich(model, points, new_axes(size)).lines[0]
    drawn = np.transpose(line.get_data_3d() if size == 3 else line.get_data())
    assert model.distance(drawn[~np.isnan(drawn[:, 0])]) == pytest.approx(model.thickness_ / 2)


def test_every_figure_is_labelled():
    metric = so.RLMNN(8, 2, strength=0.01).fit(SETS, Y)
    for draw, *arguments in [
        (plots.contours, so.Sandwich(kernel="rbf").fit(X), X),
        (plots.convergence, metric),
        (plots.selection, X),
        (plots.deviations, so.metrology.straightness(X), X),
        (plots.weight_functions,),
        *((plots.fitted_weights, metric, of) for of in ("labels", "frames", "triplets")),
        (plots.embedding, metric, SETS, [f"${label}_" for label in Y]),
        (plots.neighbors, metric, SETS[:5], Y[:5], Y),
        (plots.roc, metric.verify(SETS, Y)),
    ]:
        ax = new_axes()
        assert (
            draw(*arguments, ax=ax) is ax and ax.get_xlabel() and ax.get_ylabel() and ax.has_data()
        )
        ax.figure.draw_without_rendering()


def test_the_animation_has_several_frames(tmp_path):
    plots.animate(so.Slab(), X, new_axes()).save(tmp_path / "fit.gif", writer="pillow")
    with Image.open(tmp_path / "fit.gif") as gif:
        assert gif.n_frames > 3


def drawn(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_data()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_landscape_shows_the_objective_its_model_and_the_iterates(sign):
    x = cp.Variable(value=2.0)
    goal = cp.Minimize(x**4 - 3 * x**2) if sign > 0 else cp.Maximize(3 * x**2 - x**4)
    (problem := so.Problem(goal)).solve()
    answer, ax = x.value, plots.landscape(problem, new_axes(), limits=(-2, 3))
    at, true = drawn(ax, "true objective")
    assert sign * np.array(true) == pytest.approx(at**4 - 3 * at**2)
    at, model = drawn(ax, "convex model")  # the tangent of −3x² at 2 is 12 − 12x
    assert sign * np.array(model) == pytest.approx(at**4 + 12 - 12 * at)
    assert drawn(ax, "iterates")[0][[0, -1]] == pytest.approx([2, 1.5**0.5], abs=1e-3)
    assert x.value == answer


def test_a_unit_vector_is_drawn_by_its_angle():
    w = so.Orthonormal(2, value=[0.6, 0.8])
    ax = plots.landscape(so.Problem(cp.Minimize(cp.max(X @ w) - cp.min(X @ w))), new_axes())
    angles, widths = drawn(ax, "true objective")
    assert np.array(widths) == pytest.approx(np.ptp(X @ [np.cos(angles), np.sin(angles)], axis=0))


def test_a_problem_of_two_numbers_is_drawn_and_any_is_animated(tmp_path):
    x = cp.Variable(2, value=[2, 1])
    problem = so.Problem(cp.Minimize(cp.sum_squares(x - [0.3, 0.4])), [cp.norm(x) >= 1])
    path = np.transpose(drawn(plots.landscape(problem, new_axes()), "iterates"))
    assert path[[0, -1]] == pytest.approx(np.array([[2, 1], [0.6, 0.8]]), abs=1e-3)
    w, seen = so.Orthonormal(4, value=np.ones(4) / 2), []
    large = so.Problem(cp.Maximize(cp.sum_squares(cp.multiply([1, 2, 3, 9], w))))
    with pytest.raises(ValueError, match="has 4"):
        plots.landscape(large)
    film = plots.animate(large, ax=new_axes(), draw=lambda ax: seen.append(w.value[3]))
    film.save(tmp_path / "fit.gif", writer="pillow")
    assert [seen[0], abs(seen[-1]), w.value[3]] == pytest.approx([0.5, 1, 0.5], abs=1e-3)
