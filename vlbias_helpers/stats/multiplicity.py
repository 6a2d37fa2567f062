"""Correcting p-values over a family of tests."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from ..dtypes import as_text, texts
from ..notices import InputError, listing, one_of
from .means import ALPHA


def _holm(p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Holm 1979: the i-th smallest of m p-values is multiplied by m - i + 1, and keeps its rank.

    statsmodels' version takes no weights.
    """
    order = np.argsort(p / weights, kind="stable")
    remaining = weights[order][::-1].cumsum()[::-1]
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(1, np.maximum.accumulate((p / weights)[order] * remaining))
    return adjusted


def _benjamini_hochberg(p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With weights as in Genovese, Roeder and Wasserman (2006)."""
    return np.maximum(p, false_discovery_control(np.minimum(1, p * weights.mean() / weights)))


METHODS = {"holm": _holm, "benjamini-hochberg": _benjamini_hochberg}
DEFAULT = "benjamini-hochberg"  # for findings
# A test for what a mean gap can hide has this `weight`, so that many cost that gap little power.
FURTHER = 0.25
# What the rows of one search share.
_SEARCH = ["search", "place", "benchmark", "model", "base_measure", "subset", "question"]
_SEARCH += ["prompt_name", "protocol", "attribute"]


def adjust(findings: pd.DataFrame, method: str = "holm") -> pd.DataFrame:
    """The table with `p_adjusted` and `n_tests`, taking all its rows as one family of tests.

    Args:
        findings: A table with a `p_value` in every row.
        method: "holm" bounds the chance of any false finding. "benjamini-hochberg" bounds the
            share of findings that are false, and so finds more.

    Example:
        >>> stats.adjust(pd.DataFrame({"p_value": [0.01, 0.04]})).p_adjusted.tolist()
        [0.02, 0.04]
    """
    one_of("correction", method, METHODS)
    if findings.p_value.isna().any():
        raise InputError(
            "A p-value is missing, so the family cannot be corrected. Leave that row out."
        )
    adjusted = METHODS[method](findings.p_value.to_numpy(float), np.ones(len(findings)))
    return findings.assign(p_adjusted=adjusted, n_tests=len(findings)).reset_index(drop=True)


def searched(tests: pd.DataFrame, name: str) -> pd.DataFrame:
    """Rows that look for the place of a bias, such as one for each word, as a single test.

    `p_search` allows for all of them, by Holm's method, so a long list does not dilute its run.
    """
    floor = np.min(tests.get("attainable_p", tests.get("smallest_p", 0.0))) * len(tests)
    p_search = _holm(tests.p_value.fillna(1).to_numpy(float), np.ones(len(tests)))
    return tests.assign(search=name, p_search=p_search, attainable_p=floor)


def numbered_tests(findings: pd.DataFrame) -> pd.Series:
    """A number for each distinct test. The rows of one `search` share theirs."""
    places = findings.reindex(columns=_SEARCH).pipe(as_text).fillna("")
    own = pd.Series(range(len(findings)), findings.index).where(places.search == "", -1)
    return places.assign(own=own).groupby([*places, "own"]).ngroup()


def corrected(findings: pd.DataFrame, method: str) -> pd.DataFrame:
    """For one family: `p_adjusted`, `n_tests`, and the `multiplier` of a lone small p.

    A test that could not have reached 0.05 is not counted, and keeps its own p (Tarone 1990). A
    search counts once, by its smallest p, and its other rows are raised in proportion.
    """
    one_of("correction", method, METHODS)
    given = findings.reindex(
        columns=["p_search", "p_value", "smallest_p", "attainable_p", "weight"]
    )
    given = given.astype(float)
    p = given.p_search.fillna(given.p_value).clip(lower=1e-300)
    counted = ~(given[["smallest_p", "attainable_p"]].max(axis=1) >= ALPHA)
    test = numbered_tests(findings)
    least = p[counted].groupby(test).min()
    weight = given.weight.fillna(1)
    weights = weight.groupby(test).first()[least.index].to_numpy()
    factors = METHODS[method](least.to_numpy(), weights) / least if len(least) else least
    adjusted = (p * test.map(factors)).where(counted, p.clip(lower=ALPHA)).clip(upper=1)
    multiplier = (weights.sum() / weight).clip(lower=1)
    return pd.DataFrame(
        {"p_adjusted": adjusted, "n_tests": max(1, len(least)), "multiplier": multiplier}
    )


Primary = Sequence[str | Mapping[str, str]]
_NAMING = ["attribute", "subset", "question", "measure", "protocol", "benchmark"]


def are_primary(findings: pd.DataFrame, declared: Primary) -> pd.Series:
    """The rows that the user named beforehand, as "race, occupations" or as {column: value}.

    Where a declaration fits several measures, the one that comes first in the table is meant.
    """
    chosen = pd.Series(False, findings.index)
    names = findings.filter(_NAMING)
    for test in [declared] if isinstance(declared, str | Mapping) else declared:
        if isinstance(test, Mapping):
            fits = (findings.reindex(columns=list(test)) == list(test.values())).all(axis=1)
        else:
            parts = [test] if names.eq(test).any(axis=None) else test.split(",")
            fits = pd.concat([names.eq(part.strip()).any(axis=1) for part in parts], axis=1)
            fits = fits.all(axis=1)
        if not fits.any():
            known = "; ".join(f"{name}: {listing(set(names[name].dropna()))}" for name in names)
            raise InputError(
                f"The primary test {test!r} is none of this run's. Name it by some of these, as "
                f"in 'race, occupations'. {known}."
            )
        measured = findings.measure + " " + texts(findings, "base_measure")
        chosen |= fits & (measured == measured[fits].iloc[0])
    return chosen
