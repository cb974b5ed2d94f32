"""Run the code samples of the README and the manual: `python docs/scripts/run_samples.py [PAGE]...`

A page's Python blocks run in order as one script, in an empty folder. So do its shell blocks, if
they call the `gpuforest` command. Blocks marked `text` are output or sketches, and do not run.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MOST_SECONDS = 900  # for a page; only a hang takes so long
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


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
    pages = [*map(Path, sys.argv[1:])] or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    n_failed = 0
    for page in pages:
        for suffix, script in scripts_of(page).items():
            error = error_of(suffix, script)
            print(f"{page.name} ({suffix}):", "ok" if error is None else f"FAILED\n{error}")
            n_failed += error is not None
    return int(n_failed > 0)


if __name__ == "__main__":
    sys.exit(main())
