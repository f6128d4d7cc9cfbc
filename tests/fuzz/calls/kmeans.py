"""K-means and its variants."""

import numpy as np

import fastclust
from fuzz.calls.common import check_center_estimator, choose_init, fuzz_target
from fuzz.checks import check_centers, check_labels, check_nearest, check_tree


def choose_kmeans_options(generator, **more):
    return generator.choose_options(
        metric=["euclidean", "cosine"],
        max_iter=[generator.choose(1, 2, 30)],
        tol=[generator.choose_number(0, 1e-4, 1e300)],
        n_init=[1, 2],
        **more,
    ) | {"random_state": 0}


@fuzz_target
def fuzz_kmeans(generator):
    X = generator.make_array(max_rows=20_001)
    k = generator.choose_k(min(len(X), 200))
    options = choose_kmeans_options(
        generator, stop=["objective", "objective_change"], refine=[True, False], algorithm=["elkan"]
    )
    check_center_estimator(
        generator, fastclust.KMeans(k, init=choose_init(generator, X, k), **options), X
    )


@fuzz_target
def fuzz_minibatch(generator):
    X = generator.make_array(max_rows=20_001)
    k = generator.choose_k(min(len(X), 200))
    options = choose_kmeans_options(
        generator,
        batch_size=[generator.choose_number(7, 33, 4096)],
        init_size=[generator.choose_number(1, 10, 100)],
        reassignment_ratio=[generator.choose_number(0, 0.5, 1)],
    )
    model = fastclust.MiniBatchKMeans(k, init=choose_init(generator, X, k), **options)
    if generator.sample_bool(0.7):
        check_center_estimator(generator, model, X)
        return
    for batch in X, generator.make_array(d=X.shape[1]):
        model.partial_fit(
            generator.wrap_array(batch), sample_weight=generator.make_weights(len(batch))
        )
        assert np.isfinite(model.cluster_centers_).all(), "finite centers"


@fuzz_target
def fuzz_bisecting(generator):
    X = generator.make_array(max_rows=20_001)
    options = choose_kmeans_options(
        generator,
        bisecting_strategy=["biggest_inertia", "largest_cluster"],
        init=["k-means++", "random"],
    )
    model = fastclust.BisectingKMeans(generator.choose_k(min(len(X), 200)), **options)
    check_center_estimator(generator, model, X, nearest=False)
    check_tree(model.linkage_matrix_, len(model.cluster_centers_))


@fuzz_target
def fuzz_kmeans_functions(generator):
    X = generator.make_array()
    k, rows, weights = (
        generator.choose_k(len(X)),
        generator.wrap_array(X),
        generator.make_weights(len(X)),
    )
    if generator.sample_bool(0.5):
        centers, labels, _ = fastclust.k_means(rows, k, sample_weight=weights, random_state=0)
        check_nearest(labels, centers, X)
    else:
        options = generator.choose_options(n_local_trials=[0, 1, 7, 17])
        centers, indices = fastclust.kmeans_plusplus(
            rows, k, sample_weight=weights, random_state=0, **options
        )
        check_labels(indices, k, len(X))
    check_centers(centers, X)


@fuzz_target
def fuzz_isodata(generator):
    X = generator.make_array(max_rows=257)
    model = fastclust.ISODATA(
        generator.choose_k(len(X)), random_state=0, **generator.choose_options(max_iter=[1, 5])
    )
    check_center_estimator(generator, model, X)


@fuzz_target(weight=0.1)
def fuzz_dask_arrays(generator):
    import dask
    import dask.array

    X = generator.make_array(max_rows=257)
    edges = np.sort(generator.rng.integers(len(X) + 1, size=generator.choose(0, 1, 3)))
    chunk_sizes = tuple(np.diff([0, *edges, len(X)]).tolist())  # uneven, and some empty
    name = generator.choose("KMeans", "BisectingKMeans", "FuzzyCMeans")
    generator.case_log.append(f"{name} on chunks of {chunk_sizes} rows")
    rows = dask.array.from_array(generator.track_input(X), (chunk_sizes, -1))
    model = getattr(fastclust, name)(generator.choose_k(min(len(X), 5)), max_iter=3, random_state=0)
    with dask.config.set(scheduler="synchronous"):
        model.fit(rows, sample_weight=generator.make_weights(len(X)))
        check_centers(model.cluster_centers_, X)
        check_labels(np.asarray(model.predict(rows)), len(X), model.n_clusters)


@fuzz_target(weight=0.2)
def fuzz_settings(generator):
    X = generator.make_array(max_rows=20_001)
    model = fastclust.KMeans(generator.choose_k(min(len(X), 20)), random_state=0)
    options = generator.choose_options(
        n_threads=[generator.choose_number(1, 2, 3, 17)],
        progress=[False, generator.choose_number(0)],
    )
    with fastclust.config_context(**options):
        labels = model.fit_predict(X)
        fastclust.set_config(n_threads=generator.choose_number(1, 5))
        distances = model.fit_transform(X)
    assert np.array_equal(labels, model.labels_), "the same labels on any number of threads"
    assert (distances >= 0).all(), "distances are not negative or NaN"
