"""The smallest eigenpairs of a large Laplacian, by LOBPCG with a multigrid preconditioner.

Knyazev (2001), "Toward the optimal preconditioned eigensolver", with the orthonormal search
directions of Hetmaniuk and Lehoucq (2006).
"""

import math
from functools import partial

import numpy as np

from fastclust._kernels.spectral import eigenblocks
from fastclust._methods.spectral.convergence import ROUNDING_ERROR, Eigenpairs, compute_max_error
from fastclust._methods.spectral.lapack import compute_eigenpairs, run_interruptibly, solve_directly
from fastclust._methods.spectral.multigrid import Level
from fastclust._runtime.arrays import Array
from fastclust._runtime.progress import Advance
from fastclust._runtime.threads import run_blocks

_RELATIVE_SHIFT = 1 / 8  # times the block's largest eigenvalue
_COARSE_TOL, _COARSE_MAX_ITER = 0.1, 4


def solve_multilevel(
    level: Level,
    n_pairs: int,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    advance: Advance,
) -> Eigenpairs:
    """Return over `n_pairs` eigenpairs of `level`, starting each level from the coarser one's."""
    multiple = eigenblocks.get_block_multiple(level.dtype.itemsize)
    block_size = multiple * math.ceil((n_pairs + max(2, n_pairs // 8)) / multiple)
    levels = [level]
    while (coarser := levels[-1].coarsen(block_size)) is not None:
        levels.append(coarser)
    coarsest = levels.pop()
    pairs = solve_directly(coarsest.graph, coarsest.masses, block_size)
    for current in reversed(levels):
        basis = np.zeros((3, current.n_nodes, block_size), current.dtype)
        _prolong_vectors(current, pairs.vectors, basis[2], rng)
        limits = (tol, max_iter) if current is level else (_COARSE_TOL, _COARSE_MAX_ITER)
        pairs = _run_lobpcg(current, basis, n_pairs, *limits, advance)
    return pairs


def _prolong_vectors(level: Level, coarse: Array, out: Array, rng: np.random.Generator) -> None:
    """Write to `out` the initial vectors of `level`, given the `coarse` eigenvectors."""
    block_size, n_coarse = out.shape[1], coarse.shape[1]
    padded = np.zeros((len(coarse), block_size), level.dtype)
    padded[:, :n_coarse] = coarse
    np.take(padded, level.aggregates, axis=0, out=out, mode="clip")
    # Noise fills the columns that the coarse graph is too small for, and lets the extra vectors
    # find eigenvectors that vary within aggregates.
    first = min(n_coarse, block_size - 1)
    noise = rng.random((level.n_nodes, block_size - first), np.float32) - 0.5
    # Enough nodes must have equal weight for the noise to have full rank.
    masses = level.masses.clip(np.partition(level.masses, -4 * block_size)[-4 * block_size])
    amplitudes = 0.1 / np.sqrt(masses * (level.masses / masses).sum())
    out[:, first:] += noise * amplitudes[:, None]


def _run_lobpcg(
    level: Level, basis: Array, n_pairs: int, tol: float, max_iter: int, advance: Advance
) -> Eigenpairs:
    """Iterate from the vectors basis[2] until the first `n_pairs` have converged.

    `basis` holds the Ritz vectors X, the last step P, and the new directions W. With M the
    multigrid cycle, rᵀ M r for a residual r estimates the error of its eigenvalue. The norm of r
    would not: on a large graph, it is tiny for any smooth vector.
    """
    X, _, W = basis
    residuals, scratch = np.empty_like(X), np.empty_like(X)
    min_shift = 1e5 * ROUNDING_ERROR[level.dtype.name]
    projection = np.empty((0, 0))
    for _ in range(max_iter):
        projection = _run_rayleigh_ritz(level, basis, projection, scratch)
        values = projection.diagonal()[: X.shape[1]].clip(0)
        level.apply(residuals, X, -values.astype(level.dtype))
        shift = 2.0 ** math.floor(math.log2(max(_RELATIVE_SHIFT * values[-1], min_shift)))
        level.run_cycle(W, residuals, shift, scratch)
        errors = _compute_inner_products(basis[2:], residuals).diagonal()[:n_pairs]
        advance(1)
        if converged := bool(errors.max() <= compute_max_error(values, n_pairs, tol, level.dtype)):
            break
    del residuals, scratch
    return Eigenpairs(values, X.copy(), converged)


def _run_rayleigh_ritz(level: Level, basis: Array, projection: Array, scratch: Array) -> Array:
    """Replace X and P by the Ritz vectors of `basis` and their step; return the new `projection`.

    [X P] is orthonormal, and `projection` is L projected on its leading columns, which are those in
    use. So only W needs inner products.
    """
    block_size, n_old = basis.shape[2], len(projection)
    active = np.r_[:n_old, 2 * block_size : 3 * block_size]
    rank_tol = 1e-5 if level.dtype == np.float32 else 1e-10

    def compute_transform() -> Array:
        gram = _compute_inner_products(basis, basis[2], level.masses)[active]
        return _compute_orthonormal_transform(gram, rank_tol)

    def combine_blocks(first: int, n_blocks: int, coefficients: Array) -> None:
        padded = np.zeros((3 * block_size, n_blocks * block_size), level.dtype)
        padded[active, : coefficients.shape[1]] = coefficients
        combine_rows = partial(eigenblocks.combine_blocks, basis, padded, first)
        run_blocks(combine_rows, level.n_nodes, 2 * padded.size)

    # A single orthogonalization would amplify the rounding errors of [X P] in every iteration.
    if n_old:
        combine_blocks(2, 1, compute_transform()[:, n_old:])
    transform = compute_transform()

    level.multiply(basis[2], scratch)
    extended = np.zeros((n_old + block_size, n_old + block_size))
    extended[:n_old, :n_old] = projection
    extended[:, n_old:] = _compute_inner_products(basis, scratch)[active]
    extended[n_old:, :n_old] = extended[:n_old, n_old:].T

    values, ritz = run_interruptibly(
        lambda: np.linalg.eigh(transform.T @ extended @ transform), len(transform)
    )
    # The component of the old X that is orthogonal to the new one spans the step.
    step = np.linalg.qr(ritz[:block_size, block_size:].T)[0]
    coefficients = transform @ np.hstack([ritz[:, :block_size], ritz[:, block_size:] @ step])
    combine_blocks(0, 2, coefficients)
    projection = np.zeros((coefficients.shape[1],) * 2)
    projection[:block_size, :block_size] = np.diag(values[:block_size])
    projection[block_size:, block_size:] = (step.T * values[block_size:]) @ step
    return projection


def _compute_orthonormal_transform(gram: Array, rank_tol: float) -> Array:
    """Return coefficients that keep [X P] and orthonormalize W against it.

    `gram` is [X P W]ᵀ W. Directions of W with a relative squared norm below `rank_tol` are dropped.
    """
    block_size = gram.shape[1]
    n_old = len(gram) - block_size
    cross, inner = gram[:n_old], gram[n_old:]
    scales = np.where(inner.diagonal() > 1e-30, inner.diagonal(), np.inf) ** -0.5
    squares, directions = compute_eigenpairs(scales[:, None] * (inner - cross.T @ cross) * scales)
    is_independent = squares > rank_tol
    whitening = scales[:, None] * directions[:, is_independent] / np.sqrt(squares[is_independent])
    transform = np.eye(n_old + block_size, n_old + whitening.shape[1])
    transform[:n_old, n_old:], transform[n_old:, n_old:] = -cross @ whitening, whitening
    return transform


def _compute_inner_products(left: Array, right: Array, masses: Array | None = None) -> Array:
    """Return Sᵀ diag(masses) right, where S is the blocks of `left` stacked horizontally."""
    shape = len(left) * right.shape[1], right.shape[1]

    def sum_rows(start: int, stop: int) -> Array:
        total = np.zeros(shape)
        eigenblocks.add_inner_products(total, left, right, masses, start, stop)
        return total

    return np.sum(run_blocks(sum_rows, len(right), 2 * math.prod(shape)), axis=0)
