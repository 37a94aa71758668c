"""Which labels to distrust: IRLS on the odds that the neighbours give against each label."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._modeling.checks import Array
from .._modeling.losses import Loss
from .geometry import distance_blocks
from .neighbors import nearest

_VOTERS = 12
_NOISE_RATES = np.array([0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4])
_LEAST_BETA = 1.5  # a softer model would pass off wrong labels as overlap between the classes
_EVIDENCE = 2.0  # the log-likelihood that noise must gain before it is believed


def label_weights(embedding: Array, labels: Array, loss: Loss) -> Array:
    """ρ′ of the odds against each label.

    The neighbour of rank r gives its class a vote of 1/r. Let a class have chance ∝ exp(β·votes),
    and let a share ε of the labels be wrong. Then a label's posterior is the Cauchy weight of
    the odds against it, at the scale (1 − ε)(C − 1)/ε. β and ε are fitted by maximum likelihood.
    """
    n, others, weights = len(labels), labels.max(), np.ones(len(labels))
    judged = np.bincount(labels)[labels] > 1
    if loss.shape == "squared" or judged.sum() <= _VOTERS:
        return weights
    voters = _voters(embedding)
    for index in range(4):
        ballots = (weights[voters] / np.arange(1, _VOTERS + 1)).ravel()
        cells = np.repeat(np.arange(n), _VOTERS), labels[voters].ravel()
        votes = sparse.csr_array((ballots, cells), (n, others + 1))
        # Wrong labels blur the first votes, so only the last round decides if there is noise.
        chances, rate, evidence = _noise_model(votes[np.flatnonzero(judged)], labels[judged])
        rate = rate if index else max(rate, 0.1)
        scaled = replace(loss, scale=loss.scale or (1 - rate) * others / rate)
        odds = (1 - chances) / np.maximum(chances, 1e-12)
        weights[judged] = scaled.weight(odds) / scaled.weight(np.zeros(1))
        for label in np.setdiff1d(labels, labels[weights > 0.5]):  # never lose a whole class
            weights[labels == label] = 1
    return weights if evidence > _EVIDENCE or loss.scale else np.ones(n)


def _voters(embedding: Array) -> Array:
    found = []
    for rows, squares in distance_blocks(embedding, embedding):
        squares[np.arange(len(squares)), np.arange(len(embedding))[rows]] = np.inf
        found.append(nearest(squares, _VOTERS))
    return np.vstack(found)


def _noise_model(votes: sparse.csr_array, labels: Array) -> tuple[Array, float, float]:
    """Each label's chance under the best β, the best ε, and its gain over clean labels."""
    betas, own = np.geomspace(_LEAST_BETA, 12, 10), votes[np.arange(len(labels)), labels]
    totals = np.array([(beta * votes).expm1().sum(axis=1) for beta in betas]) + votes.shape[1]
    chances = np.exp(np.outer(betas, own)) / totals
    rates = _NOISE_RATES[:, None, None]
    fits = np.log((1 - rates) * chances + rates * (1 - chances) / (votes.shape[1] - 1)).sum(axis=2)
    rate, beta = np.unravel_index(fits.argmax(), fits.shape)
    return chances[beta], float(_NOISE_RATES[rate]), float(fits.max() - fits[0].max())
