"""The KMedoids estimator."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastclust._kernels.core.rows import Rows
from fastclust._methods.distances import Space, build_query_space, build_space, canonicalize_metric
from fastclust._methods.distances.table import take_rows
from fastclust._methods.kmedoids import fit_kmedoids
from fastclust._methods.sampling import find_nearest_rows
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_matrix, check_weights
from fastclust._runtime.options import check_choice, check_random_state
from fastclust.estimators._base import Clusterer
from fastclust.estimators._centers import warn_if_fewer

_NON_VECTOR_METRICS = ("gower", "precomputed")  # X is a mixed-type table or a distance matrix


class KMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Clusters around rows of the data, under any metric, by FasterPAM.

    It lowers the sum of distances to the nearest medoid until no swap of a medoid for another row
    improves it. Above 10,000 rows it searches a weighted sample that keeps rare and distant rows,
    and then validates and adjusts the medoids on all rows.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : str or callable, default="euclidean"
        A metric of SciPy or scikit-learn, ``"gower"`` for tables of mixed types, a function of two
        rows, or ``"precomputed"`` for a square matrix of distances, which is never sampled.
    method : {"fasterpam", "pam", "alternate"}, default="fasterpam"
        All run FasterPAM, whose result neither of the others could improve.
    init : {"random", "k-medoids++", "heuristic", "build"} or array of int, default="random"
        The initial medoids: random rows, rows drawn far apart, the most central rows, PAM's greedy
        choice, or the given row indices.
    max_iter : int, default=300
        The maximum number of cycles over all rows.
    random_state : int, RandomState or Generator, optional
    metric_params : dict, optional
        Parameters of the metric, such as ``p``, or ``weights`` and ``asymmetric`` for Gower's.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        The medoids' row indices.
    cluster_centers_ : ndarray of shape (n_clusters, n_features) or None
        Those rows of X: a DataFrame's rows under ``"gower"``, None under ``"precomputed"``.
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of all rows' distances to their medoids.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = KMedoids(2, random_state=0).fit([[0], [1], [2], [10], [11], [15]])
    >>> sorted(model.medoid_indices_.tolist()), model.inertia_
    ([1, 4], 7.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        metric: Any = "euclidean",
        method: str = "fasterpam",
        init: Any = "random",
        max_iter: int = 300,
        random_state: Any = None,
        *,
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.method = method
        self.init = init
        self.max_iter = max_iter
        self.random_state = random_state
        self.metric_params = metric_params

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the medoids of X.

        Parameters
        ----------
        X : array-like, CSR matrix or DataFrame of shape (n_samples, n_features)
            The rows or, with ``metric="precomputed"``, their distances.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative factors of the rows' distances. A row of weight 0 is labeled, but is never
            a medoid.
        """
        check_choice(self.method, "method", ("fasterpam", "pam", "alternate"))
        rng = check_random_state(self.random_state)
        rows = (
            X
            if canonicalize_metric(self.metric) in _NON_VECTOR_METRICS
            else as_matrix(X, sparse=True)
        )
        space = build_space(rows, self.metric, source=X, **(self.metric_params or {}))
        result = fit_kmedoids(
            space,
            self.n_clusters,
            rng=rng,
            init=self.init,
            max_iter=self.max_iter,
            weights=sample_weight,
        )
        warn_if_fewer(int(np.count_nonzero(np.bincount(result.labels))), self.n_clusters)
        if self.max_iter and not result.converged:
            message = f"KMedoids stopped at max_iter={self.max_iter} before it converged."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        centers = _take_medoid_rows(rows, space, result.medoids)
        self._record_columns(X, space.n_features)
        self._medoid_state = space.take(result.medoids).export_state()
        self._n_features_out = len(result.medoids)
        self.medoid_indices_, self.cluster_centers_ = result.medoids, centers
        self.labels_, self.inertia_ = result.labels, result.inertia
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's nearest medoid. After a precomputed fit, `X` is n_new × n_train."""
        return find_nearest_rows(self._make_query_space(X).rescale())[0]

    def transform(self, X: Any) -> Array:
        """Return the distance from each row of `X` to each medoid."""
        return self._make_query_space(X).compute_to_columns()

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of the rows' distances to their nearest medoids."""
        distances = find_nearest_rows(self._make_query_space(X))[1]
        weights = check_weights(sample_weight, len(distances))
        return -float((distances if weights is None else distances * weights).sum())

    def _make_query_space(self, X: Any) -> Space:
        self._check_columns(X)
        return build_query_space(self._medoid_state, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        precomputed, gower = self.metric == "precomputed", self.metric == "gower"
        tags.input_tags.pairwise = tags.input_tags.positive_only = precomputed
        tags.input_tags.sparse = not (precomputed or gower)
        tags.input_tags.string = gower
        tags.input_tags.allow_nan = gower or self.metric == "nan_euclidean"
        tags.transformer_tags.preserves_dtype = ["float64"] if gower else ["float64", "float32"]
        return tags


def _take_medoid_rows(X: Any, space: Space, medoids: Array) -> Any:
    if space.metric == "precomputed":
        return None
    if space.metric == "gower":
        return take_rows(X, medoids)
    return Rows(X, space.dtype).take(medoids)
