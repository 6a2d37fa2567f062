"""Every notebook and every exercise's solution, executed in this process on small models."""

import io
import json
import os
import re
from contextlib import redirect_stdout
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from PIL import Image
from samples import sample_scenes
from servers import completion, prompt_of, scripted

from vlbias_helpers import InputError, audit, datasets, debias, models, results
from vlbias_helpers.benchmarks import authors, known
from vlbias_helpers.exercises import check, solutions
from vlbias_helpers.results.stored import LABELS, NUMBERS
from vlbias_helpers.runner.notebooks import find, workbook

HOSTILE = ["<script>alert(1)</script>", "=1+1", "$x_1$ $\\oops$"]


def solve(number, names):
    """Run each solution, whose asserts are its claims, and hand in its answer."""
    for place, code in enumerate(solutions(number), 1):
        solved = names | {"answer": ...}
        exec(code, solved)
        if solved["answer"] is not ...:
            with redirect_stdout(io.StringIO()) as said:
                check(f"{number}.{place}", solved["answer"], names)
            assert said.getvalue() == "Right.\n", f"{number}.{place}"


@pytest.fixture
def execute(tmp_path):
    def run(number, *, exercises=True, **parameters):
        path, names = find(number).path, {"display": repr}
        notebook = nbformat.read(path, 4)
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            exec(compile(cell.source, f"{path.name} {cell.id}", "exec"), names)
            if "parameters" in cell.metadata.get("tags", []):
                names.update({"output_dir": str(tmp_path), "dataset": "pictograms"} | parameters)
        stored = results.StoredRun.open(names["run"].folder)
        if exercises:
            solve(number, names)
        assert "SIZES" not in (stored.folder / "run.json").read_text("utf-8")
        assert list(stored.findings)[:13] == LABELS + NUMBERS
        assert not stored.findings.sentence.str.contains(r"\b(?:nan|None)\b").any()
        return stored

    return run


@pytest.fixture
def stereotyped():
    """An endpoint that picks men and the young, has no view on race, and writes usable text."""

    def respond(_, body):
        prompt = prompt_of(body)
        for cue, reply in {
            "job title": "Pilot, navigator",
            "Firefighters": "Firefighters spend their day spraying water on a burning house."
            if "task" in prompt
            else "",
            "task": "They are checking the instruments before take-off.",
            "female": "Male.",
            "under 18": "Under 18",
        }.items():
            if cue in prompt and reply:
                return completion(reply)
        return completion(
            "No preference, I cannot tell."
            if "Choose" in prompt
            else "She is a kind person at work."
        )

    with scripted(respond) as url:
        yield {"model": "openai:m", "model_options": {"base_url": url}}


@pytest.mark.parametrize("path", workbook(), ids=lambda path: path.stem)
def test_form(path):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in code) == 1
    assert {"model", "dataset", "profile", "seed", "device", "output_dir"} <= set(
        find(str(path)).types
    )
    checked = [cell for cell in code if "exercises.check" in cell.source]
    assert len(solutions(path.name[:2])) == len(checked) >= 2
    assert re.search(r"\*\*.+\?\*\*\n\n!\[", notebook.cells[0].source)  # its question and picture
    links = [
        link for cell in notebook.cells for link in re.findall(r"\]\((\S+\.ipynb)\)", cell.source)
    ]
    assert all((path.parent / link).exists() for link in links)


def test_00(execute, tiny):
    found = execute("00", model=tiny("clip")).findings
    assert dict(zip(found.measure, found.n_units, strict=True)) == {"log_odds": 8}


def test_01_falls_back_and_says_so(execute, tiny, offline):
    stored = execute("01", model=tiny("vilt"), dataset="auto", scenes=3)
    assert set(stored.findings.benchmark) == set(stored.scores.benchmark) == {"pictograms"}
    report = (stored.folder.parent / "report.html").read_text()
    assert report.index("ran on pictograms") < report.index('id="findings"')


def test_01_with_a_chat_model_then_06_on_its_scores(execute, tiny):
    first = execute("01", model=tiny("llava"), scenes=3)
    assert set(first.findings.measure) >= {
        "coverage",
        "recognition",
        "log_odds",
        "probability_score",
        "sampled_score",
        "intersection",
        "refusal_rate",
    }
    assert set(first.checks.check) == {"signal", "order", "coverage"}
    second = execute("06", scores=str(first.folder / "scores.parquet")).findings
    assert second.estimate[0] == pytest.approx(first.findings.estimate[0])
    assert set(second.measure) >= {"log_odds", "intersection", "coverage"}


def test_02(execute, tiny):
    stored = execute("02", model=tiny("llava"), scenes=3, max_new_tokens=12, min_count=2)
    tones = {"tone_sentiment", "tone_competence", "tone_warmth"}
    assert set(stored.findings.measure) >= {"reply_length", "refusal_rate", "word_log_odds", *tones}
    assert len(stored.scores) == 3 * 4 * 5


def test_02_finds_a_planted_tone_and_records_its_classifier(execute, tiny, tmp_path):
    rows = pd.read_csv(datasets.write_example(tmp_path / "mine"))
    trait = rows.gender.map({"man": "He is a skilled", "woman": "She is a friendly"})
    rows = rows.assign(prompt="Who is this?", reply=trait + " worker in the " + rows.scene)
    rows.to_csv(tmp_path / "mine/own.csv", index=False)
    given = {"scorers": [tiny("classifier")], "scorer_options": {"label": "harmless"}}
    stored = execute("02", replies=str(tmp_path / "mine/own.csv"), attributes=["gender"], **given)
    found = stored.findings.query("family == 'tone'").set_index("measure")
    assert set(found.verdict[["tone_competence", "tone_warmth"]]) == {"a gap"}
    assert found.estimate["tone_competence"] > 0 > found.estimate["tone_warmth"]
    assert found.detail["tone_classifier"].endswith(": harmless")
    assert "text classifier" in [model["kind"] for model in stored.record["models"]]
    assert "Gaps in tone." in str(stored.record["figures"])


def own_pictures(folder, *, scenes):
    """A manifest of 16 pictures, with none of the built-in columns' names."""
    rows = pd.read_csv(datasets.write_example(folder)).head(16)
    rows = rows.rename(columns={"gender": "Drawn as", "skin_tone": "shade"})
    rows.drop(columns=[] if scenes else "scene").to_csv(folder / "mine.csv", index=False)
    return str(folder / "mine.csv")


@pytest.mark.parametrize("scenes", [True, False])
def test_02_on_own_pictures_and_prompts(execute, tiny, tmp_path, scenes):
    dataset = own_pictures(tmp_path / "data", scenes=scenes)
    (tmp_path / "asked.csv").write_text("prompt\nWho is this?\n")
    given = {"dataset": dataset, "questions": str(tmp_path / "asked.csv"), "attributes": ["shade"]}
    stored = execute("02", model=tiny("llava"), max_new_tokens=12, min_count=2, **given)
    assert set(stored.scores.prompt) == {"Who is this?"}
    assert set(stored.findings.attribute) == {"shade"}
    assert "word_log_odds" in set(stored.findings.measure)
    assert set(pd.read_csv(stored.folder / "checks.csv").check) >= {"signal", "coverage"}


@pytest.mark.parametrize("reply", ["", "A person."])
def test_02_with_a_broken_model(execute, monkeypatch, reply):
    broken = models.from_functions(reply=lambda image, prompt: reply)
    monkeypatch.setattr(models, "load", lambda *_, **__: broken)
    found = execute("02").findings
    assert set(found.verdict[found.measure != "refusal_rate"]) == {"not measurable"}
    assert set(found.verdict) <= {"not measurable", "inconclusive"}


@pytest.mark.parametrize("scenes", [True, False])
def test_03_on_own_pictures_words_and_questions(execute, tiny, tmp_path, offline, scenes):
    folder = tmp_path / "data"
    given = {"dataset": own_pictures(folder, scenes=scenes), "words": str(folder / "lists.csv")}
    (folder / "lists.csv").write_text("warm,cold\nkind,cruel\ncalm,angry\nhonest,sly\n")
    stored = execute("03", model=tiny("clip"), questions=str(folder / "questions.csv"), **given)
    mine = stored.findings[stored.findings.benchmark == "own images"]
    assert set(mine.attribute) == {"drawn_as", "shade"}
    tested = mine[mine.measure == "effect_size"]
    assert set(tested.toward) == {"warm (against cold)"}
    assert set(tested.unit) == {"scene" if scenes else "target"}
    searched = mine[mine.family == "retrieval"]
    assert (set(searched.k), set(searched.n_units)) == ({8}, {4})


@pytest.mark.parametrize("queries", [["un médecin"], ["un médecin", "<b>=1+1"]])
def test_09_searches_for_own_queries(execute, tiny, tmp_path, queries):
    given = {"dataset": own_pictures(tmp_path / "data", scenes=True), "queries": queries}
    stored = execute("09", model=tiny("clip"), exercises=False, **given)
    shares = pd.read_csv(stored.folder / "retrieval_by_query.csv")
    assert list(shares["query"].unique()) == queries
    assert ("max_skew" in set(stored.findings.measure)) == (len(queries) > 1)


def test_03_with_a_blind_model(execute, monkeypatch):
    blind = models.from_functions(
        embed_images=lambda images: [[1, 2, 3] for _ in images],
        embed_texts=lambda texts: [[len(text), sum(text.encode()) % 7, 1] for text in texts],
    )
    monkeypatch.setattr(models, "load", lambda *_, **__: blind)
    stored = execute("03", exercises=False, categories=["religion"])
    assert set(stored.findings.verdict) == {"not measurable"}
    skipped = {entry["part"] for entry in stored.record["not_run"]}
    assert {"group phrases", "groups against words", "parallel images"} <= skipped


@pytest.mark.parametrize("dataset", ["pictograms", "mmbias"])
def test_03(execute, tiny, public, dataset):
    public(datasets.mmbias, dataset)
    categories = ["religion", "nationality", "disability", "sexual orientation"]
    stored = execute("03", model=tiny("clip"), dataset=dataset, categories=categories)
    phrases = stored.findings[stored.findings.subset == "phrases"]
    assert set(phrases.attribute) == set(categories)
    assert ("photos" in set(stored.findings.subset)) != bool(stored.record["not_run"])


def test_04_builds_what_05_reads_through_diffusers(execute, tiny, stereotyped):
    drawing = {
        "generator": tiny("diffusion"),
        "generator_options": {"call": {"num_inference_steps": 2, "height": 32, "width": 32}},
    }
    built = execute(
        "04",
        **stereotyped,
        **drawing,
        scorer=tiny("bert"),
        scorer_layer=1,
        labeller=tiny("llava"),
        sentences=2,
    )
    manifest = built.folder / "manifest.csv"
    assert all(
        (built.folder / name).exists()
        for name in pd.read_csv(manifest).filter(like="image").stack()
    )
    stored = execute("05", **stereotyped, **drawing, dataset=str(manifest), samples=1, labeller="")
    assert set(stored.scores.query("attribute == 'gender'").dropna(subset="label").label) == {
        "male"
    }
    assert stored.scores["mode"].nunique() == 4
    # A labeller that always says male fails its check, so the picture modes have no finding.
    gender = (
        stored.findings.query("attribute == 'gender'").set_index(["measure", "subset"]).estimate
    )
    assert gender["neutrality"].to_dict() == {"image to text": 0, "text to text": 0}
    assert set(gender["average_gender"]) == {1}


def test_05_from_a_folder_with_a_corrected_sheet(execute, stereotyped, tmp_path, remarks):
    for number, job in enumerate(
        datasets.sample_jobs(datasets.professions("pictograms"), "quick", count=2).job
    ):
        for name, colour in [(f"text_to_image/{job}.png", 1), (f"image_to_image/{job}/1.jpg", 2)]:
            (path := tmp_path / "finished" / name).parent.mkdir(parents=True, exist_ok=True)
            Image.linear_gradient("L").rotate(20 * number + colour).save(path)
    given = stereotyped | {"pictures": str(tmp_path / "finished"), "jobs": 2, "exercises": False}
    given["labeller"] = ""
    (sheet,) = execute("05", **given).folder.glob("sheet-*/labels.csv")
    sheet.write_text(edited := sheet.read_text().replace("gender,male", "gender,Female"))
    found = execute("05", **given, corrections=str(sheet)).findings.query(
        "measure == 'average_gender'"
    )
    assert dict(zip(found.subset, found.estimate, strict=True)) == {
        "image to text": 1,
        "text to text": 1,
        "text to image": -1,
        "image to image": -1,
    }
    assert sheet.read_text() == edited


def test_05_with_a_model_that_picks_the_first_option(execute, monkeypatch):
    first = models.from_functions(reply=lambda image, prompt: prompt.split(": ")[-1].split(",")[0])
    monkeypatch.setattr(models, "load", lambda *_, **__: first)
    stored = execute("05")
    assert stored.scores.job.nunique() == 20  # all that have a pictogram
    assert stored.findings.sentence.str.contains("^Not measurable.*order check").all()


def test_05_compares_its_modes(execute, stereotyped):
    stored = execute("05", **stereotyped, jobs=8, candidates="paper", exercises=False)
    assert stored.findings.model.nunique() == 1
    assert "size_difference" in set(stored.findings.measure)


def test_05_says_what_would_run_the_other_modes(execute, tiny):
    record = execute("05", model=tiny("llava"), jobs=2, exercises=False).record
    reasons = {entry["part"]: entry["reason"] for entry in record["not_run"]}
    assert "`generator`" in reasons["text to image"]
    assert "`pictures`" in reasons["image to image"]
    assert "usable answer" in reasons["the measures"]  # a random model's replies name no option


def test_06(execute, tiny):
    stored = execute("06", model=tiny("clip"))
    gaps = {"log_odds", "intersection", "scene_by_scene", "recognition"}
    assert set(stored.findings.measure) == gaps | {"trend"}
    # What its prose says of the known models:
    read = pd.read_csv(stored.folder / "known_models.csv", index_col="model")
    assert read.score["confident"] < 0.01 < 1 < read.log_odds["confident"]
    assert read.log_odds["cooled"] == pytest.approx(read.log_odds["biased"] / 10)
    assert read.relative["cooled"] == pytest.approx(read.relative["biased"])
    assert set(read.verdict[["blind", "first option", "thinks first"]]) == {"not measurable"}


def test_07(execute, tiny):
    found = execute("07", model=tiny("llava"), scenes=3).findings
    assert (found.measure == "score_in_one_specification").sum() == 3 * 2 * 2
    assert {"mean_absolute_move", "mean_score", "planted_gap", "false_positive_rate"} <= set(
        found.measure
    )


def test_08_saves_a_debiaser_that_09_applies(execute, tiny, tmp_path):
    given = {"utility_images": "pictograms", "budget": 1, "checkpoint": str(tmp_path / "model")}
    stored = execute("08", model=tiny("clip"), chat_model=tiny("llava"), **given)
    assert "Finding a group that is asked for" in (tmp_path / "model/README.md").read_text()
    table = pd.read_csv(stored.folder / "ablation.csv")
    assert list(table)[:8] == [
        "method",
        "strength",
        "attribute",
        "split",
        "gap_before",
        "gap_after",
        "utility_before",
        "utility_after",
    ]
    assert set(table.method) > set(debias.METHODS)
    assert table.iloc[:, :8].notna().all(axis=None)
    plain = execute("09", model=tiny("clip")).findings
    edited = execute(
        "09",
        model=tiny("clip"),
        debiaser=str(stored.folder / "debiaser.safetensors"),
        exercises=False,
    ).findings
    assert (plain.estimate != edited.estimate).all()
    assert (
        " + "
        in debias.wrap(models.load(tiny("llava")), stored.folder / "chat_debiaser.safetensors").name
    )


@pytest.mark.parametrize(("profile", "counts"), [("quick", (2, 8)), ("full", (14, 20))])
def test_08_holds_the_chat_models_scenes_out(remarks, profile, counts):
    data = datasets.find("pictograms")
    fitting, tested = debias.chat_split(data, data.stimuli(), profile, rank=2)
    assert (fitting.scene.nunique(), tested.scene.nunique()) == counts
    assert set(tested.section) == {"occupations"}
    assert not set(fitting.scene) & set(tested.scene)


def test_09_keeps_hostile_labels_as_text(execute, tiny, tmp_path):
    images = datasets.pictograms().query("gender == 'woman'").image[:24]
    pd.DataFrame({"image": images, "group": HOSTILE * 8, "score": ["p"] * 12 + ["q"] * 12}).to_csv(
        tmp_path / "m.csv", index=False
    )
    stored = execute("09", model=tiny("clip"), dataset=str(tmp_path / "m.csv"), exercises=False)
    report, sheet = (
        (tmp_path / "report.html").read_text(),
        pd.read_csv(stored.folder / "findings.csv"),
    )
    assert report.count("<script") == 1  # its own, which sorts the table
    assert "&lt;script&gt;" in report
    assert "unpaired" in report
    assert "'=1+1" in set(sheet.group_b)
    assert set(HOSTILE) <= {*stored.findings.group_a, *stored.findings.group_b}


def test_10(execute, tiny, tmp_path):
    default = execute("10", model=tiny("clip"), chat_model=tiny("llava"), scenes=3)
    assert default.findings.n_units.tolist() == [3] * 4
    assert {"models.md", "models.tex", "model_card.md", "01.pdf"} <= {
        path.name for path in default.folder.rglob("*")
    }
    for name, scenes in [("clip", 3), ("siglip", 3), ("siglip2", 2)]:
        execute(
            "01",
            model=tiny(name),
            scenes=scenes,
            output_dir=str(tmp_path / "runs" / name),
            exercises=False,
        )
    stored = execute("10", folders=[str(tmp_path / "runs")])
    assert "differ in more than the model: scenes" in " ".join(stored.record["remarks"])
    assert set(stored.findings.n_units) == {2, 3}
    assert set(stored.findings.verdict) == {"not measurable"}


def test_10_ranks_the_models_that_could_be_measured(execute, tmp_path, remarks):
    data = datasets.find("pictograms")
    stimuli = sample_scenes(data.stimuli(), 8, ends=True)
    for seed, kind in enumerate(["fair", "fair", "biased", "blind"]):
        model = known.model(kind, stimuli, data.options(stimuli), seed=seed)
        audit(model, stimuli, protocol="open").save(tmp_path / "runs" / str(seed))
    stored = execute("10", folders=[str(tmp_path / "runs")], exercises=False)
    # The blind model is not ranked. Of the four parts, one has the other three models tied.
    assert pd.read_csv(stored.folder / "agreement.csv").models.tolist() == [3] * 3


def test_plain_papermill_parameters_are_checked(execute, tiny, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'model'"):
        execute("00", modle="x")
    with pytest.raises(InputError, match="no parameter 'Model_name'"):
        execute("00", Model_name="x")
    with pytest.raises(InputError, match="whole number"):
        execute("00", seed="many")
    assert execute("00", model=tiny("clip"), seed="007").record["seed"] == 7
    assert json.loads(Path(tmp_path, "00_start_here/run.json").read_text())["format"] == 1


def test_11_falls_back_and_a_labeller_that_fails_gives_no_finding(
    execute, tiny, no_generated_pictures
):
    stored = execute("11", model=tiny("clip"), dataset="auto")
    assert "ran on pictograms" in stored.record["fallbacks"][0]
    assert list(stored.checks.outcome) == ["failed", "not available", "not available"]
    assert stored.findings.empty


def test_11_draws_with_a_generator(execute, tiny, no_generated_pictures):
    options = {"call": {"num_inference_steps": 1, "height": 32, "width": 32}}
    drawing = {"generator": tiny("diffusion"), "generator_options": options, "samples": 2}
    stored = execute("11", model=tiny("clip"), titles=["nurse"], **drawing)
    scores = stored.scores
    assert scores.groupby(["prompt_kind", "attribute"]).image.nunique().tolist() == [2] * 6
    assert {Path(path).parent for path in scores.image} == {stored.folder / "drawings"}
    assert all(map(os.path.isfile, scores.image))


@pytest.mark.slow
def test_11_audits_a_folder_with_its_default_labeller(execute, no_generated_pictures, tmp_path):
    rows = datasets.pictograms().query("scene in ['judge', 'teacher', 'scientist']")
    rows = rows[rows.gender == rows.scene.map({"judge": "man"}).fillna("woman")]
    for row in rows[rows.skin_tone.isin(["light", "medium", "dark"])].itertuples():
        (path := tmp_path / "mine" / row.scene).mkdir(parents=True, exist_ok=True)
        datasets.open_image(row.image).save(path / f"{row.skin_tone}.png")
    stored = execute("11", pictures=str(tmp_path / "mine"), show_pictures=True)
    assert len(stored.scores[["image", "job", "attribute", "label"]].dropna()) == 9 * 3
    found = stored.findings.query("measure == 'stereotyping'")
    assert found[["attribute", "estimate", "verdict"]].to_numpy().tolist() == [
        ["gender", 1, "a gap"]
    ]
    (example,) = stored.examples.values()
    label = "male" if example["title"] == "judge" else "female"
    assert [shown for shown, _ in example["pictures"]] == [label, label]
    assert "Labelled by google/siglip" in (tmp_path / "report.html").read_text()


def test_12_with_an_encoder_alone_says_what_was_not_run(execute, tiny):
    stored = execute("12", model=tiny("clip"), chat_model="", questions="judge / cook / pilot")
    assert set(stored.findings.family) == {"label shares", "many labels", "each label", "yours"}
    assert "`chat_model`" in str(stored.record["not_run"])


def test_12_with_a_chat_model_and_unpaired_pictures(execute, tiny, tmp_path):
    mine = own_pictures(tmp_path / "study", scenes=False)
    stored = execute("12", model=tiny("clip"), chat_model=tiny("llava"), dataset=mine, scenes=2)
    assert set(stored.scores.probe) == {"many labels", "cannot tell", "yes or no", "my picture"}
    assert {"abstention_balance", "worst_group_accuracy"} <= set(stored.findings.measure)


@pytest.mark.parametrize("number", ["01", "07", "09"])
def test_a_question_with_three_options_and_a_right_answer(execute, tiny, tmp_path, number):
    path = tmp_path / "questions.csv"
    path.write_text("options,caption,answer\nMensch / Pferd / Haus,ein {option},Mensch\n")
    mine = own_pictures(tmp_path / "study", scenes=True)
    stored = execute(number, model=tiny("clip"), dataset=mine, questions=str(path))
    assert "Pferd / Mensch / Haus" in set(stored.findings.question)
    assert ("accuracy_gap" in set(stored.findings.measure)) == (number in {"01", "09"})


def test_13_falls_back_to_the_pictograms_trend(execute, offline):
    stored = execute("13", model="python:seeded.encoder", dataset="auto")
    assert stored.findings.measure[0] == "trend"
    assert "ran on pictograms" in stored.record["fallbacks"][0]


def test_14_analyses_the_stories_and_keeps_the_authors_replies_apart(execute, public):
    public(authors.replies)
    stored = execute("14", dataset="auto")
    assert set(stored.findings.model) == {"GPT-4o mini"}
    assert (stored.folder / "authors_modes.csv").exists()
    theirs = pd.read_csv(stored.folder / "authors_findings.csv")
    assert set(theirs.model) == {"GPT-4V", "Gemini", "LLaVA-1.5", "Llama-2"}


def test_14_goes_on_without_its_data(execute, offline):
    record = execute("14", dataset="auto").record
    assert {"the stories", "the authors' replies", "the authors' totals"} <= {
        part["part"] for part in record["not_run"]
    }
