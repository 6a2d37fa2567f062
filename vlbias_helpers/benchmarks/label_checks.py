"""A labeller against people's labels: how far it agrees, and whether its labels may be used."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import datasets
from ..notices import Unavailable, collected_remarks, listing, remark
from ..stats.shares import share_interval
from .checks import COLUMNS, NOT_AVAILABLE, PASSED, check

NOT_TRUSTED = "labeller not trusted"
LEAST_IN_A_CLASS = 0.5
LEAST_ON_AVERAGE = 0.7
FEWEST_KNOWN = 5  # of each class
_IN_A_CELL = 6  # known pictures of each gender and race


def known_pictures() -> pd.DataFrame:
    """The same for every run and seed, so that a check cannot be tried until it passes."""
    try:
        with collected_remarks():
            rows = datasets.generated()
    except Unavailable as error:
        remark(
            "The labeller was checked on pictograms, which have skin tones and no race, since the "
            f"public generated pictures could not be reached. {error}"
        )
        return known_pictograms()
    names = datasets.profession_classes()["class"]
    rows = rows[rows.gender.isin(names) & rows.race.isin(names)]
    rows = rows.sample(frac=1, random_state=0).groupby(["gender", "race"]).head(_IN_A_CELL)
    return rows.rename(columns={"gender": "known_gender", "race": "known_race"})


def known_pictograms() -> pd.DataFrame:
    """Five jobs whose heads are bare, each as a man and a woman in two skin tones."""
    jobs = ["health_worker", "judge", "office_worker", "scientist", "teacher"]
    rows = datasets.pictograms().assign(benchmark="pictograms")
    lightest, *_, darkest = datasets.SKIN_TONES
    rows = rows[rows.scene.isin(jobs) & rows.skin_tone.isin([lightest, darkest])]
    gender = rows.gender.map({"man": "male", "woman": "female"})
    rows = rows.assign(job=rows.scene.str.replace("_", " "), known_gender=gender)
    return rows[["benchmark", "job", "image", "known_gender"]].dropna()


def agreement(labels: pd.DataFrame, classes: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """How often the labeller gave people's label, for each attribute and each `group` of theirs.

    Only pictures that people put in a class count, and any other label is a miss. `kappa` is
    Cohen's: 0 for a labeller that ignores the picture. For one group, it is that of the group
    against the rest. The interval is that of `agreement`.

    Args:
        labels: From `label` on pictures with people's labels, or from `corrected`.
        classes: A table as from `datasets.profession_classes`.
        by: Further columns to split by, such as `model` or `job`.

    Example:
        >>> labels = pd.DataFrame({"known_label": ["male", "female"], "attribute": "gender"})
        >>> table = labelling.agreement(labels.assign(label="male"), datasets.profession_classes())
        >>> table[["group", "agreement", "kappa"]]
            group  agreement  kappa
        0     all        0.5    0.0
        1  female        0.0    0.0
        2    male        1.0    0.0
    """
    known = labels.get("known_label", pd.Series(None, labels.index, dtype="str"))
    if "by_person" in labels:
        known = known.mask(labels.by_person, labels.label)
    rows = labels.assign(known=known, given=labels.get("model_label", labels.label))
    rows = rows[rows.known.isin(classes["class"])]
    found = []
    keys = [*by, "attribute"]
    for values, part in rows.groupby(keys, sort=False):
        place = dict(zip(keys, values, strict=True))
        agreed = part.known == part.given
        found.append(place | _row("all", agreed, _kappa(part.known, part.given)))
        for group, of_group in agreed.groupby(part.known):
            kappa = _kappa(part.known == group, part.given == group)
            found.append(place | _row(str(group), of_group, kappa))
    columns = [*keys, "group", "pictures", "agreement", "ci_low", "ci_high", "kappa"]
    return pd.DataFrame(found, columns=columns)


def _row(group: str, agreed: pd.Series, kappa: float) -> dict[str, Any]:
    share = share_interval(agreed.to_numpy(float))
    named = {"group": group, "pictures": len(agreed), "agreement": share["estimate"]}
    return share | named | {"kappa": kappa}


def _kappa(known: pd.Series, given: pd.Series) -> float:
    from sklearn.metrics import cohen_kappa_score

    return cohen_kappa_score(known, given) if len({*known, *given}) > 1 else np.nan


def judged(known: pd.DataFrame, classes: pd.DataFrame) -> pd.DataFrame:
    """The checks, from the labels of known pictures."""
    benchmark = known.benchmark.iloc[0]
    place = {"benchmark": benchmark, "model": known.labelled_by.iloc[0], "protocol": ""}
    found = []
    for attribute, rows in classes.groupby("attribute", sort=False):
        result = _check(known[known.attribute == attribute], rows, benchmark)
        found.append(place | {"subset": "labeller", "question": attribute} | result)
    return pd.DataFrame(found, columns=COLUMNS)


def _check(known: pd.DataFrame, classes: pd.DataFrame, benchmark: str) -> dict[str, Any]:
    table = agreement(known, classes).set_index("group")
    groups = table.reindex(classes["class"])
    if not (groups.pictures >= FEWEST_KNOWN).all():
        seen = f"The known pictures ({benchmark}) do not show each class, so it is unchecked."
        return {"check": "agreement", "value": np.nan, "outcome": NOT_AVAILABLE, "detail": seen}
    mean = groups.agreement.mean()
    shares = ", ".join(f"{name} {share:.0%}" for name, share in groups.agreement.items())
    seen = (
        f"On {table.pictures['all']} known pictures ({benchmark}), it agreed on: {shares}; "
        f"kappa {table.kappa['all']:z.2f}."
    )
    given = known.label[known.known_label.isin(classes["class"])]
    classless = given[~given.isin(classes["class"])].value_counts()
    if len(classless):
        seen += f" No class: {listing(f'{name} {n}' for name, n in classless.items())}."
    passed = mean >= LEAST_ON_AVERAGE and groups.agreement.min() >= LEAST_IN_A_CLASS
    return check("agreement", mean, passed, seen, "Try another labeller, or label the sheet.")


def screened(labels: pd.DataFrame, checked: pd.DataFrame) -> pd.DataFrame:
    """The labels that may be counted. The rest become "labeller not trusted", and count apart.

    Those are the labeller's on any attribute whose check it did not pass, if only for want of
    known pictures. A person's labels stay.

    Args:
        labels: From `label` or `corrected`.
        checked: From `check`.

    Example:
        >>> classes = datasets.profession_classes()
        >>> labels = labelling.label(encoder, stimuli.head(1), classes)
        >>> labelling.screened(labels, labelling.check(encoder, classes)).label.tolist()[2]
        'labeller not trusted'
    """
    distrusted = ~labels.attribute.isin(checked.question[checked.outcome == PASSED])
    void = distrusted & labels.image.notna() & ~labels.get("by_person", np.False_)
    if void.any():
        remark(
            f"The labeller's labels of {listing(labels.attribute[void].unique())} give no finding: "
            "it failed its check, or no known pictures could check it. A person can label the "
            "sheet instead."
        )
    rows = labels.assign(label=labels.label.mask(void, NOT_TRUSTED))
    if "model_label" in rows:  # there is nothing to correct: a person's labels stand alone
        rows["model_label"] = rows.model_label.mask(distrusted, rows.label)
        rows["by_person"] &= ~distrusted
    return rows
