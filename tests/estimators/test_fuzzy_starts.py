"""FuzzyCMeans: the choice of m, centers that coincide, and the starts."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from classic import GAUSSIAN_MEANS, make_column, make_five_gaussians
from fastclust import KMeans
from fuzzy_fits import IRIS, START, fit_model, fit_unaccelerated

pytestmark = pytest.mark.filterwarnings("error")


def make_wide_groups(n=600, n_features=200):
    rng = np.random.default_rng(0)
    groups = np.arange(n) % 5
    return rng.normal(size=(5, n_features))[groups] * 0.5 + rng.normal(size=(n, n_features)), groups


def test_auto_is_two_where_centers_stay_apart(records):
    for seed in range(5):
        for X, c in (IRIS, 3), (records[0], 4), (make_five_gaussians(seed)[0], 5):
            assert fit_model(X, c, random_state=seed).m_ == 2


@pytest.mark.parametrize("n", [600, 12000])
def test_auto_keeps_centers_apart_on_wide_data(n):
    X, _ = make_wide_groups(n)
    model, kmeans = fit_model(X, 5), KMeans(5, random_state=0).fit(X)
    assert model.m_ < 2
    assert pdist(model.cluster_centers_).min() >= 0.5 * pdist(kmeans.cluster_centers_).min()
    assert model.inertia_ <= 1.05 * kmeans.inertia_


def test_auto_is_lowered_when_the_sample_misleads(monkeypatch):
    monkeypatch.setattr(
        "fastclust._methods.fuzzy.pilot.Pilot.find_separating_fuzzifier", lambda _: 2.0
    )
    X, groups = make_wide_groups()
    model = fit_model(X, 5)
    assert 1.05 < model.m_ < 2
    assert adjusted_rand_score(groups, model.labels_) == 1


def parse_suggested_m(caught):
    return float(re.search(r"m=([\d.]+) keeps", str(caught[0].message))[1])


@pytest.mark.parametrize(("n", "min_m"), [(600, 1.005), (25_000, 1.05)])
def test_an_explicit_m_is_used_and_a_collapse_suggests_a_lower_one(n, min_m):
    X, groups = make_wide_groups(n)
    with pytest.warns(ConvergenceWarning, match="Centers coincide at m=2") as caught:
        assert fit_model(X, 5, m=2).m_ == 2
    assert parse_suggested_m(caught) >= min_m
    assert adjusted_rand_score(groups, fit_model(X, 5, m=parse_suggested_m(caught)).labels_) > 0.999


@pytest.mark.parametrize(("n", "n_features", "c"), [(60, 900, 3), (3000, 12, 7), (500, 90, 20)])
def test_the_suggested_m_separates_centers_even_on_noise(simd, n, n_features, c):
    X = np.random.default_rng(0).normal(size=(n, n_features))
    with pytest.warns(ConvergenceWarning, match="Centers coincide") as caught:
        fit_model(X, c, m=2)
    model = fit_model(X, c, m=parse_suggested_m(caught))
    # K-means' center distance on noise depends on how small its clusters happen to be.
    means = [X[model.labels_ == cluster].mean(axis=0) for cluster in range(c)]
    assert pdist(model.cluster_centers_).min() >= 0.5 * pdist(means).min()


@pytest.mark.parametrize("m", [1.1, 2])
def test_close_tight_clusters_beside_a_wide_one_do_not_coincide(simd, m):
    X = np.random.default_rng(0).normal(size=(3000, 2)) * 0.01
    X[:1000] += 1
    X[-3:] = X[-3:] * 1e5 + 1e7
    model = fit_model(X, 3, m=m, init=[[0, 0], [1, 1], [1e7, 1e7]])
    assert np.bincount(model.labels_).tolist() == [1997, 1000, 3]


def test_equal_given_centers_are_reported():
    with pytest.warns(ConvergenceWarning, match="default start"):
        fit_model(IRIS, 3, m=2, init=IRIS[[0, 0, 100]])


@pytest.mark.parametrize("norm", ["euclidean", "diagonal", "adaptive"])
@pytest.mark.parametrize(("values", "c"), [((0, 1, 5), 4), ((7,), 2)])
def test_more_clusters_than_distinct_rows(norm, values, c):
    with pytest.warns(ConvergenceWarning, match=rf"\({len(values)}\).*\({c}\)"):
        model = fit_model(np.repeat(make_column(*values), 4, 0), c, norm=norm)
    assert len(set(model.labels_)) == len(values)
    assert model.objective_ == 0
    assert model.n_iter_ < 300


def test_a_slow_first_step_is_not_convergence():
    X, _ = make_five_gaussians(0, 1_000_000)
    centers = fit_model(X, 5, init="random_membership").cluster_centers_
    assert cdist(GAUSSIAN_MEANS, centers).min(axis=1).max() < 0.1


@pytest.mark.parametrize("stop", ["centers", "membership"])
@pytest.mark.parametrize("accelerate", [False, True])
def test_centers_that_separate_slowly_do_not_stop_the_fit(stop, accelerate):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20000, 12))
    X[:, 0] += np.tile([-2, 2], 10000)
    model = fit_model(
        X, 2, m=2, init="random_membership", stop=stop, tol=1e-3, accelerate=accelerate
    )
    assert pdist(model.cluster_centers_)[0] > 1


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_center_is_not_pinned_to_the_row_it_starts_on(init):
    best = fit_model(IRIS, 3, m=10, init="random_membership", tol=1e-14, max_iter=3000).objective_
    for seed in range(20):
        assert fit_model(IRIS, 3, m=10, init=init, random_state=seed).objective_ <= 1.01 * best


def test_a_small_far_group_gets_a_center():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    X[500:503] += 1e4
    assert np.bincount(fit_model(X, 3).labels_).min() == 3


def test_a_callable_gives_the_start():
    model = fit_unaccelerated(IRIS, lambda X, c, random_state: X[[0, 60, 120]] + 0.1, 3)
    assert_array_equal(model.cluster_centers_, fit_unaccelerated(IRIS, START, 3).cluster_centers_)


def test_more_starts_are_no_worse():
    X, _ = make_five_gaussians(0)
    options = {"m": 1.05, "init": "random"}
    one = np.array([fit_model(X, 5, random_state=seed, **options).objective_ for seed in range(10)])
    ten = [
        fit_model(X, 5, random_state=seed, n_init=10, **options).objective_ for seed in range(10)
    ]
    assert (ten <= one).all()
    assert max(ten) < 1.001 * one.min() < one.max()
