"""Time treejit beside its peers, and check that their results agree. Run it on an idle machine.

Every library gets the same DataFrame and all cores. They take turns, and times are the best of the
warm runs, with conversion and binning. `docs/performance.md` holds the latest figures.
"""

import argparse
import os
import warnings
from pathlib import Path

import joblib
import sklearn

import treejit as tj
from benchmarks import (
    cluster,
    costs,
    databases,
    editor,
    forests,
    models,
    quality,
    resources,
    search,
    survival,
    trees,
)
from benchmarks.harness import SLOW, left_out, processor
from benchmarks.tables import LOCAL_TABLES, synthetic

MODULES = (
    trees,
    resources,
    forests,
    search,
    quality,
    survival,
    costs,
    models,
    editor,
    databases,
    cluster,
)
SECTIONS = {
    name.removeprefix("bench_"): work
    for module in MODULES
    for name, work in vars(module).items()
    if name.startswith("bench_")
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, help="run just these sections")
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows; float64 only")
    parser.add_argument(
        "--data",
        type=Path,
        help=f"a folder of Parquet files: {', '.join(LOCAL_TABLES)}, titanic, optimal/*",
    )
    options = parser.parse_args()
    options.shrink = 10 if options.quick else 1
    os.environ["TREEJIT_COMPILE"] = "always"
    warnings.simplefilter("ignore", tj.TreejitWarning)
    print(f"treejit {tj.__version__}, scikit-learn {sklearn.__version__}.")
    print(f"{joblib.cpu_count()} cores of {processor()}.")
    print("Under a peer's name: its time as a multiple of treejit's.")
    print(f"† marks a ratio in which something took over {SLOW:g} s, and was timed only once.")
    if not options.data:
        left_out(", ".join(LOCAL_TABLES) + " and the optimal trees' tables", "--data was not given")
    X, y = synthetic(40_000, 2)
    tj.DecisionTreeClassifier().fit(X, y).predict(X)  # compiles
    for name in options.only or SECTIONS:
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
