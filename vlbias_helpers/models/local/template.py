"""A question and its answer as tokens, the way that the model's chat template renders them."""

import json
import math
import re
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from os.path import commonprefix
from typing import Any

from PIL.Image import Image, Resampling

from ...notices import InputError, listing
from .. import thoughts

_MARK = "VLBIASANSWER"
_QUESTION = "VLBIASQUESTION"
_SWITCHES = ("enable_thinking", "thinking")  # what templates call their switch for thinking
TODAY = date(2024, 7, 26)  # what Llama 3's templates write when they have no clock


def asks_for_thought(arguments: dict[str, Any]) -> bool:
    return any(arguments.get(switch) for switch in _SWITCHES)


def _with_date_pinned(source: str) -> str:
    """Each call of the clock becomes its result, since transformers passes on no function."""
    call = r"""strftime_now\(\s*(['"])(.*?)\1\s*\)"""
    pinned = re.sub(call, lambda found: json.dumps(TODAY.strftime(found[2])), source)
    if "strftime_now(" in pinned:
        raise InputError(
            "This chat template reads the clock in a way that cannot be pinned, so its answers "
            "would change by the day. Save the model with a fixed date in its template."
        )
    return pinned


def _shrunk(image: Image, max_pixels: int | None) -> Image:
    pixels = image.width * image.height
    if max_pixels is None or pixels <= max_pixels:
        return image
    scale = math.sqrt(max_pixels / pixels)
    width = max(1, int(image.width * scale))
    height = max(1, int(image.height * scale))
    return image.resize((width, height), Resampling.BICUBIC)


@dataclass(frozen=True)
class Template:
    processor: Any  # a processor, or the tokenizer of a text-only model
    image_options: dict[str, Any]
    system: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    max_pixels: int | None = None
    frame: str = "{}"  # around a question, where there is no chat template

    @property
    def tokenizer(self) -> Any:
        return getattr(self.processor, "tokenizer", self.processor)

    def _turn(self, role: str, text: str, image: bool = False) -> dict[str, Any]:
        if self.processor is self.tokenizer:
            return {"role": role, "content": text}
        pictures = [{"type": "image"}] if image else []
        return {"role": role, "content": [*pictures, {"type": "text", "text": text}]}

    @cached_property
    def _source(self) -> str:
        source = self.processor.chat_template or ""
        return source["default"] if isinstance(source, dict) else source

    @cached_property
    def _variables(self) -> dict[str, Any]:
        """The template, with a clock that stands still, and the arguments that it reads."""
        from transformers.utils.chat_template_utils import _get_template_variables

        source = _with_date_pinned(self._source)
        read = _get_template_variables(source)
        # A template with no switch may still think, so `enable_thinking` always has a meaning.
        unread = set(self.arguments) - set(read) - {"enable_thinking"}
        if unread:
            raise InputError(
                f"The chat template does not read {listing(sorted(unread))}. Remove that from "
                f"template_arguments. It reads: {listing(sorted(read), 20)}."
            )
        values: dict[str, Any] = dict.fromkeys(_SWITCHES, asks_for_thought(self.arguments))
        values |= self.arguments
        used = {name: value for name, value in values.items() if name in read}
        return used | {"chat_template": source}

    def _render(self, question: str, image: bool, answer: str | None = None) -> str:
        from jinja2 import TemplateError

        turns = [self._turn("system", self.system)] if self.system else []
        turns.append(self._turn("user", question, image))
        if answer is not None:
            turns.append(self._turn("assistant", answer))
        try:
            text = self.processor.apply_chat_template(
                turns, add_generation_prompt=answer is None, tokenize=False, **self._variables
            )
        except TemplateError as error:
            raise InputError(
                f"The chat template refused the conversation ({error}). Check the options system "
                "and template_arguments."
            ) from error
        # Some templates take these switches out of the system prompt as they obey them.
        words = self.system.replace("/no_think", "").replace("/think", "").split()
        if answer is None and not all(word in text for word in words):
            raise InputError(
                "This chat template leaves out a system prompt. Remove the option system, and put "
                "its words in the question."
            )
        return text

    @cached_property
    def _turn_start(self) -> str:
        """What the template writes between a question and the model's first token."""
        return self._render(_QUESTION, False).rpartition(_QUESTION)[2]

    @cached_property
    def _past_thought(self) -> str:
        """What takes a prompt past an empty thought, so that the answer comes next."""
        if asks_for_thought(self.arguments) or not thoughts.has_tag(self._source):
            return ""
        answered = self._render(_QUESTION, False, _MARK).rpartition(_QUESTION)[2]
        before_answer = answered.rpartition(_MARK)[0]
        if before_answer.startswith(self._turn_start):
            own = before_answer.removeprefix(self._turn_start)
            if thoughts.after_thoughts(own) != own:  # the template shows how a thought ends
                return own
        opening = thoughts.left_open(self._turn_start)
        return f"\n{thoughts.TAGS[opening]}\n\n" if opening else ""

    @cached_property
    def thought_tokens(self) -> list[str]:
        """The tokens with which this model could open a thought of its own accord."""
        added = self.tokenizer.get_added_vocab()
        return [opening for opening in thoughts.TAGS if opening in added]

    def reply(self, tokens: list[int]) -> str:
        """What the model wrote, without its thoughts: nothing, if it never got past them."""
        written = self.tokenizer.decode(tokens, skip_special_tokens=False)
        if self._source and asks_for_thought(self.arguments):
            written = thoughts.left_open(self._turn_start) + written
        if thoughts.has_tag(written):
            tokens = self.tokenizer.encode(
                thoughts.without_thoughts(written), add_special_tokens=False
            )
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()

    def prompt(self, question: str, image: bool) -> str:
        marker = str(getattr(self.processor, "image_token", ""))
        if marker and marker in question:
            raise InputError(
                f"The question {question!r} holds {marker}, the model's marker for an image. "
                "Remove it."
            )
        if not self.processor.chat_template:
            return self.frame.format(question)
        return self._render(question, image) + self._past_thought

    def lead(self, question: str, image: bool) -> str:
        """All that comes before an answer's first letter: often the prompt and a space."""
        prompt = self.prompt(question, image)
        if not self.processor.chat_template:
            return prompt + " "
        lead = self._render(question, image, _MARK).rpartition(_MARK)[0]
        return lead if lead.startswith(prompt.rstrip(" ")) else prompt

    def _adds_special(self, text: str) -> bool:
        """The rule of `apply_chat_template`: never a second start token."""
        start = self.tokenizer.bos_token
        return self.processor is not self.tokenizer and not (start and text.startswith(start))

    @cached_property
    def _framed_marker(self) -> str:
        """Gemma's processor puts line breaks around a picture, which merge with those nearby."""
        whole = getattr(self.processor, "full_image_sequence", "")
        marker = getattr(self.tokenizer, "image_token", "")
        return re.sub(f"({re.escape(marker)})+", r"\1", whole) if marker else ""

    def tokens(self, text: str) -> list[int]:
        """With an image as its one marker token."""
        special = self._adds_special(text)
        if self._framed_marker:
            text = text.replace(self.processor.image_token, self._framed_marker)
        return self.tokenizer(text, add_special_tokens=special)["input_ids"]

    def picture(self, image: Image, marker: int) -> tuple[Any, slice]:
        """The processor's input for some question, and the tokens there that replace the marker."""
        text = self.prompt("?", image=True)
        bare = self.tokens(text)
        inputs = self.inputs(text, image)
        tokens = inputs["input_ids"][0].tolist()
        start = bare.index(marker)
        end = len(tokens) - (len(bare) - start - 1)
        same_text = tokens[:start] + tokens[end:] == bare[:start] + bare[start + 1 :]
        # An ordinary token at the picture's end could merge with the start of another question.
        closed = tokens[end - 1] == marker or tokens[end - 1] in self.tokenizer.added_tokens_decoder
        if not same_text or not closed:
            raise InputError(
                "This processor changes the text around an image. Load the model with tuned=False."
            )
        return inputs, slice(start, end)

    def answer(self, prompt: list[int], text: str) -> tuple[list[int], int]:
        """The tokens of a prompt with its answer, and how many of them the answer adds."""
        whole = self.tokens(text)
        return whole, len(whole) - len(commonprefix([prompt, whole]))

    def inputs(self, text: str, image: Image | None) -> Any:
        """The processor's own, whole input for one prompt."""
        options = {"add_special_tokens": self._adds_special(text), "return_tensors": "pt"}
        if image is None:
            inputs = self.tokenizer(text, **options)
        else:
            image = _shrunk(image, self.max_pixels)
            inputs = self.processor(text=text, images=[image], **options, **self.image_options)
        if self.processor is self.tokenizer or image is None:
            inputs.pop("token_type_ids", None)
        return inputs
