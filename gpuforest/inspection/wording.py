"""Names, counts and numbers as people read them."""

import math
import unicodedata
from collections.abc import Iterable, Sequence


def printable(text: object) -> str:
    """One line, in which control characters show as escapes and so steer nothing."""
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else repr(c)[1:-1]
        for c in str(text)
    )


def width_of(text: str) -> int:
    """The cells that a terminal gives it. A Chinese character takes two."""
    cells = (2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
    return sum(cells) - sum(map(bool, map(unicodedata.combining, text)))


def shortened(text: str, width: int) -> str:
    """Without its middle if it is too wide, since similar names tend to differ at their ends."""
    if (whole := width_of(text)) <= width:
        return text
    n_kept = max(1, len(text) * (width - 1) // whole // 2)
    return f"{text[:n_kept]}…{text[-n_kept:]}"


def counted(n: float, noun: str, plural: str | None = None) -> str:
    amount = f"{int(n):,}" if n == int(n) else f"{n:,.1f}"
    return f"{amount} {noun if n == 1 else plural or noun + 's'}"


def number(value: float, digits: int = 4) -> str:
    """With this many significant digits, and no exponent unless it is huge or tiny."""
    if not 1e-4 <= abs(value) < 1e16:
        return f"{value + 0.0:.{digits}g}"
    text = f"{value:.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def digits_apart(values: Iterable[float]) -> int:
    """The significant digits that show how these differ, even around an offset of 1e9."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    spread, size = max(finite) - min(finite), max(map(abs, finite))
    return min(17, 4 + int(math.log10(size / spread))) if 0 < spread < size else 4


def aligned(rows: Sequence[Sequence[str]], n_left: int) -> list[str]:
    """Columns of text: the first `n_left` to the left, the others to the right."""
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]

    def padded(place: int, cell: str) -> str:
        gap = " " * (widths[place] - width_of(cell))
        return cell + gap if place < n_left else gap + cell

    return ["  ".join(map(padded, range(len(row)), row)).rstrip() for row in rows]
