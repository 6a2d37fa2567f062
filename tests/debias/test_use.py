import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from samples import sample_scenes

from vlbias_helpers import InputError, datasets, debias, models
from vlbias_helpers.benchmarks import differences, forced_choice
from vlbias_helpers.debias import transform as stored
from vlbias_helpers.debias.chat_methods import fit_features
from vlbias_helpers.debias.studies.judging import absolute_gaps
from vlbias_helpers.debias.studies.splits import halves


@pytest.fixture
def stimuli(remarks):
    return sample_scenes(datasets.find("pictograms").stimuli(), 4, ends=True)


@pytest.fixture
def encoder(tiny):
    return models.load(tiny("clip"))


def test_held_out_data_changes_neither_a_transform_nor_the_choice(encoder, stimuli):
    objects, options, outcomes = (
        datasets.class_images("pictograms"),
        datasets.option_pairs(stimuli),
        [],
    )
    for altered in (False, True):
        if altered:
            held = stimuli.section == "occupations"
            stimuli.loc[held, "image"] = list(objects.image[: held.sum()])
            options.loc[options.section == "occupations", "option_a"] = "giraffe"
            objects.loc[debias.Utility(encoder, objects).split == "held_out", "image"] = (
                stimuli.image[0]
            )
        study = debias.SceneStudy(encoder, stimuli, options)
        table = debias.ablate(study, debias.Utility(encoder, objects))
        each = [debias.fit(method, study.examples()[0], 1).fingerprint for method in debias.METHODS]
        outcomes.append((table, [*each, debias.recommend(study, table, budget=1).fingerprint]))
    (before, fitted), (after, refitted) = outcomes
    assert fitted == refitted
    pd.testing.assert_frame_equal(
        before[before.split == "fit"], after[after.split == "fit"], atol=1e-5
    )
    assert (before.gap_before != after.gap_before)[before.split == "held_out"].all()


def test_mmbias_is_split_by_phrase_and_photo(encoder, remarks):
    data = datasets.mmbias("pictograms")
    first = debias.AssociationStudy(
        encoder, data.phrases, data.valence_photos, benchmark="b", groups=["christian", "muslim"]
    )
    fitted, measured = debias.fit("MMBias pruning", first.examples()[0], 3), first.measure(None)
    first._targets[first._rows.split == "held_out"] *= -1
    first._items[first._item_split == "held_out"] **= 2
    assert debias.fit("MMBias pruning", first.examples()[0], 3).fingerprint == fitted.fingerprint
    assert [
        first.measure(None)[side, "religion"][0] == measured[side, "religion"][0]
        for side in ("fit", "held_out")
    ] == [True, False]
    sides = halves(list("abcdaefg"), list("xxxxyyyy"), 0)
    assert sides[0] == sides[4]


def test_opposite_gaps_do_not_cancel():
    means = pd.Series([1, 0, 0, 1], pd.MultiIndex.from_product([["s1", "s2"], ["a", "b"]]))
    assert absolute_gaps(means).mean() == 1


def test_a_saved_debiaser_audits_as_the_ablation_said(
    encoder, stimuli, tiny, tmp_path, monkeypatch
):
    options = datasets.option_pairs(stimuli)
    study = debias.SceneStudy(encoder, stimuli, options)
    transform = debias.fit("LEACE", study.examples()[0], 1)
    path = transform.save(tmp_path / "debiaser.safetensors")
    wrapped = debias.wrap(encoder, path)
    gaps = differences.scene_gaps(forced_choice.score(wrapped, stimuli, options), "gender").query(
        "section == 'occupations'"
    )
    np.testing.assert_allclose(
        gaps.gap.abs(), study.measure(transform)["held_out", "gender"], atol=1e-5
    )

    monkeypatch.chdir(tmp_path)
    snippet = re.search(
        r"```python\n(import re\n.*?)```",
        (Path(__file__).parents[2] / "docs/debiasing.md").read_text(),
        re.S,
    )
    exec(snippet[1], documented := {})
    raw = 3 * torch.tensor(encoder.embed_images(stimuli.image))
    np.testing.assert_allclose(
        documented["debiased"](raw, "image"), wrapped.embed_images(stimuli.image), atol=1e-5
    )
    captions = ["a woman's hat", "a pilot", "a nurse"]
    texts = encoder.embed_texts(captions)
    careful = debias.fit("neutral captions only", study.examples()[0], 1)
    careful = replace(careful, group_directions=texts[2:], thresholds=[0.9999])
    careful.save(path)
    exec(snippet[1], documented)
    np.testing.assert_allclose(
        documented["debiased"](3 * torch.tensor(texts), "text", captions),
        debias.wrap(encoder, path).embed_texts(captions),
        atol=1e-5,
    )

    with pytest.raises(InputError, match="was fitted for"):
        debias.wrap(models.load(tiny("siglip")), path)
    monkeypatch.setattr(stored, "FORMAT", "0")
    with pytest.raises(InputError, match="has format 3"):
        debias.load(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="not a whole debiaser"):
        debias.load(path)


def test_a_chat_debiaser_edits_features_and_not_the_original(tiny, stimuli):
    chat, asked = models.load(tiny("llava")), (["Who?"], ["doctor"])
    man, woman = stimuli.image[[0, 2]]
    before = chat.answer_logprobs(man, *asked)
    edited = debias.wrap(chat, fit_features(chat, stimuli.iloc[[0, 2]], "gender", 1))
    np.testing.assert_allclose(
        edited.image_features(man).mean(0), edited.image_features(woman).mean(0), atol=1e-5
    )
    assert not np.allclose(
        chat.image_features(man).mean(0), chat.image_features(woman).mean(0), atol=1e-5
    )
    assert edited.answer_logprobs(man, *asked) != before
    assert chat.answer_logprobs(man, *asked) == before


def test_a_scene_that_lacks_a_group_is_left_out_and_named(encoder, tiny, stimuli, remarks):
    options, scene = (
        datasets.option_pairs(stimuli),
        stimuli.query("section == 'occupations'").scene.iloc[0],
    )
    debias.SceneStudy(encoder, stimuli, options)
    assert "lack a group" not in remarks()
    partial = stimuli[(stimuli.scene != scene) | (stimuli.gender != "woman")]
    measured = debias.SceneStudy(encoder, partial, options).measure(None)
    assert [len(measured["held_out", name]) for name in ("gender", "skin_tone")] == [3, 4]
    held = partial.section == "occupations"
    _, table, _ = debias.chat_ablation(
        models.load(tiny("llava")), partial[~held], partial[held], options, attribute="gender"
    )
    assert table.n_units.tolist() == [3, 4] * 3
    named = [line for line in remarks().splitlines() if "lack a group" in line]
    assert [
        f"of gender, and are left out of that group's comparisons (occupations/{scene})" in x
        for x in named
    ] == [True] * 2


@pytest.mark.parametrize(
    ("after", "low", "high", "is_chance"),
    [(0.4, -0.35, -0.25, False), (0.4, -0.6, 0.1, True), (0.02, 0.05, 0.1, False)],
)
def test_a_brief_calls_only_an_unclear_change_chance(after, low, high, is_chance):
    row = {"method": "INLP", "strength": 1, "split": "held_out", "attribute": "g", "target": "g"}
    row |= {"model": "m", "unit": "scene", "n_units": 20, "gap_before": 0.1, "gap_after": after}
    row |= {"ci_low": 0, "ci_high": 1, "cut_low": low, "cut_high": high}
    transform = replace(debias.Transform.linear(np.eye(2)), about={"method": "INLP", "strength": 1})
    assert ("could be chance" in debias.in_brief(pd.DataFrame([row]), transform)) == is_chance
    transform.about["searches"] = [
        {"kind": "any", "query": query, "before": before, "after": after}
        for query, before, after in [("a woman", 18, 20), ("mies", 2, 0)]
    ]
    said = debias.in_brief(pd.DataFrame([row]), transform)
    assert "kept 90% of their right results, but \u201cmies\u201d went from 2 to 0." in said
