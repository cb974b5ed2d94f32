"""Text for people. Names and values come from files, so none may steer the terminal."""

import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from gpuforest.inspection.wording import aligned, printable

_LONGEST_VALUE = 60


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"  # a console may lack a name's letters
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def note(text: str) -> None:
    """One line on standard error, which keeps standard output for results."""
    print(printable(" ".join(text.splitlines())), file=sys.stderr, flush=True)


def say_table(rows: Iterable[Sequence[object]], n_left: int = 1) -> None:
    """Aligned columns: the first `n_left` to the left, the others to the right."""
    cells = [list(map(printable, row)) for row in rows]
    for line in aligned(cells, n_left):
        say(f"  {line}")


def quoted(value: object) -> str:
    if isinstance(value, str) and len(value) > _LONGEST_VALUE:
        value = value[:_LONGEST_VALUE] + "..."
    return repr(value)


def listed(values: Sequence[object], most: int = 8) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + more


def suggestion(name: str, choices: Iterable[str]) -> str:
    by_case = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(name.casefold(), by_case, n=1)
    return f" Did you mean {quoted(by_case[close[0]])}?" if close else ""


def describe_error(error: Exception) -> str:
    if hasattr(error, "format_message"):  # a usage error
        return str(error.format_message())
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, ValueError | TypeError | RuntimeError | ImportError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error}"
