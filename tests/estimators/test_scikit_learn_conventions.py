import inspect

import numpy as np
import pytest
import sklearn
import sklearn.cluster
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import has_fit_parameter

import fastclust

ESTIMATORS = [getattr(fastclust, name)() for name in fastclust.__all__ if name[0].isupper()]


@pytest.mark.parametrize(
    "estimator", [e for e in ESTIMATORS if has_fit_parameter(e, "sample_weight")], ids=repr
)
def test_sample_weight_is_routed_without_a_request(estimator):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(80, 2)), rng.lognormal(sigma=3, size=80)
    if "random_state" in estimator.get_params():
        estimator = clone(estimator).set_params(random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(clone(estimator)).fit(X, sample_weight=weights)
    expected = clone(estimator).fit(X, sample_weight=weights).labels_
    np.testing.assert_array_equal(pipeline[-1].labels_, expected)


@pytest.mark.parametrize("name", ["k_means", "kmeans_plusplus", "spectral_clustering"])
def test_functions_start_with_the_parameters_of_scikit_learn(name):
    expected = list(inspect.signature(getattr(sklearn.cluster, name)).parameters)
    assert list(inspect.signature(getattr(fastclust, name)).parameters)[: len(expected)] == expected


def test_k_means_has_every_default_of_the_estimator():
    parameters = inspect.signature(fastclust.k_means).parameters
    expected = fastclust.KMeans().get_params()
    del expected["n_clusters"]
    assert {name: parameters[name].default for name in expected} == expected
