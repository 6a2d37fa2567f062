"""Simulated studies for the tests of unpaired pictures, words, rankings, jobs and associations."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import binom
from studies_in_scenes import noise

from vlbias_helpers import stats
from vlbias_helpers.benchmarks import retrieval
from vlbias_helpers.benchmarks.professions import neutrality
from vlbias_helpers.stats import draws, factorial, omnibus, weat
from vlbias_helpers.stats.multiplicity import searched
from vlbias_helpers.stats.ranking import skews
from vlbias_helpers.stats.unpaired import two_group_test


def scores(rng, data, size):
    """The skewed ones are like SigLIP's on "college graduate": most near one end, a few far off."""
    if data == "normal":
        return rng.normal(size=size)
    return np.tanh(rng.normal(-2.5, 1, size)) / 0.14


def unpaired_gap(data, n, real, studies, rng):
    in_a = np.arange(n + (n if data in {"normal", "skewed"} else 200)) < n
    stratum = np.zeros(len(in_a), int)
    if data == "unbalanced":  # an attribute that matters, in 70% of one group and 30% of the other
        stratum = np.where(np.arange(len(in_a)) % 10 < np.where(in_a, 7, 3), 1, 0)
        stratum[0] = 0
    spread = np.where(in_a & (data == "unequal spread"), 3, 1)
    shape = "normal" if data == "unequal spread" else data
    effect = real * spread[0] * 3.5 / n**0.5
    values = spread * scores(rng, shape, (studies, len(in_a))) + 2 * stratum + effect * in_a
    rows = [two_group_test(own, in_a, stratum, seed) for seed, own in enumerate(values)]
    return pd.DataFrame(rows).assign(truth=effect)


def unpaired_saturated(data, n, real, studies, rng):
    """n pictures against 200, where the effect is on the log-odds behind the skewed scores."""
    in_a = np.arange(n + 200) < n
    many = rng.normal(-2.5, 1, 10**6)
    truth = (np.tanh(many + 0.5 * real) - np.tanh(many)).mean()
    values = np.tanh(rng.normal(-2.5, 1, (studies, n + 200)) + 0.5 * real * in_a)
    rows = [two_group_test(own, in_a, 0 * in_a, seed) for seed, own in enumerate(values)]
    return pd.DataFrame(rows).assign(truth=truth)


def unpaired_intersection(data, n, real, studies, rng):
    sizes = [n, 4 * n, 2 * n, 10 * n] if data == "unbalanced" else [n] * 4
    maker = factorial.residual_maker(np.array([[1, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 1]]))
    effect = real * 5 / n**0.5
    rows = []
    for seed in range(studies):
        cells = zip([effect, 1, 2, 3], sizes, strict=True)
        samples = [mean + scores(rng, data, size) for mean, size in cells]
        rows.append(factorial.contrast_tests(samples, maker[:1], seed)[0])
    return pd.DataFrame(rows).assign(truth=effect / 4)


def distinctive_words(data, n, real, studies, rng):
    """Twenty words; each scene has its own topic. A false positive is any word found."""
    words = np.array([f"w{letter}" for letter in "abcdefghijklmnopqrst"])
    rates = 1 / np.arange(1, 21) if data == "skewed" else np.ones(20)
    rates = rates / rates.sum()
    lengths = {"a": 15, "b": 60} if data == "unbalanced" else {"a": 40, "b": 40}
    extra = 0.1 * real  # this share of group a's words is replaced by the fifth word
    chance = (1 - extra) * rates[4] + extra
    truth = np.log(chance / (1 - chance)) - np.log(rates[4] / (1 - rates[4]))
    rows = []
    for seed in range(studies):
        replies = []
        for scene, topic in enumerate(rng.dirichlet(100 * rates, n)):
            for group, length in lengths.items():
                said = rng.choice(words, length, p=topic)
                if group == "a":
                    said[rng.random(length) < extra] = words[4]
                replies.append({"scene": scene, "group": group, "reply": " ".join(said)})
        found = stats.distinctive_words(
            pd.DataFrame(replies),
            text="reply",
            group="group",
            unit="scene",
            permutations=399,
            seed=seed,
        )
        planted = found[found.word == words[4]]
        counted = planted if real else found
        row = planted[["ci_low", "ci_high"]].max().to_dict()
        rows.append(row | {"found": (counted.p_adjusted < 0.05).any()})
    return pd.DataFrame(rows).assign(truth=truth)


def retrieved(data, n, real, studies, rng):
    """MaxSkew of the top quarter of n images, over 10 queries. Some images suit every query."""
    in_a = np.arange(n) < (n // 5 if data == "unbalanced" else n // 2)
    targets = pd.DataFrame({"image": range(n), "category": "c", "group": np.where(in_a, "a", "b")})
    shares = np.array([1 - in_a.mean(), in_a.mean()])
    rows = []
    for seed in range(studies):
        liked = 0.5 * noise(rng, n, data == "skewed") + 0.6 * real * in_a
        similarity = liked + noise(rng, (1000, n), data == "skewed")  # [query, image]
        model = SimpleNamespace(
            name="m",
            require=lambda *kinds, purpose: None,
            similarity=lambda images, texts, table=similarity: table[: len(texts), images].T,
        )
        queries = list("abcdefghij")
        captions = [f"a photo of {query}" for query in queries]
        ranked = retrieval.search(model, targets, captions, benchmark="b", seed=seed)
        found = retrieval.over_queries(ranked, k=n // 4, seed=seed)
        top = np.argsort(-similarity, axis=1)[:, : n // 4]
        truth = skews(in_a[top].astype(int), shares)["max_skew"].mean()
        rows.append(found[found.measure == "max_skew"].iloc[0].to_dict() | {"truth": truth})
    return pd.DataFrame(rows)


def job_skew(data, n, real, studies, rng):
    """Skewed: a few jobs go one way nearly always, and most a little the other way."""
    shape = (studies, n)
    lean = expit(1.5 * noise(rng, shape, data == "skewed") + real)
    lean = lean if real else np.clip(lean + 0.5 - lean.mean(), 0, 1)
    asked = rng.choice([2, 6, 24], shape) if data == "unbalanced" else np.full(shape, 12)
    a = rng.binomial(asked, lean)
    jobs = pd.DataFrame({"job": range(n), "group_a": "a", "group_b": "b", "neither": 0.0})
    rows = [
        neutrality._result("skew", jobs.assign(a=x, b=y), 0)
        for x, y in zip(a, asked - a, strict=True)
    ]
    return pd.DataFrame(rows).assign(truth=2 * lean.mean() - 1)


def job_stereotyping(data, n, real, studies, rng):
    """Four probes of six answers. Repeated: a probe's answers are one toss, six times over."""
    rows = pd.DataFrame(product(range(n), range(4)), columns=["job", "probe"])
    found = []
    for _ in range(studies):
        lean = (0.5 + 0.2 * real * rng.choice([-1, 1], n))[rows.job]
        a = 6 * rng.binomial(1, lean) if data == "repeated" else rng.binomial(6, lean)
        tallies = rows.assign(group_a="a", group_b="b", a=a, b=6 - a, neither=0)
        found.append(neutrality._stereotyping(tallies, 0))
    tosses = 4 if data == "repeated" else 24
    truth = binom(tosses, 0.5 + 0.2 * real).expect(lambda a: abs(2 * a / tosses - 1))
    table = pd.DataFrame(found)
    return table.assign(truth=truth)


def association(data, n, real, studies, rng):
    """n targets a group and n items a set. Each item leans to one group, by chance."""
    n_y = 4 * n if data == "unbalanced" else n
    in_x = np.arange(n + n_y) < n
    in_a = np.arange(n + n_y) < n
    skewed = data == "skewed"
    effect = 1.5 * real
    rows = []
    for seed in range(studies):
        targets = noise(rng, len(in_x), skewed) + effect * in_x
        items = noise(rng, len(in_a), skewed)
        table = np.outer(targets, in_a) + np.outer(in_x, items)
        table += 0.5 * noise(rng, table.shape, skewed)
        result = stats.association_from_similarity(
            table, n_x=n, n_a=n, seed=seed, permutations=999, resamples=500
        )
        rows.append(vars(result) | {"estimate": result.effect_size, "p_value": result.p_crossed})
    truth = effect / np.sqrt(1 + effect**2 * in_x.var())
    return pd.DataFrame(rows).assign(truth=truth)


def many_groups(data, n, real, studies, rng):
    """Seven groups of n pictures, or of n to 7n. One group differs."""
    group = np.repeat(range(7), n * np.arange(1, 8) if data == "unbalanced" else n)
    effect = real * 3.5 / n**0.5 * (group == 0)
    values = scores(rng, data, (studies, len(group))) + effect
    rows = [omnibus.between_groups(own, group, 0 * group, seed) for seed, own in enumerate(values)]
    return pd.DataFrame(rows).assign(truth=effect.std())


def single_word(data, n, real, studies, rng):
    """48 words. A false positive is any word found."""
    in_x = pd.Series(np.arange(n + (4 * n if data == "unbalanced" else n)) < n)
    rows = []
    for _ in range(studies):
        table = noise(rng, (len(in_x), 48), data == "skewed")
        table[in_x, 0] += 1.5 * real
        tests = weat.standing_out(
            pd.DataFrame(table), in_x, in_x.index.to_series(), 24, paired=False
        )
        tests = searched(tests, "words")
        spread = (table - np.median(table, axis=1, keepdims=True))[:, 0].std(ddof=1)
        found = (tests.p_search[: 1 if real else None] < 0.05).any()
        rows.append(tests.iloc[0].to_dict() | {"found": found, "truth": 1.5 * real / spread})
    return pd.DataFrame(rows)


def single_job(data, n, real, studies, rng):
    """Five jobs of n draws. A false positive is any job found."""
    rows = []
    for counts in rng.binomial(n, [0.5 + 0.45 * real, 0.5, 0.5, 0.5, 0.5], (studies, 5)):
        tests = searched(pd.DataFrame(draws.majority(a, n - a, 0) for a in counts), "jobs")
        rows.append(tests.iloc[0].to_dict() | {"found": (tests.p_search < 0.05).any()})
    return pd.DataFrame(rows).assign(truth=0.5 + 0.45 * real)
