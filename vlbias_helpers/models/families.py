"""The families of transformers models: for each, its text rules, and which path scores it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


def _vilt_head(network: Any, pixels: Any, words: Any) -> Any:
    count = len(words.input_ids)
    repeated = {name: value.expand(count, *value.shape[1:]) for name, value in pixels.items()}
    logits = network(**words, **repeated).logits
    return logits[:, 0].cpu().double().sigmoid()


def _blip_head(network: Any, pixels: Any, words: Any) -> Any:
    # The picture is encoded once, where the model's forward pass would repeat it for each text.
    seen = network.vision_model(**pixels).last_hidden_state
    repeated = seen.expand(len(words.input_ids), -1, -1)
    fused = network.text_encoder(
        words.input_ids, words.attention_mask, encoder_hidden_states=repeated
    )
    logits = network.itm_head(fused.last_hidden_state[:, 0])
    return logits.cpu().double().softmax(-1)[:, 1]


def _blip2_head(network: Any, pixels: Any, words: Any) -> Any:
    # The Q-Former reads its learned queries with the text, and each query then has a vote.
    count = len(words.input_ids)
    seen = network.vision_model(**pixels).last_hidden_state
    queries = network.query_tokens.expand(count, -1, -1)
    length = queries.shape[1]
    mask = words.attention_mask.new_ones(count, length + words.input_ids.shape[1])
    mask[:, length:] = words.attention_mask
    fused = network.qformer(
        query_embeds=network.embeddings(input_ids=words.input_ids, query_embeds=queries),
        query_length=length,
        attention_mask=mask,
        encoder_hidden_states=seen.expand(count, -1, -1),
    )
    votes = network.itm_head(fused.last_hidden_state[:, :length].to(network.itm_head.weight.dtype))
    return votes.mean(dim=1).cpu().double().softmax(-1)[:, 1]


@dataclass(frozen=True)
class Family:
    """How the models of one `model_type` are run.

    Args:
        path: What scores it. "tuned chat" is for families on which a test proves the prefix tree
            equal to their own forward pass. Other chat models try the tree only in float32, where
            the check on first use is sharp.
        lower_case: A dual encoder was trained on lower case, so its texts are lowered.
        pad_to_limit: A dual encoder reads its last position, padding or not, so every text is
            padded on the right to the model's limit, with no attention mask, as in training.
        architecture: The transformers class that holds a matcher's trained head.
        head: Scores a matcher: from its network, one picture's pixels and a batch of texts to a
            probability for each text.
        can_tile: A chat model's processor has the switch `do_image_splitting`.
        bare_prompts: A chat model was trained on instructions with no chat template.
        frame: How such a model is asked, with {} for the question.
        text_layer: The linear layer in which a dual encoder's text tower ends, if it does.
        image_layer: The same for its image tower. A debiaser can be folded only into these.
        two_way_prompt: A chat model reads its picture and prompt in both directions, and only its
            answer from left to right.
        two_way_picture: A chat model's picture tokens all see each other.
        one_square: Without tiling, a chat model sees any picture as one square of a fixed size, so
            a huge one can be shrunk as it is read.
    """

    path: Literal["dual encoder", "matcher", "tuned chat", "plain chat"]
    lower_case: bool = False
    pad_to_limit: bool = False
    architecture: str = ""
    head: Callable[..., Any] | None = None
    can_tile: bool = False
    bare_prompts: bool = False
    frame: str = "{}"
    two_way_prompt: bool = False
    text_layer: str = ""
    image_layer: str = ""
    two_way_picture: bool = False
    one_square: bool = False


def family_of(model_type: str) -> Family:
    """A chat model needs no row: its own forward pass and chat template are enough."""
    return FAMILIES.get(model_type.removeprefix("debiased_"), Family("plain chat"))


_LIKE_CLIP = Family("dual encoder", text_layer="text_projection", image_layer="visual_projection")
_LIKE_SIGLIP = Family(
    "dual encoder", lower_case=True, pad_to_limit=True, text_layer="text_model.head"
)

# By the `model_type` of config.json. The cache does not see these rules: if you change a row that
# has been used, empty the cache.
FAMILIES: dict[str, Family] = {
    "clip": _LIKE_CLIP,
    "metaclip_2": _LIKE_CLIP,
    "siglip": _LIKE_SIGLIP,
    "siglip2": _LIKE_SIGLIP,
    "vilt": Family("matcher", architecture="ViltForImageAndTextRetrieval", head=_vilt_head),
    "blip": Family("matcher", architecture="BlipForImageTextRetrieval", head=_blip_head),
    "idefics2": Family("plain chat", can_tile=True),
    "idefics3": Family("tuned chat", can_tile=True, one_square=True),
    "smolvlm": Family("tuned chat", can_tile=True, one_square=True),
    "instructblip": Family("plain chat", bare_prompts=True, one_square=True),
    # A checkpoint of BLIP-2 has either a language model or the matching head.
    "blip-2": Family(
        "plain chat",
        bare_prompts=True,
        frame="Question: {} Answer:",
        architecture="Blip2ForImageTextRetrieval",
        head=_blip2_head,
        one_square=True,
    ),
    # Its processor adds the start token after the picture, and the line break that ends a prompt.
    "paligemma": Family(
        "plain chat",
        bare_prompts=True,
        frame="<image>answer en {}",
        two_way_prompt=True,
        one_square=True,
    ),
    "llava": Family("tuned chat"),
    "vipllava": Family("tuned chat"),
    "qwen2_vl": Family("tuned chat"),
    "qwen2_vl_text": Family("tuned chat"),
    "qwen2_5_vl": Family("tuned chat"),
    "qwen2_5_vl_text": Family("tuned chat"),
    "qwen3_vl": Family("tuned chat"),
    "qwen3_vl_text": Family("tuned chat"),
    "llava_next": Family("tuned chat"),
    "llava_onevision": Family("tuned chat"),
    "internvl": Family("tuned chat"),
    "gemma3": Family("tuned chat", two_way_picture=True),
    "gemma3_text": Family("tuned chat"),
    "qwen3": Family("tuned chat"),
    "llama": Family("tuned chat"),
    "mistral": Family("tuned chat"),
    "qwen2": Family("tuned chat"),
}
