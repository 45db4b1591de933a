"""Draws the first table of docs/performance.md as docs/speed.svg. It needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[2] / "docs"
TICKS = [1, 2, 3, 5, 10, 30, 100]


def ratios(page: str) -> dict[str, float]:
    table = page[page.index("| ms a step") :].split("\n\n")[0]
    rows = (line.strip("| ").split(" | ") for line in table.splitlines()[2:])
    return {row[0]: float(row[-2]) for row in rows}


def main() -> None:
    found = ratios((DOCS / "performance.md").read_text())
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "luxel"}
    figure, axes = plt.subplots(figsize=(7, 7), layout="constrained")
    # On a logarithmic axis a bar starts from a tie.
    bars = axes.barh(list(found), [ratio - 1 for ratio in found.values()], left=1, color="#3b6ea5")
    axes.bar_label(bars, [f"{ratio:.{1 if ratio < 10 else 0}f}" for ratio in found.values()], padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlim=(min(1, *found.values()) / 1.7, 1.7 * max(found.values())))
    axes.set_xlabel("times as fast as the fastest peer")
    axes.set_xticks(TICKS, [str(tick) for tick in TICKS])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
