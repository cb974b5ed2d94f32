"""Numbers that DuckDB parses while it scans a text file: the SQL, and its result as columns."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuforest.backends.workers import runs
from gpuforest.cli.database import literal

FORMS = ("fractions", "whole", "text")  # the scan's columns are named by form and number
NOT_PLAIN = "gpuforest: not a plain number"
_TRANSPOSED_ROWS = 1024  # at a time, so that they stay in the cache

Groups = dict[str, list[str]]  # the file's names for the columns of each form, in that order


def selection(scan: str, is_filled: str, forms: Collection[str], missing: Sequence[str]) -> str:
    """SQL that parses numbers as they are scanned, and stops at any that takes more thought.

    A row's numbers go through one expression, as a list. With an expression for each column,
    planning takes seconds at thousands of columns.
    """
    stop = f"error({literal(NOT_PLAIN)})"
    marks = literal(f" *(?:{'|'.join(map(re.escape, missing))}) *")
    is_word = f"NOT regexp_full_match(x, {marks})"
    number = f"coalesce(try_cast(x AS DOUBLE), CASE WHEN {is_word} THEN {stop} END)"
    # Whole so far: it may yet hold a code such as 007, 1.200, or more digits than a float does.
    is_odd = "strlen(x) > 15 OR x BETWEEN '00' AND '0:' OR x LIKE '%.__0'"
    parsed = {"fractions": number, "whole": f"CASE WHEN {is_odd} THEN {stop} ELSE {number} END"}
    inner, outer = [f"{is_filled} AS filled"], ["filled"]
    for form in forms:
        columns = f"COLUMNS('^{form}')"
        inner.append(f"list_value(*{columns}) AS {form}" if form in parsed else columns)
        outer.append(
            f"list_transform({form}, lambda x: {parsed[form]})" if form in parsed else columns
        )
    return f"SELECT {', '.join(outer)} FROM (SELECT {', '.join(inner)} FROM {scan})"


def filled_rows(rows: pa.Table, groups: Groups) -> pa.Table:
    """From the result of `selection`."""
    if not pc.all(rows.column(0)).as_py():
        rows = rows.filter(rows.column(0))
    results = iter(rows.columns[1:])
    columns: dict[str, pa.Array] = {}
    for form, names in groups.items():
        values = results if form == "text" else _unlisted(next(results), len(names))
        columns.update(zip(names, values, strict=True))
    return pa.table(columns)


def _unlisted(lists: pa.ChunkedArray, width: int) -> list[pa.Array]:
    columns, start = np.empty((width, len(lists))), 0
    for chunk in lists.chunks:
        numbers = chunk.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
        for run in runs(len(chunk), _TRANSPOSED_ROWS):
            columns[:, start + run.start : start + run.stop] = numbers[run].T
        start += len(chunk)
    return [pa.array(column, mask=np.isnan(column)) for column in columns]
