"""Every kernel compiles for the oldest and the newest architecture that it is written for."""

from importlib.resources import files

import pytest

from emulator.nvrtc import compile_with_nvrtc
from gpuforest.backends.cuda.signatures import Signatures
from gpuforest.backends.cuda.source import read_source

# Between them, the variants of a file take every value of every define.
SPLITS = [
    {
        "CRITERION": criterion,
        "RANDOM_CUTS": criterion % 2,
        "SPARSE": int(criterion == 2),
        "CATEGORIES": int(criterion in (1, 2)),
        "WEIGHTED_FEATURES": int(criterion == 1),
    }
    for criterion in range(4)
]
WALKS = [
    {
        "OUTPUT": output,
        "WIDE": output % 2,
        "DOUBLE_INPUT": int(output == 1),
        "SPARSE": int(output == 2),
        "CATEGORIES": int(output in (1, 2)),
        "STAGES_ROWS": int(output != 2),
        "STAGES_TREES": int(output < 2),
        "THREADS": 256,
    }
    for output in range(4)
]
VARIANTS = {
    "assemble.cu": [{}],
    "categories.cu": [{}],
    "encode.cu": [{"DOUBLE_INPUT": 0}, {"DOUBLE_INPUT": 1}],
    "layout.cu": [{"WIDE": 0}, {"WIDE": 1}],
    "leaves.cu": [{}],
    "neighbours.cu": [{}],
    "predict.cu": WALKS,
    "prefix.cu": [{}],
    "quantiles.cu": [{}],
    "sample.cu": [{}],
    "shap.cu": [{"LANES": 8, "CATEGORIES": 0}, {"LANES": 8, "CATEGORIES": 1}],
    "split_large.cu": SPLITS,
    "split_medium.cu": [x | {"SPILLS": i // 3, "MIN_BLOCKS": 2} for i, x in enumerate(SPLITS)],
    "split_tiny.cu": [x | {"MIN_BLOCKS": 8} for x in SPLITS],
    "trials.cu": WALKS,
}
SHIPPED = sorted(x.name for x in files("gpuforest.kernels").iterdir() if x.name.endswith(".cu"))


@pytest.mark.nvrtc
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("file_name", SHIPPED)
def test_it_compiles_to_the_kernels_that_it_declares(file_name, architecture):
    for defines in VARIANTS[file_name]:
        source = read_source(file_name, defines)
        cubin = compile_with_nvrtc(source, architecture)
        kernels = Signatures(source).kernels
        assert kernels
        assert all(name.encode() in cubin for name in kernels)
