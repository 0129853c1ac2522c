"""What a page must say of rows that were given as held out: whether they are, and their gaps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treejit._jit import SERIAL, Floats, Ints
from treejit.data import Matrix
from treejit.data.fingerprint import PRUNING, TRAINING
from treejit.methods.forest.bagging import batches_of
from treejit.methods.forest.out_of_bag import draws_of
from treejit.model import Model, Tree, apply

_NEARLY_ALL = 0.97
_NAMES = {TRAINING: "training rows", PRUNING: "rows on which the tree was pruned"}


class GivenRows(NamedTuple):
    """Rows on which a model is judged."""

    #: If they are not held out, a sentence that says what they are.
    overlap: str = ""
    is_weighted: bool = False

    @property
    def adjective(self) -> str:
        """The word that goes before "rows"."""
        return "given" if self.overlap else "held-out"

    @property
    def title(self) -> str:
        """The heading of their figures."""
        return "given" if self.overlap else "held out"

    @property
    def caveat(self) -> str:
        """What a reader must know if they are not held out."""
        return self.overlap and f"{self.overlap} So the results on them are too good."


def overlap_in_words(model: Model, matrix: Matrix, weights: Floats | None) -> str:
    """A sentence on how many of some rows shaped the model; empty if none seem to have."""
    shares = dict.fromkeys(_NAMES, 0.0)
    for fingerprint in model.fingerprints:
        share = fingerprint.share_in(model.schema, matrix, weights)
        shares[fingerprint.use] = max(shares[fingerprint.use], share)
    sentences = []
    for use, share in shares.items():
        if share >= _NEARLY_ALL:
            return f"The given rows are {_NAMES[use]}."
        if share:
            sentences.append(f"About {max(share, 0.01):.0%} of the given rows are {_NAMES[use]}.")
    can_tell = any(x.use == TRAINING and x.is_telling for x in model.fingerprints)
    if not can_tell and _fill_the_first_tree(model, matrix):
        return "The given rows seem to be training rows: each leaf has as many as it had then."
    return " ".join(sentences)


def _fill_the_first_tree(model: Model, matrix: Matrix) -> bool:
    """Whether the rows, or a forest's draw from them, fill the first tree as its own did."""
    first = replace(model, trees=model.trees[:1])
    if model.gates is not None or first.tree.n_leaves < 3:  # two leaves may agree by chance
        return False
    leaves = apply(first, matrix, None, SERIAL)
    if "batches" in model.fit_info and (batch := batches_of(model)[0]).n_draws:
        if batch.n_rows != matrix.n_rows:
            return False
        leaves = leaves[np.unique(next(draws_of(model, matrix.n_rows, "report")))]
    return first.tree.is_filled_by(leaves)


def splits_meeting_new_gaps(tree: Tree, matrix: Matrix, leaves: Ints) -> list[int]:
    """The splits at which some of these rows lack the value, though no training row did."""
    splits = tree.split_nodes[~tree.saw_missing[tree.split_nodes]]
    found = []
    for position in np.unique(tree.feature[splits]).tolist():
        is_missing = np.isnan(matrix.take(None, [position])[0])
        if is_missing.any():
            n_missing = tree.sums_below(np.bincount(leaves[is_missing], None, tree.node_count))
            found += splits[(tree.feature[splits] == position) & (n_missing[splits] > 0)].tolist()
    return found
