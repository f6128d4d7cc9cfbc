import datetime
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fastclust import AgglomerativeClustering, KMedoids
from fastclust._methods.distances import Table, build_query_space, build_space
from oracles.scores import compute_gower_distances, make_mixed_table


def import_polars():
    """Return Polars, or skip the test: it has no build for free-threaded Python."""
    return pytest.importorskip("polars")


def compute_distances(X, **params):
    return build_space(X, "gower", **params).compute_square()


@pytest.mark.parametrize(
    "params", [{}, {"weights": np.arange(10.0), "asymmetric": ["member", "flag"]}]
)
def test_agrees_with_the_definition(simd, params):
    frame = make_mixed_table(83)
    np.testing.assert_allclose(
        compute_distances(frame, **params), compute_gower_distances(frame, **params), atol=1e-14
    )


def test_a_small_table_with_known_distances():
    rows = [[1, "a", True], [3, "b", True], [5, None, False]]
    expected = [(0.5 + 1 + 0) / 3, (1 + 1) / 2, (0.5 + 1) / 2]
    table = Table(
        ("n", "t", "b"), (np.array([1, 3, 5]), np.array(["a", "b", ""]), np.array([1, 1, 0], bool))
    )
    for X in rows, np.array(rows, object), pd.DataFrame(rows), table:
        np.testing.assert_allclose(build_space(X, "gower").compute_condensed(), expected)


@pytest.mark.parametrize(
    "column",
    [
        np.array([-1.5e308, 0, 1.5e308]),
        np.array([2**62, 2**62 + 1, 2**62 + 2]),
        np.array([-100, 0, 100], np.int8),
        np.array(["1700-01-01", "1900-01-01", "2099-12-31"], "datetime64[ns]"),
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        pd.period_range("2020-01-01", periods=3),
        pd.Categorical([10, 20, 1000], ordered=True),
        [datetime.time(8), datetime.time(8, 30), datetime.time(9)],
        pd.array([2**62, 2**62 + 1, 2**62 + 2], "Int64"),
        np.array([2**62, 2**62 + 1, 2**62 + 2], object),
    ],
)
def test_evenly_spaced_values_of_any_type(column):
    np.testing.assert_allclose(
        compute_distances(pd.DataFrame({"a": column}))[0], [0, 0.5, 1], atol=1e-5
    )


def test_object_and_arrow_frames_give_equal_distances():
    frame = make_mixed_table(30).drop(columns="size")
    for other in frame.astype(object), frame.convert_dtypes(dtype_backend="pyarrow"):
        np.testing.assert_allclose(compute_distances(other), compute_distances(frame), atol=1e-14)


def test_new_rows_use_the_fitted_ranges_and_categories():
    size = pd.Categorical(["S", "L"], ["S", "M", "L"], ordered=True)
    state = build_space(
        pd.DataFrame({"n": [0, 10], "t": ["a", "b"], "s": size}), "gower"
    ).export_state()
    new = pd.DataFrame({"n": [5, 1000, None], "t": ["b", "c", "a"], "s": ["M", "L", None]})
    expected = [[2 / 3, 1 / 3], [1, 1 / 3], [0, 1]]
    np.testing.assert_allclose(build_query_space(state, new).compute_to_columns(), expected)
    with pytest.raises(ValueError, match="Column 'n' of X held numbers"):
        build_query_space(state, new.assign(n="many"))
    with pytest.raises(ValueError, match="Column 's' of X has the value 'XL'"):
        build_query_space(state, new.assign(s="XL"))


def test_rows_with_nothing_in_common_are_named_even_in_a_sample():
    frame = pd.DataFrame({"a": [1, 2, np.nan, 4], "b": ["x", None, "y", "x"]})
    space = build_space(frame, "gower")
    for part in space, space.take(np.array([2, 3, 1])):
        with pytest.raises(ValueError, match="rows 1 and 2 have no column in common"):
            part.compute_condensed()


def test_invalid_columns_are_named_in_the_error():
    with pytest.raises(ValueError, match="Column 'a' of X contains infinity at row 2"):
        compute_distances(pd.DataFrame({"a": [np.nan, 1, np.inf]}))
    with pytest.raises(TypeError, match="Column 'a' of X holds values"):
        compute_distances(pd.DataFrame({"a": [[1], [2]]}))
    for X in pd.DataFrame({"n": [1, 2], "t": ["a", "b"]}), Table(("t",), (np.array(["a"]),)):
        with pytest.raises(ValueError, match=r"Column 't'.*gower"):
            build_space(X)


@pytest.mark.parametrize(
    "container",
    [
        lambda table: table,
        lambda table: import_polars().from_arrow(table),
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
@pytest.mark.parametrize(
    "arrow_type",
    [
        pa.int8(),
        pa.uint64(),
        pa.float32(),
        pa.decimal128(25),
        pa.duration("s"),
        pa.time64("us"),
        pa.timestamp("s", "Asia/Tokyo"),
    ],
    ids=str,
)
@pytest.mark.parametrize("last", [2, None])
def test_arrow_columns_are_compared_by_size(container, arrow_type, last):
    table = pa.table({"a": pa.array([0, 1, 2, last]).cast(arrow_type), "b": [True] * 4})
    np.testing.assert_allclose(compute_distances(container(table))[0, :3], [0, 0.25, 0.5])


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("levels", [["S", "M", "L"], [10, 20, 1000]])
def test_arrow_dictionaries_are_categories(ordered, levels):
    column = pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, None]), levels, ordered=ordered)
    table = pa.table({"a": column, "b": [True] * 4})
    for X in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        np.testing.assert_allclose(compute_distances(X)[0], [0, 0.25 if ordered else 0.5, 0.5, 0])


def test_polars_enums_are_ordered():
    pl = import_polars()
    frame = pl.DataFrame({"a": pl.Series(["S", "M", "L"], dtype=pl.Enum(["S", "M", "L"]))})
    np.testing.assert_allclose(compute_distances(frame)[0], [0, 0.5, 1])


MODELS = [
    KMedoids(2, metric="gower", random_state=0),
    *[
        AgglomerativeClustering(2, metric="gower", linkage=linkage, prediction_data=True)
        for linkage in ("single", "complete", "average", "pairwise_median")
    ],
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("dtype", ["f8", "i1", "M8[D]"])
def test_values_beyond_the_fitted_range_are_clipped(model, dtype):
    model.fit(np.array([[0], [1], [2], [8], [9], [10]]).astype(dtype))
    new = np.array([[-30], [25], [-128], [127]]).astype(dtype)
    np.testing.assert_array_equal(model.predict(new), model.labels_[[0, 5, 0, 5]])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("array_type", [np.ndarray, np.recarray])
def test_fit_and_predict_on_a_record_array(model, array_type):
    rows = [(1.0, "a"), (2.0, "a"), (8.0, "b"), (9.0, "b")]
    records = np.array(rows, [("size", "f8"), ("kind", "U1")]).view(array_type)
    np.testing.assert_array_equal(model.fit(records).predict(records[::-1]), model.labels_[::-1])
    assert model.labels_[0] == model.labels_[1] != model.labels_[2]


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_records(index=False),
        lambda frame: frame.astype({"email": "category"}),
        lambda frame: frame.astype({"email": "category"}).set_index("email", drop=False),
        lambda frame: frame.set_index(["email", "age"], drop=False),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: pa.table(frame.astype({"email": "category"})).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
        lambda frame: import_polars().from_pandas(frame),
        lambda frame: (pl := import_polars()).from_pandas(frame).cast({"email": pl.Categorical}),
    ],
)
def test_a_stored_medoid_model_holds_only_the_medoids_categories(convert):
    emails = [f"customer{index:02}@example.com" for index in range(40)]
    X = convert(pd.DataFrame({"email": emails, "age": np.r_[20:40, 60:80]}))
    model = KMedoids(2, metric="gower", random_state=0).fit(X)
    stored = pickle.dumps(model)
    stored_rows = [index for index, email in enumerate(emails) if email.encode() in stored]
    assert stored_rows == sorted(model.medoid_indices_)
    expected = compute_distances(X)[:, model.medoid_indices_]
    np.testing.assert_array_equal(pickle.loads(stored).transform(X), expected)


@pytest.mark.parametrize(
    "convert",
    [
        lambda column: pd.DataFrame({"a": pd.array(column, "Int64")}),
        lambda column: pd.DataFrame({"a": pd.array(column, "uint64[pyarrow]")}),
        lambda column: import_polars().DataFrame({"a": column}),
        lambda column: pa.table({"a": column}),
        lambda column: [[value] for value in column],
    ],
)
def test_large_integers_keep_their_precision_with_missing_values(convert):
    X = convert([2**60, 2**60 + 1, 2**60 + 100, None])
    space = build_space(X, "gower")
    for rows in space.rows, build_query_space(space.export_state(), X).rows:
        np.testing.assert_allclose(rows[:, 0], [0, 0.01, 1, np.nan])
