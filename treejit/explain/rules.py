"""The leaves as a table of rules."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from treejit.export.query import Query
from treejit.kernels.layout import Floats, Ints
from treejit.model import words
from treejit.model.conditions import leaf_rules
from treejit.model.fitted import Model

_UPPER_QUANTILE = 0.975  # of a 95% interval


def rules_table(model: Model, held_out: tuple[Ints, Floats] | None) -> pd.DataFrame:
    """One line for each leaf, from left to right. `held_out` holds rows' leaves and targets."""
    if len(model.targets) == 1:
        return _one_output(model, held_out)
    parts, shared = [], ["rule", "query", "n", "share"]
    for i, output in enumerate(model.outputs):
        table = _one_output(output, held_out and (held_out[0], held_out[1][:, i]))
        parts.append(table.drop(columns=shared).add_suffix(f"_{output.target.name}"))
    return pd.concat([table[shared], *parts], axis=1)


def _one_output(model: Model, held_out: tuple[Ints, Floats] | None) -> pd.DataFrame:
    tree, target, query = model.tree, model.target, Query(model.schema)
    found = [(i, words.describe_rule(r), query.text(r)) for i, r in leaf_rules(tree, model.schema)]
    ids, texts, queries = zip(*found, strict=True)
    leaves = np.array(ids)
    values, n_rows = tree.value[leaves, 0], tree.n_rows[leaves].astype(np.int64)
    columns: dict[str, Any] = {"rule": texts, "query": queries, "n": n_rows}
    columns["share"] = tree.weight[leaves] / tree.weight[0]
    focus = target.focus(tree.majority)
    if target.classes is None:
        columns |= {"prediction": values[:, 0], model.statistic: values[:, 0]}
        if model.spread is not None:
            columns["std" if model.statistic == "mean" else "deviation"] = model.spread[leaves]
    else:
        columns["prediction"] = target.classes[tree.majority[leaves]]
        columns["rate"] = tree.value[leaves, 0, focus[leaves]]
        columns |= {f"rate_{label}": values[:, k] for k, label in enumerate(target.labels)}
    if held_out is not None:
        reached, truth = held_out
        sizes = np.bincount(reached, minlength=tree.node_count)
        with np.errstate(divide="ignore", invalid="ignore"):  # a leaf that no row reached is NaN
            if target.n_classes:
                summary = _rates(sizes, np.bincount(reached, truth == focus[reached], len(sizes)))
            else:
                summary = _means(sizes, reached, truth)
        columns |= {f"held_out_{name}": x[leaves] for name, x in ({"n": sizes} | summary).items()}
    return pd.DataFrame(columns, index=pd.Index(leaves, name="node"))


def _rates(sizes: Ints, hits: Any) -> dict[str, Any]:
    """Rates, with Wilson's interval."""
    z = ndtri(_UPPER_QUANTILE)
    middle = (hits + z * z / 2) / (sizes + z * z)
    reach = z * np.sqrt(hits * (sizes - hits) / sizes + z * z / 4) / (sizes + z * z)
    rate = hits / sizes
    low, high = (middle - reach).clip(0.0, rate), (middle + reach).clip(rate, 1.0)
    return {"rate": rate, "low": low, "high": high}


def _means(sizes: Ints, reached: Ints, truth: Floats) -> dict[str, Any]:
    """Means, with Student's interval."""
    unit = np.abs(truth).max(initial=0.0) or 1.0  # keeps the squares finite
    mean = np.bincount(reached, truth, len(sizes)) / sizes
    squares = np.bincount(reached, ((truth - mean[reached]) / unit) ** 2, len(sizes))
    reach = stdtrit(sizes - 1, _UPPER_QUANTILE) * np.sqrt(squares / (sizes - 1) / sizes) * unit
    return {"mean": mean, "low": mean - reach, "high": mean + reach}
