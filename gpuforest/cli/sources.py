"""A data file as named Arrow columns, whole or in chunks. `values.py` gives text its meaning."""

import errno
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from gpuforest.cli.messages import listed, quoted, suggestion

CHUNK_ROWS = 2**17
_CHUNK_CELLS = 2**22


class Source(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: list[str] = []
        self.unnamed: set[str] = set()  # such as the row numbers that pandas and R write

    @abstractmethod
    def read(self, names: Sequence[str], numbers: Collection[str] = ()) -> pa.Table:
        """Those columns. Text among `numbers` may come back parsed, which is quicker."""

    @abstractmethod
    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[pa.Table]:
        """Likewise, some rows at a time."""

    def place(self, row: int) -> str:
        """Where a row, counted from 0, is in the file."""
        return f"{self.path}, row {row + 1}"

    def advice(self) -> str:
        """What else to try when a column is not found."""
        return ""

    def check_header(self, target: str | None) -> None:
        """Raise if it is unclear whether the names are names."""
        return

    def named(self, given: Sequence[str]) -> list[str]:
        """The columns in a repeatable option, where A,B is two unless one has that name."""
        parts = ([text] if text in self.names else text.split(",") for text in given)
        names = list(dict.fromkeys(name for part in parts for name in part))
        self.require([name for name in names if name not in self.names])
        return names

    def require(self, names: Sequence[str]) -> None:
        counts = Counter(self.names)
        if absent := [name for name in names if not counts[name]]:
            close = suggestion(absent[0], counts.keys() - set(names))
            raise ValueError(
                f"{self.path} has no column {listed(absent, 3)}.{close} "
                f"Its columns are {listed(self.names)}.{self.advice()}"
            )
        if repeated := [name for name in names if counts[name] > 1]:
            raise ValueError(
                f"{self.path} has {counts[repeated[0]]} columns named {quoted(repeated[0])}. "
                "Give each its own name."
            )


def chunk_rows(n_columns: int) -> int:
    return max(1, min(CHUNK_ROWS, _CHUNK_CELLS // n_columns))


def check_is_file(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if not path.is_file():
        raise ValueError(f"{path} is a folder, a pipe or a device. Name a file.")


class ParquetSource(Source):
    """Read by Arrow, which keeps the order of ordered categories."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        super().__init__(path)
        with self._explaining():
            # Reading ahead would hold the whole file in memory.
            self._file = pq.ParquetFile(file, pre_buffer=False, buffer_size=2**16)
        self.names = self._file.schema_arrow.names
        self.unnamed = {name for name in self.names if name.startswith("__index_level_")}

    def read(self, names: Sequence[str], numbers: Collection[str] = ()) -> pa.Table:
        with self._explaining():
            return self._file.read(list(names)).select(names)

    def chunks(self, names: Sequence[str], numbers: Collection[str] = ()) -> Iterator[pa.Table]:
        with self._explaining():
            for batch in self._file.iter_batches(chunk_rows(len(names)), columns=list(names)):
                yield pa.table(batch).select(names)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, OSError) as error:
            raise ValueError(f"{self.path} is not a readable Parquet file: {error}") from error
