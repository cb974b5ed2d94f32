"""The Hough forest."""

import doctest
import itertools
import pickle
from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gpuforest as gf
from emulator import EmulatedRuntime
from gpuforest import inspection, plot
from gpuforest.backends.array import candidates, scores
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.numba import screen
from gpuforest.engine import devices
from gpuforest.engine import hough as voting
from gpuforest.variants import HoughForest, hough


def scene(*centres, shape=(44, 52), seed=None):
    """The letter F at each centre, in the second of two channels."""
    image = np.zeros((*shape, 2))
    for row, column in centres:
        letter = image[row - 6 : row + 7, column - 4 : column + 5, 1]
        letter[:, :2] = letter[:2] = letter[6:8, :6] = 1
    return (
        image if seed is None else image + np.random.default_rng(seed).normal(0, 0.1, image.shape)
    )


CENTRES = [[(14 + i, 30 - i)] for i in range(12)] + [[]]
IMAGES = [scene(*centres, seed=seed) for seed, centres in enumerate(CENTRES)]
SMALL = HoughForest(3, patch_size=8, object_size=(14, 10), n_tests=60, random_state=0, device="cpu")


@pytest.fixture(scope="module")
def model():
    return clone(SMALL).fit(iter(IMAGES), iter(CENTRES))


def patches_of(image):
    windows = sliding_window_view(image, (8, 8), axis=(0, 1))
    centres = np.argwhere(np.ones(windows.shape[:2])) + 4
    return windows.transpose(0, 1, 3, 4, 2).reshape(-1, 8, 8, 2), centres


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(hough) == (0, 4)


def test_an_asymmetric_shape_is_found_within_two_pixels(device):
    model = clone(SMALL).set_params(device=device).fit(IMAGES, CENTRES)
    found = model.detect(scene((12, 40), (30, 11), seed=99))
    assert_allclose(sorted(found.centres.tolist()), [(12, 40), (30, 11)], atol=2)
    assert found.confidences[0] >= found.confidences[1]
    least = found.confidences[1] / 2
    assert model.detect(scene(seed=99), min_confidence=least).centres.shape == (0, 2)


def test_shifting_the_image_shifts_the_votes(model):
    first, second = (model.vote_map(scene(x, shape=(60, 60))) for x in ((26, 25), (31, 33)))
    assert_array_equal(first[14:40, 14:38], second[19:45, 22:46])


def test_a_larger_object_is_found_at_its_scale(model):
    found = model.detect(np.kron(scene((20, 15), seed=99), np.ones((2, 2, 1))), scales=[1, 2, 3])
    assert_allclose(found.centres[0], (40.5, 30.5), atol=3)
    assert found.scales[0] == 2


def test_the_votes_add_up_to_the_patches_chances_of_being_object(model, monkeypatch):
    image = scene((20, 20), seed=99)
    patches, centres = patches_of(image)
    roomy = model.vote_map_of_patches(patches, centres + 10, (64, 72), smooth=False)
    assert roomy.sum() == pytest.approx(model.predict_proba(patches)[:, 1].sum())
    monkeypatch.setattr(voting, "_WALKS_AT_ONCE", 1000)
    monkeypatch.setattr(voting, "_VOTES_AT_ONCE", 100)
    assert_array_equal(model.vote_map(image, smooth=False), roomy[10:54, 10:62])


def test_a_leaf_shares_its_rebalanced_chance_among_its_offsets(device):
    # Left: 3 object patches and 1 of background. Right: 1 and 7. r = 4 / 8.
    X, y = np.repeat([[0, 1], [1, 0]], [4, 8], axis=0), [1, 1, 1, 0, 1] + [0] * 7
    offsets = np.full((12, 2), np.nan)
    offsets[[0, 1, 2, 4]] = (1, 2), (1, 2), (-1, 0), (900, 0)
    model = HoughForest(2, n_tests=3, min_samples_split=2, device=device).fit_patches(X, y, offsets)
    assert_allclose(model.predict_proba(X[[0, -1]])[:, 1], [3 / 3.5, 1 / 4.5])
    expected = np.zeros((6, 7))
    expected[2, 1], expected[4, 3] = 2 / 3.5, 1 / 3.5
    votes = model.vote_map_of_patches(X[[0, -1]], [(3, 3), (2, 2)], (6, 7), smooth=False)
    assert_allclose(votes, expected)
    with pytest.raises(ValueError, match="plain table"):
        model.vote_map(np.zeros((9, 9)))


@pytest.mark.parametrize(
    ("n_background", "max_depth", "share"), [(100, 3, 0.5), (100, 2, 0.0), (4, 3, 0.0)]
)
def test_a_coin_picks_the_objective_but_for_scarce_background_and_the_last_levels(
    n_background, max_depth, share
):
    # Channel 0 tells object from background, and channel 1 tells the offset.
    row = np.arange(100 + n_background)
    X = np.zeros((len(row), 1, 2, 2))
    X[:, 0, 0] = np.c_[row < 100, row % 2]
    model = HoughForest(100, n_tests=20, max_depth=max_depth, random_state=0, device="cpu")
    forest = model.fit_patches(X, row < 100, np.c_[row % 2, 0 * row])._trees
    channels = forest.combinations.feature[forest.split_start[:-1]] % 2
    assert_array_equal(channels[:, 0], channels[:, 1])
    assert np.mean(channels == 0) == pytest.approx(share, abs=0.15 * (share > 0))


@pytest.mark.parametrize("n_columns", [4, 5])
def test_a_narrow_table_has_every_pair_tried(n_columns):
    noise = np.random.default_rng(0).normal(size=(40, n_columns))
    y = np.arange(40) % 2
    for pair in itertools.combinations(range(n_columns), 2):
        X = noise.copy()
        X[:, pair[1]] = X[:, pair[0]] + y / 100
        model = HoughForest(1, max_depth=1, random_state=0).fit_patches(X, y, np.zeros((40, 2)))
        assert_array_equal(model.predict_proba(X)[:, 1], y)


def test_nodes_of_only_object_keep_splitting_down_to_twenty_patches():
    X, offsets = np.random.default_rng(0).normal(size=(2, 300, 2))
    model = HoughForest(1, n_tests=5, max_depth=99, random_state=0)
    assert model.fit_patches(X, [1] * 300, offsets * 9)._trees.on_host().leaves.n_rows.max() <= 20
    assert_array_equal(model.predict_proba(X)[:, 1], 1)


@pytest.mark.parametrize("backend", ["array", pytest.param("cuda", marks=pytest.mark.emulator)])
def test_one_seed_gives_one_map(backend, monkeypatch):
    model, image = clone(SMALL).set_params(max_depth=4, n_tests=9), scene((9, 9), shape=(20, 22))
    expected = pickle.loads(pickle.dumps(model.fit(IMAGES[:3], CENTRES[:3]))).vote_map(image)
    other = ArrayBackend(2) if backend == "array" else CudaBackend(EmulatedRuntime())
    monkeypatch.setattr(devices, "_open", lambda *_: other)
    assert_array_equal(model.fit(IMAGES[:3], CENTRES[:3]).vote_map(image), expected)


@pytest.mark.parametrize(("n_thresholds", "gap"), [(1, 0), (10, 0), (3, np.nan)])
def test_screening_the_tests_changes_no_split(n_thresholds, gap, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 9)).round(1)
    y, offsets = X[:, 0] + rng.normal(size=300) > X[:, 1], 3 * X[:, 2:4]
    X[::9, 5], X[3, 6], X[:, 7:] = gap, np.inf, 0
    model = HoughForest(2, n_tests=30, n_thresholds=n_thresholds, max_depth=4, random_state=0)
    expected = clone(model).set_params(backend="array", device="cpu").fit_patches(X, y, offsets)
    monkeypatch.setattr(screen, "_KEPT_VALUES", 700)
    monkeypatch.setattr(screen, "entropy_terms", lambda: scores.entropy_terms()[:50])
    monkeypatch.setattr(candidates, "HOST_CODES_AT_ONCE", 4)
    found = model.set_params(device="cpu").fit_patches(X, y, offsets)._trees
    assert_array_equal(found.combinations.feature, expected._trees.combinations.feature)
    assert_array_equal(found.branches.threshold, expected._trees.branches.threshold)


def test_images_may_be_bytes_strided_or_smaller_than_a_patch(model):
    image = (scene((20, 20)) * 2).astype(np.uint8)
    assert_array_equal(model.vote_map(np.asfortranarray(image)), model.vote_map(image * 1.0))
    assert_array_equal(model.vote_map(image[:7]), np.zeros((7, 52)))
    assert not len(model.detect(image[:7]).centres)


def test_a_loaded_model_votes_alike_and_a_file_cannot_reach_outside_a_patch(model, tmp_path):
    gf.save(model, tmp_path / "model")
    assert_array_equal(gf.load(tmp_path / "model").vote_map(IMAGES[0]), model.vote_map(IMAGES[0]))
    model = copy(model)
    model.patch_shape_ = 8, 7, 2
    with pytest.raises(ValueError, match="pixels of its patches"):
        gf.save(model, tmp_path / "model")


@pytest.mark.parametrize(
    ("images", "centres", "message"),
    [
        (IMAGES, CENTRES[1:], "13 images and 12 lists"),
        (IMAGES[:1], [[(50, 3)]], r"\(50, 3\), outside an image of 44 rows"),
        (IMAGES[:1], [[(np.nan, 3)]], "must be finite"),
        (IMAGES[:1], [[(1, 2, 3)]], r"\(row, column\) pairs"),
        (IMAGES[:1], [[]], "No patch lies on an object"),
        ([IMAGES[0], IMAGES[0][..., 0]], CENTRES[:2], r"images\[1\] has 1 channels"),
        ([np.zeros((5, 30))], [[]], "below patch_size=8"),
        (["cat.png"], [[]], "must hold real numbers"),
    ],
)
def test_bad_training_data_is_refused_and_changes_nothing(model, images, centres, message):
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        model.fit(images, centres)
    assert all(vars(model)[name] is value for name, value in before.items())


def test_a_tables_columns_must_come_in_the_order_of_the_fit(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("abc"))
    model = HoughForest(1, random_state=0).fit_patches(X, X.a > X.b, X[["a", "c"]])
    gf.save(model, tmp_path / "model")
    assert_array_equal(model.predict_proba(X), model.predict_proba(X.to_numpy().tolist()))
    with pytest.raises(ValueError, match="column 'c' where the fit had 'b'"):
        gf.load(tmp_path / "model").predict_proba(X[list("acb")])


def test_bad_questions_are_refused(model):
    with pytest.raises(NotFittedError):
        HoughForest().detect(IMAGES[0])
    with pytest.raises(ValueError, match="Channels go last"):
        model.vote_map(IMAGES[0].T)
    with pytest.raises(ValueError, match=r"had the shape \(8, 8, 2\)"):
        model.predict_proba(np.zeros((3, 8, 8)))
    with pytest.raises(ValueError, match="scales must be"):
        model.detect(IMAGES[0], scales=[0])


def test_what_is_for_tables_refuses_a_detector(model):
    for job in gf.to_onnx, gf.to_sklearn, inspection.describe, plot.export_text:
        with pytest.raises((TypeError, ValueError), match="HoughForest"):
            job(model)


def test_a_sparse_table_is_refused_with_the_way_out():
    with pytest.raises(TypeError, match=r"does not take sparse input. Pass X.toarray\(\)"):
        HoughForest().fit_patches(sparse.eye_array(2), [0, 1], np.zeros((2, 2)))
