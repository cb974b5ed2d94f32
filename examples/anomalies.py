"""An isolation forest finds scattered anomalies around two clusters, without any labels.

python examples/anomalies.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import roc_auc_score

from gpuforest import IsolationForest


def main() -> None:
    rng = np.random.default_rng(0)
    clusters = [rng.normal(centre, 0.5, size=(475, 2)) for centre in ([-2, -1.5], [2, 2])]
    X = np.concatenate([*clusters, rng.uniform(-5, 5, size=(50, 2))])
    is_anomaly = np.arange(len(X)) >= 950

    forest = IsolationForest(contamination=0.05, random_state=0).fit(X)
    is_flagged = forest.predict(X) == -1
    auc = roc_auc_score(is_anomaly, -forest.score_samples(X))
    title = f"{np.sum(is_flagged & is_anomaly)} of 50 anomalies flagged, AUC {auc:.3f}"
    print(title)

    grid = np.meshgrid(*[np.linspace(-5.5, 5.5, 250)] * 2)
    scores = -forest.score_samples(np.dstack(grid).reshape(-1, 2)).reshape(grid[0].shape)
    figure, axes = plt.subplots(figsize=(8, 7), layout="constrained")
    figure.colorbar(
        axes.contourf(*grid, scores, 12, cmap="Blues", alpha=0.6), label="anomaly score"
    )
    axes.contour(*grid, scores, [-forest.offset_], colors="black", linewidths=1)
    axes.scatter(*X[~is_anomaly].T, s=6, color="0.35", label="usual")
    axes.scatter(*X[is_anomaly].T, s=20, color="#d55e00", label="anomaly")
    axes.scatter(*X[is_flagged].T, s=80, facecolors="none", edgecolors="black", label="flagged")
    axes.set(title=title, aspect="equal")
    figure.legend(loc="outside lower center", ncols=3)
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()


if __name__ == "__main__":
    main()
