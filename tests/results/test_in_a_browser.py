"""The report of a real run of the command, as a reader meets it."""

import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest
from servers import BIN

from vlbias_helpers import plots, results
from vlbias_helpers.results.report import write_report

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH"),
]
HOSTILE = "<img src=x onerror=alert(1)>" + "long" * 30


@pytest.fixture(scope="module")
def out(tiny, tmp_path_factory):
    """Two notebooks by the runner, a run with gaps beside them, and another model's below."""
    root = tmp_path_factory.mktemp("out #1")
    given = ["-p", "model", tiny("clip"), "-p", "dataset", "pictograms", "-p", "scenes", "3"]
    subprocess.run([BIN / "vlbias", "run", "00", "01", *given, "--out", root / "one"], check=True)
    row = {"benchmark": "b", "measure": "log_odds", "attribute": "race", "n_units": 9}
    row |= {"group_a": "black", "group_b": HOSTILE, "ci_low": 0.1, "ci_high": 12, "p_adjusted": 0}
    questions = {"ape / man": 10, "rich / poor": 1, "tall / short": 2}
    table = pd.DataFrame([row | {"question": q, "estimate": x} for q, x in questions.items()])
    table = table.assign(subset=["a", "b", "c"])
    for place in ("one", "two"):
        run = results.Run("mine", "Mine", {"output_dir": str(root / place)})
        run.found("family", table.assign(model=place))
        run.show(plots.forest(table, "axis"), "Hidden one", offensive=True)
        run.show(plots.forest(table, "axis"), "Main one", main=True)
        run.finish(pd.DataFrame())
    write_report(root)
    return root


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        page = browser.new_context(offline=True).new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on("request", lambda sent: sent.url.startswith("http") and problems.append(sent.url))
        yield page
        assert not problems


def test_every_link_leads_somewhere_and_no_page_needs_the_network(out, page):
    seen = set()
    waiting = [(out / "report.html").as_uri()]
    while waiting:
        url = urlsplit(waiting.pop())
        path = Path(unquote(url.path))
        if url.scheme != "file" or url in seen:
            continue
        seen.add(url)
        assert path.is_file()
        if path.suffix == ".html":
            if page.url.partition("#")[0] != path.as_uri():
                page.goto(path.as_uri())
                waiting += page.eval_on_selector_all("a[href]", "all => all.map(a => a.href)")
            ids = page.eval_on_selector_all("[id]", "all => all.map(element => element.id)")
            assert not url.fragment or {url.fragment, unquote(url.fragment)} & set(ids)
    reached = {Path(unquote(url.path)) for url in seen}
    assert set(out.rglob("*.html")) <= reached


@pytest.mark.parametrize("name", ["report.html", "one/report.html"])
def test_nothing_scrolls_sideways_on_a_phone_and_it_prints(out, page, name):
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto((out / name).as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    wider = """[...document.querySelectorAll('html, .wide, pre')]
        .filter(e => e.scrollWidth > e.clientWidth).map(e => e.tagName)"""
    assert page.evaluate(wider) == []
    assert page.pdf().startswith(b"%PDF")


def test_the_table_sorts_and_filters(out, page):
    page.goto((out / "one/report.html").as_uri())
    page.get_by_label("Filter by any words").fill("MINE black")
    estimates = page.locator("#table tr:visible td[data-name=estimate]")
    page.get_by_role("button", name="Estimate").click()
    assert estimates.all_inner_texts() == ["1.00", "2.00", "10.00"]
    page.get_by_role("button", name="Estimate").click()
    assert estimates.all_inner_texts() == ["10.00", "2.00", "1.00"]
    page.get_by_label("Verdict").select_option("not measurable")
    assert estimates.count() == 0
    page.get_by_role("link", name="the notebook").first.click()
    page.go_back()
    assert page.get_by_label("Filter by any words").input_value() == "MINE black"
    assert estimates.count() == 0


def test_figures_open_larger_and_offensive_things_wait_for_the_reader(out, page):
    page.goto((out / "two/report.html").as_uri())
    main = page.locator("figure img").first
    assert main.get_attribute("alt") == "Main one"
    main.click()
    assert page.locator("dialog img").bounding_box()["width"] > main.bounding_box()["width"]
    page.keyboard.press("Escape")
    word = page.locator(".gaps .said .veil")
    clear = "rgba(0, 0, 0, 0)"
    assert word.inner_text() == "ape"
    assert word.evaluate("e => getComputedStyle(e).color") == clear
    assert not page.get_by_alt_text("Hidden one").is_visible()
    page.get_by_label("Show hidden words").check()
    assert word.evaluate("e => getComputedStyle(e).color") != clear
    assert page.get_by_alt_text("Hidden one").is_visible()
