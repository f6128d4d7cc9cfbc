"""Checks of scalar options. Each returns the value as a plain Python object, or raises an error."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


class OptionError(ValueError, TypeError):
    """An option of the wrong type or value. Like scikit-learn's, it can be caught as either."""


def _make_error(name: str, expected: str, value: Any) -> OptionError:
    return OptionError(f"The {name!r} parameter must be {expected}. Got {value!r} instead.")


def check_integer(value: Any, name: str, minimum: int, maximum: float = math.inf) -> int:
    is_integer = type(value) is int or (isinstance(value, Integral) and type(value) is not bool)
    if not (is_integer and minimum <= value <= maximum):
        upper = f" and at most {maximum}" if maximum < math.inf else ""
        raise _make_error(name, f"an integer of at least {minimum}{upper}", value)
    return int(value)


def check_number(value: Any, name: str, minimum: float, *, inclusive: bool = True) -> float:
    """Return a finite number at or above `minimum`, or strictly above it unless `inclusive`."""
    number = float(value) if isinstance(value, float | Real) else math.nan
    if not (minimum <= number < math.inf and (inclusive or number > minimum)):
        bound = "of at least" if inclusive else "greater than"
        raise _make_error(name, f"a finite number {bound} {minimum}", value)
    return number


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise _make_error(name, f"one of {', '.join(map(repr, choices))}", value)
    return value


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _make_error(name, "True or False", value)
    return bool(value)


def check_cluster_count(value: Any, n_rows: int, name: str = "n_clusters") -> int:
    count = check_integer(value, name, 1)
    if count > n_rows:
        raise ValueError(f"n_samples={n_rows} should be >= {name}={count}.")
    return count


def check_random_state(seed: Any, name: str = "random_state") -> np.random.Generator:
    """Return a generator for `seed`. As in scikit-learn, None draws from NumPy's global state."""
    if isinstance(seed, np.random.Generator):
        return seed
    if seed is None or isinstance(seed, np.random.RandomState):
        return np.random.default_rng((seed or np.random).randint(2**32, dtype=np.int64))
    if isinstance(seed, Integral) and int(seed) >= 0:
        return np.random.default_rng(int(seed))
    raise _make_error(name, "None, a non-negative integer or a NumPy random generator", seed)
