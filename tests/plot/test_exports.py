"""Trees as text and DOT say what the model does."""

import operator
import re
import shutil
import subprocess
import sys
from datetime import time
from xml.etree import ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import gpuforest as gf
from gpuforest import plot
from gpuforest.inspection.outline import Branch, Node, Outline
from gpuforest.plot import export_graphviz, export_text

COMPARISONS = {"<=": operator.le, "<": operator.lt, ">": operator.gt, ">=": operator.ge}


def lines_of(text):
    """The depth, condition and details of each node."""
    found = (re.fullmatch(r"([|` -]*)(.*): (.*)", line) for line in text.splitlines()[1:])
    return [(len(match[1]) // 4, match[2], match[3]) for match in found]


def holds(condition, X):
    """The rows for which a reader would take the printed condition to be true."""
    name, test = condition.split(" ", 1)
    x, takes_missing = X[name], test.endswith("or missing")
    test = test.removesuffix(" or missing")
    if test.startswith("is "):
        answers = {"missing": x.isna(), "not missing": x.notna(), "True": x, "False": x.eq(False)}
        result = answers[test[3:]]
    elif test.startswith(("in ", "= ")):
        result = x.isin(test.split(" ", 1)[1].strip("{}").split(", "))
    else:
        sign, text = test.split(" ", 1)
        result = COMPARISONS[sign](x, pd.Timestamp(text) if x.dtype.kind == "M" else float(text))
    return (result | (x.isna() & takes_missing)).to_numpy()


def followed(text, X):
    """The details of the line at which each row ends."""
    reached, ends = {0: np.ones(len(X), dtype=bool)}, np.full(len(X), "", dtype=object)
    lines = lines_of(text)
    for (depth, condition, details), after in zip(lines[1:], [*lines[2:], (0,)], strict=True):
        reached[depth] = reached[depth - 1] & holds(condition, X)
        if after[0] <= depth:
            assert (ends[reached[depth]] == "").all()
            ends[reached[depth]] = details
    return ends


def mixed_table(seed, n_rows=120):
    rng = np.random.default_rng(seed)
    waits = pd.to_timedelta(rng.integers(0, 10**12, n_rows), "us")
    X = pd.DataFrame(
        {
            "tenths": rng.integers(0, 40, n_rows) / 10,
            "tiny": rng.normal(size=n_rows) * 1e-10,
            "day": 20240131.0 + rng.integers(0, 5, n_rows),
            "town": rng.choice(list("abcdefg"), n_rows),
            "size": pd.Categorical(rng.choice(list("SML"), n_rows), list("SML"), ordered=True),
            "seen": pd.Timestamp("2024-01-01") + waits,
            "member": rng.random(n_rows) < 0.5,
        }
    )
    for name in "tenths", "town", "seen":
        X.loc[rng.random(n_rows) < 0.15, name] = None
    return X, rng.permutation(n_rows).astype(float)


def values_of(ends):
    return [float(re.match(r"\D+ (\S+),", details)[1]) for details in ends]


@pytest.mark.parametrize("kind", [gf.DecisionTreeRegressor, gf.ExtraTreeRegressor])
def test_following_the_printed_conditions_gives_the_prediction(kind, device):
    X, y = mixed_table(0)
    model, new = kind(random_state=0, device=device).fit(X, y), mixed_table(1)[0]
    exact, short = (export_text(model, X=rows, max_leaves=None) for rows in (None, X))
    assert values_of(followed(exact, new)) == model.predict(new).tolist()
    assert values_of(followed(exact, X)) == values_of(followed(short, X)) == y.tolist()
    assert len(short) < len(exact)


@pytest.mark.parametrize(
    ("values", "exact", "short"),
    [
        ([20240131.0, 20240132.0], "<= 20240131.5", "<= 20240131.5"),
        ([0.1, 0.7], "< 0.4", "<= 0.4"),
        (np.float32([1.9, 3.0]), "<= 2.449999988079071", "<= 2.45"),
        ([2**62 + 1, 2**62 + 2], f"<= {2**62 + 1}", f"<= {2**62 + 1}"),
        (np.array(["2024-03-05", "2024-03-06"], "M8[s]"), "<= 2024-03-05 12:00", "<= 2024-03-05"),
        (np.array(["1500-03-05", "1500-03-07"], "M8[s]"), "<= 1500-03-06", "<= 1500-03-06"),
        (
            pd.to_datetime([1_700_000_000_000_000_001, 1_700_000_000_000_000_002]),
            *["<= 2023-11-14 22:13:20.000000001"] * 2,
        ),
        (
            pd.to_datetime(["2024-03-05 08:00+08:00", "2024-03-05 10:00+08:00"]),
            "<= 2024-03-05 01:00 UTC",
            "<= 2024-03-05 00:00 UTC",
        ),
        (pd.to_timedelta([1, 2], "D"), "<= 1 day 12:00", "<= 1 day"),
        (pd.to_timedelta([-2, -1], "s"), "<= -00:00:01.5", "<= -00:00:02"),
        ([time(9, 30), time(10, 30)], "<= 10:00", "<= 10:00"),
        ([False, True], "is False", "is False"),
        ([1.0, np.nan], "is not missing", "is not missing"),
    ],
)
def test_a_threshold_reads_in_the_terms_of_its_column(values, exact, short):
    X = pd.DataFrame({"x": values})
    model = gf.DecisionTreeClassifier().fit(X, [0, 1])
    for rows, expected in (None, exact), (X, short):
        condition = lines_of(export_text(model, X=rows))[1][1]
        assert condition.removesuffix(" or missing") == f"x {expected}"


def test_ids_that_float64_would_merge_print_exactly():
    ids = [0, 2**62, 2**62 + 1, 2**62 + 2]
    model = gf.DecisionTreeClassifier().fit(pd.DataFrame({"id": ids}), [0, 0, 0, 1])
    assert lines_of(export_text(model))[1][1] == f"id <= {2**62 + 1} or missing"


def test_a_worked_example():
    X = pd.DataFrame({"town": [*"aabbcc", None] * 20, "age": [1, 2, 1, 2, 1, 5, 5] * 20})
    model = gf.DecisionTreeRegressor().fit(X, 1e9 + np.array([0, 0, 0, 0, 8, 9, 9] * 20))
    assert export_text(model, max_depth=1).splitlines() == [
        "DecisionTreeRegressor",
        "all rows: value 1000000003.71, 140 rows",
        "|-- town in {a, b}: value 1000000000, 80 rows",
        "`-- town = c or missing: value 1000000008.67, 60 rows, 2 leaves not shown",
    ]


def test_long_lists_of_levels_are_cut_or_turned_round():
    X = pd.DataFrame({"id": [f"n{i:02}" for i in range(30)] * 40})
    model = gf.DecisionTreeClassifier().fit(X, X.id < "n02")
    sides = {line[1] for line in lines_of(export_text(model, max_levels=3))[1:]}
    assert sides == {"id in {n00, n01}", "id not in {n00, n01} or missing"}
    assert "id in {n02 and 27 more}" in export_text(model, max_levels=1)


def test_a_tree_deeper_than_the_recursion_limit_prints_whole_or_cut():
    n_rows = 1100
    model = gf.DecisionTreeClassifier().fit(np.arange(n_rows * 1.0)[:, None], np.arange(n_rows) % 2)
    whole = lines_of(export_text(model, max_leaves=None))
    assert max(line[0] for line in whole) == model.get_depth() == n_rows - 1
    assert export_graphviz(model, max_leaves=None).count("->") == 2 * n_rows - 2
    cut = export_text(model)
    assert len(lines_of(cut)) == 199
    assert f"{n_rows - 99:,} leaves not shown" in cut


def test_each_tree_of_boosting_shows_what_it_adds():
    X, y = load_iris(return_X_y=True, as_frame=True)
    X.columns = list("abcd")
    model = gf.GradientBoostingClassifier(n_estimators=2, max_depth=2, random_state=0).fit(X, y)
    for index, member in enumerate(model.estimators_.ravel()):
        text = export_text(model, index)
        assert text.splitlines()[0].endswith(f"tree {index} of 6, score of {index % 3}")
        np.testing.assert_allclose(values_of(followed(text, X)), 0.1 * member.predict(X), 1e-3)


def test_an_isolation_tree_shows_path_lengths():
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=16)})
    model = gf.IsolationForest(n_estimators=1, random_state=0).fit(X)
    typical = 2 * (np.log(15) + np.euler_gamma) - 2 * 15 / 16
    lengths = np.array(values_of(followed(export_text(model), X)))
    np.testing.assert_allclose(2 ** -(lengths / typical), -model.score_samples(X), 1e-3)


def test_a_member_with_some_of_the_features_has_the_ensembles_names_and_classes():
    X, y = mixed_table(0)
    y = np.where(y > 70, "high", "low")
    model = gf.BaggingClassifier(n_estimators=3, max_features=3, random_state=0).fit(X, y)
    shown = [end.split()[0] for end in followed(export_text(model, -1), X)]
    labels = model.estimators_[2].predict(X.iloc[:, model.estimators_features_[2]])
    assert shown == model.classes_[labels].tolist()


def test_several_outputs_medians_lone_leaves_and_sparse_rows():
    X = sparse.csr_array([[0.0], [0.0], [0.0], [1.0]])
    two = gf.DecisionTreeClassifier().fit(X, [["a", "x"], ["a", "y"], ["a", "y"], ["b", "z"]])
    assert "x0 <= 0.5 or missing: a (100%), y (67%), 3 rows" in export_text(two, X=X)
    median = gf.DecisionTreeRegressor(criterion="absolute_error").fit(X, [1, 2, 4, 100])
    assert "all rows: value 3, 4 rows" in export_text(median)
    assert export_text(gf.DecisionTreeRegressor().fit(X, [7] * 4)).endswith(": value 7, 4 rows\n")
    assert "all rows: 4 rows" in export_text(gf.RandomTreesEmbedding(n_estimators=2).fit(X))


class Multiway(BaseEstimator):
    def fit(self):
        self.rows_ = {"sun": 5, "fog": 1, "rain": 2.5}
        return self

    def _outline(self, request):
        branches = [Branch(f"sky = {sky}", sky) for sky in self.rows_]
        nodes = {sky: Node(n_rows, np.array([0.0, 1.0]), 1) for sky, n_rows in self.rows_.items()}
        nodes[None] = Node(8.5, np.array([0.5, 0.5]), 3, lambda: branches)
        return Outline("Weather", None, nodes.get, [["stay", "play"]])


def test_a_model_may_bring_its_own_tree_with_more_branches():
    model = Multiway().fit()
    assert export_text(model, max_leaves=2).splitlines() == [
        "Weather",
        "all rows: stay (50%), 8.5 rows, 1 smaller branch not shown",
        "|-- sky = sun: play (100%), 5 rows",
        "`-- sky = rain: play (100%), 2.5 rows",
    ]
    assert re.findall(r"\d -> \d", export_graphviz(model)) == ["0 -> 1", "0 -> 2", "0 -> 3"]
    assert len(plot.tree(model).patches) == 4


def test_dot_escapes_what_graphviz_would_interpret():
    X = pd.DataFrame({'a"\\N&lt;\n': [0, 1]})
    dot = export_graphviz(gf.DecisionTreeClassifier().fit(X, ["北京", "x\\"]))
    assert r'label="a\"\\N&amp;lt;\\n <= 0.5\n北京 (100%), 1 row"' in dot


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_names_as_they_are(awkward):
    X, y, _ = awkward
    dot = export_graphviz(gf.DecisionTreeClassifier(random_state=0).fit(X, y), max_leaves=None)
    svg = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    drawn = " ".join(ET.fromstring(svg.stdout).itertext())
    for name in [*X, *y]:
        assert name.replace("\n", "\\n") in drawn


def test_the_exports_need_no_matplotlib_and_pictures_say_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for module in "exports", "colours":
        monkeypatch.delitem(sys.modules, f"gpuforest.plot.{module}")
    assert "x0 <= 0.5" in plot.export_text(gf.DecisionTreeClassifier().fit([[0], [1]], [0, 1]))
    with pytest.raises(ImportError, match=r"gpuforest\[plot\]"):
        _ = plot.tree


def test_bad_arguments_are_named():
    X, y = np.arange(20.0)[:, None], [0, 1] * 10
    with pytest.raises(NotFittedError):
        export_text(gf.RandomForestClassifier())
    with pytest.raises(ValueError, match="one of its estimators_"):
        export_text(gf.BaggingClassifier(GaussianNB(), random_state=0).fit(X, y))
    model = gf.RandomForestClassifier(3).fit(X, y)
    for name, value in ("index", 3), ("max_depth", -1), ("max_leaves", 0), ("max_levels", 1.5):
        with pytest.raises(ValueError, match=f"{name} must .* Got {value}"):
            export_text(model, **{name: value})


def test_a_name_that_ends_like_an_operator_wraps_like_any_other():
    X = pd.DataFrame({"<" + "n" * 76 + ">": [0.0, 1.0]})
    dot = plot.export_graphviz(gf.DecisionTreeClassifier().fit(X, [0, 1]))
    assert f"{X.columns[0]}\\n<= 0.5" in dot
