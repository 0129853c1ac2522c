"""Whether rows that were given as held out really are, which a page must say."""

from typing import NamedTuple

import numpy as np

from treejit._jit import SERIAL
from treejit.data import Dataset, Matrix, Table
from treejit.data.fingerprint import PRUNING, TRAINING
from treejit.data.messages import CollectWarnings
from treejit.data.weights import are_uneven
from treejit.model import Model, apply
from treejit.model.rows import read_features, read_used_features

_NEARLY_ALL = 0.97
_NAMES = {TRAINING: "training rows", PRUNING: "rows on which the tree was pruned"}


class GivenRows(NamedTuple):
    """What a page says of the rows on which it judges a model."""

    #: If the rows are not held out, a sentence that says what they are.
    overlap: str = ""
    is_weighted: bool = False

    @property
    def adjective(self) -> str:
        """The word that goes before "rows"."""
        return "given" if self.overlap else "held-out"

    @property
    def title(self) -> str:
        """The heading of the rows' figures."""
        return "given" if self.overlap else "held out"

    @property
    def caveat(self) -> str:
        """What a reader must know if the rows are not held out; otherwise empty."""
        if not self.overlap:
            return ""
        return f"{self.overlap} So the results on them are too good."


def recognise_table(model: Model, table: Table, outcomes: Dataset) -> GivenRows:
    """Describe some rows, reading all their columns in order to recognise any training rows."""
    with CollectWarnings() as warnings:
        try:
            matrix = read_features(model, table)
        except ValueError:  # an unused column has another type, so no row is a training row
            matrix = read_used_features(model, table)
        warnings.clear()  # those on the columns in use are given as the rows are predicted
    return recognise(model, matrix, outcomes)


def recognise(model: Model, matrix: Matrix, outcomes: Dataset) -> GivenRows:
    """Describe some rows that have been read."""
    overlap = _overlap_in_words(model, matrix, outcomes)
    return GivenRows(overlap, are_uneven(outcomes.sample_weights))


def _overlap_in_words(model: Model, matrix: Matrix, outcomes: Dataset) -> str:
    """A sentence on how many of some rows shaped the model; empty if none seem to have."""
    shares = dict.fromkeys(_NAMES, 0.0)
    for fingerprint in model.fingerprints:
        share = fingerprint.share_in(model.schema, matrix, outcomes.own_weights)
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
    """Whether some rows, or a forest's draw from them, fill the first tree as its own rows did."""
    tree = model.trees[0]
    if model.gates is not None or tree.n_leaves < 3:  # two leaves may agree by chance
        return False
    row_leaves = apply(tree, matrix, None, SERIAL)
    samplers = model.forest.samplers
    if samplers and samplers[0].is_bootstrap:
        if samplers[0].n_rows != matrix.n_rows:
            return False
        row_leaves = row_leaves[np.unique(samplers[0].draw(0).rows)]
    return tree.is_filled_by(row_leaves)
