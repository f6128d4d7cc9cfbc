import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.special import entr

from fastclust._methods.fuzzy import partition_coefficient, partition_entropy, xie_beni_score
from oracles import fuzzy as oracle


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("m", [1, 1.5, 2])
def test_indices_follow_their_formulas(simd, dtype, m):
    rng = np.random.default_rng(0)
    X, centers, U = rng.random((30000, 3)), rng.random((6, 3)), rng.dirichlet([0.3] * 6, 30000)
    U[:6] = np.eye(6)
    objective = (U**m * oracle.compute_squared_distances(X, centers)).mean(axis=0).sum()
    expected = (U**2).sum() / len(U), entr(U).sum() / len(U), objective / pdist(centers).min() ** 2
    X, U = X.astype(dtype), U.astype(dtype)
    actual = partition_coefficient(U), partition_entropy(U), xie_beni_score(X, U, centers, m)
    assert actual == pytest.approx(expected, rel=100 * float(np.finfo(dtype).eps))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_shape_is_summed_and_any_invalid_row_is_reported(simd, order, dtype):
    rng = np.random.default_rng(0)
    for n, c in rng.integers(1, [140, 40], (30, 2)):
        U, row = np.array(rng.dirichlet([0.1] * c, n), dtype, order=order), rng.integers(n)
        actual = partition_coefficient(U), partition_entropy(U)
        assert actual == pytest.approx(((U**2).sum() / n, entr(U).sum() / n), rel=1e-5, abs=1e-6)
        for value in -1e-9, 2, np.nan, np.inf:
            U[row, -1] = value
            with pytest.raises(ValueError, match=rf"(sample|row) {row}\b"):
                partition_entropy(U)


def test_extremes():
    hard, uniform = np.eye(3, dtype=bool), np.full((3, 4), 0.25)
    assert (partition_coefficient(hard), partition_entropy(hard)) == (1, 0)
    assert (partition_coefficient(uniform), partition_entropy(uniform)) == pytest.approx(
        (0.25, np.log(4))
    )
    assert xie_beni_score(np.eye(3), hard, np.ones((3, 3))) == np.inf


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_xie_beni_has_no_unit(scale):
    X, U, centers = np.array([[0], [2], [10], [12]]), np.eye(2).repeat(2, 0), np.array([[1], [11]])
    for rows in X * float(scale), sparse.csr_array(X * float(scale)):
        assert xie_beni_score(rows, U, centers * scale) == pytest.approx(0.01)


@pytest.mark.parametrize("index", [partition_coefficient, partition_entropy])
@pytest.mark.parametrize(
    ("U", "message"),
    [
        ([[1, 0], [1.5, -0.5]], "negative membership for sample 1"),
        ([[1, 1, 0], [0, 0, 1]], "transposed"),
        ([[np.nan, 1]], "NaN"),
        ([0.5, 0.5], "2D"),
    ],
)
def test_invalid_memberships_raise_value_error(index, U, message):
    with pytest.raises(ValueError, match=message):
        index(U)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"U": np.eye(3)}, "U has shape"),
        ({"centers": np.eye(3)}, "features"),
        ({"centers": [[0, 0]]}, "minimum of 2"),
        ({"m": 0.5}, "'m'"),
    ],
)
def test_xie_beni_checks_that_its_arguments_agree(change, message):
    with pytest.raises(ValueError, match=message):
        xie_beni_score(**{"X": np.eye(2), "U": np.eye(2), "centers": np.eye(2)} | change)
