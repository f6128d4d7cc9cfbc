"""The number of eigenpairs that a fit needs."""

import math
from dataclasses import dataclass

import numpy as np

from fastclust._methods.spectral.embedding import Embedding, compute_embedding
from fastclust._methods.spectral.options import SpectralOptions
from fastclust._runtime.arrays import Array, Matrix

# If k is unknown, the number of eigenvalues doubles while the last may still be a cluster's.
# Within flat clusters, eigenvalue j of a neighbor graph is at least about j / n_rows.
_INITIAL_COUNT, _MAX_RELATIVE_EIGENVALUE = 21, 0.3
_LARGE_COUNT, _LARGE_MAX_RELATIVE_EIGENVALUE = 128, 0.03  # costly, so on stronger evidence
_MAX_ELEMENTS, _MAX_WORK = 2**23, 2**30  # n·count and n·count²


@dataclass
class Embedder:
    """Embeds graphs for the cluster counts `ks`, which is empty if k is to be chosen."""

    ks: list[int]
    options: SpectralOptions
    rng: np.random.Generator
    _last_count: int = 0

    @property
    def k(self) -> int | None:
        """The number of clusters, if exactly one was requested."""
        return self.ks[0] if len(self.ks) == 1 else None

    @property
    def max_k(self) -> int:
        return max(self.ks, default=2)

    def embed(self, W: Matrix, row_counts: Array | None = None) -> Embedding:
        """Return enough eigenpairs of the graph `W`, whose nodes represent `row_counts`."""
        if self.ks:
            count = self.options.n_components or self.max_k
            if self.options.is_local:  # these graphs are compared by the gap after eigenvalue k
                count = max(count, self.max_k)
            return compute_embedding(W, count, self.options, self.rng, row_counts)

        n = W.shape[0]
        n_rows = n if row_counts is None else int(row_counts.sum())
        count = max(min(_INITIAL_COUNT, max(n_rows // 3, 4)), self._last_count)
        max_count = max(count, min(n_rows // 3, _MAX_ELEMENTS // n, math.isqrt(_MAX_WORK // n)))

        while True:
            count = max(count, self.options.n_components or 0)
            embedding = compute_embedding(
                W, count, self.options, self.rng, row_counts, exceed_nullity=True
            )
            n_pairs = len(embedding.values)
            is_large = n_pairs >= _LARGE_COUNT
            limit = _LARGE_MAX_RELATIVE_EIGENVALUE if is_large else _MAX_RELATIVE_EIGENVALUE
            if n_pairs >= min(max_count, n) or embedding.values[-1] * n_rows >= limit * n_pairs:
                return embedding
            count = min(2 * n_pairs, max_count, max_count if is_large else _LARGE_COUNT)
            self._last_count = count
