"""CVXPY's rules of convexity, without its test of a matrix, which is slow and fails near zero."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from cvxpy.atoms.affine.wraps import nsd_wrap, psd_wrap
from scipy import sparse

from ..._modeling.linalg import is_definite
from .nodes import walk
from .trees import is_a

_NOISE = 1e-9  # an eigenvalue this far below zero, beside the diagonal, is a Gram matrix's


def is_dcp(roots: Sequence[Any]) -> bool:
    """Whether these objectives and constraints are DCP. It stops at the first part that is not."""
    twins: dict[int, Any] = {}
    for node in walk(roots):
        args = [twins[id(arg)] for arg in node.args]
        if is_a(node, "QuadForm") and not (args[1].variables() or args[1].parameters()):
            if is_semidefinite(args[1].value):
                args[1] = psd_wrap(args[1])
            elif is_semidefinite(-args[1].value):
                args[1] = nsd_wrap(args[1])
            else:
                return False
        is_same = all(twin is arg for twin, arg in zip(args, node.args, strict=True))
        twins[id(node)] = node if is_same else node.copy(args)
        if not twins[id(node)].is_dcp():
            return False
    return True


def is_semidefinite(matrix: Any) -> bool:
    """By the pivots of an LDLᵀ factorisation, dense or sparse."""
    diagonal = matrix.diagonal().real
    shift = sparse.diags_array(np.where(diagonal, _NOISE * diagonal, 1))
    if (diagonal < 0).any() or abs(matrix[diagonal == 0]).sum():
        return False
    if sparse.issparse(matrix):
        return is_definite(matrix + shift)
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix + shift)).all())
    except np.linalg.LinAlgError:
        return False
