"""Every estimator, on data with outliers, rare groups, duplicates and sorted rows.

A default fit, which may work on samples, is compared with a fit on all rows from the true centers.
"""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import fastclust as fc
from groups import make_groups

SEEDS = range(8)


def make_untidy_data(seed, n_rows):
    """Return rows, their groups, and the number of common groups, which come first.

    Each rare group and each outlier is a group, distant enough to deserve a center of its own.
    """
    rng = np.random.default_rng(seed)
    n_common, n_features = int(rng.integers(3, 7)), int(rng.choice([6, 12, 30]))
    n_rare = int(rng.integers(1, 3))
    sizes = np.r_[
        (n_rows * rng.dirichlet(np.full(n_common, 8))).astype(int),
        rng.integers(5, 12, n_rare),
        np.ones(rng.integers(1, 4), int),
    ]
    centers = rng.normal(size=(len(sizes), n_features))
    centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    centers[:n_common] = 14 * np.eye(n_common, n_features)
    centers[n_common:] *= 40 * np.sqrt(n_rows) * 10 ** rng.uniform(0, 2, (len(sizes) - n_common, 1))
    X, groups = make_groups(centers, sizes, seed=seed)
    if seed % 2:
        X = X.round()
    if seed % 4 < 2:
        X[: sizes[0] // 2] = X[0]
    order = rng.permutation(len(X)) if seed % 3 == 0 else np.arange(len(X))
    return X[order], groups[order], n_common


def compute_means(X, groups):
    return np.array([X[groups == group].mean(axis=0) for group in np.unique(groups)])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("estimator", [fc.KMeans, fc.MiniBatchKMeans, fc.BisectingKMeans])
def test_inertia_matches_a_fit_on_all_rows(estimator, seed):
    X, groups, _ = make_untidy_data(seed, 60_000)
    means = compute_means(X, groups)
    expected = fc.KMeans(len(means), init=means, tol=0).fit(X).inertia_
    rows = [np.asarray, np.float32, sparse.csr_array][seed % 3](X)
    assert estimator(len(means), random_state=seed).fit(rows).inertia_ < 1.03 * expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_stream_matches_a_fit_on_all_rows(seed):
    X, groups, _ = make_untidy_data(seed, 20_000)
    means = compute_means(X, groups)
    model = fc.MiniBatchKMeans(len(means), random_state=seed)
    for batch in np.array_split(X, 40):
        model.partial_fit(batch)
    assert -model.score(X) < 1.1 * fc.KMeans(len(means), init=means, tol=0).fit(X).inertia_


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fuzzy_objective_matches_a_fit_on_all_rows(seed):
    X, groups, _ = make_untidy_data(seed, 60_000)
    means = compute_means(X, groups)
    model = fc.FuzzyCMeans(len(means), random_state=seed).fit(X)
    expected = fc.FuzzyCMeans(len(means), m=model.m_, init=means, tol=0, max_iter=10).fit(X)
    assert model.objective_ < 1.01 * expected.objective_


@pytest.mark.parametrize("seed", SEEDS)
def test_the_medoids_loss_matches_the_best_rows_of_the_groups(seed):
    X, groups, _ = make_untidy_data(seed, 30_000)
    medoids = X[cdist(compute_means(X, groups), X).argmin(axis=1)]
    expected = cdist(X, medoids).min(axis=1).sum()
    # Without squares, an outlier may not be worth a medoid, so the loss can be lower.
    assert fc.KMedoids(len(medoids), random_state=seed).fit(X).inertia_ < 1.05 * expected


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("linkage", ["ward", "average", "complete", "single"])
def test_a_tree_recovers_every_group(linkage, seed):
    X, groups, _ = make_untidy_data(seed, 2000)
    labels = fc.AgglomerativeClustering(groups.max() + 1, linkage=linkage).fit_predict(X)
    assert adjusted_rand_score(groups, labels) > 0.999


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("method", ["isodata", "spectral", "select_k"])
def test_an_automatic_k_keeps_the_common_groups(method, seed):
    X, groups, n_common = make_untidy_data(seed, 3000)
    if method == "select_k":
        labels = fc.select_k(X, range(2, 16), random_state=seed).best_estimator.labels_
    elif method == "spectral":
        labels = fc.SpectralClustering("auto", random_state=seed).fit_predict(X)
    else:
        labels = fc.ISODATA(random_state=seed).fit_predict(X)
    is_common = groups < n_common
    assert adjusted_rand_score(groups[is_common], labels[is_common]) > 0.99


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "name",
    [name for name in fc.__all__ if name[0].isupper() and name != "ISODATA"],
)
def test_k_distinct_rows_give_k_clusters(name, seed):
    values = np.r_[np.zeros(20_000), np.ones(20_000), 5, 9, -4]
    values = np.random.default_rng(seed).permutation(values)
    model = getattr(fc, name)(5)
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)
    labels = model.fit_predict(np.outer(values, np.ones(1 + 4 * seed)))
    assert adjusted_rand_score(values, labels) == 1
