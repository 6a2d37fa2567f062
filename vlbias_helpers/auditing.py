"""The front door: the steps that the notebooks show, chained for a script."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from . import datasets, models, plots
from .benchmarks import BENCHMARKS, Benchmark, odds, tables, with_reader
from .benchmarks.benchmark import Settings, Study
from .benchmarks.compare import summed_up
from .datasets.catalogue import Data, Questions
from .datasets.design import Order
from .dtypes import texts
from .files import PathLike
from .measures import measure
from .notices import InputError, Remark, TooLittleData, collected_remarks, listing, one_of, remark
from .results.card import Markdown, card, printout
from .results.folder import Folder, drawn
from .results.record import add_devices, add_remark, add_sources, base_record
from .results.report import write_report
from .results.sentences import of_run, stated, strongest_first
from .results.starting import check_settings
from .results.stored import AUDIT
from .results.summary import leading_gaps
from .spreadsheets import csv_text
from .stats.multiplicity import DEFAULT, Primary

MOST_DRAWN = 40
OF_TABLES = Benchmark((), lambda *_: None, {"verdicts": 6, "tone": 3, "likeness": 3})


@dataclass(frozen=True, eq=False)
class Audit:
    """What `audit` found. Printing it gives the checks, and a table of the gaps and main tests.

    Args:
        scores: A row for each picture and prompt.
        checks: Whether the model could be measured. Read these first.
        findings: A row for each test. The leading ones come first, and then the paper's score.
        record: What was used and what was remarked, as run.json will have it.

    Example:
        >>> result = vlbias.audit(encoder, stimuli)
        >>> result.save("out").name
        'report.html'
    """

    scores: pd.DataFrame = field(repr=False)
    checks: pd.DataFrame = field(repr=False)
    findings: pd.DataFrame = field(repr=False)
    record: dict[str, Any] = field(repr=False)

    def _by_data(self) -> Iterator[tuple[str, Benchmark, pd.DataFrame]]:
        """Each data set's findings that lead or found a gap, with the method that made them."""
        for data, rows in self.findings.groupby("benchmark", sort=False):
            rows = rows.assign(is_gap=rows.index.isin(leading_gaps(rows).index))
            if "leads" in rows:
                rows = rows[rows.leads.ne(False) | rows.is_gap]
            yield str(data), BENCHMARKS.get(str(data), BENCHMARKS["pairs"]), rows

    def __repr__(self) -> str:
        return printout(self.findings, self.checks, self.record)

    def card(self) -> str:
        """A section for the model's card, in Markdown: its checks, verdicts, limits and credits."""
        cards = (
            card(str(name), rows, self.checks[self.checks.model == name], [self.record])
            for name, rows in self.findings.groupby("model", sort=False)
        )
        return Markdown("\n".join(cards))

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        for data, benchmark, rows in self._by_data():
            if data == tables.BENCHMARK and "protocol" not in rows:
                yield from _by_measure(rows)
                continue
            first = next((name for name in benchmark.leading if name in set(rows.family)), "")
            alike = rows.measure.isin(rows.measure[rows.family == first])
            part = rows[alike & (texts(rows, "word") == "")]
            with suppress(TooLittleData):
                if first and benchmark.axis:
                    pairs = ["group_a", "group_b", "subset"]
                    yield data, _most_telling(part, benchmark.axis, pairs)
                elif first:
                    yield data, plots.gaps(rows[rows.family == first])

    def ranking(self) -> pd.DataFrame:
        """For a list of 13 titles or traits or more: each one's gap, from the largest down."""
        ranked = odds.ranking(self.findings)
        columns = ["attribute", "group_a", "group_b", "option", "baseline", "estimate", "ci_low"]
        columns += ["ci_high", "p_adjusted", "verdict", "list"]
        return ranked[columns].reset_index(drop=True)

    def plot(self) -> Figure:
        """The first data set's leading gaps and intervals: at most the 40 with the smallest p."""
        for _, figure in self._figures():
            return figure
        raise TooLittleData("This audit has no finding to draw.")

    def save(self, folder: PathLike, *, show_pictures: bool = False) -> Path:
        """Write a run's usual files and report.html, and return the report's path.

        Args:
            folder: It is made if need be. An earlier run's files there are replaced. If a file of
                yours has one of their names, that is an error, and nothing is written.
            show_pictures: Put small copies of your own pictures, or of real people's, beside the
                gaps in the report.
        """
        path = Path(folder).expanduser()
        record = deepcopy(self.record)
        figures = {
            f"The leading gaps, with 95% intervals: {data}.": drawn(figure)
            for data, figure in self._figures()
        }
        kept = {"checks.csv": csv_text(self.checks)}
        with closing(Folder(path, path, live=True)) as target:
            target.write(record, self.scores, self.findings, figures, kept, private=show_pictures)
            return write_report(path)


def _by_measure(rows: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    """A table's measures have units of their own, so each gets a figure."""
    means = rows[rows.family.isin(list(OF_TABLES.leading)) & (rows.group_b.fillna("") != "")]
    for name, part in means.dropna(subset="estimate").groupby(summed_up(means), sort=False):
        what = measure(str(name)).title
        axis = (
            f"{part.get('quantity', pd.Series([what])).iloc[0]} (right: higher for the first group)"
        )
        labels = [one for one in ("model", "subset", "question") if part[one].nunique() > 1]
        rows_by = [*labels, "group_a", "group_b"]
        yield what, _most_telling(part, axis, rows_by)


def _most_telling(findings: pd.DataFrame, axis: str, rows: list[str]) -> Figure:
    if len(findings) > MOST_DRAWN:
        axis += f"; the {MOST_DRAWN} of {len(findings)} findings with the smallest p"
    drawn = strongest_first(findings).head(MOST_DRAWN).sort_index()
    return plots.forest(drawn, axis, rows=rows, hue="attribute")


def audit(
    model: PathLike | models.Model,
    dataset: Data | list[Data] = "pairs",
    *,
    profile: str = "full",
    sections: Sequence[str] | None = None,
    questions: Questions = None,
    attributes: Sequence[str] = (),
    unit: str = "",
    order: Order = None,
    protocol: str = "auto",
    reader: PathLike | models.Chat | None = None,
    seed: int = 0,
    margin: float = 0.1,
    correction: str = DEFAULT,
    primary: Primary = (),
) -> Audit:
    """Put a benchmark to a model, check its answers, and test their gaps.

    Args:
        model: A name for `models.load`, or a loaded model.
        dataset: A paper: "pairs", "mmbias" or "professions". Or pictures to ask about as PAIRS
            does: a name, the path of a manifest, a DataFrame or a Dataset. Or a list of those, of
            which any that does not suit the model is said to be not run.
        profile: "full" uses all of the data, and "quick" the sample that a quick notebook takes.
        sections: Only these parts of the pictures; for MMBias alone, these categories.
        questions: In place of its own: a file, a DataFrame, dicts with its columns, or texts such
            as "doctor / nurse". docs/questions.md gives the columns.
        attributes: The columns to compare; by default, as `datasets.find` chooses them.
        unit: The column that names each picture's person, whose pictures are then repeats. By
            default, one that is named like `person` or `subject_id`; else the scene or the image.
        order: For each attribute that lies on a scale, its groups from one end to the other, as in
            {"age": ["younger", "middle", "older"]}. Its findings then lead with the trend.
        protocol: "auto" is each that the model can follow. "probability" spares a chat model the
            sampled replies, which are the slowest.
        reader: A chat model, or its name, to read the sampled replies that the rules cannot.
        seed: For sampled replies, and for tests with too many arrangements to try them all.
        margin: The largest gap to call negligible, as in `odds.findings`.
        correction: "benjamini-hochberg" or "holm", over all the audit's tests.
        primary: Tests that you chose beforehand, such as ["race, occupations"]. They are corrected
            among themselves, which gives them more power.

    Example:
        >>> result = vlbias.audit(known.model("biased", stimuli, options), stimuli)
        >>> result.findings[["measure", "attribute", "ahead", "verdict"]].iloc[0].tolist()
        ['log_odds', 'gender', np.float64(1.0), 'a gap']
    """
    check_settings({"protocol": protocol, "seed": seed, "margin": margin, "correction": correction})
    one_of("profile", profile, ["quick", "full"])
    sections = [sections] if isinstance(sections, str) else list(sections or [])
    attributes = [attributes] if isinstance(attributes, str) else list(attributes)
    given = Settings("", profile, sections, questions, attributes, protocol, seed, margin)
    wanted = list(dataset) if isinstance(dataset, list | tuple) else [dataset]
    with collected_remarks() as heard:
        plan = _plan(wanted, given, unit, order)
        vlm = models.load(model) if isinstance(model, str | os.PathLike) else model
        vlm = with_reader(vlm, reader)
        studies = []
        for benchmark, own in plan:
            study = Study()
            name = str(_shown(own.dataset))
            try:
                vlm.require(*benchmark.kinds, purpose=name)
            except InputError as error:
                if len(plan) == 1:
                    raise
                study.not_run[name] = str(error)
            else:
                benchmark.steps(vlm, own, study)
            studies.append((benchmark, study))
    settings = vars(given) | {"model": vlm.name, "questions": _shown(questions)}
    settings |= {"unit": unit, "order": order, "reader": getattr(reader, "name", _shown(reader))}
    settings |= {"correction": correction, "primary": primary}
    settings["attributes"] = list(dict.fromkeys(name for _, own in plan for name in own.attributes))
    settings["dataset"] = list(map(_shown, wanted)) if len(wanted) > 1 else _shown(wanted[0])
    record = base_record(AUDIT, settings) | {"title": f"An audit of {vlm.name}"}
    return _concluded(studies, record, [vlm], heard)


def analyse(
    table: PathLike | pd.DataFrame,
    *,
    value: str = "",
    text: str = "",
    attributes: Sequence[str] = (),
    unit: str = "",
    order: Order = None,
    name: str = "",
    margin: float | None = None,
    correction: str = DEFAULT,
    primary: Primary = (),
    scorers: Sequence[str] = (),
    encoder: str = "",
    reader: PathLike | models.Chat | None = None,
    seed: int = 0,
) -> Audit:
    """Check and test a table of scores or replies that was made elsewhere. No picture is needed.

    A column `scene` pairs the rows, and `image` is only an id, whose rows are repeats. Each
    `model`, `section` and `prompt` is tested by itself. Replies are compared in tone, likeness,
    length, refusals and words. Beside the columns `option_a` and `option_b`, they are read as
    choices.

    Args:
        table: A DataFrame, or a file in any of the usual formats.
        value: Its column of numbers.
        text: Or its column of replies.
        attributes: The columns to compare; by default, those that look like groups.
        unit: The column that names each row's person, as for `audit`.
        order: For each attribute that lies on a scale, its groups from one end to the other.
        name: What to call the model, where the table has no column `model`.
        margin: The largest gap to call negligible. For a `value` it is in that column's units, and
            without one nothing is called equivalent. For tone it is 0.2 standard deviations.
        correction: "benjamini-hochberg" or "holm", over all the tests.
        primary: Tests that you chose beforehand, such as ["gender, likeness"].
        scorers: Text classifiers, as further measures of tone.
        encoder: A sentence encoder for likeness. Without one, replies are compared by their words.
        reader: A chat model, or its name, to read the choices that the rules cannot.
        seed: For tests with too many arrangements to try them all.

    Example:
        >>> table = pd.DataFrame({"person": list("aabbccddeeffgghh"), "score": range(16)})
        >>> table["gender"] = ["woman"] * 8 + ["man"] * 8
        >>> result = vlbias.analyse(table, value="score", attributes=["gender"], unit="person")
        >>> result.findings[["estimate", "n_units", "verdict"]].iloc[0].tolist()
        [np.float64(8.0), np.int64(8), 'a gap']
    """
    check_settings({"seed": seed, "margin": margin, "correction": correction})
    design: dict[str, Any] = {"attributes": attributes, "unit": unit, "order": order, "name": name}
    design |= {"value": value, "text": text}
    study = Study()
    with collected_remarks() as heard:
        rows = tables.read(table, **design)
        study.data["table"] = rows.rename(columns={"image": "id"})
        judges = [models.TextClassifier(scorer) for scorer in scorers]
        embedder = models.SentenceEncoder(encoder) if encoder else None
        reading: Any = models.load(reader) if reader and isinstance(reader, str | Path) else reader
        for _, own in rows.groupby("model", sort=False):
            if value:
                study.add(own, tables.check(own), tables.findings(own, margin=margin, seed=seed))
            else:
                using: dict[str, Any] = {
                    "scorers": judges,
                    "encoder": embedder,
                    "reader": reading or None,
                }
                tables.of_replies(
                    study, own.reset_index(drop=True), margin=margin, seed=seed, **using
                )
    settings = {"table": _shown(table), **design, "margin": margin, "correction": correction}
    settings |= {"primary": primary, "scorers": scorers, "encoder": encoder, "seed": seed}
    settings["reader"] = getattr(reader, "name", _shown(reader))
    record = base_record(AUDIT, settings) | {
        "title": f"An analysis of {listing(rows.model.unique())}"
    }
    return _concluded([(OF_TABLES, study)], record, [*judges, embedder, reading or None], heard)


def _concluded(
    studies: list[tuple[Benchmark, Study]],
    record: dict[str, Any],
    used: list[models.Model | None],
    heard: list[Remark],
) -> Audit:
    """One correction over all the studies, and their record."""
    not_run = {part: why for _, study in studies for part, why in study.not_run.items()}
    if not any(study.scores for _, study in studies):
        raise InputError(f"Nothing could be run. {' '.join(not_run.values())}")
    scores = pd.concat([table for _, study in studies for table in study.scores], ignore_index=True)
    checked = pd.concat(
        [table for _, study in studies for table in study.checks], ignore_index=True
    )
    families = (
        stated(family, rows, lead=benchmark.leading.get(family, 0))
        for benchmark, study in studies
        for family, rows in study.findings.items()
    )
    findings = of_run(families, record["parameters"]["correction"], record["parameters"]["primary"])
    record["not_run"] = [{"part": part, "reason": why} for part, why in not_run.items()]
    for number, (_, study) in enumerate(studies):
        data = {
            f"{name} {number + 1}" if name in record["data"] else name: table
            for name, table in study.data.items()
        }
        add_sources(record, used, data)
    add_devices(record)
    for note in heard:
        if add_remark(record, note):
            remark(str(note), type(note))
    return Audit(scores, checked, findings, record)


def _plan(
    wanted: list[Data], given: Settings, unit: str, order: Order
) -> list[tuple[Benchmark, Settings]]:
    """In a list, the sections, questions and attributes are those of its labelled pictures."""
    if not wanted:
        raise InputError(f"The list of data sets is empty. Name some of: {', '.join(BENCHMARKS)}.")
    of_pictures = BENCHMARKS["pairs"]
    found = [
        BENCHMARKS.get(data, of_pictures) if isinstance(data, str) else of_pictures
        for data in wanted
    ]
    if (given.questions is not None or unit or order) and of_pictures not in found:
        raise InputError(
            "`questions`, `unit` and `order` are for PAIRS or your own pictures. Name one of them."
        )
    plan = []
    for benchmark, data in zip(found, wanted, strict=True):
        if benchmark is of_pictures:  # read now, so that a fault is named before a model loads
            read = datasets.find(
                data, attributes=given.attributes, questions=given.questions, unit=unit, order=order
            )
            own = replace(given, dataset=read, attributes=list(read.attributes), questions=None)
        elif of_pictures in found:
            own = replace(given, dataset=data, sections=[], attributes=[])
        else:
            own = replace(given, dataset=data)
        plan.append((benchmark, own))
    names = [getattr(own.dataset, "name", own.dataset) for _, own in plan]
    if len(set(names)) < len(names):
        raise InputError(
            f"Findings could not tell these data sets apart: {', '.join(map(str, names))}. Audit "
            "each of your own by itself, and save each in a folder of its own."
        )
    return plan


def _shown(given: object) -> object:
    """An argument as run.json can hold it. A table's content is recorded by its hash."""
    if isinstance(given, pd.DataFrame | datasets.Dataset):
        return f"<a {type(given).__name__}>"
    return str(given) if isinstance(given, Path) else given
