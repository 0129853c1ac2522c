"""Telling a waiting user what is going on: a progress bar, and a word on the first compile."""

import sys
import threading
from typing import Any, Self

from treejit._jit import CompileCost
from treejit._jit.kernels import compile_listeners, working_time

_DELAY_SECONDS = 2.0


def _is_in_notebook() -> bool:
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython is not None and hasattr(get_ipython(), "kernel")


def _has_audience() -> bool:
    """Whether someone is likely to be watching, in a notebook or a terminal."""
    return _is_in_notebook() or bool(sys.stderr and sys.stderr.isatty())


def _announce_compile(cost: CompileCost) -> None:
    """Tell the user that a long compile is starting."""
    is_wanted = (_has_audience() or Progress.n_verbose) and not Progress.n_silent
    if is_wanted and cost.compile_seconds > _DELAY_SECONDS:
        print(
            f"treejit is compiling {cost.purpose}, once for this machine. That takes up to "
            f"about {cost.compile_seconds:.0f} seconds.",
            file=sys.stderr,
        )


compile_listeners.append(_announce_compile)


class _CellLine:
    """A line under a notebook's cell that can be rewritten, and that leaves nothing behind.

    Text on stderr would leave an empty red band.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        if not text.strip():
            return
        shown = {"text/plain": text.strip()}
        if self._handle is None:
            self._handle = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)
        else:
            self._handle.update(shown, raw=True)

    def flush(self) -> None:
        pass

    def clear(self) -> None:
        if self._handle is not None:
            self._handle.update({"text/html": "", "text/plain": ""}, raw=True)


class Progress:
    """A bar for `total` units of work, such as trees, which any thread may advance.

    With `verbose=None` the bar appears after two seconds, in a notebook or a terminal. With 0 it
    never appears, and with a higher number it appears at once.
    """

    n_silent = 0  # how many fits are under way with `verbose=0`
    n_verbose = 0  # and how many with a higher number

    def __init__(self, verbose: int | None, total: float = 1.0) -> None:
        self.total = total
        self.remark = ""  # shown after the bar
        self._is_silent = verbose == 0
        self._is_verbose = bool(verbose)
        self.is_wanted = _has_audience() if verbose is None else verbose > 0
        self._due = working_time() + (0.0 if verbose else _DELAY_SECONDS)  # when to appear
        self._done = 0.0
        self._bar: Any = None
        self._cell = _CellLine() if _is_in_notebook() else None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        Progress.n_silent += self._is_silent
        Progress.n_verbose += self._is_verbose
        self.advance(0.0)
        return self

    def __exit__(self, *_: object) -> None:
        Progress.n_silent -= self._is_silent
        Progress.n_verbose -= self._is_verbose
        with self._lock:
            self.is_wanted = False
            if self._bar is not None:
                self._bar.close()
            if self._cell is not None:
                self._cell.clear()

    def advance(self, amount: float) -> None:
        """Count `amount` more work as done."""
        with self._lock:
            self._done += amount
            if not self.is_wanted or working_time() < self._due:
                return
            share = min(max(self._done / self.total, 0.0), 1.0)
            if self._bar is not None:
                self._bar.set_postfix_str(self.remark, refresh=False)
                self._bar.update(max(share - self._bar.n, 0.0))
            elif share < 0.99:
                self._bar = self._open_bar(share)

    def part(self, amount: float, total: float) -> "Progress":
        """Return a bar for one step, whose `total` units of work are `amount` of this bar's."""
        return _ShareOfBar(self, amount, total)

    def _open_bar(self, share: float) -> Any:
        """Show a bar that starts at this share of the work."""
        from tqdm import tqdm

        return tqdm(
            desc="Fitting",
            total=1.0,
            miniters=0,
            initial=share,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}",
            leave=False,
            file=self._cell,
        )


class _ShareOfBar(Progress):
    """One step's share of another bar. It shows nothing of its own."""

    def __init__(self, whole: Progress, amount: float, total: float) -> None:
        super().__init__(0, total)
        self.is_wanted = whole.is_wanted
        self._whole = whole
        self._amount = amount

    def advance(self, amount: float) -> None:
        with self._lock:
            amount = min(amount, self.total - self._done)
            self._done += amount
        self._whole.advance(self._amount * amount / self.total)
