"""What the plans of RLMNN and LMNN share: checked settings, the anchors and the kind of step."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..._drivers.loop import Step
from ..._modeling import checks
from ..._modeling.checks import Array, check_choice, check_integer, check_number
from ..._modeling.choices import Choice
from ..._modeling.deadline import Deadline, OutOfTime
from ..._modeling.forms import HingeQP
from ..._modeling.limits import limits
from ..._modeling.losses import Loss, as_loss
from ..._modeling.terms import are_convex, check_terms, has_trace_norm
from ..._modeling.views import VectorView
from ..._problem.step.builder import StepBuilder
from ..._solvers.log import SolveLog
from ..engine import Engine
from ..learning.custom import CustomObjective
from ..learning.derived import derived_step
from ..learning.learner import Settings
from ..learning.neighbors import NEIGHBORHOODS, PAIRS, TRUSTED_TRIPLETS, Task, nearest
from ..learning.objective import State
from ..learning.proximal import is_ridge
from ..learning.steps import (
    MEMORY,
    STEP_TOL,
    AsWritten,
    Basis,
    Blend,
    Stepper,
    Subgradient,
    WholeSpace,
)
from ..learning.subproblems import MetricQP, MetricSOCP
from ..learning.surrogate import hinge_step
from ..learning.trust import Distances, label_weights
from ..sets.spectrum import Spectrum
from .supervision import check_supervision

MAX_ANCHORS = 5000
_WEIGHING = 0.6  # of the time limit, by when the labels must have their weights
_SMALL = 100, 200  # entries of P, and samples, up to which a step can afford every direction
_ROUGH = 0.01  # a tol past which no dearer steps than the fit's own are asked for
_FORMS = {"qp": HingeQP, "conic": MetricSOCP}


def is_word(value: Any, word: str = "auto") -> bool:
    return isinstance(value, str) and value == word


def check_init(init: Any, shape: tuple[int, int]) -> Array:
    """The user's starting ``components_``, as P."""
    init = checks.check_array("init", init, 2)
    if init.shape != shape:
        raise ValueError(f"init must have shape {shape}, as components_ has; got {init.shape}.")
    if not init.any():
        raise ValueError("init is zero.")
    return init.T


class Plan:
    """The settings that were ``asked`` of an estimator, and in ``made`` what they came to."""

    task: Task
    settings: Settings
    floor: float  # under the spectrum that steers the steps, as a share of its mean
    least_damping: float
    quasi_newton: bool  # whether L-BFGS may begin a descent
    plateaus: bool  # whether the risk has them
    between: Any  # declares the distances

    def __init__(self, asked: Any, own_method: str) -> None:
        check_integer("max_iter", asked.max_iter, 0)
        checks.check_callback(asked.callback)
        check_choice("method", asked.method, (*_FORMS, "subgradient", own_method))
        check_choice("search", asked.search, ("auto", "basis", "full"))
        check_number("learn_rate", asked.learn_rate, positive=True)
        self.asked, self.clock = asked, Deadline(asked.time_limit)
        self.terms, self.rng = check_terms(asked.terms), checks.make_rng(asked.random_state)
        self.subproblem = None if asked.subproblem is _FORMS.get(asked.method) else asked.subproblem
        self.made: dict[str, Choice] = {}
        self.engine = Engine(self.between, asked.solver, self.clock, asked.max_iter)

    def choose(self, name: str, value: Any, reason: str, override: str = "") -> Any:
        """``value``, on the record. An argument that the user has given is returned instead."""
        if not override and not ((given := getattr(self.asked, name)) is None or is_word(given)):
            return given
        self.made[name] = Choice(name, value, reason, override)
        return value

    def supervise(self, n: int, y: Any, triplets: Any, pairs: Any) -> None:
        name, self.paired = type(self.asked).__name__, pairs is not None
        found = check_supervision(name, n, y, triplets, pairs, self.asked.n_neighbors)
        self.classes, self.labels, self.given = found

    def width(self, size: int, least: int) -> int | None:
        """d, if ``n_components`` or ``init`` gives it."""
        width, init = self.asked.n_components, self.asked.init
        if width is None and not isinstance(init, str):
            width = self.choose("n_components", len(np.atleast_2d(init)), "init has as many rows")
        why = f" (X has n_features = {size})"
        return None if width is None else check_integer("n_components", width, least, size, why)

    def losses(self, defaults: dict[str, str]) -> dict[str, Loss]:
        """The loss for each place where noise enters."""
        if isinstance(asked := self.asked.loss, Mapping):
            for place in asked:
                check_choice("Each key of loss", place, defaults)
            return {place: as_loss(loss) for place, loss in {**defaults, **asked}.items()}
        loss = as_loss(asked)  # its scale is in the triplets' units, so it is theirs alone
        shared = dict.fromkeys(defaults, replace(loss, scale=None))
        return shared | {"triplets": loss, "entries": Loss("squared")}

    def settle(self, shape: tuple[int, int], **specific: Any) -> None:
        """Make the learner's ``settings``."""
        asked, losses = self.asked, (specific["loss"], specific.get("entry_loss"))
        if asked.n_impostors is not None:
            check_integer("n_impostors", asked.n_impostors, 1)
        schedules = [len(loss.schedule) for loss in losses if loss]
        least = max(*schedules, 1 if all(map(is_ridge, self.terms)) else 2)
        if (rounds := check_integer("n_rounds", asked.n_rounds, 1)) < least:
            why = "each scale of a loss's schedule needs a round, and terms need two"
            rounds = self.choose("rounds", least, why, "a larger n_rounds")
        self.settings = Settings(
            n_neighbors=check_integer("n_neighbors", asked.n_neighbors, 1),
            n_impostors=asked.n_impostors,
            terms=check_terms(self.terms, shape),
            n_rounds=rounds,
            tol=check_number("tol", asked.tol, positive=True),
            **specific,
        )
        if asked.objective is None:
            return
        if not callable(asked.objective):
            raise ValueError(f"objective must be a function of near and gaps: {asked.objective!r}.")
        if asked.method != "qp" or self.subproblem is not None:
            raise ValueError("objective derives its own step: leave method and subproblem unset.")
        if self.settings.comparison in (PAIRS, NEIGHBORHOODS):
            raise ValueError("objective takes the gaps of triplets, so it cannot use pairs.")
        own = partial(CustomObjective, function=asked.objective)
        self.settings = replace(
            self.settings, objective=own, comparison=TRUSTED_TRIPLETS, horizon=np.inf
        )

    def anchors(self, seen: VectorView) -> int | None:
        """How many samples get neighbours. One search may take a twentieth of the time limit."""
        n, count = len(seen.images), self.asked.n_anchors
        if not is_word(count):
            return count if count is None else check_integer("n_anchors", count, 1)
        if self.given is not None:
            return None
        count, why = MAX_ANCHORS, "with more, the search for neighbours would take quadratic time"
        if self.clock.seconds and n > (probe := 50):
            began = self.clock.elapsed
            for _, squares in seen.blocks(np.arange(probe)):
                nearest(squares, 1)
            each = 2 * (self.clock.elapsed - began) / probe  # once for targets, once for impostors
            allowed = self.clock.seconds / 20 + 0.1
            if allowed < each * min(count, n):
                count, why = max(int(allowed / each), probe), "time_limit leaves no time for more"
                self.clock.missed = True
        if n <= count:
            return self.choose("n_anchors", None, "there are few samples, so each gets neighbours")
        return self.choose("n_anchors", count, why)

    def weigh_labels(self, distances: Distances, loss: Loss) -> None:
        """In batches that cost about as much as a search for the anchors' neighbours."""

        def in_time(rows: Array) -> Any:
            self.clock.check(_WEIGHING)
            for block in distances(rows):
                yield block
                self.clock.check(_WEIGHING)

        if self.labels is None or loss.shape == "squared":
            return
        batch = max(self.task.n_anchors or len(self.labels), 1000)
        try:
            self.task = replace(self.task, trust=label_weights(in_time, self.labels, loss, batch))
        except OutOfTime:
            self.choose("labels", "not weighed", "time ran out", "a longer time_limit")

    def stepper(self, shape: tuple[int, ...], spectrum: Spectrum) -> Stepper | AsWritten:
        """The kind of step."""
        asked, plain = self.asked, self.settings.plain
        log = SolveLog(asked.solver, STEP_TOL) if plain else SolveLog(asked.solver)
        if not are_convex(self.terms, shape):
            why = "a term has variables of its own or is not convex"
            if asked.method != "qp" or self.subproblem:
                raise ValueError(f"Since {why}, leave method and subproblem unset.")
            self.choose("steps", "so.Problem's", why, "convex terms")
            return AsWritten(log, spectrum, self.engine.descent)
        is_small = prod(shape) <= _SMALL[0] and len(self.task.data) <= _SMALL[1]
        form, small = self._form(log), is_small and plain and self.plateaus
        route: Any = Basis if plain else Blend
        over = "a dozen recent directions" if plain else "blends of proximal points"
        search = ("full", "P and the data are small") if small else ("basis", "it suits any size")
        if form and self.choose("search", *search) == "full":
            route, over = WholeSpace, "all of P"
            images = prod(self.task.data.shape[:2]) * shape[1]
            entries = prod(shape) * max(images, 10 * prod(shape))
            limits.require(
                "subproblem_entries", entries, "The full-space step", "Use search='basis'"
            )
        left_to_us = is_word(asked.solver) and not (self.subproblem or asked.objective)
        quasi_newton = left_to_us and route is Basis and form is HingeQP and self.quasi_newton
        build: Any = partial(hinge_step, form, self.rng)
        if asked.objective is not None:
            build = partial(derived_step, StepBuilder(log).lacks, self.rng)
            log.note("objective replaces the hinge, its weight and the loss on triplets")
        if form:
            steps = f"{'L-BFGS, then ' if quasi_newton else ''}subproblems over {over}"
            why = "they follow from search and terms, and only solver='auto' may use L-BFGS"
            self.choose("steps", steps, why, "search=, or name a solver to take every step")
        rigor = 10 if small and route is WholeSpace else 1  # or it would stop on a plateau
        go_on = self._go_on(shape, is_small)
        options = asked.learn_rate, self.floor, self.least_damping, quasi_newton, rigor, go_on
        return (route if form else Subgradient)(log, self.clock, spectrum, build, *options)

    def _go_on(self, shape: tuple[int, ...], is_small: bool) -> Any:
        """What follows the last round: further steps if any may be taken, or else a check."""
        asked, plain, engine = self.asked, self.settings.plain, self.engine
        is_fixed = self.subproblem or asked.method == "subgradient"
        is_named = not is_word(asked.solver)
        may_go_further = not (is_fixed or (plain and is_named))  # with no terms that is L-BFGS
        if self.settings.tol > _ROUGH:
            return _further if may_go_further else None
        if is_small and not is_fixed and (self.plateaus or not plain):
            return partial(engine.go_on, small=True)
        if not may_go_further:
            return engine.check
        if self.plateaus:
            lowers_rank = any(has_trace_norm(term, shape) for term in self.terms)
            return engine.check if lowers_rank else _further
        if plain:
            return _further
        # The own steps crawl among the rotations of a free P, which only the terms tell apart.
        return engine.check if is_named else partial(engine.go_on, small=False)

    def _form(self, log: SolveLog) -> Any:
        """The class of each step's subproblem, once the solver has agreed to take it."""
        form, own = _FORMS.get(self.asked.method), self.subproblem
        if own is not None:
            if not (form and isinstance(own, type) and issubclass(own, form)):
                raise ValueError(
                    "subproblem must be a subclass of HingeQP or MetricQP for method='qp', or of "
                    f"MetricSOCP for method='conic'; got {own!r}."
                )
            if self.terms and not issubclass(own, MetricQP):
                raise ValueError("With terms, subproblem must be a subclass of MetricQP.")
        if form := own or form:
            one = np.ones((1, 1))
            conic = {"roots": one[None], "in_sum": one[0], "in_hinges": one}
            extra = conic if issubclass(form, MetricSOCP) else {}
            log.require(form(one[0], one[0], one, **extra))
        return form


def _further(state: State, tol: float, stepper: Stepper) -> Iterator[Step]:
    return stepper.further(state, tol)


def require_room(data: Array, width: int) -> None:
    """Refuse a P whose search directions, with their images, would not fit in memory."""
    n, rank, size = data.shape
    entries, what = MEMORY * (size + n * rank) * width, f"A step for a {size}×{width} map"
    limits.require("kernel_entries", entries, what, "Lower n_components")
