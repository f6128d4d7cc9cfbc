import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from classic import get_partition, make_column, make_five_gaussians
from fastclust import KMedoids, config_context
from fastclust._methods import kmedoids
from fastclust._methods.distances import build_space
from oracles.scores import compute_best_swap_gain, compute_gower_distances, make_mixed_table


def list_expected_failures(estimator):
    names = ["check_clustering", "check_estimators_nan_inf"] * (estimator.metric == "precomputed")
    weight_checks = [
        f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
    ]
    failures = dict.fromkeys(
        weight_checks, "the start, and so the order of the clusters, is random"
    )
    return failures | dict.fromkeys(names, "the check passes rows instead of distances")


@parametrize_with_checks(
    [KMedoids(3), KMedoids(3, "precomputed")], expected_failed_checks=list_expected_failures
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "hamming", "braycurtis"])
@pytest.mark.parametrize("init", ["random", "k-medoids++", "heuristic", "build"])
@pytest.mark.parametrize(("n", "k"), [(4, 4), (30, 1), (64, 2), (150, 9)])
def test_no_swap_improves_the_result(simd, metric, init, n, k):
    X = np.random.default_rng(n).integers(1, 9, (n, 3)).astype(float)
    D = cdist(X, X, metric)
    model = KMedoids(k, metric, init=init, random_state=0).fit(X)
    assert model.converged_
    assert compute_best_swap_gain(D, model.medoid_indices_) < 1e-9
    np.testing.assert_allclose(model.transform(X), D[:, model.medoid_indices_])
    np.testing.assert_array_equal(model.labels_, model.transform(X).argmin(axis=1))
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    np.testing.assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert model.inertia_ == pytest.approx(D[model.medoid_indices_].min(axis=0).sum())
    assert model.score(X) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_build_adds_the_row_that_lowers_the_loss_most(simd, dtype):
    X = np.random.default_rng(0).random((75, 3))
    D, expected = cdist(X, X).astype(dtype), []
    for _ in range(4):
        expected.append(min(range(75), key=lambda row: D[[*expected, row]].min(axis=0).sum()))
    model = KMedoids(4, "precomputed", init="build", max_iter=0).fit(D)
    assert model.medoid_indices_.tolist() == expected


def test_a_large_search_is_optimal_and_the_same_on_any_threads(simd):
    X = np.random.default_rng(0).random((2100, 2))
    results = []
    for n_threads in 1, 3:
        with config_context(n_threads=n_threads):
            results.append(KMedoids(7, random_state=0).fit(X).medoid_indices_)
    np.testing.assert_array_equal(*results)
    assert compute_best_swap_gain(cdist(X, X), results[0]) < 1e-4


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize(("offset", "separation"), [(0, 0), (1e9, 0), (0, 1e9), (0, 1e60)])
def test_wide_rows_are_searched_in_float32_only_where_that_is_accurate(
    simd, metric, offset, separation
):
    X = np.random.default_rng(0).normal(size=(300, 60)) + offset
    X[::2, 0] += separation
    D = build_space(X, metric).compute_square()
    model = KMedoids(6, metric, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(D[model.medoid_indices_].min(axis=0).sum(), rel=1e-12)
    assert compute_best_swap_gain(D, model.medoid_indices_) < 1e-6 * model.inertia_


def test_precomputed_sparse_and_extreme_input_give_the_same_medoids():
    rng = np.random.default_rng(0)
    X = rng.random((90, 80)) * (rng.random((90, 80)) < 0.1)
    D = cdist(X, X)
    D.flags.writeable = False
    expected = KMedoids(4, random_state=0).fit(X)
    for data, metric in (
        (D, "precomputed"),
        (sparse.csr_array(X), "l2"),
        (X * 1e300, "l2"),
        (X * 1e-300, "l2"),
    ):
        model = KMedoids(4, metric, random_state=0).fit(data)
        np.testing.assert_array_equal(model.medoid_indices_, expected.medoid_indices_)
        np.testing.assert_array_equal(model.predict(data[:9]), expected.labels_[:9])


@pytest.mark.parametrize("init", ["random", np.arange(5)])
def test_a_sampled_fit_comes_close_to_the_full_one(monkeypatch, init):
    X, _ = make_five_gaussians(0, 3000)
    full = KMedoids(5, random_state=0).fit(X)
    monkeypatch.setattr(kmedoids, "MATRIX_ROWS", 100)
    sampled = KMedoids(5, init=init, random_state=0).fit(X)
    assert sampled.inertia_ < 1.002 * full.inertia_
    assert sampled.inertia_ == pytest.approx(cdist(X, sampled.cluster_centers_).min(axis=1).sum())


def test_asymmetric_distances_count_from_row_to_medoid():
    D = np.random.default_rng(0).random((40, 40)) * (1 - np.eye(40))
    model = KMedoids(3, "precomputed", random_state=0).fit(D)
    assert compute_best_swap_gain(D.T, model.medoid_indices_) < 1e-9
    assert model.inertia_ == pytest.approx(D[:, model.medoid_indices_].min(axis=1).sum())
    with pytest.raises(ValueError, match="diagonal"):
        model.fit(1 - D)


def test_mixed_table_with_predict_and_pickle():
    frame = make_mixed_table(90)
    model = pickle.loads(pickle.dumps(KMedoids(3, "gower", random_state=0).fit(frame)))
    assert adjusted_rand_score(model.labels_, np.arange(90) % 3) == 1
    assert compute_best_swap_gain(compute_gower_distances(frame), model.medoid_indices_) < 1e-9
    assert model.cluster_centers_.equals(frame.iloc[model.medoid_indices_])
    np.testing.assert_allclose(
        model.transform(frame[:4]),
        compute_gower_distances(frame)[:4, model.medoid_indices_],
        atol=1e-14,
    )


def test_duplicates_and_early_stops_emit_warnings():
    with pytest.warns(ConvergenceWarning, match=r"\(3\).*\(4\)"):
        assert KMedoids(4, random_state=0).fit(np.repeat(make_column(0, 1, 5), 4, 0)).inertia_ == 0
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        KMedoids(5, max_iter=1, random_state=0).fit(make_five_gaussians(0)[0])


@pytest.mark.parametrize(
    "params",
    [
        {"n_clusters": 5},
        {"n_clusters": 0},
        {"init": [0, 0]},
        {"init": [0, 4]},
        {"init": "x"},
        {"method": "x"},
        {"max_iter": -1},
    ],
)
def test_an_invalid_option_raises_and_preserves_the_fit(params):
    X = make_column(0, 1, 10, 11)
    model = KMedoids(2).fit(X)
    with pytest.raises(ValueError, match=next(iter(params))):
        model.set_params(**params).fit(np.c_[X, X])
    assert get_partition(model.predict(X)) == [[0, 1], [2, 3]]


def test_pipeline_and_grid_search():
    X, _ = make_five_gaussians(0, 150)
    pipeline = make_pipeline(StandardScaler(), KMedoids(random_state=0))
    assert GridSearchCV(pipeline, {"kmedoids__n_clusters": [2, 5]}, cv=2).fit(X).best_index_ == 1
    search = GridSearchCV(KMedoids(metric="precomputed"), {"n_clusters": [2, 5]}, cv=2)
    assert search.fit(cdist(X, X)).best_index_ == 1


def test_weights_act_as_repeated_rows():
    X, _ = make_five_gaussians(0, 200)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    weighted = KMedoids(5, init="build").fit(X, sample_weight=weights)
    repeated = KMedoids(5, init="build").fit(X.repeat(weights, axis=0))
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)
    assert weighted.score(X, sample_weight=weights) == pytest.approx(-repeated.inertia_)
