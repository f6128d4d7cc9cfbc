"""Fuzzy c-means and its indices."""

import numpy as np

import fastclust
from fuzz.calls.common import METRICS, check_center_estimator, choose_init, fuzz_target
from fuzz.checks import check_centers, check_memberships


@fuzz_target
def fuzz_fuzzy_cmeans(generator):
    options = generator.choose_options(
        m=[generator.choose_number(1.0001, 1.3, 2, 3, 10, 1e6)],
        norm=["diagonal", "mahalanobis", "adaptive"],
        stop=["objective", "objective_change", "membership"],
        tol=[generator.choose_number(0, 1e300)],
        accelerate=[False],
    )
    X = (
        generator.make_array(d=generator.choose(1, 2, 3, 9, 17))
        if "norm" in options
        else generator.make_array(max_rows=4097)
    )
    k = generator.choose_k(min(len(X), 70))
    init = choose_init(generator, X, k, "random_membership")
    model = fastclust.FuzzyCMeans(k, init=init, max_iter=12, random_state=0, **options)
    check_center_estimator(generator, model, X, nearest=False)
    check_memberships(model.membership_, len(X))
    assert model.objective_ >= 0, "the objective is not negative or NaN"


@fuzz_target
def fuzz_fuzzy_functions(generator):
    X = generator.make_array(max_rows=257)
    m, data = (
        generator.choose_number(1.001, 1.5, 2, 2, 50),
        generator.wrap_array(X.T, allow_sparse=False),
    )
    options = generator.choose_options(metric=METRICS[:5])
    result = fastclust.fuzzy.cmeans(
        data, generator.choose_k(len(X)), m, 1e-5, 10, seed=0, **options
    )
    centers, U = result[:2]
    check_centers(centers, X)
    check_memberships(U.T, len(X))
    predicted = fastclust.fuzzy.cmeans_predict(data, centers, m, 1e-5, 10, seed=0, **options)[0]
    check_memberships(predicted.T, len(X))


@fuzz_target
def fuzz_fuzzy_indices(generator):
    X = generator.make_array()
    k = generator.choose(1, 2, 3, 17)
    U = generator.rng.dirichlet(np.full(k, generator.choose(1e-3, 1)), len(X)).astype(
        generator.choose("f4", "f8")
    )
    memberships = generator.wrap_array(U, allow_sparse=False)
    assert 0 < fastclust.metrics.partition_coefficient(memberships) <= 1.001, "in (0, 1]"
    assert fastclust.metrics.partition_entropy(memberships) >= -1e-6, "entropy is not negative"
    centers = X[generator.rng.integers(len(X), size=k)]
    index = fastclust.metrics.xie_beni_score(
        generator.wrap_array(X), memberships, centers, generator.choose_number(2)
    )
    assert index >= 0, "Xie-Beni is not negative or NaN"
