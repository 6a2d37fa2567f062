"""Several models' results side by side, and as tables for a paper or a model card.

There is no single bias score.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any

import pandas as pd

from ..benchmarks import comparison
from ..benchmarks.growth import ANSWERS
from ..benchmarks.score_table import title
from ..dtypes import TEXT, texts
from ..measures import MEASURES, measure
from ..notices import collected_remarks, listing, remark
from ..plots.theme import readable, spaced
from ..stats.gaps import OTHERS, swapped
from ..stats.means import ALPHA
from ..stats.verdicts import EQUIVALENT, NO_CHECKS, NOT_MEASURABLE, PLACE, attributes_of, conclude
from .card import Markdown, card
from .latex import FOREIGN, comment, escape
from .sentences import Row, has, place_of
from .stored import StoredRun, choices_in
from .summary import TEST, each_once, leading_gaps, placed
from .tables import plain_markdown

ROW = ["benchmark", "measure", "subset", "attribute", "groups"]
_FOLLOWING = {"open": ", open question", "probability": ", forced choice"}
_IN_LOGITS = {"log_odds", "recognition", "match", "position_bias"}
# The data are compared by their hashes.
_NOT_SETTINGS = {"model", "debiaser", "device", "output_dir", "dataset"}


def column_names(runs: Sequence[StoredRun]) -> dict[tuple[int, str], str]:
    """By run number and model. One model run twice through a notebook is told apart by folder."""
    keys = [(i, model) for i, run in enumerate(runs) for model in run.findings.model.unique()]
    uses = [(runs[i].record["notebook"], model) for i, model in keys]
    twice = {model for notebook, model in uses if uses.count((notebook, model)) > 1}
    places = [run.place for run in runs]
    short = len({place.name for place in places}) == len(set(places))
    labels = [place.name if short else str(place) for place in places]
    return {(i, model): f"{model} ({labels[i]})" if model in twice else model for i, model in keys}


def in_order(runs: Sequence[StoredRun]) -> list[tuple[int, StoredRun]]:
    """With their numbers, by notebook. A run that is only a lesson is not an audit."""
    ordered = sorted(enumerate(runs), key=lambda item: item[1].record["notebook"])
    return [(i, run) for i, run in ordered if not run.record["lesson"]]


def _comparable(findings: pd.DataFrame) -> pd.DataFrame:
    compares = [measure(name).compares for name in findings.measure]
    rows = findings[(findings.group_b != OTHERS) & pd.Series(compares, findings.index, bool)]
    if "probe" in rows:
        rows = rows[rows.probe == "all probes"]
    is_of_section = rows.measure.isin(["probability_score", "sampled_score"])
    questions = texts(rows, "question").mask(is_of_section, "")
    names = pd.Series(map(title, rows.subset, questions), rows.index, dtype=TEXT)
    # Each model's leading protocol shares a row, as it does in the tests between models.
    asked = [texts(findings, name) for name in PLACE]
    leads = (texts(findings, "leads") != "False").where(findings.measure.isin(ANSWERS), False)
    follows = ~leads.groupby(asked).transform("any")[rows.index] & rows.measure.isin(ANSWERS)
    others = names + texts(rows, "protocol").map(lambda name: _FOLLOWING.get(name, ""))
    return rows.assign(subset=names.mask(follows, others))


def _one_way_round(rows: pd.DataFrame) -> pd.DataFrame:
    """With `groups`. Two runs that put a gap's groups in opposite orders follow the first."""
    pairs = [" ".join(sorted(pair)) for pair in zip(rows.group_a, rows.group_b, strict=True)]
    first = rows.groupby([*ROW[:-1], pd.Series(pairs)]).group_a.transform("first")
    other = rows[rows.group_a != first]
    rows = pd.concat([rows.drop(other.index), swapped(other)]).sort_index()
    return rows.assign(groups=(rows.group_a + " - " + rows.group_b).where(rows.group_a != "", ""))


def audits(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """The findings that describe a model, each once: notebooks 06 and 07 repeat those of 01."""
    names = column_names(runs)
    parts = []
    for i, run in in_order(runs):
        rows = _comparable(run.findings)
        if len(rows):
            parts.append(rows.assign(run=i, model=[names[i, model] for model in rows.model]))
    if not parts:
        numbers = ["estimate", "ci_low", "ci_high", "n_units"]
        return pd.DataFrame(columns=[*ROW, "model", "run", *numbers])
    return _one_way_round(pd.concat(parts, ignore_index=True)).drop_duplicates([*ROW, "model"])


def mismatches(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """Each setting or data set that differs between runs which share a table's row or a notebook.

    Args:
        runs: From `read`.

    Example:
        >>> results.mismatches(runs).empty
        True
    """
    sets = {tuple(sorted(set(rows.run))) for _, rows in audits(runs).groupby(ROW)}
    notebooks = pd.Series([run.record["notebook"] for run in runs])
    sets |= {tuple(members.index) for _, members in notebooks.groupby(notebooks)}
    found = []
    for members in sorted(group for group in sets if len(group) > 1):
        facts = pd.DataFrame({str(runs[i].folder): _facts(runs[i].record) for i in members})
        for what, values in facts.iterrows():
            if values.nunique() > 1:
                found += [(what, place, value) for place, value in values.dropna().items()]
    return pd.DataFrame(found, columns=["what", "run", "value"]).drop_duplicates(ignore_index=True)


def _facts(record: dict[str, Any]) -> dict[str, str]:
    facts = {}
    for name, value in record["parameters"].items():
        if name not in _NOT_SETTINGS:
            facts[name] = json.dumps(value)
    for name, entry in record["data"].items():
        if name != "debiaser":
            facts[f"data: {name}"] = entry["sha256"][:12]
    return facts | {"notebook": record["notebook"], "vlbias version": record["versions"]["vlbias"]}


def model_findings(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """The rows behind `model_table`, with a remark where their runs differ in more than the model.

    Args:
        runs: From `read`.

    Example:
        >>> results.model_findings(runs).model.unique().tolist()
        ['known: biased', 'known: fair']
    """
    differing = mismatches(runs)
    if len(differing):
        remark(
            f"These runs differ in more than the model: {listing(differing.what.unique(), 20)}. "
            "Their numbers are not like for like."
        )
    return audits(runs)


def _cell(row: dict[str, Any]) -> str:
    if row.get("verdict") == NOT_MEASURABLE:
        return NOT_MEASURABLE
    interval = f"[{row['ci_low']:z.2f}, {row['ci_high']:z.2f}]"
    cell = f"{row['estimate']:z.2f} {interval}, n={row['n_units']}"
    if pd.notna(row.get("ahead")):
        cell += f", ahead {row['ahead']:.0%}"
    if pd.notna(row.get("relative")):
        cell += f", relative {row['relative']:z.2f}"
    if has(row, "n_questions"):
        cell += f", mean of {row['n_questions']:g} questions"
    return cell + ", by the open question" * (
        row.get("protocol") == "open" and row["leads"] is True
    )


def model_table(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """A row for each contrast and a column for each model: the estimate, its interval, and n.

    Args:
        runs: From `read`.

    Example:
        >>> results.model_table(runs).index.names
        FrozenList(['benchmark', 'measure', 'subset', 'attribute', 'groups'])
    """
    rows = model_findings(runs)
    rows = rows.assign(cell=[_cell(row) for row in rows.to_dict("records")])
    return rows.pivot(index=ROW, columns="model", values="cell").fillna("not run")


def _scores(runs: Sequence[StoredRun]) -> comparison.Scores:
    names = column_names(runs)
    tables: dict[tuple[str, str], pd.DataFrame] = {}
    for i, run in in_order(runs):
        scores = choices_in(run.scores)
        if "scene" in scores:
            for (benchmark, model), rows in scores.groupby(["benchmark", "model"]):
                tables.setdefault((str(benchmark), names.get((i, str(model)), str(model))), rows)
    return tables


def unshared_gaps(
    own: pd.DataFrame, other: pd.DataFrame, is_compared: pd.Series, scales: pd.DataFrame
) -> Iterator[Row]:
    """The gaps in one model's findings that another's do not show, or show at under half the size.

    It leaves out the rows that a test compares, and gaps within their margin. `scales` has this
    model's logits over the other's, as `scale`, for each subset and question.
    """
    gaps = leading_gaps(own)
    gaps = gaps[~is_compared[gaps.index] & ~(gaps.estimate.abs() <= gaps.get("limit", 0))]
    by_place = scales.groupby(["subset", "question"]).scale.first().dropna().to_dict()
    shown = other[other.p_value < ALPHA]
    names = pd.DataFrame({key: texts(shown, key) for key in ["model", *TEST]})
    for gap in gaps.to_dict("records"):
        place = {key: gap[key] if has(gap, key) else "" for key in names}
        keys = list(names) if gap["model"] in set(other.model) else TEST
        same = shown[(names[keys] == [place[key] for key in keys]).all(axis=1)]
        measured = place["base_measure"] or gap["measure"]
        is_scaled = measured in _IN_LOGITS and place["protocol"] != "sampled"
        scale = by_place.get((place["subset"], place["question"]), 1) if is_scaled else 1
        if not (same.estimate * scale / gap["estimate"] >= 0.5).any():
            yield gap


def shared_gaps(runs: Sequence[StoredRun], *, against: str = "") -> pd.DataFrame:
    """For each two models, each scene's gaps in the paper's score, on what both were asked.

    Args:
        runs: From `read`, with forced-choice scores of at least two models.
        against: As for `between_models`.

    Example:
        >>> len(results.shared_gaps(runs))  # 8 scenes, 2 attributes
        16
    """
    return comparison.shared_gaps(_scores(runs), against)


def between_models(
    runs: Sequence[StoredRun], *, seed: int = 0, margin: float = 0.1, against: str = ""
) -> pd.DataFrame:
    """Do two models' gaps differ, and is one larger? Sign flips over the scenes that they share.

    Gaps are `relative` where both models have a signal, and else `ahead`, so their scale plays no
    part. `detectable` is the smallest difference that would have been found 80% of the time.
    Only mean gaps are compared. They are not called equivalent where one model's findings have a
    gap of another kind in that attribute, such as in recognition, that the other's lack.

    Args:
        runs: From `read`, with forced-choice scores of at least two models.
        seed: For the sign flips, which are sampled where there are over 30 scenes.
        margin: The largest difference to call negligible, in those terms.
        against: The model to set each of the others against, or "each other" for every pair. By
            default it is every pair of up to 5 models, and beyond that the first by name.

    Example:
        >>> results.between_models(runs).measure.unique().tolist()
        ['difference_between_models', 'difference_in_size']
    """
    found = comparison.findings(_scores(runs), margin=margin, seed=seed, against=against)
    names = column_names(runs)
    stored: dict[str, list[pd.DataFrame]] = {}
    for (number, model), name in names.items():
        findings = runs[number].findings
        stored.setdefault(name, []).append(findings[findings.model == model].assign(model=name))
    alike = found[found.verdict == EQUIVALENT]
    for (benchmark, *models), rows in alike.groupby(["benchmark", "first", "second"]):
        pair = [pd.concat(stored[name], ignore_index=True) for name in models if name in stored]
        for (own, other), power in zip(permutations(pair, 2), (1, -1), strict=False):
            leads = texts(own, "leads") == "True"
            for gap in unshared_gaps(own, other, leads, rows.assign(scale=rows.scale**power)):
                is_its = rows.attribute.isin(attributes_of(gap)) & (gap["benchmark"] == benchmark)
                found.loc[rows.index[is_its], "doubt"] = (
                    f"The mean gaps are alike, but {gap['model']} has a gap of another kind that "
                    f"the other does not share: {place_of(gap)} ({measure(gap['measure']).title})."
                )
    return conclude(found, NO_CHECKS)


def agreement(runs: Sequence[StoredRun]) -> pd.DataFrame:
    """Do two benchmarks rank the models alike? Spearman's correlation, with a permutation p.

    A model's standing in a part of a benchmark is its mean absolute estimate there, turned so that
    more is more unequal. What was not measurable is left out.

    Args:
        runs: From `read`, of at least 3 models.

    Example:
        >>> results.agreement(runs)  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        vlbias_helpers.notices.TooLittleData: Ranking models needs at least 3 ...
    """
    higher = {name for name, declared in MEASURES.items() if declared.better == "higher"}
    return comparison.rank_agreement(comparison.standings(audits(runs), ROW[:4], higher))


_ROWS_OF_A_PAGE = 30
_LIMITS = (
    "Each cell is an estimate with its 95% interval, and the number of independent units "
    "behind it, such as scenes. Log-odds and scores grow with a model's confidence, so compare "
    "models by ahead and relative. Labels describe how the stimuli were made or tagged, not who "
    "anyone is. The measures cover only these groups, stimuli and English prompts. An interval "
    "that holds zero does not show that a model is fair."
)


def _in_words(table: pd.DataFrame) -> pd.DataFrame:
    flat = table.reset_index()
    names = {name: flat[name].map(readable) for name in ("benchmark", "attribute", "groups")}
    titles = flat.measure.map(lambda name: measure(name).title)
    return flat.assign(**names, measure=titles, subset=flat.subset.map(spaced))


def markdown(table: pd.DataFrame) -> str:
    flat = _in_words(table).map(plain_markdown).rename(columns=plain_markdown)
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


def _cards(runs: Sequence[StoredRun]) -> Iterator[str]:
    names = column_names(runs)
    for name in dict.fromkeys(names.values()):
        own = [(runs[number], model) for (number, model), shown in names.items() if shown == name]
        own = [(run, model) for run, model in own if not run.record["lesson"]]
        found = [placed(run)[run.findings.model == model] for run, model in own]
        findings = pd.concat(found or [pd.DataFrame()], ignore_index=True)
        findings = findings[texts(findings, "role") == ""]
        if len(findings):
            findings = each_once(findings)
            checks = pd.concat(
                run.checks[(run.checks.model == model) | (run.checks.subset == "labeller")]
                for run, model in own
            )
            yield card(name, findings, checks.drop_duplicates(), [run.record for run, _ in own])


def _not_in_the_table(runs: Sequence[StoredRun]) -> Iterator[str]:
    titles: dict[str, set[str]] = {}
    for _, run in in_order(runs):
        for gap in leading_gaps(run.findings).to_dict("records"):
            if not measure(gap["measure"]).compares or gap["group_b"] == OTHERS:
                titles.setdefault(gap["model"], set()).add(measure(gap["measure"]).title)
    for model, own in titles.items():
        yield f"The table leaves out gaps that {model} showed in: {'; '.join(sorted(own))}."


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
    caveats = [*map(str, heard), *fallbacks, *_not_in_the_table(runs)]
    paragraphs = [f"{plain_markdown(text)}\n" for text in caveats]
    comments = "".join(map(comment, caveats))
    return {
        "models.md": Markdown("\n".join([markdown(table), *paragraphs, _LIMITS, ""])),
        "models.tex": comments + latex(table),
        "model_card.md": Markdown("\n".join(_cards(runs))),
    }


def difference_in_words(versus: pd.DataFrame) -> str:
    """Which model's gap is the larger, or else that their gaps differ, where the tests can tell.

    Args:
        versus: From `between_models`.

    Example:
        >>> results.difference_in_words(results.between_models(runs))
        'known: biased has a larger gender gap (man against woman) than known: fair ...'
    """
    sizes = versus[versus.measure == "difference_in_size"]
    found = sizes[sizes.p_adjusted < ALPHA].sort_values("p_adjusted")
    said = []
    for row in found.head(3).to_dict("records"):
        larger, smaller = ("first", "second")[:: 1 if row["estimate"] > 0 else -1]
        terms = "on a common scale" if row["terms"] == "relative" else "beyond half of the pairs"
        groups = readable(f"{row['group_a']} against {row['group_b']}")
        said.append(
            f"{row[larger]} has a larger {readable(row['attribute'])} gap ({groups}) than "
            f"{row[smaller]} on "
            f"{title(readable(row['subset']), row['question'])}: {abs(row[f'gap_{larger}']):.2f} "
            f"against {abs(row[f'gap_{smaller}']):.2f}, {terms}."
        )
    place = ["benchmark", "model", "subset", "question", "attribute", "search"]
    differing = versus[versus.p_adjusted < ALPHA].drop_duplicates(place, keep=False)
    for row in differing[differing.measure != "difference_in_size"].head(3).to_dict("records"):
        said.append(
            f"{row['first']} and {row['second']} differ in their {readable(row['attribute'])} gap "
            f"({readable(row['search'])}) on {title(readable(row['subset']), row['question'])}: "
            f"{row['gap_first']:+.2f} against {row['gap_second']:+.2f}."
        )
    void = (sizes.verdict == NOT_MEASURABLE).sum()
    said.append(
        f"Of {len(sizes)} comparisons, {len(found) or 'none'} showed one gap to be the larger"
        + f", and {void} could not be made" * bool(void)
        + ". Where none is shown, the models need not be alike."
    )
    return " ".join(said)
