import cvxpy as cp
import numpy as np

from .marking import agree, exercise, formula, require


@exercise
def prediction(area):
    def least(volume, radius):
        return 2 * np.pi * radius**2 + 2 * volume / radius

    agree(
        area,
        least(335, 3.25),
        "Your prediction",
        "For each constraint, ask whether it became looser or tighter, and by how much.",
        tol=1e-3,
    )


@exercise
def box(write):
    s, h = cp.Variable(), cp.Variable()
    problem = write(s, h)
    formula(problem, [s, h], lambda s, h: s**2 + 4 * s * h, "Count one base and four walls.")
    for s.value, h.value in np.random.default_rng(0).uniform(0.5, 3, (100, 2)):
        allowed, volume = all(each.value() for each in problem.constraints), s.value**2 * h.value
        require(
            allowed == (volume >= 4),
            f"Your constraints {'allow' if allowed else 'forbid'} a box of {volume:.2f} litres.",
            "The volume is the base times the height, and it may be more than 4.",
        )


@exercise
def kkt(judge):
    jacobian = np.random.default_rng(0).standard_normal((2, 4))
    along = np.linalg.svd(jacobian)[2][-1]
    for y, rest, truth, case in [
        ([1, 2], 0, True, "the multipliers 1 and 2 balance the gradient"),
        ([3, 0], 0, True, "the multipliers 3 and 0 balance the gradient"),
        ([1, 2], 0.1, False, "the objective still falls along the constraints' edge"),
        ([1, -2], 0, False, "the objective falls on leaving one constraint's edge"),
    ]:
        require(
            bool(judge(rest * along - jacobian.T @ y, jacobian)) == truth,
            f"You {'reject' if truth else 'accept'} a point at which {case}.",
            "Solve for the multipliers. What must be zero, and which signs may they have?",
        )


@exercise
def bend(write):
    """Against differences of a quadratic f along a parabola on which g stays 0."""
    rng, t = np.random.default_rng(0), 1e-4
    for y in (0.5, 2.0):
        F, G = (each + each.T for each in rng.standard_normal((2, 3, 3)))
        normal, d = np.linalg.qr(rng.standard_normal((3, 2)))[0].T * [[2], [1]]
        ends = [s * d - s**2 * (d @ G @ d) / 8 * normal for s in (t, -t)]
        agree(
            write(F, G, normal, y, d),
            sum(x @ F @ x / 2 - y * normal @ x for x in ends) / t**2,
            "Your second derivative",
            "The curve accelerates, to stay on g = 0. Differentiate g(x(t)) twice to see how.",
            tol=1e-4,
        )
