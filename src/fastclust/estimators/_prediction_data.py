"""The `prediction_data` parameter of the estimators whose `predict` needs the training rows."""

from collections.abc import Callable
from functools import update_wrapper
from types import MethodType
from typing import Any, cast

from fastclust.estimators._base import Clusterer


class MissingPredictionDataError(ValueError, AttributeError):
    """The model stores no training rows. As an AttributeError, it makes `hasattr` return False."""


class PredictionDataClusterer(Clusterer):
    """Base class of the estimators that store training rows only if `prediction_data` is True."""

    prediction_data: bool

    def _can_predict(self) -> bool:
        """Return whether the last fit stored what `predict` needs or, before a fit, would."""
        raise NotImplementedError

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Version 1 had no such parameter and always stored the rows.
        super().__setstate__({"prediction_data": True} | state)


class _ConditionalMethod:
    """Like scikit-learn's `available_if`, whose fixed message could not name the remedy."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method
        update_wrapper(cast(Any, self), method)

    def __get__(self, estimator: PredictionDataClusterer | None, owner: type | None = None) -> Any:
        if estimator is None:
            return self.method
        if not estimator._can_predict():
            raise MissingPredictionDataError(
                f"{type(estimator).__name__}.{self.method.__name__} needs the training rows, which "
                "are not stored by default. Fit the model with prediction_data=True to store them."
            )
        return MethodType(self.method, estimator)


def require_prediction_data[Method: Callable[..., Any]](method: Method) -> Method:
    """Decorate a method so that it exists only while the estimator's `_can_predict` is True."""
    return cast(Method, _ConditionalMethod(method))
