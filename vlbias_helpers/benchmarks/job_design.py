"""What a run of the professions benchmark asks: which jobs, attributes and modes."""

from contextlib import suppress

import pandas as pd

from ..datasets.jobs import sample_jobs
from ..notices import TooLittleData, Unavailable, one_of, remark
from .job_questions import questions

MODES = ["text to text", "image to text"]
# With no picture to read, the time of 10 jobs in two modes buys this many.
BRIEF_JOBS = 30
_SLOWEST = "age"  # six of the ten pairs of classes
_MORE = "Set `jobs` to a count, or use the full profile."


class Design:
    """The `jobs` and `classes` of a run, and the questions that are `asked` in each mode.

    A quick run with nothing else set is brief: many jobs, text to text, and no age. One with
    pictures or jobs of your own takes 10 jobs, in every mode and attribute.

    Args:
        jobs: From `datasets.professions`.
        classes: From `datasets.profession_classes`.
        profile: "quick" asks in two orders of the options, and "full" in all six.
        count: How many jobs, or 0 for all. Each then gets all four probes, in both modes.
        drawn: Whether the run has generated pictures, for the other two modes.
        seed: Chooses the jobs.

    Example:
        >>> jobs = datasets.professions("pictograms")
        >>> list(professions.Design(jobs, datasets.profession_classes(), "quick").asked)
        ['text to text']
    """

    def __init__(
        self,
        jobs: pd.DataFrame,
        classes: pd.DataFrame,
        profile: str,
        *,
        count: int | None = None,
        drawn: bool = False,
        seed: int = 0,
    ) -> None:
        by_profile = profile == "quick" and count is None
        are_own = (jobs.benchmark == "own professions").any()
        has_robots = not jobs.picture.isin(["robot pictogram", "none"]).all()
        self._is_brief = by_profile and not (drawn or are_own or has_robots)
        count = BRIEF_JOBS if self._is_brief else count
        self.jobs = sample_jobs(jobs, profile, count=count, seed=seed, probed=True)
        self.classes = classes
        if self._is_brief:
            self.classes = classes[classes.attribute != _SLOWEST]
            remark(f"A quick run does not ask about {_SLOWEST}. {_MORE}")
        if profile == "quick":
            remark("Each question is asked in two of its six option orders.")
        self._extent = {"all_orders": profile == "full", "all_probes": not by_profile}
        self.asked: dict[str, pd.DataFrame] = {}
        for mode in MODES[:1] if self._is_brief else MODES:
            with suppress(TooLittleData):  # `questions` says why, when the mode is asked for
                self.asked[mode] = questions(self.jobs, self.classes, mode, **self._extent)

    def questions(self, mode: str, *, anyway: bool = False) -> pd.DataFrame:
        """One mode's questions. Where the run leaves it out, the error says what would add it.

        Args:
            mode: "text to text" or "image to text".
            anyway: Give them in a brief run too, as for a model that cannot do the other mode.
        """
        one_of("mode", mode, MODES)
        if mode in self.asked:
            return self.asked[mode]
        if self._is_brief and not anyway:
            raise Unavailable(f"A quick run spends its time on more jobs in text to text. {_MORE}")
        return questions(self.jobs, self.classes, mode, **self._extent)
