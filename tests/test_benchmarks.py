"""The benchmarks measure what they say, on tiny sizes."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from benchmarks import accuracy, anomaly, compare, report
from benchmarks.cases import MODELS, SUITES, Case, parse_case, parse_cases
from benchmarks.datasets import (
    GENERATORS,
    check_source,
    load_dataset,
    prepare_datasets,
    write_dataset,
)
from benchmarks.files import list_files, read_file
from benchmarks.libraries import LIBRARIES, Job, UnsupportedError, fit_onedal, xgboost_parameters
from benchmarks.worker import Worker, WorkerError


def make_job(X, y, **parameters):
    return Job(X, y, None, "random_forest", parameters, n_trees=3, n_threads=1, device="cpu")


def write_table(folder, n_rows=100):
    x = np.arange(n_rows)
    pd.DataFrame({"x": x, "target": np.where(x < n_rows / 2, "low", "high")}).to_parquet(
        folder / "steps.parquet"
    )
    return list_files(folder)


def test_a_case_names_workload_rows_model_and_parameters():
    text = "binary:1000,model=extra_trees,max_features=None,max_depth=16,criterion=entropy"
    parameters = {"max_features": None, "max_depth": 16, "criterion": "entropy"}
    assert parse_case(text) == Case("binary", 1000, "extra_trees", parameters)
    assert str(parse_case(text)) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("binary:many", "positive integer"),
        ("binary:0", "positive integer"),
        ("binary:10,max_depth", "PARAMETER=VALUE"),
        ("binary:10,model=boosting", "one of random_forest"),
        ("binary:10,n_estimators=5", "--trees"),
        ("binary", "number of rows"),
        ("tertiary:10", "neither a file"),
    ],
)
def test_a_bad_case_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        check_source(parse_case(text), {})


def test_suites_hold_known_workloads_and_can_be_capped():
    for case in parse_cases(list(SUITES), max_rows=50):
        check_source(case, {"covertype": None})
        assert case.n_rows == 50


@pytest.mark.parametrize("workload", GENERATORS)
def test_generated_data_has_fresh_rows_to_predict(workload, tmp_path):
    write_dataset(Case(workload, 60), {}, tmp_path)
    data = load_dataset(tmp_path)
    assert (data.n_train, data.X.shape[0], len(data.y)) == (60, 120, 120)
    assert data.first_predicted_row("random_forest") == 60
    assert data.X.dtype == np.float32
    assert (data.weights is not None) == (workload == "weighted")


def test_text_is_ordinal_coded_and_missing_cells_stay_missing(tmp_path):
    table = {"colour": ["red", None, "blue"], "size": [1.5, 2, None], "target": ["b", "a", "b"]}
    pd.DataFrame(table).to_parquet(tmp_path / "table.parquet")
    X, y = read_file(tmp_path / "table.parquet")
    np.testing.assert_array_equal(X, [[1, 1.5], [np.nan, 2], [0, np.nan]])
    assert y.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("target", "kind"), [(np.arange(40) % 3, "i"), (np.arange(40), "f"), (np.ones(40) / 2, "f")]
)
def test_the_target_decides_the_task(target, kind, tmp_path):
    pd.DataFrame({"x": np.arange(40), "target": target}).to_parquet(tmp_path / "table.parquet")
    assert read_file(tmp_path / "table.parquet")[1].dtype.kind == kind


def test_a_sparse_file_is_made_dense_unless_named_with_its_suffix(tmp_path):
    path = tmp_path / "words.npz"
    scipy.sparse.save_npz(path, scipy.sparse.csr_array(np.eye(3)))
    with np.load(path) as saved:
        arrays = dict(saved)
    np.savez(path, target=[1, 2, 1], **arrays)
    X, y = read_file(path)
    np.testing.assert_array_equal(X, np.eye(3))
    assert y.tolist() == [0, 1, 0]
    case = parse_cases(["sparse"], sparse_files=[path.name])[-1]
    write_dataset(case, {path.name: path}, tmp_path / "out")
    assert load_dataset(tmp_path / "out").X.nnz == 3


@pytest.mark.parametrize("library", ["gpuforest", "sklearn"])
@pytest.mark.parametrize("model", MODELS)
def test_every_model_fits_and_answers_each_row(model, library):
    X, y = GENERATORS["regression"](40)
    assert LIBRARIES[library].fit(replace(make_job(X, y), model=model))(X).shape[0] == 40


def test_a_number_of_monotonic_features_constrains_the_first_ones():
    X = np.random.default_rng(0).random((50, 2), dtype=np.float32)
    predict = LIBRARIES["sklearn"].fit(make_job(X, -X.sum(axis=1), monotonic_cst=1))
    low, right, up = predict(np.array([[0, 0], [1, 0], [0, 1]]))
    assert up < low <= right


@pytest.mark.parametrize(
    ("name", "theirs", "ours", "verdict"),
    [
        ("pima", 0.67, 0.65, "as published"),
        ("pima", 0.67, 0.6, "FAIL"),
        ("pima", 0.6, 0.605, "as scikit-learn"),
        ("pima", 0.6, 0.55, "FAIL"),
        ("unpublished", 0.9, 0.9, "as scikit-learn"),
    ],
)
def test_anomaly_verdicts(name, theirs, ours, verdict):
    assert anomaly.Comparison(name, 100, [theirs], [ours]).verdict == verdict


def test_anomaly_scores_the_rarer_class(tmp_path):
    x = np.r_[np.linspace(0, 1, 98), 50, -50]
    pd.DataFrame({"x": x, "usual": abs(x) < 9}).to_parquet(tmp_path / "anomaly_far.parquet")
    path = tmp_path / "results.json"
    assert anomaly.main([f"--data={tmp_path}", f"--json={path}", "--seeds=1", "--trees=10"]) == 0
    assert json.loads(path.read_text())["results"][0]["gpuforest_aucs"] == [1.0]


def test_a_file_is_shuffled_split_and_predicted_whole(tmp_path):
    write_dataset(Case("steps"), write_table(tmp_path), tmp_path / "out")
    data = load_dataset(tmp_path / "out")
    assert (data.n_train, data.first_predicted_row("random_forest")) == (80, 0)
    assert sorted(data.X[:, 0]) == list(range(100))
    assert set(data.y[80:]) == {0, 1}
    np.testing.assert_array_equal(data.y, data.X[:, 0] < 50)


def test_the_cache_is_reused_until_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.datasets.ProcessPoolExecutor", lambda *_: ThreadPoolExecutor())

    def prepare(n_rows):
        [folder] = prepare_datasets([Case("steps")], write_table(tmp_path, n_rows), tmp_path)
        return load_dataset(folder).n_train, (folder / "X.npy").stat().st_mtime_ns

    assert prepare(100) == prepare(100)
    assert prepare(50)[0] == 40


def test_scaled_times_set_throughput_and_speedup():
    data = {"n_rows": 1000, "n_predicted_rows": 500, "n_classes": 2}
    ours = report.Result("case", "gpuforest", 100, 100, data, {"fit": [1, 2, 4], "predict": [1]})
    peer = report.Result("case", "sklearn", 100, 10, data, {"fit": [3], "predict": [0.05]})
    slower = report.Result("case", "onedal", 100, 100, data, {"fit": [90], "predict": [90]})
    broken = report.Result("case", "cuml", 100, 100, failure="timed out")
    summaries = report.summarize([ours, peer, slower, broken])
    assert summaries[0]["fit"] == {
        "median_seconds": 2,
        "spread": 0.75,
        "row_trees_per_second": 50_000,
        "speedup": 15,
    }
    assert summaries[0]["predict"]["speedup"] == 0.5
    rows = [report.format_summary(summary) for summary in summaries]
    assert "scaled from 10 trees" in rows[1]
    assert "timed out" in rows[3]
    assert {row.count("|") for row in rows} == {len(report.COLUMNS) + 1}


def test_xgboost_gets_the_same_depth_and_candidates():
    X, y = GENERATORS["binary"](50)
    default = xgboost_parameters(make_job(X, y))
    assert (default["max_depth"], int(28 * default["colsample_bynode"])) == (0, 5)
    given = xgboost_parameters(make_job(X, y, max_depth=16, max_features=None))
    assert (given["max_depth"], given["colsample_bynode"]) == (16, 1)
    with pytest.raises(UnsupportedError, match="min_samples_leaf"):
        xgboost_parameters(make_job(X, y, min_samples_leaf=5))


def test_onedal_may_not_fall_back_to_scikit_learn():
    pytest.importorskip("sklearnex")
    X, y = GENERATORS["binary"](50)
    assert fit_onedal(make_job(X, y))(X).shape == (50, 2)
    with pytest.raises(UnsupportedError, match="falls back"):
        fit_onedal(make_job(X, y, ccp_alpha=0.1))


def test_a_worker_that_takes_too_long_is_stopped():
    worker = Worker("sklearn", "cpu", timeout=0)
    with pytest.raises(WorkerError, match="timed out"):
        worker.call("unload")


def test_compare_reports_a_failure_and_goes_on(tmp_path, capsys):
    path = tmp_path / "results.json"
    arguments = ["multiclass:300,max_depth=-1", "regression:300", "--trees=4", "--repeats=2"]
    options = ["--libraries=gpuforest,sklearn", f"--cache={tmp_path}", f"--json={path}"]
    assert compare.main(arguments + options) == 1
    results = json.loads(path.read_text())["results"]
    assert all("max_depth" in result["failure"] for result in results[:2])
    for result in results[2:]:
        assert len(result["seconds"]["fit"]) == 2
        assert 1 < result["test_error"] < 4.5  # between the noise and the target's deviation
    assert capsys.readouterr().out.count("| regression:300 |") == 2


@pytest.mark.parametrize(
    ("name", "ours", "verdict"),
    [
        ("any", [10.1, 10.2], "within 2%"),
        ("any", [9.0, 9.1], "better"),
        ("any", [9.0, 12.0], "within noise"),
        ("any", [10.5, 10.6], "FAIL"),
        ("seasonal", [10.5, 10.6], "within 6%"),
        ("seasonal", [9.0, 13.0], "FAIL"),
        ("rare_tail", [0.0, 0.01], "under 0.01%"),
        ("rare_tail", [0.02, 0.02], "FAIL"),
    ],
)
def test_accuracy_verdicts(name, ours, verdict):
    assert accuracy.Comparison(name, 100, True, [10.0, 10.0], ours).verdict == verdict


def test_accuracy_pairs_the_libraries_and_caches_scikit_learn(tmp_path):
    write_table(tmp_path)
    path = tmp_path / "results.json"
    options = [f"--data={tmp_path}", f"--cache={tmp_path}", f"--json={path}"]
    accuracy.main(["steps", "--seeds=2", "--trees=5", *options])
    [result] = json.loads(path.read_text())["results"]
    assert len(result["gpuforest_errors"]) == 2
    assert max(result["gpuforest_errors"]) <= 10
    [cache] = tmp_path.glob("sklearn-*/steps-*.json")
    assert json.loads(cache.read_text()) == result["sklearn_errors"]
