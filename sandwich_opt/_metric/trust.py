"""Which labels to distrust: IRLS on the odds that the neighbours give against each label."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from .._modeling.checks import Array
from .._modeling.losses import Loss
from .rules import left_out_class_distances

_NOISE_RATES = np.array([0.002, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4])
_EVIDENCE = 4.0  # the log-likelihood that noise must gain before it is believed


def label_weights(embedding: Array, labels: Array, loss: Loss) -> Array:
    """ρ′ of the odds against each label.

    Let class c have chance ∝ exp(−β·distance to its nearest other member), and let a share ε of
    the labels be wrong. Then a label's posterior is the Cauchy weight of the odds against it,
    at the scale (1 − ε)(C − 1)/ε. β and ε are fitted by maximum likelihood.
    """
    weights, others = np.ones(len(labels)), labels.max()
    if loss.shape == "squared":
        return weights
    own = np.arange(others + 1) == labels[:, None]
    for _ in range(3):
        distances = np.sqrt(left_out_class_distances(embedding, labels, weights))
        judged = np.isfinite(distances[own]) & (np.isfinite(distances).sum(axis=1) > 1)
        if judged.sum() < 10:
            break
        gaps = distances[judged] - distances[judged].min(axis=1, keepdims=True)
        spread = np.median(np.partition(gaps, 1, axis=1)[:, 1]) or 1.0
        best, clean = (-np.inf, gaps[:, 0], 0.0), -np.inf
        for beta in np.geomspace(0.1, 30, 14) / spread:
            chances = np.exp(-beta * gaps[own[judged]] - logsumexp(-beta * gaps, axis=1))
            mixed = (
                np.outer(1 - _NOISE_RATES, chances) + np.outer(_NOISE_RATES, 1 - chances) / others
            )
            fits = np.log(mixed).sum(axis=1)
            clean = max(clean, fits[0])
            if fits.max() > best[0]:
                best = fits.max(), chances, _NOISE_RATES[fits.argmax()]
        likelihood, chances, rate = best
        if likelihood < clean + _EVIDENCE and loss.scale is None:
            break
        scaled = replace(loss, scale=loss.scale or (1 - rate) * others / rate)
        odds = (1 - chances) / np.maximum(chances, 1e-12)
        weights[judged] = scaled.weight(odds) / scaled.weight(np.zeros(1))
        for label in np.setdiff1d(labels, labels[weights > 0.5]):  # never lose a whole class
            weights[labels == label] = 1
    return weights
