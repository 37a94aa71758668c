"""Minimum zones that are known by construction, or by a global optimiser."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from samples import BACKENDS
from scipy.optimize import differential_evolution, least_squares
from scipy.stats import ortho_group
from sklearn.exceptions import ConvergenceWarning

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


def shaft(length, arc=2 * np.pi, n=60, seed=0):
    """Radii alternate between 10 ± 0.005 round three rings, so the zone is 0.01."""
    rng = np.random.default_rng(seed)
    angles = np.r_[np.tile(np.linspace(0, arc, 6, endpoint=False), 3), rng.uniform(0, arc, n)]
    radii = 10 + 0.005 * np.r_[np.tile([1, -1], 9), rng.uniform(-0.2, 1, n)]
    heights = length * np.r_[np.repeat([0, 0.5, 1], 6), rng.random(n)]
    return np.c_[radii * np.cos(angles), radii * np.sin(angles), heights]


TURN = ortho_group.rvs(3, random_state=1)


@pytest.mark.parametrize(("length", "arc"), [(1, 2 * np.pi), (2000, 2 * np.pi), (20, 1.5)])
def test_cylindricity_of_a_short_ring_a_long_shaft_and_an_arc(length, arc):
    points = shaft(length, arc) @ TURN + 300
    zone = metrology.cylindricity(points)
    radii = np.linalg.norm(np.cross(points - zone.center, zone.direction), axis=1)
    assert zone.width == pytest.approx(np.ptp(radii)) == pytest.approx(0.01, rel=1e-5)
    assert 0.0099 < zone.lower_bound <= 0.01 + 1e-12 < zone.least_squares_width
    assert abs(zone.direction @ TURN[2]) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:The points do not determine")
def test_a_narrow_helical_track_on_a_long_shaft():
    rng = np.random.default_rng(0)
    angles, radii = rng.uniform(0, 0.5, 300), 10 + rng.uniform(-1e-5, 1e-5, 300)
    heights = 1e4 * angles + rng.uniform(0, 1000, 300)
    points = np.c_[radii * np.cos(angles), radii * np.sin(angles), heights]
    zone = metrology.cylindricity(points, time_limit=1e-6)  # the start must be right already
    assert zone.width < 3e-5 and zone.least_squares_diameter == pytest.approx(20, rel=1e-3)


@pytest.mark.filterwarnings("ignore:The points do not determine")
def test_no_cylinder_beats_the_lower_bound():
    points = shaft(15)[18:28] + np.random.default_rng(1).normal(0, 0.5, (10, 3))

    box = [(0, np.pi)] * 2 + [(-20, 20)] * 3
    oracle = differential_evolution(
        lambda p: np.ptp(
            np.linalg.norm(np.cross(points[:, None] - p[2:].T, _axis(*p[:2])), axis=2), axis=0
        ),
        box,
        vectorized=True,
        updating="deferred",
        polish=False,
        seed=0,
    )
    zone = metrology.cylindricity(points)
    assert 0.999 * zone.width < zone.lower_bound <= zone.width <= oracle.fun * (1 + 1e-6)


def _axis(polar, azimuth):
    return np.c_[np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]


@pytest.mark.parametrize("cap", [np.pi, 0.7])
def test_sphericity_matches_independent_optimisers(cap):
    rng = np.random.default_rng(0)
    points = _axis(rng.uniform(0, cap, 30), rng.uniform(0, 7, 30)) * rng.uniform(5, 5.1, (30, 1))

    def radii(center):
        return np.linalg.norm(points - center, axis=1)

    oracle = differential_evolution(lambda c: np.ptp(radii(c)), [(-2, 2)] * 3, tol=1e-8, seed=0)
    fitted = least_squares(lambda p: radii(p[:3]) - p[3], [0, 0, 0, 5], xtol=1e-14, ftol=1e-14)
    zone = metrology.sphericity(points - 40)
    assert zone.width == pytest.approx(oracle.fun, rel=1e-6) and zone.status == "OPTIMAL"
    assert zone.least_squares_diameter == pytest.approx(2 * fitted.x[3], rel=1e-7)


@pytest.mark.parametrize("unit", [1, 1e-110, 1e-200, 1e160])
def test_a_ring_in_any_plane_and_any_unit(unit):
    ring = shaft(0)
    for points in (ring[:, :2], ring @ TURN + 7):
        zone = metrology.roundness(points * unit)
        assert zone.width / unit == pytest.approx(0.01) and zone.status == "OPTIMAL"


@pytest.mark.parametrize(("name", "unit"), [("angle", 1), ("Theta (rad)", np.pi / 180)])
def test_a_header_is_enough_for_a_polar_trace(name, unit):
    angles = np.array([0, 45.5, 90, 135, 180, 225, 270, 315]) * unit
    trace = pd.DataFrame({"radius": [200, 171, 100, 29, 1, 29, 100, 171], name: angles})
    with pytest.warns(UserWarning, match="polar trace.*" + ("degrees" if unit == 1 else "radians")):
        assert metrology.roundness(trace).width == pytest.approx(40.568, abs=1e-3)


def test_a_datum_fixes_the_orientation():
    grid = np.array(list(product((0, 5, 10), repeat=2)), dtype=float)
    datum = np.c_[grid, 0 * grid[:, 0]] @ TURN
    top = np.c_[grid, 8 + 0.003 * grid[:, 0]] @ TURN
    wall = np.c_[grid[:, 0], 0.002 * grid[:, 1], grid[:, 1]] @ TURN
    assert metrology.flatness(top).width < 1e-12
    assert metrology.parallelism(top, datum).width == pytest.approx(0.03)
    assert metrology.perpendicularity(wall, datum).width == pytest.approx(0.02)


@pytest.mark.parametrize("corners", [8, 24])
def test_the_straightness_of_a_regular_polygon_is_proved(corners):
    angles = np.arange(corners) * 2 * np.pi / corners
    zone = metrology.straightness(np.c_[np.cos(angles), np.sin(angles), 0 * angles] @ TURN)
    assert zone.width == pytest.approx(2 * np.cos(np.pi / corners)) and zone.status == "OPTIMAL"


def test_a_zone_that_was_cut_short_is_valid_and_condemns_no_part():
    points = _axis(*np.random.default_rng(0).uniform(0, 7, (2, 5000)))
    with pytest.warns(ConvergenceWarning):
        zone = metrology.flatness(points, time_limit=1e-6)
    assert zone.status == "TIME_LIMIT" and zone.width <= zone.least_squares_width
    tolerances = zone.width, 0.99 * zone.width, 0.99 * zone.lower_bound
    assert list(map(zone.verdict, tolerances)) == ["pass", "undecided", "fail"]
    with pytest.warns(ConvergenceWarning):
        assert metrology.parallelism(plate(), points, time_limit=1e-6).verdict(1e9) == "undecided"
