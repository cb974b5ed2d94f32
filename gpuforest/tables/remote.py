"""What a fit asks of a matrix that lies in other processes."""

from abc import ABC, abstractmethod

from gpuforest.core.elementwise import Array


class RemoteMatrix(ABC):
    """The engine's float matrix. Its holders grow and walk the trees; the rest of a fit is here."""

    shape: tuple[int, int]

    @abstractmethod
    def __getitem__(self, rows: slice) -> Array:
        """A few rows, fetched to the host."""

    @abstractmethod
    def of_rows(self, rows: Array) -> "RemoteMatrix":
        """The rows with these rising numbers, left where they are."""

    @abstractmethod
    def keyed_sum(self) -> int:
        """`fingerprint.keyed_sum` of the whole."""
