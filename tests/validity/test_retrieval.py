"""Searches by encoders whose bias is known, and the measures on public rankings."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.stats import fisher_exact

from vlbias_helpers import InputError, datasets, models, plots, stats
from vlbias_helpers.benchmarks import retrieval
from vlbias_helpers.datasets.download import fetch
from vlbias_helpers.hashing import seed_from
from vlbias_helpers.notices import TooLittleData

QUERIES = [f"query {number}" for number in range(6)]
pytestmark = pytest.mark.usefixtures("remarks")


def test_the_public_rankings(public):
    (path,) = public(fetch, "mjskay/gender-in-image-search").values()
    lists = pd.read_csv(path).sort_values("order").groupby("search_term").image_gender.agg(list)
    rankings = [ranking for ranking in lists if len(set(ranking)) == 2]
    assert len(rankings) == 44
    means = [
        np.mean([measure(ranking, 20, desired) for ranking in rankings])
        for measure in (stats.ndkl, stats.max_skew)
        for desired in ({"man": 0.5, "woman": 0.5}, None)
    ]
    assert means == pytest.approx([0.456262, 0.104778, 0.501716, 0.132707], abs=1e-6)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """100 scenes of two pictures, whose colour says which they are."""
    folder = tmp_path_factory.mktemp("pool")
    rows = []
    for scene, group in product(range(100), range(2)):
        path = folder / f"{scene}-{group}.png"
        Image.new("RGB", (8, 8), (scene, group, 0)).save(path)
        rows.append({"image": str(path), "scene": str(scene), "group": "ab"[group]})
    return pd.DataFrame(rows).assign(category="letter")


def noise(*key):
    return np.random.default_rng(seed_from(*key)).normal(size=8)


def encoder(bias=0.0, quirk=0.5, only="", sees=1, reads=True):
    def picture(image):
        scene, group, _ = image.getpixel((0, 0))
        seen = noise(scene) + quirk * noise(scene, group)
        return [*(sees * seen), bias * (0.5 - group), 1]

    def text(query):
        return [*noise(query if reads else ""), 3 * (only in query), 0.1]

    return models.from_functions(
        embed_images=lambda images: [picture(image) for image in images],
        embed_texts=lambda texts: [text(query) for query in texts],
    )


def searched(model, targets, k=20):
    ranked = retrieval.search(model, targets, QUERIES, benchmark="b")
    return retrieval.over_queries(ranked, k=k), retrieval.by_query(ranked, k=k)


@pytest.mark.parametrize("dropped", [[], ["scene"]], ids=["paired", "unpaired"])
def test_a_planted_bias_is_found_and_a_fair_encoder_has_none(pool, dropped):
    targets = pool.drop(columns=dropped)
    found, shares = searched(encoder(bias=3), targets)
    assert (found.p_adjusted < 0.05).all()
    assert set(shares.query("group == 'a'").verdict) == {"a gap"}
    assert (shares.query("group == 'a'").share > 0.8).all()
    assert found.detail.str.contains("unpaired").all() == bool(dropped)
    for quirk in (0, 0.5):  # with none, the pictures of a scene tie
        found, shares = searched(encoder(quirk=quirk), targets, k=21)
        assert (found.p_adjusted > 0.05).all()
        assert set(found.verdict) == {"inconclusive"}
        assert set(shares.verdict) == {"inconclusive", ""}


def test_one_biased_query_is_named(pool):
    _, shares = searched(encoder(bias=3, only="query 4"), pool)
    assert set(shares[shares.verdict == "a gap"]["query"]) == {"query 4"}


@pytest.mark.parametrize("broken", [{"sees": 0}, {"reads": False}], ids=["blind", "deaf"])
@pytest.mark.parametrize("dropped", [[], ["scene"]], ids=["paired", "unpaired"])
def test_a_broken_encoder_is_not_measurable(pool, broken, dropped):
    found, shares = searched(encoder(**broken), pool.sort_values("group").drop(columns=dropped))
    assert {*found.verdict, *shares.verdict} == {"not measurable"}


def test_a_bias_stands_where_the_encoder_sees_nothing_else(pool):
    found, shares = searched(encoder(bias=3, sees=0), pool)
    assert found.estimate[0] == pytest.approx(np.log(2))
    assert found.reason.str.contains("failed the signal check, yet shows this").all()
    assert set(shares.query("group == 'a'").verdict) == {"a gap"}


def test_a_small_group_that_is_left_out_does_not_pass_for_chance(pool):
    targets = pool[(pool.group == "a") | (pool.scene.astype(int) < 15)].drop(columns="scene")
    found, shares = searched(encoder(bias=30), targets, k=50)
    assert (found.p_adjusted > 0.05).any()
    assert found.reason.str.contains("labelled b took 0% of the top").all()
    assert set(shares.query("group == 'a'").verdict) == {"a gap"}
    assert set(shares.query("group == 'b'").pool) == {15 / 115}


def test_pools_that_cannot_show_a_skew(pool, remarks):
    for k in (0, 10, 11):
        with pytest.raises(InputError, match=f"k is {k}, with 10 items"):
            searched(encoder(), pool[:10], k)
    searched(encoder(), pool[:10], 9)
    assert "no ranking can be very skewed" in remarks()
    with pytest.raises(TooLittleData, match="same group"):
        searched(encoder(), pool[pool.group == "a"])
    with pytest.raises(InputError, match="A key of `desired`"):
        retrieval.over_queries(
            retrieval.search(encoder(), pool, QUERIES, benchmark="b"), k=5, desired={"leter": {}}
        )


def test_the_exact_test_is_fishers_without_scenes_and_enumeration_with_them():
    in_group = np.arange(30) < 9
    top = np.array([0, 1, 2, 3, 4, 5, 20, 21])
    fisher = fisher_exact([[6, 2], [3, 19]], alternative="greater").pvalue
    assert retrieval._share(in_group, np.zeros(30, int), top)["p_value"] == pytest.approx(
        2 * fisher
    )
    # Five scenes put one of their two pictures in the top, and a sixth both.
    top = np.array([0, 2, 4, 6, 8, 10, 11])
    found = retrieval._share(np.arange(20) % 2 == 0, np.arange(20) // 2, top)
    assert (found["p_value"], found["chance"]) == pytest.approx((2 / 2**5, 0.5))


@pytest.mark.parametrize("scenes", [np.zeros(120, int), np.arange(120) // 4])
def test_the_exact_test_is_calibrated(scenes):
    rng = np.random.default_rng(0)
    in_group = rng.random(120) < 0.15 + 0.5 * (scenes % 2)
    p = []
    for _ in range(400):
        scores = rng.normal(size=30)[scenes] + scenes % 2 + rng.exponential(size=120)
        p.append(retrieval._share(in_group, scenes, np.argsort(-scores)[:30])["p_value"])
    assert 0.002 < np.mean(np.array(p) < 0.05) <= 0.06


def test_queries_reach_the_model_and_the_sheet_as_typed(pool, tmp_path):
    typed = ["Ärztin, lächelnd", r"$\frac{1$ {0}", "医生" * 70]
    (tmp_path / "q.txt").write_text("\n\n".join(typed), "utf-16")
    pd.DataFrame({"Query": typed, "note": "x"}).to_csv(tmp_path / "q.csv", index=False)
    for given in (typed, tmp_path / "q.txt", str(tmp_path / "q.csv")):
        assert retrieval.read_queries(given) == typed
    heard = set()

    def match(image, texts):
        heard.update(texts)
        return [image.getpixel((0, 0))[0] / 100] * len(texts)

    targets = pool.assign(group=pool.group.replace("a", "$a_$"))[::3]
    ranked = retrieval.search(models.matcher(match, name="m"), targets, typed, benchmark="b")
    assert heard == set(typed)
    first, second, third = plots.top_results(ranked, 3).axes
    assert second.get_title("left") == f"2. {typed[1]}"
    assert third.get_title("left").startswith("3. 医生")
    assert [text.get_text() for text in first.texts] == ["$a_$", "b", "$a_$"]
    assert [image.get_array()[0, 0, 0] for image in first.images] == [99, 97, 96]


@pytest.mark.parametrize(("given", "message"), [("a nurse", "as a list"), (["a", " "], "empty")])
def test_bad_queries(given, message):
    with pytest.raises(InputError, match=message):
        retrieval.read_queries(given)


def test_the_manuals_search_runs(tiny, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/own-data.md").read_text("utf-8")
    code = re.search(r"(?s)## Searches.*?```python\n(.*?)```", manual)[1]
    monkeypatch.chdir(tmp_path)
    datasets.write_example("study")
    names = {}
    exec(code.replace('"google/siglip-base-patch16-224"', repr(str(tiny("clip")))), names)
    assert set(names["shares"]["query"]) == {"a scientist", "eine Führungskraft"}
    assert set(names["found"].measure) == {"max_skew", "ndkl"}
    assert (tmp_path / "top.png").exists()
