"""Distribute tasks among worker threads that spin briefly for the next batch before they sleep.

Waking a sleeping thread, for work or for the GIL, takes as long as a pass over thousands of rows.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport perf_counter
from libcpp.atomic cimport atomic


cdef extern from "<thread>" nogil:
    cppclass microseconds "std::chrono::microseconds":
        microseconds(int)
    void sleep_for "std::this_thread::sleep_for"(microseconds)
    void yield_thread "std::this_thread::yield"()

# In seconds. An idle thread spins, then yields its core between polls, and finally sleeps.
cdef double SPIN_TIMEOUT = 30e-6, IDLE_TIMEOUT = 600e-6
cdef double START_DELAY = 6e-6  # lets the previous thread reach its kernel and release the GIL


cdef class WorkerGroup:
    """One calling thread and its workers.

    Nothing relies on the GIL. The counters are atomic, and only the caller assigns the other
    attributes, while no worker holds a slot.
    """

    cdef object function, tasks
    cdef list results, errors
    cdef Py_ssize_t n_tasks
    cdef atomic[Py_ssize_t] next_task
    cdef atomic[int] free_slots, n_finished
    cdef atomic[int] n_workers  # submitted to the executor and not yet returned

    @property
    def is_running(self):
        return self.results is not None

    def run(self, function, tasks, int n_workers, get_executor):
        """Return `function(task)` for each of `tasks`, computed by the caller and `n_workers`.

        The caller handles Ctrl-C between its tasks, and never waits for a worker to start.
        """
        self.function, self.tasks, self.n_tasks = function, tasks, len(tasks)
        self.results, self.errors = [None] * self.n_tasks, []
        self.next_task.store(0)
        self.n_finished.store(0)
        self.free_slots.store(n_workers)
        try:
            if self.n_workers.load() < n_workers:
                self.start_workers(get_executor(n_workers), n_workers)
            self.run_tasks()
        finally:
            self.next_task.store(self.n_tasks)
            with nogil:
                self.wait_for_workers(n_workers - self.free_slots.exchange(0))
            results, errors = self.results, self.errors
            self.function = self.tasks = self.results = self.errors = None
        if errors:
            raise errors[0]
        return results

    def run_worker(self):
        """Take part in runs until none has started for `IDLE_TIMEOUT`."""
        cdef bint has_slot = False
        while True:
            with nogil:
                self.n_finished.fetch_add(has_slot)
                has_slot = self.acquire_slot()
            if has_slot:
                try:
                    self.run_tasks()
                except BaseException as error:
                    self.next_task.store(self.n_tasks)
                    self.errors.append(error)
                continue
            # Decrement first: a run that starts now either sees that, or its slots are seen here.
            self.n_workers.fetch_sub(1)
            if not self.free_slots.load():
                return
            self.n_workers.fetch_add(1)

    cdef start_workers(self, executor, int n_workers):
        try:
            for _ in range(n_workers - self.n_workers.load()):
                executor.submit(self.run_worker)
                self.n_workers.fetch_add(1)
        except RuntimeError:
            pass  # The interpreter is shutting down, so the caller runs every task.

    cdef run_tasks(self):
        cdef Py_ssize_t index = self.next_task.fetch_add(1)
        while index < self.n_tasks:
            self.results[index] = self.function(self.tasks[index])
            PyErr_CheckSignals()
            index = self.next_task.fetch_add(1)

    cdef bint acquire_slot(self) noexcept nogil:
        cdef double start_time = perf_counter()
        cdef int n_free
        while True:
            n_free = self.free_slots.load()
            if n_free and self.free_slots.compare_exchange_strong(n_free, n_free - 1):
                break
            if not spin_once(start_time):
                return False
        start_time = perf_counter()
        while perf_counter() - start_time < min(n_free * START_DELAY, SPIN_TIMEOUT):
            pass
        return True

    cdef void wait_for_workers(self, int n_active) noexcept nogil:
        cdef double start_time = perf_counter()
        while self.n_finished.load() < n_active:
            if not spin_once(start_time):
                sleep_for(microseconds(20))


cdef bint spin_once(double start_time) noexcept nogil:
    """Run one iteration of a spin wait. Return False once `IDLE_TIMEOUT` has elapsed."""
    cdef double elapsed = perf_counter() - start_time
    if elapsed > SPIN_TIMEOUT:
        yield_thread()
    return elapsed < IDLE_TIMEOUT
