"""Each variant beside the plain forest and beside its peer: the tables of docs/which-forest.md.

    python -m benchmarks.variants --data DIR
    python -m benchmarks.variants Rotation Oblique --table speed --threads 2

Quality is the mean over shuffled 70/30 splits. A variant is level with the plain forest if the two
are within two standard errors of their paired difference; time is its fit over the forest's. Speed
is on 28 continuous features. Lines whose file or peer is absent are named and left out. The exit
code is 1 if a speed target is missed.
"""

import argparse
import sys

from benchmarks import report
from benchmarks.machine import count_cores, describe_machine
from benchmarks.options import add_common_options, existing_folder, positive_integer
from benchmarks.variant_cases import QUALITY, SPEED
from benchmarks.variant_trials import QUALITY_COLUMNS, SPEED_COLUMNS, quality_line, speed_line

TABLES = {
    "quality": (QUALITY, QUALITY_COLUMNS, quality_line),
    "speed": (SPEED, SPEED_COLUMNS, speed_line),
}


def main(argv: list[str] | None = None) -> int:
    options = parse_options(argv)
    lines, absent = [], []
    for table in [options.table] if options.table else TABLES:
        cases, columns, measure = TABLES[table]
        print(report.markdown_header(columns), flush=True)
        for case in cases:
            if options.names and not any(name in case.variant for name in options.names):
                continue
            try:
                lines.append(measure(case, options))
            except (KeyError, ModuleNotFoundError) as error:
                absent.append(f"Left out: {case.variant}, for want of {error}.")
            else:
                print(report.markdown_row(lines[-1]), flush=True)
        print()
    print(*absent, sep="\n")
    content = {"machine": describe_machine(), "options": vars(options), "results": lines}
    report.write_json(options.json, content)
    return int(any(line[-1] == "MISSED" for line in lines))


def parse_options(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.variants",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", help="parts of the variants' names; default: all")
    add_common_options(parser, "variants")
    add("--data", type=existing_folder, help="folder of Parquet files, the target last")
    add("--table", choices=TABLES, help="default: both")
    add("--seeds", type=positive_integer, help="default: from 20 for small sets to 3 for large")
    add("--rows", type=positive_integer, default=50_000, help="for speed; default: 50000")
    add("--repeats", type=positive_integer, default=3, help="of our timings; default: 3")
    options = parser.parse_args(argv)
    options.threads = options.threads or count_cores()
    return options


if __name__ == "__main__":
    sys.exit(main())
