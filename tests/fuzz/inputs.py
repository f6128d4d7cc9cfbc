"""Valid edge cases and invalid inputs, generated from a seed."""

import pickle

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

# On both sides of every vector and tile width.
ROW_COUNTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65]
LARGE_ROW_COUNTS = [95, 96, 97, 127, 128, 129, 255, 256, 257, 511, 513, 1025]
FEATURE_COUNTS = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 257]
SCALES = {
    "float64": [1e300, 1e-300, 5e-324, 1e-310, 1e154, 1e-162, 1e39, 1e-46, 1e19, 1e-23, 1e307],
    "float32": [1e37, 1e-38, 1e-44, 1e19, 1e-20, 1e-23, 1e10],
}
INVALID_NUMBERS = [-1, 0, 2**31, 2**63, float("nan"), float("inf"), 1.5, "3", None, True]


class InputGenerator:
    """The source of one case's arguments.

    It tracks the arrays that it returns, to detect writes to them, and records in `defect` any
    invalid input that a call must reject.
    """

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.defect = None
        self.case_log = []
        self._tracked_inputs = []

    def sample_bool(self, probability):
        return self.rng.random() < probability

    def choose(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def choose_number(self, *choices):
        """Return one of `choices`, or rarely an invalid value."""
        return self.choose(*INVALID_NUMBERS) if self.sample_bool(0.02) else self.choose(*choices)

    def choose_k(self, n):
        return self.choose_number(
            *(min(k, n) for k in (1, 2, 2, 3, 3, 5, 6, 7, 13, 17, 33, 65)), n + 1
        )

    def choose_options(self, **choices):
        """Leave most options at their defaults."""
        chosen = {
            name: self.choose(*values) for name, values in choices.items() if self.sample_bool(0.4)
        }
        self.case_log.append(repr(chosen))
        return chosen

    def track_input(self, value):
        self._tracked_inputs.append((value, pickle.dumps(value, protocol=4)))
        return value

    def are_inputs_unchanged(self):
        return all(
            _serialize_array(value) == _serialize_array(pickle.loads(before))
            for value, before in self._tracked_inputs
        )

    def make_array(self, n=None, d=None, max_rows=1025):
        """Return a finite C-ordered array."""
        rng = self.rng
        if n is None:
            n = min(
                self.choose(*LARGE_ROW_COUNTS)
                if self.sample_bool(0.12)
                else self.choose(*ROW_COUNTS),
                max_rows,
            )
            if max_rows > 1025 and self.sample_bool(0.02):
                n = self.choose(4097, 8191, 20_001)  # Enough for threads and pruning.
        d = self.choose(*FEATURE_COUNTS) if d is None else d
        patterns = {
            "normal": lambda: rng.normal(size=(n, d)),
            "blobs": lambda: rng.normal(size=(4, d))[rng.integers(4, size=n)] + rng.random((n, d)),
            "duplicates": lambda: rng.normal(size=(3, d))[rng.integers(3, size=n)],
            "constant": lambda: np.full((n, d), self.choose(0.0, 1.0, -0.1)),
            "lattice": lambda: rng.integers(3, size=(n, d)).astype(float),
            "chain": lambda: np.outer(np.linspace(0, 1, n) ** self.choose(1, 2, 30), np.ones(d)),
            "mostly zero": lambda: rng.random((n, d)) * (rng.random((n, d)) < 0.15),
            "far": lambda: 1 + rng.normal(size=(n, d)) * self.choose(1e-4, 1e-7, 1e-15),
        }
        pattern = self.choose(*patterns)
        X = patterns[pattern]()
        dtype = self.choose(*["float64", "float32"] * 5, "uint8", "int64", "bool", "float16", ">f8")
        extreme = "plain"
        if dtype in SCALES and self.sample_bool(0.35):
            scale = self.choose(*SCALES[dtype])
            extreme = self.choose("all", "all", "row", "column")
            X[{"all": np.s_[:], "row": np.s_[-1], "column": np.s_[:, 0]}[extreme]] *= scale
            extreme += f" times {scale:g}"
        elif dtype in ("uint8", "int64"):
            X = np.abs(X * self.choose(1, 20)).round()
        self.case_log.append(f"{pattern} {n} x {d} {dtype}, {extreme}")
        return X.astype(dtype)

    def wrap_array(self, X, *, allow_sparse=True, allow_invalid=True):
        """Return X in a random layout or container, and sometimes make it invalid."""
        X = X.copy()
        if allow_invalid and X.dtype.kind == "f" and X.size and self.sample_bool(0.04):
            X.flat[self.rng.integers(X.size)] = self.choose(np.nan, np.inf, -np.inf)
            self.defect = "a non-finite value"
        if allow_invalid and X.ndim == 2 and self.sample_bool(0.02):
            self.case_log.append("no rows, no columns or three dimensions")
            return self.track_input(self.choose(X[:0], X[:, :0], X[None]))
        layouts = {
            "C": lambda: X,
            "Fortran": lambda: np.asfortranarray(X),
            "reversed": lambda: X[::-1].copy()[::-1],
            "strided": lambda: np.repeat(X, 2, axis=-1)[..., ::2],
            "read-only": lambda: np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
            "unaligned": lambda: np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(
                X.shape
            ),
            "list": X.tolist,
        }
        if X.ndim == 2 and X.dtype.isnative and X.dtype != np.float16:
            layouts["DataFrame"] = lambda: pd.DataFrame(X)
            if allow_sparse:
                layouts["sparse"] = layouts["sparse "] = lambda: self._make_sparse(X, allow_invalid)
        layout = self.choose("C", "C", "C", *layouts)
        self.case_log.append(layout)
        return self.track_input(layouts[layout]())

    def _make_sparse(self, X, allow_invalid):
        S = self.choose(sparse.csr_array, sparse.csr_matrix)(X)
        kind = self.choose("sorted", "int64", "unsorted", "csc", "coo", "malformed", "malformed")
        self.case_log.append(kind)
        if kind in ("csc", "coo"):
            return S.asformat(kind)
        if kind == "int64":
            S.indices, S.indptr = S.indices.astype(np.int64), S.indptr.astype(np.int64)
        elif kind == "unsorted":
            rows = np.repeat(np.arange(len(X)), np.diff(S.indptr))
            order = np.lexsort((self.rng.random(S.nnz), rows))
            S = type(S)((S.data[order], S.indices[order], S.indptr), S.shape)
        elif kind == "malformed" and S.nnz and allow_invalid:
            self.defect = "malformed sparse indices"
            if self.sample_bool(0.5):
                S.indices[self.rng.integers(S.nnz)] = self.choose(-1, X.shape[1], 2**31 - 1)
            else:
                S.indptr[self.rng.integers(1, len(S.indptr))] = self.choose(-1, S.nnz + 1, 2**30)
        return S

    def make_weights(self, n):
        if self.sample_bool(0.65):
            return None
        kind = self.choose("whole", "whole", "tiny", "huge", "spread", "one row", "negative")
        self.case_log.append(f"{kind} weights")
        weights = self.rng.integers(self.choose(0, 1), 4, size=n).astype(float)
        if kind == "spread":
            weights *= 10.0 ** self.rng.integers(self.choose(-300, -40), 49, size=n)
        elif kind == "one row":
            weights = np.eye(1, n)[0]
        elif kind == "negative":
            weights[-1], self.defect = -1, "a negative weight"
        extreme = self.choose(1e49, 1e49, 1e300)
        return self.track_input(weights * {"tiny": 1 / extreme, "huge": extreme}.get(kind, 1))

    def make_labels(self, n):
        labels = self.rng.integers(
            self.choose(1, 2, 2, 2, 3, 3, 9, 40), size=n + self.sample_bool(0.02)
        )
        return self.track_input(
            self.choose(labels, labels * 2**40 - 1, labels.astype(str), labels / 2)
        )

    def make_condensed(self, n):
        points = self.rng.integers(self.choose(1, 2, 5, 1000), size=(n, 2))
        distances = pdist(points) if self.sample_bool(0.6) else self.rng.random(n * (n - 1) // 2)
        dtype = self.choose("float64", "float64", "float32")
        scale = self.choose(*SCALES[dtype]) if self.sample_bool(0.3) else 1
        self.case_log.append(f"distances of {n} rows, {dtype}, times {scale:g}")
        return (distances / (distances.max(initial=0) or 1) * scale).astype(dtype)

    def make_square(self, n):
        return squareform(self.make_condensed(n))

    def make_graph(self, n):
        """Return a symmetric non-negative matrix, often disconnected."""
        mask = self.rng.random((n, n)) < self.choose(0, 1 / n, 3 / n, 0.5, 1)
        return self.make_square(n) * (mask | mask.T) + np.eye(n) * self.choose(0, 1)

    def make_tree(self, n):
        """Return a linkage matrix of n >= 2 rows with ties and inversions, sometimes invalid."""
        active, sizes, Z = list(range(n)), [1] * n, []
        chained = self.sample_bool(0.3)
        for node in range(n, 2 * n - 1):
            a = active.pop(-1 if chained else self.rng.integers(len(active)))
            b = active.pop(self.rng.integers(len(active)))
            active.append(node)
            sizes.append(sizes[a] + sizes[b])
            Z.append([min(a, b), max(a, b), 0, sizes[-1]])
        Z = np.array(Z, float)
        heights = self.rng.integers(self.choose(1, 3, 1000), size=n - 1) / 1000
        Z[:, 2] = self.choose(np.sort, np.sort, np.copy)(heights) * self.choose(1, 1, 1e300, 1e-320)
        if self.sample_bool(0.3):
            row, column = self.rng.integers(n - 1), self.rng.integers(4)
            Z[row, column] = self.choose(-1, 0, 0.5, n + row, 2 * n, 2**31, 1e300, np.nan, np.inf)
            self.case_log.append(f"Z[{row}, {column}] = {Z[row, column]}")
        if self.sample_bool(0.03):
            Z = self.choose(Z[:0], Z[:, :3], Z.ravel(), Z[1:], Z[::-1])
            self.case_log.append(f"Z cut or reversed to {Z.shape}")
        self.case_log.append(f"tree of {n} rows")
        return self.wrap_array(Z, allow_sparse=False, allow_invalid=False) if Z.size else Z


def _serialize_array(value):
    if sparse.issparse(value):
        parts = ("data", "row", "col") if value.format == "coo" else ("data", "indices", "indptr")
        return [_serialize_array(getattr(value, part)) for part in parts]
    array = np.asarray(value)
    return array.astype(array.dtype.newbyteorder("=")).tobytes()
