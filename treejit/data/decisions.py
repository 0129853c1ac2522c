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
    """Return the number of rows with weight in each of two classes; nothing for other targets."""
    if target.n_classes != 2:
        return np.empty(0, np.int64)
    counted = codes if weights is None else codes[weights > 0.0]
    n_second = np.count_nonzero(counted)
    return np.array([len(counted) - n_second, n_second], np.int64)


def with_usual_event(target: Target, sizes: Any) -> Target:
    """Return a target of two unordered classes with its `usual_event`, given the `class_sizes`.

    The event is the first class if that has under a third of the rows, or else the second.
    """
    if target.n_classes != 2 or target.usual_event is not None:
        return target
    is_first_rare = 3 * sizes[0] < sum(sizes)
    return replace(target, usual_event=0 if is_first_rare else 1)


def with_decisions(
    targets: Sequence[Target], pos_label: Any, costs: Mapping[Any, Any] | None, warnings: list[str]
) -> tuple[Target, ...]:
    """Return the targets with a `pos_label` and `costs`, in place of any that they had."""
    if pos_label is None and not costs and not any(target.decides for target in targets):
        return tuple(targets)
    if costs and max(target.n_classes for target in targets) > MAX_COSTED_CLASSES:
        raise ValueError(f"costs takes at most {MAX_COSTED_CLASSES:,} classes. Merge rare ones.")
    known = dict.fromkeys(label for target in targets for label in target.labels)
    if pos_label is not None:
        warnings += _on_labels("pos_label", [pos_label], known)
    if costs:
        named = [label for pair in costs for label in pair]
        warnings += _on_labels("costs", named, known)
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
    """Return a warning for each label in a parameter that is no class of y.

    A fold may lack a rare class, so only a label that looks misspelled is an error.
    """
    warnings = []
    for label in dict.fromkeys(labels):
        if plain(label) in known:
            continue
        hint = suggestion(label, known)
        problem = f"{name} names {quote(label)}{hint}, which is not a class of y."
        classes = f"The classes are {examples(known, 10)}."
        if folded(label) in map(folded, known):
            raise ValueError(f"{problem} {classes}")
        warnings.append(f"{problem} The model never predicts it. {classes}")
    return warnings


def _decided(
    target: Target, pos_label: Any, costs: Mapping[Any, Any], known: Mapping[Any, None]
) -> Target:
    """Return one target with its share of the decisions. `known` has every target's classes."""
    codes = {label: code for code, label in enumerate(target.labels)}
    coded_costs = []
    for (true, predicted), cost in costs.items():
        is_of_other_target = true in known and true not in codes
        if predicted in codes and not is_of_other_target:
            coded_costs.append((codes.get(true, UNSEEN), codes[predicted], float(cost)))
    return replace(
        target,
        positive=codes.get(pos_label),
        costs=tuple(coded_costs),
        undoes_class_weight=bool(coded_costs),
    )
