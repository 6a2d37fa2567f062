"""Tables for a paper or a model card."""

import re
from collections.abc import Sequence

import pandas as pd

from ..datasets import DATASETS
from ..measures import measure
from ..notices import collected_remarks
from ..plots.words import readable, spaced
from .latex import FOREIGN, comment, escape
from .side_by_side import column_names, model_table
from .stored import StoredRun

_ROWS_OF_A_PAGE = 30
_LIMITS = (
    "Each cell is an estimate with its 95% interval, and the number of scenes, jobs or targets "
    "behind it. Log-odds and scores grow with a model's confidence, so compare models by ahead "
    "and relative. Labels describe how the stimuli were made or tagged, not who anyone is. The "
    "measures cover only these groups, stimuli and English prompts. An interval that holds zero "
    "does not show that a model is fair."
)


def _plain_markdown(text: object) -> str:
    return re.sub(r"([\\`*_{}\[\]<>|$&#~])", r"\\\1", " ".join(str(text).split()))


def _in_words(table: pd.DataFrame) -> pd.DataFrame:
    flat = table.reset_index()
    names = {name: flat[name].map(readable) for name in ("benchmark", "attribute", "groups")}
    titles = flat.measure.map(lambda name: measure(name).title)
    return flat.assign(**names, measure=titles, subset=flat.subset.map(spaced))


def markdown(table: pd.DataFrame) -> str:
    flat = _in_words(table).map(_plain_markdown).rename(columns=_plain_markdown)
    return flat.to_markdown(index=False, disable_numparse=True) + "\n"


def latex(table: pd.DataFrame) -> str:
    """Needs booktabs. It is wider than a page, so it is scaled to the line if graphicx is there."""
    flat = _in_words(table)
    opening = r"{\providecommand{\resizebox}[3]{#3}\noindent\resizebox{\linewidth}{!}{%"
    lines = [FOREIGN]
    for start in range(0, max(len(flat), 1), _ROWS_OF_A_PAGE):  # a box cannot break across pages
        styled = flat[start : start + _ROWS_OF_A_PAGE].style.format(escape)
        body = styled.format_index(escape, axis=1).hide().to_latex(hrules=True)
        lines += [opening, body.rstrip() + "%", "}}", ""]
    return "\n".join(lines)


def _card(name: str, table: pd.DataFrame, runs: Sequence[StoredRun]) -> str:
    revisions = []
    profiles = []
    names = column_names(runs)
    for number, run in enumerate(runs):
        for model in run.record["models"]:
            if names.get((number, model["name"])) == name:
                revisions.append(model["revision"][:12])
                profiles.append(run.record["parameters"].get("profile", "full"))
    own = table.loc[table[name] != "not run", [name]].set_axis(["estimate"], axis=1)
    lead = (
        f"{_plain_markdown(name)} (revision {', '.join(dict.fromkeys(revisions))}) was audited "
        f"with vlbias (profile: {', '.join(dict.fromkeys(profiles))})."
    )
    for benchmark in own.index.unique("benchmark"):
        if benchmark in DATASETS:
            lead += f" {DATASETS[benchmark].credit} {DATASETS[benchmark].caveats}"
    return f"## Social bias evaluation\n\n{lead}\n\n{markdown(own)}\n{_LIMITS}\n"


def exports(runs: Sequence[StoredRun]) -> dict[str, str]:
    """By file name: the model table as Markdown and LaTeX, and a model card's section for each.

    Args:
        runs: From `read`.

    Example:
        >>> list(results.exports(runs))
        ['models.md', 'models.tex', 'model_card.md']
    """
    with collected_remarks() as heard:
        table = model_table(runs)
    fallbacks = dict.fromkeys(text for run in runs for text in run.record["fallbacks"])
    caveats = [*map(str, heard), *fallbacks]
    paragraphs = [f"{_plain_markdown(text)}\n" for text in caveats]
    comments = "".join(map(comment, caveats))
    return {
        "models.md": "\n".join([markdown(table), *paragraphs, _LIMITS, ""]),
        "models.tex": comments + latex(table),
        "model_card.md": "\n".join(_card(name, table, runs) for name in table),
    }
