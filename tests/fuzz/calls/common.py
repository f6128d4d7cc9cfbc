"""What the families' calls share."""

import numpy as np

from fuzz.checks import check_centers, check_labels, check_memberships, check_nearest

LINKAGES = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
METRICS = [
    *["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation", "hamming"],
    *["jaccard", "minkowski", "canberra", "braycurtis", "seuclidean", "mahalanobis"],
]


def fuzz_target(function=None, *, weight=1.0):
    """Mark `function` as a fuzz target. Its number of cases is proportional to `weight`."""
    if function is None:
        return lambda function: fuzz_target(function, weight=weight)
    function.weight = weight
    return function


def choose_init(generator, X, k, *names):
    """Return the name of an initialization method, or centers that may coincide."""
    if type(k) is int and 0 < k <= len(X) and generator.sample_bool(0.25):
        return generator.track_input(X[generator.rng.integers(len(X), size=k)])
    return generator.choose("k-means++", "k-means++", "random", *names)


def check_center_labels(model, labels, X):
    if getattr(model, "metric", None) == "cosine":
        # Conversion to float32, or normalization, may also flush a tiny row to zero.
        assert (labels[~X.any(axis=1)] == -1).all(), "zero rows have the label -1"
        assert (abs(X[labels == -1]) < np.float64(1e-30)).all(), "no other row has the label -1"
        labels = labels.clip(0)
    check_labels(labels, len(X), len(model.cluster_centers_))


def check_center_estimator(generator, model, X, nearest=True):
    """Fit, then pass new rows to every method that takes them."""
    model.fit(generator.wrap_array(X), sample_weight=generator.make_weights(len(X)))
    centers = model.cluster_centers_
    check_center_labels(model, model.labels_, X)
    check_centers(centers, X)
    assert getattr(model, "inertia_", 0) >= 0, "inertia is not negative or NaN"
    nearest &= getattr(model, "metric", "euclidean") == "euclidean"
    if nearest:
        check_nearest(model.labels_, centers, X)
    new = generator.make_array(d=X.shape[1], max_rows=65)
    rows = generator.wrap_array(new)
    labels = model.predict(rows)
    check_center_labels(model, labels, new)
    if hasattr(model, "transform"):
        assert (model.transform(rows) >= 0).all(), "distances are not negative or NaN"
    if hasattr(model, "score"):
        assert model.score(rows) <= 0, "the score is not positive or NaN"
    if hasattr(model, "predict_proba"):
        check_memberships(model.predict_proba(rows), len(new))


def check_label_estimator(generator, model, X, precomputed):
    """Fit an estimator that has no centers to compute, and label new rows."""
    n = len(X)
    allows_missing = getattr(model, "metric", None) == "gower"
    model.fit(generator.wrap_array(X, allow_invalid=not allows_missing))
    k = getattr(model, "n_clusters_", None) or model.n_clusters
    check_labels(model.labels_, n, k)
    new = X[:5] if precomputed else generator.make_array(d=X.shape[1], max_rows=33)
    check_labels(
        model.predict(generator.wrap_array(new, allow_invalid=not allows_missing)), len(new), k
    )


def make_sized_tree(generator):
    n = generator.choose(2, 3, 4, 5, 9, 17, 40)
    return generator.make_tree(n), n
