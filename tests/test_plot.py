"""The plots show the correct values, and user-supplied text is not parsed as math."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import silhouette_score

import fastclust
from fastclust import AgglomerativeClustering, hierarchy, plot


@pytest.fixture
def ax():
    """Yield axes, then assert that they are labeled and can be rendered."""
    axes = Figure().subplots()
    yield axes
    assert axes.get_xlabel()
    assert axes.get_ylabel()
    axes.figure.savefig(io.BytesIO(), dpi=30)


def get_points(ax, layer=0):
    return np.asarray(ax.collections[layer].get_offsets())


def get_colors(ax, layer=0):
    return [to_hex(color) for color in ax.collections[layer].get_facecolors()]


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_two_columns_are_not_projected(ax, two_arcs):
    X, arc = two_arcs
    names, labels = [r"$\bad$", "a_b^"], np.array([r"$\no$", "_b"])[arc]
    assert plot.clusters(pd.DataFrame(X, columns=names), labels, X[:2], ax=ax) is ax
    np.testing.assert_array_equal(get_points(ax), X)
    np.testing.assert_array_equal(get_points(ax, 1), X[:2])
    assert [ax.get_xlabel(), ax.get_ylabel(), *get_legend_texts(ax)] == [*names, r"$\no$", "_b"]
    assert len(set(zip(get_colors(ax), arc, strict=True))) == len(set(get_colors(ax))) == 2


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_rows_and_centers_share_the_pca_projection(ax, container):
    X = np.random.default_rng(0).normal(size=(200, 30)) * 0.7 ** np.arange(30) + 5
    plot.clusters(container(X), np.arange(200) % 3, X[:3], ax=ax)
    pca = PCA(2).fit(X)
    np.testing.assert_allclose(abs(get_points(ax)), abs(pca.transform(X)), atol=1e-6)
    np.testing.assert_allclose(get_points(ax, 1), get_points(ax)[:3])
    assert f"{pca.explained_variance_ratio_[0]:.0%}" in ax.get_xlabel()


@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (1, 4), (5, 4)])
def test_degenerate_rows(ax, shape):
    plot.clusters(np.ones(shape), np.zeros(shape[0], int), np.ones((1, shape[1])), ax=ax)
    assert np.isfinite(get_points(ax)).sum() == 2 * shape[0]


def test_a_sample_keeps_small_clusters(ax):
    X, labels = np.random.default_rng(0).random((200_000, 2)), np.zeros(200_000, int)
    labels[:3] = 1
    plot.clusters(X, labels, max_points=1000, ax=ax)
    assert 900 < len(get_points(ax)) < 1100
    np.testing.assert_array_equal(get_points(ax)[:3], X[:3])
    assert "of 200,000 rows" in ax.get_title("right")


def test_distances_are_embedded_in_two_dimensions(ax, two_arcs):
    X, arc = two_arcs
    plot.clusters(squareform(pdist(X)), arc, metric="precomputed", ax=ax)
    np.testing.assert_allclose(pdist(get_points(ax)), pdist(X), atol=1e-9)


def test_ambiguous_memberships_are_less_saturated(ax):
    plot.memberships([[0, 0], [1, 1], [2, 2]], [[1, 0], [0.8, 0.2], [0.5, 0.5]], ax=ax)
    red = ax.collections[0].get_facecolors()[:, 0]
    np.testing.assert_allclose(red, [0, 0.4 * 0.88, 0.88], atol=1e-9)


def test_dendrogram_is_cut_and_colored_like_the_clusters(ax, records):
    model = fastclust.AgglomerativeClustering(4).fit(records[0])
    plot.dendrogram(model, leaf_names=[rf"$\q{row}$" for row in range(25)], ax=ax)
    heights = model.linkage_matrix_[:, 2]
    assert heights[-4] < ax.lines[0].get_ydata()[0] < heights[-3]
    order = [int(text.get_text()[3:-1]) for text in ax.get_xticklabels()]
    scatter = plot.clusters(records[0], model.labels_, ax=Figure().subplots())
    assert get_colors(ax, 1) == [get_colors(scatter)[row] for row in order]


def test_a_deep_tree_is_truncated(ax):
    Z = hierarchy.linkage(np.arange(3000.0)[:, None] ** 2)
    plot.dendrogram(Z, distance_threshold=5994, max_leaves=10, ax=ax)
    texts = [text.get_text() for text in ax.get_xticklabels()]
    assert (len(texts), "(2,991)" in texts, get_legend_texts(ax)) == (
        10,
        True,
        ["cut into 3 clusters"],
    )


def test_bisecting_tree_has_clusters_for_leaves(ax, records):
    plot.dendrogram(fastclust.BisectingKMeans(4, random_state=0).fit(records[0]), ax=ax)
    assert (ax.get_xlabel(), len(set(get_colors(ax, 1)))) == ("cluster", 4)


def test_k_scores(ax, records):
    result = fastclust.select_k(records[0], range(2, 7), random_state=0)
    plot.k_scores(result, "silhouette", ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.scores["silhouette"])
    assert get_legend_texts(ax) == [f"chosen: k = {result.best_k}"]


def test_silhouettes(ax, records):
    plot.silhouettes(*records, ax=ax)
    assert ax.lines[0].get_xdata()[0] == pytest.approx(silhouette_score(*records))
    assert [text.get_text() for text in ax.get_yticklabels()] == ["1", "2", "3", "4"]


def test_eigengap(ax, two_arcs):
    model = fastclust.SpectralClustering(2, n_components=5, random_state=0).fit(two_arcs[0])
    plot.eigengap(model, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), model.eigenvalues_)
    assert ax.lines[1].get_xdata()[0] == 2.5


def test_convergence(ax, two_arcs):
    model = fastclust.KMeans(5, random_state=0).fit(two_arcs[0])
    plot.convergence(model, ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), model.objective_history_)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.clusters([[0, 1], [1, 2]], [0]), "labels"),
        (lambda: plot.clusters([[0, 1]], [0], [[1, 2, 3]]), "centers"),
        (lambda: plot.clusters([[0, 1]], [0], feature_names=["a"]), "feature_names"),
        (lambda: plot.clusters([[0, np.nan]], [0]), "NaN"),
        (lambda: plot.memberships([[0], [1], [2]], np.ones((2, 3))), "membership"),
        (lambda: plot.dendrogram([[0, 5, 1, 2], [1, 2, 1, 3]]), "tree"),
        (lambda: plot.convergence(fastclust.KMeans()), "fitted"),
        (lambda: plot.convergence([2, np.nan]), r"history\[1\] is nan"),
        (lambda: plot.dendrogram([[0, 1, np.inf, 2]]), "tree"),
        (lambda: fastclust.hierarchy.dendrogram([[0, 1, np.inf, 2]]), "row 0 is infinitely"),
    ],
)
def test_invalid_input_is_named_in_the_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def count_crossed_branches(ax):
    """Return how many vertical segments the cut line crosses, or None if there is no line."""
    if not ax.lines:
        return None
    height = ax.lines[0].get_ydata()[0]
    ends = np.array(ax.collections[0].get_segments())[:, :, 1].reshape(-1, 2)
    return np.count_nonzero((ends.min(axis=1) < height) & (height <= ends.max(axis=1)))


@pytest.mark.parametrize("kind", ["graph", "centroid", "ties", "monotone"])
def test_the_cut_line_crosses_as_many_branches_as_there_are_clusters(kind, ax):
    X = np.random.default_rng(0).normal(size=(36, 6))
    Z = {
        "graph": AgglomerativeClustering(connectivity=grid_to_graph(6, 6)).fit(X).linkage_matrix_,
        "centroid": hierarchy.linkage(X, "centroid"),
        "ties": hierarchy.linkage(X.round(), "complete", "chebyshev"),
        "monotone": hierarchy.linkage(X, "ward"),
    }[kind]
    for k in 2, 3, 5, 8, 13:
        ax.clear()
        count = count_crossed_branches(plot.dendrogram(Z, n_clusters=k, max_leaves=10, ax=ax))
        assert count == k if kind == "monotone" and k <= 10 else count in (k, None)
