"""What a user of pandas and scikit-learn writes in place of `gpuforest fit` and the like.

python -m benchmarks.script fit|predict|evaluate DATA MODEL [TREES or OUT]
"""

import sys

import joblib
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import classification_report


def main(command: str, data: str, model: str, option: str = "") -> None:
    X = pd.read_csv(data) if data.endswith(".csv") else pd.read_parquet(data)
    y = X.pop("y")
    if command == "fit":
        joblib.dump(RandomForestClassifier(int(option), n_jobs=-1).fit(X, y), model)
    elif command == "predict":
        pd.DataFrame({"prediction": joblib.load(model).predict(X)}).to_csv(option, index=False)
    else:
        print(classification_report(y, joblib.load(model).predict(X)))


if __name__ == "__main__":
    main(*sys.argv[1:])
