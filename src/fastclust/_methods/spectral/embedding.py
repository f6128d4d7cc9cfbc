"""The spectral embedding of an affinity matrix, and its extension to new rows."""

from dataclasses import dataclass

import numpy as np

from fastclust._kernels.core import rowwise
from fastclust._methods.distances import Space
from fastclust._methods.spectral.graph import Components, Graph
from fastclust._methods.spectral.options import SpectralOptions
from fastclust._methods.spectral.spectrum import compute_spectrum
from fastclust._runtime.arrays import Array, Matrix

_MAX_RELATIVE_ROW_COUNT = 4  # times the median
MAX_AUTO_CLUSTERS = 1024
_MAX_EXTRA_PAIRS = 8  # beyond the null space


@dataclass(frozen=True)
class Embedding:
    """Eigenpairs on the nodes of a graph.

    `vectors` solve (D - W) x = λ D x for both normalized Laplacians, and (D - W) x = λ x otherwise.
    `row_nodes` gives each row's node, unless the rows are the nodes. `positions` is a space and
    each node's row in it, if surplus components are to be joined by distance.
    """

    affinity: Matrix
    components: Components
    values: Array
    vectors: Array
    converged: bool
    next_value: float
    row_nodes: Array | None = None
    positions: tuple[Space, Array] | None = None

    @property
    def n_components(self) -> int:
        return len(self.components.sizes)

    def compute_eigengap(self, k: int) -> float:
        """Return the ratio of eigenvalue k + 1 to eigenvalue `k`; 1 if it is unknown."""
        if self.n_components == k:
            return np.inf
        values = np.r_[self.values, self.next_value]
        if len(values) <= k or not values[k]:
            return 1.0
        return float(values[k] / (values[k - 1] + 1e-4 * values[k]))


def compute_embedding(
    W: Matrix,
    n_pairs: int,
    options: SpectralOptions,
    rng: np.random.Generator,
    row_counts: Array | None = None,
    *,
    exceed_nullity: bool = False,
) -> Embedding:
    """Return `n_pairs` eigenpairs of `W`, whose node masses are multiplied by `row_counts`.

    With `exceed_nullity`, `n_pairs` is raised until it exceeds the number of components.
    """
    graph, unit = Graph.from_matrix(W), 1.0
    if graph.max_weights.any() and not 1e-20 < graph.max_weights.max() < 1e20:
        unit = float(graph.max_weights.max())
        # Clipping keeps the diagonal, which is ignored, finite.
        weights = graph.weights.clip(max=unit).astype(np.float64, copy=False)
        graph = Graph(np.divide(weights, unit, out=weights), graph.indices, graph.indptr)

    degrees, is_normalized = graph.degrees, options.laplacian != "unnormalized"
    masses = np.ones(len(degrees))
    if is_normalized and degrees.any():
        # A node without edges is a component like any other.
        masses = np.where(degrees > 0, degrees.clip(1e-250), degrees.mean())
    if row_counts is not None:
        masses = _weight_duplicates(masses, row_counts)
    components = graph.find_components()
    if exceed_nullity:
        nullity = len(components.sizes)
        n_pairs = max(n_pairs, min(nullity + min(nullity, _MAX_EXTRA_PAIRS), MAX_AUTO_CLUSTERS))
    n_pairs = min(n_pairs, len(masses))
    pairs = compute_spectrum(graph, components, masses, n_pairs, options.tol, rng)

    next_value = pairs.next_value
    is_complete = is_normalized and n_pairs == len(masses)
    if is_complete and row_counts is not None and row_counts.min() > max(1, row_counts.max() / 10):
        next_value = 1.0  # every node may be a cluster: the next eigenvector would split one

    factor, vectors = 1 if is_normalized else unit, pairs.vectors
    signs = np.where(vectors.max(axis=0) < -vectors.min(axis=0), -1.0, 1.0)
    vectors *= signs * (unit**-0.5 if is_normalized else 1)
    return Embedding(
        W, components, pairs.values * factor, vectors, pairs.converged, next_value * factor
    )


def _weight_duplicates(masses: Array, row_counts: Array) -> Array:
    """Return `masses` times `row_counts`, except for the nodes with unusually many duplicates.

    Their full mass would make them clusters even inside another. Instead their mass is capped, but
    at least the mean, so that they are clusters exactly if their edges are light.
    """
    max_count = _MAX_RELATIVE_ROW_COUNT * np.median(row_counts) if row_counts.max() > 1 else 1
    return np.where(
        row_counts > max_count, np.maximum(max_count * masses, masses.mean()), row_counts * masses
    )


def normalize_rows(vectors: Array) -> Array:
    """Return a copy of `vectors` with rows of norm 1. Rows of zeros are unchanged."""
    rows = np.array(vectors, order="C")
    rowwise.normalize_rows(rows, rows, False)
    return rows


def extend_embedding(affinities: Matrix, values: Array, vectors: Array, laplacian: str) -> Array:
    """Return the entries of `vectors` for new rows, from their `affinities` to the fitted rows.

    Bengio et al. (2003), "Out-of-sample extensions for LLE, Isomap, MDS, eigenmaps, and spectral
    clustering".
    """
    degrees = np.asarray(affinities.sum(axis=1, dtype=np.float64)).reshape(-1, 1)
    if not degrees.all():
        raise ValueError(f"Row {degrees.argmin()} has no affinity to any fitted row.")
    if laplacian == "unnormalized":
        # A remote row's degree may be less than an eigenvalue, which would flip its sign.
        pivots = np.maximum(degrees - values, degrees / 2)
    else:
        pivots = degrees * np.where(np.abs(1 - values) < 1e-9, np.inf, 1 - values)
    return affinities @ vectors / pivots
