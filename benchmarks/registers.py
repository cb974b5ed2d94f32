"""What the compiler reports of each kernel of a default fit and predict. It needs no GPU.

python -m benchmarks.registers --architecture sm_90
"""

import argparse
import re
from importlib import import_module

from benchmarks import report
from gpuforest.backends.cuda.runtime import COMPILE_OPTIONS
from gpuforest.backends.cuda.source import read_source
from gpuforest.backends.cuda.tuning import Tuning
from gpuforest.core import criteria

CRITERIA = {
    "two classes": criteria.BINARY_GINI,
    "more classes": criteria.GINI,
    "regression": criteria.SQUARED_ERROR,
}
REPORTED = re.compile(
    r"properties for (\w+)\n.*?(\d+) bytes spill stores.*\n.*Used (\d+) registers"
)


def resources(file_name: str, defines: dict[str, int], architecture: str) -> dict[str, str]:
    """Each kernel's registers per thread, and its spilled bytes."""
    nvrtc = import_module("cupy.cuda.nvrtc")
    program = nvrtc.createProgram(read_source(file_name, defines), file_name, [], [])
    options = [*COMPILE_OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"]
    nvrtc.compileProgram(program, options)
    found = REPORTED.findall(nvrtc.getProgramLog(program))
    nvrtc.destroyProgram(program)
    return {kernel: f"{registers} / {spilled}" for kernel, spilled, registers in found}


def default_kernels(criterion: int, architecture: str) -> dict[str, str]:
    tuning = Tuning()
    defines = {
        "CRITERION": criterion,
        "OUTPUT": {criteria.SQUARED_ERROR: 1, criteria.BINARY_GINI: 2}.get(criterion, 3),
        "MIN_BLOCKS": tuning.medium_blocks,
        "TINY_BLOCKS": tuning.tiny_blocks,
        "STAGES_ROWS": 1,
        "WALKS": 1,
    }
    off = ("RANDOM_CUTS", "SPARSE", "SPILLS", "WIDE", "DOUBLE_INPUT", "STAGES_TREES")
    defines |= dict.fromkeys(off, 0) | {"THREADS": tuning.walk_threads}
    found: dict[str, str] = {}
    for name in "split_large", "split_medium", "split_tiny", "predict":
        found |= resources(f"{name}.cu", defines, architecture)
    return found


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.registers", description=__doc__)
    parser.add_argument("--architecture", default="sm_90", help="default: %(default)s")
    architecture = parser.parse_args().architecture
    columns = [default_kernels(criterion, architecture) for criterion in CRITERIA.values()]
    print(report.markdown_header(("kernel", *CRITERIA)))
    for kernel in sorted(columns[0]):
        print(report.markdown_row((kernel, *(column[kernel] for column in columns))))
    print("\nRegisters per thread / bytes spilled.")


if __name__ == "__main__":
    main()
