"""Choosing the number of clusters for any estimator."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fastclust._methods.adapters.base import Adapter
from fastclust._methods.scores import CRITERIA, KChoice, Partition, Sweep, search_k, sweep_fits
from fastclust._registry import METHODS
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import is_dask, refuse_lazy_frame
from fastclust._runtime.options import check_choice, check_random_state
from fastclust.estimators.kmeans import KMeans


@dataclass(frozen=True, repr=False)
class KSelection(KChoice):
    """The result of `select_k`. It prints as a table.

    Attributes
    ----------
    best_k : int
    best_estimator : estimator
        A copy of the estimator with ``n_clusters=best_k``, fitted on all rows.
    ks : ndarray
        The numbers of clusters that were tried, in ascending order.
    scores : dict of str to ndarray
        For each criterion, one value for each of `ks`; NaN where it is undefined. The values at
        `best_k` are those of `best_estimator`.
    votes : dict of str to int
        The k that each criterion would choose, disregarding outliers and rounding.
    criterion : str
    n_excluded : int
        The number of distant rows that were labeled but given no weight, because `ks` had no
        room for clusters of their own. Usually 0.
    """

    best_estimator: Any


def select_k(
    X: Any,
    ks: Iterable[int] | None = None,
    *,
    estimator: Any = None,
    criterion: str = "auto",
    random_state: Any = None,
    sample_weight: Any = None,
) -> KSelection:
    """Cluster X for several numbers of clusters, score each and choose the best.

    Parameters
    ----------
    X : array-like, sparse matrix, DataFrame or Dask collection
        Whatever the estimator takes.
    ks : iterable of int, optional
        The numbers of clusters to try. By default 2 to 30, extended to 60 and 120 while the scores
        suggest more clusters, and never above half the rows.
    estimator : estimator, optional
        Any clusterer with an ``n_clusters`` parameter, or a Pipeline that ends with one. It is
        not changed, and its ``metric`` is used for the scores. By default `KMeans`.
    criterion : str, default="auto"
        ``"silhouette"``, ``"calinski_harabasz"``, ``"davies_bouldin"``, ``"mixed_f"``, ``"bic"``,
        ``"gap"`` or ``"elbow"``; for fuzzy fits also ``"partition_coefficient"``,
        ``"partition_entropy"`` or ``"xie_beni"``; for spectral fits also ``"eigengap"``.
        ``"auto"`` combines BIC, the silhouette and Calinski-Harabasz. It is the eigengap for
        spectral fits, and the silhouette under metrics that give clusters no centers.
    random_state : int, RandomState or Generator, optional
        Seeds the samples, and the estimator if that has no seed. By default the estimator's.
    sample_weight : array-like of shape (n_samples,), optional
        Weights for the fits and the scores. Integers count as repeated rows. In a Pipeline,
        only the last step gets them.

    Returns
    -------
    KSelection

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(300, centers=[[0, 0], [0, 8], [8, 0], [8, 8]], random_state=0)
    >>> select_k(X, range(2, 11), random_state=0).best_k
    4
    """
    check_choice(criterion, "criterion", CRITERIA)
    refuse_lazy_frame(X, "X")
    if isinstance(estimator, Pipeline):
        options = {"criterion": criterion, "random_state": random_state}
        return _select_in_pipeline(X, ks, clone(estimator), sample_weight=sample_weight, **options)
    model = KMeans() if estimator is None else clone(estimator)
    params = model.get_params(deep=False)
    if "n_clusters" not in params:
        raise TypeError(f"estimator must have an n_clusters parameter; {model!r} has none.")
    rng = check_random_state(params.get("random_state") if random_state is None else random_state)
    if random_state is not None and params.get("random_state", 0) is None:
        model.set_params(random_state=int(rng.integers(2**31)))
    if "distance_threshold" in params:
        model.set_params(distance_threshold=None)
    if sample_weight is not None and not has_fit_parameter(model, "sample_weight"):
        raise TypeError(f"sample_weight was given, but {type(model).__name__}.fit takes none.")

    adapter_class, is_subclass = _find_adapter(model)
    if is_dask(X) and not adapter_class.supports_dask:
        raise TypeError(
            f"X is a Dask collection, but {type(model).__name__} needs all rows in memory. Call "
            "X.compute(), or use a k-means estimator or FuzzyCMeans."
        )
    adapter = adapter_class(
        X,
        model.get_params(deep=False),
        weights=sample_weight,
        criterion=criterion,
        is_subclass=is_subclass,
    )
    fitter = _EstimatorFitter(model, adapter)
    sweeper = adapter.make_sweeper(fitter)
    choice, best_estimator = search_k(sweeper, fitter.fit_all_rows, ks, criterion, rng)
    return KSelection(**vars(choice), best_estimator=best_estimator)


def _select_in_pipeline(X: Any, ks: Any, pipeline: Pipeline, **options: Any) -> KSelection:
    if len(pipeline) > 1:
        head = pipeline[:-1]
        X = head.fit_transform(X)
        pipeline.steps[:-1] = head.steps
    name, last = pipeline.steps[-1]
    selection = select_k(X, ks, estimator=last, **options)
    pipeline.steps[-1] = name, selection.best_estimator
    return replace(selection, best_estimator=pipeline)


def _find_adapter(model: Any) -> tuple[type[Adapter], bool]:
    """Return the adapter of `model`'s nearest registered class, and True for a subclass."""
    methods = {method.estimator: method for method in METHODS}
    for base in type(model).__mro__:
        if base.__module__.startswith("fastclust.") and base.__name__ in methods:
            return methods[base.__name__].load_adapter(), base is not type(model)
    return Adapter, False


def _make_weight_options(weights: Any) -> dict[str, Any]:
    return {} if weights is None else {"sample_weight": weights}


@dataclass(frozen=True)
class _EstimatorFitter:
    """The `Fitter` that fits copies of `model` to the rows of `adapter`."""

    model: Any
    adapter: Adapter

    def clone_model(self, k: int) -> Any:
        return clone(self.model).set_params(n_clusters=k)

    def fit_each(self, ks: Array) -> list[Partition]:
        X, options = self.adapter.X, _make_weight_options(self.adapter.weights)
        if hasattr(self.model, "_fit_each"):
            models = self.model._fit_each(X, ks.tolist(), **options)
            return [Partition(model.labels_, estimator=model) for model in models]

        def fit_partition(k: int) -> Partition:
            model = self.clone_model(k)
            return Partition(np.asarray(model.fit_predict(X, **options)), estimator=model)

        return sweep_fits(fit_partition, ks)

    def fit_sample(
        self, rows: Matrix, weights: Array | None, ks: Array, rng: np.random.Generator
    ) -> list[Partition]:
        def fit_partition(k: int) -> Partition:
            model = self.clone_model(k).fit(rows, sample_weight=weights)
            return Partition(model.labels_, model.cluster_centers_)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # expected for most ks
            return sweep_fits(fit_partition, ks)

    def fit_all_rows(self, k: int, start: Partition, sweep: Sweep) -> tuple[Any, Partition]:
        """Fit all rows from the `start` that was scored, and restore the user's parameters."""
        if start.estimator is not None:
            return start.estimator, start
        model, is_fuzzy = self.clone_model(k), start.membership is not None
        if is_fuzzy:
            model.set_params(m=start.m)
        params = model.get_params(deep=False)
        if self.adapter.supports_warm_start and isinstance(model.init, str):
            model.set_params(init=start.centers, **{"n_init": 1} if "n_init" in params else {})
        weights = self.adapter.weights if sweep.fit_weights is None else sweep.fit_weights
        model.fit(self.adapter.X, **_make_weight_options(weights)).set_params(**params)
        centers = model.cluster_centers_ if is_fuzzy else None  # only fuzzy scores read them
        if not is_dask(self.adapter.X):
            membership = model.membership_ if is_fuzzy else None
            partition = Partition(model.labels_, centers, membership, start.m)
            return model, partition.take(sweep.get_indices())
        # The order of a Dask frame's rows may change between computations.
        assert sweep.rows is not None
        rows = sweep.rows / sweep.scale
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            membership = model.predict_proba(rows) if is_fuzzy else None
            return model, Partition(model.predict(rows), centers, membership, start.m)
