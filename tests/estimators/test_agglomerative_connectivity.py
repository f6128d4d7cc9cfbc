from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.neighbors import kneighbors_graph

from classic import get_partition, make_column
from fastclust import AgglomerativeClustering, hierarchy
from oracles.trees import link_along_graph

pytestmark = pytest.mark.parametrize("linkage", ["ward", "complete", "average", "single"])
X = np.random.default_rng(0).normal(size=(240, 3))
GRID = grid_to_graph(12, 20)


def fit_linkage_matrix(linkage, graph, rows=X, weights=None, **options):
    model = AgglomerativeClustering(1, linkage=linkage, connectivity=graph, **options)
    return model.fit(rows, sample_weight=weights).linkage_matrix_


@pytest.mark.parametrize("graph", [GRID, partial(kneighbors_graph, n_neighbors=6)])
@pytest.mark.parametrize("cut", [(7, None), (120, None), (None, 2.0)])
def test_the_result_matches_scikit_learn(simd, linkage, graph, cut):
    options = {"linkage": linkage, "connectivity": graph, "distance_threshold": cut[1]}
    actual = AgglomerativeClustering(cut[0], compute_distances=True, **options).fit(X)
    expected = cluster.AgglomerativeClustering(cut[0], compute_distances=True, **options).fit(X)
    assert get_partition(actual.labels_) == get_partition(expected.labels_)
    assert_allclose(actual.distances_, expected.distances_[: len(actual.distances_)], rtol=1e-10)
    if linkage != "single":  # where scikit-learn leaves siblings in no particular order
        assert_array_equal(actual.labels_, expected.labels_)
        assert_array_equal(actual.children_, expected.children_)


@pytest.mark.parametrize("seed", range(4))
def test_weighted_rows_against_the_definition(linkage, seed):
    rng = np.random.default_rng(seed)
    graph = np.eye(40, k=1) + (rng.random((40, 40)) < 0.1)
    graph[0] = seed % 2 or graph[0]  # a hub
    weights = rng.uniform(0.2, 5, 40)
    expected = link_along_graph(X[:40], graph, linkage, weights)
    assert_allclose(fit_linkage_matrix(linkage, graph, X[:40], weights), expected, rtol=1e-10)


@pytest.mark.filterwarnings("ignore:The connectivity matrix has 60")
@pytest.mark.parametrize("graph", [np.ones((60, 60)), np.zeros((60, 60))])
def test_all_edges_or_none_constrain_nothing(linkage, graph):
    assert_allclose(
        fit_linkage_matrix(linkage, graph, X[:60]), hierarchy.linkage(X[:60], linkage), rtol=1e-10
    )


def test_components_are_joined_last(linkage):
    model = AgglomerativeClustering(
        linkage=linkage, connectivity=np.kron(np.eye(2), np.ones((2, 2)))
    )
    with pytest.warns(UserWarning, match="2 connected components"):
        model.fit(make_column(0, 10, 11, 25))
    assert model.n_connected_components_ == 2
    assert get_partition(model.labels_) == [[0, 1], [2, 3]]
    assert get_partition(model.cut(1)) == [[0, 1, 2, 3]]
    assert get_partition(model.cut(distance_threshold=12)) == [[0, 1], [2], [3]]


@pytest.mark.filterwarnings("ignore:The connectivity matrix has 3")
def test_the_nearest_components_are_joined_first(linkage):
    Z = fit_linkage_matrix(linkage, np.eye(6, k=3), make_column(0, 100, 10, 1, 102, 13))
    assert Z[:, :2].tolist() == [[0, 3], [1, 4], [2, 5], [6, 8], [7, 9]]
    assert Z[3, 2] == pytest.approx(11 * np.sqrt(2) if linkage == "ward" else 9)


@pytest.mark.parametrize(("scale", "shift"), [(1e300, 0), (1e-300, 0), (1, 2.0**40)])
def test_extreme_values(linkage, scale, shift):
    rows = (X + shift) - shift
    expected = fit_linkage_matrix(linkage, GRID, rows) * [1, 1, scale, 1]
    assert_allclose(fit_linkage_matrix(linkage, GRID, rows * scale + shift), expected, rtol=1e-10)


def test_heights_beyond_the_range_of_floats_are_rejected(linkage):
    with pytest.raises(ValueError, match="too large"):
        fit_linkage_matrix(linkage, np.ones((2, 2)), make_column(-1.7e308, 1.7e308))


def test_weights_of_very_different_magnitudes(linkage):
    Z = fit_linkage_matrix(
        linkage, GRID, weights=10 ** np.random.default_rng(0).uniform(-300, 40, 240)
    )
    assert hierarchy.is_valid_linkage(Z)
    assert np.isfinite(Z).all()


def test_ties_and_duplicates(linkage):
    Z = fit_linkage_matrix(linkage, GRID, make_column(*np.arange(240) // 80))
    assert hierarchy.is_valid_linkage(Z)
    assert np.count_nonzero(Z[:, 2]) == 2


def test_other_forms_of_input(linkage):
    expected = fit_linkage_matrix(linkage, GRID)
    assert_allclose(
        fit_linkage_matrix(linkage, sparse.triu(GRID).tolil(), sparse.csr_array(X)), expected
    )
    if linkage != "ward":
        assert_allclose(
            fit_linkage_matrix(linkage, GRID.toarray(), cdist(X, X), metric="precomputed"), expected
        )
