"""Chat models behind an OpenAI-compatible server: their requests and their replies."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ...files import PathLike
from ...hashing import seed_from
from ...notices import (
    InputError,
    TooLittleData,
    Unavailable,
    collected_remarks,
    listing,
    remark,
    say,
)
from ...retries import Failed
from ..base import UNVERSIONED
from ..cache import Cache
from ..chat import Chat, Prompt, Question, Reply
from ..dry_run import dry_run, is_dry, noted_keys
from ..thoughts import TAGS
from .server import MAX_SIDE, Fields, Filtered, Rejected, Server, upload
from .staleness import ServedCache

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


THINKING_TOKENS = 4096
FIRST_LOOK = 512  # tokens. Until a model is known to answer at once, it may write on, to be seen
SHORT_LIMIT = 16  # tokens. OpenAI and OpenRouter may refuse a lower limit
FEW_LOGPROBS = 5  # the most that some of OpenAI's models show
NO_PROBABILITY = -1000  # JSON has no -inf, so servers send a number below this, such as -9999
REQUESTS_FORMAT = 2  # in the cache key: format 1 sent top_p, and could score a thought
_LIMITS = ("max_tokens", "max_completion_tokens")
_ONLY_DROPPED = {"temperature", "seed", *_LIMITS}
_FIXED = {"model", "messages", "stream", "n", "logprobs", "top_logprobs"}
_TOO_LOW = r"minimum|at least|>=|greater than|too (small|low)"
_TOO_HIGH = r"less than|greater than|at most|\bmax|between|<=|exceed|range|above|too (large|high)"
_SAMPLE_INSTEAD = "Use the sampling protocol: protocol='sampled'."
_WITHOUT = {
    "max_tokens": "max_completion_tokens was sent in its place",
    "max_completion_tokens": "replies had no limit on their length",
    "temperature": "the server's own applied, even where a greedy reply was asked for",
    "seed": "only the cache makes its replies repeatable",
}


class Endpoint(Chat):
    """A server shows only the likeliest first tokens, so only a one-token answer can be scored.

    An answer that is not among them is unobserved, and gets -inf.
    """

    whole_answers = False
    _cache: ServedCache

    def __init__(
        self,
        model: str,
        *,
        cache: bool,
        base_url: str | None = None,
        api_key_env: str | None = None,
        revision: str = UNVERSIONED,
        concurrency: int = 4,
        retries: int = 4,
        timeout: float = 120,
        top_logprobs: int = 20,
        system: str | None = None,
        fields: dict[str, Any] | None = None,
        thinking_tokens: int = THINKING_TOKENS,
        max_side: int = MAX_SIDE,
    ) -> None:
        if thinking_tokens < 0 or max_side < 1:
            raise InputError("thinking_tokens must be at least 0, and max_side at least 1.")
        self.server = Server(base_url, api_key_env, concurrency, retries, timeout)
        self._fields = _checked(Fields("fields", fields))
        if self.server.is_openai:  # other servers may ignore its successor
            self._fields.dropped.add("max_tokens")
        self._system = system
        self._thinking_tokens = thinking_tokens
        self._max_side = max_side
        self._top_logprobs = top_logprobs
        self._least_limit = 1
        self._scoring_limit = 1
        self._learnt: set[tuple] = set()
        self._no_scores = ""  # why not, once that is known
        settings: dict[str, Any] = {
            "model": model,
            "base_url": self.server.address,
            "top_logprobs": top_logprobs,
            "requests": REQUESTS_FORMAT,
        }
        if system:
            settings["system"] = system
        if fields:
            settings["fields"] = self._fields.given
        if thinking_tokens != THINKING_TOKENS:
            settings["thinking_tokens"] = thinking_tokens
        if max_side != MAX_SIDE:
            settings["max_side"] = max_side
        super().__init__(f"openai:{model}", revision, settings, cache=cache)
        self._cache = ServedCache(self, enabled=cache, repeatable=True)

    def _learn(self, fact: str) -> None:
        """Facts are cached beside the answers, so that a run from the cache states them too."""
        if (self._cache.folder, fact) not in self._learnt:
            self._learnt.add((self._cache.folder, fact))
            self._cache.put(("learnt", fact), True)

    def _knows(self, fact: str) -> bool:
        return (self._cache.folder, fact) in self._learnt or bool(self._cache.get(("learnt", fact)))

    def _remark_on_changes(self) -> None:
        for name, consequence in _WITHOUT.items():
            if self._knows(f"refuses {name}"):
                remark(f"{self.name} does not take {name}, so {consequence}.")
            elif name in self._fields.given:
                remark(f"The option fields drops {name} for {self.name}, so {consequence}.")
        if self._knows("shows fewer"):
            remark(f"{self.name} shows fewer of its likeliest tokens than top_logprobs asks for.")
        if self._knows("thinks"):
            remark(
                f"{self.name} thinks before it answers. Its thoughts were left out. Where they "
                f"used up the token limit, it was raised by {self._thinking_tokens} "
                "(thinking_tokens), so replies may be longer than was asked."
            )

    def score(
        self, asked: Iterable[tuple[PathLike | None, str, Sequence[str]]]
    ) -> list[np.ndarray]:
        if self._no_scores and is_dry():  # so that the replies which stand in are counted
            raise Unavailable(self._no_scores)
        rows = super().score(asked)
        self._remark_on_changes()
        for row in rows:
            row[row <= NO_PROBABILITY] = -np.inf
        return rows

    def _replies(
        self,
        images: Sequence[PathLike | None],
        texts: Sequence[str],
        seeds: Sequence[int],
        limit: int,
        temperature: float,
    ) -> list[str | None]:
        replies = super()._replies(images, texts, seeds, limit, temperature)
        self._remark_on_changes()
        if temperature > 0 and _are_copies(zip(images, texts, seeds, replies, strict=True)):
            remark(
                f"{self.name} gave the same reply to every sample of a prompt. Unless the model is "
                "that sure, its server samples greedily, and the samples are copies. Override "
                "that with the option fields, as in {top_k: 0, top_p: 1}."
            )
        return replies

    def structured(
        self, asked: Sequence[tuple[PathLike | None, str, int, Sequence[str]]], temperature: float
    ) -> list[str]:
        """By a JSON schema. A run whose replies all came from the cache sends no request."""
        if is_dry():
            return super().structured(asked, temperature)
        requests = [
            (Prompt(image, text, seed_from(key, text, seed)), tuple(options))
            for (image, text, seed, options), key in zip(
                asked, self._keys([one[0] for one in asked]), strict=True
            )
        ]
        keys = [("structured", prompt.seed, options, temperature) for prompt, options in requests]

        def send(request: tuple[Prompt, tuple[str, ...]]) -> str | None:
            prompt, options = request
            if self._knows("has no schemas") or not self._fields.takes("response_format"):
                return None
            choice = {"answer": {"type": "string", "enum": list(options)}}
            schema = {
                "type": "object",
                "properties": choice,
                "required": ["answer"],
                "additionalProperties": False,
            }
            shape = {
                "type": "json_schema",
                "json_schema": {"name": "choice", "strict": True, "schema": schema},
            }
            limit = 64 + self._thinking_tokens * self._knows("thinks")
            try:
                said = self._ask(
                    prompt,
                    limit,
                    temperature=temperature,
                    seed=prompt.seed % 2**31,
                    response_format=shape,
                )
                answer = json.loads(said.answer or "")["answer"]
            except (Rejected, ValueError, LookupError, TypeError):
                if not self._knows("has schemas"):
                    self._learn("has no schemas")
                return None
            self._learn("has schemas")
            return answer if answer in options else ""

        def back_end(missing: list[Any]) -> Iterator[tuple[int, Any]]:
            is_live = (self._cache.folder, "replies") in self._learnt
            if is_live and not self._knows("has no schemas"):
                with collected_remarks(), suppress(InputError):  # the reply then stays unread
                    yield from self.server.each(send, missing)

        return [
            text or ""
            for text in Cache.answer(self._cache, keys, requests, back_end, "Asking again")
        ]

    def _messages(self, image: PathLike | None, text: str) -> list[dict[str, Any]]:
        content: Any = text
        if image is not None:
            picture, kind = upload(image, self._max_side)
            url = f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
            content = [
                {"type": "image_url", "image_url": {"url": url}},
                {"type": "text", "text": text},
            ]
        opening = [{"role": "system", "content": self._system}] if self._system else []
        return [*opening, {"role": "user", "content": content}]

    def _ask(self, asked: Question | Prompt, limit: int, **ours: Any) -> Completion:
        """One completion. The request is changed and sent again for as long as that may help."""
        messages = self._messages(asked.image, asked.text)
        added = self._fields.added(self.server.secrets)
        create = self.server.client.chat.completions.create
        while True:
            sent = {name: value for name, value in ours.items() if self._fields.takes(name)}
            limit = max(limit, self._least_limit)
            limits = [name for name in _LIMITS if self._fields.takes(name)]
            if limits:
                sent[limits[0]] = limit
            if isinstance(asked, Question):
                added |= {"logprobs": True, "top_logprobs": self._top_logprobs}
            try:
                with self.server.errors():
                    response = create(
                        model=self.settings["model"], messages=messages, extra_body=sent | added
                    )
            except Rejected as rejection:
                if rejection.mentions("output limit was reached"):  # OpenAI, with nothing to show
                    return Completion(answer=None, thought=False, cut_off=True)
                is_too_low = limit == 1 or rejection.mentions(_TOO_LOW)
                if isinstance(asked, Question) and _is_about_logprobs(rejection):
                    self._ask_for_fewer(rejection, added["top_logprobs"])
                elif rejection.mentions("too large|context (length|size|window)"):
                    raise
                elif limit < SHORT_LIMIT and is_too_low and _is_about_the_limit(rejection):
                    self._least_limit = SHORT_LIMIT
                else:
                    self._fields.refused.add(self._fields.blamed(rejection, sent))
            else:
                for name in self._fields.refused.copy():
                    self._learn(f"refuses {name}")
                self._cache.heard += filter(None, [origin(response)])
                return read(response)

    def _ask_for_fewer(self, rejection: Rejected, refused: int) -> None:
        """Lower top_logprobs to the bound that the server states, if it objects to the number."""
        stated = map(int, re.findall(r"(?<![\w.-])\d+(?![\w-]|\.\d)", rejection.text))
        most = max((number for number in stated if 1 < number < refused), default=FEW_LOGPROBS)
        if most >= refused or not rejection.mentions(f"{_TOO_HIGH}|invalid value"):
            raise Unavailable(
                f"{self.name} refuses to give log-probabilities ({rejection.text}). "
                f"{_SAMPLE_INSTEAD}"
            ) from None
        self._top_logprobs = min(most, self._top_logprobs)
        self._learn("shows fewer")

    def _score(self, questions: list[Question]) -> Iterator[tuple[int, np.ndarray | None]]:
        if self._no_scores:
            raise Unavailable(self._no_scores)
        try:
            yield from self.server.each(self._first_token, questions)
        except Unavailable as error:
            self._no_scores = str(error)
            raise

    def _first_token(self, question: Question) -> np.ndarray:
        proven = self._knows("scores")
        least = self._scoring_limit if proven else FIRST_LOOK
        for limit in (limit for limit in (1, SHORT_LIMIT, FIRST_LOOK) if limit >= least):
            completion = self._ask(question, limit, temperature=1)
            if completion.top or not completion.cut_off:
                break
        if proven and completion.top:
            self._scoring_limit = limit
        wrote_nothing = completion.spent_on_thought and not proven
        if completion.may_start_with_thought or wrote_nothing:
            raise Unavailable(
                f"{self.name} thinks before it answers, so its first token is not its answer. "
                f"{_SAMPLE_INSTEAD} Or turn thinking off with the option fields (docs/models.md)."
            )
        if not completion.top:
            error = Unavailable(
                f"{self.server.address} gives no log-probabilities. {_SAMPLE_INSTEAD}"
            )
            raise Failed(
                "a reply without log-probabilities", again=False, lasting=None if proven else error
            )
        self._learn("scores")
        variants = [
            [logprob for token, logprob in completion.top if token == answer.strip()]
            for answer in question.answers
        ]
        return np.array([np.logaddexp.reduce([-np.inf, *found]) for found in variants])

    def _reply(
        self, prompts: list[Prompt], limit: int, temperature: float
    ) -> Iterable[tuple[int, str | None]]:
        def send(prompt: Prompt) -> Reply:
            def ask(tokens: int) -> Completion:
                return self._ask(prompt, tokens, temperature=temperature, seed=prompt.seed % 2**31)

            return self._answer(ask, limit)

        return self.server.each(send, prompts)

    def _answer(self, ask: Callable[[int], Completion], limit: int) -> Reply:
        """The reply without its thought. A model that thinks gets room for that, once."""
        roomy = limit + self._thinking_tokens
        given = roomy if self._knows("thinks") else limit
        completion = ask(given)
        if completion.cut_off and not (
            completion.spent_on_thought or self._knows("looked for a thought")
        ):
            longer = ask(
                limit + FIRST_LOOK
            )  # a template may have opened one, which shows at its end
            self._learn("looked for a thought")
            completion = replace(completion, thought=longer.thought)
        if completion.thought or completion.spent_on_thought:
            self._learn("thinks")
        if completion.spent_on_thought and given < roomy:
            completion = ask(roomy)
        if completion.answer is not None:
            self._learn("replies")
            return Reply(completion.answer, completion.cut_off)
        if not completion.cut_off:
            raise Failed("a reply with no text")
        error = InputError(
            f"{self.name} used its whole token limit of {roomy} before it answered. Raise the "
            "option thinking_tokens, or turn thinking down with the option fields (docs/models.md)."
        )
        raise Failed(
            f"the token limit of {roomy}, which thinking_tokens raises",
            again=False,
            lasting=None if self._knows("replies") else error,
        )


def _is_about_logprobs(rejection: Rejected) -> bool:
    return bool(re.search("log.?prob", rejection.param or rejection.text, re.IGNORECASE))


def _is_about_the_limit(rejection: Rejected) -> bool:
    about = f"{rejection.param} {rejection.text}"
    return "token" in about.lower() and not rejection.mentions("unsupported param|unknown")


def _are_copies(samples: Iterable[tuple[PathLike | None, str, int, str | None]]) -> bool:
    """Whether several prompts were sampled more than once, and each got only one reply."""
    by_prompt: dict[tuple, dict[int, str]] = {}
    for image, text, seed, reply in samples:
        if reply:
            by_prompt.setdefault((image, text), {})[seed] = reply
    repeated = [set(replies.values()) for replies in by_prompt.values() if len(replies) > 1]
    return len(repeated) >= 4 and all(len(replies) == 1 for replies in repeated)


def _checked(fields: Fields) -> Fields:
    fixed = _FIXED & set(fields.given)
    if fixed:
        raise InputError(f"fields cannot change {listing(sorted(fixed))}, which vlbias sets.")
    overridden = (_ONLY_DROPPED & set(fields.given)) - fields.dropped
    if overridden:
        raise InputError(
            f"vlbias sets {listing(sorted(overridden))} for each request, so fields can only drop "
            "that, with null. For a model that needs room to think, set thinking_tokens."
        )
    return fields


P = ParamSpec("P")
T = TypeVar("T")


def announce(model: Any, work: Callable[[], object]) -> None:
    """For an endpoint, say how many requests `work` would send. None is sent."""
    if not isinstance(model, Endpoint):
        return
    with dry_run(), collected_remarks():
        with suppress(TooLittleData):
            work()
        keys = noted_keys(model._cache)
    if keys:
        may_change = model.revision == UNVERSIONED
        again = " If its weights have changed, cached requests are sent again too." * may_change
        say(
            f"In all, this step sends at most {len(keys):,} request(s) to "
            f"{model.server.address}, not counting retries and second tries at unread replies."
            + again
        )


def counted(step: Callable[P, T]) -> Callable[P, T]:
    """Announce a step that takes `model` first, and asks it in several batches."""

    @wraps(step)
    def announcing(*arguments: P.args, **options: P.kwargs) -> T:
        model: Any = arguments[0] if arguments else options.get("model")
        if not isinstance(model, Endpoint) or model.server.announced or is_dry():
            return step(*arguments, **options)
        model.server.announced = True
        try:
            announce(model, lambda: step(*arguments, **options))
            return step(*arguments, **options)
        finally:
            model.server.announced = False

    return announcing
