"""The search for k that `select_k` and the command share."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from fastclust._methods.scores import rules
from fastclust._methods.scores.choice import KChoice, KChooser
from fastclust._methods.scores.sweepers import Sweeper
from fastclust._methods.scores.sweeps import Partition, Sweep, check_ks
from fastclust._runtime.arrays import Array

_DEFAULT_MAX_KS = (30, 60, 120)


def search_k[Fit](
    sweeper: Sweeper,
    fit_all_rows: Callable[[int, Partition, Sweep], tuple[Fit, Partition]],
    ks: Iterable[int] | None,
    criterion: str,
    rng: np.random.Generator,
) -> tuple[KChoice, Fit]:
    """Choose among `ks`, or in a default range that grows as needed; return the fit at that k too.

    `fit_all_rows(k, partition, sweep)` fits all rows, starting from the sweep's `partition` if it
    can, and returns the fit with its partition of the sweep's rows. That partition is scored in
    place of the first, and if another k then wins, it is fitted in turn.
    """
    given_ks = None if ks is None else check_ks(ks, sweeper.count_rows()[0])
    chooser = _sweep_range(sweeper, given_ks, criterion, rng)
    chooser = _sweep_without_outliers(sweeper, chooser, given_ks, rng) or chooser
    sweep = chooser.sweep
    fits: dict[int, Fit] = {}
    while (k := (choice := chooser.choose()).best_k) not in fits:
        index = int(sweep.ks.searchsorted(k))
        fits[k], partition = fit_all_rows(k, sweep.partitions[index], sweep)
        chooser.update(index, partition)
    return replace(choice, n_excluded=sweep.n_excluded), fits[k]


def _sweep_range(
    sweeper: Sweeper, ks: Array | None, criterion: str, rng: np.random.Generator
) -> KChooser:
    if ks is not None:
        return KChooser(sweeper.sweep(ks, rng), criterion, rng)
    n_rows, total_count = sweeper.count_rows()
    min_k = min(2, n_rows)
    limit = max(min(n_rows, int(total_count) // 2), min_k)
    for max_k in _DEFAULT_MAX_KS:
        sweep = sweeper.sweep(np.arange(min_k, min(max_k, limit) + 1), rng)
        chooser = KChooser(sweep, criterion, rng)
        if max_k >= limit or not _needs_larger_range(chooser, max_k == _DEFAULT_MAX_KS[0]):
            break
    return chooser


def _needs_larger_range(chooser: KChooser, is_first_range: bool) -> bool:
    max_k, n_clusters = int(chooser.sweep.ks[-1]), chooser.count_inlier_clusters()
    if chooser.sweep.eigenvalues is not None:
        votes = chooser.choose().votes
        if "eigengap" in votes:
            return 3 * votes["eigengap"] > 2 * max_k
    curves = chooser.get_curves()[0]
    if chooser.has_outliers and 3 * n_clusters <= 2 * max_k:
        return not rules.find_confirmed_k(curves) or n_clusters < 2
    if is_first_range:
        return rules.may_have_more_clusters(curves)
    # Rows without clusters have a silhouette that rises too, but only slowly.
    is_rising = rules.is_rising(curves, "silhouette") and rules.has_clear_clusters(curves)
    return is_rising and not rules.find_confirmed_k(curves)


def _sweep_without_outliers(
    sweeper: Sweeper, chooser: KChooser, ks: Array | None, rng: np.random.Generator
) -> KChooser | None:
    """Sweep with no weight on the outliers, if they leave too few clusters for the other rows."""
    sweep, n_clusters = chooser.sweep, chooser.count_inlier_clusters()
    if len(sweep.ks) < 2 or not chooser.has_outliers or n_clusters >= sweep.ks[-1]:
        return None
    if n_clusters > 1 and rules.find_confirmed_k(chooser.get_curves()[0]):
        return None
    if (trimmed := sweeper.exclude_outliers(sweep)) is None:
        return None
    candidate = _sweep_range(trimmed, ks, chooser.criterion, rng)
    curves = candidate.get_curves()[0]
    is_better = rules.choose_automatically(curves) > n_clusters and rules.has_clear_clusters(curves)
    return candidate if is_better and candidate.has_inlier_clusters() else None
