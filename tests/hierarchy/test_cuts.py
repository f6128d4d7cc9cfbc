import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import pdist

from classic import get_partition, make_column
from fastclust import config_context, hierarchy
from oracles.trees import make_chain_tree

INVERTED = [[0, 0], [2, 0], [1, 1.8], [9, 0]]


@pytest.fixture(params=["single", "average", "ward", "centroid"])
def Z(request):
    return scipy_hierarchy.linkage(np.random.default_rng(0).normal(size=(70, 3)), request.param)


def test_all_scipy_names_are_exported():
    assert set(scipy_hierarchy.__all__) < set(hierarchy.__all__) <= set(dir(hierarchy))


def test_fcluster_matches_scipy_labels(Z):
    R = scipy_hierarchy.inconsistent(Z, 3)
    monocrit = scipy_hierarchy.maxRstat(Z, R, 0)
    calls = [(t, "distance") for t in (-1, 0, 0.5, *Z[::9, 2], np.inf)]
    calls += [(t, "inconsistent", depth) for t in (0.5, 0.9, 1.1) for depth in (1, 2, 5)]
    calls += [(1, "inconsistent", 2, R), (0.7, "monocrit", 2, None, monocrit)]
    if scipy_hierarchy.is_monotonic(Z):
        calls += [(k, "maxclust") for k in (1, 2, 7, 69, 70, 99)]
    for call in calls:
        expected = scipy_hierarchy.fcluster(Z, *call)
        assert_array_equal(hierarchy.fcluster(Z, *call), expected, strict=True)


def test_maxclust_takes_the_lowest_threshold_for_any_order_of_values(Z):
    values = scipy_hierarchy.maxinconsts(Z, scipy_hierarchy.inconsistent(Z, 4))
    cuts = [scipy_hierarchy.fcluster(Z, t, "monocrit", monocrit=values) for t in np.sort(values)]
    for k in range(1, 70):
        expected = next(labels for labels in cuts if labels.max() <= k)
        assert_array_equal(hierarchy.fcluster(Z, k, "maxclust_monocrit", monocrit=values), expected)


@pytest.mark.parametrize("criterion", ["maxclust", "maxclust_monocrit"])
@pytest.mark.parametrize("t", [0, -1, 0.5, np.nan])
def test_fewer_than_one_cluster_is_rejected(t, criterion):
    Z = hierarchy.linkage(make_column(0, 1, 3, 7))
    with pytest.raises(ValueError, match=r"^t is a number of clusters"):
        hierarchy.fcluster(Z, t, criterion, monocrit=Z[:, 2])
    with pytest.raises(ValueError, match=r"^t is a number of clusters"):
        hierarchy.fclusterdata(make_column(0, 1, 3, 7), t, criterion)
    with pytest.raises(ValueError, match="n_clusters"):
        hierarchy.cut_tree(Z, t)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, "height"), "criterion"),
        ((np.nan, "distance"), "t must be a number"),
        ((1, "monocrit"), "needs monocrit"),
        ((1, "monocrit", 2, None, [1.0]), "monocrit must have shape"),
        ((1, "inconsistent", 2, np.ones((1, 4))), "R must have shape"),
        ((1, "inconsistent", 1.5), "depth"),
    ],
)
def test_invalid_arguments_of_fcluster(arguments, message):
    with pytest.raises(ValueError, match=message):
        hierarchy.fcluster(make_chain_tree(5), *arguments)


def test_fclusterdata_is_linkage_then_fcluster():
    X = np.random.default_rng(1).normal(size=(40, 4))
    arguments = X, 4, "maxclust", "cosine", 2, "average"
    assert_array_equal(hierarchy.fclusterdata(*arguments), scipy_hierarchy.fclusterdata(*arguments))


def test_cut_tree_matches_scipy_table():
    Z = scipy_hierarchy.ward(np.random.default_rng(2).normal(size=(50, 4)))
    for options in (
        {},
        {"n_clusters": 5},
        {"n_clusters": [9, 1, 9]},
        {"height": [0, Z[9, 2], 3, 99]},
    ):
        expected = scipy_hierarchy.cut_tree(Z, **options)
        assert_array_equal(hierarchy.cut_tree(Z, **options), expected, strict=True)
    assert_array_equal(hierarchy.cut_tree(Z, [2, 50])[:, 1], np.arange(50))


def test_cuts_with_inversions():
    Z = hierarchy.linkage(INVERTED, "centroid")
    assert_allclose(Z[:, 2], [2, 1.8, 8.0225], atol=1e-4)
    assert hierarchy.cut_tree(Z, 3).ravel().tolist() == [0, 0, 1, 2]
    assert (hierarchy.cut_tree(Z).max(axis=0) + 1).tolist() == [4, 3, 2, 1]
    assert hierarchy.cut_tree(Z, height=[1.9, 2.1]).T.tolist() == [[0, 1, 2, 3], [0, 0, 0, 1]]


def test_cut_tree_applies_the_first_merges(Z):
    groups = {leaf: [leaf] for leaf in range(70)}
    for merge, labels in enumerate(hierarchy.cut_tree(Z).T[1:]):
        groups[70 + merge] = sorted(groups.pop(Z[merge, 0]) + groups.pop(Z[merge, 1]))
        assert get_partition(labels) == sorted(groups.values())


def test_summaries_match_scipy(Z):
    assert_array_equal(hierarchy.leaves_list(Z), scipy_hierarchy.leaves_list(Z), strict=True)
    assert_array_equal(hierarchy.maxdists(Z), scipy_hierarchy.maxdists(Z))
    assert_array_equal(hierarchy.cophenet(Z), scipy_hierarchy.cophenet(Z))
    assert hierarchy.to_tree(Z).pre_order() == scipy_hierarchy.to_tree(Z).pre_order()
    for depth in 0, 1, 2, 3, 100:
        expected = scipy_hierarchy.inconsistent(Z, depth)
        assert_allclose(hierarchy.inconsistent(Z, depth), expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e300, 0), (1e-300, 0), (1, 1e8)])
def test_height_statistics_at_any_scale(Z, scale, shift):
    Y = pdist(np.random.default_rng(0).normal(size=(70, 3)))
    transformed = Z * [1, 1, scale, 1] + [0, 0, shift, 0]
    actual = hierarchy.cophenet(transformed, Y * scale + shift)[0]
    assert actual == pytest.approx(scipy_hierarchy.cophenet(Z, Y)[0], rel=1e-7)
    expected = scipy_hierarchy.inconsistent(Z)[:, 3]
    assert_allclose(hierarchy.inconsistent(transformed)[:, 3], expected, atol=1e-4)


def test_cophenet_is_the_same_for_any_thread_count():
    Y = pdist(np.random.default_rng(0).random((1200, 2)))
    Z = scipy_hierarchy.single(Y)
    results = []
    for n_threads in 1, 3:
        with config_context(n_threads=n_threads):
            results.append(hierarchy.cophenet(Z, Y))
    assert results[0][0] == results[1][0]
    assert_array_equal(results[1][1], scipy_hierarchy.cophenet(Z))


def test_is_isomorphic_compares_partitions():
    assert not hierarchy.is_isomorphic([1, 1, 2, 3, 4], [1, 1, 2, 1, 2])
    assert hierarchy.is_isomorphic([], [])
    for a, b in np.random.default_rng(0).integers(4, size=(300, 2, 4)):
        assert hierarchy.is_isomorphic(a, b) == (get_partition(a) == get_partition(b))


def test_a_tree_of_maximum_depth():
    n = 50_000
    Z = make_chain_tree(n)
    assert hierarchy.leaves_list(Z).tolist() == [*range(n - 1, 1, -1), 0, 1]
    assert np.bincount(hierarchy.fcluster(Z, 2, "maxclust")).tolist() == [0, n - 1, 1]
    assert np.bincount(hierarchy.cut_tree(Z, 2)[:, 0]).tolist() == [n - 1, 1]


@pytest.mark.parametrize("function", [hierarchy.cut_tree, hierarchy.cophenet])
def test_a_table_above_the_memory_limit_is_rejected(function, monkeypatch):
    monkeypatch.setattr("fastclust._runtime.memory.get_memory_limit", lambda: 1e6)
    with pytest.raises(MemoryError, match="1,000 leaves"):
        function(make_chain_tree(1000))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (0, -1, "negative indices"),
        (0, np.nan, "not whole"),
        (0, 2.5, "not whole"),
        (1, 7, "before it is formed"),
        (1, 1e300, "before it is formed"),
        (0, 0, "more than once"),
        (2, -1, "negative distances"),
        (2, np.nan, "NaN"),
        (3, -1, "negative counts"),
        (3, 9, "excessive observations"),
    ],
)
def test_an_invalid_tree_is_rejected_by_every_reader(column, value, message):
    Z = make_chain_tree(5)
    Z[2, column] = value
    names = "cophenet cut_tree dendrogram inconsistent leaves_list maxdists to_tree"
    readers = [getattr(hierarchy, name) for name in names.split()]
    readers += [lambda Z: hierarchy.fcluster(Z, 1)]
    readers += [lambda Z: hierarchy.optimal_leaf_ordering(Z, np.ones(10))]
    for read in readers:
        with pytest.raises(ValueError, match=f"{message}.*row 2"):
            read(Z)


def test_incorrect_counts_are_recomputed_or_rejected():
    Z = make_chain_tree(9)
    Z[:, 3] = 2
    assert_array_equal(hierarchy.cophenet(Z), scipy_hierarchy.cophenet(make_chain_tree(9)))
    with pytest.raises(ValueError, match=r"count Z\[1,3\]"):
        hierarchy.to_tree(Z)


@pytest.mark.parametrize("names", [[0, 1, 4], [-1, 0, 2], [5, 2**40, 7], [0.5, 1, 2], list("abc")])
def test_is_isomorphic_accepts_any_label_values(names):
    labels = np.array(names)[[0, 1, 1, 2]]
    assert hierarchy.is_isomorphic(labels, [3, 1, 1, 2])
    assert not hierarchy.is_isomorphic(labels, [3, 1, 1, 3])
    assert not hierarchy.is_isomorphic([0, 1, 2, 3], labels)
