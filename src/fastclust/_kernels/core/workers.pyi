from collections.abc import Callable, Sequence
from concurrent.futures import Executor

class WorkerGroup:
    is_running: bool
    def run[Task, Result](
        self,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        n_workers: int,
        get_executor: Callable[[int], Executor],
    ) -> list[Result]: ...
    def run_worker(self) -> None: ...
