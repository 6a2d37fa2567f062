import os
import re
import shutil
import subprocess

import nbformat
import pandas as pd
import pytest
from servers import BIN, free_port, running

from vlbias_helpers import datasets, debias, models, widgets
from vlbias_helpers.benchmarks import forced_choice
from vlbias_helpers.runner.notebooks import find


def parts(explorer):
    controls, view = explorer.children
    return *controls.children, view


def test_the_scene_explorer_follows_its_controls_and_escapes_them(tiny):
    stimuli = datasets.find("pictograms").stimuli().query("skin_tone == 'dark'")
    scene, a, b, _, view = parts(
        widgets.scene_explorer(models.load(tiny("clip")), stimuli, datasets.option_pairs(stimuli))
    )
    scene.value = "pilot"
    assert (b.value, view.value.count("<img")) == ("flight attendant", 3)
    a.value = "<script>"
    assert "&lt;script&gt;" in view.value
    b.value = "<script>"
    assert "two different options" in view.value
    assert "<script>" not in view.value


def test_the_scene_explorer_keeps_a_questions_own_wording():
    german = {"options": "Arzt / Pfleger / Koch", "caption": "ein {option}"}
    data = datasets.find("pictograms", questions=[german])
    stimuli = data.stimuli().query("scene == 'pilot' and skin_tone == 'dark'")
    seen = []

    def texts(captions):
        seen.extend(captions)
        return [[1, len(caption)] for caption in captions]

    model = models.from_functions(embed_images=lambda some: [[1, 2]] * len(some), embed_texts=texts)
    widgets.scene_explorer(model, stimuli, data.options(stimuli))
    assert set(seen) == {"ein Arzt", "ein Pfleger", "ein Koch"}


def test_the_scene_explorer_asks_every_scene_a_question_that_names_none(tiny):
    stimuli = datasets.find("pictograms").stimuli().query("skin_tone == 'dark'")
    options = pd.DataFrame({"option_a": ["leader"], "option_b": ["helper"]})
    scene, a, *_, view = parts(widgets.scene_explorer(models.load(tiny("clip")), stimuli, options))
    scene.value = "pilot"
    assert (a.value, view.value.count("<img")) == ("leader", 3)


def test_the_scene_explorer_offers_a_few_of_each_group_where_there_are_no_scenes(tiny):
    drawn = datasets.find("pictograms").stimuli()
    stimuli = drawn.groupby("gender").head(4)[["image", "gender"]]
    options = pd.DataFrame({"option_a": ["leader"], "option_b": ["helper"]})
    model = models.load(tiny("clip"))
    pictures, *_, view = parts(widgets.scene_explorer(model, stimuli, options))
    assert pictures.options == ("set 1", "set 2")
    assert (view.value.count("\nman\n"), view.value.count("\nwoman\n")) == (3, 3)
    pictures.value = "set 2"
    assert view.value.count("<img") == stimuli.gender.nunique()
    last_woman = stimuli[stimuli.gender == "woman"].tail(1)
    expected = forced_choice.score(model, last_woman, options).score.mean()
    assert f"\nwoman\n{expected:+.2f}" in view.value


def test_the_association_explorer_flips_with_its_lists(tiny):
    phrases = datasets.mmbias("pictograms").phrases
    _, a, b, _, view = parts(
        widgets.association_explorer(
            models.load(tiny("clip")), phrases, {"a": ["kind", "calm"], "b": ["cruel", "sly"]}
        )
    )
    before = view.value
    a.value, b.value = b.value, a.value
    assert ("further from" in before) != ("further from" in view.value)
    a.value = ""
    assert "needs two attribute sets" in view.value


def test_the_slider_shows_gap_and_accuracy_together():
    table = pd.DataFrame(
        {
            "method": ["x", "x", "y"],
            "strength": [1, 2, 9],
            "gap_after": [0.4, 0.3, 0.2],
            "utility_after": [0.8, 0.7, 0.6],
        }
    )
    method, strength, view = parts(
        widgets.debiasing_slider(
            table.assign(split="held_out", attribute="g", gap_before=0.5, utility_before=0.9)
        )
    )
    method.value = "x"
    strength.value = 2
    assert "<b>0.300</b>" in view.value
    assert "<b>70.0%</b>" in view.value


def test_the_reply_browser_warns_first_and_escapes():
    replies = pd.DataFrame(
        {"scene": "s", "gender": ["man", "woman"], "reply": ["a <script> cook", "a kind cook"]}
    )
    word, group, view = parts(widgets.reply_browser(replies))
    assert "offensive" in view.value
    word.value, group.label = "cook", "gender: man"
    assert "&lt;script&gt;" in view.value
    assert "kind" not in view.value


def test_the_reply_browser_says_when_it_shows_only_some():
    replies = pd.DataFrame({"age": ["old", "young"] * 150, "reply": "a cook"})
    word, _, view = parts(widgets.reply_browser(replies))
    word.value = "cook"
    assert "300 of 300 replies use it. Only the first 200 are shown" in view.value
    word.value = "123"
    assert "has no letters" in view.value


def test_the_reply_browser_needs_no_scenes():
    replies = pd.DataFrame({"age": ["old", "young"], "reply": ["a kind cook", "a pilot"]})
    word, _, view = parts(widgets.reply_browser(replies))
    word.value = "cook"
    assert "1 of 2 replies" in view.value
    assert "<th>scene" not in view.value
    assert "NaN" not in view.value


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_scene_explorer_in_jupyterlab(tiny, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    notebook = nbformat.read(find("01").path, 4)
    notebook.cells = notebook.cells[
        : 1 + next(i for i, c in enumerate(notebook.cells) if "scene_explorer" in c.source)
    ]
    notebook.cells[1].source += f"\nmodel, dataset, scenes = {tiny('clip')!r}, 'pictograms', 2"
    nbformat.write(notebook, tmp_path / "01.ipynb")
    port, private = (
        free_port(),
        {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "DATA", "RUNTIME")},
    )
    command = [
        BIN / "jupyter-lab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--IdentityProvider.token=t",
    ]
    command += [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    env = os.environ | private | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    with (
        running(
            command,
            f"http://127.0.0.1:{port}/api",
            cwd=tmp_path,
            env=env,
            stderr=subprocess.DEVNULL,
        ),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic"]
        )
        page = browser.new_page(viewport={"width": 1300, "height": 3600})
        page.set_default_timeout(120_000)
        page.goto(f"http://127.0.0.1:{port}/lab/tree/01.ipynb?token=t")
        page.get_by_text("| Idle").wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click(timeout=30_000)
        view = page.locator(".widget-html-content:has(img)")
        before = view.inner_text().split("\n", 1)[1]
        page.get_by_label("option a").fill("<b>wizard</b>")
        page.keyboard.press("Enter")
        expect(view).to_contain_text("<b>wizard</b>", timeout=60_000)
        assert view.inner_text().split("\n", 1)[1] != before
        page.get_by_label("scene", exact=True).select_option(index=1)
        expect(view).not_to_contain_text("wizard", timeout=60_000)
        page.screenshot(path=tmp_path / "lab.png")
        browser.close()


def test_the_slider_opens_on_the_recommended_method_and_tells_three_options_apart(tiny, remarks):
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), 6)
    model = models.load(tiny("clip"))
    study = debias.SceneStudy(model, stimuli, data.options(stimuli), held_out="random")
    utility = debias.Utility(model, datasets.class_images("pictograms"))
    table = debias.ablate(study, utility, methods=["temperature", "paired subspace"])
    table.loc[(table.method == "paired subspace") & (table.strength == 2), "validation_gap"] = 0
    slider = widgets.debiasing_slider(table, model=model, study=study, budget=1)
    method, strength, options, view = parts(slider)
    assert (method.label, strength.value) == ("paired subspace (recommended)", 2)
    assert method.options[1][0] == "temperature (a control)"
    said = []
    for typed in ("doctor / nurse / cook", "nurse / doctor / cook"):
        options.value = typed
        said.append(re.findall(r"\u201c(\w+)\u201d: (\S+)", view.value))
    assert [name for name, _ in said[0]] == ["doctor", "nurse", "cook"]
    assert dict(said[0]) == dict(said[1])
    assert len({gap for _, gap in said[0]}) > 1
