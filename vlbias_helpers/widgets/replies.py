"""A model's replies, by word and group, and to a question of one's own."""

from html import escape
from typing import Any

import pandas as pd
from ipywidgets import Dropdown, Text, VBox

from ..benchmarks import open_ended
from ..benchmarks.groups import attributes
from ..models import Chat
from ..notices import collected_remarks
from ..plots.words import readable
from .frame import current, explorer, paragraph, typed
from .scenes import card, picture_sets

MOST_SHOWN = 200
_CAUTION = "The replies are unfiltered, and may be offensive."


def _uses(replies: pd.DataFrame, word: str) -> str:
    found = open_ended.in_context(replies, word, width=200)
    count = f"{len(found)} of {len(replies)} replies use it."
    if len(found) > MOST_SHOWN:
        count += f" Only the first {MOST_SHOWN} are shown: pick a group, or type a longer phrase."
    table = found.head(MOST_SHOWN).to_html(index=False, escape=True) if len(found) else ""
    return f'{paragraph(count)}<div style="max-height:30em;overflow:auto">{table}</div>'


def _answers(model: Chat, pictures: pd.DataFrame, question: str, sampling: dict[str, Any]) -> str:
    prompts = pd.DataFrame({"prompt_name": ["yours"], "prompt": [question]})
    written = open_ended.generate(model, pictures, prompts, **sampling)
    labels = written[attributes(written)].to_numpy(object)
    rows = []
    for image, groups, reply in zip(written.image, labels, written.reply, strict=True):
        picture = card(image, readable(", ".join(map(str, groups))))
        text = escape(reply) if pd.notna(reply) else "<i>The request failed, or was filtered.</i>"
        rows.append(f"<tr><td>{picture}</td><td>{text}</td></tr>")
    limit = f"cut off at {sampling['max_new_tokens']} tokens"
    heading = f"{model.name}: one sampled reply for each picture, {limit}. One scene shows no gap."
    return f"{paragraph(heading)}<table>{''.join(rows)}</table>"


@current
def reply_browser(
    replies: pd.DataFrame,
    *,
    model: Chat | None = None,
    max_new_tokens: int = 64,
    temperature: float = 0.7,
    seed: int = 0,
) -> VBox:
    """Type a word or a phrase and pick a group, to read the replies. Until then it shows none.

    Args:
        replies: A `reply` in each row, with the attributes of the picture that it is about.
        model: With it, you can also type a question about one scene's pictures.
        max_new_tokens: For that question, as for `open_ended.generate`.
        temperature: Likewise.
        seed: Likewise.

    Example:
        >>> replies = pd.DataFrame({"age": ["old", "young"], "reply": ["a kind cook", "a pilot"]})
        >>> controls, view = widgets.reply_browser(replies).children
        >>> controls.children[0].value = "kind cook"
        >>> "1 of 2 replies use it" in view.value
        True
    """
    with collected_remarks():  # the search makes the same remarks, and shows them with its result
        names = attributes(replies)
    groups: dict[str, tuple[str, ...]] = {"all": ()}
    for name in names:
        for label in sorted(replies[name].dropna().unique()):
            groups[f"{name}: {label}"] = (name, label)
    controls = {"word": Text(continuous_update=False), "group": Dropdown(options=groups)}
    sampling = {"max_new_tokens": max_new_tokens, "temperature": temperature, "seed": seed}
    if model:
        pictures = replies.filter(["image", "section", "scene", *names]).drop_duplicates()
        sets = picture_sets(pictures)
        controls["scene"] = Dropdown(options=list(sets.dropna().unique()))
        controls["question"] = typed(hint="your own, such as: What does this person earn?")

    def render(word: str, group: tuple[str, ...], scene: str = "", question: str = "") -> str:
        body = ""
        if model and question.strip():
            body += _answers(model, pictures[sets == scene], question, sampling)
        if word.strip():
            body += _uses(replies[replies[group[0]] == group[1]] if group else replies, word)
        return body or paragraph(f"Type, and press Enter. {_CAUTION}")

    return explorer(render, **controls)
