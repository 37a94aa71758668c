"""The table of atoms: how each of CVXPY's is made of nodes, and what its domain is.

An atom that is not here is refused. A value is a tuple: its real part, and any imaginary one.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import cvxpy as cp
import numpy as np

from ..._modeling.linalg import dense
from . import algebra as al
from .adjoints import require_room
from .kinks import Hinge, Kink, Largest, Norm, Singular, Spectral
from .matrices import TraceFunction, each_symmetric
from .nodes import Concatenate, Constant, Node, RunningSum, walk
from .smooth import FUNCTIONS, Cone, Elementwise, LogSumExp, Product, power
from .trees import lineage, repeats_a_row

Value = tuple[Node, ...]
Rule = Callable[[Any], Any]  # from a ``Call`` to a value, or to its one real part

TABLE: dict[str, Rule] = {}


def rule_for(expression: Any) -> Rule | None:
    if hasattr(expression, "likeness"):
        return lambda call: call.atom.node(call.real(0))
    return next((TABLE[name] for name in lineage(type(expression)) if name in TABLE), None)  # type: ignore[arg-type]


def _defines(*names: str) -> Callable[[Rule], Rule]:
    def entered(rule: Rule) -> Rule:
        TABLE.update(dict.fromkeys(names, rule))
        return rule

    return entered


def _each(value: Value, linear: Callable[[Node], Node]) -> Value:
    return tuple(map(linear, value))


def _bilinear(product: Callable[[Node, Node], Node], left: Value, right: Value) -> Value:
    """(a + ib)(c + id) = ac − bd + i(ad + bc)."""
    if len(left) == 1 or len(right) == 1:
        return tuple(product(a, c) for a in left for c in right)
    (a, b), (c, d) = left, right
    return al.subtract(product(a, c), product(b, d)), al.add([product(a, d), product(b, c)])


def _conjugate(value: Value) -> Value:
    return value[0], *(al.scale(part, -1) for part in value[1:])


def _modulus(value: Value) -> Node:
    return al.absolute(value[0]) if len(value) == 1 else Norm(al.stack(value))


def _squared_modulus(value: Value) -> Node:
    return al.add([al.raised(part, 2) for part in value])


def embedded(value: Value) -> Node:
    """[[A, −B], [B, A]], which acts on real and imaginary parts as A + iB does."""
    if len(value) == 1:
        return value[0]
    joined = al.stack([*value, al.scale(value[1], -1)])
    real, imag, negated = np.moveaxis(al.places(joined.shape), -1, 0)
    return al.gather(joined, np.block([[real, negated], [imag, real]]))


def _apply(name: str, node: Node) -> Node:
    function = FUNCTIONS[name]
    if isinstance(node, Constant):
        return Constant(function.value(node.data))
    return Elementwise(function, node)


# Linear atoms


@_defines("AddExpression")
def _add(call: Any) -> Value:
    parts = [
        _each(value, lambda node, count=count: call.aligned(call.summed(node, count)))  # type: ignore[misc]
        for value, count, _ in call.by_kind()
    ]
    return tuple(al.add([p[i] for p in parts if i < len(p)]) for i in range(max(map(len, parts))))


@_defines("Promote", "broadcast_to")
def _spread(call: Any) -> Value:
    return call.thin(-1)


@_defines("reshape", "transpose", "Wrap", "diag_vec", "diag_mat", "upper_tri")
@_defines("Hstack", "Vstack", "Concatenate")
def _copies(call: Any) -> Value:
    """Each entry is a copy of an argument's, or 0. CVXPY says which, given numbered entries."""
    kinds, end = list(call.by_kind(whole=True)), 1
    numbers: list[Any] = [None] * len(call.atom.args)
    strides = numbers.copy()
    for value, count, positions in kinds:
        size = value[0].size // count // call.count
        for j, position in enumerate(positions):
            numbers[position] = end + j * size + al.places(value[0].shape[1:]).astype(float)
            strides[position] = np.full(value[0].shape[1:], float(count * size))
        end += value[0].size
    index = np.asarray(dense(call.atom.numeric(numbers)), dtype=int).reshape(1, -1)
    if call.count > 1:
        steps = np.asarray(dense(call.atom.numeric(strides)), dtype=int).ravel()
        index = index + np.arange(call.count)[:, None] * steps
    index, found = index.reshape(call.shape), []
    for i in range(max(len(value) for value, *_ in kinds)):
        parts = [v[i] if i < len(v) else Constant(np.zeros(v[0].shape)) for v, *_ in kinds]
        if len(parts) == 1 and index.all():
            found.append(al.gather(parts[0], index - 1))
        else:
            found.append(al.gather(Concatenate([Constant(np.zeros(1)), *parts]), index))
    return tuple(found)


@_defines("index", "special_index")
def _index(call: Any) -> Value:
    args = list(dict.fromkeys(term.args[0] for term in call.terms))
    value = call.compiler.whole(args)
    numbers = dict(zip(args, al.places(value[0].shape), strict=True))
    picked = [numbers[term.args[0]][term.expression.get_data()[-1]] for term in call.terms]
    return _each(value, lambda part: al.gather(part, np.reshape(picked, call.shape)))


TABLE["NegExpression"] = lambda call: _each(call.thin(0), lambda part: al.scale(part, -1))
TABLE["real"] = lambda call: call.thin(0)[0]
TABLE["imag"] = lambda call: (*call.thin(0), al.scale(call.thin(0)[0], 0))[1]
TABLE["conj"] = lambda call: _conjugate(call.thin(0))
TABLE["Sum"] = lambda call: _each(call.whole(0), lambda part: al.total(part, call.axes))
TABLE["one_minus_pos"] = lambda call: al.subtract(al.scalar(1, call.real(0)), call.real(0))


@_defines("Trace")
def _trace(call: Any) -> Value:
    diagonal = np.diagonal(al.places(call.whole(0)[0].shape), axis1=-2, axis2=-1)
    diagonals = _each(call.whole(0), lambda part: al.gather(part, diagonal))
    return _each(diagonals, lambda part: al.total(part, [diagonal.ndim - 1]))


def _running(call: Any, node: Node, along: Callable[[Node], Node]) -> Node:
    """Apply a map of rows to rows along the atom's axis."""
    order = al.last(Constant(al.places(node.shape)), call.axes).data  # type: ignore[attr-defined]
    rows = along(al.gather(node, order.reshape(-1, order.shape[-1])))
    return al.gather(rows, np.argsort(order.ravel()).reshape(call.shape))


def _prefixes(rows: Node, filler: float | None) -> Node:
    """Entry (r, i, j) is the row's entry j if j ≤ i, and else the ``filler``, or its entry i."""
    require_room(rows.size * rows.shape[1])
    index, steps = al.places(rows.shape), np.arange(rows.shape[1])
    if filler is None:
        return al.gather(rows, index[:, np.minimum.outer(steps, steps)])
    joined = Concatenate([rows, Constant(np.full(1, filler))])
    return al.gather(joined, np.where(steps <= steps[:, None], index[:, None], rows.size))


TABLE["cumsum"] = lambda c: _each(c.whole(0), lambda part: _running(c, part, RunningSum))
TABLE["cumprod"] = lambda c: _running(c, c.real(0), lambda rows: Product(_prefixes(rows, 1.0)))
TABLE["cummax"] = lambda c: _running(c, c.real(0), lambda rows: Largest(_prefixes(rows, None)))

# Products


@_defines("multiply")
def _multiply(call: Any) -> Value:
    for i in (0, 1):
        mask = call.sparse(i)
        if mask is not None and mask.nnz and mask.shape == call.shape[1:] and call.count == 1:
            mask = mask.tocoo()
            index = np.ravel_multi_index(mask.coords, mask.shape)
            return _each(call.whole(1 - i), lambda part: al.masked(index, mask.data, part))  # noqa: B023
    return _bilinear(al.multiply, call.thin(0), call.thin(1))


@_defines("DivExpression")
def _divide(call: Any) -> Value:
    top, bottom = call.thin(0), call.thin(1)
    if len(bottom) == 2:
        top, bottom = _bilinear(al.multiply, top, _conjugate(bottom)), (_squared_modulus(bottom),)
    return _bilinear(al.multiply, top, (al.raised(bottom[0], -1),))


@_defines("MulExpression")
def _matmul(call: Any) -> Value:
    left, right = (arg.shape for arg in call.atom.args)
    if repeats_a_row(call.atom):
        return call.thin(1)
    if not (left and right):
        return _multiply(call)
    left, right = (1, *left) if len(left) == 1 else left, (*right, 1) if len(right) == 1 else right
    stack = call.count, *np.broadcast_shapes(left[:-2], right[:-2])

    def stacked(index: int, shape: tuple[int, ...]) -> Value:
        def one(node: Node) -> Node:
            if node.size > shape[-2] * shape[-1]:
                lead = node.shape[0], *[1] * (len(stack) + 1 - len(shape))
                node = al.broadcast(al.reshape(node, (*lead, *shape)), (*stack, *shape[-2:]))
            return al.reshape(node, (node.size // shape[-2] // shape[-1], *shape[-2:]))

        return _each(call.whole(index), one)

    if (matrix := call.sparse(0)) is not None:
        return _each(stacked(1, right), lambda part: al.sparse_matmul(matrix, part))
    if (matrix := call.sparse(1)) is not None:
        flipped = _each(stacked(0, left), al.transposed)
        return _each(flipped, lambda part: al.transposed(al.sparse_matmul(matrix.T, part)))
    return _bilinear(al.matmul, stacked(0, left), stacked(1, right))


def _picked(node: Node, index: Any) -> Node:
    """The same entries of each term. An index of −1 gives 0."""
    starts = np.arange(node.shape[0]) * (node.size // node.shape[0])
    each = np.add.outer(starts, index)
    if index.min() >= 0:
        return al.gather(node, each)
    padded = Concatenate([node, Constant(np.zeros(1))])
    return al.gather(padded, np.where(index < 0, node.size, each))


@_defines("kron")
def _kron(call: Any) -> Value:
    first, second = (al.places(arg.shape) for arg in call.atom.args)
    left = _each(call.whole(0), lambda part: _picked(part, np.kron(first, 0 * second + 1)))
    right = _each(call.whole(1), lambda part: _picked(part, np.kron(0 * first + 1, second)))
    return _bilinear(al.multiply, left, right)


@_defines("conv", "convolve")
def _convolve(call: Any) -> Value:
    short, long = sorted((0, 1), key=lambda i: call.atom.args[i].size)
    taps, length = np.arange(call.atom.args[short].size), call.atom.args[long].size
    require_room(call.atom.size * len(taps))
    lags = np.arange(call.atom.size)[:, None] - taps
    lags = np.where((lags >= 0) & (lags < length), lags, -1)
    left = _each(call.whole(short), lambda part: _picked(part, taps[None]))
    terms = _bilinear(al.multiply, left, _each(call.whole(long), lambda part: _picked(part, lags)))
    return _each(terms, lambda part: al.total(part, (2,)))


def _columns(value: Value, height: int) -> Value:
    return _each(value, lambda n: al.reshape(n, (n.shape[0], height, prod(n.shape[1:]) // height)))


def _real_inner(left: Value, right: Value) -> Node:
    return al.total(al.add([al.multiply(a, b) for a, b in zip(left, right, strict=False)]), (1, 2))


@_defines("QuadForm")
def _quad_form(call: Any) -> Node:
    order = call.atom.args[0].size
    u = _columns(call.whole(0), order)
    if (matrix := call.sparse(1)) is not None:
        return _real_inner(u, _each(u, lambda part: al.sparse_matmul(matrix, part)))
    return _real_inner(u, _bilinear(al.matmul, _columns(call.whole(1), order), u))


@_defines("MatrixFrac")
def _matrix_frac(call: Any) -> Node:
    order, matrix = call.atom.args[1].shape[0], call.whole(1)
    u = _columns(call.whole(0), order)
    if len(u) + len(matrix) > 2:  # uᴴP⁻¹u in the real embedding counts every column twice
        u, matrix = ((*each, al.scale(each[0], 0))[:2] for each in (u, matrix))
    square = embedded(matrix)
    call.requires_definite(square)
    inverse = al.inverse(square, definite=square.degree > 0)
    found = _real_inner((embedded(u),), (al.matmul(inverse, embedded(u)),))
    return al.scale(found, 1 / len(u))


@_defines("quad_over_lin")
def _quad_over_lin(call: Any) -> Node:
    total = al.total(_squared_modulus(call.whole(0)), call.axes)
    divisor = call.real(1)
    call.requires(divisor)
    divisor = al.reshape(divisor, (divisor.shape[0], *[1] * (len(total.shape) - 1)))
    return al.multiply(total, al.raised(divisor, -1, signed=False))


TABLE["Prod"] = lambda call: Product(al.last(call.real(0), call.axes))

# Smooth functions

_DOMAINS = {  # CVXPY's
    "log": (0, None),
    "log1p": (-1, None),
    "entr": (0, None),
    "atanh": (-1, 1),
    "tan": (-np.pi / 2, np.pi / 2),
}


def _elementwise(name: str) -> Rule:
    def rule(call: Any) -> Node:
        u = call.real(0, thin=True)
        low, high = _DOMAINS.get(name, (None, None))
        for edge, side in ((low, 1.0), (high, -1.0)):
            if edge is not None:
                call.requires(al.add([u, al.scalar(edge, u)], [side, -side]))
        return _apply(name, u)

    return rule


TABLE.update({name: _elementwise(name) for name in FUNCTIONS})


@_defines("Power")
def _power(call: Any) -> Node:
    u, p = call.real(0, thin=True), float(call.atom.p.value)
    signed = p in (0, 1) or (p > 1 and not np.log2(p) % 1)
    if not (signed or p % 1 or u.nonneg or p == -1):  # inv_pos(u) is u**-1, and keeps its domain
        signed = call.whole_power(u)
    if not signed:
        call.requires(u, is_open=p < 2)
    return al.raised(u, p, signed)


def _huber_of(u: Node, atom: Any) -> Node:
    if (width := float(np.ravel(atom.M.value)[0])) == np.inf:
        return al.raised(u, 2)
    return al.scale(_apply("huber", al.scale(u, 1 / (width or 1))), width**2)


@_defines("huber", "HuberAtom")
def _huber(call: Any) -> Node:
    u = call.thin(0)
    return _huber_of(_modulus(u) if len(u) > 1 else u[0], call.atom)


@_defines("HuberPerspectiveAtom")
def _huber_perspective(call: Any) -> Node:
    """t·huber(u/t)."""
    u, t = call.real(0, thin=True), call.real(1, thin=True)
    call.requires(t)
    return al.multiply(t, _huber_of(al.multiply(u, al.raised(t, -1, False)), call.atom))


@_defines("xexp")
def _xexp(call: Any) -> Node:
    u = call.real(0, thin=True)
    call.requires(u, is_open=False)
    return al.multiply(u, _apply("exp", u))


@_defines("rel_entr")
def _rel_entr(call: Any) -> Node:
    call.requires(call.real(0, thin=True))
    call.requires(call.real(1, thin=True))
    return _cone_entropy(call)


@_defines("_ConeEntropy")
def _cone_entropy(call: Any) -> Node:
    u, v = call.real(0, thin=True), call.real(1, thin=True)
    if isinstance(u, Constant):  # 0·log 0 is 0
        v = al.add([v, Constant(1.0 * (u.data == 0))])
    return al.add([_apply("entr", u), al.multiply(u, _apply("log", v))], [-1.0, -1.0])


@_defines("kl_div")
def _kl_div(call: Any) -> Node:
    return al.add([_rel_entr(call), call.thin(0)[0], call.thin(1)[0]], [1.0, -1.0, 1.0])


@_defines("GeoMean")
def _geo_mean(call: Any) -> Node:
    u, weights = call.real(0), np.array(call.atom.w, dtype=float)
    order = np.moveaxis(al.places(u.shape), call.axes[::-1], range(-len(call.axes), 0))
    order = order.reshape(-1, np.prod(order.shape[-len(call.axes) :]))  # as CVXPY counts them
    rows = al.gather(u, order[:, getattr(call.atom, "_keep", slice(None))])
    call.requires(rows)
    logs = al.multiply(Constant(weights[None]), _apply("log", rows))
    return _apply("exp", al.total(logs, (1,)))


TABLE["log_sum_exp"] = lambda call: LogSumExp(al.last(call.real(0), call.axes))


def _of_spectrum(function: Any, cone: Cone | None) -> Rule:
    def rule(call: Any) -> Node:
        value = call.whole(0)
        matrix = embedded(value)
        call.requires_definite(matrix)
        return al.scale(TraceFunction(function, matrix, cone), 1 / len(value))

    return rule


TABLE["log_det"] = _of_spectrum(FUNCTIONS["log"], Cone("PSD", each_symmetric, (cp.log_det,)))
TABLE["tr_inv"] = _of_spectrum(power(-1, False), Cone("PSD", each_symmetric, (cp.tr_inv,), -1))
TABLE["von_neumann_entr"] = _of_spectrum(FUNCTIONS["entr"], None)

# Kinks

TABLE["abs"] = lambda call: _modulus(call.thin(0))
TABLE["norm1"] = lambda call: al.total(_modulus(call.whole(0)), call.axes)
TABLE["norm_inf"] = lambda call: al.largest(al.last(_modulus(call.whole(0)), call.axes))
TABLE["max"] = lambda call: al.largest(al.last(call.real(0), call.axes))
TABLE["min"] = lambda c: al.scale(al.largest(al.last(al.scale(c.real(0), -1), c.axes)), -1)
TABLE["sum_largest"] = lambda call: Largest(al.last(call.real(0), call.axes), call.atom.k)


def _maximum(nodes: Sequence[Node]) -> Node:
    """max(u, v) = v + [u − v]₊ takes one kink, unless that would bend a kink in v both ways."""
    plain = [n for n in nodes if not any(isinstance(each, Kink) for each in walk([n]))]
    if len(nodes) != 2 or not plain:
        return al.largest(al.stack(nodes))
    v = min(plain, key=lambda each: each.degree)
    if isinstance(v, Constant) and (absent := v.data == -np.inf).any():
        u, v = nodes[v is nodes[0]], Constant(np.where(absent, 0, v.data))
        alone = al.multiply(Constant(1.0 * absent), u)
        return al.add([alone, al.multiply(Constant(1.0 - absent), _maximum([u, v]))])
    found = al.add([v, Hinge(al.subtract(nodes[v is nodes[0]], v), 0.0)])
    found.nonneg = any(each.nonneg for each in nodes)
    return found


def _operands(call: Any, sign: float) -> list[Node]:
    return [al.scale(call.real(i, thin=True), sign) for i in range(len(call.atom.args))]


TABLE["maximum"] = lambda call: _maximum(_operands(call, 1))
TABLE["minimum"] = lambda call: al.scale(_maximum(_operands(call, -1)), -1)


@_defines("Pnorm")
def _pnorm(call: Any) -> Node:
    value, p = call.whole(0), float(call.atom.p)
    if p == 2 and len(value) == 2:
        return Norm(al.last(al.stack(value), (*call.axes, len(value[0].shape))))
    if p == 2:
        rows = al.last(value[0], call.axes)
        return Norm(rows) if rows.shape[-1] > 1 else al.absolute(rows)
    if p < 1:
        call.requires(value[0])
    powers = al.raised(value[0] if p < 1 else _modulus(value), p, signed=False)
    return al.raised(al.total(powers, call.axes), 1 / p, signed=False)


@_defines("dotsort")
def _dotsort(call: Any) -> Node:
    """Σ wₖu₍ₖ₎ = Σ (wₖ − wₖ₊₁)·(the sum of the k largest), with the weights in descending order."""
    rows = al.last(call.real(0), call.axes)
    weights = al.last(call.real(1), range(1, call.atom.args[1].ndim + 1))
    padding = (0, 0), (0, rows.shape[1] - weights.shape[1])
    ordered = -np.sort(-np.pad(weights.data, padding), axis=1)  # type: ignore[attr-defined]
    drops = -np.diff(ordered, axis=1, append=0)
    sums = [al.multiply(Constant(drops[:, -1]), al.total(rows, (1,)))]
    for k in np.flatnonzero(drops[:, :-1].any(axis=0)):
        sums.append(al.multiply(Constant(drops[:, k]), Largest(rows, int(k) + 1)))
    return al.add(sums)


@_defines("lambda_max")
def _lambda_max(call: Any) -> Node:
    value, k = call.whole(0), getattr(call.atom, "k", 1)
    matrix = embedded(value)
    call.requires_symmetric(matrix)
    twice = len(value) if k != 1 else 1  # the embedding has each eigenvalue twice
    return al.scale(Spectral(matrix, twice * k), 1 / twice)


TABLE["sigma_max"] = lambda call: Singular(embedded(call.whole(0)), nuclear=False)
TABLE["normNuc"] = lambda c: al.scale(Singular(embedded(c.whole(0)), True), 1 / len(c.whole(0)))
