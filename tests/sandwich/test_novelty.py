"""The rate of false alarms holds on awkward training data, or the fit says why it may not."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.signal import lfilter
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel

import sandwich_opt as so
from sandwich_opt._modeling.folds import dependence_range
from sandwich_opt._sandwich.novelty import Folds

X, NEW = np.split(np.random.default_rng(0).standard_normal((2060, 6)), [60])
QUICK = {"contamination": 0.05, "n_init": 1, "tol": 1e-2, "schedule": ()}


def detector(**settings):
    return so.Sandwich("auto", **{"kernel": "rbf"} | QUICK | settings)


@pytest.mark.parametrize(("times", "jitter"), [(2, 0), (3, 0), (3, 1e-5), (3, 0.03)])
def test_copies_do_not_raise_the_false_alarms(times, jitter):
    rng = np.random.default_rng(1)
    rows = rng.permutation(np.tile(X, (times, 1))) + jitter * rng.normal(size=(60 * times, 6))
    with warnings.catch_warnings(action="error"):
        assert 0.005 < np.mean(detector().fit(rows).predict(NEW) < 0) < 0.11


def test_copies_in_a_precomputed_kernel():
    rows = np.tile(X, (3, 1))
    model = detector(kernel="precomputed").fit(rbf_kernel(rows, gamma=0.3))
    assert 0.005 < np.mean(model.predict(rbf_kernel(NEW, rows, gamma=0.3)) < 0) < 0.11


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_copies_leave_a_linear_threshold_as_it_is(form):
    model = so.Sandwich(0, contamination=0.1)
    assert model.fit(form(np.repeat(X, 3, axis=0))).offset_ == pytest.approx(
        model.fit(X).offset_, rel=1e-2
    )


@pytest.mark.parametrize("rank", [5, 23, 27, 29, 40])
def test_the_rate_holds_at_every_rank_or_the_rank_is_refused(rank):
    known, new = np.split(np.random.default_rng(0).random((1030, 100)), [30])
    model = so.Sandwich(rank, **QUICK | {"contamination": 0.1})
    if rank > 23:  # the 24 rows of a fold span no more
        with pytest.raises(ValueError, match=f"rank {rank}"):
            model.fit(known)
    else:
        assert 0.01 < np.mean(model.fit(known).predict(new) < 0) < 0.2


@pytest.mark.parametrize(
    "kind",
    [so.Sandwich, lambda rank, **rest: so.Slab(kernel_components=rank, **rest)],
    ids=["sandwich", "slab"],
)
def test_a_kernel_holds_the_rate_at_a_rank_past_its_rows(kind):
    assert np.mean(kind(70, kernel="rbf", **QUICK).fit(X).predict(NEW) < 0) < 0.15


def readings(memory, count):
    noise = np.random.default_rng(0).standard_normal((count + 200, 6))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[200:]


def test_the_rate_holds_on_readings_in_time_order():
    known, new = np.split(readings(0.9, 3300), [300])
    model = detector().fit(known)
    assert 0.01 < np.mean(model.predict(new) < 0) < 0.11 and "consecutive" in model.explain()


@pytest.mark.parametrize("memory", [0.8, 0.95, 0.98])
def test_white_noise_does_not_hide_how_far_a_dependence_reaches(memory):
    lag = dependence_range(readings(memory, 2000) + NEW[::-1, ::-1])
    assert memory**lag < 0.15 and memory ** (lag / 8) > 0.3


def test_the_rate_holds_on_readings_under_white_noise():
    known, new = np.split(readings(0.97, 2000) + NEW[::-1, ::-1], [500])
    model = so.Sandwich(3, **QUICK).fit(known)
    assert 0.01 < np.mean(model.predict(new) < 0) < 0.08 and "consecutive" in model.explain()


@pytest.mark.parametrize(
    ("memory", "count", "noise"), [(0.99, 500, 2), (0.998, 500, 1), (0.97, 200, 1)]
)
def test_a_slow_change_under_heavy_noise_is_not_taken_for_jumps(memory, count, noise):
    with warnings.catch_warnings(action="ignore"):
        assert dependence_range(readings(memory, count) + noise * NEW[:count, ::-1]) > 8


def test_rare_spikes_do_not_make_sorted_classes_look_gradual():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    assert dependence_range(X[order][np.argsort(y[order], kind="stable")]) == 1


def test_dependent_distances_count_as_fewer_points():
    rows, series = np.arange(4000), readings(0.8, 4000)[:, 0]
    assert Folds([], 0.05, rows, 1).count(rows, series) == 4000
    assert Folds([], 0.05, rows, 32).count(rows, series) == pytest.approx(4000 / 9, rel=0.3)


@pytest.mark.parametrize(("classes", "each", "spread"), [(2, 200, 1), (40, 10, 2), (50, 5, 4)])
def test_classes_of_any_size_are_no_dependence(classes, each, spread):
    rows = np.repeat(spread * X[:classes], each, axis=0) + NEW[: classes * each]
    assert dependence_range(rows) == 1


@pytest.mark.parametrize(
    "rows", [NEW[:200].cumsum(axis=0), NEW[:200] + np.linspace(0, 2, 200)[:, None]]
)
def test_readings_that_never_settle_are_pointed_out(rows):
    with pytest.warns(UserWarning, match="drift"):
        so.Sandwich(1, **QUICK).fit(rows)


@pytest.mark.parametrize("classes", [3, 10])
def test_rows_sorted_by_class_detect_as_well_as_shuffled_ones(classes):
    centres = 4 * X[: 2 * classes]
    rows = np.repeat(centres[:classes], 150 // classes, axis=0) + NEW[:150]
    novel = np.repeat(centres[classes:], 20, axis=0) + NEW[-20 * classes :]
    models = detector().fit(rows), detector().fit(np.random.default_rng(0).permutation(rows))
    in_order, shuffled = (np.mean(model.predict(novel) < 0) for model in models)
    assert in_order > max(shuffled - 0.1, 0.8) and "consecutive" not in models[0].explain()


def test_too_few_distinct_rows_are_pointed_out():
    with pytest.warns(UserWarning, match="only 5 distinct rows"):
        detector().fit(np.tile(X[:5], (8, 1)))


@pytest.mark.parametrize("spread", [0.1, 8])
def test_outliers_among_the_training_rows_are_pointed_out(spread):
    dirty = np.vstack([NEW[:95], 6 + spread * X[:5]])
    with pytest.warns(UserWarning, match=r"training rows lie far .* row 9\d"):
        detector().fit(dirty)
    with warnings.catch_warnings(action="error"):
        model = detector().fit(dirty, sample_weight=np.arange(100) < 95)
    assert (model.predict(dirty[95:]) == -1).all()


def test_unscaled_columns_are_pointed_out():
    with pytest.warns(UserWarning, match="Scale them"):
        detector(contamination=None).fit(X[:, :3] * [1e6, 1, 1e-3])


def test_a_column_that_is_mostly_zero_has_a_scale_too():
    rare = (np.arange(len(X)) % 6 == 0) * 1.0
    with pytest.warns(UserWarning, match="Scale them"):
        detector(contamination=None).fit(np.c_[1e4 * X, rare])
