"""Shared data and helpers for the tests of FuzzyCMeans."""

from sklearn.datasets import load_iris

from fastclust import FuzzyCMeans

IRIS = load_iris().data
START = IRIS[[0, 60, 120]] + 0.1
NORMS = ["euclidean", "diagonal", "mahalanobis", "adaptive"]


def fit_model(X, c, weights=None, **options):
    return FuzzyCMeans(c, **{"random_state": 0} | options).fit(X, sample_weight=weights)


def fit_unaccelerated(X, init, n_iter, weights=None, **options):
    options = {"m": 2, "init": init, "max_iter": n_iter, "tol": 0, "accelerate": False} | options
    return fit_model(X, 3, weights, **options)
