"""An ensemble's trees, and the rows that they drew, one by one. They are derived on demand."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from gpuforest.backends.array.backend import ArrayBackend
from gpuforest.core import keys
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.records import ROW_MASK
from gpuforest.engine.edit import some_trees
from gpuforest.engine.sampling import AllRows, Bootstrap, GroupBootstrap, RowSampler, draw_rows
from gpuforest.estimators.base import SequenceOfMembers, Start, TreeEnsemble
from gpuforest.estimators.tree import SingleTree


class RowDraws(NamedTuple):
    """What it takes to draw the rows of a tree again."""

    rows: Array | None  # the rows that have weight, or None for all
    n_rows: int  # of those
    n_draws: int | None  # None takes each once
    weights: Array | None = None  # (n_rows,) a row's chance is in proportion
    with_replacement: bool = True
    groups: Array | None = None  # (n_rows,) int32; see `GroupBootstrap`

    def sampler(self) -> RowSampler:
        """For trees that take every row, or draw with replacement."""
        if self.n_draws is None:
            return AllRows(self.n_rows)
        if self.groups is None:
            return Bootstrap(self.n_rows, self.n_draws, self.weights)
        return GroupBootstrap(self.groups, self.n_draws, self.weights)

    def of_tree(self, tree_key: Array) -> Array:
        if self.n_draws is None:
            places = np.arange(self.n_rows)
        elif self.groups is not None:
            entries, _ = self.sampler().entries(ArrayBackend(), tree_key[None])
            places = np.repeat(entries & ROW_MASK, entries >> 32)
        else:
            sizes = self.n_rows, self.n_draws
            places = draw_rows(tree_key[None], *sizes, self.weights, self.with_replacement)[0]
        rows = places if self.rows is None else self.rows[places]
        return rows.astype(np.int32) if rows[-1] < 2**31 else rows


class Stage(NamedTuple):
    """The trees that one call of `fit` added. A warm start may change the parameters."""

    trees: range
    template: SingleTree  # not fitted
    draws: RowDraws
    n_pooled_features: int | None = None


class _Stages:
    # Declared outside the dataclass, which would take them for parameters.
    _stages: tuple[Stage, ...]
    estimator_: SingleTree


@dataclass(eq=False, repr=False)
class EnsembleOfMembers(_Stages, SequenceOfMembers, TreeEnsemble, ABC):
    """An ensemble that can show each of its trees as an estimator."""

    @property
    def estimators_(self) -> list[SingleTree]:
        """Each tree as a fitted estimator. Changing this list does not change the ensemble."""
        return list(self._forest.cached("members", lambda: list(self._members())))

    @estimators_.setter
    def estimators_(self, members: object) -> None:
        raise AttributeError(
            "estimators_ is derived from the fitted trees, and cannot be set. Add trees with "
            "warm_start=True, or edit the copy that gpuforest.to_sklearn returns."
        )

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, in rising order and as often as it drew them."""
        return [stage.draws.of_tree(key) for _, stage, key in self._trees()]

    def __len__(self) -> int:
        return self._forest.n_trees  # without making the members

    @abstractmethod
    def _wrapped(self, member: SingleTree, tree: Forest, stage: Stage, key: Array) -> SingleTree:
        """`member`, fitted as this forest of one tree."""

    def _stage_attributes(self, start: Start, stage: Stage) -> dict[str, Any]:
        earlier = () if start.earlier is None else self._stages
        stages = (*earlier, stage) if stage.trees else earlier
        return {"_stages": stages, "estimator_": copy(stages[-1].template)}

    def _template(self, cls: type[SingleTree], **fixed: Any) -> SingleTree:
        """A tree with the parameters that it has in common with the ensemble."""
        names = {field.name for field in fields(cls)} - {"random_state", "verbose"}
        return cls(**{name: getattr(self, name) for name in names if hasattr(self, name)} | fixed)

    def _trees(self) -> Iterator[tuple[int, Stage, Array]]:
        n_trees = self._forest.n_trees
        tree_keys = keys.tree_keys(self._fitted.seed, 0, n_trees)
        return ((tree, stage, tree_keys[tree]) for stage in self._stages for tree in stage.trees)

    def _members(self) -> Iterator[SingleTree]:
        forest = self._forest
        for tree, stage, key in self._trees():
            member = copy(stage.template)
            member.random_state = int(key) % 2**31  # for whoever clones it and fits the clone
            yield self._wrapped(member, some_trees(forest, range(tree, tree + 1)), stage, key)
