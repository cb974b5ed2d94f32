"""A multiway tree in the user's terms: as an `Outline`, and as rules."""

from functools import cache, partial
from typing import Any

import numpy as np

from gpuforest.core.elementwise import Array
from gpuforest.engine.multiway.tree import LEAF, Tree
from gpuforest.inspection.conditions import class_names, feature_name, level_name, threshold_sides
from gpuforest.inspection.outline import Branch, Node, Outline, Request
from gpuforest.inspection.wording import counted
from gpuforest.tables.schema import BOOLEAN, ORDERED


class TreeReader:
    """With `edges`, levels are those of ID3: 0 for missing values, then bins or levels."""

    def __init__(
        self, model: Any, tree: Tree, request: Request, edges: list[Array | None] | None = None
    ) -> None:
        if request.tree not in (0, -1):
            raise ValueError(f"index must be 0, since there is one tree. Got {request.tree!r}.")
        self.tree, self.request, self.edges = tree, request, edges
        self.title, self.schema = type(model).__name__, model._schema
        self.classes = class_names(model)
        self.sorted_values, self.sides = cache(request.sorted_values), cache(self._sides)

    def outline(self) -> Outline:
        return Outline(self.title, 0, self._node, self.classes)

    def rules(self) -> str:
        path: list[str] = []
        lines, waiting = [], [(0, Branch("", 0))]
        while waiting:
            depth, (condition, node) = waiting.pop()
            path[depth:] = [condition]
            waiting += [(depth + 1, branch) for branch in reversed(self._branches(node))]
            if self.tree.feature[node] == LEAF:
                opening = f"if {' and '.join(path[1:])} then" if depth else "always"
                lines.append(f"{opening} {self._answer(node)}\n")
        return "".join(lines)

    def _answer(self, node: int) -> str:
        shares, weight = self._node(node).value, float(self.tree.weight[node])
        amounts = [counted(round(weight, 1), "case")]
        if errors := round(weight * (1 - float(shares.max())), 1):
            amounts.append(counted(errors, "error"))
        return f"{self.classes[0][shares.argmax()]} ({', '.join(amounts)})"

    def _node(self, node: int) -> Node:
        tree, shares = self.tree, np.zeros(len(self.classes[0]))
        cells = slice(*tree.cells.bounds[node : node + 2])
        shares[tree.nodes.cell_label[cells]] = tree.cell_share[cells]
        n_rows = round(float(tree.weight[node]), 6)
        return Node(n_rows, shares, int(tree.n_leaves[node]), partial(self._branches, node))

    def _branches(self, node: int) -> list[Branch]:
        tree, feature, first = self.tree, int(self.tree.feature[node]), self.tree.first_child[node]
        if feature == LEAF:
            return []
        children = range(first, first + tree.n_children[node])
        if np.isnan(threshold := float(tree.threshold[node])):
            texts = [self._level(feature, int(tree.nodes.level[child])) for child in children]
        else:
            texts = list(self.sides(feature, threshold))
        name = feature_name(self.schema, feature)
        return [Branch(f"{name} {x}", child) for x, child in zip(texts, children, strict=True)]

    def _level(self, feature: int, level: int) -> str:
        if self.edges is not None:
            if (level := level - 1) < 0:
                return "is missing"
            if (edges := self.edges[feature]) is not None:
                bounds = [self.sides(feature, float(x))[1] for x in edges[:level][-1:]]
                bounds += [self.sides(feature, float(x))[0] for x in edges[level:][:1]]
                return " and ".join(bounds) or "is not missing"
        column = self.schema.columns[feature]
        if column.kind == BOOLEAN:
            return f"is {bool(level)}"
        return f"= {level_name(column.levels[level])}" if self._may_name(feature) else "= a level"

    def _sides(self, feature: int, threshold: float) -> tuple[Any, Any]:
        column = self.schema.columns[feature]
        if column.kind != ORDERED:
            return threshold_sides(column, threshold, self.sorted_values(feature))
        last = level_name(column.levels[int(threshold)]) if self._may_name(feature) else "a level"
        return f"<= {last}", f"> {last}"

    def _may_name(self, feature: int) -> bool:
        longest, n_levels = self.request.longest_list, len(self.schema.columns[feature].levels)
        return self.request.max_levels != 0 and (longest is None or n_levels <= longest)
