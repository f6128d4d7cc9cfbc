"""Generators of groups of points, from which `shapes` builds its data sets."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.float64]
TAU = 2 * np.pi


def make_blob(rng: Generator, n: int, center: ArrayLike, spread: ArrayLike = 1.0) -> Points:
    return np.add(center, np.asarray(spread) * rng.normal(size=(n, np.size(center))))


def make_box(rng: Generator, n: int, low: ArrayLike, high: ArrayLike) -> Points:
    return rng.uniform(np.asarray(low), np.asarray(high), size=(n, np.size(low)))


def make_shell(rng: Generator, n: int, center: ArrayLike, radius: float, noise: float) -> Points:
    directions = rng.normal(size=(n, np.size(center)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return radius * directions + make_blob(rng, n, center, noise)


def make_disc(rng: Generator, n: int, center: ArrayLike, radius: float) -> Points:
    """Make evenly spaced points in a disc: a Fermat spiral with jitter."""
    radii, angles = radius * np.sqrt((np.arange(n) + 0.5) / n), 2.39996 * np.arange(n)
    return convert_polar(radii, angles) + make_blob(rng, n, center, 0.35 * radius / np.sqrt(n))


def convert_polar(radii: ArrayLike, angles: ArrayLike) -> Points:
    radii, angles = np.asarray(radii), np.asarray(angles)
    return np.c_[radii * np.cos(angles), radii * np.sin(angles)]


def make_arc(
    rng: Generator,
    n: int,
    center: ArrayLike,
    radius: float,
    turns: tuple[float, float],
    noise: float,
) -> Points:
    return convert_polar(radius, TAU * rng.uniform(*turns, n)) + make_blob(rng, n, center, noise)


def make_polyline(rng: Generator, n: int, corners: ArrayLike, noise: float) -> Points:
    x, y = np.transpose(corners)
    arc_lengths = np.r_[0, np.hypot(np.diff(x), np.diff(y)).cumsum()]
    positions = rng.uniform(0, arc_lengths[-1], n)
    return np.c_[
        np.interp(positions, arc_lengths, x), np.interp(positions, arc_lengths, y)
    ] + make_blob(rng, n, (0, 0), noise)


def make_spirals(rng: Generator, n: int, arms: int, turns: float, noise: float) -> list[Points]:
    t = np.linspace(0.04, 1, n) ** 0.8
    angles = [TAU * (turns * t + arm / arms) for arm in range(arms)]
    return [convert_polar(t, angle) + make_blob(rng, n, (0, 0), noise) for angle in angles]


def sample_centers(rng: Generator, k: int, separation: float, d: int = 2) -> Points:
    """Sample ``k`` centers at least ``separation`` apart in a box."""
    centers = np.zeros((0, d))
    while len(centers) < k:
        center = rng.uniform(0, 1.35 * separation * k ** (1 / d), d)
        if (np.linalg.norm(centers - center, axis=1) > separation).all():
            centers = np.vstack([centers, center])
    return centers


def make_blobs(rng: Generator, n: int, k: int, separation: float, d: int = 2) -> list[Points]:
    return [
        make_blob(rng, n, c, rng.uniform(0.75, 1.15, d))
        for c in sample_centers(rng, k, separation, d)
    ]


def make_moons(rng: Generator, sizes: tuple[int, int], noises: tuple[float, float]) -> list[Points]:
    return [
        make_arc(rng, sizes[0], (0, 0), 1, (0, 0.5), noises[0]),
        make_arc(rng, sizes[1], (1, 0.5), 1, (0.5, 1), noises[1]),
    ]


def make_rings(rng: Generator, sizes: list[int], noise: float) -> list[Points]:
    return [make_shell(rng, n, (0, 0), 1 + i, noise) for i, n in enumerate(sizes)]


def make_zigzags(rng: Generator, n: int, noise: float) -> list[Points]:
    return [
        make_polyline(rng, 2 * n, [(0, 0), (1, 3), (2, 0), (3, 3), (4, 0)], noise),
        make_blob(rng, n // 2, (1, -0.2), 0.15),
        make_polyline(rng, n, [(0, 4.2), (4, 4.2)], noise),
    ]


def make_chain_links(rng: Generator) -> list[Points]:
    first, second = (np.c_[make_shell(rng, 500, (0, 0), 1, 0), np.zeros(500)] for _ in range(2))
    return [
        ring + make_blob(rng, 500, (0, 0, 0), 0.07) for ring in (first, second[:, ::-1] + (0, 1, 0))
    ]


def make_heavy_tails(rng: Generator) -> list[Points]:
    return [center + rng.standard_t(2.5, (300, 2)) for center in sample_centers(rng, 4, 9)]


def make_mixture(
    rng: Generator, sizes: ArrayLike, separation: float, d: int = 2, spreads: ArrayLike = 1.0
) -> list[Points]:
    """Make Gaussian groups of these ``sizes`` whose centers are at least ``separation`` apart."""
    sizes, spreads = np.broadcast_arrays(sizes, spreads)
    centers = sample_centers(rng, len(sizes), separation, d)
    return [make_blob(rng, n, c, s) for n, c, s in zip(sizes, centers, spreads, strict=True)]


def make_simplex(rng: Generator, sizes: list[int], separation: float, d: int) -> list[Points]:
    """Make unit Gaussian groups in ``d`` dimensions, every two exactly ``separation`` apart."""
    return [make_blob(rng, n, separation / np.sqrt(2) * np.eye(d)[i]) for i, n in enumerate(sizes)]


def make_lattice(rng: Generator, n: int, k: int, separation: float) -> list[Points]:
    """Make ``k`` unit Gaussians on a perturbed triangular lattice with this ``separation``."""
    row, column = np.divmod(np.arange(k), int(np.ceil(np.sqrt(k))))
    centers = separation * np.c_[column + row % 2 / 2, row * np.sqrt(0.75)]
    return [make_blob(rng, n, center + rng.normal(0, 0.05 * separation, 2)) for center in centers]


def add_near_duplicates(
    rng: Generator, groups: list[Points], counts: tuple[int, int], jitter: float
) -> list[Points]:
    """Repeat each row a number of times in the closed range ``counts``, and add ``jitter``."""
    groups = [g.repeat(rng.integers(*counts, len(g), endpoint=True), 0) for g in groups]
    return [group + rng.normal(0, jitter, group.shape) for group in groups]


def round_columns(groups: list[Points], steps: ArrayLike) -> list[Points]:
    """Round each column to a multiple of its entry in ``steps``."""
    return [np.round(group / steps) * steps for group in groups]


def add_noise(rng: Generator, groups: list[Points], fraction: float) -> list[Points]:
    """Append uniform background noise, ``fraction`` times as many rows as the groups have."""
    X = np.vstack(groups)
    margin = 0.1 * np.ptp(X, axis=0)
    return [*groups, make_box(rng, int(fraction * len(X)), X.min(0) - margin, X.max(0) + margin)]


def add_outliers(rng: Generator, groups: list[Points], count: int) -> list[Points]:
    """Append ``count`` isolated rows at 3 to 30 times the radius of the data."""
    X = np.vstack(groups)
    radius = np.linalg.norm(X - X.mean(0), axis=1).max()
    directions = make_shell(rng, count, np.zeros(X.shape[1]), 1, 0)
    return [*groups, X.mean(0) + radius * rng.uniform(3, 30, (count, 1)) * directions]


def embed_groups(rng: Generator, groups: list[Points], d: int, noise: float) -> list[Points]:
    """Rotate the groups into ``d`` dimensions, and add isotropic ``noise``."""
    basis = np.linalg.qr(rng.normal(size=(d, groups[0].shape[1])))[0]
    return [g @ basis.T + rng.normal(0, noise, (len(g), d)) for g in groups]
