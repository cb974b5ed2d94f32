"""The pictures of docs/explaining.md. It needs pandas.

python examples/explaining.py docs/images
"""

import sys
from pathlib import Path

from matplotlib.axes import Axes
from PIL import Image
from sklearn.datasets import load_breast_cancer

from gpuforest import RandomForestClassifier, plot
from gpuforest.inspection import describe


def save(axes: Axes, path: Path) -> None:
    axes.figure.savefig(path, dpi=100)
    # A palette makes the file a third of the size.
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def main(folder: Path) -> None:
    data = load_breast_cancer(as_frame=True)
    X, y = data.data, data.target_names[data.target]
    model = RandomForestClassifier(300, oob_score=True, random_state=0).fit(X, y)
    print(describe(model))
    print(plot.export_text(model, X=X, max_depth=2))
    pair = X[["worst area", "worst concave points"]]
    of_pair = RandomForestClassifier(random_state=0).fit(pair, y)
    pictures = {
        "oob_curve": plot.oob_curve(model, X, y),
        "importances": plot.importances(model, X, y, max_features=10),
        "shap_summary": plot.shap_summary(model, X, max_features=8),
        "decision_surface": plot.decision_surface(of_pair, pair, y),
        "proximity_map": plot.proximity_map(model, X, y),
        "tree": plot.tree(model, X=X, max_depth=3),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, axes in pictures.items():
        save(axes, folder / f"{name}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
