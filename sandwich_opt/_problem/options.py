"""Every constant of the methods, with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    # Stopping

    #: The relative reduction of the objective that counts as none.
    tol: float = 1e-7
    #: Stationarity and complementarity must be within this multiple of ``tol``.
    residual_factor: float = 10.0
    #: The further factor on stationarity where a step keeps a semidefinite cone. On its curved
    #: edge, a solver's point is only as accurate as the square root of its tolerance.
    conic_factor: float = 100.0
    #: A row holds if a move of this many units would mend it. Solvers reach about a tenth of it.
    feasible: float = 1e-8
    #: A relative change that round-off could have made.
    round_off: float = 1e-14
    #: A point this many times its first scale away, still descending, is running away.
    far: float = 1e12

    # Sequential convex programming

    #: The damping at first, at which a gradient step is one unit long; and its least and greatest.
    damping: float = 1.0
    least_damping: float = 1e-14
    most_damping: float = 1e6
    #: Levenberg and Marquardt's factors on it, after a full step and (at least) after a short one.
    relax: float = 0.02
    tighten: float = 4.0
    #: The share of the predicted reduction that a step must achieve (Armijo).
    armijo: float = 1e-2
    #: The shortest share of a step that the line search tries.
    shortest: float = 1e-6
    #: The share of the predicted reduction after which a full step is damped less.
    agreement: float = 0.25
    #: No step may add more to the violation than a move of this many units mends.
    most_violation: float = 0.5
    #: A penalty parameter is at least this multiple of its multiplier (Powell).
    penalty_margin: float = 1.5
    #: An elastic row's penalty, in the objective's variation for one unit of violation. A hard
    #: row whose multiplier is this many times higher again is as good as inconsistent.
    elastic: float = 1e3
    #: Weights of the curvature that may be added across the active rows, beside a Hessian of 1.
    augmentations: tuple[float, ...] = (0, 1, 10, 100, 1000)
    #: A start is pushed this many units inside its bounds, where no slope is pinned at zero.
    push: float = 1e-2
    #: A step goes at most this share of the way to an edge at which a slope is infinite.
    to_boundary: float = 0.99
    #: A coordinate's unit is within this factor of the move that matters as much as another's.
    least_unit: float = 0.1
    #: Lengths, in units, at which the check for a saddle looks for descent.
    nudges: tuple[float, ...] = (1e-1, 1e-2, 1e-3)
    #: Entries below this many units are taken for zeros that a solver has blurred.
    zero_threshold: float = 1e-7

    # The size of a step

    #: Rows of a large constraint in a step, beside the active ones. Maxima and hinges follow it.
    working_rows: int = 64
    #: How often a step is solved again with the rows that its trial showed missing.
    rounds: int = 6
    #: Entries of a smooth atom that stay whole. Past it, cones cost more than they save.
    cone_rows: int = 600
    #: Variables up to which an eigendecomposition is cheap beside the rest of a step.
    dense_size: int = 150
    #: Variables up to which a dense step is taken at all, when gradients alone are not enough.
    largest_dense: int = 500
    #: Entries of the Jacobians that a Hessian needs, past which gradients alone are quicker.
    hessian_work: float = 3e6

    # Starts and annealing

    #: Random starts that are drawn, for one to lie in every atom's domain.
    draws: int = 20
    #: A hot stage only has to find the basin: its steps, and its tolerance.
    hot_steps: int = 10
    hot_tol: float = 1e-4
    #: The tolerance to which a maximum over data is annealed, before exact steps take over.
    soft_tol: float = 1e-3
    #: Entries of an array past which that annealing, which has no working set, costs too much.
    annealed_entries: int = 100_000

    # Steps from gradients alone

    #: Pairs in L-BFGS's memory, its iterations in one step, and the steps for one inner problem.
    memory: int = 10
    sweep: int = 40
    sweeps: int = 5
    #: Steps of L-BFGS after which a formula that can afford Newton's gets them.
    patience: int = 25
    #: The trials of its line search, and the share of the slope that may remain (Wolfe).
    trials: int = 25
    wolfe: float = 0.9
    #: The first temperature of kinks and rows, as a share of their size; and that near a solution.
    temperature: float = 0.3
    warm_temperature: float = 0.01
    #: The stationarity to which the first inner problem is solved.
    first_target: float = 1e-2
    #: A residual must fall by this factor in each round, or its temperature does (Bertsekas).
    cooling: float = 0.25
    #: The length, in units, of a difference of gradients; and how many estimate a row's length.
    difference: float = 1e-6
    probes: int = 4
    #: Hessian products that the check for a saddle takes.
    lanczos: int = 10

    @property
    def residual_tol(self) -> float:
        return self.residual_factor * self.tol
