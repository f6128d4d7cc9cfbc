import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastclust._runtime.checks import check_array, check_finite, check_rows, check_weights
from fastclust._runtime.memory import require_memory

HUGE_INTEGERS = 2**60 + np.array([[0], [1], [100], [101]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 1], [2, np.nan]], "NaN at row 1, column 1"),
        (np.float16([[0, np.inf]]), "infinity at row 0, column 1"),
        (sparse.csr_array([[0, 0], [0, 0], [-np.inf, 0]]), "infinity at row 2, column 0"),
        (np.empty((0, 3)), "0 sample"),
        (np.empty((3, 0)), "0 feature"),
        ([1, 2, 3], "2D"),
        (np.zeros((4, 5, 3)), r"X.reshape\(-1, 3\).*pixels"),
        (pd.DataFrame({"age": [1, 2], "height": [1, np.nan]}), "NaN at row 1, column 'height'"),
        (HUGE_INTEGERS, "Column 0 .* cannot tell apart"),
        (-HUGE_INTEGERS, "cannot tell apart"),
        (HUGE_INTEGERS.astype(np.uint64), "cannot tell apart"),
        (HUGE_INTEGERS.tolist(), "cannot tell apart"),
        (sparse.coo_array(HUGE_INTEGERS), "cannot tell apart"),
        (pd.DataFrame({"x": 0.5, "id": HUGE_INTEGERS[:, 0]}), "'id'.*cannot tell apart"),
        (pd.DataFrame({"id": HUGE_INTEGERS[:, 0]}, dtype="Int64"), "'id'.*cannot tell apart"),
        ([[1, 2], [3]], "ragged"),
        ([["a", "b"]], "text"),
        (pd.DataFrame({"age": [1, 2], "town": ["Ur", "Kish"]}), "'town'.*gower"),
        ([[1j]], "Complex"),
        (np.zeros((2, 2), "M8[D]"), "numbers"),
        (np.ma.masked_equal([[1, 2]], 2), "masked"),
    ],
)
def test_bad_rows_are_named(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        check_rows(X)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_fault_is_found_in_any_position(simd, dtype):
    for position in range(0, 150, 7):
        X = np.ones((50, 6), dtype)
        view = X[:, ::2]
        view[divmod(position, 3)] = -9
        assert check_finite(X) == check_finite(view) == check_finite(X.T) == 9
        view[divmod(position, 3)] = np.nan
        with pytest.raises(ValueError, match="row {}, column {}".format(*divmod(position, 3))):
            check_finite(view)


@pytest.mark.parametrize("dtype", [*"?bhilqBHILQefdg", ">f4", ">i2", object])
def test_rows_read_any_type_and_layout(dtype):
    X = np.random.default_rng(0).integers(-100 * (np.dtype(dtype).kind in "if"), 100, (9, 6))
    X = X.astype(dtype)
    for view in X, X.T, X[::-2, 1::2], np.broadcast_to(X[0], (4, 6)):
        rows = pickle.loads(pickle.dumps(check_rows(view)))
        np.testing.assert_array_equal(rows.take([2, 0]), view[[2, 0]].astype(float))
        np.testing.assert_array_equal(check_rows(view).read(1, 99), view[1:].astype(float))
        np.testing.assert_array_equal(check_array(view), view.astype(float))


def test_every_finite_half_is_read_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)].reshape(-1, 2)
    np.testing.assert_array_equal(check_rows(halves).read(0, len(halves)), halves)


def test_untidy_sparse_rows_are_read_without_changing_them():
    X = sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    np.testing.assert_array_equal(check_rows(X).read(0, 2), [[2, 0, 5], [0, 0, 0]])
    assert X.indices.tolist() == [2, 0, 2]


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("index", [-1, 3])
def test_malformed_sparse_indices(container, index):
    X = container(np.eye(3))
    (X.row if X.format == "coo" else X.indices)[1] = index
    with pytest.raises(ValueError, match="malformed"):
        check_rows(X)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -1], "row 1"), ([0, 0], "zero"), ([1, np.nan], "NaN"), ([1], "shape"), (1e99, "1e50")],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        check_weights(weights, 2)


def test_a_job_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"The matrix needs 1,000,000.0 GB.*Sample"):
        require_memory(1e15, "The matrix", "Sample the rows.")


@pytest.mark.parametrize("repeats", [1, 2000])
def test_frames_of_mixed_or_nullable_columns(repeats):
    frame = pd.DataFrame({"x": np.float32([0.5, 2] * repeats), "flag": [True, False] * repeats})
    assert check_array(frame).dtype == np.float32
    np.testing.assert_array_equal(check_array(frame), [[0.5, 1], [2, 0]] * repeats)
    with pytest.raises(ValueError, match="NaN at row 1, column 'count'"):
        check_array(frame.assign(count=pd.array([1, None] * repeats)))
    with pytest.raises(ValueError, match="Column 'name' of X is not numeric"):
        check_array(frame.assign(name="a"))


@pytest.mark.parametrize("size", [3, 60])
def test_frames_of_sparse_columns_stay_sparse_unless_tiny(size):
    rows = check_rows(pd.DataFrame(np.eye(size)).astype(pd.SparseDtype(float, 0)))
    assert rows.is_sparse == (size > 3)
    np.testing.assert_array_equal(rows.read(0, size), np.eye(size))


def test_huge_integers_are_accepted_where_rounding_is_harmless():
    nanoseconds = 1_700_000_000 * 10**9 + np.arange(5) * 10**9 + 1
    X = np.c_[nanoseconds, np.full(5, 2**60)]
    np.testing.assert_array_equal(check_array(X), X.astype(float))
