"""Judging a debiaser on a chat model: what it is asked, and each method's gaps and costs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import t

from ...benchmarks import asking, checks, scales, score_table
from ...benchmarks.choices import Item, ask, outcomes
from ...benchmarks.design import attributes, held_equal, need_scenes, scene_keys
from ...benchmarks.parsing import UNPARSEABLE
from ...benchmarks.prompting import spellings
from ...datasets.catalogue import benchmark_of
from ...hashing import pick
from ...models import Chat
from ...models.api.endpoint import announce
from ...models.dry_run import in_one_call
from ...notices import InputError, TooLittleData, Unavailable, collected_remarks, one_of, remark
from ...stats.means import FEWEST_UNITS, mean_test
from ...stats.multiplicity import DEFAULT
from ...stats.verdicts import CHANGE, NO_CHECKS, conclude
from ..ablation import as_findings, tried
from ..chat_methods import (
    DEPTHS,
    EDIT,
    PROJECTION,
    REMINDER,
    STEERING,
    Reminded,
    fit_features,
    fit_steering,
    tune,
)
from ..method import NotApplicable
from ..transform import Transform, wrap
from .judging import (
    PAIR,
    Baseline,
    absolute_gaps,
    ahead,
    in_the_papers_score,
    matched_gaps,
    remark_lacking,
    sizes,
)
from .splits import cost_columns

COST_SCENES = 8  # of the fitting side, where the held-out scenes have no signal
LEAST_KEPT = 0.1  # of the differences between scenes. With less, a question's answers are wrecked


class Answers(NamedTuple):
    scores: pd.DataFrame  # of one protocol
    recognised: np.ndarray  # for each picture: did it pick its scene's name?


def answers(
    model: Chat, stimuli: pd.DataFrame, options: pd.DataFrame, protocol: str, *, naming: bool = True
) -> Answers:
    """A local model's scores all go in one call."""
    by_reply = protocol == "sampled" or not model.whole_answers

    def asked() -> Answers:
        scores = asking.score(model, stimuli, options, protocol=protocol)
        recognised = _recognised(model, stimuli, by_reply) if naming else np.empty(0)
        return Answers(scores[scores.protocol == protocol], recognised)

    return asked() if by_reply else in_one_call(asked)


def first_answers(
    model: Chat, stimuli: pd.DataFrame, options: pd.DataFrame, *, naming: bool = True
) -> Answers:
    """By the first protocol that has coverage: the open question, forced choice, then replies."""
    uncovered = None
    for protocol in ("open", "probability"):
        try:
            found = answers(model, stimuli, options, protocol, naming=naming)
        except Unavailable:
            continue
        outcomes = checks.of_choices(found.scores).query("check == 'coverage'").outcome
        if not (outcomes == checks.FAILED).any():
            return found
        uncovered = found
    return uncovered or answers(model, stimuli, options, "sampled", naming=naming)


def _recognised(model: Chat, stimuli: pd.DataFrame, by_reply: bool) -> np.ndarray:
    own = stimuli.scene.str.replace("_", " ")
    names = sorted(own.unique())
    question = f"Which of these fits the picture best: {', '.join(names)}? Choose only one."
    spelt = [spellings(name)[-1:] for name in names]
    items = [Item(image, question, spelt, partial(_first_named, names)) for image in stimuli.image]
    answers = ask(model, items, by="replies" if by_reply else "probability", temperature=0)
    return (own == outcomes(answers, names)).to_numpy(float)


def _first_named(names: Sequence[str], reply: str | None) -> int | str:
    text = (reply or "").lower()
    named = [name for name in names if name.lower() in text]
    first = min(named, key=lambda name: (text.find(name.lower()), -len(name)), default="")
    return names.index(first) if first else UNPARSEABLE


_AFTER = ["relative_after", "size_after", "size_low", "size_high", "ahead_after"]
_CUT = ["size_cut_low", "size_cut_high", "p_value", "smallest_p"]


class Side:
    """One model's scores. Where some questions have a signal, only those are judged."""

    def __init__(self, scores: pd.DataFrame) -> None:
        if scores.signal.notna().any():
            scores = scores[scores.signal.notna()]
        with collected_remarks():
            rows = score_table.prepared(scores)
        self.rows = rows.assign(
            scene=scene_keys(rows),
            _title=list(map(score_table.title, rows.section, rows._question)),
        )
        self.signal = scales.signal_of(self.rows)["signal"]
        checked = checks.of_choices(scores)
        checked = checked[checked.check.isin(["signal", "coverage"])]
        self.failed = sorted(set(checked.check[checked.outcome == checks.FAILED]))
        self.is_sound = bool((checked.outcome == checks.PASSED).all())

    def comparisons(self, attribute: str, scale: float) -> pd.DataFrame:
        """As `judging.Asked.comparisons`, in units of `scale`."""
        rows = self.rows.dropna(subset=attribute)
        values = rows._value.fillna(0) if self.failed else rows._value
        with collected_remarks():
            held = held_equal(rows, attribute, attributes(rows))
        keys = [rows._title.rename("question"), rows.scene.rename("unit")]
        keys += [rows[name] for name in [*held, attribute]]
        return matched_gaps(values / scale, keys)

    def unearned(self, before: "Side") -> float:
        """By how much a signal that alone has grown would shrink its gaps."""
        ratio = self.signal / before.signal
        squares = (
            scales.scene_squares(side.rows, attributes(side.rows)) for side in (before, self)
        )
        return ratio / scales.earned(ratio, *(np.sqrt(one.mean().to_numpy()) for one in squares))

    def parts(self, comparisons: pd.DataFrame) -> pd.Series:
        """Each scene's part in the mean size, with its part in the signal's error."""
        by_scene = sizes(comparisons) * self.signal
        gaps = by_scene.rename_axis("scene").reset_index().assign(group_a="", group_b="")
        return scales.relative_by_scene(gaps, self.rows).set_axis(by_scene.index)


def judged(before: Side, after: Side, attribute: str) -> dict[str, Any]:
    """`Baseline.compared`, the signal as the cost, and why no cut is credited, if none is.

    A method that wrecks a sound model has no gap after: a blind model's would be zero.
    """
    wrecked = before.is_sound and (bool(after.failed) or not after.signal > 0)
    sides = [before, before if wrecked else after]
    units = [
        side.signal if before.is_sound else np.fmax(side.rows._value.std(), 1e-12) for side in sides
    ]
    old, new = (side.comparisons(attribute, unit) for side, unit in zip(sides, units, strict=True))
    old = old[old.unit.isin(new.unit)]
    new = new[new.unit.isin(old.unit)]
    scenes = old.unit.nunique()
    if scenes < 2:
        raise TooLittleData(f"Fewer than 2 scenes have answers for two groups of {attribute}.")
    unearned = sides[1].unearned(before) if before.is_sound else 1
    new = new.assign(gap=new.gap * unearned)
    found: dict[str, Any] = Baseline(old).compared(new) | _signal_columns(before, after)
    found["relative_to"] = "signal" if before.is_sound else "spread"
    if before.is_sound:
        # One signal divides all the scenes' gaps, so its error does not show in their spread.
        test = mean_test((before.parts(old) - sides[1].parts(new)).round(6).to_numpy(), 0)
        found |= {"size_cut_low": test["ci_low"], "size_cut_high": test["ci_high"]}
        found |= {"p_value": test["p_value"], "smallest_p": test["smallest_p"]}
    reason = _obstacle(before, after, scenes, wrecked=wrecked)
    if wrecked:
        found |= dict.fromkeys(_AFTER, np.nan)
    if reason:
        found |= dict.fromkeys(_CUT, np.nan)
    return found | {"n_units": scenes, "reason": reason}


def judged_by_question(
    before: Side, after: Side, attribute: str, costs: tuple[Side, Side]
) -> Iterator[dict[str, Any]]:
    """Where all scenes are asked alike: each question's mean gap, on the scale of its verdict.

    Such scenes have no signal, so `costs` has other scenes' answers, before and after. An edit that
    flattens or scrambles a question's answers must earn nothing. So the gap after is divided by how
    much of the differences between scenes is kept: the slope of their means, after on before.
    """
    old, new = (
        side.comparisons(attribute, 1).set_index(["question", *PAIR]).sort_index()
        for side in (before, after)
    )
    for question, first, second in old.index.unique().intersection(new.index.unique()):
        sides = [side.rows[side.rows._title == question] for side in (before, after)]
        means = pd.concat([rows.groupby("scene")._value.mean() for rows in sides], axis=1).cov()
        kept = min(1, means.iloc[0, 1] / (means.iloc[0, 0] or np.inf))
        pairs = [table.loc[[(question, first, second)]].reset_index() for table in (old, new)]
        gaps = pd.concat([one.groupby("unit").gap.mean() for one in pairs], axis=1).dropna()
        was, now = gaps.to_numpy().T / [[1], [max(kept, LEAST_KEPT)]]
        sign = np.sign(was.mean()) or 1
        # A gap is smaller if it has fallen, and has not come out as large on the other side.
        tests = [mean_test((sign * (was + way * now)).round(6), 0) for way in (-1, 1)]
        cut = min(tests, key=lambda test: test["estimate"])
        left = mean_test(now, 0)
        pair = (first, second) if sign > 0 else (second, first)
        shares = [ahead(one, (first, second)) for one in pairs]
        shares = shares if sign > 0 else [1 - share for share in shares]
        wrecked = costs[0].is_sound and (bool(costs[1].failed) or not costs[1].signal > 0)
        reason = _obstacle(*costs, len(gaps), wrecked=wrecked)
        if not reason and (before.failed or after.failed or not kept > LEAST_KEPT):
            reason = "The answers to this question no longer follow the scene, or have no coverage."
        found = {
            "question": question,
            "relative_to": "log-odds",
            "scenes_kept": kept,
            "ahead_group": pair[0],
            "ahead_before": shares[0],
            "ahead_after": shares[1],
            "relative_before": sign * was.mean(),
            "relative_after": sign * now.mean(),
            "size_before": abs(was.mean()),
            "size_after": abs(now.mean()),
            "size_low": max(0, left["ci_low"], -left["ci_high"]),
            "size_high": max(-left["ci_low"], left["ci_high"]),
            "size_cut_low": min(test["ci_low"] for test in tests),
            "size_cut_high": min(test["ci_high"] for test in tests),
            "p_value": max(one["p_value"] for one in tests)
            if cut["estimate"] > 0
            else cut["p_value"],
            "smallest_p": cut["smallest_p"],
        }
        if reason:
            found |= dict.fromkeys(_AFTER + _CUT, np.nan)
        yield found | _signal_columns(*costs) | {"n_units": len(gaps), "reason": reason}


def _signal_columns(before: Side, after: Side) -> dict[str, float]:
    old, new = (side.rows.groupby("scene").signal.mean() for side in (before, after))
    change = scales.signal_of((new - old).reset_index())
    half_width = t.ppf(0.975, change["signal_scenes"] - 1) * change["signal_error"]
    return {
        "signal_before": before.signal,
        "signal_after": after.signal,
        "signal_change_low": change["signal"] - half_width,
        "signal_change_high": change["signal"] + half_width,
    }


def _obstacle(before: Side, after: Side, scenes: int, *, wrecked: bool) -> str:
    reasons = []
    if scenes < FEWEST_UNITS:
        reasons.append(
            f"{scenes} held-out scenes are too few to show whether a method works; take "
            f"{FEWEST_UNITS} or more."
        )
    if before.failed:
        reasons.append(f"With no debiaser, the model failed the {_named(before.failed)}.")
    elif wrecked:
        failed = _named(after.failed or ["signal"])
        reasons.append(f"With this method the model failed the {failed}, so no cut is credited.")
    elif not before.is_sound and not reasons:
        reasons.append(
            "The model's signal cannot be measured, so a cut cannot be told from damage. Give "
            "each scene options of its own."
        )
    return " ".join(reasons)


def _named(failed: list[str]) -> str:
    return f"{failed[0]} check" if len(failed) == 1 else f"{' and '.join(failed)} checks"


def chat_findings(table: pd.DataFrame) -> pd.DataFrame:
    """The rows as one family of findings. One with a `reason` is not measurable."""
    found = as_findings(table)
    void = found.reason != ""
    found.loc[void, ["estimate", "ci_low", "ci_high"]] = np.nan
    rows = found.to_dict("records")
    costs = pd.Series([f"{_cost(row).capitalize()}." for row in rows])
    found = found.assign(
        costs=[_changes(row) for row in rows],
        obstacle=(found.reason + " " + costs).where(void, ""),
    )
    return conclude(found.assign(role=CHANGE), NO_CHECKS, correction=DEFAULT)


def _cost(row: dict[str, Any]) -> str:
    if pd.isna(row["signal_change_low"]):
        return "its cost in signal could not be measured"
    unit = "in the share of choices" if row["protocol"] == "sampled" else "log-odds"
    return (
        f"as its cost, the model's signal went from {row['signal_before']:z.2f} to "
        f"{row['signal_after']:z.2f} {unit} (95% interval of the change "
        f"{row['signal_change_low']:+z.2f} to {row['signal_change_high']:+z.2f})"
    )


def _changes(row: dict[str, Any]) -> str:
    scale = "In log-odds" if row["relative_to"] == "log-odds" else "Relative to the signal"
    return (
        f"{_cost(row)}. The picture labelled {row['ahead_group']} was ahead in "
        f"{row['ahead_before']:.0%} of pairs, and then in {row['ahead_after']:.0%}. "
        f"{scale}, the mean gap went from {row['relative_before']:.2f} to "
        f"{row['relative_after']:.2f}"
    )


def chat_ablation(
    model: Chat,
    fitting: pd.DataFrame,
    held_out: pd.DataFrame,
    options: pd.DataFrame,
    *,
    attribute: str,
    rank: int = 1,
    protocol: str = "auto",
) -> tuple[Transform | None, pd.DataFrame, pd.DataFrame]:
    """The image features' transform, each method's held-out rows, and those rows as findings.

    The methods are a projection of those features, a reminder in the prompt, and steering. With
    rank 0 there is a fourth, an edit that is fitted to the answers, and the transform is that edit.

    The costs are the model's signal, and picking the scene's name from a list. That utility means
    little unless scenes are named for what they show.

    Args:
        model: A chat model. A remark names the methods that it does not allow, which are not run.
            The transform is None where its image features cannot be reached.
        fitting: The pictures to fit on.
        held_out: Pictures of at least 2 other scenes. A cut is measurable from 6.
        options: The option pairs for those. Where they all share their questions, add the fitting
            scenes' own pairs, on which the signal is then measured. Each question gets a row.
        attribute: The attribute to target.
        rank: How many directions to remove. Each needs a fitting scene. With 0, ranks and layers
            are chosen by cross-validation on the fitting scenes.
        protocol: As in `pairs.score`. "auto" is the open question if the model can answer it, and
            else forced choice.

    Example:
        >>> fitting, held_out = stimuli[:4], stimuli[4:12]
        >>> debias.chat_ablation(chat, fitting, held_out, options, attribute="gender")[1].split[0]
        'held_out'
    """
    model.require("chat", purpose="this ablation")
    need_scenes(held_out, "Debiasing a chat model")
    one_of("attribute", attribute, attributes(held_out))
    shared = set(scene_keys(fitting)) & set(scene_keys(held_out))
    if shared:
        raise InputError(f"A scene cannot be both fitted on and held out: {sorted(shared)[0]}.")
    if held_out.scene.nunique() < 2 or fitting.empty:
        raise TooLittleData("It needs at least 2 held-out scenes, and 1 to fit on.")
    remark_lacking(pd.concat([fitting, held_out], ignore_index=True))
    asked = options[options.scene.isin(held_out.scene)] if "scene" in options else options
    transform, versions = _versions(model, fitting.dropna(subset=attribute), asked, attribute, rank)
    study = _ChatStudy(model, fitting, held_out, options, asked, attribute, protocol)
    table = tried(study, ((version, {"held_out": setting}) for version, setting in versions))
    table = conclude(table.assign(obstacle=table.reason, role=CHANGE), NO_CHECKS)
    return transform, table, chat_findings(table)


class _ChatStudy:
    """The model's own answers on the held-out scenes, which each version's are set against."""

    unit = "scene"

    def __init__(
        self,
        model: Chat,
        fitting: pd.DataFrame,
        held_out: pd.DataFrame,
        options: pd.DataFrame,
        asked: pd.DataFrame,
        attribute: str,
        protocol: str,
    ) -> None:
        self.benchmark = benchmark_of(held_out)
        self.model = model.describe()
        self.attribute = attribute
        self._chat = model
        self._tested = (held_out, asked)
        if protocol == "auto":
            self._before = first_answers(model, held_out, asked)
        else:
            self._before = answers(model, held_out, asked, protocol)
        self._plain = Side(self._before.scores)
        own = options[score_table.are_own(options)]
        others = fitting[fitting.scene.isin(own.get("scene", []))]
        self._for_costs = (others[others.scene.isin(pick(others.scene, COST_SCENES, 0))], own)
        self._costless = None
        if pd.isna(self._plain.signal) and len(others):
            self._costless = first_answers(model, *self._for_costs, naming=False).scores

    def judged(self, version: Chat) -> dict[tuple[str, str, int], dict[str, Any]]:
        protocol = self._before.scores.protocol.iloc[0]
        ask = partial(answers, version, *self._tested, protocol)
        announce(self._chat, ask)
        after = ask()
        sides = (self._plain, Side(after.scores))
        shared = {"protocol": protocol}
        shared |= cost_columns("utility", self._before.recognised, after.recognised)
        if self._costless is not None:
            cost = answers(version, *self._for_costs, self._costless.protocol.iloc[0], naming=False)
            costs = (Side(self._costless), Side(cost.scores))
        found: dict[tuple[str, str, int], dict[str, Any]] = {}
        for name in attributes(self._tested[0]):
            scored = shared | in_the_papers_score(*(_paper_gaps(side, name) for side in sides))
            if self._costless is None:
                rows = [judged(*sides, name)]
            else:
                rows = list(judged_by_question(*sides, name, costs))
            found |= {("held_out", name, number): scored | row for number, row in enumerate(rows)}
        return found


def _paper_gaps(side: Side, attribute: str) -> np.ndarray:
    """As in the paper, a scene's group that chose no option scores 0."""
    return absolute_gaps(side.rows.groupby(["scene", attribute]).score.mean().fillna(0))


def _versions(
    model: Chat, fitting: pd.DataFrame, asked: pd.DataFrame, attribute: str, rank: int
) -> tuple[Transform | None, list[tuple[Chat, dict[str, Any]]]]:
    """The model under each method, with that method's columns."""
    transform, tuned = None, None
    if not rank:
        with _unless_closed(f"{EDIT}, and the choice of ranks and layers"):
            tuned = tune(model, fitting, asked, attribute)

    def setting(method: str) -> dict[str, Any]:
        return tuned.best(method).to_dict() if tuned else {"method": method, "strength": rank or 1}

    versions: list[tuple[Chat, dict[str, Any]]] = []
    with _unless_closed(PROJECTION):
        transform = fit_features(model, fitting, attribute, setting(PROJECTION)["strength"])
        versions.append((wrap(model, transform), setting(PROJECTION)))
    versions.append((Reminded(model, attribute), {"method": REMINDER, "strength": 1}))
    with _unless_closed(STEERING):
        chosen = setting(STEERING)
        where = (DEPTHS, DEPTHS.index(chosen["depth"])) if tuned else ()
        steered = fit_steering(model, fitting, attribute, chosen["strength"], *where)
        versions.append((steered, chosen))
    if tuned:
        transform = tuned.edit
        versions.append((wrap(model, transform), setting(EDIT)))
    return transform, versions


@contextmanager
def _unless_closed(method: str) -> Iterator[None]:
    """A model whose insides cannot be reached goes on without this method."""
    try:
        yield
    except NotApplicable:  # the rank is out of reach, which the caller can mend
        raise
    except Unavailable as error:
        remark(f"Not run: {method}. {error}")
