"""Whether a job's kernels, if they are not yet compiled, are interpreted or compiled now.

Both give the same result from the same source. A job that is cheaper to interpret than to compile
is interpreted. That time adds up, so a loop of small jobs soon compiles.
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
    """The kernels of one kind of job, and roughly what they cost."""

    purpose: str
    compile_seconds: float
    step_seconds: float  # to interpret one step, in whatever unit its jobs are measured
    interpreted_seconds: float = 0.0  # so far

    @contextlib.contextmanager
    def job(self, n_steps: float) -> Iterator[None]:
        """Decide for all the kernels called within. Every part of a large job is compiled."""
        outer = _current.get()
        seconds = n_steps * self.step_seconds
        if outer is None:
            seconds += self.interpreted_seconds
        is_small = _IMPATIENCE * seconds <= self.compile_seconds and (not outer or outer.is_small)
        job = Job(self, is_small and os.environ.get("TREEJIT_COMPILE") != "always")
        if outer is not None:
            job.interpreted, job.announced = outer.interpreted, outer.announced
        token = _current.set(job)
        started = time.monotonic()
        try:
            yield
        finally:
            _current.reset(token)
            if job.interpreted and outer is None:
                self.interpreted_seconds += time.monotonic() - started


@dataclass(eq=False)
class Job:
    """A fit, a prediction or the like, on however many threads."""

    kernels: CompileCost
    is_small: bool
    interpreted: set[Any] = field(default_factory=set)  # and so they stay until the job ends
    announced: set[CompileCost] = field(default_factory=set)


_current = ContextVar[Job | None]("job", default=None)
current_job = _current.get
