"""Polynomial filters, for a Laplacian whose requested eigenvalues are not all tiny.

Zhou, Saad, Tiago and Chelikowsky (2006), "Self-consistent-field calculations using
Chebyshev-filtered subspace iteration".
"""

import math
from functools import partial

import numpy as np

from fastclust._kernels.spectral import eigenblocks
from fastclust._methods.spectral.multigrid import Level
from fastclust._methods.spectral.subspace import MAX_AMPLIFICATION, Subspace
from fastclust._runtime.arrays import Array
from fastclust._runtime.threads import run_tasks

_MAX_DEGREE = 128
_LANCZOS_STEPS = 5
_MIN_TASK_EDGES = 2**16  # edge visits that justify a task of their own


def run_chebyshev_iteration(subspace: Subspace, max_products: int) -> None:
    """Filter `subspace` until it converges, or is predicted to need over `max_products`."""
    level, required_growth = subspace.level, -2 * math.log(subspace.tol or 1e-8)
    lower = float(np.mean(level.degrees / level.masses))  # the mean eigenvalue
    upper = _estimate_upper_bound(level, subspace.vectors, lower)
    remaining_degree, n_rounds = math.inf, 0
    while 0 < lower < upper and not subspace.converged:
        growth = math.acosh((upper + lower) / (upper - lower))  # of the null space, for each degree
        # Early estimates of remaining_degree are poor, but no vector grows faster than `growth`.
        is_reliable = n_rounds > 2 or growth * max_products < required_growth
        if remaining_degree > max_products and is_reliable:
            return
        stable_degree = math.log(MAX_AMPLIFICATION) / growth
        degree = math.ceil(min(stable_degree, remaining_degree, max_products, _MAX_DEGREE))
        max_products, n_rounds = max_products - degree, n_rounds + 1
        steps = _compute_coefficients(lower, upper, degree)
        residual_ratios = subspace.project_onto(_apply_filter(subspace, steps))
        lower, requested = float(subspace.values[-1]), subspace.values[: subspace.n_pairs]
        if residual_ratios is None or not requested[-1] < lower < upper:
            return
        rates = np.arccosh(1 + 2 * (lower - requested) / (upper - lower))
        remaining_degree = max(1.0, float(np.max((np.log(residual_ratios) + 1) / (rates + 1e-100))))


def _estimate_upper_bound(level: Level, random_block: Array, mean: float) -> float:
    """Return Gershgorin's bound on the eigenvalues or, if dense, a far lower Lanczos estimate.

    Zhou and Li (2011), "Bounding the spectrum of large Hermitian matrices". An underestimate costs
    only time: the residuals then stay large.
    """
    bound = 2 * float(np.max(level.degrees / level.masses))
    if level.graph.indices is not None:
        return bound
    masses, shape = level.masses, (eigenblocks.PANEL_SIZE, _LANCZOS_STEPS, _LANCZOS_STEPS + 1)
    x, tridiagonals = random_block[:, : eigenblocks.PANEL_SIZE].copy(), np.zeros(shape)
    previous, beta = np.zeros_like(x), np.sqrt(masses @ x**2)
    for step in range(_LANCZOS_STEPS):
        x /= beta
        product = level.multiply(x) / masses[:, None] - beta * previous
        tridiagonals[:, step, step] = alpha = masses @ (product * x)
        previous, x = x, product - alpha * x
        tridiagonals[:, step, step + 1] = beta = np.sqrt(masses @ x**2) + 1e-14 * bound
    values, vectors = np.linalg.eigh(tridiagonals[..., :-1], UPLO="U")
    largest = float(np.max(values[:, -1] + beta * np.abs(vectors[:, -1, -1])))
    return min(bound, largest + 0.6 * abs(largest - mean))


def _compute_coefficients(lower: float, upper: float, degree: int) -> Array:
    """Return the steps x ← x - a·(L x) / masses + b·(x - previous x), as rows (a, b).

    They form the polynomial of `degree` that is 1 at zero and minimal between `lower` and `upper`.
    """
    ratio, radius = (upper + lower) / (upper - lower), (upper - lower) / 2
    steps, rho = [(1 / (ratio * radius), 0.0)], 1 / ratio
    for _ in range(degree - 1):
        rho, previous_rho = 1 / (2 * ratio - rho), rho
        steps.append((2 * rho / radius, rho * previous_rho))
    return np.array(steps)


def _apply_filter(subspace: Subspace, steps: Array) -> Array:
    """Return the vectors of `subspace` after `steps`. They may be overwritten."""
    level, X, product = subspace.level, subspace.vectors, subspace.product
    weights, indices, indptr = level.graph.arrays
    if indices is None:
        previous = X
        for a, b in steps:
            product = level.multiply(X) if product is None else product
            X, previous = X - product * (a / level.masses[:, None]) + b * (X - previous), X
            product = None
        return X
    filter_panels = partial(
        eigenblocks.filter_panels, X, steps, level.masses, weights, indices, indptr
    )
    n_panels = X.shape[1] // eigenblocks.PANEL_SIZE
    task_size = 1 if len(steps) * len(weights) > _MIN_TASK_EDGES else n_panels
    run_tasks(lambda first: filter_panels(first, first + task_size), range(0, n_panels, task_size))
    return X
