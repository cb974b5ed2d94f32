"""What every estimator with one `Forest` shares: growing it, walking it, and its fitted state.

Estimators are dataclasses, so a subclass states only the parameters and defaults that it adds. A
fit computes everything first and ends with `_set_fitted`: one that fails changes nothing.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from gpuforest.backends.protocol import Backend
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.engine import devices, grow
from gpuforest.engine.budget import NoRoomError, grow_in_free_memory
from gpuforest.engine.edit import extended
from gpuforest.estimators.parameters import PARAMETERS, Parameter, check_parameter
from gpuforest.estimators.rules import seed_of
from gpuforest.tables.arrays import beside, is_on_gpu
from gpuforest.tables.columns import check_column_names, column_names
from gpuforest.tables.fingerprint import DueFingerprint, Fingerprint
from gpuforest.tables.reading import check_column_count, learn_table, matrix_for
from gpuforest.tables.schema import Schema
from gpuforest.tables.sources import Source, open_source

Step = Callable[[Backend, Forest, Array], Array]


class Fitted(NamedTuple):
    """The trees, and what it takes to add more of the same."""

    forest: Forest
    seed: int = 0
    fingerprint: Fingerprint | None = None  # None where there are no warm starts
    sampling: object = None  # how every tree drew its rows; None if they did not all draw alike


class _FittedAttributes:
    # Declared outside the dataclass, which would take them for parameters.
    _fitted: Fitted
    _schema: Schema
    _own_parameters: ClassVar[dict[str, Parameter]] = {}
    _is_multiway: ClassVar[bool] = False  # it has a tree of its own kind, and no `Forest`
    _glances: ClassVar[bool] = False  # it draws so few rows that a pass over X would outlast a fit
    n_features_in_: int
    feature_names_in_: Array
    device_: str


@dataclass(eq=False, repr=False, kw_only=True)
class TreeModel(_FittedAttributes, BaseEstimator):
    """An estimator made of trees."""

    categorical_features: Any = "from_dtype"
    random_state: int | np.random.RandomState | None = None
    device: str = "auto"
    backend: str = "auto"
    n_jobs: int | None = None
    verbose: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def _forest(self) -> Forest:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return self._fitted.forest

    def _set_fitted(self, fitted: Fitted, attributes: dict[str, Any]) -> None:
        """Replace all that an earlier fit left, in one step."""
        others = {name: x for name, x in vars(self).items() if not name.endswith("_")}
        self.__dict__ = others | attributes | {"_fitted": fitted}

    def _open(self, X: Any) -> Source:
        return open_source(X)

    def _learn_table(
        self, X: Any, source: Source, rows: Array | None, allows_view: bool = False
    ) -> tuple[Schema, Array]:
        """The schema that the rows with weight show, and X as numbers."""
        marks = self.categorical_features
        return learn_table(source, column_names(X), marks, rows, allows_view, self._glances)

    def _start(self, X: Any, schema: Schema, matrix: Array, **vectors: Array | None) -> "Start":
        return Start(None, seed_of(self.random_state), range(1), None)

    def _fit_backend(self, X: Array, n_trees: int) -> Backend:
        is_exact = getattr(self, "max_bins", 0) is None
        return devices.fit_backend(self.device, self.backend, self.n_jobs, X, n_trees, is_exact)

    def _grow(self, backend: Backend, X: Array, plan: grow.Plan, trees: range) -> Forest:
        X = devices.readable_by(backend, X)
        with (
            progress_bar(len(trees), self.verbose) as on_progress,
            explaining_memory(backend, X, "fitting"),
            backend.scratch(),
        ):
            return self._grow_trees(backend, X, plan, trees, on_progress)

    def _grow_trees(
        self,
        backend: Backend,
        X: Array,
        plan: grow.Plan,
        trees: range,
        on_progress: Callable[[int], object],
    ) -> Forest:
        """What it allocates is gone on return, before the scratch memory is given back."""
        return grow_in_free_memory(backend, X, plan, trees, on_progress)

    def _walk(self, step: Step, X: Any, checks_names: bool = True) -> Array:
        """Check a user's table, and take `step` on it. The result is on the GPU if the table is."""
        forest, matrix = self._forest, self._checked(X, checks_names, allows_view=True)
        return beside(self._walk_matrix(step, forest, matrix), matrix)

    def _checked(self, X: Any, checks_names: bool = True, allows_view: bool = False) -> Array:
        """A user's table as the engine's matrix."""
        _ = self._forest  # raises if there is no fit
        if checks_names:
            check_column_names(self, X)
        return matrix_for(X, self._schema, type(self).__name__, allows_view)

    def _walk_matrix(self, step: Step, forest: Forest, X: Array, cost: int = 1) -> Array:
        """`cost` is the work of `step`, in plain walks of X."""
        backend = backend_for_walk(self, X, forest, cost)
        try:
            return step(backend, forest, devices.readable_by(backend, X))
        except MemoryError as error:
            advice = "Pass fewer rows at a time"
            raise _out_of_memory(backend, X, "predicting", advice) from error


@dataclass(eq=False, repr=False)
class TreeEnsemble(TreeModel):
    """Trees that grow independently, so that a warm start can add more."""

    n_estimators: int = 100
    warm_start: bool = field(default=False, kw_only=True)

    # Whether every fit checks all of its data, so that `gpuforest.inspection` can recognise it.
    _knows_its_data: ClassVar[bool] = False

    @property
    def _n_members(self) -> int:
        """How many of `n_estimators` are fitted."""
        return self._forest.n_trees

    def _start(self, X: Any, schema: Schema, matrix: Array, **vectors: Array | None) -> "Start":
        """Where this fit starts: from nothing, or from the trees that the same data gave."""
        is_thorough = self.warm_start or self._knows_its_data
        due = DueFingerprint(partial(Fingerprint.of, is_thorough, X=matrix, **vectors), self.n_jobs)
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return Start(None, seed_of(self.random_state), range(self.n_estimators), due)
        earlier, n_trees = self._fitted, self._n_members
        check_column_names(self, X)
        check_column_count(matrix.shape[1], self.n_features_in_, type(self).__name__)
        assert earlier.fingerprint is not None
        difference = schema.difference_from(self._schema)
        if difference := difference or due.result().difference_from(earlier.fingerprint):
            raise other_data_error(difference)
        if self.n_estimators < n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to the {n_trees} trees "
                "already fitted when warm_start=True."
            )
        if self.n_estimators == n_trees:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=4,
            )
        return Start(earlier, earlier.seed, range(n_trees, self.n_estimators), due)


class SequenceOfMembers:
    """An ensemble as the sequence of its `estimators_`."""

    @property
    def estimators_(self) -> Any:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return True  # or `model or default` would ask an unfitted model for its length

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


class Start(NamedTuple):
    earlier: Fitted | None
    seed: int
    trees: range  # the numbers of the trees still to grow
    due: DueFingerprint | None

    @property
    def fingerprint(self) -> Fingerprint | None:
        return None if self.due is None else self.due.result()

    def use_idle_host(self, backend: Backend, X: Array) -> None:
        """While a GPU grows the trees, the host takes the fingerprint of its own table."""
        if self.due is not None and backend.device_name != "cpu" and not is_on_gpu(X):
            self.due.take_meanwhile()

    def finish(self, grow_trees: Callable[[], Forest], sampling: object) -> Fitted:
        """The earlier trees, and after them those that `grow_trees` adds if any are due."""
        if self.earlier is None:
            return Fitted(grow_trees(), self.seed, self.fingerprint, sampling)
        if not self.trees:
            return self.earlier
        forest = extended(self.earlier.forest, grow_trees())
        is_alike = sampling == self.earlier.sampling
        return Fitted(forest, self.seed, self.fingerprint, sampling if is_alike else None)


def require_two_way_splits(model: Any, caller: str) -> None:
    if model._is_multiway:
        raise ValueError(
            f"{caller} needs trees whose nodes send each row down one of two branches, which "
            f"{type(model).__name__} does not grow."
        )


def backend_for_walk(model: Any, X: Array, forest: Forest, cost: int = 1) -> Backend:
    for name in "device", "backend", "n_jobs":  # they may be set after the fit
        check_parameter(model, name, PARAMETERS[name])
    device = model.device
    if device.startswith("cuda") and devices.why_no_gpu():
        device = "cpu"  # the model was fitted elsewhere
    return devices.predict_backend(device, model.backend, model.n_jobs, X, forest, cost)


def other_data_error(difference: str) -> ValueError:
    return ValueError(
        f"A warm start needs the data of the earlier fit, but {difference}. "
        "Pass warm_start=False to fit afresh."
    )


@contextmanager
def explaining_memory(backend: Backend, X: Array, job: str) -> Iterator[None]:
    try:
        yield
    except NoRoomError:
        raise
    except MemoryError as error:
        advice = "Use fewer trees or rows (n_estimators, max_samples) or a larger min_samples_leaf"
        raise _out_of_memory(backend, X, job, advice) from error


def _out_of_memory(backend: Backend, X: Array, job: str, advice: str) -> MemoryError:
    on_cpu = backend.device_name == "cpu"
    return MemoryError(
        f"Out of memory on {backend.device_name} while {job} {X.shape[0]:,} rows of "
        f"{X.shape[1]:,} features. {advice}{'' if on_cpu else ', or pass device=' + repr('cpu')}."
    )


@contextmanager
def progress_bar(n_trees: int, verbose: int) -> Iterator[Callable[[int], object]]:
    if not verbose:
        yield lambda n_trees: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=n_trees, desc="Growing", unit="tree") as bar:

        def advance(n_trees: int) -> None:
            with bar.get_lock():  # worker threads report
                bar.update(n_trees)

        yield advance
