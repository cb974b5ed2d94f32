"""No line tells two rings apart, but a linear model on the leaves of random trees does.

python examples/embedding.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from gpuforest import RandomTreesEmbedding


def main() -> None:
    X, y = make_circles(1000, factor=0.5, noise=0.1, random_state=0)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    embedding = RandomTreesEmbedding(50, random_state=0)
    models = {
        "on the raw features": LogisticRegression(),
        "on the embedding": make_pipeline(embedding, LogisticRegression()),
    }

    figure, panels = plt.subplots(1, 2, figsize=(12, 5.5), layout="constrained")
    for (name, model), axes in zip(models.items(), panels, strict=True):
        score = model.fit(X_train, y_train).score(X_test, y_test)
        title = f"Logistic regression {name}: {score:.1%} held out"
        print(title)
        surface = DecisionBoundaryDisplay.from_estimator(
            model,
            X,
            response_method="predict_proba",
            plot_method="pcolormesh",
            eps=0.2,
            cmap="RdBu",
            vmin=0,
            vmax=1,
            ax=axes,
        ).surface_
        axes.scatter(*X_test.T, c=y_test, cmap="RdBu", edgecolors="white", s=30)
        axes.set(title=title, aspect="equal")
    figure.colorbar(surface, ax=panels, label="probability of the inner ring")
    print(f"The embedding has {len(embedding.get_feature_names_out()):,} columns.")
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()


if __name__ == "__main__":
    main()
