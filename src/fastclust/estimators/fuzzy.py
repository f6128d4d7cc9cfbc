"""Fuzzy c-means as a scikit-learn estimator."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, Tags

from fastclust._methods.fuzzy import fit_fuzzy
from fastclust._methods.fuzzy.model import (
    Model,
    compute_distances,
    compute_labels,
    compute_memberships,
)
from fastclust._methods.fuzzy.prediction import scale_to_model
from fastclust._methods.fuzzy.step import run_pass
from fastclust._runtime.arrays import Array
from fastclust._runtime.opening import open_shards
from fastclust._runtime.options import check_choice, check_flag, check_random_state
from fastclust._runtime.shards import Shards
from fastclust.estimators._base import Clusterer
from fastclust.estimators._centers import check_init, check_verbose


class FuzzyCMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Fuzzy c-means: every row belongs to every cluster, by a degree between 0 and 1.

    It minimizes J = Σᵢ wᵢ Σⱼ uᵢⱼᵐ d²(xᵢ, vⱼ) over centers v and memberships u, where each row's
    memberships sum to 1.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float or "auto", default="auto"
        The fuzzifier, above 1. Near 1 the result is k-means'; larger values give softer
        memberships, and on wide data make centers coincide. "auto" is 2 if that keeps the centers
        apart, and otherwise a smaller value that does.
    norm : str or array-like of shape (n_features, n_features), default="euclidean"
        The matrix A in d² = (x - v)ᵀ A (x - v): "euclidean" (the identity), "diagonal" (one over
        each column's variance), "mahalanobis" (the inverse covariance), a symmetric
        positive-definite matrix, or "adaptive" (Gustafson-Kessel: one A for each cluster).
    init : str, array-like or callable, default="k-means++"
        "k-means++" starts from k-means on a sample, "random" from random rows, and
        "random_membership" from random memberships. An array of shape (n_clusters, n_features)
        gives centers, and any other, of shape (n_samples, n_clusters), memberships. A callable is
        used as by `KMeans`.
    n_init : int or "auto", default="auto"
        The number of starts; the lowest objective wins. "auto" is one, as is any given start.
    max_iter : int, default=300
        The maximum number of iterations of one run. Each is one pass over the rows.
    tol : float, default=1e-4
        The threshold of `stop`. With 0, exactly `max_iter` iterations run.
    stop : {"centers", "objective", "objective_change", "membership"}, default="centers"
        Stop when the centers' squared shifts sum to at most `tol` times the columns' mean variance,
        when J ≤ `tol`, when |ΔJ| ≤ `tol`, or when max |Δu| ≤ `tol`; but never while the steps are
        still growing.
    accelerate : bool, default=True
        Extrapolate the centers (SQUAREM) wherever that lowers J. False is the textbook iteration.
    verbose : int, default=0
        Print each iteration's objective after the fit.
    random_state : int, RandomState, Generator or None, default=None
    copy_x, algorithm
        Accepted as by `KMeans`, and without effect. X is never copied or changed.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    membership_ : ndarray of shape (n_samples, n_clusters)
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster of largest membership.
    objective_ : float
        J.
    inertia_ : float
        The weighted sum of squared distances to the nearest center.
    m_ : float
        The fuzzifier that was used.
    norm_matrix_ : ndarray or None
        A: None for the identity, a vector if it is diagonal, a matrix, or one per cluster.
    n_iter_ : int
    converged_ : bool
    objective_history_ : ndarray of shape (n_iter_,)
        J after each iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        If X had names for its columns.

    Examples
    --------
    >>> from fastclust import FuzzyCMeans
    >>> model = FuzzyCMeans(2, init=[[0], [11]]).fit([[0], [1], [10], [11]])
    >>> model.predict_proba([[3], [5.5]]).round(2)
    array([[0.9, 0.1],
           [0.5, 0.5]])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        norm: str | ArrayLike = "euclidean",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        stop: str = "centers",
        accelerate: bool = True,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.norm = norm
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.stop = stop
        self.accelerate = accelerate
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of an array, a memory map, a sparse matrix or a Dask collection."""
        verbose, rng = check_verbose(self.verbose), check_random_state(self.random_state)
        check_flag(self.copy_x, "copy_x")
        check_choice(self.algorithm, "algorithm", ("lloyd", "elkan"))
        shards, init = open_shards(X, sample_weight), self.init
        if callable(init):
            init = check_init(init, X, shards, self.n_clusters, False, rng)
        result = fit_fuzzy(
            shards,
            self.n_clusters,
            m=self.m,
            norm=self.norm,
            init=init,
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            stop=self.stop,
            accelerate=self.accelerate,
            rng=rng,
        )
        if result.warning:
            warnings.warn(result.warning, ConvergenceWarning, stacklevel=2)
        for iteration, objective in enumerate(result.objective_history if verbose else ()):
            print(f"Iteration {iteration}, objective {objective}.")
        self._record_columns(X, result.centers.shape[1])
        self.cluster_centers_ = result.centers
        self.membership_ = result.membership
        self.labels_ = result.labels
        self.objective_ = result.objective
        self.objective_history_ = result.objective_history
        self.inertia_ = result.inertia
        self.n_iter_ = result.n_iter
        self.converged_ = result.converged
        self.m_ = result.m
        self._norm_factor, self._log_gain = result.factor, result.log_gain
        return self

    @property
    def norm_matrix_(self) -> Array | None:
        factor = self._norm_factor
        if factor is None:
            return None
        matrix = factor * factor if factor.ndim == 1 else factor.swapaxes(-1, -2) @ factor
        return np.asarray(np.ldexp(matrix, 2 * self._log_gain))

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _scale_input(self, X: Any, weights: Any = None) -> tuple[Shards, Model, float]:
        self._check_columns(X)
        shards = open_shards(X, weights, self.cluster_centers_)
        return scale_to_model(
            shards, self.cluster_centers_, self.m_, self._norm_factor, self._log_gain
        )

    def predict(self, X: Any) -> Any:
        """Return the cluster of largest membership for each row of `X`; ties go to the lowest."""
        return compute_labels(*self._scale_input(X)[:2])

    def predict_proba(self, X: Any) -> Any:
        """Return the memberships of the rows of `X`, of shape (n_samples, n_clusters)."""
        return compute_memberships(*self._scale_input(X)[:2])

    def transform(self, X: Any) -> Any:
        """Return the distances from the rows of `X` to the centers, in the fitted norm."""
        self._check_output_container(X)
        return compute_distances(*self._scale_input(X))

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the objective J of `X` at the fitted centers."""
        shards, model, unit = self._scale_input(X, sample_weight)
        return -run_pass(shards, model, with_sums=False).objective * unit * unit

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        # scikit-learn's checks read these tags of anything that has predict_proba.
        tags.classifier_tags = ClassifierTags(multi_class=self.n_clusters != 2)
        return tags
