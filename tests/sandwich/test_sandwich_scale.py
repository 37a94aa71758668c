"""Memory maps, sparse arrays and Dask arrays give what the same array gives in memory."""

import os
import pickle
import tracemalloc

import numpy as np
import pytest
from samples import cloud
from scipy import sparse

import sandwich_opt as so

BIG = cloud(30_000, 6).astype("float32")


def test_a_memory_map(tmp_path):
    np.save(tmp_path / "big.npy", BIG)
    mapped = np.load(tmp_path / "big.npy", mmap_mode="r")
    assert so.Sandwich(2).fit(mapped).thickness_ == so.Sandwich(2).fit(BIG).thickness_


def words(n, size, density):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, size), density=density, format="lil", random_state=rng)
    X[:, 0] = 1e9 + 4 * rng.standard_normal((n, 1))  # a column of timestamps
    X[::3, 1] = 3 + rng.random((len(range(0, n, 3)), 1))
    return X.tocsr()


@pytest.mark.parametrize("settings", [{}, {"nu": 0.1}, {"trim": 0.05}, {"center": False}], ids=str)
def test_sparse_points_give_the_dense_model(settings, monkeypatch):
    monkeypatch.setattr("sandwich_opt._sandwich.data.task._SMALL", 0)
    X = words(200, 60, 0.05)[:, "center" in settings :]
    found, dense = (so.Sandwich(2, n_init=2, **settings).fit(x) for x in (X.tocoo(), X.toarray()))
    assert found.result_.objective == pytest.approx(dense.result_.objective, rel=0.01)
    assert "trim" in settings or found.lower_bound_ > 0.9 * dense.lower_bound_
    assert found.lower_bound_ <= 2 * np.sqrt(dense.result_.objective) * (1 + 1e-9)
    centred = X.toarray() - found.center_
    assert found.transform(X) == pytest.approx(scores := centred @ found.components_.T)
    assert found.distance(X) ** 2 == pytest.approx(np.sum(centred**2, 1) - np.sum(scores**2, 1))


def test_sparse_points_are_never_made_dense():
    X = words(3000, 20_000, 5e-4)
    tracemalloc.start()
    model = so.Sandwich(2, tol=1e-2, schedule=()).fit(X)
    labels, peak = model.predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(X.shape) / 10 and (labels == 1).all()
    X.data[X.indptr[7]] = np.nan
    with pytest.raises(ValueError, match=r"NaN at index \[7, 0\]"):
        model.transform(X)


@pytest.mark.parametrize(
    "model", [so.Sandwich(2, nu=0.01, n_init=2), so.Slab(n_init=2, tol=1e-4)], ids=str
)
def test_a_dask_array_with_weights(model):
    lazy = pytest.importorskip("dask.array").from_array(BIG, (7000, 4))
    weights = np.arange(len(BIG)) % 3
    expected, support = model.fit(BIG, None, weights).thickness_, model.support_
    assert model.fit(lazy, None, weights).thickness_ == pytest.approx(expected, rel=1e-6)
    assert np.array_equal(model.support_, support)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_lazy_answers(kernel):
    da, X = pytest.importorskip("dask.array"), cloud(100)
    model, lazy = so.Sandwich(2, kernel=kernel, n_init=1).fit(X[:40]), da.from_array(X, (30, 4))
    for method in (model.distance, model.transform, model.predict):
        answer = method(lazy, lazy=True)
        assert isinstance(answer, da.Array) and answer.shape == method(X).shape
        assert answer.compute() == pytest.approx(method(X)) and type(method(lazy)) is np.ndarray
    lazy[70, 2] = np.inf
    answer = model.distance(lazy, lazy=True)
    for work in (answer.compute, lambda: so.Sandwich().fit(lazy)):
        with pytest.raises(ValueError, match=r"infinity at index \[70, 2\]"):
            work()
    with pytest.raises(ValueError, match="lazy=True needs"):
        model.predict(X, lazy=True)


def test_a_cluster_does_the_passes_and_may_lose_a_worker(monkeypatch):
    distributed, da = pytest.importorskip("distributed"), pytest.importorskip("dask.array")
    X = da.random.default_rng(0).normal(size=(400_000, 12), chunks=(50_000, 12)) * np.arange(1, 13)
    model, received, lost = so.Sandwich(2, n_init=2), [], []
    expected = model.fit(X.compute()).thickness_
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", **options) as client:
        gather = client.gather

        def counted(*args, **more):
            received.append(gather(*args, **more))
            return received[-1]

        def crash(step):
            if step.phase == "pass" and not lost:
                lost.append(min(client.nthreads()))
                client.run(os._exit, 1, workers=lost, on_error="ignore")

        monkeypatch.setattr(client, "gather", counted)
        assert model.set_params(callback=crash).fit(X).thickness_ == pytest.approx(expected)
        assert lost and lost[0] not in client.nthreads()
    assert 0 < len(pickle.dumps(received)) < 0.03 * X.nbytes


@pytest.mark.parametrize("settings", [{}, {"contamination": 0.1, "tol": 1e-2}], ids=str)
def test_empty_chunks(settings):
    X = cloud(120)
    kept = np.arange(120) // 30 % 2 == 1
    lazy = pytest.importorskip("dask.array").from_array(X, (30, 4))
    lazy = lazy[lazy[:, 0].map_blocks(lambda x: np.isin(x, X[kept, 0]))].compute_chunk_sizes()
    found, expected = (so.Sandwich(1, n_init=1, **settings).fit(x) for x in (lazy, X[kept]))
    assert 0 in lazy.chunks[0] and found.offset_ == pytest.approx(expected.offset_)
    assert found.transform(lazy) == pytest.approx(expected.transform(X[kept]), abs=1e-5)
    assert found.predict(lazy, lazy=True).compute().tolist() == found.predict(X[kept]).tolist()
