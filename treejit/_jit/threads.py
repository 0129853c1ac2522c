"""Threads for kernels, which release the GIL. A pool lasts one call, so forking stays safe.

Kernels read memory by address, so no method here returns or raises while its work is still running.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from contextvars import copy_context
from typing import Any, NamedTuple, Self, TypeVar

import joblib

from treejit._jit.cancellation import CancelScope, cancel_scope, check_cancelled
from treejit._jit.compiler import default_thread_count

Item = TypeVar("Item")

_MOST_THREADS = 256
_CELLS_TO_SHARE = 30_000


def _finish(tasks: deque[futures.Future[None]], scope: CancelScope) -> None:
    """Wait for the tasks and for any that they add; then stop if one of them has failed."""
    while tasks:
        try:  # with a timeout, since an endless wait can be deaf to Ctrl-C
            if tasks[0].cancelled() or futures.wait([tasks[0]], timeout=0.1).done:
                tasks.popleft()
        except BaseException as error:  # from the handler of another signal, such as an alarm
            scope.cancel(error)
    check_cancelled()


class ThreadPool:
    """A pool of threads. A pool of one does everything on the calling thread."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self._executor = futures.ThreadPoolExecutor(n_threads, "treejit") if n_threads > 1 else None

    def __enter__(self) -> Self:
        if self._executor:  # Ctrl-C is held throughout, or it could strike before the shutdown
            self._ending = contextlib.ExitStack()
            self._ending.enter_context(cancel_scope())
            self._ending.callback(self._executor.shutdown)
        return self

    def __exit__(self, *error: Any) -> None:
        if self._executor:
            self._ending.__exit__(*error)

    def share(self, work: Callable[[Item], object], items: Sequence[Item]) -> None:
        """Do `work` on every item, on this thread and on any that are free to help."""
        places = iter(range(len(items)))
        lock = threading.Lock()

        def next_place() -> int | None:
            check_cancelled()
            with lock:
                return next(places, None)

        def drain() -> None:
            while (place := next_place()) is not None:
                work(items[place])

        executor = self._executor
        helpers = deque[futures.Future[None]]()
        if executor is None or len(items) < 2:
            drain()
            return

        def lead() -> None:
            for _ in range(min(self.n_threads, len(items)) - 1):
                helpers.append(executor.submit(copy_context().run, scope.run, drain))
            drain()

        with cancel_scope() as scope:
            scope.run(lead)
            for helper in helpers:
                helper.cancel()  # if it has not begun, nothing is left for it
            _finish(helpers, scope)

    def share_range(self, work: Callable[[int, int], object], n_items: int, step: int) -> None:
        """Share out `work(start, stop)` over the pieces of a range."""
        step = max(step, 1)
        self.share(lambda start: work(start, min(start + step, n_items)), range(0, n_items, step))

    def complete(self, work: Callable[[Item, Callable[[Item], None]], None], first: Item) -> None:
        """Do `work(item, add)` on `first`, and on every item that the work passes to `add`."""
        executor = self._executor
        tasks = deque[futures.Future[None]]()
        if executor is None:
            items = deque([first])
            while items:
                work(items.pop(), items.append)
            return

        def add(item: Item) -> None:
            tasks.append(executor.submit(copy_context().run, scope.run, work, item, add))

        with cancel_scope() as scope:
            scope.run(add, first)
            _finish(tasks, scope)


#: The calling thread, for work that is small or already one thread's share.
SERIAL = ThreadPool(1)


class Threads(NamedTuple):
    """The threads that a call may use, as an estimator's `n_jobs` gives them."""

    n_jobs: int | None = 1

    @property
    def n_threads(self) -> int:
        """The number of threads. As in joblib, -1 is all cores and -2 all but one."""
        if self.n_jobs is None:
            return default_thread_count()
        if self.n_jobs > 0:
            return min(self.n_jobs, _MOST_THREADS)
        return min(max(joblib.cpu_count() + 1 + self.n_jobs, 1), _MOST_THREADS)

    def pool(self, n_cells: int) -> ThreadPool:
        """A pool for work of this size. Small work is over before a thread could start."""
        return ThreadPool(self.n_threads if n_cells >= _CELLS_TO_SHARE else 1)
