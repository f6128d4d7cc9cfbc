"""The picture behind `--plot`: the clusters, and beside them what the method has to show."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from matplotlib.figure import Figure

from fastclust import plot
from fastclust._methods.adapters.base import Clustering
from fastclust.cli.job import Job
from fastclust.cli.summary import compute_centers

_PANEL_INCHES = 6.4, 4.8
_SILHOUETTE_ROWS = 4000


def draw_picture(job: Job, result: Clustering, name: str, file: IO[bytes]) -> None:
    panels = [_make_points_panel(job, result), *_make_diagnostic_panels(job, result)]
    shape = (2, 2) if len(panels) == 4 else (1, len(panels))
    width, height = _PANEL_INCHES
    figure = Figure((width * shape[1], height * shape[0]), layout="constrained")
    for panel, ax in zip(panels, figure.subplots(*shape, squeeze=False).flat, strict=True):
        panel(ax=ax)
    source = "standard input" if job.arguments.file == "-" else Path(job.arguments.file).name
    title = f"{source}: {job.arguments.method}, k = {result.n_clusters}"
    figure.suptitle(title, parse_math=False, usetex=False)
    figure.savefig(file, format=Path(name).suffix[1:].lower(), dpi=130)


def _make_points_panel(job: Job, result: Clustering) -> Callable[..., object]:
    if job.metric == "gower":
        return partial(plot.clusters, job.take_rows(), result.labels, metric="gower")
    X, centers, names = job.X, compute_centers(job, result), job.features.names
    if job.arguments.scale and X.shape[1] <= 2:  # the axes are columns, so show their own units
        X, centers = job.features.undo_scaling(X), job.features.undo_scaling(centers)
    options: Any = {"centers": centers if np.isfinite(centers).all() else None}
    options["feature_names"] = names
    if result.membership is not None:
        return partial(plot.memberships, X, result.membership, **options)
    return partial(plot.clusters, X, result.labels, **options)


def _make_diagnostic_panels(job: Job, result: Clustering) -> list[Callable[..., object]]:
    panels: list[Callable[..., object]] = []
    if result.tree is not None and len(result.tree):
        panels.append(_make_dendrogram_panel(job, result))
    if result.eigenvalues is not None and len(result.eigenvalues) > result.n_clusters:
        panels.append(partial(plot.eigengap, result.eigenvalues, result.n_clusters))
    rows = job.sample_rows(_SILHOUETTE_ROWS)
    rows = rows[result.labels[rows] >= 0]
    if 1 < len(np.unique(labels := result.labels[rows])) < len(labels):
        panels.append(partial(plot.silhouettes, job.take_rows(rows), labels, metric=job.metric))
    if result.choice is not None:
        panels.append(partial(plot.k_scores, result.choice))
        if len(panels) == 3 and result.history is not None:
            panels.append(partial(plot.convergence, result.history))
    return panels


def _make_dendrogram_panel(job: Job, result: Clustering) -> Callable[..., object]:
    if result.centers is not None:
        tree = SimpleNamespace(linkage_matrix_=result.tree, objective_history_=result.history)
        return partial(plot.dendrogram, tree)
    kept = job.features.kept
    numbers = 1 + (np.arange(len(job.X)) if kept is None else np.flatnonzero(kept))
    if (height := job.adapter.options.get("threshold")) is not None:
        return partial(plot.dendrogram, result.tree, distance_threshold=height, leaf_names=numbers)
    return partial(plot.dendrogram, result.tree, n_clusters=result.n_clusters, leaf_names=numbers)
