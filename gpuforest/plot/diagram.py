"""A tree as boxes from left to right, where long conditions cost no height."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from gpuforest.core.elementwise import Array
from gpuforest.inspection.outline import Shown
from gpuforest.plot.canvas import axes_for, font_families, keep_as_text
from gpuforest.plot.colours import GREY, node_colour
from gpuforest.plot.exports import Leaves, box_lines, chosen_nodes

# In points.
_FONT, _LINE, _PADDING, _GAP, _STEP, _TITLE = 9.0, 12.0, 5.0, 6.0, 20.0, 22.0
_LARGEST_FIGURE = 72.0 * 80


def tree(
    model: Any,
    index: int = 0,
    *,
    X: Any = None,
    max_depth: int | None = None,
    max_leaves: Leaves = "auto",
    max_levels: int | None = 5,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree, or tree `index` of an ensemble. See `export_text`; "auto" is 10 leaves.

    A new figure is as large as the tree needs. In a given `ax`, the text shrinks to fit.
    """
    title, nodes = chosen_nodes(model, index, X, max_depth, max_leaves, max_levels, 10)
    lines = [box_lines(node, 30) for node in nodes]
    font = FontProperties(family=font_families(title + "".join(map("".join, lines))), size=_FONT)
    widths = np.array([max(_width(line, font) for line in box) for box in lines]) + 2 * _PADDING
    heights = np.array([len(box) for box in lines]) * _LINE + _PADDING
    left, middle = _layout(nodes, widths, heights)
    size = np.array([max(*(left + widths), _width(title, font)), max(middle + heights / 2)]) + _GAP

    if ax is None:
        inches = size * min(1.0, _LARGEST_FIGURE / size.max()) / 72
        ax = axes_for(None, *inches)
        ax.figure.set_layout_engine("none")  # type: ignore[union-attr]
        ax.set_position((0, 0, 1, 1))
    ax.set(xlim=(0, size[0]), ylim=(size[1], 0), aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    scale = _scale_of(ax)

    ends = np.stack([left + widths, middle], axis=1)
    elbows = [
        [ends[p], (left[n] - _STEP / 2, middle[p]), (left[n] - _STEP / 2, y), (left[n], y)]
        for n, (p, y) in enumerate(zip((node.parent for node in nodes), middle, strict=True))
    ]
    ax.add_collection(LineCollection(elbows[1:], colors=GREY, linewidths=scale), autolim=False)
    texts = [_ScaledText(_GAP, _TITLE / 2, title, va="center")]
    for node, box, x, y, width, height in zip(
        nodes, lines, left, middle, widths, heights, strict=True
    ):
        frame = FancyBboxPatch((x, y - height / 2), width, height, "round,pad=0,rounding_size=4")
        frame.set(fc=node_colour(node), ec=GREY, lw=0.7 * scale, ls="--" if node.omitted else "-")
        ax.add_artist(frame)
        tops = y + _LINE * (np.arange(len(box)) - len(box) / 2 + 0.75)
        texts += [_ScaledText(x + _PADDING, top, line) for top, line in zip(tops, box, strict=True)]
    for text in texts:
        text.set(size=_FONT * scale, in_layout=False)
        ax.add_artist(text)
    keep_as_text(texts)
    return ax


class _ScaledText(Text):
    """Grows and shrinks with the boxes, when a layout or a window resizes the axes."""

    def draw(self, renderer: Any) -> None:
        self.set_fontsize(_FONT * _scale_of(self.axes))
        super().draw(renderer)


def _scale_of(ax: Any) -> float:
    """The points on the page for each of the diagram's."""
    return ax.bbox.width * 72 / ax.figure.dpi / abs(ax.viewLim.width)


def _width(line: str, font: FontProperties) -> float:
    # Hinting can widen text on a screen by a few percent.
    return 1.04 * text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]


def _layout(nodes: list[Shown], widths: Array, heights: Array) -> tuple[Array, Array]:
    """The left edge and the middle height of each box. Each subtree has a band to itself."""
    needed = np.zeros(len(nodes))  # by the bands of a node's children
    band = heights + _GAP
    for place in reversed(range(1, len(nodes))):
        band[place] = max(band[place], needed[place])
        needed[nodes[place].parent] += band[place]
    band[0] = max(band[0], needed[0])

    left, top = np.full(len(nodes), _GAP), np.full(len(nodes), _TITLE)
    taken = (band - needed) / 2
    for place, node in enumerate(nodes[1:], 1):
        left[place] = left[node.parent] + widths[node.parent] + _STEP
        top[place] = top[node.parent] + taken[node.parent]
        taken[node.parent] += band[place]
    return left, top + band / 2
