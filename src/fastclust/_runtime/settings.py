"""The thread count and the progress switch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

from fastclust import _kernels
from fastclust._runtime.options import check_flag, check_integer
from fastclust._runtime.thread_limit import get_default_thread_count


@dataclass(frozen=True)
class Settings:
    n_threads: int | None = None
    progress: bool = False


_process_wide = Settings()
_in_context: ContextVar[Settings | None] = ContextVar("fastclust_settings", default=None)


def get_settings() -> Settings:
    return _in_context.get() or _process_wide


def get_thread_count() -> int:
    """Return the configured `n_threads`, or else the default."""
    return get_settings().n_threads or get_default_thread_count()


def _apply_changes(n_threads: int | None, progress: bool | None) -> Settings:
    settings = get_settings()
    if n_threads is not None:
        settings = replace(settings, n_threads=check_integer(n_threads, "n_threads", 1))
    if progress is not None:
        settings = replace(settings, progress=check_flag(progress, "progress"))
    return settings


def set_config(*, n_threads: int | None = None, progress: bool | None = None) -> None:
    """Change settings for the whole process, or until the enclosing `config_context` ends.

    Parameters
    ----------
    n_threads : int, optional
        Threads to work on. The default is the usable cores, capped by a container's CPU quota,
        `OMP_NUM_THREADS` and `threadpoolctl.threadpool_limits`. Results do not depend on it.
    progress : bool, optional
        Show a bar on standard error during long work. Needs tqdm.
    """
    global _process_wide
    if _in_context.get() is None:
        _process_wide = _apply_changes(n_threads, progress)
    else:
        _in_context.set(_apply_changes(n_threads, progress))


@contextmanager
def config_context(*, n_threads: int | None = None, progress: bool | None = None) -> Iterator[None]:
    """Change the settings of `set_config` inside a `with` block, for this Python thread only.

    Examples
    --------
    >>> from fastclust import KMeans, config_context
    >>> with config_context(n_threads=1):
    ...     model = KMeans(2).fit([[0], [1], [10], [11]])
    """
    token = _in_context.set(_apply_changes(n_threads, progress))
    try:
        yield
    finally:
        _in_context.reset(token)


def show_config() -> None:
    """Print the version, the instruction set in use and the thread count."""
    from fastclust._version import __version__

    print(f"fastclust {__version__}")
    print(f"instruction set: {_kernels.TARGET} (usable: {', '.join(_kernels.usable_targets())})")
    print(f"threads: {get_thread_count()}")
