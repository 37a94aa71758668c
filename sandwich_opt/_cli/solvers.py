"""``sandwich-opt solvers``."""

from argparse import Namespace

from .._compare.recording import specimens
from .._solvers.choice import OWN_SOLVERS, get_solver
from .._solvers.cones import installed
from .report import show


def run(args: Namespace) -> int:
    kinds, solvers = specimens(), {name: get_solver(name) for name in (*OWN_SOLVERS, *installed())}
    takes = {
        name: [kind for kind in kinds if not solver.refusal(kinds[kind])]
        for name, solver in solvers.items()
    }
    if args.json:
        show(takes, as_json=True)
        return 0
    print(" " * 14 + "  ".join(takes))
    for kind in kinds:
        marks = (
            ("yes" if kind in taken else "-").ljust(len(name)) for name, taken in takes.items()
        )
        print(f"{kind:<14}{'  '.join(marks)}".rstrip())
    return 0
