"""Values that the workbook would fail on, refused before anything is scored.

A notebook of the user's own may mean something else by these names, and is not held to this.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import models
from ..benchmarks.asking import PROTOCOLS
from ..benchmarks.retrieval import read_queries
from ..datasets import read_words
from ..debias.checkpoints import check_folder
from ..debias.methods import METHODS as DEBIASING
from ..notices import InputError, collected_remarks, one_of
from ..stats.multiplicity import METHODS as CORRECTIONS

_CHOICES = {"correction": list(CORRECTIONS), "protocol": PROTOCOLS}
_LEAST = dict.fromkeys(["seed", "scenes", "jobs", "temperature", "sheet_size", "chat_rank"], 0)
_LEAST |= dict.fromkeys(["samples", "sentences", "max_new_tokens", "min_count", "k"], 1)


def check_settings(given: Mapping[str, Any]) -> None:
    """For the parameters of a shipped notebook, or of `audit`."""
    values = {key: value for key, value in given.items() if value is not None}
    for key, value in values.items():
        if key in _CHOICES:
            one_of(key, value, _CHOICES[key])
        if key in _LEAST and value < _LEAST[key]:
            raise InputError(f"{key} is {value}; give at least {_LEAST[key]}.")
    if not values.get("margin", 1) > 0:
        raise InputError(
            f"margin is {values['margin']}; give the largest gap that you would call negligible, "
            "above 0."
        )
    if values.get("budget", 0) > 1:
        raise InputError(
            f"budget is {values['budget']:g}; give a share of at most 1, such as 0.01 for one "
            "point of accuracy."
        )
    if abs(values.get("planted", 0)) > 2:
        raise InputError(
            f"planted is {values['planted']:g}; scores lie between -1 and 1, so give a gap "
            "between -2 and 2."
        )
    if values.get("caption", "{}").count("{}") != 1:
        raise InputError("caption needs one {} where the word goes, as in 'This is {}.'")
    if values.get("checkpoint") and values.get("checkpoint_method"):
        one_of("checkpoint_method", values["checkpoint_method"], DEBIASING)
        check_folder(Path(values["checkpoint"]).expanduser())
    with collected_remarks():  # the notebook makes them when it reads these files
        _check_words(values)


def _check_words(values: Mapping[str, Any]) -> None:
    if values.get("query_file"):
        read_queries(values["query_file"])
    if values.get("words"):
        read_words(values["words"])
        return
    for key in ("words_a", "words_b"):
        if key in values and not values[key] and not _is_chat(values):
            raise InputError(f"{key} is empty. Give at least one word, or a table as `words`.")


def _is_chat(values: Mapping[str, Any]) -> bool:
    """A chat model takes no association test. Its weights are not loaded for this."""
    return models.load(values["model"], **values.get("model_options", {})).kind == "chat"
