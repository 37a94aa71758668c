"""What every check shares: a verdict that says what is wrong, and gives a hint."""

from functools import wraps

import numpy as np

import sandwich_opt as so


class Blank(Exception):
    pass


class Fault(Exception):
    pass


class Verdict(int):
    """True for a right answer. Its text is printed already, so a notebook shows no more."""

    def _ipython_display_(self):
        pass


def exercise(check):
    @wraps(check)
    def mark(*answers):
        try:
            check(*map(given, answers))
        except Blank:
            print("Not answered yet.")
        except Fault as fault:
            print("Not right yet. {}\nHint: {}".format(*fault.args))
        except Exception as error:
            print(f"Your answer could not be run. {type(error).__name__}: {error}")
        else:
            print("Right.")
            return Verdict(True)
        return Verdict(False)

    return mark


def given(answer):
    """The answer, unless it is None, or a function that returns None."""
    if answer is None:
        raise Blank
    is_function = callable(answer) and not isinstance(answer, so.methods.Method)
    return (lambda *args: given(answer(*args))) if is_function else answer


def require(holds, fault, hint):
    if not holds:
        raise Fault(fault, hint)


def agree(yours, true, what, hint, tol=1e-5):
    """Require equal numbers. The message gives their distance, and not the true ones."""
    yours, true = np.asarray(yours, dtype=float), np.asarray(true, dtype=float)
    require(yours.size == true.size, f"{what} has {yours.size} entries, not {true.size}.", hint)
    require(np.isfinite(yours).all(), f"{what} is not finite.", hint)
    yours = yours.reshape(true.shape) if yours.squeeze().shape == true.squeeze().shape else yours
    error = np.linalg.norm(yours - true) / np.linalg.norm(true)
    way = "wrong" if true.size > 1 else "too large" if yours > true else "too small"
    require(error <= tol, f"{what} is {way}, by {error:.2%} on a test case.", hint)


def scatter(variables, rng):
    """Give the variables random values. An orthonormal one is a single direction here."""
    for variable in variables:
        value = rng.standard_normal(variable.shape)
        is_unit = isinstance(variable, so.Orthonormal)
        variable.value = value / np.linalg.norm(value) if is_unit else value


def formula(problem, variables, truth, hint, sense="minimize"):
    """Require that the objective equals ``truth`` of the variables' values, at random points."""
    require(
        isinstance(problem, so.Problem),
        f"Your function returns a {type(problem).__name__}, not a sandwich_opt Problem.",
        "Wrap the objective, and any constraints, in so.Problem(...).",
    )
    require(
        sense == problem.objective.NAME,
        "Your problem pushes its objective the wrong way.",
        "Should it be small, or large?",
    )
    rng = np.random.default_rng(0)
    for _ in range(10):
        scatter(variables, rng)
        true = truth(*(variable.value for variable in variables))
        agree(problem.objective.value, true, "Your objective", hint)
