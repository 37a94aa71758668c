"""Time, memory and the machine that they were measured on."""

import os
import platform
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from .. import __version__

_LIBRARIES = "cvxpy scs osqp clarabel highspy piqp unopy numpy scipy scikit-learn"


def timed(work: Callable[[], Any]) -> tuple[Any, dict[str, Any]]:
    """The outcome, its seconds, and how far the process's memory rose (on Linux)."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, start = _peak_megabytes(), perf_counter()
    outcome = work()
    return outcome, {"total_time": perf_counter() - start, "peak_mb": _peak_megabytes() - before}


def _peak_megabytes() -> float:
    return float(_entry("/proc/self/status", "VmHWM").removesuffix("kB") or np.nan) / 1024


def _entry(path: str, name: str) -> str:
    with suppress(OSError, IndexError):
        return Path(path).read_text().split(name)[1].splitlines()[0].strip(": \t")
    return ""


def hardware() -> str:
    processor = _entry("/proc/cpuinfo", "model name") or platform.processor() or platform.machine()
    memory = _entry("/proc/meminfo", "MemTotal").removesuffix("kB")
    size = f"{float(memory) / 2**20:.0f} GB" if memory else ""
    return ", ".join(filter(None, [processor, f"{os.cpu_count()} cores", size, platform.system()]))


def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "sandwich-opt": __version__}
    for name in _LIBRARIES.split():
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
