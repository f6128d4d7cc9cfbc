import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from classic import make_blobs_around_centers, make_column
from fastclust import KMeans
from oracles.kmeans import assert_same_fit


@pytest.mark.parametrize("shape", [(60, 6), (6000, 4), (3000, 90)])
def test_results_are_independent_of_layout(simd, shape):
    X = np.random.default_rng(0).normal(size=shape)
    read_only = X.copy()
    read_only.flags.writeable = False
    for view in (
        np.asfortranarray(X),
        X[::2, ::2],
        X[::-1],
        X.astype(">f8"),
        read_only,
        pd.DataFrame(X),
    ):
        copy = np.array(view, np.float64, order="C")
        assert_same_fit(
            *(KMeans(20, max_iter=5, random_state=0).fit(each) for each in (view, copy))
        )
    np.testing.assert_array_equal(X, read_only)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int64, np.bool_])
def test_other_types_read_as_floats(dtype):
    X = np.random.default_rng(0).integers(3, size=(500, 20)).astype(dtype)
    floats = X.astype(np.float32 if dtype is np.float16 else np.float64)
    first, second = (KMeans(5, random_state=0).fit(each) for each in (X, floats))
    assert_same_fit(first, second)
    assert first.cluster_centers_.dtype == floats.dtype


@pytest.mark.parametrize(("dtype", "n_features"), [("f4", 2), ("f8", 4), ("f4", 100), ("u1", 400)])
def test_extra_memory_is_under_half_the_input(dtype, n_features):
    X = (make_blobs_around_centers(0, 24_000_000 // (n_features + 24), n_features) + 100).astype(
        dtype
    )
    tracemalloc.start()
    model = KMeans(32, max_iter=5, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2 + 40 * len(X) + 8 * model.cluster_centers_.nbytes + 2**23


def test_float32_far_from_the_origin(simd):
    X = np.float32(make_column(10000, 10000.25, 10001, 10001.25))
    model = KMeans(2, init=X[[0, 3]]).fit(X)
    assert model.predict(X).tolist() == model.labels_.tolist() == [0, 0, 1, 1]
    assert model.cluster_centers_.ravel().tolist() == [10000.125, 10001.125]
    assert model.inertia_ == 0.0625


def test_float32_sums_are_accurate_over_many_rows():
    X = (np.random.default_rng(0).random((3_000_000, 1)) + 100).astype(np.float32)
    model = KMeans(1).fit(X)
    assert model.cluster_centers_[0, 0] == np.float32(X.mean(dtype=np.float64))
    assert model.inertia_ == pytest.approx(X.var(dtype=np.float64) * len(X), rel=1e-8)


def test_sums_are_recomputed_after_an_outlier_leaves_a_cluster():
    X = np.r_[np.random.default_rng(0).random((100, 1)), make_column(1e18, 3e18, 3.1e18, 1.1e18)]
    model = KMeans(3, init=make_column(0.5, 2.5e18, 3.3e18), tol=0).fit(X)
    assert model.cluster_centers_[0, 0] == pytest.approx(X[:100].mean(), rel=1e-14)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e30), ("f4", 1e-40), ("f8", 1e300), ("f8", 1e-320)]
)
def test_extreme_magnitudes(dtype, scale):
    X = (make_column(0, 2, 10, 12) * scale).astype(dtype)
    model = KMeans(2, init=X[[0, 3]]).fit(X)
    assert model.predict(X).tolist() == model.labels_.tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(model.cluster_centers_.astype("f8") / scale, [[1], [11]], rtol=1e-3)
    np.testing.assert_allclose(model.transform(X)[0].astype("f8") / scale, [1, 11], rtol=1e-3)


def test_a_fill_value_preserves_the_precision_of_other_rows():
    X = np.float32(make_column(0, 1, 10, 11, 1e37))
    assert KMeans(3, init=X[[0, 3, 4]]).fit_predict(X).tolist() == [0, 0, 1, 1, 2]
    model = KMeans(2, init=X[[0, 3]]).fit(X[:4])
    assert model.predict(X)[:4].tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match="1e250 times"):
        model.predict(make_column(10, 1e300))
    with pytest.raises(ValueError, match="in row 4"):
        KMeans(2).fit(make_column(0, 1, 10, 11, -1.7e308), sample_weight=[1, 1, 1, 1, 0])


@pytest.mark.parametrize(("fit_dtype", "predict_dtype"), [("f8", "f4"), ("f4", "f8")])
def test_predict_with_another_float_dtype(fit_dtype, predict_dtype):
    X = make_column(0, 1, 10, 11)
    model = KMeans(2, init=X[[0, 3]]).fit(X.astype(fit_dtype))
    assert model.predict(X.astype(predict_dtype)).tolist() == [0, 0, 1, 1]


def test_duplicate_sparse_rows_converge():
    rng = np.random.default_rng(0)
    distinct = rng.random((7, 100)) * (rng.random((7, 100)) < 0.1)
    X = sparse.csr_array(distinct[rng.integers(7, size=2000)])
    with pytest.warns(ConvergenceWarning):
        assert KMeans(12, tol=0, random_state=0).fit(X, None, rng.random(2000)).n_iter_ < 10


def test_constant_column():
    model = KMeans(2, random_state=0).fit(np.c_[make_column(0, 1, 10, 11), np.ones(4)])
    assert sorted(model.cluster_centers_.tolist()) == [[0.5, 1], [10.5, 1]]
    assert model.inertia_ == 1


@pytest.mark.huge
def test_more_than_two_billion_elements():
    X = np.zeros((2**25 + 1, 64), np.float32)
    X[-1] = 1
    model = KMeans(2, init=X[[0, -1]], algorithm="elkan").fit(X)
    assert np.flatnonzero(model.labels_).tolist() == [2**25]
    assert model.inertia_ == 0


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("density", [0.05, 0.5])
def test_sparse_rows_give_the_dense_result(simd, index_type, offset, density):
    rng = np.random.default_rng(0)
    X = rng.random((400, 150)) * (rng.random((400, 150)) < density)
    X[:, 0] += offset
    start = X[:360].reshape(9, 40, -1).mean(axis=1)
    S = sparse.csr_array(X)
    S.indices, S.indptr = S.indices.astype(index_type), S.indptr.astype(index_type)
    dense, model = (KMeans(9, init=start, max_iter=5).fit(each) for each in (X, S))
    np.testing.assert_array_equal(model.labels_, dense.labels_)
    assert model.predict(S[[5]]) == dense.labels_[5]
    assert model.inertia_ == pytest.approx(dense.inertia_)
    np.testing.assert_allclose(model.transform(S), cdist(X, model.cluster_centers_), atol=1e-9)


def test_sparse_topics_are_found_from_a_sample(simd):
    rng = np.random.default_rng(0)
    topics = np.arange(6000) % 6
    words = topics[:, None] * 40 + rng.integers(40, size=(6000, 25))
    X = sparse.coo_array(
        (np.ones(words.size), (np.repeat(range(6000), 25), words.ravel())), (6000, 5000)
    )
    for metric in "euclidean", "cosine":
        labels = KMeans(6, metric=metric, random_state=0).fit_predict(X)
        assert adjusted_rand_score(topics, labels) == 1
