"""What each kind of estimator makes of its trees."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from gpuforest.core.elementwise import Array
from gpuforest.core.forest import Forest
from gpuforest.core.subset import trees_between
from gpuforest.engine.costs import TIE
from gpuforest.engine.losses import LEAST_SHARE, Exponential
from gpuforest.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuforest.estimators.embedding import RandomTreesEmbedding
from gpuforest.estimators.forest import ForestClassifier
from gpuforest.estimators.gradient_boosting_fit import GradientBoosting
from gpuforest.estimators.isolation_forest import IsolationForest
from gpuforest.estimators.quantile_forest import RandomForestQuantileRegressor
from gpuforest.inspection.imputer import ProximityImputer
from gpuforest.io.onnx.graph import Graph, Value
from gpuforest.io.onnx.inputs import with_level_numbers
from gpuforest.io.onnx.trees import of_each_tree, totals
from gpuforest.tables.schema import schema_of
from gpuforest.variants.cost_sensitive import CostSensitiveForestClassifier
from gpuforest.variants.feature_cost import FeatureCostSelector
from gpuforest.variants.tree_weighted import TreeWeightedForestClassifier


class Output(NamedTuple):
    value: Value
    shape: tuple[int, ...] = ()  # of one row
    dtype: Any = np.float64


Outputs = dict[str, Output]


def outputs_of(graph: Graph, model: Any, X: Value) -> Outputs:
    """The model's answers by name, from the engine's float64 matrix."""
    if isinstance(model, RandomForestQuantileRegressor | ProximityImputer):
        raise ValueError(
            f"{type(model).__name__} answers from its training rows, which an ONNX forest does "
            "not hold. Use gpuforest.save for this model."
        )
    if isinstance(model, FeatureCostSelector):
        raise ValueError(
            "A FeatureCostSelector makes no predictions. Fit a forest on the columns of its "
            "get_support(), and export that."
        )
    forest = model._forest and model._forest.on_host()
    for kind, write in _WRITERS.items():
        if isinstance(model, kind):
            return write(graph, model, forest, X)
    if forest is None:
        return _bagged(graph, model, X)
    if is_classifier(model):
        return _classes(graph, model, forest, X)
    return _quantities(graph, _mean(graph, forest, X), forest.n_outputs)


def _answer_of(graph: Graph, member: Any, X: Value) -> tuple[Value, int]:
    """The shares or quantities of an estimator that was fitted on this matrix, and their number."""
    outputs = outputs_of(graph, member, with_level_numbers(graph, schema_of(member), X))
    value, shape, _ = outputs["probabilities" if is_classifier(member) else "prediction"]
    return (value, shape[0]) if shape else (graph.op("Unsqueeze", value, [1]), 1)


def _shares_of(graph: Graph, member: Any, X: Value, n_classes: int) -> Value:
    """For a member that was fitted on labels, and may have met only some."""
    shares, n_met = _answer_of(graph, member, X)
    if n_met == n_classes:
        return shares
    return graph.op("MatMul", shares, np.equal.outer(member.classes_, range(n_classes)) * 1.0)


def _bagged(graph: Graph, model: Any, X: Value) -> Outputs:
    answers, width = [], len(getattr(model, "classes_", ()))
    for member, features in zip(model.estimators_, model.estimators_features_, strict=True):
        own = graph.op("Gather", X, features.astype(np.int64), axis=1)
        if is_classifier(model):
            answers.append(_shares_of(graph, member, own, width))
        else:
            answer, width = _answer_of(graph, member, own)
            answers.append(answer)
    mean = graph.op("Div", graph.op("Sum", *answers), float(len(answers)))
    if is_classifier(model):
        return _shares(graph, mean, mean, model.classes_)
    return _quantities(graph, mean, width)


def _shares(graph: Graph, scores: Value, shares: Value, classes: Array) -> Outputs:
    label = _class_of(graph, graph.op("ArgMax", scores, axis=1, keepdims=0), classes)
    return {"label": label, "probabilities": Output(shares, (len(classes),))}


def _mean(graph: Graph, forest: Forest, X: Value, columns: range | None = None) -> Value:
    return graph.op("Div", totals(graph, forest, X, columns), float(forest.n_trees))


def _quantities(graph: Graph, values: Value, n_targets: int) -> Outputs:
    if n_targets > 1:
        return {"prediction": Output(values, (n_targets,))}
    return {"prediction": Output(_flat(graph, values))}


def _classes(graph: Graph, model: Any, forest: Forest, X: Value) -> Outputs:
    if isinstance(model, ForestClassifier):
        forest = model._voters(forest)
    if forest.class_counts:
        return _several_classes(graph, model.classes_, _mean(graph, forest, X))
    if forest.n_outputs == 2:  # one amount for each leaf is all that it takes
        second = totals(graph, forest, X, range(1, 2))
        sums = graph.op("Concat", graph.op("Sub", float(forest.n_trees), second), second, axis=1)
        shares = graph.op("Div", sums, float(forest.n_trees))
    else:
        shares = _mean(graph, forest, X)
    return _shares(graph, shares, shares, model.classes_)


def _several_classes(graph: Graph, classes: list[Array], shares: Value) -> Outputs:
    bounds = list(accumulate(map(len, classes), initial=0))
    parts = [graph.op("Slice", shares, [start], [stop], [1]) for start, stop in pairwise(bounds)]
    labels = graph.op("Concat", *(graph.op("ArgMax", part, axis=1) for part in parts), axis=1)
    label = _class_of(graph, graph.op("Add", labels, bounds[:-1]), np.concatenate(classes))
    return {"label": label._replace(shape=(len(classes),))} | {
        f"probabilities_{number}": Output(part, (len(classes[number]),))
        for number, part in enumerate(parts)
    }


def _class_of(graph: Graph, labels: Value, classes: Array) -> Output:
    if classes.dtype.kind == "O" and not isinstance(classes[0], str):
        typed = np.array(classes.tolist())
        classes = typed if typed.tolist() == classes.tolist() else classes
    is_text = all(isinstance(x, str) for x in classes.tolist())
    if not is_text and (classes.dtype.kind not in "biuf" or classes.dtype.itemsize > 8):
        raise ValueError(
            f"ONNX has no type for classes such as {classes[-1]!r}. Fit on their text, or on "
            "numbers that stand for them."
        )
    classes = classes.astype(object if is_text else classes.dtype.newbyteorder("="))
    return Output(graph.op("Gather", classes, labels), (), classes.dtype)


def _flat(graph: Graph, column: Value) -> Value:
    return graph.op("Squeeze", column, [1])


def _weighted_classes(graph: Graph, model: Any, forest: Forest, X: Value) -> Outputs:
    weighted = model._weighted_voters(forest, model.tree_weights_)
    votes = totals(graph, weighted, X, range(forest.n_outputs))
    shares = graph.op("Div", votes, graph.op("ReduceSum", votes, [1]))
    return _shares(graph, shares, shares, model.classes_)


def _cheapest_classes(graph: Graph, model: Any, forest: Forest, X: Value) -> Outputs:
    outputs = _classes(graph, model, forest, X)
    if not model._decides_by_cost:
        return outputs
    shares = outputs["probabilities"].value
    expected = graph.op("MatMul", shares, model.cost_matrix_)
    least = graph.op("Mul", graph.op("ReduceMin", expected, [1]), TIE)
    is_cheapest = graph.cast(graph.op("LessOrEqual", expected, least), np.int32)
    return _shares(graph, is_cheapest, shares, model.classes_)


def _adaboost_classes(graph: Graph, model: Any, forest: Forest, X: Value) -> Outputs:
    n_classes = len(model.classes_)
    if forest is None:
        votes = graph.op("Sum", *_votes_of_clones(graph, model, X))
    else:
        votes = totals(graph, model._voting_forest(), X, range(n_classes))
    n_others = max(1, n_classes - 1)
    shares = graph.op("Softmax", graph.op("Mul", votes, n_classes / n_others**2), axis=1)
    if n_classes == 2:
        decision = Output(
            graph.op("ReduceSum", graph.op("Mul", votes, [-2.0, 2.0]), [1], keepdims=0)
        )
    else:
        lead = graph.op("Sub", votes, graph.op("Div", graph.op("Sub", 1.0, votes), float(n_others)))
        decision = Output(graph.op("Mul", lead, float(n_classes > 1)), (n_classes,))
    return _shares(graph, votes, shares, model.classes_) | {"decision": decision}


def _votes_of_clones(graph: Graph, model: Any, X: Value) -> Iterator[Value]:
    for member, say in zip(model.estimators_, model._shares, strict=True):
        label = graph.op("ArgMax", _answer_of(graph, member, X)[0], axis=1, keepdims=0)
        yield graph.op("Gather", np.equal.outer(member.classes_, model.classes_) * say, label)


def _adaboost_quantity(graph: Graph, model: Any, forest: Forest, X: Value) -> Outputs:
    median = partial(_weighted_median, says=model.estimator_weights_[: len(model._shares)])
    if forest is None:
        answers = [_answer_of(graph, member, X)[0] for member in model.estimators_]
        return _quantities(graph, median(graph, graph.op("Concat", *answers, axis=1)), 1)
    return _quantities(graph, of_each_tree(graph, forest, X, forest.leaves.mean, median), 1)


def _weighted_median(graph: Graph, values: Value, says: Array) -> Value:
    rising, trees = graph.node("TopK", [values, [len(says)]], {"largest": 0}, n_outputs=2).output
    reached = graph.op("CumSum", graph.op("Gather", says, trees), 1)
    half = graph.op("Mul", graph.op("Gather", reached, [-1], axis=1), 0.5)
    is_past = graph.cast(graph.op("GreaterOrEqual", reached, half), np.int32)
    return graph.op("GatherElements", rising, graph.op("ArgMax", is_past, axis=1), axis=1)


def _boosted(graph: Graph, model: Any, forest: Forest, X: Value) -> Outputs:
    (loss, _, start, stages), forest = model._history, model._shrunk_forest()
    series = pairwise(range(0, forest.n_trees + 1, len(stages)))
    sums = [totals(graph, trees_between(forest, *trees), X) for trees in series]
    start = _raw_start(graph, model, X) if start is None else start.T
    raw = graph.op("Add", graph.op("Concat", *sums, axis=1), start)
    if not is_classifier(model):
        return _quantities(graph, raw, 1)
    if len(sums) > 1:
        scores, decision = raw, Output(raw, (len(sums),))
    else:  # the first class has the score 0
        log_odds = graph.op("Mul", raw, 2.0) if isinstance(loss, Exponential) else raw
        scores, decision = graph.op("Pad", log_odds, [0, 1, 0, 0]), Output(_flat(graph, raw))
    shares = graph.op("Softmax", scores, axis=1)
    return _shares(graph, scores, shares, model.classes_) | {"decision": decision}


def _raw_start(graph: Graph, model: Any, X: Value) -> Value:
    """What `init_` predicts, through the loss's `raw_of`."""
    if not is_classifier(model):
        return _answer_of(graph, model.init_, X)[0]
    shares = _shares_of(graph, model.init_, X, len(model.classes_))
    shares = graph.op("Clip", shares, float(LEAST_SHARE), float(1 - LEAST_SHARE))
    if len(model.classes_) > 2:
        logs = graph.op("Log", shares)
        return graph.op("Sub", logs, graph.op("ReduceMean", logs, [1]))
    second = graph.op("Gather", shares, [1], axis=1)
    log_odds = graph.op("Log", graph.op("Div", second, graph.op("Sub", 1.0, second)))
    return graph.op("Mul", log_odds, 0.5 if isinstance(model._history.loss, Exponential) else 1.0)


def _anomalies(graph: Graph, model: Any, forest: Forest, X: Value) -> Outputs:
    score = graph.op("Neg", graph.op("Pow", 2.0, _flat(graph, _mean(graph, forest, X))))
    decision = graph.op("Sub", score, float(model.offset_))
    label = graph.op("Where", graph.op("Less", decision, 0.0), -1, 1)
    return {
        "label": Output(label, (), np.int64),
        "score": Output(score),
        "decision": Output(decision),
    }


def _embedding(graph: Graph, model: Any, forest: Forest, X: Value) -> Outputs:
    def one_hot(graph: Graph, leaves: Value) -> Value:
        shape = graph.op("Concat", graph.op("Shape", leaves, end=1), [forest.n_leaves], axis=0)
        zeros = graph.op("Expand", 0.0, shape)
        ones = graph.op("Expand", 1.0, graph.op("Shape", leaves))
        return graph.op("ScatterElements", zeros, graph.cast(leaves, np.int64), ones, axis=1)

    numbers = np.arange(forest.n_leaves, dtype=np.float64)
    embedding = of_each_tree(graph, forest, X, numbers, one_hot)
    return {"embedding": Output(embedding, (forest.n_leaves,))}


_WRITERS = {
    CostSensitiveForestClassifier: _cheapest_classes,
    TreeWeightedForestClassifier: _weighted_classes,
    AdaBoostClassifier: _adaboost_classes,
    AdaBoostRegressor: _adaboost_quantity,
    GradientBoosting: _boosted,
    IsolationForest: _anomalies,
    RandomTreesEmbedding: _embedding,
}
