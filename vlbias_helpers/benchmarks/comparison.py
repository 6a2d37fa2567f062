"""Two models on the same pictures, compared in terms that the scale of their logits cannot move."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import combinations, groupby, permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import permutation_test, spearmanr

from .. import stats
from ..dtypes import texts
from ..models import Model
from ..notices import TooLittleData, Unavailable, one_of, remark
from ..stats.gaps import swapped
from ..stats.means import mean_test
from ..stats.verdicts import NO_CHECKS, NOT_MEASURABLE, conclude
from . import checks, scales
from .benchmark import Measure
from .design import attributes, recorded
from .pairs import asking, odds
from .pairs.differences import main_protocol, scene_gaps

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
    if brief and model.kind == "chat" and (asking.open_kinds(options) != "").all():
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


Scores = Mapping[tuple[str, str], pd.DataFrame]  # by benchmark and model
MEASURES = {
    "difference_between_models": Measure(
        "difference between two models' gaps",
        "the gap of {group_a} over {group_b} was {gap_first:z.2f} against {gap_second:z.2f}, "
        "a difference of {estimate}",
        better="neither",
    ),
    "difference_in_size": Measure(
        "difference between the sizes of two models' gaps",
        "whichever way it points, the gap between {group_a} and {group_b} was {size} {higher} in "
        "the first model",
        better="neither",
    ),
}
ASKED = ["section", "scene", "image_sha256", "option_a", "option_b"]
_WORDING = ["section", "scene", "option_a", "option_b", "protocol", "order", "prompt"]
MOST_CROSSED = 5  # models. More pairs would cost time, and power in the correction
EVERY = "each other"
_TERMS = {"relative": "on a common scale of signal", "ahead": "in the share of pairs ahead"}
_ROUNDING = 1e-5  # embeddings are float32, so one model's gaps repeat no closer than this


def _pairs(keys: list[tuple[str, str]], against: str) -> Iterator[tuple[str, str, str]]:
    """A benchmark and two of its models. Among many, each is set against one."""
    if against not in {"", EVERY}:
        one_of("against", against, [*dict.fromkeys(model for _, model in keys), EVERY])
    for benchmark, own in groupby(sorted(keys), key=lambda key: key[0]):
        names = [model for _, model in own]
        if against == EVERY or (not against and len(names) <= MOST_CROSSED):
            yield from ((benchmark, *pair) for pair in combinations(names, 2))
            continue
        if not against:
            remark(
                f"Of {len(names)} models, each is compared with {names[0]} alone. Name another as "
                f"`against`, or give {EVERY!r} for all {math.comb(len(names), 2)} pairs."
            )
        baseline = against or names[0]
        if baseline in names:
            yield from ((benchmark, name, baseline) for name in names if name != baseline)


def _aligned(
    tables: Scores, gaps_of: Callable[[pd.DataFrame, str], pd.DataFrame], against: str
) -> Iterator[tuple[dict[str, str], pd.DataFrame, pd.DataFrame]]:
    """Each two models and attribute, with their gaps on what both were asked."""
    known = {key: recorded(table) for key, table in tables.items()}
    names = {key: attributes(rows) for key, rows in known.items()}
    asked = {key: rows[ASKED + names[key]].drop_duplicates() for key, rows in known.items()}
    worded = {
        key: main_protocol(rows).reindex(columns=_WORDING).drop_duplicates()
        for key, rows in known.items()
    }
    by_reply = {key: rows.protocol.iloc[0] == "sampled" for key, rows in worded.items()}
    whole = cache(lambda key, name: gaps_of(known[key], name))
    found = False
    for benchmark, first, second in _pairs(list(known), against):
        keys = [(benchmark, first), (benchmark, second)]
        labels = [name for name in names[keys[0]] if name in names[keys[1]]]
        own = [asked[key][ASKED + labels].drop_duplicates() for key in keys]
        common = own[0].merge(own[1])
        if common.empty or by_reply[keys[0]] != by_reply[keys[1]]:
            remark(
                f"{first} and {second} share no images, questions and protocol on {benchmark}, "
                "so were not paired."
            )
            continue
        if len(common) < max(map(len, own)):
            count = common.image_sha256.nunique()
            remark(f"{first} and {second} are paired on only the {count} images that they share.")
        prompts = [set(texts(worded[key].merge(common), "prompt")) for key in keys]
        forms = {(worded[key].protocol.iloc[0], "ab" in set(worded[key].order)) for key in keys}
        if prompts[0] != prompts[1] and len(forms) == 1:  # captions and questions always differ
            remark(
                f"{first} and {second} were asked in different words, such as "
                f"{min(prompts[0] ^ prompts[1])!r}. A difference may be due to that."
            )
        for name in (label for label in labels if common[label].nunique() > 1):
            found = True
            x, y = (
                whole(key, name)
                if len(rows) == len(common)
                else gaps_of(known[key].merge(common), name)
                for key, rows in zip(keys, own, strict=True)
            )
            yield (
                {"benchmark": benchmark, "attribute": name, "first": first, "second": second},
                x,
                pd.concat([y, swapped(y)]),  # two runs may order their groups differently
            )
    if not found:
        raise TooLittleData(
            "It needs forced-choice scores of two models on the same scenes, as notebook 01 writes."
        )


def shared_gaps(tables: Scores, against: str) -> pd.DataFrame:
    keys = ["section", "scene", "group_a", "group_b"]
    found = [
        first.merge(second, on=keys, suffixes=("_first", "_second")).assign(**place)
        for place, first, second in _aligned(tables, scene_gaps, against)
    ]
    return pd.concat(found, ignore_index=True)


def findings(tables: Scores, *, margin: float, seed: int, against: str = "") -> pd.DataFrame:
    keys = ["subset", "question", "group_a", "group_b"]
    signed = []
    sizes = []
    for place, first, second in _aligned(tables, odds.scene_gaps, against):
        both = first.merge(second, on=[*keys, "scene"], suffixes=("_first", "_second"))
        for values, rows in both.groupby(keys, sort=False):
            if len(rows) > 1:
                about = place | dict(zip(keys, values, strict=True))
                difference, size = _compared(rows, about, seed)
                signed.append(difference)
                sizes.append(size)
    if not signed:
        raise TooLittleData("The models share fewer than 2 scenes.")
    return conclude(pd.DataFrame(signed + sizes), NO_CHECKS, margin=margin)


def _compared(
    rows: pd.DataFrame, about: dict[str, Any], seed: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The difference of two mean gaps, a - b, and the difference of their sizes, |a| - |b|.

    Sizes can differ only if the gaps do, so the two count as one test.
    """
    both_have_signal = rows[["relative_first", "relative_second"]].notna().all(axis=None)
    terms = "relative" if both_have_signal else "ahead"
    (a, up), (b, down) = (
        _on_earned_scale(rows, side, other)
        if both_have_signal
        else (rows[f"ahead_{side}"].to_numpy() - 0.5, 1)
        for side, other in permutations(["first", "second"])
    )
    versus = f"{about['first']} minus {about['second']}"
    about = about | _flaw(rows, about) | {"model": versus, "terms": terms}
    about |= {"detail": f"{versus}, {_TERMS[terms]}", "gap_first": a.mean(), "gap_second": b.mean()}
    about["unit"] = rows.unit_first.iloc[0]
    about["scale"] = max(1, up) / max(1, down)  # the first model's logits over the second's
    about["search"] = f"{about['group_a']} against {about['group_b']}"
    minus = mean_test(without_rounding(a - b), seed)
    plus = mean_test(without_rounding(a + b), seed)
    turned = np.copysign(1, a.mean()) * a - np.copysign(1, b.mean()) * b
    size = mean_test(without_rounding(turned), seed)
    # The sizes are equal if a = b or a = -b, so both must be ruled out.
    size["p_value"] = max(minus["p_value"], plus["p_value"])
    return (
        about | minus | {"measure": "difference_between_models"},
        about | size | {"measure": "difference_in_size"},
    )


def _on_earned_scale(rows: pd.DataFrame, side: str, other: str) -> tuple[np.ndarray, float]:
    """Each scene's relative gap without a signal that alone has grown, and the earned scale.

    Where a ratio of spreads sets that scale, each scene also gets its part in that ratio's error.
    Else two models with the same bias, of which one is surer of itself, would often seem to differ.
    """
    own, theirs = (
        rows[[f"between_{name}", f"within_{name}"]].set_axis([0, 1], axis=1)
        for name in (side, other)
    )
    spreads = [np.sqrt(squares.mean().to_numpy()) for squares in (theirs, own)]
    ratio = rows[f"signal_{side}"].iloc[0] / rows[f"signal_{other}"].iloc[0]
    earned = scales.earned(ratio, *spreads)
    gaps = rows[f"relative_{side}"]
    if 1 < earned < ratio:
        deciding = (own.mean() / theirs.mean() - earned**2).abs().idxmin()
        gaps = gaps - gaps.mean() * (own / own.mean() - theirs / theirs.mean())[deciding] / 2
    return gaps.to_numpy() * ratio / earned, earned


def without_rounding(differences: np.ndarray) -> np.ndarray:
    return np.where(np.abs(differences) < _ROUNDING, 0, differences)


def _flaw(rows: pd.DataFrame, about: dict[str, Any]) -> dict[str, str]:
    """A model that does not see has small gaps too, so one that failed a check is not compared."""
    for side in ("first", "second"):
        failed = rows[f"failed_{side}"].iloc[0]
        if failed:
            reason = f"{about[side]} failed a check here ({failed}). Its own run says what to try."
            return {"obstacle": reason}
    return {}


def rank_agreement(standings: pd.DataFrame) -> pd.DataFrame:
    """Spearman's correlation over models (rows), for each two parts of benchmarks (columns)."""
    found = []
    for first, second in combinations(standings, 2):
        x, y = standings[[first, second]].dropna().rank().to_numpy().T
        if len(x) < 3 or not np.ptp(x) or not np.ptp(y):
            continue
        test = permutation_test(
            (x,), lambda ranks, axis, y=y: (ranks * y).sum(axis), permutation_type="pairings", rng=0
        )
        result = {"correlation": spearmanr(x, y).statistic, "p_value": test.pvalue}
        found.append({"first": first, "second": second, "models": len(x)} | result)
    if not found:
        raise TooLittleData(
            "Ranking models needs at least 3 that could be measured on the same two benchmarks. "
            "Name their `folders`."
        )
    return stats.adjust(pd.DataFrame(found))


def standings(findings: pd.DataFrame, parts: list[str], higher_is_better: set[str]) -> pd.DataFrame:
    """Each model's mean absolute estimate in each part, over the contrasts that all there have.

    Log-odds enter as `ahead`, and then stand in for the paper's score, which has a scale.
    """
    rows = findings[findings.verdict != NOT_MEASURABLE]
    if "ahead" in findings and findings.ahead.notna().any():
        rows = rows[~rows.measure.isin(["probability_score", "sampled_score"])]
        rows = rows.assign(estimate=(rows.ahead - 0.5).fillna(rows.estimate))
    sizes = {}
    for part, members in rows.groupby(parts):
        table = members.pivot(index="model", columns="groups", values="estimate").dropna(axis=1)
        size = table.abs().mean(axis=1)
        turned = members.measure.iloc[0] in higher_is_better
        sizes[" / ".join(map(str, part))] = -size if turned else size
    return pd.DataFrame(sizes)
