"""Using a fitted RLMNN: embedding, classifying and retrieving sets."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._modeling import checks
from .._modeling.checks import Array
from .._modeling.limits import limits
from .._modeling.views import SubspaceView, distance_blocks, images_of, squared_distances
from .base import MetricModel, check_labels
from .choosing import embed
from .learner import Task
from .neighbors import all_triplets, find_neighbors, nearest, triplet_hinges
from .rules import MAX_KERNEL_SAMPLES, fit_kernel_rule
from .sets import bases_of, check_sets


class SetRecognizer(ClassifierMixin, MetricModel):
    """The half of RLMNN that works on new sets."""

    def _classifier(self, n: int) -> str:
        rule = checks.check_choice("classifier", self.classifier, ("auto", "nearest", "kernel"))
        if rule == "kernel":
            limits.require(
                "kernel_entries", 4 * n**2, "The kernel rule", "Use classifier='nearest'"
            )
        return rule if rule != "auto" else "kernel" if n <= MAX_KERNEL_SAMPLES else "nearest"

    def _remember(self, task: Task) -> None:
        """Keep what prediction and retrieval need of the training sets."""
        self._images, self._labels = images_of(task.data, self.components_.T), task.labels
        self._n_features_out = len(self.components_) * (len(self.components_) + 1) // 2
        self._rule = None
        if self.classifier_ == "kernel" and task.labels is not None:
            known = SubspaceView(self._images).embedding
            self._rule = fit_kernel_rule(squared_distances(known, known), task.labels, task.trust)[
                0
            ]

    def _bases(self, X: Any) -> Array:
        check_is_fitted(self, "components_")
        sets = check_sets(X, self.n_features_in_, type(self).__name__)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return bases_of(sets, self.subspace_dim_, self._frame_table)[0]

    def _embed(self, X: Any) -> Array:
        return embed(self._bases(X), self.components_.T)

    def predict(self, X: Any) -> Array:
        """The class of each set, by ``classifier_``. Distrusted labels have no say."""
        new, found = self._embed(X), []
        if self._labels is None:
            raise ValueError("This model was fitted without labels, so it cannot predict any.")
        for _, squares in distance_blocks(new, SubspaceView(self._images).embedding):
            if self._rule is None:
                found.append(
                    self._labels[
                        np.where(self.label_weights_ > 0.5, squares, np.inf).argmin(axis=1)
                    ]
                )
            else:
                found.append(self._rule.scores(squares).argmax(axis=1))
        return self.classes_[np.concatenate(found)]

    def kneighbors(self, X: Any, n_neighbors: int = 5) -> tuple[Array, Array]:
        """The distances to each set's nearest training sets, and their indices, nearest first."""
        new, known = self._embed(X), SubspaceView(self._images).embedding
        checks.check_integer("n_neighbors", n_neighbors, 1, len(known))
        indices = np.vstack(
            [nearest(block, n_neighbors) for _, block in distance_blocks(new, known)]
        )
        return np.column_stack([np.linalg.norm(new - known[i], axis=1) for i in indices.T]), indices

    def triplet_loss(self, X: Any, y: Any) -> float:
        """The mean of equation 11 over these sets' own nearest triplets, without weights.

        Its value on held-out sets, less that on the training sets, is the generalisation gap.
        """
        view = SubspaceView(images_of(self._bases(X), self.components_.T))
        labels = np.unique(check_labels(y, len(view.images)), return_inverse=True)[1]
        trust = np.ones(len(labels))
        found = find_neighbors(
            view.embedding, labels, self.n_neighbors, self.n_impostors, trust > 0
        )
        if not len(rows := all_triplets(*found)):
            raise ValueError("y defines no triplet: it needs two classes, one with two members.")
        hinges = triplet_hinges(rows, trust, self.margin)
        distances = view.costs(hinges.pairs) / self._unit
        pushed = np.maximum(hinges.margins + hinges.push @ distances, 0)
        return float(np.mean(hinges.pull @ distances + self.push * pushed))

    def _facts(self) -> dict[str, Any]:
        return super()._facts() | {
            "distrusted_frames": int(sum(np.sum(each <= 0.5) for each in self.frame_weights_)),
            "subspace_dim": self.subspace_dim_,
            "strength": self.strength_,
            "whiten": self.whiten_,
            "classifier": self.classifier_,
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.classifier_tags.poor_score = True  # a lone vector counts only as a line through 0
        return tags
