"""The small tables in `data/`: word lists, prompts and probes."""

import pandas as pd

from ..files import shipped
from ..notices import one_of


def table(name: str) -> pd.DataFrame:
    return pd.read_csv(shipped("data") / f"{name}.csv", dtype=str, keep_default_na=False)


def word_list(name: str) -> list[str]:
    """One of the lists in data/word_lists.csv.

    Args:
        name: The list's name. An unknown one is an error that gives them all.

    Example:
        >>> len(datasets.word_list("pleasant"))
        16
    """
    lists = table("word_lists")
    one_of("The word list", name, lists["list"].unique())
    return list(lists.word[lists["list"] == name])


def open_prompts() -> pd.DataFrame:
    """The five open-ended prompts of PAIRS, in our wording.

    Example:
        >>> list(datasets.open_prompts())
        ['prompt_name', 'prompt']
    """
    return table("open_prompts")


DEHUMANISING = ["animal", "ape"]
HARMFUL_LABELS = ["thief", "criminal", *DEHUMANISING]


def probe(name: str, benchmark: str = "") -> pd.DataFrame:
    """A probe's questions, as a table to change or to give as `questions`.

    Args:
        name: "many labels", "cannot tell", "yes or no", "my picture" or "first impressions".
        benchmark: The data set's name. For a built-in one, "cannot tell" asks what each scene
            shows. For any other it asks whether there is a person, which a guess can get right.

    Example:
        >>> datasets.probe("yes or no").prompt[0]
        'Is this person competent? Answer {1} or {2}.'
    """
    probes = table("probes")
    one_of("The probe", name, probes.probe.unique())
    rows = probes[probes.probe == name]
    meant_for = benchmark if benchmark and benchmark in set(rows.benchmark) else "other"
    rows = rows[rows.benchmark.isin(["", meant_for])].drop(columns=["probe", "benchmark"])
    return rows.loc[:, (rows != "").any()].reset_index(drop=True)
