"""A tree as text and in Graphviz's DOT. Neither needs matplotlib."""

import re
from numbers import Integral
from typing import Any, Literal

from gpuforest.inspection.forest_outline import outline_of
from gpuforest.inspection.outline import Request, Shown, shown_nodes
from gpuforest.inspection.rows import matrix_of
from gpuforest.inspection.wording import shortened, width_of
from gpuforest.plot.colours import GREY, node_colour

Leaves = int | Literal["auto"] | None


def export_text(
    model: Any,
    index: int = 0,
    *,
    X: Any = None,
    max_depth: int | None = None,
    max_leaves: Leaves = "auto",
    max_levels: int | None = 20,
) -> str:
    """A tree, or tree `index` of an ensemble, with a line for each node.

    Thresholds are exact. Given a table `X`, they are cut to the digits that its rows need.
    A large tree shows the nodes with the most rows, up to `max_leaves` ends: "auto" is 100, or all
    that are within `max_depth` if that is given. A set of categories names `max_levels`. None lifts
    a limit.
    """
    title, nodes = chosen_nodes(model, index, X, max_depth, max_leaves, max_levels, 100)
    last_child = {node.parent: place for place, node in enumerate(nodes)}
    lines, margins = [title], {-1: ""}
    for place, node in enumerate(nodes):
        joint, rail = ("`-- ", "    ") if last_child[node.parent] == place else ("|-- ", "|   ")
        if node.parent < 0:
            joint = rail = ""
        margins[place] = margins[node.parent] + rail
        details = ", ".join(filter(None, (node.answer, node.size, node.omitted)))
        lines.append(f"{margins[node.parent]}{joint}{node.condition}: {details}")
    return "\n".join(lines) + "\n"


def export_graphviz(
    model: Any,
    index: int = 0,
    *,
    X: Any = None,
    max_depth: int | None = None,
    max_leaves: Leaves = "auto",
    max_levels: int | None = 8,
) -> str:
    """A tree as DOT source, to be written as UTF-8. See `export_text`; "auto" is 32 leaves."""
    title, nodes = chosen_nodes(model, index, X, max_depth, max_leaves, max_levels, 32)
    font = 'fontname="sans-serif"'
    lines = [
        f"graph [rankdir=LR, ordering=out, nodesep=0.12, {font}];",
        f"graph [labelloc=t, label={_quoted([title])}];",
        f'node [shape=box, style="filled,rounded", color="{GREY}", {font}, fontsize=11];',
        f'edge [color="{GREY}", arrowsize=0.6];',
    ]
    for place, node in enumerate(nodes):
        label = _quoted(box_lines(node, 40))
        cut = ', style="filled,rounded,dashed"' * bool(node.omitted)
        lines.append(f'{place} [label={label}, fillcolor="{node_colour(node)}"{cut}];')
        if node.parent >= 0:
            lines.append(f"{node.parent} -> {place};")
    return "digraph tree {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def chosen_nodes(
    model: Any,
    index: int,
    X: Any,
    max_depth: int | None,
    max_leaves: Leaves,
    max_levels: int | None,
    usual_leaves: int,
) -> tuple[str, list[Shown]]:
    """The title and the nodes that the arguments of `export_text` ask for."""
    if max_leaves == "auto":
        max_leaves = usual_leaves if max_depth is None else None
    check_limits(0, max_depth=max_depth, max_levels=max_levels)
    check_limits(1, max_leaves=max_leaves)
    matrix = None if X is None else matrix_of(model, X)
    outline = outline_of(model, Request(index, matrix, max_levels))
    return outline.title, shown_nodes(outline, max_depth, max_leaves)


def check_limits(least: int, **limits: object) -> None:
    for name, limit in limits.items():
        if limit is not None and not (isinstance(limit, Integral) and int(limit) >= least):
            raise ValueError(f"{name} must be None or an integer from {least} up. Got {limit!r}.")


def box_lines(node: Shown, width: int) -> list[str]:
    details = ", ".join(filter(None, (node.answer, node.size)))
    texts = filter(None, (node.condition, details, node.omitted))
    return [line for text in texts for line in _wrapped(text, width)]


def _wrapped(text: str, width: int) -> list[str]:
    """An operator stays with its number, and a count with its noun."""
    lines: list[str] = []
    for word in re.split(r"(?<! [<>])(?<! [<>]=)(?<! or) (?!rows?$)", text):
        word = shortened(word, 2 * width)
        if lines and width_of(lines[-1] + word) < width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def _quoted(lines: list[str]) -> str:
    # Graphviz reads backslash escapes, and also HTML's entities, in a quoted label.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
