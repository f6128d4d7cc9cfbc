"""Building trees, and reading them."""

import numpy as np

import fastclust
from fuzz.calls.common import LINKAGES, METRICS, check_label_estimator, fuzz_target, make_sized_tree
from fuzz.checks import check_labels, check_tree


@fuzz_target
def fuzz_linkage_of_rows(generator):
    method = generator.choose(*LINKAGES, "pairwise_median")
    X = generator.make_array(max_rows=4097 if method in ("single", "ward") else 513)
    geometric = method in ("ward", "centroid", "median")
    options = {} if geometric else generator.choose_options(metric=[*METRICS, "gower"])
    generator.case_log.append(method)
    rows = generator.wrap_array(X, allow_invalid=options.get("metric") != "gower")
    if generator.sample_bool(0.2):
        Z = fastclust.hierarchy.linkage_vector(rows, method, **options)
    else:
        ordered = len(X) < 70 and generator.sample_bool(0.2)
        Z = fastclust.hierarchy.linkage(
            rows,
            method,
            optimal_ordering=ordered,
            sample_weight=generator.make_weights(len(X)),
            **options,
        )
    check_tree(Z, len(X))


@fuzz_target
def fuzz_linkage_of_distances(generator):
    n, method = (
        generator.choose(2, 3, 4, 8, 9, 16, 17, 33, 65, 130),
        generator.choose(*LINKAGES, "pairwise_median"),
    )
    generator.case_log.append(method)
    distances = generator.wrap_array(generator.make_condensed(n))
    check_tree(
        fastclust.hierarchy.linkage(distances, method, sample_weight=generator.make_weights(n)), n
    )


@fuzz_target
def fuzz_flat_clusters(generator):
    Z, n = make_sized_tree(generator)
    hierarchy = fastclust.hierarchy
    criterion = generator.choose(
        "inconsistent", "distance", "maxclust", "monocrit", "maxclust_monocrit"
    )
    generator.case_log.append(criterion)
    options = {"depth": generator.choose_number(1, 2, 50)}
    if "monocrit" in criterion:
        options["monocrit"] = np.sort(generator.rng.random(n - 1 - generator.sample_bool(0.1)))
    labels = hierarchy.fcluster(Z, generator.choose_number(0.5, 1, 2, 3, n), criterion, **options)
    check_labels(labels, len(Z) + 1, len(Z) + 1, first=1)
    if generator.sample_bool(0.2):
        labels = generator.rng.integers(1, 4, size=n - generator.sample_bool(0.1)).astype(np.int32)
    nodes, ids = hierarchy.leaders(Z, labels)
    assert len(nodes) == len(ids) == len(set(labels)), "a leader for each cluster"


@fuzz_target
def fuzz_cut_tree(generator):
    Z, n = make_sized_tree(generator)
    cuts = generator.choose(
        {}, {"n_clusters": [generator.choose_k(n), 1]}, {"height": generator.choose_number(0, 0.3)}
    )
    generator.case_log.append(repr(cuts))
    for labels in fastclust.hierarchy.cut_tree(Z, **cuts).T:
        check_labels(labels, len(Z) + 1, len(Z) + 1)


@fuzz_target
def fuzz_tree_statistics(generator):
    Z, n = make_sized_tree(generator)
    hierarchy = fastclust.hierarchy
    R = generator.rng.random((n - 1 - generator.sample_bool(0.1), 4)) + np.array([0, 0, 1, 0])
    statistics = {
        "inconsistent": lambda: hierarchy.inconsistent(Z, generator.choose_number(1, 2, 50)),
        "maxdists": lambda: hierarchy.maxdists(Z),
        "maxinconsts": lambda: hierarchy.maxinconsts(Z, R),
        "maxRstat": lambda: hierarchy.maxRstat(Z, R, generator.choose_number(0, 3)),
        "to_mlab_linkage": lambda: hierarchy.to_mlab_linkage(Z),
        "from_mlab_linkage": lambda: hierarchy.from_mlab_linkage(np.asarray(Z)[..., :3] + 1),
    }
    name = generator.choose(*statistics)
    generator.case_log.append(name)
    assert len(statistics[name]()) == len(Z), "a value for each merge"


@fuzz_target
def fuzz_tree_orders(generator):
    Z, n = make_sized_tree(generator)
    hierarchy = fastclust.hierarchy
    distances = generator.make_condensed(n + generator.sample_bool(0.05))
    orders = {
        "leaves_list": lambda: hierarchy.leaves_list(Z),
        "dendrogram": lambda: hierarchy.dendrogram(Z, no_plot=True)["leaves"],
        "to_tree": lambda: hierarchy.to_tree(Z).pre_order(),
        "optimal_leaf_ordering": lambda: hierarchy.leaves_list(
            hierarchy.optimal_leaf_ordering(Z, generator.wrap_array(distances))
        ),
    }
    name = generator.choose(*orders)
    generator.case_log.append(name)
    assert sorted(orders[name]()) == list(range(len(Z) + 1)), "each leaf once"


@fuzz_target
def fuzz_cophenet(generator):
    Z, n = make_sized_tree(generator)
    heights = fastclust.hierarchy.cophenet(Z)
    assert len(heights) == len(Z) * (len(Z) + 1) // 2, "a height for each pair"
    correlation, _ = fastclust.hierarchy.cophenet(
        Z, generator.make_condensed(n + generator.sample_bool(0.05))
    )
    assert not abs(correlation) > 1.001, "a correlation"


@fuzz_target
def fuzz_fclusterdata(generator):
    X = generator.make_array(max_rows=129)
    options = generator.choose_options(
        criterion=["distance", "maxclust"], metric=METRICS, method=LINKAGES
    )
    labels = fastclust.hierarchy.fclusterdata(
        generator.wrap_array(X), generator.choose_number(1, 3), **options
    )
    check_labels(labels, len(X), len(X), first=1)


@fuzz_target
def fuzz_agglomerative(generator):
    options = generator.choose_options(
        linkage=[*LINKAGES, "pairwise_median"], compute_distances=[True]
    )
    if options.get("linkage", "ward") not in ("ward", "centroid", "median"):
        options |= generator.choose_options(
            metric=[*METRICS, "gower", "precomputed", "precomputed"]
        )
    X = generator.make_array(max_rows=257)
    n, precomputed = len(X), options.get("metric") == "precomputed"
    options["prediction_data"] = True
    if generator.sample_bool(0.3):
        options["connectivity"] = generator.wrap_array(
            generator.make_graph(n) != 0, allow_invalid=False
        )
    if generator.sample_bool(0.25):
        options |= {"n_clusters": None, "distance_threshold": generator.choose_number(0, 1, 1e300)}
    model = fastclust.AgglomerativeClustering(**{"n_clusters": generator.choose_k(n)} | options)
    check_label_estimator(
        generator, model, generator.make_square(n) if precomputed else X, precomputed
    )
    check_labels(model.cut(n_clusters=generator.choose_k(n)), n, n)


@fuzz_target(weight=0.5)
def fuzz_linkage_by_name(generator):
    method, X = generator.choose(*LINKAGES), generator.make_array(max_rows=129)
    generator.case_log.append(method)
    y = generator.wrap_array(generator.choose(X, generator.make_condensed(len(X))))
    check_tree(getattr(fastclust.hierarchy, method)(y), len(X))


@fuzz_target(weight=0.5)
def fuzz_tree_predicates(generator):
    Z, n = make_sized_tree(generator)
    hierarchy = fastclust.hierarchy
    labels = generator.make_labels(n)
    assert hierarchy.is_isomorphic(labels, labels), "labels describe their own clusters"
    predicates = {
        "is_isomorphic": lambda: hierarchy.is_isomorphic(labels, generator.make_labels(n)),
        "is_monotonic": lambda: hierarchy.is_monotonic(Z),
        "is_valid_linkage": lambda: hierarchy.is_valid_linkage(Z),
        "is_valid_im": lambda: hierarchy.is_valid_im(hierarchy.inconsistent(Z)),
        "correspond": lambda: hierarchy.correspond(Z, generator.make_condensed(n)),
        "num_obs_linkage": lambda: hierarchy.num_obs_linkage(Z) == n,
    }
    name = generator.choose(*predicates)
    generator.case_log.append(name)
    assert predicates[name]() in (True, False), "yes or no"


@fuzz_target(weight=0.5)
def fuzz_dendrogram_layouts(generator):
    Z, n = make_sized_tree(generator)
    options = generator.choose_options(
        p=[generator.choose_number(1, 2, 5, n)],
        truncate_mode=["lastp", "level"],
        color_threshold=[generator.choose_number(0, 0.3, 1e300)],
        count_sort=["ascending", "descending"],
        distance_sort=["ascending", "descending"],
        labels=[list(range(n))],
    )
    fastclust.hierarchy.set_link_color_palette(generator.choose(None, ["r"], ("g", "b")))
    try:
        shape = fastclust.hierarchy.dendrogram(Z, no_plot=True, **options)
    finally:
        fastclust.hierarchy.set_link_color_palette(None)
    assert len(shape["leaves"]) == len(shape["icoord"]) + 1, "one leaf more than links"
