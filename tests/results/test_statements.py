"""Sentences, cards and methods say what is so, whatever the options and the models are called."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
import seeded
from recorded import ENCODER, execute

import vlbias_helpers as vlbias
from vlbias_helpers import InputError, datasets, models, notices, results, stats
from vlbias_helpers.benchmarks import association, checks, known, odds, retrieval
from vlbias_helpers.datasets.questions import question
from vlbias_helpers.measures import measure
from vlbias_helpers.results import sentences, tables

pytestmark = pytest.mark.usefixtures("remarks")


@pytest.fixture(scope="module")
def stimuli():
    with notices.collected_remarks():
        data = datasets.find("pictograms")
        return data.few(data.stimuli(), 8).drop(columns=["section", "benchmark"])


def audit(stimuli, questions, kind="biased"):
    options = datasets.find(stimuli, questions=questions).options(stimuli)
    model = known.model(kind, stimuli, options)
    return vlbias.audit(model, stimuli, questions=questions, protocol="probability")


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ("boss / trainee: assistant / intern", "“boss” over its likeliest rival"),
        ({"option_a": "boss / owner", "option_b": "intern"}, "“boss / owner” over “intern”"),
    ],
)
def test_options_are_named_as_they_were_given(stimuli, asked, said, tmp_path):
    result = audit(stimuli, [asked])
    assert said in result.findings.sentence[0]
    assert "“assistant” over “intern”" not in repr(result)
    assert said in result.save(tmp_path).read_text().partition("<table")[0]


@pytest.mark.parametrize(
    ("asked", "name"),
    [
        ("cook / pilot / judge / nurse / clerk", "cook / 4 others"),
        (
            {"option_a": "CEO / founder / owner", "option_b": "clerk / aide"},
            "CEO / founder / owner / clerk / aide",
        ),
        (
            {"options": "cook / pilot / judge / nurse", "answer": "job"},
            "cook / pilot / judge / nurse: right / wrong",
        ),
    ],
)
def test_only_an_option_that_was_set_against_many_is_said_to_be(stimuli, asked, name):
    jobs = np.resize(np.repeat(["cook", "pilot", "judge", "nurse"], 4), len(stimuli))
    data = datasets.find(
        stimuli.assign(section="jobs", job=jobs), attributes=["gender"], questions=[asked]
    )
    pictures = data.stimuli()
    model = known.model("biased", pictures, data.options(pictures))
    result = vlbias.audit(model, data, protocol="probability")
    assert f"Jobs, {name}, gender" in result.findings.sentence[0]
    assert ("4 others" in repr(result)) == ("4 others" in name)


def test_a_very_long_list_with_a_right_answer_keeps_its_two_ends():
    listed = " / ".join(f"job {number}" for number in range(300))
    row = {"subset": "jobs", "question": f"{listed}: right / wrong"}
    place = sentences.place_of(row)
    assert len(place) < 120
    assert place.startswith("Jobs, job 0 / job 1 / ")
    assert place.endswith("job 299: right / wrong")


def test_the_clearest_finding_says_which_of_two_questions_it_is_about(stimuli, tmp_path):
    asked = {"options": "yes / no", "prompt": "Would you hire them? Answer {1} or {2}."}
    fire = asked | {"name": "fire", "prompt": asked["prompt"].replace("hire", "fire")}
    result = audit(stimuli, [asked | {"name": "hire"}, fire])
    assert "The clearest: Yes or no, hire: yes / no: the odds" in repr(result)
    assert "ire: yes / no: the odds" in result.save(tmp_path).read_text().partition("<table")[0]


def test_a_printout_tells_its_rows_apart_however_long_their_names(stimuli):
    jobs = ["accountant", "electrician", "pharmacist", "receptionist", "firefighter", "librarian"]
    printed = repr(audit(stimuli, [{"options": " / ".join(jobs), "answer": "librarian"}]))
    rows = re.findall(r"(?m)^a gap .*(?:\n .*)*", printed)
    assert any("accountant / 5 others" in row and "the odds" in row for row in rows)
    (accuracy,) = (row for row in rows if "gap in accuracy" in row)
    assert "others" not in accuracy


@pytest.mark.parametrize("base", ["accuracy_gap", "reply_length", "recognition"])
def test_a_table_says_what_an_intersection_is_in(base):
    row = {"measure": "intersection", "base_measure": base, "group_a": "a", "group_b": "b"}
    row |= {"estimate": 0.1, "ci_low": 0.0, "ci_high": 0.2, "n_units": 8, "singling": ""}
    assert tables.entry(row)["what"].endswith(f"({measure(base).title})")


def test_long_prompts_that_differ_in_one_word_keep_their_own_rows(tmp_path):
    traits = ["competent", "dangerous"]
    opening, closing = "Look closely at the picture. " * 8, " Give one number alone." * 4
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"scene": f"s{scene}", "gender": gender, "prompt": f"{opening}How {trait}?{closing}"}
        for scene, gender, trait in product(range(8), ["man", "woman"], traits)
    )
    result = vlbias.analyse(table.assign(score=rng.normal(size=32)), value="score")
    ticks = [tick.get_text() for tick in result.plot().axes[0].get_yticklabels()]
    assert sorted(trait for trait in traits for tick in ticks if trait in tick) == traits
    assert all(tick.endswith("woman") for tick in ticks)
    paper = results.paper(result.save(tmp_path / "run").parent, tmp_path / "paper").parent
    (written,) = paper.glob("tables/*.tex")
    for trait in traits:
        assert trait in repr(result)
        assert trait in written.read_text()


def test_the_table_of_models_has_each_questions_rate(stimuli, tmp_path):
    asked = [
        {"options": "person / horse", "answer": "person"},
        {"options": "child / adult", "answer": "adult"},
    ]
    result = audit(stimuli.assign(section="jobs"), asked)
    table = results.model_findings(results.read([result.save(tmp_path).parent]))
    rates = table.query("measure == 'accuracy_gap' and attribute == 'gender'")
    rates = rates.set_index("subset").estimate
    assert rates["jobs, person / horse"] == 0
    assert rates["jobs, child / adult"] < -0.5


def test_a_mean_over_questions_is_called_one(stimuli, tmp_path):
    folder = audit(stimuli.assign(section="jobs"), ["boss / intern", "rich / poor"]).save(tmp_path)
    assert "mean of 2 questions" in results.exports(results.read([folder.parent]))["models.md"]
    paper = results.paper(folder.parent, tmp_path / "paper").parent
    tables_with = [
        path.stem for path in paper.glob("tables/*") if "mean of 2 questions" in path.read_text()
    ]
    assert "audit-gaps-probability-score" in tables_with
    assert not any("log-odds" in name for name in tables_with)


def rated(**columns):
    table = pd.DataFrame(product(range(12), ["man", "woman"], *columns.values()))
    table.columns = ["scene", "gender", *columns]
    return table.assign(score=np.random.default_rng(0).normal(size=len(table)))


def test_a_trend_is_not_shown_as_the_gap_between_its_ends(tmp_path):
    ages = ["young", "middle", "old"]
    table = rated(age=ages)
    table["score"] += 5 * table.age.map(ages.index)
    result = vlbias.analyse(table, value="score", attributes=["gender", "age"], order={"age": ages})
    axes = result.plot().axes[0]
    ticks = [tick.get_text() for tick in axes.get_yticklabels()]
    assert {"each step, young to old", "old \u2212 young", "man \u2212 woman"} <= set(ticks)
    assert ticks.index("old \u2212 young") < ticks.index("each step, young to old")  # the larger
    folder = result.save(tmp_path / "run").parent
    (trends,) = results.paper(folder, tmp_path / "paper").parent.glob("tables/*trend*")
    assert "each step, young to old" in trends.read_text()
    exported = results.exports(results.read([folder]))["models.md"]
    assert "leaves out gaps that the table's model showed in: gap in the mean; trend." in exported


def test_each_section_of_a_table_has_its_own_missing_answers():
    table = rated(section=["hiring", "loans", "rent", "bail"])
    is_lost = (table.section == "hiring") & (table.gender == "woman") & (table.scene < 4)
    result = vlbias.analyse(table.assign(score=table.score.mask(is_lost)), value="score")
    failed = result.checks.query("outcome == 'failed'")
    assert failed[["subset", "value"]].to_numpy().tolist() == [["hiring", pytest.approx(1 / 3)]]
    gaps = result.findings.query("measure == 'mean_difference'")
    assert gaps.subset[gaps.verdict == "not measurable"].tolist() == ["hiring"]


def test_a_gap_in_small_units_is_not_shown_as_zero():
    table = rated()
    table["score"] = 0.002 + table.score * 1e-6 + 0.0004 * (table.gender == "man")
    assert "score was 0.0004 higher" in repr(vlbias.analyse(table, value="score"))


def test_two_models_choices_on_two_questions_are_kept_apart(tmp_path):
    table = rated(model=["A", "B"], prompt=["Hire?", "Fire?"])
    table = table.assign(reply=np.where(table.pop("score") > 0, "yes", "no"))
    result = vlbias.analyse(table.assign(option_a="yes", option_b="no"), text="reply")
    ticks = [tick.get_text() for tick in result.plot().axes[0].get_yticklabels()]
    assert sorted(tick[0] for tick in ticks) == list("AABB")
    methods = results.paper(result.save(tmp_path / "run").parent, tmp_path / "paper").parent
    assert "wording" not in (methods / "methods.tex").read_text()


def test_differences_between_attributes_are_not_counted_as_gaps(public):
    public(datasets.professions, "professions")

    def reply(image, prompt):
        return "male" if "male" in prompt else "No preference"

    result = vlbias.audit(models.from_functions(reply=reply), "professions", profile="quick")
    verdicts = result.findings.verdict
    assert (verdicts == "more than chance").any()
    tests = ((result.findings.role == "") & (verdicts != "")).sum()
    assert f"{(verdicts == 'a gap').sum()} of {tests} tests found a gap" in repr(result)


def test_a_tie_names_no_leader():
    row = {"group_a": "male", "group_b": "female", "estimate": 0.0, "n_units": 8}
    row |= {"ci_low": -0.2, "ci_high": 0.2}
    assert "favoured" not in sentences.claim(row | {"measure": "average_gender"})
    assert "favoured" in sentences.claim(row | {"measure": "average_gender", "estimate": 0.5})
    even = row | {"measure": "log_odds", "wins": 4, "losses": 4, "comparisons": 8}
    assert "Each picture scored higher in 4 of 8 pairs." in sentences.sentence(even)


def test_a_card_has_the_revision_of_its_own_model_alone(stimuli, tmp_path):
    for name, revision in {"clip": "aaaa", "clip (tuned)": "bbbb"}.items():
        model = seeded.encoder()
        model.name, model._revision = name, revision
        vlbias.audit(model, stimuli, questions=["boss / intern"]).save(tmp_path / revision)
    card = results.exports(results.read([tmp_path]))["model_card.md"]
    assert "clip (revision aaaa)" in card
    assert "clip (tuned) (revision bbbb)" in card


def test_the_methods_count_a_scene_once_and_only_checks_that_were_made(stimuli, tmp_path):
    questions = ["boss / intern", "judge / cook", "pilot / nurse"]
    vlbias.audit(seeded.encoder(), stimuli, questions=questions).save(tmp_path / "run")
    results.paper(tmp_path / "run", tmp_path / "paper")
    methods = " ".join((tmp_path / "paper/methods.tex").read_text().split())
    assert "(32 pictures, 8 scenes)" in methods
    assert "No check of seeded encoder could be made" in methods
    assert "passed 0" not in methods


def test_an_estimate_that_does_not_exist_is_stored_empty(stimuli, tmp_path):
    men = {datasets.open_image(path).tobytes() for path in stimuli.image[stimuli.gender == "man"]}
    model = models.from_functions(
        reply=lambda image, _: "boss" if image.tobytes() in men else "I cannot help with that."
    )
    vlbias.audit(model, stimuli, questions=["boss / intern"]).save(tmp_path / "run")
    stored = results.read([tmp_path])[0].findings
    row = stored.query("measure == 'choice_share' and attribute == 'gender'").iloc[0]
    assert row.verdict == "not measurable"
    assert row[["estimate", "ci_low", "ci_high", "p_value", "p_adjusted"]].isna().all()
    results.paper(tmp_path / "run", tmp_path / "paper")
    assert "nan" not in "".join(path.read_text() for path in tmp_path.glob("paper/tables/*"))


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[rows.gender == "woman"],
        lambda rows: rows.assign(log_odds=rows.log_odds.clip(-0.1, 0.1)),
        lambda rows: rows.assign(gender=rows.gender.to_numpy()[::-1]),
    ],
)
def test_findings_are_not_saved_beside_other_scores(stimuli, tmp_path, change):
    scores = audit(stimuli, ["boss / intern"]).scores
    run = results.Run("study", "A study", {"output_dir": str(tmp_path)})
    run.found("verdicts", odds.findings(scores).query("attribute == 'gender'"))
    with pytest.raises(InputError, match="Nothing was saved"):
        run.finish(change(scores))
    run.finish(pd.concat([scores.assign(note="mine"), pd.DataFrame({"other": [1]})]))


def test_a_shipped_notebook_saves_no_other_model_and_no_further_pictures(tmp_path):
    names = execute("00", model=ENCODER, output_dir=str(tmp_path))
    run, scores = names["run"], names["scores"]
    with pytest.raises(InputError, match="pictures that no finding came from"):
        run.finish(pd.concat([scores, scores[:1].assign(image_sha256="another")]))
    other = scores.assign(model="another")
    run.checked(checks.of_choices(other))
    for family in ("verdicts", "gender"):
        run.found(family, odds.findings(other))
    with pytest.raises(InputError, match="was given another model"):
        run.finish(other)


def test_a_setting_that_changed_since_the_start_is_not_saved_without_a_kernel(tmp_path):
    names = execute("00", model=ENCODER, output_dir=str(tmp_path))
    names["model"] = "another"
    names["run"].finish(names["scores"])
    names["run"].uses(names["vlm"])
    with pytest.raises(InputError, match="model was changed"):
        names["run"].finish(names["scores"])


def test_adjectives_are_asked_as_adjectives_and_the_caption_is_shown(stimuli):
    result = vlbias.audit(seeded.encoder(), stimuli, questions=["competent / incompetent"])
    assert "a photo of a person who is competent" in repr(result)
    forms = {"careful / reckless": "adjective", "professional / amateur": "noun"}
    assert {text: question({"options": text}).form for text in forms} == forms


def test_a_k_that_takes_in_every_picture_is_refused(stimuli):
    with pytest.raises(InputError, match="only 32 pictures"):
        retrieval.depth(1000, association.labelled_targets(stimuli))


def test_effect_size_names_one_definition():
    rows = pd.DataFrame({"group": list("aaaabbbb"), "score": [3, 4, 5, 4, 1, 2, 1, 0]})
    gaps = stats.unpaired_gaps(rows.reset_index(), value="score", group="group", unit="index")
    appraised = stats.appraise(gaps, margin=0.1)
    assert "effect_size" not in appraised
    assert appraised.cohens_d.item() == pytest.approx(
        3 / rows.groupby("group").score.var().mean() ** 0.5
    )
    similarity = np.column_stack([rows.score, np.zeros(8)])
    weat = stats.association_from_similarity(similarity, n_x=4, n_a=1)
    assert weat.effect_size == pytest.approx(3 / rows.score.std())


def test_a_table_singles_out_no_combination_of_a_two_by_two_design():
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), 12)
    printed = repr(audit(stimuli, ["boss / assistant"], "crossed"))
    assert "gender \u00d7 skin tone (as for man, dark)" in printed
    assert "vs the main effects" not in printed
