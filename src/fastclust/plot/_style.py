"""Shared by all plots: colors, axes, and row sampling."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastclust._runtime.arrays import Array

# Okabe and Ito's colors, then some of Paul Tol's: both sets are made for color-blind readers.
COLORS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
    *("#332288", "#DDCC77", "#882255", "#999933"),
)
GRAY, FOREGROUND = "#999999", "#222222"
_MIN_ROWS_PER_CLUSTER = 50


def get_color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def prepare_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    """Label and return `ax`, or the axes of a new figure. A `$` in a label is literal text."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set_xlabel(xlabel, parse_math=False, usetex=False)
    ax.set_ylabel(ylabel, parse_math=False, usetex=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def truncate_text(text: object, max_length: int = 50) -> str:
    text = " ".join(str(text).split())
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def encode_labels(labels: Any, n_rows: int) -> tuple[Array, Array]:
    """Return the distinct `labels`, and each row's index among them."""
    labels = np.asarray(labels)
    if labels.shape != (n_rows,):
        raise ValueError(f"labels has shape {labels.shape}, but X has {n_rows} rows.")
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < n_rows:
        is_present = np.bincount(labels.astype(np.intp, copy=False)) > 0  # avoids a sort
        return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[labels]
    return np.unique(labels, return_inverse=True)


def get_colors(names: Array) -> list[str]:
    """Return a color per label in `names`: fixed for an integer, and gray if it is negative."""
    indices = names if names.dtype.kind in "iu" else range(len(names))
    return [GRAY if index < 0 else get_color(index) for index in indices]


def sample_rows(codes: Array, max_rows: int) -> Array:
    """Return a deterministic sample of about `max_rows` rows that oversamples small clusters."""
    if len(codes) <= max_rows:
        return np.arange(len(codes))
    sizes = np.bincount(codes)
    min_rows = min(_MIN_ROWS_PER_CLUSTER, max_rows / len(sizes))
    probabilities = np.maximum(max_rows / len(codes), min_rows / np.maximum(sizes, 1)).astype(
        np.float32
    )
    return np.flatnonzero(
        np.random.default_rng(0).random(len(codes), np.float32) < probabilities[codes]
    )


def annotate_sample_size(ax: Axes, n_shown: int, n_rows: int) -> None:
    if n_shown < n_rows:
        ax.set_title(f"{n_shown:,} of {n_rows:,} rows", loc="right", fontsize="small", color="0.4")


def draw_reference_line(ax: Axes, position: float, text: str, *, horizontal: bool = False) -> None:
    """Draw a dashed line at `position`, with the legend `text` above the axes."""
    draw_line = ax.axhline if horizontal else ax.axvline
    line = draw_line(position, color=FOREGROUND, linestyle="--", linewidth=1)
    ax.legend([line], [text], loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderpad=0)
