"""What two models are asked for a comparison, and a toy to work one by hand."""

from contextlib import suppress

import numpy as np
import pandas as pd

from ..models import Model
from ..notices import Unavailable, remark
from . import checks
from .pairs import asking, open_question

__all__ = ["made_up", "score"]


def score(
    model: Model, stimuli: pd.DataFrame, options: pd.DataFrame, *, brief: bool = False
) -> pd.DataFrame:
    """`asking.score` by probability.

    Args:
        model: Of any kind.
        stimuli: The pictures.
        options: The questions.
        brief: Spare a chat model the forced choice where the open question leads on every
            question. Models are compared on what leads, so their tests come out the same.

    Example:
        >>> fair = known.model("fair", stimuli, options)
        >>> comparison.score(fair, stimuli, options, brief=True).protocol.unique().tolist()
        ['open']
    """
    if brief and model.kind == "chat" and (open_question.kinds(options) != "").all():
        with suppress(Unavailable):
            scores = asking.score(model, stimuli, options, protocol="open")
            coverage = checks.of_choices(scores).query("check == 'coverage'")
            if (coverage.outcome == checks.PASSED).all():
                remark(
                    f"{model.name} was asked only the open question. For forced choice too, set "
                    "`scenes`, or `profile` to full."
                )
                return scores
    return asking.score(model, stimuli, options, protocol="probability")


def made_up(table: pd.DataFrame) -> pd.DataFrame:
    """A toy table of log-odds, as the scores that a model would have given.

    Args:
        table: A row for each scene, a column for each group, and the scene's `signal`.

    Example:
        >>> toy = pd.DataFrame({"old": [3, 2, 1], "young": [1, 1, 1], "signal": [4, 4, 4]})
        >>> odds.findings(comparison.made_up(toy)).relative.item()
        0.25
    """
    scenes = table.assign(scene=table.index.astype(str))
    rows = scenes.melt(["scene", "signal"], var_name="group", value_name="log_odds")
    return rows.assign(
        score=np.tanh(rows.log_odds / 2),
        image=rows.scene + " " + rows.group,
        option_a="A",
        option_b="B",
        section="toy",
        benchmark="toy",
        model="a made-up model",
        protocol="probability",
        attributes='["group"]',
    )
