"""A table whose names and levels are awkward to print, and figures that need no screen."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def awkward():
    """X, its classes and a quantity."""
    rng, n_rows = np.random.default_rng(0), 300
    towns = ["北京", 'a,"b"', "<b>x</b>", "$5^ or $6", "C:\\new", "x\ny"]
    days = pd.to_timedelta(rng.integers(0, 365, n_rows), "D")
    X = pd.DataFrame(
        {
            "年龄": rng.integers(18, 80, n_rows).astype(float),
            '<script>"town"</script>': rng.choice(towns, n_rows),
            "_price$\\bad{$&amp;": np.where(rng.random(n_rows) < 0.2, np.nan, rng.random(n_rows)),
            "signed\nup": pd.Timestamp("2024-01-01") + days,
            "member\\": rng.random(n_rows) < 0.5,
        }
    )
    age, town, price, date, member = (X[name] for name in X)
    score = 1.0 * (age > 50) + town.isin(towns[:3]) + price.fillna(1.5) + (date > "2024-07-01")
    score = (score + member + rng.normal(0, 0.1, n_rows)).to_numpy()
    return X, np.array(["_low", "中等", "$\\high{$<i>"])[np.digitize(score, [2.2, 3.2])], score
