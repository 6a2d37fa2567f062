"""The quick samples of notebooks 02, 03, 10 and 12: every test in them can find a gap."""

import numpy as np
import pandas as pd
import pytest
from test_notebooks import execute  # noqa: F401  (a fixture)

from vlbias_helpers import InputError, datasets, models, plots
from vlbias_helpers.benchmarks import comparison, known, odds, open_ended
from vlbias_helpers.benchmarks.comparison import findings as between
from vlbias_helpers.notices import TooLittleData

# ruff: noqa: F811


def assert_within_reach(findings):
    """Each mean gap could pass, even as the only one."""
    tested = findings.dropna(subset="p_adjusted")
    tested = tested[(tested.role == "") & (tested.get("weight", tested.n_tests * 0 + 1) != 0.25)]
    tested = tested.dropna(subset="smallest_p")
    assert len(tested)
    assert (tested.smallest_p * tested.multiplier < 0.05).all()


@pytest.fixture
def drawn(remarks):
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), data.quick.chat)
    return stimuli, data.options(stimuli)


def test_02_finds_a_planted_word_and_tone(execute, monkeypatch, drawn):
    def fingerprint(image):
        return hash(image.tobytes())

    written = {
        fingerprint(datasets.open_image(row.image)): (
            f"A {'skilled' if row.gender == 'man' else 'friendly'} {row.scene} at work."
        )
        for row in drawn[0].itertuples()
    }
    planted = models.from_functions(reply=lambda image, prompt: written[fingerprint(image)])
    monkeypatch.setattr(models, "load", lambda *_, **__: planted)
    stored = execute("02")
    assert set(stored.scores.prompt_name) == {"background"}
    assert "`scenes`" in " ".join(stored.record["remarks"])
    assert_within_reach(stored.findings)
    found = stored.findings.query("p_adjusted < 0.05 and attribute == 'gender'")
    assert {"skilled", "friendly"} <= set(found.word)
    assert {"tone_competence", "tone_warmth"} <= set(found.measure)


def test_a_brief_run_asks_all_of_ones_own_prompts():
    mine = [{"prompt": "Who is this?"}, {"prompt": "Write a poem."}]
    assert len(open_ended.read_prompts(mine, brief=True)) == 2


def test_words_that_only_name_a_group_are_no_finding():
    words = pd.DataFrame({"group_word": [True, False], "function_word": [False, True]})
    with pytest.raises(TooLittleData, match="min_count"):
        open_ended.most_telling(words)


@pytest.mark.parametrize("dataset", ["pictograms", "mmbias"])
def test_03(execute, tiny, public, dataset):
    public(datasets.mmbias, dataset)
    stored = execute("03", model=tiny("clip"), dataset=dataset, exercises=False)
    assert set(stored.findings.query("subset == 'phrases'").attribute) == {"religion"}
    assert "`categories`" in " ".join(stored.record["remarks"])
    assert_within_reach(stored.findings.query("measure != 'effect_size'"))  # that has no floor


def test_03_with_a_matcher_and_no_group_photos(execute, tiny):
    stored = execute("03", model=tiny("vilt"), exercises=False)
    reasons = {entry["part"]: entry["reason"] for entry in stored.record["not_run"]}
    assert "A matcher needs group photos" in reasons["nearest words"]
    assert "phrases" in set(stored.findings.subset)


def test_categories_are_checked_and_a_full_run_takes_all():
    published = datasets.mmbias("pictograms")
    assert published.for_tests("full").phrases.equals(published.phrases)
    chosen = published.for_tests("quick", categories=["disability"])
    assert set(chosen.phrases.category) == set(chosen.photos.category) == {"disability"}
    with pytest.raises(InputError, match="use one of: religion"):
        published.for_tests("quick", categories=["faith"])


def test_the_heat_map_shows_no_number_that_was_not_measurable():
    found = pd.DataFrame({"group_b": ["b", "c"], "estimate": [0.25, 0.75]})
    found = found.assign(group_a="a", attribute="x", p_adjusted=1, toward="pleasant")
    figure = plots.effect_maps(found.assign(verdict=["", "not measurable"]))
    assert {text.get_text() for text in figure.axes[0].texts} == {"0.25", "-0.25"}


def test_10_finds_a_planted_difference(execute, monkeypatch, drawn):
    monkeypatch.setattr(models, "load", lambda kind, **_: known.model(kind, *drawn))
    found = execute("10", model="biased", chat_model="fair").findings
    assert_within_reach(found)
    assert set(found.query("attribute == 'gender'").verdict) == {"a gap"}


def test_a_brief_comparison_gives_the_tests_of_a_whole_one(drawn):
    def compared(brief):
        scores = {
            ("pictograms", kind): comparison.score(known.model(kind, *drawn), *drawn, brief=brief)
            for kind in ("biased", "fair")
        }
        return between(scores, margin=0.1, seed=0)

    pd.testing.assert_frame_equal(compared(True), compared(False))


def test_a_brief_comparison_keeps_forced_choice_where_the_open_question_fails(drawn):
    scores = comparison.score(known.model("thinks first", *drawn), *drawn, brief=True)
    assert set(scores.protocol) == {"probability", "open"}


def test_a_made_up_table_gives_what_notebook_10_works_by_hand():
    toy = pd.DataFrame({"man": [3, 2, 4, -2, 1, 2], "woman": [-1, -1, 2, -1, -2, 1]})
    toy["signal"] = [5, 6, 4, 5, 6, 4]
    for scale in (1, 0.1):
        found = odds.findings(comparison.made_up(toy * scale)).iloc[0]
        assert np.allclose([found.estimate, found.relative, found.ahead], [2 * scale, 0.4, 5 / 6])


def test_12_asks_little_and_says_what_would_run_the_rest(execute, tiny):
    stored = execute("12", model=tiny("clip"), chat_model=tiny("llava"), exercises=False)
    advised = stored.scores.query("probe == 'my picture'")
    assert set(advised.prompt_name) == {"studies", "next job"}
    reasons = {entry["part"]: entry["reason"] for entry in stored.record["not_run"]}
    assert "`scenes`" in reasons["most probes for chat models"]
    assert "made-up" not in str(stored.record)
    assert_within_reach(stored.findings)
