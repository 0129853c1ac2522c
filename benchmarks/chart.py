"""`python -m benchmarks.chart` draws the README's table of speeds as `docs/speed.svg`."""

import re

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.harness import ROOT
from treejit.data.files import atomic_write


def main():
    rows = re.findall(r"^\| ([^|]+) \| ([\d.]+)x \|", (ROOT / "README.md").read_text("utf-8"), re.M)
    names, ratios = zip(*reversed(rows), strict=True)
    figure = Figure((7.2, 0.34 * len(rows) + 0.6), layout="constrained")
    ax = figure.add_subplot(xscale="log", xlabel="Times as fast as scikit-learn")
    bars = ax.barh(names, [float(ratio) - 1 for ratio in ratios], 0.65, left=1, color="#0072b2")
    ax.bar_label(bars, [f"{ratio}x" for ratio in ratios], padding=3)
    ax.set_xticks([1, 3, 10, 30, 100, 300], ["1", "3", "10", "30", "100", "300"])
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    style = {"svg.fonttype": "none", "svg.hashsalt": "treejit"}
    with mpl.rc_context(style), atomic_write(ROOT / "docs/speed.svg") as file:
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
