"""What RLMNN and LMNN share: their common parameters, running a driver, and storing its result."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from .._drivers.loop import Steps, announce, run
from .._modeling.checks import Array
from .._modeling.choices import Choices
from .._modeling.deadline import Deadline
from .._modeling.estimator import Estimator
from .._modeling.result import Result, Status
from .._problem.solving.multistart import charged
from .._solvers.log import SolveLog
from .choosing.plan import Plan
from .choosing.supervision import check_labels
from .learning.learner import Learner
from .learning.objective import State
from .recognition.evaluation import Verification

_COLLAPSED = 0.05  # the impostors' median squared distance, in margins, that counts as none
_COLLAPSE = (
    "the map has collapsed, and puts most samples of different classes at distance 0. Lower the "
    "penalties, raise strength, or give the objective's gaps more weight"
)


def paced(steps: Steps, log: SolveLog, clock: Deadline) -> Steps:
    """The solves of the start have no deadline, since a fit needs a start that meets its terms."""
    yield next(steps)
    log.deadline = clock
    return (yield from steps)


@dataclass(eq=False, repr=False)
class MetricModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Base of the metric learners. A subclass writes ``fit`` and the distances."""

    n_components: int | None = None
    _: KW_ONLY
    n_impostors: int | None = 20
    n_anchors: int | str | None = "auto"
    loss: Any = "welsch"
    objective: Any = None
    terms: Any = ()
    init: Any = "pca"
    method: str = "qp"
    search: str = "auto"
    learn_rate: float = 1.0
    n_rounds: int = 2
    max_iter: int = 500
    tol: float = 1e-3

    def pairwise_distances(self, X: Any, Y: Any = None) -> Array:
        raise NotImplementedError

    def _run(self, steps: Steps, clock: Deadline, outward: Any) -> tuple[Result, State]:
        """The driver's result, and its best state. ``outward`` turns a state's matrix into P."""

        def with_matrix(step: Any) -> Any:
            return replace(step, point=outward(step.point.matrix))

        callback = self.callback and (lambda step: self.callback(with_matrix(step)))
        result = run(
            steps,
            max_iter=self.max_iter,
            time_limit=clock,
            callback=callback,
            progress=self.verbose,
        )
        if np.isinf(result.objective):
            announce(result)
            raise ValueError(f"The fit ended {result.status} before it met the terms.")
        return with_matrix(result), result.point

    def _store(
        self, table: Any, plan: Plan, learner: Learner, result: Result, state: State
    ) -> None:
        """Keep what every metric has. ``table`` gives the features' number and names."""
        validate_data(self, table, skip_check_array=True)
        for stale in ("classes_", "_columns", "_frame_shape", "_group"):
            self.__dict__.pop(stale, None)
        if plan.classes is not None:
            self.classes_ = plan.classes
        self.components_, self.label_weights_ = result.point.T, learner.task.trust
        self.triplets_, self.triplet_weights_ = state.objective.hinges.members, state.row_weights
        self.n_active_ = int(np.count_nonzero((state.slacks > 0) & (state.weights > 0)))
        self.choices_, self.n_iter_ = Choices(tuple(plan.made.values())), max(result.iterations, 1)
        self._round, notes = learner.keepsake(state.objective), list(result.notes)
        if not self.n_active_:
            notes.append("no triplet is active")
        far = np.delete(state.distances, state.objective.hinges.targets)
        if result.iterations and far.size and np.median(far) < _COLLAPSED:
            notes.append(_COLLAPSE)
            warnings.warn(f"{type(self).__name__}: {_COLLAPSE}.", stacklevel=3)
        result = charged(result, [result, *plan.engine.results])
        status = Status.TIME_LIMIT if plan.clock.missed and result.status.ok else result.status
        self.result_ = replace(
            result, status=status, notes=tuple(notes), total_time=plan.clock.elapsed
        )

    def verify(self, X: Any, y: Any) -> Verification:
        """The ROC curve over all pairs of the samples. Their classes may be new ones."""
        distances = self.pairwise_distances(X)
        y, (i, j) = check_labels(y, len(distances)), np.triu_indices(len(distances), 1)
        return Verification.of(distances[i, j], y[i] == y[j])

    def _facts(self) -> dict[str, Any]:
        return {
            "components": len(self.components_),
            "triplets": len(self.triplets_),
            "active_triplets": self.n_active_,
            "distrusted_labels": int(np.sum(self.label_weights_ <= 0.5)),
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
