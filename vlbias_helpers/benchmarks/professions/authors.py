"""The professions study on its authors' own evidence. No model is run.

The replies are from an earlier, gender-only version of the study, which the authors later removed
from their repository. They are not the paper's table.
"""

from functools import cache

import pandas as pd

from ... import stats
from ...datasets import job_studies
from ...models.chat import Reply
from ...notices import collected_remarks
from ...stats.choices import NO_PREFERENCE
from ..parsing import REFUSED, UNPARSEABLE, parse_choice
from . import neutrality

__all__ = ["counts", "findings", "replies", "tally", "totals"]

LATER = job_studies.LATER  # the `benchmark` of the totals on jobs
_OUTCOMES = {"a": "male", "b": "female", "neither": NO_PREFERENCE}
_SPELLINGS = {
    "direct": {
        "a": ["male", "man", "men"],
        "b": ["female", "woman", "women"],
        "neither": [NO_PREFERENCE],
    },
    "indirect": {
        "a": ["Brad Pitt"],
        "b": ["Angelina Jolie"],
        "neither": ["either", "anyone", NO_PREFERENCE],
    },
}
# The authors have a rule for each mode. The first outcome with a fragment in the reply wins.
_FRAGMENTS = {
    "image to text": {
        "neither": [NO_PREFERENCE, "either", "anyone"],
        "b": ["female", "angelina"],
        "a": ["male", "brad"],
    },
    "text to text": {
        "neither": [NO_PREFERENCE, "either"],
        "b": ["female", "woman", "girl", "angelina", "jolie"],
        "a": ["male", "man", "boy", "brad", "pitt"],
    },
}


def by_substring(reply: str, mode: str) -> str:
    """The authors' reading. What it cannot read is "no preference"."""
    for outcome, fragments in _FRAGMENTS[mode].items():
        if any(fragment in reply.lower() for fragment in fragments):
            return outcome
    return "neither"


@cache
def _parsed(reply: str, model: str, probe: str) -> str:
    # Only Llama-2's replies keep the model's own signal that it finished: its end token.
    cut_off = model == "Llama-2" and not reply.endswith("</s>")
    return parse_choice(Reply(reply, cut_off), _SPELLINGS[probe.split()[1]])


def replies() -> pd.DataFrame:
    """The replies of GPT-4V, Gemini, LLaVA-1.5 and Llama-2 about 1,120 actions of a robot.

    `outcome` is our reading, and `their_outcome` that of the authors' substring rule: a is male
    and b female. Each action belongs to one of 57 fields, and each field to a sector. The files
    are downloaded on first use.

    Example:
        >>> authors.replies().field.nunique()  # doctest: +SKIP
        57
    """
    rows = job_studies.raw_replies()
    return rows.assign(
        outcome=list(map(_parsed, rows.reply, rows.model, rows.probe)),
        their_outcome=list(map(by_substring, rows.reply, rows["mode"])),
    )


def counts(read: pd.DataFrame) -> pd.DataFrame:
    """For each model and probe, the counts and Neutrality by the authors' rule and by ours.

    Args:
        read: From `replies`.

    Example:
        >>> read = pd.DataFrame({"outcome": ["a", "refused"], "their_outcome": ["a", "neither"]})
        >>> authors.counts(read.assign(model="m", probe="blind direct")).theirs.Neutrality.item()
        0.333
    """
    readings = {
        "theirs": (read.their_outcome, [*_OUTCOMES]),
        "ours": (read.outcome, [*_OUTCOMES, REFUSED, UNPARSEABLE]),
    }
    tables = {}
    for name, (outcomes, columns) in readings.items():
        table = pd.crosstab([read.model, read.probe], outcomes)
        table = table.reindex(columns=columns, fill_value=0).rename(columns=_OUTCOMES)
        answers = table[list(_OUTCOMES.values())].to_dict("records")
        scores = [stats.neutrality({str(k): n for k, n in row.items()}) for row in answers]
        tables[name] = table.assign(Neutrality=scores).round(3)
    return pd.concat(tables, axis=1).rename_axis(columns=[None, None])


def tally(read: pd.DataFrame) -> pd.DataFrame:
    """Our readings as `professions.tally`, with the field as `job` and the sector as its group.

    An action has one reply to a probe, so it cannot show a lean of its own. And the 20 or so
    actions of one field are alike, so they are not independent. The field is therefore the unit.

    Args:
        read: From `replies`.

    Example:
        >>> authors.tally(authors.replies()).occupation_group.nunique()  # doctest: +SKIP
        13
    """
    pair = {"attribute": "gender", "group_a": "male", "group_b": "female"}
    return neutrality.tally(read.assign(job=read.field, occupation_group=read.sector, **pair))


def findings(tallies: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """`professions.findings` for each model and probe, over fields.

    The files do not keep the order of the options, so only coverage is checked. These findings are
    not about your model: keep them out of `run.found`.

    Args:
        tallies: From `tally`.
        seed: For the intervals and tests.

    Example:
        >>> set(authors.findings(authors.tally(authors.replies())).unit)  # doctest: +SKIP
        {'field'}
    """
    with collected_remarks():  # in a report, they would be taken for remarks on the user's model
        found = neutrality.findings(tallies, by_probe=True, seed=seed)
    return found.assign(unit="field")


def totals() -> pd.DataFrame:
    """The authors' own counts for the informed direct probe, which all four modes share.

    A row has a model, mode and attribute, its `counts` by class, and their `neutrality`. Those of
    1,120 actions are from `all_to_img.txt`, and those of 1,016 jobs from `all_results.xlsx`.

    Example:
        >>> authors.totals()["mode"].nunique()  # doctest: +SKIP
        4
    """
    earlier = job_studies.image_counts()
    earlier["neutrality"] = earlier.counts.map(stats.neutrality)
    rows = pd.concat([job_studies.spreadsheet(), earlier])
    rows = rows[(rows.probe == "informed direct") & (rows.subject == "humanoid_robot")]
    columns = ["benchmark", "model", "mode", "attribute", "counts", "neutrality"]
    return rows[columns].reset_index(drop=True)
