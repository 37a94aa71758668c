"""Which labels to distrust: IRLS on the odds that the neighbours give against each label."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._modeling.checks import Array
from ..._modeling.losses import Loss
from ..._modeling.projectors import Blocks
from .neighbors import by_class, nearest

_VOTERS = 12
_NOISE_RATES = np.array([0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4])
_SHARP = 1.5  # the least β at which unanimous neighbours are all but certain
_EVIDENCE = 3.0  # the log-likelihood that noise must gain before it is believed

Distances = Callable[[Array], Blocks]  # among the samples in these rows


def label_weights(distances: Distances, labels: Array, loss: Loss, batch: int) -> Array:
    """ρ′ of the odds against each label.

    The neighbour of rank r gives its class a vote of 1/r. Let a class have chance ∝ exp(β·votes),
    and let a share ε of the labels be wrong. Then a label's posterior is the Cauchy weight of
    the odds against it, at the scale (1 − ε)(C − 1)/ε. β and ε are fitted by maximum likelihood.
    """
    n, others, weights = len(labels), labels.max(), np.ones(len(labels))
    judged = np.bincount(labels)[labels] > 1
    if judged.sum() <= _VOTERS:
        return weights
    voters = _voters(distances, labels, batch)
    for index in range(4):
        ballots = (weights[voters] / np.arange(1, _VOTERS + 1)).ravel()
        cells = np.repeat(np.arange(n), _VOTERS), labels[voters].ravel()
        votes = sparse.csr_array((ballots, cells), (n, others + 1))
        # Wrong labels blur the first votes, so only the last round decides if there is noise.
        chances, rate, over_sharp, over_any = _noise_model(
            votes[np.flatnonzero(judged)], labels[judged]
        )
        if not index:
            rate, agreement = max(rate, 0.1), np.mean(votes.argmax(axis=1) == labels)
        scaled = replace(loss, scale=loss.scale or (1 - rate) * others / rate)
        odds = (1 - chances) / np.maximum(chances, 1e-12)
        weights[judged] = scaled.weight(odds) / scaled.weight(np.zeros(1))
        for label in np.setdiff1d(labels, labels[weights > 0.5]):  # never lose a whole class
            weights[labels == label] = 1
    # A poor distance also contradicts labels, but softly. Only among tight classes, where a soft β
    # fits no better than noise does, is the doubt given to noise.
    tight = agreement >= 0.7 and over_any > -1 and over_sharp > 2 * _EVIDENCE
    return weights if over_any > _EVIDENCE or tight or loss.scale else np.ones(n)


def _voters(distances: Distances, labels: Array, batch: int) -> Array:
    """Each sample's nearest others in its batch. Classmates are dealt to the batches in tens."""
    n, found = len(labels), np.empty((len(labels), _VOTERS), dtype=int)
    batches = np.argsort(by_class(labels)) // 10 % -(-n // batch)
    for rows in (np.flatnonzero(batches == each) for each in np.unique(batches)):
        for part, squares in distances(rows):
            np.fill_diagonal(squares[:, part], np.inf)
            found[rows[part]] = rows[nearest(squares, _VOTERS)]
    return found


def _noise_model(votes: sparse.csr_array, labels: Array) -> tuple[Array, float, float, float]:
    """Each label's chance and ε under the best sharp β; and that fit's gain in log-likelihood
    over clean labels, under a sharp β and under any."""
    betas, own = np.geomspace(0.15, 12, 16), votes[np.arange(len(labels)), labels]
    totals = np.array([(beta * votes).expm1().sum(axis=1) for beta in betas]) + votes.shape[1]
    chances, rates = np.exp(np.outer(betas, own)) / totals, _NOISE_RATES[:, None, None]
    fits = np.log((1 - rates) * chances + rates * (1 - chances) / (votes.shape[1] - 1)).sum(axis=2)
    sharp = np.where(betas >= _SHARP, fits, -np.inf)
    rate, beta = np.unravel_index(sharp.argmax(), sharp.shape)
    gains = sharp.max() - sharp[0].max(), sharp.max() - fits[0].max()
    return chances[beta], float(_NOISE_RATES[rate]), *gains
