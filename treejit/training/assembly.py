"""Joining the branches that threads have grown into one tree, in the user's units."""

from dataclasses import dataclass, field

import numpy as np

from treejit.kernels.layout import FIRST_CLASS, SUM, WEIGHT, Branch, Floats, Record
from treejit.model.tree import Tree, compact_tree
from treejit.training.settings import ScaledSample

_MOST_DECIMALS = 400  # more than any float has


@dataclass(eq=False)
class Limb:
    """A branch, and the limbs that grow from its nodes."""

    branch: Branch
    histogram: tuple[Record, Floats] | None = None  # its root's slot and lines, until it starts
    forks: dict[int, "Limb"] = field(default_factory=dict)


def assemble(root: Limb, scaled: ScaledSample, n_classes: int) -> Tree:
    """The tree that these limbs make."""
    nodes, tallies, levels = _join(root)
    weight = tallies[:, WEIGHT]
    if n_classes:
        value = tallies[:, FIRST_CLASS : FIRST_CLASS + n_classes] / weight[:, None]
    else:
        means = nodes["centre"] + tallies[:, SUM] / weight
        value = np.ldexp(means, scaled.target_exponent)[:, None]
    margin = nodes["margin"]
    digits = np.log10(margin, out=np.full(len(nodes), -np.inf), where=margin > 0.0)
    return compact_tree(
        {
            "feature": nodes["feature"],
            "threshold": nodes["threshold"],
            "left": nodes["left"],
            "value": value[:, None, :],
            "missing_left": nodes["missing_left"],
            "saw_missing": nodes["saw_missing"],
            "decimals": np.ceil(-digits).clip(-_MOST_DECIMALS, _MOST_DECIMALS),
            "n_rows": nodes["stop"] - nodes["start"],
            "weight": weight * scaled.weight_unit,
            "scaled_impurity": nodes["cost"] / weight,
        },
        subsets=(nodes["level_start"], nodes["n_levels"], levels),
        impurity_exponent=2 * scaled.target_exponent,
    )


def _join(root: Limb) -> tuple[np.ndarray, Floats, np.ndarray]:
    """All nodes, tallies and levels end to end, with each limb's root copied over its fork."""
    limbs, forks, starts = [root], [], []
    nodes, tallies, levels = [], [], []
    n_nodes = n_levels = 0
    for limb in limbs:
        branch = limb.branch
        own = branch.nodes[: branch.progress["n_nodes"]]
        if n_nodes:
            np.add(own["left"], n_nodes, out=own["left"], where=own["left"] >= 0)
            own["level_start"] += n_levels
            starts.append(n_nodes)
        nodes.append(own.view(np.uint8))  # records copy slowly, by field
        tallies.append(branch.tallies[: len(own)])
        levels.append(branch.levels[: branch.progress["n_levels"]])
        forks += [n_nodes + index for index in limb.forks]
        limbs += limb.forks.values()
        n_nodes, n_levels = n_nodes + len(own), n_levels + len(levels[-1])
    joined = np.concatenate(nodes).view(root.branch.nodes.dtype)
    if forks:
        joined[forks] = joined[starts]
    return joined, np.concatenate(tallies), np.concatenate(levels)
