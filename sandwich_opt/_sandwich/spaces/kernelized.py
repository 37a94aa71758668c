"""A kernel's feature space, in which the linear methods serve unchanged."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from ..._modeling.checks import Array, check_array, check_integer
from ..._modeling.folds import find_near_copies
from ..._modeling.linalg import EPS, complete, orthonormalize, row_squares
from ..._modeling.result import Status
from ..data.geometry import Cloud, Flat
from ..data.margin import Margin
from ..data.rows import Rows
from ..data.task import Outcome, Task
from .base import GUESS, Attributes, Space
from .features import Features, kernel_features, onto_support
from .kernels import Kernel


@dataclass(frozen=True)
class Kernelized(Space):
    kernel: Kernel
    center: bool
    n_landmarks: int | None
    count: Any  # of the sandwich's directions, or of the slab's axes

    reads_blocks = False

    def pose(self, X: Array, margin: Margin, rng: np.random.Generator, previous: Any) -> Task:
        columns = partial(self.kernel.columns, X)
        found = kernel_features(columns, self.kernel.diagonal(X), self.n_landmarks, rng)
        if not found.points.shape[1]:
            raise ValueError("The kernel matrix of X is zero.")
        features, rank = self._frame(found, margin)
        origin, floor = margin.mass @ features.points * self.center, features.floor
        return Task(
            Rows(features.points), origin, rank, margin, self.center, floor, features=features
        )

    def express(self, X: Array, task: Task, outcome: Outcome) -> tuple[Attributes, Outcome]:
        """The large errors are measured again, as they will be for new points."""
        found = self._attributes(task, outcome)
        found |= self.kernel.attributes(X, found["landmarks_"], task.features)
        diagonal, size = self.kernel.diagonal(X), np.abs(found["dual_coef_"]).sum(axis=1).max()
        errors, noise = outcome.errors.copy(), 1e3 * EPS * diagonal.max() * (1 + size)
        far = errors >= 0.8 * task.margin.threshold(errors) - 1e3 * noise
        errors[far] = self.errors(X[far], SimpleNamespace(**found), diagonal[far])
        outcome = replace(outcome, errors=errors, noise=noise)
        return found, self._doubt(X, task.margin, diagonal, outcome)

    def _doubt(self, X: Array, margin: Margin, diagonal: Array, outcome: Outcome) -> Outcome:
        """Squared distances are differences of kernel values: say so if those have cancelled."""
        kept = np.flatnonzero(margin.caps(outcome.errors))
        size, first = diagonal[kept].max(), kept[:1]
        if margin.value(outcome.errors) > 1e-8 * size or not np.ptp(X[kept], axis=0).any():
            return outcome
        apart = diagonal + diagonal[first] - 2 * self.kernel.columns(X, first)[:, 0]
        if apart[kept].max() > 1e-5 * size or not outcome.result.status.ok:
            return outcome
        note = (
            f"precision is lost, since the kernel's values are all near {size:.3g}: centre or "
            "scale X, or raise gamma"
        )
        result = replace(outcome.result, status=Status.INACCURATE)
        bound = min(result.lower_bound, 0.0)
        return replace(outcome, result=replace(result, lower_bound=bound, notes=(note,)))

    def hold_out(self, X: Array, mass: Array, rows: Array) -> tuple[Any, Array, Any, Any]:
        rest = np.setdiff1d(np.arange(len(X)), rows)
        known, new, diagonal = self.kernel.split(X, rest, rows)
        return known, mass[rest], new, diagonal

    def copies(self, X: Array) -> Array:
        """A kernel model fits a point so closely that a near copy is no news to it either."""
        return find_near_copies(X)

    def _project(self, X: Array, task: Task, model: Any) -> Array:
        """The vectors that the model's ``dual_coef_`` express, in the task's features."""
        return task.features.weights.T @ self.kernel.expansion(X[task.features.landmarks], model)

    @abstractmethod
    def _frame(self, features: Features, margin: Margin) -> tuple[Features, int]: ...
    @abstractmethod
    def _attributes(self, task: Task, outcome: Outcome) -> Attributes: ...


@dataclass(frozen=True)
class KernelSandwich(Kernelized):
    may_compress: bool

    def _frame(self, features: Features, margin: Margin) -> tuple[Features, int]:
        size = features.points.shape[1]
        if check_integer("n_components", self.count, 0, why=", or 'auto'") < size:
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
        missing = [-1] * (self.count - task.rank)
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
        if diagonal is None or diagonal is GUESS:
            diagonal = self.kernel.diagonal(X, model, guess=diagonal is GUESS)
        elif len(diagonal := check_array("diagonal", diagonal, 1)) != len(X):
            raise ValueError(f"diagonal has {len(diagonal)} entries, but X has {len(X)} rows.")
        products, shifts = self.kernel.expansion(X, model), model._shifts  # ⟨φ(x), [W c]⟩
        from_center = diagonal - 2 * products[:, -1] + shifts[-1]
        return np.maximum(from_center - row_squares(products[:, :-1] - shifts[:-1]), 0)

    def horizon(self, model: Any) -> float:
        """Outliers crowd at the distance of a point unlike any other, which varies with the fit."""
        if (alone := self.kernel.constant_diagonal(model)) is None:
            return 1.0
        return float(alone + model._shifts[-1] - row_squares(model._shifts[:-1]))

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
