import pkgutil
import signal
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from fastclust import _kernels

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(params=_kernels.usable_targets())
def simd(request, monkeypatch):
    """Runs the test once for each instruction set, by swapping the vector kernels' contents."""
    if request.param != _kernels.TARGET:
        package = import_module(f"fastclust._kernels.{request.param}")
        for module in pkgutil.iter_modules(package.__path__):
            active = import_module(f"fastclust._kernels.{_kernels.TARGET}.{module.name}")
            requested = import_module(f"{package.__name__}.{module.name}")
            for name, value in vars(requested).items():
                if not name.startswith("__"):
                    monkeypatch.setattr(active, name, value)
    return request.param


@pytest.fixture
def default_sigint_handler():
    """Make SIGINT raise KeyboardInterrupt, which it does not in a shell's background job."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def _load_example(name):
    table = np.loadtxt(EXAMPLES / name, delimiter=",", skiprows=1)
    return np.ascontiguousarray(table[:, :-1]), table[:, -1].astype(int)


@pytest.fixture
def records():
    """25 measurements in three dimensions, and their four types."""
    return _load_example("records.csv")


@pytest.fixture
def two_arcs():
    """200 points on two interlocking arcs, and their arcs."""
    return _load_example("two_arcs.csv")
