"""A small table with a column of each kind, and ways of saving it."""

import numpy as np
import pandas as pd


def orders(rows=120):
    random = np.random.default_rng(0)
    amount = np.round(random.uniform(100, 9000, rows), 2)
    frame = pd.DataFrame(
        {
            "order id": [f"A{row:04}" for row in range(rows)],
            "amount": amount,
            "items": random.integers(1, 2000, rows),
            "city": random.choice(["Zürich", "Málaga", "Oslo"], rows),
            "member": random.random(rows) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(365, size=rows), "D"),
            "size": np.where(amount > 4500, "très grand", "small"),
        }
    )
    frame.loc[[3, 10, 50], "amount"] = np.nan
    frame.loc[7, "city"] = None
    return frame
