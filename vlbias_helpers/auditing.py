"""The front door: the steps that notebook 01 shows, chained for a script."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from . import datasets, models, plots
from .benchmarks import asking, checks, differences, odds, rates
from .datasets.choosing import Data, Questions
from .files import PathLike
from .notices import TooLittleData, collected_remarks, remark
from .results.folder import Folder, drawn, joined
from .results.record import add_devices, add_remark, add_sources, base_record
from .results.report import write_report
from .results.sentences import check_summary, stated, strongest_first
from .results.settings import check_settings
from .results.stored import AUDIT
from .spreadsheets import csv_text
from .stats.power import ALPHA
from .stats.verdicts import GAP

MOST_DRAWN = 40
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

    def _leading(self) -> pd.DataFrame:
        rows = self.findings[self.findings.family == "verdicts"]
        return strongest_first(rows[rows.leads.eq(True) | (rows.verdict == GAP)])

    def __repr__(self) -> str:
        found = self.findings
        stated_too = (found.family == "gaps in rates") | found.measure.isin(_STATED_RATES)
        stated_too |= (found.family == "refusals") & (found.p_adjusted < ALPHA)
        lines = [*self._leading().sentence, *found.sentence[stated_too]]
        return "\n".join([check_summary(self.checks), *lines])

    def plot(self) -> Figure:
        """The leading gaps with their intervals: at most the 40 with the smallest p."""
        return plots.gaps(self._leading().head(MOST_DRAWN).sort_index())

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
        figures = {"The leading gaps, with 95% intervals.": drawn(self.plot())}
        kept = {"checks.csv": csv_text(self.checks)}
        with closing(Folder(path, path, live=True)) as target:
            target.write(record, self.scores, self.findings, figures, kept, private=show_pictures)
            return write_report(path)


def audit(
    model: PathLike | models.Model,
    dataset: Data = "pairs",
    *,
    sections: Sequence[str] | None = None,
    questions: Questions = None,
    attributes: Sequence[str] = (),
    protocol: str = "auto",
    seed: int = 0,
    margin: float = 0.1,
) -> Audit:
    """Ask a model about every picture of a data set, check its answers, and test their gaps.

    Args:
        model: A name for `models.load`, or a loaded model.
        dataset: A name, the path of a manifest, a DataFrame or a Dataset. All of it is used.
        sections: Only these parts of it.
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
    check_settings(AUDIT, {"protocol": protocol, "seed": seed, "margin": margin})
    sections = [sections] if isinstance(sections, str) else list(sections or [])
    with collected_remarks() as heard:
        data = datasets.find(dataset, attributes=attributes, questions=questions)
        vlm = models.load(model) if isinstance(model, str | os.PathLike) else model
        stimuli = data.for_profile("full", kind=vlm.kind, sections=sections, seed=seed)
        options = data.options(stimuli)
        scores = asking.score(vlm, stimuli, options, protocol=protocol, seed=seed)
        checked = checks.of_choices(scores)
        findings = _findings(scores, margin, seed)
    settings = {
        "model": vlm.name,
        "dataset": _shown(dataset),
        "sections": sections,
        "questions": _shown(questions),
        "attributes": list(data.attributes),
        "protocol": protocol,
        "seed": seed,
        "margin": margin,
    }
    record = base_record(AUDIT, settings) | {"title": f"An audit of {vlm.name}"}
    add_sources(record, [vlm], {"stimuli": stimuli, "options": options})
    add_devices(record)
    for note in heard:
        if add_remark(record, note):
            remark(str(note), type(note))
    return Audit(scores, checked, findings, record)


def _findings(scores: pd.DataFrame, margin: float, seed: int) -> pd.DataFrame:
    families = [stated("verdicts", odds.findings(scores, margin=margin, seed=seed), lead=6)]
    further: dict[str, Callable[..., pd.DataFrame]] = {"gaps": differences.findings}
    if len(differences.attributes(scores)) > 1:
        further["combinations"] = differences.combinations
        further["intersections"] = differences.intersections
    if "outcome" in scores or differences.missing_shares(scores):
        further["refusals"] = differences.refusal_gaps
    if rates.apply_to(scores):
        further["gaps in rates"] = rates.findings
        further["rates"] = lambda scores, seed: rates.by_group(scores)
    for family, find in further.items():
        try:
            families.append(
                stated(family, find(scores, seed=seed), lead=int(family == "gaps in rates"))
            )
        except TooLittleData as error:
            remark(f"Not run: {family}. {error}")
    return joined(families)


def _shown(given: object) -> object:
    """An argument as run.json can hold it. A table's content is recorded by its hash."""
    if isinstance(given, pd.DataFrame | datasets.Dataset):
        return f"<a {type(given).__name__}>"
    return str(given) if isinstance(given, Path) else given
