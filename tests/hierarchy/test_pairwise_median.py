import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform

from classic import make_column
from fastclust import config_context, hierarchy
from fastclust._methods.trees import pairwise_median
from oracles.trees import replay_pairwise_median

make_rng = np.random.default_rng
DISTANCES = {
    "two rows": [3.0],
    "normal": pdist(make_rng(0).normal(size=(60, 3))),
    "wide": pdist(make_rng(1).normal(size=(50, 80))),
    "non-metric": make_rng(2).random(45 * 44 // 2),
    "three values": make_rng(3).integers(3, size=50 * 49 // 2) * 1.0,
    "grid": pdist(list(itertools.product(range(7), repeat=2))),
    "duplicates": pdist(make_rng(4).integers(3, size=(50, 2))),
    "all equal": np.ones(40 * 39 // 2),
    "all zero": np.zeros(10),
    "chain": pdist(make_column(*3.0 ** np.arange(40))),
    "all magnitudes": 10 ** make_rng(5).uniform(-320, 307, 30 * 29 // 2),
}


def link_by_median(y, **options):
    return hierarchy.linkage(y, "pairwise_median", **options)


@pytest.mark.parametrize("bucket_size", [8, 2**16])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", DISTANCES)
def test_each_merge_is_a_closest_pair(name, weighted, bucket_size, monkeypatch):
    monkeypatch.setattr(pairwise_median, "_BUCKET_SIZE", bucket_size)
    D = squareform(DISTANCES[name])
    weights = make_rng(0).integers(1, 4, len(D)) if weighted else None
    replay_pairwise_median(link_by_median(DISTANCES[name], sample_weight=weights), D, weights)


def test_an_even_count_takes_the_mean_of_the_middle_two():
    assert link_by_median(make_column(0, 1, 10, 12, 100))[:, 2].tolist() == [1, 2, 10.5, 94.5]


def test_only_the_ratios_of_weights_matter():
    y, weights = DISTANCES["normal"], make_rng(0).integers(1, 4, 60)
    for factor in 0.1, 1e40, 1e-40:
        assert_array_equal(
            link_by_median(y, sample_weight=weights * factor),
            link_by_median(y, sample_weight=weights),
        )
        assert_array_equal(link_by_median(y, sample_weight=factor), link_by_median(y))
    assert hierarchy.is_valid_linkage(
        link_by_median(y, sample_weight=10 ** make_rng(0).uniform(-300, 40, 60))
    )


def test_rows_and_both_forms_of_matrix_agree(simd):
    X = make_rng(0).normal(size=(80, 5))
    y = pdist(X, "cityblock")
    assert_allclose(link_by_median(X, metric="cityblock"), link_by_median(y), rtol=1e-12)
    assert_array_equal(link_by_median(squareform(y), metric="precomputed"), link_by_median(y))


def test_a_larger_tree_for_any_thread_count():
    y = pdist(make_rng(0).normal(size=(2500, 4)))
    with config_context(n_threads=1):
        Z = link_by_median(y)
    with config_context(n_threads=3):
        assert_array_equal(link_by_median(y), Z)
    D, nodes = squareform(y), hierarchy.to_tree(Z, rd=True)[1]
    for node in nodes[2500::50] + nodes[-20:]:
        between = D[np.ix_(node.left.pre_order(), node.right.pre_order())]
        assert node.dist == pytest.approx(np.median(between), rel=1e-12)


def test_limits_are_enforced_before_any_work(monkeypatch):
    with pytest.raises(ValueError, match="limit of 65,536 rows"):
        link_by_median(np.zeros((70_000, 1)))
    monkeypatch.setattr("fastclust._runtime.memory.get_memory_limit", lambda: 1e9)
    with pytest.raises(MemoryError, match=r"20,000 rows needs 3.2 GB.*single, ward"):
        link_by_median(np.zeros((20_000, 1)))
