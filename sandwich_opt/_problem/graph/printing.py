"""Expressions as short text and as LaTeX, with data shown by their shapes."""

import re
from typing import Any

import cvxpy as cp
import numpy as np

from .trees import is_a, repeats_a_row

# For each kind of node: how tightly it binds, its text, and its LaTeX.
_FORMS = {
    "Inequality": (0, "{0} <= {1}", r"{0} \le {1}"),
    "Equality": (0, "{0} == {1}", "{0} = {1}"),
    "PSD": (0, "{0} >> 0", r"{0} \succeq 0"),
    "NegExpression": (2, "-{0}", "-{0}"),
    "multiply": (2, "{0} * {1}", r"{0} \circ {1}"),
    "MulExpression": (2, "{0} @ {1}", r"{0}\,{1}"),
    "DivExpression": (3, "{0} / {1}", "{0} / {1}"),
    "transpose": (4, "{0}.T", r"{{{0}}}^\top"),
    "index": (4, "{0}[{key}]", r"{0}[{key}]"),
    "special_index": (4, "{0}[…]", r"{0}[\dots]"),
    "Power": (4, "{0}**{p}", "{{{0}}}^{{{p}}}"),
    "power": (4, "{0}**{p}", "{{{0}}}^{{{p}}}"),
    "abs": (9, "abs({0})", r"\lvert {0}\rvert"),
    "Pnorm": (9, "norm({0}, {p}{axis})", r"\lVert {0}\rVert_{{{p}}}"),
    "Sum": (9, "sum({0}{axis})", r"\sum\left({0}\right)"),
}
_UNSEEN = ("Promote", "broadcast_to", "reshape", "Wrap")
_DEPTH, _TERMS = 7, 6


def show(node: Any, latex: bool = False, depth: int = _DEPTH) -> str:
    return _show(node, latex, depth)[1]


def _show(node: Any, latex: bool, depth: int) -> tuple[int, str]:
    names, dots = [cls.__name__ for cls in type(node).__mro__], r"\dots" if latex else "…"
    if not node.args:
        return 9, _leaf(node, latex)
    if set(names) & set(_UNSEEN) or repeats_a_row(node):
        return _show(node.args[-1], latex, depth)
    depth += "NegExpression" in names  # a sign is never cut off
    if not depth:
        return 9, dots
    count = max(_TERMS, depth - 2)
    parts = [_show(arg, latex, depth - 1) for arg in node.args[:count]]
    if len(node.args) > count:
        parts.append((9, dots))
    axis = "" if latex or getattr(node, "axis", None) is None else f", axis={node.axis}"
    if "AddExpression" in names:
        return 1, " + ".join(text for _, text in parts).replace("+ -", "- ")
    if "PSD" in names and (sides := _sides(node.args[0])):
        first, second = (_show(side, latex, depth - 1)[1] for side in sides)
        return 0, rf"{first} \succeq {second}" if latex else f"{first} >> {second}"
    if latex and "multiply" in names and re.fullmatch(r"[-+.e\d]+", parts[0][1]):
        names = ["MulExpression"]  # 4x, not 4∘x
    for binding, *forms in (_FORMS[name] for name in names if name in _FORMS):
        texts = [f"({text})" if own < binding < 9 else text for own, text in parts]
        power = getattr(node, "p", 0)
        power, key = float(getattr(power, "value", power)), getattr(node, "_orig_key", ())
        return binding, forms[latex].format(*texts, p=f"{power:g}", key=_key(key), axis=axis)
    word = getattr(node, "word", re.sub("Approx|(Perspective)?Atom$", "", names[0]).lower())
    if word == "quad_over_lin" and parts[1][1] == "1":
        word, parts = "sum_squares", parts[:1]
    word = rf"\operatorname{{{escaped(word)}}}" if latex else word
    return 9, f"{word}({', '.join(text for _, text in parts)}{axis})"


def _sides(difference: Any) -> tuple[Any, Any] | None:
    """A and B, since CVXPY keeps ``A >> B`` as A − B."""
    *first, second = difference.args if is_a(difference, "AddExpression") else [difference]
    while is_a(second, *_UNSEEN):
        second = second.args[0]
    if not is_a(second, "NegExpression"):
        return None
    return sum(first[1:], first[0]) if first else cp.Constant(0), second.args[0]


def _key(key: Any) -> str:
    if isinstance(key, tuple):
        return ", ".join(map(_key, key))
    if not isinstance(key, slice):
        return str(key)
    ends = [key.start, key.stop, key.step][: 3 if key.step else 2]
    return ":".join("" if end is None else str(end) for end in ends)


def _leaf(node: Any, latex: bool) -> str:
    name = getattr(node, "_name", None)
    if name or not isinstance(node, cp.Constant):
        name = name or type(node).__name__
        return rf"\mathit{{{escaped(name)}}}" if latex else name
    value = node.value
    if isinstance(value, np.ndarray | np.generic) and value.size and (value == value.flat[0]).all():
        return f"{value.flat[0]:.4g}"
    return "[" + (r"\times " if latex else "×").join(map(str, node.shape)) + "]"


def escaped(text: str) -> str:
    return re.sub(r"([_#%&${}])", r"\\\1", text.replace("\\", ""))
