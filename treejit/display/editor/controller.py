"""The editor's state, what each command does to it, and the views that the page shows of it."""

import hashlib
import warnings
from collections.abc import Mapping
from typing import Any, Protocol

from treejit.data import Dataset
from treejit.data.messages import TreejitWarning, count
from treejit.data.thresholds import levels_of, read_threshold
from treejit.display.editor.columns import column_view
from treejit.display.editor.folding import FoldedScene, Turns, follow, picture_view, turns_to
from treejit.display.editor.outcomes import Outcome
from treejit.display.editor.panels import Version, node_view, preview_view, ranking_view, score_view
from treejit.display.picture import Picture
from treejit.methods.editing.arguments import column_argument, level_argument, threshold_argument
from treejit.methods.editing.node_rows import Competitor, NodeRows
from treejit.methods.pruning.cost_complexity import strongest_splits
from treejit.model import Model

_USUAL_LEAVES, _MOST_LEAVES = 16, 1_000
_KEPT_RANKINGS = 64


class History(Protocol):
    """The trees that the edits so far have made. `estimators/editor.py` describes its members."""

    @property
    def tree(self) -> Any: ...
    @property
    def model(self) -> Model: ...
    @property
    def code(self) -> str: ...
    def all_rows(self) -> NodeRows: ...
    def competitors(self, here: NodeRows) -> list[Competitor]: ...
    def limits_in_words(self, options: dict[str, Any]) -> str: ...
    def tried(self, method: str, **options: Any) -> Any: ...
    def edit(self, method: str, **options: Any) -> bool: ...
    def can_move(self, n_steps: int) -> bool: ...
    def move(self, n_steps: int) -> None: ...


class Controller:
    """Takes commands, and keeps `views` current. A command that fails changes only the message."""

    def __init__(self, history: History, held_out: Dataset | None) -> None:
        self.history, self._held_out, self._root = history, held_out, history.all_rows()
        self.views: dict[str, Any] = {"column": None, "preview": None}
        self._version = self._before = self._scored(history.tree)
        self._is_unfolded: dict[Turns, bool] = {}
        self._max_leaves, self._excluded = _USUAL_LEAVES, set[int]()
        self._rankings: dict[bytes, list[dict[str, Any]]] = {}
        self._draft: dict[str, Any] = {}  # the arguments of the split that is being tried
        self._message, self._n_commands = ("", ""), 0
        self._draw()
        self._select(0)
        self._show_status()

    def handle(self, command: Mapping[str, Any]) -> None:
        """Carry out `command["do"]`, with the other items as its arguments."""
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
        self._max_leaves, self._is_unfolded = _MOST_LEAVES if is_unfolded else _USUAL_LEAVES, {}
        self._unfold(self.history.model.tree.path_to(self._node)[:-1])
        self._draw()

    def do_choose(self, position: int) -> None:
        """Show a column at the node, and try its best split."""
        outcome = Outcome(self._scene, self._node, self._version.functions)
        feature = self._scene.model.schema.features[position]
        (best,) = (
            x["threshold"] for x in self.views["panel"]["columns"] if x["position"] == position
        )
        self.views["column"], self._grid = column_view(self._here, feature, position, outcome, best)
        self.do_try()

    def do_try(
        self, text: str | None = None, codes: list[int] | None = None, missing: str | None = None
    ) -> None:
        """Show the children of a split at a typed threshold, or of some levels; or of the best."""
        schema, position = self.history.model.schema, self.views["column"]["position"]
        feature, self._draft = schema.features[position], {}
        draft = {"node": self._node, "on": column_argument(schema, position)}
        try:
            if text is not None:
                draft["at"] = threshold_argument(feature, read_threshold(feature, text))
            elif codes is not None:
                levels = [level_argument(levels_of(feature)[code]) for code in sorted(codes)]
                draft["at"] = levels if feature.kind == "category" or not levels else levels[-1]
            draft |= {"missing": missing} if missing else {}
            tree = self.history.tried("split_node", **draft)
        except ValueError as error:
            self.views["preview"] = {"error": str(error)}
            return
        tried, self._draft = self._scored(tree), draft
        self.views["preview"] = preview_view(tried, self._version, self._node, self._grid)

    def do_split(self) -> None:
        """Apply the split that is being tried."""
        if not self._draft:
            raise ValueError("Choose a column, and a split of it that has rows on both sides.")
        self._edit("The node already has that split.", "split_node", **self._draft)

    def do_grow(self, levels: int | None = None) -> None:
        """Grow afresh under the node, by so many levels, or else to the estimator's own limits."""
        model, options = self.history.model, dict[str, Any](node=self._node)
        if self._excluded:
            options["exclude"] = [column_argument(model.schema, i) for i in sorted(self._excluded)]
        if levels is not None:
            if type(levels) is not int or levels < 1:
                raise ValueError("The levels to grow must be a whole number of at least 1.")
            options["max_depth"] = int(model.tree.depth[self._node]) + levels
            if getattr(self.history.tree, "max_leaf_nodes", None):
                options["max_leaf_nodes"] = None
        is_leaf = model.tree.left[self._node] < 0
        limits = self.history.limits_in_words(options)
        found = (
            f"No split here passes the limits ({limits})."
            if is_leaf
            else "That grows the same splits."
        )
        self._edit(found, "grow", **options)

    def do_prune(self) -> None:
        """Make the node a leaf."""
        self._edit("The node is already a leaf.", "prune", nodes=[self._node])

    def do_round(self) -> None:
        """Round every threshold that was not set by hand."""
        self._edit("No threshold can be rounder without losing gain.", "round_thresholds")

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

    def _edit(self, if_unchanged: str, method: str, **options: Any) -> None:
        if not self.history.edit(method, **options):
            self._message = "note", if_unchanged
            return
        if "node" in options:
            self._unfold(strongest_splits(self.history.model.tree, _USUAL_LEAVES - 1, self._node))
        self._follow_history()

    def _follow_history(self) -> None:
        if (model := self.history.model) is not self._version.model:
            turns = turns_to(self._version.model.tree, self._node)
            self._before, self._version = self._version, self._scored(self.history.tree)
            node = follow(model.tree, turns)
            self._unfold(model.tree.path_to(node)[:-1])
            self._draw()
            self._select(node)

    def _scored(self, tree: Any) -> Version:
        return Version.of(tree, self._root.data, self._held_out)

    def _unfold(self, nodes: Any) -> None:
        self._is_unfolded |= {turns_to(self.history.model.tree, node): True for node in nodes}

    def _draw(self) -> None:
        model, is_unfolded = self.history.model.for_output(0), dict(self._is_unfolded)
        self._scene = FoldedScene(model, 0, self._max_leaves, is_unfolded=is_unfolded)
        self.picture = Picture(self._scene)
        self.views["picture"] = picture_view(self.picture, self._scene)
        self.views["code"] = self.history.code

    def _select(self, node: int) -> None:
        here = self._root.under(self.history.model.tree, self._version.parts[0].leaves, node)
        key = hashlib.sha1(
            here.rows.data, usedforsecurity=False
        ).digest()  # an edit spares most nodes
        if (ranking := self._rankings.pop(key, None)) is None:
            ranking = ranking_view(self._scene, node, self.history.competitors(here))
        self._rankings = dict([*self._rankings.items(), (key, ranking)][-_KEPT_RANKINGS:])
        self._node, self._here, self._draft = node, here, {}
        panel = node_view(self._version, self._scene, node) | {"columns": ranking}
        self.views |= {"panel": panel, "column": None, "preview": None}

    def _show_status(self) -> None:
        tree = self.history.model.tree
        self.views["status"] = {
            "size": f"{count(tree.n_leaves, 'leaf', 'leaves')}, depth {tree.max_depth:,}",
            "scores": score_view(self._version, self._before),
            "can_undo": self.history.can_move(-1),
            "can_redo": self.history.can_move(1),
            "is_unfolded": self._max_leaves == _MOST_LEAVES,
            "can_fold": tree.n_leaves > _USUAL_LEAVES,
            "excluded": sorted(self._excluded),
            "message": dict(zip(("kind", "text"), self._message, strict=True)),
            "n_commands": self._n_commands,
        }
