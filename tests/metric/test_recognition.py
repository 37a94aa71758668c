"""What surrounds RLMNN's descent: the ingredients, the embedding and the probabilities."""

import warnings

import numpy as np
import pandas as pd
import pytest
from samples import lit_sets
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_digits

import sandwich_opt as so
from sandwich_opt._cli.main import main

OFF = dict.fromkeys(["sqrt", "standardize", "decorrelate", "affine", "soft"], False)
STILL = so.RLMNN(strength=np.inf, whiten=0)
SETS, Y = lit_sets(6, frames=12)


def still(**settings):
    return clone(STILL).set_params(**settings)


def blobs(n, size=6, apart=2.0, seed=0):
    y = np.arange(n) % 3
    return np.random.default_rng(seed).standard_normal((n, size)) + apart * np.eye(size)[y], y


def halved_squares(projectors):
    flat = np.reshape(projectors, (len(projectors), -1))
    return cdist(flat, flat, "sqeuclidean") / 2


@pytest.mark.parametrize("name", ["sqrt", "standardize", "decorrelate", "affine"])
def test_each_step_for_vectors_can_be_switched_off(name):
    X, y = blobs(30)
    every, without = still().fit(X := np.exp(X), y), still(**{name: False}).fit(X, y)
    assert set(every.ingredients_) - set(without.ingredients_) == {name}
    assert np.abs(every.pairwise_distances(X) - without.pairwise_distances(X)).max() > 0.01


def test_the_labels_can_overrule_the_root_for_sets():
    rng, y = np.random.default_rng(0), np.arange(24) % 4
    planes = 1 + 0.1 * rng.random((4, 2, 30))
    linear = rng.random((24, 3, 2)) ** 4 @ (planes + 30 * np.eye(2, 30))[y]
    assert "sqrt" in still().fit(linear**2, y).ingredients_
    assert "sqrt" not in still().fit(linear, y).ingredients_
    assert "sqrt" not in still().fit(SETS, Y).ingredients_


def test_with_all_of_them_off_the_distance_is_the_papers():
    bases = np.linalg.svd(SETS)[2][:, :2]
    model = still(subspace_dim=2, loss="squared", **OFF).fit(SETS, Y)
    assert model.pairwise_distances(SETS) ** 2 == pytest.approx(halved_squares(bases.mT @ bases))


def test_an_explicit_width_keeps_the_shapes():
    X, y = blobs(30)
    model = still(n_components=4).fit(np.exp(X), y)
    assert model.components_.shape == model.init_components_.shape == (4, 6)
    assert model.transform(X).shape == (30, 10) and not set(model.ingredients_) & set(OFF)


def test_affine_keeps_a_vectors_sign_and_length():
    X, y = blobs(30)
    probes = np.outer([1, -1, 3], X[0])
    lines, lifted = (still(**OFF | {"affine": on}).fit(X, y) for on in (False, True))
    assert lines.pairwise_distances(probes) == pytest.approx(0, abs=1e-7)
    assert lifted.pairwise_distances(probes)[0, 1:].min() > 0.3


def test_the_labels_scale_down_what_varies_within_classes():
    (X, y), (new, truth) = (blobs(90, size=12, apart=5, seed=seed) for seed in (0, 1))
    for each in (X, new):
        each[:, -3:] *= 100
    assert still().fit(X, y).verify(new, truth).eer < 0.15
    assert still(standardize=False, decorrelate=False).fit(X, y).verify(new, truth).eer > 0.4


def test_descent_on_vectors_improves_the_distance_between_new_samples():
    X, y = load_digits(return_X_y=True)
    known, new = slice(150), slice(-300, None)
    model, start = (each.fit(X[known], y[known]) for each in (so.RLMNN(), still()))
    assert model.model_ == "neighborhood" and np.isfinite(model.strength_)
    assert model.verify(X[new], y[new]).auc > start.verify(X[new], y[new]).auc + 0.01


@pytest.mark.parametrize("settings", [{"n_components": 4}, {"model": "triplet"}])
def test_vectors_get_the_hinge_if_asked_or_reduced(settings):
    model = still(**settings).fit(*blobs(30))
    assert model.model_ == "triplet" and model.triplets_.shape[1] == 3


def test_a_soft_projector_is_its_formula():
    sets = np.random.default_rng(0).standard_normal((8, 6, 20))
    _, values, rows = np.linalg.svd(sets, full_matrices=False)
    weights = values**2 / (values**2 + values[:, 2:3] ** 2)
    weights *= np.sqrt(2) / np.linalg.norm(weights, axis=1, keepdims=True)
    model = still(subspace_dim=2, loss="squared").fit(sets, np.arange(8) % 2)
    expected = halved_squares(rows.mT * weights[:, None] @ rows)
    assert model.pairwise_distances(sets) ** 2 == pytest.approx(expected)


def test_the_residual_test_finds_what_neighbours_miss():
    rng = np.random.default_rng(0)
    frames = rng.standard_normal((40, 12)) @ rng.standard_normal((12, 200))  # none is near another
    frames[:4] = rng.standard_normal((4, 200))
    models = (still(residual_test=on).fit([frames] * 8, [0, 1] * 4) for on in (True, False))
    both, neighbours = (model.frame_weights_[0] for model in models)
    assert both[:4].max() < 0.01 and both[4:].min() > 0.9 and neighbours[:4].min() > 0.9


def test_a_wide_model_embeds_among_its_training_sets():
    (X, y), (new, _) = blobs(30, size=150), blobs(9, size=150, seed=1)
    model = still().fit(X, y)
    assert model.components_.shape == (151, 151) and len(model.get_feature_names_out()) == 31
    found = cdist(model.transform(new), model.transform(X))
    assert found == pytest.approx(model.pairwise_distances(new, X), abs=1e-4)


@pytest.mark.parametrize("classifier", ["kernel", "nearest"])
def test_probabilities_are_calibrated(classifier):
    (X, y), (new, truth) = blobs(240), blobs(3000, seed=1)
    model = still(classifier=classifier).fit(X, y)
    chances, predicted = model.predict_proba(new), model.predict(new)
    assert np.array_equal(chances.argmax(axis=1), predicted)
    assert np.array_equal(model.decision_function(new).argmax(axis=1), predicted)
    confidence, right = chances.max(axis=1), predicted == truth
    for third in np.split(np.argsort(confidence), 3):
        assert confidence[third].mean() == pytest.approx(right[third].mean(), abs=0.07)


def test_gradient_histograms_see_edges_and_not_lighting():
    ramp = np.tile(np.arange(8.0), (8, 1))
    across, lit, down = so.GradientHistograms(2, 4).transform([[ramp, 9 - 3 * ramp, ramp.T]])[0]
    assert across == pytest.approx(np.tile([0.5, 0, 0, 0], 4)) and lit == pytest.approx(across)
    assert down == pytest.approx(np.roll(across, 2))
    with pytest.raises(ValueError, match=r"X\[0\].*too small"):
        so.GradientHistograms().transform([[ramp[:3]]])


def test_sets_unlike_the_training_sets_bring_a_warning():
    model = still().fit(SETS, Y)
    for odd in (SETS[0, :1], np.repeat(SETS[0, :1], 12, axis=0)):
        with pytest.warns(UserWarning, match=r"1 of 2 sets are unlike.*X\[1\]"):
            model.predict([SETS[0], odd])
    with pytest.warns(UserWarning, match="unlike"):
        still().fit(SETS[:, 0], Y).predict(SETS)
    with warnings.catch_warnings(action="error"):
        model.predict(SETS[:, :8])


def test_apply_gives_the_confidence(tmp_path):
    so.save(model := still().fit(SETS, Y), saved := tmp_path / "model")
    np.savez(sets := tmp_path / "sets.npz", X=SETS)
    assert main(["apply", str(saved), str(sets), "--output", str(tmp_path / "out.csv")]) == 0
    found = pd.read_csv(tmp_path / "out.csv")["confidence"].to_numpy()
    assert found == pytest.approx(model.predict_proba(SETS).max(axis=1))


@pytest.mark.parametrize("model", [so.RLMNN(strength=0.1, tol=0.1), so.LMNN(tol=0.1)], ids=str)
def test_a_refit_keeps_nothing_of_the_fit_before(model):
    (X, y), triplets = blobs(18), np.array([(i, i + 3, i + 1) for i in range(12)])
    used = clone(model).fit(pd.DataFrame(X, columns=list("abcdef")), y)
    used, fresh = (each.fit(X[:, :4], triplets=triplets) for each in (used, clone(model)))
    assert vars(used).keys() == vars(fresh).keys()
    assert np.array_equal(used.transform(X[:, :4]), fresh.transform(X[:, :4]))


@pytest.mark.parametrize("model", [so.RLMNN(strength=0.1, tol=0.1), so.LMNN(tol=0.1)], ids=str)
def test_a_loaded_model_is_still_an_estimator(model, tmp_path):
    X, y = blobs(18)
    model = clone(model).set_params(random_state=np.random.RandomState(0)).fit(X, y)
    so.save(model, tmp_path / "model")
    loaded = so.load(tmp_path / "model")
    assert np.array_equal(loaded.transform(X), model.transform(X))
    with config_context(enable_metadata_routing=True):
        assert clone(loaded.set_fit_request(triplets=True)).fit(X, y).result_.status.ok
    assert loaded.fit(X, y).result_.status.ok
