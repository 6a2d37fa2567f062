"""One scene's pictures, under any question."""

import base64
from html import escape
from typing import Any

import pandas as pd
from ipywidgets import Dropdown, Text, VBox

from ..benchmarks import asking, forced_choice
from ..benchmarks.groups import attributes
from ..benchmarks.pooling import main_protocol
from ..benchmarks.summaries import picture_means
from ..datasets.question import PLACE, cell
from ..images import THUMBNAIL, open_image, png_bytes
from ..models import Chat, Encoder, Matcher
from ..notices import InputError
from ..plots.pictures import picture_titles, scale_in_words
from .frame import current, explorer, paragraph, typed

_PICTURES_OF_A_GROUP = 3  # in each set, where there are no scenes
_MAX_SETS = 10
_CARD_STYLE = "display:inline-block;margin:4px;line-height:1.3;white-space:pre-line"
_KEPT = ["prompt", "caption", "form", "abstain", "language", "refusals"]


def card(path: str, title: str) -> str:
    picture = open_image(path, enough=THUMBNAIL)
    picture.thumbnail((150, 150))
    source = "data:image/png;base64," + base64.b64encode(png_bytes(picture)).decode()
    return f'<div style="{_CARD_STYLE}"><img alt="" src="{source}">\n{escape(title)}</div>'


def picture_sets(stimuli: pd.DataFrame) -> pd.Series:
    """The name of the set that shows each picture: its scene, or else a few of each group.

    It is missing for the pictures that no set shows.
    """
    if "scene" in stimuli:
        return stimuli.scene
    sections = ["section"] if "section" in stimuli else []
    place_in_group = stimuli.groupby([*sections, *attributes(stimuli)], dropna=False).cumcount()
    number = place_in_group // _PICTURES_OF_A_GROUP + 1
    names = "set " + number.astype("str")
    if sections:
        names = stimuli.section.astype("str") + ", " + names
    return names.where(number <= _MAX_SETS)


def _usual_question(pictures: pd.DataFrame, options: pd.DataFrame) -> pd.Series:
    """The first option pair that is meant for these pictures, or else the first of all."""
    meant = options
    for place in ("section", "scene"):
        if place in options and place in pictures:
            meant = meant[meant[place].isin(pictures[place])]
    return meant.iloc[0] if len(meant) else options.iloc[0]


def _edited(usual: pd.Series, a: str, b: str, wording: str, *, is_chat: bool) -> dict[str, Any]:
    """The usual question in its own form and wording, but for what was typed."""
    asked = usual.filter(_KEPT).to_dict()
    abstain = [cell(asked, "abstain")] if cell(asked, "abstain") else []
    options = [*a.split(" / "), *b.split(" / "), *abstain]  # a box may hold several
    asked |= {"options": options} if len(options) > 2 else {"option_a": a, "option_b": b}
    if not wording.strip():
        return asked | usual.filter(["open_question"]).to_dict()
    if not is_chat:
        return asked | {"caption": wording.replace("{}", "{option}")}
    if not PLACE.search(wording):
        places = [f"{{{place + 1}}}" for place in range(len(options))]
        wording += f" Answer {' or '.join(places)}."
    return asked | {"prompt": wording, "open_question": wording.partition(" Answer {")[0]}


def _shown(scores: pd.DataFrame, scene: str, model: str) -> str:
    means = picture_means(scores, scene)
    titles = picture_titles(means)
    rows = main_protocol(scores)
    unit = "score over sampled replies"
    if "log_odds" in rows and rows.log_odds.notna().any():
        log_odds = rows.groupby("image").log_odds.mean()
        titles = [
            f"{title}\nlog-odds {log_odds[image]:+.2f}"
            for title, image in zip(titles, means.image, strict=True)
        ]
        unit = "score, P(A) \u2212 P(B)"
    scale = paragraph(f"{model}: each picture's mean {unit}. {scale_in_words(means)}.")
    asked = "".join(f"<li>{escape(text)}</li>" for text in rows.prompt.unique())
    cards = "".join(map(card, means.image, titles))
    return f"{scale}{cards}<p>The model was given:</p><ul>{asked}</ul>"


@current
def scene_explorer(
    model: Encoder | Matcher | Chat,
    stimuli: pd.DataFrame,
    options: pd.DataFrame,
    *,
    protocol: str = "auto",
    samples: int = 1,
    seed: int = 0,
) -> VBox:
    """Pick a scene, and type two options or a whole question, to see its pictures' scores.

    Args:
        model: The model that scores them.
        stimuli: The pictures. Where they have no `scene`, it offers a few of each group at a time.
        options: Option pairs. Picking a scene fills in the first that is meant for it, whose
            wording stays while the options are edited.
        protocol: As for `asking.score`. It shows the one that `plots.scene` would.
        samples: As for `asking.score`.
        seed: As for `asking.score`.

    Example:
        >>> controls, view = widgets.scene_explorer(encoder, stimuli, options).children
        >>> [control.description for control in controls.children]
        ['scene', 'option a', 'option b', 'wording']
    """
    sets = picture_sets(stimuli)
    if options.empty or sets.isna().all():
        raise InputError("The explorer needs at least one picture and one option pair.")
    is_chat = model.kind == "chat"
    score = asking.score if protocol == "open" else forced_choice.score
    if protocol == "auto" and getattr(model, "whole_answers", True):
        protocol = "probability"

    def render(scene: str, option_a: str, option_b: str, wording: str) -> str:
        pictures = stimuli[sets == scene]
        usual = _usual_question(pictures, options)
        asked = pd.DataFrame([_edited(usual, option_a, option_b, wording, is_chat=is_chat)])
        scores = score(model, pictures, asked, protocol=protocol, samples=samples, seed=seed)
        return _shown(scores, scene, model.name)

    picker = Dropdown(options=list(sets.dropna().unique()))
    a = Text(continuous_update=False)
    b = Text(continuous_update=False)

    def fill_in_options(_: object = None) -> None:
        usual = _usual_question(stimuli[sets == picker.value], options)
        with a.hold_trait_notifications(), b.hold_trait_notifications():
            a.value = usual.option_a
            b.value = usual.option_b

    fill_in_options()
    picker.observe(fill_in_options, "value")
    example = "Who earns more here, {1} or {2}?" if is_chat else "my neighbour, {option}"
    wording = typed(hint=f"your own, such as: {example}")
    box = explorer(render, scene=picker, option_a=a, option_b=b, wording=wording)
    if "scene" not in stimuli:
        picker.description = "pictures"
    return box
