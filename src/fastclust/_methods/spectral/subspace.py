"""Subspace iteration: rounds of a filter on a block of vectors, each followed by Rayleigh-Ritz.

Where a good filter is cheap this beats LOBPCG, which spends most of a small graph's time on keeping
its basis orthonormal.
"""

import numpy as np

from fastclust._methods.spectral.convergence import compute_max_error
from fastclust._methods.spectral.lapack import compute_ritz_pairs
from fastclust._methods.spectral.multigrid import Level
from fastclust._methods.spectral.planning import compute_filter_block_size
from fastclust._runtime.arrays import Array
from fastclust._runtime.progress import Advance

MAX_AMPLIFICATION = 1e6  # of one direction over another in a round; inner products square it


class Subspace:
    """Ritz `values` and `vectors`, which start as noise, and the `product` of L and the vectors."""

    def __init__(
        self,
        level: Level,
        n_pairs: int,
        tol: float,
        rng: np.random.Generator,
        advance: Advance,
    ) -> None:
        self.level, self.n_pairs, self.tol, self._advance = level, n_pairs, tol, advance
        self._sqrt_masses = np.sqrt(level.masses)[:, None]
        self.values = np.zeros(compute_filter_block_size(n_pairs))
        self.vectors = (rng.random((level.n_nodes, len(self.values))) - 0.5) / self._sqrt_masses
        self.product: Array | None = None
        self.converged = False
        # A light node's entries must be as accurate as any other's, since it too gets a label.
        self._residual_weights = np.maximum(level.masses, level.masses.mean()) / level.masses**2

    def project_onto(self, X: Array) -> Array | None:
        """Adopt the Ritz pairs of the span of `X`; return None if it is rank-deficient.

        Otherwise return the factor by which each requested vector's residual must still shrink.
        """
        product = self.level.multiply(X)
        if (pairs := compute_ritz_pairs(X, product, X * self._sqrt_masses)) is None:
            return None
        values, rotation = pairs
        self._advance(1)
        k, previous_largest = self.n_pairs, self.values[-1]
        self.values, self.vectors, self.product = values.clip(0), X @ rotation, product @ rotation

        # An eigenvalue's error is at most its squared residual over the gap to the largest Ritz
        # value, which is taken as the minimum over two rounds.
        requested, largest = self.values[:k], self.values[-1]
        scaled = self.level.masses[:, None] * self.vectors[:, :k] * requested
        squares = self._residual_weights @ np.square(self.product[:, :k] - scaled)
        max_error = compute_max_error(self.values, k, self.tol, self.level.dtype)
        self.converged = bool(
            (squares < max_error * (min(largest, previous_largest) - requested)).all()
        )
        return np.sqrt((squares + 1e-100) / (max_error * (largest - requested) + 1e-100))
