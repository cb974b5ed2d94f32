"""Regression trees of growing depth on a noisy sine: too coarse, about right, and overfitted.

python examples/noisy_sine.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from gpuforest import DecisionTreeRegressor


def main() -> None:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 2 * np.pi, size=200)
    y = np.sin(x) + rng.normal(scale=0.25, size=len(x))
    grid = np.linspace(0, 2 * np.pi, 1000)

    figure, panels = plt.subplots(
        2, 2, figsize=(11, 7), sharex=True, sharey=True, layout="constrained"
    )
    for depth, axes in zip([1, 2, 4, 10], panels.flat, strict=True):
        tree = DecisionTreeRegressor(max_depth=depth).fit(x[:, None], y)
        predicted = tree.predict(grid[:, None])
        error = np.sqrt(np.mean((predicted - np.sin(grid)) ** 2))
        title = f"Depth {depth}: {tree.get_n_leaves()} leaves, RMSE {error:.2f} against the sine"
        print(title)
        axes.scatter(x, y, s=10, color="0.65", label="training rows")
        axes.plot(grid, np.sin(grid), color="black", linestyle="--", linewidth=1, label="sine")
        axes.plot(grid, predicted, color="#0072b2", label="tree")
        axes.set(title=title, xlabel="x", ylabel="y")
        axes.label_outer()
    panels[0, 0].legend()
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()


if __name__ == "__main__":
    main()
