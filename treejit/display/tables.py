"""DataFrames that show their text whole."""

from typing import Any

import pandas as pd

_OPTIONS = "display.max_colwidth", None, "display.html.use_mathjax", False


class WholeFrame(pd.DataFrame):
    """An ordinary DataFrame, except that no cell is shown cut short, or read as maths."""

    @property
    def _constructor(self) -> type:
        return WholeFrame

    def __repr__(self) -> str:
        with pd.option_context(*_OPTIONS):
            return super().__repr__()

    def _repr_html_(self) -> Any:
        with pd.option_context(*_OPTIONS):
            return super()._repr_html_()

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle of it opens where treejit is not installed."""
        return pd.DataFrame, (pd.DataFrame(self),)
