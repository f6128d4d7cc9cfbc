"""Generated shapes with known groups, and how well spectral clustering recovers them.

``python -m fastclust.bench.shapes`` prints the scores. Background noise and outliers carry the
label -1 and are left out of the score, though the method has to cluster them too.
"""

import argparse
import warnings
from collections.abc import Callable

import numpy as np
from fastclust.bench.generators import (
    TAU,
    Points,
    add_near_duplicates,
    add_noise,
    add_outliers,
    convert_polar,
    embed_groups,
    make_arc,
    make_blob,
    make_blobs,
    make_box,
    make_chain_links,
    make_disc,
    make_heavy_tails,
    make_lattice,
    make_mixture,
    make_moons,
    make_polyline,
    make_rings,
    make_shell,
    make_simplex,
    make_spirals,
    make_zigzags,
    round_columns,
    sample_centers,
)
from numpy.random import Generator
from numpy.typing import NDArray

ShapeGenerator = Callable[[Generator], list[Points]]


# Groups with clear space between them: the ones on which k should be found too.
SEPARATED: dict[str, ShapeGenerator] = {
    "moons": lambda r: make_moons(r, (200, 200), (0.05, 0.05)),
    "unequal moons": lambda r: make_moons(r, (100, 300), (0.08, 0.05)),
    "two rings": lambda r: make_rings(r, [300, 500], 0.06),
    "three rings": lambda r: make_rings(r, [300, 600, 900], 0.07),
    "chain links": make_chain_links,
    "core in a shell": lambda r: [
        make_blob(r, 400, (0, 0, 0), 0.06),
        make_shell(r, 400, (0, 0, 0), 1, 0.05),
    ],
    "two spirals": lambda r: make_spirals(r, 400, 2, 2, 0.012),
    "three thin spirals": lambda r: make_spirals(r, 104, 3, 1.25, 0.003),
    "zigzags": lambda r: make_zigzags(r, 150, 0.06),
    "stripes": lambda r: [make_box(r, 500, (0, i), (10, i + 0.45)) for i in range(4)],
    "bars and a blob": lambda r: [
        make_box(r, 200, (0, 0), (4, 1)),
        make_box(r, 100, (0.5, 1.7), (1.2, 5.5)),
        make_blob(r, 100, (3, 3), 0.35),
    ],
    "smile": lambda r: [
        make_shell(r, 500, (0, 0), 3, 0.06),
        make_arc(r, 150, (0, 0), 1.8, (0.58, 0.92), 0.06),
        *(make_blob(r, 80, (x, 1), 0.15) for x in (-1, 1)),
    ],
    "seven blobs in 3-D": lambda r: make_blobs(r, 30, 7, 8, 3),
    "twelve blobs": lambda r: make_blobs(r, 80, 12, 8),
    "blobs in 30-D": lambda r: [make_blob(r, 150, 2 * r.normal(size=30)) for _ in range(6)],
    "unequal sizes": lambda r: [
        *(make_blob(r, 1000, c, 0.5) for c in [(0, 0), (5, 0), (2, 5)]),
        *(make_blob(r, 50, c, 1.2) for c in [(30, 0), (40, 0), (35, 9), (35, -9)]),
    ],
    "unequal scales": lambda r: [make_blob(r, 150, (6 * s, 0), s) for s in (0.01, 0.1, 1, 10)],
    "small groups": lambda r: [
        make_blob(r, n, c) for n, c in zip((8, 12, 20, 40), sample_centers(r, 4, 10), strict=True)
    ],
    "duplicates": lambda r: [
        g.repeat(r.integers(1, 25, len(g)), 0) for g in make_blobs(r, 60, 3, 9)
    ],
    "rounded": lambda r: [np.round(g, 1) for g in make_moons(r, (1500, 1500), (0.05, 0.05))],
}

TOUCHING: dict[str, ShapeGenerator] = {
    "noisy moons": lambda r: make_moons(r, (500, 500), (0.11, 0.11)),
    "noisy rings": lambda r: make_rings(r, [400, 800], 0.15),
    "sparse rings": lambda r: make_rings(r, [100, 150, 200], 0.06),
    "noisy spirals": lambda r: make_spirals(r, 500, 2, 1.5, 0.032),
    "two overlapping": lambda r: [
        make_blob(r, 1000, (0, 0), (1, 1.4)),
        make_blob(r, 1000, (3.7, 1), 1),
    ],
    "three overlapping": lambda r: make_blobs(r, 50, 3, 3.5, 4),
    "four touching in 3-D": lambda r: make_blobs(r, 100, 4, 4, 3),
    "five unequal": lambda r: [
        make_blob(r, n, c)
        for n, c in zip((40, 80, 150, 300, 500), sample_centers(r, 5, 5), strict=True)
    ],
    "fifteen touching": lambda r: make_blobs(r, 200, 15, 4.6),
    "fifteen overlapping": lambda r: make_blobs(r, 200, 15, 3.3),
    "thirty touching": lambda r: make_blobs(r, 80, 30, 4.4),
    "nine on a grid": lambda r: [make_blob(r, 60, (4 * (i % 3), 4 * (i // 3))) for i in range(9)],
    "long blobs": lambda r: [make_blob(r, 250, (0, 5 * i), (6, 0.9)) for i in range(3)],
    "heavy tails": make_heavy_tails,
    "dense in sparse": lambda r: [make_blob(r, 100, (0, 0), 0.25), make_blob(r, 100, (3, 0), 1.3)],
    "three densities": lambda r: [
        make_blob(r, 300, c, s) for c, s in [((-9, -5), 1), ((-4.5, 0), 2.5), ((2, 0.5), 0.5)]
    ],
    "diamonds": lambda r: [make_box(r, 400, (i, i), (i + 1.05, i + 1.05)) for i in range(2)],
    "narrow gap": lambda r: [
        np.c_[side * (0.1 + 2 * r.random(500)), side * (3 * r.random(500) ** 1.8 - 1.5)]
        for side in (-1, 1)
    ],
    "discs with necks": lambda r: [
        make_disc(r, int(11 * radius**2), center, radius)
        for center, radius in [
            ((0, 0), 5),
            ((-7.7, 0), 2.5),
            ((-12, -1), 1.8),
            ((14, 0), 3.2),
            ((14, 7), 3.6),
            ((-6, 12), 4),
            ((4, 12), 2),
        ]
    ],
    "disc in a cup": lambda r: [
        make_disc(r, 90, (0, 0), 1),
        np.vstack(
            [make_disc(r, 30, c, 0.58) for c in convert_polar(1.75, np.linspace(3.6, 5.8, 5))]
        ),
    ],
    "blobs in an arc": lambda r: [
        make_arc(r, 110, (0, 0), 3, (-0.15, 0.65), 0.1),
        *(make_blob(r, 95, (x, 0), 0.42) for x in (-1.2, 1.2)),
    ],
    "disc in a band": lambda r: [
        make_disc(r, 20, (0, 0), 0.8),
        (band := make_disc(r, 200, (0, 0), 3))[np.hypot(*band.T) > 1.45],
        *(make_blob(r, 45, (x, 8), 0.8) for x in (-2, 2)),
    ],
    "star": lambda r: [
        make_blob(r, 200, (0, 0), 0.6),
        *(make_blob(r, 200, (3 * s, 0), (0.9, 0.4)) for s in (-1, 1)),
        *(make_blob(r, 200, (0, 3 * s), (0.4, 0.9)) for s in (-1, 1)),
    ],
    "blob in a haze": lambda r: [
        make_disc(r, 100, (0, 0), 1),
        (halo := make_disc(r, 60, (0, 0), 2.6))[np.hypot(*halo.T) > 1.25],
        *(make_blob(r, 45, (x, 7), 0.6) for x in (-1.5, 1.5)),
    ],
    "dense beside sparse": lambda r: [
        make_box(r, 800, (0, 0), (1, 1)),
        make_box(r, 200, (1.1, -1), (4, 2)),
    ],
    "lattices": lambda r: [
        np.mgrid[:a, :b].reshape(2, -1).T + np.array(corner, float)
        for a, b, corner in [(30, 4, (0, 0)), (8, 8, (0, 4.6)), (20, 12, (8.6, 4.6))]
    ],
    "curves": lambda r: [
        np.c_[t := r.uniform(-1, 1, 400), side * t**2]
        + make_blob(r, 400, (0.5 * side, -0.75 * side), 0.09)
        for side in (-1, 1)
    ],
    "line by a blob": lambda r: [
        make_polyline(r, 200, [(-8, 0), (8, 0)], 0.1),
        make_blob(r, 50, (0, 1.7), 0.4),
    ],
}

# The last array of each of these is noise.
CLUTTERED: dict[str, ShapeGenerator] = {
    "bridge": lambda r: [
        *(make_blob(r, 300, (x, 0)) for x in (0, 9)),
        make_polyline(r, 40, [(2, 0), (7, 0)], 0.05),
    ],
    "bridged rings": lambda r: [
        *make_rings(r, [400, 700], 0.06),
        make_polyline(r, 10, [(1, 0), (2, 0)], 0.02),
    ],
    "far outliers": lambda r: [*make_blobs(r, 200, 3, 6), make_shell(r, 8, (0, 0), 200, 30)],
    "outlier clumps": lambda r: [
        *make_moons(r, (350, 350), (0.07, 0.07)),
        np.vstack([make_blob(r, 4, c, 0.05) for c in [(-4, -4), (-4, 4), (4, -4), (4, 4)]]),
    ],
    "a far dozen": lambda r: [*make_blobs(r, 800, 3, 4.5), make_blob(r, 12, (60, 60), 0.3)],
    "blobs in noise": lambda r: [*make_blobs(r, 150, 5, 7), make_box(r, 200, (-5, -5), (27, 27))],
    "rings in noise": lambda r: [
        *make_rings(r, [400, 600], 0.05),
        make_box(r, 100, (-3, -3), (3, 3)),
    ],
    "moons in noise": lambda r: [
        *make_moons(r, (400, 400), (0.06, 0.06)),
        make_box(r, 150, (-2, -1), (3, 2)),
    ],
    "zigzags in noise": lambda r: [*make_zigzags(r, 150, 0.06), make_box(r, 60, (-1, -1), (5, 5))],
    "bands in noise": lambda r: [
        *(make_arc(r, 900, (x, 0), 2, (0.1, 0.9), 0.17) for x in (0, 5.3)),
        *(make_disc(r, 350, (x, 0), 0.9) for x in (0, 5.3)),
        make_box(r, 800, (-2, 3), (7, 3.7)),
        make_box(r, 330, (-3, -3), (8, 4.5)),
    ],
}


# Unequal sizes and densities, many groups or dimensions, near-duplicates and rounded columns.
UNTIDY: dict[str, ShapeGenerator] = {
    "90% and small groups": lambda r: make_mixture(r, [1800, 120, 50, 20, 10], 10),
    "99.5% and 0.5%": lambda r: make_simplex(r, [1990, 10], 11, 3),
    "1% in 10-D": lambda r: make_simplex(r, [1980, 20], 8, 10),
    "small groups in 50-D": lambda r: make_simplex(r, [1000, 300, 40, 15], 12, 50),
    "geometric sizes": lambda r: make_mixture(r, [800, 400, 200, 100, 50, 25, 12], 8),
    "touching, geometric sizes": lambda r: make_mixture(r, [900, 300, 100, 40], 5),
    "moons and a small group": lambda r: [
        *make_moons(r, (500, 500), (0.07, 0.07)),
        make_blob(r, 9, (3, 2), 0.07),
    ],
    "rings and small groups": lambda r: [
        *make_rings(r, [400, 700], 0.06),
        *(make_blob(r, 12, (x, 3), 0.1) for x in (-3, 3)),
    ],
    "100-fold densities": lambda r: make_mixture(r, 200, 5.5, spreads=[1, 1, 0.3, 0.1, 0.1]),
    "dense core in a halo": lambda r: [
        make_blob(r, 300, (0, 0), 0.1),
        make_shell(r, 300, (0, 0), 2, 0.45),
        make_blob(r, 100, (7, 0), 0.6),
    ],
    "densities in 5-D": lambda r: make_mixture(r, 200, 5, 5, spreads=[1.2, 1, 0.7, 0.5]),
    "dense and sparse moons": lambda r: make_moons(r, (90, 900), (0.1, 0.04)),
    "20 overlapping": lambda r: make_lattice(r, 120, 20, 4),
    "15 overlapping by half": lambda r: make_lattice(r, 200, 15, 3.3),
    "35 touching": lambda r: make_mixture(r, r.integers(50, 110, 35), 4.5),
    "50 touching": lambda r: make_lattice(r, 60, 50, 5),
    "50 in 8-D": lambda r: make_mixture(r, r.integers(20, 60, 50), 7, 8),
    "16 in 32-D": lambda r: make_simplex(r, [64] * 16, 9, 32),
    "overlapping in 20-D": lambda r: make_simplex(r, [300] * 4, 5, 20),
    "overlapping in 50-D": lambda r: make_simplex(r, [400] * 3, 6, 50),
    "groups of groups": lambda r: [
        group + center
        for center in sample_centers(r, 3, 40)
        for group in make_mixture(r, [80] * 3, 5.5)
    ],
    "touching center, far ring": lambda r: [
        *make_lattice(r, 40, 7, 5),
        *(make_blob(r, 40, c + 5) for c in convert_polar(24, TAU * np.arange(6) / 6)),
    ],
    "nested rings and cores": lambda r: [
        make_shell(r, 700, (0, 0), 5, 0.12),
        *(make_shell(r, 200, (x, 0), 1.5, 0.1) for x in (-2.2, 2.2)),
        *(make_blob(r, 60, (x, 0), 0.2) for x in (-2.2, 2.2)),
    ],
    "nested shells": lambda r: [make_shell(r, 250 * i, (0, 0, 0), i, 0.09) for i in (1, 2, 3)],
    "rings in 20-D": lambda r: embed_groups(r, make_rings(r, [300, 600], 0.05), 20, 0.05),
    "moons in 50-D": lambda r: embed_groups(r, make_moons(r, (300, 500), (0.05, 0.05)), 50, 0.04),
    "near-duplicates in 5-D": lambda r: add_near_duplicates(
        r, make_simplex(r, [60] * 3, 6, 5), (20, 20), 0.01
    ),
    "near-duplicate moons": lambda r: add_near_duplicates(
        r, make_moons(r, (150, 150), (0.05, 0.05)), (8, 8), 0.001
    ),
    "varying near-duplicates": lambda r: add_near_duplicates(
        r, make_mixture(r, [50] * 4, 7, 3), (1, 30), 0.005
    ),
    "near-duplicate triples": lambda r: add_near_duplicates(
        r, make_mixture(r, [120] * 4, 5), (3, 3), 0.001
    ),
    "integer column": lambda r: round_columns(make_lattice(r, 800, 3, 7), [1, 1e-6]),
    "integer columns in 4-D": lambda r: round_columns(
        make_simplex(r, [700] * 4, 7, 4), [1, 1, 1e-6, 1e-6]
    ),
    "all integers": lambda r: round_columns(make_mixture(r, [600] * 4, 5), [0.5, 0.5]),
    "unequal steps": lambda r: round_columns(make_mixture(r, [1000, 600, 300], 6), [1, 0.05]),
    "rounded rings": lambda r: round_columns(make_rings(r, [800, 1600], 0.06), [0.2, 1e-6]),
    "binary column": lambda r: [
        np.c_[g, r.integers(2, size=len(g))] for g in make_mixture(r, [700] * 3, 6)
    ],
}

# As in CLUTTERED, the last array is noise.
NOISY: dict[str, ShapeGenerator] = {
    "30% noise": lambda r: add_noise(r, make_mixture(r, [250] * 6, 9), 0.3),
    "noise in 10-D": lambda r: add_noise(r, make_simplex(r, [300] * 4, 8, 10), 0.1),
    "unequal groups in noise": lambda r: add_noise(
        r, make_mixture(r, [1200, 300, 100, 50], 10), 0.05
    ),
    "spirals in noise": lambda r: add_noise(r, make_spirals(r, 700, 2, 1.5, 0.012), 0.08),
    "bars in noise": lambda r: add_noise(
        r,
        [
            *(make_box(r, 500, (0, 1.5 * i), (12, 1.5 * i + 0.8)) for i in range(3)),
            *(
                make_disc(r, n, (x, 7), np.sqrt(n / 160))
                for n, x in [(100, 1), (600, 6), (200, 11)]
            ),
        ],
        0.1,
    ),
    "nested rings in noise": lambda r: add_noise(r, make_rings(r, [300, 700, 1100], 0.08), 0.1),
    "small group and outliers": lambda r: add_outliers(r, make_mixture(r, [500, 500, 8], 17), 3),
    "touching and outliers": lambda r: add_outliers(r, make_mixture(r, [300] * 5, 4.5), 20),
    "outliers in 20-D": lambda r: add_outliers(r, make_simplex(r, [600, 300, 25], 9, 20), 15),
    "many outliers": lambda r: add_outliers(r, make_moons(r, (400, 400), (0.07, 0.07)), 40),
}

KINDS = {
    "separated": SEPARATED,
    "touching": TOUCHING,
    "cluttered": CLUTTERED,
    "untidy": UNTIDY,
    "noisy": NOISY,
}
SHAPES = SEPARATED | TOUCHING | CLUTTERED | UNTIDY | NOISY
SPLITS = {"tuning": list(SHAPES)[::2], "held-out": list(SHAPES)[1::2]}


def make_shape(name: str, seed: int) -> tuple[Points, NDArray[np.intp]]:
    """Return the shuffled rows of one shape and their groups."""
    rng = np.random.default_rng(seed)
    groups = SHAPES[name](rng)
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    if name in CLUTTERED | NOISY:
        labels[labels == len(groups) - 1] = -1
    order = rng.permutation(len(labels))
    return np.vstack(groups)[order], labels[order]


def score_shape(name: str, seed: int) -> list[float]:
    """Return the adjusted Rand index given k, with "auto", by scikit-learn, and if k is found."""
    from sklearn import cluster
    from sklearn.metrics import adjusted_rand_score

    from fastclust import SpectralClustering

    X, groups = make_shape(name, seed)
    k, is_scored = int(groups.max()) + 1, groups >= 0
    automatic = SpectralClustering("auto", random_state=0)
    peer = cluster.SpectralClustering(k, affinity="nearest_neighbors", random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        scores = [
            adjusted_rand_score(groups[is_scored], model.fit_predict(X)[is_scored])
            for model in (SpectralClustering(k, random_state=0), automatic, peer)
        ]
    return [*scores, automatic.n_clusters_ == k]


def main() -> None:
    """Print the mean scores of each shape and each kind."""
    parser = argparse.ArgumentParser(description="Score spectral clustering on generated shapes.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--half", choices=SPLITS, default="held-out")
    arguments, scores = parser.parse_args(), {}
    format_line = "{:<28}{:>9.3f}{:>9.3f}{:>14.3f}{:>9.0%}".format
    print(f"{'':<28}{'given k':>9}{'auto':>9}{'scikit-learn':>14}{'k found':>9}")
    for name in SPLITS[arguments.half]:
        scores[name] = np.mean([score_shape(name, seed) for seed in arguments.seeds], axis=0)
        print(format_line(name, *scores[name]), flush=True)
    for kind, names in (KINDS | {"all": SHAPES}).items():
        rows = [scores[name] for name in names if name in scores]
        print(format_line(f"{kind} ({len(rows)})", *np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
