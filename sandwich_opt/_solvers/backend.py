"""Any CVXPY back end, behind one vocabulary of limits and statuses."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass, field, fields, replace
from threading import RLock
from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.checks import UnsupportedError
from .._modeling.deadline import Deadline
from .._modeling.limits import limits
from .._modeling.result import Solution, Status
from .._modeling.subproblem import Subproblem, evaluate, named_variables, own
from .base import BuiltinSolver, is_long, judge
from .certificates import is_farkas, is_ray
from .cones import CONE_NAMES, able_solvers, compiled_size, cone_of, interface, psd_orders
from .conic import ConicForm
from .dialects import DIALECTS, OTHER, Dialect
from .interrupts import LONG_SETUP, call_scs
from .matrices import call_piqp

# Past this, CVXPY's parameters cost more time and memory than compiling again.
_MAX_PARAMETER_ENTRIES = 60_000
_MAX_COMPILED = 16
_PIQP_NAMES = {"P": "P", "c": "q", "A": "A", "b": "b", "G": "F", "h_u": "G"}  # and CVXPY's
# These belong to the process, and two threads that swapped one at once would not restore it.
_LOCKS = {"handler and output": RLock(), "warnings": RLock()}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _LOCKS.update({name: RLock() for name in _LOCKS}))


@contextmanager
def quietly() -> Iterator[None]:
    """CVXPY's advice is about a problem that the user did not write, and our residuals judge."""
    with _LOCKS["warnings"], warnings.catch_warnings(action="ignore"):
        yield


@dataclass
class Backend(BuiltinSolver):
    """A CVXPY solver by name. ``options`` go to it unchanged."""

    backend: str
    options: dict[str, Any] = field(default_factory=dict)
    _compiled: dict[Any, tuple[cp.Problem, float, Any]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._options()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_compiled": {}}  # a copied CVXPY problem is corrupt

    @property
    def name(self) -> str:
        return self.backend

    @property
    def _dialect(self) -> Dialect:
        return DIALECTS.get(self.name, OTHER)

    def check_options(self) -> None:
        """Try each option on a trivial problem, so that a wrong one is named before any work."""
        for name, value in self.options.items():
            problem = cp.Problem(cp.Minimize(x := cp.Variable()), [x >= 0])
            try:
                data, chain, _ = problem.get_problem_data(self.name, solver_opts={name: value})
                self._call(problem, data, chain, {name: value, "verbose": False}, Deadline())
            except Exception as error:  # each back end raises another kind
                raise ValueError(
                    f"{self.name} does not take the option {name}={value!r}: {error}. "
                    "For limits, get_solver has tol, max_iter and time_limit."
                ) from None

    @quietly()
    def refusal(self, subproblem: Subproblem) -> str | None:
        problem = subproblem.declare()
        return self._refusal(subproblem, problem, compiled_size(problem)[1])

    def _refusal(self, subproblem: Subproblem, problem: cp.Problem, entries: float) -> str | None:
        kind = type(subproblem).__name__
        if not problem.is_dcp():
            part = "objective" if not problem.objective.is_dcp() else "constraints"
            return f"{kind} is not convex by CVXPY's rules: see its {part}."
        cone = cone_of(problem)
        if self.name not in (able := able_solvers(problem)):
            return (
                f"{self.name} cannot take {kind}: it needs {CONE_NAMES[cone]}. "
                f"Installed solvers that can: {', '.join(able) or 'none'}."
            )
        sizes = {"subproblem_entries": ("matrices have size", entries)}
        if cone == "PSD" and self.name == "SCS":
            sizes["psd_order"] = "semidefinite cone has order", max(psd_orders(problem), default=0)
        elif cone == "PSD":  # each cone takes memory as the fourth power of its order
            order = np.linalg.norm(psd_orders(problem), 4)
            sizes["interior_psd_order"] = "semidefinite cones amount to one of order", float(order)
        for limit, (what, size) in reversed(sizes.items()):
            if round(size) > getattr(limits, limit):
                return (
                    f"{self.name} cannot take {kind}: its {what} {size:,.0f}, past "
                    f"sandwich_opt.limits.{limit} = {getattr(limits, limit):,}."
                    + (" SCS takes more." if limit == "interior_psd_order" else "")
                )
        return None

    def _options(self, **advice: Any) -> dict[str, Any]:
        options = self._dialect.defaults | advice
        for (word, value), names in zip(self.limits().items(), self._dialect.words, strict=True):
            if value is None:
                continue
            if not names and word != "time_limit" and value != getattr(BuiltinSolver, word):
                raise ValueError(f"No {word} is known for {self.name}. Pass its own option.")
            options |= dict.fromkeys(names.split(), value)
        return options | self.options

    @quietly()
    def _problem(self, subproblem: Subproblem) -> tuple[cp.Problem, float, Any]:
        """The declared problem, its order and its interface: as before, if only its data differ."""
        key, data = structure(subproblem)
        if key not in self._compiled:
            slots: dict[str, Any] = {k: cp.Parameter(v.shape, name=k) for k, v in data.items()}
            problem = (replace(subproblem, **slots) if slots else subproblem).declare()
            order, entries = compiled_size(problem)
            if reason := self._refusal(subproblem, problem, entries):
                raise UnsupportedError(reason)
            if not data or len(self._compiled) >= _MAX_COMPILED:
                self._compiled.clear()
            self._compiled[key] = problem, order, interface(self.name, problem)
        for name, value in data.items():
            self._compiled[key][0].param_dict[name].value = value
        return self._compiled[key]

    def _call(self, problem: Any, data: Any, chain: Any, options: dict, clock: Deadline) -> Any:
        if self.name == "PIQP":
            arrays = {ours: data.get(theirs) for ours, theirs in _PIQP_NAMES.items()}
            return call_piqp(arrays, options, clock)
        verbose = bool(options.get("verbose"))
        options = {name: value for name, value in options.items() if name != "verbose"}
        if self.name == "OSQP" and self.name in problem._solver_cache:
            # It drops a new u in silence if round-off has put the old l above it, so send both.
            problem._solver_cache[self.name][1]["l"] = np.nan
        if not self._dialect.catches_ctrl_c:
            is_warm = self.name != "CLARABEL"  # whose update would keep the first data's scaling
            return chain.solve_via_data(problem, data, is_warm, verbose, options)
        # Such a solver also prints its warnings, whatever `verbose` says.
        with (
            _LOCKS["handler and output"],
            nullcontext() if verbose else redirect_stdout(io.StringIO()),
        ):
            if self.name == "SCS" and data["A"].nnz >= LONG_SETUP:
                return call_scs(data, problem._solver_cache, verbose, options)
            return chain.solve_via_data(problem, data, True, verbose, options)

    def solve(self, subproblem: Subproblem) -> Solution:
        stopwatch = Deadline()
        problem, order, target = self._problem(subproblem)

        def work(clock: Deadline) -> Solution:
            advice = subproblem._advice(self.name)
            if self.name == "CLARABEL" and is_long(order, clock):
                advice = advice | {"max_threads": 1}  # a fork lacks the threads of its pool
            return self._solve(
                subproblem, problem, target, self._options(**advice), clock, stopwatch
            )

        return self.in_time(order, work)

    @np.errstate(invalid="ignore", over="ignore")
    def _solve(
        self,
        subproblem: Subproblem,
        problem: Any,
        target: Any,
        options: dict,
        clock: Deadline,
        since: Deadline,
    ) -> Solution:
        dialect, variables, compiled = self._dialect, named_variables(problem), 0.0
        try:
            with quietly():
                compiler = cp.COO_CANON_BACKEND if problem.parameters() else None  # the quickest
                data, chain, inverse = problem.get_problem_data(
                    target, canon_backend=compiler, solver_opts=options
                )
            compiled = since.elapsed
            if (word := dialect.words[2]) and clock.left:
                options[word] = min(options.get(word) or np.inf, max(clock.left, 1e-3))
            raw = self._call(problem, data, chain, options, clock)
            elapsed, answer = since.elapsed - compiled, chain.invert(raw, inverse)
        except (cp.SolverError, ValueError, ArithmeticError) as error:
            self._compiled.clear()
            failed = Solution({}, Status.FAILED, solver=self.name, raw_status=str(error))
            return replace(failed, compile_time=compiled)
        status, words = dialect.status(answer if dialect is OTHER else raw, options, elapsed)
        if not (status.ok or status is Status.MAX_ITER):
            self._compiled.clear()  # never warm-start from a bad point
        if status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        solution = Solution(
            {},
            status,
            solver=self.name,
            raw_status=words,
            iterations=int(answer.attr.get("num_iters") or 0),
            compile_time=compiled,
            solve_time=elapsed,
        )
        if status is Status.INFEASIBLE:
            return replace(solution, certified=is_farkas(data, dialect.rays(raw)[0], self.name))
        if status is Status.UNBOUNDED:
            return replace(solution, certified=is_ray(data, dialect.rays(raw)[1], self.name))
        if answer.status not in cp.settings.SOLUTION_PRESENT:
            return judge(solution, subproblem, self.tol)
        canonical = chain.solver.invert(raw, inverse[-1])
        form = ConicForm.of(data, canonical, inverse[-1]["offset"], self.name)
        with quietly():
            problem.unpack(answer)
            values = {name: np.array(variable.value) for name, variable in variables.items()}
            if form and getattr(subproblem, "is_of_formula", False):  # the judge checks that itself
                objective, violation = form.objective, form.violation
            else:
                objective, violation = evaluate(problem, values)
        residual, bound = form.dual_side() if form else (np.nan, np.nan)
        solution = replace(
            solution,
            values=values,
            objective=objective,
            violation=violation,
            duals=tuple(constraint.dual_value for constraint in problem.constraints),
            dual_residual=residual,
            conic=form if getattr(subproblem, "is_judged", False) else None,
        )
        maximises = isinstance(problem.objective, cp.Maximize)
        return judge(solution, subproblem, self.tol, -bound if maximises else bound)


def structure(subproblem: Subproblem) -> tuple[Any, dict[str, Any]]:
    """A key that is equal for subproblems that compile alike, and the data in which they differ."""
    names = own(subproblem, "parameters") or ()
    data = {name: np.asarray(getattr(subproblem, name)) for name in names}
    sizes = [value.size for value in data.values()]
    key: Any = subproblem
    if data and min(sizes) > 0 and sum(sizes) <= _MAX_PARAMETER_ENTRIES:
        rest = [getattr(subproblem, f.name) for f in fields(subproblem) if f.name not in data]
        key = (type(subproblem), *(value.shape for value in data.values()), *rest)
    else:
        data = {}
    try:
        hash(key)
    except TypeError:  # another field is an array
        return object(), {}
    return key, data
