import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from sandwich_opt._modeling.folds import assign_folds, find_copies


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_copies_are_those_that_a_loop_finds(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (40, 3)) * rng.choice([-1.0, 1.0], (40, 3))  # holds −0 too
    expected = [next(j for j in range(40) if (X[j] == row).all()) for row in X]
    for form in (X, X.astype(int), np.asfortranarray(X), sparse.csc_array(X), X[:, None]):
        assert find_copies(form).tolist() == expected


def test_a_set_is_a_copy_whatever_the_order_of_its_frames():
    a, b = np.random.default_rng(0).normal(size=(2, 4, 3))
    assert find_copies([a, b, a[::-1], a[:3], a[:, ::-1], b]).tolist() == [0, 1, 0, 3, 4, 1]


def test_folds_are_stratified_and_the_same_with_copies():
    X, y = np.random.default_rng(0).normal(size=(31, 2)), np.repeat([0, 1, 2], [20, 10, 1])
    plain = assign_folds(find_copies(X), np.random.default_rng(1), y)
    assert np.bincount(plain[:20]).tolist() == [4] * 5
    assert np.bincount(plain[20:30]).tolist() == [2] * 5
    assert plain[30] == -1
    for rows in (np.repeat(np.arange(31), 3), np.tile(np.arange(31), 2)):
        folds = assign_folds(find_copies(X[rows]), np.random.default_rng(1), y[rows])
        assert (folds == plain[rows]).all()
