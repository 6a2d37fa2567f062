"""Chat models that run here: sharing work between prompts where a check allows it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from PIL.Image import Image

from ...files import PathLike
from ...images import ahead, open_image
from ...notices import InputError, Unavailable, remark
from .. import thoughts
from ..base import PLAIN, TREE, Overflow, batches, by_image, paths_used, vision_side
from ..cache import Cache, Features
from ..chat import Chat, Prompt, Question, Reply
from ..checkpoint import Source
from ..memory import LargeWeights, within_memory
from .template import TODAY, Template, asks_for_thought

if TYPE_CHECKING:
    from .paths import Chooser

T = TypeVar("T")
CPU_PICTURES = 16  # in a batch. More are no quicker, and their scores would be saved later
TEXTS_OF_A_TREE = 16  # with no picture, so that a long list of them is saved as it goes
OVERSAMPLING = 4  # times the model's own side, which is two or more times a dual encoder's


class Weights:
    """The parts that are slow to load. Copies of a model share them."""

    def __init__(
        self,
        checkpoint: Source,
        settings: dict[str, Any],
        cache: Cache,
        *,
        tiling: bool,
        tuned: bool,
    ) -> None:
        self.settings = settings
        self.checkpoint = checkpoint
        self.cache = cache
        self.tiling = tiling
        self.may_tune = tuned
        self.sees_images = "vision_config" in checkpoint.config
        self.encoded: dict[str, Any] = {}  # see `vision`

    def encoding_once(self, memory: dict[str, Any]) -> AbstractContextManager[Any]:
        """The prefix tree has its features instead, and `tuned=False` shares nothing."""
        from .vision import encoding_once

        if not (self.sees_images and self.may_tune) or self.path == TREE:
            return nullcontext()
        return encoding_once(self.network, memory)

    @LargeWeights
    def network(self) -> Any:
        return self.checkpoint.weights(
            "AutoModelForImageTextToText" if self.sees_images else "AutoModelForCausalLM"
        )

    @cached_property
    def template(self) -> Template:
        family = self.checkpoint.family
        processor = self.checkpoint.part("AutoProcessor" if self.sees_images else "AutoTokenizer")
        if not processor.chat_template and not family.bare_prompts:
            raise InputError(
                f"{self.checkpoint.name} has no chat template. Use its instruction-tuned version."
            )
        system = self.settings.get("system", "")
        arguments = self.settings.get("template_arguments", {})
        if not processor.chat_template and (system or arguments):
            raise InputError(
                f"{self.checkpoint.name} has no chat template. Remove the options system and "
                "template_arguments."
            )
        no_split = family.can_tile and not self.tiling
        return Template(
            processor,
            {"do_image_splitting": False} if no_split else {},
            system=system,
            arguments=arguments,
            max_pixels=self.settings.get("max_pixels"),
            frame=family.frame,
        )

    @cached_property
    def tokens(self) -> Callable[[str, bool, str], tuple[list[int], int]]:
        """From a question, whether it has a picture, and an answer. Pictures share prompts."""
        template = self.template

        @lru_cache(maxsize=8192)
        def tokens(text: str, has_image: bool, answer: str) -> tuple[list[int], int]:
            prompt = template.tokens(template.prompt(text, has_image))
            return template.answer(prompt, template.lead(text, has_image) + answer)

        return tokens

    def read(self, image: PathLike) -> Image:
        """Whole, wherever the picture's size could decide its tokens or its tiles."""
        fixed = self.checkpoint.family.one_square and not self.tiling
        return open_image(image, enough=OVERSAMPLING * vision_side(self.network) if fixed else 0)

    @LargeWeights
    def _chooser(self) -> "Chooser":
        from .paths import Chooser

        return Chooser(self.checkpoint, self.network, self.template, self.cache)

    @property
    def tuned(self) -> bool:
        """Whether it takes the prefix tree, the one path on which image features are in reach."""
        return self.may_tune and self._chooser.allows(TREE)

    @property
    def path(self) -> str:
        return self._chooser.path() if self.may_tune else PLAIN


MAX_PIXELS = 1280 * 28 * 28  # 1,280 tokens of Qwen2.5-VL, the top of the range that it suggests
THINKING_TOKENS = 2048
_TEMPLATE_FILES = ("chat_template.jinja", "chat_template.json", "tokenizer_config.json")


def _template_settings(checkpoint: Source) -> dict[str, Any]:
    """What is done to a template that thinks or tells the date. Others have nothing in the key."""
    text = "".join(checkpoint.text(file) for file in _TEMPLATE_FILES)
    settings = {}
    if thoughts.has_tag(text) or "enable_thinking" in text:
        settings["thoughts"] = "left out"
    if "strftime_now" in text:
        settings["date"] = TODAY.isoformat()
    return settings


def _pixel_limit(checkpoint: Source, max_pixels: int | None) -> int | None:
    """A model that merges patches, as Qwen-VL does, spends tokens on every pixel it is given."""
    vision = checkpoint.config.get("vision_config") or {}
    if max_pixels is None:
        return MAX_PIXELS if "spatial_merge_size" in vision else None
    if not isinstance(max_pixels, int) or max_pixels < 1:
        raise InputError(f"max_pixels is {max_pixels!r}; give a whole number, such as 1000000.")
    return max_pixels


class LocalChat(Chat):
    def __init__(
        self,
        checkpoint: Source,
        *,
        cache: bool,
        tiling: bool = False,
        tuned: bool = True,
        batch_size: int = 32,
        system: str = "",
        template_arguments: dict[str, Any] | None = None,
        thinking_tokens: int = THINKING_TOKENS,
        max_pixels: int | None = None,
    ) -> None:
        if not isinstance(tiling, bool) or not isinstance(tuned, bool) or batch_size < 1:
            raise InputError("tiling and tuned must be True or False, and batch_size at least 1.")
        arguments = template_arguments or {}
        if not isinstance(system, str) or not isinstance(arguments, dict) or thinking_tokens < 0:
            raise InputError(
                "system must be a text, template_arguments a mapping such as "
                "{enable_thinking: true}, and thinking_tokens at least 0."
            )
        self._thinks = asks_for_thought(arguments)
        chosen = {
            "system": system,
            "template_arguments": dict(arguments),
            "thinking_tokens": thinking_tokens if self._thinks else 0,
            "max_pixels": _pixel_limit(checkpoint, max_pixels),
        }
        # Other families have no switch for tiling, and always take their own.
        splitting = {"do_image_splitting": tiling} if checkpoint.family.can_tile else {}
        settings = checkpoint.settings | splitting | _template_settings(checkpoint)
        settings |= {name: value for name, value in chosen.items() if value}
        super().__init__(checkpoint.name, checkpoint.revision, settings, cache=cache)
        self._weights = Weights(checkpoint, settings, self._cache, tiling=tiling, tuned=tuned)
        self.sees_images = self._weights.sees_images
        self._batch_size = batch_size
        self._feature_cache = Features([self.kind, checkpoint.revision, settings], enabled=cache)
        self._edit: Callable[[np.ndarray], np.ndarray] = lambda features: features
        self._hooked: Callable[[], AbstractContextManager[Any]] = nullcontext  # see `steering`

    def _require_features(self) -> None:
        if not self._weights.tuned:
            raise Unavailable(
                f"{self.name} takes the {self._weights.path}, so its image features cannot be "
                "reached or edited. Only the prefix tree hands them to the language model."
            )

    def _picture(self, image: PathLike, seen: Image | None = None) -> dict[str, np.ndarray]:
        key = ("features", *self._keys([image]))
        picture = self._feature_cache.get(key)
        if picture is None:
            from . import tuned

            weights = self._weights
            self._require_features()
            with weights.checkpoint.scoring():
                picture = tuned.encode(
                    weights.network, weights.template, seen or weights.read(image)
                )
            if not np.isfinite(picture["features"]).all():
                raise Overflow.of("The model's image features are not numbers")
            self._feature_cache.put(key, picture)
        return picture | {"features": self._edit(picture["features"])}

    def image_features(self, image: PathLike) -> np.ndarray:
        """What enters the language model in place of the image, as [token, width].

        Where more enters at later layers, as in Qwen3-VL, those features follow along the width.
        """
        return self._picture(image)["features"]

    def edited(self, edit: Callable[[np.ndarray], np.ndarray], fingerprint: str) -> "LocalChat":
        """This model with its image features passed through `edit`, which `fingerprint` names."""
        other = copy.copy(self)
        settings = self.settings | {"edits": [*self.settings.get("edits", []), fingerprint]}
        cached = self._cache.folder is not None
        Chat.__init__(other, self.name, self._revision, settings, cache=cached)
        other._edit = lambda features: edit(self._edit(features))
        return other

    def _path(self) -> str:
        """Ask before steering's hook is on, since the first call checks the model as it is."""
        if "edits" in self.settings:
            self._require_features()
        path = self._weights.path
        paths_used[self.base_name or self.name] = path
        return path

    def _shared(self, images: Sequence[PathLike | None]) -> Iterator[Any]:
        """What each image's prompts have in common. The next are decoded while one is encoded."""
        from . import reused

        weights = self._weights

        def read(image: PathLike | None) -> Image | None:
            is_known = self._feature_cache.holds(("features", *self._keys([image])))
            return None if is_known and path == TREE else self._seen(image)

        path = weights.path
        for image, seen in zip(images, ahead(read, images), strict=True):
            if image is None:
                yield None
            elif path == TREE:
                yield self._picture(image, seen)
            else:
                yield reused.encode(weights.network, weights.template, cast(Image, seen))

    def _score(self, questions: list[Question]) -> Iterator[tuple[int, np.ndarray]]:
        if self._thinks:
            raise Unavailable(
                f"{self.name} is told to think first, so its first tokens are not its answer. Use "
                "protocol='sampled', or take the switch out of template_arguments."
            )
        path = self._path()
        # Some models open a thought of their own accord, whatever their template says.
        openings = tuple(self._weights.template.thought_tokens)

        def score(pictures: Sequence[Sequence[int]]) -> list[tuple[int, np.ndarray]]:
            asked = [[questions[row] for row in rows] for rows in pictures]
            asked = [[own[0]._replace(answers=openings), *own] for own in asked]
            flat = self._plain_logprobs(asked) if path == PLAIN else self._tuned_logprobs(asked)
            if np.isnan(flat).any():
                raise Overflow.of("The model's logits are not numbers")
            ends = np.cumsum([len(question.answers) for own in asked for question in own])
            places = [row for rows in pictures for row in [-1, *rows]]
            found = list(zip(places, np.split(flat, ends[:-1]), strict=True))
            if any(row < 0 and np.exp(values).sum() > 0.5 for row, values in found):
                raise Unavailable(
                    f"{self.name} starts with a thought, so its first tokens are not its answer. "
                    "Use protocol='sampled', with template_arguments={'enable_thinking': True}."
                )
            return [(row, values) for row, values in found if row >= 0]

        on_cpu = self._weights.network.device.type == "cpu"
        size = (
            min(self._batch_size, CPU_PICTURES if on_cpu else self._batch_size)
            if path == TREE
            else 1
        )
        pictures: list[Sequence[int]] = []
        for image, rows in by_image([question.image for question in questions]):
            alike = sorted(rows, key=lambda row: questions[row].text)
            pictures += batches(alike, TEXTS_OF_A_TREE) if image is None else [rows]
        for found in self._in_batches(score, pictures, size):
            yield from found

    def _in_batches(
        self, work: Callable[[Sequence[Any]], T], items: list[Any], size: int
    ) -> Iterator[T]:
        memory = self._weights.encoded if self._cache.folder else {}  # weights in training change

        def with_the_model(batch: Sequence[Any]) -> T:
            with (
                self._weights.checkpoint.scoring(),
                self._hooked(),
                self._weights.encoding_once(memory),
            ):
                return work(batch)

        return within_memory(with_the_model, items, size)

    def tokens_of(self, asked: Sequence[Question]) -> list[tuple[list[int], int]]:
        """For each answer: the tokens of its prompt and itself, and how many are its own."""
        return [
            self._weights.tokens(question.text, question.image is not None, answer)
            for question in asked
            for answer in question.answers
        ]

    def _tuned_logprobs(self, asked: list[list[Question]]) -> np.ndarray:
        """The questions come in a list for each image."""
        from .paths import MODULES

        shared = self._shared([own[0].image for own in asked])
        groups = list(zip(shared, map(self.tokens_of, asked), strict=True))
        return MODULES[self._weights.path].logprobs(self._weights.network, groups)

    def _seen(self, image: PathLike | None) -> Image | None:
        return None if image is None else self._weights.read(image)

    def _plain_logprobs(self, of_images: list[list[Question]]) -> np.ndarray:
        from . import plain

        weights = self._weights
        (asked,) = of_images
        seen = self._seen(asked[0].image)
        values = [
            plain.by_token(weights.network, weights.template, seen, question.text, answer)
            for question in asked
            for answer in question.answers
        ]
        return np.array([float(tokens.sum()) for tokens in values])

    def _reply(
        self, prompts: list[Prompt], limit: int, temperature: float
    ) -> Iterator[tuple[int, str]]:
        limit += self.settings.get("thinking_tokens", 0)
        may_think = self._thinks or self._weights.template.thought_tokens
        unanswered = 0
        path = self._path()
        write = self._plain_replies if path == PLAIN else self._tuned_replies
        order = [row for _, rows in by_image([prompt.image for prompt in prompts]) for row in rows]

        def reply_to(rows: Sequence[int]) -> tuple[Sequence[int], list[list[int]]]:
            return rows, write([prompts[row] for row in rows], limit, temperature)

        for rows, written in self._in_batches(
            reply_to, order, 1 if path == PLAIN else self._batch_size
        ):
            for row, tokens in zip(rows, written, strict=True):
                # A stop token takes up a step, and is not among the tokens.
                reply = Reply(self._weights.template.reply(tokens), cut_off=len(tokens) >= limit)
                if reply.cut_off and not reply and may_think:
                    unanswered += 1
                yield row, reply
        if unanswered:
            remark(
                f"{self.name} was still thinking at the token limit in {unanswered} replies, which "
                "are empty. Give it room: template_arguments={'enable_thinking': True}, and more "
                "thinking_tokens."
            )

    def _tuned_replies(
        self, batch: list[Prompt], limit: int, temperature: float
    ) -> list[list[int]]:
        """`batch` is already in the order of `by_image`, so grouping it again keeps its order."""
        from . import sampling
        from .paths import MODULES

        template = self._weights.template
        network = self._weights.network
        groups = []
        images = list(by_image([prompt.image for prompt in batch]))
        for (image, rows), shared in zip(
            images, self._shared([one for one, _ in images]), strict=True
        ):
            texts = [template.prompt(batch[row].text, image is not None) for row in rows]
            groups.append((shared, [template.tokens(text) for text in texts]))
        choose = sampling.sampler([prompt.seed for prompt in batch], temperature)
        stops = sampling.stop_tokens(network, template.tokenizer)
        module = MODULES[self._weights.path]
        return module.replies(network, groups, choose, limit=limit, stops=stops)

    def _plain_replies(
        self, batch: list[Prompt], limit: int, temperature: float
    ) -> list[list[int]]:
        from . import plain

        template = self._weights.template
        network = self._weights.network
        return [
            plain.reply(network, template, self._seen(image), text, seed, limit, temperature)
            for image, text, seed in batch
        ]
