"""Parallel execution of trial splits."""

from functools import partial
from itertools import chain
from operator import attrgetter

from fastclust._kernels.bisecting import splitting
from fastclust._runtime.shards import Shard
from fastclust._runtime.threads import run_tasks

_WORK_BETWEEN_SIGNALS = 2**28
_MIN_TASK_WORK = 2**16
_MAX_TASKS = 16
_SIZE = attrgetter("size")


def estimate_visit_cost(shard: Shard) -> int:
    """Return the cost of visiting one row of `shard`, in dense elements."""
    return (4 if shard.is_sparse else 1) * shard.n_elements // shard.n_rows + 16


def try_splits(trials: list[splitting.Cluster], visit_cost: int) -> None:
    """Finish `trials`, in tasks short enough to handle Ctrl-C. See `estimate_visit_cost`."""
    advance = partial(splitting.advance_trials, visits=_WORK_BETWEEN_SIGNALS // visit_cost + 1)
    while trials:
        trials = sorted(trials, key=_SIZE, reverse=True)
        max_tasks = sum(map(_SIZE, trials)) * visit_cost // _MIN_TASK_WORK
        n_tasks = min(max_tasks, len(trials), _MAX_TASKS) or 1
        unfinished = run_tasks(advance, [trials[task::n_tasks] for task in range(n_tasks)])
        trials = list(chain.from_iterable(unfinished))
