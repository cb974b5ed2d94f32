"""A model's schema as scikit-learn's own transformers, which make its matrix of a table."""

from copy import copy
from typing import Any

import numpy as np

from gpuforest.core.categories import level_ranks, ordered_features
from gpuforest.core.forest import Forest
from gpuforest.tables.levels import TEXT_OF_MISSING
from gpuforest.tables.schema import CLOCK_KINDS, EMPTY, Column, Schema


def check_columns(schema: Schema) -> None:
    """Refuse the columns that no transformer of scikit-learn reads as we do."""
    for feature, column in schema.special.items():
        if column.kind in CLOCK_KINDS:
            reason = "holds dates or times, which scikit-learn does not read. Fit on numbers, such "
            reason += "as the days since a first day"
        elif column.origin or column.nudges:
            reason = "holds numbers of more digits than scikit-learn reads. Subtract an offset "
            reason += "before the fit"
        elif len({isinstance(level, str) for level in column.levels}) > 1:
            reason = "mixes text and numbers, which scikit-learn cannot encode. Fit on text"
        else:
            continue
        raise ValueError(f"{schema.label(feature)} {reason}, or use to_onnx.")


def ranked_features(forest: Forest | None) -> list[int]:
    """The features on which some tree splits by its own order of the levels."""
    if forest is None or forest.level_orders is None:
        return []
    ordered = ordered_features(forest.level_orders.n_levels)
    return ordered[np.isin(ordered, forest.on_host().branches.feature)].tolist()


def in_own_order(tree: Any, schema: Schema) -> tuple[Any, Schema]:
    """A single tree that splits on level numbers, and the schema that lists levels to match."""
    forest, columns = tree._forest.on_host(), dict(schema.special)
    threshold = forest.branches.threshold.copy()
    for feature in ranked_features(forest):
        ranks = level_ranks(forest, 0, feature)
        order, splits = np.argsort(ranks), forest.branches.feature == feature
        threshold[splits] = np.searchsorted(ranks[order], threshold[splits], side="right") - 0.5
        levels = columns[feature].levels
        columns[feature] = columns[feature]._replace(levels=tuple(levels[x] for x in order))
    branches = forest.branches._replace(threshold=threshold)
    tree = copy(tree)
    tree._fitted = tree._fitted._replace(
        forest=forest.replaced(branches=branches, level_orders=None)
    )
    return tree, schema.with_columns(columns)


def behind_encoder(theirs: Any, schema: Schema) -> Any:
    """A fitted pipeline that takes the user's table, and ends in this estimator."""
    from sklearn.compose import ColumnTransformer  # too slow to load with the package
    from sklearn.pipeline import Pipeline

    steps = [
        (f"x{feature}", _transformer(column), [feature if column.name is None else column.name])
        for feature, column in enumerate(schema.columns)
    ]
    sample: Any = np.array([[(*column.levels, 0.0)[0] for column in schema.columns]], dtype=object)
    if schema.names is not None:
        import pandas as pd  # a transformer learns names only from a frame

        sample = pd.DataFrame(sample, columns=list(schema.names))
    encoder = ColumnTransformer(steps, verbose_feature_names_out=False)
    encoder.set_output(transform="default").fit(sample)
    vars(theirs).pop("feature_names_in_", None)
    return Pipeline([("encode", encoder), ("model", theirs)])


def _transformer(column: Column) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder
    from sklearn.utils import check_array

    def calling(function: Any, **arguments: Any) -> Any:
        return FunctionTransformer(function, kw_args=arguments, feature_names_out="one-to-one")

    if column.kind == EMPTY:
        return calling(np.zeros_like, dtype=np.float64)
    if not column.levels:
        return calling(check_array, dtype=np.float64, ensure_all_finite=False)
    # As text, intervals match their levels. As objects, numbers may come in any order.
    is_text = isinstance(column.levels[0], str) and TEXT_OF_MISSING.isdisjoint(column.levels)
    encoder = OrdinalEncoder(
        categories=[np.array(column.levels, dtype=object)],
        handle_unknown="use_encoded_value",
        unknown_value=np.nan,
    )
    return make_pipeline(calling(np.asarray, dtype=str if is_text else object), encoder)
