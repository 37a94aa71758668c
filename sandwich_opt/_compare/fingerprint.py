"""Keys for work, so that a study whose data, settings or code have changed reuses no row."""

import sys
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cvxpy as cp
import joblib

from .._problem.graph.nodes import walk
from .._problem.problem import Problem

_LIBRARIES = {"sandwich_opt", "cvxpy", "numpy", "scipy", "sklearn", "pandas", "dask"}


def fingerprint(*parts: Any) -> str:
    """The same for the same work in any process."""
    return str(joblib.hash(_plain(parts, ())))


def _plain(value: Any, path: tuple[int, ...]) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if id(value) in path:  # a function may refer to itself
        return None
    if (parts := _parts(value)) is not None:
        return [_plain(each, (*path, id(value))) for each in parts]
    try:
        return joblib.hash(value)
    except Exception:  # it cannot be pickled
        return repr(value)


def _parts(value: Any) -> Any:
    """What a value's behaviour depends on, or None if that is just its bytes."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, Problem):
        with value._borrowed():  # at its start, whether it has been solved or not
            roots = [value.objective, *value.constraints]
            return value.real_powers, _formula(roots, value._values())
    if isinstance(value, cp.Problem):
        return value.objective, value.constraints
    if isinstance(value, cp.Expression | cp.Constraint | cp.Minimize | cp.Maximize):
        return _formula([value], {})  # as in a user's method, which must not vary with a solve
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, ModuleType):
        return (value.__name__,)
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        read = _names(value.__code__) & set(value.__globals__) if is_users(value) else ()
        known = {name: value.__globals__[name] for name in read}
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, known
    if isinstance(value, type):
        own = [vars(cls) for cls in value.__mro__ if is_users(cls)]
        kept = FunctionType | float | int | str
        members = [{k: v for k, v in each.items() if isinstance(v, kept)} for each in own]
        return value.__qualname__, members
    if hasattr(value, "get_params"):
        return type(value), value.get_params(deep=False)
    if is_dataclass(value):
        return type(value), [getattr(value, each.name) for each in fields(value) if each.init]
    if is_users(type(value)) and hasattr(value, "__dict__"):
        return type(value), vars(value)
    return None


def is_users(code: Any) -> bool:
    package = str(code.__module__).partition(".")[0]
    return package not in _LIBRARIES and package not in sys.stdlib_module_names


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _formula(roots: list[Any], starts: dict[Any, Any]) -> list[Any]:
    """Its nodes in order. CVXPY's own identifiers differ from process to process."""
    nodes = list(walk(roots))
    places, found = {id(node): index for index, node in enumerate(nodes)}, []
    for node in nodes:
        if not node.args:
            value = starts.get(node) if isinstance(node, cp.Variable) else node.value
            details = [value, node.shape, node.attributes]
        elif isinstance(node, cp.Constraint):
            details = [getattr(node, name, None) for name in ("axis", "alpha", "vec")]
            details = [getattr(each, "value", each) for each in details]
        else:
            details = [getattr(each, "value", each) for each in node.get_data() or ()]
        found.append((type(node).__name__, [places[id(arg)] for arg in node.args], details))
    return found
