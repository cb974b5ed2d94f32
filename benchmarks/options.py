"""Command-line options that the benchmarks share."""

import argparse
from pathlib import Path


def add_common_options(parser: argparse.ArgumentParser, name: str) -> None:
    add = parser.add_argument
    add("--device", choices=("cpu", "cuda"), default="cpu", help="default: cpu")
    add("--trees", type=positive_integer, default=100, help="default: 100")
    add("--threads", type=positive_integer, help="default: all cores")
    add("--json", type=Path, default=f".benchmarks/{name}.json", help="default: %(default)s")


def positive_integer(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def existing_folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return Path(text)
