"""`gpuforest fit`."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow.compute as pc

from gpuforest.cli.estimators import Family, build, check_names, find_family
from gpuforest.cli.info import check_device
from gpuforest.cli.messages import listed, quoted, say, say_table
from gpuforest.cli.model import Notes, save_model
from gpuforest.cli.output import check_output
from gpuforest.cli.reading import Reading
from gpuforest.cli.small_jobs import sparing_kernels_in_fit
from gpuforest.cli.target import CLASSIFICATION
from gpuforest.cli.training import Roles, Training, read_training
from gpuforest.inspection.description import kind_name
from gpuforest.inspection.wording import counted
from gpuforest.tables.schema import Column, schema_of

_TOP_FEATURES = 10


def fit(
    data: Path, out: Path, reading: Reading, roles: Roles, name: str, parameters: Mapping[str, Any]
) -> None:
    check_output(out, [data])
    check_device(parameters.get("device", "auto"))
    family = find_family(name)
    check_names(list(family.values()), parameters)
    training = read_training(data, reading, _settle_task(roles, family, name))
    say(f"Read {counted(len(training.X), 'row')} from {data}.")
    if training.task:
        say_task(training, roles, family)

    model = build(
        family[training.task], parameters, {"random_state": 0, "verbose": sys.stderr.isatty()}
    )
    settings = model.get_params(deep=False)
    if "oob_score" in settings and "oob_score" not in parameters:
        model.set_params(
            oob_score=bool(settings.get("bootstrap")) and not settings.get("warm_start")
        )
    weights = {} if training.weights is None else {"sample_weight": training.weights}
    start = perf_counter()
    # Boosting prints its progress.
    with redirect_stdout(sys.stderr), sparing_kernels_in_fit(model, training.X, training.y):
        model.fit(training.X, training.y, **weights)
    seconds = perf_counter() - start
    if "verbose" in settings and "verbose" not in parameters:
        model.set_params(verbose=0)  # the file is the same with and without a terminal

    notes = Notes(roles.target, training.file_columns, reading.spelling, training.date_orders)
    save_model(model, out, notes)
    say_columns(model, training)
    say(f"Fitted {type(model).__name__} on {getattr(model, 'device_', 'cpu')} in {seconds:.2f} s.")
    say_scores(model, training)
    say(f"Saved {out}.")


def _settle_task(roles: Roles, family: Family, name: str) -> Roles:
    if None in family:
        if roles.target or roles.task:
            raise ValueError(f"{name} takes no target. To leave a column out, pass --drop.")
        return roles
    if not roles.target:
        raise ValueError("Name the column to predict with --target.")
    if roles.task and roles.task not in family:
        raise ValueError(f"{name} does {next(iter(family))}, but --task is {roles.task}.")
    return roles._replace(task=next(iter(family))) if len(family) == 1 else roles


def say_task(training: Training, roles: Roles, family: Family) -> None:
    task = f"Task: {training.task} of {quoted(roles.target)}"
    if roles.task or len(family) == 1:
        say(f"{task}, as asked.")
    else:
        say(f"{task}, because {training.reason}. --task overrides that.")


def say_columns(model: Any, training: Training) -> None:
    features = {column.name: column for column in schema_of(model).columns}
    rows = []
    for name in training.file_columns:
        remark = training.remarks[name]
        if name in features:
            n_missing = pc.sum(training.X[name].is_null(nan_is_null=True)).as_py()
            parts = _describe(features[name]), remark, n_missing and f"{n_missing:,} missing"
            remark = "; ".join(filter(None, parts))
        elif remark == "target" and training.task == CLASSIFICATION:
            classes = model.classes_.tolist()
            remark += f", {len(classes):,} classes: {listed(classes, 5)}"
        rows.append((name, remark))
    say("Columns:")
    say_table(rows, n_left=2)


def _describe(column: Column) -> str:
    examples = f" such as {listed(column.levels[:2])}" if column.levels else ""
    return kind_name(column) + examples


def say_scores(model: Any, training: Training) -> None:
    if model.get_params(deep=False).get("oob_score"):
        metric = "accuracy" if training.task == CLASSIFICATION else "R2"
        say(f"OOB {metric}: {model.oob_score_:.4f}")
        if hasattr(model, "oob_cost_"):
            say(f"OOB cost per row: {model.oob_cost_:.4g}")
    elif training.task:
        say("No OOB score: that takes bootstrap=True. Use `gpuforest evaluate` on held-out rows.")
    importances = getattr(model, "feature_importances_", None)
    if importances is not None and training.task:
        top = np.argsort(-importances, kind="stable")[:_TOP_FEATURES]
        say("Top features, by decrease in impurity:")
        say_table((training.X.column_names[f], f"{importances[f]:.4f}") for f in top)
