"""Draws the first table of docs/performance.md as docs/speed.svg. It needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[2] / "docs"
TICKS = [1, 2, 3, 5, 10, 30, 100]

# The table's last two columns.
PROCESSORS = {"Zen 5 (AVX-512)": "#3b6ea5", "Zen 3 (AVX2)": "#9db7d5"}
BAR_HEIGHT = 0.42


def leads(page: str) -> dict[str, list[str]]:
    table = page[page.index("| ms a step") :].split("\n\n")[0]
    rows = (line.strip("| ").split(" | ") for line in table.splitlines()[2:])
    return {row[0]: row[-len(PROCESSORS) :] for row in rows}


def main() -> None:
    found = leads((DOCS / "performance.md").read_text())
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "luxel"}
    figure, axes = plt.subplots(figsize=(7, 9), layout="constrained")
    for column, (name, colour) in enumerate(PROCESSORS.items()):
        ratios = [float(row[column]) for row in found.values()]
        places = [i + (column - 0.5) * BAR_HEIGHT for i in range(len(ratios))]
        # On a logarithmic axis a bar starts from a tie.
        lengths = [ratio - 1 for ratio in ratios]
        bars = axes.barh(places, lengths, BAR_HEIGHT, left=1, color=colour, label=name)
        labels = [f"{ratio:.{1 if ratio < 10 else 0}f}" for ratio in ratios]
        axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set_yticks(range(len(found)), list(found))
    axes.legend(loc="upper right", frameon=False)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.margins(x=0.08, y=0.01)
    axes.set_xlim(left=0.7)
    axes.set_xlabel("times as fast as the fastest peer")
    axes.set_xticks(TICKS, [str(tick) for tick in TICKS])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
