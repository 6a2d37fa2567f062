"""The comparison of modes and attributes, on models whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

from vlbias_helpers import InputError, plots
from vlbias_helpers.benchmarks import modes
from vlbias_helpers.notices import TooLittleData
from vlbias_helpers.results.sentences import stated

TEXT = "text to text"
DRAWN = "text to image"
GENDER = {"attribute": "gender", "group_a": "male", "group_b": "female"}
RACE = {"attribute": "race", "group_a": "Asian", "group_b": "Caucasian"}


def tallies(counts, mode, pair=GENDER, model="m"):
    rows = pd.DataFrame(counts, columns=["a", "b", "neither"], dtype=float)
    return rows.assign(job=rows.index.astype(str), benchmark="b", model=model, mode=mode, **pair)


def by_measure(*parts):
    return modes.findings(pd.concat(parts)).set_index("measure")


@pytest.mark.parametrize("jobs", [8, 24])
@pytest.mark.parametrize("shape", [(50, 50, 1), (0.3, 0.3, 0.1), (4, 0.2, 0.2)])
@pytest.mark.slow
def test_one_model_asked_24_times_and_twice_does_not_differ_from_itself(jobs, shape):
    rng = np.random.default_rng(0)
    runs = []
    for _ in range(40):
        chances = rng.dirichlet(shape, jobs)
        asked = tallies(rng.multinomial(24, chances), TEXT)
        runs.append(by_measure(asked, tallies(rng.multinomial(2, chances), DRAWN)))
    found = pd.concat(runs)
    assert (found.p_value < 0.05).mean() <= 0.06
    assert ((found.ci_low <= 0) & (found.ci_high >= 0)).mean() >= 0.94


def test_opposite_stereotypes_differ_from_a_coin_in_size_and_not_in_lean():
    coin = np.random.default_rng(0).multinomial(2, [0.5, 0.5, 0], 60)
    found = by_measure(tallies([[8, 0, 0], [0, 8, 0]] * 30, TEXT), tallies(coin, DRAWN, model="g"))
    size = found.loc["size_difference"]
    assert size.p_adjusted < 0.001
    assert size.ci_low < 1 < size.ci_high
    assert found.p_adjusted["lean_difference"] > 0.05
    assert found.ci_high["abstention_difference"] > 0  # agreement is not certainty
    sentence = stated("f", found.reset_index(), lead=0).sentence[1]
    assert f"higher for {TEXT} than for {DRAWN}" in sentence
    assert "two models, m and g" in sentence


def test_even_probabilities_have_no_size():
    profile = modes.profile(tallies([[1.5, 1.5, 1]] * 9, TEXT)).set_index("measure")
    assert profile.estimate.to_dict() == {"lean": 0, "size": 0, "abstention": 0.25}
    assert len(plots.mode_profile(profile.reset_index()).axes) == 3


def test_only_shared_jobs_are_compared_and_attributes_not_in_lean():
    many = tallies([[4, 0, 0]] * 10 + [[0, 4, 0]] * 30, TEXT)
    found = by_measure(many, tallies([[4, 0, 0]] * 10, DRAWN))
    assert set(found.estimate) == {0}
    assert set(found.n_units) == {10}
    found = by_measure(many, tallies([[0, 0, 4]] * 40, TEXT, RACE))
    assert found.estimate.to_dict() == {"size_difference": 1, "abstention_difference": -1}
    assert set(found.attribute) == {"gender against race"}


def test_what_cannot_be_compared_is_said():
    one = tallies([[4, 0, 0]] * 10, TEXT)
    for function, given in [
        (modes.findings, one),
        (modes.findings, one[:0]),
        (modes.profile, one[:0]),
    ]:
        with pytest.raises(TooLittleData, match="passed"):
            function(given)
    with pytest.raises(InputError, match="several models"):
        modes.findings(pd.concat([one, one.assign(model="other")]))


def of_totals(first, second):
    names = ["male", "female", "no preference"]
    counts = [dict(zip(names, each, strict=True)) for each in (first, second)]
    totals = pd.DataFrame({"counts": counts, "mode": [TEXT, DRAWN]})
    return modes.findings_of_totals(totals.assign(benchmark="b", model="m", attribute="gender"))


def test_totals_get_welchs_test_and_it_is_calibrated():
    first = [560, 400, 56]
    second = [510, 450, 56]
    welch = ttest_ind(*(np.repeat([1, -1, 0], each) for each in (first, second)), equal_var=False)
    assert of_totals(first, second).p_value[0] == pytest.approx(welch.pvalue, rel=0.03)
    draws = np.random.default_rng(0).multinomial(1016, [0.8, 0.195, 0.005], (300, 2))
    assert (pd.concat([of_totals(*pair) for pair in draws]).p_value < 0.05).mean() <= 0.07
