"""A kernel's features as a space: what a sandwich or a slab is asked there, and keeps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from .._modeling.checks import Array, check_array, check_integer
from .._modeling.linalg import EPS, complete, orthonormalize, row_squares
from .features import Features, kernel_features, onto_support
from .geometry import Cloud, Flat
from .kernels import Kernel
from .linear import Attributes
from .margin import Margin
from .task import Outcome, Task


@dataclass(frozen=True)
class Kernelized(ABC):
    kernel: Kernel
    center: bool
    n_landmarks: int | None
    count: int  # of the sandwich's directions, or of the slab's axes

    reads_blocks = False

    def pose(self, X: Array, margin: Margin, rng: np.random.Generator, previous: Any) -> Task:
        kernel = self.kernel.tuned(X, margin)
        columns = partial(kernel.columns, X)
        found = kernel_features(columns, kernel.diagonal(X), self.n_landmarks, rng)
        if not found.points.shape[1]:
            raise ValueError("The kernel matrix of X is zero.")
        features, rank = self._frame(found, margin)
        origin, floor = margin.mass @ features.points * self.center, features.floor
        return Task(features.points, origin, rank, margin, self.center, floor, features=features)

    def express(self, X: Array, task: Task, outcome: Outcome) -> tuple[Attributes, Outcome]:
        """The errors are measured again, as they will be for new points."""
        tuned = replace(self, kernel=self.kernel.tuned(X, task.margin))
        found = self._attributes(task, outcome)
        found |= tuned.kernel.attributes(X, found["landmarks_"])
        diagonal, size = tuned.kernel.diagonal(X), np.abs(found["dual_coef_"]).sum(axis=1).max()
        errors = tuned.errors(X, SimpleNamespace(**found), diagonal)
        return found, replace(outcome, errors=errors, noise=1e3 * EPS * diagonal.max() * (1 + size))

    def _project(self, X: Array, task: Task, model: Any) -> Array:
        """The vectors that the model's ``dual_coef_`` express, in the task's features."""
        return task.features.weights.T @ self.kernel.expansion(X[task.features.landmarks], model)

    @abstractmethod
    def errors(self, X: Array, model: Any, diagonal: Any) -> Array: ...
    @abstractmethod
    def _frame(self, features: Features, margin: Margin) -> tuple[Features, int]: ...
    @abstractmethod
    def _attributes(self, task: Task, outcome: Outcome) -> Attributes: ...


@dataclass(frozen=True)
class KernelSandwich(Kernelized):
    may_compress: bool

    def _frame(self, features: Features, margin: Margin) -> tuple[Features, int]:
        size = features.points.shape[1]
        if check_integer("n_components", self.count, 0) < size:
            return features, self.count
        return features.along(np.eye(size, size + 1)), size  # a spare axis, for the flat to leave

    def _attributes(self, task: Task, outcome: Outcome) -> Attributes:
        features, flat, support = task.features, outcome.result.point, outcome.support
        if not features.weights[:, -1].any():  # the flat holds all but the spare axis
            flat = replace(flat, basis=np.eye(*flat.basis.shape))
        landmarks, coefficients = features.landmarks, features.weights @ flat.frame
        if features.floor is None and self.may_compress:
            edge = task.margin.threshold(outcome.errors)
            landmarks, coefficients, flat = onto_support(features, flat, support, edge)
            support = landmarks
        missing = [-1] * (self.count - flat.basis.shape[1])
        return {
            "landmarks_": landmarks,
            "support_": support,
            "dual_coef_": np.insert(coefficients.T, missing, 0, axis=0),
            "_shifts": np.insert(flat.center @ flat.frame, missing, 0),
            "_n_features_out": self.count,
        }

    def locate(self, X: Array, task: Task, model: Any) -> Flat | None:
        if len(getattr(model, "dual_coef_", ())) != self.count + 1:
            return None
        frame = self._project(X, task, model)
        return Flat(orthonormalize(frame[:, : task.rank]), frame[:, -1])

    def errors(self, X: Array, model: Any, diagonal: Any) -> Array:
        if diagonal is None:
            diagonal = self.kernel.diagonal(X, model)
        elif len(diagonal := check_array("diagonal", diagonal, 1)) != len(X):
            raise ValueError(f"diagonal has {len(diagonal)} entries, but X has {len(X)} rows.")
        products, shifts = self.kernel.expansion(X, model), model._shifts  # ⟨φ(x), [W c]⟩
        from_center = diagonal - 2 * products[:, -1] + shifts[-1]
        return np.maximum(from_center - row_squares(products[:, :-1] - shifts[:-1]), 0)

    def coordinates(self, X: Array, model: Any) -> Array:
        return (self.kernel.expansion(X, model) - model._shifts)[:, :-1]


class KernelSlab(Kernelized):
    def _frame(self, features: Features, margin: Margin) -> tuple[Features, int]:
        """The leading principal axes."""
        wanted = check_integer("kernel_components", self.count, 1)
        rows = Cloud(features.points, 0, margin, self.center).weighted(margin.mass)[0]
        _, spread, axes = np.linalg.svd(rows, full_matrices=False)
        axes = axes[: np.clip(np.sum(spread > 1e-5 * spread[0]), 1, wanted)].T
        return replace(features.along(axes), floor=None), axes.shape[1] - 1

    def _attributes(self, task: Task, outcome: Outcome) -> Attributes:
        features, flat = task.features, outcome.result.point
        normal = complete(flat.basis, task.rank + 1)[:, -1:].T
        found = {"dual_coef_": normal @ features.weights.T, "_shifts": normal @ flat.center}
        return found | {"landmarks_": features.landmarks}

    def locate(self, X: Array, task: Task, model: Any) -> Flat | None:
        if not hasattr(model, "dual_coef_"):
            return None
        normal = self._project(X, task, model)
        return Flat(null_space(normal.T), normal @ model._shifts / np.sum(normal**2))

    def errors(self, X: Array, model: Any, diagonal: Any) -> Array:
        return (self.kernel.expansion(X, model) - model._shifts)[:, 0] ** 2
