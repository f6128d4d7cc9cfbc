"""Naive agglomerative clustering on a full distance matrix."""

import numpy as np
from scipy.spatial.distance import squareform

SQUARED = ("centroid", "median", "ward")


class Clusters:
    """The distances between the current clusters, by the Lance-Williams formulas."""

    def __init__(self, condensed, method, sizes=None):
        self.method = method
        self.costs = squareform(np.asarray(condensed, float)) ** (2 if method in SQUARED else 1)
        n = len(self.costs)
        self.sizes = np.ones(n) if sizes is None else np.array(sizes, float)
        if method == "ward":
            self.costs *= 2 / np.add.outer(1 / self.sizes, 1 / self.sizes)
        np.fill_diagonal(self.costs, np.inf)
        self.min_costs = self.costs.min(axis=1)

    def get_height(self, cost):
        return np.sqrt(max(cost, 0)) if self.method in SQUARED else cost

    def merge(self, a, b):
        to_a, to_b, merge_cost = self.costs[a].copy(), self.costs[b].copy(), self.costs[a, b]
        p, q, r = self.sizes[a], self.sizes[b], self.sizes
        row = {
            "single": lambda: np.minimum(to_a, to_b),
            "complete": lambda: np.maximum(to_a, to_b),
            "average": lambda: (p * to_a + q * to_b) / (p + q),
            "weighted": lambda: (to_a + to_b) / 2,
            "centroid": lambda: (p * to_a + q * to_b) / (p + q) - p * q * merge_cost / (p + q) ** 2,
            "median": lambda: (to_a + to_b) / 2 - merge_cost / 4,
            "ward": lambda: ((p + r) * to_a + (q + r) * to_b - r * merge_cost) / (p + q + r),
        }[self.method]()
        row[[a, b]] = np.inf
        self.costs[a] = self.costs[:, a] = row
        self.costs[b] = self.costs[:, b] = np.inf
        self.sizes[a] += q
        stale = np.isfinite(self.min_costs) & (np.minimum(to_a, to_b) <= self.min_costs)
        stale &= row > self.min_costs
        stale[[a, b]] = True
        self.min_costs = np.minimum(self.min_costs, row)
        self.min_costs[stale] = self.costs[stale].min(axis=1)


def assert_merges_closest_pairs(Z, condensed, method, sizes=None, tolerance=1e-10):
    """Assert that each merge of `Z` joins a closest pair of active clusters at its distance."""
    clusters = Clusters(condensed, method, sizes)
    n = len(clusters.sizes)
    assert Z.shape == (n - 1, 4)
    active = {row: (row, 1) for row in range(n)}
    for step, (left, right, height, count) in enumerate(Z):
        assert left < right
        (a, count_a), (b, count_b) = active.pop(int(left)), active.pop(int(right))
        for cost in (clusters.costs[a, b], clusters.min_costs.min()):
            assert abs(clusters.get_height(cost) - height) <= tolerance * height + 1e-15, step
        assert count == count_a + count_b
        active[n + step] = a, count
        clusters.merge(a, b)
