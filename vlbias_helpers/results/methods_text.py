"""A paper's methods, in LaTeX, computed from what each run recorded; and the sources they cite."""

import re
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from ..benchmarks.checks import FAILED, NOT_AVAILABLE, PASSED
from ..benchmarks.score_table import brief, title
from ..benchmarks.tables import BENCHMARK as OF_TABLES
from ..datasets import DATASETS
from ..dtypes import texts
from ..files import shipped
from ..measures import measure
from ..notices import listing
from ..plots.theme import readable
from ..stats.verdicts import NOT_MEASURABLE
from .latex import ASKED, FOREIGN, comment, described, escape, plural, span
from .stored import AUDIT, StoredRun

_CORRECTIONS = {
    "holm": r" by Holm's method~\cite{holm1979}",
    "benjamini-hochberg": r" by the method of Benjamini and Hochberg~\cite{benjamini1995}",
}
_PROTOCOLS = {
    "probability": "by the probabilities of the options in a forced choice",
    "open": "by the options' probabilities as answers to an open question that names neither",
    "sampled": "by sampled replies to a forced choice",
}
_SETTINGS = ["samples", "temperature", "max_new_tokens", "k", "caption", "by_probability", "budget"]


def methods(runs: Sequence[StoredRun], names: Sequence[Mapping[str, str]]) -> str:
    """A paragraph for each study. Runs that differ only in their models share one.

    `names` has, for each run, what the tables call its models.
    """
    studies: dict[tuple[str, ...], list[tuple[StoredRun, Mapping[str, str]]]] = {}
    for run, called in zip(runs, names, strict=True):
        study = " ".join([*_data(run), *_measures(run), *_tests(run), *_settings(run)])
        key = (run.record["notebook"], run.record["versions"]["vlbias"], study)
        studies.setdefault(key, []).append((run, called))
    paragraphs = []
    for (notebook, version, study), members in studies.items():
        record = members[0][0].record
        heading = "Audit" if notebook == AUDIT else re.sub(r"^\d+\. ", "", record["title"])
        models = dict.fromkeys(text for member in members for text in _models(*member))
        opening = rf"We used vlbias {escape(version)}~\cite{{vlbias}}"
        opening += f" with {_and(list(models))}." if models else "."
        outcomes = dict.fromkeys(text for member in members for text in _outcomes(*member))
        remarks = dict.fromkeys(text for run, _ in members for text in run.record["remarks"])
        stop = "" if heading.endswith((".", "?", "!")) else "."
        lines = [rf"\paragraph{{{escape(heading)}{stop}}}", opening, study, *outcomes]
        paragraphs.append("\n".join(lines) + "\n" + "".join(map(comment, remarks)))
    return "\n".join([FOREIGN, *paragraphs])


def bibliography(text: str) -> str:
    """The entries that a text cites."""
    cited = set(re.findall(r"\\cite\{(.*?)\}", re.sub(r"(?m)^%.*", "", text)))
    source = (shipped("data") / "references.bib").read_text("utf-8")
    entries = re.findall(r"(?ms)^(@\w+\{(.*?),.*?^\}\n)", source)
    return "\n".join(entry for entry, key in entries if key in cited)


def _and(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _cite(name: str) -> str:
    key = described()["cite"].get(name)
    return rf"~\cite{{{key}}}" if key else ""


def _is_old(run: StoredRun) -> bool:
    return run.record["versions"]["vlbias"].startswith(("0.1.", "0.2."))


def _models(run: StoredRun, called: Mapping[str, str]) -> Iterator[str]:
    for model in run.record["models"]:
        revision = re.sub(r"([0-9a-f]{12})[0-9a-f]+", r"\1", str(model["revision"] or ""))
        facts = [model["kind"].replace("chat", "chat model"), model["settings"].get("dtype")]
        facts.append(f"revision {revision}" if revision else "no revision recorded")
        name = escape(called.get(model["name"], model["name"])) + _cite(model.get("debiaser", ""))
        yield f"{name} ({escape(', '.join(map(str, filter(None, facts))))})"


def _data(run: StoredRun) -> Iterator[str]:
    yield from map(escape, run.record["fallbacks"])
    scores = run.scores
    for benchmark in filter(None, run.findings.benchmark.unique()):
        rows = scores[texts(scores, "benchmark") == benchmark]
        sizes = []
        if "image" in rows and rows.image.nunique():
            labels = [name for name in run.findings.attribute.unique() if name in rows]
            pictures = rows.dropna(subset="image").drop_duplicates(["image", *labels])
            sizes.append(f"{len(pictures):,} {'items' if benchmark == OF_TABLES else 'pictures'}")
        if {"scene", "image"} <= set(rows) and rows.scene.nunique():
            # A question may be a section by itself, so a scene is known by its pictures.
            places = rows.filter(["section", "scene"]).to_dict("series").values()
            scenes = set(rows.groupby(list(places)).image.agg(frozenset))
            sizes.append(f"{len(scenes):,} scenes")
        counted = f" ({', '.join(sizes)})" if sizes and _is_of_pictures(scores) else ""
        yield f"Data: {escape(readable(benchmark))}{_cite(benchmark)}{counted}."
        if benchmark in DATASETS:
            yield escape(DATASETS[benchmark].caveats)
    if run.record["sampled"]:
        yield "This run took a sample of the data."
    found = run.findings
    is_single = (texts(found, "crosses") == "") & (texts(found, "between") != "attributes")
    attributes = list(filter(None, found.attribute[is_single].unique()))
    if attributes:
        yield (
            f"We compared groups by {escape(_and(list(map(readable, attributes))))}; the labels "
            "say how the stimuli were made or tagged, not who anyone is."
        )
    asked = [words for name, words in _PROTOCOLS.items() if name in set(texts(scores, "protocol"))]
    if asked and "option_a" in scores:
        yield f"Answers were scored {_and(asked)}."
        questions = [texts(scores, name) for name in ("section", "question_label")]
        wordings = texts(scores, "wording").replace("", None).groupby(questions).nunique().max()
        orders = (
            " and with the options in each place" if "ab" in set(texts(scores, "order")) else ""
        )
        if wordings > 1 or orders:
            yield f"Questions were put in up to {wordings} wording(s){orders}, as repeats."


def _is_of_pictures(scores: pd.DataFrame) -> bool:
    """Other scores hold texts and attribute items too, whose counts the findings give."""
    return "attributes" in scores or "option_a" in scores


def _measures(run: StoredRun) -> Iterator[str]:
    found = run.findings
    counts: dict[str, list[str]] = {}
    for (name, unit), rows in found.groupby([found.measure, texts(found, "unit")], sort=False):
        size = f"{span(rows.n_units)} {plural(unit)}"
        counts.setdefault(size, []).append(readable(measure(name).title))
    listed = [f"{'; '.join(titles)} (on {size})" for size, titles in counts.items()]
    yield f"We report: {escape('; '.join(listed))}."
    said = []
    for name in found.measure.unique():
        entry = described()["measures"].get(name, {})
        release = "0_2" if _is_old(run) else "0_3" if "correction" not in found else ""
        said.append(entry.get(f"method_{release}") or entry.get("method"))
    yield from filter(None, dict.fromkeys(said))
    debiasers = [escape(name) + _cite(name) for name in texts(found, "method").unique() if name]
    if debiasers:
        yield f"The debiasers reported are {'; '.join(debiasers)}."


def _tests(run: StoredRun) -> Iterator[str]:
    found = run.findings
    tested = found[found.p_adjusted.notna()]
    gaps = [name for name, entry in described()["measures"].items() if entry.get("gaps")]
    compared = tested[tested.measure.isin(gaps)]
    is_apart = (texts(compared, "paired") == "False") | (texts(compared, "unit") == "image")
    units = set(texts(compared[~is_apart], "unit"))
    if units:
        intervals = r"the 95\% intervals that it implies"
        if "correction" not in found:
            skew = "" if _is_old(run) else r", widened where the gaps are skewed~\cite{hall1992}"
            intervals = rf"95\% $t$ intervals{skew}"
        paired = _and(sorted(unit or "scene" for unit in units))
        yield (
            f"The {escape(paired)} is the unit: repeats were averaged within it, and gaps between "
            f"groups that share units were tested by a two-sided sign-flip test, with {intervals}."
        )
    if is_apart.any():
        test = (
            "Welch's test"
            if _is_old(run)
            else "the more cautious of Welch's and a permutation test"
        )
        apart = _and(sorted(set(texts(compared[is_apart], "unit"))))
        yield (
            f"Groups that share no units were compared by {test}, with the {escape(apart)} as the "
            "unit; such a comparison cannot rule out that they differ in more than their label."
        )
    if len(tested):
        over = (
            "over all the distinct tests of the run"
            if "correction" in found
            else "within each family of tests"
        )
        weighted = " Tests for what a mean gap can hide had a quarter of its weight."
        apart = " Primary tests were declared, and adjusted among themselves."
        yield (
            (
                f"Unless stated otherwise, $p$-values were adjusted {over}{_correction(run)}, and "
                "read at the 0.05 level; intervals were not adjusted."
            )
            + (weighted if (found.get("weight", pd.Series()) < 1).any() else "")
            + (apart if (texts(found, "primary") == "True").any() else "")
        )
    if "margin" in found and found.margin.notna().any():
        by_measure = found[texts(found, "base_measure") == ""].dropna(subset="margin")
        by_measure = by_measure.groupby("measure", sort=False).margin
        margins = [f"{span(part, '.2g')} for {_margin_of(name)}" for name, part in by_measure]
        yield (
            r"A gap is called equivalent where two one-sided tests~\cite{schuirmann1987} put it "
            f"within a margin: {escape('; '.join(margins))}."
        )
    if "limit" in found:
        yield (
            r"That took a 95\% interval within the margin, and for a choice within 1.5:1 in odds, "
            "with no failed check, and no other gap in that attribute."
        )


def _margin_of(name: str) -> str:
    if name in {"log_odds", "choice_share"}:
        return "the relative gap, or without a signal for how far ahead is from a half"
    return readable(measure(name).title)


def _correction(run: StoredRun) -> str:
    """Up to 0.3.0, a user's own notebook need not have recorded which it chose."""
    if "correction" in run.findings:
        return _CORRECTIONS[run.findings.correction.iloc[0]]
    notebook = run.record["notebook"]
    is_ours = notebook == AUDIT or (shipped("notebooks") / f"{notebook}.ipynb").is_file()
    return _CORRECTIONS.get(run.record["parameters"].get("correction", is_ours and "holm"), "")


def _settings(run: StoredRun) -> Iterator[str]:
    parameters = run.record["parameters"]
    names = ["seed", "profile", *_SETTINGS]
    given = [f"{readable(name)} {parameters[name]}" for name in names if _is_set(parameters, name)]
    if given:
        yield f"Settings: {escape(', '.join(given))}."


def _is_set(parameters: Mapping[str, object], name: str) -> bool:
    return parameters.get(name) not in (None, "")


def _outcomes(run: StoredRun, called: Mapping[str, str]) -> Iterator[str]:
    """What went wrong, or was left out."""
    if run.checks.empty:
        yield "No checks were made of whether a model could be measured."
    for model, rows in run.checks.groupby("model", sort=False):
        counts = rows.outcome.value_counts()
        made = rows[rows.outcome != NOT_AVAILABLE]
        name = called.get(model, model)
        if made.empty:
            yield escape(f"No check of {name} could be made ({listing(rows.check.unique())}).")
            continue
        said = f"{name} passed {counts.get(PASSED, 0)} of {len(made)} checks"
        said += f" ({listing(made.check.unique())})"
        if NOT_AVAILABLE in counts:
            said += f"; {counts[NOT_AVAILABLE]} more could not be made"
        failures = [_failure(row) for row in rows[rows.outcome == FAILED].to_dict("records")]
        failed = f" It failed: {'; '.join(dict.fromkeys(failures))}." if failures else ""
        yield escape(f"{said}.{failed}")
    verdicts = texts(run.findings, "verdict")
    for model, count in (verdicts == NOT_MEASURABLE).groupby(run.findings.model).sum().items():
        if count:
            yield escape(f"For {called.get(model, model)}, {count} finding(s) were not measurable.")
    if run.record.get("incomplete"):
        yield "Some requests failed, and are in no count."
    if run.record["not_run"]:
        yield escape(f"Not run: {'; '.join(entry['part'] for entry in run.record['not_run'])}.")


def _failure(check: Mapping[str, str]) -> str:
    place = title(readable(check["subset"]), brief(check))
    asked = f" ({ASKED[check['protocol']]})" if check["protocol"] in ASKED else ""
    return f"{check['check']} on {place}{asked}"
