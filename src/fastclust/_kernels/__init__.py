"""Typed Cython kernels, and the choice of the instruction set that the vector ones run on."""

import os
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from fastclust._kernels.cpu import usable_targets


def _choose_target() -> str:
    usable = usable_targets()
    wanted = os.environ.get("FASTCLUST_SIMD") or usable[-1]
    if wanted not in usable:
        raise ImportError(f"FASTCLUST_SIMD={wanted!r}: this machine and build can run {usable}")
    return wanted


TARGET = _choose_target()


def vector_modules(*names: str) -> Callable[[str], ModuleType]:
    """A family's module `__getattr__`, which serves these names from the chosen target's build."""

    def load(name: str) -> ModuleType:
        if name not in names:
            raise AttributeError(name)
        return import_module(f"{__name__}.{TARGET}.{name}")

    return load
