"""`report`: one HTML file that explains a model."""

import os
from pathlib import Path
from typing import Any

from gpuforest.inspection.description import ANOMALIES, CLASSIFICATION, REGRESSION, describe
from gpuforest.inspection.wording import printable
from gpuforest.io.atomic import replacing
from gpuforest.plot import markup, quality, sections
from gpuforest.plot.subject import LeftOutError, subject_of

_FOOTER = (
    "Made by gpuforest. Beside summaries, this page holds the names of columns and classes, the "
    "top splits of one tree, and pictures with a dot for each of some rows. It lists no rows."
)


def report(
    model: Any,
    X: Any = None,
    y: Any = None,
    path: str | os.PathLike[str] | None = None,
    *,
    title: str | None = None,
) -> str:
    """A page about a fitted model that loads nothing else. It is also written to `path`, if given.

    With the training data it has out-of-bag measures, and with other rows their scores. Sections
    that do not apply are listed with the reason. On large data or forests, a section uses a sample
    of the rows or the first trees, and says so. The `title` is by default the model's class.
    """
    description = describe(model)
    subject = subject_of(model, description, X, y)
    writers = {"Model": sections.summary}
    if description.task in (CLASSIFICATION, REGRESSION):
        writers["Quality"] = quality.predictions
    elif description.task == ANOMALIES:
        writers["Anomaly scores"] = quality.anomaly_scores
    writers |= {
        "Features": sections.features,
        "Permutation importance": sections.permutation_importance,
        "Out-of-bag error": sections.out_of_bag_error,
        "Training loss": sections.training_loss,
        "SHAP values": sections.shap_values,
        "Proximities": sections.proximities,
        "First tree": sections.first_tree,
    }
    if not hasattr(model, "train_score_"):
        del writers["Training loss"]
    parts, reasons = [], []
    for name, write in writers.items():
        try:
            parts.append(markup.section(name, write(subject), write is sections.first_tree))
        except LeftOutError as error:
            reasons.append((name, printable(error)))
    if reasons:
        parts.append(markup.section("Left out", markup.facts(reasons), is_wide=True))
    html = markup.page(printable(description.estimator if title is None else title), parts, _FOOTER)
    if path is not None:
        with replacing(Path(path)) as file:
            file.write(html.encode())
    return html
