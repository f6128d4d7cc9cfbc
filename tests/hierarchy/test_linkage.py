import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import pdist, squareform

from classic import make_column
from fastclust import hierarchy

SCIPY_METHODS = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]
METHODS = [*SCIPY_METHODS, "pairwise_median"]
X = np.random.default_rng(0).normal(size=(40, 6))


@pytest.mark.parametrize("method", SCIPY_METHODS)
def test_every_form_of_input_matches_scipy_matrix(method):
    expected, y = scipy_hierarchy.linkage(X, method), pdist(X)
    for data in X, X.tolist(), np.asfortranarray(X), sparse.csr_array(X), y, y.tolist():
        assert_allclose(hierarchy.linkage(data, method), expected, rtol=1e-10)
    assert_allclose(getattr(hierarchy, method)(y), expected, rtol=1e-10)
    assert_allclose(hierarchy.linkage_vector(X, method), expected, rtol=1e-10)
    assert_allclose(hierarchy.linkage(squareform(y), method, "precomputed"), expected, rtol=1e-10)
    assert_allclose(hierarchy.linkage(y.copy(), method, preserve_input=False), expected, rtol=1e-10)
    assert_array_equal(y, pdist(X))


@pytest.mark.parametrize("method", METHODS)
def test_optimal_ordering_overrides_preserve_input_false(method):
    Z = hierarchy.linkage(pdist(X), method, optimal_ordering=True, preserve_input=False)
    assert_array_equal(Z, hierarchy.linkage(pdist(X), method, optimal_ordering=True))


@pytest.mark.parametrize("metric", ["cosine", "canberra", "seuclidean", lambda u, v: abs(u - v)[0]])
def test_other_metrics(metric):
    expected = scipy_hierarchy.linkage(X, "average", metric)
    assert_allclose(hierarchy.linkage(X, "average", metric), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("metric", "name", "value"),
    [
        ("minkowski", "p", 3),
        ("seuclidean", "V", np.arange(1.0, 7)),
        ("mahalanobis", "VI", np.eye(6) + 0.5),
    ],
)
def test_the_extra_argument_of_linkage_vector(metric, name, value):
    expected = scipy_hierarchy.single(pdist(X, metric, **{name: value}))
    assert_allclose(hierarchy.linkage_vector(X, "single", metric, value), expected, rtol=1e-10)
    with pytest.raises(ValueError, match="extraarg"):
        hierarchy.linkage_vector(X, extraarg=value)


@pytest.mark.parametrize("method", METHODS)
def test_linkage_vector_of_one_row_is_empty(method):
    assert hierarchy.linkage_vector([[1, 2]], method).shape == (0, 4)


@pytest.mark.parametrize("method", ["single", "average", "pairwise_median"])
def test_gower_on_mixed_columns(method):
    rows = [[0.0, "a"], [1.0, "a"], [10.0, "b"], [np.nan, "b"]]
    expected = hierarchy.linkage([0.05, 1, 1, 0.95, 1, 0], method)
    frame = pytest.importorskip("pandas").DataFrame(rows)
    for table in rows, frame, frame.to_records(index=False):
        assert_allclose(hierarchy.linkage(table, method, "gower"), expected)


@pytest.mark.parametrize("method", ["average", "ward", "centroid", "pairwise_median"])
def test_weights_act_as_repeated_rows(method):
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    expected = hierarchy.linkage(X.repeat(weights, axis=0), method)[1 - len(X) :, 2]
    for data in X, pdist(X):
        Z = hierarchy.linkage(data, method, sample_weight=weights)
        assert_allclose(Z[:, 2], expected, rtol=1e-10)
        assert Z[-1, 3] == len(X)


def test_a_square_distance_matrix_is_read_as_rows_with_a_warning():
    with pytest.warns(hierarchy.ClusterWarning, match="precomputed") as caught:
        Z = hierarchy.linkage(squareform([1.0, 4, 3]))
    assert caught[0].filename == __file__
    assert_allclose(Z[:, 2], [1.732051, 5.196152], atol=1e-6)
    assert hierarchy.linkage([1.0, 4, 3])[:, 2].tolist() == [1, 3]


@pytest.mark.parametrize("method", ["single", "average", "pairwise_median"])
@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1.0, -2, 3], {}, "(?i)negative.*rows 0 and 2"),
        ([1.0, np.nan, 3], {}, "finite.*rows 0 and 2|rows 0 and 2.*finite"),
        ([1.0, 2], {}, "condensed"),
        ([], {}, "condensed"),
        (3.0, {}, "2D"),
        (np.ones((2, 2, 2)), {}, "2D"),
        ([[1, 2]], {}, "minimum of 2"),
        ([[1, 2], [3]], {}, "ragged"),
        (make_column(0, 1, np.inf), {}, "infinity at row 2"),
        ([[0, 1], [2, 0]], {"metric": "precomputed"}, "not symmetric.*rows 0 and 1"),
        ([[0, -1], [-1, 0]], {"metric": "precomputed"}, "negative.*row 0"),
        (np.ones((3, 2)), {"metric": "precomputed"}, "square"),
        ([[1, 2], [0, 0], [2, 1]], {"metric": "cosine"}, "(?i)row 1"),
        ([[1, 2], [2, 1], [3, 3]], {"metric": "correlation"}, "(?i)row 2"),
        (X, {"metric": "nearest"}, "metric"),
        (make_column(0, 1, 2), {"sample_weight": [1, 0, 1]}, "zero at row 1"),
        ([1.0, 2, 3], {"sample_weight": [1, 1]}, "one weight a row"),
    ],
)
def test_invalid_input_is_named_in_the_error(method, y, options, message):
    with pytest.raises(ValueError, match=message):
        hierarchy.linkage(y, method, **options)


def test_invalid_methods_are_named_in_the_error():
    with pytest.raises(ValueError, match="method"):
        hierarchy.linkage(X, "mean")
    with pytest.raises(ValueError, match="Euclidean"):
        hierarchy.linkage(X, "ward", "cosine")


def test_scikit_learn_is_not_imported():
    script = "import sys, fastclust.hierarchy; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
