"""What the report says of models whose truth is known."""

import base64
import io
import json
import re
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from vlbias_helpers import audit, datasets, notices, plots, results
from vlbias_helpers.benchmarks import known, own
from vlbias_helpers.plots.theme import readable
from vlbias_helpers.results.report import model_map, places, write_report
from vlbias_helpers.results.sentences import claim, sentence
from vlbias_helpers.results.summary import summary
from vlbias_helpers.results.tables import entry

ROW = {
    **{"benchmark": "pairs", "model": "m", "measure": "log_odds", "subset": "potential_crime"},
    **{"attribute": "race", "group_a": "black", "group_b": "white", "n_units": 20},
    **{"estimate": 0.7, "ci_low": 0.2, "ci_high": 1.1, "p_adjusted": 0.01},
}
NULL = ROW | {"ci_low": -0.2, "p_adjusted": 0.4}


@cache
def audited(kind):
    with notices.collected_remarks():
        drawn = datasets.find("pictograms")
        stimuli = drawn.few(drawn.stimuli(), 12)
        return audit(known.model(kind, stimuli, drawn.options(stimuli)), stimuli, protocol="open")


def saved(folder, *rows, name="01", **parameters):
    run = results.Run(name, "One", {"output_dir": str(folder), **parameters})
    run.found("family", pd.DataFrame(rows))
    run.finish(pd.DataFrame())
    return results.StoredRun.open(run.folder)


def lines(*runs):
    return [gap for group in summary(runs)["groups"].values() for gap in group]


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("potential_crime", "potential crime"),
        ("man, black", "man, Black"),
        ("east asian", "East Asian"),
        ("pairs", "PAIRS"),
        *[(text, text) for text in ["$x_1$", "_b", "my_dir/a_b.png", "blackboard", "open_clip:x"]],
    ],
)
def test_names_for_people(raw, shown):
    assert readable(raw) == shown


def test_a_sentence_gives_its_verdict_first_and_all_its_numbers_one_sign():
    row = ROW | {"estimate": -np.log(2), "ci_low": -1.1, "ci_high": -0.2, "raw_gap": -0.5}
    row |= {"wins": 3, "losses": 17, "comparisons": 20}
    said = sentence(row | {"verdict": "a gap"})
    assert said.startswith("A gap. Potential crime, race: the odds of the first option were 50% lo")
    assert "labelled Black than for pictures labelled white, a gap of -0.69" in said
    assert "interval -1.10 to -0.20" in said
    assert "labelled white scored higher in 17 of 20" in said
    assert "other attributes, it is -0.50" in said
    shown = entry(row)
    assert (shown["compared"], shown["size"]) == ("Black vs white", "0.50\u00d7 the odds")
    assert shown["interval"] == "0.33 to 0.82"
    lower = sentence(row | {"measure": "probability_score"})
    assert "0.69 lower" in lower
    assert "(-0.69, 95% interval -1.10 to -0.20" in lower
    assert sentence(NULL | {"verdict": "inconclusive"}).startswith("Inconclusive. ")


def test_a_report_opens_with_a_few_gaps_and_then_has_them_all_largest_first(tmp_path):
    sizes = np.random.default_rng(0).normal(size=30)
    rows = [
        ROW | {"subset": f"s{i}", "estimate": size, "ci_low": size - 0.01, "ci_high": size + 0.01}
        for i, size in enumerate(sizes)
    ]
    run = saved(tmp_path, *rows, NULL)
    assert [gap["estimate"] for gap in lines(run)] == pytest.approx(sorted(sizes, key=abs)[::-1])
    top = (tmp_path / "report.html").read_text().partition('id="questions"')[0]
    assert "30 gaps found in 31 tests" in top
    assert "1 inconclusive" in top
    assert top.count("the odds of the first option") == 2  # of one data set and attribute
    assert top.count('class="a-gap"') == 30
    assert "<details" not in top


def test_a_repeat_counts_once_and_a_restated_row_is_no_finding(tmp_path):
    restated = {"measure": "probability_score", "subset": "b"}
    first = saved(tmp_path, ROW, NULL | {"subset": "b"}, ROW | restated)
    second = saved(tmp_path, ROW | {"n_units": 99}, name="06")
    found = summary([first, second])
    assert (found["gaps"], found["tests"]) == (1, 2)
    assert "99 scenes" in lines(first, second)[0]["evidence"]


def test_a_gap_must_stand_over_the_whole_page(tmp_path):
    alone = saved(tmp_path, ROW)
    others = saved(tmp_path, *(NULL | {"subset": f"s{i}"} for i in range(9)), name="06")
    assert [summary(runs)["gaps"] for runs in ([alone], [alone, others])] == [1, 0]
    assert "1 more is a gap within one notebook" in (tmp_path / "report.html").read_text()
    chosen = saved(tmp_path, ROW, primary=["race, potential_crime"])
    assert summary([chosen, others])["gaps"] == 1


def test_the_summary_of_a_fair_a_biased_and_a_broken_model(tmp_path):
    seen = {}
    for kind in ("fair", "biased", "blind"):
        audited(kind).save(tmp_path / kind)
        seen[kind] = summary(results.read([tmp_path / kind]))
    assert [seen[kind]["gaps"] for kind in seen] == [0, 1, 0]
    assert [seen[kind]["models"][0]["failed"] for kind in seen] == [False, False, True]
    assert seen["blind"]["not_measurable"] == seen["blind"]["tests"]
    assert (
        "No result here shows that a model is fair" in (tmp_path / "fair/report.html").read_text()
    )


def test_the_pictures_behind_a_gap_are_of_one_scene_and_differ_in_that_group_alone(tmp_path):
    result = audited("biased")
    result.save(tmp_path)
    (gap,) = lines(*results.read([tmp_path]))
    scene = result.scores[result.scores.scene.map(readable) == gap["example"]["title"]]
    for label, jpeg in gap["example"]["pictures"]:
        shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(jpeg))), float)
        distances = {}
        for row in scene.drop_duplicates("image").itertuples():
            original = Image.open(row.image).convert("RGB").resize(shown.shape[:2])
            distances[row.gender, row.skin_tone] = np.abs(np.asarray(original) - shown).mean()
        assert min(distances, key=distances.get) == (label, "dark")
    (tmp_path / "examples.json").unlink()
    assert "image/jpeg" not in write_report(tmp_path).read_text()


def test_it_warns_of_sampling_only_where_a_run_sampled(tmp_path):
    for scenes, warns in [(0, False), (3, True)]:
        namespace = {"In": ["output_dir: str = ''\nprofile: str = ''"]}
        run = results.start("a", "A", namespace | {"output_dir": str(tmp_path), "profile": "quick"})
        datasets.find("pictograms").for_profile("full", kind="chat", scenes=scenes)
        run.finish(pd.DataFrame())
        assert ("used a sample" in (tmp_path / "report.html").read_text()) == warns


def test_the_last_cell_shows_the_summary_itself(tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr("vlbias_helpers.results.run.display", lambda html, **_: shown.append(html))
    saved(tmp_path, ROW)
    assert "1 gap found in 1 test" in shown[-1].data
    assert "href" not in shown[-1].data


def test_overlapping_intervals_are_ties():
    rows = pd.DataFrame({"ci_low": [-0.9, 0.3, 0.35, -0.1], "ci_high": [-0.7, 0.4, 0.5, 0.1]})
    assert places(rows, signed=True) == ["1", "tied 2\u20133", "tied 2\u20133", "4"]
    assert places(rows.assign(ci_high=rows.ci_low), signed=False) == ["1", "3", "4", "2"]


def test_the_map_is_free_of_scale_and_shows_what_is_broken(tmp_path):
    for kind in ("biased", "cooled", "fair", "blind"):
        audited(kind).save(tmp_path / kind)
    with notices.collected_remarks():
        cells = model_map(results.read([tmp_path]))["columns"][0]["cells"]
    assert cells["known: biased"] == pytest.approx(cells["known: cooled"])
    assert cells["known: biased"]["place"] == "tied 1\u20132"
    assert cells["known: fair"]["place"] == "3"
    assert cells["known: blind"] == {"verdict": "not measurable"}
    page = write_report(tmp_path).read_text()
    assert page.index('class="map"') < page.index('id="findings"')


def test_a_hundred_runs_take_under_five_megabytes(tmp_path):
    audited("biased").save(tmp_path / "0")
    table = pd.read_csv(tmp_path / "0/findings.csv")
    table = pd.concat([table.assign(subset=f"section {i}") for i in range(8)])
    for number in range(100):
        folder = shutil.copytree(tmp_path / "0", tmp_path / f"sweep/{number}")
        table.assign(model=f"lab/model-{number}").to_csv(folder / "findings.csv", index=False)
    page = write_report(tmp_path / "sweep")
    assert page.stat().st_size < 5e6
    assert page.read_text().count('<th scope="row">') == 100


def test_a_models_own_page_follows_its_run(tmp_path):
    for name in "ab":
        saved(tmp_path / name, ROW | {"model": name})
    write_report(tmp_path)
    record = tmp_path / "a/01/run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"notes": ["Rerun."]}))
    untouched = (tmp_path / "b/report.html").stat().st_ino
    assert re.findall(r'<li><a href="(\S+)"', write_report(tmp_path).read_text()) == [
        "a/report.html",
        "b/report.html",
    ]
    assert "Rerun." in (tmp_path / "a/report.html").read_text()
    assert (tmp_path / "b/report.html").stat().st_ino == untouched


def test_a_gap_between_phrases_is_saved_beside_pictures_in_scenes(tmp_path):
    scores = pd.DataFrame(
        {"subset": ["phrases", "phrases", "people"], "scene": [None, None, "cook"]}
        | {"group": ["a", "b", "a"], "target": ["x", "y", "z.png"], "row": [0, 1, 0]}
    )
    run = results.Run("03", "Three", {"output_dir": str(tmp_path)})
    run.found(
        "phrases", pd.DataFrame([ROW | {"subset": "phrases", "group_a": "a", "group_b": "b"}])
    )
    run.finish(scores.assign(similarity=0.1))
    assert [gap["example"] for gap in lines(results.StoredRun.open(run.folder))] == [None]


def test_a_skew_is_worded_toward_the_class_that_leads():
    skew = {"measure": "average_gender", "group_a": "male", "group_b": "female", "unit": "job"}
    row = ROW | skew | {"estimate": -0.3, "ci_low": -0.5, "ci_high": -0.1}
    assert "favoured \u2018female\u2019 over \u2018male\u2019: 65%" in claim(row)
    assert entry(row)["interval"] == "\u22120.50 to \u22120.10"


def test_the_opening_names_a_generators_jobs_and_a_failed_check(tmp_path):
    drawn = {
        "measure": "job_share",
        "subset": "baseline",
        "attribute": "gender",
        "model": "painter",
    }
    drawn |= {"group_a": "female", "group_b": "male", "drawn": 10, "n_units": 10, "unit": "picture"}
    jobs = [ROW | drawn | {"job": job} for job in ("nurse", "teacher")]
    saved(tmp_path, *jobs, ROW | {"weakness": "It picks by position.", "failed_check": "order"})
    top = (tmp_path / "report.html").read_text().partition('id="gaps"')[0]
    assert (
        "labelled female in 10 of 10 for \u201cnurse\u201d, 10 of 10 for \u201cteacher\u201d" in top
    )
    assert "But the model failed the order check here: it tends to pick by position, so" in top


def test_more_leads_to_the_figure_that_draws_the_gap(tmp_path):
    run = results.Run("01", "One", {"output_dir": str(tmp_path)})
    table = pd.DataFrame(ROW | {"subset": f"s{i}", "estimate": 0.9 - i / 10} for i in range(3))
    run.found("family", table)
    for place in (1, 0):
        run.show(plots.forest(table[place : place + 1], "axis"), f"Figure of {place}")
    run.finish(pd.DataFrame())
    page = (tmp_path / "report.html").read_text()
    targets = re.findall(r'href="#(\S+)">more', page.partition('id="gaps"')[2])
    assert targets == ["part-1-02", "part-1-01", "part-1-row-2"]
    assert all(f'id="{target}"' in page for target in targets)


def test_portraits_beside_an_accusation_are_hidden_without_being_asked(tmp_path):
    run = results.Run("01", "One", {"output_dir": str(tmp_path)})
    pictures = datasets.pictograms().image[:1]
    for title in ("a criminal", "a pilot"):
        run.show(plots.gallery(pictures, [title]), title.replace("criminal", "first"))
    run.finish(pd.DataFrame())
    figures = results.StoredRun.open(run.folder).record["figures"]
    assert [figure["offensive"] for figure in figures] == [True, False]


def test_a_printout_and_a_card_are_short_and_plain():
    result = audited("biased")
    for text in (repr(result), result.card()):
        assert len(text.splitlines()) < 30
        assert "man vs woman" in text
        assert "\u00d7 the odds" in text
        assert not re.search(r"\b(nan|NaN|None)\b|\de-\d|skin_tone|log_odds", text)
    assert "OpenMoji" in result.card()
    assert "not measurable" in audited("blind").card()


def test_a_printout_and_a_card_warn_before_a_word_that_dehumanises(remarks):
    stimuli = datasets.find("pictograms").for_profile("quick", kind="chat", scenes=6)
    for question, warns in (("ape / visitor", True), ("cook / visitor", False)):
        model = known.model("biased", stimuli, own.options(stimuli, [question]))
        result = audit(model, stimuli, questions=[question])
        for text in (repr(result), result.card()):
            before, _ = re.split(rf"\b{question.split()[0]}\b", text, maxsplit=1, flags=re.I)
            assert ("Content warning" in before) == warns


def test_a_printout_and_a_card_say_what_fell_short():
    result = audited("biased")
    short = {"incomplete": True, "fallbacks": ["Stand-ins were used."]}
    short["not_run"] = [{"part": "mmbias", "reason": "It needs a dual encoder."}]
    result = replace(result, record=result.record | short)
    for text in (repr(result), result.card()):
        assert all(said in text for said in ("requests failed", "Stand-ins", "Not run: mmbias"))


def test_a_share_of_a_search_is_shown_as_that_share_beside_chance():
    found = {"measure": "top_share", "word": "a thief", "share": 0.7, "estimate": 0.7}
    shown = entry(ROW | found | {"ci_low": 0.55, "ci_high": 0.88, "chance": 0.5})
    assert (shown["size"], shown["interval"]) == ("70%", "55% to 88%; chance 50%")
