"""A file as the features, target and weights of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuforest.cli.data import Rows, open_source
from gpuforest.cli.messages import note, quoted
from gpuforest.cli.reading import Reading
from gpuforest.cli.sources import Source
from gpuforest.cli.target import CLASSIFICATION, as_numpy, labelled_rows, plain, read_target
from gpuforest.cli.values import Parsed
from gpuforest.inspection.wording import counted
from gpuforest.tables.schema import NUMBER, Column

_AS_TEXT = "To take each value as a category, pass the column to --categorical."


class Roles(NamedTuple):
    """What the user said about columns. Any other is a feature."""

    target: str | None = None
    task: str | None = None
    weight: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    drops_unlabelled: bool = False
    numeric: Sequence[str] = ()


@dataclass(frozen=True)
class Training:
    X: pa.Table
    y: np.ndarray | None
    weights: np.ndarray | None
    task: str | None
    reason: str  # for the task
    file_columns: list[str]
    remarks: dict[str, str]  # by column; for one that is no feature, what became of it
    date_orders: dict[str, str]


def read_training(path: Path, reading: Reading, roles: Roles) -> Training:
    with open_source(path, reading) as source:
        roles = roles._replace(
            drop=source.named(roles.drop),
            categorical=source.named(roles.categorical),
            numeric=source.named(roles.numeric),
        )
        features, remarks = _choose_features(source, roles)
        names = [*features, *filter(None, (roles.target, roles.weight))]
        source.require(names)
        source.check_header(roles.target)
        as_text = {*roles.categorical, roles.target if roles.task == CLASSIFICATION else None}
        rows = Rows(source, reading, source.read(names, set(names) - as_text))
        if not len(rows.table):
            raise ValueError(f"{path} has no rows.")

        y, task, reason, kept = None, None, "", None
        if roles.target:
            y, task, reason = read_target(rows, roles.target, roles.task)
            kept = labelled_rows(rows, roles.target, y, roles.drops_unlabelled)
        weights = _read_weights(rows, roles.weight) if roles.weight else None
        parsed = {name: _read_feature(rows, name, roles) for name in features}

    X = pa.table({name: column.values for name, column in parsed.items()})
    if kept is not None:
        note(f"Left out {counted(kept.false_count, 'row')} without a target.")
        X, y, weights = (x if x is None else x.filter(kept) for x in (X, y, weights))
    return Training(
        X,
        None if y is None else as_numpy(y),
        None if weights is None else as_numpy(weights),
        task,
        reason,
        source.names,
        remarks | {name: column.remark for name, column in parsed.items()},
        {name: column.date_order for name, column in parsed.items() if column.date_order},
    )


def _choose_features(source: Source, roles: Roles) -> tuple[list[str], dict[str, str]]:
    special = {roles.target: "target", roles.weight: "weight"}
    others = {name: role for name, role in special.items() if name}
    if roles.target and roles.target == roles.weight:
        raise ValueError(f"{quoted(roles.target)} cannot be both the target and the weight.")
    source.require(list(others))
    marked = [*roles.categorical, *roles.numeric]
    unnamed = dict.fromkeys(source.unnamed.difference(marked), "left out: it has no name")
    others = unnamed | dict.fromkeys(roles.drop, "dropped") | others
    if clash := [name for name in marked if name in others or marked.count(name) > 1]:
        raise ValueError(
            f"{quoted(clash[0])} has two roles. --categorical and --numeric mark features."
        )
    features = [name for name in source.names if name not in others]
    if not features:
        raise ValueError(f"{source.path} has no column left to learn from.{source.advice()}")
    return features, others


def _read_feature(rows: Rows, name: str, roles: Roles) -> Parsed:
    if name in roles.numeric:
        return Parsed(plain(rows.conform(name, Column(name, NUMBER)).values))
    if name not in roles.categorical:
        return rows.infer(name, _AS_TEXT)
    parsed = rows.as_categories(name)
    values = plain(parsed.values)
    return Parsed(
        (values.cast(pa.int8()) if values.type == pa.bool_() else values).dictionary_encode()
    )


def _read_weights(rows: Rows, name: str) -> pa.Array:
    weights = plain(rows.conform(name, Column(name, NUMBER)).values).cast(pa.float64(), safe=False)
    is_valid = pc.and_(pc.is_finite(weights), pc.greater_equal(weights, 0)).fill_null(False)
    if (row := pc.index(is_valid, False).as_py()) >= 0:
        raise ValueError(
            f"{rows.place(row)}: the weight {quoted(name)} is missing, negative or infinite."
        )
    return weights
