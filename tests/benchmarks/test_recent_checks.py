"""Checks that are remembered are those of the table as it is now."""

from samples import sample_scenes

from vlbias_helpers import datasets
from vlbias_helpers.benchmarks import asking, checks, known


def test_editing_the_scores_or_their_checks_in_place_is_safe(remarks):
    stimuli = sample_scenes(datasets.pictograms(), 8, sections=["occupations"], ends=True)
    options = datasets.option_pairs(stimuli)
    scores = asking.score(known.model("fair", stimuli, options), stimuli, options)
    first = checks.of_choices(scores)
    assert set(first.outcome) == {"passed"}
    first.loc[:, "outcome"] = "edited"
    assert set(checks.of_choices(scores).outcome) == {"passed"}
    scores.loc[:, "signal"] = 0.0
    assert "failed" in set(checks.of_choices(scores).outcome)
