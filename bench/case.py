"""The definition of a benchmark case, and the discovery of cases."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fastclust.bench import cases

FASTCLUST = "fastclust"

Call = Callable[[], Any]
"""The complete public call that is timed. It returns what `Quality.measure` reads."""

Implementation = Callable[..., Call]
"""``implementation(data, **options)`` imports its library and returns the call to time."""

Suite = Literal["quick", "full", "untuned", "sweep"]


@dataclass(frozen=True)
class Quality:
    """A score that the benchmark computes from the data and a call's result.

    Lower is better, and fastclust's may exceed the peer's by the fraction `margin`. With `equal`,
    the score is a checksum of the unique correct result, and may differ either way by `margin`.
    """

    name: str
    measure: Callable[[Any, Any], float]
    margin: float
    equal: bool = False

    def is_acceptable(self, score: float, reference: float) -> bool:
        """Return True if `score` is within `margin` of `reference`, or better."""
        excess = abs(score - reference) if self.equal else score - reference
        return excess <= self.margin * abs(reference) + 1e-12


@dataclass(frozen=True)
class BenchmarkCase:
    """One task, run by fastclust and by each peer.

    Attributes
    ----------
    name : str
        The call, the data and the main options; unique in its family.
    data : callable
        Makes the input, once and untimed. The input must pickle; a tuple holds several.
    ours, peers : Implementation, and a mapping from names to implementations
        Put the likely fastest peer first: much slower ones time out.
    quality : Quality
        How results are compared.
    options : mapping
        Keyword arguments for every implementation.
    target_speedup : float
        The required ratio of the fastest peer's time to fastclust's.
    suite : {"quick", "full", "untuned", "sweep"}
        Quick cases need only pip-installable data, and a few seconds.
    seeds : int
        If not 0, implementations also get ``seed=``; time and quality are means over the seeds.
    reference : str, optional
        The peer whose quality fastclust must match. By default, the fastest.
    """

    name: str
    data: Callable[[], Any]
    ours: Implementation
    peers: Mapping[str, Implementation]
    quality: Quality
    options: Mapping[str, Any] = field(default_factory=dict)
    target_speedup: float = 2
    suite: Suite = "full"
    seeds: int = 0
    reference: str | None = None


def list_families() -> list[str]:
    """Return the names of the modules in ``cases/``."""
    modules = pkgutil.iter_modules(cases.__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def load_cases(family: str) -> list[BenchmarkCase]:
    """Return the cases of `family`."""
    return list(importlib.import_module(f"{cases.__name__}.{family}").CASES)
