"""What every estimator shares: scikit-learn's bookkeeping of the columns it was fitted on."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastclust._runtime.checks import (
    check_shape,
    is_dask,
    is_pandas_frame,
    is_sparse,
    refuse_lazy_frame,
)


class Clusterer(AutoRequestMixin, ClusterMixin, BaseEstimator):
    """`fit` calls `_record_columns` once the work has succeeded, before it stores the result, so
    that a failed fit changes nothing. Methods that take new rows call `_check_columns` first."""

    n_features_in_: int

    def _record_columns(self, X: Any, n_features: int) -> None:
        names = _get_feature_names(X)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif names is None or "feature_names_in_" in vars(self):
            validate_data(self, _get_header(X), skip_check_array=True)
        self.n_features_in_ = n_features

    def _check_columns(self, X: Any) -> None:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self, "n_features_in_")
        fitted_names = list(vars(self).get("feature_names_in_", ()))
        if _get_feature_names(X) == fitted_names and X.shape[1:] == (self.n_features_in_,):
            return
        if fields := _get_field_names(X):
            if len(fields) != self.n_features_in_ or (fitted_names and fields != fitted_names):
                expected = fitted_names or f"{self.n_features_in_} features"
                raise ValueError(f"X has the fields {fields}, but fit was given {expected}.")
            return
        refuse_lazy_frame(X, "X")
        if is_dask(X):
            from fastclust._runtime.chunks import resolve_column_count

            X = resolve_column_count(X)
        if hasattr(X, "shape") and len(X.shape) != 2:
            check_shape(X.shape, "X")
        validate_data(self, _get_header(X), skip_check_array=True, reset=False)

    def _check_output_container(self, X: Any) -> None:
        """Refuse to `transform` a Dask collection into a Polars frame, which cannot hold it."""
        if not is_dask(X):
            return
        own_config = getattr(self, "_sklearn_output_config", {})
        if own_config.get("transform", get_config()["transform_output"]) == "polars":
            raise TypeError(
                "set_output(transform='polars') does not support a Dask X. Use "
                "set_output(transform='default') for a lazy result, or pass X.compute()."
            )

    def __getstate__(self) -> dict[str, Any]:
        # A lazy result holds the graph of all the data, and through it a client.
        state = dict(super().__getstate__())
        lazy = tuple(name for name, value in state.items() if name.endswith("_") and is_dask(value))
        for name in lazy:
            del state[name]
        return {**state, "_not_stored": lazy} if lazy else state

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in vars(self).get("_not_stored", ()):
                method = "predict" if name == "labels_" else "predict_proba"
                raise AttributeError(
                    f"{name} was a lazy Dask array, which is not stored with the model. "
                    f"Call {method}(X) to get it."
                )
            return object.__getattribute__(self, name)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _get_field_names(X: Any) -> list[str]:
    """Return the fields of a record array, and an empty list for anything else."""
    return list(X.dtype.names or ()) if isinstance(X, np.ndarray) else []


def _get_feature_names(X: Any) -> list[str] | None:
    """Return the column names of common containers, since `validate_data` takes longer than a
    small fit. Return None if it is needed."""
    if fields := _get_field_names(X):
        return fields
    if type(X) is np.ndarray or is_sparse(X):
        return []
    if not (is_pandas_frame(X) and X.columns.is_unique):
        return None
    names: list[str] = np.asarray(X.columns).tolist()
    kinds = set(map(type, names))
    return names if kinds == {str} else [] if kinds == {int} else None


def _get_header(X: Any) -> Any:
    """Return X, or for a Dask DataFrame an empty pandas one with its columns."""
    if is_dask(X) and hasattr(X, "columns"):
        import pandas as pd

        return pd.DataFrame(columns=X.columns)
    return X
