"""From users' images to training patches, and from vote maps to detections. All is on the host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.sparse import issparse

from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.tables.arrays import as_host_array
from gpuforest.tables.matrix import as_floats

_FARTHEST = 2**30  # of a position or an offset


class Detections(NamedTuple):
    """The objects found in an image, the most confident first."""

    centres: Array  # (n, 2) int64; row and column
    confidences: Array  # (n,) float64; the height of the smoothed vote map
    scales: Array  # (n,) float64; the object's size over that in training


def read_numbers(data: Any, name: str) -> Array:
    if issparse(data):
        raise TypeError(f"HoughForest does not take sparse input. Pass {name}.toarray().")
    array = as_host_array(data, name)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but has the type {array.dtype}.")
    return as_floats(array)


def read_image(data: Any, name: str) -> Array:
    """As floats of the shape (height, width, n_channels)."""
    image = read_numbers(data, name)
    if image.ndim not in (2, 3) or not image.size:
        raise ValueError(
            f"{name} must have the shape (height, width) or (height, width, channels), but has "
            f"{image.shape}."
        )
    return np.atleast_3d(image)


def read_points(data: Any, name: str) -> Array:
    """As (n, 2) int64, rounded to pixels. One point may stand alone, and None is no point."""
    points = read_numbers([] if data is None else data, name).astype(np.float64)
    if points.size and (points.ndim not in (1, 2) or points.shape[-1] != 2):
        raise ValueError(f"{name} must be (row, column) pairs, but has the shape {points.shape}.")
    if not (is_usable := np.abs(points) <= _FARTHEST).all():
        raise ValueError(f"{name} must be finite pixel numbers, but has {points[~is_usable][0]}.")
    return np.floor(points + 0.5).astype(np.int64).reshape(-1, 2)


def check_inside(points: Array, shape: tuple[int, ...], name: str) -> None:
    if (is_outside := ((points < 0) | (points >= shape[:2])).any(axis=1)).any():
        raise ValueError(
            f"{name} has {tuple(points[is_outside][0].tolist())}, outside an image of {shape[0]} "
            f"rows and {shape[1]} columns. A point is (row, column)."
        )


def cut_patches(
    images: Sequence[Any], centres: Sequence[Any], size: int, reach: Any, n_each: int, seed: int
) -> tuple[Array, Array, Array]:
    """(n, size, size, n_channels) patches, which of them lie on an object, and their offsets.

    `reach` is how far an object extends from its centre, in rows and columns.
    """
    if len(images) != len(centres) or not len(images):
        raise ValueError(
            f"fit needs some images and a list of centres for each, but got {len(images)} images "
            f"and {len(centres)} lists. An image without objects has an empty list."
        )
    parts: list[tuple[Array, Array, Array]] = []
    image_keys = keys.derive(keys.tree_keys(seed, -1, 0), np.arange(len(images)))
    for index, (given, points) in enumerate(zip(images, centres, strict=True)):
        image = read_image(given, name := f"images[{index}]")
        points = read_points(points, f"centres[{index}]")
        check_inside(points, image.shape, f"centres[{index}]")
        if min(image.shape[:2]) < size:
            raise ValueError(f"{name} of shape {image.shape[:2]} is below patch_size={size}.")
        if parts and image.shape[2] != (n_channels := parts[0][0].shape[3]):
            raise ValueError(f"{name} has {image.shape[2]} channels, but the first {n_channels}.")
        windows = sliding_window_view(image, (size, size), axis=(0, 1))
        owner = _owners(windows.shape[:2], points - size // 2, reach)
        n_taken = n_each * max(1, len(points))
        taken = _drawn(owner.ravel() >= 0, n_taken, image_keys[index : index + 1])
        row, column = np.divmod(taken, owner.shape[1])
        own = owner[row, column]
        offsets = np.c_[row, column] + size // 2 - np.r_[points, [[0, 0]]][own]
        parts.append((windows[row, column].transpose(0, 2, 3, 1), own >= 0, offsets))
    patches, is_object, offsets = map(np.concatenate, zip(*parts, strict=True))
    return patches, is_object, offsets


def _owners(shape: tuple[int, ...], points: Array, reach: Any) -> Array:
    """The nearest of the points within reach of each cell, or -1."""
    owner, nearest = np.full(shape, -1), np.full(shape, np.inf)
    for index, point in enumerate(points):
        low = np.ceil(np.clip(point - reach, 0, shape)).astype(int)
        high = np.floor(np.clip(point + reach + 1, 0, shape)).astype(int)
        box = tuple(map(slice, low, high))
        rows, columns = np.ogrid[box]
        distance = (rows - point[0]) ** 2 + (columns - point[1]) ** 2
        owner[box][distance < nearest[box]] = index
        nearest[box] = np.minimum(distance, nearest[box])
    return owner


def _drawn(is_object: Array, n_each: int, key: Array) -> Array:
    """Up to so many places of each kind, without repeats."""
    ranks, taken = keys.derive(key, np.arange(len(is_object))), []
    for places in np.flatnonzero(is_object), np.flatnonzero(~is_object):
        is_many = len(places) > n_each
        taken.append(places[np.argpartition(ranks[places], n_each)[:n_each]] if is_many else places)
    return np.sort(np.concatenate(taken))


def resized(image: Array, shape: tuple[int, ...]) -> Array:
    """Bilinearly along the first two axes, with the outer edges of the pixels kept in place."""
    if image.shape[:2] == shape:
        return image
    zoom = [*np.divide(shape, image.shape[:2]), 1][: image.ndim]
    return ndimage.zoom(image, zoom, order=1, mode="nearest", grid_mode=True)


def smoothed(votes: Array) -> Array:
    """By the 3 x 3 Gaussian."""
    return ndimage.correlate(votes, np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="constant")


def peaks(votes: Array, distance: int, least: float) -> Array:
    """The (n, 2) places, highest first, that top all within `distance` rows and columns."""
    places = np.flatnonzero((votes >= least) & (votes > 0))
    order = places[np.argsort(-votes.ravel()[places], stable=True)]
    rank = np.full(votes.shape, votes.size)  # which breaks ties, so a plateau has one peak
    rank.ravel()[order] = np.arange(len(order))
    is_peak = rank == ndimage.minimum_filter(rank, 2 * min(distance, max(votes.shape)) + 1)
    return np.stack(np.divmod(order[is_peak.ravel()[order]], votes.shape[1]), axis=1)
