"""`gpuforest demo`: a random forest on the handwritten digits that scikit-learn ships."""

from time import perf_counter

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from gpuforest import RandomForestClassifier


def demo() -> None:
    X, y = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    print(f"Handwritten digits: {len(X_train):,} images of 8 x 8 pixels to train on.")

    forest = RandomForestClassifier(n_estimators=200, oob_score=True, random_state=0)
    for label in ("First fit, with compiling or loading the hot loops", "Second fit"):
        start = perf_counter()
        forest.fit(X_train, y_train)
        print(f"{label}: {perf_counter() - start:.2f} s on {forest.device_}")

    print(f"Out-of-bag accuracy: {forest.oob_score_:.1%}")
    print(f"Accuracy on {len(X_test)} held-out images: {forest.score(X_test, y_test):.1%}")
    print("Importance of each pixel, in percent:")
    for pixels in forest.feature_importances_.reshape(8, 8):
        print("".join(f"{100 * importance:5.1f}" for importance in pixels))
