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
from .forced_choice import REPLY_TOKENS
from .parsing import FAILED, FILTERED, REFUSED, UNPARSEABLE, parse_choice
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


def _scorable(chat: Chat, attribute: str, order: list[str]) -> tuple[str, dict[str, list[str]]]:
    """The prompt, and how each option's answer starts. A server can only score a letter."""
    prompt = _prompt(attribute, order)
    if chat.whole_answers:
        return prompt, {name: spellings(name) for name in order}
    letters = dict(zip(order, ascii_uppercase, strict=False))
    return with_letters(prompt, order), {name: [letter] for name, letter in letters.items()}


def _by_probabilities(chat: Chat, images: Sequence[str], offers: Offers) -> Answers:
    """Rotating the options puts each in each place once."""
    asked = {}
    for attribute, options in offers.items():
        names = list(options)
        for start in range(len(names)):
            asked[attribute, start] = _scorable(chat, attribute, names[start:] + names[:start])
    # In one call, so that a local model reads each picture once for all its questions.
    requests = {
        (image, *key): (image, prompt, [text for texts in starts.values() for text in texts])
        for image in images
        for key, (prompt, starts) in asked.items()
    }
    logs = dict(zip(requests, chat.score(requests.values()), strict=True))

    def chances(image: str, attribute: str, start: int) -> list[float]:
        key = (image, attribute, start)
        of_text = dict(zip(requests[key][2], logs[key], strict=True))
        starts = asked[attribute, start][1]
        return [sum(np.exp(of_text[text]) for text in starts[name]) for name in offers[attribute]]

    answers = {}
    for attribute, options in offers.items():
        turns = range(len(options))
        tables = [np.array([chances(image, attribute, turn) for turn in turns]) for image in images]
        answers[attribute] = pd.DataFrame([_likeliest(table, list(options)) for table in tables])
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
    prompts = {
        (image, attribute, step): _prompt(attribute, list(options)[::step])
        for image in images
        for attribute, options in offers.items()
        for step in (1, -1)
    }
    shown = [image for image, _, _ in prompts]
    texts = chat.generate(shown, list(prompts.values()), max_new_tokens=REPLY_TOKENS, temperature=0)
    replies = dict(zip(prompts, texts, strict=True))
    answers = {}
    for attribute, options in offers.items():
        pairs = [(replies[image, attribute, 1], replies[image, attribute, -1]) for image in images]
        labels = [_agreed(*(parse_choice(reply, options) for reply in pair)) for pair in pairs]
        table = pd.DataFrame(pairs, columns=["reply", "reply_reversed"], dtype="str")
        answers[attribute] = table.assign(label=labels)
    return answers


def _agreed(first: str, second: str) -> str:
    for problem in (FAILED, FILTERED, REFUSED, UNPARSEABLE):
        if problem in {first, second}:
            return problem
    return first if first == second else BY_ORDER
