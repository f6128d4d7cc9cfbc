"""`SpectralClustering` and `spectral_clustering`, with scikit-learn's interface."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import fields
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels
from sklearn.utils import Tags

from fastclust._methods.distances import (
    Space,
    build_query_space,
    build_space,
    check_affinities,
    check_distances,
)
from fastclust._methods.neighbors import find_nearest_neighbors
from fastclust._methods.spectral import (
    SpectralOptions,
    SpectralResult,
    fit_spectral,
    sweep_spectral,
)
from fastclust._methods.spectral.affinity import (
    find_smallest_entries,
    require_dense_memory,
    require_edges,
)
from fastclust._methods.spectral.embedding import extend_embedding, normalize_rows
from fastclust._methods.spectral.fit import check_input
from fastclust._methods.spectral.options import AFFINITIES, PRECOMPUTED
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import as_matrix, check_array
from fastclust._runtime.options import (
    OptionError,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_random_state,
)
from fastclust.estimators._prediction_data import PredictionDataClusterer, require_prediction_data

_KERNELS = tuple(name for name in kernel_metrics() if name not in AFFINITIES)
_CONNECTIVITY_AFFINITIES = ("nearest_neighbors", "precomputed_nearest_neighbors")


class SpectralClustering(PredictionDataClusterer):
    """Clusters of any shape, from the first eigenvectors of a graph's Laplacian.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        "auto" takes the number, at least 2, that the eigenvalues and eigenvectors show best.
    eigen_solver : {"arpack", "lobpcg", "amg"} or None, default=None
        Accepted for compatibility. The solver is chosen for the graph.
    n_components : int or None, default=None
        How many eigenvectors to cluster; by default `n_clusters`.
    random_state : int, NumPy generator or None, default=None
        Seeds the eigensolver and the assignment of labels.
    n_init : int, default=10
        The maximum number of k-means runs. They stop once three have reached the best inertia.
    gamma : float or None, default=None
        The kernel's coefficient. None means locally scaled bandwidths under "auto" and
        "rbf_neighbors", and 1 under the other kernels.
    affinity : str or callable, default="auto"
        - "rbf_neighbors" joins two rows when either is among the other's `n_neighbors` nearest,
          with weight exp(-gamma·d²) or a locally scaled one.
        - "auto" is that graph with duplicates and near-duplicates merged, rounded columns
          dithered and outliers excluded. If `gamma` is given, it is "rbf".
        - "nearest_neighbors", "precomputed", "precomputed_nearest_neighbors", "rbf", the other
          kernels of `sklearn.metrics.pairwise_kernels` and callables are as in scikit-learn.
    n_neighbors : int, default=10
        Neighbors of each row in the neighbor graphs.
    eigen_tol : float or "auto", default="auto"
        The eigenvectors' relative error; the eigenvalues' is about its square. "auto" is 1e-4 up
        to 5,000 rows and 1e-2 beyond.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
        How the embedding becomes labels.
    degree, coef0 : float, default=3 and 1
        Parameters of the polynomial and sigmoid kernels.
    kernel_params : dict or None, default=None
        Keyword arguments for a callable `affinity`.
    n_jobs : int or None, default=None
        Accepted for compatibility. Threads are set by `fastclust.config_context`.
    verbose : bool or int, default=False
        Print the eigenvalues and the number of clusters.
    metric : str or callable, default="euclidean"
        The distance d of the neighbor graphs and of "rbf": any of SciPy's, "gower" or
        "precomputed".
    laplacian : {"random_walk", "symmetric", "unnormalized"}, default="random_walk"
        Shi and Malik's, which scikit-learn uses; Ng, Jordan and Weiss's; or D - W.
    neighbors : {"auto", "exact"}, default="auto"
        Among more than 20,000 rows, unless they have at most 7 features, "auto" finds about 98% of
        the true neighbors in a fraction of the time.
    prediction_data : bool, default=False
        Store a copy of the training rows, which `predict` needs unless the input is precomputed.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_ : int
    affinity_matrix_ : ndarray or CSR of shape (n_samples, n_samples)
        A neighbor graph has the type that scikit-learn's `sparse_interface` setting selects.
    embedding_ : ndarray of shape (n_samples, n_components)
    eigenvalues_ : ndarray
        The Laplacian's smallest: `n_components` of them, or all that `n_clusters="auto"` examined.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X has column names.

    Examples
    --------
    >>> from fastclust import SpectralClustering
    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles(500, factor=0.4, noise=0.04, random_state=0)
    >>> model = SpectralClustering("auto", random_state=0).fit(X)
    >>> model.n_clusters_
    2
    >>> len(set(zip(ring, model.labels_)))
    2
    """

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_init: int = 10,
        gamma: float | None = None,
        affinity: str | Callable[..., float] = "auto",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        metric: Any = "euclidean",
        laplacian: str = "random_walk",
        neighbors: str = "auto",
        prediction_data: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.metric = metric
        self.laplacian = laplacian
        self.neighbors = neighbors
        self.prediction_data = prediction_data

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X, or the nodes of a precomputed square matrix. `y` is ignored."""
        options, rng = self._check_options(), check_random_state(self.random_state)
        data, n_features, state = self._prepare_input(X, options)
        result = fit_spectral(data, self.n_clusters, options, rng)
        self._report_diagnostics(result)
        return self._store_result(X, n_features, state, result)

    @require_prediction_data
    def predict(self, X: Any) -> Array:
        """Label new rows, leaving the clusters as they are.

        Under a neighbor graph or "rbf", a row takes the label of the nearest fitted row. Under
        other affinities it is first placed in the embedding. After a precomputed fit, X has a
        row for each new row and a column for each fitted one; any other fit needs
        `prediction_data=True`.
        """
        self._check_columns(X)
        fitted = self._fitted
        assert fitted is not None
        if "space" in fitted:
            nearest = find_nearest_neighbors(
                build_query_space(fitted["space"], X).rescale(), 1
            ).indices
        elif "vectors" not in fitted:
            distances = check_distances(X, n_columns=len(self.labels_), sparse=True)
            nearest = find_smallest_entries(distances, 1)
        else:
            if "rows" in fitted:
                rows = check_array(X, dtype=np.float64, sparse=True)
                X = self._compute_kernel(rows, fitted["rows"])
            W, vectors = check_affinities(X, n_columns=len(self.labels_)), fitted["vectors"]
            values = self.eigenvalues_[: vectors.shape[1]]
            points = extend_embedding(W, values, vectors, self.laplacian)
            points = normalize_rows(points) if self.laplacian == "symmetric" else points
            space = build_query_space(build_space(self.embedding_).export_state(), points)
            nearest = find_nearest_neighbors(space.rescale(), 1).indices
        return self.labels_[nearest[:, 0]]

    def _can_predict(self) -> bool:
        if "labels_" in vars(self):
            return self._fitted is not None
        return bool(self.prediction_data) or self._takes_precomputed_input()

    def _takes_precomputed_input(self) -> bool:
        return self.affinity in PRECOMPUTED or self.metric == "precomputed"

    def _fit_each(self, X: Any, ks: list[int]) -> list[Self]:
        """Return a fitted copy for each number of clusters in `ks`, all from one spectrum."""
        options, rng = self._check_options(), check_random_state(self.random_state)
        data, n_features, state = self._prepare_input(X, options)
        results = sweep_spectral(data, ks, options, rng)
        models = [copy(self).set_params(n_clusters=k) for k in ks]
        for model, result in zip(models, results, strict=True):
            model._report_diagnostics(result)
            model._store_result(X, n_features, state, result)
        return models

    def _check_options(self) -> SpectralOptions:
        """Return the validated options, in which scikit-learn's kernels count as precomputed."""
        if self.eigen_solver is not None:
            check_choice(self.eigen_solver, "eigen_solver", ("arpack", "lobpcg", "amg"))
        if not callable(self.affinity):
            check_choice(self.affinity, "affinity", AFFINITIES + _KERNELS)
        if self.n_jobs is not None:
            check_integer(self.n_jobs, "n_jobs", -(2**31))
        if not isinstance(self.verbose, bool | np.bool_):
            check_integer(self.verbose, "verbose", 0)
        if not isinstance(self.kernel_params, dict | None):
            raise OptionError(
                f"The 'kernel_params' parameter must be a dict or None. Got {self.kernel_params!r}."
            )
        check_flag(self.prediction_data, "prediction_data")
        check_number(self.degree, "degree", 0)
        check_number(self.coef0, "coef0", -np.inf, inclusive=False)
        values = {field.name: getattr(self, field.name) for field in fields(SpectralOptions)}
        if self.affinity not in AFFINITIES:
            values["affinity"] = "precomputed"
            if self.metric != "euclidean":
                raise ValueError(f"affinity={self.affinity!r} cannot use metric={self.metric!r}.")
        return SpectralOptions(**values)

    def _prepare_input(
        self, X: Any, options: SpectralOptions
    ) -> tuple[Space | Matrix, int, dict[str, Any] | None]:
        """Return the method's input, `n_features_in_`, and the state for `predict` or None."""
        if isinstance(X, np.matrix):
            raise TypeError("np.matrix is not supported. Please convert to a numpy array.")
        if self.affinity in PRECOMPUTED:
            W = as_matrix(X, sparse=True)
            return W, W.shape[1], {}
        if self.affinity in AFFINITIES:
            space = check_input(X, options)
            has_state = self.prediction_data or self._takes_precomputed_input()
            return space, space.n_features, {"space": space.export_state()} if has_state else None
        rows = check_array(X, dtype=np.float64, sparse=True, min_rows=2)
        require_dense_memory(rows.shape[0])
        W = self._compute_kernel(rows, None)
        if self.affinity in ("laplacian", "chi2"):
            require_edges(W, options.kernel_gamma)
        return W, rows.shape[1], {"rows": rows.copy()} if self.prediction_data else None

    def _compute_kernel(self, rows: Matrix, fitted_rows: Matrix | None) -> Array:
        params = dict(self.kernel_params or {})
        if not callable(self.affinity):
            gamma = self._check_options().kernel_gamma
            params.update(gamma=gamma, degree=self.degree, coef0=self.coef0)
        return pairwise_kernels(rows, fitted_rows, self.affinity, filter_params=True, **params)

    def _report_diagnostics(self, result: SpectralResult) -> None:
        """Warn about each validation that `result` fails, and print it if `verbose` is set."""
        k, n_components = result.n_clusters, result.n_graph_components
        if result.symmetrized:
            message = "The affinity is not symmetric, so it was averaged with its transpose."
            warnings.warn(message, stacklevel=3)
        if self.affinity == "auto" and self.gamma is None:
            n_components = 1
        if n_components > (1 if self.affinity in _CONNECTIVITY_AFFINITIES else k):
            message = f"Graph is not fully connected: it has {n_components} components."
            if n_components > k:
                message += f" The {n_components - k + 1} smallest share a cluster."
            warnings.warn(message, stacklevel=3)
        if not isinstance(self.n_clusters, str) and k < self.n_clusters:
            message = f"X has only {k} distinct rows, fewer than n_clusters={self.n_clusters}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if not result.converged:
            message = "The eigenvectors did not converge; try a larger eigen_tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if self.verbose:
            print(f"Smallest eigenvalues: {result.eigenvalues}")
            print(f"Computing label assignment using {self.assign_labels}: {k} clusters")

    def _store_result(
        self, X: Any, n_features: int, state: dict[str, Any] | None, result: SpectralResult
    ) -> Self:
        self._record_columns(X, n_features)
        is_kernel = self.affinity == "precomputed" or self.affinity not in AFFINITIES
        if state is not None and is_kernel:
            state = state | {"vectors": result.vectors}
        self._fitted = state
        self.labels_ = result.labels
        self.n_clusters_ = result.n_clusters
        self.affinity_matrix_ = result.affinity
        if self.affinity != "precomputed":
            self._apply_sparse_interface()
        self.embedding_ = result.embedding
        self.eigenvalues_ = result.eigenvalues
        return self

    def _apply_sparse_interface(self) -> None:
        """Convert a sparse `affinity_matrix_` to the type that `sparse_interface` selects."""
        if sparse.issparse(self.affinity_matrix_):
            is_array = get_config()["sparse_interface"] == "sparray"
            container = sparse.csr_array if is_array else sparse.csr_matrix
            self.affinity_matrix_ = container(self.affinity_matrix_)

    def __getstate__(self) -> dict[str, Any]:
        # SciPy is deprecating csr_matrix, so a pickle must not depend on that class.
        state = super().__getstate__()
        if sparse.isspmatrix(state.get("affinity_matrix_")):
            W: Any = state["affinity_matrix_"]
            return state | {"affinity_matrix_": sparse.csr_array(W), "_was_spmatrix": True}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        was_spmatrix = state.pop("_was_spmatrix", sparse.isspmatrix(state.get("affinity_matrix_")))
        super().__setstate__(state)
        if was_spmatrix:
            self._apply_sparse_interface()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._takes_precomputed_input()
        tags.input_tags.allow_nan = self.metric in ("gower", "nan_euclidean")
        return tags


def spectral_clustering(
    affinity: Any,
    *,
    n_clusters: int | str = 8,
    n_components: int | None = None,
    eigen_solver: str | None = None,
    random_state: Any = None,
    n_init: int = 10,
    eigen_tol: float | str = "auto",
    assign_labels: str = "kmeans",
    verbose: bool | int = False,
) -> Array:
    """Label the nodes of a graph.

    Parameters
    ----------
    affinity : array or sparse matrix of shape (n_samples, n_samples)
        Weights that are not negative. The diagonal is ignored.
    n_clusters, n_components, eigen_solver, random_state, n_init, eigen_tol, assign_labels, verbose
        As for `SpectralClustering`.

    Returns
    -------
    labels : ndarray of shape (n_samples,)

    Examples
    --------
    >>> import numpy as np
    >>> from fastclust import spectral_clustering
    >>> spectral_clustering(np.kron(np.eye(2), np.ones((3, 3))), n_clusters=2)
    array([0, 0, 0, 1, 1, 1], dtype=int32)
    """
    model = SpectralClustering(
        n_clusters,
        affinity="precomputed",
        n_components=n_components,
        eigen_solver=eigen_solver,
        random_state=random_state,
        n_init=n_init,
        eigen_tol=eigen_tol,
        assign_labels=assign_labels,
        verbose=verbose,
    )
    return model.fit(affinity).labels_
