"""``sandwich-opt solvers``."""

from argparse import Namespace

from .._compare.recording import specimens
from .._solvers.choice import OWN_SOLVERS, get_solver
from .._solvers.cones import installed
from .report import print_columns, show


def run(args: Namespace) -> int:
    kinds, solvers = specimens(), {name: get_solver(name) for name in (*OWN_SOLVERS, *installed())}
    takes = {
        name: [kind for kind in kinds if not solver.refusal(kinds[kind])]
        for name, solver in solvers.items()
    }
    if args.json:
        show(takes, as_json=True)
    else:
        rows = [[kind, *("yes" if kind in takes[s] else "-" for s in takes)] for kind in kinds]
        print_columns([["", *takes], *rows])
    return 0
