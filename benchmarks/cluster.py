"""One tree from Parquet files, on worker processes with little memory."""

import logging
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import pandas as pd

import treejit as tj
from benchmarks.harness import (
    duration,
    heading,
    line,
    require_close,
    resident_bytes,
    restart_peak,
    timed,
    versus,
)
from benchmarks.tables import synthetic

FILE_ROWS = 100_000


class Traffic(logging.Handler):
    """Adds up the bytes that workers send, to each other or the client, at each level."""

    def __init__(self, client):
        super().__init__()
        self.client, self.by_depth = client, Counter()
        self.before = self.sent()

    def sent(self):
        sent = self.client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(sent.values())

    def emit(self, record):
        self.by_depth[record.args[0]] += self.sent() - self.before - self.by_depth.total()


def fit(read_parquet, paths):
    frame = read_parquet(paths)
    return tj.DecisionTreeClassifier(max_depth=8).fit(frame.drop(columns="y"), frame["y"])


def fit_on_dask(paths, **config):
    import dask
    import dask.dataframe as dd

    with dask.config.set(config):
        return fit(dd.read_parquet, paths)


def warm_up(paths):
    """Tasks this small take every kind of step, and so load every kernel."""
    fit_on_dask(paths[:6], **{"treejit.task-bytes": "20MB"})


def fit_on_workers(paths, n_workers, gigabytes):
    """The time and the tree; and as text, the memory and the bytes sent."""
    from distributed import Client, LocalCluster

    limit, log = gigabytes * 10**9, logging.getLogger("treejit")
    options = {"threads_per_worker": 1, "memory_limit": limit, "dashboard_address": None}
    with (
        LocalCluster(n_workers=n_workers, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        warm_up(paths)
        workers, before = client.run(restart_peak).keys(), restart_peak()
        log.addHandler(traffic := Traffic(client))
        log.setLevel(logging.INFO)
        log.propagate = False  # to any handler that a peer has put on the root logger
        seconds, tree = timed(partial(fit_on_dask, paths), 1e-9)
        log.removeHandler(traffic)
        peaks, extra = client.run(resident_bytes, "VmHWM"), resident_bytes("VmHWM") - before
    if peaks.keys() != workers:
        sys.exit("A worker was killed.")
    size = sum(Path(path).stat().st_size for path in paths) / (n_workers * limit)
    sent = ", ".join(f"{n_bytes / 1e6:.0f}" for n_bytes in traffic.by_depth.values())
    memory = (f"{n_bytes / 1e6:,.0f} MB" for n_bytes in (max(peaks.values()), extra))
    return seconds, tree, [f"{size:.2f}", *memory, sent]


def compare(paths, clusters):
    """A line for each cluster, beside the in-memory fit. None stands for local threads."""
    results = {}
    for cluster in clusters:
        if cluster:
            results["{} x {} GB".format(*cluster)] = fit_on_workers(paths, *cluster)
        else:
            results["local threads"] = *timed(partial(fit_on_dask, paths), 15), [""] * 4
    direct, expected = timed(partial(fit, pd.read_parquet, paths), 15)
    line(rows := f"{len(paths) * FILE_ROWS:,}", "in memory", duration(direct), *[""] * 5)
    for name, (seconds, tree, cells) in results.items():
        require_close(tree.tree_.threshold, expected.tree_.threshold, 0.0, "the tree")
        line(rows, name, duration(seconds), versus(seconds, direct), *cells)


def bench_cluster(options):
    if sys.platform != "linux":
        return
    columns = "Time", "In-memory fits", "Parquet / memory limits", "Worker's peak", "Client's extra"
    heading("Dask, x 28, depth 8", "Rows", "Workers", *columns, "MB sent at each level")
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{i:03}.parquet")) for i in range(270 // options.shrink)]
        for seed, path in enumerate(paths):
            X, y = synthetic(FILE_ROWS, 0, seed=seed)
            X.assign(y=y > 0).to_parquet(path, use_dictionary=False, compression=None)
        warm_up(paths)  # compiling takes more memory than the small workers have
        compare(paths[: len(paths) // 10], [None, (2, 4), (1, 1), (2, 1)])
        compare(paths, [(2, 1)])
