"""A Hough forest finds hooks among other shapes, also where one is partly hidden.

python examples/hough.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage

from gpuforest.variants import HoughForest

ROW, COLUMN = np.mgrid[-12:13, -12:13]
RING = np.abs(np.hypot(ROW, COLUMN) - 9) < 2
CROSS = (np.abs(ROW) < 2) | (np.abs(COLUMN) < 2)
HOOK = (np.abs(COLUMN - 6) < 2) & (ROW < 5) | (ROW < -8) & (np.abs(COLUMN - 4) < 8)
HOOK |= (np.abs(np.hypot(ROW - 4, COLUMN + 1) - 7) < 1.8) & (ROW > 2)


def scene(rng: np.random.Generator, n_down: int, n_across: int, n_hooks: int) -> tuple:
    """A noisy image with a shape near each point of a grid, and the centres of its hooks."""
    image = np.zeros((36 * n_down + 8, 36 * n_across + 8))
    grid = 22 + 36 * np.argwhere(np.ones((n_down, n_across)))
    centres = rng.permutation(grid) + rng.integers(-4, 5, grid.shape)
    for index, (row, column) in enumerate(centres):
        shape = HOOK if index < n_hooks else [RING, CROSS, HOOK.T][index % 3]
        image[row + ROW, column + COLUMN] += shape * rng.uniform(0.8, 1.2)
    return ndimage.gaussian_filter(image, 0.7) + rng.normal(0, 0.1, image.shape), centres[:n_hooks]


def main() -> None:
    rng = np.random.default_rng(0)
    images, centres = zip(*(scene(rng, 2, 2, n_hooks=1) for _ in range(30)), strict=True)
    forest = HoughForest(object_size=24, n_tests=200, random_state=0).fit(images, centres)

    image, truth = scene(rng, 3, 4, n_hooks=4)
    row, column = truth[0]
    image[row - 13 : row - 5, column - 13 : column + 13] = rng.normal(0.3, 0.1, (8, 26))
    found = forest.detect(image, min_confidence=0.25 * forest.vote_map(image).max())
    distances = np.linalg.norm(found.centres[:, None] - truth, axis=2).min(axis=0)
    title = f"{np.sum(distances <= 2)} of 4 hooks found, in {len(found.centres)} detections"
    print(title)

    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.6), layout="constrained")
    left.imshow(image, cmap="gray")
    left.set(title=title)
    for (row, column), confidence in zip(found.centres, found.confidences, strict=True):
        left.add_patch(plt.Rectangle((column - 14, row - 14), 28, 28, fill=False, color="#e69f00"))
        left.text(column - 14, row - 15, f"{confidence:.1f}", color="#e69f00")
    votes = right.imshow(forest.vote_map(image), cmap="magma", norm="asinh")
    right.set(title="Votes for a hook's centre")
    figure.colorbar(votes)
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1])
    else:
        plt.show()


if __name__ == "__main__":
    main()
