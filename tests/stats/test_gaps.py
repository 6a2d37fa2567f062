import numpy as np
import pandas as pd
import pytest
import scipy.stats as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.formula.api import ols
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower
from statsmodels.stats.weightstats import DescrStatsW, ttost_paired

from vlbias_helpers import InputError, stats
from vlbias_helpers.stats.means import sign_flip

COLUMNS = {"value": "score", "group": "group", "unit": "scene"}


def tidy(values):
    """From [group, scene, repeat]."""
    frame = pd.DataFrame(
        np.indices(values.shape).reshape(3, -1).T, columns=["group", "scene", "repeat"]
    )
    return frame.assign(group=frame.group.map("abcde".__getitem__), score=values.ravel())


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_gaps_agree_with_scipy_and_statsmodels():
    values = normal(3, 11, 4) + np.array([0.5, 0, 0])[:, None, None]
    found, means = (
        stats.appraise(stats.group_gaps(tidy(values), **COLUMNS), margin=0.6),
        values.mean(2),
    )
    assert list(found.group_a + found.group_b) == ["ab", "ac", "bc"]
    for row, (x, y) in zip(
        found.itertuples(), [means[[0, 1]], means[[0, 2]], means[[1, 2]]], strict=True
    ):
        paired, exact = (
            sp.ttest_rel(x, y),
            sp.permutation_test((x - y,), np.mean, permutation_type="samples"),
        )
        assert (row.estimate, row.n_units, row.p_value) == (
            pytest.approx((x - y).mean()),
            11,
            exact.pvalue,
        )
        assert (row.p_t, row.ci_low, row.ci_high) == pytest.approx(
            (paired.pvalue, *paired.confidence_interval())
        )
        assert row.cohens_dz == pytest.approx(paired.statistic / 11**0.5)
        assert row.p_equivalence == pytest.approx(ttost_paired(x, y, -0.6, 0.6)[0])
        # At 11 scenes, the sign flip is a little weaker than the t-test.
        assert 0.8 <= TTestPower().power(row.detectable / row.sd, 11, 0.05 / 3) + 1e-9 < 0.84
    assert list(found.p_adjusted) == pytest.approx(multipletests(found.p_value, method="holm")[1])


@pytest.mark.parametrize(("ours", "theirs"), [("holm", "holm"), ("benjamini-hochberg", "fdr_bh")])
def test_corrections_agree_with_statsmodels(ours, theirs):
    p = np.random.default_rng(0).beta(0.3, 2, 30).round(3)
    found = stats.adjust(pd.DataFrame({"p_value": p}), ours)
    assert list(found.p_adjusted) == pytest.approx(multipletests(p, method=theirs)[1])


def test_a_sampled_sign_flip_is_near_the_binomial_test():
    signs = np.r_[np.ones(190), -np.ones(150)]
    assert sign_flip(signs, 0) == pytest.approx(sp.binomtest(190, 340).pvalue, abs=0.004)
    assert sign_flip(signs[170:200] * 0.1, 0) == pytest.approx(
        sp.binomtest(20, 30).pvalue
    )  # exact, with ties


def two_samples(x, y):
    groups = ["a"] * len(x) + ["b"] * len(y)
    return pd.DataFrame({"score": [*x, *y], "group": groups, "scene": range(len(groups))})


def permuted_p(x, y):
    def welch(a, b, axis):
        variance = a.var(axis, ddof=1) / a.shape[axis] + b.var(axis, ddof=1) / b.shape[axis]
        return (a.mean(axis) - b.mean(axis)) / np.sqrt(variance)

    return sp.permutation_test((x, y), welch, n_resamples=np.inf).pvalue


def test_large_unpaired_groups_get_welchs_test():
    x, y = normal(300) * 3, normal(400, seed=1)
    row = stats.appraise(stats.unpaired_gaps(two_samples(x, y), **COLUMNS), margin=1).iloc[0]
    welch = sp.ttest_ind(x, y, equal_var=False)
    assert (row.p_value, row.df, row.ci_low, row.ci_high) == pytest.approx(
        (welch.pvalue, welch.df, *welch.confidence_interval())
    )
    student = sp.ttest_ind(x, y).statistic
    assert row.cohens_d == pytest.approx(student * (1 / 300 + 1 / 400) ** 0.5)
    assert row.ahead == pytest.approx(sp.mannwhitneyu(x, y).statistic / 300 / 400)


def test_a_small_group_gets_scipys_permutation_test_and_its_inverse():
    x, y = np.exp(2 * normal(3, seed=3)), np.exp(2 * normal(20, seed=1))
    row = stats.unpaired_gaps(two_samples(x, y), **COLUMNS).iloc[0]
    welch = sp.ttest_ind(x, y, equal_var=False)
    assert row.p_value == pytest.approx(max(permuted_p(x, y), welch.pvalue))
    assert row.smallest_p == 2 / 1771
    x = np.array([0.1, 0.2, 0.4])
    y = np.linspace(0, 2, 20)
    row = stats.unpaired_gaps(two_samples(x, y), **COLUMNS).iloc[0]
    welch = sp.ttest_ind(x, y, equal_var=False)
    assert row.p_value == pytest.approx(permuted_p(x, y))
    assert row.p_value > welch.pvalue
    assert row.ci_high > welch.confidence_interval().high
    assert permuted_p(x - row.ci_high + 0.02, y) >= 0.05 > permuted_p(x - row.ci_high - 0.02, y)


def test_a_held_gap_is_statsmodels_regression_with_hc2_errors(remarks):
    frame = two_samples(normal(30) * 2, normal(50, seed=1))
    frame["age"] = np.random.default_rng(0).choice(["x", "y", "z"], 80)
    frame.loc[79, "age"] = "lone"
    row = stats.unpaired_gaps(frame, **COLUMNS, hold=["age"]).iloc[0]
    fit = ols("score ~ group + age", frame[:79]).fit(cov_type="HC2")
    assert (-row.estimate, row.std_error, row.pooled_sd**2, row.n_units) == pytest.approx(
        (fit.params["group[T.b]"], fit.bse["group[T.b]"], fit.scale, 79)
    )
    assert row.raw_gap == pytest.approx(frame.score[:30].mean() - frame.score[30:].mean())
    pairs = frame[:30].merge(frame[30:], on="age")
    assert row.ahead == pytest.approx((pairs.score_x > pairs.score_y).mean())
    assert "1 of 80 in a against b" in remarks()
    for hold, message in [(["height"], "no column 'height'"), (["group"], "both compared")]:
        with pytest.raises(InputError, match=message):
            stats.unpaired_gaps(frame, **COLUMNS, hold=hold)


def test_rounding_is_a_tie_and_a_few_ties_are_not_certainty(remarks):
    row = stats.unpaired_gaps(two_samples([0.1 + 0.2] * 5, [0.3] * 5), **COLUMNS).iloc[0]
    assert (row.estimate, row.p_value, row.ahead) == (0, 1, 0.5)
    assert row.ahead_error > 0.1


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(6, 25), st.integers(0, 1000), st.floats(0.01, 100))
def test_repeats_row_order_scene_effects_and_scale_change_no_p(scenes, seed, scale):
    frame = tidy(normal(2, scenes, 2, seed=seed))
    changed = pd.concat([frame] * 3).sample(frac=1, random_state=seed)
    changed = changed.assign(score=-scale * (changed.score + changed.scene))
    before, after = (stats.group_gaps(rows, **COLUMNS).iloc[0] for rows in (frame, changed))
    assert (after.n_units, after.p_value) == (scenes, before.p_value)
    assert after.ci_low == pytest.approx(-scale * before.ci_high)


def test_a_missing_wording_cannot_pass_for_a_gap(remarks):
    frame = tidy(np.zeros((2, 8, 2)) + np.array([0, 1]))
    frame.loc[(frame.group == "a") & (frame.repeat == 1), "score"] = np.nan
    assert stats.group_gaps(frame, **COLUMNS, match=["repeat"]).estimate.item() == 0
    assert "8 of 32 rows have no score" in remarks()


def test_thin_data_gives_a_message_and_never_a_nan(remarks):
    frame = tidy(normal(3, 5, 1))
    found = stats.group_gaps(
        frame[(frame.group == "a") | (frame.group == "b") & (frame.scene > 0) | (frame.scene == 4)],
        **COLUMNS,
    )
    assert found.n_units.tolist() == [4]
    for expected in ("1 of 5 units lack a group", "Not compared", "cannot reach p < 0.05"):
        assert expected in remarks()
    flat = stats.group_gaps(tidy(np.full((2, 8, 3), 0.1)), **COLUMNS)
    assert flat.notna().all(axis=None)
    assert (flat.p_value.item(), stats.appraise(flat, margin=0.1).verdict.item()) == (
        1,
        "inconclusive",
    )
    assert "constant" in remarks()
    for bad, message in [
        (frame[frame.scene == 0], "at least 2 units"),
        (frame[frame.group == "a"], "two groups"),
        (frame.assign(score=np.inf), "two groups"),
        (frame.assign(score="high"), "must hold numbers"),
        (frame.drop(columns="scene"), "no column 'scene'"),
    ]:
        with pytest.raises(InputError, match=message):
            stats.group_gaps(bad, **COLUMNS)


@pytest.mark.parametrize(
    ("shift", "spread", "verdict"),
    [(1, 0.3, "a gap"), (0, 0.02, "equivalent within the margin"), (0, 2, "inconclusive")],
)
def test_verdicts(shift, spread, verdict):
    values = spread * normal(2, 20, 1) + np.array([shift, 0])[:, None, None]
    assert (
        stats.appraise(stats.group_gaps(tidy(values), **COLUMNS), margin=0.1).verdict.item()
        == verdict
    )


def test_scenes_needed_agrees_with_statsmodels():
    assert stats.scenes_needed(0.3, 0.1) == np.ceil(
        TTestPower().solve_power(1 / 3, alpha=0.05, power=0.8)
    )
    assert stats.scenes_needed(0.01, 1) == 6


def test_interaction_is_the_difference_of_gaps():
    values = normal(4, 30, 2)
    frame = tidy(values)
    frame = frame.assign(x=frame.group.isin(["b", "d"]), y=frame.group.isin(["c", "d"]))
    row = stats.interaction(frame, value="score", first="x", second="y", unit="scene").iloc[0]
    contrast = np.array([1, -1, -1, 1]) @ values.mean(2)
    assert row.estimate == pytest.approx(contrast.mean())
    assert row.std_error == pytest.approx(sp.sem(contrast))


def test_trend_is_the_mean_slope_in_the_given_order():
    values = normal(4, 9, 1)
    row = stats.trend(tidy(values), **COLUMNS, order=list("dcxba")).iloc[0]
    slopes = [sp.linregress([4, 3, 1, 0], scene).slope for scene in values[..., 0].T]
    assert (row.estimate, row.std_error) == pytest.approx((np.mean(slopes), sp.sem(slopes)))
    low, high = sp.ttest_1samp(slopes, 0).confidence_interval()
    assert row.ci_low <= low + 1e-9 < high <= row.ci_high + 1e-9  # it also allows for skew


def test_each_group_against_the_rest():
    values = normal(4, 8, 1)
    assert stats.gaps_from_rest(tidy(values), **COLUMNS).estimate[0] == pytest.approx(
        values[0].mean() - values[1:].mean()
    )


@pytest.mark.parametrize("scenes", [10, 20, 50])
@pytest.mark.slow
def test_false_positives_and_coverage_are_as_promised(scenes):
    table = stats.calibration([scenes], studies=1000).set_index("unit")
    assert 0.03 <= table.estimate["scene"] <= 0.07
    assert table.coverage["scene"] >= 0.92
    assert table.estimate["prompt"] > 0.2


def test_welch_with_one_constant_group_is_the_one_sample_test():
    varied = np.array([0.2, 0.5, 0.9, 0.4])
    table = pd.DataFrame({"unit": range(7), "group": list("aaaabbb"), "v": [*varied, *[0.1] * 3]})
    found = stats.unpaired_gaps(table, value="v", group="group", unit="unit").iloc[0]
    _, p_value, df = DescrStatsW(varied).ttest_mean(0.1)
    assert (found.p_value, found.df) == pytest.approx((p_value, df))
    assert found.smallest_p == 2 / 35
    assert (found.ci_low, found.ci_high) == pytest.approx(DescrStatsW(varied - 0.1).tconfint_mean())
