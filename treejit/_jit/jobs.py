"""The choice, for a job whose kernels are not yet compiled, between interpreting and compiling.

A job is a fit, a prediction or the like. Both ways give the same result from the same source. A job
that is cheaper to interpret than to compile is interpreted. That time adds up, so a loop of small
jobs soon compiles.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

#: Time spent interpreting counts this many times over, since a compile serves later runs too.
_IMPATIENCE = 2.0


@dataclass(eq=False)
class CompileCost:
    """Roughly what the kernels of one kind of job cost to compile, and to interpret."""

    purpose: str  # completes "treejit is compiling ..."
    compile_seconds: float
    step_seconds: float  # to interpret one step, in whatever unit its jobs are measured
    interpreted_seconds: float = 0.0  # spent so far on jobs of this kind

    @contextlib.contextmanager
    def job(self, n_steps: float) -> Iterator[None]:
        """Open a job, which decides once whether the kernels called within may be interpreted."""
        outer = _current.get()
        job = KernelJob(self, self._is_small(n_steps, outer))
        if outer is not None:
            job.interpreted = outer.interpreted
            job.announced = outer.announced
        token = _current.set(job)
        started = time.monotonic()
        try:
            yield
        finally:
            _current.reset(token)
            if job.interpreted and outer is None:
                self.interpreted_seconds += time.monotonic() - started

    def _is_small(self, n_steps: float, outer: "KernelJob | None") -> bool:
        """Return whether a job may be interpreted. Every part of a large job is compiled."""
        seconds = n_steps * self.step_seconds
        if outer is None:
            seconds += self.interpreted_seconds
        elif not outer.is_small:
            return False
        is_cheap = _IMPATIENCE * seconds <= self.compile_seconds
        return is_cheap and os.environ.get("TREEJIT_COMPILE") != "always"


@dataclass(eq=False)
class KernelJob:
    """A fit, a prediction or the like that is under way, on however many threads."""

    cost: CompileCost
    is_small: bool
    #: The kernels that have been interpreted, which stay so until the job ends.
    interpreted: set[Any] = field(default_factory=set)
    #: The compiles that the user has been told of.
    announced: set[CompileCost] = field(default_factory=set)


_current = ContextVar[KernelJob | None]("job", default=None)
current_job = _current.get
