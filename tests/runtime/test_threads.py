import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastclust import KMeans, _kernels, config_context, show_config
from fastclust._methods.spectral.blas import limit_blas_threads
from fastclust._runtime.settings import get_thread_count
from fastclust._runtime.threads import partition_rows, run_tasks

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_tasks_really_overlap_and_keep_their_order():
    barrier = threading.Barrier(3, timeout=120)
    with config_context(n_threads=3):
        assert run_tasks(lambda task: (barrier.wait(), task)[1], range(6)) == list(range(6))


def test_an_error_in_any_task_reaches_the_caller():
    with config_context(n_threads=3), pytest.raises(ZeroDivisionError):
        run_tasks(lambda task: 1 / (task - 5), range(20))


def test_nested_tasks_run_inline():
    def runs_on_one_thread(_):
        return set(run_tasks(lambda _: threading.get_ident(), range(8))) == {threading.get_ident()}

    with config_context(n_threads=2):
        assert all(run_tasks(runs_on_one_thread, range(4)))


@pytest.mark.parametrize("n_rows", [1, 63, 1000, 10**6 + 1])
@pytest.mark.parametrize("work", [1, 300, 10**7])
def test_blocks_cover_every_row_once(n_rows, work):
    blocks = partition_rows(n_rows, work)
    assert [block.start for block in blocks] == [0] + [block.stop for block in blocks[:-1]]
    assert blocks[-1].stop == n_rows


def test_several_python_threads_fit_at_once():
    X = np.random.default_rng(0).random((60_000, 5))

    def fit(seed):
        return KMeans(12, max_iter=5, random_state=seed % 2).fit(X).cluster_centers_

    with ThreadPoolExecutor(4) as pool:
        for seed, centers in enumerate(pool.map(fit, range(6))):
            np.testing.assert_array_equal(centers, fit(seed))


@posix
def test_a_forked_child_has_a_working_pool():
    result = run_python("""
import os, threading, numpy as np
from fastclust import set_config
from fastclust._methods.kmeans import KMeansOptions, fit_kmeans
from fastclust._runtime.shards import make_shard
from fastclust._runtime.threads import run_tasks
set_config(n_threads=2)
X = np.random.default_rng(0).random((200_000, 3)).astype("f4")
fit = lambda: fit_kmeans(make_shard(X), KMeansOptions(8), np.random.default_rng(0)).inertia
inertia = fit()
if os.fork() == 0:
    barrier = threading.Barrier(2, timeout=120)
    run_tasks(lambda _: barrier.wait(), range(2))
    os._exit(fit() != inertia)
raise SystemExit(os.wait()[1] != 0)
""")
    assert result.returncode == 0, result.stderr


@posix
@pytest.mark.usefixtures("default_sigint_handler")
def test_ctrl_c_drops_the_waiting_tasks():
    started, interrupted = [], threading.Event()

    def task(number):
        started.append(number)
        if threading.current_thread() is not threading.main_thread():
            interrupted.wait(120)
            return threading.Event().wait(0.01)
        interrupted.set()
        signal.raise_signal(signal.SIGINT)

    with config_context(n_threads=2), pytest.raises(KeyboardInterrupt):
        run_tasks(task, range(10_000))
    assert len(started) < 5000


def test_tasks_run_while_python_shuts_down():
    result = run_python("""
import atexit
from fastclust import set_config
from fastclust._runtime.threads import run_tasks
set_config(n_threads=2)
atexit.register(lambda: print(run_tasks(abs, [-1, -2])))
""")
    assert result.stdout.strip() == "[1, 2]", result.stderr


def test_settings(capsys):
    with threadpool_limits(1), ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # A free-threaded build gives a new thread its creator's context.
        with config_context(n_threads=7):
            show_config()
            assert pool.submit(get_thread_count).result() == 1
        assert get_thread_count() == 1
    shown = capsys.readouterr().out
    assert "threads: 7" in shown
    assert f"instruction set: {_kernels.TARGET}" in shown
    with pytest.raises(ValueError, match="n_threads"), config_context(n_threads=0):
        pass


def test_the_instruction_set_can_be_forced():
    baseline = _kernels.usable_targets()[0]
    code = "from fastclust._kernels.kmeans import direct; print(direct.__name__)"
    assert f".{baseline}." in run_python(code, FASTCLUST_SIMD=baseline).stdout
    assert "FASTCLUST_SIMD='mmx'" in run_python(code, FASTCLUST_SIMD="mmx").stderr


def test_light_modules_do_not_load_scikit_learn():
    result = run_python(
        "import sys, fastclust, fastclust.hierarchy, fastclust.fuzzy, fastclust.cli\n"
        "assert 'sklearn' not in sys.modules"
    )
    assert result.returncode == 0, result.stderr


def test_no_task_is_lost_as_workers_start_and_stop():
    pauses = np.random.default_rng(0).uniform(0, 1.2e-3, 300)  # around IDLE_TIMEOUT
    barrier = threading.Barrier(2, timeout=120)
    with config_context(n_threads=2):
        for pause in pauses:
            assert sorted(run_tasks(lambda _: barrier.wait(), range(2))) == [0, 1]
            threading.Event().wait(pause)


@pytest.mark.parametrize(
    ("setup", "environment", "expected"),
    [
        ("", {}, 8),
        ("", {"OMP_NUM_THREADS": "3,2"}, 3),
        ("os.environ['OMP_NUM_THREADS'] = '1'", {}, 8),  # as a closed Dask client leaves it
        ("joblib.cpu_count = lambda: 1", {}, 1),  # a container's quota
        ("", {"PYTHON_CPU_COUNT": "1"}, 1),
    ],
)
def test_the_default_thread_count_follows_the_process_limits(setup, environment, expected):
    code = f"""
import os, joblib, fastclust
joblib.cpu_count = lambda: 8
{setup}
fastclust.show_config()
"""
    result = run_python(code, **{"PYTHON_CPU_COUNT": "8", "OMP_NUM_THREADS": "", **environment})
    assert result.stdout.endswith(f"threads: {expected}\n"), result.stderr


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpoolctl_limits_the_thread_count(user_api):
    original_count = get_thread_count()
    with threadpool_limits(1, user_api):
        assert get_thread_count() == 1
    assert get_thread_count() == original_count


def test_blas_is_restored_by_whichever_thread_exits_last():
    def get_blas_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with limit_blas_threads():
        pass  # Loads SciPy's BLAS, so that the limit below covers it.
    first, second = limit_blas_threads(), limit_blas_threads()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        original_counts = get_blas_counts()
        a.submit(first.__enter__).result()
        b.submit(second.__enter__).result()
        a.submit(first.__exit__, None, None, None).result()
        assert b.submit(get_blas_counts).result() <= {1}
        b.submit(second.__exit__, None, None, None).result()
        assert get_blas_counts() == original_counts


@pytest.mark.skipif(sys._is_gil_enabled(), reason="needs a free-threaded interpreter")
def test_the_kernels_leave_the_gil_disabled():
    code = "import sys, fastclust; fastclust.KMeans(1).fit([[0]]); print(sys._is_gil_enabled())"
    assert run_python(code, PYTHON_GIL="").stdout == "False\n"
