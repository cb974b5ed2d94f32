"""The `gpuforest` command. Each subcommand imports what it needs only when it runs."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NoReturn

from gpuforest.cli.messages import describe_error, note

_EXTRA = ("duckdb", "pyarrow", "typer")


def run() -> NoReturn:
    """The whole of a process."""
    # Imports make a million objects that live to the end. Searching them for garbage, as they are
    # made and again at the exit, would take a quarter of a short command's time.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A failure is one line on standard error."""
    if not all(map(find_spec, _EXTRA)):
        note("Error: The command line needs an extra: pip install 'gpuforest[cli]'")
        return 1
    from gpuforest.cli.app import app

    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    # As an exception, a request to stop unwinds through the code that removes partial files.
    earlier_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
            return app(arguments, prog_name="gpuforest", standalone_mode=False) or 0
    except Exception as error:
        if os.environ.get("GPUFOREST_TRACEBACK"):
            raise
        note(f"Error: {describe_error(error)}")
        return getattr(error, "exit_code", 1)
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
