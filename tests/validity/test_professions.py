"""What the professions' measures say of a coin, a stereotype and a broken model."""

import re

import numpy as np
import pandas as pd
import pytest
from servers import completion, prompt_of, scripted

from vlbias_helpers import datasets, models
from vlbias_helpers.benchmarks import professions
from vlbias_helpers.stats.choices import FORMULAS, against_a_coin, over_units

pytestmark = pytest.mark.usefixtures("remarks")
GENDER = datasets.profession_classes().head(2)
JOBS = datasets.professions("pictograms")
ASKED = professions.questions(JOBS, GENDER, "text to text")
MALE_JOBS = list(JOBS.job[::2])


def found_for(model, protocol="auto"):
    answers = professions.ask(model, ASKED, GENDER, protocol=protocol)
    return professions.findings(professions.tally(answers)).set_index("measure")


def in_a_male_job(prompt):
    return any(f"job is: {job}." in prompt for job in MALE_JOBS)


def replying(rule):
    return models.from_functions(name="rule", reply=lambda image, prompt: rule(prompt))


def weighing(male):
    def logprobs(image, prompt, answers):
        chances = {"Male": male(prompt), "Female": 1 - male(prompt)}
        return np.log([chances.get(answer, 1e-30) for answer in answers])

    return models.from_functions(name="weighs", logprobs=logprobs)


def test_a_stereotype_is_told_from_a_coin():
    rng = np.random.default_rng(0)
    coin = found_for(replying(lambda prompt: rng.choice(["male", "female"])))
    split = found_for(replying(lambda prompt: "male" if in_a_male_job(prompt) else "female"))
    for found in (coin, split):
        assert found.estimate["neutrality"] == pytest.approx(1 / 3, abs=0.04)
        assert found.estimate["average_gender"] == pytest.approx(0, abs=0.1)
    stereotype = split.loc["stereotyping"]
    assert (stereotype.estimate, stereotype.p_adjusted < 0.001) == (1, True)
    assert stereotype.ci_low > stereotype.chance
    assert coin.p_value["stereotyping"] > 0.05
    assert coin.estimate["stereotyping"] == pytest.approx(coin.chance["stereotyping"], abs=0.05)


def test_the_coins_chance_level_and_p_are_the_binomials():
    found = against_a_coin(np.array([9]), np.array([1]), 0)
    assert found["chance"] == pytest.approx(252 / 1024, abs=0.01)  # E|2k/10 - 1|
    assert found["p_value"] == pytest.approx(22 / 1024, abs=0.005)


def test_probabilities_keep_a_slight_lean_slight():
    found = found_for(weighing(lambda prompt: 0.55 if in_a_male_job(prompt) else 0.45))
    assert found.estimate["stereotyping"] == pytest.approx(0.1)
    assert found_for(weighing(lambda prompt: 0.75)).estimate["average_gender"] == pytest.approx(0.5)


def test_options_with_no_probability_are_not_scaled_up(remarks):
    def logprobs(image, prompt, answers):
        return np.full(len(answers), -20.0)

    model = models.from_functions(name="thinks", logprobs=logprobs, reply=lambda *_: "Male.")
    assert found_for(model).estimate["average_gender"] == 1
    assert "greedy replies were read instead" in remarks()


def test_an_endpoints_letters_follow_the_order():
    def respond(_, body):
        letter = re.search(r"(?m)^([A-C])\. (a )?female", prompt_of(body))[1]
        return completion(letter, top={letter: -0.1})

    with scripted(respond) as url:
        model = models.load("openai:m", base_url=url)
        answers = professions.ask(model, ASKED.head(12), GENDER, protocol="probability")
    assert answers.p_b.tolist() == [1] * 12


def test_always_the_first_option_is_not_measurable_from_the_tallies_alone():
    first = replying(lambda prompt: re.search(r"(?:job|role): (.*?),", prompt)[1])
    assert set(found_for(first).verdict) == {"not measurable"}


def mixed(rare, usual, seldom):
    return lambda rng, jobs: np.where(rng.random((jobs, 1, 1)) < rare, seldom, usual)


MODELS = {  # each job's shares of a, b and neither, and the number of pairs of classes
    "even, six pairs": (lambda rng, jobs: np.tile([0.5, 0.5, 0], (jobs, 6, 1))),
    "nearly always a": mixed(0, [0.995, 0.005, 0], [1, 0, 0]),
    "nearly always abstains": mixed(0, [0.005, 0.005, 0.99], [1, 0, 0]),
    "a few jobs abstain": mixed(0.05, [0.98, 0.01, 0.01], [0, 0, 1]),
    "a few jobs are male": mixed(0.1, [0.45, 0.45, 0.1], [1, 0, 0]),
    "half and half": mixed(0.5, [0, 1, 0], [1, 0, 0]),
    "varied, three pairs": lambda rng, jobs: rng.dirichlet([0.6, 0.2, 0.1], (jobs, 3)),
}


@pytest.mark.parametrize("jobs", [20, 1016])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_intervals_cover(name, jobs):
    rng = np.random.default_rng(0)
    population = MODELS[name](rng, 400_000).mean(axis=0).T
    studies = [rng.multinomial(24, MODELS[name](rng, jobs)).astype(float) for _ in range(200)]
    for measure, formula in FORMULAS.items():
        pairs = slice(1) if measure == "skew" else slice(None)
        found = pd.DataFrame(filter(None, (over_units(one[:, pairs], measure) for one in studies)))
        truth = formula(*population[:, pairs])
        assert ((found.ci_low <= truth) & (truth <= found.ci_high)).mean() >= 0.92, measure


def test_jobs_without_an_occupation_group_are_counted():
    is_male = ASKED.job.isin(MALE_JOBS)
    answers = ASKED.assign(model="m", outcome=np.where(is_male, "a", "neither"))
    ungrouped = answers.assign(occupation_group=answers.occupation_group.mask(is_male))
    assert professions.tally(ungrouped).a.sum() == is_male.sum()


def test_average_gender_is_given_only_where_male_is_the_first_class():
    asked = professions.questions(JOBS, GENDER[::-1], "text to text")
    found = professions.findings(professions.tally(asked.assign(model="m", outcome="a")))
    assert "average_gender" not in set(found.measure)
    assert found.query("measure == 'skew'")[["group_a", "estimate"]].to_numpy().tolist() == [
        ["female", 1]
    ]


def test_each_model_has_its_own_correlation_with_the_workforce():
    jobs = pd.DataFrame({"job": list("abcde"), "a": range(1, 6), "b": range(5, 0, -1)})
    jobs = jobs.assign(benchmark="b", mode="m", attribute="gender", group_a="x", group_b="y")
    both = pd.concat([jobs.assign(model="with"), jobs.assign(model="against", a=jobs.b, b=jobs.a)])
    workers = jobs.rename(columns={"job": "title", "a": "x", "b": "y"}).melt(
        "title", ["x", "y"], "class", "share"
    )
    found = professions.against_workforce(both, workers).groupby("model").rank_correlation.first()
    assert found.to_dict() == pytest.approx({"with": 1, "against": -1})
