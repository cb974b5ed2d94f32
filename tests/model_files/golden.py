"""Files that an earlier release wrote, each with what its model answered then.

    python -m tests.model_files.golden

writes those that the current format version lacks. It never changes one that is there.
"""

import gzip
import json
from pathlib import Path

import gpuforest
from gpuforest.io.model_file.container import VERSION

from .samples import CASES, arguments_of, fitted, seen

FOLDER = Path(__file__).parent / "golden"


def model_path(case, version=VERSION):
    return FOLDER / f"v{version}" / f"{case}.model"


def answers_path(path):
    return path.with_suffix(".json.gz")


def write_missing():
    for case in CASES:
        if not (path := model_path(case)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            model = fitted(case, device="cpu")
            answers = {name: x.tolist() for name, x in seen(model, arguments_of(case)["X"]).items()}
            answers_path(path).write_bytes(gzip.compress(json.dumps(answers).encode(), mtime=0))
            gpuforest.save(model, path, notes={"case": case})
            print(f"Wrote {path}")


if __name__ == "__main__":
    write_missing()
