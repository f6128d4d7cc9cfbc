"""Scores, the choice of k, k-medoids and tables of mixed types."""

import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

import fastclust
from fastclust._methods.scores import CRITERIA
from fastclust._registry import ANY_METRIC, METHODS
from fuzz.calls.common import METRICS, check_label_estimator, fuzz_target
from fuzz.checks import check_labels

WITH_N_CLUSTERS = [
    method.estimator
    for method in METHODS
    if "n_clusters" in getattr(fastclust, method.estimator)().get_params()
]
WITH_ANY_METRIC = [m.estimator for m in METHODS if m.command and ANY_METRIC in m.command.options]


@fuzz_target
def fuzz_kmedoids(generator):
    options = generator.choose_options(metric=[*METRICS, "gower", "precomputed", "precomputed"])
    X = generator.make_array(max_rows=513)
    precomputed = options.get("metric") == "precomputed"
    model = fastclust.KMedoids(generator.choose_k(len(X)), random_state=0, **options)
    check_label_estimator(
        generator, model, generator.make_square(len(X)) if precomputed else X, precomputed
    )
    assert len(set(model.medoid_indices_)) == model.n_clusters, "distinct medoids"
    if not precomputed:
        assert (model.transform(X[:5]) >= 0).all(), "distances are not negative or NaN"
        assert model.score(X[:5]) <= 0, "the score is not positive or NaN"


@fuzz_target
def fuzz_silhouettes(generator):
    options = generator.choose_options(metric=[*METRICS, "precomputed"])
    X = generator.make_array()
    if options.get("metric") == "precomputed":
        X = generator.make_square(len(X))
    rows, labels = generator.wrap_array(X), generator.make_labels(len(X))
    silhouettes = fastclust.metrics.silhouette_samples(rows, labels, **options)
    assert (np.abs(silhouettes) <= 1).all(), "silhouettes in [-1, 1]"
    sample = generator.choose_options(sample_size=[generator.choose_k(len(X))])
    score = fastclust.metrics.silhouette_score(rows, labels, random_state=0, **options, **sample)
    assert abs(score) <= 1, "a mean in [-1, 1]"


@fuzz_target
def fuzz_spread_scores(generator):
    X = generator.make_array(max_rows=20_001)
    name = generator.choose("calinski_harabasz_score", "davies_bouldin_score", "mixed_f_score")
    generator.case_log.append(name)
    score = getattr(fastclust.metrics, name)(generator.wrap_array(X), generator.make_labels(len(X)))
    assert score >= 0, "the score is not negative or NaN"


@fuzz_target
def fuzz_select_k(generator):
    X = generator.make_array(max_rows=65)
    name = generator.choose(*WITH_N_CLUSTERS)
    ks = [generator.choose_k(min(len(X), 7)) for _ in range(3)]
    generator.case_log.append(f"{name} {ks}")
    estimator = getattr(fastclust, name)()
    options = generator.choose_options(criterion=CRITERIA)
    if has_fit_parameter(estimator, "sample_weight"):
        options["sample_weight"] = generator.make_weights(len(X))
    selection = fastclust.select_k(
        generator.wrap_array(X), ks, estimator=estimator, random_state=0, **options
    )
    check_labels(selection.best_estimator.labels_, len(X), selection.best_k)


def make_mixed_table(generator):
    """Return numeric, boolean, text, categorical and date columns with missing values."""
    table = pd.DataFrame(
        generator.make_array(d=generator.choose(1, 2, 9), max_rows=129).astype(float)
    )
    table.columns = [f"x{index}" for index in table]
    codes = generator.rng.integers(generator.choose(1, 2, 5, 300), size=len(table))
    others = {
        "flag": codes > 0,
        "text": codes.astype(str),
        "category": pd.Categorical(codes),
        "rank": pd.Categorical(codes, ordered=True),
        "date": np.datetime64("2000-01-01") + codes,
        "count": pd.array(codes * 2**50, "Int64"),
    }
    table = table.assign(
        **{name: cells for name, cells in others.items() if generator.sample_bool(0.4)}
    )
    generator.case_log.append(", ".join(table))
    return table.mask(generator.rng.random(table.shape) < generator.choose(0, 0, 0.05, 0.6))


@fuzz_target
def fuzz_mixed_tables(generator):
    table = make_mixed_table(generator)
    n, n_features = table.shape
    name = generator.choose("gower_distances", *WITH_ANY_METRIC)
    generator.case_log.append(name)
    if name == "gower_distances":
        options = generator.choose_options(asymmetric=[["flag"]])
        D = fastclust.metrics.gower_distances(
            table, weights=generator.make_weights(n_features), **options
        )
        assert ((D >= 0) & (D <= 1 + 1e-6)).all(), "distances in [0, 1]"
        return
    model = getattr(fastclust, name)(generator.choose_k(min(n, 20)), metric="gower")
    model.set_params(**{"linkage": "average"} if name[0] == "A" else {"random_state": 0})
    check_labels(model.fit_predict(table), n, model.n_clusters)
    check_labels(model.predict(table[::2]), len(table[::2]), model.n_clusters)
