"""Decision surfaces of a tree and three ensembles, on pairs of the iris features.

python examples/iris_surfaces.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

from gpuforest import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
    plot,
)

PAIRS = [(0, 1), (0, 2), (2, 3)]


def main() -> None:
    iris = load_iris()
    models = {
        "Decision tree": DecisionTreeClassifier(random_state=0),
        "Random forest": RandomForestClassifier(30, random_state=0),
        "Extra Trees": ExtraTreesClassifier(30, random_state=0),
        "AdaBoost": AdaBoostClassifier(
            DecisionTreeClassifier(max_depth=3), n_estimators=30, random_state=0
        ),
    }
    figure, grid = plt.subplots(len(PAIRS), len(models), figsize=(13, 9.5), layout="constrained")
    y = iris.target_names[iris.target]
    for pair, row in zip(PAIRS, grid, strict=True):
        X, names = iris.data[:, pair], [iris.feature_names[feature] for feature in pair]
        for (name, model), axes in zip(models.items(), row, strict=True):
            score = model.fit(X, y).score(X, y)
            print(f"{name} on {' and '.join(names)}: {score:.4f} of the training rows right")
            plot.decision_surface(model, X, y, resolution=300, ax=axes)
            axes.set(title=f"{name}: {score:.1%}", xlabel=names[0], ylabel=names[1])
            axes.get_legend().set_visible(axes is grid[0, -1])
    figure.suptitle("Training accuracy on two features")
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()


if __name__ == "__main__":
    main()
