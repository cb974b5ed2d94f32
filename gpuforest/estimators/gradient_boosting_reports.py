"""What gradient boosting tells of its stages: in attributes, to a monitor, and in print."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.engine.gradient_boosting import Booster, Examples, Stage


def score_attributes(numbers: Array) -> dict[str, Any]:
    """From the numbers of each `Stage`, as (n_stages, 5)."""
    _, train, out_of_bag, gain, _ = numbers.T.copy()
    scores = {"n_estimators_": len(train), "train_score_": train}
    if np.isnan(out_of_bag).all():
        return scores
    # A warm start may mix stages that have out-of-bag rows with stages that have none.
    out_of_bag, gain = np.where(np.isnan(out_of_bag), 0.0, [out_of_bag, gain])
    return scores | {
        "oob_scores_": out_of_bag,
        "oob_score_": out_of_bag[-1],
        "oob_improvement_": gain,
    }


def monitored_rows(booster: Booster, train: Examples) -> dict[str, Any]:
    to_host = booster.train.rows.backend.to_host
    return {
        "X": train.X,
        "y": train.y,
        "sample_weight": np.ones(len(train.y)) if train.weights is None else train.weights,
        "sample_mask": to_host(booster.drawn.counts)[0] > 0,
        "raw_predictions": to_host(booster.train.raw).T.copy(),
    }


def stage_printer(
    verbose: int, stages: range, has_out_of_bag: bool
) -> Callable[[int, Stage], None]:
    began = time.perf_counter()

    def print_row(first: object, loss: str, gain: str, remaining: str) -> None:
        print(f"{first:>10} {loss:>16} {f'{gain:>16} ' * has_out_of_bag}{remaining:>16} ")

    def report(number: int, stage: Stage) -> None:
        n_done = number + 1 - stages.start
        # Stages 1, 2, ... 10, 20, ... 100, 200, ...
        if verbose > 1 or (verbose and n_done % 10 ** (len(str(n_done)) - 1) == 0):
            seconds = (time.perf_counter() - began) * (len(stages) / n_done - 1)
            losses = f"{stage.train_loss:.4f}", f"{stage.out_of_bag_gain:.4f}"
            print_row(number + 1, *losses, f"{seconds:.2f}s")

    if verbose:
        print_row("Iter", "Train Loss", "OOB Improve", "Remaining Time")
    return report
