"""Run one case, and classify the outcome."""

import traceback
import warnings
import zlib
from pathlib import Path

from fuzz.calls import CALLS
from fuzz.inputs import InputGenerator

ACCEPTED, REJECTED = "accepted", "rejected"
VALIDATION_PATHS = (
    "fastclust/",
    "sklearn/utils/",
    "scipy/cluster/hierarchy",
    "scipy/spatial/distance",
)


def make_generator(name, seed):
    return InputGenerator([zlib.crc32(name.encode()), seed])


def run_case(name, generator):
    """Return ACCEPTED or REJECTED. Any other outcome is a failure, and raises."""
    try:
        with warnings.catch_warnings(action="ignore"):
            CALLS[name](generator)
    except (ValueError, TypeError) as error:
        if not is_validation_error(error):
            raise
        outcome = REJECTED
    else:
        assert not generator.defect, f"{generator.defect} was accepted"
        outcome = ACCEPTED
    assert generator.are_inputs_unchanged(), "the caller's arrays were changed"
    return outcome


def is_validation_error(error):
    """Return True if `error` comes from a `raise` in a validation, not from within NumPy."""
    origin = traceback.extract_tb(error.__traceback__)[-1]
    path = Path(origin.filename).as_posix()
    if path.endswith(".pyx"):
        return "fastclust/" in path and not str(error).startswith(("Buffer", "buffer", "ndarray"))
    return origin.line.startswith("raise") and any(part in path for part in VALIDATION_PATHS)
