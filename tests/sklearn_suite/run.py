"""Runs scikit-learn's own tests, from its installed package, on gpuforest's classes.

    python tests/sklearn_suite/run.py                        # every module that is accounted for
    python tests/sklearn_suite/run.py test_forest -k oob     # one module, and options for pytest

Each `accounted_*.py` here names some of those modules in `ACCOUNTED`, with the tests that fail and
why. The run fails on any other failure, and a full run also on an entry that is no longer needed.
"""

import os
import sys
from pathlib import Path

import pytest
import sklearn

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent), str(HERE.parents[1])]


def main(arguments):
    from sklearn_suite.plugin import accounts

    modules = {module.rpartition(".")[2]: module for module in accounts()}
    chosen = [modules[name] for name in arguments if name in modules] or modules.values()
    options = [name for name in arguments if name not in modules]
    package = Path(sklearn.__file__).parent
    paths = [f"{package.parent.joinpath(*module.split('.'))}.py" for module in chosen]
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # for the workers of xdist and joblib
    settings = ["-c", os.devnull, "--rootdir", str(package), "--confcutdir", str(package)]
    plugins = ["-p", "sklearn_suite.plugin", "-p", "no:cacheprovider"]
    return pytest.main([*settings, *plugins, "-q", "--disable-warnings", *options, *paths])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
