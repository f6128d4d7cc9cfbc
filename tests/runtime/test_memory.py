import subprocess
import sys

import pytest

from fastclust._runtime import memory


@pytest.mark.parametrize(
    ("listing", "files", "expected"),
    [
        ("0::/", {"memory.max": "500"}, [500]),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "700"}, [700]),
        ("4:memory:/docker/x\n3:cpu:/", {"memory/memory.limit_in_bytes": "900"}, [900]),
        ("0::/a", {}, []),
    ],
)
def test_cgroup_limits_include_ancestors(tmp_path, monkeypatch, listing, files, expected):
    for name, text in {"cgroup": listing, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_CGROUP_LIST", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory._read_cgroup_limits() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced RLIMIT_AS")
def test_a_job_beyond_the_address_space_limit_is_refused():
    code = """
import resource, numpy as np, psutil
from fastclust.hierarchy import cophenet, linkage
tree = linkage(np.random.default_rng(0).random((30_000, 1)))
limit = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
cophenet(tree)
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "needs 3.6 GB of memory, but this process is limited to" in result.stderr
