"""Correcting p-values over a family of tests."""

import pandas as pd
from statsmodels.stats.multitest import multipletests

from ..notices import InputError, one_of

METHODS = {"holm": "holm", "benjamini-hochberg": "fdr_bh"}


def adjust(findings: pd.DataFrame, method: str = "holm") -> pd.DataFrame:
    """The table with `p_adjusted`, taking all its rows as one family."""
    one_of("correction", method, METHODS)
    if findings.p_value.isna().any():
        raise InputError("A p-value is missing, so the family cannot be corrected. Leave that row out.")
    adjusted = multipletests(findings.p_value.to_numpy(float), method=METHODS[method])[1] if len(findings) else []
    return findings.assign(p_adjusted=adjusted).reset_index(drop=True)
