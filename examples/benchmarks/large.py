"""The sandwich on data that are too large to hold densely in one process. For Linux."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
from common import arguments, header, row

import sandwich_opt as so

CAPPED_FIT = """
import resource, sys
import numpy as np
from sandwich_opt import Sandwich
Sandwich(5).fit(np.load(sys.argv[1], mmap_mode="r")[:20_000])  # loads every library
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 200 * 10**6,) * 2)
print(Sandwich(5).fit(np.load(sys.argv[1], mmap_mode="r")).thickness_)
"""

SPARSE_FIT = """
import sys, time
import numpy as np
from scipy import sparse
from sandwich_opt import Sandwich
X = sparse.random_array((100_000, 20_000), density=1e-3, random_state=np.random.default_rng(0))
began, model = time.process_time(), Sandwich(5, nu=float(sys.argv[1])).fit(X)
seconds, _ = time.process_time() - began, (model.transform(X), model.predict(X))
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000
print(f"{model.thickness_:.5g} {model.gap_:.1%} {model.result_.status} {seconds:.0f} {peak:.0f}")
"""


def python(*words):
    return subprocess.check_output([sys.executable, "-c", *words], text=True)


def read_rows(path, first):
    return np.array(np.load(path, mmap_mode="r")[first : first + 10**5])


def cluster():
    import dask.array as da
    from dask import delayed
    from distributed import Client, comm

    header("2·10⁶×50 (800 MB), k = 5", "Thickness", "Bytes received, as a share of the data")
    X = np.random.default_rng(0).normal(size=(2 * 10**6, 50)) * np.geomspace(3, 0.3, 50)
    row("In memory", f"{so.Sandwich(5).fit(X).thickness_:.8g}", "")
    with TemporaryDirectory() as folder:
        np.save(path := Path(folder, "X.npy"), X)
        capped = float(python(CAPPED_FIT, path))
        row("A memory map, with allocations capped at 200 MB", f"{capped:.8g}", "")
        parts = [delayed(read_rows)(path, first) for first in range(0, len(X), 10**5)]
        lazy = da.vstack([da.from_delayed(each, (10**5, 50), float) for each in parts])
        with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
            doomed = [min(client.nthreads())]

            def crash(step):
                if step.phase == "pass" and doomed:
                    client.run(os._exit, 1, workers=[doomed.pop()], on_error="ignore")

            for name, callback in ("Dask, two worker processes", None), ("One is killed", crash):
                # Every message to this process, which also holds the scheduler.
                with mock.patch.object(comm.tcp, "from_frames", wraps=comm.tcp.from_frames) as spy:
                    thickness = so.Sandwich(5, callback=callback).fit(lazy).thickness_
                size = sum(len(frame) for call in spy.call_args_list for frame in call.args[0])
                row(name, f"{thickness:.8g}", f"{size / X.nbytes:.2%}")


def sparse():
    header("100,000×20,000 at 0.1%, k = 5", "Thickness", "Gap", "Status", "Seconds", "Peak MB")
    for nu in ("0", "0.05"):
        row(f"nu = {nu}", *python(SPARSE_FIT, nu).split())


if __name__ == "__main__":
    parts = {"cluster": cluster, "sparse": sparse}
    for name in arguments(__doc__, parts, needs_data=False).parts:
        parts[name]()
