"""The data, wherever they are kept. A pass maps blocks of rows, and few rows are ever loaded."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..._modeling.blocks import blocks
from ..._modeling.checks import Array, check_finite
from ..._modeling.limits import limits
from ..._modeling.linalg import row_squares
from .geometry import Flat
from .margin import Margin

_BLOCK = 2**17  # entries; BLAS multiplies so few without copying them first


class Rows:
    """An array or a memory map."""

    def __init__(self, data: Any) -> None:
        self.data, self.shape = data, data.shape

    def _blocks(self) -> Iterator[tuple[slice, Any]]:
        count, size = self.shape
        for rows in blocks(count, size, max(_BLOCK, 64 * size)):
            yield rows, np.asarray(self.data[rows], dtype=float)

    def check(self, first: int = 0) -> None:
        for rows, block in self._blocks():
            check_finite("X", block, first + rows.start)

    def map(self, function: Callable[[Any], Array], *shape: int) -> Any:
        """The values of ``function`` on the checked blocks, stacked. Each row's has ``shape``."""
        self.check()
        return np.concatenate([function(block) for _, block in self._blocks()])

    def errors(self, flat: Flat, first: int = 0) -> Any:
        """Each row's squared distance. Messages count the rows from ``first``."""
        errors = np.empty(self.shape[0])
        with np.errstate(invalid="ignore", over="ignore"):
            for rows, block in self._blocks():
                errors[rows] = flat.errors(block)
        if not np.isfinite(errors).all():
            self.check(first)
            raise ValueError("X has values so large that their squares overflow. Rescale it.")
        return errors

    def largest(self, errors: Any, count: int) -> tuple[Array, Array]:
        """The rows of the ``count`` largest errors, and those errors."""
        rows = np.argpartition(errors, -count)[-count:]
        rows = rows[np.argsort(errors[rows], kind="stable")[::-1]]
        return rows, errors[rows]

    def beyond(self, errors: Any, least: float) -> Array:
        """The errors as an array. Those below ``least`` may be given as 0."""
        return errors

    def take(self, rows: Array, origin: Any = 0.0, dense: bool = True) -> Any:
        """Some rows, in ascending order, minus ``origin``."""
        return np.asarray(self.data[rows], dtype=float) - origin

    def middle(self, margin: Margin) -> Array:
        """The mean; or with trimming a median, which wild points cannot carry off."""
        with np.errstate(invalid="ignore", over="ignore"):
            mean = self._mean(margin.mass)
        if not np.isfinite(mean).all() or not margin.mass.all():  # so the check costs no pass
            self.check()
        return self._median(margin) if margin.trim else mean

    def _mean(self, mass: Array) -> Array:
        return np.asarray(sum(mass[rows] @ block for rows, block in self._blocks()))

    def _median(self, margin: Margin) -> Array:
        rows = np.flatnonzero(margin.mass)
        return np.median(self.take(rows[:: 1 + len(rows) // 2000]), axis=0)

    def origin(self, middle: Array) -> Array:
        """A point near ``middle`` that can be subtracted from the rows."""
        return middle

    def scores(self, center: Array, directions: Array) -> Any:
        """(X − c)W."""
        return self.map(lambda block: (block - center) @ directions, directions.shape[1])


class SparseRows(Rows):
    """A CSR array. Only its well-filled columns are ever shifted, so that it stays sparse."""

    def _blocks(self) -> Iterator[tuple[slice, Any]]:
        yield slice(0, None), self.data

    def check(self, first: int = 0) -> None:
        for entry in np.flatnonzero(~np.isfinite(self.data.data))[:1]:
            row = int(np.searchsorted(self.data.indptr, entry, "right")) - 1
            check_finite("X", self.data[[row]].toarray(), first + row)

    def origin(self, middle: Array) -> Array:
        """The mean of any other column is within a standard deviation of 0."""
        return middle * (2 * np.bincount(self.data.indices, minlength=len(middle)) > self.shape[0])

    def errors(self, flat: Flat, first: int = 0) -> Any:
        origin = self.origin(flat.center)
        shifted = SparseRows(_shifted(self.data, origin))
        return Rows.errors(shifted, Flat(flat.basis, flat.center - origin), first)

    def take(self, rows: Array, origin: Any = 0.0, dense: bool = True) -> Any:
        if not dense:
            return _shifted(self.data[rows], origin)
        advice = "Sparse data stay sparse only for few components, by the default method"
        limits.require("kernel_entries", len(rows) * self.shape[1], "A dense copy of X", advice)
        return self.data[rows].toarray() - origin

    def _median(self, margin: Margin) -> Array:
        """The mean without the longest rows, since a median would be all zeros."""
        mass = margin.mass * margin.kept(row_squares(self.data))
        return self._mean(mass / mass.sum())

    def scores(self, center: Array, directions: Array) -> Any:
        origin = self.origin(center)
        rest = (center - origin) @ directions
        return self.map(lambda block: _shifted(block, origin) @ directions - rest)


def _shifted(points: Any, origin: Array) -> Any:
    if not origin.any():
        return points
    return points - sparse.csr_array(np.ones((points.shape[0], 1))) @ sparse.csr_array(origin[None])


class DaskRows(Rows):
    """A Dask array. Passes run on the workers and their errors stay there; a row comes once."""

    def __init__(self, data: Any) -> None:
        super().__init__(data.rechunk((tuple(filter(None, data.chunks[0])), -1)))  # none is empty
        self._held: dict[int, Array] = {}

    def _chunks(self, work: Callable[[Rows, int], Array], *shape: int) -> Any:
        layout = {"chunks": (self.data.chunks[0], *shape)} if shape else {"drop_axis": 1}
        meta = np.empty((0, *shape))
        return self.data.map_blocks(partial(_on_chunk, work), dtype=float, meta=meta, **layout)

    def check(self, first: int = 0) -> None:
        self.map(row_squares).max().compute()

    def map(self, function: Callable[[Any], Array], *shape: int) -> Any:
        def work(rows: Rows, first: int) -> Array:
            rows.check(first)
            return rows.map(function)

        return self._chunks(work, *shape)

    def errors(self, flat: Flat, first: int = 0) -> Any:
        return self._chunks(lambda rows, first: rows.errors(flat, first)).persist()

    def largest(self, errors: Any, count: int) -> tuple[Array, Array]:
        from dask.array import arange

        # Complex numbers sort by their real part, so each error carries its row along.
        top = (errors + 1j * arange(len(errors), chunks=errors.chunks)).topk(count).compute()
        return top.imag.astype(int), top.real

    def beyond(self, errors: Any, least: float) -> Array:
        rows, values = self.largest(errors, max(int((errors >= least).sum()), 1))
        return np.bincount(rows, values, len(errors))

    def take(self, rows: Array, origin: Any = 0.0, dense: bool = True) -> Any:
        if new := [row for row in rows.tolist() if row not in self._held]:
            self._held.update(zip(new, super().take(np.array(new)), strict=True))
        return np.array([self._held[row] for row in rows.tolist()]) - origin

    def _mean(self, mass: Array) -> Array:
        if np.ptp(mass):
            return np.asarray((self.data * mass[:, None]).sum(axis=0))
        return np.asarray(self.data.mean(axis=0, dtype=float))


def _on_chunk(work: Callable[[Rows, int], Array], chunk: Array, block_info: Any = None) -> Array:
    return work(Rows(chunk), block_info[0]["array-location"][0][0])


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith("dask.array")


def rows_of(X: Any) -> Rows:
    if sparse.issparse(X):
        return SparseRows(sparse.csr_array(X, dtype=float))
    return DaskRows(X) if is_dask(X) else Rows(X)
