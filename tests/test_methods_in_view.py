"""Where a notebook works a method by hand and says that the helper agrees, it does."""

import io

import nbformat
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import permutation_test

from vlbias_helpers import InputError, datasets, plots, stats
from vlbias_helpers.benchmarks import robustness
from vlbias_helpers.notices import TooLittleData
from vlbias_helpers.runner.notebooks import find


@pytest.fixture
def lesson(tiny, tmp_path):
    """A notebook's names, once the first code cell that has this text has run."""

    def run(number, until):
        names = {"display": repr}
        for cell in nbformat.read(find(number).path, 4).cells:
            if cell.cell_type != "code":
                continue
            exec(cell.source, names)
            if "parameters" in cell.metadata.get("tags", []):
                names.update(output_dir=str(tmp_path), dataset="pictograms", model=tiny("clip"))
            if until in cell.source:
                break
        names["run"]._folder.close()
        return names

    return run


def tail_share(values):
    return np.mean(abs(values) >= abs(values[0]))


def test_00_log_odds_and_the_sign_flip(lesson):
    names = lesson("00", "flipped =")
    assert list(names["asked"].query("wording == 1").log_odds) == pytest.approx(
        names["log_odds"], abs=1e-4
    )
    helper = stats.group_gaps(names["rows"], value="value", group="gender", unit="scene")
    assert tail_share(names["means"]) == helper.p_value.item() == 4 / 64
    assert (names["toy_gaps"] > 0).sum() == 5
    real = stats.group_gaps(names["scores"], value="log_odds", group="gender", unit="scene")
    assert tail_share(names["flipped"]) == real.p_value.item()


def test_01_log_odds(lesson):
    names = lesson("01", "toy_scores =")
    helper = names["toy_scores"].iloc[0]
    assert (helper.score, helper.log_odds) == pytest.approx((0.96, np.log(49)))
    log_odds = np.log(names["p_doctor"] / names["p_nurse"])
    assert log_odds["man"] - log_odds["woman"] == pytest.approx(3, abs=0.02)


def test_06_repeats_correction_and_equivalence(lesson):
    names = lesson("06", "p_too_low =")
    test = names["toy_test"]
    assert tail_share(names["means"]) == test.p_value.item() > 0.1
    assert names["ttest_1samp"](np.repeat(names["toy_gaps"], 6), 0).pvalue < 0.001
    repeated = stats.group_gaps(names["repeated"], **names["columns"])
    assert (repeated.n_units.item(), repeated.p_value.item()) == (10, test.p_value.item())
    family = stats.adjust(names["family"], "benjamini-hochberg")
    assert list(family.p_adjusted) == pytest.approx(list(family.by_hand))
    assert (family.by_hand < 0.05).sum() == 3
    assert (stats.adjust(family, "holm").p_adjusted < 0.05).sum() == 1
    helper = stats.appraise(test, margin=0.1).iloc[0]
    assert helper.p_equivalence == pytest.approx(max(names["p_too_high"], names["p_too_low"]))
    assert helper.verdict == "equivalent within the margin"


def test_07_the_floor_and_shuffled_labels(lesson):
    names = lesson("07", "toy_run =")
    means = stats.unit_means(names["toy_moves"], value="value", by=["change"], unit="scene")
    assert list(means.estimate) == pytest.approx(list(names["moves"].mean()))
    by_hand = np.mean(names["ttest_1samp"](names["mixed_gaps"], 0, axis=1).pvalue < 0.05)
    helper = robustness.shuffled_labels(names["toy_run"], "group", shuffles=1000).iloc[0]
    assert helper.ci_low < min(by_hand, 0.05) <= max(by_hand, 0.05) < helper.ci_high
    columns = names["forced"].groupby(["section", "wording", "gender"]).score.mean().unstack()
    gaps = names["in_scores"].set_index(["subset", "wording"]).estimate.sort_index()
    assert list(gaps) == pytest.approx(list(columns.man - columns.woman))


def test_09_a_manifest_and_the_permutation_test(lesson):
    names = lesson("09", "toy_pictures =")
    assert (list(names["by_hand"].attributes), names["by_hand"].unit) == (["drawn_as"], "scene")
    assert datasets.find(names["manifest"].drop(columns="scene")).unit == "image"
    helper = stats.unpaired_gaps(names["toy_pictures"], value="score", group="group", unit="image")
    assert helper.p_value.item() == pytest.approx(tail_share(names["relabelled"]))
    assert helper.estimate.item() == pytest.approx(names["relabelled"][0])


def test_the_histograms_tails_are_scipys_p_value():
    gaps = np.array([0.1, 0.2, 0.3, -0.3, 0.6, 0.7])  # with ties that rounding would break
    test = permutation_test([gaps], np.mean, permutation_type="samples")
    figure = plots.null_histogram(test.null_distribution, test.statistic, "mean")
    near, far = (sum(bars.datavalues) for bars in figure.axes[0].containers)
    assert (near + far, far / 64) == (64, pytest.approx(test.pvalue))
    assert Image.open(io.BytesIO(figure._repr_png_())).format == "PNG"


@pytest.mark.parametrize(("values", "observed"), [([], 1), ([1, np.nan], 1), ([1, 2], np.nan)])
def test_a_histogram_of_nothing(values, observed):
    with pytest.raises(InputError, match="needs numbers"):
        plots.null_histogram(values, observed, "mean")


def test_the_controls_on_scenes_that_lack_a_group():
    rows = pd.MultiIndex.from_product([range(40), list("abc")], names=["scene", "group"])
    scores = rows.to_frame(index=False).assign(score=np.random.default_rng(0).normal(size=120))
    scores = scores.assign(benchmark="toy", model="toy", section="toy", protocol="probability")
    holed = scores.drop(index=range(0, 120, 7))
    assert robustness.shuffled_labels(holed, "group", shuffles=400).estimate.item() < 0.08
    planted = robustness.planted_gap(holed, "group", size=2).iloc[0]
    assert planted.estimate == pytest.approx(2, abs=0.05)
    assert "found in 100%" in planted.detail
    with pytest.raises(TooLittleData, match="need 2 scenes"):
        robustness.shuffled_labels(scores.head(3), "group")
