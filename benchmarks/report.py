"""Results as Markdown tables and JSON files."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.libraries import LIBRARIES

STEPS = ("fit", "predict")
COLUMNS = (
    "case",
    "library",
    *(f"{step}{column}" for step in STEPS for column in ("", " M/s", " speed-up")),
    "host MB",
    "GPU MB",
    "test error",
    "notes",
)
LEGEND = """
Times are medians, ± half the range. M/s is millions of rows x trees per second. Speed-up is the
fastest peer's time over this one's. Memory is the peak of fit and predict above the loaded data.
Test error is the share of wrong classes, or the RMSE. Scaled times overstate a library's fixed
costs, such as binning; the memory and error beside them are those of the smaller forest."""


@dataclass
class Result:
    """One library on one case."""

    case: str
    library: str
    n_trees: int
    n_trees_timed: int
    data: dict[str, Any] = field(default_factory=dict)  # what `Runner.load` returned
    seconds: dict[str, list[float]] = field(default_factory=lambda: {step: [] for step in STEPS})
    peak_bytes: dict[str, int] = field(default_factory=dict)  # "host" and "device"
    test_error: float | None = None
    failure: str | None = None

    @property
    def n_runs(self) -> int:
        return len(self.seconds["fit"])

    def median_seconds(self, step: str) -> float:
        """For `n_trees`, however many were timed."""
        return median(self.seconds[step]) * self.n_trees / self.n_trees_timed


def summarize(results: list[Result]) -> list[dict[str, Any]]:
    """The results of one case, each with its medians, throughput and speed-up."""
    peers = [result for result in results if result.n_runs and LIBRARIES[result.library].is_peer]
    summaries = [asdict(result) for result in results]
    for result, summary in zip(results, summaries, strict=True):
        for step in STEPS if result.n_runs else ():
            seconds, runs = result.median_seconds(step), result.seconds[step]
            n_rows = result.data["n_rows" if step == "fit" else "n_predicted_rows"]
            fastest = min((peer.median_seconds(step) for peer in peers), default=None)
            summary[step] = {
                "median_seconds": seconds,
                "spread": (max(runs) - min(runs)) / 2 / median(runs) if len(runs) > 1 else None,
                "row_trees_per_second": n_rows * result.n_trees / seconds,
                "speedup": fastest and fastest / seconds,
            }
    return summaries


def format_summary(summary: dict[str, Any]) -> str:
    cells = [summary["case"], summary["library"]]
    for step in STEPS:
        cells += _format_step(summary[step]) if step in summary else ["", "", ""]
    peaks = summary["peak_bytes"]
    cells += [
        f"{peaks[place] / 1e6:,.0f}" if place in peaks else "" for place in ("host", "device")
    ]
    error = summary["test_error"]
    cells.append("" if error is None else format_error(error, summary["data"]["n_classes"] > 0))
    return markdown_row([*cells, "; ".join(_notes(summary))])


def _format_step(step: dict[str, Any]) -> list[str]:
    spread = "" if step["spread"] is None else f" ±{step['spread']:.0%}"
    return [
        format_seconds(step["median_seconds"]) + spread,
        format_number(step["row_trees_per_second"] / 1e6),
        "" if step["speedup"] is None else f"{format_number(step['speedup'])}x",
    ]


def _notes(summary: dict[str, Any]) -> Iterable[str]:
    if summary["failure"]:
        yield summary["failure"]
    if "fit" not in summary:
        return
    if summary["n_trees_timed"] != summary["n_trees"]:
        yield f"scaled from {summary['n_trees_timed']} trees"
    if summary["library"] == "xgboost" and summary["data"]["n_classes"] > 2:
        yield "a forest per class"
    if len(summary["seconds"]["fit"]) == 1:
        yield "one run"


def format_number(value: float, digits: int = 3) -> str:
    """Significant digits, without an exponent for large values."""
    return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{value:#.{digits}g}"


def format_seconds(seconds: float) -> str:
    return f"{format_number(seconds * 1e3)} ms" if seconds < 1 else f"{format_number(seconds)} s"


def format_error(error: float, is_percentage: bool) -> str:
    return format_number(error, 4) + ("%" if is_percentage else "")


def markdown_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def markdown_header(columns: tuple[str, ...]) -> str:
    return markdown_row(columns) + "\n" + "|---" * len(columns) + "|"


def write_json(path: Path, content: Any) -> None:
    """Replaces the file in one step, so a killed run leaves a whole one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".part")
    draft.write_text(json.dumps(content, indent=1, default=str) + "\n")
    draft.replace(path)
