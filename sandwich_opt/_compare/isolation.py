"""Runs in a second process, so that a hang or an abort costs one row."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from queue import Empty, Queue
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import cloudpickle
from cvxpy.lin_ops.lin_utils import ID_COUNTER

from .._modeling.limits import limits
from .._modeling.result import Status
from .fingerprint import is_users
from .runs import Run, warm_up
from .works import Row

_START_SECONDS = 120
_WORKER = "from sandwich_opt._compare.isolation import serve; serve()"


def packed(runs: list[Run]) -> bytes:
    """A user's method goes by value. Imported afresh, it would move other variables than ours."""
    names = {name for run in runs for name in _users_modules(run.method)}
    names -= cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names if name in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps((runs, limits, ID_COUNTER.count)))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _users_modules(method: Any) -> Iterator[str]:
    code = getattr(method, "func", method)  # of a partial
    if callable(code) and is_users(code):
        yield code.__module__
    for part in vars(method).values() if is_dataclass(method) else ():
        yield from _users_modules(part)


def unpacked(job: bytes) -> list[Run]:
    runs, parents_limits, count = cloudpickle.loads(job)
    # CVXPY tells variables apart by a count, so new ones must follow those that are sent.
    ID_COUNTER.count = max(ID_COUNTER.count, count)
    for name in limits.__slots__:  # type: ignore[attr-defined]
        setattr(limits, name, getattr(parents_limits, name))
    return list(runs)


def serve() -> None:
    """The worker: a line to say that it is ready, then one line of JSON for each run."""
    rows = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # solvers print
    runs = unpacked(Path(sys.argv[1]).read_bytes())
    warm_up(runs)
    rows.write("{}\n")
    for run in runs:
        rows.write(json.dumps(run.measure(), default=float) + "\n")


def isolated(runs: list[Run], timeout: float) -> Iterator[Row]:
    """The row of each run, in order. A worker that is lost is replaced for the rest."""
    while runs:
        for row in _until_lost(runs, timeout):
            yield runs[0].names | row | {"key": runs[0].key}
            runs = runs[1:]


def _until_lost(runs: list[Run], timeout: float) -> Iterator[Row]:
    with TemporaryDirectory() as folder, Path(folder, "log").open("w+", errors="replace") as log:
        job = Path(folder, "job")
        job.write_bytes(packed(runs))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        command = [sys.executable, "-c", _WORKER, str(job)]
        lines: Queue[bytes] = Queue()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as worker:
            reader = Thread(target=_forward, args=(worker.stdout, lines), daemon=True)
            reader.start()
            try:
                for index, patience in enumerate([_START_SECONDS] + [timeout] * len(runs)):
                    line = lines.get(timeout=patience)
                    if not line.endswith(b"\n"):
                        code = worker.wait()
                        log.seek(0)
                        last = log.read().strip().rsplit("\n", 1)[-1][:200]
                        reason = f"its process died (code {code}) {last}".strip()
                        yield {"status": Status.FAILED, "reason": reason}
                        return
                    if index:
                        yield json.loads(line)
            except Empty:
                reason = f"stopped after {patience:g} s"
                yield {"status": Status.TIME_LIMIT, "reason": reason, "total_time": patience}
            finally:
                worker.kill()
                reader.join(1)


def _forward(stream: Iterator[bytes], lines: Queue[bytes]) -> None:
    for line in stream:
        lines.put(line)
    lines.put(b"")
