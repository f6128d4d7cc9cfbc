import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from fastclust import FuzzyCMeans, KMeans
from fastclust.fuzzy import cmeans, cmeans_predict
from groups import add_sentinels, make_groups

make_rng = np.random.default_rng


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("divisor", [1, 1.1])
def test_a_hot_pixel_does_not_take_a_center(seed, divisor):
    X, _ = make_groups([100, 170, 215], [3000, 8000, 8000], 12, seed)
    X[seed] = 4095 / divisor
    expected = FuzzyCMeans(3, m=2, init=[[100], [170], [215]]).fit(X)
    for options in {}, {"norm": "diagonal"}, {"m": 2}:
        model = FuzzyCMeans(3, random_state=seed, **options).fit(X)
        centers = np.sort(model.cluster_centers_, axis=0)
        np.testing.assert_allclose(centers, expected.cluster_centers_, atol=0.5)
    objective = cmeans(X.T, 3, 2, 1e-3, 100, seed=seed)[4][-1]
    assert objective == pytest.approx(expected.objective_, rel=1e-3)


def test_an_outlier_keeps_a_center_where_that_lowers_the_objective():
    X, _ = make_groups([100, 170, 215], [3000, 8000, 8000], 12)
    X[:2, 0] = 4095, -1e5
    centers = np.sort(FuzzyCMeans(4, random_state=0).fit(X).cluster_centers_.ravel())
    np.testing.assert_allclose(centers, [-1e5, 100, 170, 215], atol=3)


@pytest.mark.parametrize("estimator", [KMeans, FuzzyCMeans])
def test_a_sentinel_does_not_end_the_iteration_early(estimator):
    X, _ = make_groups([0, 4, 8], [1000] * 3)
    start = np.array([[-1.0], [0], [1]])
    expected = estimator(3, init=start).fit(X).cluster_centers_
    model = estimator(4, init=np.r_[start, [[999_999]]]).fit(add_sentinels(X, 1)[0])
    np.testing.assert_allclose(model.cluster_centers_[:3], expected, atol=0.1)


NOISE = {
    "normal": lambda rng: rng.normal(size=(5000, 18)),
    "uniform": lambda rng: rng.random((3000, 30), np.float32),
    "unequal columns": lambda rng: rng.normal(size=(2000, 24)) * np.linspace(0.5, 2, 24),
    "wide": lambda rng: rng.normal(size=(200, 500)),
    "sparse": lambda rng: sparse.csr_array(
        rng.normal(size=(2000, 40)) * (rng.random((2000, 40)) < 0.3)
    ),
}


@pytest.mark.parametrize("kind", NOISE)
@pytest.mark.parametrize("n_clusters", [3, 8])
def test_noise_gets_no_confident_memberships(kind, n_clusters):
    with pytest.warns(ConvergenceWarning, match="no groups"):
        model = FuzzyCMeans(n_clusters, random_state=0).fit(NOISE[kind](make_rng(n_clusters)))
    assert np.mean(model.membership_.max(axis=1) > 0.7) <= 0.01  # a center may sit on one row


@pytest.mark.parametrize("n_clusters", [2, 5])
def test_groups_in_one_column_of_many_are_kept(n_clusters):
    X, groups = make_groups(np.outer([-2.5, 2.5], np.eye(60)[0]), [1000, 1000])
    model = FuzzyCMeans(n_clusters, random_state=0).fit(X)
    sides = model.cluster_centers_[model.labels_, 0] > 0
    assert adjusted_rand_score(groups, sides) > 0.95


@pytest.mark.parametrize("norm", ["diagonal", "adaptive"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_error_is_not_scaled_up(norm, dtype):
    X, groups = make_groups([0, 10], [200, 200])
    column = make_rng(0).choice([dtype(0.3), np.nextafter(dtype(0.3), dtype(1))], 400)
    model = FuzzyCMeans(2, norm=norm, random_state=0).fit(np.c_[X, column].astype(dtype))
    assert adjusted_rand_score(groups, model.labels_) == 1


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
def test_prediction_uses_the_parameters_of_the_fit(metric):
    X, _ = make_groups([(0, 0), (5, 9)], [50, 50])
    centers, memberships, *_ = cmeans(X.T, 2, 2, 1e-6, 100, metric, seed=0)
    with pytest.raises(ValueError, match="Pass metric_params") as error:
        cmeans_predict(X[:5].T, centers, 2, 1e-6, 100, metric)
    expression = str(error.value).partition("metric_params=")[2].partition(", where")[0]
    parameters = eval(expression, {"np": np, "rows": np.vstack([X, centers])})
    actual = cmeans_predict(X[:5].T, centers, 2, 1e-6, 100, metric, metric_params=parameters)[0]
    np.testing.assert_allclose(actual, memberships[:, :5])
