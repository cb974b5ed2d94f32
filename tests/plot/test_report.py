"""The report, read back as a browser would parse it."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gpuforest as gf
from gpuforest.cli import main
from gpuforest.inspection import ProximityImputer, describe
from gpuforest.plot import canvas, quality, report, sections
from gpuforest.plot.subject import LeftOutError, subject_of


class Page(HTMLParser):
    """The pieces of text under each heading, and all tags and addresses."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.texts, self.heading = [], [], {"": []}, ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.addresses += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        if data.strip() and self.tags[-1:] == ["h2"]:
            self.heading, self.texts[data] = data, []
        elif data.strip():
            self.texts[self.heading].append(data)

    def __getitem__(self, heading):
        return "|".join(self.texts[heading])


@pytest.mark.filterwarnings("error:Glyph")
def test_a_classifiers_page_stands_alone_and_keeps_names_as_text(
    awkward, tmp_path, monkeypatch, device
):
    X, y, _ = awkward
    monkeypatch.setattr(canvas, "_installed_fonts", list)  # as on a machine without Chinese
    model = gf.RandomForestClassifier(25, oob_score=True, random_state=0, device=device).fit(X, y)
    html = report(model, X, y, tmp_path / "page.html", title="</title><script>报告")
    page = Page(html)
    assert (tmp_path / "page.html").read_bytes().decode() == html
    assert "Left out" not in page.texts
    assert page.texts[""].count("</title><script>报告") == 2
    assert not {"script", "link", "i", "iframe", "img"} & set(page.tags)
    assert all(address.startswith(("#", "data:image/png")) for address in page.addresses)
    assert not re.search(r"url\((?!#)|@import", html)
    for name in X:
        for heading in "Features", "Permutation importance", "SHAP values":
            assert name.replace("\n", "\\n") in page.texts[heading]
    assert set(y) <= set(page.texts["Proximities"])
    assert f"Accuracy|{model.oob_score_:.4f}" in page["Quality"]


@pytest.mark.parametrize("kind", [gf.RandomForestRegressor, gf.BaggingRegressor])
def test_training_rows_are_scored_out_of_bag_even_if_the_fit_did_not(kind):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(50, 2)), rng.normal(size=50), np.arange(50) % 5
    plain, scored = (
        kind(n_estimators=40, oob_score=scores, random_state=0).fit(X, y, weights)
        for scores in (False, True)
    )
    text = Page(quality.predictions(subject_of(plain, describe(plain), X, y)))[""]
    assert "On 40 training rows" in text
    assert f"R²|{scored.oob_score_:.4f}" in text


def test_other_rows_are_scored_and_out_of_bag_sections_say_why_not(awkward):
    X, y, _ = awkward
    model = gf.ExtraTreesClassifier(5, bootstrap=True, random_state=0).fit(X[:200], y[:200])
    X, y = X[200:], y[200:]
    html, predicted = report(model, X, y), model.predict(X)
    page = Page(html)
    precision, recall = (m(y, predicted, average=None) for m in (precision_score, recall_score))
    assert f"_low|{np.sum(y == '_low')}|{precision[1]:.3f}|{recall[1]:.3f}" in page["Quality"]
    assert "X had 200 rows and now has 100" in page["Left out"]
    assert "Out-of-bag error" not in page.texts
    assert report(model, X, y) == html


@pytest.mark.parametrize(
    ("model", "present", "absent"),
    [
        (gf.GradientBoostingRegressor(n_estimators=5), "Training loss", "Out-of-bag error"),
        (gf.AdaBoostRegressor(n_estimators=3), "Quality", "SHAP values"),
        (gf.IsolationForest(n_estimators=5), "Anomaly scores", "Permutation importance"),
        (gf.RandomTreesEmbedding(n_estimators=3), "Proximities", "SHAP values"),
        (ProximityImputer(n_estimators=3), "First tree", "SHAP values"),
        (gf.BaggingClassifier(GaussianNB(), 2), "Quality", "First tree"),
    ],
)
def test_each_kind_of_model_gets_what_has_a_meaning(model, present, absent):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = (X[:, 0] > 0).astype(int)
    page = Page(report(model.set_params(random_state=0).fit(X, y), X, y))
    assert present in page.texts
    assert absent not in page.texts
    assert absent in page.texts["Left out"]


def test_members_that_encode_text_themselves_get_the_text():
    X = pd.DataFrame({"town": list("abc") * 20})
    member = make_pipeline(OneHotEncoder(sparse_output=False), GaussianNB())
    model = gf.BaggingClassifier(member, 2, random_state=0).fit(X, X.town)
    assert "Accuracy|1.0000" in Page(report(model, X, X.town))["Quality"]


def test_no_ids_and_no_single_rows_targets_are_on_the_page():
    X = pd.DataFrame({"mail": [f"person{i}@example.org" for i in range(60)]})
    y = np.r_[987654.0, np.arange(59.0)]
    html = report(gf.DecisionTreeRegressor(random_state=0).fit(X, y))
    assert "mail in a set of 1 level" in html
    assert "example.org" not in html
    assert "987654" not in html


def test_large_jobs_are_cut_down_and_say_so(monkeypatch):
    X = np.random.default_rng(0).normal(size=(400, 2))
    model = gf.RandomForestRegressor(8, oob_score=False, random_state=0).fit(X, X.sum(axis=1))
    for name, limit in ("MOST_WALKS", 2000), ("MOST_SHUFFLED_WALKS", 1200), ("MOST_DOTS", 50):
        monkeypatch.setattr(sections, name, limit)
    monkeypatch.setattr(sections, "MOST_EXPLAINED_LEAVES", 60_000)
    page = Page(report(model, X, X.sum(axis=1)))
    assert "first 5 of 8 trees" in page["Out-of-bag error"]
    assert "first 3 of 8 trees" in page["Permutation importance"]
    assert "first 2 of 8 trees" in page["SHAP values"]
    assert "sample of 50 of 400 rows" in page["Proximities"]
    assert len(model.estimators_) == 8
    monkeypatch.setattr(quality, "MOST_ROWS", 70)
    assert "On a sample of 70 of 400 rows" in report(model, X + 1, X.sum(axis=1))


def test_wrong_rows_are_an_error_that_keeps_the_earlier_page(awkward, tmp_path):
    X, y, _ = awkward
    model, path = gf.DecisionTreeClassifier().fit(X, y), tmp_path / "page.html"
    path.write_text("earlier")
    for rows, target, message in [
        (X.iloc[:, :3], y, "feature names"),
        (X, y[:9], "y has 9"),
        (X, np.zeros(300), "none of the model's classes"),
        (None, y, "without X"),
    ]:
        with pytest.raises(ValueError, match=message):
            report(model, rows, target, path)
    assert path.read_text() == "earlier"


def test_the_command_recognises_the_training_file(awkward, tmp_path, monkeypatch, capfd):
    X, y, _ = awkward
    monkeypatch.chdir(tmp_path)
    table = X.set_axis(["年龄", "town", "price", "day", "member"], axis=1).assign(kind=y)
    table.loc[3, "kind"] = None
    table.to_csv("rows.csv", index=False)

    def run(words):
        return main(words.split())

    assert run("fit rows.csv -t kind -o a.model --trees 25 --drop-unlabelled") == 0
    assert run("report a.model rows.csv -o a.html --drop-unlabelled") == 0
    page = Page((tmp_path / "a.html").read_bytes().decode())
    assert "Left out" not in page.texts
    assert f"Accuracy|{gf.load('a.model').oob_score_:.4f}" in page["Quality"]
    assert "年龄" in page.texts["SHAP values"]

    assert run("report a.model -o b.html --title Plain") == 0
    assert "<h1>Plain</h1>" in (tmp_path / "b.html").read_bytes().decode()
    capfd.readouterr()
    assert run("report a.model rows.csv -o rows.csv") == 1
    assert "is the input" in capfd.readouterr().err


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1000])
def test_the_scale_of_y_spoils_no_figure(scale):
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = gf.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, X[:, 0] * scale)
    subject = subject_of(model, describe(model), X, X[:, 0] * scale)
    error = np.sqrt(np.mean((model.oob_prediction_ / scale - X[:, 0]) ** 2)) * scale
    texts = Page(quality.predictions(subject)).texts[""]
    assert texts[2] == f"{model.oob_score_:.4f}"
    assert float(texts[4]) == pytest.approx(error, rel=1e-3, abs=0)
    for write in (sections.permutation_importance, sections.out_of_bag_error) * (scale > 1):
        with pytest.raises(LeftOutError, match="beyond the range of float64"):
            write(subject)
