"""The base class and option checks of the estimators that assign rows to centers."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils import check_random_state as legacy_random_state

from fastclust._methods.kmeans.fit import Init
from fastclust._methods.kmeans.space import (
    METRICS,
    fitted_to_working,
    objective_from_working,
    open_rows,
    to_working,
)
from fastclust._methods.kmeans.step import assign_rows, compute_inertia
from fastclust._methods.kmeans.transform import compute_center_distances
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_array, is_sparse
from fastclust._runtime.options import check_choice, check_integer
from fastclust._runtime.shards import Shards
from fastclust.estimators._base import Clusterer


class CenterClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Prediction, distances and scores from `cluster_centers_`."""

    cluster_centers_: Array
    metric: str = "euclidean"

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's distance to each center."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Any:
        """Return the index of the nearest center for each row of `X`. Ties go to the lowest
        index."""
        return assign_rows(*self._open_new(X))

    def transform(self, X: Any) -> Any:
        """Return the distance from each row of `X` to each center."""
        self._check_output_container(X)
        return compute_center_distances(*self._open_new(X), self._spherical)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative inertia of `X` about its nearest centers."""
        shards, centers = self._open_new(X, sample_weight)
        inertia = compute_inertia(shards, centers)
        return -float(objective_from_working(inertia, shards, self._spherical))

    @property
    def _spherical(self) -> bool:
        return check_choice(self.metric, "metric", METRICS) == "cosine"

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _open_new(self, X: Any, sample_weight: Any = None) -> tuple[Shards, Array]:
        self._check_columns(X)
        shards = open_rows(X, sample_weight, self._spherical, self.cluster_centers_)
        if shards.n_features != self.n_features_in_:
            raise ValueError(f"X has {shards.n_features} features; expected {self.n_features_in_}.")
        return shards, fitted_to_working(self.cluster_centers_, shards)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def check_centers(centers: Any, shards: Shards, k: int, spherical: bool = False) -> Array:
    """Validate `k` initial `centers`, and return them in the scale and dtype of `shards`."""
    centers = check_array(centers.toarray() if is_sparse(centers) else centers, "init")
    for axis, count, description in (
        (0, k, "clusters"),
        (1, shards.n_features, "features of the data"),
    ):
        if centers.shape[axis] != count:
            raise ValueError(
                f"The shape of the initial centers {centers.shape} does not match the number of "
                f"{description} {count}."
            )
    return to_working(centers, shards, spherical)


def check_init(
    init: Any, X: Any, shards: Shards, k: int, spherical: bool, rng: np.random.Generator
) -> Init:
    """Validate `init`, which is a method's name, an array of centers, or a callable."""
    if isinstance(init, str):
        return check_choice(init, "init", ("k-means++", "random"))
    if not callable(init):
        return check_centers(init, shards, k, spherical)
    rows = local.rows.data if (local := shards.local) else X
    if isinstance(rows, np.ndarray):
        rows = rows.view()
        rows.flags.writeable = False
    state = legacy_random_state(int(rng.integers(2**32)))
    return lambda: check_centers(init(rows, k, random_state=state), shards, k, spherical)


def check_n_init(n_init: Any, init: Init, name: str, automatic: int) -> int:
    """Return the number of runs. "auto" is 1 for k-means++ or given centers, else `automatic`."""
    given = isinstance(init, np.ndarray)
    if isinstance(n_init, str):
        check_choice(n_init, "n_init", ("auto",))
        return 1 if given or init == "k-means++" else automatic
    if check_integer(n_init, "n_init", 1) > 1 and given:
        warnings.warn(
            f"Explicit initial center position passed: performing only one init in {name} "
            f"instead of n_init={n_init}.",
            RuntimeWarning,
            stacklevel=3,
        )
    return 1 if given else int(n_init)


def check_verbose(verbose: Any) -> bool:
    return bool(
        verbose if isinstance(verbose, bool | np.bool_) else check_integer(verbose, "verbose", 0)
    )


def warn_if_fewer(n_found: int, n_clusters: int) -> None:
    if n_found < n_clusters:
        warnings.warn(
            f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
            f"({n_clusters}). Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=3,
        )
