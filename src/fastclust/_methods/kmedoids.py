"""K-medoids by FasterPAM (Schubert and Rousseeuw 2021, "Fast and eager k-medoids clustering")."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from fastclust._kernels.pairwise import swaps
from fastclust._methods.distances import PrecomputedSpace, Space, VectorSpace, find_complete_rows
from fastclust._methods.distances.space import split_range
from fastclust._methods.sampling import (
    SpaceSampler,
    WeightedIndices,
    find_nearest_rows,
    fit_and_validate,
)
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_weights
from fastclust._runtime.memory import require_memory
from fastclust._runtime.options import check_choice, check_cluster_count, check_integer
from fastclust._runtime.progress import track_progress
from fastclust._runtime.settings import get_thread_count
from fastclust._runtime.threads import run_blocks, run_tasks

MATRIX_ROWS = 10_000
"""Above this many rows, or four for each cluster if that is more, the search uses a sample."""

_MAX_FLOAT64_ROWS = 2_000  # larger matrices are stored as float32
# The maximum ratio of the summed distances from the first row to the loss. Up to it, float32 rows
# give the loss to at least five digits.
_MAX_OFFSET_RATIO = 128
_SCAN_ELEMENTS = 2**20  # distances that a thread reads in one task: about a millisecond
_REFINEMENT_CANDIDATES = 48
_MAX_GUIDE_SEEDS = 64


@dataclass(frozen=True)
class KMedoidsResult:
    medoids: Array  # row indices
    labels: Array
    inertia: float
    n_iter: int
    converged: bool


def fit_kmedoids(
    space: Space,
    n_clusters: int,
    *,
    rng: np.random.Generator,
    init: Any = "random",
    max_iter: int = 300,
    weights: Any = None,
) -> KMedoidsResult:
    """Find medoids that no single swap improves, among all rows or within a validated sample.

    `weights` multiply the rows' distances. Rows of zero weight, and those that
    `find_complete_rows` leaves out, are labeled but take no part in the search.
    """
    k = check_cluster_count(n_clusters, space.n_rows)
    max_iter = check_integer(max_iter, "max_iter", 0)
    init = _check_init(init, k, space.n_rows)
    weights = check_weights(weights, space.n_rows)
    indices = _find_candidates(space, k, init, weights)
    if indices is None:
        return _fit_rows(space, k, init, max_iter, rng, weights)
    start = init if isinstance(init, str) else indices.searchsorted(init)
    part_weights = None if weights is None else weights[indices]
    result = _fit_rows(space.take(indices), k, start, max_iter, rng, part_weights)
    medoids = indices[result.medoids]
    labels, distances = find_nearest_rows(space, medoids)
    return replace(
        result, medoids=medoids, labels=labels, inertia=_sum_weighted(distances, weights)
    )


def _find_candidates(space: Space, k: int, init: Any, weights: Array | None) -> Array | None:
    """Return the indices of the rows that take part in the search, or None for all rows."""
    indices = find_complete_rows(space, k)
    if indices is not None and not isinstance(init, str):
        indices = np.union1d(indices, init)
    if weights is None or weights.all():
        return indices
    positive = np.flatnonzero(weights)
    if len(positive) < k:
        raise ValueError(
            f"n_clusters={k} needs at least {k} rows with a positive sample_weight; "
            f"got {len(positive)}."
        )
    if not isinstance(init, str) and not weights[init].all():
        raise ValueError(
            f"init holds row {init[weights[init].argmin()]}, whose sample_weight is 0."
        )
    intersection = positive if indices is None else np.intersect1d(indices, positive)
    return intersection if len(intersection) >= k else positive


def _sum_weighted(distances: Array, weights: Array | None) -> float:
    return float((distances if weights is None else distances * weights).sum(dtype=np.float64))


def _fit_rows(
    space: Space, k: int, init: Any, max_iter: int, rng: np.random.Generator, weights: Array | None
) -> KMedoidsResult:
    size = max(MATRIX_ROWS, 4 * k)
    if space.n_rows > size and not isinstance(space, PrecomputedSpace):
        medoids, n_iter, converged = _search_sample(space, k, init, max_iter, rng, weights, size)
        labels, distances = find_nearest_rows(space, medoids)
    else:
        scaled = space.rescale()
        matrix, medoids, n_iter, converged = _search_space(scaled, k, init, max_iter, rng, weights)
        is_exact = scaled is space and space.symmetric and matrix.dtype == space.dtype
        if is_exact and weights is None and k * space.n_rows <= _SCAN_ELEMENTS:
            to_medoids = matrix[medoids]
            labels, distances = to_medoids.argmin(axis=0), to_medoids.min(axis=0)
        else:
            del matrix
            labels, distances = find_nearest_rows(space, medoids)
    return KMedoidsResult(medoids, labels, _sum_weighted(distances, weights), n_iter, converged)


def _search_sample(
    space: Space,
    k: int,
    init: Any,
    max_iter: int,
    rng: np.random.Generator,
    weights: Array | None,
    size: int,
) -> tuple[Array, int, bool]:
    """Search samples of `size` rows until all rows validate the medoids, then refine those."""
    sampler = SpaceSampler(space, weights, min_size=k)
    n_iter, converged = 0, False

    def search_sample(sample: WeightedIndices) -> Array:
        nonlocal n_iter, converged
        (indices, sample_weights), start = sample, init
        if not isinstance(init, str):
            missing = np.setdiff1d(init, indices)
            sample_weights = np.r_[sample_weights, sampler.weights[missing]]
            indices = np.r_[indices, missing]
            order = np.argsort(indices)
            start = order[indices.searchsorted(init, sorter=order)]
        part = sampler.space.take(indices)
        _, medoids, n_iter, converged = _search_space(part, k, start, max_iter, rng, sample_weights)
        return np.asarray(indices[medoids])

    sample = sampler.draw_validated(size, min(k, _MAX_GUIDE_SEEDS), rng)
    medoids, _ = fit_and_validate(sampler, search_sample, sample, size, rng)
    return _refine_medoids(sampler, medoids, max_iter), n_iter, converged


def _search_space(
    space: Space, k: int, init: Any, max_iter: int, rng: np.random.Generator, weights: Array | None
) -> tuple[Array, Array, int, bool]:
    """Return the loss matrix, the medoids and the result of `_swap_eagerly`.

    The search runs on float32 distances if those are faster, and again on exact ones if they are
    too inaccurate.
    """

    def search_matrix(matrix: Array) -> tuple[Array, Array, int, bool]:
        medoids = _INITIALIZERS[init](matrix, k, rng) if isinstance(init, str) else init.copy()
        return matrix, medoids, *_swap_eagerly(matrix, medoids, max_iter, rng)

    if isinstance(space, VectorSpace) and (float32_space := space.convert_to_float32()):
        result = matrix, medoids, *_ = search_matrix(
            _weight_columns(float32_space.compute_square(), weights)
        )
        loss = reduce(np.minimum, (matrix[row] for row in medoids)).sum(dtype=np.float64)
        if matrix[0].sum(dtype=np.float64) <= _MAX_OFFSET_RATIO * loss:
            return result
        del result, matrix, float32_space
    return search_matrix(_build_loss_matrix(space, weights))


def sweep_medoids(
    space: Space, ks: Sequence[int], rng: np.random.Generator, weights: Array | None = None
) -> Iterator[Array]:
    """Yield medoids for each of the ascending `ks`; each search starts from the previous one."""
    matrix = _build_loss_matrix(space, weights)
    medoids = np.empty(0, np.intp)
    for k in ks:
        others = np.setdiff1d(np.arange(space.n_rows), medoids)
        medoids = np.append(medoids, rng.choice(others, k - len(medoids), replace=False))
        _swap_eagerly(matrix, medoids, 300, rng)
        yield medoids


def _build_loss_matrix(space: Space, weights: Array | None) -> Array:
    """Return the matrix whose element (i, j) is the loss of row j if its medoid is row i."""
    space = space.rescale()
    if isinstance(space, PrecomputedSpace):
        space.check_zero_diagonal()
        if weights is None and not space.find_asymmetry():
            return space.rows
        require_memory(2 * space.rows.nbytes, "The distance matrix X with a working copy")
        return _weight_columns(space.rows.T.copy(), weights)
    if space.n_rows > _MAX_FLOAT64_ROWS:
        # By the triangle inequality, one row's distances show whether all fit in float32.
        distances = space.compute_block(slice(0, 1), slice(None))
        if distances.max() < 1e30 and distances[distances > 0].min(initial=1) > 1e-25:
            return _weight_columns(space.compute_square(np.float32), weights)
    return _weight_columns(space.compute_square(), weights)


def _weight_columns(matrix: Array, weights: Array | None) -> Array:
    """Multiply each column of `matrix` by its relative weight, in place."""
    if weights is not None:
        factors = (weights / weights.max()).astype(matrix.dtype)

        def scale_rows(start: int, stop: int) -> None:
            matrix[start:stop] *= factors

        run_blocks(scale_rows, len(matrix), 8 * len(matrix))
    return matrix


def _swap_eagerly(
    matrix: Array, medoids: Array, max_iter: int, rng: np.random.Generator
) -> tuple[int, bool]:
    """Cycle through the rows, applying each improving swap at once, until a full cycle has none.

    Update `medoids` in place. Return the number of cycles started and whether the search converged.
    """
    n = len(matrix)
    if len(medoids) == 1 and max_iter:
        medoids[:] = _init_build(matrix, 1, rng)
    if len(medoids) in (1, n):
        return min(max_iter, 1), max_iter > 0
    search, stride = swaps.SwapSearch(matrix, medoids, rng.permutation(n)), 1 + _SCAN_ELEMENTS // n
    position = last_swap = 0
    with track_progress("k-medoids", None) as advance:
        while position < (end := min(last_swap + n, max_iter * n)):
            stop, n_idle_steps = min(end, position + stride), position - last_swap
            if n_idle_steps >= stride:
                position = _find_next_swap(search, range(position, end), stride, n_idle_steps)
                stop = min(end, position + 1)
            last_swap = search.apply_swaps(position, stop) or last_swap
            position = stop
            advance(1)
    return -(-position // n), position >= last_swap + n


def _find_next_swap(search: swaps.SwapSearch, steps: range, stride: int, n_idle_steps: int) -> int:
    """Scan a prefix of `steps` on all threads, and return the first improving step or its end.

    The prefix grows with `n_idle_steps`. The result equals that of a sequential scan.
    """
    n_threads = get_thread_count()
    size = min(max(stride, n_idle_steps // (4 * n_threads)), 32 * stride)
    steps = steps[: n_threads * size]
    first_swaps = run_tasks(
        lambda t: search.find_first_swap(t, min(t + size, steps.stop)), steps[::size]
    )
    return next(filter(None, first_swaps), steps.stop)


def _refine_medoids(sampler: SpaceSampler, medoids: Array, max_iter: int) -> Array:
    """Move each medoid to the nearby row, sampled or not, that minimizes its cluster's loss.
    Repeat until the gain is negligible."""
    space, weights, loss = sampler.space, sampler.weights, np.inf
    for _ in range(max_iter):
        labels, distances = sampler.assign_rows(medoids)
        previous, loss = loss, (distances * weights).sum()
        if loss >= previous * (1 - 1e-4):
            break
        clusters = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
        medoids = medoids.copy()
        for slot, members in enumerate(clusters):
            if len(members):
                nearest = np.argsort(distances[members], kind="stable")[:_REFINEMENT_CANDIDATES]
                candidates = np.append(medoids[slot], members[nearest])
                medoids[slot] = candidates[
                    _sum_losses(space, weights, members, candidates).argmin()
                ]
    return medoids


def _sum_losses(space: Space, weights: Array, members: Array, candidates: Array) -> Array:
    def sum_part(part: slice) -> Array:
        rows = members[part]
        return np.asarray(
            np.einsum("i,ij->j", weights[rows], space.compute_block(rows, candidates))
        )

    step = 1 + space.choose_block_size(512) ** 2 // len(candidates)
    return np.sum(space.run(sum_part, split_range(len(members), step)), axis=0)


def _init_random(matrix: Array, k: int, rng: np.random.Generator) -> Array:
    return rng.choice(len(matrix), k, replace=False).astype(np.intp, copy=False)


def _init_central(matrix: Array, k: int, rng: np.random.Generator) -> Array:
    return np.argsort(matrix.sum(axis=1, dtype=np.float64), kind="stable")[:k].copy()


def _init_build(matrix: Array, k: int, rng: np.random.Generator) -> Array:
    """Run PAM's BUILD: repeatedly add the row that lowers the loss most."""
    n = len(matrix)
    medoids, nearest, losses = np.empty(k, np.intp), np.full(n, np.inf), np.empty(n)
    for slot in range(k):
        run_blocks(lambda a, b: swaps.compute_losses(matrix[a:b], nearest, losses[a:b]), n, 8 * n)
        losses[medoids[:slot]] = np.inf
        medoids[slot] = losses.argmin()
        np.minimum(nearest, matrix[medoids[slot]], out=nearest)
    return medoids


def _init_plus_plus(matrix: Array, k: int, rng: np.random.Generator) -> Array:
    medoids, nearest = np.empty(k, np.intp), np.ones(len(matrix))
    for slot in range(k):
        probabilities = nearest.copy() if nearest.any() else np.ones(len(matrix))
        probabilities[medoids[:slot]] = 0
        medoids[slot] = row = rng.choice(len(matrix), p=probabilities / probabilities.sum())
        nearest = np.minimum(nearest if slot else np.inf, matrix[row], dtype=np.float64)
        nearest[row] = 0
    return medoids


_INITIALIZERS = {
    "random": _init_random,
    "k-medoids++": _init_plus_plus,
    "heuristic": _init_central,
    "build": _init_build,
}


def _check_init(init: Any, k: int, n_rows: int) -> Any:
    if isinstance(init, str):
        return check_choice(init, "init", _INITIALIZERS)
    rows = np.asarray(init)
    if not (
        rows.shape == (k,)
        and rows.dtype.kind in "iu"
        and len(np.unique(rows)) == k
        and 0 <= rows.min() <= rows.max() < n_rows
    ):
        raise ValueError(
            f"init must be one of {list(_INITIALIZERS)}, or {k} distinct row indices below "
            f"{n_rows}; got {init!r}."
        )
    return rows.astype(np.intp)
