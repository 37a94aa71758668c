"""No part passes on points that do not determine its feature, and none that should is held up."""

import re
import warnings
from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ortho_group

from sandwich_opt import metrology

GRID = np.array(list(product(np.linspace(0, 100, 11), (0, 25, 50))))
BASE, TOP = np.c_[GRID, 0 * GRID[:, 0]], np.c_[GRID, 20 + 0 * GRID[:, 0]]


def rings(count, heights, radii=10.0, oval=0.0, arc=2 * np.pi):
    angles = np.arange(count) * arc / count
    r = np.broadcast_to(radii, len(heights))[:, None] + oval * np.cos(2 * angles)
    points = [r * np.cos(angles), r * np.sin(angles), np.outer(heights, np.ones(count))]
    return np.stack(points, axis=-1).reshape(-1, 3).round(12)


def ball(count, error=0.0):
    """Opposite points share a radius, so no other centre does better."""
    half = np.vstack([np.eye(3), list(product([1], (-1, 1), (-1, 1))) / np.sqrt(3)])
    half = half * (10 + error * (np.arange(7) < 3))[:, None]
    return np.vstack([half, -half])[:count]


def zigzag(count, error):
    return np.c_[np.arange(count) * 10.0, error * (np.arange(count) % 2), np.zeros(count)]


def known(kind, error, count):
    """Symmetric, noise-free points whose zone is ``error``, and any datum."""
    return {
        "flatness": [rings(4 * count, [0]) + np.outer(np.arange(4 * count) % 2, [0, 0, error])],
        "straightness": [zigzag(2 + count, error)],
        "roundness": [rings(4 * count, [0], oval=error / 2)],
        "sphericity": [ball(14, error)],
        "cylindricity": [rings(4 * count, [0, 15, 30], oval=error / 2)],
        "parallelism": [TOP + np.outer(GRID[:, 0], [0, 0, error / 100]), BASE],
        "perpendicularity": [np.c_[GRID[:, 0], error * GRID[:, 1] / 50, GRID[:, 1]], BASE],
    }[kind]


def moved(surfaces, seed):
    turn = ortho_group.rvs(3, random_state=seed) if seed % 2 else np.eye(3)
    return [(each + 40 * seed) @ turn for each in surfaces]


#: The fewest points that can show an error of each kind.
LEAST = {"flatness": 4, "straightness": 3, "roundness": 4, "sphericity": 5, "cylindricity": 6}
LEAST |= {"parallelism": 3, "perpendicularity": 3}


@pytest.mark.parametrize("kind", LEAST)
@settings(max_examples=6)
@given(seed=st.integers(0, 9), error=st.sampled_from([0, 0.04]), count=st.integers(1, 3))
def test_symmetric_points_get_their_width_and_verdict(kind, seed, error, count):
    with warnings.catch_warnings(action="error"):
        zone = getattr(metrology, kind)(*moved(known(kind, error, count), seed), time_limit=20)
    assert zone.width == pytest.approx(error, rel=1e-4, abs=1e-9)
    assert (zone.verdict(0.041), zone.verdict(0.039)) == ("pass", "fail" if error else "pass")


@pytest.mark.parametrize("kind", LEAST)
@settings(max_examples=4)
@given(seed=st.integers(0, 99), repeats=st.integers(1, 3))
def test_one_place_too_few_never_passes_however_often_it_is_probed(kind, seed, repeats):
    rng, (points, *datum) = np.random.default_rng(seed), known(kind, 0.04, 3)
    points = np.repeat(rng.permutation(points)[: LEAST[kind] - 1], repeats, axis=0)
    points += rng.normal(0, 1e-4, points.shape)
    with warnings.catch_warnings(action="ignore"):
        try:
            zone = getattr(metrology, kind)(*moved([points, *datum], seed), time_limit=0.1)
        except ValueError as error:
            assert re.search("at least|undefined|fits the points better", str(error))
        else:
            assert zone.doubts and zone.verdict(1e3) == "undecided"


@pytest.mark.parametrize("kind", ["flatness", "straightness", "roundness"])
def test_barely_enough_points_pass(kind):
    points = known(kind, 0.04, 1)[0]
    assert len(points) == LEAST[kind] and getattr(metrology, kind)(points).verdict(0.05) == "pass"


@pytest.mark.filterwarnings("ignore:.*could not show ovality")
@pytest.mark.parametrize(("count", "length"), [(4, 30), (4, 5), (4, 200), (3, 30)])
def test_a_cylinder_across_the_shaft_does_not_pass_it(count, length):
    points = rings(count, [0, length], [10, 10.05])
    with pytest.warns(UserWarning, match="also fit a cylinder"):
        assert metrology.cylindricity(points).verdict(0.03) == "undecided"
    for nominal in ({"axis": [0, 0, 1]}, {"axis": [0.1, 0, -1]}, {"diameter": 20}):
        zone = metrology.cylindricity(points, **nominal)
        assert zone.width == pytest.approx(0.05) and zone.verdict(0.03) == "fail"
        assert zone.verdict(0.06) == ("pass" if count > 3 else "undecided")  # three hide ovality


def test_two_well_measured_sections_are_enough():
    assert metrology.cylindricity(rings(8, [0, 60], [10, 10.05])).verdict(0.06) == "pass"


X = np.linspace(0, 100, 40)
LINE = np.c_[X, 1e-3 * np.cos(7 * X), 0.3 * np.sin(X / 9)]
RING = rings(24, [0]) + np.outer(np.sin(np.arange(24) ** 2), [0, 0, 0.02])


@pytest.mark.parametrize(
    ("kind", "surfaces", "nominal", "message"),
    [
        ("flatness", [LINE], {}, "along one line"),
        ("flatness", [LINE], {"axis": [0, 0, 1]}, "90° from the nominal"),
        ("flatness", [np.c_[X, LINE[:, 1], 3 * np.sin(X / 30)]], {}, "bow of"),
        ("flatness", [np.c_[X, LINE[:, 1], 2 * np.sin(X / 9)]], {}, "bow of"),
        ("parallelism", [TOP, np.c_[X, LINE[:, 1], X**2 / 900][::6]], {}, "datum.*bow of"),
        (
            "cylindricity",
            [np.vstack([rings(20, [0]), [10.05, 0, 30]])],
            {"time_limit": 0.3},
            "taper",
        ),
        ("parallelism", [LINE, BASE], {}, "along one line"),
        ("perpendicularity", [LINE[:, ::-1], BASE], {}, "along one line"),
        ("roundness", [rings(20, [0], arc=0.05)], {}, "along one line"),
        ("roundness", [rings(8, [0, 5])], {}, "stray"),
        ("roundness", [RING], {"diameter": 30}, "diameter is 20"),
        ("sphericity", [RING], {"diameter": 20}, "in one plane"),
        ("cylindricity", [RING], {}, "in one plane"),
        ("cylindricity", [rings(8, [0, 9, 20])], {"axis": [1, 0, 0]}, "90° from the nominal"),
    ],
)
def test_points_that_do_not_cover_the_feature(kind, surfaces, nominal, message):
    with pytest.warns(UserWarning, match=message):
        assert getattr(metrology, kind)(*surfaces, **nominal).verdict(1) == "undecided"


def lines(degrees, count=8, length=60):
    """Scan lines along a shaft of radius 10."""
    turns, heights = np.meshgrid(np.radians(degrees), np.linspace(0, length, count))
    return np.c_[10 * np.cos(turns.ravel()), 10 * np.sin(turns.ravel()), heights.ravel()]


def latitudes(count, *heights):
    return rings(count, heights, np.sqrt(100 - np.square(heights)))


def plate(*points):
    return np.pad(np.vstack(points), [(0, 0), (0, 1)])


def probed(points, seed):
    """With a probe's noise, in any position."""
    return moved([points + np.random.default_rng(seed).normal(0, 1e-3, points.shape)], seed)[0]


ALONG, ACROSS = np.c_[X, 0 * X], np.c_[0 * X, X]
CORNERS = np.array(list(product((0.0, 100), repeat=2)))
BLIND = [
    ("flatness", plate(ALONG, [30, 2]), "twist"),
    ("flatness", plate(ALONG[::13], [30, 60]), "twist"),
    ("flatness", plate(ALONG, ACROSS), "twist"),
    ("flatness", plate(ALONG + [0, 50], ACROSS + [50, 0]), "twist"),
    ("flatness", plate(ALONG, ALONG + [0, 60]), "bow"),
    ("straightness", np.c_[np.repeat([0, 0.5, 99, 100], 2), np.zeros(8)], "bow"),
    ("roundness", lines([0, 2, 120, 122, 240, 242], 1), "ovality"),
    ("sphericity", latitudes(12, -5, 5), "flattening"),
    ("sphericity", latitudes(20, 1, 3), "flattening"),
    ("sphericity", np.vstack([latitudes(4, 0), [0, 0, 10]]), "flattening"),
    ("cylindricity", np.vstack([rings(24, [0]), lines([0, 90])]), "taper"),
    ("cylindricity", np.vstack([rings(12, [20]), lines([10, 140])]), "taper"),
    ("cylindricity", lines([0, 120, 240]), "ovality"),
    ("cylindricity", lines([0, 90, 180, 270]), "ovality"),
    ("cylindricity", np.vstack([rings(24, [0]), lines([0, 180])]), "tilt"),
    ("cylindricity", np.vstack([rings(24, [0]), lines([0, 180]), [0, 10, 60]]), "own error"),
    ("cylindricity", rings(3, [0, 30, 60]), "ovality"),
]


@pytest.mark.parametrize(("kind", "points", "error"), BLIND, ids=range(len(BLIND)))
def test_points_that_could_not_show_an_error_do_not_pass(kind, points, error):
    points = probed(points, 1) if points.shape[1] == 3 else points
    with warnings.catch_warnings(action="ignore"):
        zone = getattr(metrology, kind)(points, time_limit=0.1)
    assert zone.verdict(1) == "undecided"
    assert re.search(f"could not show.*{error}.*Probe", zone.doubts[0])


@pytest.mark.parametrize(("kind", "points"), [BLIND[i][:2] for i in (4, 7, 10)], ids=range(3))
def test_the_advised_point_mends_the_plan(kind, points):
    measure = getattr(metrology, kind)
    with warnings.catch_warnings(action="ignore"):
        advised = re.search(r"near \((.*)\)", measure(points, time_limit=0.1).doubts[0])[1]
        mended = np.vstack([points, np.array(advised.split(","), float)])
        assert not measure(mended, time_limit=0.1).doubts


ORDINARY = [
    ("flatness", plate(CORNERS)),
    ("flatness", plate(CORNERS, [50, 50])),
    ("flatness", plate(CORNERS, [50, 0], [50, 100])),
    ("flatness", plate(ALONG, ACROSS, ALONG + [0, 100], ACROSS + [100, 0])),
    ("flatness", rings(24, [0])),
    ("roundness", rings(5, [0])),
    ("roundness", rings(9, [0], arc=0.6)),
    ("sphericity", latitudes(9, -2, 0, 2)),
    ("sphericity", np.vstack([latitudes(4, 0, 7), [0, 0, 10]])),
    *(("cylindricity", rings(count, [0, 30, 60])) for count in (4, 5, 24)),
    ("cylindricity", rings(6, [0, 30, 60], arc=1.5)),
]


@pytest.mark.parametrize(("kind", "points"), ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_plans_get_a_verdict(kind, points):
    with warnings.catch_warnings(action="ignore"):
        assert getattr(metrology, kind)(probed(points, 3), time_limit=0.1).verdict(0.02) == "pass"


def test_a_narrow_strip_passes_with_its_nominal_normal():
    assert metrology.flatness(BASE * [10, 0.1, 1], axis=[0, 0, 1]).verdict(0.01) == "pass"


@pytest.mark.parametrize("across", [np.arange(40) % 2, np.random.default_rng(0).random(40)])
def test_a_strip_that_is_probed_across_is_no_scan_line(across):
    assert metrology.flatness(np.c_[X, 4 * across, LINE[:, 1]]).verdict(0.01) == "pass"


def test_a_frame_and_its_datum_must_share_their_unit():
    top = pd.DataFrame(TOP, columns=["x_in", "y_in", "z_in"])
    with pytest.raises(ValueError, match="datum, mixes the units in and mm"):
        metrology.parallelism(top, pd.DataFrame(BASE, columns=["x_mm", "y_mm", "z_mm"]))


def test_a_nearly_collinear_datum_neither_passes_nor_fails_a_part():
    with pytest.warns(UserWarning, match="points of the datum"):
        zone = metrology.parallelism(TOP, LINE)
    assert zone.verdict(0.1) == zone.verdict(1e3) == "undecided"


@pytest.mark.parametrize(("seed", "side"), [(0, None), (1, None), (0, [0, 0, 1])])
def test_the_one_sided_datum_matches_its_quadratic_program(seed, side):
    heights = 0.02 * (GRID[:, 0] / 100) ** 6
    plane = np.c_[GRID, np.ones(len(GRID))] @ (tilt := cp.Variable(3))
    depths = 1e3 * (plane - heights if side else heights - plane)
    cp.Problem(cp.Minimize(cp.sum_squares(depths)), [depths >= 0]).solve("CLARABEL")
    surfaces = moved([TOP, np.c_[GRID, heights]], seed)
    assert metrology.parallelism(*surfaces).width == pytest.approx(0.02)
    rule = {"datum_rule": "constrained-least-squares", "datum_outward": side}
    zone = metrology.parallelism(*surfaces, **rule)
    assert zone.width == pytest.approx(np.ptp(GRID @ tilt.value[:2]), rel=1e-5)
    with pytest.raises(ValueError, match="datum_outward"):
        metrology.parallelism(BASE, BASE, datum_rule="constrained-least-squares")


def test_a_frame_is_read_by_its_names():
    points = rings(8, [0, 15, 30], oval=0.02)
    polar = {"angle": np.tile(np.arange(8) * 45.0, 3), "radius": np.hypot(*points.T[:2])}
    with pytest.warns(UserWarning, match="polar trace"):
        zone = metrology.cylindricity(pd.DataFrame({"z": points[:, 2], **polar}))
    assert zone.width == pytest.approx(0.04)
    frame = pd.DataFrame(points, columns=list("XYZ"))
    with pytest.warns(UserWarning, match=r"carried, not fitted: 1 \(id\)"):
        assert metrology.roundness(frame[["X", "Y"]].reset_index(names="id")).radius == 10
    assert metrology.cylindricity(frame[list("ZXY")]).direction == pytest.approx([0, 0, 1])
    for names, message in [(["theta", "phi", "r"], "angle"), (["a_mm", "b_mm", "c (in)"], "mixes")]:
        with pytest.raises(ValueError, match=message):
            metrology.sphericity(pd.DataFrame(points, columns=names))
