"""The words in the picture of a soft tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from treejit._jit import Floats
from treejit.display.scene import Scene
from treejit.display.typography import shorten
from treejit.explain.gates import gate_condition, gate_terms
from treejit.model import words

_LEGEND = "Weights: log-odds of “high” for one standard deviation. Rows: by likeliest path."


@dataclass(frozen=True, eq=False)
class SoftScene(Scene):
    """A scene whose splits are gates."""

    chances: Floats | None = None  # that one row reaches each node, if its prediction blends them

    def blend(self, node: int) -> str:
        return "" if self.chances is None else f"blend {words.percent(self.chances[node])}"

    def subjects(self, node: int) -> list[str]:
        return [re.sub("^-", "−", term) for term in gate_terms(self.model, node)]

    def predicate(self, node: int, width: float) -> str:
        return "low" if node % 2 else "high"

    def condition(self, node: int, width: float) -> str:
        if node == self.root:
            return super().condition(node, width)
        terms = [shorten(term, 1.5 * width, True) for term in self.subjects((node - 1) // 2)]
        return " ".join([f"{self.predicate(node, width)}:", *terms])

    def described(self, node: int) -> str:
        return gate_condition(self.model, node)

    def rule(self, node: int) -> str:
        return words.join_rule([self.described(x) for x in self.model.tree.path_to(node)[1:]])

    def rules_of_ends(self) -> Iterator[tuple[int, str, str]]:
        return ((node, self.rule(node), "") for node in self.ends)

    @property
    def footnotes(self) -> list[tuple[str, str]]:
        return [*super().footnotes, (_LEGEND, "muted")]
