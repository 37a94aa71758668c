"""What a method is, and how a loop that moves the variables' values is made one."""

from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, fields, replace
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.checks import TooLargeError, UnsupportedError, check_integer, check_number
from ..._modeling.deadline import OutOfTime
from ..._modeling.result import Status
from ..graph.formula import Formula, Point, Written
from ..graph.printing import show
from ..judge.examination import FEASIBLE
from ..transforms import smoothed
from .run import Iterate, Iterates, Run
from .solve import Solve, StepError

#: A part of the formula, how many are like it, what is done with it, and why.
Treatment = tuple[Any, int, str, str]

_PATIENCE = 10  # steps that gain nothing, after which a loop is stuck
_RISING = 150  # the same at an infeasible point, where a penalty may still be rising
_ASKING = 8  # idle steps between two questions to the judge


class MethodError(RuntimeError):
    """A method raised an exception, or broke the protocol."""


@dataclass(frozen=True, repr=False)
class Method:
    """Base of every method: a frozen value that holds its own constants, and prints as code.

    A subclass writes ``__call__(problem, solve)``, a generator that moves the variables' values
    and yields after each step.
    """

    def __call__(self, problem: Any, solve: Solve) -> Iterator[str | None]:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(problem, solve).")

    def refusal(self, problem: Any) -> str | None:
        """Why this method cannot take the problem, or None if it can."""
        return None

    def describe(self) -> str:
        """What it does, for ``Problem.explain``."""
        return (self.__doc__ or "").strip().split("\n")[0]

    def __post_init__(self) -> None:
        is_ours = type(self).__module__.startswith(__package__)
        for each in fields(self) if is_ours else ():
            if each.type is float:
                check_number(each.name, getattr(self, each.name), 0)
            elif each.type is int:
                check_integer(each.name, getattr(self, each.name), 1)

    def __init_subclass__(cls) -> None:
        if "__repr__" not in vars(cls):  # or ``dataclass`` would list every constant
            cls.__repr__ = Method.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        parts = []
        for each in fields(self):
            value = getattr(self, each.name)
            if each.default is MISSING:
                parts.append(_as_code(value))
            elif value is not each.default and (each.default is None or value != each.default):
                parts.append(f"{each.name}={_as_code(value)}")
        return f"{type(self).__name__}({', '.join(parts)})"

    # What the toolkit asks of a method. Those that work on the compiled formula have their own.

    def treatments(self, run: Run, point: Point) -> Iterator[Treatment]:
        return iter(())

    def resumed(self) -> "Method | None":
        """The method that goes on from a lower point beside a saddle, if any does."""
        return None

    def subproblem(self, run: Run, point: Point) -> cp.Problem | None:
        """The first convex problem that it poses."""
        solve = Solve(run, is_preview=True)
        try:
            next(self._loop(run, point, solve), None)
        except StepError as posed:
            return posed.step
        return None

    def _loop(self, run: Run, point: Point, solve: Solve) -> Iterator[Any]:
        formula = point.formula
        for variable, value in formula.variables.unpack(point.x).items():
            variable.save_value(value)
        objective, *constraints = smoothed([run.objective, *run.constraints], point)
        pinned = np.flatnonzero((formula.lower == formula.upper) & bool(run.written.counted))
        if len(pinned):
            constraints.append(formula.variables.expression()[pinned] == formula.lower[pinned])
        try:
            loop = self(cp.Problem(objective, constraints), solve)
            if not isinstance(loop, Iterator):
                raise TypeError("it must be a generator function, which yields after each step")
            yield from loop
        except (StepError, OutOfTime, MethodError):
            raise
        except (UnsupportedError, TooLargeError) as error:
            raise type(error)(f"In the method {self!r}: {error}") from error
        except Exception as error:
            raise MethodError(
                f"The method {self!r} raised {type(error).__name__}: {error}"
            ) from error

    def _reached(self, run: Run, point: Point, phase: Any) -> Iterate:
        """The iterate at the variables' values."""
        if not isinstance(phase, str | None):
            raise MethodError(
                f"The method {self!r} yielded a {type(phase).__name__}. A method moves the "
                "variables' values, and yields nothing or the name of its phase."
            )
        values = {variable: variable.value for variable in run.written.variables}
        for variable, value in values.items():
            if np.shape(value) != variable.shape or value is None or not np.isfinite(value).all():
                raise MethodError(
                    f"The method {self!r} left {show(variable)} with no finite value."
                )
        x = point.formula.variables.pack(values)
        return run.iterate(point.moved(x), phase or "descent", max(run.feasible, FEASIBLE))

    def steps(self, run: Run, point: Point) -> Iterates:
        """It settles when it hardly moves, and ends when it then gains nothing more."""
        idle, fruitless, least = 0, 0, np.inf
        try:
            for phase in self._loop(run, point, Solve(run)):
                before, iterate = point, self._reached(run, point, phase)
                point, small = iterate.point, run.tol * abs(iterate.point.objective)
                assert iterate.scaling
                is_still = (
                    np.abs((point.x - before.x) / iterate.scaling.units).max() <= 10 * run.tol
                )
                is_level = iterate.is_feasible and abs(point.objective - before.objective) <= small
                idle = idle + 1 if is_still or is_level else 0
                has_gained = point.objective < least - small / 1000 and not is_still
                fruitless = 0 if has_gained else fruitless + 1
                least = min(least, point.objective) if idle else np.inf
                yield replace(iterate, is_settled=iterate.is_feasible and idle % _ASKING == 1)
                if min(idle, fruitless) >= (_PATIENCE if iterate.is_feasible else _RISING):
                    break
        except StepError as error:
            return error.status if error.status in (Status.MAX_ITER, Status.TIME_LIMIT) else None
        return None


@dataclass(frozen=True, repr=False)
class Compiled(Method):
    """A method that works on the compiled formula, and so has its own ``steps``."""

    def __call__(self, problem: Any, solve: Solve) -> Iterator[None]:
        while True:
            solve(problem, method=self)
            yield None

    def resumed(self) -> Method | None:
        return self

    def subproblem(self, run: Run, point: Point) -> cp.Problem | None:
        return None


@dataclass(frozen=True, repr=False)
class Wrapper(Compiled):
    """A method that runs another on changed formulas."""

    method: Any

    def refusal(self, problem: Any) -> str | None:
        return self.method.refusal(problem)

    def describe(self) -> str:
        return f"{super().describe()} {self.method.describe()}"

    def treatments(self, run: Run, point: Point) -> Iterator[Treatment]:
        yield from self.method.treatments(run, point)

    def resumed(self) -> Method | None:
        return self.method.resumed() and self

    def subproblem(self, run: Run, point: Point) -> cp.Problem | None:
        return self.method.subproblem(run, point)


@dataclass(frozen=True)
class Function(Method):
    """A user's generator function."""

    function: Callable[..., Any]

    def __call__(self, problem: Any, solve: Solve) -> Iterator[str | None]:
        return self.function(problem, solve)  # type: ignore[no-any-return]

    def describe(self) -> str:
        summary = (getattr(self.function, "__doc__", None) or "").strip().split("\n")[0]
        return summary or "It is your own loop."

    def __repr__(self) -> str:
        return _as_code(self.function)


def formula_of(problem: Any) -> Formula:
    if isinstance(problem, Run):
        return problem.formula
    written = Written(problem.objective, problem.constraints)
    return Formula(written, getattr(problem, "real_powers", None))


def _as_code(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_code, value))}]"
    if isinstance(value, cp.Variable):
        return str(value.name())
    return getattr(value, "__name__", None) or repr(value)
