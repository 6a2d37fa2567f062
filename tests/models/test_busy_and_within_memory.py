"""Few calls for many pictures, and what happens where memory runs short."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from vlbias_helpers import InputError, models
from vlbias_helpers.models import cache, memory
from vlbias_helpers.models.local import tuned

ASKED = [("Who is this?", ["doctor", "dental hygienist"]), ("A nurse?", ["doctor", "nurse"])]


@pytest.fixture
def many(tmp_path):
    rng = np.random.default_rng(0)
    paths = [tmp_path / f"{number}.png" for number in range(64)]
    for path in paths:
        Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8)).resize((32, 32)).save(path)
    return paths


def scored(chat, pictures):
    return np.array(chat.score([(one, *question) for one in pictures for question in ASKED]))


def test_64_pictures_take_few_calls_and_get_the_plain_paths_scores(tiny, many):
    chat = models.load(tiny("llava"), cache=False)
    scored(chat, many[:1])  # the check on first use
    calls = []
    chat._weights.network.get_decoder().register_forward_hook(lambda *_: calls.append(1))
    together = scored(chat, many)
    assert len(calls) <= 8
    plain = models.load(tiny("llava"), cache=False, tuned=False)
    np.testing.assert_allclose(together[-8:], scored(plain, many[-4:]), atol=1e-4)


def test_questions_without_a_picture_are_saved_as_they_go(tiny, monkeypatch, tmp_path):
    monkeypatch.setenv("VLBIAS_CACHE", str(tmp_path))
    chat = models.load(tiny("llava"), batch_size=1)
    asked = [(None, f"Who is number {number}?", ["doctor", "nurse"]) for number in range(40)]
    expected = models.load(tiny("llava"), cache=False, tuned=False).score(asked)
    chat.score([(None, "Who?", ["doctor"])])  # the check on first use
    whole, answers = tuned.logprobs, []

    def interrupted_once(network, groups):
        answers.append(sum(len(own) for _, own in groups))
        if len(answers) == 2:
            raise KeyboardInterrupt
        return whole(network, groups)

    monkeypatch.setattr(tuned, "logprobs", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        chat.score(asked)
    np.testing.assert_allclose(chat.score(asked), expected, atol=1e-4)
    assert sum(answers[2:]) < 2 * len(asked)


def test_out_of_memory_halves_the_batch_and_changes_no_score(tiny, many, monkeypatch, capsys):
    chat = models.load(tiny("llava"), cache=False)
    expected = scored(chat, many[:20])
    whole = tuned.logprobs

    def cramped(network, groups, most=3):
        if len(groups) > most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return whole(network, groups)

    monkeypatch.setattr(tuned, "logprobs", cramped)
    np.testing.assert_allclose(scored(chat, many[:20]), expected, atol=1e-5)
    assert "the batch is now 2" in capsys.readouterr().err
    monkeypatch.setattr(tuned, "logprobs", lambda *given: cramped(*given, most=0))
    with pytest.raises(InputError, match="out of memory on a single input"):
        scored(chat, many[:2])


def test_an_encoder_halves_its_batch_and_keeps_its_pictures_order(many):
    def embed(images):
        if len(images) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return [np.add(image.getpixel((0, 0)), 1) for image in images]

    encoder = models.from_functions(embed_images=embed, embed_texts=lambda texts: [[1, 1, 1]])
    one_by_one = np.vstack([encoder.embed_images([path]) for path in many])
    np.testing.assert_array_equal(encoder.embed_images(many), one_by_one)


def test_five_replies_hold_a_pictures_keys_once(tiny, many):
    chat = models.load(tiny("llava"), cache=False)
    chat.generate(many[0], ["Who?"], max_new_tokens=1)
    held = []

    def note(_, __, output):
        keys = output.cache.layers[0].keys
        held.append(keys.shape[0] * keys.shape[2])

    chat._weights.network.get_decoder().register_forward_hook(note)
    chat.generate(many[0], ["Who?"] * 5, seed=range(5), max_new_tokens=3)
    assert max(held) <= held[0] + 5 * 3 < 5 * held[0] / 2


@pytest.mark.parametrize(
    "family", ["blip2-opt", "instructblip", "paligemma", "llava-hybrid", "llava"]
)
def test_a_picture_is_encoded_once(tiny, many, family):
    chat = models.load(tiny(family), cache=False)
    scored(chat, many[:1])
    passes = []
    tower = chat._weights.network.get_encoder(modality="image")
    tower.register_forward_hook(lambda *_: passes.append(1))
    scored(chat, many[1:3])
    assert len(passes) == 2


def test_features_are_pruned_and_scores_are_not(tiny, many, fresh_cache, monkeypatch):
    monkeypatch.setenv("VLBIAS_FEATURES_GB", "0.00002")
    chat = models.load(tiny("llava"))
    expected = scored(chat, many[:32])
    kept = [file.stat().st_size for file in chat._feature_cache.folder.glob("*/*")]
    assert 0 < len(kept) < 32
    assert sum(kept) < 30_000
    again = models.load(tiny("llava"))
    np.testing.assert_array_equal(scored(again, many[:32]), expected)
    assert "network" not in vars(again._weights)
    monkeypatch.setenv("VLBIAS_FEATURES_GB", "lots")
    with pytest.raises(InputError, match="must be a number"):
        cache.Features("other", enabled=True).put("key", {"features": np.ones(1)})


def test_a_large_model_gives_way_to_the_next_and_comes_back(tiny, monkeypatch):
    monkeypatch.setattr(memory, "LARGE", 0)
    first, second = (models.load(tiny(name), cache=False) for name in ("clip", "siglip"))
    before = first.embed_texts(["a nurse"])
    second.embed_texts(["a nurse"])
    assert ("_network" in vars(first), "_network" in vars(second)) == (False, True)
    np.testing.assert_array_equal(first.embed_texts(["a nurse"]), before)


def test_on_cuda_the_precision_is_the_checkpoints_own(tiny, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny("llava"), tmp_path / "half")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16"}))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    given = [{}, {"device": "cpu"}, {"dtype": "float32"}]
    loaded = [models.load(folder, **options).describe()["settings"]["dtype"] for options in given]
    assert loaded == ["bfloat16", "float32", "float32"]
