"""The commands, from file to file, against the estimators called from Python."""

import csv
import io
import pickle
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import metrics

import gpuforest
from benchmarks import workloads
from gpuforest import cli
from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.cli import bench, sources
from gpuforest.cli.estimators import has_answers, parse_parameters, public_estimators

FIT = "fit data.csv --out model --trees 20 --drop id"
FEATURES = ["size", "code", "day", "is_new"]
ROOT = Path(gpuforest.__file__).parents[1]


@pytest.fixture
def table(folder):
    rng = np.random.default_rng(0)
    n_rows = 200
    size = rng.normal(size=n_rows).round(3)
    code = rng.choice(["007", "7", "A1"], n_rows)
    days = rng.integers(0, 300, n_rows)
    price = size + 2 * (code == "007") + days / 100
    table = pd.DataFrame(
        {
            "id": [f"{i:04}" for i in range(n_rows)],
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, size),
            "code": code,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"),
            "is_new": rng.random(n_rows) < 0.5,
            "y": np.where(price > 2, "dear", "cheap"),
        }
    )
    write(table)
    write(table.assign(y=price), "prices.csv")
    return table


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_ROWS", 64)


def write(table, name="data.csv", **options):
    table.to_csv(name, index=False, date_format="%d/%m/%Y", **options)


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


def figure(name, text):
    return float(re.search(f"{name}: (\\S+)", text)[1])


def test_fit_gives_the_model_that_python_gives(run, table, device):
    report = run(FIT, "--target", "y", "--device", device).out
    expected = gpuforest.RandomForestClassifier(20, oob_score=True, random_state=0, device=device)
    expected.fit(table[FEATURES], table.y)
    shares = gpuforest.load("model").predict_proba(table[FEATURES])
    assert np.array_equal(shares, expected.predict_proba(table[FEATURES]))
    assert "Task: classification of 'y'" in report
    assert figure("OOB accuracy", report) == round(expected.oob_score_, 4)
    n_missing = table["size"].isna().sum()
    for line in f"size +number; {n_missing} missing", "code +category, 3 levels", "day +date; dmy":
        assert re.search(line, report)
    top = FEATURES[expected.feature_importances_.argmax()]
    assert re.search(f"Top features.*\n  {top} ", report)


@pytest.mark.parametrize(
    ("values", "options", "classes"),
    [
        (["1.0", "-7"], "", [-7, 1]),
        (["007", "7"], "", ["007", "7"]),
        (["TRUE", "false"], "", [False, True]),
        ([2**60, 2**60 + 1], "", [2**60, 2**60 + 1]),
        (["0.5", "1.50"], "", None),
        (range(30), "", None),
        ([0, 1], "--task regression", None),
        ([0, 1], "--estimator RandomForestRegressor", None),
        (["0.5", "1.50"], "--task classification", ["0.5", "1.50"]),
    ],
)
def test_the_target_sets_the_task_and_its_values_come_back(run, values, options, classes):
    Path("data.csv").write_text("x,y\n" + "".join(f"{i},{y}\n" for i, y in enumerate(values)) * 20)
    report = run(f"fit data.csv -t y -o model --trees 20 {options}").out
    assert ("Task: classification" if classes else "Task: regression") in report
    if classes:
        assert gpuforest.load("model").classes_.tolist() == classes
        assert figure("Accuracy", run("evaluate model data.csv").out) == 1


def test_a_selector_is_refused_with_the_reason(fail):
    X, y = np.arange(40.0).reshape(20, 2), np.arange(20) % 2
    Path("rows.csv").write_text("a,b,y\n1,2,0\n")
    selector = public_estimators()["FeatureCostSelector"](
        n_estimators=3, backend="array", random_state=0
    )
    gpuforest.save(selector.fit(X, y), "chosen")
    assert "predicts nothing" in fail("predict chosen rows.csv")
    assert "predicts nothing" in fail("fit rows.csv -t y --out m --estimator FeatureCostSelector")


@pytest.mark.parametrize(
    "name", [name for name, x in public_estimators().items() if has_answers(x)]
)
def test_every_estimator_fits_and_predicts(run, table, name):
    for path in "data.csv", "prices.csv":  # ISO dates are the quickest to read
        pd.read_csv(path, dtype=str).assign(day=table.day).to_csv(path, index=False)
    data = "prices.csv" if name.endswith("Regressor") else "data.csv"
    role = "--target" if name.endswith(("Regressor", "Classifier")) else "--drop"
    size = "--trees 3" if hasattr(public_estimators()[name](), "n_estimators") else ""
    run(f"fit {data} -o model --drop id {role} y -e {name} {size} -p backend=array")
    model, written = gpuforest.load("model"), frame(run("predict model data.csv").out)
    assert type(model).__name__ == name
    if hasattr(model, "predict"):
        assert written.prediction.tolist() == pytest.approx(model.predict(table[FEATURES]).tolist())
    else:
        assert np.array_equal(written, model.apply(table[FEATURES]))


def test_parameters_are_literals_words_or_estimators_and_never_code():
    settings = ["a=3", "b=none", "c=sqrt", "d={'x': 0.5}", "e=cuda:1", "f=print(1)", "g=True"]
    expected = {"a": 3, "b": None, "c": "sqrt", "d": {"x": 0.5}, "e": "cuda:1", "f": "print(1)"}
    assert parse_parameters(settings, {"h": None}) == expected | {"g": True}
    tree = parse_parameters(["a=DecisionTreeRegressor(max_depth=2)"], {})["a"]
    assert (type(tree), tree.max_depth) == (gpuforest.DecisionTreeRegressor, 2)


def test_weights_marked_categories_and_unlabelled_rows(run, fail):
    Path("data.csv").write_text("zip,w,y\n" + "10,1,a\n20,1,b\n10,0,b\n10,0,b\n" * 10 + "20,1,\n")
    command = "fit data.csv -t y -o model --weight w --categorical zip"
    assert "line 42: the target 'y' is missing" in fail(command)
    result = run(command, "--drop-unlabelled")
    assert "Left out 1 row" in result.err
    assert re.search("zip +category, 2 levels", result.out)
    assert frame(run("predict model data.csv").out).prediction[:2].tolist() == ["a", "b"]
    assert "Rows: 40" in run("evaluate model data.csv --drop-unlabelled").out
    Path("new.csv").write_text("zip\n10\n30\n")
    assert "never saw, such as 30, in 1 of 2 rows" in run("predict model new.csv").err


def test_progress_shows_only_on_a_terminal(run, table, monkeypatch):
    assert "Growing" not in run(FIT, "-t", "y").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True, raising=False)
    assert "Growing" in run(FIT, "-t", "y").err


@pytest.mark.parametrize(
    ("data", "out"),
    [("new.csv", "out.csv"), ("new.csv", "out.parquet"), ("new.parquet", "out.tsv")],
)
def test_predict_writes_a_row_per_row_in_order(run, table, small_chunks, data, out):
    run(FIT, "-t", "y")
    shuffled = table[["is_new", "day", "id", "code", "size"]].assign(extra="x")
    write(shuffled, "new.csv", sep=";")
    shuffled.to_parquet("new.parquet")
    run(f"predict model {data} --out {out} --keep id --proba")
    if out.endswith("parquet"):
        written = pd.read_parquet(out)
    else:
        separator = "\t" if out.endswith("tsv") else ","
        written = pd.read_csv(out, sep=separator, dtype={"id": str})
    model = gpuforest.load("model")
    assert list(written) == ["id", "prediction", "probability_cheap", "probability_dear"]
    assert written.id.tolist() == table.id.tolist()
    assert written.prediction.tolist() == model.predict(table[FEATURES]).tolist()
    assert np.allclose(written.iloc[:, 2:], model.predict_proba(table[FEATURES]), 0, 1e-15)


def test_a_code_and_a_date_are_read_as_they_were_in_fit(run, table):
    run("fit prices.csv -t y -o model --trees 20 --drop id")
    few = table[(table.code != "A1") & (table.day.dt.day <= 12)]  # alone: numbers, and ambiguous
    expected = gpuforest.load("model").predict(few[FEATURES])
    write(few, "new.csv")
    few.to_csv("iso.csv")
    few.assign(day=few.day.astype(str)).to_parquet("text.parquet")
    for data in "new.csv", "iso.csv", "text.parquet":
        assert frame(run("predict model", data).out).prediction.to_numpy() == pytest.approx(
            expected
        )


def test_a_model_remembers_spellings_and_a_file_without_a_header(run):
    Path("data.csv").write_text("1,5;u;a\n2,5;-;b\n" * 20)
    run("fit data.csv -t y -o model --names x,z,y --decimal , --missing - --delimiter ;")
    Path("new.csv").write_text("2,4;-\n1,6;u\n")
    predicted = frame(run("predict model new.csv --no-header --delimiter ;").out)
    assert predicted.prediction.tolist() == ["b", "a"]


def test_a_model_from_python_reads_by_name_or_else_by_position(run, fail):
    X = pd.DataFrame({" land": ["NA", " ZA", None] * 10})
    gpuforest.save(gpuforest.DecisionTreeClassifier().fit(X, [0, 1, 2] * 10), "model")
    Path("new.csv").write_text("land,y\nNA,0\nZA,1\n,2\n")
    assert "--target" in fail("evaluate model new.csv")
    assert figure("Accuracy", run("evaluate model new.csv -t y").out) == 1

    gpuforest.save(gpuforest.DecisionTreeRegressor().fit([[0, 0], [0, 1]], [5, 6]), "model")
    Path("new.csv").write_text("a,id,b\n0,p,1\n0,q,0\n")
    assert "It needs 2" in fail("predict model new.csv")
    result = run("predict model new.csv --keep id")
    assert (frame(result.out).prediction.tolist(), result.err) == ([6, 5], "")


def test_names_and_levels_match_however_they_are_encoded(run):
    Path("data.csv").write_text("Town,y\n" + "Le Pré,a\nBath,b\nBath,b\n" * 10, encoding="utf-8")
    run("fit data.csv -t y -o model --trees 3")
    Path("new.csv").write_text("id,TOWN\n1,Le\xa0Pre\u0301\n2,Rome\n", encoding="utf-8")
    result = run("predict model new.csv")
    assert frame(result.out).prediction.tolist() == ["a", "b"]
    assert "never saw, such as 'Rome', in 1 of 2 rows" in result.err


def test_a_file_without_rows_gives_only_the_header(run, table):
    run(FIT, "-t", "y")
    write(table[:0], "new.csv")
    assert run("predict model new.csv --keep id").out == '"id","prediction"\n'


def test_an_empty_row_is_reported_or_kept(run):
    Path("data.csv").write_text("x,y\n" + "1,a\n2,b\n" * 10)
    run("fit data.csv -t y -o model --trees 3")
    for content in "x\n1\n\n2\n", "x,y\n1,a\n,\n2,b\n":
        Path("new.csv").write_text(content)
        result = run("predict model new.csv")
        assert frame(result.out).prediction.tolist() == ["a", "b"]
        assert "Skipped 1 empty row" in result.err
        assert len(frame(run("predict model new.csv --keep-empty-rows").out)) == 3
    Path("new.csv").write_text(",\n1,a\n2,b\n")
    assert len(frame(run("predict model new.csv --no-header --keep-empty-rows").out)) == 3


def test_a_scan_that_starts_again_loses_and_repeats_no_row(run):
    Path("data.csv").write_text("x,y\n" + "-1,a\n1,b\n" * 20)
    run("fit data.csv -t y -o model --trees 3")
    lines = [f"{i},{'-' * (i % 2)}1.5\n" for i in range(400_000)]
    lines[200_001] = "200001,\N{MINUS SIGN}1.5\n"
    lines[390_000] += " \n"
    Path("new.csv").write_text("id,x\n" + "".join(lines), encoding="utf-8")
    run("predict model new.csv -o out.parquet --keep id")
    written = pd.read_parquet("out.parquet")
    assert np.array_equal(written.id.astype(int), np.arange(len(lines)))
    assert written.prediction.tolist() == ["b", "a"] * (len(lines) // 2)


def test_formulas_stay_text_and_negative_numbers_stay_numbers(run):
    ids = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "-5", "-1.5e3", "a=b"]
    pd.DataFrame({"=id": ids, "x": range(7), "y": "=cmd()", "z": -2.5}).to_csv(
        "data.csv", index=False
    )
    run("fit data.csv -t y -o model --drop =id,z")
    rows = list(csv.reader(io.StringIO(run("predict model data.csv --keep =id").out)))
    assert [row[0] for row in rows] == ["'=id", *(f"'{text}" for text in ids[:4]), *ids[4:]]
    assert {row[1] for row in rows[1:]} == {"'=cmd()"}
    run("predict model data.csv --keep =id -o out.parquet")
    assert pd.read_parquet("out.parquet")["=id"].tolist() == ids
    run("fit data.csv -t z -o model --drop =id,y")
    assert run("predict model data.csv").out.splitlines()[1] == "-2.5"


def test_evaluate_agrees_with_scikit_learn(run, table, small_chunks):
    run(FIT, "-t", "y", "-p", "max_depth=1")
    predicted = gpuforest.load("model").predict(table[FEATURES])
    report = run("evaluate model data.csv").out
    assert figure("Accuracy", report) == round(metrics.accuracy_score(table.y, predicted), 4)
    precision, recall, _, _ = metrics.precision_recall_fscore_support(table.y, predicted)
    for k, (left, right) in enumerate(metrics.confusion_matrix(table.y, predicted)):
        label = ["cheap", "dear"][k]
        assert re.search(f"{label} +{precision[k]:.4f} +{recall[k]:.4f}", report)
        assert re.search(f"{label} +{left} +{right}\n", report)

    y = pd.read_csv("prices.csv").y.sort_values().to_numpy() + 1e9
    write(table.assign(y=y, size=y - 1e9), "prices.csv")
    run("fit prices.csv -t y -o model --trees 20 --drop id -p max_depth=1")
    predicted = gpuforest.load("model").predict(table.assign(size=y - 1e9)[FEATURES])
    report = run("evaluate model prices.csv").out
    assert figure("RMSE", report) == pytest.approx(
        metrics.root_mean_squared_error(y, predicted), 1e-5
    )
    assert figure("R2", report) == round(metrics.r2_score(y, predicted), 4)


def test_evaluate_names_labels_that_the_model_never_saw(run, fail, table):
    run(FIT, "-t", "y")
    write(table.assign(y=table.y + "."), "new.csv")
    assert "'cheap.', 'dear.', and none of the model's classes" in fail("evaluate model new.csv")
    write(table.assign(y=table.y.replace("dear", "rich")), "new.csv")
    assert "never saw 'rich'" in run("evaluate model new.csv").err


def test_export_writes_models_that_predict_alike(run):
    X = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    model = gpuforest.RandomForestRegressor(3, random_state=0).fit(X, X[:, 0])
    gpuforest.save(model, "model")
    run("export model --out model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    given = session.get_inputs()[0]
    rows = X.astype(np.float64 if "double" in given.type else np.float32)
    assert session.run(None, {given.name: rows})[0].ravel() == pytest.approx(model.predict(X), 1e-5)
    run("export model --out model.pkl")
    assert pickle.loads(Path("model.pkl").read_bytes()).predict(X) == pytest.approx(
        model.predict(X)
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.csv -t y", "--out"),
        ("fit data.csv -o model", "--target"),
        ("fit absent.csv -t y -o model", "absent.csv: No such file"),
        ("fit data.csv -t y -o ./data.csv", "is the input"),
        ("fit data.csv -t y -o absent/model", "cannot be written"),
        ("fit data.csv -t y -o model -e Forrest", "no estimator 'Forrest'"),
        ("fit data.csv -t y -o model -p max_dept=3", "Did you mean 'max_depth'"),
        ("fit data.csv -t y -o model -p max_depth=-1", "max_depth"),
        ("fit data.csv -t y -o model --task regression", "line 2: column 'y' holds numbers"),
        ("fit data.csv -t y -o model -e IsolationForest", "takes no target"),
        ("fit data.csv -t day -o model", "neither numbers nor classes"),
        ("predict model data.csv -o link.csv", "is the input"),
        ("predict model data.csv -o model", "is the input"),
        ("predict model data.csv -o out.xlsx", "cannot write .xlsx"),
        ("predict data.csv data.csv", "not a file that gpuforest.save wrote"),
        ("predict model late.csv -o prices.csv", "line 201: column 'size'"),
        ("predict model late.csv", "line 201: column 'size'"),
        ("predict model narrow.csv", "no column 'code'"),
        ("predict model changed.parquet", "'day'"),
        ("predict model data.csv --device cuda:x", "device"),
        ("export model -o model", "is the input"),
        ("bench --target y", "need a file"),
        ("train", "No such command"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(fail, table, small_chunks, command, message):
    if command.startswith(("predict", "export")):
        gpuforest.save(gpuforest.DecisionTreeClassifier().fit(table[FEATURES], table.y), "model")
    Path("link.csv").hardlink_to("data.csv")
    table.assign(size=[*table["size"][:-1], "big"]).to_csv("late.csv", index=False)
    write(table.drop(columns="code"), "narrow.csv")
    table.assign(day=1.5).to_parquet("changed.parquet")
    assert message in fail(command)


def test_a_name_cannot_steer_the_terminal(run):
    Path("data.csv").write_text("\x1b[2Jx,y\n" + "1,a\n2,b\n" * 10)
    assert "\x1b" not in run("fit data.csv -t y -o model").out


def test_without_the_extra_one_line_says_what_to_install(fail, monkeypatch):
    monkeypatch.setattr(cli, "find_spec", lambda name: name != "duckdb")
    assert "pip install 'gpuforest[cli]'" in fail("info")


def test_help_and_info_start_without_the_heavy_packages():
    command = [sys.executable, "-X", "importtime", "-m", "gpuforest"]
    for word, expected in ("--help", "evaluate"), ("info", r"numba +available"):
        done = subprocess.run(
            [*command, word], cwd=ROOT, capture_output=True, text=True, check=True
        )
        assert re.search(expected, done.stdout)
        assert not re.search(r"\| +(sklearn|duckdb|pyarrow|pandas)$", done.stderr, re.MULTILINE)


def test_a_small_file_needs_no_numba_and_a_larger_one_uses_it(run, table, monkeypatch):
    opened = Mock(wraps=ArrayBackend)
    monkeypatch.setattr("gpuforest.backends.numba.backend.NumbaBackend", opened)
    run("fit data.csv -t y --drop id --trees 5 -o model")
    run("predict model data.csv --proba")
    run("evaluate model data.csv")
    assert not opened.called
    monkeypatch.setattr("gpuforest.cli.small_jobs._SMALL_PREDICT", 5)
    run("predict model data.csv")
    assert opened.called


@pytest.mark.parametrize(
    "options",
    [
        "-t id --task classification --estimator GradientBoosting --trees 4",
        "-t y --drop id --estimator AdaBoost --trees 400",
        "-t y --estimator Bagging --param estimator=ExtraTreesClassifier(n_estimators=200)",
    ],
)
def test_many_trees_on_a_small_file_are_no_small_job(options, fail, table, monkeypatch):
    opening = Mock(side_effect=ValueError("the kernels"))
    monkeypatch.setattr("gpuforest.backends.numba.backend.NumbaBackend", opening)
    write(table.assign(id=np.arange(len(table)) // 2))
    assert "the kernels" in fail(f"fit data.csv -o model {options}")


@pytest.mark.parametrize("count", ["ten", "none", "[1,2]"])
def test_a_number_of_trees_that_is_no_count_is_named(count, fail, table):
    command = f"fit data.csv -t y --drop id -o model --param n_estimators={count}"
    assert "'n_estimators' parameter" in fail(command)


def test_bench_scores_each_backend_beside_scikit_learn(run, table):
    report = run("bench data.csv -t y --drop id --trees 5").out
    scores = dict(re.findall(r"^  (\S+) .*x +([0-9.]+)$", report, re.MULTILINE))
    assert scores["numba"] == scores["array"]
    assert min(float(scores["numba"]), float(scores["scikit-learn"])) > 0.7
    assert "cuda" in report
    assert "R2" in run("bench --rows 100 --trees 1 --task regression --backend numba").out


def test_bench_generates_the_workloads_of_the_published_figures():
    for task, workload in (
        ("classification", workloads.binary),
        ("regression", workloads.regression),
    ):
        assert np.array_equal(bench.generated(task, 300).X_train, workload(600)[0][:300])


def test_the_demo_reads_digits(run):
    assert float(re.search(r"held-out images: ([\d.]+)%", run("demo").out)[1]) > 95
