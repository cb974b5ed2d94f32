"""A file that is not as it was written gets a clear error, or else holds a sound model."""

import copy
import json
import pickle
import re
import tracemalloc
import warnings
from contextlib import suppress

import numpy as np
import pytest
import safetensors.numpy

import gpuforest as gf
from gpuforest.io.model_file import ModelFileError, container
from model_files.golden import model_path
from model_files.samples import CASES, arguments_of, fitted, seen

N_MUTATIONS = 25
ODD_VALUES = [None, True, -1, 0, 1, 2, 5, 2**31 - 1, 2**64, 0.5, "", "zero", [], [[]], {}]
ODD_NUMBERS = [-1, 0, 1, 2, 3, 4, 127, 255, 2**31 - 1, np.nan, np.inf]


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    return tmp_path / "model"


def write_mutated(path, original, rng):
    document, arrays = copy.deepcopy(original)
    mutate(document, arrays, rng)
    path.unlink(missing_ok=True)  # replacing a file makes some file systems wait for the disk
    container.write_file(path, document, arrays)


def slots(node):
    """Each (container, key) in a document."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


def mutate(document, arrays, rng):
    def pick(options):
        return options[rng.integers(len(options))]

    if rng.random() < 0.4:
        # Parameters are many and alike, and would crowd the rest out.
        chosen = [x for x in slots(document) if "n_jobs" not in x[0] or rng.random() < 0.1]
        (node, key), (other, other_key) = pick(chosen), pick(chosen)
        node[key] = copy.deepcopy(pick([pick(ODD_VALUES), pick(ODD_VALUES), other[other_key]]))
        if rng.random() < 0.15:
            del node[key]
        return
    name = pick(sorted(arrays))
    array = arrays[name]
    with np.errstate(all="ignore"):
        if array.size and rng.random() < 0.7:
            odd = np.array(pick([*ODD_NUMBERS, *array.flat[:9]])).astype(array.dtype)
            array.flat[rng.integers(array.size)] = odd
        else:
            flat, retyped = array.ravel(), array.astype(pick(["i1", "u1", "i4", "i8", "f4", "f8"]))
            options = [flat[1:], flat[:0], flat[::-1], np.tile(flat, 2), array[None], retyped]
            arrays[name] = pick(options).copy()


def use(model, X):
    """The array backend checks its indices, so a walk that leaves the trees raises."""
    model.backend, model.device, model.verbose = "array", "cpu", 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            seen(model, X)
        except ValueError as error:
            # These say clearly that the model is not for this table, or is damaged.
            if not re.search("^Column |feature names|outside its own features", str(error)):
                raise


@pytest.mark.parametrize("case", CASES)
def test_a_file_altered_under_a_new_checksum_is_refused_or_sound(case, path):
    original, n_refused = container.read_file(model_path(case)), 0
    for seed in range(N_MUTATIONS):
        write_mutated(path, original, np.random.default_rng([seed, *case.encode()]))
        try:
            model = gf.load(path)
        except ModelFileError:
            n_refused += 1
        else:
            use(model, arguments_of(case)["X"])
    assert n_refused > N_MUTATIONS // 5


@pytest.mark.parametrize("case", ["weighted", "marked"])
def test_the_kernels_walk_any_trees_that_load(case, path):
    original, X = container.read_file(model_path(case)), arguments_of(case)["X"]
    n_loaded = 0
    for seed in range(60):
        write_mutated(path, original, np.random.default_rng(seed))
        with suppress(ModelFileError):
            model, n_loaded = gf.load(path), n_loaded + 1
            expected = model.set_params(backend="array").predict_proba(X)
            np.testing.assert_array_equal(
                model.set_params(backend="auto").predict_proba(X), expected
            )
    assert n_loaded > 5


def test_every_truncation_and_flipped_bit_is_noticed(path):
    content, rng = model_path("patches").read_bytes(), np.random.default_rng(0)
    for place in [*range(16), *rng.integers(len(content), size=100), len(content) - 1]:
        flipped = bytearray(content)
        flipped[place] ^= 1 << rng.integers(8)
        for damaged in content[:place], flipped:
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError):
                gf.load(path)


def test_a_file_that_is_cut_short_while_it_loads_is_an_error(path, monkeypatch):
    def cutting(*arguments):
        path.write_bytes(b"")  # as `cp` does first
        return read_stamp(*arguments)

    read_stamp = container._read_stamp
    path.write_bytes(model_path("patches").read_bytes())
    monkeypatch.setattr(container, "_read_stamp", cutting)
    with pytest.raises(ModelFileError, match="truncated"):
        gf.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([1, 2]), "not a file that gpuforest.save wrote"),
        (b"a,b\n1,2\n3,4\n", "not a file that gpuforest.save wrote"),
        (safetensors.numpy.save({"a": np.ones(1)}), "not a model of gpuforest"),
        (
            safetensors.numpy.save({}, {"gpuforest": json.dumps({"version": 999})}),
            "version 999, which is newer.*Upgrade",
        ),
    ],
    ids=["pickle", "text", "other arrays", "newer"],
)
def test_another_file_is_called_what_it_is(content, message, path):
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match=message):
        gf.load(path)


def test_a_file_cannot_name_code(path):
    for kind in "this", "os.system", "gpuforest.estimators.base.TreeModel", "TreeModel":
        document, arrays = container.read_file(model_path("median"))
        document["model"]["kind"] = kind
        container.write_file(path, document, arrays)
        with pytest.raises(ModelFileError, match="unknown kind"):
            gf.load(path)


def test_a_random_state_cannot_point_outside_itself(path):
    gf.save(fitted("median", random_state=np.random.RandomState(0)), path)
    document, arrays = container.read_file(path)
    (pair,) = (node for node, key in slots(document) if node[key] == "pos")
    pair[1] = 10**9
    container.write_file(path, document, arrays)
    with pytest.raises(ModelFileError, match="random_state is not valid"):
        gf.load(path)


def test_deep_nesting_is_refused(path):
    document, arrays = container.read_file(model_path("median"))
    document["notes"] = json.loads("[" * 300 + "]" * 300)
    container.write_file(path, document, arrays)
    with pytest.raises(ModelFileError, match="nested too deeply"):
        gf.load(path)


@pytest.mark.parametrize("case", ["weighted", "patches", "pooled-isolation", "quantile"])
def test_no_number_in_the_document_makes_loading_allocate(case, path):
    document, arrays = container.read_file(model_path(case))
    counts = [x for x in slots(document) if type(x[0][x[1]]) is int and "n_jobs" not in x[0]]
    tracemalloc.start()
    try:
        for node, key in (x for x in counts if x[1] != "seed"):
            true, node[key] = node[key], 10**8
            container.write_file(path, document, arrays)
            node[key] = true
            with suppress(ModelFileError):
                assert len(gf.load(path).estimators_) == 3
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_each_wrong_rank_of_a_level_is_refused(path):
    document, arrays = container.read_file(model_path("frame"))
    name = document["model"]["state"]["fit"]["forest"]["level_orders"]["ranks"]["plain"]
    ranks = arrays[name]
    for place, step in np.ndindex(len(ranks), 3):
        arrays[name] = ranks.copy()
        arrays[name][place] += (-1, 1, 100)[step]
        container.write_file(path, document, arrays)
        with pytest.raises(ModelFileError, match="level_orders"):
            gf.load(path)
