"""Runs in a second process, so that a hang or an abort costs one row."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from queue import Empty, Queue
from tempfile import TemporaryDirectory
from threading import Thread

import cloudpickle
from cvxpy.lin_ops.lin_utils import ID_COUNTER

from .._modeling.limits import limits
from .._modeling.result import Status
from .runs import Run, warm_up
from .works import Row

_START_SECONDS = 120
_WORKER = "from sandwich_opt._compare.isolation import serve; serve()"


def serve() -> None:
    """The worker: a line to say that it is ready, then one line of JSON for each run."""
    rows = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # solvers print
    # CVXPY tells variables apart by a count, so new ones must follow those that are sent.
    runs, parents_limits, ID_COUNTER.count = cloudpickle.loads(Path(sys.argv[1]).read_bytes())
    for name in limits.__slots__:  # type: ignore[attr-defined]
        setattr(limits, name, getattr(parents_limits, name))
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
        job.write_bytes(cloudpickle.dumps((runs, limits, ID_COUNTER.count)))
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
                    if not (line := lines.get(timeout=patience)).endswith(b"\n"):
                        code = worker.wait()
                        log.seek(0)
                        last = log.read().strip().rsplit("\n", 1)[-1][:200]
                        yield {
                            "status": Status.FAILED,
                            "reason": f"its process died (code {code}) {last}".strip(),
                        }
                        return
                    if index:
                        yield json.loads(line)
            except Empty:
                yield {
                    "status": Status.TIME_LIMIT,
                    "reason": f"stopped after {patience:g} s",
                    "total_time": patience,
                }
            finally:
                worker.kill()
                reader.join(1)


def _forward(stream: Iterator[bytes], lines: Queue[bytes]) -> None:
    for line in stream:
        lines.put(line)
    lines.put(b"")
