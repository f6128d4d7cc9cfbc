"""One pool of threads over kernels that release the GIL.

OpenMP is avoided because it hangs after a fork and competes with the pool of BLAS.
"""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from fastclust._kernels.core.workers import WorkerGroup
from fastclust._runtime.settings import get_thread_count

# Work is counted in multiply-adds. Dispatching a task costs a fraction of the minimum, and the
# maximum takes some hundredths of a second, so that Ctrl-C is handled promptly.
_MIN_TASK_WORK = 2**20
_MAX_TASK_WORK = 2**28
_MIN_BLOCKS = 16
_ROW_MULTIPLE = 64  # whole tiles on every instruction set


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.workers = WorkerGroup()
        self.is_worker = False


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.size = 0
        self.executor: ThreadPoolExecutor
        self.thread_state = _ThreadState()

    def get_executor(self, min_size: int) -> ThreadPoolExecutor:
        with self.lock:
            if min_size > self.size:
                # The threads of a smaller executor end once it is unreferenced.
                marker = self.thread_state, "is_worker", True
                self.executor = ThreadPoolExecutor(min_size, "fastclust", setattr, marker)
                self.size = min_size
            return self.executor


_pool = _Pool()


def _reset_pool() -> None:
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_pool)


def run_tasks[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task]
) -> list[Result]:
    """Return `function(task)` for each of `tasks`, in order, computed on all threads.

    A single task, and tasks started from within a task, run inline.
    """
    if len(tasks) > 1:
        state, n_workers = _pool.thread_state, min(get_thread_count(), len(tasks)) - 1
        if n_workers and not (state.workers.is_running or state.is_worker):
            return state.workers.run(function, tasks, n_workers, _pool.get_executor)
    return [function(task) for task in tasks]


def partition_rows(n_rows: int, work_per_row: float) -> list[slice]:
    """Return one range of rows for each task; `work_per_row` is in multiply-adds.

    They follow from the shape alone, so sums over them do not depend on the thread count.
    """
    total = n_rows * work_per_row
    if total < 2 * _MIN_TASK_WORK:
        return [slice(0, n_rows)]
    # Small jobs get a power of two, and large ones more blocks, to balance many threads.
    count = min(
        1 << int(total / _MIN_TASK_WORK).bit_length() - 1,
        max(_MIN_BLOCKS, min(total // 2**25, 256), total / _MAX_TASK_WORK),
    )
    size = math.ceil(n_rows / count)
    if size > _ROW_MULTIPLE // 8:
        size += -size % _ROW_MULTIPLE
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def run_blocks[Result](
    function: Callable[[int, int], Result], n_rows: int, work_per_row: float
) -> list[Result]:
    """Return `function(start, stop)` for each of `partition_rows`."""
    if n_rows * work_per_row < 2 * _MIN_TASK_WORK:
        return [function(0, n_rows)]
    return run_tasks(
        lambda rows: function(rows.start, rows.stop), partition_rows(n_rows, work_per_row)
    )
