"""Dense symmetric eigenproblems that do not delay Ctrl-C.

One LAPACK call on thousands of rows takes seconds, and SciPy's wrappers hold the GIL throughout.
Large problems therefore go to NumPy's, which release it, on a thread that the caller waits for.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

import numpy as np

from fastclust._methods.spectral.blas import limit_blas_threads
from fastclust._methods.spectral.convergence import Eigenpairs
from fastclust._methods.spectral.graph import Graph
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory

MAX_INLINE_SIZE = 1200  # rows; about 0.4 s
DIRECT_BYTES = 40  # of memory for `solve_directly`, per element of the n × n matrix


def run_interruptibly[Result](function: Callable[[], Result], size: int) -> Result:
    """Return `function()`, which factorizes matrices of `size` rows and has no side effects.

    After a KeyboardInterrupt, a large call finishes in the background and its result is discarded.
    """
    if size <= MAX_INLINE_SIZE:
        return function()
    future: Future[Result] = Future()

    def run_function() -> None:
        try:
            with limit_blas_threads():
                result = function()
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    threading.Thread(target=run_function, name="fastclust-lapack", daemon=True).start()
    while not wait([future], timeout=0.1).done:
        pass  # Windows does not interrupt a wait without a timeout.
    return future.result()


def compute_eigenpairs(matrix: Array, count: int | None = None) -> tuple[Array, Array]:
    """Return the `count` smallest eigenvalues (by default all) of `matrix`, and their vectors."""
    from scipy.linalg import eigh

    if count is not None and len(matrix) <= MAX_INLINE_SIZE:
        return eigh(matrix, subset_by_index=(0, min(count, len(matrix)) - 1), driver="evx")
    values, vectors = run_interruptibly(lambda: np.linalg.eigh(matrix), len(matrix))
    return values[:count], vectors[:, :count]


def compute_ritz_pairs(basis: Array, product: Array, weighted: Array) -> tuple[Array, Array] | None:
    """Solve (basisᵀ product) y = λ (weightedᵀ weighted) y; return None if `weighted` lacks rank."""
    from scipy.linalg.lapack import dsygvd

    size = basis.shape[1]
    if 2 * size <= MAX_INLINE_SIZE:
        values, vectors, failure = dsygvd(basis.T @ product, weighted.T @ weighted)
        return None if failure else (values, vectors)

    def solve_by_cholesky() -> tuple[Array, Array]:
        whitening = np.linalg.inv(np.linalg.cholesky(weighted.T @ weighted, upper=True))
        values, vectors = np.linalg.eigh(whitening.T @ (basis.T @ product) @ whitening)
        return values, whitening @ vectors

    try:
        return run_interruptibly(solve_by_cholesky, 2 * size)
    except np.linalg.LinAlgError:
        return None


def solve_directly(graph: Graph, masses: Array, n_pairs: int) -> Eigenpairs:
    """Return the `n_pairs` smallest eigenpairs of `graph` under `masses`, from a dense matrix."""
    n = graph.n_nodes
    require_memory(DIRECT_BYTES * n**2, f"Computing {n_pairs:,} eigenvectors of {n:,} rows")
    W, sqrt_masses = graph.to_array(), np.sqrt(masses, dtype=np.float64)
    degrees = W.sum(axis=1)
    laplacian = (np.diag(degrees) - W) / sqrt_masses / sqrt_masses[:, None]
    values, vectors = compute_eigenpairs(laplacian, n_pairs + 1)
    next_value = max(float(values[-1]), 0) if len(values) > n_pairs else 0.0
    values, vectors = values[:n_pairs].clip(0), vectors[:, :n_pairs]
    # Dividing by the square root of a tiny mass would magnify rounding errors without limit, so
    # such entries are recomputed from their neighbors by Jacobi iteration.
    light = np.flatnonzero(sqrt_masses < 1e-6 * sqrt_masses.max())
    is_inaccurate = np.abs(vectors[light]) < 1e-10
    vectors = vectors / sqrt_masses[:, None]
    if is_inaccurate.any():
        pivots = degrees[light, None] - values * masses[light, None]
        pivots[np.abs(pivots) <= 1e-3 * degrees[light, None]] = np.inf
        vectors[light] *= ~is_inaccurate
        for _ in range(20):
            estimates = W[light] @ vectors / pivots
            is_accepted = is_inaccurate & (np.abs(estimates) * sqrt_masses[light, None] < 1e-9)
            vectors[light] = np.where(is_accepted, estimates, vectors[light])
    return Eigenpairs(values, vectors, True, next_value)
