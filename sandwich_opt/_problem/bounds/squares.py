"""Lengths that are compared or minimised, as their squares: t ↦ t·|t| keeps every order."""

from dataclasses import replace

import numpy as np

from ..graph import algebra as al
from ..graph.formula import Formula
from ..graph.kinks import Hinge, Norm
from ..graph.nodes import Add, Concatenate, Constant, Gather, Multiply, Node, Reshape


def signed_square(node: Node) -> Node | None:
    """node·|node|, if the node is a multiple of a length and that is quadratic."""
    if isinstance(node, Constant):
        return Constant(node.data * np.abs(node.data))
    if isinstance(node, Norm) or (isinstance(node, Hinge) and node.low):
        return al.raised(node, 2) if node.args[0].degree == 1 else None
    if getattr(node, "exponent", None) == 0.5:
        return node.args[0] if node.args[0].degree == 2 else None
    if not node.linear or not isinstance(node, Add | Concatenate | Gather | Multiply | Reshape):
        return None
    if isinstance(node, Add):
        return _termwise(node) if len(node.args) == 1 else None
    args = [found for arg in node.args if (found := signed_square(arg))]
    if len(args) < len(node.args):
        return None
    if isinstance(node, Gather):
        return al.gather(args[0], node.index.reshape(node.shape))
    if isinstance(node, Reshape):
        return al.reshape(args[0], node.shape)
    return al.multiply(*args) if isinstance(node, Multiply) else Concatenate(args)


def _termwise(node: Add) -> Node | None:
    args = [found for arg in node.args if (found := signed_square(arg))]
    return al.add(args, [w * abs(w) for w in node.weights]) if len(args) == len(node.args) else None


def _compared(node: Node) -> Node:
    """a + b has the sign of a·|a| + b·|b|."""
    if node.degree <= 2:
        return node
    if isinstance(node, Gather):
        return al.gather(_compared(node.args[0]), node.index.reshape(node.shape))
    if isinstance(node, Reshape):
        return al.reshape(_compared(node.args[0]), node.shape)
    return (isinstance(node, Add) and len(node.args) == 2 and _termwise(node)) or node


def squared(formula: Formula, objective: Node | None) -> Formula:
    """With the conditions that compare two lengths, or a length and a number, in squares."""
    conditions = [replace(c, function=_compared(c.function)) for c in formula.conditions]
    return formula.variant(conditions, objective)
