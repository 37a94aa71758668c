"""The outer loop: limits, history, callback, progress, and the best point so far."""

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._modeling.checks import check_integer
from .._modeling.deadline import Deadline, OutOfTime
from .._modeling.result import Record, Result, Status


@dataclass(frozen=True, eq=False)
class Step:
    """What a driver yields: a point and its true objective.

    ``phase`` labels the history. ``reset`` says that the objective has just been redefined, so
    that earlier values no longer compare. A step that is not ``feasible`` is shown to the
    callback, but is kept only until a feasible one comes.
    """

    point: Any
    objective: float
    phase: str = ""
    reset: bool = False
    feasible: bool = True

    def _starts_afresh(self, best: "Step") -> bool:
        return self.reset or self.feasible > best.feasible

    def _beats(self, best: "Step") -> bool:
        lower = self.objective <= best.objective or np.isnan(best.objective)
        return self._starts_afresh(best) or (self.feasible == best.feasible and lower)


Steps = Generator[Step, None, Status]


class Follower:
    """Lets one driver run another: iterate over it, then read ``best`` and ``status``."""

    best: Step
    status: Status

    def __init__(self, steps: Steps) -> None:
        self._steps = steps

    def __iter__(self) -> Iterator[Step]:
        while True:
            try:
                step = next(self._steps)
            except StopIteration as end:
                self.status = end.value or Status.CONVERGED
                return
            if not hasattr(self, "best") or step._beats(self.best):
                self.best = step
            yield step


def run(
    steps: Iterable[Step],
    *,
    max_iter: int = 1000,
    time_limit: float | Deadline | None = None,
    callback: Callable[[Step], Any] | None = None,
    progress: bool = False,
) -> Result:
    """Run a driver to its end or to a limit, and return the best point.

    The first step is the start, and ``max_iter`` more may follow. A generator's return value
    is the status; ``CONVERGED`` if it has none. ``callback`` sees every step, and stops the
    run by raising ``StopIteration``. That and Ctrl-C both give ``INTERRUPTED``.
    """
    check_integer("max_iter", max_iter, 0)
    deadline = time_limit if isinstance(time_limit, Deadline) else Deadline(time_limit)
    start, iterator = perf_counter(), iter(steps)
    best = next(iterator, None)
    if best is None:
        raise ValueError("steps is empty: a driver must yield its starting point.")
    histories: list[list[Record]] = [[]]
    step, iteration, bar = best, 0, _progress_bar() if progress else None
    notes: tuple[str, ...] = ()
    try:
        while True:
            if step._starts_afresh(best) and histories[-1]:
                histories.append([])
            if step._beats(best):
                best = step
            elapsed = perf_counter() - start
            histories[-1].append(Record(iteration, float(best.objective), elapsed, step.phase))
            if bar is not None:
                bar.set_postfix_str(f"{step.phase} {best.objective:.6g}", refresh=False)
                bar.update()
            if callback is not None:
                callback(step)
            if iteration >= max_iter or not deadline.before():
                status = Status.MAX_ITER if iteration >= max_iter else Status.TIME_LIMIT
                break
            try:
                step, iteration = next(iterator), iteration + 1
            except StopIteration as end:
                status = end.value or Status.CONVERGED
                break
    except StopIteration:
        status = Status.INTERRUPTED
    except OutOfTime:  # inside a step
        status = Status.TIME_LIMIT
    except KeyboardInterrupt:
        status, notes = Status.INTERRUPTED, (CTRL_C,)
    finally:
        if bar is not None:
            bar.close()
    *earlier, history = (tuple(each) for each in histories if each)
    return Result(
        best.point,
        status,
        float(best.objective),
        history,
        tuple(earlier),
        total_time=perf_counter() - start,
        notes=notes,
    )


CTRL_C = "stopped by Ctrl-C"


def interrupt(steps: Steps) -> Steps:
    """Pass on a Ctrl-C that came before the run, once there is a starting point to keep."""
    yield next(steps)
    raise KeyboardInterrupt


def _progress_bar() -> Any:
    from tqdm import tqdm

    return tqdm(unit=" steps", leave=False)


def announce(result: Result) -> None:
    """End a fit whose model is stored: pass Ctrl-C on, and warn of an unfinished run."""
    if CTRL_C in result.notes:
        raise KeyboardInterrupt
    if not result.status.ok:
        text = "; ".join(
            [f"The fit ended {result.status}, and keeps its best point", *result.notes]
        )
        warnings.warn(f"{text}.", ConvergenceWarning, stacklevel=3)
