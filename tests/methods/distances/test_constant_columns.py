import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastclust._methods.constant_columns import find_constant_columns
from fastclust._methods.distances import build_query_space, build_space


def make_rows(dtype):
    """Return rows whose last column is 0.3 up to one rounding error."""
    X = np.random.default_rng(0).normal(size=(30, 3)).astype(dtype)
    X[:, -1] = dtype(0.3)
    X[::2, -1] = np.nextafter(dtype(0.3), dtype(1))
    return X


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.3, 0.1 + 0.2], True),
        ([-0.3e300, -(0.1 + 0.2) * 1e300], True),
        ([0.0, 0.0], True),
        (np.float32([1, 1 - 1e-7]), True),
        ([1, 1 - 1e-7], False),
        ([0, 1e-300], False),
        ([-1.5e308, 1.5e308], False),
        ([1.7e9, 1.7e9 + 0.001], False),
        ([1.7e15, 1.7e15 + 1], False),
        ([2**60, 2**60 + 1], False),
    ],
)
def test_only_rounding_errors_count_as_constant(container, values, expected):
    assert find_constant_columns(container(np.array(values)[:, None])).tolist() == [expected]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "container",
    [
        np.asarray,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).convert_dtypes(),
        lambda X: pd.DataFrame(X).convert_dtypes(dtype_backend="pyarrow"),
        lambda X: [list(row) for row in X],
    ],
)
def test_gower_ignores_a_column_of_rounding_errors(dtype, container):
    X = make_rows(dtype)
    expected = build_space(np.c_[X[:, :2], np.zeros(30, dtype)], "gower").compute_square()
    space = build_space(container(X), "gower")
    np.testing.assert_allclose(space.compute_square(), expected)
    np.testing.assert_allclose(
        build_query_space(space.export_state(), container(X)).compute_to_columns(), expected
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_errors_are_not_scaled_to_unit_variance(dtype):
    X = make_rows(dtype)
    for metric in "seuclidean", "mahalanobis":
        with pytest.raises(ValueError, match="Column 2 is constant"):
            build_space(X, metric, dtype=np.float64)
    with pytest.raises(ValueError, match="Row 2 of X is constant"):
        build_space(X.T, "correlation", dtype=np.float64)
