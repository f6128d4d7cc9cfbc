"""The features and the options of one run, bound to the method's adapter."""

import re
from argparse import Namespace
from typing import Any

import numpy as np

from fastclust._methods.adapters.base import Adapter, Clustering
from fastclust._methods.distances import Table, build_space, canonicalize_metric
from fastclust._methods.kmeans.space import METRICS, open_rows
from fastclust._methods.scores import CenterSweeper, SilhouetteSample, sweep_kmeans
from fastclust._registry import COMMANDS
from fastclust._runtime.arrays import Array
from fastclust.cli.errors import CommandError, format_count
from fastclust.cli.table import Features

_GUIDE_SEEDS = 8


class Job:
    def __init__(self, features: Features, arguments: Namespace) -> None:
        self.features, self.arguments, self.X = features, arguments, features.values
        method, command = COMMANDS[arguments.method]
        values = {option.name: getattr(arguments, option.name) for option in command.options}
        options = {name: value for name, value in values.items() if value is not None}
        self.metric = str(canonicalize_metric(options.get("metric") or "euclidean"))
        if self.metric == "precomputed":
            raise CommandError("the command clusters rows; for precomputed distances, use Python")
        if "metric" in options:
            options["metric"] = self.metric
        self.needs_k = not any(o.replaces_k and o.name in options for o in command.options)
        self.adapter: Adapter = method.load_adapter()(self.take_rows(), options, arguments.seed)

    def take_rows(self, rows: Array | slice = slice(None)) -> Any:
        """Return `rows` as a matrix, or as typed columns for Gower's distance."""
        if self.metric != "gower":
            return self.X[rows]
        names = (*self.features.names, *(name for name, _ in self.features.others))
        columns = (*self.X[rows].T, *(cells[rows] for _, cells in self.features.others))
        return Table(names, columns)

    def sample_rows(self, size: int) -> Array:
        """Return the indices of a uniform sample to display, without zero rows under cosine."""
        rows = np.arange(min(size, len(self.X)))
        if size < len(self.X):
            rows = np.sort(self.adapter.make_rng().choice(len(self.X), size, replace=False))
        return rows[self.X[rows].any(axis=1)] if self.metric == "cosine" else rows

    def score_silhouette(self, labels: Array) -> float:
        """Return the mean silhouette of a validated sample, or NaN where it is undefined."""
        rng, weights, spherical = self.adapter.make_rng(), None, self.metric == "cosine"
        if self.metric in METRICS:
            # This does not load a memory map, and leaves out zero rows under cosine.
            sweeper = CenterSweeper(open_rows(self.X, None, spherical), sweep_kmeans, spherical)
            rows, indices, weights = sweeper.draw_rows(_GUIDE_SEEDS, rng)
            space, labels = build_space(rows, self.metric), labels[indices]
        else:
            space = self.adapter.space
        return float(SilhouetteSample(space, labels, rng, weights).score([labels])[0])

    def cluster_rows(self) -> Clustering:
        k, n_rows = self.arguments.k, len(self.X)
        if k != "auto" and k > n_rows:
            raise CommandError(f"-k {k} is more than the {format_count(n_rows, 'row')} to cluster")
        if k == "auto" and n_rows < 3 and self.needs_k:
            raise CommandError(f"k cannot be chosen from {format_count(n_rows, 'row')}: give -k")
        try:
            return self.adapter.cluster(k, getattr(self.arguments, "max_k", None))
        except ValueError as error:
            if re.search(r"\b[Rr]ows? [0-9]", str(error)):
                raise CommandError(f"{error} (Here the first clustered row is row 0.)") from error
            raise
