"""From curves of scores over k to each criterion's choice, and to the automatic one."""

from dataclasses import dataclass

import numpy as np

from fastclust._methods.scores.scorer import GAP_ERROR
from fastclust._runtime.arrays import Array

_LOWER_IS_BETTER = ("davies_bouldin", "bic", "partition_entropy", "xie_beni")
_FEW_CLUSTERS = 10
# Slope ratios that confirm BIC. Cutting one cloud into a few pieces bends the curve by itself.
_MIN_BEND_FEW, _MIN_BEND_MANY = 2.0, 1.5
_MIN_ROWS_PER_CLUSTER = 20  # below this, a weak bend is often noise
_SPAN_BEFORE, _SPAN_AFTER = 3, 5  # the most ks over which each slope is measured
# Fractions of the best silhouette, for BIC's choice with and without a bend.
_CONFIRMED_SILHOUETTE, _TOLERATED_SILHOUETTE = 0.5, 0.8
_CLEAR_SILHOUETTE, _CLEAR_RATIO, _CLEAR_RISE, _CLEAR_PEAK = 0.7, 1.35, 0.07, 0.15
# Silhouettes are compared after division by k to these powers.
_TIE_EXPONENT, _UNCLEAR_EXPONENT = 0.05, 0.15
_TIE_SLOPE = 1.6  # the tie exponent times the mean size of a cluster
_MAX_GAP_ERRORS = 3


@dataclass(frozen=True)
class Curves:
    """Scores at ascending `ks`, of `n_rows` rows."""

    ks: Array
    scores: dict[str, Array]
    n_rows: float

    def select(self, mask: Array) -> Curves:
        scores = {name: values[mask] for name, values in self.scores.items()}
        return Curves(self.ks[mask], scores, self.n_rows)

    def drop_tiny_clusters(self) -> Curves:
        """Drop the ks with under two rows a cluster, which most scores reward."""
        return self.select(self.ks <= max(self.n_rows / 2, self.ks[0]))

    def find_best(self, name: str) -> int:
        values = self.scores[name]
        return find_highest(self.ks, -values if name in _LOWER_IS_BETTER else values)

    def get_silhouette(self, k: int) -> float:
        return float(self.scores["silhouette"][self.ks.searchsorted(k)])


def find_highest(ks: Array, values: Array) -> int:
    """Return the least k with the highest value; NaN counts as lowest."""
    return int(ks[np.where(np.isnan(values), -np.inf, values).argmax()])


def collect_votes(curves: Curves) -> dict[str, int]:
    """Return the k that each criterion chooses, omitting those that are undefined at every k."""
    votes = {}
    for name in curves.scores:
        # A row that is alone in its cluster has a silhouette of 0, so that score needs no limit.
        part = curves if name == "silhouette" else curves.drop_tiny_clusters()
        ks, values = part.ks, part.scores[name]
        if name == GAP_ERROR or np.isnan(values).all():
            continue
        if name == "elbow":
            # On log-log axes, cutting one cloud gives a straight line from k = 1.
            log_ks, logs = np.log(ks), _get_log_unexplained(part)
            votes[name] = find_highest(ks, np.interp(log_ks, [0, log_ks[-1]], [0, logs[-1]]) - logs)
        elif name == "gap":
            votes[name] = _choose_by_gap(ks, values, part.scores[GAP_ERROR])
        else:
            votes[name] = part.find_best(name)
    return votes


def _choose_by_gap(ks: Array, gaps: Array, errors: Array) -> int:
    """Return the least k whose gap the next one exceeds by less than a standard error.

    That rule alone stops at any plateau, so the gap must also be near the largest.
    """
    is_near_best = gaps >= np.nanmax(gaps) - _MAX_GAP_ERRORS * errors[np.nanargmax(gaps)]
    is_exceeded = np.r_[gaps[:-1] < (gaps - errors)[1:], False]
    return int(ks[np.argmax(is_near_best & ~is_exceeded)])


def _get_log_unexplained(curves: Curves) -> Array:
    return np.log(curves.scores["elbow"].clip(1e-24))


def choose_automatically(curves: Curves) -> int:
    """Return BIC's choice if a bend confirms it or the other scores tolerate it, else a compromise.

    BIC is the most accurate on round clusters, but it cuts other shapes into ever more pieces.
    """
    curves = curves.drop_tiny_clusters()
    ks, silhouettes = curves.ks, curves.scores["silhouette"]
    if "bic" not in curves.scores or np.isnan(silhouettes).all():
        return _limit_unclear_k(_break_silhouette_tie(curves), curves)
    if confirmed := find_confirmed_k(curves):
        return confirmed
    by_bic, by_silhouette, by_ratio = map(
        curves.find_best, ("bic", "silhouette", "calinski_harabasz")
    )
    is_tolerated = curves.get_silhouette(by_bic) >= _TOLERATED_SILHOUETTE * np.nanmax(silhouettes)
    if by_bic == 1 or (is_tolerated and by_silhouette != by_ratio and by_bic < ks[-1]):
        return _limit_unclear_k(by_bic, curves)
    return _limit_unclear_k(sorted([by_bic, by_silhouette, by_ratio])[1], curves)


def _break_silhouette_tie(curves: Curves) -> int:
    """Return the k of the best silhouette, or one at most half as large that nearly ties with it.

    A slightly smaller k is not considered, because it may merge a rare group.
    """
    ks, best_k = curves.ks, curves.find_best("silhouette")
    exponent = _TIE_EXPONENT
    if curves.get_silhouette(best_k) < _CLEAR_SILHOUETTE:
        # Small clusters score well by chance, which widens the tie.
        exponent = np.clip(_TIE_SLOPE * best_k / curves.n_rows, exponent, _UNCLEAR_EXPONENT)
    candidates = np.where((2 * ks <= best_k) | (ks == best_k), curves.scores["silhouette"], np.nan)
    return find_highest(ks, candidates / ks**exponent)


def find_confirmed_k(curves: Curves) -> int | None:
    """Return the minimum of BIC at which the log of the unexplained variance bends, if any.

    That variance falls as a power of k while one cloud is being cut, and faster while true
    clusters are being separated. BIC of hard labels underrates many overlapping clusters, so
    for those a local minimum is enough.
    """
    if "bic" not in curves.scores:
        return None
    curves = curves.drop_tiny_clusters()
    if curves.find_best("bic") == 1:
        return None
    curves = curves.select(curves.ks > 1)
    ks, bic, silhouettes = curves.ks, curves.scores["bic"], curves.scores["silhouette"]
    best_k, best_silhouette = curves.find_best("bic"), np.nan_to_num(silhouettes).max()
    # Position 0 is k = 1, at which nothing is explained.
    log_ks, logs = np.log(np.r_[1, ks]), np.r_[0, _get_log_unexplained(curves)]

    def compute_slope(start: int, stop: int) -> float:
        return float((logs[start] - logs[stop]) / (log_ks[stop] - log_ks[start]))

    for index in np.argsort(bic[:-1], kind="stable").tolist():
        k = int(ks[index])
        is_large = _FEW_CLUSTERS < k <= curves.n_rows / _MIN_ROWS_PER_CLUSTER
        is_local_minimum = bic[index] <= bic[max(index - 2, 0) : index + 3].min()
        is_alternative = abs(k - best_k) == 1 or (best_k <= _FEW_CLUSTERS and is_local_minimum)
        if not (k == best_k or (is_large and is_alternative)):
            continue
        fraction = silhouettes[index] / best_silhouette if best_silhouette > 0 else 0
        if not fraction > _CONFIRMED_SILHOUETTE:
            continue
        span, position = max(k // 4, 1), index + 1
        before = compute_slope(max(position - min(span, _SPAN_BEFORE), 0), position)
        after = compute_slope(position, min(position + min(span, _SPAN_AFTER), len(ks)))
        min_bend = (
            _MIN_BEND_MANY if is_large and fraction >= _TOLERATED_SILHOUETTE else _MIN_BEND_FEW
        )
        if before * np.sqrt(fraction) > min_bend * abs(after):
            return k
    return None


def _limit_unclear_k(k: int, curves: Curves) -> int:
    """Replace a large `k` whose silhouette is neither high nor well above that at a smaller k.

    Rows without clusters score better the finer they are cut.
    """
    ks, silhouettes, own = curves.ks, curves.scores["silhouette"], curves.get_silhouette(k)
    if k <= _FEW_CLUSTERS or not 0 < own < _CLEAR_SILHOUETTE or ks[0] > _FEW_CLUSTERS // 2:
        return k
    lowest = np.nanmin(silhouettes[ks <= k])
    if own >= max(_CLEAR_RATIO * lowest, lowest + _CLEAR_RISE):
        return k
    return find_highest(ks, silhouettes / ks**_UNCLEAR_EXPONENT)


def has_clear_clusters(curves: Curves) -> bool:
    """Return whether a bend confirms the automatic k, or its silhouette is high or a clear peak."""
    own = curves.get_silhouette(choose_automatically(curves))
    silhouettes = curves.drop_tiny_clusters().scores["silhouette"]
    return bool(
        find_confirmed_k(curves)
        or own >= _CLEAR_SILHOUETTE
        or (own > 0 and own >= _CLEAR_PEAK + max(np.nanmin(silhouettes), 0))
    )


def is_rising(curves: Curves, name: str) -> bool:
    """Return whether the score `name` is best in the top third of the range."""
    return name in curves.scores and 3 * curves.find_best(name) > 2 * curves.ks[-1]


def may_have_more_clusters(curves: Curves) -> bool:
    """Return whether the scores leave room for a better k above the range."""
    if (find_confirmed_k(curves) or 0) > _FEW_CLUSTERS:
        return False
    silhouettes = np.nan_to_num(curves.scores["silhouette"])
    top = silhouettes[3 * curves.ks > 2 * curves.ks[-1]].max()
    return is_rising(curves, "bic") or bool(top > _TOLERATED_SILHOUETTE * silhouettes.max())
