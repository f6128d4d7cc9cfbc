"""Limiting BLAS to one thread.

With more, LAPACK's rounding depends on their number, and small factorizations spin on busy cores.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController


@cache
def _get_blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded to be found)

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Limit:
    """A reference-counted limit of one thread on some libraries."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_users = 0
        self.original_counts: dict[Any, int] = {}

    @contextmanager
    def apply(self, libraries: list[Any]) -> Iterator[None]:
        with self.lock:
            self.n_users += 1
            for library in libraries:
                if (count := library.num_threads) != 1:
                    self.original_counts.setdefault(library, count)
                    _set_thread_count(library, 1)
        try:
            yield
        finally:
            with self.lock:
                self.n_users -= 1
                while self.original_counts and not self.n_users:
                    _set_thread_count(*self.original_counts.popitem())


def _set_thread_count(library: Any, count: int) -> None:
    # threadpoolctl lets only one thread control OpenBLAS, but any thread may be the last user.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


_process_limit = _Limit()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS until the last user exits or, where limits are per thread, until this one does."""
    libraries = _get_blas_libraries()
    shared = [lib for lib in libraries if getattr(lib, "threading_layer", None) == "pthreads"]
    per_thread = [lib for lib in libraries if lib not in shared]
    with _process_limit.apply(shared), _Limit().apply(per_thread):
        yield
