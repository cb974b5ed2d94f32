"""Each picture holds the numbers that it stands for, and users' names as plain text."""

import io
import warnings
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from scipy import sparse
from scipy.spatial.distance import pdist

import gpuforest as gf
from gpuforest import inspection, plot
from gpuforest.plot.canvas import font_families
from gpuforest.plot.colours import class_colour

# The machine may have no font for Chinese.
pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")


@pytest.fixture(scope="module")
def forest(awkward):
    X, y, _ = awkward
    return gf.RandomForestClassifier(12, max_depth=5, random_state=0).fit(X, y)


def drawn_text(ax):
    """Drawing fails on a broken formula, as some of the awkward names would be."""
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return "\n".join(text.get_text() for text in ax.figure.findobj(Text))


def tick_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def printed(names):
    return [name.replace("\n", "\\n") for name in names]


def test_a_trees_text_stays_in_boxes_that_do_not_overlap(forest):
    for given in None, plt.subplots(figsize=(18, 14))[1]:
        ax = plot.tree(forest, 1, ax=given)
        if given:  # as a layout would, once the other axes are filled
            ax.set_position((0.1, 0.1, 0.4, 0.4))
        assert "tree 1 of 12" in drawn_text(ax)
        boxes = [patch.get_window_extent() for patch in ax.patches]
        assert len(boxes) == 19
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        for text in ax.texts[1:]:
            corners = text.get_window_extent(dpi=ax.figure.dpi).get_points()
            assert any(box.padded(2).count_contains(corners) == 2 for box in boxes)


def test_a_very_deep_tree_fits_a_figure():
    model = gf.DecisionTreeClassifier().fit(np.arange(105.0)[:, None], np.arange(105) % 2)
    ax = plot.tree(model, max_leaves=None)
    assert len(ax.patches) == 209
    assert max(ax.figure.get_size_inches()) <= 80


def test_bars_are_the_importances_from_the_largest_down(forest, awkward):
    X, y, _ = awkward
    permuted = inspection.oob_permutation_importance(forest, X, y).importances_mean
    for data, sizes in ((), forest.feature_importances_), ((X, y), permuted):
        ax, order = plot.importances(forest, *data, max_features=4), np.argsort(-sizes)[:4]
        assert [bar.get_width() for bar in ax.patches] == sizes[order].tolist()
        assert tick_names(ax) == printed(X.columns[order])
        assert "Top 4 of 5 features" in drawn_text(ax)


def test_the_curve_starts_at_one_tree(forest, awkward):
    X, y, _ = awkward
    trees, errors = plot.oob_curve(forest, X, y).lines[0].get_data()
    assert trees.tolist() == list(range(1, 13))
    np.testing.assert_array_equal(errors, inspection.oob_curve(forest, X, y))


def test_shap_dots_and_bars_are_the_values(forest, awkward):
    X = awkward[0][:40]
    values = inspection.shap_values(forest, X)[0]
    ax = plot.shap_summary(forest, X, output=forest.classes_[0])
    assert f"SHAP value for {forest.classes_[0]}" in drawn_text(ax)
    for name, dots in zip(tick_names(ax), ax.collections, strict=True):
        np.testing.assert_allclose(dots.get_offsets()[:, 0], values[:, printed(X).index(name), 0])

    ax = plot.shap_summary(forest, X)
    order = [printed(X).index(name) for name in tick_names(ax)]
    widths = [bar.get_width() for bar in ax.patches]
    np.testing.assert_allclose(widths, np.abs(values).mean(axis=0)[order].ravel())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == forest.classes_.tolist()


def test_classes_beyond_the_legend_share_one_bar():
    X, y = np.arange(120.0)[:, None], np.arange(120) // 3
    model = gf.DecisionTreeClassifier().fit(X, y)
    ax, values = plot.shap_summary(model, X), inspection.shap_values(model, X)[0]
    *named, others = (text.get_text() for text in ax.get_legend().get_texts())
    assert others == f"and {40 - len(named)} more"
    assert ax.patches[-1].get_width() == pytest.approx(abs(values[..., len(named) :]).sum() / 120)


def test_boostings_one_score_counts_against_the_first_class():
    X = np.arange(40.0)[:, None]
    model = gf.GradientBoostingClassifier(n_estimators=3).fit(X, np.where(X[:, 0] < 20, "a", "b"))
    for output, sign in (None, 1), ("a", -1):
        ax = plot.shap_summary(model, X, output=output, max_rows=30)
        assert ax.get_title() == "A sample of 30 of 40 rows"
        assert np.sign(ax.collections[0].get_offsets()[[0, -1], 0]).tolist() == [-sign, sign]


def test_a_surface_is_the_prediction_with_other_features_at_their_usual_values(awkward, device):
    X, _, y = awkward
    X, y = X[:101], y[:101]
    age, town, price, date, member = X
    model = gf.RandomForestRegressor(5, random_state=0, device=device).fit(X, y)
    ax = plot.decision_surface(model, X, y, [age, town], resolution=7)
    left, right, _, _ = ax.images[0].get_extent()
    ages, towns = left + (np.arange(7) + 0.5) * (right - left) / 7, sorted(set(X[town]))
    usual = {
        name: X[name].dropna().sort_values().pipe(lambda x: x.iloc[(len(x) - 1) // 2])
        for name in (price, date, member)
    }
    grid = pd.DataFrame({age: np.tile(ages, 6), town: np.repeat(towns, 7), **usual})
    np.testing.assert_allclose(ax.images[0].get_array().ravel(), model.predict(grid))
    assert tick_names(ax) == printed(towns)
    assert age in drawn_text(ax)


def test_dots_and_regions_of_a_class_share_its_colour():
    X, y = sparse.csr_array([[0.0, 0, 0], [0, 1, 0], [9, 0, 0], [9, 1, 1]]), ["_b", "_b", "a", "a"]
    ax = plot.decision_surface(gf.DecisionTreeClassifier().fit(X, y), X, y, resolution=4)
    colours = [to_rgb(class_colour(label)) for label in (0, 0, 1, 1)]
    np.testing.assert_allclose(ax.images[0].get_array()[0, :, :3], colours)
    np.testing.assert_allclose(ax.collections[0].get_facecolors()[:, :3], colours)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_b", "a"]


def test_dates_label_an_axis_and_anomalies_score_high(awkward):
    X = awkward[0].iloc[:, [3, 0]]
    ax = plot.decision_surface(gf.IsolationForest(n_estimators=30, random_state=0).fit(X), X)
    scores = ax.images[0].get_array()
    assert scores[0, 0] > scores[100, 100]
    for place, label in zip(ax.get_xticks(), ax.get_xticklabels(), strict=True):
        assert pd.Timestamp(label.get_text()).timestamp() == place
    assert len(ax.get_xticks()) > 1


def test_three_groups_lie_at_the_corners_of_a_triangle_with_sides_of_one():
    X, y = np.repeat([0.0, 1, 2], 5)[:, None], np.repeat(list("abc"), 5)
    ax = plot.proximity_map(gf.DecisionTreeClassifier().fit(X, y), X, y)
    distances = pdist(ax.collections[0].get_offsets())
    np.testing.assert_allclose(distances, pdist(X) > 0, atol=1e-7)


def test_rows_that_share_no_leaf_still_get_a_place():
    X = np.arange(200.0)[:, None]
    ax = plot.proximity_map(gf.DecisionTreeRegressor().fit(X, X[:, 0]), X, X[:, 0])
    np.testing.assert_allclose(np.square(ax.collections[0].get_offsets()).sum(axis=0), 0.5)


def test_a_font_is_added_for_characters_that_the_usual_one_lacks():
    # Matplotlib ships STIX, which has this script letter. DejaVu Sans does not.
    X = pd.DataFrame({"\U0001d49c": [0.0, 1.0]})
    assert font_families("plain é") == plt.rcParams["font.family"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert X.columns[0] in drawn_text(plot.tree(gf.DecisionTreeRegressor().fit(X, [0, 1])))


def test_bad_arguments_are_named_and_leave_no_figure(forest, awkward):
    X, y, _ = awkward
    for call, message in [
        (lambda: plot.importances(forest, X), "both X and y"),
        (lambda: plot.importances(gf.IsolationForest(n_estimators=2).fit(X)), "no trees that"),
        (lambda: plot.decision_surface(forest, X, features=["age", 1]), "'age', which is no"),
        (lambda: plot.decision_surface(forest, X, features=[1, 1]), "two different"),
        (lambda: plot.decision_surface(forest, X, y[:5]), "300 rows, but y has 5"),
        (lambda: plot.shap_summary(forest, X[:2], output="other"), "one of classes_"),
        (lambda: plot.proximity_map(forest, X[:2]), "at least 3 rows"),
        (lambda: plot.oob_curve(forest, X[::-1], y[::-1]), "training data"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert not plt.get_fignums()
