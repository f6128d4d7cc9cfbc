"""The benchmark's runner and command. Nothing here depends on a measured time."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from fastclust.bench import BenchmarkCase, Quality, datasets
from fastclust.bench.case import FASTCLUST, list_families, load_cases
from fastclust.bench.report import format_markdown, get_status
from fastclust.bench.runner import compare_timings, run_case
from fastclust.bench.timing import Timing

from fastclust._registry import METHODS

CASE = BenchmarkCase("case", list, print, {}, Quality("cost", max, 0.01), target_speedup=3)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTCLUST_DATA", str(tmp_path))


def compare_costs(case=CASE, **measurements):
    timings = [Timing(name, seconds, 0, cost) for name, (seconds, cost) in measurements.items()]
    return compare_timings("family", case, timings)


def test_the_speedup_is_over_the_fastest_peer():
    result = compare_costs(fastclust=(1, 100), slow=(9, 90), fast=(4, 100))
    assert (result.fastest_peer, result.speedup, get_status(result)) == ("fast", 4, "met")
    assert get_status(compare_costs(fastclust=(2, 100), fast=(4, 100))) == "below target"


def test_a_worse_result_misses_the_target():
    assert get_status(compare_costs(fastclust=(1, 102), peer=(9, 100))) == "worse result"
    assert get_status(compare_costs(fastclust=(1, np.nan), peer=(9, 100))) == "worse result"
    with_reference = replace(CASE, reference="exact")
    assert not compare_costs(
        with_reference, fastclust=(1, 102), approximate=(4, 110), exact=(9, 100)
    ).is_quality_met
    with_checksum = replace(CASE, quality=Quality("sum", max, 0.01, equal=True))
    assert not compare_costs(with_checksum, fastclust=(1, 90), peer=(9, 100)).is_quality_met


def test_only_other_peers_can_exclude_a_peer():
    assert compare_costs(fastclust=(1, 1), wrong=(2, 9), right=(5, 1)).fastest_peer == "right"
    assert compare_costs(fastclust=(1, 1), wrong=(2, 9)).fastest_peer == "wrong"


def test_a_peer_with_a_better_start_excludes_no_other_peer():
    case = replace(CASE, reference="exact")
    assert (
        compare_costs(case, fastclust=(1, 9), exact=(2, 9), better=(5, 1)).fastest_peer == "exact"
    )


def test_missing_data_is_reported_with_an_install_hint(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "FASHION_IMAGES", tmp_path / "absent.gz")
    case = replace(CASE, data=lambda: datasets.load_dataset("fashion"))
    assert "apt-get install dataset-fashion-mnist" in format_markdown(
        [run_case("f", case, [], 1, 1)]
    )


@pytest.mark.parametrize("family", list_families())
def test_cases_are_well_formed(family):
    cases = load_cases(family)
    assert len({case.name for case in cases}) == len(cases) > 0
    for case in cases:
        assert FASTCLUST not in case.peers
        assert case.reference in (None, *case.peers)


def test_the_command_runs_a_case(tmp_path):
    selection = ["kmeans", "-k", "first 1,000 gaussians", "--only", "^(fastclust|scikit-learn)$"]
    output = ["--json", tmp_path / "results.json"]
    subprocess.run([sys.executable, "-m", "fastclust.bench", *selection, *output], check=True)
    (case,) = json.loads((tmp_path / "results.json").read_text())["races"]
    assert case["rival"] == "scikit-learn"
    assert case["as_good"]
    assert set(case) >= {"race", "goal", "lead"}
    assert case["timings"][0]["contender"] == FASTCLUST


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.estimator)
def test_every_registered_method_has_a_growth_case(method):
    assert any(f" {method.estimator}, " in case.name for case in load_cases("growth"))
