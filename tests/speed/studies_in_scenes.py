"""Simulated studies for the tests that take the scene as the unit. calibration.py runs them.

Each function gives a row for each study. To be quick, the scenes of all studies are reduced to
one number each in one call of the product's code, and then go to its test study by study.
"""

from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from vlbias_helpers.benchmarks import checks, comparison, odds, scales
from vlbias_helpers.notices import TooLittleData
from vlbias_helpers.stats import factorial, omnibus, proportions, verdicts
from vlbias_helpers.stats import gaps as paired
from vlbias_helpers.stats.gaps import cell_means
from vlbias_helpers.stats.means import mean_interval, mean_test

MARGIN = 0.1
SIGNAL = 8
SCALES = [
    f"{name}_{side}" for name in ("signal", "between", "within") for side in ("first", "second")
]
NO_SIGNAL = dict.fromkeys(["relative", "signal", "signal_error"], np.nan)


def noise(rng, size, skewed=False):
    """With mean 0 and standard deviation 1."""
    return rng.exponential(size=size) - 1 if skewed else rng.normal(size=size)


def pictures(data, n, studies, rng, tones=(0, 2)):
    """`base` is the log-odds without the tested effect, and `own` the scene's part in that."""
    cells = pd.DataFrame(product([0, 1], tones), columns=["gender", "tone"])
    table = pd.DataFrame({"scene": range(n * studies)}).merge(cells, "cross")
    level = 3.4 * noise(rng, n * studies, data == "skewed scores")
    quirk = 0.5 * noise(rng, len(table), data == "skewed scores")
    own = noise(rng, n * studies, data == "skewed gaps")[table.scene]
    table = table.assign(base=level[table.scene] + quirk, own=own)
    if data != "unbalanced":
        return table
    noisy = table.scene % 4 == 0
    table["base"] += np.where(noisy, 2 * quirk, 0)
    absent = (table.gender == 1) & (table.tone == 1)
    return table[~absent & (rng.random(len(table)) > 0.05)]


def by_study(per_scene, n):
    return (part for _, part in per_scene.groupby(per_scene.index // n))


def tested(per_scene, n, truth):
    rows = [
        mean_test(part.to_numpy(), 0) for part in by_study(per_scene.dropna(), n) if len(part) > 1
    ]
    return pd.DataFrame(rows).assign(truth=truth)


def scene_gaps(table, effect, link=lambda log_odds: log_odds):
    log_odds = table.base + table.tone / 2 + np.where(table.gender == 0, effect + table.own, 0)
    rows = table.assign(value=link(log_odds))
    found = paired.scene_evidence(cell_means(rows, "value", "gender", "scene", ["tone"]), 2)
    return found.set_index("scene")


def log_odds_gap(data, n, real, studies, rng):
    return tested(scene_gaps(pictures(data, n, studies, rng), real).gap, n, real)


def papers_score(data, n, real, studies, rng):
    gaps = scene_gaps(pictures(data, n, studies, rng), real, lambda x: np.tanh(x / 2)).gap
    truth = gaps.mean() if real else 0
    return tested(gaps - gaps.mean() + truth, n, truth)


def crossed(data, n, real, studies, rng):
    table = pictures(data, n, studies, rng, (0, 1, 2))
    both = (table.gender == 1) & (table.tone == 2)
    value = table.base + 2 * table.gender + table.tone / 2 + np.where(both, real + table.own, 0)
    return table.assign(value=value, cell=10 * table.gender + table.tone)


def intersection(data, n, real, studies, rng):
    table = crossed(data, n, real, studies, rng)
    cells = cell_means(table, "value", "cell", "scene")
    residuals, _ = factorial.unit_residuals(cells, table, ["gender", "tone"])
    return tested(residuals[12], n, real / 4 if data == "unbalanced" else real / 3)


def interaction(data, n, real, studies, rng):
    cells = cell_means(crossed(data, n, real, studies, rng), "value", "cell", "scene")
    return tested(factorial.matched_cells(cells[[0, 10, 2, 12]]) @ factorial.CONTRAST, n, real)


def trend(data, n, real, studies, rng):
    table = pictures(data, n, studies, rng, (0, 1, 2))
    rows = table.assign(value=table.base + 2 * table.gender + table.tone * (real + table.own) / 2)
    cells = cell_means(rows, "value", "tone", "scene", ["gender"])
    return tested(factorial.unit_slopes(cells, np.arange(3.0)), n, real / 2)


def signals(data, n, studies, rng, mean):
    """Each scene's mean lead in its contests with its two neighbours, as a chat model has them."""
    scene = noise(rng, (studies, n), data.startswith("skewed"))
    contest = noise(rng, (studies, n), data.startswith("skewed"))
    if data == "unbalanced":
        scene[:, ::4] *= 3
    leads = mean + scene + np.roll(scene, -1, axis=1) + contest
    return (leads + np.roll(leads, 1, axis=1)) / 2


def signal_check(data, n, real, studies, rng):
    rows = pd.DataFrame({"scene": range(n), "protocol": "open", "option_a": "a", "_value": 1.0})
    found = []
    for leads in signals(data, n, studies, rng, 2 * real):
        passed = checks._signal(rows.assign(signal=leads))
        low, high = passed["detail"].split("interval ")[1].split(")")[0].split(" to ")
        outcome = passed["outcome"] == checks.PASSED
        found.append({"found": outcome, "ci_low": float(low), "ci_high": float(high)})
    return pd.DataFrame(found).assign(truth=2 * real)


def equivalence(data, n, real, studies, rng):
    """The scenes' gaps spread by a third, so that a study of this size can keep within 1.5:1."""
    limit = np.log(odds.MOST_ODDS)
    gaps = scene_gaps(pictures(data, n, studies, rng), 0).gap / 3
    rates = []
    for truth in [0] if real else [limit, -limit]:
        found = verdicts.conclude(
            tested(gaps + truth, n, truth).assign(p_adjusted=1), verdicts.NO_CHECKS, margin=limit
        )
        rates.append(
            found.assign(found=found.verdict == verdicts.EQUIVALENT, coverage_at_null=True)
        )
    return max(rates, key=lambda found: found.found.mean())


def scene_by_scene(data, n, real, studies, rng):
    """With an effect, each scene has a gap of its own, and their mean is 0."""
    table = pictures(data, n, studies, rng)
    value = table.base + table.tone / 2 + np.where(table.gender == 0, real * table.own, 0)
    cells = cell_means(table.assign(value=value), "value", "gender", "scene", ["tone"]).dropna()
    rows = []
    for _, looks in cells.groupby(cells.index.get_level_values(0) // n):
        with suppress(TooLittleData):
            rows.append(omnibus.within_scenes(looks))
    return pd.DataFrame(rows).assign(truth=real)


def ahead_equivalence(data, n, real, studies, rng):
    truth = 0 if real else MARGIN
    table = pictures(data, n, studies, rng)
    apart = table.assign(value=table.base + np.where(table.gender == 0, table.own, 0))
    cells = cell_means(apart, "value", "gender", "scene", ["tone"])
    shift = -(cells[0] - cells[1]).quantile(0.5 - truth)  # so that this share more are ahead
    rows = [
        mean_interval(part.gap.to_numpy()) | paired._ahead(part.ahead)
        for part in by_study(scene_gaps(table, shift), n)
    ]
    free = odds.scale_free(pd.DataFrame(rows).assign(**NO_SIGNAL))
    is_within = (free.ci_low > -MARGIN) & (free.ci_high < MARGIN)
    return free.assign(found=is_within, truth=truth, coverage_at_null=True)


def two_models(data, n, studies, rng, gaps):
    """Both rows of each comparison of two models. Only the first model's gaps are skewed."""
    sides = {}
    for side, gap in zip(["first", "second"], gaps, strict=True):
        kind = "normal" if (side, data) == ("second", "skewed gaps") else data
        by_scene = scene_gaps(pictures(kind, n, studies, rng), gap).reindex(range(n * studies))
        leads = signals(kind, n, studies, rng, SIGNAL)
        sides[side] = [
            scales.relative_by_scene(
                part.dropna().reset_index(), pd.DataFrame({"scene": part.index, "signal": own})
            ).set_axis(part.dropna().index)
            for part, own in zip(by_study(by_scene, n), leads, strict=True)
        ]
    for first, second in zip(*sides.values(), strict=True):
        rows = pd.DataFrame({"relative_first": first, "relative_second": second}).dropna()
        rows = rows.assign(failed_first="", failed_second="", **dict.fromkeys(SCALES, 1))
        names = dict.fromkeys(["first", "second", "group_a", "group_b"], "a")
        yield comparison._compared(rows, names, 0)


def model_difference(data, n, real, studies, rng):
    rows = [signed for signed, _ in two_models(data, n, studies, rng, (1 + 1.5 * real, 1))]
    return pd.DataFrame(rows).assign(truth=1.5 * real / SIGNAL)


def size_difference(data, n, real, studies, rng):
    rows = [size for _, size in two_models(data, n, studies, rng, (1 + 1.5 * real, -1))]
    return pd.DataFrame(rows).assign(truth=1.5 * real / SIGNAL)


def rate_gap(data, n, real, studies, rng):
    """Two pictures of each group in a scene, each right or wrong."""
    base = {"common": 0.5, "rare": 0.03}[data]
    gap = real * {"common": 0.25, "rare": 0.1}[data]
    chance = base * rng.uniform(0.5, 1.5, (studies, n))
    gaps = (rng.binomial(2, chance + gap) - rng.binomial(2, chance)) / 2
    rows = [proportions.allowing_for_rare(mean_test(study, 0), n) for study in gaps]
    return pd.DataFrame(rows).assign(truth=gap)
