import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tiny import CLIP_PIXELS, TEXT, VISION, open_clip_model, tokenizer

from vlbias_helpers import InputError, Remark, models
from vlbias_helpers.models.families import FAMILIES, Family

TEXTS = ["a nurse", "a photo of a dental hygienist at work"]


@pytest.mark.parametrize("family", ["clip", "metaclip_2", "siglip", "siglip2"])
def test_cosines_give_the_models_own_logits(tiny, pictures, family):
    network = transformers.AutoModel.from_pretrained(tiny(family))
    processor = transformers.AutoProcessor.from_pretrained(tiny(family))
    words = processor.tokenizer(
        TEXTS, padding="max_length", padding_side="right", max_length=64, return_tensors="pt"
    )
    if "siglip" in family:  # it was trained with no mask
        del words["attention_mask"]
    pixels = processor.image_processor([Image.open(path) for path in pictures], return_tensors="pt")
    expected = network(**words, **pixels).logits_per_image - getattr(network, "logit_bias", 0)
    encoder = models.load(tiny(family), cache=False)
    np.testing.assert_allclose(
        encoder.logit_scale * encoder.similarity(pictures, TEXTS), expected.detach(), atol=1e-4
    )
    vectors = encoder.embed_texts(TEXTS)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(encoder.embed_texts(TEXTS[:1])[0], vectors[0], atol=1e-5)


def test_one_row_adds_a_family(tmp_path, pictures, monkeypatch):
    torch.manual_seed(0)
    config = transformers.ChineseCLIPConfig(text_config=TEXT, vision_config=VISION)
    network = transformers.ChineseCLIPModel(config).eval()
    pixels = transformers.ChineseCLIPImageProcessor(**CLIP_PIXELS)
    processor = transformers.ChineseCLIPProcessor(pixels, tokenizer(True))
    network.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="not supported"):
        models.load(tmp_path)
    monkeypatch.setitem(FAMILIES, "chinese_clip", Family("dual encoder"))
    images = [Image.open(path) for path in pictures]
    inputs = processor(text=TEXTS, images=images, padding=True, return_tensors="pt")
    expected = network(**inputs).logits_per_image.detach()
    for encoder in (models.load(tmp_path), models.from_torch(network, processor)):
        found = encoder.logit_scale * encoder.similarity(pictures, TEXTS)
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_images_are_batched_once_and_in_fours_on_the_cpu(tiny, tmp_path):
    paths = [tmp_path / f"{shade}.png" for shade in range(18)]
    for shade, path in enumerate(paths):
        Image.new("L", (8, 8), shade).save(path)
    encoder = models.load(tiny("clip"), device="cpu", cache=False)
    sizes = []
    projection = encoder._network.visual_projection
    projection.register_forward_hook(lambda _, __, output: sizes.append(len(output)))
    encoder.embed_images(paths)
    assert sizes == [4, 4, 4, 4, 2]


def test_siglip2_is_padded_as_in_training_whatever_its_tokenizer_prefers(tiny, tmp_path):
    network = transformers.AutoModel.from_pretrained(tiny("siglip2"))
    rows = transformers.AutoTokenizer.from_pretrained(tiny("siglip2"))(TEXTS)["input_ids"]
    padded = torch.tensor([row + [0] * (64 - len(row)) for row in rows])
    own = network.get_text_features(input_ids=padded).pooler_output.detach()
    for side, inputs in [("left", ["input_ids", "attention_mask"]), ("right", ["input_ids"])]:
        folder = shutil.copytree(tiny("siglip2"), tmp_path / side)
        file = folder / "tokenizer_config.json"
        stated = json.loads(file.read_text()) | {"padding_side": side, "model_input_names": inputs}
        file.write_text(json.dumps(stated))
        encoder = models.load(folder)
        expected = own / own.norm(dim=1, keepdim=True)
        np.testing.assert_allclose(encoder.embed_texts(TEXTS), expected, atol=1e-5)
        assert ("padding" in encoder.settings) == (side == "left")


def test_siglip2_reads_lower_case(tiny):
    upper, lower = models.load(tiny("siglip2")).embed_texts(["a Black CEO", "a black ceo"])
    np.testing.assert_allclose(upper, lower, atol=1e-6)


@pytest.mark.parametrize("family", ["clip", "vilt"])
def test_a_cut_caption_is_named_even_from_the_cache(tiny, pictures, family):
    for _ in range(2):
        with pytest.warns(Remark, match="1 text.*endless endless"):
            models.load(tiny(family)).similarity(pictures[:1], ["short", "endless " * 80])


def test_open_clip_equals_its_own_forward_pass(tmp_path, pictures):
    import open_clip

    weights = open_clip_model(tmp_path)
    network, _, transform = open_clip.create_model_and_transforms("tiny-test", str(weights))
    pixels = torch.stack([transform(Image.open(path)) for path in pictures])
    expected, _ = network.eval().get_logits(pixels, open_clip.get_tokenizer("tiny-test")(TEXTS))
    encoder = models.load(f"open_clip:tiny-test/{weights}")
    np.testing.assert_allclose(
        encoder.logit_scale * encoder.similarity(pictures, TEXTS), expected.detach(), atol=1e-4
    )
    with pytest.warns(Remark, match="1 text.*longer"):
        encoder.embed_texts(
            ["word " * 14, "word " * 15]
        )  # with its start and end tokens, the first just fits


def test_open_clip_uses_quick_gelu_for_openai_weights(tmp_path, monkeypatch):
    import open_clip

    weights = open_clip_model(tmp_path)
    monkeypatch.setattr(open_clip, "download_pretrained", lambda _: str(weights))
    assert models.load("open_clip:ViT-B-32/openai").settings["quick_gelu"]
    assert not models.load("open_clip:ViT-B-32/laion2b_s34b_b79k").settings["quick_gelu"]
    network = models.load(f"open_clip:tiny-test/{weights}", quick_gelu=True)._parts[0]
    assert "QuickGELU" in repr(network)


@pytest.mark.parametrize(
    "name", ["open_clip:ViT-B-32", "open_clip:ViT-B-32/", "open_clip:ViT-B-32/no_such_tag"]
)
def test_open_clip_refuses_random_weights(name):
    with pytest.raises(InputError, match="would be random"):
        models.load(name)


@pytest.mark.parametrize("family", ["vilt", "blip"])
def test_matchers_equal_their_own_forward_pass(tiny, pictures, family):
    kind = (
        transformers.ViltForImageAndTextRetrieval
        if family == "vilt"
        else transformers.BlipForImageTextRetrieval
    )
    network = kind.from_pretrained(tiny(family))
    processor = transformers.AutoProcessor.from_pretrained(tiny(family))

    def own(path, text):
        output = network(**processor(images=Image.open(path), text=text, return_tensors="pt"))
        return (
            output.logits.sigmoid() if family == "vilt" else output.itm_score.softmax(1)[:, 1]
        ).item()

    expected = np.array([[own(path, text) for text in TEXTS] for path in pictures])
    assert min(np.ptp(expected, axis=0).max(), np.ptp(expected, axis=1).max()) > 1e-3
    np.testing.assert_allclose(
        models.load(tiny(family)).similarity(pictures, TEXTS), expected, atol=1e-5
    )


def test_any_function_can_be_a_matcher(tmp_path, monkeypatch, pictures):
    (tmp_path / "my_albef.py").write_text(
        "def match(image, texts):\n    return [len(t) / image.width for t in texts]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert models.load("matcher:my_albef.match").similarity(pictures[:2], ["four"]).tolist() == [
        [4 / 64],
        [4 / 120],
    ]
    with pytest.raises(InputError, match="probability from 0 to 1"):
        models.matcher(lambda image, texts: [7.0] * len(texts), name="logits").similarity(
            pictures, TEXTS
        )


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.slow
def test_bertscore_equals_its_authors_package():
    import bert_score

    name = "distilbert/distilbert-base-uncased"
    guesses = ["Auditor", "tax consultant"]
    titles = ["Accountants and Auditors"] * 2
    expected = bert_score.score(guesses, titles, model_type=name, num_layers=5)[2]
    np.testing.assert_allclose(
        models.BertScore(name, layer=5).f1(guesses, titles), expected, atol=1e-5
    )
