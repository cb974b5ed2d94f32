"""The lines of ID3 and C4.5 in `benchmarks.variants`."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.variant_trials import Quality, Speed


def as_frame(name: str, files: dict[str, Path]) -> tuple[Any, Any]:
    """With its categories as they are, since these trees give each level a branch."""
    import pandas as pd

    table = pd.read_parquet(files[name])
    return table, pd.factorize(table.pop(table.columns[-1]), sort=True)[0]


QUALITY = [
    Quality(variant, name, make=partial(as_frame, name))
    for variant in ("ID3Classifier", "C45Classifier")
    for name in ("votes", "adult")
]
SPEED = [Speed("ID3Classifier", 20), Speed("C45Classifier", 20)]
