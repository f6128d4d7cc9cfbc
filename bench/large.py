"""Out-of-core k-means: ``python -m fastclust.bench.large {memmap,dask,dask-ml} [--rows N]``."""

import argparse
import pickle
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from fastclust.bench.datasets import Array
from fastclust.bench.timing import time_call

from fastclust import KMeans
from fastclust._methods.kmeans import step
from fastclust._methods.kmeans.assignment import BruteForceAssigner
from fastclust._runtime.checks import check_rows
from fastclust._runtime.opening import open_shards

K, ITERATIONS, CHUNK_ROWS = 100, 10, 1_000_000


def make_chunk(index: int, n_features: int) -> Array:
    """Generate a million rows of one mixture of K overlapping Gaussians."""
    means = np.random.default_rng(0).standard_normal((K, n_features), np.float32) * (
        8 / n_features**0.5
    )
    rng = np.random.default_rng([1, index])
    rows = rng.standard_normal((CHUNK_ROWS, n_features), np.float32)
    rows += means[rng.integers(K, size=CHUNK_ROWS)]
    return rows


def time_dense_pass(X: Array, centers: Array) -> float:
    """Return the seconds that the brute-force kernel takes to assign X to `centers`."""
    assign = partial(BruteForceAssigner(check_rows(X)).assign, centers, np.empty(len(X), np.intc))
    return min(time_call(assign)[0] for _ in range(2))


@contextmanager
def track_anonymous_memory() -> Iterator[list[int]]:
    """Track the peak increase of anonymous resident memory, in bytes. Linux only."""

    def read_anonymous_memory() -> int:
        return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024

    start, peak, finished = read_anonymous_memory(), [0], threading.Event()

    def poll_memory() -> None:
        while not finished.wait(0.01):
            peak[0] = max(peak[0], read_anonymous_memory() - start)

    threading.Thread(target=poll_memory, daemon=True).start()
    try:
        yield peak
    finally:
        finished.set()


def run_memmap(n_chunks: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path, first = Path(directory, "rows.f32"), make_chunk(0, 128)
        dense = time_dense_pass(first, first[:K]) * n_chunks
        with path.open("wb") as file:
            for index in range(n_chunks):
                # Shifted copies of one chunk take a tenth of the time of new ones to make.
                (first + np.float32(index / 100)).tofile(file)
        del first
        X = np.memmap(path, np.float32, "r").reshape(-1, 128)
        print(f"{len(X):,} x 128 float32 ({X.nbytes / 1e9:.1f} GB), k={K}")
        print(f"dense pass in memory, from one chunk: {dense:.2f} s")
        print(f"dense pass on the map: {time_dense_pass(X, np.array(X[:K])):.2f} s")
        for name, init in ("given centers", X[:K]), ("default start", "k-means++"):
            with track_anonymous_memory() as peak:
                model = KMeans(K, init=init, max_iter=ITERATIONS, random_state=0)
                seconds = time_call(partial(model.fit, X))[0]
            extra = (peak[0] - model.labels_.nbytes) / 1e6
            print(f"fit, {name}: {seconds:.1f} s, {model.n_iter_} iterations, {extra:.0f} MB extra")
        print(f"predict: {time_call(partial(model.predict, X))[0]:.2f} s")


def _preload_module(module: str) -> None:
    """Import `module` on a worker before the timed calls."""
    import_module(module)


@contextmanager
def distribute_rows(n_chunks: int) -> Iterator[Any]:
    import dask
    import dask.array as da
    from distributed import Client, wait

    options = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        for module in "fastclust.estimators.kmeans", "fastclust._runtime.chunks":
            client.run(_preload_module, module)
        chunks = (dask.delayed(make_chunk)(index, 16) for index in range(n_chunks))
        X = da.concatenate(
            [da.from_delayed(chunk, (CHUNK_ROWS, 16), np.float32) for chunk in chunks]
        )
        X = X.persist()
        wait(X)
        print(f"{len(X):,} x 16 float32 in {n_chunks} chunks, k={K}")
        yield X


def report_fit(name: str, model: Any, X: Any) -> None:
    """Time a fit and its labels, and compute the inertia about its centers."""
    seconds = time_call(lambda: model.fit(X).labels_.compute())[0]
    scorer = KMeans(K, init=model.cluster_centers_, max_iter=1).fit(model.cluster_centers_)
    print(f"{name}: {seconds:.1f} s, {model.n_iter_} iterations, inertia {-scorer.score(X):.6g}")


def run_dask(n_chunks: int) -> None:
    first = make_chunk(0, 16)
    dense, centers = time_dense_pass(first, first[:K]) * n_chunks, first[:K]
    with distribute_rows(n_chunks) as X:
        report_fit("fastclust", KMeans(K, max_iter=ITERATIONS, random_state=0), X)
        shards, seconds = open_shards(X), []
        for _ in range(1 + ITERATIONS):
            elapsed, statistics = time_call(partial(step.assign_and_accumulate, shards, centers))
            centers = statistics.means.astype(np.float32)
            seconds.append(elapsed)
    print(f"dense pass in memory, from one chunk: {dense:.3f} s")
    print(f"iteration from random rows, mean of {ITERATIONS}: {np.mean(seconds[1:]):.3f} s")
    print(
        f"bytes: {len(pickle.dumps(centers)):,} to a worker, "
        f"{len(pickle.dumps(statistics)):,} a chunk"
    )


def run_dask_ml(n_chunks: int) -> None:
    from dask_ml.cluster import KMeans as Peer

    with distribute_rows(n_chunks) as X:
        report_fit("dask-ml", Peer(K, max_iter=ITERATIONS, random_state=0), X)


def main() -> None:
    jobs = {"memmap": run_memmap, "dask": run_dask, "dask-ml": run_dask_ml}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--rows", type=int, default=20 * CHUNK_ROWS, help="in whole millions")
    arguments = parser.parse_args()
    jobs[arguments.job](max(1, arguments.rows // CHUNK_ROWS))


if __name__ == "__main__":
    main()
