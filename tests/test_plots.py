"""Each figure draws on the Axes that it is given, labels them, and shows the right numbers."""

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
