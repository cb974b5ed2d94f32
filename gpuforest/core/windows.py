"""The patches of an image as the rows of a matrix, without a copy of any."""

from dataclasses import dataclass
from typing import Any

from array_api_compat import array_namespace

from gpuforest.core.elementwise import Array


@dataclass(frozen=True)
class Windows:
    """Overlapping runs of an array: cell (row, column) is `values[row * row_step + column]`."""

    values: Array  # (n_values,) float32 or float64, contiguous
    row_step: int
    shape: tuple[int, int]

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return array_namespace(self.values)

    def __getitem__(self, index: tuple[Array, Array]) -> Array:
        rows, columns = index
        return self.values[rows * self.row_step + columns]
