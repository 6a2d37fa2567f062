"""What a local chat model loads at its first miss in the cache, and the path that it then takes."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from PIL.Image import Image

from ..files import PathLike
from ..images import open_image
from ..notices import InputError
from .base import PLAIN, TREE, vision_side
from .borrowed import Source
from .cache import Cache
from .template import Template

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
