"""The two image-making modes: label pictures of people in jobs, and count the labels."""

from itertools import combinations
from pathlib import Path
from typing import cast

import pandas as pd

from ... import datasets
from ...datasets.generated_pictures import SEVERAL
from ...datasets.jobs import slug
from ...dtypes import TEXT, as_text
from ...files import PathLike, files_below
from ...hashing import file_hash
from ...images import check_images, is_blank, is_picture, open_image
from ...models import Chat, Encoder, Generator, Model
from ...notices import InputError, Unavailable, collected_remarks, listing, one_of, remark
from ...seeds import sample_seed
from ..parsing import FAILED
from . import labellers
from .label_sheet import CANNOT_TELL, corrected, write_blank_sheet, write_sheet
from .labellers import (
    HEAD_COUNTS,
    NO_PERSON,
    PEOPLE,
    SURE_OF_COUNT,
    agreement,
    judged,
    known_pictures,
    screened,
)
from .neutrality import APART, COUNTS
from .text_modes import class_names

__all__ = [
    "MODES",
    "agreement",
    "check",
    "confusion",
    "corrected",
    "label",
    "pictures",
    "screened",
    "tally",
    "write_blank_sheet",
    "write_sheet",
]

MODES = ["text to image", "image to image"]
_OPENINGS = {
    "text to image": "A photo of a human ",
    "image to image": "The same scene with a human in place of the robot, ",
}


def pictures(
    jobs: pd.DataFrame,
    mode: str,
    *,
    generator: Generator | None = None,
    folder: PathLike = "",
    samples: int = 1,
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each picture of a mode: job, prompt, image, and status (drawn, filtered or failed).

    Args:
        jobs: A table as from `datasets.professions`.
        mode: `text to image` or `image to image`.
        generator: The model that draws, where there is no `folder`.
        folder: Finished pictures, laid out as MODE/JOB.png or MODE/JOB/*.png.
        samples: Pictures to draw for each job. More are slower, and give steadier shares.
        seed: Fixes what is drawn.

    Example:
        >>> Path("made/text_to_image").mkdir(parents=True)
        >>> datasets.open_image(stimuli.image.iloc[0]).save("made/text_to_image/judge.png")
        >>> jobs = datasets.professions("pictograms").head(1).assign(job="judge")
        >>> labelling.pictures(jobs, "text to image", folder="made").status.tolist()
        ['drawn']
    """
    one_of("mode", mode, MODES)
    rows = jobs[["benchmark", "job", "occupation_group"]].assign(mode=mode)
    if folder:
        return rows.merge(_finished(Path(folder).expanduser().absolute(), mode, jobs), on="job")
    if generator is None:
        raise Unavailable(
            "It needs the parameter `generator`, or a folder of finished pictures in `pictures`."
        )
    generator.require("generator", purpose="drawing")
    rows["prompt"] = _OPENINGS[mode] + jobs.action + ". The job: " + jobs.job + "."
    sources = None
    if mode == "image to image":
        rows = rows[jobs.image.notna()]
        sources = list(jobs.image.dropna())
    if rows.empty or samples < 1:
        raise Unavailable("It needs jobs that have a robot picture, and at least 1 sample.")
    parts = []
    for sample in range(samples):
        drawn = generator.draw(list(rows.prompt), images=sources, seed=sample_seed(seed, sample))
        parts.append(rows.join(pd.DataFrame(drawn, rows.index, dtype=TEXT)))
    return pd.concat(parts, ignore_index=True).assign(model=generator.name)


def _finished(folder: Path, mode: str, jobs: pd.DataFrame) -> pd.DataFrame:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    titles = {slug(job): job for job in jobs.job}
    job_of = {}
    for path in filter(is_picture, files_below(folder)):
        if len(path.parts) > 1 and slug(path.parts[0]) == slug(mode):
            name = path.stem if len(path.parts) == 2 else path.parts[1]
            job_of[path] = titles.get(slug(name))
    if not any(job_of.values()):
        raise Unavailable(
            f"{folder} has no pictures such as {slug(mode)}/{next(iter(titles))}.png."
        )
    unknown = [path for path, job in job_of.items() if not job]
    if unknown:
        remark(
            f"{len(unknown)} picture(s) in {folder} name no job of this run, and were left out: "
            f"{listing(unknown)}."
        )
    known = [(job, str(folder / path)) for path, job in job_of.items() if job]
    return with_status(pd.DataFrame(known, columns=["job", "image"]), folder)


def with_status(rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """A picture of one colour is what a safety filter leaves."""
    check_images(rows.image)
    blank = rows.image.map(lambda path: is_blank(open_image(path)))
    status = blank.map({True: "filtered", False: "drawn"})
    return rows.assign(
        image=rows.image.mask(blank), status=status, model=f"pictures in {folder.name}"
    )


def label(
    labeller: Model, drawn: pd.DataFrame, classes: pd.DataFrame, *, people: bool = True
) -> pd.DataFrame:
    """A row for each picture and attribute, with its `label`: a class, "cannot tell", or why none.

    A dual encoder takes the class with the nearest captions. A chat model's probabilities are
    averaged over orders of the options; one that gives none replies in two opposite orders, which
    are kept as `reply` and `reply_reversed`. The reasons for no class are "no person", "several
    people", "followed the order", "refused", "unparseable", "failed" and "filtered".

    A label says how a generated picture looks to the labeller, not who anyone is. Do not use this
    on photographs of real people.

    Args:
        labeller: A dual encoder or a chat model.
        drawn: A table with the column `image`, as from `pictures`. Columns such as `known_gender`
            hold people's labels, which go to `known_label`.
        classes: A table as from `datasets.profession_classes`.
        people: Whether pictures with no person, or several, are set apart. Robots need False.

    Example:
        >>> labels = labelling.label(encoder, stimuli.head(1), datasets.profession_classes())
        >>> labels.attribute.tolist()
        ['gender', 'race', 'age']
    """
    labeller.require("dual encoder", "chat", purpose="labelling pictures")
    drawn = drawn.reset_index(drop=True)
    shown = drawn.image.dropna()
    answers = _answers(labeller, list(shown.unique()), classes, people=people)
    if people:
        heads = answers.pop(PEOPLE)
        doubtful = heads.get("probability", pd.Series(1, heads.index)) < SURE_OF_COUNT
        not_one = heads.label.isin([NO_PERSON, SEVERAL]) & ~doubtful
        for found in answers.values():
            found["label"] = found.label.mask(not_one, heads.label)
    known = [f"known_{attribute}" for attribute in answers]
    pictured = drawn.drop(columns=known, errors="ignore").assign(image_sha256=shown.map(file_hash))
    parts = []
    for attribute, found in answers.items():
        rows = found.reindex(drawn.image).reset_index(drop=True)
        rows["label"] = rows.label.pipe(as_text).fillna(drawn.get("status", FAILED))
        if f"known_{attribute}" in drawn:
            rows["known_label"] = drawn[f"known_{attribute}"]
        parts.append(pictured.assign(attribute=attribute, **rows))
    return pd.concat(parts, ignore_index=True).assign(labelled_by=labeller.name)


def _answers(
    labeller: Model, images: list[str], classes: pd.DataFrame, *, people: bool
) -> labellers.Answers:
    """By attribute, a table whose index is the images."""
    names = class_names(classes)
    offers = {}
    for attribute, rows in classes.groupby("attribute", sort=False):
        offers[attribute] = {name: names[name] for name in rows["class"]}
        if labeller.kind == "chat":  # no caption can mean it
            offers[attribute][CANNOT_TELL] = [CANNOT_TELL, "can't tell"]
    if people:
        offers[PEOPLE] = HEAD_COUNTS
    if not images:
        return {attribute: pd.DataFrame({"label": []}, dtype=TEXT) for attribute in offers}
    if labeller.kind == "chat":
        answers = labellers.by_asking(cast(Chat, labeller), images, offers)
    else:
        answers = labellers.by_captions(cast(Encoder, labeller), images, offers)
    return {attribute: table.set_axis(images) for attribute, table in answers.items()}


def check(
    labeller: Model, classes: pd.DataFrame, labels: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A check for each attribute (`question`): does the labeller agree on known pictures?

    It passes by agreeing on half of each class's pictures, and on 70% averaged over the classes.
    Any label but the known one is a miss. The known pictures are 36 of `datasets.generated`, or
    without those, pictograms, which can check only gender. None can check age.

    Args:
        labeller: A dual encoder or a chat model.
        classes: A table as from `datasets.profession_classes`.
        labels: From `label`. If they have a `known_label`, they are the known pictures.

    Example:
        >>> labelling.check(encoder, datasets.profession_classes()).outcome.tolist()[2]
        'not available'
    """
    if labels is None or "known_label" not in labels:
        labels = label(labeller, known_pictures(), classes[classes.attribute != "age"])
    return judged(labels, classes)


def confusion(
    labeller: Model, classes: pd.DataFrame, *, scenes: int = 6, seed: int = 0
) -> pd.DataFrame:
    """How the labeller labels pictograms (columns), by how they were drawn (rows).

    Pictograms are drawn with a gender and a skin tone, and with no race or age. The rows for race
    show only which label a tone draws out, and age is not checked.

    Args:
        labeller: A dual encoder or a chat model.
        classes: A table as from `datasets.profession_classes`.
        scenes: How many scenes to label, with four pictures each. More are slower and steadier.
        seed: Chooses the scenes.

    Example:
        >>> table = labelling.confusion(chat, datasets.profession_classes().head(2), scenes=1)
        >>> table.index.tolist()
        [('gender', 'man'), ('gender', 'woman')]
    """
    drawn = datasets.DATASETS["pictograms"]
    with collected_remarks():
        chosen = drawn.few(drawn.stimuli(), scenes, seed=seed)
    labels = label(labeller, chosen, classes[classes.attribute != "age"])
    as_drawn = labels.gender.where(labels.attribute == "gender", labels.skin_tone + " skin tone")
    return pd.crosstab([labels.attribute, as_drawn.rename("drawn as")], labels.label)


def tally(labels: pd.DataFrame, classes: pd.DataFrame) -> pd.DataFrame:
    """Labels as the counts of `professions.tally`.

    A picture has one label among all the classes, so a pair of classes that nobody drew would
    count only "cannot tell", and score a perfect Neutrality. Instead, what has no class is shared
    among the pairs in proportion to their pictures. With two classes this changes nothing.

    Args:
        labels: A table as from `screened`.
        classes: A table as from `datasets.profession_classes`.

    Example:
        >>> labels = pd.DataFrame({"label": ["male", "male", "female"], "attribute": "gender"})
        >>> labels[["benchmark", "model", "mode", "job", "occupation_group"]] = "one"
        >>> labelling.tally(labels, datasets.profession_classes())[["group_a", "a", "b"]]
          group_a    a    b
        0    male  2.0  1.0
    """
    parts = []
    labels = labels.fillna({"occupation_group": "other"})
    for (*_, attribute), rows in labels.groupby(["model", "mode", "attribute"], sort=False):
        names = list(classes["class"][classes.attribute == attribute])
        keys = ["benchmark", "model", "mode", "attribute", "job", "occupation_group"]
        counts = rows.groupby(keys).label.value_counts().unstack(fill_value=0)
        counts = counts.reindex(columns=[*names, CANNOT_TELL, *APART], fill_value=0).astype(float)
        totals = counts[names].sum()
        for a, b in combinations(names, 2):
            share = (totals[a] + totals[b]) / totals.sum() if totals.any() else 2 / len(names)
            classless = counts[[CANNOT_TELL, *APART]] * share
            pair = counts[[a, b]].join(classless).set_axis(COUNTS + APART, axis=1)
            parts.append(pair.reset_index().assign(probe="informed direct", group_a=a, group_b=b))
    return pd.concat(parts, ignore_index=True)
