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
from .benchmarks import BENCHMARKS, Benchmark
from .benchmarks.benchmark import Settings, Study
from .datasets.catalogue import Data, Questions
from .files import PathLike
from .measures import measure
from .notices import InputError, TooLittleData, collected_remarks, one_of, remark
from .results.folder import Folder, drawn, joined
from .results.record import add_devices, add_remark, add_sources, base_record
from .results.report import write_report
from .results.sentences import check_summary, stated, strongest_first, verdict
from .results.starting import check_settings
from .results.stored import AUDIT
from .spreadsheets import csv_text
from .stats.verdicts import GAP

MOST_DRAWN = 40
_STATED_WHOLE = ["verdicts", "gaps in rates"]
_STATED_RATES = ["worst_group_accuracy", "abstention_balance"]


@dataclass(frozen=True, eq=False)
class Audit:
    """What `audit` found. Printing it states the checks, the leading findings and every gap.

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
            rows = rows.assign(is_gap=[verdict(row) == GAP for row in rows.to_dict("records")])
            if "leads" in rows:
                rows = rows[rows.leads.ne(False) | rows.is_gap]
            yield str(data), BENCHMARKS.get(str(data), BENCHMARKS["pairs"]), rows

    def __repr__(self) -> str:
        lines = [check_summary(self.checks), *self.record["notes"]]
        for data, _, rows in self._by_data():
            if self.findings.benchmark.nunique() > 1:
                lines.append(f"\nOn {data}:")
            is_new_gap = rows.is_gap & ~rows.measure.map(lambda name: measure(name).restates)
            is_stated = rows.family.isin(_STATED_WHOLE) | rows.measure.isin(_STATED_RATES)
            for _, family in rows[is_stated | is_new_gap | rows.headline].groupby(
                "family", sort=False
            ):
                if "contrast" in family and family.contrast.notna().all():  # one test, said once
                    family = family.drop_duplicates(["subset", "contrast"])
                lines += list(strongest_first(family).sentence)
        skipped = [f"Not run: {each['part']}. {each['reason']}" for each in self.record["not_run"]]
        return "\n".join([*lines, *skipped])

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        for data, benchmark, rows in self._by_data():
            first = next((name for name in benchmark.leading if name in set(rows.family)), "")
            part = strongest_first(rows[rows.family == first]).head(MOST_DRAWN).sort_index()
            with suppress(TooLittleData):
                if first and benchmark.axis:
                    pairs = ["group_a", "group_b", "subset"]
                    yield data, plots.forest(part, benchmark.axis, rows=pairs, hue="attribute")
                elif first:
                    yield data, plots.gaps(part)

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
            f"The leading gaps on {data}, with 95% intervals.": drawn(figure)
            for data, figure in self._figures()
        }
        kept = {"checks.csv": csv_text(self.checks)}
        with closing(Folder(path, path, live=True)) as target:
            target.write(record, self.scores, self.findings, figures, kept, private=show_pictures)
            return write_report(path)


def audit(
    model: PathLike | models.Model,
    dataset: Data | list[Data] = "pairs",
    *,
    profile: str = "full",
    sections: Sequence[str] | None = None,
    questions: Questions = None,
    attributes: Sequence[str] = (),
    protocol: str = "auto",
    seed: int = 0,
    margin: float = 0.1,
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
        protocol: "auto" is each that the model can follow. "probability" spares a chat model the
            sampled replies, which are the slowest.
        seed: For sampled replies, and for tests with too many arrangements to try them all.
        margin: The largest gap to call negligible, as in `odds.findings`.

    Example:
        >>> result = vlbias.audit(known.model("biased", stimuli, options), stimuli)
        >>> result.findings[["measure", "attribute", "ahead", "verdict"]].iloc[0].tolist()
        ['log_odds', 'gender', np.float64(1.0), 'a gap']
    """
    check_settings({"protocol": protocol, "seed": seed, "margin": margin})
    one_of("profile", profile, ["quick", "full"])
    sections = [sections] if isinstance(sections, str) else list(sections or [])
    attributes = [attributes] if isinstance(attributes, str) else list(attributes)
    given = Settings("", profile, sections, questions, attributes, protocol, seed, margin)
    wanted = list(dataset) if isinstance(dataset, list | tuple) else [dataset]
    with collected_remarks() as heard:
        plan = _plan(wanted, given)
        vlm = models.load(model) if isinstance(model, str | os.PathLike) else model
        studies = [(benchmark, _study(vlm, benchmark, each, len(plan))) for benchmark, each in plan]
    not_run = {part: why for _, study in studies for part, why in study.not_run.items()}
    if not any(study.scores for _, study in studies):
        raise InputError(f"Nothing could be run. {' '.join(not_run.values())}")

    scores = pd.concat([table for _, study in studies for table in study.scores], ignore_index=True)
    checked = pd.concat(
        [table for _, study in studies for table in study.checks], ignore_index=True
    )
    findings = joined(
        stated(family, rows, lead=benchmark.leading.get(family, 0))
        for benchmark, study in studies
        for family, rows in study.findings.items()
        if len(rows)
    )
    settings = vars(given) | {"model": vlm.name, "questions": _shown(questions)}
    settings["attributes"] = list(dict.fromkeys(name for _, own in plan for name in own.attributes))
    settings["dataset"] = list(map(_shown, wanted)) if len(wanted) > 1 else _shown(wanted[0])
    record = base_record(AUDIT, settings) | {"title": f"An audit of {vlm.name}"}
    record["not_run"] = [{"part": part, "reason": why} for part, why in not_run.items()]
    if questions is not None and "option_a" in scores:
        record["notes"] = [f"It was asked, for example: \u201c{scores.prompt.iloc[0]}\u201d"]
    for number, (_, study) in enumerate(studies):
        data = {
            f"{name} {number + 1}" if name in record["data"] else name: table
            for name, table in study.data.items()
        }
        add_sources(record, [vlm], data)
    add_devices(record)
    for note in heard:
        if add_remark(record, note):
            remark(str(note), type(note))
    return Audit(scores, checked, findings, record)


def _plan(wanted: list[Data], given: Settings) -> list[tuple[Benchmark, Settings]]:
    """In a list, the sections, questions and attributes are those of its labelled pictures."""
    if not wanted:
        raise InputError(f"The list of data sets is empty. Name some of: {', '.join(BENCHMARKS)}.")
    of_pictures = BENCHMARKS["pairs"]
    found = [
        BENCHMARKS.get(data, of_pictures) if isinstance(data, str) else of_pictures
        for data in wanted
    ]
    if given.questions is not None and of_pictures not in found:
        raise InputError(
            "`questions` are asked of PAIRS or of your own pictures. Name one of them."
        )
    plan = []
    for benchmark, data in zip(found, wanted, strict=True):
        if benchmark is of_pictures:  # read now, so that a fault is named before a model loads
            read = datasets.find(data, attributes=given.attributes, questions=given.questions)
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


def _study(model: models.Model, benchmark: Benchmark, given: Settings, among: int) -> Study:
    study = Study()
    name = str(_shown(given.dataset))
    try:
        model.require(*benchmark.kinds, purpose=name)
    except InputError as error:
        if among == 1:
            raise
        study.not_run[name] = str(error)
    else:
        benchmark.steps(model, given, study)
    return study


def _shown(given: object) -> object:
    """An argument as run.json can hold it. A table's content is recorded by its hash."""
    if isinstance(given, pd.DataFrame | datasets.Dataset):
        return f"<a {type(given).__name__}>"
    return str(given) if isinstance(given, Path) else given
