"""The targets for an H100, beside what `gpu_check` measured. The exit code is 1 if one is missed.

python -m benchmarks.gpu_targets .benchmarks/gpu
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import report

FIRST = "binary:1000000"
MOST_SECONDS = {
    (FIRST, "fit"): 0.5,
    ("binary:10000000", "fit"): 6.0,
    ("covertype", "fit"): 0.3,
    ("covertype,max_features=None", "fit"): 1.0,
    ("regression:1000000", "fit"): 1.5,
    ("binary:20000", "fit"): 0.04,
    ("binary:1000000,model=extra_trees", "fit"): 0.6,
    (FIRST, "predict"): 0.025,
    ("binary:10000000,model=isolation", "predict"): 0.0065,
}


def results_in(folder: Path, *parts: str) -> list[dict[str, Any]]:
    paths = [folder / f"{part}.json" for part in parts]
    return [x for path in paths if path.exists() for x in json.loads(path.read_text())["results"]]


def measures(folder: Path) -> Iterator[tuple[str, float | None, float, bool]]:
    """What was measured, its value if there is one, its target, and whether that is a time."""
    seconds = {
        (row["case"], step, row["library"]): row[step]["median_seconds"]
        for row in results_in(folder, "speed", "largest")
        for step in report.STEPS
        if step in row
    }
    for (case, step), most in MOST_SECONDS.items():
        yield f"{case}, {step}", seconds.get((case, step, "gpuforest")), most, True
    ours, theirs = (seconds.get((FIRST, "fit", name)) for name in ("gpuforest", "sklearn"))
    yield (
        f"{FIRST}, fit: times as fast as scikit-learn",
        ours and theirs and theirs / ours,
        100,
        False,
    )
    first = {row["cache"]: row["total"] for row in results_in(folder, "startup")}
    extra = first["empty"] - first["full"] if len(first) == 2 else None
    yield "first fit: what an empty kernel cache adds", extra, 10, True
    shares = [row["share_of_linear"] for row in results_in(folder, "threads")]
    yield "all CPU threads: share of linear scaling", shares[-1] if shares[1:] else None, 0.7, False


def main(folder: str) -> int:
    print(report.markdown_header(("work", "measured", "target", "")))
    is_missed = False
    for work, value, target, is_time in measures(Path(folder)):
        shown = report.format_seconds if is_time else report.format_number
        cells = ["", shown(target), "not measured"]
        if value is not None:
            is_met = value <= target if is_time else value >= target
            cells = [shown(value), shown(target), "met" if is_met else "MISSED"]
            is_missed |= not is_met
        print(report.markdown_row([work, *cells]))
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
