"""What a checkout must hold for an install to work. `.ci/run` makes the installs themselves."""

import ast
import re
import sys
import tomllib
from fnmatch import fnmatch
from importlib import resources
from itertools import chain
from pathlib import Path

import gpuforest

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())

DISTRIBUTION_OF = {"sklearn": "scikit-learn", "llvmlite": "numba"}
OPTIONAL_MODULES = {"cupy", "cupyx", "cupy_backends", "pandas"}


def imported_modules(path):
    """The top-level names in every absolute import of a file."""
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
    """A folder that is named for an extra may also import what that extra installs."""
    project, known = PYPROJECT["project"], sys.stdlib_module_names | OPTIONAL_MODULES
    for path in (ROOT / "gpuforest").rglob("*.py"):
        extras = [project["optional-dependencies"].get(p, []) for p in path.relative_to(ROOT).parts]
        declared = {
            re.match(r"[\w-]+", line)[0] for line in chain(project["dependencies"], *extras)
        }
        modules = set(imported_modules(path)) - known - {"gpuforest"}
        needed = {DISTRIBUTION_OF.get(module, module.replace("_", "-")) for module in modules}
        assert needed <= declared, path
