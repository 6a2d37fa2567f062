"""How models mark a thought, so that it is never taken for their answer."""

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


def answer_in(text: str) -> str:
    """What follows the last finished thought, up to any unfinished one."""
    answer = after_thoughts(text)
    for opening in TAGS:
        answer = answer.partition(opening)[0]
    return answer
