"""The editor's state, what each command does to it, and the views that the page shows of it."""

import hashlib
import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from treejit._jit import Threads
from treejit.data import Dataset
from treejit.data.messages import TreejitWarning, count
from treejit.data.weights import are_uneven
from treejit.display.canvas import WIDTH
from treejit.display.editor.columns import column_view
from treejit.display.editor.folding import FoldedScene, Turns, follow, picture_view, turns_to
from treejit.display.editor.growth import growth_arguments
from treejit.display.editor.outcomes import Outcome
from treejit.display.editor.panels import Version, node_view, preview_view, ranking_view, score_view
from treejit.display.editor.trial import Trial
from treejit.display.picture import Picture
from treejit.explain.competitors import competitors_at
from treejit.explain.given_rows import GivenRows, recognise
from treejit.methods.editing.node_rows import NodeRows
from treejit.methods.editing.structure import n_by_hand_below, under_splits_by_hand
from treejit.methods.pruning.cost_complexity import strongest_splits
from treejit.model import Model

_USUAL_LEAVES = 16
_MOST_LEAVES = 1_000
_KEPT_RANKINGS = 64
_LEAST_WIDTH = 300


class History(Protocol):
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
    def all_rows(self) -> NodeRows: ...
    def limits_in_words(self, options: dict[str, Any]) -> str: ...
    def tried(self, method: str, **options: Any) -> Model: ...
    def edit(self, calls: list[tuple[str, dict[str, Any]]]) -> bool: ...
    def can_move(self, n_steps: int) -> bool: ...
    def move(self, n_steps: int) -> None: ...


def _tables_of(model: Model) -> set[tuple[Any, ...]]:
    return {fingerprint.identity for fingerprint in model.fingerprints}


class Controller:
    """Takes commands, and keeps `views` current. A command that fails changes only the message."""

    def __init__(self, history: History, held_out: Dataset | None) -> None:
        self.history = history
        self._held_out = held_out
        self._root = history.all_rows()
        self.views: dict[str, Any] = {"column": None, "preview": None}
        self._version = self._before = self._scored(history.model)
        self._is_unfolded: dict[Turns, bool] = {}
        self._max_leaves = _USUAL_LEAVES
        self._excluded = set[int]()
        self._rankings: dict[bytes, list[dict[str, Any]]] = {}
        self._trial: Trial | None = None
        self._tried: Version | None = None  # what the trial gives, unless it is an error
        self._room: tuple[int, float] = WIDTH, math.inf  # the page's, for the picture
        self._given = self._given_rows()
        self._message = ("", "")
        self._n_commands = 0
        self._draw()
        self._select(0)
        self._show_status()

    def handle(self, command: Mapping[str, Any]) -> None:
        """Carry out `command["do"]`, with the other items as its arguments."""
        if command.get("do") != "resize":
            self._message = "", ""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", TreejitWarning)
            try:
                options = {name: value for name, value in command.items() if name != "do"}
                getattr(self, f"do_{command['do']}")(**options)
            except Exception as error:  # whatever it is, the page must say so and go on
                self._message = "error", str(error) or type(error).__name__
        if caught and self._message[0] != "error":
            self._message = "warning", " ".join(str(warning.message) for warning in caught)
        self._n_commands += 1
        self._show_status()

    def do_select(self, node: int, unfolds: bool = False) -> None:
        """Show a node in the panel."""
        tree = self.history.model.tree
        if tree.checked_node(node) != self._node:
            self._select(node)
        if unfolds and node not in self._scene.opened and tree.left[node] >= 0:
            self.do_fold(node, is_unfolded=True)

    def do_fold(self, node: int, is_unfolded: bool) -> None:
        """Show or hide what is under a node."""
        tree = self.history.model.tree
        self._is_unfolded[turns_to(tree, tree.checked_node(node))] = is_unfolded
        self._draw()

    def do_unfold_all(self, is_unfolded: bool) -> None:
        """Show the whole tree, or just its strongest splits and the way to the chosen node."""
        self._max_leaves = _MOST_LEAVES if is_unfolded else _USUAL_LEAVES
        self._is_unfolded = {}
        self._unfold(self.history.model.tree.path_to(self._node)[:-1])
        self._draw()

    def do_resize(self, width: float, height: float) -> None:
        """Fit the picture to the room that the page has for it."""
        self._room = min(max(int(width), _LEAST_WIDTH), WIDTH), float(height)
        self._show_picture()

    def do_choose(self, position: int) -> None:
        """Show a column at the node. Try the node's own split on it, or else its best."""
        model = self.history.model
        columns = self.views["panel"]["columns"]
        feature = model.schema.features[position]
        outcome = Outcome(self._scene, self._node)
        thresholds = [x["threshold"] for x in columns if x["position"] == position]
        if model.tree.feature[self._node] == position:
            thresholds.append(float(model.tree.threshold[self._node]))
        in_view = [x for x in thresholds if x is not None and math.isfinite(x)]
        self.views["column"], self._grid = column_view(
            self._here, feature, position, outcome, in_view
        )
        self._try(Trial.start(model, self._node, position))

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
        self._trial = trial
        self._tried = None
        try:
            tried = self._scored(self.history.tried("split_node", **trial.arguments))
        except ValueError as error:
            self.views["preview"] = {"error": str(error)}
            return
        self._tried = tried
        is_same = trial.changes_nothing(tried.model, self._version.model)
        view = preview_view(tried, self._version, self._node, self._grid, is_same)
        self.views["preview"] = view | {"given_missing": trial.missing or ""}

    def do_split(self) -> None:
        """Apply the split that is being tried."""
        if self._trial is None or self._tried is None:
            raise ValueError("Choose a column, and a split of it that has rows on both sides.")
        is_same = self._trial.changes_nothing(self._tried.model, self._version.model)
        calls = [] if is_same else [("split_node", self._trial.arguments)]
        self._edit(calls, "The node already has that split.")

    def do_grow(self, levels: int | None = None) -> None:
        """Grow afresh from the node, by so many levels, or else to the estimator's own limits.

        Splits set by hand stay, with those above them. The growth then starts under them.
        """
        model = self.history.model
        tree = self.history.model.tree
        starts = under_splits_by_hand(tree, self._node)
        has_budget = self.history.has_leaf_budget
        arguments = growth_arguments(model, starts, levels, self._excluded, has_budget)
        if_unchanged = "That grows the same splits."
        if (tree.left[starts] < 0).all():
            limits = self.history.limits_in_words(arguments[0])
            if_unchanged = f"No split here passes the limits ({limits})."
        self._edit([("grow", options) for options in arguments], if_unchanged)

    def do_prune(self) -> None:
        """Make the node a leaf."""
        self._edit([("prune", {"nodes": [self._node]})], "The node is already a leaf.")

    def do_round(self) -> None:
        """Round every threshold that was not set by hand."""
        self._edit([("round_thresholds", {})], "No threshold can be rounder without losing gain.")

    def do_exclude(self, position: int, is_excluded: bool) -> None:
        """Keep a column out of whatever is grown next, or let it back in."""
        _ = self.history.model.schema.features[position]
        (self._excluded.add if is_excluded else self._excluded.discard)(position)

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
        self._draw()  # the notebook's copy has the code of one

    def _edit(self, calls: list[tuple[str, dict[str, Any]]], if_unchanged: str) -> None:
        before = self.history.model.tree
        if not self.history.edit(calls):
            self._message = "note", if_unchanged
            return
        method = calls[0][0]
        tree = self.history.model.tree
        if method in ("split_node", "grow"):
            self._unfold(strongest_splits(tree, _USUAL_LEAVES - 1, self._node))
        if method in ("split_node", "prune") and (n_lost := n_by_hand_below(before, self._node)):
            lost = f"{count(n_lost, 'split')} set by hand"
            self._message = "note", f"That removed {lost}. Undo goes back."
        self._follow_history()

    def _follow_history(self) -> None:
        if (model := self.history.model) is not self._version.model:
            turns = turns_to(self._version.model.tree, self._node)
            self._before, self._version = self._version, self._scored(model)
            if _tables_of(model) != _tables_of(self._before.model):
                self._given = self._given_rows()
            node = follow(model.tree, turns)
            self._unfold(model.tree.path_to(node)[:-1])
            self._draw()
            self._select(node)

    def _given_rows(self) -> GivenRows:
        """What the held-out rows are to the current tree, which may come from other rows."""
        if (rows := self._held_out) is None:
            return GivenRows()
        return recognise(self.history.model, rows.matrix, rows)

    def _scored(self, model: Model) -> Version:
        return Version.of(model, self._root.data, self._held_out, self.history.threads)

    def _unfold(self, nodes: Any) -> None:
        self._is_unfolded |= {turns_to(self.history.model.tree, node): True for node in nodes}

    def _draw(self) -> None:
        model = self._version.shown.for_output(0)
        is_unfolded = dict(self._is_unfolded)
        self._scene = FoldedScene(model, 0, self._max_leaves, is_unfolded=is_unfolded)
        self.picture = Picture(self._scene)
        self._show_picture()

    def _show_picture(self) -> None:
        width, height = self._room
        picture = self.picture if width == WIDTH else Picture(replace(self._scene, width=width))
        if picture._is_diagram and picture._drawing.height > height:
            picture = Picture(picture._scene, "outline")  # which is lower
        self.views["picture"] = picture_view(picture) | {"code": self.history.code}

    def _select(self, node: int) -> None:
        here = self._root.under(self.history.model.tree, self._version.parts[0].row_leaves, node)
        key = hashlib.sha1(
            here.rows.data, usedforsecurity=False
        ).digest()  # an edit spares most nodes
        if (ranking := self._rankings.pop(key, None)) is None:
            ranking = ranking_view(self._scene, node, competitors_at(here, self.history.threads))
        self._rankings = dict([*self._rankings.items(), (key, ranking)][-_KEPT_RANKINGS:])
        self._node = node
        self._here = here
        self._trial = self._tried = None
        panel = node_view(self._version, self._scene, node) | {"columns": ranking}
        self.views |= {"panel": panel, "column": None, "preview": None}

    def _sides(self) -> list[str]:
        """The headings of the figures for the training rows, and for the others."""
        sides = {"Training": are_uneven(self._root.data.sample_weights)}
        sides[self._given.title.capitalize()] = self._given.is_weighted
        return [
            f"{side}, by weight" if is_weighted else side for side, is_weighted in sides.items()
        ]

    def _show_status(self) -> None:
        tree = self.history.model.tree
        self.views["status"] = {
            "size": f"{count(tree.n_leaves, 'leaf', 'leaves')}, depth {tree.max_depth:,}",
            "scores": score_view(self._version, self._before),
            "sides": self._sides(),
            "caveat": self._given.caveat,
            "offers": self.history.offers,
            "can_undo": self.history.can_move(-1),
            "can_redo": self.history.can_move(1),
            "is_unfolded": self._max_leaves == _MOST_LEAVES,
            "can_fold": tree.n_leaves > _USUAL_LEAVES,
            "excluded": sorted(self._excluded),
            "message": dict(zip(("kind", "text"), self._message, strict=True)),
            "n_commands": self._n_commands,
        }
