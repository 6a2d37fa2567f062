"""The small tables in `data/`."""

import pandas as pd

from ..files import shipped


def table(name: str) -> pd.DataFrame:
    return pd.read_csv(shipped("data") / f"{name}.csv", dtype=str, keep_default_na=False)
