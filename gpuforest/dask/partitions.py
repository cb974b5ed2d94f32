"""From the row partitions of a Dask collection to blocks of whole columns.

A column's schema and codes follow from that column alone. So a worker that gathers a few columns
reads them with the code of one machine, and the partitioning leaves no trace.
"""

import re
import zlib
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from distributed import Future
from scipy import sparse

from gpuforest.core.elementwise import Array
from gpuforest.dask.cluster import Cluster, Worker
from gpuforest.tables.arrays import as_host_array
from gpuforest.tables.matrix import as_floats, check_shape
from gpuforest.tables.reading import learn_table
from gpuforest.tables.schema import Column
from gpuforest.tables.sources import open_source

_GLANCE_CELLS = 1024


class Block(NamedTuple):
    """Some columns of the engine's matrix, with all their rows."""

    matrix: Array
    columns: dict[int, Column]  # `Schema.details`, by feature of the whole table


class Outline(NamedTuple):
    """What the client knows of a partition."""

    shape: tuple[int, int]
    is_sparse: bool
    glance: int  # a checksum of a few of its rows


class Partitions:
    """A Dask array or DataFrame, computed and held by the workers."""

    def __init__(self, cluster: Cluster, parts: list[Future]) -> None:
        outlines = cluster.gather([cluster.submit(_outline, part) for part in parts])
        self._cluster = cluster
        self._parts = [pair for pair in zip(parts, outlines, strict=True) if pair[1].shape[0]]
        widths = {outline.shape[1] for _, outline in self._parts} or {outlines[0].shape[1]}
        if len(widths) > 1:
            raise ValueError(f"The partitions of X differ in their columns: {sorted(widths)}.")
        self.shape = sum(outline.shape[0] for outline in outlines), widths.pop()
        self.is_sparse = any(outline.is_sparse for outline in outlines)
        check_shape(self, self.shape)

    def block(self, features: slice, marks: Any, glances: bool, rows: Future, on: Worker) -> Future:
        """`marks` are `categorical_features` within the block; `rows` those that have weight."""
        submit = self._cluster.submit
        pieces = [
            submit(_columns_of, part, features=features, outline=outline)
            for part, outline in self._parts
        ]
        return submit(
            _learn_block, pieces, rows, on=on, first=features.start, marks=marks, glances=glances
        )

    def release(self) -> None:
        """The workers drop each partition once all its columns are in blocks."""
        self._parts.clear()


def is_frame(X: Any) -> bool:
    """For a Dask DataFrame, or a partition of one."""
    return hasattr(X, "columns")


def check_collection(X: Any) -> None:
    if not (isinstance(X, dask.array.Array) or (is_frame(X) and hasattr(type(X), "to_delayed"))):
        raise TypeError(f"X must be a Dask array or DataFrame, not a Dask {type(X).__name__}.")
    if X.ndim != 2:
        check_shape(X, X.shape)


def header_of(X: Any) -> Any:
    """A table without rows that has the column names of a Dask collection."""
    return in_host_memory(X._meta) if is_frame(X) else np.empty((0, 0))


def delayed_partitions(X: Any) -> list[Any]:
    """Runs of whole rows, in order."""
    # Optimising X and y apart would compute their common source twice, maybe in two orders.
    if isinstance(X, dask.array.Array):
        return list(whole_rows(X).to_delayed(optimize_graph=False).flat)
    return list(X.to_delayed(optimize_graph=False)) if hasattr(type(X), "to_delayed") else [X]


def whole_rows(X: dask.array.Array) -> dask.array.Array:
    return X.rechunk({1: -1}) if X.numblocks[1:] > (1,) else X


def in_host_memory(part: Any, name: str = "X") -> Any:
    """A pandas object, or a NumPy or SciPy matrix, also from their twins on a GPU."""
    if hasattr(part, "iloc"):
        return part.to_pandas() if hasattr(part, "to_pandas") else part
    return sparse.csr_array(part) if sparse.issparse(part) else as_host_array(part, name)


def _outline(part: Any) -> Outline:
    n_rows, n_features = part.shape
    step = max(1, n_rows // max(4, _GLANCE_CELLS // max(1, n_features)))
    if sparse.issparse(part):
        values = in_host_memory(part)[::step].data
    else:
        some = in_host_memory(part.iloc[::step] if is_frame(part) else part[::step])
        values = np.asarray(some, dtype=object)
    text = str([*map(str, values.flat)]).encode(errors="replace")
    return Outline((n_rows, n_features), sparse.issparse(part), zlib.crc32(text))


def _columns_of(part: Any, features: slice, outline: Outline) -> Any:
    if _outline(part) != outline:
        raise ValueError(
            "A partition of X was lost, and held other rows when it was computed again, which "
            "would part them from their y. Seed what is random in X, or write it to files first."
        )
    if is_frame(part):
        return in_host_memory(part.iloc[:, features]).reset_index(drop=True).copy()
    return in_host_memory(part) if outline.is_sparse else in_host_memory(part[:, features]).copy()


def _learn_block(
    pieces: list[Any], rows: Array | None, first: int, marks: Any, glances: bool
) -> Block:
    source = open_source(stacked(pieces))
    try:
        schema, matrix = learn_table(source, None, marks, rows, glances=glances)
    except (TypeError, ValueError) as error:
        if source.names is None:  # the message counts columns from the block's first
            renumbered = re.sub(r"(?<=^Column )\d+", lambda n: str(first + int(n[0])), str(error))
            error.args = (renumbered,)
        raise
    if is_frame(pieces[0]) and sparse.issparse(matrix):  # other blocks may be dense
        matrix = matrix.toarray()
    return Block(as_floats(matrix), {first + at: column for at, column in schema.details.items()})


def stacked(pieces: list[Any]) -> Any:
    """Host partitions, one below the other."""
    if len(pieces) == 1:
        return pieces[0]
    pieces = [piece for piece in pieces if piece.shape[0]] or pieces  # their types are guesses
    if hasattr(pieces[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(pieces, uniform=True)  # as `compute` does, which unites categories
    if any(map(sparse.issparse, pieces)):
        return sparse.vstack(list(map(sparse.csr_array, pieces)), format="csr")
    return np.concatenate(pieces)
