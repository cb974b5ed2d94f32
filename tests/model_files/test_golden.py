"""A model that a release saved opens, whole, in every later one.

If one of these fails, mend the code. A golden file of a release is never written again.
"""

import dataclasses
import gzip
import json

import numpy as np
import pytest

from gpuforest import load, save
from gpuforest.io.model_file import read_notes
from gpuforest.io.model_file.container import VERSION, read_file
from gpuforest.io.model_file.kinds import KINDS
from model_files.golden import FOLDER, answers_path, model_path
from model_files.samples import CASES, arguments_of, can_grow, grown, public_estimators, seen

PATHS = sorted(FOLDER.glob("*/*.model"))


def test_every_public_estimator_is_a_kind_of_the_format():
    assert set(public_estimators().values()) == {kind.cls for kind in KINDS.values()}


def test_every_estimator_and_every_version_has_golden_files():
    missing = [case for case in CASES if not model_path(case).exists()]
    assert not missing, "Run python -m tests.model_files.golden"
    assert {path.parent.name for path in PATHS} == {f"v{n + 1}" for n in range(VERSION)}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_old_file_answers_as_it_did_and_can_be_warm_started(path):
    model, case = load(path), read_notes(path)["case"]
    assert type(model) is CASES[case][0]
    found = seen(model, arguments_of(case)["X"])
    for name, expected in json.loads(gzip.decompress(answers_path(path).read_bytes())).items():
        if found[name].dtype.kind == "f":  # exp and log may differ in the last place
            assert np.allclose(found[name], expected, rtol=1e-12, atol=1e-14, equal_nan=True), name
        else:
            assert found[name].tolist() == expected, name
    if can_grow(model):
        assert len(grown(model, case)) == 4


def estimators_in(node):
    if isinstance(node, dict) and node.keys() >= {"kind", "parameters"}:
        yield node
    for item in node.values() if isinstance(node, dict) else node:
        if isinstance(item, dict | list):
            yield from estimators_in(item)


def test_each_parameter_that_an_old_file_lacks_has_a_value_for_it():
    for path in PATHS:
        for stored in estimators_in(read_file(path)[0]):
            kind = KINDS[stored["kind"]]
            known = {*stored["parameters"], *kind.added_parameters}
            lacking = kind.cls().get_params(deep=False).keys() - known
            assert not lacking, f"List {lacking} of {stored['kind']} in ADDED_PARAMETERS"


def test_a_file_outlives_a_changed_default_a_new_parameter_and_a_renamed_attribute(
    monkeypatch, tmp_path
):
    kind = KINDS["DecisionTreeRegressor"]

    @dataclasses.dataclass(eq=False, repr=False, kw_only=True)
    class Later(kind.cls):
        min_samples_leaf: float = 5
        smoothing: float = 0.5

    earlier = load(model_path("median"))
    state = kind.state | {"criterion": kind.state["criterion"]._replace(attribute="_renamed")}
    later = kind._replace(
        cls=Later, state=state, added_parameters={**kind.added_parameters, "smoothing": 0.0}
    )
    monkeypatch.setitem(KINDS, "DecisionTreeRegressor", later)
    save(load(model_path("median")), tmp_path / "model")
    for model in map(load, [model_path("median"), tmp_path / "model"]):
        assert model.get_params() == earlier.get_params() | {"smoothing": 0.0}
        assert model._renamed == earlier._criterion
