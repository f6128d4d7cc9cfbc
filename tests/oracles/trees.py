"""Naive reference implementations of the tree algorithms, from their definitions."""

import itertools

import numpy as np


def compute_weighted_median(values, weights):
    ordered = np.sort(np.repeat(values.ravel(), weights.ravel()))
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def replay_pairwise_median(Z, D, weights=None):
    """Assert that each merge joins a closest pair at its distance, which holds under ties too."""
    n = len(D)
    weights = np.ones(n, int) if weights is None else weights
    members = {i: [i] for i in range(n)}
    distances = {(a, b): D[a, b] for a, b in itertools.combinations(range(n), 2)}
    for node, (a, b, height, size) in enumerate(Z, n):
        np.testing.assert_allclose([distances[a, b], min(distances.values())], height, rtol=1e-12)
        merged = members.pop(a) + members.pop(b)
        assert size == len(merged)
        distances = {
            pair: distance
            for pair, distance in distances.items()
            if a not in pair and b not in pair
        }
        for other, rows in members.items():
            products = np.outer(weights[rows], weights[merged])
            distances[other, node] = compute_weighted_median(D[np.ix_(rows, merged)], products)
        members[node] = merged


def link_along_graph(X, adjacent, method, weights):
    """Return the linkage matrix of tie-free rows `X` on the connected graph `adjacent`."""
    n = len(X)
    members = {i: [i] for i in range(n)}
    edges = {
        frozenset((a, b)): np.linalg.norm(X[a] - X[b])
        for a, b in np.argwhere(adjacent).tolist()
        if a != b
    }
    Z = []
    for node in range(n, 2 * n - 1):
        sizes = {i: weights[rows].sum() for i, rows in members.items()}
        if method == "ward":
            means = {i: weights[rows] @ X[rows] / sizes[i] for i, rows in members.items()}
            for a, b in edges:
                factor = np.sqrt(2 / (1 / sizes[a] + 1 / sizes[b]))
                edges[frozenset((a, b))] = factor * np.linalg.norm(means[a] - means[b])
        pair = min(edges, key=edges.get)
        merged = [row for i in pair for row in members.pop(i)]
        Z.append([*sorted(pair), edges.pop(pair), len(merged)])
        for other in members:
            ends = [i for i in pair if frozenset((i, other)) in edges]
            lengths = [edges.pop(frozenset((i, other))) for i in ends]
            if ends:
                mean = np.average(lengths, weights=[sizes[i] for i in ends])
                length = {"single": min(lengths), "complete": max(lengths)}.get(method, mean)
                edges[frozenset((node, other))] = length
        members[node] = merged
    return np.array(Z)


def compute_optimal_length(Z, D):
    """Return the minimum sum of adjacent leaves' distances `D`, by dynamic programming on `Z`."""
    n = len(D)
    best = [np.where(np.outer(row, row), 0, np.inf) for row in np.eye(n)]
    for left, right in Z[:, :2].astype(int):
        partial_lengths = (best[left][:, :, None] + D).min(axis=1)
        lengths = (partial_lengths[:, :, None] + best[right]).min(axis=1)
        best.append(np.minimum(lengths, lengths.T))
    return best[-1].min()


def compute_optimal_length_by_enumeration(Z, D):
    orders = [[[i]] for i in range(len(D))]
    for left, right in Z[:, :2].astype(int):
        pairs = list(itertools.product(orders[left], orders[right]))
        orders.append([a + b for a, b in pairs] + [b + a for a, b in pairs])
    return min(D[order[:-1], order[1:]].sum() for order in orders[-1])


def compute_cluster_distance(Z, D, X, members, new, method):
    """Return the linkage distance from `members` to the row `new`, whose distances to X are `D`."""
    n = len(X)
    leaf_weights = list(np.eye(n))
    for left, right in Z[:, :2].astype(int):
        leaf_weights.append((leaf_weights[left] + leaf_weights[right]) / 2)
    dyadic_weights = next(s for s in leaf_weights if np.array_equal(np.flatnonzero(s), members))
    to_mean = np.linalg.norm(X[members].mean(axis=0) - new)
    return {
        "single": D[members].min(),
        "complete": D[members].max(),
        "average": D[members].mean(),
        "pairwise_median": np.median(D[members]),
        "weighted": dyadic_weights @ D,
        "centroid": to_mean,
        "median": np.linalg.norm(dyadic_weights @ X - new),
        "ward": to_mean * np.sqrt(2 * len(members) / (len(members) + 1)),
    }[method]


def make_chain_tree(n):
    """Return the deepest linkage matrix of `n` leaves, in which each merge adds one leaf."""
    steps = np.arange(1.0, n)
    Z = np.column_stack([steps, n + steps - 2, steps, steps + 1])
    Z[0, :2] = 0, 1
    return Z
