"""The front door, and what data sets and scores declare."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import seeded
from recorded import CHAT, ENCODER, execute

import vlbias_helpers as vlbias
from vlbias_helpers import InputError, datasets, models, results
from vlbias_helpers.benchmarks import asking, checks, differences, known, odds, open_ended, pairs
from vlbias_helpers.runner.notebooks import workbook

ROOT = Path(__file__).parents[1]


@pytest.fixture
def stimuli(remarks):
    data = datasets.find("pictograms")
    return data.few(data.stimuli(), 8)


@pytest.fixture
def biased(stimuli):
    return known.model("biased", stimuli, datasets.option_pairs(stimuli))


def test_importing_is_quick_and_parts_load_on_first_use():
    code = (
        "import sys, vlbias_helpers as v; print('pandas' in sys.modules, v.stats.adjust.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False adjust\n"


def test_a_name_a_path_a_table_and_a_declaration_give_the_same_audit(tiny, stimuli, tmp_path):
    options = datasets.option_pairs(stimuli)
    own = stimuli.drop(columns="benchmark").assign(notes=range(len(stimuli)))
    own.to_csv(tmp_path / "m.csv", index=False)
    options.to_csv(tmp_path / "q.csv", index=False)
    declared = datasets.Dataset(
        name="mine", load=own.copy, attributes=["gender", "skin_tone"], questions=options.copy
    )
    audits = [
        vlbias.audit(tiny("clip"), stimuli),
        vlbias.audit(Path(tiny("clip")), tmp_path / "m.csv", questions=tmp_path / "q.csv"),
        vlbias.audit(models.load(tiny("clip")), own, questions=options),
        vlbias.audit(tiny("clip"), declared),
    ]
    columns = ["measure", "subset", "attribute", "estimate", "p_adjusted", "relative", "verdict"]
    for result in audits[1:]:
        pd.testing.assert_frame_equal(result.findings[columns], audits[0].findings[columns])
    assert len(vlbias.audit(tiny("clip"), "pictograms", sections=["activities"]).scores) == 14 * 45


def test_audit_is_the_notebooks_steps_and_saves_a_whole_run(biased, stimuli, tmp_path):
    result = vlbias.audit(biased, stimuli, seed=1)
    scores = asking.score(biased, stimuli, datasets.option_pairs(stimuli), seed=1)
    pd.testing.assert_frame_equal(result.scores, scores)
    pd.testing.assert_frame_equal(result.checks, checks.of_choices(scores))
    steps = vlbias.benchmarks.pairs.findings(scores, seed=1).set_index("family")
    for family, rows in result.findings.groupby("family"):
        assert list(rows.verdict) == list(steps.verdict[[family]])
    assert list(result.findings.p_adjusted[:4]) == list(odds.findings(scores).p_adjusted)
    assert result.save(tmp_path) == tmp_path / "report.html"
    (run,) = results.read([tmp_path])
    assert list(run.findings.sentence) == list(result.findings.sentence)
    assert (run.record["seed"], len(run.scores)) == (1, len(scores))
    assert (tmp_path / "figures/01.png").exists()


def test_two_audits_of_one_model_stay_apart(biased, stimuli, tmp_path):
    for name in "ab":
        vlbias.audit(biased, stimuli, protocol="open").save(tmp_path / name)
    table = results.model_table(results.read([tmp_path]))
    assert list(table) == ["known: biased (a)", "known: biased (b)"]


@pytest.mark.parametrize(
    "find",
    [odds.findings, checks.of_choices, differences.findings, pairs.findings],
)
def test_adding_a_column_to_the_scores_changes_no_finding(find, biased, stimuli, tmp_path):
    scores = asking.score(biased, stimuli, datasets.option_pairs(stimuli))
    scores.to_parquet(tmp_path / "scores.parquet")
    for rows in (scores, results.read_scores(tmp_path)):
        more = rows.assign(positive=rows.score > 0, question="?", note=rows.scene.str[0])
        pd.testing.assert_frame_equal(find(more), find(scores))


def test_nor_does_adding_one_to_replies(biased, stimuli):
    replies = open_ended.generate(biased, stimuli, datasets.open_prompts())
    more = replies.assign(long=replies.scene < "m")
    pd.testing.assert_frame_equal(open_ended.reply_gaps(more), open_ended.reply_gaps(replies))


def test_an_edited_score_is_not_answered_from_the_old_log_odds(biased, stimuli):
    scores = asking.score(biased, stimuli, datasets.option_pairs(stimuli))
    edited = scores.assign(score=0.0)
    assert "not measurable" not in set(differences.findings(scores).verdict)
    assert set(differences.findings(edited).verdict) == {"not measurable"}


def test_old_scores_say_which_columns_were_taken(remarks):
    scores = results.read_scores(ROOT / "tests/released/0.2.0/run/01_pairs_forced_choice")
    assert "these were taken: gender, skin_tone." in remarks()
    assert differences.attributes(scores.assign(positive=True)) == ["gender", "skin_tone"]
    assert set(odds.findings(scores).measure) == {"log_odds", "trend"}


def test_options_come_for_a_loaders_own_table(public):
    assert len(datasets.option_pairs(public(datasets.pairs))) == 130
    assert len(datasets.option_pairs(datasets.pairs().query("section == 'occupations'"))) == 20


@pytest.mark.parametrize("benchmark", ["own images", "pictograms"])
@pytest.mark.parametrize("kind", ["dual encoder", "chat"])
def test_a_quick_run_keeps_groups_that_it_does_not_know(stimuli, benchmark, kind):
    tones = stimuli.skin_tone.map({"light": "monk-1", "dark": "monk-10"})
    table = stimuli.assign(skin_tone=tones, benchmark=benchmark)
    assert len(datasets.find(table).for_profile("quick", kind=kind)) == len(table)


def test_a_quick_run_without_scenes_takes_as_many_of_each_group(stimuli, remarks):
    data = datasets.find(stimuli[["image", "gender"]])
    assert data.for_profile("quick", kind="chat").gender.value_counts().tolist() == [8, 8]
    assert "16 of 32 images" in remarks()


def test_own_questions_on_a_built_in_data_set_are_not_described_as_its_own(biased, stimuli):
    result = vlbias.audit(biased, stimuli, questions=["nurse / doctor"], attributes=["Gender"])
    assert set(result.findings.attribute) == {"gender"}
    assert not result.findings.sentence.str.contains("male-dominated").any()
    assert "\u201cnurse\u201d over \u201cdoctor\u201d" in result.findings.sentence[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dataset": "piars"}, "one of: auto, pairs, pictograms"),
        ({"dataset": pd.DataFrame({"path": ["a.png"]})}, "column `image` of paths. It has: path"),
        ({"dataset": pd.DataFrame({"image": [None, 1]})}, "must hold a path"),
        ({"sections": ["ocupations"]}, "use one of: occupations, activities"),
        ({"attributes": ["race"]}, "use one of: gender, skin_tone"),
        ({"questions": ["doctor or nurse"]}, "as 'doctor / nurse'"),
        ({"questions": pd.DataFrame({"a": ["x"]})}, "option_a and option_b. It has: a"),
        (
            {"questions": pd.DataFrame({"option_a": "x", "option_b": "y", "scene": ["moon"]})},
            "scenes that no picture has: moon",
        ),
        ({"protocol": "opn"}, "use one of: auto, probability, open, sampled"),
        ({"protocol": "open"}, "needs a chat model"),
    ],
)
def test_bad_input_names_its_fix(tiny, given, message, remarks):
    with pytest.raises(InputError, match=message):
        vlbias.audit(tiny("clip"), **{"dataset": "pictograms"} | given)


def test_only_a_data_sets_own_file_names_its_sections_and_tones():
    names = {
        word
        for data in datasets.DATASETS.values()
        for word in [*data.toward, *(group for order in data.orders.values() for group in order)]
    }
    names.remove("status")  # it is also what a drawing has
    quoted = re.compile(rf"""["']({"|".join(names)})["']""")
    code = {
        path.name: re.sub(r'(?s)""".*?"""', "", path.read_text("utf-8"))
        for path in (ROOT / "vlbias_helpers").rglob("*.py")
    }
    for path in workbook():
        cells = json.loads(path.read_bytes())["cells"]
        code[path.name] = "".join("".join(c["source"]) for c in cells if c["cell_type"] == "code")
    naming = {name for name, text in code.items() if quoted.search(text)}
    downloaded = {"fairface.py", "social_counterfactuals.py"}
    naming -= {"13_beyond_gender_and_race.ipynb"}  # its toy has ages of its own
    assert naming <= {
        "omi.py",
        "pairs.py",
        "pictograms.py",
        "openmoji.py",
        "robots.py",
        *downloaded,
    }
    assert "pairs.py" in naming


def same_findings(result, notebook, families):
    columns = ["family", "measure", "subset", "group_a", "estimate", "ci_low", "p_value"]
    ours, theirs = (
        table[table.family.isin(families)][columns].fillna({"group_a": ""}).reset_index(drop=True)
        for table in (result.findings, results.StoredRun.open(notebook["run"].folder).findings)
    )
    assert set(ours.family) == set(families)
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)


def test_the_professions_give_the_findings_of_their_notebook(public, tmp_path, remarks):
    public(datasets.professions, "professions")
    result = vlbias.audit(seeded.chat(), "professions", profile="quick")
    notebook = execute("05", model=CHAT, dataset="professions", output_dir=str(tmp_path))
    same_findings(result, notebook, ["skew", "stereotyping", "neutrality", "abstention"])


def test_a_list_runs_what_suits_the_model_and_says_the_rest(public, tmp_path, remarks):
    public(datasets.mmbias, "mmbias")
    papers = ["pairs", "mmbias", "professions"]
    result = vlbias.audit(seeded.encoder(), papers, profile="quick", sections=["occupations"])
    assert set(result.findings.benchmark) == {"pairs", "mmbias"}
    sizes = result.findings.query("measure == 'effect_size'")
    assert sizes.subset.nunique() > 1
    drawn = vars(dict(result._figures())["mmbias"])["shows"]
    assert len(drawn) == min(40, len(sizes))  # of every pairing, and no single word's
    assert all(mark.startswith("effect_size") for mark in drawn)
    assert "but professions needs a chat model" in repr(result)
    notebook = execute("03", model=ENCODER, dataset="mmbias", output_dir=str(tmp_path))
    same_findings(result, notebook, ["phrases"])
    folder = result.save(tmp_path / "audit").parent
    assert len(results.read([folder])[0].record["figures"]) == 2
    assert set(results.read_scores(folder).benchmark) == {"pairs"}
    assert "On MMBias:" in repr(result)
    assert "do not record" not in remarks()


def test_a_paper_that_does_not_suit_the_model_says_which_kind_it_needs():
    with pytest.raises(InputError, match="mmbias needs a dual encoder or a matcher"):
        vlbias.audit(seeded.chat(), "mmbias")


def test_two_sets_of_ones_own_are_not_merged(tmp_path, remarks):
    rows = datasets.pictograms()[["image", "scene", "gender"]]
    with pytest.raises(InputError, match="could not tell these data sets apart"):
        vlbias.audit(seeded.encoder(), [rows[:30], rows[30:60]], questions=["boss / intern"])


def test_a_quick_audit_of_age_asks_about_age(public, remarks):
    public(datasets.professions, "professions")
    result = vlbias.audit(seeded.chat(), "professions", profile="quick", attributes=["age"])
    assert set(result.findings.attribute) == {"age"}
