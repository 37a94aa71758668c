"""What the benchmarks share: their arguments, and Markdown tables."""

import argparse
import warnings
from pathlib import Path
from time import process_time

import numpy as np
from threadpoolctl import threadpool_limits

RACE = "Work", "Peer", "Ours (s)", "Peer (s)", "Times faster", "Objective, ours / peer"


def arguments(description, parts, needs_data=True):
    """Parse ``--data`` and the parts to run, and settle the threads for every contestant."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    parser.add_argument("--data", type=Path, required=needs_data, help="folder of the data sets")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    args.parts = args.parts or list(parts)
    threadpool_limits(args.threads)
    warnings.simplefilter("ignore")
    return args


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def percent(values):
    spread = f" ± {100 * np.std(values):.1f}" if len(values) > 1 else ""
    return f"{100 * np.mean(values):.1f}{spread}"


def timed(work):
    """The outcome, and the least processor time of three runs, or of one if it is long."""
    times = []
    while len(times) < 3 and sum(times) < 10:
        start, outcome = process_time(), work()
        times.append(process_time() - start)
    return outcome, min(times)


def race(work, peer, ours, theirs):
    (mine, fast), (other, slow) = timed(ours), timed(theirs)
    row(work, peer, f"{fast:.3g}", f"{slow:.3g}", f"{slow / fast:.3g}", f"{mine:.6g} / {other:.6g}")
