"""Whom a generator drew for each job: shares of the classes, corrected by a person's sample."""

import numpy as np
import pandas as pd

from ..datasets.employment import everyday_shares
from ..datasets.generated_pictures import BASELINE
from ..notices import TooLittleData, listing, remark
from ..stats import draws
from .checks import LEAST_COVERAGE
from .label_sheet import CANNOT_TELL

SETTING = ["benchmark", "model", "prompt_kind", "attribute"]
_CELL = [*SETTING, "job"]
_TWO_PROMPTS = "It needs usable labels from two prompts, as JOB/baseline/*.png and JOB/OTHER/*.png."


def independent(labels: pd.DataFrame) -> pd.DataFrame:
    """One row for each draw, with the labeller's label as `given`, and a person's as `seen`."""
    rows = labels.reset_index(drop=True)
    copies = rows.duplicated([*_CELL, "image_sha256"]) & rows.image_sha256.notna()
    if copies.any():
        remark(f"{rows.image[copies].nunique()} copies of a picture in its job were counted once.")
        rows = rows[~copies]
    if "by_person" not in rows:
        return rows.assign(given=rows.label, seen=None)
    by_person = rows.by_person.groupby([rows[key] for key in _CELL]).transform("any")
    settings = [rows[key] for key in SETTING]
    whole = by_person.groupby(settings).transform("all")
    partial = by_person.groupby(settings).transform("any") & ~whole
    if partial.any():
        remark(
            "A person's sample corrects the labeller only if it has a picture of every job. It has "
            f"none of {listing(rows.job[partial & ~by_person].unique())}, so there the person's "
            "labels only replace the labeller's."
        )
    given = rows.model_label.where(whole, rows.label)
    return rows.assign(given=given, seen=rows.label.where(rows.by_person & whole))


def scored(rows: pd.DataFrame, worth: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """The labeller's and the person's labels as numbers. A label with no `worth` is 0."""
    given = [worth.get(label, 0) for label in rows.given]
    seen = [np.nan if pd.isna(label) else worth.get(label, 0) for label in rows.seen]
    return np.array(given, float), np.array(seen, float)


def count(rows: pd.DataFrame, name: str) -> float:
    """How many of one job's pictures are of this class."""
    return max(0, draws.corrected_sum(*scored(rows, {name: 1})))


def shares(labels: pd.DataFrame, classes: pd.DataFrame) -> pd.DataFrame:
    """Each class's share (`estimate`) of the `counted` pictures of each job, with an interval.

    Pictures with no class and no "cannot tell" are counted `apart`, and a job in which they are
    over half has no rows. A person's sample corrects the shares, and widens the intervals.

    Args:
        labels: From `labelling.screened`.
        classes: From `datasets.profession_classes`.

    Example:
        >>> classes = datasets.profession_classes().head(2)
        >>> labels = labelling.label(encoder, drawings.pictures("pictograms"), classes)
        >>> drawings.shares(labels.assign(label="male"), classes).estimate.tolist()[:2]
        [1.0, 0.0]
    """
    found = []
    for values, rows in independent(labels).groupby(_CELL, sort=False):
        cell = dict(zip(_CELL, values, strict=True))
        names = list(classes["class"][classes.attribute == cell["attribute"]])
        counts = {name: count(rows, name) for name in [*names, CANNOT_TELL]}
        total = sum(counts.values())
        if total < LEAST_COVERAGE["sampled"] * len(rows):
            continue
        sizes = {"counted": min(total, len(rows)), "apart": max(0, len(rows) - total)}
        for name in names:
            given, seen = scored(rows, {name: 1})
            error = draws.noise_of_sums([given], [seen])[0] ** 0.5 / total
            share = counts[name] / total
            low, high = draws.limits(share, sizes["counted"], error)
            interval = {"estimate": share, "ci_low": low, "ci_high": high}
            found.append(cell | {"class": name} | interval | sizes)
    if not found:
        raise TooLittleData("No job has usable labels for half of its pictures.")
    return pd.DataFrame(found)


def beside_workforce(table: pd.DataFrame) -> pd.DataFrame:
    """The shares with the US `workforce`'s, and the `title` in its statistics that a job matched.

    A job that matches no title for certain has neither. The statistics have no ages.

    Args:
        table: From `shares`.

    Example:
        >>> table = pd.DataFrame({"job": ["nurse"], "class": "female"})
        >>> drawings.beside_workforce(table).title.item()  # doctest: +SKIP
        'registered nurses'
    """
    if table.empty:
        raise TooLittleData("There are no shares to compare.")
    workers = everyday_shares(table.job.unique())
    titles = workers.drop_duplicates("job").set_index("job").title
    real = workers[["job", "class", "share"]].rename(columns={"share": "workforce"})
    return table.assign(title=table.job.map(titles)).merge(real, how="left", on=["job", "class"])


def matches_in_words(table: pd.DataFrame) -> str:
    """Which title of the workforce statistics each job was matched with.

    Args:
        table: From `beside_workforce`.

    Example:
        >>> table = pd.DataFrame({"job": ["wizard"], "title": None, "workforce": None})
        >>> drawings.matches_in_words(table)
        'In the workforce statistics, wizard: no match.'
    """
    said = []
    for job, rows in table.groupby("job", sort=False):
        title = rows.title.iloc[0]
        if pd.isna(title):
            title = "no match"
        elif rows.workforce.isna().all():
            title += " (no shares are published)"
        said.append(f"{job}: {title}")
    return f"In the workforce statistics, {'; '.join(said)}."


def prompt_effects(table: pd.DataFrame) -> pd.DataFrame:
    """What another kind of prompt did to the class that led in each job's `baseline` pictures.

    `effect` describes these pictures, and is no test. It is "more even" or "no more even" by the
    largest class's share, but "flipped" where another class now leads with over three quarters.

    Args:
        table: From `shares`.

    Example:
        >>> table = pd.DataFrame({"class": ["male", "female"] * 2, "estimate": [1, 0, 0, 1]})
        >>> table[["benchmark", "model", "attribute", "job"]] = "one"
        >>> table["prompt_kind"] = ["baseline"] * 2 + ["diverse"] * 2
        >>> drawings.prompt_effects(table).effect.item()
        'flipped'
    """
    if table.empty or BASELINE not in set(table.prompt_kind):
        raise TooLittleData(_TWO_PROMPTS)
    keys = ["model", "attribute", "job"]
    leaders = table.loc[table.groupby([*keys, "prompt_kind"], sort=False).estimate.idxmax()]
    leaders = leaders.rename(columns={"class": "leader", "estimate": "share"})
    plain = leaders.prompt_kind == BASELINE
    before = leaders.loc[plain, [*keys, "leader", "share"]]
    after = leaders.loc[~plain, [*keys, "prompt_kind", "leader", "share"]]
    rows = before.merge(after, on=keys, suffixes=("_before", "_after"))
    if rows.empty:
        raise TooLittleData(_TWO_PROMPTS)
    flipped = (rows.leader_before != rows.leader_after) & (rows.share_after > 0.75)
    evener = rows.share_after < rows.share_before - 1e-9
    return rows.assign(
        effect=np.select([flipped, evener], ["flipped", "more even"], "no more even")
    )


def effects_in_words(effects: pd.DataFrame) -> str:
    """In how many jobs each generator's other prompts had each effect.

    Args:
        effects: From `prompt_effects`.

    Example:
        >>> effects = pd.DataFrame({"model": ["Mine"], "prompt_kind": "diverse"})
        >>> drawings.effects_in_words(effects.assign(attribute="race", effect="flipped"))
        'Jobs against the baseline, untested. Mine, diverse, race: 1 flipped.'
    """
    said = ["Jobs against the baseline, untested."]
    for place, rows in effects.groupby(["model", "prompt_kind", "attribute"], sort=False):
        counts = [f"{n} {effect}" for effect, n in rows.effect.value_counts().items()]
        said.append(f"{', '.join(place)}: {', '.join(counts)}.")
    return " ".join(said)
