"""The plots. Some errors occur only when one is rendered."""

import io

import numpy as np

import fastclust
from fuzz.calls.common import METRICS, fuzz_target, make_sized_tree

NAMES = ["$x_{$", r"\frac", "_hidden", "", "名前", "long " * 40, "two\nlines"]


def render_plot(generator, plot_function, *arguments, **options):
    from matplotlib.figure import Figure

    generator.case_log.append(plot_function.__name__)
    ax = Figure().subplots()
    plot_function(*arguments, ax=ax, **options)
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all(), "finite axes"
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=20)


def choose_names(generator, count):
    return [generator.choose(*NAMES) for _ in range(count)]


@fuzz_target(weight=0.1)
def fuzz_plots_of_rows(generator):
    X, plot = generator.make_array(max_rows=257), fastclust.plot
    n, d = X.shape
    plot_function = generator.choose(
        plot.clusters, plot.clusters, plot.memberships, plot.silhouettes
    )
    options = generator.choose_options(max_points=[generator.choose_number(1, 3, 10)])
    # A sample may miss an invalid value, and a plot of the other rows is still correct.
    rows = generator.wrap_array(X, allow_invalid=not options)
    if plot_function is not plot.memberships:
        options |= generator.choose_options(metric=METRICS)
    if plot_function is not plot.silhouettes:
        centers = X[generator.rng.integers(n, size=generator.choose(1, 2, 3, 41))]
        options |= generator.choose_options(feature_names=[choose_names(generator, d)])
        options["centers"] = generator.choose(None, centers)
    if plot_function is plot.memberships:
        groups = generator.rng.dirichlet(
            np.full(generator.choose(1, 2, 3, 25), generator.choose(1e-3, 1)), n
        )
    else:
        groups = generator.choose(
            generator.make_labels(n), generator.make_labels(n), choose_names(generator, n)
        )
    render_plot(generator, plot_function, rows, groups, **options)


@fuzz_target(weight=0.1)
def fuzz_plots_of_trees(generator):
    Z, n = make_sized_tree(generator)
    if generator.sample_bool(0.3):
        options = generator.choose_options(
            p=[2],
            truncate_mode=["lastp", "level"],
            orientation=["left", "right", "bottom"],
            show_contracted=[True],
            labels=[choose_names(generator, n)],
        )
        render_plot(generator, fastclust.hierarchy.dendrogram, Z, **options)
        return
    options = generator.choose_options(
        n_clusters=[generator.choose_k(n)],
        distance_threshold=[generator.choose_number(0, 0.3, 1e300)],
        leaf_names=[choose_names(generator, n)],
        max_leaves=[generator.choose_number(2, 3, 10)],
    )
    render_plot(generator, fastclust.plot.dendrogram, Z, **options)


@fuzz_target(weight=0.05)
def fuzz_plots_of_curves(generator):
    X, plot = generator.make_array(d=1, max_rows=65), fastclust.plot
    plot_function = generator.choose(plot.k_scores, plot.eigengap, plot.convergence)
    if plot_function is plot.k_scores:
        selection = fastclust.select_k(X, [1, 2, 3], random_state=0)
        render_plot(generator, plot_function, selection, generator.choose(None, *selection.scores))
        return
    values = generator.wrap_array(np.sort(np.abs(X[:, 0])))
    options = (
        generator.choose_options(n_clusters=[generator.choose_k(len(X))])
        if plot_function is plot.eigengap
        else {}
    )
    render_plot(generator, plot_function, values, **options)
