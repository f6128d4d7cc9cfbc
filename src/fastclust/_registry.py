"""The clustering methods. The command, `select_k`, the fuzz tests and the benchmark read this list.

It holds only data, so that `fastclust --help` imports no algorithm.
"""

from importlib import import_module
from typing import Any, Literal, NamedTuple


class Option(NamedTuple):
    """A command-line option. If it is omitted, the method's own default applies."""

    flag: str
    kind: Literal["count", "number", "tolerance", "metric"] | tuple[str, ...]  # or the choices
    help: str
    metavar: str | None = None
    replaces_k: bool = False

    @property
    def name(self) -> str:
        return self.flag.lstrip("-").replace("-", "_")


class Command(NamedTuple):
    name: str
    description: str
    example: str
    options: tuple[Option, ...]
    k_help: str = "number of clusters"
    has_max_k: bool = True


class Method(NamedTuple):
    estimator: str  # the name of the public class
    adapter: str  # module.Class in `_methods.adapters`
    command: Command | None = None

    def load_adapter(self) -> Any:
        module, _, name = self.adapter.partition(".")
        return getattr(import_module(f"fastclust._methods.adapters.{module}"), name)


ANY_METRIC = Option(
    "--metric",
    "metric",
    "euclidean (default), cityblock, cosine, ..., or gower for text, dates and missing values",
)
_CENTER_METRIC = Option("--metric", ("euclidean", "cosine"), "default: euclidean")
_N_INIT = Option("--n-init", "count", "number of initializations; the best is kept")
_INIT = Option("--init", ("k-means++", "random"), "initialization method")
_TOL = Option("--tol", "tolerance", "convergence tolerance (default: 1e-4)")
_STOP = Option(
    "--stop",
    ("centers", "objective", "objective_change"),
    "what --tol applies to (default: centers)",
)
_MAX_ITER = Option("--max-iter", "count", "maximum number of iterations (default: 300)")
_LINKAGES: tuple[str, ...] = ("ward", "single", "complete", "average", "weighted")
_LINKAGES += ("centroid", "median", "pairwise_median")

METHODS = (
    Method(
        "KMeans",
        "kmeans.KMeansAdapter",
        Command(
            "kmeans",
            "round clusters of similar spread; the one to try first",
            "sales.csv -k 4 --ignore region --scale -o labeled.csv --plot clusters.png",
            (_CENTER_METRIC, _N_INIT, _INIT, _TOL, _STOP, _MAX_ITER),
        ),
    ),
    Method("MiniBatchKMeans", "base.CenterAdapter"),
    Method(
        "BisectingKMeans",
        "bisecting.BisectingAdapter",
        Command(
            "bisect",
            "k-means by repeated splitting; fast for large k",
            "vectors.npy -k 256 --metric cosine -o labels.npy",
            (
                _CENTER_METRIC,
                _N_INIT,
                _MAX_ITER,
                Option(
                    "--strategy",
                    ("best_split", "biggest_inertia", "largest_cluster"),
                    "which cluster to split (default: best_split)",
                ),
            ),
        ),
    ),
    Method(
        "FuzzyCMeans",
        "fuzzy.FuzzyAdapter",
        Command(
            "fuzzy",
            "fuzzy c-means: a degree of membership in every cluster",
            "samples.xlsx -k 3 --columns ph,nitrate -o memberships.xlsx",
            (
                _N_INIT,
                _INIT._replace(kind=(*_INIT.kind, "random_membership")),
                _TOL,
                _STOP._replace(kind=(*_STOP.kind, "membership")),
                _MAX_ITER,
                Option("-m", "number", "fuzzifier above 1 (default: chosen from the data)"),
                Option(
                    "--norm",
                    ("euclidean", "diagonal", "mahalanobis", "adaptive"),
                    "the clusters' shape (default: euclidean)",
                ),
            ),
        ),
    ),
    Method(
        "AgglomerativeClustering",
        "hierarchical.HierarchicalAdapter",
        Command(
            "hierarchical",
            "a tree of merges, cut by count or by height",
            "genes.tsv.gz --linkage average --metric correlation --plot tree.png",
            (
                Option("--threshold", "number", "cut the tree here instead", "HEIGHT", True),
                ANY_METRIC,
                Option(
                    "--linkage",
                    _LINKAGES,
                    f"{', '.join(_LINKAGES)}; default: ward, or average with another --metric",
                    metavar="NAME",
                ),
            ),
        ),
    ),
    Method(
        "SpectralClustering",
        "spectral.SpectralAdapter",
        Command(
            "spectral",
            "connected shapes, such as arcs and rings",
            "points.parquet -k 2 --json",
            (
                ANY_METRIC,
                Option(
                    "--affinity",
                    ("auto", "rbf_neighbors", "nearest_neighbors", "rbf"),
                    "the graph (default: auto)",
                ),
                Option("--n-neighbors", "count", "neighbors of each row in the graph"),
                Option("--gamma", "number", "weights are exp(-gamma d^2) (default: local scaling)"),
                Option(
                    "--laplacian",
                    ("random_walk", "symmetric", "unnormalized"),
                    "default: random_walk",
                ),
                Option(
                    "--assign-labels",
                    ("kmeans", "discretize", "cluster_qr"),
                    "from eigenvectors to labels (default: kmeans)",
                ),
            ),
            has_max_k=False,
        ),
    ),
    Method(
        "KMedoids",
        "kmedoids.MedoidAdapter",
        Command(
            "kmedoids",
            "centers that are rows; any metric, also for tables with text",
            "customers.csv --metric gower -o -",
            (ANY_METRIC, _MAX_ITER),
        ),
    ),
    Method(
        "ISODATA",
        "isodata.IsodataAdapter",
        Command(
            "isodata",
            "k-means that splits and merges clusters between iterations",
            "pixels.csv -k 8 --min-cluster-size 20",
            (
                _MAX_ITER,
                Option("--split-std", "number", "split a cluster that spreads more along a column"),
                Option("--merge-distance", "number", "merge centers that are closer"),
                Option("--min-cluster-size", "count", "remove smaller clusters"),
            ),
            k_help="initial number of clusters",
        ),
    ),
)

COMMANDS = {method.command.name: (method, method.command) for method in METHODS if method.command}
