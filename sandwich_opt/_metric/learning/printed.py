"""Algorithm 1 of the paper as printed, for comparison. docs/departures.md says what is amiss."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._drivers.loop import Step, Steps
from ..._modeling.checks import Array
from ..._modeling.losses import Loss
from ..._modeling.result import Status
from ..._modeling.views import SubspaceView, VectorView, images_of
from .gauges import Plane
from .learner import Learner
from .objective import Objective, State

_INNER_STEPS = 10


class FrozenView(VectorView):
    """The cost ‖W∘(QᵢQᵢᵀ − QⱼQⱼᵀ)‖² of images Q = PᵀZ̃, with Z̃ and W frozen at ``earlier``."""

    def __init__(self, images: Array, earlier: SubspaceView, loss: Loss) -> None:
        self.images, self.earlier, self.loss = images, earlier, loss

    def _entries_per_pair(self) -> int:
        return int(self.images.shape[2] ** 2)

    def _errors(self, i: Array, j: Array) -> tuple[Array, Array]:
        weights = self.loss.weight(self.earlier.differences(i, j) ** 2)  # step 2: no square root
        return weights**2, self.images[i].mT @ self.images[i] - self.images[j].mT @ self.images[j]

    def _costs(self, i: Array, j: Array) -> Array:
        weights, errors = self._errors(i, j)
        return np.sum(weights * errors**2, axis=(1, 2))

    def derivatives(self, i: Array, j: Array) -> tuple[Array, Array]:
        weighted = np.multiply(*self._errors(i, j))
        return 4 * self.images[i] @ weighted, -4 * self.images[j] @ weighted


def printed_steps(learner: Learner, strength: float, learn_rate: float) -> Steps:
    """Steps 1 to 4: errors, weights, subgradient descent on (13), and the line search (16)."""
    settings, data, n = learner.settings, learner.task.data, len(learner.task.data)
    loss = settings.entry_loss or Loss("squared")
    span = np.linalg.qr(data.reshape(-1, data.shape[2]).T)[0]
    hinges = learner.hinges(SubspaceView(images_of(data, span)))  # the unlearned neighbours
    hinges = replace(hinges, mass=np.full(len(hinges.mass), 1 / (n * (n - 1) * (n - 2))))

    def freeze(matrix: Array) -> State:
        seen = SubspaceView(images_of(data, matrix))
        view = partial(FrozenView, earlier=seen, loss=replace(loss, scale=loss.scale or 0.1))
        squared = Loss("squared", 1.0)
        data_now, free = seen.inverse @ data, Plane(0 * matrix)
        goal = Objective(data_now, view, hinges, 1.0, settings.push, squared, free, strength)
        return goal.at(matrix)

    state = freeze(learner.anchor)
    while True:
        yield Step(state, state.value, "printed")
        inner = state
        for _ in range(_INNER_STEPS):
            gradient = inner.gradient()
            length = learn_rate / max(
                1.0, float(np.abs(gradient).max() / np.abs(inner.matrix).max())
            )
            inner = state.objective.at(inner.matrix - length * gradient)
        trials = (
            freeze(state.matrix + share * (inner.matrix - state.matrix))
            for share in 0.5 ** np.arange(8)
        )
        better = next((trial for trial in trials if trial.value <= state.value), None)
        if better is None:
            return Status.STALLED
        if state.value - better.value <= settings.tol * state.value:
            return Status.CONVERGED
        state = better
