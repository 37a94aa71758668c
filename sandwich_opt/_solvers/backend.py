"""Any CVXPY back end, behind one vocabulary of limits and statuses."""

from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from threading import Lock
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.checks import UnsupportedError
from .._modeling.limits import limits
from .._modeling.result import Solution, Status
from .._modeling.subproblem import Subproblem, evaluate, named_variables, own
from .base import BuiltinSolver, judge
from .cones import CONE_NAMES, able_solvers, cone_of, psd_orders
from .dialects import CUT_SHORT, DIALECTS, OTHER, Dialect
from .interrupts import LONG_SETUP, call_scs
from .residuals import dual_side

# Past this, CVXPY's parameters cost more time and memory than compiling again.
_MAX_PARAMETER_ENTRIES = 60_000
_MAX_COMPILED = 16
# A solver that catches Ctrl-C swaps the process's handler, and two at once would not restore it.
_HANDLER = Lock()


@dataclass
class Backend(BuiltinSolver):
    """A CVXPY solver by name. ``options`` go to it unchanged."""

    backend: str
    options: dict[str, Any] = field(default_factory=dict)
    _compiled: dict[Any, cp.Problem] = field(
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
                self._call(problem, data, chain, {name: value, "verbose": False})
            except Exception as error:  # each back end raises another kind
                raise ValueError(
                    f"{self.name} does not take the option {name}={value!r}: {error}. "
                    "For limits, get_solver has tol, max_iter and time_limit."
                ) from None

    def refusal(self, subproblem: Subproblem) -> str | None:
        return self._refusal(subproblem, subproblem.declare())

    def _refusal(self, subproblem: Subproblem, problem: cp.Problem) -> str | None:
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
        limit = "psd_order" if self.name == "SCS" else "interior_psd_order"
        if cone == "PSD" and (order := max(psd_orders(problem), default=0)) > getattr(
            limits, limit
        ):
            return (
                f"{self.name} cannot take {kind}: its semidefinite cone has order "
                f"{order}, past sandwich_opt.limits.{limit} = "
                f"{getattr(limits, limit)}. SCS goes up to order {limits.psd_order}."
            )
        return None

    def _options(self, **advice: Any) -> dict[str, Any]:
        options = self._dialect.defaults | advice
        for (word, value), names in zip(self.limits().items(), self._dialect.words, strict=True):
            if value is None:
                continue
            if not names and value != getattr(BuiltinSolver, word):
                raise ValueError(f"No {word} is known for {self.name}. Pass its own option.")
            options |= dict.fromkeys(names.split(), value)
        if (word := self._dialect.words[2]) and self.deadline.left:
            options[word] = min(options.get(word, np.inf), max(self.deadline.left, 1e-3))
        return options | self.options

    def _problem(self, subproblem: Subproblem) -> cp.Problem:
        """The declared problem: the one compiled before, if only its parameters differ."""
        key, data = structure(subproblem)
        if key not in self._compiled:
            slots: dict[str, Any] = {k: cp.Parameter(v.shape, name=k) for k, v in data.items()}
            problem = (replace(subproblem, **slots) if slots else subproblem).declare()
            if reason := self._refusal(subproblem, problem):
                raise UnsupportedError(reason)
            if not data or len(self._compiled) >= _MAX_COMPILED:
                self._compiled.clear()
            self._compiled[key] = problem
        for name, value in data.items():
            self._compiled[key].param_dict[name].value = value
        return self._compiled[key]

    def _call(self, problem: cp.Problem, data: Any, chain: Any, options: dict[str, Any]) -> Any:
        verbose = bool(options.get("verbose"))
        options = {name: value for name, value in options.items() if name != "verbose"}
        with _HANDLER if self._dialect.catches_ctrl_c else nullcontext():
            if self.name == "SCS" and data["A"].nnz >= LONG_SETUP:
                return call_scs(data, problem._solver_cache, verbose, options)
            return chain.solve_via_data(problem, data, True, verbose, options)

    @np.errstate(invalid="ignore", over="ignore")
    def solve(self, subproblem: Subproblem) -> Solution:
        start = compiled = perf_counter()
        problem = self._problem(subproblem)
        variables, options = (
            named_variables(problem),
            self._options(**subproblem._advice(self.name)),
        )
        try:
            compiler = cp.COO_CANON_BACKEND if problem.parameters() else None  # the quickest
            data, chain, inverse = problem.get_problem_data(
                self.name, canon_backend=compiler, solver_opts=options
            )
            compiled = perf_counter()
            raw = self._call(problem, data, chain, options)
            elapsed, answer = perf_counter() - compiled, chain.invert(raw, inverse)
        except (cp.SolverError, ValueError, ArithmeticError) as error:
            self._compiled.clear()
            failed = Solution({}, Status.FAILED, solver=self.name, raw_status=str(error))
            return replace(failed, compile_time=compiled - start)
        status, words = self._status(raw, answer, options, elapsed)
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
            compile_time=compiled - start,
            solve_time=elapsed,
        )
        if answer.status not in cp.settings.SOLUTION_PRESENT:
            return judge(solution, subproblem, self.tol)
        problem.unpack(answer)
        values = {name: np.array(variable.value) for name, variable in variables.items()}
        objective, violation = evaluate(problem, values)
        canonical = chain.solver.invert(raw, inverse[-1])
        residual, bound = dual_side(data, canonical, inverse[-1]["offset"], self.name)
        solution = replace(
            solution,
            values=values,
            objective=objective,
            violation=violation,
            duals=tuple(constraint.dual_value for constraint in problem.constraints),
            dual_residual=residual,
        )
        maximises = isinstance(problem.objective, cp.Maximize)
        return judge(solution, subproblem, self.tol, -bound if maximises else bound)

    def _status(
        self, raw: Any, answer: Any, options: dict[str, Any], elapsed: float
    ) -> tuple[Status, str]:
        dialect, other = self._dialect, (answer.status, answer.status, 0)
        code, words, iterations = dialect.outcome(raw) if dialect.outcome else other
        status = dialect.statuses.get(code, Status.FAILED)
        if status is CUT_SHORT:
            cap, seconds = (options.get(word, np.inf) for word in dialect.words[1:])
            status = Status.CONVERGED  # as far as it can go: our residuals will judge that
            if iterations >= cap or elapsed >= (seconds or np.inf):
                status = Status.MAX_ITER if iterations >= cap else Status.TIME_LIMIT
        return status, words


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
