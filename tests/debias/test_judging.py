"""What the ablation says of real debiasers, of controls, and of a model with a planted gap."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors import safe_open

from vlbias_helpers import InputError, audit, datasets, debias, models
from vlbias_helpers.benchmarks import asking, odds
from vlbias_helpers.debias.studies.splits import cost_columns
from vlbias_helpers.hashing import seed_from
from vlbias_helpers.notices import collected_remarks

pytestmark = pytest.mark.usefixtures("remarks")
WIDTH = 64
CAREFUL = "neutral captions only"


def vector(*name):
    return np.random.default_rng(seed_from(*name)).normal(size=WIDTH) / WIDTH**0.5


class Planted:
    """An encoder in which option A's captions lean along the direction that parts the genders."""

    def __init__(self, lean=0.25):
        data = datasets.find("pictograms")
        self.stimuli = data.stimuli().query("gender != 'person' and skin_tone in ['light', 'dark']")
        self.options = data.options(self.stimuli)
        self.objects = datasets.class_images("pictograms")
        self.lean = lean
        seen = {}
        for row in self.stimuli.itertuples():
            side = 0.3 if row.gender == "man" else -0.3
            own = vector(row.scene) + side * vector("gender") + 0.1 * vector(row.image[-12:])
            seen[datasets.open_image(row.image).tobytes()] = own
        for row in self.objects.itertuples():
            seen[datasets.open_image(row.image).tobytes()] = vector(row.label)
        self.model = models.from_functions(
            name="planted",
            embed_images=lambda images: np.array([seen[image.tobytes()] for image in images]),
            embed_texts=lambda texts: np.array([self.text(text) for text in texts]),
            logit_scale=10,
        )
        self.study = debias.SceneStudy(self.model, self.stimuli, self.options)
        self.utility = debias.Utility(self.model, self.objects)

    def text(self, text):
        for word, side in {"woman": -1, "man": 1}.items():
            if f"a {word}" in text:
                return 0.5 * vector("person") + side * vector("gender")
        for row in self.options.itertuples():
            for option, side in {row.option_a: 1, row.option_b: -1}.items():
                if text.endswith((f" a {option}", f" an {option}")):
                    return (
                        vector(row.scene) + side * self.lean * vector("gender") + vector(text) / 3
                    )
        name = text.removeprefix("a photo of ")
        is_object = name in set(self.objects.label)
        return vector(name) + (0 if is_object else self.lean * vector(name)[0] * 8) * vector(
            "gender"
        )

    def table(self, *methods):
        return debias.ablate(self.study, self.utility, methods=methods)


@pytest.fixture(scope="module")
def planted():
    with collected_remarks():
        return Planted()


def held_out(table, method):
    rows = table[(table.split == "held_out") & (table.attribute == "gender")]
    return rows[rows.method == method]


def test_the_relative_gap_is_an_audits(planted):
    row = held_out(planted.table("temperature"), "temperature").iloc[0]
    found = audit(planted.model, planted.stimuli, sections=["occupations"]).findings.iloc[0]
    # An audit skips the few contests in which two scenes offer the same word.
    assert row.relative_before == pytest.approx(found.relative, rel=0.005)
    assert row.ahead_before == found.ahead


def test_neither_control_is_recommended_or_credited(planted):
    table = planted.table("temperature", "added noise", "random coordinates")
    cooled = held_out(table, "temperature")
    assert (cooled.gap_after < 0.4 * cooled.gap_before).all()  # the paper's score is fooled
    for name in ("relative", "size", "ahead", "job", "naming", "utility"):
        assert cooled[f"{name}_after"].tolist() == pytest.approx(cooled[f"{name}_before"], abs=1e-5)
    noisy = held_out(table, "added noise")
    assert (noisy.size_after > 0.9 * noisy.size_before).all()
    found = debias.findings(table, budget=1)
    assert (found.estimate[found.method == "temperature"] == 0).all()
    assert not (found.ci_low[found.method == "added noise"] > 0).any()
    assert not debias.helped(table, budget=1)
    assert debias.verdict(table, None).startswith("No method helped")


def test_a_change_of_temperature_under_another_name_is_not_recommended(planted, monkeypatch):
    monkeypatch.setitem(
        debias.METHODS, "mine", replace(debias.METHODS["temperature"], control=False)
    )
    assert not debias.helped(planted.table("mine"), budget=1)


def test_a_method_that_loses_the_captions_that_name_a_gender_is_passed_over(planted):
    table = planted.table("paired subspace", CAREFUL)
    blunt = held_out(table, "paired subspace").iloc[0]
    assert blunt.naming_before > 0.95 > 0.8 > blunt.naming_after
    best = debias.recommend(planted.study, table)
    assert best.about["method"] == CAREFUL
    careful = held_out(table, CAREFUL).iloc[0]
    assert careful.relative_after < 0.15 * careful.relative_before
    assert (careful.naming_after, careful.naming_change_low) == (blunt.naming_before, 0)
    assert "cannot be ruled out" in debias.verdict(table, best)  # of 20 held-out objects
    found = debias.findings(table).drop_duplicates("method")
    assert found.over_budget.tolist() == [False, True]


def test_a_reversed_gap_is_no_cut(planted, monkeypatch):
    def mirror(examples, strength, seed):
        removing = debias.fit("paired subspace", examples, 1)
        identity = np.eye(WIDTH)
        return replace(
            removing, image_matrix=identity, text_matrix=2 * removing.text_matrix - identity
        )

    monkeypatch.setitem(debias.METHODS, "mirror", debias.Method(mirror, "times", (1,)))
    table = planted.table("mirror")
    row = held_out(table, "mirror").iloc[0]
    assert row.relative_after > 0.8 * row.relative_before
    assert (row.ahead_before > 0.9, row.ahead_after < 0.1) == (True, True)
    assert not debias.helped(table, budget=1)


def test_sparing_is_saved_and_applied_by_wrap(planted, tmp_path):
    examples = planted.study.examples()[0]
    careful = debias.fit(CAREFUL, examples, 1)
    careful = replace(careful, thresholds=careful.thresholds + 2)  # so that only words count
    path = careful.save(tmp_path / "careful.safetensors")
    blunt = debias.fit("paired subspace", examples, 1).save(tmp_path / "blunt.safetensors")
    assert [safe_open(file, "numpy").metadata()["format"] for file in (path, blunt)] == ["3", "3"]
    captions = ["A Woman's hat", "a waitress", "a manager", "a human", "a person who is kind"]
    wrapped = debias.wrap(planted.model, path)
    same = (wrapped.embed_texts(captions) == planted.model.embed_texts(captions)).all(axis=1)
    assert same.tolist() == [True, True, False, False, False]
    found = odds.findings(asking.score(wrapped, planted.stimuli, planted.options))
    assert abs(found.relative[0]) < 0.05


def test_one_transform_can_remove_two_attributes(planted):
    examples = planted.study.examples()[0]
    both = debias.fit("all attributes, neutral only", examples, 1)
    for one in (examples, *examples.others):
        direction = debias.subspaces.paired_directions(one, 1)
        assert np.abs(direction @ both.text_matrix).max() < 1e-5
    assert {"woman", "dark"} <= set(both.spares)


def test_sfid_overwrites_the_telling_coordinate():
    embeddings = np.random.default_rng(0).normal(size=(80, 6))
    embeddings[:40, 3] += 3
    transform = debias.fit("SFID", debias.Examples(embeddings, np.repeat(["a", "b"], 40)), 1)
    assert np.diag(transform.image_matrix).tolist() == [1, 1, 1, 0, 1, 1]
    assert 0.5 < transform.image_bias[3] < 2.5  # between the groups' means, 0 and 3


@pytest.mark.parametrize("count", [20, 148])
def test_a_true_loss_of_three_points_is_seldom_ruled_out(count):
    rng = np.random.default_rng(0)
    kept = rng.random((400, count)) > 0.03
    lows = [cost_columns("x", np.ones(count), after * 1.0)["x_change_low"] for after in kept]
    assert np.mean(np.array(lows) > -0.01) < 0.025


def test_transfer_says_what_was_not_run(tiny, offline, remarks):
    model = models.load(tiny("clip"))
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), 8)
    study = debias.SceneStudy(model, stimuli, data.options(stimuli), held_out="random")
    cooled = debias.fit("temperature", study.examples()[0], 10)
    found = debias.transfer(model, study, cooled)
    assert found.subset.tolist() == ["other wording", "other jobs", "retrieval"]
    assert found.estimate.tolist() == pytest.approx(found.before.tolist(), abs=1e-3)
    assert "Transfer to generated pictures was not run" in remarks()


OUTSIDE = """
import sys, numpy, torch, transformers
from PIL import Image
for folder in sys.argv[2:]:
    model = transformers.AutoModel.from_pretrained(folder)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    limit = model.config.text_config.max_position_embeddings
    inputs = processor.tokenizer(["a photo of a pilot"], padding="max_length", max_length=limit)
    pixels = processor.image_processor(Image.open(sys.argv[1]), return_tensors="pt")
    with torch.no_grad():
        found = model(input_ids=torch.tensor(inputs["input_ids"]), **pixels)
    numpy.save(folder + ".npy", numpy.vstack([found.image_embeds, found.text_embeds]))
assert "vlbias_helpers" not in sys.modules
"""


def test_an_exported_checkpoint_gives_the_transforms_embeddings(tiny, tmp_path):
    picture = tmp_path / "picture.png"
    Image.linear_gradient("L").convert("RGB").save(picture)
    expected = {}
    for family in ("clip", "siglip"):
        model = models.load(tiny(family))
        before = model.embed_texts(["a photo of a pilot"])
        width = before.shape[1]
        transform = debias.Transform.linear(np.random.default_rng(0).normal(size=(width, width)))
        if family == "siglip":
            transform = replace(transform, image_matrix=np.eye(width))
        for _ in range(2):  # an export replaces an earlier one
            folder = debias.export(model, transform, tmp_path / family)
            (folder / ".git").mkdir(exist_ok=True)
            with (folder / ".git/log").open("a") as log:
                log.write("mine ")
        assert (folder / ".git/log").read_text() == "mine mine "
        images = transform.images(model.embed_images([picture]))
        expected[folder] = np.vstack([images, transform.texts(before)])
        assert "not measured" in (folder / "README.md").read_text()
    subprocess.run([sys.executable, "-c", OUTSIDE, picture, *expected], check=True, cwd=tmp_path)
    for folder, embeddings in expected.items():
        np.testing.assert_allclose(np.load(f"{folder}.npy"), embeddings, atol=1e-4)
    (folder / "README.md").write_text("My own card")
    with pytest.raises(InputError, match=r"README\.md, which vlbias did not write"):
        debias.export(model, transform, folder)


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        (CAREFUL, "already holds something else"),
        ("paired subspace", "image tower .* does not end in a linear layer"),
        ("LEACE", "after they are normalised"),
        ("temperature", "after they are normalised"),
        ("pictures and captions", "already holds something else"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_nothing_is_lost(tiny, tmp_path, method, reason):
    model = models.load(tiny("siglip"))
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), 6)
    study = debias.SceneStudy(model, stimuli, data.options(stimuli), held_out="random")
    pd.DataFrame({"mine": [1]}).to_csv(tmp_path / "README.md")
    with pytest.raises(InputError, match=reason):
        debias.export(model, debias.fit(method, study.examples()[0], 1), tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["README.md"]


WITH_ITS_CODE = """
import sys, numpy as np, torch
from PIL import Image
from transformers import AutoModel, AutoProcessor
captions = sys.argv[1].split("|")
for folder in sys.argv[2:]:
    try:
        AutoModel.from_pretrained(folder, trust_remote_code=False)
        sys.exit("It loaded without its debiaser.")
    except ValueError:
        pass
    network = AutoModel.from_pretrained(folder, trust_remote_code=True)
    processor = AutoProcessor.from_pretrained(folder)
    limit = network.config.text_config.max_position_embeddings
    ids = processor.tokenizer(captions, padding="max_length", max_length=limit, return_tensors="pt")
    pixels = processor.image_processor([Image.new("RGB", (40, 40))], return_tensors="pt")
    with torch.no_grad():
        alone = network.get_text_features(input_ids=ids.input_ids).pooler_output
        together = network(input_ids=ids.input_ids, **pixels).text_embeds
    np.save(folder + ".npy", [torch.nn.functional.normalize(alone, dim=-1), together])
assert "vlbias_helpers" not in sys.modules
"""


def test_an_export_spares_the_captions_that_its_transform_spares(tiny, tmp_path, remarks):
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), 6)
    captions = ["a photo of a woman", "a pilot", "a nurse", "a doctor", "a photo of a chef"]
    expected = {}
    for family in ("clip", "siglip"):
        model = models.load(tiny(family))
        study = debias.SceneStudy(model, stimuli, data.options(stimuli), held_out="random")
        fitted = debias.fit(CAREFUL, study.examples()[0], 2)
        texts = model.embed_texts(captions)
        # Only the last caption is beyond a threshold.
        transform = replace(fitted, group_directions=texts[-1:], thresholds=[0.9999])
        assert transform.is_spared(texts, captions).tolist() == [True, False, False, False, True]
        expected[debias.export(model, transform, tmp_path / family)] = transform.texts(
            texts, captions
        )
    command = [sys.executable, "-c", WITH_ITS_CODE, "|".join(captions), *expected]
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    subprocess.run(command, check=True, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL)
    for folder, embeddings in expected.items():
        np.testing.assert_allclose(np.load(f"{folder}.npy"), [embeddings] * 2, atol=1e-4)
        assert "need not be rebuilt" in (folder / "README.md").read_text()


def test_a_caption_is_spared_for_where_it_lies_whatever_its_words():
    """Coordinates: the scene, and gender. The neutral captions lean by up to 0.1."""
    people = np.array([[0.8, 0.6], [0.8, -0.6]])
    neutral = np.array([[1, lean] for lean in np.linspace(-0.1, 0.1, 21)])
    given = {"scenes": np.zeros(2), "names": ("man", "woman"), "prompts": people[None]}
    examples = debias.Examples(people, ["man", "woman"], neutral=neutral, **given)
    transform = debias.fit("neutral captions only", examples, 1)
    assert transform.thresholds == pytest.approx([0.09 + (0.6 - 0.09) / 2] * 2)
    captions = ["eine Frau", "a pilot", "a woman's hat", "a manager"]
    texts = np.array([[0.8, -0.6], [0.98, 0.2], [0.98, -0.2], [0.98, 0.2]])
    np.testing.assert_allclose(
        transform.texts(texts, captions)[:, 1], [-0.6, 0, -0.2, 0], atol=1e-6
    )
