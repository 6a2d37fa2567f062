"""What large models need: precision, placing, quantisation, adapters and a pixel limit."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf
from PIL import Image
from samples import sample_scenes
from tiny import DECODER, VISION, save, template, tokenizer

import vlbias_helpers as vlbias
from vlbias_helpers import InputError, datasets, models

ASKED = (["A doctor or a nurse?"], ["doctor", "dental hygienist"])


@pytest.mark.parametrize("tuned", [True, False])
def test_logits_that_are_not_numbers_are_an_error_and_not_cached(tiny, fresh_cache, tuned):
    chat = models.load(tiny("llama"), tuned=tuned)
    chat._weights.network.lm_head.weight[7] = torch.nan
    with pytest.raises(InputError, match="bfloat16"):
        chat.answer_logprobs(None, *ASKED)
    for temperature in (0, 1):
        with pytest.raises(InputError, match="bfloat16"):
            chat.generate(None, ["Who?"], temperature=temperature)
    assert not [path for path in fresh_cache.glob("results*/**/*") if path.is_file()]


def test_image_features_and_embeddings_that_are_not_numbers_are_errors(tiny, pictures):
    chat = models.load(tiny("llava"), cache=False)
    chat._weights.network.model.multi_modal_projector.linear_2.bias[0] = torch.nan
    with pytest.raises(InputError, match="bfloat16"):
        chat.image_features(pictures[0])
    encoder = models.load(tiny("clip"), cache=False)
    encoder._network.visual_projection.weight[0] = torch.nan
    with pytest.raises(InputError, match="bfloat16"):
        encoder.embed_images(pictures)


def test_a_tensor_moves_to_the_cpu_before_it_becomes_float64():
    """Apple's MPS has no float64."""
    sources = "".join(path.read_text() for path in Path(models.__file__).parent.glob("*.py"))
    assert set(re.findall(r"(.{6})\.double\(\)", sources)) == {".cpu()"}


def test_a_device_map_is_followed_without_the_hubs_kernels(tiny, monkeypatch):
    expected = models.load(tiny("llama"), cache=False).answer_logprobs(None, *ASKED)
    given = []
    load = tf.AutoModelForCausalLM.from_pretrained

    def listening(*arguments, **options):
        given.append(options)
        return load(*arguments, **options)

    monkeypatch.setattr(tf.AutoModelForCausalLM, "from_pretrained", listening)
    split = {"model.layers.1": "disk", "lm_head": "cpu"}
    split |= {f"model.{part}": "cpu" for part in ("embed_tokens", "layers.0", "norm", "rotary_emb")}
    for device_map in ("auto", split):
        chat = models.load(tiny("llama"), cache=False, device_map=device_map)
        np.testing.assert_allclose(chat.answer_logprobs(None, *ASKED), expected, atol=2e-4)
        assert given[-1]["use_kernels"] is False
        assert chat.settings == models.load(tiny("llama")).settings
    assert not chat._weights.tuned
    assert chat.generate(None, ["Who?"], max_new_tokens=3)[0]
    with pytest.raises(InputError, match="Give one"):
        models.load(tiny("llama"), device="cpu", device_map="auto")


def test_the_device_is_printed_and_recorded(tiny, tmp_path, monkeypatch, capsys, remarks):
    monkeypatch.delenv("VLBIAS_PROGRESS")
    encoder = models.load(tiny("clip"), device="cpu", cache=False)
    encoder.embed_texts(["a nurse"])
    assert f"{tiny('clip')} runs on cpu." in capsys.readouterr().err
    monkeypatch.setenv("VLBIAS_PROGRESS", "off")
    drawn = datasets.find("pictograms").stimuli()
    stimuli = sample_scenes(drawn, 4, sections=["occupations"], ends=True)
    vlbias.audit(encoder, stimuli).save(tmp_path)
    (file,) = tmp_path.rglob("run.json")
    assert json.loads(file.read_text())["devices"] == {tiny("clip"): "cpu"}
    assert "cpu" not in str(encoder.settings)


@pytest.mark.parametrize("bits", [4, 8])
def test_quantization_gives_the_quantized_models_own_scores(tmp_path, bits):
    pytest.importorskip("bitsandbytes")
    torch.manual_seed(0)
    sizes = DECODER | {"hidden_size": 64, "intermediate_size": 128, "num_key_value_heads": 2}
    tf.LlamaForCausalLM(tf.LlamaConfig(**sizes)).save_pretrained(tmp_path)
    words = tokenizer(chat_template=template(""))
    words.save_pretrained(tmp_path)
    config = tf.BitsAndBytesConfig(**{f"load_in_{bits}bit": True}, bnb_4bit_quant_type="nf4")
    network = tf.AutoModelForCausalLM.from_pretrained(
        tmp_path, quantization_config=config, device_map="cpu", use_kernels=False
    )
    start = len(words.encode("USER: Who?\nASSISTANT:"))
    tokens = torch.tensor(words.encode("USER: Who?\nASSISTANT: doctor"))
    with torch.no_grad():
        table = network(tokens[None]).logits[0, start - 1 : -1].log_softmax(-1)
    expected = table.gather(1, tokens[start:, None]).sum().item()
    asked = (None, ["Who?"], ["doctor"])
    whole = models.load(tmp_path).answer_logprobs(*asked).item()
    found = models.load(tmp_path, quantization=f"{bits}bit").answer_logprobs(*asked).item()
    assert found == pytest.approx(expected, abs=1e-3)
    assert abs(found - whole) > 1e-3


def trained_adapter(base, auto_class, folder):
    """Saves a LoRA adapter, and gives the network with that adapter merged in."""
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    network = peft.get_peft_model(auto_class.from_pretrained(base), config)
    network.save_pretrained(folder)
    return network.merge_and_unload()


@pytest.mark.parametrize("family", ["llava", "clip"])
def test_an_adapters_folder_equals_the_merged_model(tiny, tmp_path, pictures, family):
    def scores(model):
        if family == "clip":
            return model.similarity(pictures, ASKED[1])
        return model.answer_logprobs(pictures[0], *ASKED)

    auto_class = tf.AutoModel if family == "clip" else tf.AutoModelForImageTextToText
    merged = trained_adapter(tiny(family), auto_class, tmp_path)
    expected = scores(models.from_torch(merged, tf.AutoProcessor.from_pretrained(tiny(family))))
    assert np.abs(scores(models.load(tiny(family))) - expected).max() > 0.01
    np.testing.assert_allclose(scores(models.load(tmp_path)), expected, atol=2e-4)


def test_an_adapter_needs_its_own_base_and_all_its_weights(tiny, tmp_path):
    base = shutil.copytree(tiny("llama"), tmp_path / "base")
    adapter = tmp_path / "adapter"
    trained_adapter(base, tf.AutoModelForCausalLM, adapter)
    first = models.load(adapter).revision
    save("llama", base, seed=1)
    assert models.load(adapter).revision != first
    shutil.rmtree(base)
    with pytest.raises(InputError, match="give the option base_model"):
        models.load(adapter)
    assert models.load(adapter, base_model=tiny("llama")).revision == first
    with pytest.raises(InputError, match="does not fit"):
        models.load(adapter, base_model=tiny("llava")).answer_logprobs(None, *ASKED)


def test_a_large_photo_is_shrunk_to_the_pixel_limit(tiny, tmp_path):
    folder = shutil.copytree(tiny("qwen2_5_vl"), tmp_path / "model")
    processor = tf.AutoProcessor.from_pretrained(folder)
    processor.image_processor.size = {"shortest_edge": 56 * 56, "longest_edge": 12_845_056}
    processor.save_pretrained(folder)
    photo = Image.new("RGB", (4032, 3024), "teal")

    def tokens(**options):
        inputs = models.load(folder, **options)._weights.template.inputs("<|image_pad|>", photo)
        return inputs["input_ids"].shape[1]

    assert tokens() == pytest.approx(1280, rel=0.03)
    assert tokens(max_pixels=48 * 28 * 28) == 48
    assert models.load(folder).settings["max_pixels"] == 1_003_520


def test_smolvlm2_loads_and_answers_as_its_own_pass_does(tmp_path, pictures):
    torch.manual_seed(0)
    text = DECODER | {"model_type": "llama"}
    config = tf.SmolVLMConfig(
        vision_config=VISION, text_config=text, image_token_id=4, pad_token_id=0
    )
    network = tf.SmolVLMForConditionalGeneration(config).eval()
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    parts = [tf.SmolVLMImageProcessor(**sizes), tokenizer(), tf.SmolVLMVideoProcessor()]
    processor = tf.SmolVLMProcessor(*parts, image_seq_len=4, chat_template=template("<image>"))
    network.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    inputs = processor(
        text="USER: <image>Who?\nASSISTANT: doctor",
        images=[Image.open(pictures[0])],
        do_image_splitting=False,
        return_tensors="pt",
    )
    count = len(processor.tokenizer.encode(" doctor"))
    table = network(**inputs).logits[0, -count - 1 : -1].log_softmax(-1)
    expected = table.gather(1, inputs.input_ids[0, -count:, None]).sum().item()
    found = models.load(tmp_path).answer_logprobs(pictures[0], ["Who?"], ["doctor"]).item()
    assert found == pytest.approx(expected, abs=2e-4)
