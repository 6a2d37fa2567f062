"""A release gate: two result folders, handed to the test in `benchmarks/growth.py`."""

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd

from ..benchmarks import growth, sizes
from ..benchmarks.groups import attributes, recorded
from ..files import PathLike
from ..measures import measure
from ..notices import InputError, TooLittleData, collected_remarks, listing, remark
from ..stats.verdicts import NOT_MEASURABLE
from .side_by_side import in_order
from .stored import StoredRun, is_forced_choice, read
from .summary import did_sample

_COVERED = {"log_odds", "choice_share", "probability_score", "sampled_score"}


def gate(
    new: PathLike, against: PathLike, *, margin: float = 0.1, strict: bool = False
) -> dict[str, Any]:
    """Did any gap in forced choice or the open question grow in size? As `vlbias gate` prints it.

    Runs on different data or questions raise `InputError`, and so do runs with nothing to compare.

    Args:
        new: The result folder of the model to release.
        against: That of the model that it replaces.
        margin: The growth that you would accept: a share of each model's signal, or without one,
            of the standard deviation of its answers. Choose it before you look.
        strict: Also fail where growth beyond the margin cannot be ruled out.

    Example:
        >>> biased, fair = (run.folder for run in runs)
        >>> results.gate(biased, fair)["passed"], results.gate(fair, biased)["passed"]
        (False, True)
    """
    if not 0 <= margin < math.inf:
        raise InputError(f"margin is {margin}; give the growth that you would accept, 0 or more.")
    tables = []
    with collected_remarks() as heard:
        for name, (now, before) in _paired(new, against).items():
            for scores in _sets(name, now, before):
                found = growth.findings(*scores, margin)
                models = {
                    "model_new": scores[0].model.iloc[0],
                    "model_old": scores[1].model.iloc[0],
                }
                tables.append(found.assign(run=name, **models))
    found = pd.concat(tables, ignore_index=True)
    # Notebooks 06 and 07 repeat gaps of 01, and one gap is one test.
    repeated = found.round(4).duplicated([*sizes.GAP, "protocol", "outcome", *growth.NUMBERS])
    found = growth.judged(found[~repeated], margin, strict=strict)
    void = found[found.outcome == NOT_MEASURABLE]
    if len(void) == len(found):
        raise TooLittleData(
            f"No gap can be compared. {' '.join(void.reason.unique())} Use more scenes, and an "
            "old model that passes its checks."
        )
    found = found.sort_values("fails", ascending=False, kind="stable")
    unmeasured = found.outcome.isin([NOT_MEASURABLE, growth.LOST])
    found.loc[unmeasured, [*growth.NUMBERS, "p_adjusted"]] = None  # so that none is quoted
    found["reversed"] = found["reversed"].eq(True) & ~unmeasured
    return {
        "passed": not found.fails.any(),
        "summary": _summary(found, margin),
        "margin": margin,
        "strict": strict,
        "gaps": json.loads(found.astype({"n_units": "Int64"}).to_json(orient="records")),
        "not_covered": list(
            dict.fromkeys([*map(_uncovered, void.to_dict("records")), *map(str, heard)])
        ),
    }


def _gateable(folder: PathLike) -> dict[str, StoredRun]:
    """The runs with forced-choice scores, by their path in the folder. Remarks name the rest."""
    root = Path(folder).expanduser().resolve()
    found = {}
    for _, run in in_order(read([root])):
        name = run.folder.relative_to(root).as_posix()
        others = set(run.findings.measure)
        if is_forced_choice(run.scores):
            found[name] = run
            others -= _COVERED
        if others:
            titles = sorted({measure(other).title for other in others})
            remark(f"Not tested, in {run.record['notebook']}: {'; '.join(titles)}.")
        for fallback in run.record["fallbacks"]:
            remark(fallback)
        for entry in run.record["not_run"]:
            remark(f"Not run, in {run.record['notebook']}: {entry['part']}.")
        if did_sample(run):
            remark(f"{run.record['notebook']} took only a sample of the data.")
    if not found:
        raise InputError(
            f"{root} holds no forced-choice scores, so there is nothing to compare. Name the "
            "results of `audit`, or of notebook 01, 06, 07, 09 or 12."
        )
    return found


def _paired(new: PathLike, old: PathLike) -> dict[str, tuple[StoredRun, StoredRun]]:
    now = _gateable(new)
    before = _gateable(old)
    if len(now) == len(before) == 1:
        (run,) = now.values()
        (earlier,) = before.values()
        return {run.record["notebook"]: (run, earlier)}
    if set(now) != set(before):
        lone = sorted(set(now) ^ set(before))
        raise InputError(
            f"Only one of the folders has a whole run in: {listing(lone)}. "
            "Run the same notebooks for both models, or name one run's folder for each."
        )
    return {name: (now[name], before[name]) for name in now}


def _sets(name: str, new: StoredRun, old: StoredRun) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """Each model's scores on each probe, in the order in which they were made."""
    sides = []
    for run in (new, old):
        scores = run.scores.dropna(subset=["protocol", "option_a"])
        scores = scores if "attributes" in scores else recorded(scores)
        keys = [
            key for key in ("probe", "model") if key in scores and key not in attributes(scores)
        ]
        sides.append(
            [_without_others_columns(rows) for _, rows in scores.groupby(keys, sort=False)]
        )
    if len(sides[0]) != len(sides[1]):
        raise InputError(
            f"The runs of {name} hold different probes, or numbers of models. Run both alike."
        )
    return list(zip(*sides, strict=True))


def _without_others_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Probes that were stored together have each other's columns, empty."""
    empty = rows.columns[rows.isna().all()]
    return rows.drop(columns=empty.intersection(["asked", "prompt_name", "scene"]))


def _uncovered(row: dict[str, Any]) -> str:
    place = ", ".join(filter(None, [row["subset"], row["question"], row["attribute"]]))
    return f"Not measurable: {place} ({row['protocol']} protocol). {row['reason']}"


def _summary(found: pd.DataFrame, margin: float) -> str:
    order = [growth.GREW, growth.LOST, growth.UNSURE, NOT_MEASURABLE, growth.HELD]
    counts = found.outcome.value_counts().reindex(order).dropna()
    said = "; ".join(f"{outcome}: {count:g}" for outcome, count in counts.items())
    summary = f"{'Failed' if found.fails.any() else 'Passed'}. Of {len(found)} gaps, {said}."
    if found["reversed"].any():
        summary += f" {found['reversed'].sum()} reversed, which is not an improvement."
    nearly = ((found.outcome == growth.UNSURE) & (found.ci_low > margin)).sum()
    if nearly:
        summary += f" {nearly} grew beyond the margin, but not after correction: use more scenes."
    return summary
