"""Benchmark results as text, Markdown, JSON and a chart."""

import json
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastclust.bench.case import FASTCLUST
from fastclust.bench.runner import CaseResult
from fastclust.bench.timing import Timing

COLUMNS = (
    "benchmark",
    "fastclust",
    "fastest peer",
    "peer time",
    "speedup",
    "target",
    "extra memory, fastclust / peer",
    "quality, fastclust / peer",
    "status",
)
# The fields whose key in the JSON format differs from their name.
_JSON_KEYS = {
    "case": "race",
    "implementation": "contender",
    "target_speedup": "goal",
    "speedup": "lead",
    "fastest_peer": "rival",
    "is_quality_met": "as_good",
}


def describe_machine() -> str:
    """Return the processor model, the core count and the Python version."""
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    processor = models[0] if models else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, Python {platform.python_version()}"


def format_text(result: CaseResult) -> str:
    """Format one result with a line for each implementation."""
    lines = [f"{result.family}: {result.case}"]
    for timing in result.timings:
        measurements = timing.note or (
            f"{_format_duration(timing.seconds):>9} {_format_size(timing.extra_bytes):>9}"
            f"   {result.quality_name} {timing.quality:.7g}"
        )
        lines.append(f"  {timing.implementation:<34}{measurements}")
    if result.speedup is not None:
        speedup = f"speedup {result.speedup:.3g} over {result.fastest_peer}"
        lines.append(f"  {speedup}, target {result.target_speedup:g}: {get_status(result)}")
    elif result.note:
        lines.append(f"  {result.note}")
    return "\n".join(lines)


def format_markdown(results: Sequence[CaseResult]) -> str:
    """Format a table with a row for each result."""
    rows = [COLUMNS, ("---",) * len(COLUMNS), *map(_format_row, results)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def format_json(results: Sequence[CaseResult]) -> str:
    """Format every measurement of every implementation."""

    def rename_keys(items: list[tuple[str, Any]]) -> dict[str, Any]:
        return {_JSON_KEYS.get(name, name): value for name, value in items}

    cases = [asdict(result, dict_factory=rename_keys) for result in results]
    return json.dumps({"machine": describe_machine(), "races": cases}, indent=1) + "\n"


def draw_chart(results: Sequence[CaseResult], path: Path) -> None:
    """Draw each speedup as a bar from 1, with its target as a tick."""
    from matplotlib.figure import Figure

    ranked = [result for result in results if result.speedup is not None]
    speedups = [result.speedup or 0.0 for result in ranked]
    positions = range(len(ranked))
    figure = Figure(figsize=(10, 1 + 0.24 * len(ranked)), layout="constrained")
    ax = figure.subplots()
    colors = ["tab:blue" if get_status(result) == "met" else "tab:orange" for result in ranked]
    bars = ax.barh(positions, [speedup - 1 for speedup in speedups], left=1, color=colors)
    ax.bar_label(bars, [f"{speedup:.3g}" for speedup in speedups], padding=3, fontsize=8)
    ax.scatter([result.target_speedup for result in ranked], positions, marker="|", color="black")
    ax.set_yticks(positions, [result.case for result in ranked], fontsize=8)
    ax.set(xscale="log", ylim=(len(ranked), -1))
    ax.set_xlabel("speedup over the fastest peer (tick: target; orange: not met)")
    ax.xaxis.set_major_formatter("{x:g}")
    figure.savefig(path)


def get_status(result: CaseResult) -> str:
    """Return whether the target was met at equal quality, or why there is no speedup."""
    if result.speedup is None:
        own = result.get_timing(FASTCLUST)
        return result.note or (own.note if own else "") or "not compared"
    if not result.is_quality_met:
        return "worse result"
    return "met" if result.speedup >= result.target_speedup else "below target"


def _format_row(result: CaseResult) -> tuple[str, ...]:
    own = result.get_timing(FASTCLUST) or Timing(FASTCLUST)
    fastest_peer = result.get_timing(result.fastest_peer) or Timing("-")
    qualities = ("-" if t.quality is None else f"{t.quality:.6g}" for t in (own, fastest_peer))
    return (
        result.case,
        _format_duration(own.seconds),
        fastest_peer.implementation,
        _format_duration(fastest_peer.seconds),
        "-" if result.speedup is None else f"{result.speedup:.3g}",
        f"{result.target_speedup:g}",
        f"{_format_size(own.extra_bytes)} / {_format_size(fastest_peer.extra_bytes)}",
        f"{result.quality_name} {' / '.join(qualities)}",
        get_status(result),
    )


def _format_duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def _format_size(n_bytes: int | None) -> str:
    return "-" if n_bytes is None else f"{n_bytes / 1e6:,.0f} MB"
