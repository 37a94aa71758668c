"""SCS takes Ctrl-C for itself while it factorises, and then forgets it. This calls it so that
Python gets the signal instead.
"""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import scs
from cvxpy.reductions.solvers.conic_solvers.scs_conif import SCS, dims_to_solver_dict

#: Entries of the constraint matrix, from which a factorisation is long enough to be interrupted.
LONG_SETUP = 20_000


def call_scs(data: Any, cache: dict[str, Any], verbose: bool, options: dict[str, Any]) -> Any:
    """What CVXPY's ``solve_via_data`` does, with the set-up apart from the iterations."""
    arrays, cones = {k: data[k] for k in "PAbc" if k in data}, dims_to_solver_dict(data["dims"])
    settings = SCS.parse_solver_options(options)
    solver = _keeping_ctrl_c(lambda: scs.SCS(arrays, cones, verbose=verbose, **settings))
    raw = solver.solve(True, *map(cache.get("SCS", {}).get, "xys"))
    if raw["info"]["status_val"] == scs.SOLVED:
        cache["SCS"] = raw
    return raw


def _keeping_ctrl_c(work: Callable[[], Any]) -> Any:
    """Work on another thread, while this one keeps putting Python's handler back."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        return work()
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(work)
        while not wait([job], 0.002).done:
            signal.signal(signal.SIGINT, handler)
    return job.result()
