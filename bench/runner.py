"""Run a benchmark case and compute the speedup."""

import pickle
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fastclust.bench.case import FASTCLUST, BenchmarkCase
from fastclust.bench.datasets import MissingDataError
from fastclust.bench.timing import Timing, format_install_command, time_implementation

MAX_SCORE_RATIO = 1.5
"""A peer whose quality score exceeds this multiple of the best peer's is excluded."""


@dataclass(frozen=True)
class CaseResult:
    """A case's timings and, if fastclust and a peer finished, the speedup over `fastest_peer`."""

    family: str
    case: str
    target_speedup: float
    quality_name: str
    timings: Sequence[Timing] = ()
    fastest_peer: str | None = None
    speedup: float | None = None
    is_quality_met: bool | None = None
    note: str = ""

    def get_timing(self, implementation: str | None) -> Timing | None:
        """Return the timing of `implementation`, if it ran."""
        return next(
            (timing for timing in self.timings if timing.implementation == implementation), None
        )


def run_case(
    family: str,
    case: BenchmarkCase,
    implementations: Sequence[str],
    timeout: float,
    timeout_factor: float,
) -> CaseResult:
    """Time `implementations` in order. A peer gets `timeout_factor` times the best peer's time."""
    timings: list[Timing] = []
    with tempfile.TemporaryDirectory() as directory:
        data = Path(directory, "data.pickle")
        try:
            with data.open("wb") as file:
                pickle.dump(case.data(), file, protocol=5)
        except (MissingDataError, ModuleNotFoundError) as error:
            hint = (
                format_install_command(error) if isinstance(error, ModuleNotFoundError) else error
            )
            note = f"missing data: {hint}"
            return CaseResult(family, case.name, case.target_speedup, case.quality.name, note=note)
        for implementation in implementations:
            call_timeout = timeout
            fastest_peer = _find_fastest_peer(case, timings)
            if (
                fastest_peer
                and fastest_peer.seconds
                and implementation not in (FASTCLUST, case.reference)
            ):
                call_timeout = min(timeout, max(1.0, timeout_factor * fastest_peer.seconds))
            timings.append(time_implementation(family, case, implementation, data, call_timeout))
    return compare_timings(family, case, timings)


def compare_timings(family: str, case: BenchmarkCase, timings: Sequence[Timing]) -> CaseResult:
    """Compare fastclust's time with the fastest peer's, and its quality with the reference's."""
    finished = {timing.implementation: timing for timing in timings if timing.seconds is not None}
    fastest_peer = _find_fastest_peer(
        case, [timing for timing in timings if timing.implementation != FASTCLUST]
    )
    own = finished.get(FASTCLUST)
    speedup = is_quality_met = None
    if own and own.seconds and fastest_peer and fastest_peer.seconds:
        speedup = fastest_peer.seconds / own.seconds
        reference = finished.get(case.reference or fastest_peer.implementation, fastest_peer)
        if own.quality is not None and reference.quality is not None:
            is_quality_met = case.quality.is_acceptable(own.quality, reference.quality)
    name = fastest_peer.implementation if fastest_peer else None
    return CaseResult(
        family,
        case.name,
        case.target_speedup,
        case.quality.name,
        timings,
        name,
        speedup,
        is_quality_met,
    )


def _find_fastest_peer(case: BenchmarkCase, timings: Sequence[Timing]) -> Timing | None:
    """Return the fastest peer within `MAX_SCORE_RATIO` of the reference's or the best score."""
    scores = {timing: timing.quality for timing in timings if timing.quality is not None}
    references = [scores[timing] for timing in scores if timing.implementation == case.reference]
    best = min(references or scores.values(), default=0.0)
    valid = [
        timing
        for timing, score in scores.items()
        if timing.implementation != FASTCLUST
        and (case.quality.equal or score - best <= (MAX_SCORE_RATIO - 1) * abs(best) + 1e-12)
    ]
    return min(valid, key=lambda timing: timing.seconds or 0.0, default=None)
