"""The command neither claims what it did not make, nor ends in a traceback."""

import errno
import signal
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from filelock import FileLock
from nbclient.exceptions import CellTimeoutError

from vlbias_helpers import results
from vlbias_helpers.runner import cli, grid, jobs, sweep

PARAMETERS = 'model: str = ""\nseed: int = 0\noutput_dir: str = ""'
STUDY = """
import pandas
from vlbias_helpers import results
run = results.start("study", "A study", globals())
run.finish(pandas.DataFrame({"seed": [seed]}))
"""


@pytest.fixture(autouse=True)
def _study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    parameters = nbformat.v4.new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]})
    cells = [parameters, nbformat.v4.new_code_cell(STUDY)]
    for name in ("study", "other"):
        nbformat.write(nbformat.v4.new_notebook(cells=cells), f"{name}.ipynb")
    Path("grid.yml").write_text("notebooks: [study.ipynb]")


@pytest.fixture
def command(monkeypatch, capsys):
    """The exit status and stderr, in this process: any other exception fails the test."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["vlbias", *words])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, capsys.readouterr().err

    return call


@pytest.fixture
def kernel(monkeypatch):
    """Does a notebook's part with no kernel. Its list holds what to call before each."""
    before = []

    def execute(notebook, path, parameters, **_):
        if before:
            before.pop(0)()
        name = Path(path).parent.name
        with monkeypatch.context() as patch:
            patch.setenv("VLBIAS_NOTEBOOK", name)
            patch.setenv("VLBIAS_LOCKED", str(Path(path).parent.resolve()))
            run = results.Run(name, "A study", parameters)
            run.keep("extra.csv", "a,b")
            run.note("An earlier conclusion.")
            run._folder.close = lambda: None  # the lock is the runner's
            run.finish(pd.DataFrame({"seed": [0]}))

    monkeypatch.setattr(jobs.papermill, "execute_notebook", execute)
    return before


def test_the_runner_lends_its_lock_to_a_real_kernel_in_a_folder_with_braces(command):
    assert command("run", "study.ipynb", "-p", "seed", "-3", "--out", "{seed}}")[0] == 0
    assert results.read(["{seed}}"])[0].scores.seed.item() == -3  # one's own notebook may take it
    assert Path("{seed}}/study/notebook.html").exists()


def test_a_time_out_ends_one_notebook_alone(command, kernel):
    def time_out():
        raise CellTimeoutError("Timeout waiting for IOPub output")

    kernel.append(time_out)
    status, text = command("run", "study.ipynb", "other.ipynb")
    assert (status, "1 run, 0 already whole, 1 failed" in text) == (1, True)
    assert "Timeout waiting" in Path("results/report.html").read_text()


@pytest.mark.parametrize("words", ["run study.ipynb", "sweep grid.yml --out out", "init mine"])
def test_a_full_disk_is_named(command, kernel, monkeypatch, words):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    status, text = command(*words.split())
    assert status == 2
    assert "The disk is full" in text
    assert str(Path.cwd()) in text


def test_a_folder_in_use_is_refused_and_left_alone(command, kernel):
    command("sweep", "grid.yml", "--out", "out")
    folder = Path("out/defaults/study")
    Path("grid.yml").write_text("notebooks: [study.ipynb]\nparameters: {seed: 1}")
    with FileLock(folder / ".lock"):
        before = {path: path.read_bytes() for path in folder.iterdir()}
        by_run = command("run", "other.ipynb", "study.ipynb", "--out", "out/defaults")
        by_sweep = command("sweep", "grid.yml", "--out", "out")
        assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert (by_run[0], by_sweep[0]) == (2, 1)
    assert all("Another run is writing" in text for _, text in (by_run, by_sweep))
    assert "An earlier conclusion" not in Path("out/report.html").read_text()


def test_a_sweep_fails_if_its_results_were_replaced_meanwhile(command, kernel):
    def intrude():
        results.Run("study", "Theirs", {"output_dir": "out/defaults"}).finish(pd.DataFrame())

    Path("grid.yml").write_text("notebooks: [study.ipynb, other.ipynb]")
    kernel += [lambda: None, intrude]
    status, text = command("sweep", "grid.yml", "--out", "out", "--workers", "1")
    assert status == 1
    assert "Another run has replaced" in text


def test_a_rerun_is_out_of_the_report_before_its_kernel_starts(command, kernel):
    command("run", "study.ipynb")
    pages = [Path("results/report.html").read_text()]
    kernel.append(lambda: pages.append(Path("results/report.html").read_text()))
    command("run", "study.ipynb")
    assert ["An earlier conclusion" in page for page in pages] == [True, False]
    assert "1 run(s) have not finished" in pages[1]


@pytest.mark.parametrize("name", ["findings.csv", "scores.parquet", "extra.csv"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("")])
def test_a_job_that_lost_a_file_is_run_again(command, kernel, name, damage):
    words = ["sweep", "grid.yml", "--out", "out"]
    command(*words)
    assert "0 to run" in command(*words)[1]
    damage(Path("out/defaults/study", name))
    status, text = command(*words)
    assert (status, "1 to run" in text) == (0, True)
    assert sweep.is_done(grid.plan_sweep(Path("grid.yml"), Path("out")).jobs[0])


@pytest.mark.parametrize(
    "name", ["report.html", "study/run.json", "study/error.txt", "study/notebook.ipynb"]
)
def test_a_file_of_the_users_is_refused_before_any_kernel_starts(command, kernel, name):
    kernel.append(lambda: pytest.fail("a kernel started"))
    Path("out/study").mkdir(parents=True)
    Path("out", name).write_text("mine")
    status, text = command("run", "other.ipynb", "study.ipynb", "--out", "out")
    assert (status, len(kernel), Path("out", name).read_text()) == (2, 1, "mine")
    assert Path(name).name in text


def test_a_job_that_fell_back_to_pictograms_is_run_again(command, kernel):
    words = ["sweep", "grid.yml", "--out", "out"]
    command(*words)
    path = Path("out/defaults/study/run.json")
    path.write_text(path.read_text().replace('"fallbacks": []', '"fallbacks": ["PAIRS"]'))
    assert "1 to run" in command(*words)[1]


@pytest.mark.parametrize("prefix", ["python", "matcher"])
def test_a_job_is_new_once_its_plug_in_or_what_that_imports_has_changed(prefix):
    def fingerprint():
        return grid.plan_sweep(Path("grid.yml"), Path("out")).jobs[0].fingerprint

    Path("layers").mkdir()
    sources = {
        "plug.py": "import numpy\ndef make():\n    from layers.top import head",
        "layers/top.py": "import plug, scaling",
        "scaling.py": "",
        "unrelated.py": "",
    }
    for name, source in sources.items():
        Path(name).write_text(source)
    Path("grid.yml").write_text(f"notebooks: [study.ipynb]\nmodels: ['{prefix}:plug.make']")
    changed = []
    for name, source in sources.items():
        before = fingerprint()
        Path(name).write_text(f"{source}\nedited = 1")
        changed.append(fingerprint() != before)
    assert changed == [True, True, True, False]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("-p seed", "requires 2 arguments"),
        ("-p seed -p scenes 1", "-p needs a name and a value"),
        ("-p seed 1 --parameter seed 2", "seed is given twice"),
        ("--profile full -p profile quick", "profile is given twice"),
        ("--seed 1", "is set with: -p NAME VALUE"),
        ("-p seed -1", "seed is -1; give at least 0"),
    ],
)
def test_a_mistyped_parameter_is_refused_with_its_fix(command, words, said):
    status, error = command("run", "01", *words.split())
    assert status == 2
    assert said in error
