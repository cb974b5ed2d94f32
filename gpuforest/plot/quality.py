"""The report's section on how good the predictions are."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier
from sklearn.metrics import mean_absolute_error, root_mean_squared_error

from gpuforest.core.elementwise import Array
from gpuforest.engine.predict import out_of_bag_prediction
from gpuforest.engine.sampling import CountingSampler
from gpuforest.engine.target import unit_of
from gpuforest.estimators.faces import r_squared
from gpuforest.estimators.training import kept
from gpuforest.inspection.rows import Sample, labels_of, reading_numbers, sampled_rows
from gpuforest.inspection.scores import voters_of
from gpuforest.inspection.wording import counted, number, shortened
from gpuforest.plot.canvas import LABEL_WIDTH, label_axes
from gpuforest.plot.colours import BLUE, GREY
from gpuforest.plot.markup import facts, paragraph, picture, table
from gpuforest.plot.sections import MOST_WALKS
from gpuforest.plot.subject import LeftOutError, Subject
from gpuforest.tables.arrays import on_host, take_rows

MOST_ROWS = 50_000
_MOST_CLASSES, _MOST_CONFUSIONS, _MOST_DOTS = 15, 5, 2000
_SEEN = "These are the training rows. Fit with oob_score, or pass others."


def predictions(subject: Subject) -> str:
    model, y, classes = subject.model, subject.y, subject.description.classes
    if y is None:
        raise LeftOutError("This needs rows with their target, which were not given.")
    if y.ndim > 1 or len(classes) > 1:
        raise LeftOutError("This is for one target, and the model has several.")
    if subject.training is None and not subject.is_shared_out:
        sample = _sample(subject)
        y, predicted = sample.of(y), on_host(reading_numbers(model).predict(sample.matrix))
        note = f"On {sample}. If the model was fitted on them, it will do worse on new rows."
    else:
        y, predicted, cut = _out_of_bag(subject, y)
        note = f"On {counted(len(y), 'training row')}, each from the trees that left it out.{cut}"
    if classes:
        labels = labels_of(model, y)
        if labels.max() < 0:
            raise ValueError(f"y holds none of the model's classes, such as {classes[0][0]}.")
        return paragraph(note) + _of_classes(labels, labels_of(model, predicted), classes[0])
    return paragraph(note) + _of_quantity(y.astype(np.float64), predicted)


def anomaly_scores(subject: Subject) -> str:
    sample, line = _sample(subject), -subject.model.offset_
    scores = -on_host(reading_numbers(subject.model).score_samples(sample.matrix))

    def draw(ax: Axes) -> None:
        ax.hist(scores, bins=40, color=BLUE)
        ax.axvline(line, color="black", linestyle="--", linewidth=1)
        label_axes(ax, "anomaly score", "rows")

    note = f"Of {sample}, {np.mean(scores > line):.1%} lie beyond the line and count as anomalies."
    return paragraph(note) + picture(draw, 3.0)


def _sample(subject: Subject) -> Sample:
    matrix = subject.rows()
    rows = sampled_rows(matrix.shape[0], MOST_ROWS)
    return Sample(take_rows(matrix, rows), rows, matrix.shape[0])


def _out_of_bag(subject: Subject, y: Array) -> tuple[Array, Array, str]:
    """The targets and predictions of the rows that were ever out of bag, and how they were made."""
    model, cut = subject.model, ""
    rows: Array
    if subject.is_shared_out:
        rows = np.unique(np.concatenate([stage.draws.rows for stage in model._stages]))
    else:
        rows = subject.out_of_bag().rows
    if hasattr(model, "oob_score_"):
        if rows is not None and hasattr(model, "removed_rows_"):  # the hardest, and scored too
            rows = np.union1d(rows, model.removed_rows_)
        stored = getattr(model, "oob_decision_function_", None)
        stored = on_host(model.oob_prediction_ if stored is None else stored)
        predicted = kept(stored.reshape(len(y), -1), rows)
    elif getattr(model, "_out_of_bag_flaw", None) or hasattr(model, "tree_weights_"):
        raise LeftOutError(_SEEN)
    else:
        data = subject.out_of_bag()
        (trees, sampler), *_ = data.bags.samplers  # a warm start may have drawn in other ways
        if not isinstance(sampler, CountingSampler):
            raise LeftOutError(_SEEN)
        model, cut = subject.first_trees(min(len(trees), MOST_WALKS / len(y)))
        step = partial(out_of_bag_prediction, bootstrap=sampler, seed=data.bags.seed)
        predicted = model._walk_matrix(step, voters_of(model), take_rows(data.matrix, data.rows))
    is_known = ~np.isnan(predicted[:, 0])
    if not is_known.any():
        raise LeftOutError("No row was out of bag.")
    predicted = predicted[is_known]
    answers = model._likeliest(predicted) if is_classifier(model) else predicted[:, 0]
    return kept(y, rows)[is_known], answers, cut


def _of_classes(actual: Array, predicted: Array, names: list[str]) -> str:
    """`actual` is -1 for a class that the model does not know."""
    names, is_right = [shortened(name, LABEL_WIDTH) for name in names], actual == predicted
    n_actual, n_predicted, n_right = (
        np.bincount(labels, minlength=len(names))
        for labels in (actual[actual >= 0], predicted, actual[is_right])
    )
    scores = [("Accuracy", f"{is_right.mean():.4f}")]
    scores.append(("Always the commonest class", f"{n_actual.max() / len(actual):.4f}"))
    if n_unknown := np.count_nonzero(actual < 0):
        scores.append(("Rows of unknown classes", f"{n_unknown:,}, which count as wrong"))
    if len(names) > _MOST_CLASSES:
        scores.append(("Classes shown", f"the {_MOST_CLASSES} commonest of {len(names):,}"))
    classes = [
        [names[c], f"{n_actual[c]:,}", *(_share(n_right[c], n[c]) for n in (n_predicted, n_actual))]
        for c in np.sort(np.argsort(-n_actual, kind="stable")[:_MOST_CLASSES])
    ]
    is_confused = ~is_right & (actual >= 0)
    pairs, counts = np.unique((actual * len(names) + predicted)[is_confused], return_counts=True)
    confusions = [
        [*(names[c] for c in divmod(pairs[p], len(names))), f"{counts[p]:,}"]
        for p in np.argsort(-counts, kind="stable")[:_MOST_CONFUSIONS]
    ]
    html = facts(scores) + table([["class", "rows", "precision", "recall"], *classes], 1)
    heading = ["class", "most often taken for", "rows"]
    return html + (table([heading, *confusions], 2) if confusions else "")


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.3f}" if whole else "-"


def _of_quantity(actual: Array, predicted: Array) -> str:
    unit = unit_of(np.append(actual, predicted))  # so that no square overflows or vanishes
    scaled = actual / unit, predicted / unit
    scores = [
        ("R²", f"{r_squared(actual, predicted):.4f}" if np.ptp(actual) else "undefined"),
        ("Root mean squared error", number(unit * root_mean_squared_error(*scaled))),
        ("Mean absolute error", number(unit * mean_absolute_error(*scaled))),
    ]
    dots = Sample(None, sampled_rows(len(actual), _MOST_DOTS), len(actual))

    def draw(ax: Axes) -> None:
        ax.scatter(dots.of(predicted), dots.of(actual), s=8, color=BLUE, alpha=0.5, linewidths=0)
        ax.axline((predicted.mean(),) * 2, slope=1, color=GREY, linewidth=1)
        label_axes(ax, "predicted", "actual", "" if dots.rows is None else str(dots).capitalize())

    return facts(scores) + picture(draw, 3.0)
