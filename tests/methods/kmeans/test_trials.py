import numpy as np
import pytest

from fastclust._kernels.bisecting import splitting
from fastclust._methods.kmeans.trials import try_splits
from fastclust._runtime.checks import check_rows
from oracles import bisecting as oracle


def test_each_labeled_cluster_is_split_independently(simd):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 5)), rng.integers(3, size=300) * 0.5
    labels = rng.choice(np.intc([0, 2, 3]), 300)
    labels[weights.argmax()] = 4
    context = splitting.SplitContext(check_rows(X), weights, False, False, True, 1, False, 300, 0)
    clusters = context.make_clusters(labels, np.bincount(labels, weights), 0)
    try_splits(clusters, 1)
    assert [len(cluster.children) for cluster in clusters] == [2, 0, 2, 2, 0]
    for label in 0, 2, 3:
        cluster = clusters[label]
        assert sorted(cluster.members) == np.flatnonzero((labels == label) * weights).tolist()
        parent, left, right = (
            oracle.compute_inertia(X[part.members], weights[part.members])
            for part in (cluster, *cluster.children)
        )
        assert (cluster.inertia, cluster.gain) == pytest.approx((parent, parent - left - right))
