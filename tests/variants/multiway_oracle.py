"""C4.5 by plain recursion, a row at a time. A crowd is a dict from row to weight."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

Z = 0.6744897501960817


def entropy(weights):
    weights = [w for w in weights if w > 1e-12]
    return -sum(w / sum(weights) * math.log2(w / sum(weights)) for w in weights)


def upper(n, e):
    if e < 1:
        flawless = n * (1 - 0.25 ** (1 / n))
        return flawless + e * (upper(n, 1) - flawless)
    if e + 0.5 >= n:
        return n
    f = (e + 0.5) / n
    root = math.sqrt(f * (1 - f) / n + Z * Z / (4 * n * n))
    return n * (f + Z * Z / (2 * n) + Z * root) / (1 + Z * Z / n)


@dataclass
class Node:
    crowd: dict
    test: tuple | None = None  # a feature, and a threshold or None
    children: dict = field(default_factory=dict)

    @property
    def weight(self):
        return sum(self.crowd.values())

    def leaves(self):
        return [x for child in self.children.values() for x in child.leaves()] or [self]


class Oracle:
    def __init__(self, X, y, categorical, prunes=True, raises=True):
        self.X, self.y, self.categorical, self.raises, self.n_raised = X, y, categorical, raises, 0
        self.root = self.grow(dict.fromkeys(range(len(y)), 1.0))
        self.collapse(self.root)
        if prunes:
            self.root = self.prune(self.root)

    def classes(self, crowd):
        sums = Counter()
        for row, weight in crowd.items():
            sums[self.y[row]] += weight
        return sums

    def errors(self, crowd):
        return max(0, sum(crowd.values()) - max(self.classes(crowd).values()))

    def branch(self, x, test):
        value = x[test[0]]
        return None if np.isnan(value) else int(value if test[1] is None else value > test[1])

    def parts(self, crowd, test):
        parts = defaultdict(dict)
        for row, weight in crowd.items():
            parts[self.branch(self.X[row], test)][row] = weight
        gaps = parts.pop(None, {})
        return dict(sorted(parts.items())), gaps

    def divided(self, crowd, test):
        parts, gaps = self.parts(crowd, test)
        known = sum(sum(part.values()) for part in parts.values())
        return {
            branch: part | {row: w * sum(part.values()) / known for row, w in gaps.items()}
            for branch, part in parts.items()
        }

    def rate(self, crowd, test):
        """The gain, split information and weights of the branches."""
        parts, gaps = self.parts(crowd, test)
        sizes = [sum(part.values()) for part in parts.values()]
        known = {row: w for row, w in crowd.items() if row not in gaps}
        fall = sum(sizes) * entropy(self.classes(known).values())
        fall -= sum(sum(x.values()) * entropy(self.classes(x).values()) for x in parts.values())
        return fall / sum(crowd.values()), entropy([*sizes, sum(gaps.values())]), sizes

    def offer(self, crowd, feature):
        if feature in self.categorical:
            gain, info, sizes = self.rate(crowd, (feature, None))
            return (gain, info, None) if sum(x >= 2 - 1e-6 for x in sizes) > 1 else None
        column, cuts = self.X[:, feature], []
        for low, high in pairwise(sorted({column[r] for r in crowd if not np.isnan(column[r])})):
            gain, info, sizes = self.rate(crowd, (feature, low))
            if min(sizes) >= max(2, min(25, 0.1 * sum(sizes) / len(set(self.y)))) - 1e-6:
                cuts.append((gain, info, column[column <= (low + high) / 2].max()))
        if not cuts:
            return None
        gain, *rest = max(cuts, key=lambda cut: round(cut[0], 10))
        gain -= math.log2(len(cuts)) / sum(crowd.values())
        return (gain, *rest) if gain > 1e-12 else None

    def grow(self, crowd):
        if len(self.classes(crowd)) == 1 or sum(crowd.values()) < 4 - 1e-6:
            return Node(crowd)
        offers = {f: x for f in range(self.X.shape[1]) if (x := self.offer(crowd, f))}
        bar = sum(x[0] for x in offers.values()) / max(1, len(offers)) - 0.001
        ratios = {f: round(x[0] / x[1], 10) for f, x in offers.items() if x[0] >= max(bar, 1e-12)}
        if not ratios:
            return Node(crowd)
        feature = max(ratios, key=ratios.get)
        test = feature, offers[feature][2]
        return Node(crowd, test, {b: self.grow(x) for b, x in self.divided(crowd, test).items()})

    def collapse(self, node):
        if sum(self.errors(x.crowd) for x in node.leaves()) >= self.errors(node.crowd) - 0.001:
            node.test, node.children = None, {}
        for child in node.children.values():
            self.collapse(child)

    def estimate(self, node):
        return sum(upper(x.weight, self.errors(x.crowd)) for x in node.leaves())

    def recounted(self, node, crowd):
        if node is None or node.test is None:
            return Node(crowd)
        parts = self.divided(crowd, node.test).items()
        return Node(
            crowd, node.test, {b: self.recounted(node.children.get(b), x) for b, x in parts}
        )

    def prune(self, node):
        if node.test is None:
            return node
        node.children = {branch: self.prune(child) for branch, child in node.children.items()}
        heaviest = max(node.children.values(), key=lambda child: round(child.weight, 9))
        raised = self.recounted(heaviest, node.crowd)
        a, b = self.estimate(Node(node.crowd)), self.estimate(node)
        c = self.estimate(raised) if self.raises else math.inf
        if a <= b + 0.1 and a <= c + 0.1:
            return Node(node.crowd)
        if c <= b + 0.1:
            self.n_raised += 1
            return self.prune(raised)
        return node

    def shares(self, x, node=None):
        node = node or self.root
        if node.test and (branch := self.branch(x, node.test)) is None:
            return sum(self.shares(x, c) * c.weight / node.weight for c in node.children.values())
        if node.test and branch in node.children:
            return self.shares(x, node.children[branch])
        return np.array([self.classes(node.crowd)[k] for k in np.unique(self.y)]) / node.weight


def problem(seed, n_rows=150, missing=0.0):
    """Two categories and three numbers, with noisy labels of three classes."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(0, (3, 6), (n_rows, 2)), rng.integers(0, 12, (n_rows, 3)) / 2]
    y = ((X[:, 0] == 1) + (X[:, 2] + X[:, 3] > 5) * 1 + (X[:, 1] % 3 == 0) * (X[:, 4] > 2)) % 3
    y = np.where(rng.random(n_rows) < 0.25, rng.integers(0, 3, n_rows), y)
    return np.where(rng.random(X.shape) < missing, np.nan, X), y
