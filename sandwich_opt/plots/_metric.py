"""Figures of losses and learned metrics."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from sklearn.decomposition import PCA

from .._modeling.checks import check_choice
from .._modeling.losses import as_loss
from .._modeling.terms import name_of
from ._style import BLUE, GREY, RED, axes, dots, legend_below, line, plain


def weight_functions(
    losses: Any = ("squared", "huber", "cauchy", "welsch", "tukey", "logistic"), ax: Any = None
) -> Any:
    """The IRLS weight of each loss, against the cost in units of its scale."""
    ax, costs = axes(ax, "cost / scale", "weight"), np.linspace(0, 5, 300)
    for index, loss in enumerate(map(as_loss, losses)):
        loss = loss.fixed(costs)
        weights = loss.weight(costs * loss.scale_for(costs))
        ax.plot(costs, weights, label=plain(name_of(loss.shape)), **line(index))
    return legend_below(ax, 3)


def fitted_weights(model: Any, of: str = "labels", ax: Any = None) -> Any:
    """What a fitted model distrusted: its ``"labels"``, ``"frames"`` or ``"triplets"``."""
    if check_choice("of", of, ("labels", "frames", "triplets")) == "frames":
        ax = axes(ax, "frame", "training set")
        table = np.full((len(model.frame_weights_), max(map(len, model.frame_weights_))), np.nan)
        for row, weights in zip(table, model.frame_weights_, strict=True):
            row[: len(weights)] = weights
        shading = ax.imshow(
            table, vmin=0, vmax=1, cmap="cividis", aspect="auto", interpolation="nearest"
        )
        ax.figure.colorbar(shading, ax=ax, label="weight")
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        weights = model.label_weights_ if of == "labels" else model.triplet_weights_
        ax = axes(ax, "training sample" if of == "labels" else "triplet", "weight")
        ax.plot(weights, ".", color=BLUE)
        ax.set_ylim(-0.05, 1.05)
    return ax


def embedding(model: Any, X: Any, y: Any, ax: Any = None) -> Any:
    """The two principal coordinates of a model's embedding, by class.

    For the picture before learning, pass an RLMNN fitted with ``strength=numpy.inf``.
    """
    embedded, y = np.asarray(model.transform(X)), np.asarray(y)
    spots = PCA(2, random_state=0).fit_transform(np.pad(embedded, [(0, 0), (0, 1)]))
    ax = axes(ax, "first principal coordinate", "second principal coordinate")
    classes = np.unique(y)
    for index, label in enumerate(classes):
        ax.scatter(*spots[y == label].T, s=16, label=plain(label), **dots(index))
    return legend_below(ax, 5) if len(classes) <= 10 else ax


def neighbors(
    model: Any, X: Any, y: Any, train_y: Any, n_neighbors: int = 5, ax: Any = None
) -> Any:
    """The training sets that RLMNN retrieves for each query, by distance, right or wrong."""
    distances, indices = model.kneighbors(X, n_neighbors)
    right = np.asarray(train_y)[indices] == np.asarray(y)[:, None]
    rows = np.indices(indices.shape)[0]
    ax = axes(ax, "learned distance", "query")
    ax.scatter(distances[right], rows[right], color=BLUE, marker="o", label="same class")
    ax.scatter(distances[~right], rows[~right], color=RED, marker="x", label="another class")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return legend_below(ax)


def roc(curves: Any, ax: Any = None) -> Any:
    """The ROC curve of a Verification, or of each in a dict from labels to them."""
    ax = axes(ax, "false accept rate", "true accept rate")
    curves = curves if isinstance(curves, dict) else {"model": curves}
    for index, (name, curve) in enumerate(curves.items()):
        label = f"{plain(name)}, 1 − EER = {1 - curve.eer:.2f}"
        ax.plot(curve.false_accepts, curve.true_accepts, label=label, **line(index))
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.5)
    ax.legend(frameon=False, loc="lower right")
    return ax
