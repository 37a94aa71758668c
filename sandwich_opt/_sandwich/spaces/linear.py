"""The space of the data's own features."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from ..._modeling.checks import Array, check_array, check_integer
from ..._modeling.folds import find_copies, fingerprints
from ..._modeling.linalg import EPS, complete, leading_signs, orthonormalize
from ..data.geometry import Flat
from ..data.margin import Margin
from ..data.rows import rows_of
from ..data.task import Outcome, Task
from .base import Attributes, Space

_WIDE = 500  # features, past which a D×D basis is worth avoiding


@dataclass(frozen=True)
class Linear(Space):
    center: bool
    init: Any

    reads_blocks = True

    def pose(self, X: Any, margin: Margin, rng: np.random.Generator, previous: Any) -> Task:
        """Start from the fitted model ``previous`` if it suits ``X``, or else from ``init``."""
        rank, data = self._rank(X.shape[1]), rows_of(X)
        middle = data.middle(margin) * self.center
        task = Task(data, data.origin(middle), rank, margin, self.center, features=middle)
        start = self.locate(X, task, previous)
        if start is None and self.init is not None:
            start = self._given(task)
        if start is None:
            return task
        return replace(task, start=Flat(start.basis, (start.center - task.origin) * self.center))

    def express(self, X: Any, task: Task, outcome: Outcome) -> tuple[Attributes, Outcome]:
        resolution = outcome.resolution + 4 * EPS * float(np.linalg.norm(task.origin))
        return self._attributes(task, outcome.result.point), replace(outcome, resolution=resolution)

    def hold_out(self, X: Any, mass: Array, rows: Array) -> tuple[Any, Array, Any, Any]:
        """The data and weights of a fit without ``rows``; then those rows and their k(x, x)."""
        mass = mass.copy()
        mass[rows] = 0
        return X, mass, X[rows], None

    def copies(self, X: Any) -> Array:
        return find_copies(np.asarray(rows_of(X).map(fingerprints)))

    def require_determined(self, size: int, count: int) -> None:
        rank, most = self._rank(size), max(count - self.center, 0)
        if rank > most:
            raise ValueError(
                f"contamination cannot be held at rank {rank}: a fold keeps {count} distinct rows, "
                f"which fix at most {most} directions. Lower the rank (n_components; a Slab's is "
                "one below the number of features), add rows, or use calibrate on held-out ones."
            )

    @abstractmethod
    def _rank(self, size: int) -> int: ...
    @abstractmethod
    def _given(self, task: Task) -> Flat: ...
    @abstractmethod
    def _attributes(self, task: Task, flat: Flat) -> Attributes: ...


@dataclass(frozen=True)
class LinearSandwich(Linear):
    rank: Any
    may_rotate: bool

    def _rank(self, size: int) -> int:
        why = f" (X has n_features = {size})"
        return check_integer("n_components", self.rank, 0, size - 1, why)

    def _given(self, task: Task) -> Flat:
        origin, shape = task.features, (task.rank, len(task.origin))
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
        basis, X, middle = flat.basis, task.data.data, task.features
        if self.may_rotate and basis.size:
            scores = rows_of(X[:: max(1, X.shape[0] // 20_000)]).scores(middle, basis)
            basis = basis @ np.linalg.eigh(np.asarray(scores.T @ scores))[1][:, ::-1]
            basis = basis * leading_signs(basis)
        center = flat.center + basis @ (basis.T @ (middle - flat.center))
        return {"components_": basis.T, "center_": center, "_n_features_out": task.rank}

    def locate(self, X: Any, task: Task, model: Any) -> Flat | None:
        suits = np.shape(getattr(model, "components_", ())) == (task.rank, X.shape[1])
        return Flat(model.components_.T, model.center_) if suits else None

    def errors(self, X: Any, model: Any, diagonal: Any) -> Array:
        return rows_of(X).errors(Flat(model.components_.T, model.center_))

    def coordinates(self, X: Any, model: Any) -> Array:
        return rows_of(X).scores(model.center_, model.components_.T)


class LinearSlab(Linear):
    def pose(self, X: Any, margin: Margin, rng: np.random.Generator, previous: Any) -> Task:
        """Any n + 1 features of n points admit a slab of thickness 0, so wide data use no more."""
        if X.shape[1] <= max(X.shape[0] + 1, _WIDE):
            return super().pose(X, margin, rng, previous)
        whole = rows_of(X).middle(margin) * self.center
        task = replace(self, init=None).pose(X[:, : X.shape[0] + 1], margin, rng, None)
        return replace(task, features=whole)

    def _rank(self, size: int) -> int:
        return size - 1

    def _given(self, task: Task) -> Flat:
        normal, shape = check_array("init", self.init, 1), task.origin.shape
        if normal.shape != shape or not normal.any():
            raise ValueError(f"init must be a non-zero normal vector of shape {shape}.")
        return Flat(null_space(normal[None]), task.features)

    def _attributes(self, task: Task, flat: Flat) -> Attributes:
        normal = complete(flat.basis, task.rank + 1)[:, -1:]
        normal = (normal * leading_signs(normal))[:, 0]
        middle, rest = np.split(task.features, [len(normal)])  # features left out keep their means
        center = middle + normal * (normal @ (flat.center - middle))
        return {"normal_": np.append(normal, 0 * rest), "center_": np.append(center, rest)}

    def locate(self, X: Any, task: Task, model: Any) -> Flat | None:
        if np.shape(getattr(model, "normal_", ())) != X.shape[1:]:
            return None
        used = slice(len(task.origin))
        return Flat(null_space(model.normal_[None, used]), model.center_[used])

    def errors(self, X: Any, model: Any, diagonal: Any) -> Array:
        return rows_of(X).scores(model.center_, model.normal_[:, None])[:, 0] ** 2
