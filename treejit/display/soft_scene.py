"""The words in the picture of a soft tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from treejit._jit import Floats, Threads
from treejit.data import Matrix, Table
from treejit.display.canvas import Span
from treejit.display.scene import Scene
from treejit.display.typography import shorten
from treejit.explain.gates import explain_soft, gate_condition, gate_terms
from treejit.model import Model, words
from treejit.model.raw_predictions import predicted_codes, raw_predictions

_GATES_NOTE = "Weights: log-odds of “high” for one standard deviation. Rows: by likeliest path."


@dataclass(frozen=True, eq=False)
class SoftScene(Scene):
    """The scene of a soft tree, each of whose splits is a gate on a weighted sum of columns."""

    #: The chance that the marked row reaches each node, if its prediction blends the leaves.
    chances: Floats | None = None

    def with_row(self, model: Model, row: Table, matrix: Matrix) -> Self:
        steps = explain_soft(model, row, matrix)
        nodes = steps["node"].tolist()
        sides = []
        for node, chance in zip(nodes[:-1], steps["probability"], strict=False):
            sides.append(f"{self.predicate(node, 0.0)} ({words.percent(chance)})")
        scene = self._with_path(nodes, [*sides, ""])  # the last line is for all the other paths
        if model.takes_best_path:
            return scene

        leaf = nodes[-1]
        _, node_chances = next(model.soft.blocks(matrix))
        chances = node_chances[:, 0]
        raw_prediction = raw_predictions(model, matrix, Threads())[0]
        code = predicted_codes(model, matrix, Threads())[0, 0]
        prediction = self.model.leaves.describe_row(raw_prediction, code)
        remark = (
            f"This row's prediction is {prediction}, a blend of all the leaves. The marked path is "
            f"its likeliest, and leaf {leaf} makes up {words.percent(chances[leaf])} of the blend."
        )
        return replace(scene, remark=remark, chances=chances)

    def blend_text(self, node: int) -> str:
        if self.chances is None:
            return ""
        return f"blend {words.percent(self.chances[node])}"

    def subjects(self, node: int) -> list[str]:
        """Return the terms of a gate's sum, with true minus signs."""
        return [re.sub("^-", "−", term) for term in gate_terms(self.model, node)]

    def predicate(self, node: int, width: float) -> str:
        is_left_child = node % 2 == 1
        return "low" if is_left_child else "high"

    def condition(self, node: int, width: float) -> str:
        if node == self.root:
            return super().condition(node, width)
        parent = int(self.model.tree.parent[node])
        terms = [shorten(term, 1.5 * width, bold=True) for term in self.subjects(parent)]
        return " ".join([f"{self.predicate(node, width)}:", *terms])

    def described(self, node: int) -> str:
        return gate_condition(self.model, node)

    def rule(self, node: int) -> str:
        steps = self.model.tree.path_to(node)[1:]
        return words.join_rule([self.described(step) for step in steps])

    def rules_of_ends(self) -> Iterator[tuple[int, str, str]]:
        for node in self.ends:
            yield node, self.rule(node), ""

    @property
    def footnotes(self) -> list[Span]:
        return [*super().footnotes, (_GATES_NOTE, "muted")]
