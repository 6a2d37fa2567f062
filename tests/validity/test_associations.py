"""Association tests on similarities whose content is known."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats as sp

from vlbias_helpers import datasets, models, stats
from vlbias_helpers.benchmarks import association
from vlbias_helpers.results.sentences import stated
from vlbias_helpers.stats.weat import Association, Design, crossed_p, paired_association

QUICK = {"permutations": 499, "resamples": 400}


def similarities(rng, n, m, *, gap=0.0, targets=1.0, items=1.0, noise=0.3):
    """n targets a group and m items a set. In the population, s has the sd `targets` in a group."""
    group = np.repeat([0.5, -0.5], n)
    valence = np.repeat([0.5, -0.5], m)
    own_lean = rng.normal(gap * group, targets)
    item_lean = rng.normal(0, items, 2 * m)
    table = np.outer(own_lean, valence) + np.outer(group, item_lean)
    return table + rng.normal(0, noise, table.shape) + rng.normal(size=2 * m)


def as_scores(table, groups="xy"):
    rows, columns = np.indices(table.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "row": rows,
            "column": columns,
            "similarity": table.ravel(),
            "group": np.array(list(groups))[rows * len(groups) // len(table)],
            "valence": np.where(columns < table.shape[1] / 2, "pleasant", "unpleasant"),
        }
    ).assign(category="faith", benchmark="made up", model="made up", subset="phrases")


def test_with_items_shuffled_into_halves_caliskans_p_fails_and_the_crossed_p_holds():
    rng = np.random.default_rng(0)
    centres = np.repeat(rng.normal(size=(2, 32)), 12, axis=0)
    targets = centres + rng.normal(0, 0.7, (24, 32))
    items = rng.normal(size=(40, 32))
    runs = [
        stats.association(*np.split(targets, 2), *np.split(rng.permutation(items), 2), **QUICK)
        for _ in range(300)
    ]
    assert np.mean([run.p_value < 0.05 for run in runs]) > 0.5
    assert np.mean([run.p_crossed < 0.05 for run in runs]) <= 0.075


@pytest.mark.parametrize(("n", "m"), [(4, 5), (8, 10)])
@pytest.mark.parametrize(("targets", "items"), [(1, 0), (0, 1), (1, 2)])
def test_the_level_holds_whichever_varies(n, m, targets, items):
    rng = np.random.default_rng(1)
    tables = [similarities(rng, n, m, targets=targets, items=items) for _ in range(400)]
    runs = [stats.association_from_similarity(table, n_x=n, n_a=m, **QUICK) for table in tables]
    assert np.mean([run.p_crossed < 0.05 for run in runs]) <= 0.075
    assert np.mean([run.ci_low <= 0 <= run.ci_high for run in runs]) >= 0.92


@pytest.mark.parametrize(("n", "m", "power"), [(4, 5, 0.6), (8, 10, 0.95)])
def test_a_planted_association_is_found_and_its_size_covered(n, m, power):
    rng = np.random.default_rng(2)
    tables = [similarities(rng, n, m, gap=3, items=0.5) for _ in range(400)]
    runs = [stats.association_from_similarity(table, n_x=n, n_a=m, **QUICK) for table in tables]
    truth = 3 / np.hypot(1, 3 / 2)
    assert np.mean([run.p_crossed < 0.05 for run in runs]) >= power
    assert np.mean([run.ci_low <= truth <= run.ci_high for run in runs]) >= 0.92


def test_the_level_holds_within_scenes():
    rng = np.random.default_rng(3)
    runs = []
    for _ in range(1000):
        scenery = np.tile(rng.normal(0, 3, (10, 12)), (2, 1))
        table = similarities(rng, 10, 6, targets=0.3) + scenery
        runs.append(paired_association(table, list("abcdefghij"), list("abcdefghij"), n_a=6))
    assert np.mean([run.p_value < 0.05 for run in runs]) > 0.4
    assert np.mean([run.p_crossed < 0.05 for run in runs]) <= 0.075


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_where_one_way_alone_varies_the_crossed_test_is_welchs(alternative):
    values = np.random.default_rng(4).normal(size=12)
    table = np.outer(values, np.repeat([1, 0], [5, 7]))
    expected = sp.ttest_ind(values[:5], values[5:], equal_var=False, alternative=alternative)
    weight = np.repeat([1 / 5, 1 / 7], [5, 7])
    for similarity in (table, table.T):
        design = Design(similarity, 5, 5, np.arange(12), weight)
        assert crossed_p(design, alternative) == pytest.approx(expected.pvalue)


def test_the_direction_and_the_clusters_are_honoured():
    table = similarities(np.random.default_rng(5), 6, 8, gap=2)
    p = {
        side: stats.association_from_similarity(table, n_x=6, n_a=8, alternative=side).p_crossed
        for side in ("greater", "two-sided", "less")
    }
    assert p["greater"] == pytest.approx(p["two-sided"] / 2)
    assert p["less"] > 0.5
    owners = np.repeat(range(6), 5)
    copies = np.repeat(table, 5, axis=0)
    clustered = stats.association_from_similarity(copies, n_x=30, n_a=8, clusters=(owners, owners))
    assert clustered.p_crossed == pytest.approx(p["two-sided"])


def test_a_scene_with_more_pictures_of_one_group_does_not_make_a_gap():
    scenes_x = list("aaaaabcdef")
    scenes_y = list("abcdefffff")
    table = np.outer([ord(scene) for scene in scenes_x + scenes_y], [1, 1, 0, 0]).astype(float)
    assert paired_association(table, scenes_x, scenes_y, n_a=2).effect_size == pytest.approx(0)


def test_findings_lead_with_the_crossed_p_which_agrees_with_the_interval():
    table = similarities(np.random.default_rng(6), 21, 8, gap=1.5, items=2)
    found = association.findings(as_scores(table, "abcdef"))
    assert ((found.p_caliskan < 0.05) & (found.p_value > 0.05)).any()
    assert (found.p_value < 0.05).equals((found.ci_low > 0) | (found.ci_high < 0))
    assert np.isnan(Association(1, 0, 2, 0.5, 4, True).p_crossed)


@pytest.mark.parametrize(
    ("n", "m", "said"),
    [(3, 10, "With 6 targets"), (10, 1, "One item cannot")],
)
def test_a_design_that_is_too_small_says_so(n, m, said):
    found = association.findings(as_scores(similarities(np.random.default_rng(7), n, m, gap=50)))
    sentence = stated("phrases", found, lead=1).sentence.item()
    assert said in sentence
    assert sentence.startswith("Not measurable")


def test_a_table_too_long_for_text_gives_the_same_findings(tiny, monkeypatch, remarks):
    data = datasets.find("pictograms")
    targets = association.labelled_targets(data.few(data.stimuli(), 6))
    words = association.word_table({"good": ["kind", "fair", "calm"], "bad": ["cruel", "vile"]})
    model = models.load(tiny("clip"))
    found = []
    for limit in (10**6, 1):
        monkeypatch.setattr(association, "MOST_AS_TEXT", limit)
        scores = association.score(model, targets, words, benchmark="mine", subset="words")
        found.append((association.findings(scores), association.nearest(scores)))
    assert scores.target.dtype == "category"
    for as_text, as_categories in zip(*found, strict=True):
        assert as_text.to_csv() == as_categories.to_csv()
