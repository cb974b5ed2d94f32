"""The form of a `Schema`. A column that is no more than its kind costs a byte at most."""

import math
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.io.model_file.forms import (
    COUNT,
    Field,
    Form,
    array,
    converted,
    optional,
    record,
)
from gpuforest.io.model_file.values import instance_of
from gpuforest.tables import schema
from gpuforest.tables.schema import Column, Schema

# A kind is stored as its place in this list, so new ones go at the end.
_KINDS = (
    schema.NUMBER,
    schema.BOOLEAN,
    schema.CATEGORY,
    schema.ORDERED,
    schema.DATETIME,
    schema.ZONED,
    schema.DURATION,
    schema.TIME,
    schema.EMPTY,
)
_BARE = np.fromiter((Column(kind=kind) for kind in _KINDS), dtype=object)
_HAS_LEVELS = np.isin(_KINDS, schema.LEVEL_KINDS)
# These are JSON's own types, and `_column_of` checks them faster than a form for each would.
_DETAILS = Form(lambda details, at: details, lambda data, at: at.expect(data, list))
_TYPES = {"feature": int, "levels": list, "origin": int, "nudges": list}


def _stored(known: Schema) -> dict[str, Any]:
    kinds, details = np.zeros(max(known.details, default=-1) + 1, dtype=np.uint8), []
    for feature, (_, kind, levels, origin, nudges) in known.details.items():
        kinds[feature] = _KINDS.index(kind)
        if levels or origin or nudges:
            parts = {"levels": [*levels], "origin": origin, "nudges": list(map(list, nudges))}
            details.append({"feature": feature, **parts})
    names = known.names and list(known.names)
    return {"n_features": known.n_features, "names": names, "kinds": kinds, "details": details}


def _schema_of(stored: dict[str, Any]) -> Schema:
    kinds, names = stored["kinds"], stored["names"]
    n_features = stored.get("n_features", len(kinds))
    if n_features < max(1, len(kinds)):
        raise ValueError("it miscounts its columns")
    if names is not None and (len(names) != n_features or not _are(names, str)):
        raise ValueError("it needs a name for each column")
    detailed = {x["feature"]: _column_of(x, kinds) for x in stored["details"]}
    if not detailed.keys() >= set(np.flatnonzero(_HAS_LEVELS[kinds]).tolist()):
        raise ValueError("a column lacks its levels")
    is_special = kinds != 0
    is_special[[feature for feature, column in detailed.items() if not column.is_plain]] = True
    features = np.flatnonzero(is_special)
    details = dict(zip(features.tolist(), _BARE[kinds[features]], strict=True))
    details |= {feature: column for feature, column in detailed.items() if feature in details}
    return Schema(n_features, names and tuple(names), details)


def _column_of(stored: dict[str, Any], kinds: Array) -> Column:
    if {key: type(stored[key]) for key in stored} != _TYPES or stored["feature"] < 0:
        raise ValueError("a column's details are malformed")
    kind, levels, origin = _KINDS[kinds[stored["feature"]]], (*stored["levels"],), stored["origin"]
    nudges = [(float(a), float(b), float(c)) for a, b, c in stored["nudges"]]
    is_valid = (
        (kind in schema.LEVEL_KINDS) == bool(levels)
        and (_are(levels, str, int) or all(isinstance(x, str) or math.isfinite(x) for x in levels))
        and len(set(levels)) == len(levels)
        and abs(origin) < 2**128
        and (not nudges or (nudges == sorted(nudges) and np.isfinite(nudges).all()))
    )
    if not is_valid:
        raise ValueError(f"column {stored['feature']} contradicts itself")
    return Column(None, kind, levels, origin, tuple(nudges))


def _are(values: Any, *types: type) -> bool:
    return all(issubclass(found, types) for found in set(map(type, values)))


SCHEMA = converted(
    record(
        dict,
        n_features=Field("n_features", COUNT, may_be_absent=True),
        names=optional(instance_of(list)),
        kinds=array("uint8"),  # columns past its end hold numbers
        details=_DETAILS,
    ),
    _stored,
    _schema_of,
)
