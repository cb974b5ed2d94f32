"""Several sums over the sides of cuts, for the price of one."""

from gpuforest.backends.array.histograms import WORD_BITS, Histogram
from gpuforest.backends.array.primitives import Segments
from gpuforest.core.elementwise import Array


class PackedSums:
    """Sums of columns that hold an int64 for each row, none negative.

    No side has more than its whole node, so columns with small totals share a word without carries:

        weights 1 2 1, products 1 0 1, in 3 bits each  ->  0o11 + 0o02 + 0o11 = 0o24
    """

    def __init__(self, histogram: Histogram, nodes: Segments, columns: list[Array]) -> None:
        self._histogram, self._columns = histogram, columns
        self.whole = [nodes.sum(column) for column in columns]  # each (n_nodes,)
        self._n_bits = [max(1, int(nodes.xp.max(whole)).bit_length()) for whole in self.whole]
        self._words: list[dict[int, int]] = []  # the first bit of each of their columns
        n_used = WORD_BITS
        for index, n_bits in enumerate(self._n_bits):
            if n_used + n_bits > WORD_BITS:
                self._words.append({})
                n_used = 0
            self._words[-1][index] = n_used
            n_used += n_bits
        self._left: dict[int, Array] = {}  # of one word only, as there may be hundreds of outputs

    def sides(self, index: int) -> tuple[Array, Array]:
        """A column's sums on the left and on the right of each cut."""
        if index not in self._left:
            self._left = self._sum_word(next(word for word in self._words if index in word))
        return self._left[index], self._histogram.spread(self.whole[index]) - self._left[index]

    def _sum_word(self, word: dict[int, int]) -> dict[int, Array]:
        first, *others = word
        packed = sum((self._columns[i] << word[i] for i in others), self._columns[first])
        sums, left = self._histogram.left_sums(packed, sum(self._n_bits[i] for i in word)), {}
        for index in reversed(others):
            left[index] = sums >> word[index]
            sums &= (1 << word[index]) - 1
        return {first: sums, **left}
