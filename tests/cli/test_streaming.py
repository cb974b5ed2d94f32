"""`predict` holds one chunk of a file at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gpuforest import RandomForestRegressor
from gpuforest.cli import sources


def test_the_memory_of_predict_does_not_grow_with_the_file(run, monkeypatch):
    rng, in_use, predict = np.random.default_rng(0), [], RandomForestRegressor.predict
    for name, n_rows in ("few", 200), ("short", 20_000), ("long", 200_000):
        columns = {column: rng.random(n_rows) for column in "aby"}
        pq.write_table(pa.table(columns), f"{name}.parquet", row_group_size=10_000)
    run("fit few.parquet --target y --out model --trees 2")

    def watched(self, X):
        in_use.append(pa.total_allocated_bytes())
        return predict(self, X)

    monkeypatch.setattr(sources, "CHUNK_ROWS", 5_000)
    monkeypatch.setattr(RandomForestRegressor, "predict", watched)
    run("predict model short.parquet --out short.csv")
    for_short = max(in_use)
    run("predict model long.parquet --out long.csv")
    assert len(in_use) >= 44
    assert max(in_use) < for_short + 500_000  # the long file's columns hold 3.2 MB
