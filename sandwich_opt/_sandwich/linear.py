"""The data's own features as a space: what a sandwich or a slab is asked there, and keeps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from .._modeling.checks import Array, check_array, check_integer
from .._modeling.linalg import EPS, complete, leading_signs, orthonormalize
from .geometry import Flat
from .margin import Margin
from .task import Outcome, Task, checked_blocks, middle, squared_distances

Attributes = dict[str, Any]


@dataclass(frozen=True)
class Linear(ABC):
    center: bool
    init: Any

    reads_blocks = True

    def pose(self, X: Any, margin: Margin, rng: np.random.Generator, previous: Any) -> Task:
        """Start from the fitted model ``previous`` if it suits ``X``, or else from ``init``."""
        rank = self._rank(X.shape[1])
        task = Task(X, middle(X, margin) * self.center, rank, margin, self.center)
        start = self.locate(X, task, previous)
        if start is None and self.init is not None:
            start = self._given(task)
        if start is None:
            return task
        return replace(task, start=Flat(start.basis, (start.center - task.origin) * self.center))

    def express(self, X: Any, task: Task, outcome: Outcome) -> tuple[Attributes, Outcome]:
        resolution = outcome.resolution + 4 * EPS * float(np.linalg.norm(task.origin))
        return self._attributes(task, outcome.result.point), replace(outcome, resolution=resolution)

    @abstractmethod
    def locate(self, X: Any, task: Task, model: Any) -> Flat | None: ...
    @abstractmethod
    def _rank(self, size: int) -> int: ...
    @abstractmethod
    def _given(self, task: Task) -> Flat: ...
    @abstractmethod
    def _attributes(self, task: Task, flat: Flat) -> Attributes: ...


@dataclass(frozen=True)
class LinearSandwich(Linear):
    rank: int
    may_rotate: bool

    def _rank(self, size: int) -> int:
        why = f" (X has n_features = {size})"
        return check_integer("n_components", self.rank, 0, size - 1, why)

    def _given(self, task: Task) -> Flat:
        origin, shape = task.origin, (task.rank, len(task.origin))
        paired = isinstance(self.init, tuple) and len(self.init) == 2 and np.ndim(self.init[0]) == 2
        directions, center = self.init if paired else (self.init, origin)
        directions, center = check_array("init", directions, 2), check_array("init", center, 1)
        if directions.shape != shape or center.shape != origin.shape:
            raise ValueError(f"init must have shape {shape}, and its centre shape {origin.shape}.")
        if np.linalg.matrix_rank(directions) < len(directions):
            raise ValueError("The rows of init are not independent.")
        return Flat(orthonormalize(directions.T), center)

    def _attributes(self, task: Task, flat: Flat) -> Attributes:
        """The flat fixes neither its basis nor its centre's place on it: choose as PCA does."""
        basis, X = flat.basis, task.data
        if self.may_rotate and basis.size:
            sample = np.asarray(X[:: max(1, X.shape[0] // 20_000)], dtype=float)
            scores = (sample - task.origin) @ basis
            basis = basis @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1]
            basis = basis * leading_signs(basis)
        center = flat.center + basis @ (basis.T @ (task.origin - flat.center))
        return {"components_": basis.T, "center_": center, "_n_features_out": task.rank}

    def locate(self, X: Any, task: Task, model: Any) -> Flat | None:
        suits = np.shape(getattr(model, "components_", ())) == (task.rank, X.shape[1])
        return Flat(model.components_.T, model.center_) if suits else None

    def errors(self, X: Any, model: Any, diagonal: Any) -> Array:
        return squared_distances(X, Flat(model.components_.T, model.center_))

    def coordinates(self, X: Any, model: Any) -> Array:
        return np.vstack([(b - model.center_) @ model.components_.T for b in checked_blocks(X)])


class LinearSlab(Linear):
    def _rank(self, size: int) -> int:
        return size - 1

    def _given(self, task: Task) -> Flat:
        normal, shape = check_array("init", self.init, 1), task.origin.shape
        if normal.shape != shape or not normal.any():
            raise ValueError(f"init must be a non-zero normal vector of shape {shape}.")
        return Flat(null_space(normal[None]), task.origin)

    def _attributes(self, task: Task, flat: Flat) -> Attributes:
        normal = complete(flat.basis, task.rank + 1)[:, -1:]
        normal = (normal * leading_signs(normal))[:, 0]
        center = task.origin + normal * (normal @ (flat.center - task.origin))
        return {"normal_": normal, "center_": center}

    def locate(self, X: Any, task: Task, model: Any) -> Flat | None:
        suits = np.shape(getattr(model, "normal_", ())) == task.origin.shape
        return Flat(null_space(model.normal_[None]), model.center_) if suits else None

    def errors(self, X: Any, model: Any, diagonal: Any) -> Array:
        return np.concatenate([(b - model.center_) @ model.normal_ for b in checked_blocks(X)]) ** 2
