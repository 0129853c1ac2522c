"""Timing, checking and printing."""

import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

import llvmlite.binding as llvm
import numba
import numpy as np

ROOT = Path(__file__).parents[1]
SLOW = 5.0


def timed(work, budget=1.5):
    """The best time of `work` in about `budget` seconds, and its result."""
    times = []
    while sum(times) < budget and len(times) < 300:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def timed_in_turn(*works, budget=2.0):
    """Each work's best time among its `times_in_turn`, and its result."""
    runs, results = times_in_turn(*works, budget=budget)
    return [min(times) for times in runs], results


def times_in_turn(*works, budget):
    """Each work's times and its result, from three turns or about `budget` seconds of them.

    So all get the same number of runs, except that one which takes over `SLOW` seconds gets one.
    """
    runs, results = [[] for _ in works], [None] * len(works)
    for turn in range(300):
        for i, work in enumerate(works):
            if not turn or runs[i][0] <= SLOW:
                seconds, results[i] = timed(work, 1e-9)
                runs[i].append(seconds)
        if turn >= 2 and sum(map(sum, runs)) >= budget:
            break
    return runs, results


def cpu_features():
    return numba.config.CPU_FEATURES or llvm.get_host_cpu_features().flatten()


def processor():
    """The processor, what Numba compiles for, and its widest vectors."""
    widest = next(
        (name for name in ("avx512f", "avx2", "neon") if f"+{name}" in cpu_features()), "no"
    )
    listing = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = next(iter(re.findall(r"model name\s*: (.*)", listing)), platform.processor())
    return f"{name} ({numba.config.CPU_NAME or llvm.get_host_cpu_name()}, with {widest} vectors)"


def duration(seconds):
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def heading(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def line(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def left_out(what, why):
    print(f"\nLeft out: {what}, since {why}.", flush=True)


def versus(peer_seconds, our_seconds):
    mark = "†" if max(peer_seconds, our_seconds) > SLOW else ""
    return f"{peer_seconds / our_seconds:.1f}x{mark}"


def require_close(ours, theirs, tolerance, what):
    if not np.allclose(ours, theirs, rtol=tolerance, atol=1e-9):
        sys.exit(f"The results disagree on {what}: {ours} against {theirs}")


def geometric_mean(ratios):
    return f"{np.exp(np.log(ratios).mean()):.1f}x"


def resident_bytes(field):
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split(f"{field}:")[1].split()[0])


def restart_peak():
    """Make this process forget its peak memory, and return what it holds now."""
    Path("/proc/self/clear_refs").write_text("5")
    return resident_bytes("VmRSS")


def run_python(*arguments, **environment):
    return subprocess.check_output(
        [sys.executable, *arguments], env=os.environ | environment, cwd=ROOT
    )
