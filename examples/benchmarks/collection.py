"""Hock and Schittkowski's problems, CUTE and NIST's regressions, in CVXPY and in NumPy."""

import gzip
import json
import re
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize

import sandwich_opt as so

IN_NUMPY = {name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "tan", "sqrt", "abs")}
IN_NUMPY |= {"pi": np.pi, "mul": np.multiply}
IN_CVXPY = {"exp": cp.exp, "log": cp.log, "sin": cp.nlp.sin, "cos": cp.nlp.cos, "sqrt": cp.sqrt}
IN_CVXPY |= {"tan": cp.nlp.tan, "abs": cp.abs, "pi": np.pi, "mul": cp.multiply}


@dataclass
class Published:
    """min ``objective`` s.t. ``constraints``, as text in the vector ``letter`` and the ``data``."""

    name: str
    objective: str
    constraints: list
    lower: np.ndarray
    upper: np.ndarray
    start: np.ndarray
    reference: float
    slack: float

    def read(self, text, x, names):
        return eval(text, {**names, "x": x})

    def formula(self):
        """The objective, the constraints, and the variable, which holds the start."""
        x = cp.Variable(len(self.start), name="x", value=self.start)
        constraints = []
        for left, relation, right in self.constraints:
            gap = self.read(left, x, IN_CVXPY) - self.read(right, x, IN_CVXPY)
            constraints.append(
                gap == 0 if relation == "==" else gap <= 0 if relation == "<=" else gap >= 0
            )
        low, high = np.flatnonzero(self.lower > -np.inf), np.flatnonzero(self.upper < np.inf)
        constraints += [x[low] >= self.lower[low]] if len(low) else []
        constraints += [x[high] <= self.upper[high]] if len(high) else []
        return cp.Minimize(self.read(self.objective, x, IN_CVXPY)), constraints, x

    def problem(self):
        objective, constraints, x = self.formula()
        return so.Problem(objective, constraints, real_powers=True), x

    def value(self, x):
        return float(self.read(self.objective, x, IN_NUMPY))

    def is_feasible(self, x):
        sides = [
            [self.read(left, x, IN_NUMPY), rel, self.read(right, x, IN_NUMPY)]
            for left, rel, right in self.constraints
        ]
        sides += [(low, "<=", v) for low, v in zip(self.lower, x, strict=True) if low > -np.inf]
        sides += [(v, "<=", high) for high, v in zip(self.upper, x, strict=True) if high < np.inf]
        return all(
            {"==": abs(a - b), "<=": a - b, ">=": b - a}[relation] <= 1e-5 * max(1, abs(a), abs(b))
            for a, relation, b in sides
        )

    def slsqp(self, start, lower, upper):
        def row(left, relation, right):
            code = compile(
                f"({right}) - ({left})" if relation == "<=" else f"({left}) - ({right})", "", "eval"
            )
            kind = "eq" if relation == "==" else "ineq"
            return {"type": kind, "fun": lambda x: self.read(code, x, IN_NUMPY)}

        code = compile(self.objective, "", "eval")
        return minimize(
            lambda x: float(self.read(code, x, IN_NUMPY)),
            start,
            method="SLSQP",
            bounds=list(zip(lower, upper, strict=True)),
            constraints=[row(*each) for each in self.constraints],
            options={"maxiter": 500, "ftol": 1e-10},
        )

    @np.errstate(all="ignore")
    def verdict(self, claimed, x):
        """Solved, missed, or false: the claim is infeasible, or SLSQP gains 0.01% within 0.5%."""
        if not claimed or x is None:
            return "missed"
        if not self.is_feasible(x):
            return "false"
        if (value := self.value(x)) <= self.reference + self.slack:
            return "solved"
        if len(x) > 1000:  # SLSQP would take hours
            return "missed"
        radius = 0.005 * np.where(x, np.abs(x), 1)
        near = self.slsqp(x, np.fmax(self.lower, x - radius), np.fmin(self.upper, x + radius)).x
        gains = self.is_feasible(near) and self.value(near) < value - 1e-4 * abs(value)
        return "false" if gains else "missed"


@dataclass
class Regression(Published):
    """The parameters are ``units`` times the variable."""

    data: dict = None
    units: np.ndarray = 1.0

    def read(self, text, x, names):
        if names is IN_NUMPY:
            return np.sum(eval(text, {**names, **self.data, "b": x * self.units}) ** 2)
        b = x if np.ndim(self.units) == 0 else cp.multiply(self.units, x)
        return cp.sum_squares(eval(text, {**names, **self.data, "b": b}))


def hock_schittkowski(folder):
    return _published((folder / "problems/hock_schittkowski.json").read_text())


def cute(folder):
    return _published(gzip.decompress((folder / "problems/cute.json.gz").read_bytes()))


def _published(text):
    found = []
    for name, p in json.loads(text).items():
        lower = np.array([-np.inf if each is None else each for each in p["lower"]], dtype=float)
        upper = np.array([np.inf if each is None else each for each in p["upper"]], dtype=float)
        start, slack = np.array(p["start"], dtype=float), 1e-4 * max(abs(p["reference"]), 0.1)
        found.append(
            Published(
                name, p["minimize"], p["constraints"], lower, upper, start, p["reference"], slack
            )
        )
    return found


def nist(folder, seed=None):
    """Both starts of each fit. With a ``seed``, each parameter has a unit from 1e-6 to 1e6."""
    found, rng = [], np.random.default_rng(seed)
    for name, model in json.loads((folder / "problems/nist/models.json").read_text()).items():
        text = (folder / f"problems/nist/{name}.dat").read_text()
        starts = np.array(re.findall(r"b\d+ *= *(\S+) +(\S+) +\S+ +\S+", text), dtype=float).T
        certified = float(re.search(r"Residual Sum of Squares: *(\S+)", text)[1])
        y, *columns = np.loadtxt(text[text.rindex("Data:") :].splitlines()[1:]).T
        y = np.log(y) if name == "Nelson" else y
        data, free = dict(zip("xz", columns, strict=False), y=y), np.full(starts.shape[1], np.inf)
        for number, start in enumerate(starts, 1):
            units = 1.0 if seed is None else 10 ** rng.uniform(-6, 6, len(start))
            slack = 1e-4 * certified + 1e-12 * y @ y
            fit = (
                f"{name}/{number}",
                f"{model} - y",
                [],
                -free,
                free,
                start / units,
                certified,
                slack,
            )
            found.append(Regression(*fit, data, units))
    return found
