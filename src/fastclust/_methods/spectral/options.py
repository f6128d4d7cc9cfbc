"""The options of spectral clustering, under the estimator's names."""

from dataclasses import dataclass
from typing import Any

from fastclust._methods.distances import canonicalize_metric
from fastclust._runtime.options import check_choice, check_integer, check_number

PRECOMPUTED = ("precomputed", "precomputed_nearest_neighbors")
AFFINITIES = ("auto", "rbf_neighbors", "nearest_neighbors", "rbf", *PRECOMPUTED)
LAPLACIANS = ("random_walk", "symmetric", "unnormalized")
ASSIGNMENTS = ("kmeans", "discretize", "cluster_qr")


@dataclass(frozen=True)
class SpectralOptions:
    affinity: str = "auto"
    n_neighbors: int = 10
    gamma: float | None = None
    metric: Any = "euclidean"
    neighbors: str = "auto"
    laplacian: str = "random_walk"
    assign_labels: str = "kmeans"
    n_components: int | None = None
    n_init: int = 10
    eigen_tol: float | str = "auto"

    def __post_init__(self) -> None:
        check_choice(self.affinity, "affinity", AFFINITIES)
        check_integer(self.n_neighbors, "n_neighbors", 1)
        canonicalize_metric(self.metric)
        check_choice(self.neighbors, "neighbors", ("auto", "exact"))
        check_choice(self.laplacian, "laplacian", LAPLACIANS)
        check_choice(self.assign_labels, "assign_labels", ASSIGNMENTS)
        check_integer(self.n_init, "n_init", 1)
        if self.gamma is not None:
            check_number(self.gamma, "gamma", 0)
        if self.n_components is not None:
            check_integer(self.n_components, "n_components", 1)
        if self.eigen_tol != "auto":
            check_number(self.eigen_tol, "eigen_tol", 0)

    @property
    def effective_affinity(self) -> str:
        """The affinity that applies: a `gamma` turns "auto" into scikit-learn's default."""
        return "rbf" if self.affinity == "auto" and self.gamma is not None else self.affinity

    @property
    def is_local(self) -> bool:
        return self.affinity in ("auto", "rbf_neighbors") and self.gamma is None

    @property
    def kernel_gamma(self) -> float:
        return 1.0 if self.gamma is None else float(self.gamma)

    @property
    def tol(self) -> float | None:
        return None if isinstance(self.eigen_tol, str) else float(self.eigen_tol)
