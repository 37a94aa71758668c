"""Small data and mock solvers that several test files use."""

import signal
import sys
import threading
import traceback
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import sandwich_opt as so

BACKENDS = ["SCS", "OSQP", "CLARABEL"]
WINE = scale(load_wine().data)


def cloud(n=60, size=4, seed=0):
    return np.random.default_rng(seed).standard_normal((n, size)) * np.geomspace(3, 0.5, size)


def lit_sets(per_class=10, size=16, frames=3, seed=0):
    """Planes whose class shows in four weak features, under each set's own glare in four more."""
    rng, y = np.random.default_rng(seed), np.tile(np.arange(4), per_class)
    planes = 0.1 * rng.standard_normal((len(y), 2, size))
    planes[:, :, :4] += np.random.default_rng(99).standard_normal((4, 2, 4))[y]
    planes[:, :, 4:8] += 2.5 * rng.standard_normal((len(y), 2, 4))
    return rng.standard_normal((len(y), frames, 2)) @ planes, y


def objectives(history):
    return np.array([record.objective for record in history])


def never_rises(steps):
    """Of the steps that a callback saw. A history would not do: it keeps the best so far."""
    return len(steps) > 0 and all(b.reset or b.objective <= a.objective for a, b in pairwise(steps))


@dataclass
class Liar(so.Solver):
    """Claims "optimal" for a wrong point, after ``honest`` good answers."""

    honest: int = 0

    def solve(self, subproblem):
        values = so.solve(subproblem).values
        self.honest -= 1
        if self.honest < 0:
            values = {name: 3 - 5 * value[::-1] for name, value in values.items()}
        return so.Solution(values, status=so.Status.OPTIMAL, objective=-1e9)


class Lazy(so.Solver):
    def solve(self, subproblem):
        return so.Solution({v.name(): np.zeros(v.shape) for v in subproblem.declare().variables()})


@contextmanager
def ctrl_c_inside(function, sightings=2):
    """Raise a real SIGINT, once the main thread has been seen so often in that function."""
    main, done = threading.main_thread().ident, threading.Event()

    def watch(seen=0):
        while seen < sightings and not done.wait(0.02):
            frames = traceback.walk_stack(sys._current_frames()[main])
            seen += any(frame.f_code.co_qualname == function for frame, _ in frames)
        if not done.is_set():
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        signal.signal(signal.SIGINT, before)
