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
    """The signal that unwinds a thread. Numba would take an `Exception` for a typing error."""


class _ThreadScope(threading.local):
    """The innermost scope that the current thread is working in."""

    scope: "CancelScope | None" = None


_thread = _ThreadScope()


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
        """Do a part of the work on this thread, and keep any error for the end of the scope."""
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
    """Open a scope, nested in the thread's current one, that raises its first error as it ends."""
    scope = CancelScope(_thread.scope)
    is_outermost = scope.parent is None
    with _holding_interrupts(scope) if is_outermost else contextlib.nullcontext():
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
    """Keep what Ctrl-C raises in the scope. The program's own handler still runs at once."""
    handler = signal.getsignal(signal.SIGINT)

    def hold(*arguments: Any) -> None:
        try:
            handler(*arguments)  # type: ignore[misc, operator]
        except BaseException as error:
            scope.error = error  # an interrupt outranks an error that the caller might catch

    is_held = False
    if callable(handler):
        with contextlib.suppress(ValueError):  # only the main thread gets signals
            signal.signal(signal.SIGINT, hold)
            is_held = True
    try:
        yield
    finally:
        if is_held and signal.getsignal(signal.SIGINT) is hold:
            signal.signal(signal.SIGINT, handler)
