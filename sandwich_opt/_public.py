"""Every public name. What is not listed here, or in a public submodule, may change."""

from ._compare.checkers import check_loss, check_regularizer, check_solver
from ._compare.compare import compare
from ._compare.corpus import export
from ._compare.recording import record
from ._compare.study import Study
from ._drivers.descent import anneal, irls
from ._drivers.loop import Step, run
from ._metric.learning.subproblems import MetricQP, MetricSDP, MetricSOCP
from ._metric.lmnn import LMNN
from ._metric.recognition.evaluation import Verification, generalization_bound
from ._metric.rlmnn import RLMNN
from ._metric.sets.representations import (
    GradientHistograms,
    ImagePatches,
    SpaceTimePatches,
    Subspaces,
    TimeLagged,
)
from ._modeling.checks import InputError, TooLargeError, UnsupportedError
from ._modeling.forms import HingeQP, OneClassQP, SelectionQP
from ._modeling.limits import limits
from ._modeling.losses import Loss
from ._modeling.result import Result, Solution, Status
from ._modeling.subproblem import Subproblem
from ._modeling.terms import Bound, Constraint, Penalty
from ._problem.atoms import (
    Robust,
    atom,
    det,
    exp,
    expm,
    inv,
    logabsdet,
    nonzeros,
    projector,
    robust,
    select,
    subspace_distances,
    trimmed,
)
from ._problem.problem import Problem
from ._problem.sets.manifolds import Manifold, Orthonormal, Rotation, UnitRows
from ._problem.transforms import fix, linearize, refresh
from ._sandwich.certificates.moments import SandwichMoments, SlabMoments
from ._sandwich.certificates.relaxations import SandwichSDP
from ._sandwich.fitting.subproblems import SandwichQCQP, SandwichQP
from ._sandwich.sandwich import Sandwich
from ._sandwich.slab import Slab
from ._saving.archive import load, save
from ._solvers.base import Solver
from ._solvers.choice import get_solver, solve

__all__ = [
    "LMNN",
    "RLMNN",
    "Bound",
    "Constraint",
    "GradientHistograms",
    "HingeQP",
    "ImagePatches",
    "InputError",
    "Loss",
    "Manifold",
    "MetricQP",
    "MetricSDP",
    "MetricSOCP",
    "OneClassQP",
    "Orthonormal",
    "Penalty",
    "Problem",
    "Result",
    "Robust",
    "Rotation",
    "Sandwich",
    "SandwichMoments",
    "SandwichQCQP",
    "SandwichQP",
    "SandwichSDP",
    "SelectionQP",
    "Slab",
    "SlabMoments",
    "Solution",
    "Solver",
    "SpaceTimePatches",
    "Status",
    "Step",
    "Study",
    "Subproblem",
    "Subspaces",
    "TimeLagged",
    "TooLargeError",
    "UnitRows",
    "UnsupportedError",
    "Verification",
    "anneal",
    "atom",
    "check_loss",
    "check_regularizer",
    "check_solver",
    "compare",
    "det",
    "exp",
    "expm",
    "export",
    "fix",
    "generalization_bound",
    "get_solver",
    "inv",
    "irls",
    "limits",
    "linearize",
    "load",
    "logabsdet",
    "nonzeros",
    "projector",
    "record",
    "refresh",
    "robust",
    "run",
    "save",
    "select",
    "solve",
    "subspace_distances",
    "trimmed",
]
