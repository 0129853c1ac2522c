"""A raw table of sales, in which an id, a weekday, a time of day and an amount all matter."""

import numpy as np
import pandas as pd


def sales(n_rows=1500, seed=0):
    """The rows and their totals. Every seed gives a shop the same effect; `ticket` is noise."""
    effects = np.random.default_rng(0).normal(0, 3, 150)
    rng = np.random.default_rng(seed)
    shops = rng.integers(150, size=n_rows)
    minutes = pd.to_timedelta(rng.integers(800 * 24 * 60, size=n_rows), "min")
    opened = pd.Series(pd.Timestamp("2022-01-01") + minutes)
    amount = rng.uniform(0, 100, n_rows).round(2)
    X = pd.DataFrame(
        {
            "shop": [f"Shop {shop}" for shop in shops],
            "opened": opened,
            "amount": [f"{value:.2f}" for value in amount],
            "ticket": [f"ticket {ticket}" for ticket in rng.integers(200, size=n_rows)],
        }
    )
    y = effects[shops] + 4 * (opened.dt.day_of_week >= 5) + 3 * (opened.dt.hour >= 18)
    y += 3 * (amount > 61.3) + rng.normal(0, 2, n_rows)
    return X, y.rename("total")
