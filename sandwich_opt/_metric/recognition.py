"""Using a fitted metric on new sets: distances, retrieval, classes and their probabilities."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.projectors import Projectors
from .encoding import Encoded, Encoder
from .neighbors import nearest
from .rules import RULES, HeldOut
from .sets import check_sets

_MAX_LANDMARKS = 1000


@dataclass(frozen=True, eq=False)
class Gallery:
    """The training sets' projectors and, given labels, a ``rule`` and its scores' ``sharpness``."""

    roots: Array
    rule: Any = None
    sharpness: float = 1.0

    @classmethod
    def of(
        cls, known: Projectors, labels: Any, trust: Array, rule: str, held_out: HeldOut | None
    ) -> "Gallery":
        """Without scores from folds, the rule's own leave-one-out scores calibrate it."""
        if labels is None:
            return cls(known.roots)
        fitted, left_out = RULES[rule](known, labels, trust)
        return cls(known.roots, fitted, (held_out or left_out).sharpness())

    def width(self, exact: bool) -> int:
        """Of ``transform``: a projector's upper triangle, or coordinates among landmarks."""
        n, _, size = self.roots.shape
        triangle = size * (size + 1) // 2
        return triangle if exact else min(n, _MAX_LANDMARKS) + 1


class SetRecognizer(ClassifierMixin):
    """What RLMNN does with these attributes once it is fitted."""

    components_: Array
    classes_: Array
    frame_weights_: list[Array]
    n_features_in_: int
    _n_features_out: int
    _encoder: Encoder
    _gallery: Gallery

    def _encode(self, X: Any) -> Encoded:
        check_is_fitted(self, "components_")
        sets = check_sets(X, self.n_features_in_, type(self).__name__)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._encoder(sets)

    def _project(self, X: Any) -> Projectors:
        encoded = self._encode(X)
        new, known = encoded.projectors(self.components_.T), Projectors(self._gallery.roots)
        lengths = np.array([len(each) for each in encoded.weights])
        seen = [len(each) for each in self.frame_weights_]
        odd = (4 * lengths < min(seen)) | ((lengths > 1) & (max(seen) == 1))
        if len(unlike := np.flatnonzero(odd | (new.sizes < known.sizes.min() - 0.5))):
            first = unlike[0]
            warnings.warn(
                f"{len(unlike)} of {len(new)} sets are unlike the training sets, so their results "
                f"are unreliable. X[{first}] has {lengths[first]} frames that span "
                f"{new.sizes[first]:.0f} directions; the training sets have {min(seen)} to "
                f"{max(seen)} frames, and at least {known.sizes.min():.0f} directions.",
                stacklevel=3,
            )
        return new

    def transform(self, X: Any) -> Array:
        """An embedding whose Euclidean distances are the learned ones.

        If more than 100 dimensions were kept by default, it has one coordinate for each training
        set (up to 1,000) and one more. Distances to those sets are exact; others are too small.
        """
        new, known = self._project(X), Projectors(self._gallery.roots)
        if self._n_features_out == self._gallery.width(exact=True):
            return new.embedding
        return new.coordinates(
            known[np.linspace(0, len(known) - 1, self._n_features_out - 1).round().astype(int)]
        )

    def pairwise_distances(self, X: Any, Y: Any = None) -> Array:
        """Learned distances (not squared) from each set of ``X`` to each of ``Y`` (or ``X``)."""
        first = self._project(X)
        second = first if Y is None else self._project(Y)
        i, j = np.ogrid[: len(first), : len(second)]
        return np.sqrt(first.refined(second, i, j, first.squares(second)))

    def kneighbors(self, X: Any, n_neighbors: int = 5) -> tuple[Array, Array]:
        """The distances to each set's nearest training sets, and their indices, nearest first."""
        new, known = self._project(X), Projectors(self._gallery.roots)
        checks.check_integer("n_neighbors", n_neighbors, 1, len(known))
        indices, squares = [], []
        for _, block in new.blocks(known):
            indices.append(nearest(block, n_neighbors))
            squares.append(np.take_along_axis(block, indices[-1], 1))
        rows, found = np.arange(len(new))[:, None], np.vstack(indices)
        return np.sqrt(new.refined(known, rows, found, np.vstack(squares))), found

    def _by_rule(self, method: str, new: Projectors) -> Array:
        if self._gallery.rule is None:
            raise ValueError("This model was fitted without labels, so it cannot predict any.")
        decide, known = getattr(self._gallery.rule, method), Projectors(self._gallery.roots)
        return np.concatenate([decide(squares) for _, squares in new.blocks(known)])

    def predict(self, X: Any) -> Array:
        """The class of each set, by ``classifier_``. Distrusted labels have no say."""
        found = self._by_rule("predict", self._project(X))
        return self.classes_[found]

    def decision_function(self, X: Any) -> Array:
        """Each class's score, highest for the predicted. Of two classes, the second's lead."""
        scores = self._by_rule("scores", self._project(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability: a softmax of the scores, calibrated on held-out sets."""
        scores = self._by_rule("scores", self._project(X))
        return softmax(self._gallery.sharpness * scores, axis=1)
