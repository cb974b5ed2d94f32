"""A model file with the command line's notes, and a data file read as that model's table."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

import gpuforest
from gpuforest.cli.data import Rows, open_source
from gpuforest.cli.estimators import DETECTOR, NOT_FOR_TABLES
from gpuforest.cli.info import check_device
from gpuforest.cli.messages import note, quoted
from gpuforest.cli.reading import Reading
from gpuforest.cli.sources import Source, check_is_file
from gpuforest.cli.target import plain
from gpuforest.inspection.wording import counted
from gpuforest.io.model_file import read_notes
from gpuforest.tables.schema import LEVEL_KINDS, NUMBER, Column, schema_of

_NOTES_KEY = "command_line"


class Notes(NamedTuple):
    """What `fit` knew beyond the schema. A model saved from Python has the defaults."""

    target: str | None = None
    file_columns: Sequence[str] = ()
    spelling: Mapping[str, Any] = {}
    date_orders: Mapping[str, str] = {}


def save_model(model: Any, path: Path, notes: Notes) -> None:
    gpuforest.save(model, path, notes={_NOTES_KEY: notes._asdict()})


class SavedModel:
    def __init__(self, path: Path, device: str | None = None, n_threads: int | None = None) -> None:
        check_is_file(path)
        self.estimator = gpuforest.load(path)
        if type(self.estimator).__name__ == DETECTOR:
            raise ValueError(NOT_FOR_TABLES)
        kept = read_notes(path).get(_NOTES_KEY, {})
        self.notes = Notes(**{name: kept[name] for name in Notes._fields if name in kept})
        self.schema = schema_of(self.estimator)
        # Where it was fitted says nothing about this machine.
        known = self.estimator.get_params(deep=False)
        wanted = {"device": device or "auto", "n_jobs": n_threads}
        self.estimator.set_params(**{k: v for k, v in wanted.items() if k in known})
        if device:
            check_device(device)

    @contextmanager
    def open(self, path: Path, reading: Reading) -> Iterator["ModelInput"]:
        columns, target = self.notes.file_columns, self.notes.target
        layouts = [columns, [c for c in columns if c != target], self.schema.names or ()]
        reading = reading.after(self.notes.spelling)
        with open_source(path, reading, layouts) as source:
            yield ModelInput(self, source, reading)


class ModelInput:
    def __init__(self, model: SavedModel, source: Source, reading: Reading) -> None:
        self.source, self._reading, self._schema = source, reading, model.schema
        self._date_orders = dict(model.notes.date_orders)
        self._n_unseen: Counter[str] = Counter()  # rows, by column
        self._first_unseen: dict[str, str] = {}

    def chunks(self, others: Sequence[str]) -> Iterator[tuple[Any, Rows]]:
        """X for the estimator, and the same rows with the `others` as the file has them."""
        self.source.require(others)
        features = list(zip(self._feature_names(others), self._schema.columns, strict=True))
        names = list(dict.fromkeys([*(name for name, _ in features), *others]))
        self.source.require(names)
        numbers = {name for name, column in features if column.kind == NUMBER} - set(others)
        n_rows = 0
        with tqdm(unit=" rows", unit_scale=True, disable=None, leave=False, delay=1) as bar:
            for table in self.source.chunks(names, numbers):
                rows = Rows(self.source, self._reading, table, n_rows)
                X = pa.table({name: self._read(rows, name, column) for name, column in features})
                yield X, rows
                n_rows += len(table)
                bar.update(len(table))
        for name, n_unseen in self._n_unseen.items():
            note(
                f"Column {quoted(name)} holds a value that the model never saw, such as "
                f"{self._first_unseen[name]}, in {n_unseen:,} of {n_rows:,} rows. "
                "It counts as missing."
            )
        if not n_rows:
            # A row of missing values, which no output keeps, still tells the output's columns.
            nothing = pa.table({name: pa.nulls(1, pa.float64()) for name, _ in features})
            yield nothing, Rows(self.source, self._reading, self.source.read(names))

    def _read(self, rows: Rows, name: str, column: Column) -> Any:
        parsed = rows.conform(name, column, self._date_orders.get(name))
        if parsed.date_order:  # one order for the whole file
            self._date_orders[name] = parsed.date_order
        if column.kind in LEVEL_KINDS:
            self._count_unseen(name, parsed.values, column)
        return parsed.values

    def _count_unseen(self, name: str, values: Any, column: Column) -> None:
        distinct, counts = pc.value_counts(plain(values).drop_null()).flatten()
        n_rows = dict(zip(distinct.to_pylist(), counts.to_pylist(), strict=True))
        if unseen := n_rows.keys() - column.levels:
            self._n_unseen[name] += sum(map(n_rows.__getitem__, unseen))
            self._first_unseen.setdefault(name, quoted(min(unseen)))

    def _feature_names(self, others: Sequence[str]) -> Sequence[str]:
        if self._schema.names:
            return self._schema.names
        self.source.check_header(None)
        warnings.filterwarnings("ignore", "X has feature names")  # a file cannot do without
        names = [n for n in self.source.names if n not in others and n not in self.source.unnamed]
        if len(names) != len(self._schema.columns):
            raise ValueError(
                f"The model was fitted without column names, so it takes the file's columns in "
                f"order. It needs {len(self._schema.columns)}, and {self.source.path} has "
                f"{counted(len(names), 'column')} besides those named by --keep or --target."
            )
        return names
