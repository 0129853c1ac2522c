"""The whole graph: from the leaves that the trees find to the predictions."""

from typing import Any

import numpy as np

from treejit.data import Target
from treejit.data.messages import examples
from treejit.export.expressions import Inexpressible, exporting, portable_classes
from treejit.export.onnx.ensemble import find_leaves
from treejit.export.onnx.graph import Graph
from treejit.export.onnx.inputs import input_by_column, one_input
from treejit.export.onnx.levels import refuse_levels_spelled_as_gaps
from treejit.model import Model

_MOST_BYTES = 2**31 - 2**20  # of a protocol buffer, less room for the names
_BYTES_PER_LEAF = 48  # with its split, but not its values


def to_onnx(model: Model, single_input: bool) -> Any:
    """Return an ONNX model that finds each tree's leaf, and looks up the leaves' values."""
    _refuse_if_too_large(model)
    if single_input:
        graph, inputs, matrix = one_input(model.schema)
    else:
        graph, inputs, matrix = input_by_column(model)
    refuse_levels_spelled_as_gaps(model)
    leaves = find_leaves(graph, model, matrix)
    exposure = None
    if model.schema.exposure is not None:
        exposure = graph.add("Gather", matrix, np.int64(model.schema.exposure), axis=1)
    outputs = []
    for output_model in model.each_output:
        suffix = f"_{output_model.target.name}" if len(model.targets) > 1 else ""
        if model.n_classes:
            outputs += _class_outputs(graph, output_model, leaves, suffix)
        else:
            outputs.append(_number_output(graph, output_model, leaves, exposure, suffix))
    return graph.finish(inputs, outputs)


def _refuse_if_too_large(model: Model) -> None:
    n_leaves = sum(tree.n_leaves for tree in model.trees)
    values_per_leaf = model.trees[0].n_outputs * model.trees[0].max_n_classes
    if model.deciding is not model or model.fraction is not None:  # a second value is held too
        values_per_leaf *= 2
    n_levels = sum(len(tree.levels) for tree in model.trees)
    n_bytes = n_leaves * (_BYTES_PER_LEAF + 8 * values_per_leaf) + 8 * n_levels
    if n_bytes > _MOST_BYTES:
        raise ValueError(
            f"This model would take about {n_bytes / 1e9:.1f} GB in ONNX, whose files hold 2 GB. "
            "Use fewer trees, or smaller ones, as with min_samples_leaf or max_leaf_nodes."
        )


def _leaf_votes(model: Model) -> np.ndarray:
    """Return the votes of every tree's leaves, in the order in which `find_leaves` counts them."""
    return np.concatenate([model.leaves.votes(tree, tree.leaf_nodes) for tree in model.trees])


def _mean_over_trees(
    graph: Graph, votes: np.ndarray, leaves: str, n_trees: int, name: str = ""
) -> str:
    """Add the operators that average the votes of each row's leaves."""
    row_votes = graph.add("Gather", votes, leaves)
    total = graph.add("ReduceSum", row_votes, np.array([1], np.int64), keepdims=0)
    return graph.add("Div", total, float(n_trees), name=name)


def _number_output(
    graph: Graph, model: Model, leaves: str, exposure: str | None, suffix: str
) -> Any:
    """Add the prediction of a one-output regressor, and return its port."""
    name = "prediction" + suffix
    votes = _leaf_votes(model)[:, 0]
    if model.fraction is not None:
        parts = _leaf_votes(model.fraction).T
        means = [_mean_over_trees(graph, part, leaves, len(model.trees)) for part in parts]
        graph.add("Div", *means, name=name)
    elif exposure is None:
        _mean_over_trees(graph, votes, leaves, len(model.trees), name)
    else:
        rate = _mean_over_trees(graph, votes, leaves, len(model.trees))
        graph.add("Mul", rate, exposure, name=name)
    return graph.port(name, float, ["rows"])


def _class_outputs(graph: Graph, model: Model, leaves: str, suffix: str) -> list[Any]:
    """Add the prediction and probabilities of a one-output classifier, and return their ports."""
    n_trees = len(model.trees)
    probabilities = "probabilities" + suffix
    _mean_over_trees(graph, _leaf_votes(model), leaves, n_trees, probabilities)
    scores = probabilities  # the class with the highest is predicted
    if model.deciding is not model:
        scores = _mean_over_trees(graph, _leaf_votes(model.deciding), leaves, n_trees)
    (utilities,) = model.class_shares.utilities
    if utilities is not None:
        scores = graph.add("MatMul", scores, utilities)
    labels = _labels(model.target)
    code = graph.add("ArgMax", scores, axis=1, keepdims=0)
    prediction = graph.add("Gather", labels, code, name="prediction" + suffix)
    return [
        graph.port(prediction, labels.dtype, ["rows"]),
        graph.port(probabilities, float, ["rows", model.target.n_classes]),
    ]


def _labels(target: Target) -> np.ndarray:
    """Return the classes as a tensor's values."""
    labels = portable_classes(target)
    if isinstance(labels[0], str):
        return np.array(labels, object)
    fit_unsigned = all(type(label) is int and 0 <= label < 2**64 for label in labels)
    needs_unsigned = fit_unsigned and max(labels) >= 2**63
    array = np.array(labels, np.uint64 if needs_unsigned else None)
    with exporting(target):
        if array.dtype.kind not in "biuf" or array.tolist() != labels:
            raise Inexpressible(
                f"ONNX has no type for its classes ({examples(labels)}). Convert them to text and "
                "refit."
            )
    return array
