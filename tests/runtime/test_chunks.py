"""Dask collections, on a real cluster of worker processes and on the local scheduler."""

import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.metrics import adjusted_rand_score

import fastclust
from classic import make_five_gaussians
from fastclust import BisectingKMeans, FuzzyCMeans, KMeans
from fastclust._runtime import settings
from fastclust._runtime.chunks import ChunkShards
from fastclust._runtime.opening import open_shards

X, GROUPS = make_five_gaussians(0, 12_000)
WEIGHTS = np.random.default_rng(0).integers(3, size=len(X)) * 0.7
UNEVEN = (5000, 0, 7, 6993)
MODELS = {
    "k-means": lambda: KMeans(5, init=X[:5], max_iter=4),
    "cosine": lambda: KMeans(5, init=X[:5], max_iter=4, metric="cosine"),
    "fuzzy": lambda: FuzzyCMeans(5, init=X[:5], m=2, max_iter=4),
}


@pytest.fixture(scope="module")
def client():
    """Three workers, since two tests kill one each."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Without workers, fail instead of waiting forever; and keep a worker that is slow to restart.
    timeouts = {
        "distributed.scheduler.no-workers-timeout": "120s",
        "distributed.deploy.lost-worker-timeout": "600s",
    }
    with (
        dask.config.set(timeouts),
        LocalCluster(n_workers=3, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with client.as_current(), dask.config.set(scheduler=client):
        yield client


def chunked(rows=X):
    return da.from_array(rows, chunks=(UNEVEN, 1))


def assert_same_model(model, expected):
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-9)
    np.testing.assert_allclose(model.objective_history_, expected.objective_history_, rtol=1e-9)
    assert isinstance(model.labels_, da.Array)
    np.testing.assert_array_equal(model.labels_, expected.labels_)


@pytest.mark.parametrize("name", MODELS)
def test_equal_start_gives_the_in_memory_result(on_cluster, name):
    expected = MODELS[name]().fit(X, sample_weight=WEIGHTS)
    model = MODELS[name]().fit(chunked(), sample_weight=da.from_array(WEIGHTS, chunks=7000))
    assert_same_model(model, expected)
    for method in {"predict", "transform", "predict_proba"} & set(dir(model)):
        lazy = getattr(model, method)(chunked())
        assert lazy.chunks[0] == UNEVEN
        np.testing.assert_allclose(lazy.compute(), getattr(expected, method)(X), atol=1e-9)
    assert model.score(chunked()) == pytest.approx(expected.score(X))


@pytest.mark.parametrize("name", MODELS)
def test_unknown_chunks_and_frames(name):
    kept = X[:, 0] > 0
    expected = MODELS[name]().fit(X[kept], sample_weight=WEIGHTS[kept])
    rows = chunked()
    assert_same_model(MODELS[name]().fit(rows[rows[:, 0] > 0], None, WEIGHTS[kept]), expected)
    frame = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "w": WEIGHTS}), npartitions=3)
    frame = frame[frame.x > 0]
    model = MODELS[name]().fit(frame[["x", "y"]], sample_weight=frame.w)
    assert_same_model(model, expected)
    assert model.feature_names_in_.tolist() == ["x", "y"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["y", "x"]])


@pytest.mark.parametrize("estimator", [KMeans, BisectingKMeans, FuzzyCMeans])
def test_seeded_fit_and_its_pickle(on_cluster, estimator):
    model = estimator(5, random_state=0).fit(chunked())
    labels = model.labels_.compute()
    in_memory = estimator(5, random_state=0).fit_predict(X)
    assert adjusted_rand_score(GROUPS, labels) > adjusted_rand_score(GROUPS, in_memory) - 0.05
    stored = pickle.dumps(model)
    assert len(stored) < 5000
    assert b"dask" not in stored
    loaded = pickle.loads(stored)
    np.testing.assert_array_equal(loaded.predict(X), labels)
    with pytest.raises(AttributeError, match=r"predict\(X\)"):
        _ = loaded.labels_
    if estimator is FuzzyCMeans:
        assert isinstance(model.membership_, da.Array)
        with pytest.raises(AttributeError, match=r"predict_proba\(X\)"):
            _ = loaded.membership_


def test_workers_use_one_thread_and_keep_their_caches(on_cluster):
    def visit(shard):
        shard.cache["visits"] = shard.cache.get("visits", 0) + 1
        return os.getpid(), settings.get_thread_count(), shard.cache["visits"]

    shards = open_shards(chunked())
    shards.map(visit)
    processes, threads, visits = zip(*shards.map(visit), strict=True)
    assert os.getpid() not in processes
    assert set(threads) == {1}
    assert max(visits) == 2


@pytest.mark.parametrize(
    "make", [lambda: KMeans(9, init=X[:9], max_iter=8), lambda: BisectingKMeans(4, random_state=0)]
)
def test_killing_a_worker_changes_nothing(on_cluster, monkeypatch, make):
    rows = da.from_array(X, chunks=(2000, -1))
    expected = make().fit(rows)
    original, calls, killed = ChunkShards.map, [], []

    def map_after_a_death(self, *arguments):
        calls.append(None)
        if len(calls) == 3:
            held = on_cluster.has_what()
            address = max(held, key=lambda worker: len(held[worker]))
            killed.append(on_cluster.run(os.getpid, workers=[address])[address])
            os.kill(killed[0], 9)
        return original(self, *arguments)

    monkeypatch.setattr(ChunkShards, "map", map_after_a_death)
    model = make().fit(rows)
    assert killed
    assert_same_model(model, expected)


def test_a_shard_that_travels_arrives_aligned():
    buffers = []
    message = pickle.dumps(open_shards(X, WEIGHTS), 5, buffer_callback=buffers.append)
    shifted = [memoryview(b"-" + bytes(buffer))[1:] for buffer in buffers]
    shard = pickle.loads(message, buffers=shifted)
    assert shard.rows.data.flags.aligned
    assert shard.weights.flags.aligned
    np.testing.assert_array_equal(shard.rows.read(0, len(X)), X)


def test_bad_chunks_are_named():
    bad = X.copy()
    bad[5003, 1] = np.nan
    with pytest.raises(
        ValueError, match=r"chunk 2, which starts at row 5000.*NaN at row 3, column 1"
    ):
        KMeans(2).fit(chunked(bad))
    with pytest.raises(ValueError, match=r"starts at row 5007.*Negative"):
        KMeans(2).fit(chunked(), sample_weight=np.r_[WEIGHTS[:-1], -1])
    with pytest.raises(ValueError, match="one weight a row"):
        KMeans(2).fit(chunked(), sample_weight=WEIGHTS[:-1])
    with pytest.raises(ValueError, match="0 sample"):
        KMeans(2).fit(chunked()[:0])
    with pytest.raises(ValueError, match="2D"):
        KMeans(2).fit(chunked()[:, 0])


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: fastclust.AgglomerativeClustering(2).fit(rows),
        lambda rows: fastclust.SpectralClustering(2).fit(rows),
        lambda rows: fastclust.KMedoids(2).fit(rows),
        lambda rows: fastclust.hierarchy.linkage(rows),
        lambda rows: fastclust.metrics.silhouette_score(rows, GROUPS),
    ],
)
def test_methods_that_need_all_rows_point_to_prototypes(call):
    for rows in chunked(), dd.from_array(X):
        with pytest.raises(TypeError, match="prototypes"):
            call(rows)


@pytest.mark.parametrize(
    "estimator", ["KMeans", "MiniBatchKMeans", "BisectingKMeans", "FuzzyCMeans"]
)
def test_read_only_memory_map(tmp_path, estimator):
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert np.shares_memory(open_shards(mapped).rows.data, mapped)
    first, second = (
        getattr(fastclust, estimator)(5, random_state=0).fit(rows) for rows in (mapped, X)
    )
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    np.testing.assert_array_equal(first.predict(mapped), second.labels_)


def make_shuffled_frame(operation):
    keys = np.random.default_rng(0).integers(10, size=3000)
    table = pd.DataFrame({"x": [0.0, 30, 100] * 1000, "w": [1, 0, 1] * 1000, "key": keys})
    frame = dd.from_pandas(table, npartitions=6)
    if operation == "merge":
        return frame.merge(dd.from_pandas(pd.DataFrame({"key": range(10)}), npartitions=4))
    return getattr(frame, operation)("key")


@pytest.mark.parametrize("operation", ["sort_values", "merge", "shuffle", "set_index"])
@pytest.mark.parametrize("estimator", [KMeans, FuzzyCMeans])
def test_shuffled_rows_keep_their_weights_and_labels(operation, estimator):
    frame = make_shuffled_frame(operation)
    model = estimator(2, init=[[0], [100]]).fit(frame[["x"]], sample_weight=frame.w)
    np.testing.assert_allclose(model.cluster_centers_, [[0], [100]], atol=1e-9)
    distances = model.transform(frame[["x"]])
    result = frame.assign(label=model.labels_, distance=distances[0]).compute()
    np.testing.assert_array_equal(result.label, result.x == 100)
    np.testing.assert_allclose(result.distance, result.x, atol=1e-9)


def test_a_shuffled_frame_works_on_a_cluster(on_cluster):
    frame = make_shuffled_frame("sort_values")
    model = BisectingKMeans(2, random_state=0).fit(frame[["x"]], sample_weight=frame.w)
    result = frame.assign(label=model.labels_).compute()
    centers = model.cluster_centers_[result.label, 0]
    np.testing.assert_allclose(centers, np.where(result.x == 100, 100, 0), atol=1e-9)


def test_separately_shuffled_arrays_are_refused():
    frame = make_shuffled_frame("shuffle")
    with pytest.raises(ValueError, match=r"sample_weight.*persist"):
        KMeans(2).fit(frame[["x"]].to_dask_array(), sample_weight=frame.w.to_dask_array())
    frame = frame.persist()
    model = KMeans(2, init=[[0], [100]])
    model.fit(frame[["x"]].to_dask_array(), sample_weight=frame.w.to_dask_array())
    np.testing.assert_array_equal(model.cluster_centers_, [[0], [100]])


@pytest.mark.parametrize("name", MODELS)
def test_unknown_column_chunks(name):
    rows = chunked(np.c_[X, np.zeros(len(X))])
    rows = rows[:, rows.std(axis=0) > 0]
    model, expected = MODELS[name]().fit(rows), MODELS[name]().fit(X)
    assert_same_model(model, expected)
    np.testing.assert_array_equal(model.predict(rows), expected.labels_)


@pytest.mark.parametrize("name", MODELS)
def test_unsupported_polars_containers_name_the_remedy(name):
    polars = pytest.importorskip("polars")
    model = MODELS[name]().fit(X)
    for method in model.predict, model.fit:
        with pytest.raises(TypeError, match=r"X\.collect\(\)"):
            method(polars.DataFrame(X).lazy())
    with pytest.raises(TypeError, match="transform='default'"):
        model.set_output(transform="polars").transform(chunked())
