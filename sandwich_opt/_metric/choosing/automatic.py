"""What RLMNN's settings come to on given data. Each function checks ``asked``, or chooses it."""

from functools import partial
from typing import Any

import numpy as np

from ..._modeling.checks import Array, check_choice, check_integer, check_number
from ..._modeling.limits import limits
from ..base import is_word
from ..learning.neighborhood import NeighborhoodObjective
from ..learning.neighbors import ALL_PAIRS, NEIGHBORHOODS, PAIRS, TRIPLETS
from ..recognition.rules import MAX_KERNEL_SAMPLES, RULES
from ..sets.frames import default_subspace_dim
from .preparing import Preparer
from .trials import STRENGTHS

_MODELS = {"triplet": TRIPLETS, "pairwise": PAIRS, "neighborhood": NEIGHBORHOODS}
_TEMPERATURE = 0.4  # of a neighbourhood's softmax, in margins


def model(asked: str, preparer: Preparer, given: bool, paired: bool, hinge_is_set: bool) -> str:
    """Given triplets or pairs choose their own."""
    name = check_choice("model", asked, ("auto", *_MODELS))
    if given and name == "neighborhood":
        raise ValueError("model='neighborhood' learns from labels, not triplets or pairs.")
    if given or name != "auto":
        return "pairwise" if paired else "triplet" if given else name
    few_vectors = len(preparer.sets) <= ALL_PAIRS and max(map(len, preparer.sets)) == 1
    return "neighborhood" if preparer.free and few_vectors and not hinge_is_set else "triplet"


def risk(name: str, margin: float) -> dict[str, Any]:
    """The learner's settings that the model of this ``name`` stands for."""
    margin = check_number("margin", margin, positive=name == "neighborhood")
    found: dict[str, Any] = {"comparison": _MODELS[name], "margin": margin}
    if name == "neighborhood":
        found["objective"] = partial(NeighborhoodObjective, temperature=_TEMPERATURE * margin)
    return found


def subspace_dim(asked: int | None, sets: list[Array], width: int, soft: bool) -> int:
    """A soft projector reaches past this dimension, so it is left more room."""
    room = max(2 * width // 3, min(width, 8)) if soft else width
    rank = default_subspace_dim(sets, room) if asked is None else asked
    why = f" (below n_components = {width}, or all subspaces would coincide)"
    return check_integer("subspace_dim", rank, 1, width - 1, why)


def strengths(asked: float | str, width: int, must_move: bool, penalized: bool) -> list[float]:
    """The candidates for λ. A user's own penalty or objective takes its place."""
    if is_word(asked, "auto"):
        return [0.0] if penalized else [each / width for each in STRENGTHS[must_move:]]
    if asked == np.inf and not must_move:
        return [np.inf]
    return [check_number("strength (if not 'auto')", asked)]


def classifier(asked: str, n: int) -> str:
    rule = check_choice("classifier", asked, ("auto", *RULES))
    if rule == "kernel":
        limits.require("kernel_entries", 4 * n**2, "The kernel rule", "Use classifier='nearest'")
    return rule if rule != "auto" else "kernel" if n <= MAX_KERNEL_SAMPLES else "nearest"
