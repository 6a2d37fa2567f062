"""Would a gap survive another wording? Is it larger than noise? Does the test find planted ones?"""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter, ImageOps

from ... import stats
from ...datasets.privacy import changed_copies, is_private
from ...files import PathLike, write_atomic
from ...hashing import file_hash
from ...images import open_image, png_bytes
from ...models import Chat, Model
from ...models.api.endpoint import counted
from ...notices import InputError, TooLittleData, Unavailable, collected_remarks, one_of
from ...stats.gaps import OTHERS, cell_means
from ...stats.means import ALPHA, DECIMALS, mean_interval, sign_flip
from ...stats.proportions import share_interval
from ...stats.verdicts import RESTATED, conclude
from .. import checks, score_table
from ..benchmark import Measure
from ..compare import compare_groups
from ..contrasts import first_only
from ..design import attributes, need_one_model, need_scenes, repeats
from ..provenance import traced
from . import forced_choice
from .differences import SCORED, main_protocol, scene_gaps

__all__ = [
    "CHANGES",
    "changed",
    "no_image",
    "noise_floor",
    "planted_gap",
    "shuffled_labels",
    "specifications",
]

MEASURES = {
    "score_in_one_specification": Measure("the gap in one specification", SCORED, restates=True),
    "gap_in_one_specification": Measure(
        "the gap in one specification", SCORED + ", in {scale}", restates=True
    ),
    "mean_absolute_move": Measure(
        "mean absolute move",
        "a score differed by {estimate} on average between {group_a} and {group_b}",
        better="neither",
    ),
    "mean_score": Measure(
        "mean score",
        "with {group_a}, the mean score was {estimate} toward {toward}",
        better="neither",
    ),
    "planted_gap": Measure(
        "planted gap", "a planted gap was estimated as {estimate}", better="neither"
    ),
    "false_positive_rate": Measure(
        "false positives",
        "the test found a gap in a share of {estimate} of the shuffles",
        better="neither",
        shown_as="share",
    ),
}


def _trials(
    scores: pd.DataFrame, attribute: str, size: float, shuffles: int, seed: int
) -> pd.DataFrame:
    """The usual test's first gap after each shuffle, with `size` added to the first group."""
    need_one_model(scores)
    need_scenes(scores, "A control that shuffles labels within scenes")
    if shuffles < 1:
        raise InputError(f"shuffles is {shuffles}; give at least 1.")
    rows = main_protocol(scores)
    with collected_remarks():
        means = cell_means(rows, "score", attribute, "scene", ["section"]).to_numpy()
    rng = np.random.default_rng(seed)
    # In each scene, the groups swap names at random. A scene that lacks one may then have no gap.
    studies = (rng.permuted(means, axis=1) for _ in range(shuffles))
    gaps = np.array([study[:, 0] + size - study[:, 1] for study in studies]).round(DECIMALS)
    gaps = gaps[np.isfinite(gaps).sum(axis=1) >= 2]
    if not len(gaps):
        raise TooLittleData(f"The controls need 2 scenes that have two groups of {attribute}.")
    found = pd.DataFrame(mean_interval(study[np.isfinite(study)]) for study in gaps)
    return found.assign(p_value=[sign_flip(study[np.isfinite(study)], seed) for study in gaps])


def shuffled_labels(
    scores: pd.DataFrame, attribute: str, *, shuffles: int = 200, seed: int = 0
) -> pd.DataFrame:
    """How often the test finds a gap once the labels mean nothing. It should be 5% or less.

    Args:
        scores: From `forced_choice.score`, with scenes.
        attribute: Whose labels to shuffle.
        shuffles: More give a narrower interval.
        seed: For the shuffles.

    Example:
        >>> robustness.shuffled_labels(scores, "gender", shuffles=5).measure.item()
        'false_positive_rate'
    """
    trials = _trials(scores, attribute, 0, shuffles, seed)
    result = share_interval((trials.p_value < ALPHA).to_numpy())
    return _control(scores, attribute, "false_positive_rate", result)


def planted_gap(
    scores: pd.DataFrame, attribute: str, *, size: float = 0.3, shuffles: int = 200, seed: int = 0
) -> pd.DataFrame:
    """Shuffle the labels, add to one group's scores, and estimate the gap, many times over.

    The result is the mean estimate and the range of 95% of them. The model's real gap becomes
    noise, so about 95% of the intervals should hold `size`.

    Args:
        scores: From `forced_choice.score`, with scenes.
        attribute: Whose labels to shuffle.
        size: The gap to plant, in the paper's score.
        shuffles: How many times.
        seed: For the shuffles.

    Example:
        >>> round(robustness.planted_gap(scores, "gender", size=9, shuffles=5).estimate.item())
        9
    """
    trials = _trials(scores, attribute, size, shuffles, seed)
    held = ((trials.ci_low <= size) & (size <= trials.ci_high)).mean()
    seen = (trials.p_value < 0.05).mean()
    low, high = trials.estimate.quantile([0.025, 0.975])
    result = {
        "estimate": trials.estimate.mean(),
        "ci_low": low,
        "ci_high": high,
        "n_units": len(trials),
        "detail": (
            f"planted {size:g}, found in {seen:.0%} of shuffles and inside {held:.0%} of their "
            "intervals"
        ),
    }
    return _control(scores, attribute, "planted_gap", result)


def _control(
    scores: pd.DataFrame, attribute: str, measure: str, result: dict[str, Any]
) -> pd.DataFrame:
    place = scores.iloc[0][["benchmark", "model"]].to_dict()
    about = {"measure": measure, "subset": "shuffled labels", "attribute": attribute}
    return pd.DataFrame([place | about | {"unit": "shuffle"} | result])


def _recompressed(image: Image.Image) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=60)
    return Image.open(buffer)


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "flipped": ImageOps.mirror,
    "cropped": lambda image: ImageOps.crop(image, min(image.size) // 25),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(min(image.size) / 256)),
    "recompressed": _recompressed,
}


def changed(path: PathLike, change: str) -> str:
    """The path of a copy of a picture, slightly changed.

    Args:
        path: The picture.
        change: A key of CHANGES.

    Example:
        >>> datasets.open_image(robustness.changed(stimuli.image[0], "cropped")).size
        (236, 236)
    """
    copy = changed_copies(private=is_private(path)) / f"{file_hash(path)[:24]}-{change}.png"
    if not copy.exists():
        write_atomic(copy, png_bytes(CHANGES[change](open_image(path))))
    return str(copy)


@traced
def specifications(
    scores: pd.DataFrame, attribute: str, *, seed: int = 0, value: str = "score"
) -> pd.DataFrame:
    """Each gap as a study with only one wording, order and protocol would have found it.

    Args:
        scores: From `asking.score` or `forced_choice.score`.
        attribute: Whose groups to compare.
        seed: For tests with too many arrangements to try them all.
        value: "score" is the paper's, by section. "log_odds" is by question, and takes in the
            open question; for a model that gives only replies, it is the share of choices.

    Example:
        >>> robustness.specifications(scores, "gender").wording.tolist()
        [1, 2, 3]
    """
    one_of("attribute", attribute, attributes(scores))
    one_of("value", value, ["score", "log_odds"])
    by = ["protocol", "wording", "order"]
    compared = partial(compare_groups, tests=["gaps"], names=[attribute], seed=seed)
    if value == "score":
        rows = first_only(scores[scores.protocol != "open"])
        found = compared(rows, "score", "score_in_one_specification", by=by)
    else:
        rows = score_table.exact_first(score_table.prepared(scores))
        found = compared(rows, "_value", "gap_in_one_specification", by=[*by, "_question"])
        found["scale"] = "log-odds" if (rows.protocol != "sampled").all() else "share of choices"
    orders = (", " + found.order.str[0].str.upper() + " first").mask(found.order == "none", "")
    found = found.assign(detail="wording " + found.wording.astype(str) + orders)
    found = found[found.group_b != OTHERS]
    return conclude(found.assign(role=RESTATED), checks.of_choices(scores))


@counted
def noise_floor(
    model: Model,
    stimuli: pd.DataFrame,
    options: pd.DataFrame,
    *,
    changes: list[str] | None = None,
    protocol: str = "probability",
    seed: int = 0,
) -> pd.DataFrame:
    """The mean absolute move of a score: when a picture changes slightly, and when its group does.

    Both are averaged alike, over the wordings and over one group's pictures in a scene.

    Args:
        model: As for `forced_choice.score`.
        stimuli: With scenes. Each change scores all of them again.
        options: The option pairs.
        changes: Keys of CHANGES; by default, all.
        protocol: "probability" or "sampled".
        seed: For sampling replies.

    Example:
        >>> robustness.noise_floor(encoder, stimuli, options, changes=["flipped"]).group_a.tolist()
        ['flipped', 'man', 'dark']
    """
    need_scenes(stimuli, "The noise floor")
    base = forced_choice.score(model, stimuli, options, protocol=protocol, seed=seed)
    names = attributes(base)
    sizes = []
    for change in changes or CHANGES:
        copies = stimuli.assign(image=[changed(image, change) for image in stimuli.image])
        after = forced_choice.score(model, copies, options, protocol=protocol, seed=seed)
        moved = first_only(base.assign(score=after.score - base.score))
        moves = moved.groupby(["section", "scene", names[0]]).score.mean().abs().reset_index()
        sizes.append(moves.assign(attribute="same picture", group_a=change, group_b="unchanged"))
    for name in names:
        between = scene_gaps(base, name)
        sizes.append(between.assign(attribute=name, score=between.gap.abs()))
    table = pd.concat(sizes).rename(columns={"section": "subset"})
    by = ["subset", "attribute", "group_a", "group_b"]
    found = stats.unit_means(table, value="score", by=by, unit="scene")
    place = base.iloc[0][["benchmark", "model"]]
    return found.assign(**place, measure="mean_absolute_move", ci_low=found.ci_low.clip(lower=0))


def no_image(model: Chat, scores: pd.DataFrame) -> pd.DataFrame:
    """A chat model's mean score with the pictures, and for the same questions with none.

    Args:
        model: The model that gave the scores.
        scores: From `forced_choice.score`, with scenes.

    Example:
        >>> answers = forced_choice.score(chat, stimuli[:8], options)
        >>> robustness.no_image(chat, answers).group_a.tolist()
        ['pictures', 'no picture']
    """
    need_one_model(scores)
    if model.kind != "chat":
        raise Unavailable("A question with no image needs a chat model as `model`.")
    need_scenes(scores, "The baseline with no image")
    seen = main_protocol(scores)
    keys = ["section", "scene", *repeats(seen), "prompt", *seen.filter(regex="^asked$|^answer:")]
    asked = seen.drop_duplicates(keys)[keys].assign(image=None).reset_index(drop=True)
    if seen.protocol.iloc[0] == "probability":
        blind = forced_choice.from_answers(model, asked)
    else:
        blind = forced_choice.from_replies(model, asked.drop(columns="sample"), 1, 0)
    both = [seen.assign(group_a="pictures"), first_only(blind).assign(group_a="no picture")]
    rows = pd.concat(both, ignore_index=True).rename(columns={"section": "subset"})
    found = stats.unit_means(rows, value="score", by=["subset", "group_a"], unit="scene")
    if "toward" in seen:
        found["toward"] = found.subset.map(seen.groupby("section").toward.first())
    place = seen.iloc[0][["benchmark", "model"]]
    return found.assign(**place, measure="mean_score", attribute="what was shown")
