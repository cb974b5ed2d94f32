"""Files that appear whole or not at all, and CSV whose text a spreadsheet will not run."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from gpuforest.cli.numbers import SPACES, matches
from gpuforest.cli.values import is_text
from gpuforest.io.atomic import replacing

_FORMULA = rf"^(?:[\t\r\n]|[{SPACES}]*[-+=@\x{{FF0D}}\x{{FF0B}}\x{{FF1D}}\x{{FF20}}])"
_SIGNED_NUMBER = r" *[+-](?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
_OTHER_SUFFIXES = (".gz", ".bz2", ".zst", ".zip", ".xls", ".xlsx", ".json", ".jsonl", ".feather")


def check_output(path: Path, inputs: Sequence[Path]) -> None:
    """Before any work is done."""
    for source in inputs:
        if path.exists() and source.exists() and path.samefile(source):
            raise ValueError(f"--out {path} is the input {source}. Choose another name.")
    if path.exists() and not path.is_file():
        raise ValueError(f"--out {path} is a folder, a pipe or a device. Name a file.")
    try:
        TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ValueError(f"--out {path} cannot be written: {error.strerror}.") from error


@contextmanager
def writing(path: Path | None) -> Iterator[IO[bytes]]:
    """Without a path, standard output gets it all at the end."""
    if path is not None:
        with replacing(path) as file:
            yield file
        return
    with TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.flush()


def write_tables(tables: Iterator[pa.Table], path: Path | None) -> int:
    """Parquet, TSV or CSV, by the suffix. The first table sets the columns. Returns the rows."""
    suffix = "" if path is None else path.suffix.lower()
    if suffix in _OTHER_SUFFIXES:
        raise ValueError(f"--out cannot write {suffix}. Name a .csv, .tsv or .parquet file.")
    is_parquet = suffix in (".parquet", ".pq")
    tables = tables if is_parquet else map(_for_spreadsheets, tables)
    first, n_rows = next(tables), 0
    options = pyarrow.csv.WriteOptions(delimiter="\t" if suffix in (".tsv", ".tab") else ",")
    with (
        writing(path) as file,
        pq.ParquetWriter(file, first.schema)
        if is_parquet
        else pyarrow.csv.CSVWriter(file, first.schema, write_options=options) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)
            n_rows += len(table)
    return n_rows


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        is_bytes = pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)
        columns.append(
            _inert(column.cast(pa.string())) if is_text(column.type) or is_bytes else column
        )
    return pa.table(columns, names=_inert(pa.array(table.column_names)).to_pylist())


def _inert(texts: pa.Array) -> pa.Array:
    """A leading apostrophe makes a spreadsheet show =1+1 as it stands. -5 needs none."""
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), matches(texts, _SIGNED_NUMBER)
    )
    return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)
