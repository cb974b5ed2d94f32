"""Where the table is in a text file, and how its fields are set apart.

DuckDB names the delimiter and the escape character. Its other guesses are not taken: after one
malformed row it skips all the rows above, and it takes `#` for a comment and `'` for a quote.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple, TextIO

import duckdb

from gpuforest.cli.database import connect, file_literal, literal
from gpuforest.cli.numbers import NUMBER
from gpuforest.cli.reading import Reading

_FEWEST_LINES, _MOST_LINES, _HEAD_CHARACTERS = 30, 200, 2**18
_MOST_TITLE_LINES = 8


class Record(NamedTuple):
    line: int  # where it starts, from 1; a quoted field may hold line breaks
    cells: list[str]

    @property
    def n_filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    escape: str

    @property
    def sql(self) -> str:
        marks = {"delim": self.delimiter, "quote": self.quote, "escape": self.escape}
        return ", ".join(f"{name} = {literal(mark)}" for name, mark in marks.items())

    def is_simple(self, lines: Iterable[str]) -> bool:
        """Whether quotes stand only around whole fields, and hide no delimiter."""
        fields = (field for line in lines for field in line.rstrip("\n").split(self.delimiter))
        inner = (f[1:-1] if len(f) > 1 and f[0] == f[-1] == self.quote else f for f in fields)
        return not any(self.quote in text or self.escape in text for text in inner if self.quote)

    def records(self, lines: Iterable[str]) -> Iterator[Record]:
        """For the first lines and for naming the line of an error, which DuckDB does not count."""
        csv.field_size_limit(2**31 - 1)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=None if self.escape == self.quote else self.escape,
            skipinitialspace=self.delimiter != " ",
        )
        line = 1
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num + 1


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="surrogateescape")


def sniff(lines: list[str], reading: Reading, scratch: Path) -> Dialect:
    filled = [line for line in lines if line.strip()]
    sample = scratch / "sample.csv"
    sample.write_text("".join(filled), encoding="utf-8")
    given = f"comment = '', all_varchar = true, quote = {literal(reading.quote)}"
    if reading.separator:
        given += f", delim = {literal(reading.separator)}"
    # The fewest lines are skipped that give a table: left to itself, DuckDB skips the header a;b
    # to split 1,5;2,5 at its commas. A malformed row leaves no table at all, and then a lenient
    # look finds the delimiter under which the read will report that row.
    strict = [f"skip = {n}" for n in range(min(len(filled) // 2 + 1, _MOST_TITLE_LINES))]
    for options in *strict, "null_padding = true, strict_mode = false":
        found = f"sniff_csv({file_literal(sample)}, {given}, {options})"
        with suppress(duckdb.InvalidInputException):
            query = f"SELECT Delimiter, Escape FROM {found} WHERE len(Columns) > 1"
            for delimiter, escape in connect().sql(query).fetchall():
                is_backslash = escape == "\\" and reading.quote
                return Dialect(delimiter, reading.quote, escape if is_backslash else reading.quote)
    return Dialect(reading.separator or ",", reading.quote, reading.quote)


def first_row(head: list[Record], reading: Reading, path: Path) -> tuple[int, int]:
    """The index of the table's first row, and the table's width.

    Above a header, a row is a title if it fills at most half of the width, or if it is short and
    no data follows it. Without a header only a lone field is: a row of data may be mostly empty.
    """
    rows = [(i, r) for i, r in enumerate(head) if r.n_filled]
    if not rows:
        raise ValueError(f"{path} holds no table: it is empty, or its first lines are.")
    widths = Counter(len(record.cells) for _, record in rows)
    width = max(widths, key=lambda n: (widths[n] * min(n, 2), n))
    if reading.keep_empty_rows and not reading.has_header:  # they may come first
        rows = [(i, r) for i, r in enumerate(head) if r.n_filled or len(r.cells) == width]
    if reading.skip is not None:
        return rows[0][0], width
    for (index, record), (_, below) in pairwise([*rows, rows[-1]]):
        cells = record.cells
        if reading.has_header:
            is_whole = len(cells) == width and cells[-1].strip()
            is_title = 2 * record.n_filled <= width and not (is_whole and width == 2)
            is_title |= len(cells) < width and _may_be_header(below, width)
        else:
            is_title = len(cells) == 1 < width
        if not is_title:
            return index, width
    return rows[0][0], width


def _may_be_header(record: Record, width: int) -> bool:
    has_numbers = any(re.fullmatch(NUMBER, cell.strip()) for cell in record.cells)
    return len(record.cells) < width or (record.n_filled >= width - 1 and not has_numbers)


def read_head(path: Path, reading: Reading) -> list[str]:
    """The first lines, with those that the user skips left blank."""
    with open_text(path) as file:
        lines = ["\n" for _ in islice(file, reading.skip or 0)]
        lines += islice(file, _FEWEST_LINES)
        n_more = min(_MOST_LINES, _HEAD_CHARACTERS // max(map(len, lines), default=1))
        return lines + list(islice(file, n_more))


def first_line_not_utf8(lines: Iterable[str]) -> int | None:
    """A zero byte is valid UTF-8, but it means UTF-16 or no text at all."""
    is_wrong = re.compile("[\0\udc80-\udcff]").search
    return next((n for n, line in enumerate(lines, 1) if is_wrong(line)), None)
