"""The ISODATA estimator."""

import warnings
from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning

from fastclust._methods.isodata import fit_isodata
from fastclust._runtime.checks import check_rows, check_weights
from fastclust._runtime.options import check_cluster_count, check_random_state
from fastclust._runtime.shards import Shard
from fastclust.estimators._centers import CenterClusterer, check_init


class ISODATA(CenterClusterer):
    """K-means that splits wide clusters, merges close ones and drops small ones.

    The thresholds, not the start, set the number of clusters. Below, s is the standard deviation
    of the data's widest feature, without outliers, and at least 2.6 times that of the noise within
    groups. Outliers get their nearest center's label, but do not move it.

    Parameters
    ----------
    initial_clusters : int, default=8
    split_std : float, optional
        Split a cluster whose standard deviation along some feature is larger. By default 0.5 s.
    merge_distance : float, optional
        Merge two clusters whose centers are nearer. By default s.
    min_cluster_size : float, optional
        Drop a cluster with fewer rows, or less weight; its rows go to the others. By default a
        tenth of what each of `max_clusters` equal clusters would have.
    max_clusters : int, optional
        Split no further than this. By default 32, or twice `initial_clusters` if that is more.
    init : {"k-means++", "random"}, array or callable, default="k-means++"
        The first centers, as in `KMeans`.
    max_iter : int, default=300
        The maximum total number of k-means iterations.
    tol : float, default=1e-4
        As in `KMeans`.
    random_state : int, RandomState or Generator, optional

    Attributes
    ----------
    n_clusters_ : int
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
    split_std_, merge_distance_, min_cluster_size_ : float
        The thresholds that were used.
    n_iter_ : int
    converged_ : bool
    objective_history_ : ndarray of shape (n_iter_,)
        The inertia after each iteration. It rises where clusters were merged or dropped.

    Examples
    --------
    >>> X = [[0], [1], [10], [11], [20], [21]]
    >>> ISODATA(initial_clusters=1, random_state=0).fit(X).n_clusters_
    3
    """

    def __init__(
        self,
        initial_clusters: int = 8,
        *,
        split_std: float | None = None,
        merge_distance: float | None = None,
        min_cluster_size: float | None = None,
        max_clusters: int | None = None,
        init: Any = "k-means++",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.initial_clusters = initial_clusters
        self.split_std = split_std
        self.merge_distance = merge_distance
        self.min_cluster_size = min_cluster_size
        self.max_clusters = max_clusters
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters of X; `y` is ignored."""
        rng, rows = check_random_state(self.random_state), check_rows(X)
        shard = Shard(rows, check_weights(sample_weight, len(rows)))
        k = check_cluster_count(self.initial_clusters, len(rows), "initial_clusters")
        result = fit_isodata(
            shard,
            k,
            rng=rng,
            split_std=self.split_std,
            merge_distance=self.merge_distance,
            min_cluster_size=self.min_cluster_size,
            max_clusters=self.max_clusters,
            init=check_init(self.init, X, shard, k, False, rng),
            max_iter=self.max_iter,
            tol=self.tol,
        )
        if not result.converged:
            message = f"ISODATA stopped at max_iter={self.max_iter} before it converged."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._record_columns(X, rows.n_features)
        self.cluster_centers_, self.n_clusters_ = result.centers, len(result.centers)
        self.labels_, self.inertia_ = result.labels, result.inertia
        self.split_std_, self.merge_distance_ = result.split_std, result.merge_distance
        self.min_cluster_size_ = result.min_cluster_size
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        self.objective_history_ = result.history
        return self
