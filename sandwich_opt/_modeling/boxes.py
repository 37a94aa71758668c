"""Branch and bound over boxes, many at a time."""

import numpy as np

from .checks import Array

TOLERANCE = 5e-7  # of the objective: a box that cannot reduce it by so much is dropped


class Boxes:
    """``take`` hands out the most promising boxes, and ``split`` takes their lower bounds back.

    Each box carries a few ``rows`` of the data, as a start for its children.
    """

    def __init__(self, middles: Array, halves: Array, rows: Array) -> None:
        sides = [(name, float, middles.shape[1]) for name in ("middle", "half")]
        self._open = np.zeros(len(middles), [("bound", float), *sides, ("rows", int, len(rows))])
        self._open["middle"], self._open["half"], self._open["rows"] = middles, halves, rows
        self._dropped, self.visited = np.inf, 0

    def __len__(self) -> int:
        return len(self._open)

    @property
    def bound(self) -> float:
        """No point of any box does better than this."""
        return float(self._open["bound"].min(initial=self._dropped))

    def take(self, count: int = 1000) -> tuple[Array, Array, Array]:
        """Some boxes' middles, half-widths and rows."""
        order = np.argpartition(self._open["bound"], min(count, len(self) - 1))
        self._taken, self._open = self._open[order[:count]], self._open[order[count:]]
        self.visited += len(self._taken)
        return self._taken["middle"], self._taken["half"], self._taken["rows"].copy()

    def split(self, bounds: Array, rows: Array, costs: Array, enough: float) -> None:
        """Halve the sides that cost the bound most, and drop the boxes whose bound is enough."""
        boxes = self._taken
        boxes["bound"], boxes["rows"] = np.fmax(boxes["bound"], bounds), rows
        wide = costs >= costs.max(axis=1, keepdims=True) / 2
        for side in range(wide.shape[1]):
            cut = wide[:, side] & (boxes["bound"] < enough)
            boxes["half"][cut, side] /= 2
            twins = boxes[cut]
            boxes["middle"][cut, side] -= twins["half"][:, side]
            twins["middle"][:, side] += twins["half"][:, side]
            boxes, wide = np.concatenate([boxes, twins]), np.concatenate([wide, wide[cut]])
        boxes = np.concatenate([self._open, boxes])
        done = boxes["bound"] >= enough
        self._open, self._dropped = boxes[~done], boxes["bound"][done].min(initial=self._dropped)
