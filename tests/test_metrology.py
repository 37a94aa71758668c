"""Minimum zones that are known by construction, or by a global optimiser."""

import numpy as np
import pytest
from samples import BACKENDS
from scipy.optimize import differential_evolution
from scipy.stats import ortho_group

from sandwich_opt import metrology

RNG = np.random.default_rng(0)


def plate():
    """Three low corners round one high centre: the zone is 0.01."""
    points = RNG.uniform(-1, 1, (200, 3)) * [20, 20, 0.004]
    points[:4] = [[-50, -50, -0.005], [50, -50, -0.005], [0, 60, -0.005], [0, 0, 0.005]]
    return points @ ortho_group.rvs(3, random_state=0) + 500


@pytest.mark.parametrize("solver", [*BACKENDS, "auto"])
@pytest.mark.parametrize("method", ["exact", "saddle"])
def test_flatness(solver, method):
    zone = metrology.flatness(plate(), solver=solver, method=method)
    assert zone.width == pytest.approx(0.01, rel=1e-6) and zone.width < zone.least_squares_width
    assert zone.contacts.tolist() == [0, 1, 2, 3]


def test_straightness_in_the_plane_and_in_space():
    zone = metrology.straightness([[0, 0], [5, 0.2], [10, 0], [3, 0.1]])
    assert zone.width == pytest.approx(0.2) and abs(zone.direction[0]) == pytest.approx(1)
    turns = np.arange(60) * 2 * np.pi / 6
    zone = metrology.straightness(np.c_[np.cos(turns), np.sin(turns), 5 * (np.arange(60) // 6)])
    assert zone.width == pytest.approx(2) and zone.status == "OPTIMAL"


@pytest.mark.parametrize("arc", [2 * np.pi, 1.5])
def test_roundness_matches_a_global_optimiser(arc):
    angles, radii = RNG.uniform(0, arc, 40), 5 + RNG.uniform(-0.1, 0.1, 40)
    points = np.c_[radii * np.cos(angles), radii * np.sin(angles)]
    oracle = differential_evolution(
        lambda c: np.ptp(np.linalg.norm(points - c, axis=1)), [(-2, 2)] * 2, tol=1e-10, seed=0
    )
    zone = metrology.roundness(points + 100)
    assert zone.width == pytest.approx(oracle.fun, rel=1e-6) and zone.status == "OPTIMAL"
    assert len(zone.contacts) == 4 and zone.width <= zone.least_squares_width


@pytest.mark.parametrize(
    ("measure", "points", "message"),
    [
        (metrology.flatness, np.zeros((5, 2)), "3 columns"),
        (metrology.flatness, np.outer(range(5), [1, 2, 3]), "one line"),
        (metrology.roundness, np.outer(range(5), [1, 2]), "one line"),
        (metrology.straightness, [[0, np.nan], [1, 1]], "points contains NaN"),
    ],
)
def test_undefined_zones_are_refused(measure, points, message):
    with pytest.raises(ValueError, match=message):
        measure(points)


@pytest.mark.parametrize("solver", ["auto", "SCS", "OSQP"])
def test_a_width_has_all_its_digits(solver):
    points = [[0, 0, 0], [9, 0, 0], [0, 9, 0], [3, 3, 0.2]]
    assert metrology.flatness(points, solver=solver).width == pytest.approx(0.2, abs=1e-14)
