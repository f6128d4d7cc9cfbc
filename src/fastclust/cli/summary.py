"""What the command says about its result, as a JSON object and as text."""

import math
from collections import Counter
from typing import Any

import numpy as np

from fastclust._methods.adapters.base import Clustering
from fastclust._methods.constant_columns import find_constant_columns
from fastclust._runtime.arrays import Array
from fastclust.cli.errors import format_count, format_list, quote_text, replace_control_characters
from fastclust.cli.job import Job

Summary = dict[str, Any]

_SAMPLE_ROWS = 4000
_WEAK_SILHOUETTE = 0.25  # Kaufman and Rousseeuw's "no substantial structure"
_DOMINANT_FRACTION, _DOMINANT_RATIO = 0.9, 10
_SHOWN_CLUSTERS, _LINE_WIDTH, _CELL_WIDTH = 30, 100, 20


def build_summary(job: Job, result: Clustering, n_rows: int) -> Summary:
    features, choice = job.features, result.choice
    sizes = np.bincount(result.labels[result.labels >= 0], minlength=result.n_clusters)
    silhouette = _convert_to_json(job.score_silhouette(result.labels))
    names = features.names + [name for name, _ in features.others]
    summary = {
        "method": job.arguments.method,
        "rows": n_rows,
        "unlabelled_rows": n_rows - int(sizes.sum()),
        "k": int(result.n_clusters),
        "k_chosen": result.chosen_by,
        "columns": names,
        "left_out": [{"column": name, "reason": reason} for name, reason in features.left_out],
        "scaled": job.arguments.scale,
        "metric": job.metric,
        "sizes": sizes.tolist(),
        "centers": _list_centers(job, result),
        "scores": {"silhouette": silhouette}
        | {name: _convert_to_json(value) for name, value in result.scores},
        "converged": result.converged,
        "iterations": result.n_iter,
        "notes": list(features.notes),
        "warnings": _collect_warnings(job, result, sizes, silhouette),
    }
    if choice is not None:
        scores = {name: list(map(_convert_to_json, row)) for name, row in choice.scores.items()}
        summary["k_scores"] = {"k": list(map(int, choice.ks))} | scores
    return summary


def _convert_to_json(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def compute_centers(job: Job, result: Clustering) -> Array:
    """Return the method's centers, or else each cluster's mean, in the clustered units."""
    if result.medoids is not None:
        return job.X[result.medoids]
    if result.centers is not None:
        return result.centers
    centers = np.empty((result.n_clusters, job.X.shape[1]))
    for index, values in enumerate(job.X.T):
        known = ~np.isnan(values) & (result.labels >= 0)
        labels = result.labels[known]
        counts = np.bincount(labels, minlength=len(centers))
        sums = np.bincount(labels, values[known], len(centers))
        centers[:, index] = sums / np.where(counts, counts, np.nan)
    return centers


def _list_centers(job: Job, result: Clustering) -> list[list[Any]]:
    numbers = job.features.undo_scaling(compute_centers(job, result))
    centers: list[list[Any]] = [list(map(_convert_to_json, center)) for center in numbers.tolist()]
    for _, cells in job.features.others:
        rows = slice(None) if result.medoids is None else result.medoids
        texts = [None if cell is None else str(cell) for cell in cells[rows].tolist()]
        pairs = Counter(zip(result.labels[rows].tolist(), texts, strict=True))
        commonest = {label: text for (label, text), _ in reversed(pairs.most_common()) if text}
        for label, center in enumerate(centers):
            center.append(commonest.get(label))
    return centers


def _collect_warnings(job: Job, result: Clustering, sizes: Array, silhouette: Any) -> list[str]:
    warnings = [result.warning] if result.warning else []
    if result.converged is False:
        advice = "; raise --max-iter" if hasattr(job.arguments, "max_iter") else ""
        warnings.append(f"the method stopped before it converged{advice}")
    if (n_used := np.count_nonzero(sizes)) < len(sizes):
        warnings.append(f"only {n_used} of the {len(sizes)} clusters have rows")
    if result.choice is not None and result.choice.best_k == max(result.choice.ks) > 3:
        cause = "the data has more clusters (raise --max-k) or no clear ones (give -k)"
        warnings.append(f"the best k is the largest one tried: {cause}")
    elif result.choice is not None and (silhouette or 0) < _WEAK_SILHOUETTE:
        warnings.append("no k gives clear clusters, so others may serve as well (give -k)")
    return warnings + _check_column_scales(job)


def _check_column_scales(job: Job) -> list[str]:
    """Warn of columns that hold nearly all the variance, and far more than some other column."""
    ignores_scale = job.metric in ("gower", "seuclidean", "mahalanobis", "canberra", "hamming")
    has_own_norm = getattr(job.arguments, "norm", None) not in (None, "euclidean")
    if job.arguments.scale or ignores_scale or has_own_norm:
        return []
    sample = job.X[job.sample_rows(_SAMPLE_ROWS)]
    values = sample.astype(np.float64)
    variances = (values / (np.abs(values).max() or 1)).var(axis=0)
    varying = variances[~find_constant_columns(sample)]
    if len(varying) < 2 or varying.max() <= _DOMINANT_RATIO**2 * varying.min():
        return []
    order = np.argsort(-variances)
    fractions = np.cumsum(variances[order]) / variances.sum()
    count = int(np.searchsorted(fractions, _DOMINANT_FRACTION)) + 1
    if count > 2 or count == len(varying):
        return []
    names = " and ".join(quote_text(job.features.names[index]) for index in order[:count])
    effect = f"drowns the other columns ({fractions[count - 1]:.0%} of the variance)"
    return [f"the scale of {names} {effect}; --scale weighs them equally"]


def format_summary(summary: Summary) -> str:
    rows = format_count(summary["rows"], "row")
    rows += f", {summary['unlabelled_rows']:,} unlabeled" if summary["unlabelled_rows"] else ""
    by_reason: dict[str, list[str]] = {}
    for entry in summary["left_out"]:
        by_reason.setdefault(entry["reason"], []).append(entry["column"])
    left_out = [f"{format_list(names)} ({reason})" for reason, names in by_reason.items()]
    scores = [
        f"{name.replace('_', ' ')} {_format_number(value, 3 if name == 'silhouette' else 6)}"
        for name, value in summary["scores"].items()
        if value is not None
    ]
    converged = {True: "yes", False: "no", None: ""}[summary["converged"]]
    if summary["iterations"]:
        converged += f", after {format_count(summary['iterations'], 'iteration')}"
    facts = [
        ("method", f"{summary['method']} on {rows}"),
        ("k", f"{summary['k']} ({summary['k_chosen']})"),
        ("columns", format_list(summary["columns"]) + (" (scaled)" if summary["scaled"] else "")),
        ("left out", "; ".join(left_out)),
        ("quality", ", ".join(scores)),
        ("converged", converged),
    ]
    remarks = [("note", note) for note in summary["notes"]]
    remarks += [("warning", warning) for warning in summary["warnings"]]
    remarks += [("wrote", summary.get(key)) for key in ("output", "plot")]
    parts = [_align_fields(facts), _format_table(summary), _align_fields(remarks)]
    return "\n\n".join("\n".join(map(replace_control_characters, part)) for part in parts if part)


def _align_fields(facts: list[tuple[str, Any]]) -> list[str]:
    return [f"{name:<11}{text}" for name, text in facts if text]


def _format_number(value: float, digits: int = 6) -> str:
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _format_cell(value: Any) -> str:
    text = "-" if value is None else value if isinstance(value, str) else _format_number(value, 5)
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 3] + "..."


def _format_table(summary: Summary) -> list[str]:
    """Format the sizes and centers, truncated to fit a screen."""
    rows = [["cluster", "size", *map(_format_cell, summary["columns"])]]
    for label, center in enumerate(summary["centers"][:_SHOWN_CLUSTERS]):
        rows.append([str(label), f"{summary['sizes'][label]:,}", *map(_format_cell, center)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths = widths[: np.searchsorted(np.cumsum(np.add(widths, 2)), _LINE_WIDTH + 2, "right")]
    lines = ["  ".join(map(str.rjust, row, widths, strict=False)) for row in rows]
    hidden = {"cluster": summary["k"] - len(rows) + 1, "column": len(rows[0]) - len(widths)}
    if more := [format_count(count, f"more {noun}") for noun, count in hidden.items() if count]:
        lines.append(f"({' and '.join(more)}: --json gives all)")
    return lines
