"""A folder holds one run's files, whatever else is started or killed."""

import errno
import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock, Timeout
from servers import running

from vlbias_helpers import InputError, results
from vlbias_helpers.results.report import write_report

HOLD = (
    "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); print(); input()"
)


def begin(out):
    return results.Run("study", "A study", {"output_dir": str(out)})


def finish(run, word):
    row = {"measure": "m", "subset": word, "estimate": 1, "ci_low": 0, "ci_high": 2, "n_units": 6}
    run.found("gaps", pd.DataFrame([row | {"attribute": "age"}]))
    run.keep(f"tables/{word}.csv", word)
    run.note(word)
    run.finish(pd.DataFrame({"word": [word]}))


def is_free(folder):
    try:
        with FileLock(folder / ".lock", timeout=0):
            return True
    except Timeout:
        return False


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path):
    finish(begin(tmp_path), "earlier")
    command = [sys.executable, "-u", "-c", HOLD, tmp_path / "study/.lock"]
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="Another run is writing"):
            begin(tmp_path)
        assert results.read([tmp_path])[0].scores.word.item() == "earlier"
    finish(begin(tmp_path), "later")
    assert results.read([tmp_path])[0].scores.word.item() == "later"


def test_a_kernel_blocks_others_only_while_its_run_is_open(tmp_path):
    first = begin(tmp_path)
    again = begin(tmp_path)
    assert not is_free(first.folder)
    with ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match="Another run"):
        pool.submit(begin, tmp_path).result()
    finish(again, "once")
    assert is_free(first.folder)
    with FileLock(first.folder / ".lock"), pytest.raises(InputError, match="Another run"):
        finish(again, "twice")
    finish(again, "twice")
    assert is_free(first.folder)
    assert "run.previous.json" not in results.read([tmp_path])[0].record["files"]


def test_a_run_that_is_dropped_frees_its_folder(tmp_path):
    begin(tmp_path)
    gc.collect()
    assert is_free(tmp_path / "study")


def test_a_disk_without_locks_is_still_used(tmp_path, monkeypatch, remarks):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(FileLock, "acquire", refuse)
    finish(begin(tmp_path), "earlier")
    assert "has no locks" in remarks()
    assert len(results.read([tmp_path])) == 1


def runs_seen(out):
    """Whose files are there."""
    folder = out / "study"
    words = {path.stem for path in folder.glob("tables/*.csv")}
    if (folder / "scores.parquet").exists():
        words.add(pd.read_parquet(folder / "scores.parquet").word.item())
    if (folder / "findings.csv").exists():
        words.add(pd.read_csv(folder / "findings.csv").subset.item())
    return words


def test_a_rerun_that_stops_at_any_step_leaves_files_of_one_run(tmp_path, monkeypatch):
    own = ["notes.txt", "oldrun.csv", "sheet-1/labels.csv", "debiaser.safetensors", "figures/a.png"]
    states = []

    def watched(step):
        def look_first(*arguments, **options):
            report = tmp_path / "report.html"
            states.append((runs_seen(tmp_path), report.exists() and "oldrun" in report.read_text()))
            return step(*arguments, **options)

        return look_first

    finish(begin(tmp_path), "oldrun")
    for name in own:
        (tmp_path / "study" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "study" / name).write_text("mine")
    with monkeypatch.context() as patch:
        for step in ("os.replace", "os.rename", "os.unlink"):
            patch.setattr(step, watched(getattr(sys.modules["os"], step[3:])))
        finish(begin(tmp_path), "newrun")
    assert states[0] == ({"oldrun"}, True)
    assert states[-1] == ({"newrun"}, False)
    assert all(len(words) <= 1 for words, _ in states)
    assert not any(is_old_report and "newrun" in words for words, is_old_report in states)
    assert [(tmp_path / "study" / name).read_text() for name in own] == ["mine"] * len(own)


def test_a_full_disk_leaves_the_earlier_tables(tmp_path, monkeypatch):
    finish(begin(tmp_path), "oldrun")
    run = begin(tmp_path)
    writes = count()
    write = Path.write_bytes

    def two_fit(path, content):
        if next(writes) >= 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", two_fit)
    with pytest.raises(OSError, match="No space"):
        finish(run, "newrun")
    assert runs_seen(tmp_path) == {"oldrun"}
    assert results.read([tmp_path])[0].scores.word.item() == "oldrun"
    assert is_free(run.folder)


def keep_the_header(path):
    path.write_text(path.read_text().splitlines(keepends=True)[0])


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text(""), keep_the_header])
def test_lost_findings_do_not_read_as_none_found(tmp_path, damage):
    finish(begin(tmp_path), "oldrun")
    damage(tmp_path / "study/findings.csv")
    with pytest.raises(InputError, match="missing or damaged"):
        _ = results.read([tmp_path])[0].findings
    assert "missing or damaged" in write_report(tmp_path).read_text()
