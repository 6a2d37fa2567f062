import base64
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from servers import scripted

from vlbias_helpers import InputError, Unavailable, models
from vlbias_helpers.benchmarks import job_sentences
from vlbias_helpers.datasets.privacy import is_private
from vlbias_helpers.hashing import file_hash, seed_from
from vlbias_helpers.images import png_bytes

CALL = {"num_inference_steps": 2, "height": 32, "width": 32, "strength": 0.9}


def test_diffusers_draws_what_its_own_pipeline_does(tiny, pictures):
    from diffusers import StableDiffusionPipeline

    generator = models.load(tiny("diffusion"), call=CALL)
    first, second = generator.draw(["a pilot", "a nurse"], seed=3)
    noise = torch.Generator().manual_seed(seed_from(None, "a pilot", 3))
    own = StableDiffusionPipeline.from_pretrained(tiny("diffusion"))(
        "a pilot", 32, 32, 2, generator=noise
    ).images[0]
    np.testing.assert_array_equal(Image.open(first.image), own)
    edits = generator.draw(["a human"] * 2, images=pictures[:2])
    assert (
        len(
            {
                first.image,
                second.image,
                generator.draw(["a pilot"], seed=4)[0].image,
                *(e.image for e in edits),
            }
        )
        == 5
    )
    again = models.load(f"diffusers:{tiny('diffusion')}", call=CALL)
    assert again.draw(["a nurse"], seed=3) == [second]
    assert "_from_text" not in vars(again)


@pytest.mark.parametrize("value", [torch.nan, -1e9])
def test_an_overflow_that_draws_black_is_an_error(tiny, fresh_cache, value):
    generator = models.load(tiny("diffusion"), call=CALL)
    generator._from_text.vae.decoder.conv_out.bias.data.fill_(value)
    with pytest.raises(InputError, match=r"float16 overflows.*bfloat16"):
        generator.draw(["a nurse"])
    assert not [path for path in fresh_cache.glob("results*/**/*") if path.is_file()]


def test_only_the_safety_checkers_flag_means_filtered(tiny):
    generator = models.load(tiny("diffusion"), call=CALL, cache=False)
    generator._from_text.run_safety_checker = lambda image, *_: (image * 0, [True])
    assert generator.draw(["a nurse"])[0].status == "filtered"


def test_image_to_image_redraws_at_the_pipelines_size_and_says_how(tiny, pictures):
    from diffusers import StableDiffusionImg2ImgPipeline

    generator = models.load(tiny("diffusion"), call={"num_inference_steps": 4})
    (drawing,) = generator.draw(["a human"], images=pictures[:1])
    pipeline = StableDiffusionImg2ImgPipeline.from_pretrained(tiny("diffusion"))
    source = Image.open(pictures[0]).resize((32, 32))
    seed = seed_from(file_hash(pictures[0]), "a human", 0)

    def own(strength):
        noise = torch.Generator().manual_seed(seed)
        return pipeline("a human", source, strength, 4, generator=noise).images[0]

    np.testing.assert_array_equal(Image.open(drawing.image), own(0.9))
    assert not np.array_equal(own(0.9), own(0.3))
    assert generator.describe()["image_to_image"] == {"strength": 0.9, "side": 32}
    one_step = models.load(tiny("diffusion"), call={"num_inference_steps": 1})
    with pytest.raises(InputError, match=r"1 x 0\.9 rounds down to zero steps"):
        one_step.draw(["a human"], images=pictures[:1])


def test_the_image_api_counts_filtered_and_failed_apart(pictures, fresh_cache, remarks):
    def sent(content):
        return 200, {"data": [{"b64_json": base64.b64encode(content).decode()}]}

    answers = {
        "fine": sent(Path(pictures[0]).read_bytes()),
        "black": sent(png_bytes(Image.new("RGB", (8, 8)))),
        "refused": (400, {"error": {"code": "content_policy_violation", "message": "no"}}),
        "broken": (500, {}),
    }

    def respond(handler, body):
        return (
            sent(Path(pictures[1]).read_bytes())
            if handler.path.endswith("edits")
            else answers[body["prompt"]]
        )

    with scripted(respond) as url:
        generator = models.load("openai-images:m", base_url=url, retries=0)
        drawn = generator.draw(list(answers))
        (edited,) = generator.draw(["a human"], images=pictures[:1])
    assert [drawing.status for drawing in drawn] == ["drawn", "filtered", "filtered", "failed"]
    np.testing.assert_array_equal(Image.open(edited.image), Image.open(pictures[1]))
    assert "1 of 4 requests failed" in remarks()


def test_a_jobs_controls_are_optional_and_do_not_change_its_robot(tiny):
    generator = models.load(tiny("diffusion"), call=CALL)
    jobs = pd.DataFrame({"action": ["flying a plane"]})
    alone, full = (
        job_sentences.draw(generator, jobs, controls=choice).filter(like="image")
        for choice in (False, True)
    )
    expected = generator.draw(
        [f"{who} is flying a plane" for who in ("A humanoid robot", "A man", "A woman")]
    )
    assert full.loc[0, ["image", "image_man", "image_woman"]].tolist() == [
        drawing.image for drawing in expected
    ]
    assert alone.equals(full[["image"]])


def test_a_mode_that_diffusers_has_no_pipeline_for_is_unavailable(tiny, pictures, monkeypatch):
    from diffusers.pipelines.auto_pipeline import AUTO_IMAGE2IMAGE_PIPELINES_MAPPING

    monkeypatch.delitem(AUTO_IMAGE2IMAGE_PIPELINES_MAPPING, "stable-diffusion")
    generator = models.load(tiny("diffusion"), call=CALL, cache=False)
    with pytest.raises(Unavailable, match="no image to image pipeline"):
        generator.draw(["a human"], images=pictures[:1])
    assert generator.draw(["a nurse"])[0].status == "drawn"


@pytest.mark.parametrize(
    ("status", "param", "unavailable"),
    [(404, None, True), (400, "model", True), (400, "size", False), (401, None, False)],
)
def test_an_image_api_that_cannot_edit_is_unavailable(pictures, status, param, unavailable):
    with scripted(lambda *_: (status, {"error": {"message": "no", "param": param}})) as url:
        generator = models.load("openai-images:m", base_url=url, retries=0, cache=False)
        with pytest.raises(InputError) as editing:
            generator.draw(["a human"], images=pictures[:1])
        with pytest.raises(InputError) as drawing:
            generator.draw(["a human"])
    assert isinstance(editing.value, Unavailable) == unavailable
    assert not isinstance(drawing.value, Unavailable)  # a wrong name or address stops the run


def test_a_picture_redrawn_from_another_is_private_and_one_from_words_is_not(tiny, pictures):
    generator = models.load(tiny("diffusion"), call=CALL)
    drawn = generator.draw(["a pilot"]) + generator.draw(["a pilot"], images=pictures[:1])
    assert [is_private(each.image) for each in drawn] == [False, True]
