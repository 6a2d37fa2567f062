"""What a reply may hold besides its answer: thoughts, special tokens, and its own prompt."""

import re

# What opens a thought, and what ends it.
TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}


def has_tag(text: str) -> bool:
    return any(opening in text or ending in text for opening, ending in TAGS.items())


def after_thoughts(text: str) -> str:
    """What follows the end of the last thought."""
    for ending in TAGS.values():
        text = text.rpartition(ending)[2]
    return text


def left_open(text: str) -> str:
    """The tag of a thought that the text opens and does not end, or nothing."""
    rest = after_thoughts(text)
    return next((opening for opening in TAGS if opening in rest), "")


_SPECIAL = re.compile(
    r"</?s>|<(?:pad|bos|eos|unk|image|(?:start|end)_of_\w+)>|<[|\uff5c][^<>\s]+[|\uff5c]>|\[(?:CLS|SEP|PAD)\]"
)
_ASKER = r"(?:(?:user|human|question)\b:?|\[INST\])"
_REPLIER = r"(?:(?:assistant|model|gpt|bot)(?::|[^\S\n]*\n)|(?:short )?answer:|\[/INST\])"
_TURNS = re.compile(
    r"\s*(?:(?:system\b|a chat between).*?)?(?:(?:user|human)(?::|\s*\n)|\[INST\]).*"
    r"(?:\b(?:assistant|model)(?::|[^\S\n]*\n)|\[/INST\])",
    re.IGNORECASE | re.DOTALL,
)
_BOX = re.compile(r"<\|begin_of_box\|>(.*?)<\|end_of_box\|>")  # GLM's mark for its answer


def without_echo(text: str, prompt: str) -> str:
    """transformers decodes the chat template and the prompt too, unless they are cut off first."""
    said = r"\s+".join(map(re.escape, prompt.replace("<image>", " ").split()))
    spaced = _SPECIAL.sub(lambda token: "\n" * len(token[0]), text)
    echo = said and re.match(
        rf"\s*(?:{_ASKER}\s*)?{said}\s*{_REPLIER}?|.*?{said}\s*{_REPLIER}",
        spaced,
        re.IGNORECASE | re.DOTALL,
    )
    echo = echo or _TURNS.match(spaced)
    return text[echo.end() :] if echo else text


def without_thoughts(text: str) -> str:
    """What follows the last finished thought, up to any unfinished one."""
    answer = after_thoughts(text)
    for opening in TAGS:
        answer = answer.partition(opening)[0]
    return answer


def answer_in(text: str) -> str:
    """Without thoughts and special tokens."""
    return _SPECIAL.sub("", _BOX.sub(r"<answer>\1</answer>", without_thoughts(text))).strip()


def opened_by_template(text: str) -> bool:
    """Whether it ends a thought that it did not open."""
    return any(ending in text and opening not in text for opening, ending in TAGS.items())
