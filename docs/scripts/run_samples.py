"""Run the code samples of the README and the manual: `python docs/scripts/run_samples.py [PAGE]...`

A page's Python blocks run in order as one script, in an empty folder. So do its shell blocks, if
they call the `gpuforest` command. Blocks marked `text` are output or sketches, and do not run.
A page also fails if it names a page, heading, file or `python -m` module that does not exist.
With --links, only that is checked.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_SECONDS = 900  # for a page; only a hang takes so long
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^ *```.*?^ *```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
SOURCE = re.compile(r"(?<![\w/.*-])(?:[\w-]+/)*[\w*-]+\.(?:py|cuh?)\b")
FOLDER = re.compile(r"(?<=`)(?:[a-z]{2,}/)+\w*(?=`)")
MODULE = re.compile(r"python -m ((?:benchmarks|tests)[\w.]*)|`(benchmarks\.\w+)")


def anchors_of(page: Path) -> set[str]:
    text = FENCED.sub("", page.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_source(path: str) -> bool:
    """Whether a file or folder of the project ends so. Pages leave out the obvious folders."""
    folders = ("gpuforest", "kernels", "tests", "benchmarks", "examples", "docs")
    patterns = [path, *(f"{folder}/**/{path}" for folder in folders)]
    return any(next(ROOT.glob(pattern), None) for pattern in patterns)


def dead_references(page: Path) -> Iterator[str]:
    text = page.read_text(encoding="utf-8")
    for path, anchor in LINK.findall(FENCED.sub("", text)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield f"{path}#{anchor}".rstrip("#")
    modules = [f"{''.join(found).replace('.', '/')}.py" for found in MODULE.findall(text)]
    for path in sorted({*SOURCE.findall(text), *FOLDER.findall(text), *modules}):
        # A name in capitals, as in kernels/STEP.cu, is for the reader to fill in.
        if not re.search("[A-Z]{2}", path) and not is_source(path):
            yield path


def scripts_of(page: Path) -> dict[str, str]:
    """The page's samples, by the suffix of the file that they would be in."""
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    python = [code for language, code in blocks if language == "python"]
    shell = [
        code
        for language, code in blocks
        if language == "sh" and re.search("^gpuforest ", code, re.MULTILINE)
    ]
    return {suffix: "\n".join(codes) for suffix, codes in (("py", python), ("sh", shell)) if codes}


def error_of(suffix: str, script: str) -> str | None:
    """What the script printed, if it failed."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search_path, "MPLBACKEND": "agg"}
    runner = [sys.executable] if suffix == "py" else ["bash", "-e"]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"sample.{suffix}")).write_text(script, encoding="utf-8")
        options = {"cwd": folder, "env": environment, "timeout": MOST_SECONDS}
        ended = subprocess.run([*runner, path], capture_output=True, check=False, **options)
    return (ended.stdout + ended.stderr).decode(errors="replace") if ended.returncode else None


def main() -> int:
    pages = [Path(argument) for argument in sys.argv[1:] if argument != "--links"]
    pages = pages or [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
    n_failed = 0
    for page in pages:
        for reference in dead_references(page):
            print(f"{page.name}: there is no {reference}")
            n_failed += 1
        if "--links" in sys.argv:
            continue
        for suffix, script in scripts_of(page).items():
            error = error_of(suffix, script)
            print(f"{page.name} ({suffix}):", "ok" if error is None else f"FAILED\n{error}")
            n_failed += error is not None
    return int(n_failed > 0)


if __name__ == "__main__":
    sys.exit(main())
