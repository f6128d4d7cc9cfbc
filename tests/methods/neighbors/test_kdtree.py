from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastclust._methods.neighbors.kdtree import build_kdtree


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (33, 3), (1000, 5), (20000, 2)])
@pytest.mark.parametrize("levels", [1, 3, 10**9])
def test_boxes_are_tight_and_siblings_do_not_overlap(shape, levels):
    X = np.random.default_rng(0).integers(levels, size=shape).astype(float)
    tree = build_kdtree(X, leaf_size=16)
    assert_array_equal(np.sort(tree.order), np.arange(len(X)))
    assert_array_equal(tree.points, X[tree.order])
    leaves = [tree.points[start:stop] for start, stop in pairwise(tree.starts)]
    assert max(map(len, leaves)) <= 16
    assert_array_equal(tree.bounds[-len(leaves) :], [(p.min(0), p.max(0)) for p in leaves])
    parents, left, right = tree.bounds[: len(leaves) - 1], tree.bounds[1::2], tree.bounds[2::2]
    assert_array_equal(parents[:, 0], np.minimum(left[:, 0], right[:, 0]))
    assert_array_equal(parents[:, 1], np.maximum(left[:, 1], right[:, 1]))
    assert (left[:, 1] <= right[:, 0]).any(axis=1).all()
