"""Tests that bisecting and mini-batch k-means share."""

import multiprocessing
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from classic import get_partition, make_column, make_five_gaussians
from fastclust import BisectingKMeans, MiniBatchKMeans, config_context
from oracles.kmeans import assert_same_fit


@pytest.fixture(params=[BisectingKMeans, MiniBatchKMeans])
def make_model(request):
    return lambda k, **options: request.param(k, random_state=0, **options)


@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(make_model):
    random = {
        f"check_sample_weight_equivalence_on_{kind}_data": "the start is random"
        for kind in ("dense", "sparse")
    }
    check_estimator(make_model(3), expected_failed_checks=random, on_skip=None)


def test_pipeline_grid_search_and_pickle(make_model):
    X = pd.DataFrame(make_five_gaussians(0, 300)[0], columns=["x", "y"])
    pipeline = make_pipeline(StandardScaler(), make_model(2)).set_output(transform="pandas")
    name = pipeline.steps[-1][0]
    best = GridSearchCV(pipeline, {f"{name}__n_clusters": [2, 5]}, cv=2).fit(X).best_estimator_
    assert best.transform(X).columns.tolist() == [f"{name}{j}" for j in range(5)]
    stored = pickle.dumps(best)
    assert b"fastclust._" not in stored
    np.testing.assert_array_equal(pickle.loads(stored).predict(X), best[-1].labels_)


@pytest.mark.parametrize("shape", [(2000, 3), (60_000, 20)])
def test_results_are_bit_identical_for_any_thread_count(make_model, shape):
    X = default_rng(0).random(shape, np.float32)
    fits = []
    for n_threads in 1, 2, 5:
        with config_context(n_threads=n_threads):
            fits.append(make_model(40).fit(X))
    assert_same_fit(*fits[:2])
    assert_same_fit(*fits[1:])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fits_too(make_model):
    X = default_rng(0).random((20_000, 10), np.float32)
    with config_context(n_threads=2):
        expected = make_model(8).fit(X)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: assert_same_fit(make_model(8).fit(X), expected), daemon=True
        )
        child.start()
    child.join(60)
    assert child.exitcode == 0


def test_float32_far_from_the_origin(simd, make_model):
    X = np.float32(make_column(10000, 10000.25, 10001, 10001.25))
    model = make_model(2).fit(X)
    assert get_partition(model.predict(X)) == get_partition(model.labels_) == [[0, 1], [2, 3]]
    assert sorted(model.cluster_centers_.ravel()) == [10000.125, 10001.125]
    assert model.inertia_ == 0.0625


@pytest.mark.parametrize("types", [("f4", "f8"), ("f8", "f4")])
def test_predict_with_another_float_dtype(make_model, types):
    X = make_column(0, 1, 10, 11)
    assert get_partition(make_model(2).fit(X.astype(types[0])).predict(X.astype(types[1]))) == [
        [0, 1],
        [2, 3],
    ]


@pytest.mark.parametrize("repeats", [4, 30_000])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("values", [(0, 1, 5), (0.1,)])
def test_more_clusters_than_distinct_rows(make_model, repeats, container, values):
    X = container(np.repeat(make_column(*values) * np.eye(1, 9), 2 * repeats, axis=0))
    with pytest.warns(ConvergenceWarning, match=rf"\({len(values)}\).*\(4\)"):
        model = make_model(4).fit(X)
    assert len(set(model.labels_)) == len(values)
    assert model.cluster_centers_.shape == (4, 9)
    assert np.isfinite(model.cluster_centers_).all()
    assert model.inertia_ == pytest.approx(0, abs=1e-15)
    assert model.converged_
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_zero_weight_rows_do_not_affect_centers(make_model):
    X = make_column(*range(10), *range(20, 30), 1e6)
    model = make_model(2).fit(X, sample_weight=[1] * 20 + [0])
    assert sorted(model.cluster_centers_.ravel()) == pytest.approx([4.5, 24.5])
    assert model.inertia_ == pytest.approx(165)


@pytest.mark.parametrize("n_rows", [60, 110_000])
def test_results_are_independent_of_layout_and_dtype(make_model, n_rows):
    X = default_rng(0).normal(size=(n_rows, 6))
    for view in np.asfortranarray(X), X[::2, ::2], X[::-1]:
        assert_same_fit(make_model(3).fit(view), make_model(3).fit(view.copy(order="C")))
    for narrow, wide in (np.uint8(abs(X) * 40), np.float64), (np.float16(X), np.float32):
        model = make_model(3).fit(narrow)
        assert model.cluster_centers_.dtype == wide
        assert_same_fit(model, make_model(3).fit(narrow.astype(wide)))


@pytest.mark.parametrize("repeats", [1000, 50_000])
def test_inertia_covers_every_row(make_model, repeats):
    X = np.tile(make_column(-1, 1, 99, 101), (repeats, 1))
    model = make_model(2).fit(X)
    assert model.inertia_ == pytest.approx(((X - model.cluster_centers_[model.labels_]) ** 2).sum())
    assert model.inertia_ == pytest.approx(4 * repeats, rel=1e-3)


def test_a_constant_column(make_model):
    model = make_model(2).fit(np.c_[make_column(0, 1, 10, 11), np.ones(4)])
    assert sorted(model.cluster_centers_.tolist()) == [[0.5, 1], [10.5, 1]]
    assert model.inertia_ == 1


@pytest.mark.parametrize("scale", [1e-300, 1e300, np.float32(1e-30), np.float32(1e30)])
def test_extreme_scales(make_model, scale):
    X = make_column(0, 1, 10, 11, 100, 101).astype(type(scale)) * scale
    model = make_model(3).fit(X)
    assert (
        get_partition(model.predict(X)) == get_partition(model.labels_) == [[0, 1], [2, 3], [4, 5]]
    )
    assert sorted(model.cluster_centers_.ravel() / scale) == pytest.approx([0.5, 10.5, 100.5])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_cosine_ignores_lengths_and_zero_rows(make_model, container):
    rng, groups = default_rng(0), np.arange(300) % 3
    X = np.zeros((301, 40))
    X[np.arange(300), groups], X[:300, 7] = 1, rng.normal(size=300) / 10
    X *= 10 ** rng.uniform(-3, 3, (301, 1))
    model = make_model(3, metric="cosine").fit(container(X))
    assert get_partition(model.labels_[:300]) == get_partition(groups)
    assert model.labels_[300] == -1
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    cosines = (X * model.cluster_centers_[model.labels_]).sum(axis=1)[:300]
    assert model.inertia_ == pytest.approx((1 - cosines / np.linalg.norm(X[:300], axis=1)).sum())


def test_opposite_directions_in_one_cluster(make_model):
    model = make_model(1, metric="cosine").fit([[1, 0], [-1, 0]])
    assert (np.linalg.norm(model.cluster_centers_), model.inertia_) == pytest.approx((1, 2))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_labels_and_inertia_on_degenerate_inputs(simd, make_model):
    rng = default_rng(0)
    for _ in range(60):
        n_rows, n_features = rng.choice([1, 2, 9, 130, 4000]), rng.choice([1, 3, 17, 90])
        X = rng.integers(-2, 3, (n_rows, n_features)) * (
            rng.random((n_rows, n_features)) < rng.random() ** 2
        )
        X = (X * rng.choice([1, 0.1, 1e9]) + rng.choice([0, 0, 1000])).astype(
            rng.choice(["f4", "f8"])
        )
        weights = rng.choice([0, 1e-9, 1, 1e6], n_rows) + np.eye(1, n_rows)[0]
        data = sparse.csr_array(X) if rng.random() < 0.4 else X
        k = rng.integers(1, min(n_rows, 30) + 1)
        model = make_model(k).fit(data, sample_weight=weights)
        np.testing.assert_array_equal(model.predict(data), model.labels_)
        losses = ((X - model.cluster_centers_[model.labels_].astype(float)) ** 2).sum(axis=1)
        assert model.inertia_ == pytest.approx(
            losses @ weights, rel=1e-4, abs=1e-6 * X.var(dtype=float)
        )
        distinct = len(np.unique(X[weights > 0], axis=0))
        assert len(set(model.labels_[weights > 0])) == min(k, distinct)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_the_input_is_never_copied_whole(make_model, dtype):
    X = default_rng(0).integers(256, size=(50_000, 128), dtype=np.uint8).astype(dtype)
    X.flags.writeable = False
    make_model(8).fit(X[:5000])
    tracemalloc.start()
    make_model(8).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2 + 40 * len(X)


def test_centers_over_the_memory_limit_raise(make_model):
    with pytest.raises(ValueError, match="10,000 dense centers"):
        make_model(10_000).fit(sparse.eye_array(10_000, 10**9, format="csr"))


@pytest.mark.huge
def test_more_than_two_billion_elements(make_model):
    X = np.zeros((2**25 + 1, 64), np.float32)
    X[-1] = 1
    model = make_model(2).fit(X)
    assert np.flatnonzero(model.labels_ != model.labels_[0]).tolist() == [2**25]
    assert model.inertia_ == 0
