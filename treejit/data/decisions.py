"""The event and the costs of a classifier, as codes of the classes that a fit has met."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treejit._jit import Floats, Ints
from treejit.data.messages import examples, folded, plain, quote, suggestion
from treejit.data.targets import UNSEEN, Target

MAX_COSTED_CLASSES = 1_000


def class_sizes(target: Target, codes: Floats, weights: Floats | None) -> Ints:
    """The number of rows of each of two classes. A row without weight is no row."""
    if target.n_classes != 2:
        return np.empty(0, np.int64)
    counted = codes if weights is None else codes[weights > 0.0]
    n_second = np.count_nonzero(counted)
    return np.array([len(counted) - n_second, n_second], np.int64)


def with_usual_event(target: Target, sizes: Any) -> Target:
    """Of two classes that have no order, one with under a third of the rows is the event."""
    if target.n_classes != 2 or target.usual_event is not None:
        return target
    return replace(target, usual_event=0 if 3 * sizes[0] < sum(sizes) else 1)


def with_decisions(
    targets: Sequence[Target], pos_label: Any, costs: Mapping[Any, Any] | None, remarks: list[str]
) -> tuple[Target, ...]:
    """The targets with a `pos_label` and `costs`, in place of any that they had."""
    if pos_label is None and not costs and not any(t.decides for t in targets):
        return tuple(targets)
    if costs and max(target.n_classes for target in targets) > MAX_COSTED_CLASSES:
        raise ValueError(f"costs takes at most {MAX_COSTED_CLASSES:,} classes. Merge rare ones.")
    known = dict.fromkeys(label for target in targets for label in target.labels)
    if pos_label is not None:
        remarks += _on_labels("pos_label", [pos_label], known)
    if costs:
        named = [label for pair in costs for label in pair]
        remarks += _on_labels("costs", named, known)
        if len(known) > 1 and not any(plain(label) in known for label in named):
            raise ValueError(
                f"costs names {examples(dict.fromkeys(named))}, and no class of y. The classes are "
                f"{examples(known, 10)}."
            )
    decided = [_decided(target, plain(pos_label), costs or {}, known) for target in targets]
    if costs and not any(target.costs for target in decided):
        # A fold that lacks the costed classes must be scored by cost too, as the other folds are.
        decided[0] = replace(decided[0], costs=((UNSEEN, 0, 1.0),))
    return tuple(decided)


def _on_labels(name: str, labels: list[Any], known: Mapping[Any, None]) -> list[str]:
    """Remarks on labels that are no class, as a fold may lack a rare one. A misspelling raises."""
    remarks = []
    for label in dict.fromkeys(labels):
        if plain(label) in known:
            continue
        hint = suggestion(label, known)
        problem = f"{name} names {quote(label)}{hint}, which is not a class of y."
        classes = f"The classes are {examples(known, 10)}."
        if folded(label) in map(folded, known):
            raise ValueError(f"{problem} {classes}")
        remarks.append(f"{problem} The model never predicts it. {classes}")
    return remarks


def _decided(
    target: Target, pos_label: Any, costs: Mapping[Any, Any], known: Mapping[Any, None]
) -> Target:
    codes = {label: code for code, label in enumerate(target.labels)}
    coded = tuple(
        (codes.get(true, UNSEEN), codes[predicted], float(cost))
        for (true, predicted), cost in costs.items()
        if predicted in codes and (true in codes or true not in known)
    )
    positive = codes.get(pos_label)
    return replace(target, positive=positive, costs=coded, undoes_class_weight=bool(coded))
