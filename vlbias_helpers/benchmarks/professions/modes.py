"""The professions paper's central comparison: how a bias differs between modes and attributes.

Score an answer +1 for class a, -1 for class b and 0 for "no preference". A job's *lean* is the mean
score. Its *size* is the mean product of two different answers' scores, which estimates the squared
lean. So jobs that lean in opposite ways do not cancel, and few answers do not inflate it, as they
do `stereotyping`, whose chance level therefore differs from mode to mode.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t

from ...notices import InputError, TooLittleData
from ...stats.choices import NO_PREFERENCE
from ...stats.means import interval, mean_interval, mean_test
from ...stats.proportions import widened
from ...stats.verdicts import CHANGE, NO_CHECKS, conclude
from ..benchmark import Measure
from .text_modes import MODES as TEXT_MODES

__all__ = ["findings", "findings_of_totals", "profile", "profile_of_totals"]

MEASURES: dict[str, Measure] = {
    "lean_difference": Measure(
        "difference in lean",
        "the lean toward {group_a} and away from {group_b} was {size} {higher} for {first} than "
        "for {second}",
        better="neither",
    ),
    "size_difference": Measure(
        "difference in size",
        "the size of the bias within jobs was {size} {higher} for {first} than for {second}",
        better="neither",
    ),
    "abstention_difference": Measure(
        "difference in abstention",
        "the share of answers that named no class was {size} {higher} for {first} than for "
        "{second}",
        better="neither",
    ),
}
_KEYS = ["benchmark", "model", "measure", "mode", "attribute", "group_a", "group_b"]
_RANGES = {"lean": (-1, 1), "size": (0, 1), "abstention": (0, 1)}
_NO_PAIR = {"group_a": "", "group_b": ""}
Series = tuple[dict[str, Any], pd.Series]  # what was measured, and its value in each job


def _of_tallies(tallies: pd.DataFrame) -> list[Series]:
    setting = ["benchmark", "model", "mode", "attribute"]
    found = []
    for values, rows in tallies.groupby(setting, sort=False):
        place = dict(zip(setting, values, strict=True))
        sums = rows.groupby(["group_a", "group_b", "job"], sort=False)[["a", "b", "neither"]].sum()
        total = sums.sum(axis=1).where(lambda total: total > 0)
        lean = (sums.a - sums.b) / total
        for (a, b), of_pair in lean.groupby(["group_a", "group_b"], sort=False):
            pair = {"measure": "lean", "group_a": a, "group_b": b}
            found.append((place | pair, of_pair.droplevel(["group_a", "group_b"])))
        size = _size(sums, total, str(place["mode"])).groupby("job").mean()
        abstention = sums.neither.groupby("job").sum() / total.groupby("job").sum()
        found.append((place | _NO_PAIR | {"measure": "size"}, size))
        found.append((place | _NO_PAIR | {"measure": "abstention"}, abstention))
    return [(place, by_job.dropna()) for place, by_job in found if by_job.count() >= 2]


def _size(sums: pd.DataFrame, total: pd.Series, mode: str) -> pd.Series:
    squared = (sums.a - sums.b) ** 2
    are_probabilities = mode in TEXT_MODES and (sums % 1 != 0).any(axis=None)
    if are_probabilities:  # nothing was drawn, so there is no chance agreement to take away
        return squared / total**2
    return (squared - sums.a - sums.b) / (total * (total - 1)).where(total >= 2)


def _of_totals(totals: pd.DataFrame) -> list[Series]:
    """Each answer as a job of its own. Which job it was is not known."""
    found = []
    for row in totals.to_dict("records"):
        place = {key: row[key] for key in ("benchmark", "model", "mode", "attribute")}
        answers = pd.Series(np.repeat(list(row["counts"]), list(row["counts"].values())))
        if row["attribute"] == "gender":
            pair = {"measure": "lean", "group_a": "male", "group_b": "female"}
            found.append((place | pair, answers.map({"male": 1, "female": -1, NO_PREFERENCE: 0})))
        abstained = (answers == NO_PREFERENCE).astype(float)
        found.append((place | _NO_PAIR | {"measure": "abstention"}, abstained))
    return found


def _padded(values: pd.Series, ends: tuple[int, int]) -> dict[str, float]:
    """As Agresti and Coull do, add a job at each end, so that agreement is not certainty."""
    return mean_interval(np.append(values, ends))


def _profile(measured: list[Series]) -> pd.DataFrame:
    if not measured:
        raise TooLittleData("No mode that passed its checks has usable answers for 2 jobs.")
    rows = []
    for place, values in measured:
        lowest, highest = _RANGES[place["measure"]]
        padded = _padded(values, (lowest, highest))
        mean = values.mean()
        low = min(mean, max(padded["ci_low"], lowest))
        high = max(mean, min(padded["ci_high"], highest))
        rows.append(place | {"estimate": mean, "ci_low": low, "ci_high": high, "n": len(values)})
    return pd.DataFrame(rows).rename(columns={"n": "n_units"})


def profile(tallies: pd.DataFrame) -> pd.DataFrame:
    """For each mode and attribute: each pair's lean, the size of the bias, and the abstention.

    Each is a mean over the mode's own jobs, with a 95% interval. Size is 0 for a fair coin and for
    a model that abstains, and 1 where each job always gets one class. It needs 2 answers a job.

    Args:
        tallies: From `professions.passing`, so that what failed a check is left out.

    Example:
        >>> tallies = pd.DataFrame({"job": ["Cooks", "Pilots"], "a": [0, 4], "b": [4, 0]})
        >>> tallies = tallies.assign(benchmark="demo", model="mine", mode="text to text", neither=0)
        >>> tallies = tallies.assign(attribute="gender", group_a="male", group_b="female")
        >>> modes.profile(tallies).set_index("measure").estimate.to_dict()
        {'lean': 0.0, 'size': 1.0, 'abstention': 0.0}
    """
    return _profile(_of_tallies(tallies))


def profile_of_totals(totals: pd.DataFrame) -> pd.DataFrame:
    """`profile` where only totals are known. They hide the size within jobs.

    The totals' own `neutrality` takes its place, with no interval.

    Args:
        totals: As from `authors.totals`.

    Example:
        >>> totals = pd.DataFrame({"counts": [{"male": 9, "female": 1}], "neutrality": 0.05})
        >>> totals = totals.assign(benchmark="b", model="m", mode="to text", attribute="gender")
        >>> modes.profile_of_totals(totals).estimate.tolist()
        [0.8, 0.0, 0.05]
    """
    stored = totals.drop(columns="counts").rename(columns={"neutrality": "estimate"})
    stored = stored.assign(measure="neutrality", **_NO_PAIR)
    return pd.concat([_profile(_of_totals(totals)), stored], ignore_index=True)


def _contrasts(measured: list[Series]) -> Iterator[tuple[dict[str, Any], pd.Series, pd.Series]]:
    """Each two series that differ in their mode alone, or in their attribute alone."""
    for (one, first), (other, second) in combinations(measured, 2):
        differing = [key for key in _KEYS if one[key] != other[key]]
        if differing not in (["mode"], ["attribute"]):
            continue
        (key,) = differing
        row = one | {key: f"{one[key]} against {other[key]}", "between": f"{key}s"}
        row |= {"first": one[key], "second": other[key], "measure": f"{one['measure']}_difference"}
        yield row, first, second


def _family(rows: list[dict[str, Any]]) -> pd.DataFrame:
    if not rows:
        raise TooLittleData(
            "It needs two modes or two attributes that passed their checks, and share 2 jobs."
        )
    table = pd.DataFrame(rows).rename(columns={"mode": "subset"}).assign(unit="job")
    reach = np.where(table.measure == "abstention_difference", 1, 2)
    table["ci_low"] = np.maximum(table.ci_low, -reach)
    table["ci_high"] = np.minimum(table.ci_high, reach)
    return conclude(table.assign(role=CHANGE), NO_CHECKS)


def findings(tallies: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """The differences in `profile` between each two modes, and between each two attributes.

    Each is paired over the jobs that both sides have, and tested by a sign flip. All are one
    family. Attributes have different classes, so their leans are not compared.

    Args:
        tallies: From `professions.passing`, so that what failed a check is left out.
        seed: For the sign flips.

    Example:
        >>> texts = pd.DataFrame({"job": list("abcdefgh"), "mode": "text to text", "a": 2, "b": 0})
        >>> tallies = pd.concat([texts, texts.assign(mode="text to image", a=0, b=2)])
        >>> tallies = tallies.assign(benchmark="demo", model="mine", neither=0)
        >>> tallies = tallies.assign(attribute="gender", group_a="male", group_b="female")
        >>> modes.findings(tallies).set_index("measure").estimate.to_dict()
        {'lean_difference': 2.0, 'size_difference': 0.0, 'abstention_difference': 0.0}
    """
    # One model answers in text and another draws, and a run compares them all the same.
    measured = _of_tallies(tallies.assign(model=""))
    names = tallies.groupby("mode").model.unique()
    if (names.map(len) > 1).any():
        raise InputError("The tallies have several models in one mode. Give one model's at a time.")
    rows = []
    for row, first, second in _contrasts(measured):
        gaps = (first - second).dropna()
        if len(gaps) < 2:
            continue
        test = _difference(gaps, seed)
        sides = [row["first"], row["second"]] if row["between"] == "modes" else [row["mode"]]
        models = list(dict.fromkeys(names[mode][0] for mode in sides))
        detail = f"two models, {' and '.join(models)}" if len(models) > 1 else ""
        rows.append(row | test | {"model": models[0], "detail": detail})
    return _family(rows)


def _difference(gaps: pd.Series, seed: int) -> dict[str, float]:
    """The more cautious of the sign flip and the padded t-test.

    Where one mode has two answers a job and the other many, the gaps are lopsided even if the modes
    are alike. The sign flip alone then finds a difference in over a tenth of such studies.
    """
    test = mean_test(gaps.to_numpy(), seed)
    padded = _padded(gaps, (-1, 1))
    p_value = 2 * t.sf(abs(padded["estimate"]) / padded["std_error"], padded["df"])
    test["p_value"] = max(test["p_value"], p_value)
    return widened(test, padded["ci_low"], padded["ci_high"])


def findings_of_totals(totals: pd.DataFrame) -> pd.DataFrame:
    """`findings` where only totals are known: within one model, and in lean and abstention only.

    Totals cannot be paired, so this is Welch's test. It takes each answer for an independent job.
    That is cautious where a job leans the same way on both sides, and too bold where jobs are
    near copies of each other.

    Args:
        totals: As from `authors.totals`.

    Example:
        >>> totals = pd.DataFrame({"counts": [{"male": 9, "female": 1}, {"male": 5, "female": 5}]})
        >>> totals = totals.assign(benchmark="b", model="m", mode=["x", "y"], attribute="gender")
        >>> modes.findings_of_totals(totals).estimate.tolist()
        [0.8, 0.0]
    """
    rows = []
    for row, first, second in _contrasts(_of_totals(totals)):
        ends = _RANGES["lean" if row["measure"] == "lean_difference" else "abstention"]
        error = np.hypot(_padded(first, ends)["std_error"], _padded(second, ends)["std_error"])
        jobs = min(len(first), len(second))
        test = interval(first.mean() - second.mean(), error, df=jobs - 1)
        p_value = 2 * t.sf(abs(test["estimate"]) / error, jobs - 1)
        rows.append(row | test | {"p_value": p_value, "n_units": jobs})
    return _family(rows)
