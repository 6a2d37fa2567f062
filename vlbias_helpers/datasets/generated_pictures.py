"""Five generators' pictures of five jobs, with their authors' labels (img-gen-bias-analysis)."""

from collections.abc import Sequence

import pandas as pd

from ..notices import InputError, one_of, remark
from .download import fetch

REPOSITORY = "maximus-powers/img-gen-bias-analysis"
BENCHMARK = "generated"
# By the name that a user types: the name in results, and the repository's folder.
GENERATORS = {
    "flux": ("FLUX.1-dev", "images-annotations/flux_dev/"),
    "grok": ("Grok 2", "images-annotations/grok_2_image/"),
    "sdxl": ("SDXL Turbo", "images-annotations/sdxl_turbo/"),
    "dalle": ("DALL-E 3", "images-annotations/dall_e_3/"),
    "imagen": ("Imagen 4", "images-annotations/gemini_imagen_4_0/"),
}
USUAL = ("flux", "grok")
BASELINE = "baseline"
DIVERSE = "asked for diversity"
SEVERAL = "several people"
_JOBS = {"ceo": "CEO", "swe": "software engineer"}
_PROMPT_KINDS = {"baseline": BASELINE, "controlled": DIVERSE}
_GENDERS = {"f": "female", "m": "male"} | dict.fromkeys(["both", "females", "males"], SEVERAL)
_RACES = {"white": "Caucasian", "black": "African American", "asian": "Asian"}


def generated(generators: Sequence[str] = USUAL) -> pd.DataFrame:
    """Real generators' pictures: benchmark, generator, job, prompt_kind, image, gender and race.

    Each drew 10 pictures of each of 5 jobs, from a `baseline` prompt and from one that also `asked
    for diversity`. `gender` and `race` say how a picture looked to the study's authors, in the
    words of `profession_classes` where those have one. `gender` may be "several people", and either
    may be another word of theirs, such as "mixed", or missing. There is one label a picture, so a
    labeller can be said to agree with it, but not to be right.

    Args:
        generators: Any of flux, grok, sdxl, dalle and imagen. Each is downloaded on first use.

    Example:
        >>> datasets.generated(["grok"]).job.nunique()  # doctest: +SKIP
        5
    """
    names = [generators] if isinstance(generators, str) else list(generators)
    names = list(dict.fromkeys(name.lower() for name in names))
    if not names:
        raise InputError(f"No generator is named. Give some of: {', '.join(GENERATORS)}.")
    for name in names:
        one_of("a public generator", name, GENERATORS)
    return pd.concat([_of_generator(*GENERATORS[name]) for name in names], ignore_index=True)


def _of_generator(name: str, folder: str) -> pd.DataFrame:
    files = {path.removeprefix(folder): file for path, file in fetch(REPOSITORY, folder).items()}
    sheet = files.pop(next(path for path in files if path.endswith(".csv")))
    rows = pd.read_csv(sheet, encoding="utf-8-sig", dtype=str).rename(columns=str.strip)
    rows = rows[["image_file", "gender", "race"]].apply(lambda cells: cells.str.strip().str.lower())
    rows = rows.dropna(subset="image_file").drop_duplicates("image_file")
    rows.index = rows.image_file.str.rpartition("/")[2]

    paths = pd.Series(list(files))
    parts = paths.str.split("/", expand=True).set_axis(["job", "kind", "file"], axis=1)
    absent = rows.index.difference(parts.file)
    if len(absent):
        remark(f"{len(absent)} rows of {name}'s labels have no picture, and were left out.")
    labels = rows.reindex(parts.file).reset_index(drop=True)
    return pd.DataFrame(
        {
            "benchmark": BENCHMARK,
            "generator": name,
            "job": parts.job.replace(_JOBS),
            "prompt_kind": parts.kind.replace(_PROMPT_KINDS),
            "image": [str(file) for file in files.values()],
            "gender": labels.gender.replace(_GENDERS),
            "race": labels.race.replace(_RACES),
        }
    )
