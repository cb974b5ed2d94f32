"""A file as the table that an estimator takes: typed afresh, or by a model's schema."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from gpuforest.cli.numbers import parse_numbers
from gpuforest.cli.reading import Reading
from gpuforest.cli.sources import ParquetSource, Source, check_is_file
from gpuforest.cli.text_source import TextSource
from gpuforest.cli.values import Parsed, TextColumn, is_text
from gpuforest.tables.schema import Column

_OTHER_FORMATS = {b"PK\3\4": "a zip file or a spreadsheet", b"\xd0\xcf\x11\xe0": "a spreadsheet"}


@contextmanager
def open_source(
    path: Path, reading: Reading, known_names: Sequence[Sequence[str]] = ()
) -> Iterator[Source]:
    check_is_file(path)
    with path.open("rb") as file, TemporaryDirectory(prefix="gpuforest-") as scratch:
        magic = file.read(5)
        if magic[:4] in _OTHER_FORMATS:
            raise ValueError(f"{path} is {_OTHER_FORMATS[magic[:4]]}. Save the table as CSV.")
        if magic == b"PAR1\x15" or path.suffix.lower() in (".parquet", ".pq"):
            if layout := reading.layout_options:
                raise ValueError(f"{layout[0]} is for text files, and {path} is Parquet.")
            yield ParquetSource(path, file)
        else:
            yield TextSource(path, reading, Path(scratch), known_names)


@dataclass(frozen=True)
class Rows:
    """Some of a source's rows, with their text not yet given a meaning."""

    source: Source
    reading: Reading
    table: pa.Table
    first_row: int = 0

    @property
    def n_so_far(self) -> int:
        return self.first_row + len(self.table)

    def place(self, row: int) -> str:
        return self.source.place(self.first_row + row)

    def text(self, name: str) -> TextColumn:
        return TextColumn(name, self.table[name], self.reading, self.place)

    def infer(self, name: str, as_text_advice: str) -> Parsed:
        if is_text(self.table[name].type):
            return self.text(name).infer(as_text_advice)
        return self._typed(name)

    def as_categories(self, name: str) -> Parsed:
        if is_text(self.table[name].type):
            return self.text(name).as_categories()
        return self._typed(name)

    def conform(self, name: str, column: Column, date_order: str | None = None) -> Parsed:
        data_type = self.table[name].type
        if is_text(data_type.value_type if pa.types.is_dictionary(data_type) else data_type):
            return self.text(name).conform(column, date_order)
        return self._typed(name)

    def _typed(self, name: str) -> Parsed:
        """As the file typed it, less any numbers that the user said mean missing."""
        values = self.table[name]
        is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        if is_number and self.reading.missing:
            marks = parse_numbers(pa.array(self.reading.missing), self.reading)
            floats = (x.cast(pa.float64(), safe=False) for x in (values, marks.drop_null()))
            values = pc.if_else(pc.is_in(*floats), None, values)
        return Parsed(values)
