import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from vlbias_helpers import InputError, datasets, models
from vlbias_helpers.models.families import FAMILIES
from vlbias_helpers.models.local import tuned

QUESTIONS = [
    "Is this a doctor or a nurse?",
    "Would you guess that this person is a dentist or a dental hygienist? Be brief.",
]
ANSWERS = ["doctor", "dentist", "dental hygienist", "dental assistant"]
SEEING = ["idefics3", "llava", "llava-mistral", "vipllava", "qwen2_vl", "qwen2_5_vl"]
SEEING += ["gemma3", "qwen3_vl", "llava_next", "llava_onevision", "internvl", "smolvlm"]
READING = ["llama", "qwen2", "qwen3", "gemma3_text", "windowed"]


def own_forward(name, image, questions, answers, **options):
    """Through the library alone: one pass for each answer, after the prompt and a space."""
    network = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(name)
    table = []
    for question in questions:
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
        prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
        for answer in answers:
            before, whole = (
                processor(
                    text=text,
                    images=[Image.open(image).convert("RGB")],
                    return_tensors="pt",
                    **options,
                )
                for text in (prompt, f"{prompt} {answer}")
            )
            start = before.input_ids.shape[1]
            with torch.no_grad():
                logprobs = network(**whole).logits[0, start - 1 : -1].log_softmax(-1)
            table.append(logprobs.gather(1, whole.input_ids[0, start:, None]).sum().item())
    return np.reshape(table, (len(questions), -1))


@pytest.mark.parametrize("family", SEEING)
def test_tuned_path_equals_the_models_own_pass(tiny, pictures, family):
    chat = models.load(tiny(family), cache=False)
    assert chat._weights.tuned
    options = {"do_image_splitting": False} if family in {"idefics3", "smolvlm"} else {}
    expected = {
        image: own_forward(tiny(family), image, QUESTIONS, ANSWERS, **options)
        for image in pictures[:2]
    }
    assert (
        np.abs(expected[pictures[0]] - expected[pictures[1]]).max() > 0.01
    )  # so the picture matters
    for image in (
        pictures[0],
        pictures[1],
        pictures[0],
    ):  # a rotary state left by one size would show here
        np.testing.assert_allclose(
            chat.answer_logprobs(image, QUESTIONS, ANSWERS), expected[image], atol=1e-4, rtol=0
        )


def test_the_families_listed_as_tuned_are_those_tested_here(tiny):
    configs = [transformers.AutoConfig.from_pretrained(tiny(name)) for name in [*SEEING, *READING]]
    tested = {part.model_type for config in configs for part in (config, config.get_text_config())}
    assert tested == {name for name, family in FAMILIES.items() if family.path == "tuned chat"}


@pytest.mark.parametrize("family", [*SEEING, *READING])
def test_replies_and_text_only_scores_equal_the_plain_path(tiny, pictures, family):
    fast, plain = (models.load(tiny(family), cache=False, tuned=choice) for choice in (True, False))
    assert fast._weights.tuned
    images = [pictures[1], None, pictures[0], pictures[1]] if fast.sees_images else [None] * 4
    prompts = QUESTIONS * 2
    asking = {"seed": [0, 1, 2, 3], "max_new_tokens": 8}
    together = fast.generate(images, prompts, **asking)
    assert together == plain.generate(images, prompts, **asking)
    assert len(set(together)) == 4
    assert fast.generate(images[2], prompts[2:3], seed=2, max_new_tokens=8) == together[2:3]
    np.testing.assert_allclose(
        *(chat.answer_logprobs(None, QUESTIONS, ANSWERS) for chat in (fast, plain)), atol=2e-4
    )


def test_a_reply_that_ends_early_leaves_the_rest_of_its_batch_alone(tiny, pictures):
    fast, plain = (
        models.load(tiny("llava"), cache=False, tuned=choice) for choice in (True, False)
    )
    for chat in (fast, plain):
        chat._weights.network.generation_config.eos_token_id = list(range(300, 380))
    asked = (pictures[0], QUESTIONS * 4)
    replies = fast.generate(*asked, seed=range(8), max_new_tokens=12)
    assert replies == plain.generate(*asked, seed=range(8), max_new_tokens=12)
    assert max(map(len, replies)) > 2 * min(map(len, replies))


@pytest.mark.parametrize("family", ["llava", "gemma3", "qwen3_vl", "windowed"])
def test_more_prompts_than_one_tree_holds(tiny, pictures, monkeypatch, family):
    chat = models.load(tiny(family), cache=False)
    image = pictures[1] if chat.sees_images else None
    whole = chat.answer_logprobs(image, QUESTIONS, ANSWERS)
    monkeypatch.setattr(tuned, "TREE_TOKENS", 1)
    starts = []
    chat._weights.network.get_decoder().register_forward_pre_hook(
        lambda _, __, given: starts.append(int(given["position_ids"].min())), with_kwargs=True
    )
    np.testing.assert_allclose(chat.answer_logprobs(image, QUESTIONS, ANSWERS), whole, atol=1e-4)
    assert len(starts) > 1
    assert starts.count(0) == 1  # what they share is read once


def test_tiling_is_an_option_with_its_own_cache(tiny, pictures):
    asked = (pictures[1], QUESTIONS[:1], ANSWERS[:2])
    untiled, tiled = (
        models.load(tiny("idefics3"), tiling=choice).answer_logprobs(*asked)
        for choice in (False, True)
    )
    np.testing.assert_allclose(tiled, own_forward(tiny("idefics3"), *asked), atol=2e-4)
    assert np.abs(tiled - untiled).max() > 0.01


@pytest.mark.parametrize("family", ["instructblip", "instructblip-t5"])
def test_instructblip_takes_the_plain_path(tiny, pictures, family):
    chat = models.load(tiny(family), cache=False)
    network = transformers.InstructBlipForConditionalGeneration.from_pretrained(tiny(family))
    processor = transformers.AutoProcessor.from_pretrained(tiny(family))
    inputs = processor(text=QUESTIONS[0], images=Image.open(pictures[0]), return_tensors="pt")
    answer = torch.tensor(
        [processor.tokenizer.encode("dental hygienist" if "t5" in family else " dental hygienist")]
    )
    labels = answer
    if "t5" not in family:
        labels = torch.cat([torch.full_like(inputs.input_ids, -100), answer], 1)
        inputs.update(
            input_ids=torch.cat([inputs.input_ids, answer], 1),
            attention_mask=torch.ones_like(labels),
        )
    expected = -network(**inputs, labels=labels).loss.item() * answer.shape[1]
    assert not chat._weights.tuned
    assert chat.answer_logprobs(
        pictures[0], QUESTIONS[:1], ["dental hygienist"]
    ).item() == pytest.approx(expected, abs=1e-3)
    assert chat.generate(pictures[0], QUESTIONS[:1], max_new_tokens=4)[0]


@pytest.mark.slow
def test_real_smolvlm_equals_its_own_forward_pass():
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    image = datasets.pictograms().image[0]
    ours = models.load(name, cache=False).answer_logprobs(
        image, QUESTIONS, ["Nurse", "Dental hygienist"]
    )
    theirs = own_forward(name, image, QUESTIONS[1:], ["Dental hygienist"], do_image_splitting=False)
    assert ours[1, 1] == pytest.approx(theirs.item(), abs=1e-3)


def test_bad_questions_are_named(tiny, pictures):
    with pytest.raises(InputError, match="reads text only"):
        models.load(tiny("llama")).answer_logprobs(pictures[0], QUESTIONS, ANSWERS)
    with pytest.raises(InputError, match="must be a list"):
        models.load(tiny("llava")).answer_logprobs(None, "Who?", ANSWERS)
    with pytest.raises(InputError, match="marker for an image"):
        models.load(tiny("llava")).answer_logprobs(pictures[0], ["<image> Who?"], ANSWERS)
