"""The columns of the result: nodes, numbers, probabilities or classes."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treejit.data.messages import quote
from treejit.export.expressions import balanced, exporting, portable_classes
from treejit.export.sql.dialects import DIALECTS
from treejit.export.sql.query import SqlQuery
from treejit.export.sql.subqueries import Columns
from treejit.model import Model

OUTPUTS = "predict", "proba", "node"

#: For each tree, what each leaf adds to each of some sums, shaped (leaves, sums).
_Terms = list[NDArray[Any]]


def to_sql(
    model: Model, output: str, dialect: str, table: str | Sequence[str] | None, raw_cuts: Any
) -> str:
    """Return an expression; or a list of named ones, if there are several; or a whole SELECT."""
    if model.n_classes:
        writers = {"predict": _classes, "proba": _probabilities, "node": _nodes}
    else:
        writers = {"predict": _numbers, "node": _nodes}
    if output not in writers:
        raise ValueError(f"output={output!r} needs a classifier.")
    _refuse_ambiguous_names(model, dialect)
    if output == "predict":
        model = model.deciding
    query = SqlQuery(model, DIALECTS[dialect], table, raw_cuts)
    columns = writers[output](query)
    if table is None and len(columns) == 1:
        _, expression = columns[0]
        return expression
    return query.select(columns)


def _refuse_ambiguous_names(model: Model, dialect: str) -> None:
    sql = DIALECTS[dialect]
    schema = model.schema
    counts = Counter(sql.name_key(str(name)) for name in schema.column_names)
    for position in *model.used_features, *schema.excluded:
        name = schema.names[position]
        key = sql.name_key(str(name))
        if counts[key] > 1 or not key:
            raise ValueError(
                f"The {dialect} dialect cannot tell column {quote(name)} from the others by its "
                "name. Rename it and refit."
            )


def _nodes(query: SqlQuery) -> Columns:
    """Return each tree's leaf."""
    trees = query.model.trees
    columns = []
    for i, tree in enumerate(trees):
        name = f"node_{i}" if len(trees) > 1 else "node"
        columns.append((name, query.case_of_numbers(i, tree.leaf_nodes)))
    return columns


def _numbers(query: SqlQuery) -> Columns:
    """Return each output's predicted number."""
    fraction = query.model.fraction
    if fraction is not None:
        ((numerator, denominator),) = _sums(query, [_votes(fraction)])
        return [("prediction", f"({numerator}) / ({denominator})")]
    outputs = query.model.each_output
    sums_by_output = _sums(query, [_votes(output) for output in outputs])
    columns = []
    for output, (total,) in zip(outputs, sums_by_output, strict=True):
        prediction = _mean(query, total)
        if query.exposure is not None:
            prediction = f"({prediction}) * {query.exposure}"
        columns.append((_name(query, "prediction", output), prediction))
    return columns


def _probabilities(query: SqlQuery) -> Columns:
    """Return the probability of each class of each output."""
    outputs = query.model.each_output
    sums_by_output = _sums(query, [_votes(output) for output in outputs])
    columns = []
    for output, sums in zip(outputs, sums_by_output, strict=True):
        for label, total in zip(portable_classes(output.target), sums, strict=True):
            columns.append((_name(query, f"proba_{label}", output), _mean(query, total)))
    return columns


def _classes(query: SqlQuery) -> Columns:
    """Return each output's predicted class."""
    outputs = query.model.each_output
    if len(query.model.trees) == 1:
        predictions = _classes_of_tree(query, outputs)
    else:
        predictions = _classes_of_forest(query, outputs)
    names = [_name(query, "prediction", output) for output in outputs]
    return list(zip(names, predictions, strict=True))


def _classes_of_tree(query: SqlQuery, outputs: list[Model]) -> list[str]:
    """Return, for each output, a CASE whose leaves are classes."""
    leaf_nodes = query.model.tree.leaf_nodes
    codes = [[output.class_shares.predicted_at(leaf_nodes)] for output in outputs]
    (codes_by_leaf,) = _side_by_side(query, codes)
    cases = []
    for output, output_codes in zip(outputs, codes_by_leaf.T, strict=True):
        literals = _class_literals(query, output)
        cases.append(query.case(0, [literals[code] for code in output_codes]))
    return cases


def _classes_of_forest(query: SqlQuery, outputs: list[Model]) -> list[str]:
    """Return, for each output, the class whose summed utility is the greatest."""
    sums_by_output = _sums(query, [_utilities(output) for output in outputs])
    all_sums = list(itertools.chain.from_iterable(sums_by_output))
    if query.model.n_classes > 2 and query.can_nest(len(all_sums)):  # each sum is needed twice
        names = query.nest("votes", [(f"votes_{i}", total) for i, total in enumerate(all_sums)])
        sums_by_output = _grouped(names, [len(sums) for sums in sums_by_output])
    cases = []
    for output, sums in zip(outputs, sums_by_output, strict=True):
        literals = _class_literals(query, output)
        if len(literals) <= 2:
            cases.append(f"CASE WHEN {sums[0]} > 0 THEN {literals[-1]} ELSE {literals[0]} END")
        else:
            pairs = zip(sums, literals, strict=True)
            whens = "".join(f"\nWHEN {total} THEN {literal}" for total, literal in pairs)
            cases.append(f"CASE {query.sql.greatest(sums)}{whens}\nEND")
    return cases


def _class_literals(query: SqlQuery, output: Model) -> list[str]:
    with exporting(output.target):
        return [query.sql.literal(label) for label in portable_classes(output.target)]


def _votes(output: Model) -> _Terms:
    return [output.leaves.votes(tree, tree.leaf_nodes) for tree in output.trees]


def _utilities(output: Model) -> _Terms:
    """Return each class's expected utility; or, of two classes, the second's less the first's."""
    utilities = [output.class_shares.expected_utility(votes) for votes in _votes(output)]
    if output.n_classes > 2:
        return utilities
    # Sums of votes are exact, so the sign of the difference decides.
    return [by_class[:, -1:] - by_class[:, :1] for by_class in utilities]


def _sums(query: SqlQuery, terms_by_output: list[_Terms]) -> list[list[str]]:
    """Return, for each output, the expressions that add up its terms over the trees."""
    widths = [terms[0].shape[1] for terms in terms_by_output]
    terms_by_tree = _side_by_side(query, terms_by_output)
    sums = []
    for column in range(sum(widths)):
        cases = []
        for i, terms in enumerate(terms_by_tree):
            cases.append(query.case_of_numbers(i, terms[:, column]))
        sums.append(balanced(cases, " + "))
    return _grouped(sums, widths)


def _side_by_side(query: SqlQuery, terms_by_output: list[_Terms]) -> _Terms:
    """Join all the outputs' terms. If a tree has several, have a subquery find its leaf once."""
    terms_by_tree = [np.hstack(terms) for terms in zip(*terms_by_output, strict=True)]
    if terms_by_tree[0].shape[1] > 1 and query.can_nest(len(terms_by_tree)):
        return query.find_leaves_once(terms_by_tree)
    return terms_by_tree


def _grouped(expressions: list[str], sizes: list[int]) -> list[list[str]]:
    """Cut a list into consecutive groups of some sizes."""
    remaining = iter(expressions)
    return [list(itertools.islice(remaining, size)) for size in sizes]


def _mean(query: SqlQuery, total: str) -> str:
    n_trees = len(query.model.trees)
    return total if n_trees == 1 else f"({total}) / {n_trees}"


def _name(query: SqlQuery, stem: str, output: Model) -> str:
    """Return a result column's name, which ends in the target's name if there are several."""
    return f"{stem}_{output.target.name}" if len(query.model.targets) > 1 else stem
