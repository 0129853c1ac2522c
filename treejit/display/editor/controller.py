"""The editor's state, what each command does to it, and the views that the page shows of it."""

import hashlib
import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from treejit._jit import Threads
from treejit.data import Dataset
from treejit.data.messages import TreejitWarning, count
from treejit.data.weights import are_uneven
from treejit.display.canvas import WIDTH
from treejit.display.editor.columns import column_view
from treejit.display.editor.folding import FoldedScene, Route, follow, picture_view, route_to
from treejit.display.editor.growth import growth_arguments
from treejit.display.editor.outcomes import Outcome
from treejit.display.editor.panels import (
    ScoredTree,
    node_view,
    preview_view,
    ranking_view,
    score_view,
)
from treejit.display.editor.trial import Trial, shown_feature
from treejit.display.picture import Picture
from treejit.display.scene import weight_suffix
from treejit.explain.competitors import competitors_at
from treejit.explain.given_rows import GivenRows, recognise
from treejit.methods.editing.node_rows import Competitor, NodeRows
from treejit.methods.editing.structure import n_by_hand_below, under_splits_by_hand
from treejit.methods.pruning.cost_complexity import strongest_splits
from treejit.model import LEAF, Model

_USUAL_LEAVES = 16
_MOST_LEAVES = 1_000
_KEPT_RANKINGS = 64
_LEAST_WIDTH = 300

#: The name of an estimator's method that edits its tree, and the arguments.
Call = tuple[str, dict[str, Any]]


class EditHistory(Protocol):
    """The trees that the edits so far have made. `estimators/history.py` describes its members."""

    @property
    def threads(self) -> Threads: ...
    @property
    def has_leaf_budget(self) -> bool: ...
    def estimator(self) -> Any: ...
    @property
    def model(self) -> Model: ...
    @property
    def code(self) -> str: ...
    @property
    def offers(self) -> list[str]: ...
    @property
    def earlier_code(self) -> str: ...
    def take_up(self, place: int) -> None: ...
    def decline_offers(self) -> None: ...
    @property
    def data(self) -> Dataset: ...
    def all_rows(self) -> NodeRows: ...
    def limits_in_words(self, options: dict[str, Any]) -> str: ...
    def tried(self, method: str, **options: Any) -> Model: ...
    def edit(self, calls: list[Call]) -> bool: ...
    def can_move(self, n_steps: int) -> bool: ...
    def move(self, n_steps: int) -> None: ...


class _Message(NamedTuple):
    """What the page says about the last command."""

    kind: str = ""  # "error", "warning" or "note"; empty if there is nothing to say
    text: str = ""


def _training_tables(model: Model) -> set[tuple[Any, ...]]:
    """Return what identifies each table that shaped a model."""
    return {fingerprint.identity for fingerprint in model.fingerprints}


class Controller:
    """The editor without its page: it takes commands, and keeps `views` up to date.

    Each command is a method whose name starts with `do_`. A command that fails changes only the
    message. The views are these:

    - "picture": the tree, and the code that rebuilds it.
    - "status": the scores, the message and the state of the buttons.
    - "panel": the selected node, and each column's best split there.
    - "column": the chosen column at that node, or None.
    - "preview": the split that is being tried on that column, or None.
    """

    def __init__(self, history: EditHistory, held_out: Dataset | None) -> None:
        self.history = history
        self.views: dict[str, Any] = {"column": None, "preview": None}
        self._message = _Message()
        self._n_commands = 0

        # The rows, and the tree's results on them
        self._root_rows = history.all_rows()
        self._held_out = held_out
        self._current = self._scored(history.model)
        self._previous = self._current  # the tree against which the scores' changes are shown
        self._given = self._given_rows()

        # The picture
        self._is_unfolded: dict[Route, bool] = {}
        self._max_leaves = _USUAL_LEAVES
        self._picture_width = WIDTH
        self._picture_height = math.inf

        # The next edit
        self._excluded: set[int] = set()  # the positions of the columns that growth may not use
        self._rankings: dict[bytes, list[Competitor]] = {}  # the least recently used first
        self._trial: Trial | None = None
        self._tried: ScoredTree | None = None  # what the trial gives, unless that is an error

        self._draw()
        self._select(0)
        self._show_status()

    def handle(self, command: Mapping[str, Any]) -> None:
        """Carry out `command["do"]`, with the other items as its arguments."""
        if command.get("do") != "resize":
            self._message = _Message()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", TreejitWarning)
            try:
                options = {name: value for name, value in command.items() if name != "do"}
                method = getattr(self, f"do_{command['do']}")
                method(**options)
            except Exception as error:  # whatever it is, the page must say so and go on
                self._message = _Message("error", str(error) or type(error).__name__)
        if caught and self._message.kind != "error":
            text = " ".join(str(warning.message) for warning in caught)
            self._message = _Message("warning", text)
        self._n_commands += 1
        self._show_status()

    # Commands that change what is shown

    def do_select(self, node: int, unfolds: bool = False) -> None:
        """Show a node in the panel."""
        tree = self.history.model.tree
        if tree.checked_node(node) != self._node:
            self._select(node)
        if unfolds and self._scene.is_folded(node):
            self.do_fold(node, is_unfolded=True)

    def do_fold(self, node: int, is_unfolded: bool) -> None:
        """Show or hide what is under a node."""
        tree = self.history.model.tree
        route = route_to(tree, tree.checked_node(node))
        self._is_unfolded[route] = is_unfolded
        self._draw()

    def do_unfold_all(self, is_unfolded: bool) -> None:
        """Show the whole tree, or just its strongest splits and the way to the selected node."""
        self._max_leaves = _MOST_LEAVES if is_unfolded else _USUAL_LEAVES
        self._is_unfolded = {}
        self._unfold_above(self._node)
        self._draw()

    def do_resize(self, width: float, height: float) -> None:
        """Fit the picture to the room that the page has for it."""
        width = min(max(int(width), _LEAST_WIDTH), WIDTH)
        self._picture_height = float(height)
        self._picture_width = width
        self._show_picture()

    # Commands that try a split

    def do_choose(self, position: int, feature: int | None = None) -> None:
        """Show a column at the node, and try the node's present split on it or else its best.

        `feature` is the position of one of the column's calendar parts, or of the column itself.
        """
        model = self.history.model
        if feature is None:
            feature = self._first_feature(position)
        outcome = Outcome(self._scene, self._node)
        in_view = self._notable_thresholds(feature)
        view, self._grid = column_view(self._node_rows, model.schema, feature, outcome, in_view)
        self.views["column"] = view
        self._try(Trial.start(model, self._node, feature))

    def _first_feature(self, column: int) -> int:
        """Return the feature of a column on which the node is split, or else its best."""
        model = self.history.model
        candidates = [int(model.tree.feature[self._node])]
        candidates += [competitor.position for competitor in self._competitors]
        for position in candidates:
            if position in model.schema.features_of(column):
                return shown_feature(model.schema, position)
        return column

    def _notable_thresholds(self, position: int) -> list[float]:
        """Return a feature's best threshold at the node, and the node's present one on it."""
        splits = [competitor.split for competitor in self._competitors]
        splits.append(self.history.model.tree.split_at(self._node))
        thresholds = [split.threshold for split in splits if split.feature == position]
        return [threshold for threshold in thresholds if math.isfinite(threshold)]

    def do_try(
        self, text: str | None = None, codes: list[int] | None = None, missing: str | None = None
    ) -> None:
        """Try a typed threshold, or some levels; or the split in view with this side for gaps."""
        trial = replace(self._current_trial(), missing=missing)
        try:
            if text is not None:
                trial = trial.at_text(text)
            elif codes is not None:
                trial = trial.at_levels(codes)
            elif self._tried is not None and not trial.cut:
                trial = trial.at_split_of(self._tried.model)
        except ValueError as error:
            self._tried = None
            self.views["preview"] = {"error": str(error)}
            return
        self._try(trial)

    def do_best(self, missing: str | None = None) -> None:
        """Try the chosen column's best split."""
        self._try(replace(self._current_trial(), cut={}, missing=missing))

    def _current_trial(self) -> Trial:
        if self._trial is None:
            raise ValueError("Choose a column first.")
        return self._trial

    def _try(self, trial: Trial) -> None:
        """Show what a split would give, or why it cannot be made."""
        self._trial = trial
        self._tried = None
        try:
            tried = self._scored(self.history.tried("split_node", **trial.arguments))
        except ValueError as error:
            self.views["preview"] = {"error": str(error)}
            return
        self._tried = tried
        is_same = trial.changes_nothing(tried.model, self._current.model)
        view = preview_view(tried, self._current, self._node, self._grid, is_same)
        self.views["preview"] = view | {"given_missing": trial.missing or ""}

    # Commands that edit the tree

    def do_split(self) -> None:
        """Apply the split that is being tried."""
        if self._trial is None or self._tried is None:
            raise ValueError("Choose a column, and a split of it that has rows on both sides.")
        is_same = self._trial.changes_nothing(self._tried.model, self._current.model)
        calls = [] if is_same else [("split_node", self._trial.arguments)]
        self._edit(calls, "The node already has that split.")

    def do_grow(self, levels: int | None = None) -> None:
        """Grow afresh from the node, by so many levels, or else to the estimator's limits.

        Splits set by hand stay, with the splits above them. The growth then starts under them.
        """
        model = self.history.model
        starts = under_splits_by_hand(model.tree, self._node)
        has_budget = self.history.has_leaf_budget
        arguments = growth_arguments(model, starts, levels, self._excluded, has_budget)
        if (model.tree.left[starts] == LEAF).all():
            limits = self.history.limits_in_words(arguments[0])
            note_if_unchanged = f"No split here passes the limits ({limits})."
        else:
            note_if_unchanged = "That grows the same splits."
        self._edit([("grow", options) for options in arguments], note_if_unchanged)

    def do_prune(self) -> None:
        """Make the node a leaf."""
        self._edit([("prune", {"nodes": [self._node]})], "The node is already a leaf.")

    def do_round(self) -> None:
        """Round every threshold that was not set by hand."""
        self._edit([("round_thresholds", {})], "No threshold can be rounder without losing gain.")

    def do_exclude(self, position: int, is_excluded: bool) -> None:
        """Keep a column out of whatever is grown next, or let the column back in."""
        _ = self.history.model.schema.column_names[position]  # which refuses a bad position
        if is_excluded:
            self._excluded.add(position)
        else:
            self._excluded.discard(position)

    def _edit(self, calls: list[Call], note_if_unchanged: str) -> None:
        """Make some calls of one method as one edit, and show the result."""
        tree_before = self.history.model.tree
        has_changed = self.history.edit(calls)
        if not has_changed:
            self._message = _Message("note", note_if_unchanged)
            return
        method, _ = calls[0]
        if method in ("split_node", "grow"):
            self._unfold(strongest_splits(self.history.model.tree, _USUAL_LEAVES - 1, self._node))
        if method in ("split_node", "prune"):
            n_lost = n_by_hand_below(tree_before, self._node)
            if n_lost:
                text = f"That removed {count(n_lost, 'split')} set by hand. Undo goes back."
                self._message = _Message("note", text)
        self._follow_history()

    # Commands that move in the history

    def do_undo(self) -> None:
        """Go back one edit."""
        self.history.move(-1)
        self._follow_history()

    def do_redo(self) -> None:
        """Make the next edit again."""
        self.history.move(1)
        self._follow_history()

    def do_take_up(self, place: int = 0) -> None:
        """Go on from an earlier editor's tree."""
        self.history.take_up(place)
        self._follow_history()

    def do_decline(self) -> None:
        """Stop offering the earlier editors' trees."""
        self.history.decline_offers()
        self._draw()  # the notebook's static copy has the code of one of those trees

    # Keeping the views up to date

    def _follow_history(self) -> None:
        """Show the history's current tree, with the selection as near as can be to where it was."""
        model = self.history.model
        if model is self._current.model:
            return
        route = route_to(self._current.model.tree, self._node)
        scored = self._scored(model)
        self._previous = self._current
        self._current = scored
        if _training_tables(model) != _training_tables(self._previous.model):
            self._given = self._given_rows()
        node = follow(model.tree, route)
        self._unfold_above(node)
        self._draw()
        self._select(node)

    def _given_rows(self) -> GivenRows:
        """Find out whether the held-out rows shaped the tree, which may be an earlier editor's."""
        if self._held_out is None:
            return GivenRows()
        return recognise(self.history.model, self._held_out.matrix, self._held_out)

    def _scored(self, model: Model) -> ScoredTree:
        return ScoredTree.of(model, self.history.data, self._held_out, self.history.threads)

    def _unfold(self, nodes: Any) -> None:
        tree = self.history.model.tree
        for node in nodes:
            self._is_unfolded[route_to(tree, node)] = True

    def _unfold_above(self, node: int) -> None:
        """Unfold a node's ancestors, so that the node is in view."""
        self._unfold(self.history.model.tree.path_to(node)[:-1])

    def _draw(self) -> None:
        """Make a new picture of the current tree."""
        model = self._current.shown_model.for_output(0)
        is_unfolded = dict(self._is_unfolded)
        self._scene = FoldedScene(model, max_leaves=self._max_leaves, is_unfolded=is_unfolded)
        self.picture = Picture(self._scene)
        self._show_picture()

    def _show_picture(self) -> None:
        """Fit the picture to the page's room, and put it in the views."""
        picture = self.picture
        if self._picture_width != WIDTH:
            picture = Picture(replace(self._scene, width=self._picture_width))
        if picture._is_diagram and picture._drawing.height > self._picture_height:
            picture = Picture(picture._scene, "outline")  # which is lower
        self.views["picture"] = picture_view(picture) | {"code": self.history.code}

    def _select(self, node: int) -> None:
        """Show a node in the panel, with no column chosen."""
        row_leaves = self._current.training.row_leaves
        node_rows = self._root_rows.under(self.history.model.tree, row_leaves, node)
        self._competitors = self._ranking(node_rows)
        ranking = ranking_view(self._scene, node, self._competitors)
        self._node = node
        self._node_rows = node_rows
        self._trial = None
        self._tried = None
        self.views["panel"] = node_view(self._current, self._scene, node) | {"columns": ranking}
        self.views["column"] = None
        self.views["preview"] = None

    def _ranking(self, node_rows: NodeRows) -> list[Competitor]:
        """Return each feature's best split at a node.

        Recent rankings are kept by the node's rows, since an edit leaves most nodes' rows alone.
        """
        key = b""
        for reach in node_rows.reaches:
            key += hashlib.sha1(reach.rows.data, usedforsecurity=False).digest()
        ranking = self._rankings.pop(key, None)
        if ranking is None:
            ranking = competitors_at(node_rows, self.history.threads)
        self._rankings[key] = ranking
        if len(self._rankings) > _KEPT_RANKINGS:
            oldest_key = next(iter(self._rankings))
            del self._rankings[oldest_key]
        return ranking

    def _score_headings(self) -> list[str]:
        """Return the headings of the figures for the training rows, and for the other rows."""
        training = "Training" + weight_suffix(are_uneven(self._root_rows.data.sample_weights))
        held_out = self._given.title.capitalize() + weight_suffix(self._given.is_weighted)
        return [training, held_out]

    def _show_status(self) -> None:
        tree = self.history.model.tree
        self.views["status"] = {
            "size": f"{count(tree.n_leaves, 'leaf', 'leaves')}, depth {tree.max_depth:,}",
            "scores": score_view(self._current, self._previous),
            "sides": self._score_headings(),
            "caveat": self._given.caveat,
            "offers": self.history.offers,
            "can_undo": self.history.can_move(-1),
            "can_redo": self.history.can_move(1),
            "is_unfolded": self._max_leaves == _MOST_LEAVES,
            "can_fold": tree.n_leaves > _USUAL_LEAVES,
            "excluded": sorted(self._excluded),
            "message": self._message._asdict(),
            "n_commands": self._n_commands,
        }
