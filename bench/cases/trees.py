"""Functions of a linkage matrix, linkage with connectivity, and pairwise-median linkage."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from fastclust.bench import BenchmarkCase, Call, Implementation, Quality, load_dataset, make_blobs
from fastclust.bench.case import Suite
from fastclust.bench.datasets import Array
from fastclust.bench.grid import GridPoint, limit_pairs, sample_grid
from scipy.spatial.distance import pdist

Data = Callable[[], Any]


def make_tree_arguments(rows: Data, method: str, with_distances: bool = False) -> tuple[Array, ...]:
    """Make the leading arguments of a function that reads a tree."""
    from fastclust.hierarchy import linkage

    X = rows()
    return (linkage(X, method), pdist(X)) if with_distances else (linkage(X, method),)


def make_function_implementation(module: str, name: str) -> Implementation:
    """Call a function of a module with SciPy's names."""

    def prepare_call(arguments: tuple[Array, ...], **options: Any) -> Call:
        return partial(getattr(importlib.import_module(module), name), *arguments, **options)

    return prepare_call


def compute_checksum(_: Any, result: Any) -> float:
    """Sum a result's numbers, weighted by index so that their order counts."""
    if isinstance(result, dict):
        result = np.append(result["icoord"], result["dcoord"])
    if hasattr(result, "pre_order"):
        result = result.pre_order()
    values = np.ravel(result[0] if isinstance(result, tuple) else result)
    return float(values @ (np.arange(len(values)) % 101 + 1.0))


def compute_path_length(arguments: tuple[Array, Array], Z: Array) -> float:
    """Sum the distances between adjacent leaves."""
    from scipy.cluster.hierarchy import leaves_list

    order = leaves_list(Z).astype(np.intp)
    low, high = np.sort([order[:-1], order[1:]], axis=0)
    return float(arguments[1][low * (2 * len(order) - low - 3) // 2 + high - 1].sum())


def make_function_case(
    name: str, description: str, data: Data, suite: Suite = "full", **options: Any
) -> BenchmarkCase:
    """Benchmark one of SciPy's functions that read a tree."""
    ordering = name == "optimal_leaf_ordering"
    return BenchmarkCase(
        f"{name}, {description}",
        data,
        ours=make_function_implementation("fastclust.hierarchy", name),
        peers={"SciPy": make_function_implementation("scipy.cluster.hierarchy", name)},
        quality=Quality("path length", compute_path_length, 1e-9)
        if ordering
        else Quality("checksum", compute_checksum, 1e-7, equal=True),
        options=options,
        suite=suite,
    )


def make_image_graph(side: int) -> tuple[Array, Any]:
    """Return the middle of a photograph and its grid, with faint noise to break ties."""
    from sklearn.feature_extraction.image import grid_to_graph

    middle = slice(705 - side // 2, 705 + side // 2)
    X = load_dataset("pixels").reshape(1411, 1411, 3)[middle, middle].reshape(-1, 3)
    return X + np.random.default_rng(0).uniform(0, 1e-3, X.shape), grid_to_graph(side, side)


def make_neighbor_graph(n: int, d: int, k: int) -> tuple[Array, Any]:
    """Return generated rows, joined to their k nearest and, to leave one component, in a path."""
    from scipy.sparse import eye
    from sklearn.neighbors import kneighbors_graph

    X = make_blobs(n, d, 10)
    return X, kneighbors_graph(X, k) + eye(n, k=1)


def make_estimator_implementation(module: str) -> Implementation:
    """Fit AgglomerativeClustering along a graph, and give its heights."""

    def prepare_call(data: tuple[Array, Any], linkage: str) -> Call:
        model = importlib.import_module(module).AgglomerativeClustering(
            20, linkage=linkage, connectivity=data[1], compute_distances=True
        )
        return lambda: model.fit(data[0]).distances_

    return prepare_call


def make_connectivity_case(
    linkage: str, description: str, data: Data, suite: Suite
) -> BenchmarkCase:
    """Benchmark linkage under a connectivity matrix."""
    return BenchmarkCase(
        f"connectivity, {linkage}, {description}",
        data,
        ours=make_estimator_implementation("fastclust"),
        peers={"scikit-learn": make_estimator_implementation("sklearn.cluster")},
        quality=Quality("sum of heights", lambda _, heights: heights.sum(), 1e-9, equal=True),
        options={"linkage": linkage},
        suite=suite,
    )


def make_pairwise_median_case(description: str, rows: Data, suite: Suite) -> BenchmarkCase:
    """Benchmark against five times SciPy's average linkage, since no peer has this method."""

    def make_implementation(module: str, method: str) -> Implementation:
        return lambda X: partial(importlib.import_module(module).linkage, X, method)

    return BenchmarkCase(
        f"pairwise median against SciPy's average, {description}",
        rows,
        ours=make_implementation("fastclust.hierarchy", "pairwise_median"),
        peers={"SciPy, average": make_implementation("scipy.cluster.hierarchy", "average")},
        # The two methods share only their first merge; the tests check the rest.
        quality=Quality("first height", lambda _, Z: Z[0, 2], 1e-9, equal=True),
        target_speedup=0.2,
        suite=suite,
    )


def make_gaussian_loader(n: int) -> Data:
    """Return a loader of the first `n` rows of the five Gaussians."""
    return partial(load_dataset, "gaussians", n)


def make_isomorphic_labels(point: GridPoint) -> tuple[Array, Array]:
    """Make labels, and the same under other names."""
    labels = np.random.default_rng(0).integers(point.k, size=point.n)
    return labels, point.k - labels


def generate_sweep_cases() -> Iterator[BenchmarkCase]:
    """Yield a case for every call, at points of the grid. Trees have from 100 to 30,000 leaves."""
    functions: list[tuple[str, str, int, dict[str, Any]]] = [
        ("fcluster", "by count, ", 30_000, {"t": 7, "criterion": "maxclust"}),
        ("fcluster", "by height, ", 30_000, {"t": 3, "criterion": "distance"}),
        ("fcluster", "by inconsistency, ", 30_000, {"t": 1.1}),
        ("cut_tree", "one cut, ", 3000, {"n_clusters": 7}),
        ("leaves_list", "", 30_000, {}),
        ("maxdists", "", 30_000, {}),
        ("inconsistent", "", 30_000, {}),
        ("to_tree", "", 30_000, {}),
        ("dendrogram", "not drawn, ", 10_000, {"no_plot": True}),
        ("cophenet", "", 3000, {}),
        ("cophenet", "with correlation, ", 3000, {}),
        ("optimal_leaf_ordering", "", 300, {}),
    ]
    for name, description, max_leaves, options in functions:
        (point,) = sample_grid(name + description, 1, limit_pairs(max_leaves**2 * 61 * 1.2), ["C"])
        needs_distances = name == "optimal_leaf_ordering" or "correlation" in description
        data = partial(make_tree_arguments, point.make_rows, "ward", needs_distances)
        yield make_function_case(name, f"{description}{point.n:,} leaves", data, "sweep", **options)
    for point in sample_grid("is_isomorphic", 1, lambda n, d, k: True, ["C"]):
        yield make_function_case(
            "is_isomorphic", f"{point.n:,} labels", partial(make_isomorphic_labels, point), "sweep"
        )
    for point in sample_grid("fclusterdata", 2, limit_pairs(1e9), ["C", "Fortran"]):
        make_arguments = partial(lambda rows: (rows(),), point.make_rows)
        options = {"t": point.k, "criterion": "maxclust", "method": "average"}
        yield make_function_case("fclusterdata", point.data[0], make_arguments, "sweep", **options)
    points = sample_grid("connectivity", 4, lambda n, d, k: n * (d + 500) <= 2.5e6, ["C"])
    for name, point in zip(LINKAGES, points, strict=True):
        graph = partial(make_neighbor_graph, point.n, point.d, 10)
        yield make_connectivity_case(
            name, f"{point.n:,} x {point.d}, 10 neighbours", graph, "sweep"
        )


LINKAGES = "ward", "complete", "average", "single"
LARGE = partial(make_tree_arguments, make_gaussian_loader(100_000), "ward")
SMALL = partial(make_tree_arguments, make_gaussian_loader(5000), "ward")
SMALL_WITH_DISTANCES = partial(SMALL, with_distances=True)
DEEP = partial(make_tree_arguments, partial(make_blobs, 2000, 40, 8), "single", with_distances=True)

CASES = [
    make_function_case(
        "fcluster", "by count, 100,000 leaves", LARGE, "quick", t=50, criterion="maxclust"
    ),
    make_function_case("fcluster", "by height, 100,000 leaves", LARGE, t=1, criterion="distance"),
    make_function_case("fcluster", "by inconsistency, 100,000 leaves", LARGE, t=1.1),
    make_function_case("leaves_list", "100,000 leaves", LARGE),
    make_function_case("dendrogram", "not drawn, 100,000 leaves", LARGE, no_plot=True),
    make_function_case("cut_tree", "one cut, 5,000 leaves", SMALL, n_clusters=50),
    make_function_case("cut_tree", "all cuts, 5,000 leaves", SMALL),
    make_function_case("cophenet", "5,000 leaves", SMALL),
    make_function_case("cophenet", "with correlation, 5,000 leaves", SMALL_WITH_DISTANCES),
    # SciPy takes about a minute or more for 5,000 leaves.
    make_function_case(
        "optimal_leaf_ordering",
        "1,500 leaves",
        partial(make_tree_arguments, make_gaussian_loader(1500), "ward", True),
    ),
    make_connectivity_case("ward", "128 x 128 pixels", partial(make_image_graph, 128), "quick"),
    *(
        make_connectivity_case(name, "256 x 256 pixels", partial(make_image_graph, 256), "full")
        for name in LINKAGES
    ),
    make_pairwise_median_case(
        "first 10,000 fashion50", partial(load_dataset, "fashion50", 10_000), "full"
    ),
    make_function_case("cophenet", "deep tree of 2,000 leaves", DEEP, "untuned"),
    make_function_case("optimal_leaf_ordering", "deep tree of 2,000 leaves", DEEP, "untuned"),
    *(
        make_connectivity_case(
            name, "8,000 x 30, 10 neighbours", partial(make_neighbor_graph, 8000, 30, 10), "untuned"
        )
        for name in LINKAGES
    ),
    *(
        make_pairwise_median_case(f"{n:,} x {d}", partial(make_blobs, n, d, 20), "untuned")
        for n, d in [(500, 10), (6000, 2), (4000, 300)]
    ),
    *generate_sweep_cases(),
]
