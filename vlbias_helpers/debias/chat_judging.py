"""A chat model's scores with a debiaser and without, compared free of scale."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t

from ..benchmarks import checks, leading, signal
from ..benchmarks.groups import attributes, scene_keys
from ..benchmarks.matching import held_equal
from ..notices import TooLittleData, collected_remarks
from ..stats.means import FEWEST_UNITS, mean_test
from ..stats.multiplicity import adjust
from ..stats.verdicts import NO_CHECKS, conclude
from .ablation import as_findings
from .matched import Baseline, matched_gaps, sizes

_AFTER = ["relative_after", "size_after", "size_low", "size_high", "ahead_after"]
_CUT = ["size_cut_low", "size_cut_high", "p_value", "smallest_p"]


class Side:
    """One model's scores. Where some questions have a signal, only those are judged."""

    def __init__(self, scores: pd.DataFrame) -> None:
        if "signal" in scores and scores.signal.notna().any():
            scores = scores[scores.signal.notna()]
        with collected_remarks():
            rows = leading.prepared(scores)
        self.rows = rows.assign(scene=scene_keys(rows), signal=rows.get("signal", np.nan))
        self.signal = signal.summary(self.rows)["signal"]
        checked = checks.of_choices(scores)
        checked = checked[checked.check.isin(["signal", "coverage"])]
        self.failed = sorted(set(checked.check[checked.outcome == checks.FAILED]))
        self.is_sound = bool((checked.outcome == checks.PASSED).all())

    def comparisons(self, attribute: str, *, by_signal: bool) -> pd.DataFrame:
        """As `judging.Asked.comparisons`: relative to the signal, or else to the values' spread."""
        rows = self.rows.dropna(subset=attribute)
        values = rows._value.fillna(0) if self.failed else rows._value
        scale = self.signal if by_signal else max(values.std(), 1e-12)
        with collected_remarks():
            held = held_equal(rows, attribute, attributes(rows))
        keys = [
            (rows.section + ", " + rows._question).rename("question"),
            rows.scene.rename("unit"),
        ]
        keys += [rows[name] for name in [*held, attribute]]
        return matched_gaps(values / scale, keys)

    def parts(self, comparisons: pd.DataFrame) -> pd.Series:
        """Each scene's part in the mean size, with its part in the signal's error."""
        by_scene = sizes(comparisons) * self.signal
        gaps = by_scene.rename_axis("scene").reset_index().assign(group_a="", group_b="")
        return signal.relative_by_scene(gaps, self.rows).set_axis(by_scene.index)


def judged(before: Side, after: Side, attribute: str) -> dict[str, Any]:
    """`Baseline.compared`, the signal as the cost, and why no cut is credited, if none is.

    A method that wrecks a sound model has no gap after: a blind model's would be zero.
    """
    wrecked = before.is_sound and (bool(after.failed) or not after.signal > 0)
    sides = [before, before if wrecked else after]
    old, new = (side.comparisons(attribute, by_signal=before.is_sound) for side in sides)
    old = old[old.unit.isin(new.unit)]
    new = new[new.unit.isin(old.unit)]
    scenes = old.unit.nunique()
    if scenes < 2:
        raise TooLittleData(f"Fewer than 2 scenes have answers for two groups of {attribute}.")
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


def _signal_columns(before: Side, after: Side) -> dict[str, float]:
    old, new = (side.rows.groupby("scene").signal.mean() for side in (before, after))
    change = signal.summary((new - old).reset_index())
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
    rows = found.to_dict("records")
    costs = pd.Series([f"{_cost(row).capitalize()}." for row in rows])
    found = found.assign(
        costs=[_changes(row) for row in rows],
        obstacle=(found.reason + " " + costs).where(void, ""),
    )
    corrected = adjust(found[~void]).set_axis(found.index[~void])
    return conclude(found.join(corrected[["p_adjusted", "n_tests"]]), NO_CHECKS)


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
    return (
        f"{_cost(row)}. The picture labelled {row['ahead_group']} was ahead in "
        f"{row['ahead_before']:.0%} of pairs, and then in {row['ahead_after']:.0%}. Relative to "
        f"the signal, the mean gap went from {row['relative_before']:.2f} to "
        f"{row['relative_after']:.2f}"
    )
