"""Fuzzy c-means, and validity indices of a fuzzy partition."""

from fastclust._methods.fuzzy.fit import FuzzyResult, choose_fuzzifier, fit_fuzzy
from fastclust._methods.fuzzy.indices import (
    partition_coefficient,
    partition_entropy,
    xie_beni_score,
)

__all__ = [
    "FuzzyResult",
    "choose_fuzzifier",
    "fit_fuzzy",
    "partition_coefficient",
    "partition_entropy",
    "xie_beni_score",
]
