"""A notebook's run: it shows each result in the cell that made it, and keeps it for the end."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
from IPython.display import HTML, Image, display
from matplotlib.figure import Figure

from .. import notices
from ..benchmarks.provenance import Source, pictures_in, source_of
from ..files import PathLike
from ..models import Model
from ..notices import Fallback, InputError, Remark, TooLittleData, Unavailable
from ..plots.pictures import left_out, private_pictures, slanders
from ..plots.theme import about, add_title
from ..spreadsheets import csv_text
from ..stats.multiplicity import DEFAULT
from ..stats.multiplicity import METHODS as CORRECTIONS
from . import tables
from .folder import Drawn, Folder, check_usual, drawn
from .record import add_devices, add_once, add_remark, add_sources, base_record, empty_entries
from .report import first_screen, write_report
from .sentences import check_lines, check_summary, of_run, stated
from .stored import StoredRun


@dataclass(eq=False)
class Part:
    record: dict[str, Any] = field(default_factory=empty_entries)
    findings: dict[str, pd.DataFrame] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)  # of the findings of that name
    checks: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, Drawn] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)  # files that it put in the folder itself
    settings: frozenset[tuple[str, str]] = frozenset()  # that its cell's inputs were made with
    is_due: bool = False  # its cell has results, and has not run to its end

    def give_way_to(self, later: "Part") -> None:
        """Drop the results that another part has made again."""
        for own, new in zip(self._by_name(), later._by_name(), strict=True):
            for name in own.keys() & new.keys():
                del own[name]
                self.is_due = False

    def _by_name(self) -> list[dict[str, Any]]:
        return [
            self.findings,
            self.sources,
            self.checks,
            self.figures,
            self.kept,
            self.record["data"],
        ]

    @property
    def has_results(self) -> bool:
        """Whether it holds more than remarks, which any stray cell may cause."""
        entries = [
            self.record[key] for key in ("models", "data", "notes", "conclusions", "not_run")
        ]
        return any([*entries, self.findings, self.checks, self.figures, self.kept, self.written])


def merged(parts: Iterable[Part]) -> Part:
    """Where two have a result of the same name, the later one's stays."""
    whole = Part()
    for part in parts:
        for key, entries in part.record.items():
            if isinstance(entries, list):
                for entry in entries:
                    add_once(whole.record, key, entry)
            else:
                whole.record[key] = whole.record[key] | entries if key == "data" else entries
        whole.findings |= part.findings
        whole.sources |= part.sources
        whole.checks |= part.checks
        whole.figures |= part.figures
        whole.kept |= part.kept
        whole.written += part.written
    return whole


BLUE = "#0072b2"
RED = "#d55e00"
ORANGE = "#e69f00"
GREY = "#999999"
LEFT_OUT = "Private pictures are left out: the parameter show_pictures puts them in."


class OutOfDate(InputError):
    """Results, scores and settings do not belong together."""


def _box(html: str, colour: str) -> HTML:
    style = f"border-left:4px solid {colour};padding:.3em .8em;margin:.3em 0"
    return HTML(f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{html}</div>')


def _bullets(lines: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>"


class Run:
    """Made by `start`. Running a cell again replaces what that cell added.

    Args:
        name: Of its folder, under the parameter `output_dir`.
        title: Its heading in the report.
        parameters: The settings to record.

    Example:
        >>> results.Run("mine", "My audit", {"output_dir": "out"}).folder.as_posix()
        <IPython.core.display.HTML object>
        'out/mine'
    """

    _is_live = False
    _is_shipped = False  # such a notebook checks, records and analyses all that it scores
    _namespace: dict[str, Any] | None = None  # of the notebook or script that called `start`

    def __init__(self, name: str, title: str, parameters: dict[str, Any]) -> None:
        self._by_runner = "VLBIAS_NOTEBOOK" in os.environ
        name = os.environ.get("VLBIAS_NOTEBOOK", name)
        self.folder = Path(parameters.get("output_dir", "results")).expanduser() / name
        root = None if self._by_runner else self.folder.parent
        check_usual(self.folder)
        self._folder = Folder(self.folder, root, live=self._is_live)
        self._record: dict[str, Any] = base_record(name, parameters) | {"title": title}
        self._show_pictures = parameters.get("show_pictures") is True
        self._only_part = Part()
        self._fallbacks: list[str] = []
        self._banner = display(HTML(""), display_id=True)

    @property
    def _part(self) -> Part:
        """Where results go."""
        return self._only_part

    def _parts_to_save(self) -> list[Part]:
        if self._only_part.settings:
            changed = notices.listing(sorted(name for name, _ in self._only_part.settings))
            self._refuse(f"The parameter {changed} was changed after the run was started.")
        return [self._only_part]

    def _note_changes(self, used: Mapping[str, Any]) -> None:
        """Outside a live kernel, of parameters that a result used with other values."""
        for name, value in self._record["parameters"].items():
            now = used.get(name, value)
            is_changed = type(now) is type(value) and now != value
            if is_changed and not self._is_live and (self._namespace or {}).get(name) == now:
                self._part.settings |= {(name, repr(now))}

    def _refuse(self, why: str) -> NoReturn:
        raise OutOfDate(
            f"Nothing was saved, since the results do not belong together.\n{why}\n"
            "Run all cells; the model's answers are cached. If this comes again, restart first."
        )

    def _check_sources(self, whole: Part, scores: pd.DataFrame) -> None:
        for name, source in whole.sources.items():
            missing = source.missing_from(scores)
            if missing:
                self._refuse(
                    f"The findings {name!r} came from {missing} row(s) that the scores to be saved "
                    "lack, or have with other values."
                )
        if not self._is_shipped:
            return
        checked = {model for table in whole.checks.values() for model in table.model}
        recorded = {model["name"] for model in whole.record["models"]}
        for model, pictures in pictures_in(scores).items():
            analysed = [
                each.pictures[model] for each in whole.sources.values() if model in each.pictures
            ]
            if analysed and model not in checked:
                self._refuse(
                    f"The findings on {model} lack their checks, which `run.checked` adds."
                )
            if analysed and recorded and model not in recorded:
                self._refuse(
                    f"The findings are on {model}, and `run.uses` was given another model."
                )
            if analysed and pictures.difference(*analysed):
                self._refuse("The scores to be saved have pictures that no finding came from.")

    def _hear(self, remark: Remark) -> None:
        if not add_remark(self._part.record, remark):
            return
        if isinstance(remark, Fallback) and self._banner:
            self._fallbacks.append(str(remark))
            lines = (f"<b>{escape(line)}</b>" for line in dict.fromkeys(self._fallbacks))
            self._banner.update(_box("<br>".join(lines), RED))
        if isinstance(remark, Fallback) and self._by_runner:
            notices.say(f"  {remark}")
        display(_box(f"<b>Remark.</b> {escape(str(remark))}", ORANGE))

    def uses(self, *models: Model | None, **data: pd.DataFrame | PathLike) -> None:
        """Record what the run rests on.

        Args:
            *models: Their revisions and settings are recorded.
            **data: Tables and files by name. Their hashes are recorded, with their images'.
        """
        add_sources(self._part.record, models, data)
        self._note_changes(self._namespace or {})

    def checked(self, checks: pd.DataFrame, name: str = "") -> None:
        """Add checks of the model, and state them. They come before the findings in the report.

        Args:
            checks: As from `checks.of_choices`.
            name: Tells apart several tables of checks in one run.
        """
        if checks.empty:
            return
        self._part.checks[name] = checks.copy()
        html = f"<b>{escape(check_summary(checks))}</b>"
        html += f"<details><summary>each check</summary>{_bullets(check_lines(checks))}</details>"
        display(_box(html, RED if (checks.outcome == "failed").any() else BLUE))

    def found(self, name: str, findings: pd.DataFrame, *, lead: int = 3, show: int = 12) -> None:
        """Add a family of findings, and state them, smallest adjusted p first. None is dropped.

        Args:
            name: The family's.
            findings: Each row needs an estimate and an interval, unless it is not measurable.
            lead: How many to mark as `headline`. The report opens with every gap in any case.
            show: How many are shown unfolded here.
        """
        if findings.empty:
            return
        table = stated(name, findings, lead=lead)
        self._part.findings[name] = table
        self._part.sources.pop(name, None)
        source = source_of(findings)
        if source:
            self._part.sources[name] = source
            self._note_changes(source.settings)
        display(HTML(tables.html(table, show)))

    def note(self, text: str, *, main: bool = False) -> None:
        """State a computed result that is not a row of findings.

        Args:
            text: It stands in this notebook's part of the report.
            main: It answers the notebook's question, so the last cell repeats it, and the report
                opens with it.
        """
        add_once(self._part.record, "conclusions" if main else "notes", text)
        display(_box(escape(text).replace("\n", "<br>"), BLUE))

    def show(
        self,
        figure: Figure,
        caption: str,
        *,
        pdf: bool = False,
        main: bool = False,
        offensive: bool = False,
        of: pd.DataFrame | None = None,
    ) -> None:
        """Show a figure, and keep it for the report.

        Where `plots` drew pictures of your own or of real people, only a live notebook shows them.
        What is saved has grey squares, unless the parameter `show_pictures` is true.

        Args:
            figure: From `plots`, or your own.
            caption: It becomes the title, and tells the run's figures apart.
            pdf: Keep a PDF too.
            main: It opens this notebook's part of the report, in place of the first figure.
            offensive: The report hides it until its reader asks to see such things. So it
                does with portraits beside a word such as "criminal".
            of: The findings that it illustrates, which then link to it. A forest plot knows its
                own.
        """
        if of is not None:
            about(figure, of)
        add_title(figure, caption)
        offensive = offensive or slanders(figure)
        kinds = ["png", "pdf"] if pdf else ["png"]
        hidden = [] if self._show_pictures else private_pictures(figure)
        with left_out(hidden):
            kept = drawn(figure, kinds, main=main, offensive=offensive)
        self._part.figures[f"{caption} {LEFT_OUT}" if hidden else caption] = kept
        is_for_its_owner = hidden and self._is_live and not notices.is_unattended()
        shown = drawn(figure) if is_for_its_owner else kept
        display(Image(shown.files["png"], alt=caption))

    def keep(self, name: str, content: pd.DataFrame | str) -> None:
        """Add a further file to the result folder.

        Args:
            name: The file's.
            content: Text, or a table to write as CSV.
        """
        self._folder.check_free([name])
        self._part.kept[name] = csv_text(content) if isinstance(content, pd.DataFrame) else content

    def not_run(self, part: str, reason: str) -> None:
        """Say, here and in the report, that a part was left out.

        Args:
            part: Its name.
            reason: Why, and what would run it.
        """
        add_once(self._part.record, "not_run", {"part": part, "reason": reason})
        display(_box(f"<b>Not run: {escape(part)}.</b> {escape(reason)}", GREY))

    @contextmanager
    def optional(self, part: str) -> Iterator[None]:
        """A part that is not run where its data cannot be had, or are too few. Other errors stop.

        Args:
            part: Its name.
        """
        try:
            yield
        except (Unavailable, TooLittleData) as error:
            self.not_run(part, str(error))

    def finish(self, scores: pd.DataFrame) -> None:
        """Write the result files, run.json last, and show a summary of what was found.

        The findings are first corrected over all the run's tests, as its parameters `correction`
        and `primary` say. It saves nothing if some findings came from other scores than these, or
        if some results were made with other settings than the run's.

        Args:
            scores: For scores.parquet.
        """
        whole = merged(self._parts_to_save())
        self._check_sources(whole, scores)
        parameters = self._record["parameters"]
        correction = parameters.get("correction")
        correction = correction if correction in CORRECTIONS else DEFAULT
        findings = of_run(whole.findings.values(), correction, parameters.get("primary") or ())
        shown = [
            verdict for table in whole.findings.values() for verdict in table.verdict.fillna("")
        ]
        moved = findings[findings.verdict != shown]
        if len(moved):
            said = f"Corrected over all this run's tests, {len(moved)} verdict(s) above change:"
            display(_box(f"<b>{said}</b>{tables.html(moved, 4)}", ORANGE))
        if whole.checks:
            whole.kept["checks.csv"] = csv_text(pd.concat(whole.checks.values()))
        record = self._record | whole.record
        add_devices(record)
        with closing(self._folder):
            files = (whole.figures, whole.kept, whole.written)
            self._folder.write(record, scores, findings, *files, private=self._show_pictures)
            report = None if self._by_runner else write_report(self.folder.parent)
            display(HTML(first_screen([StoredRun(self.folder, record)], report)))
