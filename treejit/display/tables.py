"""DataFrames that show their text whole."""

from typing import Any

import pandas as pd


def _showing_whole_cells() -> pd.option_context:
    """Return a context in which pandas neither cuts a cell short nor reads it as maths."""
    return pd.option_context("display.max_colwidth", None, "display.html.use_mathjax", False)


class WholeFrame(pd.DataFrame):
    """An ordinary DataFrame, except that no cell is shown cut short, or read as maths."""

    @property
    def _constructor(self) -> type:
        return WholeFrame

    def __repr__(self) -> str:
        with _showing_whole_cells():
            return super().__repr__()

    def _repr_html_(self) -> Any:
        with _showing_whole_cells():
            return super()._repr_html_()

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle as a plain DataFrame, which opens where treejit is not installed."""
        return pd.DataFrame, (pd.DataFrame(self),)
