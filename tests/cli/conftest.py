"""Runs commands in this process, in a folder of their own."""

from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from gpuforest.cli import main, timing


class Result(NamedTuple):
    out: str
    err: str


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def no_collecting(monkeypatch):
    """It steadies a timing, which no test reads, and is slow on the heap of a test run."""
    monkeypatch.setattr(timing, "gc", SimpleNamespace(collect=lambda: None))


def split(command, words):
    return [*command.split(), *map(str, words)]


@pytest.fixture
def run(capfd):
    def run(command, *words):
        status = main(split(command, words))
        result = Result(*capfd.readouterr())
        assert status == 0, result.err
        return result

    return run


@pytest.fixture
def fail(capfd):
    """The one line of a command that fails, and leaves every file as it was."""

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def fail(command, *words):
        before = files()
        assert main(split(command, words)) != 0
        *notes, line = capfd.readouterr().err.splitlines()
        assert line.startswith("Error: ")
        assert all(note.startswith(("Skipped", "Left out", "Column")) for note in notes)
        assert files() == before
        return line

    return fail
