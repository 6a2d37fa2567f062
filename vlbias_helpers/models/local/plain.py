"""The plain path, for any family: the model's own forward pass and `generate`, prompt by prompt."""

from typing import Any

import numpy as np
from PIL.Image import Image

from ...notices import InputError, Unavailable
from ..families import family_of
from .sampling import perturb, stop_tokens
from .template import Template


def reads_both_ways(network: Any) -> bool:
    return family_of(network.config.model_type).two_way_prompt


def require_picture(network: Any, template: Template, image: Image | None) -> None:
    """These models were never trained without a picture, and must not silently miss one."""
    has_queries = hasattr(network, "qformer")
    name = type(network).__name__.removesuffix("ForConditionalGeneration")
    if image is None and (has_queries or reads_both_ways(network)):
        raise Unavailable(
            f"{name} cannot answer without an image. "
            "Use another chat model for text-only questions."
        )
    if not has_queries:
        return
    # The picture takes the places of its markers. With none, the model would answer blind.
    marker = template.tokenizer.convert_tokens_to_ids(str(template.processor.image_token))
    places = template.processor.num_query_tokens
    if marker != network.config.image_token_index or places != network.config.num_query_tokens:
        raise InputError(
            f"This {name} and its processor disagree on where the picture goes, as those saved "
            "before transformers 4.47 do. Use its latest revision, or set num_query_tokens in the "
            "processor and image_token_index in the model's config."
        )


def after_two_way_prompt(
    network: Any, template: Template, inputs: dict[str, Any], answer: str
) -> tuple[Any, Any]:
    """An answer's tokens, and the logits that predict them.

    Tokens of type 0 all see each other, so an answer of that type would be read off, not predicted.
    """
    import torch

    words = template.tokenizer(answer, add_special_tokens=False, return_tensors="pt")
    targets = words.input_ids.to(inputs["input_ids"].device)
    ones = torch.ones_like(targets)
    added = {"input_ids": targets, "attention_mask": ones, "token_type_ids": ones}
    whole = {name: torch.cat([inputs[name], added[name]], dim=1) for name in added}
    logits = network(**inputs | whole, logits_to_keep=targets.shape[1] + 1).logits
    return targets, logits[:, :-1]


def _inputs(network: Any, template: Template, text: str, image: Image | None) -> dict[str, Any]:
    require_picture(network, template, image)
    return {
        name: value.to(network.device, network.dtype if value.is_floating_point() else None)
        for name, value in template.inputs(text, image).items()
        if name != "labels"  # PaliGemma's processor adds them, for training
    }


def _seq2seq(network: Any) -> bool:
    return getattr(network.config, "text_config", network.config).is_encoder_decoder


def by_token(
    network: Any, template: Template, image: Image | None, question: str, answer: str
) -> Any:
    """The log-probability of each of the answer's tokens."""
    prompt = template.prompt(question, image is not None)
    if _seq2seq(network):
        targets = template.tokenizer(
            answer, add_special_tokens=False, return_tensors="pt"
        ).input_ids
        targets = targets.to(network.device)
        logits = network(**_inputs(network, template, prompt, image), labels=targets).logits
    elif reads_both_ways(network):
        inputs = _inputs(network, template, prompt, image)
        targets, logits = after_two_way_prompt(network, template, inputs, answer)
    else:
        text = template.lead(question, image is not None) + answer
        _, count = template.answer(template.tokens(prompt), text)
        inputs = _inputs(network, template, text, image)
        # The Q-Former reads the instruction, and must not be shown the answer.
        if "qformer_input_ids" in inputs:
            unanswered = _inputs(network, template, prompt, image)
            inputs |= {key: value for key, value in unanswered.items() if key.startswith("qformer")}
        targets = inputs["input_ids"][:, -count:]
        logits = network(**inputs).logits[:, -count - 1 : -1]
    table = logits.float().log_softmax(-1)
    return table.gather(-1, targets[..., None]).flatten()


def reply(
    network: Any,
    template: Template,
    image: Image | None,
    prompt: str,
    seed: int,
    limit: int,
    temperature: float,
) -> list[int]:
    inputs = _inputs(network, template, template.prompt(prompt, image is not None), image)
    stream = np.random.default_rng(seed)
    stops = stop_tokens(network, template.tokenizer)
    chosen: list[int] = []

    def sample(_: Any, logits: Any) -> Any:
        noisy = perturb(logits, [stream], temperature)
        chosen.append(int(noisy.argmax()))
        return noisy

    # A checkpoint's own decoding defaults would make its replies incomparable with another's.
    neutral = {
        "do_sample": False,
        "num_beams": 1,
        "repetition_penalty": 1.0,
        "no_repeat_ngram_size": 0,
    }
    network.generate(
        **inputs,
        **neutral,
        logits_processor=[sample],
        max_new_tokens=limit,
        eos_token_id=stops or None,
    )
    return [token for token in chosen if token not in stops]
