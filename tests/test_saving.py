"""Saved models: the same predictions, safe writes, and clear errors."""

import json
import zipfile
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from samples import cloud, lit_sets
from sklearn import clone, config_context
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import sandwich_opt as so
from sandwich_opt._saving.schema import Schema

SAVED = Path(__file__).parent / "saved"
FRAME = pd.DataFrame(cloud(24), columns=list("abcd"))
SETS, Y = lit_sets(6, frames=8)
SETS[:, 0] += np.random.default_rng(0).standard_normal((24, 16)) * np.linspace(0, 3, 24)[:, None]
NAMES = np.array(["ash", "elm", "fir", "oak"], dtype=object)[Y]
MODELS = {
    "sandwich": so.Sandwich(2, nu=0.1, solver=so.get_solver("OSQP", tol=1e-6)),
    "kernel": so.Sandwich(1, kernel="rbf"),
    "slab": so.Slab(),
    "kernel slab": so.Slab(kernel="poly", degree=2),
    "lmnn": so.LMNN(2, terms=[so.Bound("l1", 9.0)], tol=0.1),
    "rlmnn": so.RLMNN(6, 2, strength=np.inf),
    "own term": so.Sandwich(1, terms=[so.Penalty(cp.norm1, 0.1)]),
    "own loss": so.RLMNN(6, 2, strength=0.1, loss=lambda u: np.tanh(u)),
}


def outputs(model, X):
    return {
        name: getattr(model, name)(X)
        for name in ("predict", "transform", "distance")
        if hasattr(model, name)
    }


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_the_saved_one(name, tmp_path):
    X = SETS if isinstance(MODELS[name], so.RLMNN) else FRAME
    so.save(model := MODELS[name].fit(X, NAMES), tmp_path / "m")
    loaded = so.load(tmp_path / "m")
    np.testing.assert_equal(outputs(loaded, X), outputs(model, X))
    assert (
        vars(loaded).keys() == vars(model).keys()
        and loaded.result_.history == model.result_.history
    )
    if name.startswith("own"):
        with pytest.raises(ValueError, match="Set it again"):
            loaded.fit(X, NAMES)
    else:
        assert loaded.get_params() == model.get_params()


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.model")), ids=lambda p: f"{p.parent.name} {p.stem}"
)
def test_released_files_still_open(path):
    """These files are never regenerated. A new format adds a folder."""
    with np.load(path.with_suffix(".npz")) as expected:
        model = so.load(path)
        for name, found in outputs(model, expected["X"]).items():
            assert found.tolist() == (
                expected[name].tolist()
                if name == "predict"
                else pytest.approx(expected[name], abs=1e-7)
            )
    model = model[-1] if isinstance(model, Pipeline) else model
    assert model.result_.status.ok and "status" in model._repr_mimebundle_()["text/html"]


PIPELINES = [
    (FRAME, [StandardScaler(), PCA(3, whiten=True), "passthrough", so.Sandwich(1)]),
    (SETS, [so.TimeLagged(3), so.RLMNN(6, 2, strength=np.inf)]),
]


@pytest.mark.parametrize(("X", "steps"), PIPELINES)
def test_a_pipeline_is_saved_whole(X, steps, tmp_path):
    so.save(model := make_pipeline(*steps).fit(X, NAMES), tmp_path / "m")
    loaded = so.load(tmp_path / "m")
    np.testing.assert_equal(outputs(loaded, X), outputs(model, X))
    np.testing.assert_equal(clone(loaded).fit(X, NAMES).predict(X), model.predict(X))
    with pytest.raises(TypeError, match="got Normalizer"):
        so.save(make_pipeline(Normalizer(), model), tmp_path / "m")


@pytest.mark.parametrize("seed", [np.random.RandomState(1), np.random.default_rng(1)])
def test_a_loaded_model_keeps_scikit_learns_contract(seed, tmp_path):
    with config_context(enable_metadata_routing=True):
        model = so.Slab(random_state=seed).set_fit_request(sample_weight=True).fit(FRAME)
        so.save(model, tmp_path / "m")
        loaded = so.load(tmp_path / "m").set_fit_request(sample_weight=True)
        assert clone(loaded).fit(FRAME).thickness_ == pytest.approx(model.thickness_, rel=1e-5)


def test_a_failed_write_names_the_users_path(tmp_path, monkeypatch):
    def refuse(path, *_):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(Path, "open", refuse)  # root may write to any folder
    with pytest.raises(PermissionError, match=r"^Cannot write \S+mine: Permission denied.$"):
        so.save(so.TimeLagged(), tmp_path / "mine")


def test_a_schema_renames_and_migrates():
    def migrate(parameters, state):
        parameters.setdefault("tol", 0.5)
        state["_new"] = state.pop("_old")

    schema = Schema(so.Slab, ("gap_", "_new"), migrate)
    model = schema.build({"nu": 0.1}, {"gap_": 1, "_old": 2, "_group": "g"})
    assert (model.nu, model.tol, model.trim, model._new) == (0.1, 0.5, 0.0, 2)
    model._cache = 3
    assert schema.state(model) == {"gap_": 1, "_new": 2, "_group": "g"}


def test_a_users_kernel_is_asked_for(tmp_path):
    def cubic(a, b):
        return (1 + a @ b.T) ** 3

    so.save(model := so.Sandwich(1, kernel=cubic).fit(FRAME), tmp_path / "m")
    with pytest.raises(so.InputError, match="needs its kernel, cubic"):
        so.load(tmp_path / "m")
    assert np.array_equal(
        so.load(tmp_path / "m", kernel=cubic).distance(FRAME), model.distance(FRAME)
    )


def test_an_existing_file_survives_a_failed_write(tmp_path, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left")

    (tmp_path / "m").write_text("precious")
    with pytest.raises(NotFittedError):
        so.save(so.Slab(), tmp_path / "m")
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="No space"):
        so.save(so.Slab().fit(FRAME), tmp_path / "m")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "from a newer"),
        ({"format": "other"}, "not a saved model"),
        ({"model": "Popen"}, "damaged"),
        ({"state": {"__class__": 1}}, "damaged"),
        ({"state": {}}, "damaged"),
    ],
)
def test_foreign_and_newer_files(change, message, tmp_path):
    with (
        zipfile.ZipFile(SAVED / "1" / "slab.model") as old,
        zipfile.ZipFile(tmp_path / "m", "w") as new,
    ):
        new.writestr("model.json", json.dumps(json.loads(old.read("model.json")) | change))
    with pytest.raises(so.InputError, match=message):
        so.load(tmp_path / "m")


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(where=st.floats(0, 1), patch=st.binary(max_size=6), cut=st.booleans())
def test_any_damage_gives_the_same_model_or_our_error(tmp_path, where, patch, cut):
    raw = (SAVED / "1" / "slab.model").read_bytes()
    at = int(where * len(raw))
    (tmp_path / "m").write_bytes(raw[:at] + patch + (b"" if cut else raw[at + len(patch) :]))
    try:
        model = so.load(tmp_path / "m")
    except (so.InputError, so.TooLargeError):
        return
    assert np.array_equal(model.normal_, so.load(SAVED / "1" / "slab.model").normal_)
