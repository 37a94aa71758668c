"""The methods of ``Problem.solve``: frozen values that print as code, and that compose."""

from ._problem.methods.alternating import Alternating
from ._problem.methods.base import Method, MethodError
from ._problem.methods.ccp import CCP
from ._problem.methods.combinators import Anneal, Squared, Then
from ._problem.methods.convex import NLP, Convex
from ._problem.methods.irls import IRLS
from ._problem.methods.lagrangian.method import AugmentedLagrangian
from ._problem.methods.projection import VariableProjection
from ._problem.methods.proximal import ProximalGradient
from ._problem.methods.pursuit import Pursuit
from ._problem.methods.sqp.method import SQP

__all__ = [
    "CCP",
    "IRLS",
    "NLP",
    "SQP",
    "Alternating",
    "Anneal",
    "AugmentedLagrangian",
    "Convex",
    "Method",
    "MethodError",
    "ProximalGradient",
    "Pursuit",
    "Squared",
    "Then",
    "VariableProjection",
]
