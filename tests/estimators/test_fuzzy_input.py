"""FuzzyCMeans: any scale, layout and weights, on any threads and in little memory."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from classic import make_column, make_five_gaussians
from fastclust import config_context
from fuzzy_fits import IRIS, NORMS, START, fit_model, fit_unaccelerated

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("m", [1.001, 2, 100])
@pytest.mark.parametrize("power", [-0.97, -0.4, 0.4, 0.97])
def test_any_scale_and_any_m(simd, dtype, m, power):
    X, scale = IRIS.astype(dtype), 2.0 ** int(power * np.finfo(dtype).maxexp)
    expected, model = (
        fit_unaccelerated(X, START, 3, m=m),
        fit_unaccelerated(X * dtype(scale), START * scale, 3, m=m),
    )
    assert model.membership_.dtype == model.cluster_centers_.dtype == dtype
    assert_allclose(model.cluster_centers_ / scale, expected.cluster_centers_, rtol=1e-5)
    assert_allclose(model.membership_, expected.membership_, atol=1e-5)
    assert_allclose(model.membership_.sum(axis=1), 1, atol=4 * np.finfo(dtype).eps)
    assert_array_equal(model.predict_proba(X * dtype(scale)), model.membership_)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("scale", [1e-310, 1e-300, 1e300])
def test_every_norm_at_extreme_scales(norm, scale):
    model, expected = fit_model(IRIS * scale, 3, norm=norm), fit_model(IRIS, 3, norm=norm)
    assert adjusted_rand_score(model.labels_, expected.labels_) > 0.95
    assert_array_equal(model.predict(IRIS * scale), model.labels_)
    unit = 1 if norm in ("diagonal", "mahalanobis") else scale
    nearest = model.transform(IRIS * scale).min(axis=1) / unit
    assert_allclose(nearest, expected.transform(IRIS).min(axis=1), atol=0.05)


def test_one_huge_row_does_not_change_the_others():
    model = fit_model(IRIS, 3)
    actual = model.predict_proba(np.r_[IRIS, np.full((1, 4), 1e300)])
    assert_array_equal(actual[:-1], model.membership_)
    assert_allclose(actual[-1], 1 / 3)


def test_a_distance_that_overflows_in_the_norm_is_infinite():
    model = fit_model(IRIS * 1e-305, 3, norm="diagonal")
    assert_array_equal(model.transform([[1e300, 0, 0, 0]]), np.inf)


def test_float32_far_from_the_origin(simd):
    X = np.float32(make_column(10000, 10000.25, 10001, 10001.25))
    model = fit_model(X, 2, init=X[[0, 3]])
    assert_array_equal(model.labels_, [0, 0, 1, 1])
    assert_allclose(model.cluster_centers_, make_column(10000.125, 10001.125), atol=0.002, rtol=0)
    assert_array_equal(model.predict(X.astype(np.float64)), model.labels_)


@pytest.mark.parametrize("norm", ["euclidean", "diagonal", "adaptive"])
@pytest.mark.parametrize("constant", [0, 0.1, 1e12])
def test_a_constant_column_changes_nothing(norm, constant):
    X, start = (np.c_[part, np.full(len(part), constant)] for part in (IRIS, START))
    expected = fit_unaccelerated(IRIS, START, 5, norm=norm).membership_
    assert_allclose(fit_unaccelerated(X, start, 5, norm=norm).membership_, expected, atol=1e-9)
    assert_allclose(fit_model(X, 3, norm=norm).cluster_centers_[:, 4], constant)


@pytest.mark.parametrize("norm", NORMS)
def test_weights_act_as_repeats(norm):
    weights = np.r_[np.random.default_rng(0).integers(0, 4, 150), 0]
    X, options = np.r_[IRIS, np.full((1, 4), 1e6)], {"init": START, "norm": norm}
    weighted, repeated = (
        fit_model(X, 3, weights, **options),
        fit_model(X.repeat(weights, 0), 3, **options),
    )
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, rtol=1e-7)
    assert_allclose(weighted.objective_history_, repeated.objective_history_, rtol=1e-7)
    assert fit_model(X, 3, weights, norm=norm).cluster_centers_.max() < 10


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("n_features", [10, 45])
def test_sparse_rows_give_the_dense_result(norm, n_features):
    rng = np.random.default_rng(0)
    X = rng.random((600, n_features)) * (rng.random((600, n_features)) < 3 / n_features)
    X[np.arange(600), np.arange(600) % 3] += 4
    options = {"norm": norm, "m": 1.05}
    dense, model = (
        fit_unaccelerated(rows, X[:3] + 0.01, 3, **options) for rows in (X, sparse.csr_array(X))
    )
    assert_allclose(model.membership_, dense.membership_, atol=1e-7)
    assert_allclose(dense.transform(sparse.coo_matrix(X)), dense.transform(X))
    warnings.filterwarnings("ignore", ".*X shows no groups")  # whitening hides them
    seeded = fit_model(sparse.csr_array(X), 3, norm=norm)
    assert seeded.objective_ == pytest.approx(-seeded.score(X))


@pytest.mark.parametrize("n_features", [6, 40])
def test_any_layout_and_type_gives_the_same_bits(n_features):
    X = np.random.default_rng(0).integers(0, 200, (300, n_features)).astype(np.float64)
    X.flags.writeable = False
    warnings.filterwarnings("ignore", ".*X shows no groups")
    expected = fit_model(X, 3).membership_
    strided = np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2]
    reversed_strides = X[::-1].copy()[::-1]
    for rows in (
        np.asfortranarray(X),
        strided,
        reversed_strides,
        X.astype("u1"),
        X.tolist(),
        pd.DataFrame(X),
    ):
        assert_array_equal(fit_model(rows, 3).membership_, expected)


@pytest.mark.parametrize(
    "options", [{}, {"m": 30}, {"norm": "adaptive", "init": "random_membership"}]
)
def test_threads_do_not_change_the_result(options):
    X = make_five_gaussians(0, 60_000)[0].astype(np.float32)
    models = []
    for n_threads in 1, 3:
        with config_context(n_threads=n_threads):
            models.append(fit_model(X, 5, max_iter=20, **options))
    assert_array_equal(models[0].membership_, models[1].membership_)
    assert_array_equal(models[0].objective_history_, models[1].objective_history_)


@pytest.mark.parametrize("options", [{"stop": "membership"}, {"init": "random_membership"}])
def test_memory_is_the_memberships_and_little_more(options):
    X = np.tile(make_five_gaussians(0, 400_000)[0], 8).astype(np.float16)
    tracemalloc.start()
    with warnings.catch_warnings(action="ignore"):
        model = fit_model(X, 16, max_iter=3, m=2, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= model.membership_.nbytes + 16 * len(X) + 4e6
