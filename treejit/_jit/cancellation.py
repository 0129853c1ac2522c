"""Stopping work at safe points, after Ctrl-C or an error on another thread.

Python raises KeyboardInterrupt wherever the main thread happens to be. While a thread starts, that
loses track of the thread; in one of the compiler's callbacks or destructors, it is swallowed. So
within a scope the exception is held, all threads stop at their next check, and then it is raised.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


class Cancelled(BaseException):
    """Unwinds a thread. It is no `Exception`, or Numba would take it for a typing error."""


class _Thread(threading.local):
    scope: "CancelScope | None" = None


_thread = _Thread()


def check_cancelled() -> None:
    """Stop here if the work that this thread is part of has failed or been interrupted."""
    scope = _thread.scope
    while scope is not None:
        if scope.error is not None:
            raise Cancelled
        scope = scope.parent


class CancelScope:
    """Work that stops as a whole, on however many threads, at its first error or its parent's."""

    def __init__(self, parent: "CancelScope | None") -> None:
        self.parent = parent
        self.error: BaseException | None = None

    def run(self, work: Callable[..., object], *arguments: Any) -> None:
        """Do a part of the work on this thread. Its error is kept for the end of the scope."""
        outer = _thread.scope
        _thread.scope = self
        try:
            check_cancelled()
            work(*arguments)
        except BaseException as error:
            self.cancel(error)
        finally:
            _thread.scope = outer

    def cancel(self, error: BaseException) -> None:
        """Make every thread stop at its next check."""
        if self.error is None:
            self.error = error


@contextlib.contextmanager
def cancel_scope() -> Iterator[CancelScope]:
    """A scope within any that the thread is in, which raises the error that it holds as it ends."""
    scope = CancelScope(_thread.scope)
    with contextlib.nullcontext() if scope.parent else _holding_interrupts(scope):
        _thread.scope = scope
        try:
            yield scope
        except BaseException as error:
            scope.cancel(error)
        finally:
            _thread.scope = scope.parent
    if scope.error is not None:
        try:
            raise scope.error
        finally:
            scope.error = None  # a cycle through the traceback would keep the data in memory


@contextlib.contextmanager
def _holding_interrupts(scope: CancelScope) -> Iterator[None]:
    """The program's own handler of Ctrl-C still runs at once. Only what it raises is held."""
    handler = signal.getsignal(signal.SIGINT)

    def hold(*arguments: Any) -> None:
        try:
            handler(*arguments)  # type: ignore[misc, operator]
        except BaseException as error:
            scope.error = error  # it outranks an error that the caller might catch

    is_held = False
    if callable(handler):
        with contextlib.suppress(ValueError):  # only the main thread gets signals
            is_held = bool(signal.signal(signal.SIGINT, hold))
    try:
        yield
    finally:
        if is_held and signal.getsignal(signal.SIGINT) is hold:
            signal.signal(signal.SIGINT, handler)
