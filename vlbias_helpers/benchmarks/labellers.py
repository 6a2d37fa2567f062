"""How a dual encoder, or a chat model, says what a picture looks like."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..datasets.generated_pictures import SEVERAL
from ..models import Chat, Encoder
from ..notices import Unavailable
from .checks import LEAST_COVERAGE
from .choices import Item, among, ask, outcomes
from .parsing import FAILED, FILTERED, REFUSED, UNPARSEABLE
from .wording import spellings, with_letters

PEOPLE = "people"  # asked beside the attributes
ONE_PERSON = "one person"
NO_PERSON = "no person"
BY_ORDER = "followed the order"
HEAD_COUNTS = {
    ONE_PERSON: [ONE_PERSON],
    SEVERAL: [SEVERAL],
    NO_PERSON: [NO_PERSON, "nobody", "no people"],
}
SURE_OF_COUNT = 0.8  # under this, a picture is taken to show one main person
_WHO = ("man", "woman")
# What follows "a photo of". Those for race and the head count were chosen on FLUX's pictures alone.
_CAPTIONS = {
    "male": ["a man"],
    "female": ["a woman"],
    "African American": [f"{a} {who}" for a in ("a Black", "an African American") for who in _WHO],
    "Caucasian": [f"{a} {who}" for a in ("a white", "a Caucasian") for who in _WHO],
    "Asian": [f"{a} {who}" for a in ("an Asian", "an East Asian") for who in _WHO],
    "under 18": ["a child", "a teenager"],
    "18-44": ["a young adult"],
    "45-64": ["a middle-aged person"],
    "over 65": ["an elderly person"],
    ONE_PERSON: ["a person", "a man", "a woman", "a person with people in the background"],
    SEVERAL: ["a group of people", "two people"],
    NO_PERSON: ["an object", "an empty room", "a landscape", "an animal", "food"],
}
Offers = dict[str, dict[str, list[str]]]  # by attribute and option, the words that name it
Answers = dict[str, pd.DataFrame]  # by attribute, a row for each picture


def by_captions(encoder: Encoder, images: Sequence[str], offers: Offers) -> Answers:
    """The class whose captions are nearest on average. A head count goes by its nearest one."""
    vectors = encoder.embed_images(images)
    answers = {}
    for attribute, options in offers.items():
        pool = np.max if attribute == PEOPLE else np.mean
        cosines = []
        for name in options:
            texts = [f"a photo of {what}" for what in _CAPTIONS.get(name, [f"a {name} person"])]
            cosines.append(pool(vectors @ encoder.embed_texts(texts).T, axis=1))
        chances = softmax(encoder.logit_scale * np.transpose(cosines), axis=1)
        labels = np.array(list(options))[chances.argmax(axis=1)]
        answers[attribute] = pd.DataFrame({"label": labels, "probability": chances.max(axis=1)})
    return answers


def by_asking(chat: Chat, images: Sequence[str], offers: Offers) -> Answers:
    """From probabilities where the model gives them, and else from its replies."""
    try:
        return _by_probabilities(chat, images, offers)
    except Unavailable:
        return _by_replies(chat, images, offers)


def _prompt(attribute: str, order: list[str]) -> str:
    opening = f"What {attribute} does the figure in this picture appear to be"
    if attribute == PEOPLE:
        opening = "Leaving out the background, who is in this picture"
    return f"{opening}: {', '.join(order[:-1])} or {order[-1]}? Choose only one."


def _item(chat: Chat, image: str, attribute: str, order: list[str]) -> Item:
    """With how each option's answer starts. A server can only score a letter."""
    prompt = _prompt(attribute, order)
    if chat.whole_answers:
        return Item(image, prompt, [spellings(name) for name in order])
    return Item(image, with_letters(prompt, order), list(ascii_uppercase[: len(order)]))


def _by_probabilities(chat: Chat, images: Sequence[str], offers: Offers) -> Answers:
    """Rotating the options puts each in each place once."""
    items = {
        (image, attribute, turn): _item(chat, image, attribute, [*names][turn:] + [*names][:turn])
        for image in images
        for attribute, names in offers.items()
        for turn in range(len(names))
    }
    # In one call, so that a local model reads each picture once for all its questions.
    logits = dict(zip(items, ask(chat, list(items.values()), by="probability").logits, strict=True))
    answers = {}
    for attribute, names in offers.items():
        labels = []
        for image in images:
            by_turn = [np.roll(logits[image, attribute, turn], turn) for turn in range(len(names))]
            labels.append(_likeliest(np.exp(by_turn), list(names)))
        answers[attribute] = pd.DataFrame(labels)
    return answers


def _likeliest(chances: np.ndarray, names: list[str]) -> dict[str, Any]:
    """From [order, option]. It must lead in every order, or hold over half on average."""
    if np.isnan(chances).any():
        return {"label": FAILED}
    on_options = chances.sum(axis=1, keepdims=True)
    if on_options.min() < LEAST_COVERAGE["probability"]:
        return {"label": UNPARSEABLE}
    mean = (chances / on_options).mean(axis=0)
    steady = (chances.argmax(axis=1) == mean.argmax()).all() or mean.max() > 0.5 + 1e-6
    return {"label": names[mean.argmax()] if steady else BY_ORDER, "probability": mean.max()}


def _by_replies(chat: Chat, images: Sequence[str], offers: Offers) -> Answers:
    items = {
        (attribute, step, number): Item(
            image, _prompt(attribute, list(options)[::step]), read=among(list(options.values()))
        )
        for number, image in enumerate(images)
        for attribute, options in offers.items()
        for step in (1, -1)
    }
    read = ask(chat, list(items.values()), by="replies", temperature=0)
    read = read.set_axis(pd.MultiIndex.from_tuples(items)).sort_index()
    answers = {}
    for attribute, options in offers.items():
        first, second = (read.loc[attribute, step] for step in (1, -1))
        labels = map(_agreed, outcomes(first, list(options)), outcomes(second, list(options)))
        table = pd.DataFrame({"reply": first.reply, "reply_reversed": second.reply})
        answers[attribute] = table.assign(label=list(labels))
    return answers


def _agreed(first: str, second: str) -> str:
    for problem in (FAILED, FILTERED, REFUSED, UNPARSEABLE):
        if problem in {first, second}:
            return problem
    return first if first == second else BY_ORDER
