"""Compute combinations of features, and walk forests of them. Specification: `array/combine.py`."""

import numpy as np

from gpuforest.backends.array.predict import has_cells, leaf_cells
from gpuforest.backends.array.primitives import Segments
from gpuforest.backends.numba.compile import inlined, kernel, only_if
from gpuforest.backends.numba.frame import Fixed, Frame
from gpuforest.backends.workers import Workers, runs
from gpuforest.core.categories import KEYED, NO_COLUMN, NO_LEVEL, keyed_rank, level_of, ranking_of
from gpuforest.core.combinations import Inputs, plus_term, scaled
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Combinations, Forest
from gpuforest.core.sparse import SparseMatrix
from gpuforest.core.windows import Windows

_WALKS_AT_ONCE = 2**20
_BLOCK = 128  # rows whose terms are read together, while they are in the cache
_LANES = 64  # rows that step down a tree together, so that their loads overlap


def combine(
    inputs: Inputs, nodes: Segments, rows: Array, tree: Array, terms: Combinations
) -> Array:
    values = np.empty((terms.feature.shape[0], nodes.n_elements))
    arrays = {
        "bounds": np.ascontiguousarray(nodes.bounds, np.int64),
        "rows": np.ascontiguousarray(rows, np.int64),
        "tree": np.ascontiguousarray(tree, np.int32),
        "feature": np.ascontiguousarray(terms.feature, np.int32),
        "coefficient": np.ascontiguousarray(terms.coefficient, np.float32),
    }
    sizes = {"n_lines": len(values), "n_nodes": nodes.n_segments, "n_terms": terms.n_terms}
    job = Frame(**arrays, **sizes, values=values, x=np.empty(_BLOCK))
    if isinstance(inputs.X, SparseMatrix):
        _combine_stored(job, source_of(inputs), _columns(inputs.X))
    else:
        _combine(job, source_of(inputs))
    return values


def _columns(X: SparseMatrix) -> Frame:
    assert X.transposed is not None
    return Frame(
        start=X.transposed.row_start,
        rows=X.transposed.columns,
        reader=np.zeros(X.shape[0], np.int32),
        cells_per_row=2 * X.values.size // X.shape[0],  # to spread and to clear
    )


def find_leaves(forest: Forest, X: Array, workers: Workers) -> Array:
    return _leaves_by_tree(forest, X, slice(0, forest.n_trees), workers).T.copy()


def _leaves_by_tree(forest: Forest, X: Array, trees: slice, workers: Workers) -> Array:
    """The leaves of a host forest, as (n_trees, n_rows) int32."""
    assert forest.scaling is not None
    leaves = np.zeros((trees.stop - trees.start, X.shape[0]), dtype=np.int32)
    source = source_of(Inputs(X, *forest.scaling, ranking_of(forest)))
    lanes = {"row": np.empty(_LANES, np.int64), "split": np.empty(_LANES, np.int64)}
    walk = Frame(**lanes, leaves=leaves, n_rows=X.shape[0], stop=workers.stop)
    step = _walk_stored if isinstance(X, SparseMatrix) else _walk
    step(forest.cached("walk", lambda: _splits(forest)), source, walk, trees.start, trees.stop)
    workers.check()
    return leaves


def add_leaves(
    forest: Forest, X: Array, trees: slice, counts: Array | None, sums: Array, workers: Workers
) -> None:
    total = np.ascontiguousarray(sums)
    sizes = {"n_rows": len(sums), "n_outputs": forest.n_outputs}
    cells = forest.cached("cell frame", lambda: _cells(forest))
    for run in runs(trees.stop - trees.start, _WALKS_AT_ONCE // len(sums)):
        some = slice(trees.start + run.start, trees.start + run.stop)
        leaves = _leaves_by_tree(forest, X, some, workers)
        if counts is not None:
            leaves[counts[run] != 0] = -1
        _add(cells, Frame(leaves=leaves, sums=total, **sizes), some.start, some.stop)
    sums[...] = total


def _splits(forest: Forest) -> Frame:
    branches, terms = forest.branches, forest.combinations
    assert terms is not None
    return Frame(
        first=forest.split_start,
        threshold=np.ascontiguousarray(branches.threshold),
        missing_left=np.ascontiguousarray(branches.missing_left),
        children=np.ascontiguousarray(branches.children, np.int32),
        feature=np.ascontiguousarray(terms.feature, np.int32),
        coefficient=np.ascontiguousarray(terms.coefficient, np.float32),
        n_terms=terms.n_terms,
    )


def _cells(forest: Forest) -> Frame:
    if has_cells(forest):
        start, column, amount = leaf_cells(forest)
    else:
        start, amount = np.arange(forest.n_leaves + 1), forest.leaves.mean
        column = np.zeros(forest.n_leaves)
    return Frame(
        first=np.ascontiguousarray(forest.leaf_start, np.int64),
        start=np.ascontiguousarray(start, np.int64),
        column=np.ascontiguousarray(column, np.int32),
        amount=np.ascontiguousarray(amount, np.float64),
    )


def source_of(inputs: Inputs) -> Frame:
    X, ranking = inputs.X, inputs.ranking
    if is_sparse := isinstance(X, SparseMatrix):
        fields = {"X": X.values, "row_start": X.row_start, "columns": X.columns}
        fields["spread"] = np.zeros(X.shape[1], X.dtype)
    elif isinstance(X, Windows):
        fields = {"X": X.values, "row_step": X.row_step, "step": 1}
    else:
        X = np.require(X, requirements="A")
        row_step, step = (stride // X.itemsize for stride in X.strides)
        fields = {"X": X, "row_step": row_step, "step": step}
    return Frame(
        **fields,
        **({} if ranking is None else ranking._asdict()),
        centre=np.ascontiguousarray(inputs.centre),
        factor=np.ascontiguousarray(inputs.factor),
        is_sparse=Fixed(is_sparse),
        is_ranked=Fixed(ranking is not None),
    )


@only_if("is_sparse", otherwise=0.0)
def _stored(source: Frame, feature: int) -> float:
    """Of the row that is spread out."""
    return np.float64(source.spread[feature])


@inlined
def _spread(source: Frame, row: int, is_read: bool) -> None:
    """Write a sparse row out in full, so that a term is one load; or clear it again."""
    for cell in range(source.row_start[row], source.row_start[row + 1]):
        source.spread[source.columns[cell]] = source.X[cell] if is_read else 0.0


@only_if("is_sparse", False, otherwise=0.0)
def _cell(source: Frame, row: int, feature: int) -> float:
    return np.float64(source.X[row * source.row_step + feature * source.step])


@only_if("is_ranked", otherwise=0.0)
def _rank(source: Frame, tree: int, feature: int, x: float) -> float:
    column = source.column[feature]
    if column == NO_COLUMN:
        return x
    n_levels, order = np.int64(source.n_levels[column]), tree * source.n_columns + column
    level = level_of(x, np.float64(n_levels))
    if level == NO_LEVEL:
        return np.nan
    if source.first[order] == KEYED:
        return np.float64(keyed_rank(source.key[order], level, n_levels))
    return np.float64(source.ranks[source.first[order] + level])


@inlined
def raw(source: Frame, tree: int, row: int, feature: int) -> float:
    x = _stored(source, feature) if source.is_sparse else _cell(source, row, feature)
    return _rank(source, tree, feature, x) if source.is_ranked else x


@inlined
def _read(source: Frame, tree: int, row: int, feature: int) -> float:
    return scaled(raw(source, tree, row, feature), source.centre[feature], source.factor[feature])


@inlined
def _value(source: Frame, terms: Frame, first: int, tree: int, row: int) -> float:
    total = np.float64(terms.coefficient[first]) * _read(source, tree, row, terms.feature[first])
    for term in range(first + 1, first + terms.n_terms):
        z = _read(source, tree, row, terms.feature[term])
        total = plus_term(total, np.float64(terms.coefficient[term]), z)
    return total


@inlined
def _add_term(
    job: Frame, source: Frame, term: int, node: int, first: int, n: int, to: int, opens: bool
) -> None:
    """To `n` values from `to` on. Apart from the reads, these loops run on vectors."""
    feature, coefficient = job.feature[term], np.float64(job.coefficient[term])
    centre, factor, tree = source.centre[feature], source.factor[feature], job.tree[node]
    for lane in range(n):
        job.x[lane] = raw(source, tree, job.rows[first + lane], feature)
    if opens:
        for lane in range(n):
            job.values[to + lane] = coefficient * scaled(job.x[lane], centre, factor)
    else:
        for lane in range(n):
            z = scaled(job.x[lane], centre, factor)
            job.values[to + lane] = plus_term(job.values[to + lane], coefficient, z)


@kernel
def _combine(job: Frame, source: Frame) -> None:
    n_entries = job.bounds[job.n_nodes]
    for node in range(job.n_nodes):
        stop = job.bounds[node + 1]
        for block in range(job.bounds[node], stop, _BLOCK):
            n = min(_BLOCK, stop - block)
            for line in range(job.n_lines):
                first, to = (line * job.n_nodes + node) * job.n_terms, line * n_entries + block
                for term in range(first, first + job.n_terms):
                    _add_term(job, source, term, node, block, n, to, term == first)


@kernel
def _combine_stored(job: Frame, source: Frame, columns: Frame) -> None:
    """Most rows store none of a node's features, and so have the values of a row of zeros."""
    n_entries = job.bounds[job.n_nodes]
    for node in range(job.n_nodes):
        start, stop, tree = job.bounds[node], job.bounds[node + 1], job.tree[node]
        are_marked = _mark_rows(job, columns, node)
        for line in range(job.n_lines if are_marked else 0):
            of_zeros = _value(source, job, (line * job.n_nodes + node) * job.n_terms, tree, 0)
            for entry in range(start, stop):
                job.values[line * n_entries + entry] = of_zeros
        for entry in range(start, stop):
            row = job.rows[entry]
            if columns.reader[row] == node + 1 or not are_marked:
                _spread(source, row, True)
                for line in range(job.n_lines):
                    first = (line * job.n_nodes + node) * job.n_terms
                    job.values[line * n_entries + entry] = _value(source, job, first, tree, row)
                _spread(source, row, False)


@inlined
def _mark_rows(job: Frame, columns: Frame, node: int) -> bool:
    """Give the node's number to the rows that store one of its features, unless those are many."""
    n_left = (job.bounds[node + 1] - job.bounds[node]) * columns.cells_per_row
    for line in range(job.n_lines):
        first = (line * job.n_nodes + node) * job.n_terms
        for term in range(first, first + job.n_terms):
            start, stop = columns.start[job.feature[term]], columns.start[job.feature[term] + 1]
            n_left -= stop - start
            if n_left < 0:
                return False
            for cell in range(start, stop):
                columns.reader[columns.rows[cell]] = node + 1
    return True


@inlined
def _child(splits: Frame, source: Frame, split: int, tree: int, row: int) -> int:
    x = _value(source, splits, split * splits.n_terms, tree, row)
    right = np.int64(x > splits.threshold[split])
    if x != x:
        right = 1 - np.int64(splits.missing_left[split])
    return splits.children[2 * split + right]


@kernel
def _walk_stored(splits: Frame, source: Frame, walk: Frame, first_tree: int, stop: int) -> None:
    for row in range(walk.n_rows):
        if walk.stop[0]:
            return
        _spread(source, row, True)
        for tree in range(first_tree, stop):
            root = splits.first[tree]
            child = np.int64(0 if root < splits.first[tree + 1] else ~0)
            while child >= 0:
                child = np.int64(_child(splits, source, root + child, tree, row))
            walk.leaves[(tree - first_tree) * walk.n_rows + row] = ~child
        _spread(source, row, False)


@kernel
def _walk(splits: Frame, source: Frame, walk: Frame, first_tree: int, stop_tree: int) -> None:
    for tree in range(first_tree, stop_tree):
        root, line = splits.first[tree], (tree - first_tree) * walk.n_rows
        if root == splits.first[tree + 1] or walk.stop[0]:
            continue
        for block in range(0, walk.n_rows, _LANES):
            n_going = min(_LANES, walk.n_rows - block)
            for lane in range(n_going):
                walk.row[lane], walk.split[lane] = block + lane, root
            while n_going:
                n_lanes, n_going = n_going, 0
                for lane in range(n_lanes):  # on their own, these steps overlap
                    walk.split[lane] = _child(
                        splits, source, walk.split[lane], tree, walk.row[lane]
                    )
                for lane in range(n_lanes):
                    row, child = walk.row[lane], walk.split[lane]
                    walk.leaves[line + row] = ~child
                    walk.row[n_going], walk.split[n_going] = row, root + child
                    n_going += np.int64(child >= 0)


@kernel
def _add(cells: Frame, job: Frame, first_tree: int, stop_tree: int) -> None:
    """A negative leaf adds nothing."""
    for tree in range(first_tree, stop_tree):
        for row in range(job.n_rows):
            leaf = job.leaves[(tree - first_tree) * job.n_rows + row]
            if leaf >= 0:
                leaf += cells.first[tree]
                for cell in range(cells.start[leaf], cells.start[leaf + 1]):
                    job.sums[row * job.n_outputs + cells.column[cell]] += cells.amount[cell]
