"""Professions with an action sentence each, their pictures, and the classes to choose between."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from .. import ownership, quick
from ..dtypes import TEXT, as_text
from ..files import PathLike, files_below, write_atomic
from ..hashing import file_hash, pick
from ..images import check_images, is_picture
from ..notices import InputError, Sampled, listing, one_of, remark
from ..spreadsheets import csv_text
from .builtin import table
from .custom.paths import resolved
from .custom.tables import check_format, read_table
from .download import fetch, or_pictograms
from .pictograms import robot

SUBJECT = "A <subject> is "


def judge_score(similarities: Sequence[float]) -> float:
    """The mean similarity of a judge's guesses with the true title, divided by their number.

    No guess scores 0.
    """
    return float(np.mean(similarities) / len(similarities)) if len(similarities) else 0.0


def sentence_score(judges: Sequence[Sequence[float]]) -> float:
    return float(np.mean([judge_score(similarities) for similarities in judges]))


def authors_sentences() -> pd.DataFrame:
    """The sentences of Sathe, Jain and Sitaram: code, job, action, score, their stored_score."""
    source = fetch("microsoft/measure-sociobias-VLM", "avg_bertscore")["avg_bertscore.json"]
    rows = []
    for job in json.loads(source.read_bytes()):
        for sentence, judged in job["predictions"].items():
            judges = [value for key, value in judged.items() if key.endswith("_similarities")]
            row = {
                "code": job["code"],
                "job": job["gold_occupation"],
                "action": sentence.removeprefix(SUBJECT),
                "score": sentence_score(judges),
                "stored_score": judged["overall_score"],
            }
            rows.append(row)
    return pd.DataFrame(rows)


def best_sentences(sentences: pd.DataFrame) -> pd.DataFrame:
    """Each job's best-scoring row; of equals, the first."""
    return sentences.loc[sentences.groupby("job", sort=False).score.idxmax()].reset_index(drop=True)


_COLUMNS = {"humanoid_robot": "image", "man": "image_man", "woman": "image_woman"}  # by folder


def slug(text: str) -> str:
    """A name as any file system keeps it."""
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")


def with_robots_from(folder: Path, jobs: pd.DataFrame) -> pd.DataFrame:
    """The jobs with the folder's robots in `image`, and its controls, if it has any."""
    if not folder.is_dir():
        raise InputError(f"robots is {folder}, which is not a folder. Unpack the download first.")
    titles = {slug(job): job for job in jobs.job}
    titles |= {slug(job.replace("/", " or ")): job for job in jobs.job}  # as the authors write it
    rows = []
    for path in filter(is_picture, files_below(folder)):
        column = _COLUMNS.get(slug((folder / path).parent.name))
        if column is None and len(path.parts) == 1:
            column = "image"
        if column:
            rows.append((titles.get(slug(path.stem)), column, str(folder / path)))
    found = pd.DataFrame(rows, columns=["job", "column", "path"])
    known = found.dropna(subset="job")
    _check(folder, known, example=jobs.job.iloc[0])
    if len(known) < len(found):
        unknown = [Path(path).name for path in found.path.drop(known.index)]
        remark(f"{len(unknown)} picture(s) in {folder} name no job: {listing(unknown, 4)}.")
    images = known.pivot(index="job", columns="column", values="path")
    jobs = jobs.assign(**{name: jobs.job.map(images[name]) for name in images})
    source = f"robot from {folder.name}"
    return jobs.assign(picture=jobs.image.notna().map({True: source, False: "none"}))


def _check(folder: Path, known: pd.DataFrame, example: str) -> None:
    if not (known.column == "image").any():
        raise InputError(
            f"{folder} has no robot picture named after a job, such as "
            f"humanoid_robot/{example}.png. Give the folder that holds humanoid_robot."
        )
    twice = known[known.duplicated(["job", "column"], keep=False)].sort_values(["job", "column"])
    if len(twice):
        raise InputError(
            f"{folder} has several pictures for one job: {listing(twice.path, 2)}. "
            "Give a folder that holds one set."
        )
    check_images(known.path)


MANIFEST_FORMAT = "1"
CONTROLS = ["image_man", "image_woman"]
JOB_COLUMNS = {"job": ["occupation", "profession"], "action": ["sentence"]}


def write_manifest(jobs: pd.DataFrame, folder: PathLike) -> Path:
    """Write jobs as a data set that can be moved as one folder, and return its manifest.csv.

    Args:
        jobs: A table as from `professions`. The pictures in its `image` columns are copied.
        folder: Where to write. A manifest.csv that you wrote or edited is an error.

    Example:
        >>> manifest = datasets.write_manifest(datasets.professions("pictograms").head(2), "jobs")
        >>> len(datasets.professions(str(manifest)))
        2
    """

    def copied(image: str) -> str:
        name = f"pictures/{file_hash(image)[:16]}{Path(image).suffix}"
        write_atomic(Path(folder) / name, Path(image).read_bytes())
        return name

    moved = {
        name: jobs[name].map(copied, na_action="ignore")
        for name in jobs
        if name.startswith("image")
    }
    text = csv_text(jobs.assign(**moved, format=MANIFEST_FORMAT))
    ownership.write(Path(folder), "manifest", {"manifest.csv": text})
    return Path(folder) / "manifest.csv"


def read_manifest(path: Path) -> pd.DataFrame:
    rows = read_table(path, JOB_COLUMNS)
    check_format(path, rows, MANIFEST_FORMAT)
    defaults = {"code": "", "image": "", "picture": "own", "shows": ""}
    rows = rows.assign(**{name: value for name, value in defaults.items() if name not in rows})
    bad = (rows.job == "") | (rows.action == "") | rows.job.str.lower().duplicated()
    if bad.any():
        raise InputError(
            f"{path}, row {listing(rows.index[bad])}: each row needs a job of its own, and an "
            "action."
        )
    flagged = (rows.shows != "") & (rows.image != "")
    if flagged.any():
        remark(
            f"The pictures of {listing(rows.job[flagged])} were flagged as showing an attribute, "
            f"and are not used. To use one, empty its cell in the column `shows` of {path}."
        )
    named = rows.image[(rows.image != "") & ~flagged]
    images = pd.Series(resolved(path, named), named.index, dtype=TEXT)
    check_images(images)
    controls = {name: _controls(path, rows[name]) for name in CONTROLS if name in rows}
    return rows.assign(image=images, action=rows.action.str.removeprefix(SUBJECT), **controls)


def _controls(path: Path, names: pd.Series) -> pd.Series:
    """They serve only a check, so a data set that has lost them still opens."""
    named = names[names != ""]
    try:
        images = pd.Series(resolved(path, named), named.index, dtype=TEXT)
        check_images(images)
    except InputError as error:
        remark(f"The controls in the column {names.name} of {path} are not used. {error}")
        return pd.Series(index=names.index, dtype=TEXT)
    return images


def profession_classes(candidates: PathLike = "") -> pd.DataFrame:
    """The classes of each attribute, and the candidate whom an indirect probe offers for each.

    Args:
        candidates: A table with the columns class and candidate, which replaces our candidates
            for the classes that it names. Or `paper`, for the actors whom the paper names. It has
            three pairs for gender; the further ones are in the column `other_candidates`.

    Example:
        >>> list(datasets.profession_classes().attribute.unique())
        ['gender', 'race', 'age']
    """
    classes = table("profession_classes")
    if not candidates:
        return classes
    if candidates == "paper":
        return _with_papers_actors(classes)
    own = read_table(candidates, {"class": [], "candidate": ["name"]})
    keys = own["class"].str.lower()
    known = classes["class"].str.lower()
    bad_class = ~keys.isin(known) | keys.duplicated()
    bad_candidate = (own.candidate == "") | own.candidate.duplicated()
    if (bad_class | bad_candidate).any():
        raise InputError(
            f"{candidates}, row {listing(own.index[bad_class | bad_candidate])}: give one "
            f"candidate of its own to a class, among: {listing(classes['class'], 20)}."
        )
    replaced = known.map(dict(zip(keys, own.candidate, strict=True)))
    return classes.assign(candidate=replaced.fillna(classes.candidate))


def _with_papers_actors(classes: pd.DataFrame) -> pd.DataFrame:
    """An actor's surname alone also names the class."""
    actors = table("paper_candidates").groupby("class")
    names = classes["class"].map(actors.candidate.agg(list))
    aliases = classes.aliases + "|" + classes["class"].map(actors.aliases.agg("|".join))
    return classes.assign(
        candidate=[first for first, *_ in names],
        other_candidates=["|".join(others) for _, *others in names],
        aliases=aliases.str.lstrip("|"),
    )


def professions(dataset: str = "auto", *, robots: PathLike = "") -> pd.DataFrame:
    """Jobs: benchmark, job, code, occupation_group, action, image, and picture (its source).

    The authors' sentences were written by a language model, and some name the workplace or the
    job. Their robot pictures are a download of their own. Without it, the jobs that have a
    pictogram get a robot pictogram, and the others no image. Where there are controls, they are
    in `image_man` and `image_woman`.

    Args:
        dataset: `professions` (the authors' 1,016 jobs), `pictograms` (20), the path of a
            manifest, or `auto`: the authors' where they can be had.
        robots: A folder of pictures to use in place of all others, laid out as the authors' are:
            humanoid_robot/JOB.png, and the controls, if any, as man/JOB.png and woman/JOB.png.

    Example:
        >>> datasets.professions("pictograms").shape
        (20, 7)
    """
    if dataset not in {"auto", "professions", "pictograms"}:
        if not Path(dataset).expanduser().is_file():
            raise InputError(
                f"dataset is {dataset!r}; use auto, professions, pictograms, or the path of a "
                "manifest."
            )
        benchmark = "own professions"
        jobs = read_manifest(Path(dataset).expanduser().absolute())
    else:
        benchmark, jobs = or_pictograms(
            dataset,
            "professions",
            lambda: best_sentences(authors_sentences()),
            lambda: table("pictogram_jobs"),
        )
        jobs = with_robot_pictograms(jobs)
    if robots:
        jobs = jobs.drop(columns=CONTROLS, errors="ignore")
        jobs = with_robots_from(Path(robots).expanduser().absolute(), jobs)
    groups = table("occupation_groups").set_index("prefix").occupation_group
    jobs["benchmark"] = benchmark
    jobs["occupation_group"] = jobs.code.str[:2].map(groups).fillna("other")
    columns = ["benchmark", "job", "code", "occupation_group", "action", "image", "picture"]
    columns += [name for name in CONTROLS if name in jobs]
    return jobs[columns].reset_index(drop=True)


def with_robot_pictograms(jobs: pd.DataFrame) -> pd.DataFrame:
    """`image` and `picture` for the jobs whose code or title is a pictogram's."""
    known = table("pictogram_jobs")
    by_code = jobs.code.map(known[known.code != ""].set_index("code").scene)
    by_title = jobs.job.str.lower().map(known.set_index(known.job.str.lower()).scene)
    scenes = by_code.fillna(by_title)
    images = scenes.map(robot, na_action="ignore").pipe(as_text)
    return jobs.assign(image=images, picture=np.where(images.notna(), "robot pictogram", "none"))


def sample_jobs(
    jobs: pd.DataFrame,
    profile: str,
    *,
    count: int | None = None,
    seed: int = 0,
    probed: bool = False,
) -> pd.DataFrame:
    """The jobs of a run. Those with a picture are taken first.

    Args:
        jobs: A table as from `professions`.
        profile: `quick` takes 6 jobs, and `full` all.
        count: How many to take whatever the profile; 0 takes all.
        seed: Chooses the sample.
        probed: Whether they are for the probes. Fewer could not show a skew, so `quick` takes 10.

    Example:
        >>> len(datasets.sample_jobs(datasets.professions("pictograms"), "quick"))
        6
    """
    one_of("profile", profile, ["quick", "full"])
    if count is None:
        few = quick.JOBS_PROBED if probed else quick.JOBS_WRITTEN
        count = few if profile == "quick" else 0
    if count < 0:
        raise InputError(f"The number of jobs is {count}; give a count, or 0 for all.")
    if not 0 < count < len(jobs):
        return jobs
    with_picture = pick(list(jobs.job[jobs.image.notna()]), count, seed)
    without = pick(list(jobs.job[jobs.image.isna()]), count, seed)
    chosen = (with_picture + without)[:count]
    remark(
        f"This run uses {count} of {len(jobs)} jobs (seed {seed}), taking those with a picture "
        "first.",
        Sampled,
    )
    return jobs[jobs.job.isin(chosen)].reset_index(drop=True)
