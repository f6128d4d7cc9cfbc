import numpy as np
import pytest
from scipy.cluster import hierarchy as scipy_hierarchy

from classic import make_column
from fastclust import hierarchy
from oracles.trees import make_chain_tree

OPTIONS = [
    {},
    {"color_threshold": 0},
    {"color_threshold": 0.6, "above_threshold_color": "k"},
    {"count_sort": True},
    {"count_sort": "descending"},
    {"distance_sort": "ascending"},
    {"distance_sort": "descending"},
    {"truncate_mode": "lastp", "p": 12},
    {"truncate_mode": "lastp", "p": 1},
    {"truncate_mode": "lastp", "p": 0},
    {"truncate_mode": "level", "p": 2, "show_leaf_counts": False},
    {"labels": [f"row {i}" for i in range(60)]},
    {"leaf_label_func": hex, "link_color_func": lambda node: f"C{node % 3}"},
]


def make_linkage(method="average"):
    return scipy_hierarchy.linkage(np.random.default_rng(0).normal(size=(60, 2)), method)


@pytest.fixture
def axes():
    return pytest.importorskip("matplotlib.figure").Figure().subplots(2)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("method", ["single", "ward", "centroid"])
def test_the_result_matches_scipy(method, options):
    expected = scipy_hierarchy.dendrogram(make_linkage(method), no_plot=True, **options)
    assert hierarchy.dendrogram(make_linkage(method), no_plot=True, **options) == expected


@pytest.mark.parametrize("orientation", ["top", "bottom", "left", "right"])
def test_the_plot_matches_scipy(axes, orientation):
    def get_plot_contents(module, ax):
        module.dendrogram(make_linkage(), 25, "lastp", orientation=orientation, ax=ax)
        texts = ax.get_xticklabels() + ax.get_yticklabels()
        return (
            np.round(ax.axis(), 9).tolist(),
            [(np.array(c.get_segments()).tolist(), c.get_color().tolist()) for c in ax.collections],
            [(t.get_text(), t.get_size(), t.get_rotation(), t.get_position()) for t in texts],
        )

    assert get_plot_contents(hierarchy, axes[0]) == get_plot_contents(scipy_hierarchy, axes[1])


def test_contracted_merges_are_marked_where_scipy_marks_them(axes):
    for module, ax in zip((hierarchy, scipy_hierarchy), axes, strict=True):
        module.dendrogram(make_linkage(), 5, "lastp", show_contracted=True, ax=ax)
    marks = sorted(map(tuple, axes[0].collections[-1].get_offsets()))
    assert marks == sorted(patch.center for patch in axes[1].patches)


def test_labels_are_not_parsed_as_math(axes):
    hierarchy.dendrogram(make_chain_tree(2), labels=["$5 to $^", r"$\nonsense$"], ax=axes[0])
    axes[0].figure.draw_without_rendering()
    assert [text.get_text() for text in axes[0].get_xticklabels()] == ["$5 to $^", r"$\nonsense$"]


def test_series_labels_are_indexed_by_position():
    labels = pytest.importorskip("pandas").Series(["a", "b", "c"], index=[2, 1, 0])
    assert hierarchy.dendrogram(make_chain_tree(3), labels=labels, no_plot=True)["ivl"] == [
        "c",
        "a",
        "b",
    ]


def test_a_deep_tree_needs_no_recursion():
    Z = hierarchy.linkage(make_column(*np.arange(1500) ** 2))
    assert sorted(hierarchy.dendrogram(Z, no_plot=True)["leaves"]) == list(range(1500))
    assert sorted(np.bincount(hierarchy.fcluster(Z, 2, "maxclust"))[1:]) == [1, 1499]


def test_the_first_merge_is_truncated_like_any_other():
    assert hierarchy.dendrogram(make_chain_tree(4), 1, "level", no_plot=True)["ivl"] == [
        "3",
        "2",
        "(2)",
    ]


def test_get_leaves_false_omits_the_leaves():
    assert (
        hierarchy.dendrogram(make_chain_tree(4), get_leaves=False, no_plot=True)["leaves"] is None
    )


def test_the_palette_is_cycled_and_restored():
    hierarchy.set_link_color_palette(["r", "g"])
    try:
        colors = hierarchy.dendrogram(make_linkage(), color_threshold=0.5, no_plot=True)[
            "color_list"
        ]
    finally:
        hierarchy.set_link_color_palette(None)
    assert set(colors) == {"r", "g", "C0"}
    assert "C1" in hierarchy.dendrogram(make_linkage(), no_plot=True)["color_list"]


@pytest.mark.parametrize("name", ["orientation", "truncate_mode", "count_sort", "labels"])
def test_invalid_options_are_named_in_the_error(name):
    with pytest.raises(ValueError, match=name):
        hierarchy.dendrogram(make_linkage(), no_plot=True, **{name: "up"})


def test_infinite_p_truncates_nothing_and_nan_is_rejected():
    Z = [[0, 1, 1.0, 2], [2, 3, 2.0, 3]]
    for p in -np.inf, np.inf:
        assert hierarchy.dendrogram(Z, p, "lastp", no_plot=True)["leaves"] == [2, 0, 1]
    with pytest.raises(ValueError, match="p must be a number, not NaN"):
        hierarchy.dendrogram(Z, np.nan, no_plot=True)
