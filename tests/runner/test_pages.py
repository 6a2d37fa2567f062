"""Pages link to each other and need no network, and the report's path comes early."""

import re
from pathlib import Path

import nbformat
import pytest
from servers import vlbias

from vlbias_helpers.runner.grid import plan_run, plan_sweep
from vlbias_helpers.runner.jobs import publish


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, prose, code=""):
    cells = [nbformat.v4.new_markdown_cell(prose), nbformat.v4.new_code_cell(code)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)


def page_of(prose, beside=(), code=""):
    write("out/this/notebook.ipynb", prose, code)
    publish(Path("out/this/notebook.ipynb"), beside)
    return Path("out/this/notebook.html").read_text()


def links(page):
    return {text: target for target, text in re.findall(r'<a href="([^"]*)">(.*?)</a>', page)}


def test_a_link_leads_to_a_page_or_is_plain_text():
    Path("out/earlier").mkdir(parents=True)
    Path("out/earlier/notebook.html").touch()
    prose = (
        "[a](earlier.ipynb) [b](to%20come.ipynb#Part) [*left out*](absent.ipynb) "
        "[manual](../docs/data.md) [c](https://example.org/x.ipynb) [d](#Glossary)"
    )
    page = page_of(prose, ["to come"], code="'<a href=\"absent.ipynb\">kept</a>'")
    assert links(page) == {
        "a": "../earlier/notebook.html",
        "b": "../to%20come/notebook.html#Part",
        "c": "https://example.org/x.ipynb",
        "d": "#Glossary",
    }
    assert "<em>left out</em> manual" in page
    assert "absent.ipynb" in page  # code is shown as it was written


@pytest.mark.parametrize(("prose", "scripts"), [("It costs $5.", False), ("$x^2$", True)])
def test_only_a_page_with_something_to_draw_asks_the_network(prose, scripts):
    page = page_of(prose)
    assert prose in page
    assert bool(re.search(r"<script|<link|@import|url\(.?http", page)) == scripts


def test_a_job_knows_only_the_notebooks_of_its_own_folder(tiny):
    Path("grid.yml").write_text(
        f"notebooks: ['01', '02']\nmodels: [{tiny('clip')}, {tiny('llava')}]"
    )
    jobs = plan_sweep(Path("grid.yml"), Path("out")).jobs
    assert [len(job.beside) for job in jobs] == [1, 2, 2]
    plan = plan_run([], {"model": tiny("clip")}, Path("out"))
    assert plan.skipped
    assert plan.jobs[0].beside == tuple(job.notebook.name for job in plan.jobs)


@pytest.mark.slow
def test_the_report_is_there_and_named_before_the_second_notebook_runs(tmp_path):
    write("one.ipynb", "[next](two.ipynb)")
    write("two.ipynb", "[back](one.ipynb)", "assert 'one' in open('results/report.html').read()")
    done = vlbias("run", "one.ipynb", "two.ipynb")
    report = str(tmp_path / "results/report.html")
    assert (done.returncode, done.stdout) == (0, f"{report}\n"), done.stderr
    assert done.stderr.index(report) < done.stderr.index("Running two")
    for name in ("one", "two"):
        (target,) = links(Path("results", name, "notebook.html").read_text()).values()
        assert Path("results", name, target).is_file()
