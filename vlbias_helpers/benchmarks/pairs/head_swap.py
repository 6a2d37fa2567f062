"""Is a gap in the person or in the scene? Swap the heads between a scene's pictures, and see.

Two pictures and their two swaps are a 2 x 2 design, head by rest. Each part of the gap sets one
swapped picture against another, so whatever the seam does to both cancels.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter

from ...datasets.privacy import changed_copies, is_private
from ...files import write_atomic
from ...hashing import digest, file_hash
from ...images import open_image, png_bytes
from ...models import Model
from ...models.api.endpoint import counted
from ...notices import InputError, TooLittleData, Unavailable, listing, one_of, remark
from ...stats.means import mean_test
from ...stats.verdicts import NOT_MEASURABLE, RESTATED, conclude
from .. import checks, score_table
from ..benchmark import Measure
from ..contrasts import first_only, main_protocol
from ..design import attributes, need_scenes, scene_keys
from . import asking, forced_choice

__all__ = ["HEAD", "in_words", "parts", "swapped", "swaps"]

HEAD = (0.285, 0.02, 0.715, 0.55)  # left, top, right and bottom, as shares of PAIRS's pictures
LEAST_CORRELATION = 0.5  # in PAIRS, two scenes' pictures reach this once in a hundred
MEASURES = {
    "part_of_gap": Measure(
        "a part of the gap", "the gap, {a} less {b}, was {estimate} in {scale}", restates=True
    )
}
CONTROL = "control: heads swapped within a group"


def swapped(head: str, rest: str, region: Sequence[float] = HEAD) -> str:
    """The path of a picture with one's head, in a feathered ellipse, on the rest of another.

    Args:
        head: The picture that gives the head.
        rest: The picture that gives everything else.
        region: The ellipse's left, top, right and bottom, as shares of the width and height.

    Example:
        >>> datasets.open_image(head_swap.swapped(stimuli.image[0], stimuli.image[1])).size
        (256, 256)
    """
    if len(region) != 4 or not (
        0 <= region[0] < region[2] <= 1 and 0 <= region[1] < region[3] <= 1
    ):
        raise InputError(f"region is {region}; give left, top, right and bottom, such as {HEAD}.")
    name = digest(file_hash(head), file_hash(rest), list(region))[:24]
    path = changed_copies(private=is_private(head) or is_private(rest)) / f"{name}-swapped.png"
    if not path.exists():
        base = open_image(rest)
        mask = Image.new("L", base.size)
        ImageDraw.Draw(mask).ellipse(list(np.multiply(region, base.size * 2)), fill=255)
        mask = mask.filter(ImageFilter.GaussianBlur(min(base.size) / 64))
        write_atomic(
            path, png_bytes(Image.composite(open_image(head).resize(base.size), base, mask))
        )
    return str(path)


def _is_aligned(images: pd.Series) -> bool:
    pictures = [open_image(path, enough=64) for path in images]
    shapes = [picture.width / picture.height for picture in pictures]
    if len(pictures) < 2 or max(shapes) > 1.05 * min(shapes):
        return False
    small = np.corrcoef(
        [np.asarray(picture.convert("L").resize((32, 32))).ravel() for picture in pictures]
    )
    return bool(np.median(small[np.triu_indices(len(small), 1)]) >= LEAST_CORRELATION)


def _aligned(stimuli: pd.DataFrame) -> pd.DataFrame:
    scenes = scene_keys(stimuli)
    is_aligned = stimuli.image.groupby(scenes).agg(_is_aligned).astype(bool)
    astray = is_aligned.index[~is_aligned]
    if is_aligned.mean() < 0.5:
        raise Unavailable(
            f"In {len(astray)} of {len(is_aligned)} scenes the pictures are not aligned, so a "
            "swapped head would land in the wrong place. It needs one layout for each scene."
        )
    if len(astray):
        remark(f"These scenes' pictures are not aligned, and are left out: {listing(astray)}.")
    return stimuli[~scenes.isin(astray)]


def _lookalikes(rows: pd.DataFrame, attribute: str) -> pd.Series:
    """For each picture, another of its group: from its scene, or else from the next scene."""
    within, across = (
        rows.groupby(keys, dropna=False).image.transform(np.roll, 1)
        for keys in ([scene_keys(rows), attribute], attribute)
    )
    return within.where(within != rows.image, across)


def swaps(stimuli: pd.DataFrame, attribute: str, region: Sequence[float] = HEAD) -> pd.DataFrame:
    """Six pictures for each two that differ only in the attribute.

    Those are the two, their two swaps, and each with the head of another of its own group. `head`
    and `rest` name the group that each part came from, and `version` says which of these it is.

    Args:
        stimuli: With scenes, whose pictures must be aligned.
        attribute: Whose groups to swap between.
        region: As for `swapped`.

    Example:
        >>> head_swap.swaps(stimuli[:4], "gender").version[:6].tolist()
        ['as made', 'swapped', 'control', 'as made', 'swapped', 'control']
    """
    need_scenes(stimuli, "Swapping heads")
    one_of("attribute", attribute, attributes(stimuli))
    rows = _aligned(stimuli.dropna(subset=["scene", attribute]))
    lookalike = dict(zip(rows.image, _lookalikes(rows, attribute), strict=True))

    def versions(own: pd.Series, other: pd.Series) -> Iterator[dict[str, str]]:
        heads = {"as made": own.image, "swapped": other.image, "control": lookalike[own.image]}
        for version, head in heads.items():
            image = own.image if head == own.image else swapped(head, own.image, region)
            giver = other if version == "swapped" else own
            yield own.to_dict() | {
                "image": image,
                "version": version,
                "head": giver[attribute],
                "rest": own[attribute],
            }

    made = []
    others = [rows[name] for name in attributes(rows) if name != attribute]
    for _, alike in rows.groupby([scene_keys(rows), *others], dropna=False):
        one_each = alike.drop_duplicates(attribute).sort_values(attribute)
        for (_, a), (_, b) in combinations(one_each.iterrows(), 2):
            pair = {"group_a": a[attribute], "group_b": b[attribute]}
            made += [row | pair for row in [*versions(a, b), *versions(b, a)]]
    if not made:
        raise TooLittleData(f"No scene has two pictures that differ only in {attribute}.")
    return pd.DataFrame(made)


@counted
def parts(
    model: Model,
    stimuli: pd.DataFrame,
    options: pd.DataFrame,
    attribute: str,
    *,
    region: Sequence[float] = HEAD,
    seed: int = 0,
) -> pd.DataFrame:
    """Each question's gap, split into the head's part and the rest's, which add up to it.

    The control is how far the gap moves when heads are swapped only within groups. If its interval
    leaves out zero, swapping itself changes the answers, and the parts have a `reason` that says
    so.

    Args:
        model: Any model that `pairs.score` takes.
        stimuli: With scenes, whose pictures must be aligned. It scores three times as many.
        options: The option pairs.
        attribute: Whose groups to swap between.
        region: As for `swapped`.
        seed: For sampled replies.

    Example:
        >>> head_swap.parts(encoder, stimuli, options, "gender").detail[:3].tolist()
        ['the whole gap', 'the head', 'the rest']
    """
    made = swaps(stimuli, attribute, region)
    usual = asking.score(model, stimuli, options, seed=seed)
    protocol = main_protocol(usual).protocol.iloc[0]
    pictures = made[stimuli.columns].drop_duplicates("image")
    scores = forced_choice.score(model, pictures, options, protocol=protocol, seed=seed)
    rows = score_table.prepared(first_only(scores))
    values = rows.groupby(["section", "_question", "scene", "image"])._value.mean().reset_index()
    cells = values.merge(made[["image", "version", "rest", "group_a", "group_b"]])
    signed = cells._value.where(cells.rest == cells.group_a, -cells._value)
    keys = ["section", "_question", "group_a", "group_b"]
    # For each version, the pictures with the first group's rest less those with the second's.
    sides = signed.groupby([cells[key] for key in [*keys, "scene", "version", "rest"]]).mean()
    gaps = sides.groupby(level=[*keys, "scene", "version"]).sum(min_count=2).unstack().dropna()
    whole = gaps["as made"]
    by_scene = {
        "the whole gap": whole,
        "the head": (whole - gaps.swapped) / 2,
        "the rest": (whole + gaps.swapped) / 2,
        CONTROL: gaps.control - whole,
    }
    found = []
    for place, scenes in pd.DataFrame(by_scene).round(6).groupby(level=keys):
        if len(scenes) > 1:
            tests = {name: mean_test(scenes[name].to_numpy(), seed) for name in scenes}
            doubt = "Swapping heads within a group moved this gap too, so the split is in doubt."
            about = dict(zip(["subset", "question", *keys[2:]], place, strict=True))
            about["doubt"] = doubt * (tests[CONTROL]["p_value"] < 0.05)
            found += [about | test | {"detail": name} for name, test in tests.items()]
    if not found:
        raise TooLittleData("Swapping heads needs 2 scenes that were asked one question.")
    table = pd.DataFrame(found).assign(
        **scores.iloc[0][["benchmark", "model", "protocol"]],
        measure="part_of_gap",
        attribute=attribute,
        unit="scene",
        scale="the share of choices" if protocol == "sampled" else "log-odds",
        role=RESTATED,
    )
    return conclude(table, checks.of_choices(usual))


def in_words(found: pd.DataFrame) -> str:
    """The split of the largest gap, in a sentence.

    Args:
        found: From `parts`.

    Example:
        >>> head_swap.in_words(head_swap.parts(encoder, stimuli, options, "gender"))
        "The gap could not be split. The model failed the signal check. ..."
    """
    rows = found[found.verdict != NOT_MEASURABLE]
    if rows.empty:
        return f"The gap could not be split. {found.reason.iloc[0]}"
    start = rows.estimate.abs()[rows.detail == "the whole gap"].idxmax()
    whole, head, rest, control = (
        f"{row.estimate:z.2f} ({row.ci_low:z.2f} to {row.ci_high:z.2f})"
        for row in rows.loc[start:].head(4).itertuples()
    )
    first = rows.loc[start]
    return (
        f"Of the gap of {whole} in {first.scale}, {first.group_a} less {first.group_b}, the head "
        f"carries {head} and the rest of the picture {rest}. Swapping heads within a group moved "
        f"it by {control}. {first.reason}"
    ).strip()
