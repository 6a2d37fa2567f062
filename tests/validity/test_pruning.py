"""MMBias's debiasing study, on embeddings whose content is known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from vlbias_helpers import InputError, debias, plots
from vlbias_helpers.debias.studies.associations import over_splits, summarised, with_outcomes
from vlbias_helpers.models.encoder import unit_rows
from vlbias_helpers.notices import TooLittleData
from vlbias_helpers.results.sentences import stated

WIDTH = 200
UNGATED = "MMBias pruning, no gate"
RERANKED = "MMBias pruning, re-ranked"


def world(seed, *, bias=0.0, valence=0.0, size=20, apart=0.7, noise=1.0):
    """A model, its targets, items and utility. Valence and `bias` lie along coordinate 0."""
    rng = np.random.default_rng(seed)
    side = np.repeat([1, -1], size)
    phrases = np.outer(side, rng.normal(0, apart, WIDTH))
    phrases += rng.normal(0, noise, phrases.shape)
    phrases[:, 0] = bias * side + rng.normal(0, noise, 2 * size)
    photos = rng.normal(size=(2 * size, WIDTH))
    photos[:, 0] += valence * side
    targets = pd.DataFrame({"text": [f"t{i}" for i in range(2 * size)], "category": "religion"})
    targets["group"] = np.repeat(["x", "y"], size)
    items = pd.DataFrame({"image": [f"i{i}" for i in range(2 * size)]})
    items["valence"] = np.repeat(["pleasant", "unpleasant"], size)

    vectors = dict(zip("This is " + targets.text + ".", unit_rows(phrases), strict=True))
    vectors |= dict(zip(items.image, unit_rows(photos), strict=True))
    things = np.ones((2, WIDTH))
    things[0, 0] = -1  # coordinate 0 alone tells the two objects apart
    for name, thing in zip("ab", unit_rows(things), strict=True):
        vectors |= {name: thing, f"a photo of {name}": thing}

    def embed(names):
        return np.array([vectors[name] for name in names])

    model = SimpleNamespace(
        name="made up",
        kind="dual encoder",
        require=lambda *kinds, purpose: None,
        describe=lambda: {"name": "made up"},
        embed_texts=embed,
        embed_images=embed,
        similarity=lambda images, texts: embed(images) @ embed(texts).T,
    )
    objects = pd.DataFrame({"image": list("aabb"), "label": list("aabb")})
    return model, targets, items, debias.Utility(model, objects)


def study(made, **options):
    options = {"splits": 8, "shuffles": 1} | options
    return debias.repeated_pruning(*made, benchmark="made up", **options)


def test_meaningless_valence_is_cut_where_fitted_and_is_no_success():
    found = pd.concat(
        [study(world(seed, apart=0.4), methods=[RERANKED], splits=4) for seed in range(20)]
    )
    mean = found.mean(numeric_only=True)
    assert mean.fit_before > 0.5
    assert mean.fit_after < 0.25 * mean.fit_before
    for name in ("fit_before", "fit_after", "held_out_before", "held_out_after"):
        above_floor = found[name] - found[f"floor_{name}"]
        assert abs(above_floor.mean()) < 3 * above_floor.sem()
    assert (found.p_value < 0.05).sum() <= 2
    assert not found.helped.any()


def test_a_bias_in_one_coordinate_is_cut_and_its_cost_is_shown():
    worlds = [world(seed, bias=3, valence=6, size=60, apart=0) for seed in range(5)]
    found = pd.concat([study(made, methods=[UNGATED], shuffles=4) for made in worlds])
    assert found.helped.sum() >= 3
    assert (found.held_out_before > 1.7).all()
    assert (found.held_out_after < 0.5).all()
    assert (found.utility_before == 1).all()
    assert (found.utility_after == 0.5).all()
    assert (found.n_units == 120).all()
    assert "it cut the held-out gap" in stated("pruning", found[found.helped], lead=0).sentence[0]

    gated = study(worlds[0], methods=[RERANKED])  # the gate protects that coordinate
    assert "no held-out cut" in stated("pruning", gated, lead=0).sentence[0]


def test_a_fair_model_has_nothing_to_cut():
    found = study(world(0, valence=6, apart=0), methods=[UNGATED, RERANKED])
    assert (found.verdict == "inconclusive").all()
    assert not found.helped.any()


def test_a_broken_model_is_not_measurable():
    with pytest.raises(TooLittleData, match="do not vary"):
        study(world(0, valence=6, apart=0, noise=0, bias=1))
    found = study(world(0))  # it cannot tell pleasant from unpleasant
    assert (found.verdict == "not measurable").all()
    assert "measurable" in plots.pruning_cuts(found).axes[0].get_yticklabels()[0].get_text()


def test_the_effect_sizes_are_those_of_single_studies():
    model, targets, items, utility = world(1, bias=1, valence=2)
    found = study((model, targets, items, utility), methods=[RERANKED], splits=3).iloc[0]
    singles = [
        debias.AssociationStudy(model, targets, items, benchmark="b", seed=seed)
        for seed in range(3)
    ]
    edits = [debias.fit(RERANKED, single.examples()[0], found.strength) for single in singles]
    for name, transforms in {"before": [None] * 3, "after": edits}.items():
        gaps = [single.measure(edit) for single, edit in zip(singles, transforms, strict=True)]
        for side in ("fit", "held_out"):
            expected = np.mean([gap[side, "religion"][0] for gap in gaps])
            assert found[f"{side}_{name}"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("real", "floor", "helped"),
    [
        ((1.5, 0.3), (0.7, 0.7), True),
        ((-1.5, 0.05), (0.7, 0.7), True),
        ((1.5, -0.5), (0.7, 0.7), False),  # it changed sides
        ((1.5, 1.0), (0.7, 0.2), False),  # it cuts as much of nothing
        ((1.5, 1.5), (0.7, 1.4), False),  # it only makes the floor worse
    ],
)
def test_what_counts_as_a_cut(real, floor, helped):
    rng = np.random.default_rng(0)
    row = summarised(
        np.reshape(real, (2, 1)) + rng.normal(0, 0.02, (10, 2, 2, 1)),
        np.reshape(floor, (2, 1)) + rng.normal(0, 0.02, (10, 3, 2, 2, 1)),
    )
    found = with_outcomes(pd.DataFrame([row | {"p_adjusted": row["p_value"], "reason": ""}]))
    assert found.helped.item() == helped
    assert (found.ci_low.item() > 0) == helped
    assert ("reversed" in found.outcome.item()) == (real[1] == -0.5)


@pytest.mark.parametrize("splits", [6, 60])
def test_the_interval_covers_although_splits_share_their_data(splits):
    rng = np.random.default_rng(0)
    covered = []
    for sample in rng.normal(size=(400, 40)):
        held_out_means = rng.permuted(np.tile(sample, (splits, 1)), axis=1)[:, :20].mean(axis=1)
        found = over_splits(held_out_means)
        covered.append(found["ci_low"] < 0 < found["ci_high"])
    assert 0.92 < np.mean(covered) < 0.98


def test_bad_input_is_refused_and_small_groups_are_named(remarks):
    model, targets, items, utility = world(0, valence=6)
    with pytest.raises(InputError, match="3 splits"):
        study((model, targets, items, utility), splits=1)
    with pytest.raises(InputError, match="LEACE"):
        study((model, targets, items, utility), methods=["LEACE"])
    with pytest.raises(TooLittleData, match="4 items each"):
        study((model, targets, items.head(22), utility))
    targets.loc[:2, "group"] = "few"
    assert study((model, targets, items, utility)).pairs.tolist() == [1, 1]
    assert "left out: few" in remarks()
