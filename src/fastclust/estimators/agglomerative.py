"""Hierarchical clustering with scikit-learn's interface."""

import inspect
import warnings
from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_memory

from fastclust._methods.distances import Space, canonicalize_metric, get_metric_spec
from fastclust._methods.trees import (
    METHODS,
    LinkageResult,
    build_tree,
    cut_by_count,
    cut_by_threshold,
)
from fastclust._methods.trees.build import CENTROID_METHODS, build_tree_space, check_sizes
from fastclust._methods.trees.prediction import predict_labels, summarize_clusters
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import check_array, check_shape
from fastclust._runtime.options import check_choice, check_cluster_count, check_flag, check_number
from fastclust.estimators._prediction_data import PredictionDataClusterer, require_prediction_data


class AgglomerativeClustering(PredictionDataClusterer):
    """Merge the two closest clusters until `n_clusters` are left, or none are close enough.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters. It must be None if `distance_threshold` is given.
    metric : str or callable, default="euclidean"
        A metric of SciPy or scikit-learn, ``"gower"`` for tables of mixed types, or
        ``"precomputed"`` for a symmetric matrix. A callable that can take one argument gets the
        data and returns the square matrix; any other gets two rows. Ward, centroid and median
        linkage are Euclidean only.
    memory : str or joblib.Memory, optional
        Checked and accepted, but nothing is cached: use `cut` for other cuts of a fitted tree.
    connectivity : matrix of shape (n_samples, n_samples) or callable, optional
        Only clusters that a non-zero entry joins may merge. A callable makes the matrix from the
        data. For Ward, complete, average and single linkage.
    compute_full_tree : "auto" or bool, default="auto"
        With `connectivity`, whether `children_` includes the merges above the cut. ``"auto"`` does
        so for fewer than 100 clusters, or fewer than 2% of the rows.
    linkage : str, default="ward"
        ``"ward"``, ``"complete"``, ``"average"``, ``"single"``, ``"weighted"``, ``"centroid"``,
        ``"median"`` or ``"pairwise_median"``; see `fastclust.hierarchy.linkage`.
    distance_threshold : float, optional
        Only clusters strictly closer than this are merged.
    compute_distances : bool, default=False
        Whether to set `distances_` even without a threshold.
    prediction_data : bool, default=False
        Whether to store a copy of the training rows, which is then in the pickle too. `predict`
        needs it, except under Ward, centroid and median linkage and ``metric="precomputed"``.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_ : int
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The whole tree in SciPy's form, for `fastclust.hierarchy.dendrogram` and the like.
    children_ : ndarray of shape (n_samples - 1, 2)
        The nodes of each merge: below ``n_samples`` a row, else the merge ``i - n_samples``.
    distances_ : ndarray of shape (n_samples - 1,)
        The height of each merge.
    n_leaves_, n_connected_components_, n_features_in_ : int
    feature_names_in_ : ndarray of str

    Notes
    -----
    For `predict`, Ward, centroid and median linkage store the clusters' centers. A precomputed
    matrix is never stored.

    Examples
    --------
    >>> model = AgglomerativeClustering(2).fit([[0], [1], [10], [12]])
    >>> model.labels_
    array([1, 1, 0, 0])
    >>> model.cut(n_clusters=3)
    array([0, 0, 2, 1])
    >>> model.predict([[9]])
    array([0])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str | Callable[..., Any] = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        prediction_data: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.prediction_data = prediction_data

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the tree and cut it.

        Parameters
        ----------
        X : array-like, CSR matrix or DataFrame of shape (n_samples, n_features)
            The rows or, with ``metric="precomputed"``, their distances.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Positive starting cluster sizes, for Ward, average, centroid and pairwise median.
        """
        self._store_results(*self._build_tree(X, sample_weight))
        return self

    def cut(self, n_clusters: int | None = None, distance_threshold: float | None = None) -> Array:
        """Return the labels of another cut, by either `n_clusters` or `distance_threshold`.

        The estimator is not changed.
        """
        check_is_fitted(self, "linkage_matrix_")
        _check_cut(n_clusters, distance_threshold, self.n_leaves_)
        return self._compute_labels(n_clusters, distance_threshold)

    def _compute_labels(self, n_clusters: int | None, distance_threshold: float | None) -> Array:
        Z = self.linkage_matrix_
        if n_clusters is not None:
            return cut_by_count(Z, n_clusters)
        assert distance_threshold is not None
        if self._along_graph:  # heights may be inverted; scikit-learn counts those above
            return cut_by_count(Z, int(np.count_nonzero(Z[:, 2] >= distance_threshold)) + 1)
        return cut_by_threshold(Z, distance_threshold)

    @require_prediction_data
    def predict(self, X: Any) -> Array:
        """Return the nearest cluster of each new row, under the fitted linkage.

        The clusters do not change, and `connectivity` is ignored. A fitted row near a boundary
        may get another label than in `labels_`, except under single linkage. Linkages without
        centers need a fit with ``prediction_data=True``, unless the metric is precomputed.

        Parameters
        ----------
        X : array-like, CSR matrix or DataFrame of shape (n_new, n_features)
            New rows or, with ``metric="precomputed"``, their distances to the fitted rows.
        """
        self._check_columns(X)
        assert self._clusters is not None
        space = self._clusters["space"]
        if "function" in space:
            X = space["function"](check_array(X, sparse=True), space["arguments"])
        return predict_labels(X, self._clusters, self.labels_)

    def _can_predict(self) -> bool:
        if "_clusters" in vars(self):
            return self._clusters is not None
        return self._stores_clusters()

    def _stores_clusters(self) -> bool:
        """Return whether a fit with the current parameters stores what `predict` needs."""
        is_precomputed = isinstance(self.metric, str) and self.metric.lower() == "precomputed"
        return bool(self.prediction_data) or is_precomputed or self.linkage in CENTROID_METHODS

    def _fit_each(self, X: Any, ks: list[int], sample_weight: Any = None) -> list[Self]:
        """Return a fitted estimator for each cluster count in `ks`, all sharing one tree."""
        self.set_params(n_clusters=ks[-1], distance_threshold=None)
        fit_results = self._build_tree(X, sample_weight)
        models = [copy(self).set_params(n_clusters=k) for k in ks]
        for model in models:
            model._store_results(*fit_results)
        return models

    def _build_tree(
        self, X: Any, sample_weight: Any
    ) -> tuple[LinkageResult, dict[str, Any] | None, Array | None]:
        """Return the tree, the state of the rows' space if `predict` gets it, and their sizes."""
        self._check_options()
        space, rows = self._build_space(X)
        _check_cut(self.n_clusters, self.distance_threshold, space.n_rows)
        sizes = check_sizes(sample_weight, space.n_rows)
        graph = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        result = build_tree(space, self.linkage, sample_weight=sizes, connectivity=graph)
        if result.n_components > 1:
            warnings.warn(
                f"The connectivity matrix has {result.n_components} connected components. "
                "Completing it to avoid stopping the tree early: they are joined last.",
                stacklevel=3,
            )
        state = None
        if self._stores_clusters():
            if result.representatives is not None:
                # As in the tree, an incomplete row is a weightless duplicate of its representative.
                is_complete = result.representatives == np.arange(space.n_rows)
                sizes = np.where(is_complete, 1, 1e-100) * (1 if sizes is None else sizes)
                space = space.take(result.representatives)
            state = space.export_state()
            if rows is not None:
                state |= {"function": self.metric, "arguments": rows.copy()}
        self._record_columns(X, space.n_features if rows is None else rows.shape[1])
        self._along_graph = graph is not None
        return result, state, sizes

    def _check_options(self) -> None:
        check_choice(self.linkage, "linkage", METHODS)
        check_flag(self.compute_distances, "compute_distances")
        check_flag(self.prediction_data, "prediction_data")
        if self.memory is not None:
            check_memory(self.memory)
        if isinstance(self.compute_full_tree, str):
            check_choice(self.compute_full_tree, "compute_full_tree", ["auto"])
        else:
            check_flag(self.compute_full_tree, "compute_full_tree")
        if self.distance_threshold is not None and not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True if distance_threshold is set.")

    def _build_space(self, X: Any) -> tuple[Space, Matrix | None]:
        """Return the space of X and, if `metric` is a function of all rows, the checked rows."""
        metric = canonicalize_metric(self.metric)
        if metric != "euclidean" and self.linkage in CENTROID_METHODS:
            raise ValueError(
                f"{self.metric} was provided as metric. {self.linkage.capitalize()} can only work "
                "with euclidean distances; try linkage='average'."
            )
        if callable(self.metric) and _takes_one_argument(self.metric):
            X = check_array(X, sparse=True, min_rows=2)
            space = build_tree_space(self.metric(X), self.linkage, "precomputed", "metric(X)")
            if space.n_rows != X.shape[0]:
                raise ValueError(f"metric(X) has {space.n_rows} rows, but X has {X.shape[0]}.")
            return space, X
        if metric == "precomputed" and len(set(shape := getattr(X, "shape", ()))) == 2:
            raise ValueError(f"Distance matrix should be square, got matrix of shape {shape}")
        space = build_tree_space(X, self.linkage, metric)
        check_shape((space.n_rows, space.n_features), "X", min_rows=2)
        return space, None

    def _store_results(
        self, result: LinkageResult, state: dict[str, Any] | None, sizes: Array | None
    ) -> None:
        Z = self.linkage_matrix_ = result.linkage_matrix
        self.n_leaves_, self.n_connected_components_ = len(Z) + 1, result.n_components
        n_clusters = self.n_clusters
        if n_clusters is not None and self._along_graph and self._stops_early(n_clusters):
            self.labels_ = cut_by_count(Z, n_clusters, oldest_first=True)
            Z = Z[: len(Z) + 1 - n_clusters]
        else:
            self.labels_ = self._compute_labels(n_clusters, self.distance_threshold)
        self.n_clusters_ = int(n_clusters or self.labels_.max() + 1)
        self._clusters = state and summarize_clusters(
            state, self.linkage_matrix_, self.labels_, self.linkage, sizes
        )
        self.children_ = Z[:, :2].astype(np.intp)
        self.__dict__.pop("distances_", None)
        if self.compute_distances or n_clusters is None:
            self.distances_ = Z[:, 2].copy()

    def _stops_early(self, n_clusters: int) -> bool:
        if self.compute_full_tree == "auto":
            return n_clusters >= max(100, 0.02 * self.n_leaves_)
        return not self.compute_full_tree

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs, is_precomputed = tags.input_tags, self.metric == "precomputed"
        inputs.pairwise = inputs.positive_only = is_precomputed
        inputs.sparse = self.metric not in ("precomputed", "gower")
        inputs.allow_nan = get_metric_spec(self.metric).allows_missing
        inputs.string = self.metric == "gower"
        return tags


def _check_cut(n_clusters: Any, distance_threshold: Any, n_rows: int) -> None:
    if (n_clusters is None) == (distance_threshold is None):
        raise ValueError(
            "Exactly one of n_clusters and distance_threshold has to be set, and the other needs "
            "to be None."
        )
    if n_clusters is not None:
        check_cluster_count(n_clusters, n_rows)
    else:
        check_number(distance_threshold, "distance_threshold", 0)


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError, ValueError:
        return False
    return True
