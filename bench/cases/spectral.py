"""Spectral clustering, scored by the normalized cut on scikit-learn's exact graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from fastclust.bench import BenchmarkCase, Call, Implementation, Quality, make_blobs
from fastclust.bench.case import Suite
from fastclust.bench.datasets import Array, Data, describe_dataset
from fastclust.bench.grid import ALL_LAYOUTS, GridPoint, limit_pairs, sample_grid
from scipy import sparse


@dataclass(frozen=True)
class GraphInput:
    """Rows or a precomputed graph, and the affinity on which a cut is measured."""

    X: Any
    affinity: str
    gamma: float = 1.0
    metric: str = "euclidean"
    scoring_graph: Any = None
    """The neighbor graph, built once for all implementations' scores."""

    def build_graph(self, rows: slice = slice(None)) -> Any:
        """Build the affinity matrix with scikit-learn; of a dense kernel, only some rows."""
        from sklearn.metrics.pairwise import rbf_kernel
        from sklearn.neighbors import kneighbors_graph

        if self.affinity == "precomputed":
            return self.X
        if self.affinity == "rbf":
            return rbf_kernel(self.X[rows], self.X, self.gamma)
        directed = kneighbors_graph(self.X, 10, metric=self.metric, include_self=True, n_jobs=-1)
        return (directed + directed.T) / 2

    def make_call(self, library: Any, k: int, **options: Any) -> Call:
        """Choose the library's function for a graph, and its estimator for rows."""
        options["random_state"] = 0
        if self.affinity == "precomputed":
            return partial(library.spectral_clustering, self.X, n_clusters=k, **options)
        options |= {"gamma": self.gamma} if self.affinity == "rbf" else {}
        options |= {} if self.metric == "euclidean" else {"metric": self.metric}
        model = library.SpectralClustering(k, affinity=self.affinity, n_jobs=-1, **options)
        return partial(model.fit_predict, self.X)


def compute_normalized_cut(graph_input: GraphInput, labels: Array) -> float:
    """Sum, over the clusters, the fraction of their edges' weight that leaves them."""
    members = np.equal.outer(labels, np.unique(labels)).astype(float)
    if graph_input.affinity == "rbf":
        blocks = [slice(start, start + 500) for start in range(0, len(labels), 500)]
        links = np.vstack([graph_input.build_graph(rows) @ members for rows in blocks]) - members
    else:
        graph = (
            graph_input.X if graph_input.affinity == "precomputed" else graph_input.scoring_graph
        )
        links = graph @ members - graph.diagonal()[:, None] * members
    between = members.T @ links
    return float((1 - between.diagonal() / between.sum(axis=1)).sum())


def prepare_fastclust(graph_input: GraphInput, k: int, **options: Any) -> Call:
    """Call fastclust with the same graph as the peers."""
    import fastclust

    return graph_input.make_call(fastclust, k, **options)


def make_sklearn_implementation(solver: str) -> Implementation:
    """Call scikit-learn with one of its eigensolvers."""

    def prepare_call(graph_input: GraphInput, k: int, **options: Any) -> Call:
        from sklearn import cluster

        if solver == "amg":
            import pyamg  # noqa: F401
        if graph_input.metric == "euclidean":
            return graph_input.make_call(cluster, k, eigen_solver=solver, **options)
        return lambda: prepare_call(
            GraphInput(graph_input.build_graph(), "precomputed"), k, **options
        )()

    return prepare_call


def prepare_lanczos(graph_input: GraphInput, k: int) -> Call:
    """Use scikit-learn's graph and k-means with SciPy's Lanczos, which needs no factorization."""
    from scipy.sparse.linalg import eigsh
    from sklearn.cluster import KMeans

    def fit_labels() -> Array:
        graph = graph_input.build_graph()
        loops = graph.diagonal()
        graph = graph - (sparse.diags(loops) if sparse.issparse(graph) else np.diag(loops))
        scaling = sparse.diags(np.ravel(graph.sum(axis=1)) ** -0.5)
        vectors = eigsh(scaling @ graph @ scaling, k, which="LA", tol=1e-6)[1]
        return KMeans(k, n_init=10, random_state=0).fit_predict(scaling @ vectors)

    return fit_labels


AMG = {"scikit-learn, pyamg": make_sklearn_implementation("amg")}
ARPACK = {"scikit-learn": make_sklearn_implementation("arpack")}
LOBPCG = {"scikit-learn, LOBPCG": make_sklearn_implementation("lobpcg")}
LANCZOS = {"SciPy's Lanczos": prepare_lanczos}
LOW_DIMENSIONAL, HIGH_DIMENSIONAL = AMG | ARPACK | LANCZOS, LANCZOS | AMG | ARPACK


def make_neighbor_input(X: Any, metric: str = "euclidean") -> GraphInput:
    """Cluster rows on their 10-neighbor graph."""
    graph_input = GraphInput(X, "nearest_neighbors", metric=metric)
    return replace(graph_input, scoring_graph=graph_input.build_graph())


def make_kernel_input(X: Any) -> GraphInput:
    """Cluster rows on a Gaussian kernel that is half as wide as they are."""
    variances = np.var(X.toarray() if hasattr(X, "toarray") else np.asarray(X), axis=0)
    return GraphInput(X, "rbf", 2 / float(variances.sum()))


INPUT_BUILDERS: dict[str, Callable[[Any], GraphInput]] = {
    "10 neighbours": make_neighbor_input,
    "10 cosine neighbours": partial(make_neighbor_input, metric="cosine"),
    "10 city-block neighbours": partial(make_neighbor_input, metric="cityblock"),
    "dense rbf": partial(GraphInput, affinity="rbf"),
    "scaled rbf": make_kernel_input,
    "function, sparse graph": lambda X: GraphInput(
        make_neighbor_input(X).scoring_graph, "precomputed"
    ),
    "function, dense graph": lambda X: GraphInput(
        make_kernel_input(X).build_graph(), "precomputed"
    ),
}


def make_case(
    data: Data,
    k: int,
    peers: dict[str, Implementation],
    target_speedup: float,
    suite: Suite,
    kind: str = "10 neighbours",
    **options: str,
) -> BenchmarkCase:
    """Benchmark on one of `INPUT_BUILDERS`."""
    name, rows = data
    return BenchmarkCase(
        ", ".join(["spectral", kind, *options.values(), name, f"k={k}"]),
        lambda: INPUT_BUILDERS[kind](rows()),
        ours=prepare_fastclust,
        peers=peers,
        quality=Quality("normalized cut", compute_normalized_cut, 0.03),
        options={"k": k, **options},
        target_speedup=target_speedup,
        suite=suite,
    )


def add_noise(X: Any) -> Any:
    """Add noise to dense blobs in place, so that their graph is connected."""
    if not sparse.issparse(X):
        values = np.asarray(X)
        X += np.random.default_rng(0).normal(0, 0.7 * values.std(), X.shape).astype(values.dtype)
    return X


def make_untuned_case(
    n: int, d: int, k: int, dtype: str, peers: dict[str, Implementation]
) -> BenchmarkCase:
    """Benchmark on more blobs than clusters."""
    data = f"{n:,} x {d} {dtype}", lambda: add_noise(make_blobs(n, d, 2 * k, dtype))
    return make_case(data, k, peers, 2, "untuned")


def generate_sweep_cases() -> Iterator[BenchmarkCase]:
    """Yield a case for every call, at points of the grid."""

    def make_sweep_case(
        point: GridPoint, kind: str, peers: dict[str, Implementation], **options: str
    ) -> BenchmarkCase:
        data = point.data[0], lambda: add_noise(point.make_rows())
        return make_case(data, point.k, peers, 2, "sweep", kind, **options)

    for kind, count, limit in [
        ("10 neighbours", 5, 7e9),
        ("10 city-block neighbours", 1, 2e9),
        ("scaled rbf", 3, 7e8),
        ("function, sparse graph", 2, 2e9),
        ("function, dense graph", 2, 7e8),
    ]:
        for point in sample_grid(f"spectral, {kind}", count, limit_pairs(limit), ALL_LAYOUTS):
            yield make_sweep_case(point, kind, LANCZOS | ARPACK)
    # One column has only two directions, and an empty sparse row has none.
    for point in sample_grid(
        "spectral, cosine", 1, lambda n, d, k: d > 1 and limit_pairs(2e9, 25)(n, d, k)
    ):
        yield make_sweep_case(point, "10 cosine neighbours", LANCZOS | ARPACK)
    for assign_labels in "discretize", "cluster_qr":
        for point in sample_grid(f"spectral, {assign_labels}", 2, limit_pairs(2e9, 25)):
            # LOBPCG stops early, and its cut is then arbitrary.
            case = make_sweep_case(
                point, "10 neighbours", ARPACK | LOBPCG, assign_labels=assign_labels
            )
            yield replace(case, reference="scikit-learn")


CASES = [
    make_case(describe_dataset("moons"), 2, LOW_DIMENSIONAL, 4, "quick"),
    make_case(describe_dataset("gaussians", 100_000), 5, LOW_DIMENSIONAL, 3, "quick"),
    make_case(describe_dataset("fashion50"), 10, HIGH_DIMENSIONAL, 5, "full"),
    make_case(describe_dataset("gaussians", 1000), 5, ARPACK | LANCZOS, 2, "quick"),
    make_case(describe_dataset("gaussians", 10_000), 5, ARPACK | LOBPCG, 2, "full", "dense rbf"),
    make_untuned_case(80_000, 4, 12, "float64", AMG | LANCZOS),
    make_untuned_case(30_000, 16, 6, "float32", LANCZOS | AMG),
    make_untuned_case(8000, 200, 20, "float64", HIGH_DIMENSIONAL),
    *generate_sweep_cases(),
]
