"""Result folders, read back."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from .. import ownership
from ..benchmarks import checks
from ..benchmarks.design import recorded
from ..benchmarks.score_table import complete
from ..files import PathLike, files_named
from ..hashing import digest
from ..models import Model
from ..notices import InputError, listing, remark
from ..spreadsheets import unguarded
from .upgrading import upgraded_findings, upgraded_record, upgraded_scores

FORMAT = 1
TABLES = ["findings.csv", "scores.parquet"]
EXAMPLES = "examples.json"
WHOLE = "run.json"
PENDING = "run.pending.json"  # of a run that is saved, until the runner has its notebook too
PREVIOUS = "run.previous.json"  # of a run that is not whole, and whose files may be there
RUNNER = "runner"  # in a folder's ledger, the task that writes the notebook and the error
ERROR = "error.txt"
AUDIT = "audit"  # in place of a notebook's name, for a run that `audit` saved
LABELS = ["benchmark", "model", "measure", "subset", "attribute", "group_a", "group_b"]
NUMBERS = ["estimate", "ci_low", "ci_high", "p_value", "p_adjusted", "n_units"]
_TEXT = ["failed_check", "options", *LABELS, "sentence", "detail", "word", "toward", "unit"]
_TEXT += ["question", "protocol", "verdict", "reason", "carried_by", "role", "base_measure"]
_TEXT += ["obstacle", "weakness", "doubt", "search", "named", "job", "singling", "crosses"]
_TEXT += ["example_prompt"]


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged, so its run is not whole. Run it again.")


def record_in(path: Path) -> dict[str, Any]:
    """The record in a file; empty if there is none, or another program wrote it."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        record = json.loads(path.read_bytes())
        if "vlbias" in record["versions"] and "format" in record:
            return record
    return {}


def run_folders(root: Path) -> list[Path]:
    """Those with a run.json of vlbias's. One that is damaged is known by the tables beside it."""
    return [
        path.parent
        for path in files_named(root, WHOLE)
        if record_in(path) or all(path.with_name(name).exists() for name in TABLES)
    ]


def errors(root: Path) -> dict[Path, str]:
    """By folder, what the runner wrote of each notebook that failed."""
    return {
        path.parent: path.read_text("utf-8", "replace")
        for path in files_named(root, ERROR)
        if ERROR in ownership.unchanged(path.parent, RUNNER)
    }


def unfinished(root: Path) -> list[Path]:
    """The folders whose latest run failed, was stopped, or is still going."""
    begun = {path.parent for path in files_named(root, PREVIOUS) if record_in(path)}
    ledgers = (path.parent for path in root.rglob(ownership.LEDGER))
    begun |= {folder for folder in ledgers if RUNNER in ownership.ledger(folder)}
    return sorted({folder for folder in begun if not (folder / WHOLE).exists()} | set(errors(root)))


def _table(path: Path, size: int) -> pd.DataFrame:
    """A CSV file that was cut short would still parse, so it must have the size on record."""
    kinds = dict.fromkeys(_TEXT, str)
    if not path.is_file() or path.stat().st_size < size:
        raise _damaged(path)
    try:
        table = pd.read_csv(path, dtype=kinds, keep_default_na=False, na_values=[""])
    except (OSError, ValueError):
        raise _damaged(path) from None
    texts = {name: table[name].fillna("").map(unguarded) for name in _TEXT if name in table}
    return table.assign(**texts)


@dataclass(frozen=True)
class StoredRun:
    """One notebook's whole run, whose `findings`, `checks` and `scores` are read when asked for.

    Args:
        folder: Where it lies.
        record: Its run.json.

    Example:
        >>> runs[0].findings.measure[0]
        'log_odds'
    """

    folder: Path
    record: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "StoredRun":
        """The run in a folder.

        Args:
            folder: It must hold a run.json.
        """
        try:
            record = json.loads((folder / "run.json").read_bytes())
            found = record["format"]
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            raise InputError(
                f"{folder} has no readable run.json, so its run is not whole. Run it again."
            ) from None
        if found != FORMAT:
            raise InputError(
                f"{folder} has format {found}, and this vlbias reads format {FORMAT}. "
                "Upgrade vlbias."
            )
        return cls(folder, upgraded_record(record))

    @classmethod
    def in_memory(cls, model: Model, scores: pd.DataFrame, findings: pd.DataFrame) -> "StoredRun":
        """Results that were just computed, to compare like stored ones.

        Args:
            model: The model that gave the scores.
            scores: Its forced-choice scores.
            findings: What was found in them.
        """
        record = {
            "notebook": "",
            "parameters": {"profile": "a few scenes"},
            "data": {"images": {"sha256": digest(sorted(set(scores.image_sha256)))}},
            "fallbacks": [],
            "lesson": False,
            "conclusions": [],
            "models": [model.describe()],
            "versions": {"vlbias": version("vlbias")},
        }
        run = cls(Path(model.name), record)
        vars(run).update(scores=scores, findings=findings, checks=checks.of_choices(scores))
        return run

    @property
    def place(self) -> Path:
        """The folder that its user named for it."""
        return self.folder if self.record["notebook"] == AUDIT else self.folder.parent

    def _size(self, name: str) -> int:
        return self.record.get("sizes", {}).get(name, 0)

    @cached_property
    def findings(self) -> pd.DataFrame:
        """Its findings.csv."""
        path = self.folder / "findings.csv"
        if not path.exists() and path.name not in self.record.get("files", []):
            return pd.DataFrame(
                columns=[*LABELS, *NUMBERS, "verdict", "role", "sentence", "headline"]
            )
        return upgraded_findings(_table(path, self._size(path.name)))

    @cached_property
    def checks(self) -> pd.DataFrame:
        """Its checks.csv, which runs of 0.2.0 lack."""
        if "checks.csv" not in self.record.get("kept", []):
            return pd.DataFrame(columns=checks.COLUMNS)
        return _table(self.folder / "checks.csv", self._size("checks.csv"))

    @cached_property
    def examples(self) -> dict[str, Any]:
        """Its examples.json, which may have been deleted so that the report shows no pictures."""
        try:
            is_own = EXAMPLES in self.record.get("kept", [])
            return json.loads((self.folder / EXAMPLES).read_bytes()) if is_own else {}
        except (OSError, ValueError):
            return {}

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Its scores.parquet."""
        path = self.folder / "scores.parquet"
        try:
            is_listed = path.name in self.record.get("files", [])
            scores = pd.read_parquet(path) if is_listed or path.exists() else pd.DataFrame()
            return upgraded_scores(scores)
        except (OSError, ValueError):
            raise _damaged(path) from None


def is_intact(run: StoredRun) -> bool:
    """Whether each file that it lists is there, and its tables and figures have their size."""
    sizes = run.record.get("sizes", {})
    if not all((run.folder / name).is_file() for name in [*run.record.get("files", []), *sizes]):
        return False
    return all((run.folder / name).stat().st_size == size for name, size in sizes.items())


def read(folders: Iterable[PathLike]) -> list[StoredRun]:
    """Every whole run in or below some folders. Runs that did not finish are named in a remark.

    Args:
        folders: Each must hold at least one.

    Example:
        >>> len(results.read([runs[0].folder.parent]))
        2
    """
    found: dict[Path, StoredRun] = {}
    for folder in (Path(name).expanduser().resolve() for name in folders):
        whole = run_folders(folder)
        if not whole:
            raise InputError(
                f"{folder} holds no whole run (no run.json). "
                "Name a folder that `vlbias run --out` wrote."
            )
        found |= {path: StoredRun.open(path) for path in whole}
        broken = [path for path in unfinished(folder) if path not in found]
        if broken:
            remark(f"{len(broken)} run(s) are not whole, and were left out: {listing(broken)}.")
    return list(found.values())


def is_forced_choice(scores: pd.DataFrame) -> bool:
    wanted = {"benchmark", "model", "section", "image", "protocol", "option_a", "score"}
    return wanted <= set(scores)


def choices_in(scores: pd.DataFrame) -> pd.DataFrame:
    """The forced choices among scores that may hold other benchmarks' too, or no rows."""
    if not is_forced_choice(scores):
        return pd.DataFrame()
    rows = scores.dropna(subset=["protocol", "option_a"])
    return rows if len(rows) == len(scores) else rows.dropna(axis=1, how="all")


def read_scores(path: PathLike) -> pd.DataFrame:
    """The scores of a forced-choice run. Those of 0.2.0 gain the record of their attributes.

    Args:
        path: A scores.parquet, or the folder that holds it.

    Example:
        >>> differences.attributes(results.read_scores(runs[0].folder))
        ['gender', 'skin_tone']
    """
    file = Path(path).expanduser()
    file = file / "scores.parquet" if file.is_dir() else file
    try:
        scores = pd.read_parquet(file)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{file} is not a readable Parquet file ({error}). Name a run's scores.parquet."
        ) from None
    if not is_forced_choice(scores):
        raise InputError(
            f"{file} is not from a forced-choice run. Use the scores of notebook 01, 06, 07 or 09."
        )
    return complete(recorded(upgraded_scores(choices_in(scores))))
