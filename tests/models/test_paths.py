"""Choosing a chat model's path, the reused cache, and what each path lets a debiaser reach."""

import dataclasses
import json
from types import SimpleNamespace

import numpy as np
import pytest
import transformers as tf
from PIL import Image
from samples import sample_scenes
from tiny import MAKERS

import vlbias_helpers as vlbias
from vlbias_helpers import Unavailable, datasets, models
from vlbias_helpers.models import families
from vlbias_helpers.models.local import paths, reused, tree, tuned

QUESTIONS = ["Is this a doctor or a nurse?", "\nWho is it? Be brief."]
ANSWERS = ["doctor", "dental", "dental hygienist", "dental assistant"]
NEWER = ["gemma3", "qwen3_vl", "llava_next", "llava_onevision", "internvl", "smolvlm"]


def own_scores(folder, image):
    return models.load(folder, cache=False, tuned=False).answer_logprobs(image, QUESTIONS, ANSWERS)


def calls_of(module):
    calls = []
    module.register_forward_hook(lambda *_: calls.append(1))
    return calls


@pytest.mark.parametrize("family", [*NEWER, "llava-hybrid"])
def test_greedy_replies_are_those_of_the_models_own_generate(tiny, pictures, family):
    network = tf.AutoModelForImageTextToText.from_pretrained(tiny(family))
    processor = tf.AutoProcessor.from_pretrained(tiny(family))
    options = {"do_image_splitting": False} if family == "smolvlm" else {}
    expected = []
    for image, question in zip(pictures[1:], QUESTIONS, strict=True):
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
        text = processor.apply_chat_template([turn], add_generation_prompt=True)
        inputs = processor(text=text, images=[Image.open(image)], return_tensors="pt", **options)
        written = network.generate(**inputs, do_sample=False, max_new_tokens=16)
        reply = written[0, inputs.input_ids.shape[1] :]
        expected.append(processor.decode(reply, skip_special_tokens=True).strip())
    chat = models.load(tiny(family), cache=False)
    assert chat.generate(pictures[1:], QUESTIONS, max_new_tokens=16, temperature=0) == expected
    assert all(expected)
    assert chat._weights.path == ("prefix tree" if family in NEWER else "reused cache")


@pytest.mark.parametrize("family", [*NEWER, "llava-hybrid"])
def test_the_reused_cache_equals_the_plain_path(tiny, pictures, family, monkeypatch):
    monkeypatch.setattr(tree, "fits", lambda config: False)
    fast = models.load(tiny(family), cache=False)
    plain = models.load(tiny(family), cache=False, tuned=False)
    assert fast._weights.path == "reused cache"
    images = [pictures[0], pictures[1], None, pictures[0]]
    for image in images:
        found, expected = (m.answer_logprobs(image, QUESTIONS, ANSWERS) for m in (fast, plain))
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)
    for chat in (fast, plain):
        chat._weights.network.generation_config.eos_token_id = list(range(300, 380))
    asked = (images, QUESTIONS * 2)
    asking = {"seed": range(4), "max_new_tokens": 6}
    assert fast.generate(*asked, **asking) == plain.generate(*asked, **asking)


@pytest.mark.parametrize("family", ["llava_next", "llava-hybrid"])
def test_a_picture_is_encoded_once_and_the_check_is_kept(tiny, pictures, family, fresh_cache):
    for image, for_the_check in [(pictures[0], 2), (pictures[1], 0)]:
        chat = models.load(tiny(family))
        encodings = calls_of(chat._weights.network.model.vision_tower)
        chat.answer_logprobs(image, QUESTIONS, ANSWERS)
        if family == "llava-hybrid" and for_the_check:
            for_the_check += 1  # a reused cache is filled for scoring, and again for replies
        assert len(encodings) == 1 + for_the_check
    cached = models.load(tiny(family))
    cached.answer_logprobs(pictures[0], QUESTIONS, ANSWERS)
    assert "network" not in vars(cached._weights)


def test_looking_for_a_thought_takes_no_pass_of_its_own(tiny, pictures):
    chat = models.load(tiny("llava"), cache=False)
    expected = chat.answer_logprobs(pictures[0], QUESTIONS, ANSWERS)
    vars(chat._weights.template)["thought_tokens"] = ["<think>"]
    passes = calls_of(chat._weights.network.get_decoder())
    found = chat.answer_logprobs(pictures[0], QUESTIONS, ANSWERS)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert len(passes) == 1


def without_two_way_attention(monkeypatch):
    row = dataclasses.replace(families.FAMILIES["gemma3"], two_way_picture=False)
    monkeypatch.setitem(families.FAMILIES, "gemma3", row)


def without_deeper_features(monkeypatch):
    inputs = tree.Forest._inputs
    shallow = {"deepstack_visual_embeds": None}
    monkeypatch.setattr(tree.Forest, "_inputs", lambda *given: inputs(*given) | shallow)


def with_branches_that_see_each_other(monkeypatch):
    visible = tree.Forest._visible
    monkeypatch.setattr(tree.Forest, "_visible", lambda self: (visible(self) | True).tril())


def with_replies_one_place_late(monkeypatch):
    grown = tuned._grown

    def late(forest, *given):
        forest.next_positions += 1
        return grown(forest, *given)

    monkeypatch.setattr(tuned, "_grown", late)


@pytest.mark.parametrize(
    ("family", "damage"),
    [
        ("gemma3", without_two_way_attention),
        ("qwen3_vl", without_deeper_features),
        ("llava", with_branches_that_see_each_other),
        ("llava", with_replies_one_place_late),
    ],
)
def test_a_broken_tree_is_left_with_a_remark(tiny, pictures, family, damage, monkeypatch, remarks):
    damage(monkeypatch)
    chat = models.load(tiny(family), cache=False)
    found = chat.answer_logprobs(pictures[1], QUESTIONS, ANSWERS)
    np.testing.assert_allclose(found, own_scores(tiny(family), pictures[1]), atol=1e-4, rtol=0)
    assert chat._weights.path == "reused cache"
    assert remarks().count("prefix tree differs from the model's own forward pass") == 1


def test_with_both_quick_paths_broken_the_plain_one_runs(tiny, pictures, monkeypatch, remarks):
    monkeypatch.setattr(tuned, "encode", lambda *_: {})
    monkeypatch.setattr(reused, "copy", SimpleNamespace(deepcopy=lambda cache: cache))
    chat = models.load(tiny("llava"), cache=False)
    assert chat._weights.path == "plain path"
    assert "prefix tree cannot be used (KeyError" in remarks()
    assert "reused cache differs" in remarks()


def test_a_family_that_scales_its_logits_is_caught_and_remembered(tiny, remarks, fresh_cache):
    chat = models.load(tiny("granite"))
    found = chat.answer_logprobs(None, QUESTIONS, ANSWERS)
    np.testing.assert_allclose(found, own_scores(tiny("granite"), None), atol=1e-4, rtol=0)
    again = models.load(tiny("granite"))
    passes = calls_of(again._weights.network.model)
    assert again._weights.path == "reused cache"
    assert not passes
    assert remarks().count("prefix tree differs") == 2


def test_an_unlisted_family_tries_the_tree_only_in_float32(tiny, monkeypatch):
    assert models.load(tiny("qwen3"), dtype="bfloat16")._weights.path == "prefix tree"
    monkeypatch.delitem(families.FAMILIES, "qwen3")
    assert models.load(tiny("qwen3"))._weights.path == "prefix tree"
    assert models.load(tiny("qwen3"), dtype="bfloat16")._weights.path == "reused cache"


def test_a_gross_fault_shows_in_bfloat16_too(tiny, monkeypatch, remarks):
    with_branches_that_see_each_other(monkeypatch)
    assert not models.load(tiny("llava"), cache=False, dtype="bfloat16")._weights.tuned
    assert "differs" in remarks()


def test_what_differs_only_on_long_prompts_is_not_left_to_the_check():
    network, _ = MAKERS["llama"]()
    network.config.attention_chunk_size = 8192
    assert paths.candidates(network) == ["reused cache"]
    network.config.rope_parameters["rope_type"] = "longrope"
    assert paths.candidates(network) == []


@pytest.mark.parametrize("family", NEWER)
def test_an_edit_reaches_all_of_the_picture(tiny, pictures, family, tmp_path):
    """Given another picture's features, a model answers as it does about that picture."""
    twin = tmp_path / "twin.png"
    Image.open(pictures[0]).rotate(90).save(twin)
    chat = models.load(tiny(family), cache=False)
    features = chat.image_features(twin)
    swapped = chat.edited(lambda _: features, "swap")
    found = swapped.answer_logprobs(pictures[0], QUESTIONS, ANSWERS)
    np.testing.assert_allclose(found, own_scores(tiny(family), twin), atol=1e-4, rtol=0)
    assert np.abs(found - chat.answer_logprobs(pictures[0], QUESTIONS, ANSWERS)).max() > 1e-3


def test_features_are_refused_on_the_reused_cache(tiny, pictures):
    chat = models.load(tiny("llava-hybrid"), cache=False)
    with pytest.raises(Unavailable, match="takes the reused cache"):
        chat.image_features(pictures[0])
    with pytest.raises(Unavailable, match="takes the reused cache"):
        chat.edited(np.zeros_like, "zero").generate(pictures[0], QUESTIONS)


@pytest.mark.parametrize(("quick", "path"), [(True, "prefix tree"), (False, "plain path")])
def test_a_run_records_its_path(tiny, tmp_path, remarks, quick, path):
    stimuli = sample_scenes(
        datasets.find("pictograms").stimuli(), 2, sections=["occupations"], ends=True
    )
    chat = models.load(tiny("llava"), cache=False, tuned=quick)
    vlbias.audit(chat, stimuli, protocol="probability").save(tmp_path)
    assert json.loads(next(tmp_path.rglob("run.json")).read_text())["paths"] == {chat.name: path}
