"""Choosing among the partitions of a sweep.

The reported scores are those of all rows. The votes use scores from which outliers and the effects
of duplicate rows have been removed.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from fastclust._methods.distances import Space
from fastclust._methods.scores import rules
from fastclust._methods.scores.duplicates import Duplicates, find_spikes, measure_duplicates
from fastclust._methods.scores.outliers import find_outliers
from fastclust._methods.scores.rules import Curves
from fastclust._methods.scores.scorer import (
    FUZZY_SCORES,
    GAP_ERROR,
    SPREAD_SCORES,
    Scorer,
    has_centers,
)
from fastclust._methods.scores.sweeps import Partition, Sweep
from fastclust._runtime.arrays import Array
from fastclust._runtime.options import check_choice

_GEOMETRIC = (*SPREAD_SCORES, "gap")
CRITERIA = ("auto", "silhouette", *_GEOMETRIC, *FUZZY_SCORES, "eigengap")

# A minority above both limits may be the second of two clusters rather than outliers.
_MAX_OUTLIER_FRACTION, _MAX_OUTLIER_COUNT = 0.01, 4


@dataclass(frozen=True)
class KChoice:
    best_k: int
    ks: Array
    scores: dict[str, Array]  # one value for each k; NaN where it is undefined
    criterion: str
    votes: dict[str, int]  # the k that each criterion would choose
    n_excluded: int = field(default=0, kw_only=True)  # distant rows that got no weight in the fits

    def __repr__(self) -> str:
        columns = [["k", *(f"{k}{'*' if k == self.best_k else ' '}" for k in self.ks)]]
        for name, values in self.scores.items():
            marks = ("*" if k == self.votes.get(name) else " " for k in self.ks)
            columns.append([name, *(f"{v:.5g}{m}" for v, m in zip(values, marks, strict=True))])
        for column in columns:
            column[0] += " "
            width = max(map(len, column))
            column[:] = (cell.rjust(width) for cell in column)
        lines = (" ".join(cells).rstrip() for cells in zip(*columns, strict=True))
        ending = f"Best k: {self.best_k} (criterion: {self.criterion}; * marks each one's choice)"
        note = f"Outliers given no weight in the fits: {self.n_excluded}"
        return "\n".join([*lines, *[note] * bool(self.n_excluded), ending])


def check_criterion(
    criterion: str, space: Space, *, fuzzy: bool = False, spectral: bool = False
) -> str:
    criterion = check_choice(criterion, "criterion", CRITERIA)
    if criterion in FUZZY_SCORES and not fuzzy:
        raise ValueError(f"criterion={criterion!r} needs memberships, such as FuzzyCMeans gives.")
    if criterion == "eigengap" and not spectral:
        raise ValueError("criterion='eigengap' needs eigenvalues, which SpectralClustering gives.")
    if criterion in _GEOMETRIC and not has_centers(space):
        raise ValueError(
            f"criterion={criterion!r} needs clusters with centers, which metric={space.metric!r} "
            "does not give. Use 'silhouette'."
        )
    return criterion


class _ScoreTable:
    """The scores of a sweep's partitions on the rows `indices`, corrected for `duplicates`."""

    def __init__(
        self,
        sweep: Sweep,
        rng: np.random.Generator,
        with_gap: bool,
        indices: Array | None = None,
        duplicates: Duplicates = Duplicates(),  # noqa: B008 (immutable)
    ) -> None:
        self.indices = indices
        if indices is not None:
            sweep = sweep.take(indices)
        if duplicates.multiplicity > 1:
            weights = sweep.get_weights() / duplicates.multiplicity
            sweep = replace(sweep, weights=weights, weights_are_counts=False)
        self.scorer = Scorer(sweep, rng, with_gap, duplicates.resolution)
        self.scores = self.scorer.score(sweep.partitions)
        self.partitions = list(sweep.partitions)

    def count_clusters(self) -> Array:
        return np.array([partition.n_clusters for partition in self.partitions])

    def update(self, index: int, partition: Partition) -> None:
        if self.indices is not None:
            partition = partition.take(self.indices)
        self.partitions[index] = partition
        for name, values in self.scorer.score([partition]).items():
            self.scores[name][index] = values[0]


class KChooser:
    """Scores a sweep by every criterion that applies (the gap only on request), and chooses k."""

    def __init__(self, sweep: Sweep, criterion: str, rng: np.random.Generator) -> None:
        self.sweep = sweep
        self.criterion = check_criterion(
            criterion,
            sweep.space,
            fuzzy=sweep.partitions[0].membership is not None,
            spectral=sweep.eigenvalues is not None,
        )
        with_gap, weights = criterion == "gap", sweep.get_weights()
        self._reported = self._all_rows = _ScoreTable(sweep, rng, with_gap)
        sample = self._reported.scorer.silhouettes
        counts = sample.weights / (1 if sample.are_counts else sample.weights.mean())
        duplicates = measure_duplicates(sample.space, sample.weights, counts, int(sweep.ks[-1]))
        if duplicates != Duplicates():
            self._all_rows = _ScoreTable(sweep, rng, with_gap, duplicates=duplicates)

        is_outlier = find_outliers(sweep.space, weights, [each.labels for each in sweep.partitions])
        if has_centers(sweep.space):
            is_outlier |= find_spikes(sweep.space.rows, sweep.weights)
        self._inliers: _ScoreTable | None = None
        if is_outlier.any() and np.count_nonzero(~is_outlier) > 1:
            # The extra partition shows whether BIC prefers the inliers as one cluster.
            whole = Partition(np.zeros(np.count_nonzero(~is_outlier), np.intp))
            self._inliers = _ScoreTable(
                sweep, rng, with_gap, np.flatnonzero(~is_outlier), duplicates
            )
            one_cluster = self._inliers.scorer.score([whole])
            self._one_cluster_bic = one_cluster.get("bic", [np.nan])[0]
            self._are_isolated = weights[is_outlier].sum() <= max(
                _MAX_OUTLIER_FRACTION * weights.sum(), _MAX_OUTLIER_COUNT
            )

    def update(self, index: int, partition: Partition) -> None:
        """Replace the partition at `sweep.ks[index]`, and score it if it differs."""
        if partition.membership is None and np.array_equal(
            partition.labels, self._reported.partitions[index].labels
        ):
            return
        for table in {self._reported, self._all_rows, self._inliers}:
            if table is not None:
                table.update(index, partition)

    def get_curves(self) -> tuple[Curves, Array]:
        """Return the curves that vote, and for each of their points its k in the sweep.

        If the inliers have clusters, the curves are theirs, over the number of those clusters.
        """
        if self.has_inlier_clusters() and (inliers := self._get_inlier_curves()):
            return inliers
        table = self._all_rows
        return Curves(self.sweep.ks, table.scores, table.scorer.n_rows), self.sweep.ks

    def _get_inlier_curves(self) -> tuple[Curves, Array] | None:
        if (table := self._inliers) is None or table.count_clusters().max() < 2:
            return None
        # Of the fits that give the inliers equally many clusters, the best on all rows stands.
        order = np.argsort(-self._reported.scores["silhouette"], kind="stable")
        counts, first = np.unique(table.count_clusters()[order], return_index=True)
        indices = order[first[counts > 1]]
        scores = {name: values[indices] for name, values in table.scores.items()}
        return Curves(counts[counts > 1], scores, table.scorer.n_rows), self.sweep.ks[indices]

    @property
    def has_outliers(self) -> bool:
        return self._inliers is not None

    def has_inlier_clusters(self) -> bool:
        """Return whether there are outliers, and the other rows are more than one cluster."""
        if (inliers := self._get_inlier_curves()) is None:
            return False
        curves = inliers[0]
        if rules.find_confirmed_k(curves):
            return True
        if "bic" in curves.scores and not (curves.scores["bic"] < self._one_cluster_bic).any():
            return False
        return bool(self._are_isolated) or rules.has_clear_clusters(curves)

    def count_inlier_clusters(self) -> int:
        """Return the most clusters that any partition leaves to the inliers."""
        return int((self._inliers or self._reported).count_clusters().max())

    def choose(self) -> KChoice:
        curves, sweep_ks = self.get_curves()
        choices = rules.collect_votes(curves) | {"auto": rules.choose_automatically(curves)}
        votes = {name: int(sweep_ks[curves.ks.searchsorted(k)]) for name, k in choices.items()}
        ks = self.sweep.ks
        scores = {n: v.copy() for n, v in self._reported.scores.items() if n != GAP_ERROR}
        if self.sweep.eigenvalues is not None:
            scores["eigengap"] = _compute_eigengaps(self.sweep.eigenvalues, ks)
            gaps = Curves(ks, {"eigengap": scores["eigengap"]}, self._reported.scorer.n_rows)
            votes |= rules.collect_votes(gaps)
            votes["auto"] = votes.get("eigengap", votes["auto"])
        if (best_k := votes.get(self.criterion)) is None:
            raise ValueError(f"criterion={self.criterion!r} is undefined for this data at every k.")
        del votes["auto"]
        return KChoice(best_k, ks, scores, self.criterion, votes)


def _compute_eigengaps(eigenvalues: Array, ks: Array) -> Array:
    # Imported here so that the command starts quickly.
    from fastclust._methods.spectral.gaps import compute_log_gaps

    gaps, jumps = np.full(len(ks), np.nan), compute_log_gaps(eigenvalues)
    known = (ks > 1) & (ks <= len(jumps)) & eigenvalues.any()
    gaps[known] = jumps[ks[known] - 1]
    return gaps
