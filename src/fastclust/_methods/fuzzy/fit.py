"""The fuzzy c-means driver: option checks, the norm, m, initialization and the collapse check."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from fastclust._methods.fuzzy.collapse import describe_collapse
from fastclust._methods.fuzzy.fuzzifier import Fuzzifier, find_fuzzifier
from fastclust._methods.fuzzy.iteration import (
    STOP_RULES,
    IterationOptions,
    IterationResult,
    run_iterations,
)
from fastclust._methods.fuzzy.model import (
    Model,
    compute_labels_and_memberships,
    compute_min_center_distance,
    require_matrix_memory,
)
from fastclust._methods.fuzzy.norms import make_norm
from fastclust._methods.fuzzy.pilot import FUZZIFIERS, MIN_SEPARATION, Pilot
from fastclust._methods.fuzzy.starts import Init, check_init, generate_starts
from fastclust._methods.fuzzy.step import PassResult, run_pass
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.opening import open_shards, require_comparable
from fastclust._runtime.options import (
    check_choice,
    check_cluster_count,
    check_flag,
    check_integer,
    check_number,
    check_random_state,
)
from fastclust._runtime.shards import Shards


@dataclass(frozen=True)
class FuzzyResult:
    """A fit in the caller's units. A distance is 2 ** `log_gain` × |`factor` (x - v)|."""

    centers: Array
    membership: Array
    labels: Array
    objective: float
    objective_history: Array
    inertia: float
    n_iter: int
    converged: bool
    m: float
    factor: Array | None
    log_gain: int
    warning: str | None


def check_fuzzifier(m: Any) -> float:
    return check_number(m, "m", 1, inclusive=False)


def open_fit_shards(X: Matrix | Shards, weights: Any = None) -> Shards:
    return require_comparable(X if hasattr(type(X), "map_rows") else open_shards(X, weights))


def choose_fuzzifier(
    X: Matrix | Shards,
    n_clusters: int,
    *,
    weights: Any = None,
    norm: Any = "euclidean",
    rng: Any = None,
) -> float:
    """Return the value of m that m="auto" starts from for `X` and `n_clusters`."""
    shards = open_fit_shards(X, weights)
    n_clusters = check_cluster_count(n_clusters, shards.n_rows)
    fitted_norm = make_norm(norm, shards, n_clusters)
    return find_fuzzifier(Pilot(shards, fitted_norm, n_clusters, check_random_state(rng))).m


def fit_fuzzy(
    X: Matrix | Shards,
    n_clusters: int,
    *,
    weights: Any = None,
    m: float | str = "auto",
    norm: Any = "euclidean",
    init: Any = "k-means++",
    n_init: int | str = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    stop: str = "centers",
    accelerate: bool = True,
    rng: Any = None,
) -> FuzzyResult:
    """Minimize J = Σ w uᵐ d². The options are those of `FuzzyCMeans`, and are checked here."""
    shards = open_fit_shards(X, weights)
    n_clusters = check_cluster_count(n_clusters, shards.n_rows)
    fuzzifier = None if isinstance(m, str) and m == "auto" else check_fuzzifier(m)
    n_init = 1 if n_init == "auto" else check_integer(n_init, "n_init", 1)
    options = IterationOptions(
        check_integer(max_iter, "max_iter", 1),
        check_number(tol, "tol", 0),
        check_choice(stop, "stop", STOP_RULES),
        check_flag(accelerate, "accelerate"),
    )
    init = check_init(init, shards, n_clusters)
    if shards.local is not None:
        require_matrix_memory(shards.n_rows, n_clusters, shards.dtype.itemsize)
    fitted_norm = make_norm(norm, shards, n_clusters)
    pilot = Pilot(shards, fitted_norm, n_clusters, check_random_state(rng))

    choice = find_fuzzifier(pilot) if fuzzifier is None else Fuzzifier(fuzzifier)
    run, final_pass = _find_best_run(pilot, choice.m, init, n_init, options)
    may_lower_m = fuzzifier is None and not (choice.is_at_limit or fitted_norm.adaptive)
    if may_lower_m and isinstance(init, str) and init == "k-means++":
        run, final_pass = _lower_fuzzifier_if_merged(run, final_pass, pilot, n_init, options)

    model, unit = final_pass.model, fitted_norm.unit
    warning = describe_collapse(final_pass, pilot, choice.is_at_limit)
    del pilot  # frees its sample before the memberships are allocated
    labels, membership = compute_labels_and_memberships(shards, model)
    objectives = [*run.history, final_pass.objective]
    history = np.array([objective * unit * unit for objective in objectives])
    return FuzzyResult(
        centers=(model.centers / shards.scale).astype(shards.dtype),
        membership=membership,
        labels=labels,
        objective=float(history[-1]),
        objective_history=history,
        inertia=final_pass.inertia * unit * unit,
        n_iter=len(history),
        converged=run.converged,
        m=model.m,
        factor=model.factor,
        log_gain=fitted_norm.log_gain,
        warning=warning,
    )


def _find_best_run(
    pilot: Pilot, m: float, init: Init, n_init: int, options: IterationOptions
) -> tuple[IterationResult, PassResult]:
    """Return the run with the lowest objective, and a pass at its centers rounded to the dtype."""
    shards, norm = pilot.shards, pilot.norm

    def run_from(start: Model, given: Any) -> tuple[IterationResult, PassResult]:
        run = run_iterations(shards, norm, start, options, given)
        rounded = (run.model.centers / shards.scale).astype(shards.dtype)
        model = Model(rounded.astype(np.float64) * shards.scale, m, run.model.factor)
        return run, run_pass(shards, model, with_sums=False)

    results = (run_from(*start) for start in generate_starts(init, n_init, pilot, m))
    return min(results, key=lambda result: result[1].objective)


def _lower_fuzzifier_if_merged(
    run: IterationResult,
    final_pass: PassResult,
    pilot: Pilot,
    n_init: int,
    options: IterationOptions,
) -> tuple[IterationResult, PassResult]:
    """Lower m further if centers that were separate on the sample have merged on all rows."""
    *lower, min_m = FUZZIFIERS[FUZZIFIERS.index(run.model.m) :]
    start_distance = compute_min_center_distance(pilot.choose_start(run.model.m))
    final_distance = compute_min_center_distance(final_pass.model)
    if not (lower and final_pass.inertia) or final_distance >= MIN_SEPARATION**2 * start_distance:
        return run, final_pass
    # Sampling noise inflates center distances, so the reference is k-means on all rows.
    kmeans_result = _find_best_run(pilot, min_m, "k-means++", 1, options)
    min_distance = MIN_SEPARATION**2 * compute_min_center_distance(kmeans_result[1].model)
    runs = (_find_best_run(pilot, m, "k-means++", n_init, options) for m in lower[1:])
    separated = (
        result
        for result in chain([(run, final_pass)], runs)
        if compute_min_center_distance(result[1].model) >= min_distance
    )
    return next(separated, kmeans_result)
