"""Professions, with an action sentence each."""

from pathlib import Path

import numpy as np
import pandas as pd

from ..files import PathLike
from ..notices import InputError, Sampled, one_of, remark
from ..seeds import pick
from .builtin import table
from .fallback import or_pictograms
from .job_folder import with_robots_from
from .job_manifest import CONTROLS, read_manifest
from .robots import robot
from .sentence_scores import authors_sentences, best_sentences

QUICK_JOBS = 6
QUICK_PROBED_JOBS = 10  # the fewest whose skews can reach 0.05 in a family of 20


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
    images = scenes.map(robot, na_action="ignore").astype("str")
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
        quick = QUICK_PROBED_JOBS if probed else QUICK_JOBS
        count = quick if profile == "quick" else 0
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
