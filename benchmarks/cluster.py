"""One tree from Parquet files, on worker processes with little memory."""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

import treejit as tj
from benchmarks.harness import duration, heading, line, require_close, resident_bytes, timed, versus
from benchmarks.tables import synthetic

WORKER_BYTES = 10**9  # about half goes to the libraries
FILE_ROWS = 100_000


class Traffic(logging.Handler):
    """Notes the bytes that workers have sent whenever a level is finished."""

    def __init__(self, client):
        super().__init__()
        self.client, self.totals = client, []
        self.emit(None)

    def emit(self, record):
        sent = self.client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        self.totals.append(sum(sent.values()))


def fit(paths):
    import dask.dataframe as dd

    frame = dd.read_parquet(paths)
    return tj.DecisionTreeClassifier(max_depth=8).fit(frame.drop(columns="y"), frame["y"])


def measure(paths, n_workers):
    """The tree, its time, the highest peak of a worker's memory, and the bytes sent by level."""
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "memory_limit": WORKER_BYTES, "dashboard_address": None}
    with (
        LocalCluster(n_workers=n_workers, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        workers, log = client.run(lambda: 0).keys(), logging.getLogger("treejit")
        fit(paths[:2])  # loads the kernels
        log.addHandler(traffic := Traffic(client))
        log.setLevel(logging.INFO)
        seconds, tree = timed(lambda: fit(paths), 1e-9)
        log.removeHandler(traffic)
        peaks = client.run(resident_bytes, "VmHWM")
    if peaks.keys() != workers:
        sys.exit("A worker was killed.")
    return tree, seconds, max(peaks.values()), np.diff(traffic.totals)


def bench_cluster(options):
    import dask
    import pandas as pd

    if sys.platform != "linux":
        return
    n_files = 20 if options.quick else 270
    columns = "Parquet / memory limits", "Workers", "Time", "In-memory fits", "Peak of a worker"
    heading("Dask, x 28, depth 8", "Rows", *columns, "MB sent at each level")
    with tempfile.TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{i:03}.parquet")) for i in range(n_files)]
        for seed, path in enumerate(paths):
            X, y = synthetic(FILE_ROWS, 0, seed=seed)
            X.assign(y=y > 0).to_parquet(path, use_dictionary=False, compression=None)
        few = paths[: n_files // 10]

        def in_memory():
            table = pd.read_parquet(few)
            return tj.DecisionTreeClassifier(max_depth=8).fit(table.drop(columns="y"), table["y"])

        direct, expected = timed(in_memory, 3)
        with dask.config.set({"treejit.task-bytes": "20MB"}):
            fit(few)  # compiles, which takes more memory than these workers have
        for own, n_workers in ((few, 0), (few, 1), (few, 2), (paths, 2)):
            cells = ["", "local threads", "", "", "", ""]
            if n_workers:
                tree, seconds, peak, sent = measure(own, n_workers)
                size = sum(Path(path).stat().st_size for path in own) / (n_workers * WORKER_BYTES)
                cells[:2] = f"{size:.2f}", str(n_workers)
                cells[4:] = f"{peak / 1e6:.0f} MB", ", ".join(f"{x / 1e6:.0f}" for x in sent)
            else:
                seconds, tree = timed(lambda: fit(few), 3)
            if own is few:
                require_close(tree.tree_.threshold, expected.tree_.threshold, 0.0, "the tree")
            cells[2:4] = duration(seconds), versus(seconds, direct) * (own is few)
            line(f"{len(own) * FILE_ROWS:,}", *cells)
