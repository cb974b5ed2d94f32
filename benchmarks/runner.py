"""Fits, predicts and times one library, inside that library's own process."""

import ctypes
import gc
import sys
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

from benchmarks.cases import MODELS, Case
from benchmarks.datasets import is_classification, load_dataset, prediction_error
from benchmarks.libraries import LIBRARIES, Job
from gpuforest.cli.timing import WARM_UP_ROWS, WARM_UP_TREES, time_model


class Runner:
    def __init__(self, library: str, device: str) -> None:
        self.library = LIBRARIES[library]
        self.device = self.library.only_device or device
        import_module(self.library.module)
        self.cupy = import_module("cupy") if self.device == "cuda" else None
        self.unload()

    def load(self, case: Case, folder: Path, n_trees: int, n_threads: int) -> dict[str, Any]:
        """Loads the data and runs a small fit, which compiles what the library compiles."""
        data = load_dataset(folder)
        train = slice(data.n_train)
        y, weights = data.y[train], None if data.weights is None else data.weights[train]
        self.classes = None
        if is_classification(y):
            self.classes, y = np.unique(y, return_inverse=True)
        job = Job(
            data.X[train], y, weights, case.model, case.parameters, n_trees, n_threads, self.device
        )
        rows = data.X[data.first_predicted_row(case.model) :]
        self.rows = self.cupy.asarray(rows) if self.cupy and not issparse(rows) else rows
        self.job, self.y_test = job, data.y[data.n_train :]

        few = slice(WARM_UP_ROWS)
        weights = None if weights is None else weights[few]
        small = replace(job, X=job.X[few], y=y[few], weights=weights, n_trees=WARM_UP_TREES)
        time_model(lambda: self.library.fit(small), self.rows[few], self._synchronize)
        self._return_free_memory()
        return {
            "device": self.device,
            "n_rows": data.n_train,
            "n_features": data.X.shape[1],
            "n_predicted_rows": rows.shape[0],
            "n_classes": 0 if self.classes is None else len(self.classes),
        }

    def run(self) -> tuple[float, float]:
        """Seconds from host arrays to a model ready to predict, and seconds to predict."""
        self.output = None
        timing = time_model(lambda: self.library.fit(self.job), self.rows, self._synchronize)
        self.output = timing.output
        return timing.fit_seconds, timing.predict_seconds

    def score(self) -> float | None:
        """The test error of the last run. The test rows are the last of those predicted."""
        if MODELS[self.job.model].unsupervised_method:
            return None
        output = self.output[-len(self.y_test) :]
        output = self.cupy.asnumpy(output) if self.cupy else output
        if self.classes is None:
            return prediction_error(self.y_test, output.reshape(self.y_test.shape))
        # XGBoost gives only the second of two probabilities.
        winners = output.argmax(axis=1) if output.ndim == 2 else (output > 0.5).astype(np.int64)
        return prediction_error(self.y_test, self.classes[winners])

    def unload(self) -> None:
        self.job = self.rows = self.y_test = self.output = None
        self._return_free_memory()

    def _synchronize(self) -> None:
        if self.cupy:
            self.cupy.cuda.runtime.deviceSynchronize()

    def _return_free_memory(self) -> None:
        """Memory that an allocator kept would be reused unseen, and lower the next peak."""
        gc.collect()
        self._synchronize()
        if self.cupy:
            self.cupy.get_default_memory_pool().free_all_blocks()
            self.cupy.get_default_pinned_memory_pool().free_all_blocks()
        if sys.platform == "linux":
            with suppress(AttributeError):  # only glibc has it
                ctypes.CDLL(None).malloc_trim(0)
