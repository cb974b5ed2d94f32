"""The process that `startup` times. Prints the seconds to import, to fit and to predict."""

import json
import sys
from time import perf_counter

import numpy as np
import sklearn.ensemble  # noqa: F401 (its import is the baseline)


def main(estimator: str, n_rows: str, parameters: str) -> None:
    X = np.random.default_rng(0).standard_normal((int(n_rows), 10), dtype=np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2]
    if estimator.endswith("Classifier"):
        y = (y > 0).astype(np.int64)

    marks = [perf_counter()]
    import gpuforest

    estimator_class = getattr(gpuforest, estimator)  # which imports it
    marks.append(perf_counter())
    model = estimator_class(random_state=0, **json.loads(parameters)).fit(X, y)
    marks.append(perf_counter())
    model.predict(X)
    marks.append(perf_counter())
    print(json.dumps(np.diff(marks).tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
