"""A progress bar for long work, shown under `config_context(progress=True)`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from fastclust._runtime import settings

_DELAY_SECONDS = 0.5
_bar_is_open = ContextVar("fastclust_bar_is_open", default=False)

Advance = Callable[[int], object]
_NO_BAR: AbstractContextManager[Advance] = nullcontext(lambda steps: None)


def track_progress(description: str, total: int | None) -> AbstractContextManager[Advance]:
    """Yield `advance(steps)`, which any thread may call. Only the outermost bar is drawn."""
    shown = settings.get_settings().progress and not _bar_is_open.get()
    return _open_bar(description, total) if shown else _NO_BAR


@contextmanager
def _open_bar(description: str, total: int | None) -> Iterator[Advance]:
    try:
        from tqdm.auto import tqdm
    except ImportError:
        raise ImportError("progress=True needs tqdm: pip install tqdm") from None
    token = _bar_is_open.set(True)
    try:
        with tqdm(desc=description, total=total, delay=_DELAY_SECONDS, leave=False) as bar:
            yield bar.update
    finally:
        _bar_is_open.reset(token)
