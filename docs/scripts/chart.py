"""Draw docs/images/speed.svg from the first table of the CPU section of docs/benchmarks.md."""

import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1]
BASELINE = "oneDAL"  # the fastest peer, and the one that is timed in the same run
COLOURS = {"gpuforest": "#1f6fd0", BASELINE: "#9aa0a6"}
STEPS = ("Fit", "Predict")
SECONDS = {"s": 1.0, "ms": 0.001}
TITLES = {"binary": "Two classes", "multiclass": "Several classes"}
BAR = 0.36  # of the distance between two data sets
# Without a date and with fixed ids, the same figures give the same file.
STYLE = {"font.size": 10, "svg.hashsalt": "speed"}

Times = dict[str, dict[str, dict[str, float]]]  # seconds by data set, library and step


def read_times(page: str) -> Times:
    section = page.partition("\n## CPU\n")[2]
    table = re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE)[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table)
    times: Times = {}
    data = ""
    for row in rows:
        data, cells = row[0] or data, dict(zip(header, row, strict=True))
        times.setdefault(data, {})[cells["Library"]] = {s: seconds(cells[s]) for s in STEPS}
    return times


def seconds(cell: str) -> float:
    number, unit = cell.split()[:2]
    return float(number.replace(",", "")) * SECONDS[unit]


def label(data: str) -> str:
    name, _, shape = data.replace("`", "").partition(", ")
    return f"{TITLES.get(name, name.capitalize())}\n{shape}"


def draw_step(axes: Axes, times: Times, step: str) -> None:
    for place, (library, colour) in enumerate(COLOURS.items()):
        speeds = [each[BASELINE][step] / each[library][step] for each in times.values()]
        heights = [row + (place - 0.5) * BAR for row in range(len(times))]
        bars = axes.barh(heights, speeds, 0.9 * BAR, color=colour, label=library)
        texts = [f"{x:.0f}x" if x >= 9.95 or x == 1 else f"{x:.1f}x" for x in speeds]
        axes.bar_label(bars, texts, padding=3, fontsize=9)
    axes.set_title(step, loc="left", fontweight="bold")
    axes.set_xticks([])
    axes.tick_params(length=0, pad=6)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.margins(x=0.12, y=0.02)


def chart(times: Times) -> Figure:
    # A white ground of its own keeps the text readable on a dark page.
    figure = Figure((7.6, 1.3 + 0.62 * len(times)), layout="constrained", facecolor="white")
    figure.get_layout_engine().set(w_pad=0.1, h_pad=0.08)
    panels = figure.subplots(1, len(STEPS), sharex=True, sharey=True)
    for axes, step in zip(panels, STEPS, strict=True):
        draw_step(axes, times, step)
    panels[0].set_yticks(range(len(times)), [label(data) for data in times])
    panels[0].invert_yaxis()
    figure.suptitle(f"Random forests on a CPU: times as fast as {BASELINE}")
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(COLOURS), frameon=False)
    return figure


if __name__ == "__main__":
    with mpl.rc_context(STYLE):
        measured = read_times((DOCS / "benchmarks.md").read_text(encoding="utf-8"))
        chart(measured).savefig(DOCS / "images" / "speed.svg", metadata={"Date": None})
