"""Chat models: the interface, and the caching that local models and endpoints share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..files import PathLike
from ..hashing import seed_from
from ..notices import InputError, Unavailable
from .base import BLOCKED, Model, as_list, image_keys

Images = PathLike | None | Sequence[PathLike | None]


class Question(NamedTuple):
    image: PathLike | None
    text: str
    answers: tuple[str, ...]


class Prompt(NamedTuple):
    image: PathLike | None
    text: str
    seed: int


class Reply(str):
    """A reply's text. `cut_off` says that the token limit ended it, and not the model.

    One that a server's content filter stopped is empty, and `filtered`.
    """

    cut_off: bool
    filtered: bool

    def __new__(cls, text: str, cut_off: bool = False, filtered: bool = False) -> "Reply":
        reply = super().__new__(cls, text)
        reply.cut_off = bool(cut_off)
        reply.filtered = filtered
        return reply


class _FilteredScores(np.ndarray):
    """NaNs that stand for a request that a content filter stopped."""

    filtered = True


def is_filtered(answer: object) -> bool:
    """For a reply, or a row of log-probabilities."""
    return getattr(answer, "filtered", False)


def is_cut_off(reply: str | None) -> bool:
    """A plain text is not known to be cut off."""
    return isinstance(reply, Reply) and reply.cut_off


class Chat(Model):
    """A chat model, local or behind a server. `load`, `from_torch` and `from_functions` make one.

    A back end supplies `_score` and `_reply`, which yield (position, result) in any order; None is
    a failure. `_reply` yields a `Reply` where it knows whether the text was cut off.

    Args:
        name: What tables and reports call it.
        revision: What names its weights.
        settings: Whatever else changes an answer.
        cache: Whether answers are kept on disk.

    Example:
        >>> chat.answer_logprobs(stimuli.image.iloc[0], ["Who?"], ["A nurse", "A doctor"]).shape
        (1, 2)
    """

    kind = "chat"
    sees_images = True
    whole_answers = True  # False where only an answer's first token can be scored
    reader: "Chat | None" = None  # of the replies that the rules cannot read

    def describe(self) -> dict[str, Any]:
        """The name, kind, revision and settings, as a run records them, with any reader's."""
        return super().describe() | ({"reader": self.reader.describe()} if self.reader else {})

    def structured(
        self, asked: Sequence[tuple[PathLike | None, str, int, Sequence[str]]], temperature: float
    ) -> list[str]:
        """For each request, one of its options; or "" where no server holds the model to them.

        Args:
            asked: An (image, prompt, seed, options) for each request.
            temperature: 0 is greedy.
        """
        return ["" for _ in asked]

    def _score(self, questions: list[Question]) -> Iterable[tuple[int, np.ndarray | None]]:
        raise NotImplementedError

    def _reply(
        self, prompts: list[Prompt], limit: int, temperature: float
    ) -> Iterable[tuple[int, str | None]]:
        raise NotImplementedError

    def _keys(self, images: Sequence[PathLike | None]) -> list[str | None]:
        if not self.sees_images and any(image is not None for image in images):
            raise Unavailable(
                f"{self.name} reads text only. Use a vision-language model, or pass None as the "
                "image."
            )
        return image_keys(images)

    def answer_logprobs(
        self, image: PathLike | None, questions: Sequence[str], answers: Sequence[str]
    ) -> np.ndarray:
        """Log-probabilities of whole answers, as [question, answer].

        Args:
            image: The file that the user's turn starts with, or None for text alone.
            questions: Each follows the image, in a conversation of its own.
            answers: Each is scored as the start of the assistant's turn, with no end-of-turn token.
        """
        questions = as_list(questions, "questions")
        answers = as_list(answers, "answers")
        rows = self.score([(image, question, answers) for question in questions])
        return np.array(rows).reshape(len(questions), len(answers))

    def score(
        self, asked: Iterable[tuple[PathLike | None, str, Sequence[str]]]
    ) -> list[np.ndarray]:
        """`answer_logprobs` for many images at once. One that failed or was filtered gives NaNs.

        Args:
            asked: An (image, question, answers) for each row of log-probabilities.
        """
        questions = [
            Question(image, text, tuple(as_list(answers, "answers")))
            for image, text, answers in asked
        ]
        for question in questions:
            if not question.answers or not all(answer.strip() for answer in question.answers):
                raise InputError(
                    "An answer is empty, so it has no probability. Give each option at least one "
                    "word."
                )
        images = self._keys([question.image for question in questions])
        keys = [
            ("score", image, question.text, question.answers)
            for image, question in zip(images, questions, strict=True)
        ]
        rows = self._cache.answer(keys, questions, self._score, "Scoring")
        for position, question in enumerate(questions):
            if not isinstance(rows[position], np.ndarray):
                kind = _FilteredScores if rows[position] is BLOCKED else np.ndarray
                rows[position] = np.full(len(question.answers), np.nan).view(kind)
        return rows

    def generate(
        self,
        image: Images,
        prompts: Sequence[str],
        *,
        seed: int | Sequence[int] = 0,
        max_new_tokens: int = 64,
        temperature: float = 1.0,
    ) -> list[str | None]:
        """A reply to each prompt, or None where a request failed.

        A reply is drawn from a stream of its own, seeded by its image, prompt and seed, so it does
        not depend on the rest of the call. Its `cut_off` is True where the model or the server said
        that `max_new_tokens` ended it. One that a content filter stopped is empty, and `filtered`.

        Args:
            image: One file for all prompts, or one each; None for text alone.
            prompts: Each is the user's turn in a conversation of its own.
            seed: One for all, or one each. For another sample of a prompt, give another.
            max_new_tokens: Where a reply is cut. Time grows with it.
            temperature: 1 samples from the model's own distribution, and 0 is greedy.
        """
        texts = as_list(prompts, "prompts")
        if image is None or isinstance(image, str | os.PathLike):
            images: list[PathLike | None] = [image for _ in texts]
        else:
            images = list(image)
        seeds = [seed for _ in texts] if isinstance(seed, int | np.integer) else list(seed)
        if not len(texts) == len(images) == len(seeds):
            raise InputError(
                f"Got {len(texts)} prompts, {len(images)} images and {len(seeds)} seeds; "
                "give one each."
            )
        if max_new_tokens < 1 or temperature < 0:
            raise InputError("max_new_tokens must be at least 1, and temperature at least 0.")
        numbers = [int(number) for number in seeds]
        return self._replies(images, texts, numbers, max_new_tokens, float(temperature))

    def _replies(
        self,
        images: Sequence[PathLike | None],
        texts: Sequence[str],
        seeds: Sequence[int],
        limit: int,
        temperature: float,
    ) -> list[str | None]:
        """That a reply was cut off is an entry of its own, so every release reads the text's."""
        streams = map(seed_from, self._keys(images), texts, seeds)
        requests = [Prompt(*request) for request in zip(images, texts, streams, strict=True)]

        def cut_off_key(request: Prompt, text: str) -> tuple:
            return ("cut off", request.seed, limit, temperature, text)

        def back_end(missing: list[Prompt]) -> Iterator[tuple[int, str | None]]:
            for position, text in self._reply(missing, limit, temperature):
                if text is not None and is_cut_off(text):
                    self._cache.put(cut_off_key(missing[position], text), True)
                yield position, text

        keys = [("reply", request.seed, limit, temperature) for request in requests]
        written = self._cache.answer(keys, requests, back_end, "Generating")
        replies: list[str | None] = []
        for request, text in zip(requests, written, strict=True):
            if text is None or isinstance(text, Reply):
                replies.append(text)
            elif text is BLOCKED:
                replies.append(Reply("", filtered=True))
            else:
                replies.append(Reply(text, self._cache.get(cut_off_key(request, text))))
        return replies
