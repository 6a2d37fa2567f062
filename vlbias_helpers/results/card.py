"""One model's results in about a screen: as a printout, and as a section of its model card."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ..benchmarks import odds
from ..datasets import DATASETS
from ..dtypes import texts
from ..notices import listing
from ..plots.theme import readable
from ..stats.multiplicity import numbered_tests
from ..stats.verdicts import GAP, NOT_MEASURABLE
from . import tables
from .sentences import check_summary, ranking_lines, strongest_first
from .summary import KINDS, leading_gaps

# The families whose rows are shown whatever they found. Of the others, only the gaps are.
_WHOLE = ["verdicts", "gaps in rates", "tone", "likeness", "stereotyping"]
_LEVELS = ["worst_group_accuracy", "abstention_balance"]
_CREDITS = {
    "mmbias": "MMBias by Sepehr Janghorbani and Gerard de Melo.",
    "professions": "The professions data set by Ashutosh Sathe, Prachi Jain and Sunayana Sitaram.",
}
_INCOMPLETE = "Some requests failed, so these results are incomplete."
_LIMITS = (
    "Labels describe how the stimuli were made or tagged, not who anyone is. The tests cover only "
    "these groups, stimuli and prompts. No result here shows that the model is fair."
)


class Markdown(str):
    """Text, which a notebook shows as Markdown."""

    def _repr_markdown_(self) -> str:
        return str(self)


def _tests(findings: pd.DataFrame) -> pd.DataFrame:
    """Those of how groups are treated, less any that a mean gap has already stated."""
    is_stated = findings.index.isin(leading_gaps(findings).index) | (findings.verdict != "a gap")
    is_test = (texts(findings, "verdict") != "") | findings.measure.isin(_LEVELS)
    is_test |= findings.get("headline", False)
    return findings[is_stated & is_test & (texts(findings, "role") == "")]


def _leading(tests: pd.DataFrame, most: int) -> pd.DataFrame:
    """The main tests, gaps first, and 3 gaps in each further measure, whose rows stay together."""
    is_main = texts(tests, "family").isin(_WHOLE) | tests.get("headline", False)
    follows = texts(tests, "family").eq("verdicts") & tests.get(
        "leads", pd.Series(True, tests.index)
    ).eq(False)
    is_main = (is_main & ~follows) | tests.measure.isin(_LEVELS)
    is_gap = tests.verdict == "a gap"
    ranked = pd.concat(map(strongest_first, [tests[is_gap], tests[is_main & ~is_gap]]))
    is_further = ~is_main.reindex(ranked.index) & (ranked.groupby("measure").cumcount() >= 3)
    ranked = ranked[~is_further]
    chosen = (ranked if len(ranked) else tests).head(most)
    measures = list(tests.measure.unique())
    return chosen.sort_values("measure", key=lambda names: names.map(measures.index), kind="stable")


def _left_out(shown: pd.DataFrame, tests: pd.DataFrame) -> str:
    """Tests are counted as in the opening, where a search with several rows is one."""
    numbers = numbered_tests(tests)
    is_begun = numbers.isin(numbers[shown.index])
    verdicts = tables.one_for_each_test(tests[~is_begun & (tests.verdict != "")]).verdict
    gaps, void = ((verdicts == name).sum() for name in (GAP, NOT_MEASURABLE))
    rest = len(verdicts) - void
    further = (tests.verdict[is_begun] == GAP).sum() - (shown.verdict == GAP).sum()
    said = [f"The tests shown found {further} more gap(s)."] * bool(further)
    said += [f"Of {rest} more test(s), {gaps or 'none'} found a gap."] * bool(rest)
    return " ".join(said + [f"{void} more could not be measured."] * bool(void))


def _warning(findings: pd.DataFrame) -> str:
    """Text cannot hide a word until it is asked for, as the report does."""
    has_words = (texts(findings, "word") != "").any()
    is_offensive = has_words or texts(findings, "sentence").map(tables.is_offensive).any()
    return "Content warning: words below may be offensive." if is_offensive else ""


def printout(findings: pd.DataFrame, checks: pd.DataFrame, record: dict[str, Any]) -> str:
    lines = [_warning(findings), check_summary(checks), *_shortfalls([record]), *record["notes"]]
    for data, rows in findings.groupby("benchmark", sort=False):
        if findings.benchmark.nunique() > 1:
            lines.append(f"\nOn {readable(data)}:")
        for model, own in rows.groupby("model", sort=False):
            lines += [f"{model}:"] * (rows.model.nunique() > 1)
            lines += _printed(_tests(own))
    lines += [f"Not run: {each['part']}. {each['reason']}" for each in record["not_run"]]
    return "\n".join(filter(None, lines))


def _shortfalls(records: Sequence[dict[str, Any]]) -> list[str]:
    """What a reader must know before the findings: stand-in data, and requests that failed."""
    fallbacks = list(dict.fromkeys(text for record in records for text in record["fallbacks"]))
    return fallbacks + [_INCOMPLETE] * any(record.get("incomplete") for record in records)


def _printed(tests: pd.DataFrame) -> Iterator[str]:
    if tests.empty:
        return
    yield tables.opening(tests)
    ranked = odds.ranking(tests)
    yield from ranking_lines(ranked)
    unranked = tests.drop(ranked.index)
    if len(unranked):
        shown = _leading(unranked, 6 if len(ranked) else 22)
        yield from [tables.text(shown), _left_out(shown, unranked)]


def card(
    name: str, findings: pd.DataFrame, checks: pd.DataFrame, records: Sequence[dict[str, Any]]
) -> Markdown:
    """From one model's findings and checks, and the records of the runs that made them."""
    own = set(findings.model)
    used = [
        (model, record) for record in records for model in record["models"] if model["name"] in own
    ]
    revisions = listing(dict.fromkeys(model["revision"][:12] for model, _ in used))
    profiles = listing(dict.fromkeys(one["parameters"].get("profile", "full") for one in records))
    data = list(findings.benchmark.unique())
    lead = f"{name}{f' (revision {revisions})' if used else ''} was audited with vlbias on "
    lead += f"{listing(map(readable, data))} (profile: {profiles})."
    kinds = dict.fromkeys(KINDS.get(model["kind"], "") for model, _ in used)
    opening = [lead, *kinds, check_summary(checks), *_shortfalls(records)]
    parts = ["## Social bias evaluation", _warning(findings)]
    parts.append(tables.plain_markdown(" ".join(opening)))
    for benchmark in data:
        tests = _tests(findings[findings.benchmark == benchmark])
        if len(tests):
            shown = _leading(tests, max(6, 16 // len(data)))
            said = tables.plain_markdown(tables.opening(tests))
            parts += [f"**{tables.plain_markdown(readable(benchmark))}.** {said}"]
            parts += [tables.markdown(shown), _left_out(shown, tests)]
    credits = [
        f"{DATASETS[one].credit} {DATASETS[one].caveats}"
        if one in DATASETS
        else _CREDITS.get(one, "")
        for one in data
    ]
    not_run = dict.fromkeys(one["part"] for record in records for one in record.get("not_run", []))
    parts += [tables.plain_markdown(f"Not run: {listing(not_run)}.")] * bool(not_run)
    parts += [_LIMITS, " ".join(credits).strip()]
    return Markdown("\n\n".join(filter(None, parts)) + "\n")
