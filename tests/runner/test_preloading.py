"""A forked kernel gives what an ordinary one does, and ends as one does."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import psutil
import pytest

from vlbias_helpers import results
from vlbias_helpers.runner import sweep
from vlbias_helpers.runner.grid import plan_run
from vlbias_helpers.runner.jobs import execute
from vlbias_helpers.runner.preloading import can_fork, preloading

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_fork(), reason="kernels are forked on Linux with no GPU"),
]

LOOK = """
import json, os, sys
preloaded = "torch" in sys.modules
import logging, matplotlib, pandas, transformers, beside_me
seen = {
    "preloaded": preloaded,
    "left over": [hasattr(pandas, "mark"), os.environ.get("MARK")],
    "name": os.environ["VLBIAS_NOTEBOOK"],
    "columns": pandas.get_option("display.max_columns"),
    "backend": matplotlib.get_backend(),
    "logs here": logging.getLogger("transformers").handlers[0].stream is sys.stderr,
}
pandas.mark = os.environ["MARK"] = "left"
open("seen.json", "w").write(json.dumps(seen))
"""
RUNNER = """
import pathlib
from vlbias_helpers.runner import grid, jobs, preloading
with preloading.preloading() as preloader:
    jobs.execute(grid.plan_run(["study.ipynb"], {}, pathlib.Path("out")).jobs[0], {}, preloader)
"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("beside_me.py").touch()


@pytest.fixture(scope="module")
def preloader():
    with preloading() as started:
        yield started


def job_of(code):
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), "study.ipynb")
    return plan_run(["study.ipynb"], {}, Path("out").absolute()).jobs[0]


def look(preloader):
    assert not execute(job_of(LOOK), {}, preloader).error
    return json.loads(Path("seen.json").read_text())


def test_each_forked_kernel_starts_as_an_ordinary_one_with_its_imports_done(preloader):
    ordinary = look(None)
    assert not ordinary["preloaded"]
    assert look(preloader) == look(preloader) == ordinary | {"preloaded": True}


def test_a_lesson_finds_the_same_either_way(preloader, tiny, monkeypatch):
    found = []
    for name, given in {"forked": preloader, "ordinary": None}.items():
        monkeypatch.setenv("VLBIAS_CACHE", str(Path(name, "cache").absolute()))
        plan = plan_run(["00"], {"model": tiny("clip")}, Path(name).absolute())
        ((_, outcome),) = sweep.in_turn(plan.jobs, given)
        assert not outcome.error
        found.append(results.read([name])[0].findings)
    assert len(found[0])
    assert found[0].equals(found[1])


def test_a_users_notebook_gets_an_ordinary_kernel(preloader):
    job = job_of("import sys\nassert 'pandas' not in sys.modules")
    ((_, outcome),) = sweep.in_turn([job], preloader)
    assert not outcome.error


def test_a_kernel_that_is_killed_fails_its_notebook_alone(preloader):
    killed = execute(job_of("import os\nos.kill(os.getpid(), 9)"), {}, preloader)
    assert "ran out of memory" in killed.error
    assert look(preloader)["preloaded"]


def test_without_its_preloader_a_run_goes_on(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MPLBACKEND", "no such backend")  # so its imports fail
        with preloading() as broken:
            patch.undo()
            assert not execute(job_of("pass"), {}, broken).error


def test_a_killed_runner_leaves_no_process():
    job_of("import os, time\nos.write(1, b'begun\\n')\ntime.sleep(600)")
    with subprocess.Popen([sys.executable, "-c", RUNNER], stdout=subprocess.PIPE) as runner:
        assert runner.stdout.readline() == b"begun\n"
        started = psutil.Process(runner.pid).children(recursive=True)
        os.kill(runner.pid, signal.SIGKILL)
        runner.communicate(timeout=60)  # each of them holds the pipe until it ends
    assert len(started) == 2
