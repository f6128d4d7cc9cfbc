"""Run the tests that ship with scikit-learn, SciPy and scikit-fuzzy against fastclust.

Usage: python tests/peers/run.py [pytest arguments]

Only tests that reach fastclust's code are counted. Each must pass, or be listed in known.toml.
"""

import os
import sys
import tempfile
import tomllib
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path

import pytest

import fastclust

SUITES = [
    "sklearn/cluster/tests/test_k_means.py",
    "sklearn/cluster/tests/test_bisect_k_means.py",
    "sklearn/cluster/tests/test_hierarchical.py",
    "sklearn/cluster/tests/test_spectral.py",
    "scipy/cluster/hierarchy/tests/test_hierarchy.py",
    "skfuzzy/cluster/tests/test_cmeans.py",
]
KNOWN = tomllib.loads(Path(__file__).with_name("known.toml").read_text(encoding="utf-8"))
OUTCOMES = ["passed", "private", "random", "deliberate", "skipped", "FAILED"]


def swap_names(patch, peer_name, replacement):
    """Give the peer's module our object for every public name that both have."""
    peer = import_module(peer_name)
    # Looked up before any is swapped, so that fastclust's own imports get the real peer.
    shared = {
        name: getattr(replacement, name) for name in peer.__all__ if hasattr(replacement, name)
    }
    if peer_name.startswith("scipy"):
        # SciPy's tests look each function up in its table of array API support.
        table = import_module("scipy._lib._array_api").xp_capabilities_table
        for name, value in shared.items():
            if getattr(peer, name) in table:
                table[value] = table[getattr(peer, name)]
    for name, value in shared.items():
        patch.setattr(peer, name, value)


def get_listed_kind(test_name):
    """Return the kind of reason that known.toml gives for this test, if any."""
    for kind, entries in KNOWN.items():
        for entry in entries:
            for listed in entry["tests"]:
                function, _, parameter = listed.partition(" ")
                if test_name.partition("[")[0] == function and parameter in test_name:
                    return kind
    return None


class DropIn:
    """The pytest plug-in."""

    def __init__(self):
        self.counts = defaultdict(Counter)
        self.reached = False

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self):
        # scikit-fuzzy's tests look its names up as they run. The others bind theirs on import,
        # and afterwards use the real modules as oracles.
        swap_names(pytest.MonkeyPatch(), "skfuzzy.cluster", fastclust.fuzzy)
        with pytest.MonkeyPatch.context() as patch:
            swap_names(patch, "sklearn.cluster", fastclust)
            swap_names(patch, "scipy.cluster.hierarchy", fastclust.hierarchy)
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        def trace_call(frame, event, argument):
            if frame.f_globals.get("__name__", "").startswith("fastclust"):
                self.reached = True
                sys.setprofile(None)

        self.reached = False
        sys.setprofile(trace_call)
        try:
            return (yield)
        finally:
            sys.setprofile(None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if call.when != "call":
            return report
        outcome = report.outcome
        if report.failed:
            outcome = get_listed_kind(item.name) or "FAILED"
            if outcome != "FAILED" or not self.reached:
                report.outcome, report.wasxfail = "skipped", "listed, or not about fastclust"
        if self.reached:
            self.counts[item.path.stem][outcome] += 1
        return report

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("tests that reach fastclust")
        rows = {suite: [counts[o] for o in OUTCOMES] for suite, counts in self.counts.items()}
        for suite, cells in {"": OUTCOMES, **rows}.items():
            terminalreporter.line(f"{suite:22}" + "".join(f"{cell:>12}" for cell in cells))


def main(arguments):
    packages = {suite: import_module(suite.partition("/")[0]) for suite in SUITES}
    paths = [str(Path(package.__file__).parents[1] / suite) for suite, package in packages.items()]
    plugin = DropIn()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)  # Away from this project's pytest settings.
        options = ["-q", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider"]
        root = ["-c", os.devnull, "--rootdir", str(Path(paths[0]).parents[3]), "--confcutdir", "/"]
        status = pytest.main([*paths, *options, *root, *arguments], [plugin])
    if not arguments and len(plugin.counts) < len(SUITES):
        return "A suite never reached fastclust: its names were not swapped."
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
