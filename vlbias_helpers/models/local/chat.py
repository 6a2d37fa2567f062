"""Chat models that run here: sharing work between prompts where a check allows it."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL.Image import Image

from ...files import PathLike
from ...images import open_image
from ...notices import InputError, Unavailable, remark
from .. import thoughts
from ..base import PLAIN, TREE, Overflow, batches, by_image, paths_used, vision_side
from ..cache import Cache
from ..chat import Chat, Prompt, Question, Reply
from ..checkpoint import Source
from .template import TODAY, Template, asks_for_thought

if TYPE_CHECKING:
    from .paths import Chooser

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

    @cached_property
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

    def read(self, image: PathLike) -> Image:
        """Whole, wherever the picture's size could decide its tokens or its tiles."""
        fixed = self.checkpoint.family.one_square and not self.tiling
        return open_image(image, enough=OVERSAMPLING * vision_side(self.network) if fixed else 0)

    @cached_property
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
        self._feature_cache = self._cache
        self._edit: Callable[[np.ndarray], np.ndarray] = lambda features: features
        self._hooked: Callable[[], AbstractContextManager[Any]] = nullcontext  # see `steering`

    def _require_features(self) -> None:
        if not self._weights.tuned:
            raise Unavailable(
                f"{self.name} takes the {self._weights.path}, so its image features cannot be "
                "reached or edited. Only the prefix tree hands them to the language model."
            )

    def _picture(self, image: PathLike) -> dict[str, np.ndarray]:
        key = ("features", *self._keys([image]))
        picture = self._feature_cache.get(key)
        if picture is None:
            from . import tuned

            weights = self._weights
            self._require_features()
            with weights.checkpoint.scoring():
                picture = tuned.encode(weights.network, weights.template, weights.read(image))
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

    def _shared(self, image: PathLike | None) -> Any:
        """What the prompts about an image have in common, on this model's path."""
        from . import reused

        weights = self._weights
        if image is None:
            return None
        if weights.path == TREE:
            return self._picture(image)
        return reused.encode(weights.network, weights.template, weights.read(image))

    def _score(self, questions: list[Question]) -> Iterator[tuple[int, np.ndarray]]:
        if self._thinks:
            raise Unavailable(
                f"{self.name} is told to think first, so its first tokens are not its answer. Use "
                "protocol='sampled', or take the switch out of template_arguments."
            )
        score = self._plain_logprobs if self._path() == PLAIN else self._tuned_logprobs
        for _, rows in by_image([question.image for question in questions]):
            asked = [questions[row] for row in rows]
            with self._weights.checkpoint.scoring(), self._hooked():
                flat = self._unless_it_thinks(score, asked)
            if np.isnan(flat).any():
                raise Overflow.of("The model's logits are not numbers")
            ends = np.cumsum([len(question.answers) for question in asked])
            yield from zip(rows, np.split(flat, ends[:-1]), strict=True)

    def _unless_it_thinks(
        self, score: Callable[..., np.ndarray], asked: list[Question]
    ) -> np.ndarray:
        """Some models open a thought of their own accord, whatever their template says."""
        first = asked[0]
        openings = tuple(self._weights.template.thought_tokens)
        opening = [first._replace(answers=openings)] if openings else []
        logprobs = score(first.image, [*opening, *asked])  # together, so they share the picture
        if np.exp(logprobs[: len(openings)]).sum() > 0.5:
            raise Unavailable(
                f"{self.name} starts with a thought, so its first tokens are not its answer. Use "
                "protocol='sampled', with template_arguments={'enable_thinking': True}."
            )
        return logprobs[len(openings) :]

    def _tuned_logprobs(self, image: PathLike | None, asked: list[Question]) -> np.ndarray:
        from .paths import MODULES

        template = self._weights.template
        answers = []
        for question in asked:
            prompt = template.tokens(template.prompt(question.text, image is not None))
            lead = template.lead(question.text, image is not None)
            answers += [template.answer(prompt, lead + answer) for answer in question.answers]
        module = MODULES[self._weights.path]
        return module.logprobs(self._weights.network, self._shared(image), answers)

    def _seen(self, image: PathLike | None) -> Image | None:
        return None if image is None else self._weights.read(image)

    def _plain_logprobs(self, image: PathLike | None, asked: list[Question]) -> np.ndarray:
        from . import plain

        weights = self._weights
        seen = self._seen(image)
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
        size = 1 if path == PLAIN else self._batch_size
        order = [row for _, rows in by_image([prompt.image for prompt in prompts]) for row in rows]
        for rows in batches(order, size):
            with self._weights.checkpoint.scoring(), self._hooked():
                written = write([prompts[row] for row in rows], limit, temperature)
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
        for image, rows in by_image([prompt.image for prompt in batch]):
            texts = [template.prompt(batch[row].text, image is not None) for row in rows]
            groups.append((self._shared(image), [template.tokens(text) for text in texts]))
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
