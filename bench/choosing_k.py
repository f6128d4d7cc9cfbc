"""How often each criterion finds the true k: ``python -m fastclust.bench.choosing_k``."""

import argparse
from collections import Counter

import numpy as np
from fastclust.bench.datasets import Array

FIRST_SEED = 1000  # The rule behind "auto" was chosen on lower seeds.


def make_round_clusters(seed: int, separation: float = 4.0) -> tuple[Array, int]:
    """Generate 2 to 50 round Gaussians in 2 to 10 dimensions; return the rows and their number.

    Sizes differ up to fivefold and deviations up to twofold. Two centers are at least `separation`
    times the larger of their deviations apart, and in most sets they are packed tightly.
    """
    rng = np.random.default_rng(seed)
    k = int(rng.choice([rng.integers(2, 11), rng.integers(2, 51)]))
    d = int(rng.choice([2, 2, 3, 5, 10]))
    deviations = rng.uniform(1, rng.choice([1, 2]), k)
    sizes = (rng.choice([30, 100]) * rng.uniform(1, rng.choice([1, 5]), k)).astype(int)
    side = 0.6 * separation * rng.choice([1, 1.5, 3]) * k ** (1 / d)
    centers = np.empty((0, d))
    while (n_centers := len(centers)) < k:
        center = rng.uniform(0, side, d)
        min_distances = separation * np.maximum(deviations[:n_centers], deviations[n_centers])
        if (np.linalg.norm(centers - center, axis=1) >= min_distances).all():
            centers = np.vstack([centers, center])
        else:
            side *= 1.002
    groups = np.repeat(np.arange(k), sizes)
    return centers[groups] + rng.normal(size=(len(groups), d)) * deviations[groups, None], k


def make_overlapping_clusters(seed: int) -> tuple[Array, int]:
    """Generate 15 to 50 Gaussians in 2 to 10 dimensions; return the rows and their number.

    Each center is 3 to 4 standard deviations from its nearest neighbor: on a lattice, or packed
    at random. Sizes differ up to twofold, and a third of the sets have elliptical groups.
    """
    rng = np.random.default_rng(seed)
    k, n_features = int(rng.integers(15, 51)), int(rng.choice([2, 2, 2, 3, 5, 10]))
    separation = rng.uniform(3, 4)
    if n_features <= 3 and rng.random() < 0.3:
        shape = (int(np.ceil(k ** (1 / n_features))),) * n_features
        centers = separation * np.column_stack(np.unravel_index(np.arange(k), shape))
    else:
        centers = np.zeros((1, n_features))
        while len(centers) < k:
            direction = rng.normal(size=n_features)
            offset = direction / np.linalg.norm(direction) * rng.uniform(separation, 4)
            center = rng.choice(centers) + offset
            if np.linalg.norm(centers - center, axis=1).min() >= separation:
                centers = np.vstack([centers, center])
    sizes = (rng.choice([60, 100, 200]) * rng.uniform(1, rng.choice([1, 2]), k)).astype(int)
    max_log_stretch = rng.choice([0, 0, 0.25])
    groups = []
    for center, size in zip(centers, sizes, strict=True):
        axes = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
        deviations = np.exp(max_log_stretch * rng.uniform(-1, 1, n_features))
        groups.append(center + rng.normal(size=(size, n_features)) * deviations @ axes)
    return np.vstack(groups), k


def main() -> None:
    """Print how often each criterion finds the true k."""
    from fastclust import select_k

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--separation", type=float, default=4.0, help="in standard deviations")
    parser.add_argument("--overlapping", action="store_true", help="15 to 50 overlapping groups")
    parser.add_argument("--default-ks", action="store_true", help="instead of 2 to 60")
    parser.add_argument("--gap-statistic", action="store_true", help="include it; it is slow")
    arguments = parser.parse_args()
    n_correct: Counter[str] = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + arguments.sets):
        if arguments.overlapping:
            X, k = make_overlapping_clusters(seed)
        else:
            X, k = make_round_clusters(seed, arguments.separation)
        ks = None if arguments.default_ks else range(2, min(60, len(X) // 2) + 1)
        selection = select_k(X, ks, random_state=seed)
        choices = {"auto": selection.best_k} | selection.votes
        if arguments.gap_statistic:
            choices["gap"] = select_k(X, ks, criterion="gap", random_state=seed).best_k
        n_correct.update({name: int(choice == k) for name, choice in choices.items()})
        n_correct["auto, within 1"] += abs(selection.best_k - k) <= 1
    for name, count in n_correct.most_common():
        print(f"{name:20}{count / arguments.sets:6.1%}")


if __name__ == "__main__":
    main()
