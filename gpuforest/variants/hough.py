"""Hough forests (Gall and Lempitsky, 2009): an object detector."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gpuforest.backends.protocol import Backend
from gpuforest.core import criteria
from gpuforest.core.codes import DEFAULT_BINS
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.records import Rules
from gpuforest.engine import devices, hough
from gpuforest.engine.computed import grow_computed
from gpuforest.engine.edit import with_leaves
from gpuforest.engine.grow import Plan
from gpuforest.engine.predict import mean_prediction
from gpuforest.engine.sampling import AllRows
from gpuforest.engine.target import class_target
from gpuforest.estimators.base import backend_for_walk, explaining_memory, progress_bar
from gpuforest.estimators.parameters import (
    NONE,
    Parameter,
    Values,
    check_parameters,
    documented,
    integers,
    numbers,
)
from gpuforest.estimators.rules import seed_of
from gpuforest.estimators.training import check_tree_size
from gpuforest.tables.columns import column_names
from gpuforest.variants import images as pictures
from gpuforest.variants.hough_splits import pair_splitter
from gpuforest.variants.images import Detections, read_image, read_numbers, read_points

_LENGTH, _COUNT = integers(1, 2**30), integers(1, 2**30)
_PAIR = Values(
    ("a pair of them",),
    lambda x: isinstance(x, tuple | list) and len(x) == 2 and all(map(_LENGTH.accepts, x)),
)


class _FittedAttributes:
    # Declared outside the dataclass, which would take them for parameters.
    _trees: Forest
    _ballots: hough.Ballots
    _names: tuple[str, ...]  # of a table's columns, if it had any
    patch_shape_: tuple[int, ...]
    device_: str


@documented
@dataclass(eq=False, repr=False)
class HoughForest(_FittedAttributes, BaseEstimator):
    """Finds objects in images: every patch votes for where the centre of its object would be.

    This is Gall and Lempitsky (2009), "Class-Specific Hough Forests for Object Detection". The
    choice of training patches and of peaks is ours. A node compares two pixels of one channel, and
    parts either object from background or the offsets to the centre. Images are (height, width) or
    (height, width, channels), and are used as they are: stack gradients or other filters yourself.
    Points are (row, column). Results are NumPy arrays.

    A fit sets `patch_shape_` and `device_`.

    >>> def scene(row, column):
    ...     image = np.zeros((40, 40))
    ...     image[row - 6 : row + 6, column - 5] = image[row + 5, column - 5 : column + 4] = 1
    ...     return image
    >>> model = HoughForest(4, patch_size=8, object_size=14, n_tests=50, random_state=0)
    >>> model = model.fit([scene(20, 20)] * 8, [[(20, 20)]] * 8)
    >>> model.detect(scene(12, 25)).centres.tolist()
    [[12, 25]]
    """

    n_estimators: int = 10
    patch_size: int = field(default=16, kw_only=True)
    object_size: Any = field(default=None, kw_only=True)
    n_patches: int = field(default=50, kw_only=True)
    n_tests: int = field(default=2000, kw_only=True)
    n_thresholds: int = field(default=10, kw_only=True)
    max_depth: int = field(default=15, kw_only=True)
    min_samples_split: int = field(default=21, kw_only=True)
    random_state: int | np.random.RandomState | None = field(default=None, kw_only=True)
    device: str = field(default="auto", kw_only=True)
    backend: str = field(default="auto", kw_only=True)
    n_jobs: int | None = field(default=None, kw_only=True)
    verbose: int = field(default=0, kw_only=True)

    _own_parameters: ClassVar[dict[str, Parameter]] = {
        "patch_size": Parameter(integers(2, 1024), "The side of the patches that `fit` cuts."),
        "object_size": Parameter(
            _LENGTH | _PAIR | NONE,
            "The height and width of the box around a centre in which patches are the object's. "
            "None is for cropped examples: all of an image that has a centre is object.",
        ),
        "n_patches": Parameter(
            _COUNT,
            "For each object, how many patches `fit` draws on objects and as many on the image's "
            "background. An image without objects gives that many.",
        ),
        "n_tests": Parameter(
            _COUNT,
            "How many random pairs of pixels a node chooses from; all, if there are no more.",
        ),
        "n_thresholds": Parameter(integers(1, 4096), "The random thresholds tried for each pair."),
        "max_depth": Parameter(_COUNT, "The most splits between a root and a leaf."),
        "min_samples_split": Parameter(integers(2, 2**30), "The fewest patches in a split node."),
    }

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trees")

    def fit(self, images: Iterable[Any], centres: Iterable[Any]) -> Self:
        """Learn from images of any sizes, each with the (n, 2) centres of all its objects.

        An image without objects has an empty list. If this fails, the model stays as it was.
        """
        check_parameters(self)
        seed, images, centres = seed_of(self.random_state), list(images), list(centres)
        reach = np.divide(np.inf if self.object_size is None else self.object_size, 2)
        sizes = int(self.patch_size), reach, int(self.n_patches)
        return self._fit(*pictures.cut_patches(images, centres, *sizes, seed), seed, ())

    def fit_patches(self, X: Any, y: Any, offsets: Any) -> Self:
        """Learn from patches that are cut already, or from a plain table.

        X is (n, height, width) or (n, height, width, channels); or (n, columns), where a test
        compares any two columns. y is 1 for object and 0 for background. `offsets` is (n, 2): the
        patch's centre, at (height // 2, width // 2), less the object's. Background's are not read.
        """
        check_parameters(self)
        names = _names_of(X)
        X, y, offsets = _read_patches(X), read_numbers(y, "y"), read_numbers(offsets, "offsets")
        if y.shape != (len(X),) or offsets.shape != (len(X), 2):
            raise ValueError(
                f"{len(X)} patches need y of shape ({len(X)},) and offsets of shape ({len(X)}, 2), "
                f"but these have {y.shape} and {offsets.shape}."
            )
        if (is_odd := (y != 0) & (y != 1)).any():
            raise ValueError(f"y must be 1 for object or 0 for background. Got {y[is_odd][0]}.")
        if np.prod(X.shape[1:3]) < 2:
            raise ValueError(f"A test compares two pixels or columns, but X is {X.shape}.")
        offsets = read_points(np.where(y[:, None] == 1, offsets, 0), "offsets")
        return self._fit(X, y == 1, offsets, seed_of(self.random_state), names)

    def _fit(
        self, patches: Array, is_object: Array, offsets: Array, seed: int, names: tuple[str, ...]
    ) -> Self:
        if not is_object.any():
            raise ValueError(
                "No patch lies on an object. Pass some centres, or a larger object_size if they "
                "all lie near the edge."
            )
        X, shape, trees = patches.reshape(len(patches), -1), patches.shape[1:], self.n_estimators
        check_tree_size(len(X), None)
        rules = Rules(
            criteria.ENTROPY,
            max_features=1,
            max_bins=DEFAULT_BINS,
            max_depth=int(self.max_depth),
            min_rows_split=int(self.min_samples_split),
            n_split_candidates=int(self.n_thresholds),
        )
        plan = Plan(class_target(is_object, 2), rules, AllRows(len(X)), seed)
        aims = is_object, offsets * is_object[:, None]
        splitter = pair_splitter(patches, int(self.n_tests), rules.max_depth, *aims)
        backend = devices.fit_backend(self.device, self.backend, self.n_jobs, X, trees)
        with (
            progress_bar(trees, self.verbose) as on_progress,
            explaining_memory(backend, X, "fitting"),
        ):
            with backend.scratch():
                forest = grow_computed(backend, X, plan, splitter, None, range(trees), on_progress)
            ballots = hough.collect_ballots(backend, forest, X[is_object], offsets[is_object])
        # So that a leaf's share does not depend on how many patches of each kind were drawn.
        leaves, totals = forest.on_host().leaves, np.bincount(is_object).astype(np.float64)
        forest = with_leaves(forest, 2, weight=leaves.weight / totals[leaves.label])
        fitted = {"_trees": forest, "_ballots": ballots, "_names": names, "patch_shape_": shape}
        self.__dict__ = vars(self) | fitted | {"device_": backend.device_name}
        return self

    def predict_proba(self, X: Any) -> Array:
        """For patches as in `fit_patches`, the (n, 2) chances of background and of object."""
        X = self._rows(X)
        return mean_prediction(self._walker(X), self._trees, X)

    def vote_map(self, image: Any, smooth: bool = True) -> Array:
        """The (height, width) votes for a centre at each pixel, from every patch in the image.

        A patch has votes worth its chance of being object. `smooth` applies a 3 x 3 Gaussian.
        """
        image = self._image(image)
        backend = self._walker(image.reshape(-1, image.shape[2]))
        votes = hough.votes_of_image(backend, self._trees, self._ballots, image, self.patch_shape_)
        return pictures.smoothed(votes) if smooth else votes

    def vote_map_of_patches(
        self, X: Any, positions: Any, shape: tuple[int, int], smooth: bool = True
    ) -> Array:
        """Like `vote_map`, from only these patches, centred at (n, 2) positions in that shape.

        `smooth` applies the same Gaussian.
        """
        X, positions = self._rows(X), read_points(positions, "positions")
        _check("shape", shape, Values(("a (height, width)",), _PAIR.accepts))
        if len(positions) != len(X):
            raise ValueError(f"X has {len(X)} patches, but there are {len(positions)} positions.")
        pictures.check_inside(positions, shape, "positions")
        model, shape = (self._trees, self._ballots), (int(shape[0]), int(shape[1]))
        votes = hough.votes_of_patches(self._walker(X), *model, X, positions, shape)
        return pictures.smoothed(votes) if smooth else votes

    def detect(
        self,
        image: Any,
        *,
        min_confidence: float | None = None,
        min_distance: int | None = None,
        scales: Sequence[float] = (1.0,),
    ) -> Detections:
        """The peaks of the vote map: their `centres`, `confidences` and `scales`, highest first.

        A peak tops all within `min_distance` rows and columns, by default half a patch. The default
        `min_confidence` is half the highest peak, so set one if an image may hold no object. For
        each of `scales` the image is resized, to find objects of that many times the trained size.
        """
        image = self._image(image)
        _check("min_confidence", min_confidence, numbers("[0, inf)") | NONE)
        _check("min_distance", min_distance, integers(0) | NONE)
        sizes = read_numbers(scales, "scales").astype(np.float64).ravel()
        if not (len(sizes) and np.all((sizes >= 1 / 64) & (sizes < np.inf))):
            raise ValueError(f"scales must be one or more numbers from 1/64 up. Got {scales!r}.")
        best, scale = np.zeros((2, *image.shape[:2]))
        for size in sizes:
            shape = tuple(max(1, round(n / size)) for n in best.shape)
            votes = pictures.resized(self.vote_map(pictures.resized(image, shape)), best.shape)
            scale[votes > best], best = size, np.maximum(best, votes)
        least = best.max() / 2 if min_confidence is None else min_confidence
        distance = max(self.patch_shape_[:2]) // 2 if min_distance is None else int(min_distance)
        centres = pictures.peaks(best, distance, least)
        return Detections(centres, best[tuple(centres.T)], scale[tuple(centres.T)])

    def _walker(self, X: Array) -> Backend:
        return backend_for_walk(self, X, self._trees)

    def _rows(self, X: Any) -> Array:
        check_is_fitted(self)
        names, X = _names_of(X), _read_patches(X)
        for given, known in zip(names, self._names, strict=False):
            if given != known:
                raise ValueError(f"X has the column {given!r} where the fit had {known!r}.")
        if X.shape[1:] != self.patch_shape_:
            raise ValueError(
                f"The patches of the fit had the shape {self.patch_shape_}, but those of X have "
                f"{X.shape[1:]}."
            )
        return X.reshape(len(X), -1)

    def _image(self, image: Any) -> Array:
        check_is_fitted(self)
        if len(self.patch_shape_) == 1:
            raise ValueError(
                "This model learned from a plain table, so it cannot cut patches from an image. "
                "Use vote_map_of_patches, or fit on patches of shape (n, height, width, channels)."
            )
        image = read_image(image, "image")
        if image.shape[2] != self.patch_shape_[2]:
            raise ValueError(
                f"The image has {image.shape[2]} channels, but those of the fit had "
                f"{self.patch_shape_[2]}. Channels go last."
            )
        return image


def _names_of(X: Any) -> tuple[str, ...]:
    names = column_names(X)
    return () if names is None else tuple(names)


def _read_patches(X: Any) -> Array:
    X = read_numbers(X, "X")
    if X.ndim not in (2, 3, 4) or not X.size:
        raise ValueError(
            "X must have the shape (n, height, width), (n, height, width, channels) or "
            f"(n, columns), but has {X.shape}."
        )
    return X[..., None] if X.ndim == 3 else X


def _check(name: str, value: Any, values: Values) -> None:
    if not values.accepts(value):
        raise ValueError(f"{name} must be {values}. Got {value!r}.")
