"""Initialization of a fit: seeded or given centers, or random or given memberships."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._methods.fuzzy.adaptive_start import choose_adaptive_start
from fastclust._methods.fuzzy.indices import check_memberships
from fastclust._methods.fuzzy.model import Model
from fastclust._methods.fuzzy.pilot import Pilot
from fastclust._methods.fuzzy.step import Memberships
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_numbers, check_array, compute_safe_scale
from fastclust._runtime.options import check_choice
from fastclust._runtime.shards import Shards

INITS = ("k-means++", "random", "random_membership")

Init = str | Array | Callable[[], Array] | Rows
"""A method name, centers in the shards' units, a function that returns those, or memberships."""


def check_init(init: Any, shards: Shards, n_clusters: int) -> Init:
    if isinstance(init, str):
        return check_choice(init, "init", INITS)
    if callable(init):
        return cast("Init", init)
    array = as_numbers(init, "init") if np.iterable(init) else np.empty(())
    centers_shape, memberships_shape = (n_clusters, shards.n_features), (shards.n_rows, n_clusters)
    if array.shape == centers_shape:
        with np.errstate(over="ignore"):
            centers: Array = check_array(array, "init", dtype=np.float64) * shards.scale
        if compute_safe_scale(min(np.abs(centers).max() / 2**16, 1e308), shards.dtype) < 1:
            raise ValueError(
                "The centers in init are too far from the rows of X: distances overflow."
            )
        return centers
    if array.shape != memberships_shape:
        raise ValueError(
            f"The 'init' parameter must be one of {', '.join(map(repr, INITS))}, centers of shape "
            f"{centers_shape} or memberships of shape {memberships_shape}. Got shape {array.shape}."
        )
    memberships = check_memberships(array, "init", sum_to_one=False)
    if not (used := array.any(axis=0)).all():
        raise ValueError(
            f"init[:, {np.argmin(used)}] is all zero; each cluster needs a positive membership."
        )
    return memberships


def generate_starts(
    init: Init, n_init: int, pilot: Pilot, m: float
) -> Iterator[tuple[Model, Memberships | None]]:
    """Yield `n_init` initial models, each with optional memberships for its first iteration."""
    norm = pilot.norm
    for index in range(1 if isinstance(init, np.ndarray | Rows) else n_init):
        if isinstance(init, np.ndarray):
            yield norm.make_initial_model(init, m), None
        elif callable(init):
            yield norm.make_initial_model(init().astype(np.float64), m), None
        elif isinstance(init, Rows) or init == "random_membership":
            model = norm.make_initial_model(
                np.repeat(norm.moments.mean, pilot.n_clusters, axis=0), m
            )
            yield model, init if isinstance(init, Rows) else int(pilot.rng.integers(2**63))
        elif init == "k-means++" and norm.adaptive:
            yield choose_adaptive_start(pilot, m), None
        elif init == "k-means++" and index == 0:
            yield pilot.choose_start(m), None
        else:
            # Converged k-means would give nearly the same start every time.
            yield norm.make_initial_model(pilot.draw_seed_centers(init), m), None
