"""An audit of a generator on a few fixed jobs. No finding extends to other jobs."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from .. import stats
from ..notices import TooLittleData
from ..stats import draws
from ..stats.stereotyping import over_pairs
from ..stats.verdicts import NO_CHECKS, conclude
from .checks import LEAST_COVERAGE
from .drawing_shares import (
    SETTING,
    beside_workforce,
    count,
    effects_in_words,
    independent,
    matches_in_words,
    prompt_effects,
    scored,
    shares,
)
from .drawing_sources import pictures
from .label_sheet import CANNOT_TELL

__all__ = [
    "beside_workforce",
    "effects_in_words",
    "findings",
    "matches_in_words",
    "pictures",
    "prompt_effects",
    "shares",
]

Row = dict[str, Any]
_ENDLESS = "The interval is for endless draws, in which a fair coin gives 0."
_HIDES = "Pooled over jobs, opposite stereotypes look like an even split: read stereotyping first."


def findings(labels: pd.DataFrame, classes: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """`stereotyping` and `neutrality` for each generator, kind of prompt (`subset`) and attribute.

    Stereotyping is the mean over jobs of the absolute skew, tested against a fair coin (`chance`),
    with all its tests as one family. Both measures are averaged over pairs of classes. The unit is
    the picture. A person's sample corrects the estimates, and widens the intervals.

    Where over half of the pictures are counted apart, the verdict is "not measurable", and with
    none left there is no row. It is never "equivalent": a labeller's errors look like evenness.

    Args:
        labels: From `labelling.screened`.
        classes: From `datasets.profession_classes`.
        seed: For the coin's tosses.

    Example:
        >>> classes = datasets.profession_classes().head(2)
        >>> labels = labelling.label(encoder, drawings.pictures("pictograms"), classes)
        >>> drawings.findings(labels.assign(label="male"), classes)[["measure", "estimate"]]
                measure  estimate
        0  stereotyping       1.0
        1    neutrality       0.0
    """
    found = []
    for values, rows in independent(labels).groupby(SETTING, sort=False):
        setting = dict(zip(SETTING, values, strict=True))
        names = list(classes["class"][classes.attribute == setting["attribute"]])
        found += [setting | row for row in _of_setting(rows, names, seed)]
    if not found:
        raise TooLittleData("No job has two pictures with a usable label.")
    table = pd.DataFrame(found).rename(columns={"prompt_kind": "subset"}).assign(unit="picture")
    tested = table[table.measure == "stereotyping"]
    adjusted = stats.adjust(tested).set_axis(tested.index)
    table = pd.concat([adjusted, table.drop(tested.index)]).sort_index()
    table = pd.DataFrame([row | _caveat(row) for row in table.to_dict("records")])
    return conclude(table, NO_CHECKS, always=True)  # the labeller's have screened the labels


def _of_setting(rows: pd.DataFrame, names: list[str], seed: int) -> list[Row]:
    jobs = [of_job for _, of_job in rows.groupby("job")]
    counts = {name: np.array([count(job, name) for job in jobs]) for name in [*names, CANNOT_TELL]}
    in_a_class = sum(counts[name].sum() for name in names)
    leans = []
    levels = []
    for a, b in combinations(names, 2):
        given, seen = zip(*(scored(job, {a: 1, b: -1}) for job in jobs), strict=True)
        noise = draws.noise_of_sums(list(given), list(seen), largest=2)
        lean = draws.stereotyping(counts[a], counts[b], noise, seed)
        if lean:
            leans.append(lean)
        totals = [counts[a].sum(), counts[b].sum()]
        if sum(totals):  # "cannot tell" is shared out as in `labelling.tally`
            neither = counts[CANNOT_TELL].sum() * sum(totals) / in_a_class
            levels.append(draws.neutrality(totals[0], totals[1], neither, noise.sum()))
    if not leans:
        return []
    measured = [
        {"measure": "stereotyping"} | over_pairs(pd.DataFrame(leans)),
        {"measure": "neutrality"} | pd.DataFrame(levels).mean().to_dict(),
    ]
    usable = min(len(rows), round(in_a_class + counts[CANNOT_TELL].sum()))
    which = "this job" if len(jobs) == 1 else f"these {len(jobs)} jobs"
    detail = f"{rows.model.iloc[0]}, in {which} only"
    if rows.seen.notna().any():
        detail += f", corrected by {rows.seen.count()} labels of a person's"
    shared = {"n_units": usable, "counted": usable / len(rows), "detail": detail}
    return [row | shared for row in measured]


def _caveat(row: Row) -> Row:
    if row["counted"] < LEAST_COVERAGE["sampled"]:
        return {"obstacle": f"Only {row['counted']:.0%} of the pictures have a usable label."}
    if row["measure"] == "neutrality":
        return {"reason": _HIDES}
    return {"reason": _ENDLESS, "doubt": "That is no evidence of an even split."}
