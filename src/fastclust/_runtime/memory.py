"""Refusing a job that cannot fit, before anything is allocated."""

import math
import sys
from functools import cache
from pathlib import Path

if sys.platform != "win32":
    import resource

_ALWAYS_AVAILABLE = 10**6  # bytes; spares tiny jobs the import of psutil
_CGROUP_LIST, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller name, which is empty under cgroup v2.
_CGROUP_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


class TooLargeError(MemoryError, ValueError):
    """The job needs more memory than this process can have."""


def get_memory_limit() -> float:
    """Return the bytes that physical memory, the cgroups and `ulimit -v` allow this process."""
    return min(_get_physical_limit(), _get_free_address_space())


@cache
def _get_physical_limit() -> float:
    import psutil

    return min([psutil.virtual_memory().total, *_read_cgroup_limits()])


def _read_cgroup_limits() -> list[int]:
    """Return the limits of this process's cgroups and their ancestors, which psutil omits."""
    paths = []
    for line in _CGROUP_LIST.read_text().splitlines() if _CGROUP_LIST.exists() else ():
        _, controller, name = line.split(":", 2)
        if file_name := _CGROUP_LIMIT_FILES.get(controller):
            group = Path(name.lstrip("/"))
            paths += [_CGROUP_ROOT / controller / g / file_name for g in (group, *group.parents)]
    values = (path.read_text().strip() for path in paths if path.exists())
    return [int(value) for value in values if value.isdecimal()]


def _get_free_address_space() -> float:
    if sys.platform == "win32":
        return math.inf
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return math.inf
    import psutil

    return max(limit - int(psutil.Process().memory_info().vms), 0)


def fits_in_memory(n_bytes: float) -> bool:
    return n_bytes <= _ALWAYS_AVAILABLE or n_bytes <= get_memory_limit()


def require_memory(n_bytes: float, what: str, advice: str = "") -> None:
    """Raise unless the job described by `what` can have `n_bytes`. `advice` names the remedy."""
    if not fits_in_memory(n_bytes):
        raise TooLargeError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, but this process is limited to "
            f"{get_memory_limit() / 1e9:,.1f} GB. {advice}".strip()
        )
