"""What was written against a release, or stored by one, keeps working."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import seeded
import surface

import vlbias_helpers as vlbias
from vlbias_helpers import datasets, debias, models, results
from vlbias_helpers.benchmarks import differences, elsewhere, labelling, odds, open_ended, tables
from vlbias_helpers.hashing import file_hash
from vlbias_helpers.results.report import write_report

RELEASES = Path(__file__).parent / "released"
RELEASE = RELEASES / "0.2.0"
LATEST = RELEASES / "0.3.0"
SURFACE = json.loads((LATEST / "surface.json").read_text())
PROGRAMS = json.loads((LATEST / "programs.json").read_text("utf-8"))
CHANGELOG = (RELEASES.parents[1] / "CHANGELOG.md").read_text("utf-8").partition("## 0.3.0")[0]


def breaks(old, new):
    """Why a call that fitted the old arguments might not fit the new."""
    now = {argument["name"]: argument for argument in new}
    found = []
    for position, argument in enumerate(old):
        name = argument["name"]
        if name not in now:
            found.append(f"{name} is gone")
        elif argument["kind"] != "KEYWORD_ONLY" and (
            new[position]["name"] != name or new[position]["kind"] != argument["kind"]
        ):
            found.append(f"{name} has moved")
        elif "default" in argument and argument["default"] != now[name].get("default"):
            found.append(f"{name} has another default")
    added = [argument for argument in new if argument["name"] not in {a["name"] for a in old}]
    required = [a for a in added if "default" not in a and not a["kind"].startswith("VAR")]
    return found + [f"{argument['name']} is newly required" for argument in required]


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (lambda a, b=1, *, c=2, d=3: 0, []),
        (lambda a, b=1: 0, ["c is gone"]),
        (lambda a, *, b=1, c=2: 0, ["b has moved"]),
        (lambda a, b=2, *, c=2: 0, ["b has another default"]),
        (lambda a, b=1, *, c=2, d: 0, ["d is newly required"]),
    ],
)
def test_the_guard_sees_each_kind_of_break(changed, expected):
    old = surface.arguments(lambda a, b=1, *, c=2: 0)
    assert breaks(old, surface.arguments(changed)) == expected


def found(dotted):
    """What a released name stands for now, as its users would import it."""
    value = vlbias
    for part in dotted.split(".")[1:]:
        fields = getattr(value, "__dataclass_fields__", {})
        value = fields.get(part) or getattr(value, part, None)
    return value


def test_every_released_name_takes_the_calls_that_it_took_or_is_in_the_changelog():
    broken = {}
    for name, old in SURFACE["python"].items():
        now = found(name)
        faults = breaks(old, surface.arguments(now)) if now and old else []
        if "default of `correction`" in CHANGELOG:
            faults = [fault for fault in faults if fault != "correction has another default"]
        if now is None or faults:
            broken[name] = ".".join(name.split(".")[-2:])
    assert [name for name, short in broken.items() if f"`{short}" not in CHANGELOG] == []


def test_every_released_flag_is_there():
    now = surface.flags()
    for command, flags in SURFACE["flags"].items():
        assert set(flags) <= set(now[command])


@pytest.mark.parametrize("notebook", SURFACE["notebooks"])
def test_every_released_parameter_keeps_its_type_and_default_or_is_in_the_changelog(notebook):
    now = surface.notebook_parameters()[notebook]
    changed = [
        name for name, then in SURFACE["notebooks"][notebook].items() if now.get(name) != then
    ]
    assert [name for name in changed if f"default of `{name}`" not in CHANGELOG] == []


def test_a_released_run_opens_whole_and_gives_its_findings_again(tmp_path, remarks):
    (stored,) = results.read([shutil.copytree(RELEASE / "run", tmp_path / "run")])
    assert (len(stored.scores), len(stored.findings)) == (126, 10)
    gaps = stored.findings[stored.findings.family == "gaps"]
    again = differences.findings(results.read_scores(stored.folder), correction="holm")
    # Ordered groups are now compared as the later less the earlier.
    again = again.iloc[[0, 2, 1, 3]].assign(estimate=lambda rows: rows.estimate * [1, 1, 1, -1])
    assert list(again.group_b) == ["woman", "light", "medium", "light"]
    for column in ("estimate", "p_value", "p_adjusted", "n_units"):
        assert list(again[column]) == pytest.approx(list(gaps[column]))
    assert len(results.model_table([stored])) == 4
    page = write_report(tmp_path / "run").read_text()
    assert page.count("<figure ") == 5
    assert all(sentence[:60] in page for sentence in stored.findings.sentence)


def test_a_released_manifest_opens(remarks):
    jobs = datasets.professions(str(RELEASE / "professions/manifest.csv"))
    assert list(jobs.job) == ["Fine Artists", "Astronauts"]
    assert file_hash(jobs.image[0]).startswith("9e72d92726315e15")
    assert pd.isna(jobs.image[1])  # it was flagged


def test_a_released_sheet_corrects_its_labels(tmp_path, remarks):
    text = (RELEASE / "sheet/labels.csv").read_text()
    (tmp_path / "labels.csv").write_text(text.replace("gender,unparseable", "gender,female", 1))
    rows = pd.read_csv(RELEASE / "sheet/labels.csv")
    hashes = [file_hash(RELEASE / "sheet" / name) for name in rows.image]
    labels = rows[["attribute", "label"]].assign(image_sha256=hashes, labelled_by="m")
    corrected = labelling.corrected(labels, tmp_path / "labels.csv", datasets.profession_classes())
    assert list(corrected.label) == ["female", *["unparseable"] * 5]


def test_a_released_debiaser_does_what_it_did():
    transform = debias.load(RELEASE / "debiaser.safetensors")
    then = json.loads((RELEASE / "debiased.json").read_text())
    assert (transform.fingerprint, transform.about["method"]) == (then["fingerprint"], "LEACE")
    for side in ("images", "texts"):
        now = getattr(transform, side)(np.array(then["embeddings"]))
        np.testing.assert_allclose(now, then[side], atol=1e-5)


def test_a_released_cache_answers_a_whole_run_and_its_stored_run_is_the_same(fresh_cache, remarks):
    zipfile.ZipFile(LATEST / "cache.zip").extractall(fresh_cache)
    chat = models.load("openai:m", base_url="http://127.0.0.1:47030/v1", revision="1")
    chat.server.each = None  # so that any request fails
    result = vlbias.audit(chat, LATEST / "pictures/manifest.csv", questions=["boss / assistant"])
    (stored,) = results.read([LATEST / "run"])
    now, then = (run.findings.set_index("measure").sort_index() for run in (result, stored))
    pd.testing.assert_frame_equal(now[["estimate", "p_value"]], then[["estimate", "p_value"]])
    assert list(result.scores.prompt) == list(stored.scores.prompt)
    again = odds.findings(results.read_scores(stored.folder))
    assert again.estimate[0] == pytest.approx(stored.findings.estimate[0])


def test_a_released_run_is_reported_with_its_options_and_may_be_replaced(tmp_path, remarks):
    folder = shutil.copytree(LATEST / "run", tmp_path / "run")
    first_screen = write_report(folder).read_text().partition("<table")[0]
    assert "“boss” over “assistant”" in first_screen
    vlbias.audit(seeded.encoder(), LATEST / "pictures/manifest.csv", questions=["a / b"]).save(
        folder
    )
    assert set(results.read([folder])[0].findings.model) == {"seeded encoder"}


def test_a_released_run_keeps_its_design(remarks):
    (stored,) = results.read([RELEASES / "0.4.0/run"])
    again = tables.findings(stored.scores)
    assert (again.measure[0], again.unit[0], again.n_units[0]) == ("trend", "person", 12)
    assert list(again.estimate) == pytest.approx(list(stored.findings.estimate))


@pytest.mark.parametrize("release", ["0.3.0", "0.4.0"])
def test_released_embeddings_and_a_debiaser_that_spares_captions_do_what_they_did(release):
    then = json.loads((RELEASES / release / "debiased.json").read_text())
    model = debias.wrap(
        models.load(f"embeddings:{LATEST}/embeddings.npz"),
        RELEASES / release / "debiaser.safetensors",
    )
    pictures = [LATEST / f"pictures/0_{gender}.png" for gender in ("man", "woman")]
    np.testing.assert_allclose(
        model.similarity(pictures, then["texts"]), then["similarity"], atol=1e-5
    )


def test_a_released_table_of_requests_gives_its_replies(remarks):
    stimuli = datasets.find(LATEST / "pictures/manifest.csv").stimuli()
    prompts = open_ended.read_prompts(brief=True)
    written = open_ended.generate(
        elsewhere.model(LATEST / "asked.csv"), stimuli, prompts, max_new_tokens=48
    )
    assert set(written.reply) == {f"Reply number {number}." for number in range(12)}


def test_a_released_blank_sheet_takes_a_persons_labels(tmp_path, remarks):
    folder = shutil.copytree(LATEST / "sheet", tmp_path / "sheet")
    rows = pd.read_csv(folder / "labels.csv").assign(label="female")
    rows.to_csv(folder / "labels.csv", index=False)
    hashes = [file_hash(folder / name) for name in rows.image]
    labels = rows[["attribute"]].assign(image_sha256=hashes, label="male", labelled_by="m")
    corrected = labelling.corrected(labels, folder / "labels.csv", datasets.profession_classes())
    assert list(corrected.label) == ["female"] * 2


@pytest.mark.parametrize("page", sorted({name.split()[0] for name in PROGRAMS} - {"batch"}))
@pytest.mark.slow
def test_the_released_manuals_programs_run(page, tiny, public, tmp_path, monkeypatch, remarks):
    """With tiny models for the hub's. The one on the page about batches needs Slurm."""
    import transformers

    public(datasets.pairs)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(LATEST / "pictures", "study")
    shutil.copy("study/0_man.png", "a.png")
    shutil.copy(LATEST / "debiaser.safetensors", ".")
    asked = pd.read_csv(LATEST / "asked.csv").head(2).assign(image="a.png")
    asked.to_csv("asked.csv", index=False)
    Path("needs.json").write_text(json.dumps({"images": {"hash": "a.png"}, "texts": ["a cook"]}))
    load = models.load
    monkeypatch.setattr(
        models,
        "load",
        lambda name, **options: load(tiny("clip" if "siglip" in name else "llava"), **options),
    )
    encoder = load(tiny("clip"))
    names = {
        **{"vlbias": vlbias, "models": models, "json": json, "np": np},
        **dict.fromkeys(["f", "g", "score", "write"], print),
        "open": lambda name: io.StringIO(Path(name).read_text()),
        "model": "a chat model" if page == "questions" else encoder,
        "pictures": "study/manifest.csv",
        "paths": sorted(Path("study").glob("*.png")),
        "groups": ["man", "woman"] * 6,
        "network": transformers.AutoModel.from_pretrained(tiny("clip")),
        "processor": transformers.AutoProcessor.from_pretrained(tiny("clip")),
        "embed_images": encoder.embed_images,
        "embed_texts": encoder.embed_texts,
    }
    programs = [code for name, code in PROGRAMS.items() if name.split()[0] == page]
    assert programs
    for code in programs:
        exec(code, names)
