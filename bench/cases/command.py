"""The command, against the script that it replaces. Each call is a new Python process."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fastclust.bench import BenchmarkCase, Call, Implementation, Quality, make_blobs
from fastclust.bench.case import Suite
from fastclust.bench.datasets import Array
from fastclust.bench.grid import limit_pairs, limit_products, sample_grid

SCRIPT = """
import sys, {library}
from sklearn import cluster
source, output, k, seed = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
table = {library}.read_csv(source)
labels = cluster.{model}.fit_predict(table.to_numpy())
table.{write}
"""
WRITERS = {
    "Polars": "with_columns(cluster=labels).write_csv(output)",
    "pandas": "assign(cluster=labels).to_csv(output, index=False)",
}
MODELS = {
    "kmeans": "KMeans(k, random_state=seed)",
    "bisect": "BisectingKMeans(k, random_state=seed)",
    "hierarchical": "AgglomerativeClustering(k)",
    "spectral --affinity nearest_neighbors": (
        "SpectralClustering(k, affinity='nearest_neighbors', random_state=seed)"
    ),
}


def make_process_implementation(*arguments: str) -> Implementation:
    """Run Python with these arguments, on the rows saved as a CSV file."""

    def prepare_call(X: Array, k: int, seed: int) -> Call:
        import polars

        directory = TemporaryDirectory()
        source, output = Path(directory.name, "rows.csv"), Path(directory.name, "labeled.csv")
        polars.DataFrame(X).write_csv(source)
        command_line = [
            part.format(source=source, output=output, k=k, seed=seed) for part in arguments
        ]

        def run_process(keep_alive: object = directory) -> Path:
            subprocess.run([sys.executable, *command_line], check=True, stdout=subprocess.DEVNULL)
            return output

        return run_process

    return prepare_call


def compute_inertia(X: Array, output: Path) -> float:
    """Sum the squared distances of the rows from the means of the clusters in the file."""
    import polars

    labels = polars.read_csv(output, columns=["cluster"])["cluster"].to_numpy()
    return float(sum(X[labels == j].var(0).sum() * (labels == j).sum() for j in np.unique(labels)))


def make_rounded_blobs(n: int, d: int, k: int) -> Array:
    """Generate rows with as many digits as an export has."""
    return make_blobs(n, d, k).round(6)


def make_case(n: int, d: int, k: int, suite: Suite, method: str = "kmeans") -> BenchmarkCase:
    """Benchmark from a CSV file to a labeled CSV file."""
    peers = {}
    for library, write in WRITERS.items():
        script = SCRIPT.format(library=library.lower(), model=MODELS[method], write=write)
        arguments = script, "{source}", "{output}", "{k}", "{seed}"
        peers[f"{library} and scikit-learn"] = make_process_implementation("-c", *arguments)
    options = "{source}", "-o", "{output}", "-k", "{k}", "--seed", "{seed}"
    name = "" if method == "kmeans" else f" {method.split()[0]},"
    return BenchmarkCase(
        f"CSV to labelled CSV,{name} {n:,} x {d}, k={k}",
        partial(make_rounded_blobs, n, d, k),
        ours=make_process_implementation("-m", "fastclust", *method.split(), *options),
        peers=peers,
        # Only k-means minimizes the inertia itself.
        quality=Quality("inertia", compute_inertia, 0.005 if method == "kmeans" else 0.03),
        options={"k": k},
        suite=suite,
        seeds=1,
    )


def generate_sweep_cases() -> Iterator[BenchmarkCase]:
    """Yield cases on small and medium files for each method that scikit-learn has too."""
    for method in MODELS:
        by_centers = method in ("kmeans", "bisect")
        is_feasible = limit_products(2e8) if by_centers else limit_pairs(2e9, max_clusters=25)
        for point in sample_grid(
            f"command, {method}", 3 if method == "kmeans" else 1, is_feasible, ["C"]
        ):
            yield make_case(point.n, point.d, point.k, "sweep", method)


CASES = [
    make_case(1_000_000, 10, 8, "full"),
    make_case(200, 4, 3, "quick"),
    make_case(40_000, 120, 25, "untuned"),
    *generate_sweep_cases(),
]
