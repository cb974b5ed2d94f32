"""The sections of the report. Each gives its HTML, or raises `LeftOutError`.

Their work is capped by counts and never by a clock, so one model always gives one page.
"""

import numpy as np
from matplotlib.axes import Axes

from gpuforest import inspection
from gpuforest.estimators.adaboost_fit import AdaBoost
from gpuforest.estimators.gradient_boosting_fit import GradientBoosting
from gpuforest.inspection.conditions import feature_name
from gpuforest.inspection.description import ANOMALIES, CLASSIFICATION
from gpuforest.inspection.forest_outline import outline_of
from gpuforest.inspection.outline import Request, shown_nodes
from gpuforest.inspection.wording import number
from gpuforest.plot import charts
from gpuforest.plot.canvas import label_axes
from gpuforest.plot.colours import BLUE
from gpuforest.plot.markup import facts, nested_lists, paragraph, picture, table
from gpuforest.plot.proximities import proximity_map
from gpuforest.plot.subject import LeftOutError, Subject, unless_refused
from gpuforest.tables.arrays import on_host

MOST_FEATURES = 15
MOST_WALKS = 1e8  # rows x trees
MOST_SHUFFLED_WALKS = 2e7
MOST_EXPLAINED_LEAVES = 3e8  # rows x leaves
MOST_SHAP_VALUES = 3e7  # rows x features x outputs
FEWEST_DOTS, WANTED_DOTS, MOST_DOTS = 20, 100, 600
# A smaller node would give away a row's target, and a longer list of levels may be of people.
FEWEST_ROWS, LONGEST_LIST = 5, 50

_EXPLAINED = {
    CLASSIFICATION: "probabilities",
    ANOMALIES: "path length, which is short for anomalies",
}


def summary(subject: Subject) -> str:
    return facts(subject.description.facts())


def features(subject: Subject) -> str:
    found, sizes = subject.description, subject.description.importances
    note = "" if found.n_splits is None else "The columns, and how often the trees split on each."
    if sizes is not None:
        note = "Importance is the share of the fall in impurity. It favours columns of many values."
    bars = () if sizes is None else sizes[found.top_features(MOST_FEATURES)]
    rows = found.feature_table(MOST_FEATURES)
    return paragraph(note + _top_of(found.n_features)) + table(rows, 2, bars)


def permutation_importance(subject: Subject) -> str:
    n_rows = subject.out_of_bag().matrix.shape[0]
    model, cut = subject.first_trees(max(2, MOST_SHUFFLED_WALKS / n_rows))
    with unless_refused():
        found = inspection.oob_permutation_importance(model, subject.X, subject.y)
        charts.check_finite(on_host(found.importances_mean))
    means, errors = on_host(found.importances_mean), on_host(found.standard_errors)
    top, schema = np.argsort(-means, kind="stable")[:MOST_FEATURES], subject.description.schema
    rows = [[feature_name(schema, f), number(errors[f], 2), number(means[f], 3)] for f in top]
    note = (
        f"How much a tree's {charts.error_name(model)} on its out-of-bag rows rises when a column "
        f"is shuffled.{_top_of(len(means))}{cut}"
    )
    return paragraph(note) + table([["feature", "standard error", "rise"], *rows], 1, means[top])


def out_of_bag_error(subject: Subject) -> str:
    model, cut = subject.first_trees(MOST_WALKS / subject.out_of_bag().matrix.shape[0])
    with unless_refused():
        curve = picture(lambda ax: charts.oob_curve(model, subject.X, subject.y, ax=ax), 3.0)
    return paragraph(f"Once the curve is flat, more trees gain little.{cut}") + curve


def training_loss(subject: Subject) -> str:
    def draw(ax: Axes) -> None:
        losses = subject.model.train_score_
        ax.plot(np.arange(1, len(losses) + 1), losses, color=BLUE, marker="o" * (len(losses) < 20))
        label_axes(ax, "stages", "loss")

    return paragraph("The loss after each stage, on the rows that it learnt from.") + picture(
        draw, 3.0
    )


def shap_values(subject: Subject) -> str:
    n_rows, found = subject.rows().shape[0], subject.description
    if not hasattr(subject.model, "predict"):
        raise LeftOutError("The model makes no predictions.")
    per_tree = found.n_leaves.mean if found.n_leaves else 1.0
    model, cut = subject.first_trees(MOST_EXPLAINED_LEAVES / min(n_rows, WANTED_DOTS) / per_tree)
    n_leaves = model._forest.n_leaves if model._forest else 1
    n_values = found.n_features * (sum(map(len, found.classes)) or getattr(model, "n_outputs_", 1))
    n_dots = int(min(MOST_DOTS, MOST_EXPLAINED_LEAVES / n_leaves, MOST_SHAP_VALUES / n_values))
    if n_dots < min(n_rows, FEWEST_DOTS):
        raise LeftOutError(
            f"With {n_leaves:,} leaves and {n_values:,} values a row, these would take long. "
            "Call gpuforest.plot.shap_summary on a few rows."
        )
    n_features = min(found.n_features, MOST_FEATURES)
    with unless_refused():
        drawn = picture(
            lambda ax: charts.shap_summary(
                model, subject.X, max_features=n_features, max_rows=n_dots, ax=ax
            ),
            max(2.8, 1.2 + 0.26 * n_features),
        )
    result = _EXPLAINED.get(found.task, "prediction")
    if found.classes and isinstance(model, AdaBoost | GradientBoosting):
        result = "decision function"
    return paragraph(f"How far each column moves a row's {result}.{cut}") + drawn


def proximities(subject: Subject) -> str:
    subject.rows()
    y = subject.y if subject.y is not None and subject.y.ndim == 1 else None
    with unless_refused():
        drawn = picture(
            lambda ax: proximity_map(subject.model, subject.X, y, max_rows=MOST_DOTS, ax=ax)
        )
    note = "Rows that often share a leaf lie together. Those that seldom share any form one clump."
    return paragraph(note) + drawn


def first_tree(subject: Subject) -> str:
    with unless_refused():
        outline = outline_of(subject.model, Request(0, subject.matrix, 8, LONGEST_LIST))
    note = (
        f"{outline.title}. The nodes with the most rows are shown, and one of fewer than "
        f"{FEWEST_ROWS} rows without its prediction."
    )
    return paragraph(note) + nested_lists(shown_nodes(outline, 6, 12, FEWEST_ROWS))


def _top_of(n_features: int) -> str:
    return f" These are the top {MOST_FEATURES} of {n_features:,}." * (n_features > MOST_FEATURES)
