"""Imports point down through the layers, and no family of kernels imports another."""

import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src" / "fastclust"
LAYERS = ["_kernels", "_runtime", "_methods"]  # from the bottom; all else is the public API
SHARED_KERNELS = ["core", "neighbors"]  # from the bottom
IMPORT = re.compile(r"^\s*(?:from ([\w.]+) c?import \(?\s*(\w+)|c?import ([\w.]+))", re.MULTILINE)


def find_imports(suffixes):
    """Yield the path components of each source file, with those of each name that it imports."""
    for path in sorted(PACKAGE.rglob("*")):
        if path.suffix in suffixes:
            for module, name, plain in IMPORT.findall(path.read_text(encoding="utf-8")):
                yield path.relative_to(PACKAGE).parts, (plain or f"{module}.{name}").split(".")


def get_rank(name, order):
    return order.index(name) if name in order else len(order)


@pytest.fixture(scope="module")
def imports():
    # Stubs are left out: their imports, of type aliases, never run.
    result = list(find_imports({".py", ".pyx", ".pxd", ".pxi"}))
    assert len(result) > 1000
    return result


def test_imports_point_down(imports):
    violations = [
        (source, target)
        for source, target in imports
        if target[0] == "fastclust"
        and target[1] != "_version"
        and get_rank(target[1], LAYERS) > get_rank(source[0], LAYERS)
    ]
    assert violations == []


def test_no_family_of_kernels_imports_another(imports):
    families = {path.name for path in (PACKAGE / "_kernels").iterdir() if path.is_dir()}
    violations = [
        (source, target)
        for source, target in imports
        if source[0] == "_kernels"
        and target[:2] == ["fastclust", "_kernels"]
        and target[2] in families - {source[1]}
        and get_rank(target[2], SHARED_KERNELS) >= get_rank(source[1], SHARED_KERNELS)
    ]
    assert violations == []


def test_the_lower_layers_do_not_import_scikit_learn(imports):
    assert [s for s, target in imports if s[0] in LAYERS and target[0] == "sklearn"] == []
