"""What a checkout must hold for an install to work. `.ci/run` makes the installs themselves."""

import ast
import re
import runpy
import sys
import tomllib
from fnmatch import fnmatch
from importlib import resources
from pathlib import Path

import gpuforest

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())

DISTRIBUTION_OF = {"sklearn": "scikit-learn", "llvmlite": "numba"}
OPTIONAL_MODULES = {"cupy", "cupyx", "cupy_backends", "pandas"}


def imported_modules():
    """The top-level names in every absolute import of the package."""
    for path in (ROOT / "gpuforest").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_package_and_its_kernels_come_from_this_checkout():
    assert Path(gpuforest.__file__).parent.samefile(ROOT / "gpuforest")
    assert Path(str(resources.files("gpuforest.kernels"))).samefile(ROOT / "kernels")


def test_the_kernels_link_survives_moving_the_checkout():
    assert (ROOT / "gpuforest" / "kernels").readlink() == Path("../kernels")


def test_every_file_in_kernels_ships():
    patterns = [
        "*.py",
        "*.md",
        *PYPROJECT["tool"]["setuptools"]["package-data"]["gpuforest.kernels"],
    ]
    names = [path.name for path in (ROOT / "kernels").iterdir() if path.name != "__pycache__"]
    assert [name for name in names if not any(fnmatch(name, p) for p in patterns)] == []


def test_every_import_is_a_declared_dependency():
    declared = {re.match(r"[\w-]+", line)[0] for line in PYPROJECT["project"]["dependencies"]}
    modules = set(imported_modules()) - sys.stdlib_module_names - OPTIONAL_MODULES - {"gpuforest"}
    needed = {DISTRIBUTION_OF.get(module, module.replace("_", "-")) for module in modules}
    assert needed <= declared


def test_the_demo_reads_digits(capsys):
    runpy.run_path(str(ROOT / "examples" / "demo.py"), run_name="__main__")
    accuracy = re.search(r"held-out images: ([\d.]+)%", capsys.readouterr().out)[1]
    assert float(accuracy) > 95
