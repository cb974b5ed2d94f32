"""CSV and its kin, read strictly by DuckDB. The file's column names never enter the SQL."""

import codecs
import csv
import gzip
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa

from gpuforest.cli.database import connect, file_literal, literal
from gpuforest.cli.dialect import (
    Record,
    first_line_not_utf8,
    first_row,
    open_text,
    read_head,
    sniff,
)
from gpuforest.cli.messages import note, quoted
from gpuforest.cli.numbers import CODE, NUMBER, SPACES, may_group_by_dots
from gpuforest.cli.reading import Reading
from gpuforest.cli.scan import FORMS, NOT_PLAIN, Groups, filled_rows, selection
from gpuforest.cli.sources import Source, chunk_rows
from gpuforest.inspection.wording import counted

# DuckDB lets an extra field pass if it is null, so that 1,Smith, Jo, would fill three columns.
_NO_NULLS = "'gpuforestTakesNoFieldForNull'"
_PLAIN_NUMBER = re.compile(f"(?!{CODE}$|.?[0-9]{{15}}){NUMBER}")
_BLANK_LINE = re.compile(r"^[ \t]+$", re.MULTILINE)
_ENCODING_ADVICE = "Pass its encoding, such as --encoding cp1252 or --encoding utf-16."


class TextSource(Source):
    def __init__(
        self, path: Path, reading: Reading, scratch: Path, known_names: Sequence[Sequence[str]]
    ) -> None:
        """Without a header, the columns take the first of `known_names` that is as long."""
        super().__init__(path)
        self._reading, self._scratch, self._plain = reading, scratch, path
        self._is_parallel, self._n_masked = True, 0
        is_utf8 = codecs.lookup(reading.encoding).name in ("utf-8", "utf-8-sig")
        # DuckDB's patterns have no escape for a backslash.
        if not is_utf8 or path.suffix.lower() == ".gz" or "\\" in path.resolve().as_posix():
            self._copy_plainly()
        lines = read_head(self._plain, reading)
        self._check_encoding(lines)
        self._dialect = sniff(lines, reading, scratch)
        head = list(self._dialect.records(lines))
        first, width = first_row(head, reading, path)
        start = first + reading.has_header
        self._head = [record.cells for record in head[start:] if record.n_filled]
        self._name_columns(head[first], width, known_names)
        self._n_above = head[start].line - 1 if start < len(head) else len(lines)
        # DuckDB skips by its own idea of a row, so an odd quote up there would add or lose rows.
        if self._n_above > 1 or reading.skip or not self._dialect.is_simple(lines[: self._n_above]):
            self._n_masked = self._n_above
            self._copy_plainly()
        if titles := [line.strip() for line in lines[: head[first].line - 1] if line.strip()]:
            note(
                f"Skipped {counted(len(titles), 'line')} above the table, from {quoted(titles[0])}."
            )

    def _name_columns(self, first: Record, width: int, known: Sequence[Sequence[str]]) -> None:
        reading = self._reading
        names = [""] * width
        if reading.names:
            names = next(csv.reader([reading.names]))
            if len(names) != width:
                raise ValueError(f"--names gives {len(names)} names for {width} columns.")
        elif reading.has_header:
            names = list(first.cells)
            while len(names) > width and not names[-1].strip():
                names.pop()
            if len(names) + 1 == width and not any(self._first_values(width - 1)):
                names.append("")  # each row ends with a delimiter
        else:
            names = next((list(given) for given in known if len(given) == width), names)
        names = [name.strip(SPACES) for name in names]
        # A name stands for one that the model misses if only case, spaces or encoding differ.
        expected = set().union(*known)
        absent = {_folded(name): name for name in sorted(expected - set(names))}
        own = [name if name in expected else absent.get(_folded(name), name) for name in names]
        self.names = [name or f"column{j + 1}" for j, name in enumerate(own)]
        if reading.has_header:
            self.unnamed = {own for own, name in zip(self.names, names, strict=True) if not name}

    def check_header(self, target: str | None) -> None:
        """A first row that holds numbers is a header only if the user named a column from it."""
        number = next((name for name in self.names if re.fullmatch(NUMBER, name)), None)
        if number is None or self._reading.header is not None or self._reading.names:
            return
        if target is None or re.fullmatch(NUMBER, target) or target in self._first_values(target):
            raise ValueError(
                f"The first row of {self.path} holds {quoted(number)}, which looks like data. "
                "Pass --no-header if it is, or --header if that row names the columns."
            )

    def advice(self) -> str:
        if not self._reading.has_header:
            return " Name them with --names."
        if len(self.names) == 1:
            return " If it has more, pass --delimiter."
        return " If that row is not its header, pass --no-header, --names or --skip."

    def read(self, names: Sequence[str], numbers: Collection[str] = ()) -> pa.Table:
        while True:
            try:
                query, groups = self._query(names, numbers)
                rows = connect().sql(query).to_arrow_table()
                break
            except duckdb.Error as error:
                numbers = self._recover(error, numbers)
        table = filled_rows(rows, groups)
        self._note_empty_rows(len(rows) - len(table))
        return table

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[pa.Table]:
        n_read = n_given = 0
        while True:
            try:
                query, groups = self._query(names, numbers)
                query += f" OFFSET {n_read}" if n_read else ""
                connection = connect()
                for rows in connection.sql(query).to_arrow_reader(chunk_rows(len(names))):
                    table = filled_rows(pa.table(rows), groups)
                    n_read, n_given = n_read + len(rows), n_given + len(table)
                    if len(table):
                        yield table
                break
            except (duckdb.Error, OSError) as error:  # Arrow's reader raises the latter
                numbers = self._recover(error, numbers)
        self._note_empty_rows(n_read - n_given)

    def place(self, row: int) -> str:
        with open_text(self._plain) as file:
            records = islice(self._dialect.records(file), self._n_above, None)
            keeps_empty = self._reading.keep_empty_rows
            is_narrow = len(self.names) == 1
            rows = (r for r in records if r.n_filled or (keeps_empty and (r.cells or is_narrow)))
            record = next(islice(rows, row, None), None)
        return f"{self.path}, line {record.line}" if record else super().place(row)

    def _query(self, names: Sequence[str], numbers: Collection[str]) -> tuple[str, Groups]:
        """It gives whether a row is filled, a list for each form of number, and the text."""
        missing = self._reading.missing_values
        if self._reading.decimal == "," or any(re.fullmatch(NUMBER, text) for text in missing):
            numbers = ()
        wanted, numbers = set(names), set(numbers)
        forms = [
            self._form(j) if name in numbers else "text" if name in wanted else "unused"
            for j, name in enumerate(self.names)
        ]
        groups: Groups = {form: [] for form in FORMS if form in forms}
        for name, form in zip(self.names, forms, strict=True):
            groups.get(form, []).append(name)
        columns = [f"{form}{j}" for j, form in enumerate(forms)]
        is_filled = "true" if self._reading.keep_empty_rows else (
            f"CASE WHEN {columns[0]} >= '!' AND {columns[0]} < '~' THEN true "
            f"ELSE trim(concat(*COLUMNS(*)), {literal(SPACES)}) <> '' END"
        )  # fmt: skip
        null = _NO_NULLS if len(columns) > 1 else "''"  # which makes a blank line a row
        types = ", ".join(f"{column}: 'VARCHAR'" for column in columns)
        scan = (
            f"read_csv({file_literal(self._plain)}, {self._dialect.sql}, "
            f"columns = {{{types}}}, skip = {self._n_above}, header = false, "
            "auto_detect = false, strict_mode = true, comment = '', compression = 'none', "
            f"hive_partitioning = false, nullstr = {null}, parallel = {self._is_parallel})"
        )
        return selection(scan, is_filled, groups, missing), groups

    def _form(self, j: int) -> str:
        """How a column that may be parsed is scanned, by the values that it starts with."""
        first = set(self._first_values(j)).difference(self._reading.missing_values)
        if not all(map(_PLAIN_NUMBER.fullmatch, first)) or may_group_by_dots(first):
            return "text"
        has_fractions = any("." in text and not text.endswith(".0") for text in first)
        return "fractions" if has_fractions else "whole"

    def _first_values(self, column: int | str) -> list[str]:
        j = self.names.index(column) if isinstance(column, str) else column
        return [cells[j].strip(SPACES) for cells in self._head if j < len(cells)]

    def _recover(self, error: Exception, numbers: Collection[str]) -> Collection[str]:
        """Prepare another try, and return its `numbers`; or raise what is wrong with the file."""
        message = str(error)
        if NOT_PLAIN in message and numbers:
            return ()
        if "Parallel CSV Reader" in message and self._is_parallel:
            self._is_parallel = False  # quoted fields that look like rows mislead its threads
            return numbers
        if "CSV" not in message:
            raise ValueError(f"{self.path} cannot be read: {message.splitlines()[0]}") from error
        if self._plain == self.path:
            self._copy_plainly()
            return numbers
        with open_text(self._plain) as file:
            self._check_encoding(file)
        raise ValueError(self._explain(message)) from error

    def _explain(self, message: str) -> str:
        place = str(self.path)
        if found := re.search(r"CSV Error on Line: (\d+)", message):
            with open_text(self._plain) as file:
                records = islice(self._dialect.records(file), int(found[1]) - 1, None)
                record = next(records, None)
            place += f", line {record.line if record else found[1]}"
            if record and "Expected Number of Columns" in message:
                return (
                    f"{place}: {counted(len(record.cells), 'field')}, but the table has "
                    f"{counted(len(self.names), 'column')}, set apart by "
                    f"{self._dialect.delimiter!r}. "
                    "Correct that line, or pass --delimiter, --quote or --skip."
                )
        if "Maximum line size" in message:
            return f"{place}: the row is longer than 2 MB, or a quote is never closed."
        return (
            f"{place}: a quote is never closed, or text follows it. Correct that line, or pass "
            "--quote '' if quotes are ordinary characters in this file."
        )

    def _check_encoding(self, lines: Iterator[str] | list[str]) -> None:
        if line := first_line_not_utf8(lines):
            raise ValueError(
                f"{self.path}, line {line}: not {self._reading.encoding} text, or a zero byte. "
                f"{_ENCODING_ADVICE}"
            )

    def _copy_plainly(self) -> None:
        """Go on with a copy that DuckDB accepts: UTF-8, one kind of line end, blank lines bare."""
        self._plain = self._scratch / "plain.csv"
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        encoding = self._reading.encoding
        try:
            with (
                opener(self.path, "rt", encoding=encoding, errors="surrogateescape") as file,
                self._plain.open("w", encoding="utf-8", errors="surrogateescape") as copy,
            ):
                copy.writelines("-\n" for _ in islice(file, self._n_masked))
                while block := file.read(2**20) + file.readline():
                    copy.write(_BLANK_LINE.sub("", block))
        except UnicodeError as error:
            raise ValueError(f"{self.path} is not {encoding} text. {_ENCODING_ADVICE}") from error
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.path} is not a whole gzip file: {error}.") from error

    def _note_empty_rows(self, n_rows: int) -> None:
        if n_rows:
            note(f"Skipped {counted(n_rows, 'empty row')}; --keep-empty-rows keeps such rows.")


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
