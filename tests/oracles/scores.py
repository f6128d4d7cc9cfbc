"""Gower's distance, the scores and the k-medoids objective, computed from their definitions."""

import numpy as np
import pandas as pd


def compute_gower_distances(frame, weights=None, asymmetric=()):
    total, total_weight = np.zeros((2, len(frame), len(frame)))
    for position, (label, column) in enumerate(frame.items()):
        present = np.outer(column.notna(), column.notna())
        if getattr(column.dtype, "ordered", False):
            column = column.cat.codes.where(column.notna())
        if column.dtype.kind in "iufMm":
            values = ((column - column.min()) / (column.max() - column.min())).astype(float)
            values = values.fillna(0).to_numpy()
            differences = abs(np.subtract.outer(values, values))
        else:
            codes = pd.factorize(column)[0]
            differences = np.not_equal.outer(codes, codes)
        if label in asymmetric:
            true = column.fillna(False).to_numpy(bool)
            present &= np.logical_or.outer(true, true)
        weight = present * (1 if weights is None else weights[position])
        total += weight * differences
        total_weight += weight
    return total / total_weight


def make_mixed_table(n, seed=0):
    """Return `n` rows with a column of every type, three groups (row % 3) and missing values."""
    rng = np.random.default_rng(seed)
    group = np.arange(n) % 3
    days = pd.to_timedelta(400 * group + rng.integers(30, size=n), "D")
    frame = pd.DataFrame(
        {
            "income": 10 * group + rng.normal(size=n),
            "children": pd.array(group + rng.integers(2, size=n), "Int64"),
            "member": pd.array(group == 1, "boolean"),
            "city": pd.Categorical(np.array(["Oslo", "Lima", "Pune"])[group]),
            "size": pd.Categorical.from_codes(np.array([1, 2, 4])[group], list("ZSMLX"), True),
            "job": np.array(["cook", "clerk", "nurse"])[group],
            "joined": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + days,
            "waited": days,
        }
    )
    frame = frame.mask(rng.random(frame.shape) < 0.08)
    return frame.assign(constant=1.5, flag=group == 2)


def compute_silhouettes(D, labels):
    values = np.zeros(len(D))
    for i, label in enumerate(labels):
        own = labels == label
        if own.sum() > 1:
            a = D[i, own].sum() / (own.sum() - 1)
            b = min(D[i, labels == other].mean() for other in set(labels) - {label})
            values[i] = (b - a) / max(a, b) if max(a, b) else 0
    return values


def compute_best_swap_gain(D, medoids):
    """Return the largest decrease of the loss from swapping one of `medoids` for another row."""
    losses = []
    for removed in range(len(medoids)):
        nearest_distances = D[np.delete(medoids, removed)].min(axis=0, initial=np.inf)
        losses.append(np.minimum(D, nearest_distances).sum(axis=1).min())
    return D[medoids].min(axis=0).sum() - min(losses)
