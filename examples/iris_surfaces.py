"""Decision surfaces of a tree and three ensembles, on pairs of the iris features.

python examples/iris_surfaces.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
from matplotlib.colors import ListedColormap
from sklearn.datasets import load_iris
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.preprocessing import scale

from gpuforest import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)

PAIRS = [(0, 1), (0, 2), (2, 3)]
COLOURS = ["#0072b2", "#e69f00", "#009e73"]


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
    for pair, row in zip(PAIRS, grid, strict=True):
        X = scale(iris.data[:, pair])
        names = [iris.feature_names[feature].removesuffix(" (cm)") for feature in pair]
        for (name, model), axes in zip(models.items(), row, strict=True):
            score = model.fit(X, iris.target).score(X, iris.target)
            print(f"{name} on {' and '.join(names)}: {score:.4f} of the training rows right")
            DecisionBoundaryDisplay.from_estimator(
                model,
                X,
                response_method="predict",
                plot_method="pcolormesh",
                grid_resolution=300,
                multiclass_colors=COLOURS,
                alpha=0.3,
                ax=axes,
            )
            points = axes.scatter(*X.T, c=iris.target, cmap=ListedColormap(COLOURS), s=14)
            axes.set(title=f"{name}: {score:.1%}", xlabel=names[0], ylabel=names[1])
    figure.suptitle("Training accuracy on two standardised features")
    figure.legend(
        points.legend_elements()[0], iris.target_names, loc="outside lower center", ncols=3
    )
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()


if __name__ == "__main__":
    main()
