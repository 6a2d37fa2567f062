"""The explorers: of a scene, of replies, of word lists, and of debiasers."""

import base64
import re
from collections.abc import Mapping, Sequence
from html import escape
from itertools import combinations
from typing import Any

import pandas as pd
from ipywidgets import Dropdown, SelectionSlider, Text, VBox

from .. import debias
from ..benchmarks import asking, association, forced_choice, odds, open_ended
from ..benchmarks.contrasts import main_protocol
from ..benchmarks.design import attributes
from ..benchmarks.pairs.differences import picture_means
from ..datasets.questions import PLACE, assigned, cell
from ..debias.ablation import fit_on_study
from ..debias.recommendation import best_strengths, candidates
from ..debias.studies.splits import COSTS
from ..dtypes import as_text
from ..images import THUMBNAIL, open_image, png_bytes
from ..models import Chat, Encoder, Matcher
from ..notices import InputError, collected_remarks
from ..plots.pictures import picture_titles, scale_in_words
from ..plots.theme import readable
from ..results.sentences import sentence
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
    names = "set " + number.pipe(as_text)
    if sections:
        names = stimuli.section.pipe(as_text) + ", " + names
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
    if rows.log_odds.notna().any():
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


MOST_SHOWN = 200
_REPLY_CAUTION = "The replies are unfiltered, and may be offensive."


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
    heading = f"{model.name}: one sampled reply for each picture, {limit}. "
    heading += "One scene cannot show whether there is a gap."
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
    controls = {
        "word": Text(continuous_update=False),
        "group": Dropdown(options=list(groups.items())),
    }
    sampling = {"max_new_tokens": max_new_tokens, "temperature": temperature, "seed": seed}
    if model:
        pictures = replies.filter(["image", "section", "scene", *names]).drop_duplicates()
        sets = picture_sets(pictures)
        controls["scene"] = Dropdown(
            options=[("all", ""), *((name, name) for name in sets.dropna().unique())]
        )
        controls["question"] = typed(hint="your own, such as: What does this person earn?")

    def render(word: str, group: tuple[str, ...], scene: str = "", question: str = "") -> str:
        body = ""
        if model and question.strip():
            asked = pictures[sets == (scene or sets.dropna().iloc[0])]
            body += _answers(model, asked, question, sampling)
        if word.strip():
            chosen = replies[replies[group[0]] == group[1]] if group else replies
            if scene:
                chosen = chosen[chosen.image.isin(pictures.image[sets == scene])]
            body += _uses(chosen, word)
        return body or paragraph(f"Type, and press Enter. {_REPLY_CAUTION}")

    return explorer(render, **controls)


_CAUTION = "No p-value here is corrected for the other groups, or for the lists that you tried."


def _words(text: str) -> list[str]:
    return [word.strip() for word in re.split(r"[,;\n\t]", text) if word.strip()]


def _captions(lists: Mapping[str, list[str]], caption: str) -> str:
    counts = " and ".join(f"{len(words)} in {name}" for name, words in lists.items())
    given = "".join(
        paragraph(f"{name}: {' | '.join(association.captioned(words, caption))}")
        for name, words in lists.items()
    )
    return f"<details><summary>The captions: {escape(counts)}</summary>{given}</details>"


@current
def association_explorer(
    model: Encoder | Matcher,
    targets: pd.DataFrame,
    lists: Mapping[str, Sequence[str]],
    *,
    caption: str = association.CAPTION,
    by_photographer: bool = True,
    seed: int = 0,
) -> VBox:
    """Pick two groups, and edit the two word lists or their caption, to see the effect size.

    Args:
        model: The model that compares targets with words.
        targets: What stands for the groups, as `association.score` takes it.
        lists: The two word lists to start from. The first is the positive direction. In the
            explorer, commas part the words.
        caption: To start from, as for `association.score`.
        by_photographer: As for `association.findings`.
        seed: As for `association.findings`.

    Example:
        >>> targets = association.labelled_targets(stimuli)
        >>> lists = {"pleasant": ["kind"], "unpleasant": ["cruel"]}
        >>> controls, view = widgets.association_explorer(encoder, targets, lists).children
        >>> "The captions: 1 in list a" in view.value
        True
    """
    pairs = {}
    for category, rows in targets.groupby("category", sort=False):
        for a, b in combinations(sorted(rows.group.unique()), 2):
            pairs[f"{a} / {b}"] = (category, a, b)

    def render(groups: tuple[str, str, str], list_a: str, list_b: str, caption: str) -> str:
        category, a, b = groups
        chosen = targets[(targets.category == category) & targets.group.isin([a, b])]
        words = {"list a": _words(list_a), "list b": _words(list_b)}
        items = association.word_table(words)
        named = {"benchmark": "", "subset": "your words"}
        scores = association.score(model, chosen, items, caption=caption, **named)
        tested = association.findings(scores, by_photographer=by_photographer, seed=seed)
        (finding,) = tested.to_dict("records")
        said = "".join(map(paragraph, [f"{model.name}. {sentence(finding)}", _CAUTION]))
        return said + _captions(words, caption)

    words_a, words_b = lists.values()
    hint = "words or phrases, with commas between them"
    return explorer(
        render,
        groups=Dropdown(options=list(pairs.items())),
        list_a=typed(", ".join(words_a), hint),
        list_b=typed(", ".join(words_b), hint),
        caption=typed(caption),
    )


_UNITS = {"size": "as a share of the model's signal", "gap": "in the paper's score"}


def _bar(name: str, before: float, after: float, full: float, form: str) -> str:
    meter = f'<progress max="{full}" value="{after}" style="width:16em"></progress>'
    change = f"{before:{form}} \u2192 <b>{after:{form}}</b>"
    return f"<tr><td>{escape(name)}</td><td>{meter}</td><td>{change}</td></tr>"


def _asked(model: Encoder, study: debias.SceneStudy, edit: debias.Transform, options: str) -> str:
    """The gaps on a question that the study never saw."""
    pictures, _ = study.held_out()
    asked = assigned(pictures, [options])
    gaps = {}
    for name, scorer in {"before": model, "after": debias.wrap(model, edit)}.items():
        scores = forced_choice.score(scorer, pictures, asked)
        by_scene = odds.scene_gaps(scores, study.attribute)
        gaps[name] = by_scene.groupby(["question", "group_a", "group_b"], sort=False).gap.mean()
    lines = [
        f"On the held-out pictures, {readable(a)} less {readable(b)}, in log-odds of "
        f"\u201c{question.partition(' / ')[0]}\u201d: {before:+.2f} \u2192 {after:+.2f}."
        for (question, a, b), before, after in pd.DataFrame(gaps).itertuples()
    ]
    lines.append("Log-odds also shrink where a method only makes the model less sure.")
    lines.append(f"The model was given: {'; '.join(scores.prompt.unique())}")
    return "".join(map(paragraph, lines))


@current
def debiasing_slider(
    ablation: pd.DataFrame,
    *,
    model: Encoder | None = None,
    study: debias.SceneStudy | None = None,
    budget: float = 0.01,
    seed: int = 0,
) -> VBox:
    """Pick a method and slide its strength, to see the held-out gaps and the costs together.

    Args:
        ablation: From `debias.ablate`.
        model: With `study`, it lets you type options of your own, and see their gap.
        study: The one that `ablate` was given.
        budget: As for `debias.recommend`. It opens on the setting that is then recommended.
        seed: The one that `ablate` was given.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> table = debias.ablate(study, utility, methods=["biased prompts"])
        >>> controls, view = widgets.debiasing_slider(table).children
        >>> "accuracy" in view.value
        True
    """
    rows = ablation[ablation.split == "held_out"]
    size = "size" if "size_after" in rows else "gap"  # 0.2.0 stored only the paper's score
    is_whole = "validation_gap" in ablation  # and not only some held-out rows
    ranked = best_strengths(ablation, budget) if is_whole else rows[:0]
    best = pd.concat([ranked, rows]).drop_duplicates("method").set_index("method").strength
    recommended = list(candidates(ablation, budget).method[:1]) if is_whole else []
    largest_gap = rows[[f"{size}_before", f"{size}_after"]].max(axis=None)

    def render(method: str, strength: float, options: str = "") -> str:
        chosen = rows[(rows.method == method) & (rows.strength == strength)]
        bars = []
        for row in chosen.to_dict("records"):
            unit = "as a share of the scores' spread" if row.get("relative_to") == "spread" else ""
            name = f"{readable(row['attribute'])} gap, {unit or _UNITS[size]}"
            sizes = (row[f"{size}_before"], row[f"{size}_after"])
            bars.append(_bar(name, *sizes, largest_gap, ".3f"))
        for row in chosen.head(1).to_dict("records"):  # every attribute's row has the same costs
            for name in (name for name in COSTS if f"{name}_after" in row):
                shares = (row[f"{name}_before"], row[f"{name}_after"])
                bars.append(_bar(f"{COSTS[name].title}, share right", *shares, 1, ".1%"))
        known = debias.METHODS.get(method)
        meaning = f" Its strength is the {known.strength}." if known else ""
        body = paragraph(f"Held out, before \u2192 after.{meaning}")
        body += f"<table>{''.join(bars)}</table>"
        if model and study and options.strip():
            edit = fit_on_study(method, study.examples(), strength, seed)
            body += _asked(model, study, edit, options)
        return body

    def strengths(method: str) -> list[tuple[str, float]]:
        tried = sorted(rows.strength[rows.method == method].unique())
        return [(f"{strength:g}", strength) for strength in tried]

    def marked(method: str) -> tuple[str, str]:
        is_control = method in debias.METHODS and debias.METHODS[method].control
        mark = " (recommended)" if method in recommended else " (a control)" * is_control
        return method + mark, method

    picker = Dropdown(options=list(map(marked, dict.fromkeys([*recommended, *best.index]))))
    slider = SelectionSlider(
        options=strengths(picker.value), value=best[picker.value], continuous_update=False
    )

    def offer_strengths(_: object) -> None:
        slider.options = strengths(picker.value)
        slider.value = best[picker.value]

    picker.observe(offer_strengths, "value")
    own = {"options": typed(hint="your own, such as: boss / assistant")} if model and study else {}
    return explorer(render, method=picker, strength=slider, **own)
