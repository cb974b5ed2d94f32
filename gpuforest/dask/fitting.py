"""An estimator's own fit, with the steps that touch the table done by the workers."""

from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import dask
from distributed import Client

import gpuforest
from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.dask.cluster import Cluster, client_or_default
from gpuforest.dask.growing import grow_on_cluster
from gpuforest.dask.matrix import ClusterMatrix, learn_partitions, send_matrix
from gpuforest.dask.partitions import (
    Partitions,
    check_collection,
    delayed_partitions,
    header_of,
    in_host_memory,
    is_frame,
    stacked,
)
from gpuforest.dask.worker import Device, Hardware, find_device
from gpuforest.engine.devices import parse_device
from gpuforest.engine.grow import Plan
from gpuforest.estimators.base import Step, TreeModel, progress_bar
from gpuforest.estimators.parameters import check_parameters
from gpuforest.tables.columns import column_names
from gpuforest.tables.schema import Schema

Model = TypeVar("Model", bound=TreeModel)

_ESTIMATORS = (
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "IsolationForest",
)


def fit(
    model: Model,
    X: Any,
    y: Any = None,
    client: Client | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
) -> Model:
    """Fit `model` on a cluster and return it, just as `model.fit` would leave it.

    X is a Dask array or DataFrame, or anything that `model.fit` takes. y, `sample_weight` and
    `groups` may be Dask collections too, however partitioned: rows are matched by position. The
    client holds those three, but never a Dask X.

    `n_jobs` and `device` apply to each worker. If the fit fails, the model stays as it was.
    """
    check_estimator(model, "fit")
    check_parameters(model)
    if parse_device(model.device)[1] is not None:
        raise ValueError(
            f"device={model.device!r} names one GPU, but each worker uses its own. Pass "
            "device='cuda'."
        )
    vectors = {"y": y, "sample_weight": sample_weight, "groups": groups}
    if isinstance(model, gpuforest.IsolationForest):
        if groups is not None:
            raise ValueError("An IsolationForest draws rows one by one, so it takes no groups.")
        vectors = {"sample_weight": sample_weight}
    if (client := client_or_default(client)) is None:
        raise ValueError(
            "There is no Dask cluster to fit on. Create a distributed.Client first, or pass one as "
            "`client`."
        )
    with Cluster(client) as cluster:
        partitions, vectors = _computed(cluster, X, vectors)
        twin: Any = object.__new__(type(type(model).__name__, (_OnCluster, type(model)), {}))
        vars(twin).update(vars(model))
        # On the class, so that the instance ends with nothing but the state of an ordinary fit.
        type(twin)._cluster, type(twin)._partitions = cluster, partitions
        twin.fit(X if partitions is None else header_of(X), **vectors)
    model.__dict__ = vars(twin)
    return model


def check_estimator(model: Any, caller: str) -> None:
    """A subclass may fit or predict in ways of its own, so it does not count."""
    if not any(type(model) is getattr(gpuforest, name) for name in _ESTIMATORS):
        raise TypeError(
            f"gpuforest.dask.{caller} takes gpuforest's {', '.join(_ESTIMATORS)}, but got "
            f"{type(model).__module__}.{type(model).__name__}."
        )


def _computed(
    cluster: Cluster, X: Any, vectors: dict[str, Any]
) -> tuple[Partitions | None, dict[str, Any]]:
    """X on the workers if it is a Dask collection, and the vectors on the client."""
    lazy = {name: x for name, x in ({"X": X} | vectors).items() if dask.is_dask_collection(x)}
    if "X" in lazy:
        check_collection(X)
    parts = {name: delayed_partitions(x) for name, x in lazy.items()}
    computed = iter(cluster.compute(list(chain(*parts.values()))))
    futures = {name: list(islice(computed, len(own))) for name, own in parts.items()}
    partitions = Partitions(cluster, futures.pop("X")) if "X" in lazy else None
    return partitions, vectors | {
        name: stacked([in_host_memory(part, name) for part in cluster.gather(own)])
        for name, own in futures.items()
    }


class _Workers(NamedTuple):
    """Takes the place of a fit's backend."""

    hardware: Hardware
    device: Device

    @property
    def device_name(self) -> str:
        return self.device.name


class _OnCluster(TreeModel):
    """Goes before an estimator's class."""

    _cluster: Cluster
    _partitions: Partitions | None

    def _open(self, X: Any) -> Any:
        return self._partitions or super()._open(X)

    def _learn_table(
        self, X: Any, source: Any, rows: Array | None, allows_view: bool = False
    ) -> tuple[Schema, Array]:
        if self._partitions is None:
            schema, matrix = super()._learn_table(X, source, rows, allows_view)
            return schema, send_matrix(self._cluster, matrix)
        plain = Schema.of_numbers(source.shape[1], column_names(X))
        names = tuple(X.columns) if is_frame(X) else None
        marks = self.categorical_features
        return learn_partitions(self._cluster, source, plain, names, marks, rows, self._glances)

    def _hardware(self, X: ClusterMatrix, n_trees: int) -> Hardware:
        is_exact = getattr(self, "max_bins", 0) is None
        job = X.shape, n_trees, is_exact, X.is_sparse
        return Hardware(self.device, self.backend, self.n_jobs, *job)

    def _fit_backend(self, X: ClusterMatrix, n_trees: int) -> Any:
        hardware, cluster = self._hardware(X, n_trees), self._cluster
        asked = [cluster.submit(find_device, on=x, hardware=hardware) for x in cluster.workers()]
        devices = cluster.gather(asked)
        gpus = [device for device in devices if device.free_bytes is not None]
        return _Workers(hardware, min(gpus, key=lambda x: x.free_bytes) if gpus else devices[0])

    def _grow(self, backend: Any, X: ClusterMatrix, plan: Plan, trees: range) -> Forest:
        with progress_bar(len(trees), self.verbose) as on_progress:
            return grow_on_cluster(X, backend.hardware, backend.device, plan, trees, on_progress)

    def _predict_out_of_bag(self: Any, job: Any) -> Array:
        hardware, voters = self._hardware(job.matrix, job.forest.n_trees), self._voters(job.forest)
        return job.matrix.out_of_bag(
            hardware, voters, job.training.rows, job.plan.sampler, job.plan.seed
        )

    def _walk_matrix(self, step: Step, forest: Forest, X: ClusterMatrix, cost: int = 1) -> Array:
        return X.walk(self._hardware(X, forest.n_trees * cost), step, forest)
