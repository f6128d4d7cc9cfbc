"""Six methods on five classic data sets, as one figure.

Usage: python examples/compare_methods.py [PICTURE]

Each panel gives the adjusted Rand index (ARI) against the true groups; 1 is a perfect match. The
failures belong to the methods: k-means cuts across the arcs, and single linkage spends its
clusters on the Gaussians' outliers.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

from fastclust import (
    AgglomerativeClustering,
    BisectingKMeans,
    FuzzyCMeans,
    KMeans,
    SpectralClustering,
    plot,
)

METHODS = {
    "k-means": lambda k: KMeans(k, n_init=10, random_state=0),
    "bisecting k-means": lambda k: BisectingKMeans(k, random_state=0),
    "fuzzy c-means": lambda k: FuzzyCMeans(k, m=2, random_state=0),
    "single linkage": lambda k: AgglomerativeClustering(k, linkage="single"),
    "average linkage": lambda k: AgglomerativeClustering(k, linkage="average"),
    "spectral": lambda k: SpectralClustering(k, random_state=0),
}


def generate_datasets():
    rng = np.random.default_rng(0)
    corners, square = np.array([(25, 25), (25, 75), (75, 75), (75, 25)]), np.arange(200) // 50
    yield "squares", corners[square] + rng.uniform(0, 40, (200, 2)), square
    means = np.array([(1, -1), (5.5, -4.5), (1, 4), (6, 4.5), (9, 0)])
    group = np.arange(1000) // 200
    yield "five Gaussians", means[group] + rng.normal(size=(1000, 2)), group
    for name in "two_arcs", "records":
        table = np.loadtxt(Path(__file__).with_name(f"{name}.csv"), delimiter=",", skiprows=1)
        yield name.replace("_", " "), table[:, :-1], table[:, -1]
    yield "iris", *load_iris(return_X_y=True)


def main(picture="compare_methods.png"):
    figure = Figure((12, 9), layout="constrained")
    grid = figure.subplots(5, len(METHODS))
    for row, (name, X, truth) in zip(grid, generate_datasets(), strict=True):
        for ax, (method, make_model) in zip(row, METHODS.items(), strict=True):
            labels = make_model(len(set(truth))).fit_predict(X)
            score = adjusted_rand_score(truth, labels)
            print(f"{name:16}{method:20}{score:.3f}")
            plot.clusters(X, labels, ax=ax).get_legend().remove()
            ax.collections[0].set_sizes([min(24, 160 / len(X) ** 0.5)])
            ax.set(xticks=[], yticks=[], xlabel=f"ARI {score:.2f}", ylabel="")
        row[0].set_ylabel(name, fontsize="large")
    for ax, method in zip(grid[0], METHODS, strict=True):
        ax.set_title(method)
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
