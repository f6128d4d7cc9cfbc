"""FuzzyCMeans: invalid options, and scikit-learn's conventions."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fastclust import FuzzyCMeans
from fuzzy_fits import IRIS, NORMS, START, fit_model

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 1}, "'m'"),
        ({"m": 0.5}, "'m'"),
        ({"m": np.nan}, "'m'"),
        ({"m": "large"}, "'m'"),
        ({"n_clusters": 151}, "n_clusters"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"stop": "never"}, "'stop'"),
        ({"tol": -1}, "'tol'"),
        ({"max_iter": 0}, "'max_iter'"),
        ({"n_init": 0}, "'n_init'"),
        ({"accelerate": "yes"}, "'accelerate'"),
        ({"norm": "manhattan"}, "'norm'"),
        ({"norm": np.eye(3)}, r"shape \(4, 4\)"),
        ({"norm": np.triu(np.ones((4, 4)))}, "not symmetric"),
        ({"norm": np.ones((4, 4))}, "not positive-definite"),
        ({"norm": -np.eye(4)}, "not positive-definite"),
        ({"norm": np.full((4, 4), np.nan)}, "norm contains NaN"),
        ({"init": "best"}, "'init'"),
        ({"init": None}, "'init'"),
        ({"init": START * np.inf}, "init contains infinity"),
        ({"init": START * 1e300}, "too far"),
        ({"init": np.ones((3, 150))}, r"memberships of shape \(150, 3\)"),
        ({"init": -np.ones((150, 3))}, "negative membership"),
        ({"init": np.eye(150, 3)}, "sample 3 in init sum to 0"),
        ({"init": np.tile([1, 0, 1], (150, 1))}, r"init\[:, 1\] is all zero"),
    ],
)
def test_invalid_options_raise_and_preserve_the_fit(options, message):
    model = fit_model(IRIS, 3)
    centers = model.cluster_centers_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(IRIS)
    assert model.cluster_centers_ is centers


@pytest.mark.parametrize(
    ("column", "message"),
    [(np.full(150, 0.1), "column 4 is constant"), (IRIS @ [0.3, 1, 0, 2], "linear combination")],
)
def test_a_singular_covariance_is_rejected(column, message):
    with pytest.raises(ValueError, match=f"singular.*{message}"):
        fit_model(np.c_[IRIS, column], 3, norm="mahalanobis")


def test_memberships_that_cannot_fit_are_rejected():
    with pytest.raises(ValueError, match="GB of memory"):
        fit_model(np.broadcast_to(np.uint8(0), (10**7, 1)), 10**6)


@pytest.mark.parametrize("options", [{}, {"norm": "adaptive"}])
def test_scikit_learn_contract(options):
    reason = "The start is random; test_weights_act_as_repeats covers a given one."
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    # The checks of sparse input expect predict_proba to have two or four columns.
    with warnings.catch_warnings(action="ignore"):
        check_estimator(
            FuzzyCMeans(2, **options), expected_failed_checks=dict.fromkeys(names, reason)
        )


@pytest.mark.parametrize("norm", NORMS)
def test_pipeline_search_and_pickle(norm):
    pipeline = make_pipeline(StandardScaler(), FuzzyCMeans(norm=norm, m=2, random_state=0))
    X = np.random.default_rng(0).permutation(IRIS)
    search = GridSearchCV(pipeline, {"fuzzycmeans__n_clusters": [1, 2]}, cv=2).fit(X)
    assert search.best_params_ == {"fuzzycmeans__n_clusters": 2}
    saved = pickle.dumps(search.best_estimator_)
    assert b"fastclust._" not in saved
    assert_array_equal(pickle.loads(saved).predict_proba(X), search.best_estimator_[-1].membership_)
