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

_MAX_THREADS = 256
#: Work on fewer cells of a table than this is over before a thread could start.
_MIN_CELLS_TO_SHARE = 30_000


def _wait_for(tasks: deque[futures.Future[None]], scope: CancelScope) -> None:
    """Wait for the tasks and for any that they add; then stop if one of them has failed."""
    while tasks:
        try:  # with a timeout, since an endless wait can be deaf to Ctrl-C
            if tasks[0].cancelled() or futures.wait([tasks[0]], timeout=0.1).done:
                tasks.popleft()
        except BaseException as error:  # from the handler of another signal, such as an alarm
            scope.cancel(error)
    check_cancelled()


def wait_until(event: threading.Event) -> None:
    """Wait for another thread of the same work to set an event, or for that work to stop."""
    while not event.wait(timeout=0.1):
        check_cancelled()


class ThreadPool:
    """A pool of threads. A pool of one does everything on the calling thread."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self._executor: futures.ThreadPoolExecutor | None = None
        #: For a thread to hold through many short calls. Each such call releases the GIL, and to
        #: pass the GIL to another thread takes longer than the call.
        self.turn: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
        if n_threads > 1:
            self._executor = futures.ThreadPoolExecutor(n_threads, "treejit")
            self.turn = threading.Lock()

    def one_thread(self) -> "ThreadPool":
        """Return a pool for one thread's share of the work, which takes turns with the others."""
        pool = ThreadPool(1)
        pool.turn = self.turn
        return pool

    def __enter__(self) -> Self:
        if self._executor:  # Ctrl-C is held throughout, or it could strike before the shutdown
            self._exit_stack = contextlib.ExitStack()
            self._exit_stack.enter_context(cancel_scope())
            self._exit_stack.callback(self._executor.shutdown)
        return self

    def __exit__(self, *error: Any) -> None:
        if self._executor:
            self._exit_stack.__exit__(*error)

    def share(self, work: Callable[[Item], object], items: Sequence[Item]) -> None:
        """Do `work` on every item, on this thread and on any that are free to help."""
        indices = iter(range(len(items)))
        lock = threading.Lock()

        def work_until_none_is_left() -> None:
            while True:
                check_cancelled()
                with lock:
                    index = next(indices, None)
                if index is None:
                    return
                work(items[index])

        executor = self._executor
        if executor is None or len(items) < 2:
            work_until_none_is_left()
            return
        tasks = deque[futures.Future[None]]()

        def start_threads_and_work() -> None:
            for _ in range(min(self.n_threads, len(items)) - 1):
                context = copy_context()  # which carries the current job to the thread
                tasks.append(executor.submit(context.run, scope.run, work_until_none_is_left))
            work_until_none_is_left()

        with cancel_scope() as scope:
            scope.run(start_threads_and_work)
            for task in tasks:
                task.cancel()  # nothing is left for a task that has not begun
            _wait_for(tasks, scope)

    def share_range(self, work: Callable[[int, int], object], n_items: int, step: int) -> None:
        """Share out `work(start, stop)` over the pieces of a range."""
        step = max(step, 1)

        def work_on_piece(start: int) -> None:
            work(start, min(start + step, n_items))

        self.share(work_on_piece, range(0, n_items, step))

    def complete(self, work: Callable[[Item, Callable[[Item], None]], None], first: Item) -> None:
        """Do `work(item, add)` on `first`, and on every item that the work passes to `add`."""
        executor = self._executor
        if executor is None:
            items = deque([first])
            while items:
                work(items.pop(), items.append)
            return
        tasks = deque[futures.Future[None]]()

        def add(item: Item) -> None:
            tasks.append(executor.submit(copy_context().run, scope.run, work, item, add))

        with cancel_scope() as scope:
            scope.run(add, first)
            _wait_for(tasks, scope)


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
            return min(self.n_jobs, _MAX_THREADS)
        n_wanted = joblib.cpu_count() + 1 + self.n_jobs
        return min(max(n_wanted, 1), _MAX_THREADS)

    def pool(self, n_cells: int) -> ThreadPool:
        """Return a pool for work on this many cells of a table. Small work gets one thread."""
        return ThreadPool(self.n_threads if n_cells >= _MIN_CELLS_TO_SHARE else 1)
