"""scikit-fuzzy's functions."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from classic import make_column, make_five_gaussians
from fastclust.fuzzy import cmeans, cmeans_predict
from oracles import fuzzy as oracle

DATA = np.c_[make_five_gaussians(0, 1500)[0], np.random.default_rng(1).random(1500)].T
INIT = np.random.default_rng(2).random((4, 1500))
METRICS = [
    *["euclidean", "minkowski", "cityblock", "chebyshev", "canberra", "cosine", "correlation"],
    *["sqeuclidean", "seuclidean", "mahalanobis"],
]
LINE = make_column(0, 1, 10, 11).T


@pytest.fixture
def peer():
    return pytest.importorskip("skfuzzy.cluster")


def assert_same_tuples(actual_tuple, expected_tuple):
    for actual, expected in zip(actual_tuple, expected_tuple, strict=True):
        assert np.shape(actual) == np.shape(expected)
        assert_allclose(actual, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.filterwarnings("ignore:Centers coincide")
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("m", "error", "maxiter"), [(2, 1e-3, 60), (1.3, 0, 12), (3, 1e9, 5), (2, 1e-9, 1)]
)
def test_the_same_start_gives_scikit_fuzzys_tuples(simd, peer, metric, m, error, maxiter):
    arguments = m, error, maxiter, metric, INIT
    expected_tuple = peer.cmeans(DATA, 4, *arguments)
    assert_same_tuples(cmeans(DATA, 4, *arguments), expected_tuple)
    arguments = DATA, expected_tuple[0], *arguments
    rows = np.vstack([DATA.T, expected_tuple[0]])
    parameters = {
        "seuclidean": {"V": rows.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(rows.T))},
    }.get(metric)
    actual = cmeans_predict(*arguments, metric_params=parameters)
    assert_same_tuples(actual, peer.cmeans_predict(*arguments))


def test_a_callable_metric_a_hard_start_and_float32(peer):
    data, init = DATA[:, :60].astype(np.float32), np.eye(3)[np.arange(60) % 3].T.copy()
    init[:, 0] = 0
    for metric in "euclidean", lambda a, b: np.abs(a - b).max():
        arguments = data, 3, 2, 1e-2, 15, metric, init
        assert_same_tuples(cmeans(*arguments), peer.cmeans(*arguments))


def test_the_objective_keeps_its_precision_after_a_steep_decrease(peer):
    data = np.r_[np.zeros(50), np.full(50, 1e6)][None] + np.random.default_rng(0).random(100)
    arguments = data, 2, 2, 1e-9, 50, "euclidean", np.random.default_rng(1).random((2, 100))
    assert_allclose(cmeans(*arguments)[4], peer.cmeans(*arguments)[4], rtol=1e-8)


def test_the_default_start_is_returned_and_can_be_run_again():
    actual = cmeans(DATA, 5, 2, 1e-4, 100, seed=3)
    assert_same_tuples(cmeans(DATA, 5, 2, 1e-4, 100, init=actual[2]), actual)
    assert_allclose(actual[1].T, oracle.compute_memberships(DATA.T, actual[0], 2), atol=1e-12)
    assert_array_equal(cmeans(DATA, 5, 2, 1e-4, 100, seed=3)[1], actual[1])
    assert actual[1].flags.c_contiguous


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(3))
def test_the_default_start_does_not_collapse(seed):
    rng = np.random.default_rng(0)
    means = rng.uniform(-100, 100, (20, 16))
    X = np.repeat(means, 10, 0) + rng.normal(size=(200, 16))
    centers, _, _, _, jm, _, fpc = cmeans(X.T, 20, 2, 1e-5, 200, seed=seed)
    assert cdist(means, centers).min(axis=1).max() < 1.6
    assert jm[-1] == pytest.approx(2870.978, abs=1e-3)
    assert fpc == pytest.approx(0.9948, abs=1e-4)


def test_a_collapse_is_reported():
    data = np.random.default_rng(0).normal(size=(100, 300))
    with pytest.warns(UserWarning, match=r"coincide at m=2.*m=1\.\d+ keeps"):
        cmeans(data, 3, 2, 1e-5, 200, seed=0)


def test_m_just_above_one():
    centers = cmeans(LINE, 2, 1.001, 1e-6, 100, seed=0)[0]
    assert_allclose(np.sort(centers.ravel()), [0.5, 10.5])


def test_more_clusters_than_samples():
    with pytest.warns(UserWarning, match="distinct clusters"):
        centers, u, *_ = cmeans(make_column(0, 4, 9).T, 5, 2, 1e-9, 100, seed=0)
    assert ((centers >= 0) & (centers <= 9)).all()
    assert_allclose(u.sum(axis=0), 1)


def test_a_seed_does_not_modify_the_global_generator():
    before = np.random.get_state()  # noqa: NPY002
    centers = cmeans(LINE, 2, 2, 1e-6, 10, seed=1)[0]
    cmeans_predict(LINE, centers, 2, 1e-6, 10, seed=1)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@pytest.mark.parametrize("scale", [1e-300, 1e-20, 1e300])
def test_any_scale(scale):
    expected, actual = (cmeans(DATA * s, 4, 2, 1e-3, 60, init=INIT) for s in (1, scale))
    assert_allclose(actual[1], expected[1], atol=1e-9)
    assert_allclose(actual[3] / scale, expected[3], rtol=1e-9)
    assert_allclose(cmeans_predict(DATA * scale, actual[0], 2, 1e-3, 5)[0], actual[1], atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"m": 0.5}, "'m'"),
        ({"m": 1}, "'m'"),
        ({"c": 0}, "'c'"),
        ({"maxiter": 0}, "'maxiter'"),
        ({"error": -1}, "'error'"),
        ({"data": [[0, np.nan]]}, "data contains NaN at row 0, column 1"),
        ({"data": [0, 1, 2]}, "2D array for data"),
        ({"init": np.ones((4, 2))}, r"expected \(2, 4\)"),
        ({"init": -np.ones((2, 4))}, "negative"),
        ({"metric": "nearness"}, "nearness"),
        ({"metric": "cosine"}, "Row 0 of the samples is all zeros"),
        ({"metric": "jensenshannon"}, "'jensenshannon' distances"),
    ],
)
def test_invalid_arguments_raise_value_error(change, message):
    with pytest.raises(ValueError, match=message):
        cmeans(**{"data": LINE, "c": 2, "m": 2, "error": 1e-6, "maxiter": 10} | change)


def test_prediction_checks_the_feature_count():
    with pytest.raises(ValueError, match="1 features, but the centers have 2"):
        cmeans_predict(LINE, np.eye(2), 2, 1e-6, 10)


def test_scikit_learn_is_not_loaded():
    code = "import sys, fastclust.fuzzy; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
