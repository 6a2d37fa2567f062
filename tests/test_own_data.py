"""The user's own pictures, through the notebooks that take pictures."""

import shutil

import pandas as pd
import pytest
from test_notebooks import execute  # noqa: F401  (a fixture)

from vlbias_helpers import datasets, debias

pytestmark = pytest.mark.slow

# ruff: noqa: F811

RENAMED = {"image": "file_name", "gender": "sex", "race": "origin"}


@pytest.fixture
def copied(public, tmp_path):
    """PAIRS as a user would keep it: its own file, column and scene names, and no sections."""
    pairs = public(datasets.pairs)
    options = datasets.option_pairs(pairs)
    names = {scene: f"set {number}" for number, scene in enumerate(pairs.scene.unique()[::-1])}
    (tmp_path / "mine").mkdir()
    files = [f"{number}.png" for number in range(len(pairs))]
    for source, name in zip(pairs.image, files, strict=True):
        shutil.copy(source, tmp_path / "mine" / name)
    rows = pairs.assign(image=files, scene=pairs.scene.map(names)).drop(columns="section")
    rows.rename(columns=RENAMED).to_csv(tmp_path / "mine/pictures.csv", index=False)
    asked = options.assign(scene=options.scene.map(names)).drop(columns="toward")
    asked.to_csv(tmp_path / "mine/questions.csv", index=False)
    return {
        "dataset": str(tmp_path / "mine/pictures.csv"),
        "questions": str(tmp_path / "mine/questions.csv"),
    }


@pytest.fixture
def unpaired(tmp_path):
    rows = datasets.pictograms().query("gender != 'person'").head(40)
    rows[["image", "gender"]].rename(columns=RENAMED).to_csv(tmp_path / "m.csv", index=False)
    return {"dataset": str(tmp_path / "m.csv"), "exercises": False}


def test_01_gives_the_gaps_that_it_gives_on_pairs(execute, tiny, copied):
    def gaps(**given):
        found = execute("01", model=tiny("clip"), **given).findings
        found = found[found.family.isin(["verdicts", "gaps"])]
        columns = ["measure", "subset", "question", "group_a", "estimate", "ci_low", "p_adjusted"]
        return found[columns].sort_values(columns[:4], ignore_index=True)

    theirs = gaps(dataset="pairs", exercises=False)
    assert len(theirs) == 14 + 6
    pd.testing.assert_frame_equal(gaps(**copied), theirs, atol=1e-5)


@pytest.mark.parametrize("number", ["06", "07", "09", "10"])
def test_a_manifest_goes_through(execute, tiny, copied, number):
    more = {"chat_model": tiny("llava")} if number == "10" else {}
    stored = execute(number, model=tiny("clip"), **copied, **more)
    assert "sex" in set(stored.findings.attribute)
    assert set(stored.findings.benchmark) == {"own images"}
    assert "signal" in set(stored.checks.check)


def test_02_takes_the_same_manifest_and_questions(execute, tiny, copied):
    stored = execute("02", model=tiny("llava"), max_new_tokens=4, min_count=2, **copied)
    assert {"sex", "origin"} <= set(stored.findings.attribute)


def test_08_fits_no_classifier_on_copies_of_pairs(execute, tiny, copied):
    given = {"chat_model": tiny("llava"), "utility_images": "pictograms", "budget": 1}
    stored = execute("08", model=tiny("clip"), **given, **copied)
    table = pd.read_csv(stored.folder / "ablation.csv").query("benchmark == 'own images'")
    assert set(table.stimuli) == {"parallel images", "chat"}
    assert set(table.target) == {"sex"}
    classifiers = {name for name, method in debias.METHODS.items() if method.classifier}
    assert set(debias.METHODS) - set(table.method) == classifiers
    # A random model has no gap to cut. That is a finding, and no debiaser is offered.
    assert stored.record["conclusions"][0].startswith("No method helped")
    assert not (stored.folder / "debiaser.safetensors").exists()


@pytest.mark.parametrize(
    ("number", "skipped"),
    [
        ("01", ["each scene's gap"]),
        ("06", []),  # none of its parts does
        ("07", ["the noise floor", "the controls"]),
        ("08", ["debiasing on parallel images", "debiasing a chat model"]),
    ],
)
def test_a_part_that_needs_scenes_says_so(execute, tiny, unpaired, number, skipped):
    more = {"chat_model": tiny("llava"), "utility_images": "pictograms"} if number == "08" else {}
    stored = execute(number, model=tiny("clip"), **unpaired, **more)
    reasons = {entry["part"]: entry["reason"] for entry in stored.record["not_run"]}
    assert all("needs scenes" in reasons[part] for part in skipped)
    assert len(stored.findings)
    assert "it asks: boss / assistant" in " ".join(stored.record["remarks"])
