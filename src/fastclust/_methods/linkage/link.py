"""The entry points: prepare the input, run the planned algorithm, and scale the heights."""

import math

import numpy as np

from fastclust._kernels.linkage import center_linkage, numbering
from fastclust._kernels.neighbors import prim
from fastclust._methods.distances import METRICS, Space, VectorSpace, build_space
from fastclust._methods.distances.haversine import convert_chords_to_angles, project_to_sphere
from fastclust._methods.distances.vector import SparseSpace
from fastclust._methods.duplicates import find_duplicates
from fastclust._methods.linkage.centers import link_by_center_chains, link_quantized_centers
from fastclust._methods.linkage.condensed import check_condensed, check_squares, count_rows
from fastclust._methods.linkage.matrix import compute_matrix, link_matrix, require_matrix_memory
from fastclust._methods.linkage.members import link_by_member_chains, require_contracted_memory
from fastclust._methods.linkage.merges import METHODS, LinkageMethod, Merges
from fastclust._methods.linkage.planning import Algorithm, plan_linkage
from fastclust._methods.neighbors.row_search import EUCLIDEAN, SQEUCLIDEAN, Points, RowSearch
from fastclust._methods.neighbors.spanning_tree import build_spanning_tree
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import compute_safe_scale
from fastclust._runtime.progress import Advance, track_progress

_COSINE = METRICS["cosine"].code
_MAX_DENSIFIED_FEATURES = 1024
_MIN_DUPLICATE_FRACTION = 1 / 16  # fewer duplicates do not justify copying the other rows
_MIN_HUB_FEATURES = 16
_MIN_HUB_DUPLICATES = 2


def link_space(space: Space, method: str, sizes: Array | None = None) -> Array:
    """Return the linkage matrix of the rows of `space`, which start as clusters of `sizes`."""
    n = space.n_rows
    if n == 1:
        return np.empty((0, 4))
    if space.metric == "haversine" and method in ("single", "complete"):
        # These methods depend only on the order of the distances, which chords preserve.
        Z = link_space(build_space(project_to_sphere(space.rows)), method, sizes)
        convert_chords_to_angles(Z[:, 2])
        return Z
    if not isinstance(space, VectorSpace):
        if isinstance(space, SparseSpace) and space.n_features <= min(
            n // 4, _MAX_DENSIFIED_FEATURES
        ):
            dense = build_space(space.rows.toarray(), space.metric, dtype=np.float64)
            return _scale_heights(link_space(dense, method, sizes), space.scale)
        require_matrix_memory(n, METHODS[method])
        return _check_and_link(space.compute_condensed(), n, method, sizes, True)

    # Squaring preserves order, and a cosine distance is half a squared distance of unit rows.
    metric = SQEUCLIDEAN if space.code == _COSINE else space.code
    squared = metric == EUCLIDEAN and method not in ("average", "weighted")
    sizes, factor = _normalize_sizes(sizes, n, method)
    rows = space.rows.astype(np.float64, copy=False)
    points = Points(rows, SQEUCLIDEAN if squared else metric, space.p, space.pair_work)
    with track_progress("merges", n - 1) as advance:
        merges = _link_points(points, METHODS[method], sizes, advance)
    Z = merges.to_linkage(METHODS[method], squared)
    return _scale_heights(Z, factor, 0.5 if space.code == _COSINE else space.scale)


def link_condensed(
    distances: Array, method: str, sizes: Array | None = None, overwrite: bool = False
) -> Array:
    """Return the linkage matrix of `distances`, which are in the order of SciPy's `pdist`."""
    n = count_rows(distances, "y")
    if distances.dtype != np.float64 or not distances.flags.c_contiguous:
        require_matrix_memory(n, METHODS[method])
    return _check_and_link(distances, n, method, sizes, overwrite and distances.flags.writeable)


def _check_and_link(
    distances: Array, n: int, method: str, sizes: Array | None, overwrite: bool
) -> Array:
    matrix, largest = check_condensed(distances, "y", n)
    overwrite = overwrite or not np.may_share_memory(matrix, distances)
    square_scale = compute_safe_scale(largest, np.float64) if METHODS[method].is_squared else 0
    if 0 < square_scale < 1:
        check_squares(matrix, "y", square_scale)
    sizes, factor = _normalize_sizes(sizes, n, method)
    with track_progress("merges", n - 1) as advance:
        merges = link_matrix(matrix, METHODS[method], sizes, square_scale, overwrite, advance)
    Z = merges.to_linkage(METHODS[method], bool(square_scale))
    return _scale_heights(Z, factor, 1 / square_scale) if square_scale else Z


def _link_points(points: Points, method: LinkageMethod, sizes: Array, advance: Advance) -> Merges:
    algorithm = plan_linkage(method, len(sizes), points)
    if algorithm is Algorithm.PRIM:
        return Merges(*prim.link_rows(points.rows, points.metric, points.p))
    if algorithm is Algorithm.EXACT_CENTERS:
        centers = center_linkage.ExactCenters(method.code, sizes, points.rows)
        return Merges(*centers.merge_closest(advance))
    if algorithm is Algorithm.FULL_MATRIX:
        return link_matrix(compute_matrix(points, method), method, sizes, 0, True, advance)

    # The other algorithms use neighbor lists, which duplicates would fill, so those merge first.
    rows, n = points.rows, len(sizes)
    first_indices = _find_costly_duplicates(rows)
    if first_indices is None:
        return _link_distinct(algorithm, points, method, sizes, advance)
    is_first = first_indices == np.arange(n)
    distinct, duplicates = np.flatnonzero(is_first), np.flatnonzero(~is_first)
    merges = Merges(
        np.c_[first_indices[duplicates], duplicates].astype(np.int32), np.zeros(len(duplicates))
    )
    advance(len(duplicates))
    if len(distinct) == 1:
        return merges
    sizes = np.bincount(first_indices, sizes)[distinct]
    remaining = _link_distinct(
        algorithm, points._replace(rows=rows[distinct]), method, sizes, advance
    )
    return merges.concatenate(remaining.map_ids(distinct))


def _find_costly_duplicates(rows: Array) -> Array | None:
    """Return `find_duplicates` if duplicates are frequent, or if a hub has several; else None.

    In high dimensions, a row near the center is a hub: it is a nearest neighbor of most others.
    """
    if rows.shape[1] < _MIN_HUB_FEATURES:
        return find_duplicates(rows, _MIN_DUPLICATE_FRACTION)
    first_indices = find_duplicates(rows)
    if first_indices is None:
        return None
    counts = np.bincount(first_indices, minlength=len(rows))
    if np.count_nonzero(counts == 0) > _MIN_DUPLICATE_FRACTION * len(rows):
        return first_indices
    sample = rows[:: 1 + len(rows) // 256]
    center = np.median(sample, axis=0)
    typical_radius = np.median(np.linalg.norm(sample - center, axis=1))
    radii = np.linalg.norm(rows[counts >= _MIN_HUB_DUPLICATES] - center, axis=1)
    return first_indices if (radii < 0.8 * typical_radius).any() else None


def _link_distinct(
    algorithm: Algorithm, points: Points, method: LinkageMethod, sizes: Array, advance: Advance
) -> Merges:
    if algorithm is Algorithm.MEMBER_CHAINS:
        require_contracted_memory(points, method, sizes)
    search = RowSearch(points)
    if search.order is not None and algorithm is not Algorithm.BORUVKA:
        sizes = sizes[search.order]
    if method.name == "ward" and sizes.min() < 1e-12 * sizes.max():
        search.uses_float32 = False  # the costs could leave the range of float32
    if algorithm is Algorithm.BORUVKA:
        merges = Merges(*build_spanning_tree(search, advance))
    elif algorithm is Algorithm.MEMBER_CHAINS:
        merges = link_by_member_chains(search, points.metric, method, sizes, advance)
    elif algorithm is Algorithm.QUANTIZED_CENTERS:
        merges = link_quantized_centers(search, method, sizes, advance)
    else:
        merges = link_by_center_chains(search, method, sizes, advance)
    return merges if search.order is None else merges.map_ids(search.order)


def _normalize_sizes(sizes: Array | None, n: int, method: str) -> tuple[Array, float]:
    """Return `sizes` scaled to at most 1, and the factor that restores the heights."""
    if sizes is None:
        sizes = np.empty(n)
        sizes.fill(1)  # np.ones takes three times as long
        return sizes, 1.0
    largest = float(sizes.max())
    return (sizes / largest).clip(1e-100), math.sqrt(largest) if method == "ward" else 1.0


def _scale_heights(Z: Array, *factors: float) -> Array:
    for factor in factors:
        if factor != 1 and not numbering.scale_heights(Z, factor):
            raise ValueError("The heights are too large to be finite; scale the data.")
    return Z
