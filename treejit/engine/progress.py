"""Telling a waiting user what is going on: a progress bar, and a word on the first compile."""

import sys
import threading
import time
from typing import Any, Self

from treejit._jit.compiler import compile_listeners

_DELAY_SECONDS = 2.0


def _has_audience() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def _announce_compile() -> None:
    compile_listeners.remove(_announce_compile)
    if _has_audience() and not Progress.n_silent:
        print("treejit is compiling for this machine. That happens only once.", file=sys.stderr)


compile_listeners.append(_announce_compile)


class Progress:
    """A bar for `total` units of work, such as trees, which any thread may advance.

    With `verbose=None` it appears after two seconds in a notebook or terminal; with 0, never;
    with more, at once.
    """

    n_silent = 0  # fits under way with `verbose=0`

    def __init__(self, verbose: int | None, total: float = 1.0) -> None:
        self.total = total
        self.remark = ""  # shown after the bar
        self._is_silent = verbose == 0
        self.is_wanted = _has_audience() if verbose is None else verbose > 0
        self._due = time.monotonic() + (0.0 if verbose else _DELAY_SECONDS)
        self._done = 0.0
        self._bar: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        Progress.n_silent += self._is_silent
        self.advance(0.0)
        return self

    def __exit__(self, *_: object) -> None:
        Progress.n_silent -= self._is_silent
        with self._lock:
            self.is_wanted = False
            if self._bar is not None:
                self._bar.close()

    def advance(self, amount: float) -> None:
        """Count `amount` more work as done."""
        with self._lock:
            self._done += amount
            if not self.is_wanted or time.monotonic() < self._due:
                return
            share = min(max(self._done / self.total, 0.0), 1.0)
            if self._bar is not None:
                self._bar.set_postfix_str(self.remark, refresh=False)
                self._bar.update(max(share - self._bar.n, 0.0))
            elif share < 0.99:
                from tqdm import tqdm

                layout = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
                self._bar = tqdm(
                    desc="Fitting",
                    total=1.0,
                    miniters=0,
                    initial=share,
                    bar_format=layout,
                    leave=False,
                )
