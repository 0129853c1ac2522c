"""Time treejit beside its peers, and check that their results agree. Run it on an idle machine.

Every library gets the same DataFrame and all cores. Times are the best of a few warm runs, and
include conversion and binning. `docs/performance.md` holds the latest figures.
"""

import argparse
import warnings
from pathlib import Path

import joblib
import sklearn

import treejit as tj
from benchmarks import cluster, forests, models, resources, trees
from benchmarks.harness import processor
from benchmarks.tables import LOCAL_TABLES, synthetic

SECTIONS = {
    name.removeprefix("bench_"): work
    for module in (trees, resources, forests, models, cluster)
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
    warnings.simplefilter("ignore", tj.TreejitWarning)
    print(f"treejit {tj.__version__}, scikit-learn {sklearn.__version__}.")
    print(f"{joblib.cpu_count()} cores of {processor()}.")
    print("Under a peer's name: its time as a multiple of treejit's.")
    X, y = synthetic(40_000, 2)
    tj.DecisionTreeClassifier().fit(X, y).predict(X)  # compiles
    for name in options.only or SECTIONS:
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
