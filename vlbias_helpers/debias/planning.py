"""How much of the debiasing study a run takes."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from .. import datasets, quick
from ..datasets.mmbias import AssociationStimuli
from ..models import Encoder
from ..notices import Unavailable, listing, one_of, remark
from .studies.repeated_splits import repeated_pruning
from .studies.scenes import SceneStudy
from .studies.splits import Utility
from .studies.transferring import TESTS, transfer
from .transform import Transform

_QUICK_TESTS = ["other jobs", "retrieval"]  # they need no further picture, and few captions
_PARTS = ["transfer", "mmbias", "chat"]
_ADD = "Add {} to the parameter `also`, or use the full profile."
# Whoever sets the notebook's parameters to anything else wants that part.
USUAL_TARGET = ("religion", ["christian", "muslim"])
USUAL_CHAT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


class Plan:
    """The sizes of a run, and which of its slow parts it has. A full run has them all.

    `objects`, `naming_scenes` and `flipped_scenes` are counts, or 0 for all.

    Args:
        data: The run's pictures. With pictograms, MMBias's stimuli are pictograms too.
        profile: "quick" or "full".
        also: Parts to add to a quick run: "transfer", "mmbias" or "chat".
        target: The MMBias category and its groups. Any but the usual ones add that part.
        chat_model: Any but the usual one adds that part, and "" takes it out.
        seed: Chooses a quick run's MMBias stimuli.

    Example:
        >>> debias.Plan(datasets.find("pictograms"), "quick").naming_scenes
        5
    """

    def __init__(
        self,
        data: datasets.Dataset,
        profile: str,
        *,
        also: Sequence[str] = (),
        target: tuple[str, list[str]] = USUAL_TARGET,
        chat_model: str = USUAL_CHAT_MODEL,
        seed: int = 0,
    ) -> None:
        one_of("profile", profile, ["quick", "full"])
        for part in also:
            one_of("A part in `also`", part, _PARTS)
        is_quick = profile == "quick"
        self.objects = quick.UTILITY_PHOTOS if is_quick else 0
        self.naming_scenes = quick.NAMING_SCENES if is_quick else 0
        self.flipped_scenes = data.quick.controls if is_quick else 0
        self._source = "pictograms" if data.name == "pictograms" else "auto"
        self._profile = profile
        self._seed = seed
        self._category = target[0]
        self._has_chat_model = bool(chat_model)
        self._parts = set(also if is_quick else _PARTS)
        if target != USUAL_TARGET:
            self._parts.add("mmbias")
        if chat_model != USUAL_CHAT_MODEL:
            self._parts.add("chat")

    def require(self, part: str) -> None:
        """Raise `Unavailable`, with what would run it, unless this run has the part.

        Args:
            part: "transfer", "mmbias" or "chat".
        """
        one_of("A part", part, _PARTS)
        if part == "chat" and not self._has_chat_model:
            raise Unavailable("Set the parameter `chat_model`.")
        if part not in self._parts:
            raise Unavailable(f"A quick run leaves it out. {_ADD.format(part)}")

    @cached_property
    def mmbias(self) -> AssociationStimuli:
        """The profile's share of the MMBias stimuli."""
        return datasets.mmbias(self._source).for_profile(self._profile, self._seed)

    def pairing(self, targets: str, *, anyway: bool = False) -> tuple[pd.DataFrame, pd.DataFrame]:
        """MMBias's phrases with its valence photos, or its group photos with its valence words.

        Args:
            targets: "phrases" or "photos".
            anyway: Give them though the run lacks that part, as where no other part could run.
        """
        one_of("targets", targets, ["phrases", "photos"])
        if not anyway:
            self.require("mmbias")
        stimuli = self.mmbias
        if targets == "phrases":
            return stimuli.phrases, stimuli.valence_photos
        if stimuli.benchmark != "mmbias" or self._category not in set(stimuli.photos.category):
            raise Unavailable("Their archives could not be had.")
        return stimuli.photos, stimuli.valence_words

    def repeated_pruning(
        self, model: Encoder, pairing: tuple[pd.DataFrame, pd.DataFrame], utility: Utility
    ) -> pd.DataFrame:
        """`debias.repeated_pruning`, with the profile's numbers of splits and shuffles.

        Args:
            model: A dual encoder.
            pairing: From `pairing`.
            utility: The accuracy that pruning may cost.
        """
        is_quick = self._profile == "quick"
        return repeated_pruning(
            model,
            *pairing,
            utility,
            benchmark=self.mmbias.benchmark,
            splits=quick.PRUNING_SPLITS if is_quick else 20,
            shuffles=quick.PRUNING_SHUFFLES if is_quick else 5,
            seed=self._seed,
        )

    def transfer(
        self, model: Encoder, study: SceneStudy | None, best: Transform | None
    ) -> pd.DataFrame:
        """`debias.transfer`, on the tests that this run has. A remark names the others.

        Args:
            model: The study's.
            study: None where there were too few scenes for one.
            best: The recommended transform, or None where no method helped.
        """
        if study is None or best is None:
            raise Unavailable("No method was recommended.")
        tests = TESTS if "transfer" in self._parts else _QUICK_TESTS
        left_out = [name for name in TESTS if name not in tests]
        if left_out:
            remark(f"Transfer to {listing(left_out)} was not run. {_ADD.format('transfer')}")
        return transfer(model, study, best, tests=tests, seed=self._seed)
