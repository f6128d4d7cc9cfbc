import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastclust._methods.duplicates import find_duplicates


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_row_maps_to_its_first_occurrence(dtype):
    X = np.random.default_rng(0).choice([-1, -0.0, 0.0, 2], (300, 4)).astype(dtype)
    assert_array_equal(find_duplicates(X), (X[:, None] == X).all(axis=2).argmax(axis=1))


def test_too_few_duplicates_return_none():
    X = np.arange(100.0)[:, None]
    assert find_duplicates(X) is None
    X[7] = 3
    assert find_duplicates(X)[7] == 3
    assert find_duplicates(X, min_fraction=0.1) is None
