"""`gpuforest export`."""

import pickle
from pathlib import Path

import gpuforest
from gpuforest.cli.messages import say
from gpuforest.cli.output import check_output, writing
from gpuforest.cli.sources import check_is_file

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")


def export(model_file: Path, out: Path, to: str | None) -> None:
    check_output(out, [model_file])
    check_is_file(model_file)
    model = gpuforest.load(model_file)
    to = to or ("sklearn" if out.suffix.lower() in _PICKLE_SUFFIXES else "onnx")
    with writing(out) as file:
        if to == "onnx":
            file.write(gpuforest.to_onnx(model).SerializeToString())
        else:
            pickle.dump(gpuforest.to_sklearn(model), file)
    say(f"Saved {out} as {'ONNX' if to == 'onnx' else 'a pickled scikit-learn model'}.")
