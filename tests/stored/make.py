"""Store a fitted model of each kind, with its answers: python tests/stored/make.py VERSION.

A stored version is never made again, since users hold files like these.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

import fastclust as fc

METHODS = ["predict", "predict_proba", "transform", "score"]


def make_models():
    seeded = {"random_state": 0}
    return {
        "kmeans": fc.KMeans(3, **seeded),
        "kmeans_cosine": fc.KMeans(3, metric="cosine", **seeded),
        "minibatch": fc.MiniBatchKMeans(3, **seeded),
        "bisecting": fc.BisectingKMeans(3, **seeded),
        "fuzzy": fc.FuzzyCMeans(3, **seeded),
        "fuzzy_adaptive": fc.FuzzyCMeans(3, norm="adaptive", **seeded),
        "agglomerative": fc.AgglomerativeClustering(3),
        "agglomerative_gower": fc.AgglomerativeClustering(
            3, linkage="average", metric="gower", prediction_data=True
        ),
        "spectral": fc.SpectralClustering(3, prediction_data=True, **seeded),
        "spectral_rbf": fc.SpectralClustering(
            3, prediction_data=True, affinity="rbf", gamma=0.2, **seeded
        ),
        "kmedoids": fc.KMedoids(3, **seeded),
        "kmedoids_gower": fc.KMedoids(3, metric="gower", **seeded),
        "kmedoids_mahalanobis": fc.KMedoids(3, metric="mahalanobis", **seeded),
        "kmedoids_precomputed": fc.KMedoids(3, metric="precomputed", **seeded),
        "minibatch_stream": fc.MiniBatchKMeans(3, **seeded),
        "isodata": fc.ISODATA(3, **seeded),
    }


def main(version):
    directory = Path(__file__).with_name(f"v{version}")
    directory.mkdir()
    rng = np.random.default_rng(0)
    X, new = (np.tile(6 * np.eye(3), (n, 1)) + rng.normal(size=(3 * n, 3)) for n in (15, 4))
    for name, model in make_models().items():
        rows, queries = (cdist(X, X), cdist(new, X)) if "precomputed" in name else (X, new)
        model.fit(rows)
        if "stream" in name:
            model.partial_fit(rows)
        answers = {m: getattr(model, m)(queries) for m in METHODS if hasattr(model, m)}
        content = pickle.dumps((model, rows, queries, answers), protocol=4)
        (directory / f"{name}.pickle").write_bytes(content)


if __name__ == "__main__":
    main(int(sys.argv[1]))
