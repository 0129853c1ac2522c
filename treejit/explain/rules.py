"""A tree's leaves as a table of rules."""

import numpy as np
import pandas as pd

from treejit.explain.held_out import RoutedRows
from treejit.export.query import Query
from treejit.model import Model, words
from treejit.model.conditions import leaf_rules

#: The columns that all the outputs of a tree share.
_FIRST_COLUMNS = ["rule", "query", "n", "share"]
_LAST_COLUMNS = ["observed_share"]


def rules_table(model: Model, held_out: RoutedRows | None) -> pd.DataFrame:
    """One line for each leaf, from left to right."""
    if held_out is not None:
        model = model.showing_gaps_at(held_out.new_gap_splits)
    if len(model.targets) == 1:
        return _rules_of_one_output(model, held_out)
    parts = []
    for output, output_model in enumerate(model.each_output):
        output_rows = None if held_out is None else held_out.for_output(output)
        table = _rules_of_one_output(output_model, output_rows)
        part = table.drop(columns=_FIRST_COLUMNS + _LAST_COLUMNS)
        parts.append(part.add_suffix(f"_{output_model.target.name}"))
    return pd.concat([table[_FIRST_COLUMNS], *parts, table[_LAST_COLUMNS]], axis=1)


def _rules_of_one_output(model: Model, held_out: RoutedRows | None) -> pd.DataFrame:
    tree = model.tree
    by_node = {"n": tree.n_rows.astype(np.int64), "share": tree.weight / tree.weight[0]}
    by_node |= model.leaves.columns()
    by_node["observed_share"] = tree.observed_weight / tree.observed_weight[0]
    if held_out is not None:
        for name, column in held_out.columns_by_leaf().items():
            by_node[f"held_out_{name}"] = column

    query = Query(model.schema)
    leaf_nodes = []
    texts = []
    queries = []
    for leaf, rule in leaf_rules(tree, model.schema):
        leaf_nodes.append(leaf)
        texts.append(words.describe_rule(rule))
        queries.append(query.text(rule))
    index = pd.Index(np.array(leaf_nodes), name="node")
    by_leaf = {name: column[index.to_numpy()] for name, column in by_node.items()}
    return pd.DataFrame({"rule": texts, "query": queries} | by_leaf, index)
