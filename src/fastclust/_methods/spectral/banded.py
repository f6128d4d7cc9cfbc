"""Inverse iteration for a path-like graph, whose Laplacian is a narrow band matrix."""

from functools import partial

import numpy as np

from fastclust._kernels.spectral import eigenblocks
from fastclust._methods.spectral.subspace import Subspace
from fastclust._runtime.threads import run_tasks

_MAX_BANDWIDTH = 64
_SOLVES_PER_ROUND = 3


def run_inverse_iteration(subspace: Subspace, depth: int, max_rounds: int) -> None:
    """Filter `subspace` by (L + shift·masses)⁻¹, unless the graph is dense or its band too wide.

    The nodes must be in breadth-first order, in `depth` levels.
    """
    from scipy.linalg.lapack import dpbtrf

    level, masses = subspace.level, subspace.level.masses
    weights, indices, indptr = level.graph.arrays
    if indices is None:
        return
    rows = np.arange(level.n_nodes).repeat(np.diff(indptr))
    offsets = indices - rows
    if (bandwidth := offsets.max()) > _MAX_BANDWIDTH:
        return
    lower, is_below = np.zeros((bandwidth + 1, level.n_nodes), order="F"), offsets > 0
    lower[offsets[is_below], rows[is_below]] = -weights[is_below]
    # A curve's j-th eigenvalue is about (j / depth)². A far smaller shift would let the null space
    # dominate the other vectors.
    shift = 0.03 * (len(subspace.values) / depth) ** 2
    lower[0] = level.degrees + shift * masses
    factor, failure = dpbtrf(lower, lower=True, overwrite_ab=True)
    for _ in range(0 if failure else max_rounds):
        X = subspace.vectors
        for _ in range(_SOLVES_PER_ROUND):
            X = X * (shift * masses[:, None])
            solve_panel = partial(eigenblocks.solve_banded, X, factor.T)
            run_tasks(solve_panel, range(X.shape[1] // eigenblocks.PANEL_SIZE))
        if subspace.project_onto(X) is None or subspace.converged:
            return
