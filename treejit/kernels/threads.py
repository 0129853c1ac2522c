"""Threads for kernels, which release the GIL. A pool lasts one call, so forking stays safe."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Self, TypeVar

Item = TypeVar("Item")


def _await(future: futures.Future[None]) -> None:
    while not futures.wait([future], timeout=0.1).done:  # an endless wait can be deaf to Ctrl-C
        pass
    future.result()


class Team:
    """A pool of threads. A team of one does everything on the calling thread.

    A team that works `within` another ends when that does.
    """

    def __init__(self, n_threads: int, within: "Team | None" = None) -> None:
        self.n_threads, self._within = n_threads, within
        self._is_dismissed = False
        self._pool = futures.ThreadPoolExecutor(n_threads, "treejit") if n_threads > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._is_dismissed = True
        if self._pool:
            self._pool.shutdown(wait=error_type is None, cancel_futures=True)

    def check(self) -> None:
        """End the calling task if the team's work has failed or been interrupted."""
        if self._is_dismissed:
            raise futures.CancelledError
        if self._within:
            self._within.check()

    def share(self, work: Callable[[Item], object], items: Sequence[Item]) -> None:
        """Do `work` on every item, on this thread and on any that are free to help."""
        remaining = iter(items)

        def drain() -> None:
            for item in remaining:
                self.check()
                work(item)

        n_helpers = min(self.n_threads, len(items)) - 1
        helpers = [self._pool.submit(drain) for _ in range(n_helpers)] if self._pool else []
        drain()
        for helper in helpers:
            if not helper.cancel():
                _await(helper)

    def share_range(self, work: Callable[[int, int], object], n_items: int, step: int) -> None:
        """Share out `work(start, stop)` over the pieces of a range."""
        step = max(step, 1)
        self.share(lambda start: work(start, min(start + step, n_items)), range(0, n_items, step))

    def complete(self, work: Callable[[Item, Callable[[Item], None]], None], first: Item) -> None:
        """Do `work(item, add)` on `first`, and on every item that the work passes to `add`."""
        pool = self._pool
        if pool is None:
            items = deque([first])
            while items:
                work(items.pop(), items.append)
            return
        tasks: deque[futures.Future[None]] = deque()

        def add(item: Item) -> None:
            tasks.append(pool.submit(work, item, add))

        add(first)
        while tasks:
            _await(tasks.popleft())


#: The calling thread, for work that is small or already one thread's share.
ALONE = Team(1)
