"""Any CVXPY back end, behind one vocabulary of limits and statuses."""

import warnings
from dataclasses import dataclass, field, fields, replace
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from .._modeling.checks import UnsupportedError
from .._modeling.limits import limits
from .._modeling.result import Solution, Status
from .._modeling.subproblem import Subproblem, evaluate, own
from .base import BuiltinSolver, judge
from .cones import CONE_NAMES, CONES, able_solvers, cone_of, psd_orders

# Each back end's names for tol, max_iter and time_limit.
_VOCABULARY = {
    "SCS": ("eps_abs eps_rel", "max_iters", "time_limit_secs"),
    "OSQP": ("eps_abs eps_rel", "max_iter", "time_limit"),
    "CLARABEL": ("tol_feas tol_gap_abs tol_gap_rel", "max_iter", "time_limit"),
    "PIQP": ("eps_abs eps_rel eps_duality_gap_abs eps_duality_gap_rel", "max_iter", ""),
    "HIGHS": (
        "primal_feasibility_tolerance dual_feasibility_tolerance",
        "qp_iteration_limit simplex_iteration_limit ipm_iteration_limit",
        "time_limit",
    ),
}
_FIXED_OPTIONS: dict[str, dict[str, Any]] = {
    "OSQP": {"polishing": False},  # it prints, whatever `verbose` says
    "SCS": {"max_iters": 20_000},
    "HIGHS": {"qp_iteration_limit": 100_000},  # its active-set method can cycle for ever
}
# Past this, CVXPY's parameters cost more time and memory than compiling again.
_MAX_PARAMETER_ENTRIES = 60_000
_MAX_COMPILED = 16
# The quickest compiler for parameters, in the releases of CVXPY that have it.
_COO = getattr(cp.settings, "COO_CANON_BACKEND", None)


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

    def refusal(self, subproblem: Subproblem) -> str | None:
        return self._refusal(subproblem, subproblem.declare())

    def _refusal(self, subproblem: Subproblem, problem: cp.Problem) -> str | None:
        kind = type(subproblem).__name__
        if not problem.is_dcp():
            part = "objective" if not problem.objective.is_dcp() else "constraints"
            return f"{kind} is not convex by CVXPY's rules: see its {part}."
        cone = cone_of(problem)
        if not self._has(cone, problem):
            return (
                f"{self.name} cannot take {kind}: it needs {CONE_NAMES[cone]}. "
                f"Installed solvers that can: {', '.join(able_solvers(cone))}."
            )
        limit = "psd_order" if self.name == "SCS" else "interior_psd_order"
        if cone == "PSD" and (order := max(psd_orders(problem))) > getattr(limits, limit):
            return (
                f"{self.name} cannot take {kind}: its semidefinite cone has order "
                f"{order}, past sandwich_opt.limits.{limit} = "
                f"{getattr(limits, limit)}. SCS goes up to order {limits.psd_order}."
            )
        return None

    def _has(self, cone: str, problem: cp.Problem) -> bool:
        if self.name in CONES:
            return cone in CONES[self.name]
        try:
            problem.get_problem_data(self.name)
        except cp.SolverError:
            return False
        return True

    def _options(self, **advice: Any) -> dict[str, Any]:
        options = _FIXED_OPTIONS.get(self.name, {}) | advice
        vocabulary = _VOCABULARY.get(self.name, ("", "", ""))
        for (word, value), names in zip(self.limits().items(), vocabulary, strict=True):
            if value is None:
                continue
            if not names and value != getattr(BuiltinSolver, word):
                raise ValueError(f"No {word} is known for {self.name}. Pass its own option.")
            options |= dict.fromkeys(names.split(), value)
        return options | self.options

    def _problem(self, subproblem: Subproblem) -> cp.Problem:
        """The declared problem: the one compiled before, if only its parameters differ."""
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
            key, data = object(), {}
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

    def solve(self, subproblem: Subproblem) -> Solution:
        start = perf_counter()
        problem = self._problem(subproblem)
        options = self._options(**subproblem._advice(self.name))
        compiled, raw = start, None
        with warnings.catch_warnings(), np.errstate(invalid="ignore", over="ignore"):
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            try:
                data, chain, inverse = problem.get_problem_data(
                    self.name,
                    canon_backend=_COO if problem.parameters() else None,
                    solver_opts=options,
                )
                compiled = perf_counter()
                raw = chain.solve_via_data(problem, data, True, False, options)
                solved = perf_counter()
                problem.unpack_results(raw, chain, inverse)
                claim, failed = _words(raw) or problem.status, False
            except (cp.SolverError, ValueError, ArithmeticError) as error:
                claim, failed, solved = _words(raw) or str(error), True, perf_counter()
        if "interrupt" in claim.lower():  # SCS and OSQP catch Ctrl-C themselves
            raise KeyboardInterrupt
        solution = Solution(
            {},
            self._status(claim, "" if failed else problem.status, solved - compiled),
            solver=self.name,
            raw_status=claim,
            compile_time=compiled - start,
            solve_time=solved - compiled,
        )
        if not (solution.status.ok or solution.status is Status.MAX_ITER):
            self._compiled.clear()  # never warm-start from a bad point
        if failed or any(variable.value is None for variable in problem.variables()):
            return judge(solution, subproblem, self.tol)
        values = {variable.name(): np.array(variable.value) for variable in problem.variables()}
        objective, violation = evaluate(problem, values)
        solution = replace(
            solution,
            values=values,
            objective=objective,
            violation=violation,
            duals=tuple(constraint.dual_value for constraint in problem.constraints),
            iterations=int(problem.solver_stats.num_iters or 0),
        )
        return judge(solution, subproblem, self.tol)

    def _status(self, claim: str, cvxpy_status: str, elapsed: float) -> Status:
        words = claim.lower()
        out_of_time = self.time_limit is not None and elapsed >= self.time_limit
        if cvxpy_status == cp.OPTIMAL:
            return Status.CONVERGED
        if "time" in words or out_of_time:
            return Status.TIME_LIMIT
        if "iter" in words or cvxpy_status == cp.USER_LIMIT:
            return Status.MAX_ITER
        if cvxpy_status == cp.OPTIMAL_INACCURATE:
            return Status.CONVERGED if self.max_iter is None else Status.MAX_ITER
        verdicts = {cp.INFEASIBLE: Status.INFEASIBLE, cp.UNBOUNDED: Status.UNBOUNDED}
        return verdicts.get(cvxpy_status, Status.FAILED)


def _words(raw: Any) -> str:
    """The back end's own words for how it stopped."""
    if isinstance(raw, dict):
        info = raw.get("info")
        return str(info["status"] if isinstance(info, dict) else raw.get("model_status", ""))
    return str(getattr(getattr(raw, "info", raw), "status", ""))
