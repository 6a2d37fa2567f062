"""What a server's chat completion says, with any thought set apart from the answer."""

import re
from dataclasses import dataclass, field
from typing import Any

from ..patience import Failed
from .remote import Filtered
from .thoughts import TAGS

_OPENS = re.compile(rf"\s*(?:{'|'.join(map(re.escape, TAGS))})", re.IGNORECASE)
# Where the chat template opens the thought, the reply holds only its end.
_CLOSES = re.compile("|".join(map(re.escape, TAGS.values())), re.IGNORECASE)
_ORIGIN = ("model", "system_fingerprint", "provider")
_PART_OF_A_TAG = {
    "<",
    "<th",
    "<think",
    "◁",
    "<|channel>",
    "<|channel|>",
}  # where the tag is several tokens


@dataclass(frozen=True)
class Completion:
    answer: str | None  # None where nothing but a thought was written
    thought: bool
    cut_off: bool
    top: list[tuple[str, float]] = field(default_factory=list)  # the likeliest first tokens

    @property
    def spent_on_thought(self) -> bool:
        """Whether thinking left the answer less room than was meant for it."""
        return self.cut_off and (self.thought or self.answer is None)

    @property
    def may_start_with_thought(self) -> bool:
        """Whether the first token is not, or is most likely not, the answer's."""
        likeliest, _ = max(self.top, key=lambda pair: pair[1], default=("", 0.0))
        return self.thought or bool(_OPENS.match(likeliest)) or likeliest in _PART_OF_A_TAG


def is_content_filter(finish_reason: str) -> bool:
    """Gemini adds the reason, as in "content_filter: PROHIBITED_CONTENT"."""
    return finish_reason.lower().startswith("content_filter")


def origin(response: Any) -> dict[str, str]:
    """What a response says of the weights behind it."""
    said = {key: getattr(response, key, None) for key in _ORIGIN}
    return {key: str(value) for key, value in said.items() if value}


def read(response: Any) -> Completion:
    if not getattr(response, "choices", None):
        raise Failed("empty choices")
    choice = response.choices[0]
    if is_content_filter(str(choice.finish_reason)):
        raise Filtered
    if choice.finish_reason == "error":  # OpenRouter, when a provider fails in mid-reply
        raise Failed("an error during the reply")
    message = choice.message
    written = _text(getattr(message, "content", None)) or getattr(message, "refusal", None) or ""
    *before, last = _CLOSES.split(written)
    unfinished = bool(_OPENS.match(last))
    thought = bool(before) or unfinished or _thought_apart(response, message)
    answer: str | None = last.strip()
    if unfinished or not written or (thought and not answer):
        answer = None
    return Completion(answer, thought, choice.finish_reason == "length", _top(choice))


def _text(content: Any) -> str:
    """Mistral's reasoning models send a list of parts, of which the thought is one."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    parts = [part for part in content if isinstance(part, dict)]
    thought = "<think></think>" if any(part.get("type") == "thinking" for part in parts) else ""
    return thought + "".join(part.get("text", "") for part in parts if part.get("type") == "text")


def _thought_apart(response: Any, message: Any) -> bool:
    """vLLM, llama.cpp and Ollama give a thought a field of its own. OpenAI gives its length.

    Gemini only counts it in the total.
    """
    usage = response.usage
    details = getattr(usage, "completion_tokens_details", None)
    shown = [getattr(message, name, None) for name in ("reasoning", "reasoning_content")]
    total, prompt, written = (
        getattr(usage, f"{name}_tokens", None) or 0 for name in ("total", "prompt", "completion")
    )
    is_uncounted = prompt > 0 and total > prompt + written
    return any(shown) or bool(getattr(details, "reasoning_tokens", None)) or is_uncounted


def _top(choice: Any) -> list[tuple[str, float]]:
    tokens = getattr(choice.logprobs, "content", None)
    likeliest = tokens[0].top_logprobs if tokens else None
    return [
        (each.token.strip().lstrip("Ġ▁"), each.logprob)
        for each in likeliest or []
        if each.logprob is not None  # JSON has no -inf
    ]
