"""The default thread count: the usable cores, within the limits of the process."""

import os
from functools import cache

import threadpoolctl

from fastclust._kernels.core import workers
from fastclust._runtime.environment import OMP_NUM_THREADS


class _Controller(threadpoolctl.LibController):
    """Exposes the limit to `threadpoolctl`, under the API that limits scikit-learn's threads."""

    user_api = "openmp"
    internal_api = "fastclust"
    filename_prefixes = (os.path.basename(workers.__file__).lower(),)

    limit = OMP_NUM_THREADS

    def get_num_threads(self) -> int:
        return get_default_thread_count()

    def set_num_threads(self, num_threads: int) -> None:
        _Controller.limit = num_threads

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


def get_default_thread_count(cpu_quota: int | None = None) -> int:
    """Return the usable cores, capped by OMP_NUM_THREADS or by `threadpool_limits`.

    A caller that knows the container's `cpu_quota` saves the import of joblib.
    """
    n_cores = os.process_cpu_count() or 1
    n_cores = min(n_cores, cpu_quota) if cpu_quota else _apply_cpu_quota(n_cores)
    return min(n_cores, _Controller.limit) if _Controller.limit > 0 else n_cores


@cache
def _apply_cpu_quota(n_cores: int) -> int:
    import joblib  # slow to import, and not needed by jobs of one task

    return min(n_cores, int(joblib.cpu_count()))
