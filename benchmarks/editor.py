"""The editor's answer to each click, against one fit."""

import os
import sys
import tempfile
import time
from unittest.mock import patch

import numpy as np

import treejit as tj
from benchmarks.harness import duration, heading, line
from benchmarks.tables import real_tables

SELECT, TRY = {"do": "select", "node": 1}, {"do": "try", "text": "1500"}


def actions(X):
    """For each: the commands that lead up to it, and then its own."""
    number, text = (
        {"do": "choose", "position": X.columns.get_loc(name)} for name in ("sched_dep_time", "dest")
    )
    grow = {"do": "grow", "levels": 3}
    return {
        "Select the root": [SELECT, {"do": "select", "node": 0}],
        "Select its larger child": [SELECT],
        "Choose a column of numbers": [number],
        "Choose a column of 100 levels": [text],
        "Try a threshold": [number, TRY],
        "Split the root": [number, TRY, {"do": "split"}],
        "Grow three levels under the larger child": [SELECT, {"do": "prune"}, grow],
        "Prune": [SELECT, {"do": "prune"}],
        "Round the thresholds": [{"do": "round"}],
        "Undo": [SELECT, {"do": "prune"}, {"do": "undo"}],
    }


def bench_editor(options):
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, XDG_STATE_HOME=folder):
        time_clicks(options)  # whose drafts are not to be offered later


def time_clicks(options):
    _, X, y, _ = next(real_tables(None))
    n_rows = 100_000 // options.shrink
    rows = np.random.default_rng(0).permutation(len(X))
    train, test = ((X.iloc[x], y.iloc[x]) for x in (rows[:n_rows], rows[-n_rows // 4 :]))
    tree = tj.DecisionTreeClassifier(max_depth=4).fit(*train)
    heading(f"The editor on {n_rows:,} raw flights", "Click", "Time", "Share of one depth-4 fit")
    for name, (*before, command) in actions(X).items():
        fits, clicks = [], []
        for _ in range(9):
            editor = tj.editor(tree, *train, test)
            for step in before:
                editor._receive(editor, step, [])
            if command["do"] == "select":
                editor._controller._rankings.clear()  # as on a first visit
            started = time.perf_counter()
            tree.fit(*train)
            fits.append((fitted := time.perf_counter()) - started)
            editor._receive(editor, command, [])
            clicks.append(time.perf_counter() - fitted)
        exec(editor.code, names := dict(zip("Xy", train, strict=True)))
        if editor._status["message"]["text"] or names["tree"].to_text() != editor.tree.to_text():
            sys.exit(f"The editor and its code disagree, or it failed, on: {name}")
        line(name, duration(min(clicks)), f"{min(clicks) / min(fits):.2f}")
