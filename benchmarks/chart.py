"""`python -m benchmarks.chart` draws the README's table of speeds as `docs/speed.svg`."""

import re

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.harness import ROOT
from treejit.data.files import atomic_write

ROW = re.compile(r"^\| ([^|]+) \| ([^|]+) \| ([\d.]+)x \|", re.MULTILINE)


def main():
    rows = ROW.findall((ROOT / "README.md").read_text("utf-8"))
    names, peers, ratios = zip(*reversed(rows), strict=True)
    figure = Figure((7.6, 0.34 * len(rows) + 0.6), layout="constrained")
    ax = figure.add_subplot(xlabel="Times as fast as the fastest peer")
    bars = ax.barh(names, list(map(float, ratios)), 0.65, color="#0072b2")
    ax.bar_label(bars, list(map("{}x {}".format, ratios, peers)), padding=3)
    ax.axvline(1, color="grey", linestyle=":")
    ax.margins(x=0.45)
    ax.spines[["top", "right"]].set_visible(False)
    style = {"svg.fonttype": "none", "svg.hashsalt": "treejit"}
    with mpl.rc_context(style), atomic_write(ROOT / "docs/speed.svg") as file:
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
