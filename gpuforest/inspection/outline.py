"""A tree as people read it, with any number of branches per node, and the part of it to show.

Every export and picture of a tree is drawn from an `Outline`. A model whose trees are not in a
`Forest` offers its own through a method `_outline(request: Request) -> Outline`.
"""

import heapq
from collections.abc import Callable, Sequence
from itertools import accumulate, count
from typing import Any, NamedTuple

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.inspection.rows import column_of
from gpuforest.inspection.wording import counted, digits_apart, number

_MOST_VALUES = 4


class Request(NamedTuple):
    tree: int = 0  # its index in the ensemble
    matrix: Array | None = None  # rows for which a shortened threshold must stay true
    max_levels: int | None = None  # that one condition names
    longest_list: int | None = None  # a column with more levels than this has none named

    def sorted_values(self, feature: int) -> Array | None:
        if self.matrix is None:
            return None
        values = column_of(self.matrix, feature)
        return np.sort(values[~np.isnan(values)])


class Branch(NamedTuple):
    condition: str  # printable, such as "age <= 30.5 or missing"
    child: Any  # whatever `Outline.node` knows the child by


class Node(NamedTuple):
    n_rows: float
    value: Array  # the shares of all outputs' classes, or the quantities, or empty
    n_leaves: int  # at or below it
    branches: Callable[[], Sequence[Branch]] = tuple  # worded only if they are shown


class Outline(NamedTuple):
    title: str
    root: Any
    node: Callable[[Any], Node]
    classes: Sequence[Sequence[str]] = ()  # printable, of each output
    quantity: str = "value"  # what `Node.value` is if there are no classes


class Shown(NamedTuple):
    """A node to draw. Lists of them are in preorder."""

    parent: int  # its place in the list; -1 for the root
    depth: int
    condition: str
    answer: str  # what it predicts, or ""
    size: str  # its rows
    omitted: str  # what was cut off below it, or ""
    is_end: bool  # nothing is shown below it
    label: int | None  # its likeliest class, if there is one output of classes
    intensity: float  # in [0, 1]: how sure of that it is, or how high its value is


def shown_nodes(
    outline: Outline, max_depth: int | None, max_leaves: int | None, fewest_rows: int = 0
) -> list[Shown]:
    """The nodes with the most rows open first. One below `fewest_rows` keeps its answer back."""
    nodes, children, n_omitted = _opened(outline, max_depth, max_leaves)
    told = [node.value for node in nodes if len(node.value) and node.n_rows >= fewest_rows]
    firsts = [float(value[0]) for value in told] or [0.0]
    digits = max(map(digits_apart, zip(*(v[:_MOST_VALUES] for v in told), strict=True)), default=4)
    lowest, spread = min(firsts), max(firsts) - min(firsts)

    shown: list[Shown] = []
    waiting = [(0, -1, 0, "all rows")]
    while waiting:
        own, parent, depth, condition = waiting.pop()
        node, below, omitted = nodes[own], children.get(own, []), ""
        if not below and node.n_leaves > 1:
            omitted = f"{node.n_leaves:,} leaves not shown"
        elif n_omitted.get(own):
            omitted = f"{counted(n_omitted[own], 'smaller branch', 'smaller branches')} not shown"
        answer, label, intensity = "", None, 0.0
        if len(node.value) and node.n_rows >= fewest_rows:
            if outline.classes:
                answer, label, intensity = _of_classes(node.value, outline.classes)
            else:
                values = [number(value, digits) for value in node.value[:_MOST_VALUES]]
                answer = f"{outline.quantity} {_listed(values, len(node.value))}"
                intensity = (node.value[0] - lowest) / spread if 0 < spread < np.inf else 0.0
        words = condition, answer, counted(node.n_rows, "row"), omitted
        waiting += [(child, len(shown), depth + 1, text) for text, child in reversed(below)]
        shown.append(Shown(parent, depth, *words, not below, label, float(intensity)))
    return shown


def _opened(
    outline: Outline, max_depth: int | None, max_leaves: int | None
) -> tuple[list[Node], dict[int, list[Branch]], dict[int, int]]:
    """The nodes, and by their places there: the branches shown, and how many are not."""
    nodes, n_omitted = [outline.node(outline.root)], {}
    children: dict[int, list[Branch]] = {}
    ends = [(0.0, 0, 0)]  # minus the rows, the place and the depth of each node that may open
    n_ends = 1
    while ends and n_ends != max_leaves:
        _, own, depth = heapq.heappop(ends)
        if depth == max_depth or not (branches := nodes[own].branches()):
            continue
        found = [(branch.condition, outline.node(branch.child)) for branch in branches]
        room = len(found) if max_leaves is None else max_leaves - n_ends + 1
        largest = heapq.nlargest(room, range(len(found)), key=lambda b: found[b][1].n_rows)
        children[own], n_omitted[own] = [], len(found) - len(largest)
        for place, branch in zip(count(len(nodes)), sorted(largest)):
            condition, node = found[branch]
            nodes.append(node)
            children[own].append(Branch(condition, place))
            heapq.heappush(ends, (-node.n_rows, place, depth + 1))
        n_ends += len(largest) - 1
    return nodes, children, n_omitted


def _of_classes(value: Array, classes: Sequence[Sequence[str]]) -> tuple[str, int | None, float]:
    outputs = np.split(value, list(accumulate(map(len, classes)))[:-1])
    answers = [
        f"{names[int(shares.argmax())]} ({_percent(shares.max())})"
        for names, shares in zip(classes[:_MOST_VALUES], outputs, strict=False)
    ]
    if len(classes) > 1:
        return _listed(answers, len(classes)), None, 0.0
    lead = np.diff(np.sort(value)[-2:], prepend=0.0)[-1]
    return answers[0], int(value.argmax()), float(lead)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share < 0.995 or share == 1 else ">99%"


def _listed(texts: list[str], n_all: int) -> str:
    return ", ".join(texts) + (f" and {n_all - len(texts):,} more" if n_all > len(texts) else "")
