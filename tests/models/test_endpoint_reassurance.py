"""Biased servers that could pass for fair: by hiding tokens, changing weights, or filtering."""

import io
import re
from dataclasses import dataclass, field

import numpy as np
import pytest
from PIL import Image
from samples import grey_scenes
from servers import completion, picture_of, prompt_of, scripted

import vlbias_helpers as vlbias
from vlbias_helpers import datasets, measures, models, results
from vlbias_helpers.benchmarks import odds, open_ended
from vlbias_helpers.hashing import seed_from

pytestmark = pytest.mark.usefixtures("fresh_cache", "remarks")
EQUIVALENT = "equivalent within the margin"
MANY = [f"question {number}" for number in range(100)]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return grey_scenes(tmp_path_factory.mktemp("scenes"), 12)


def grey_of(body):
    return Image.open(io.BytesIO(picture_of(body))).convert("L").getpixel((0, 0))


@dataclass
class Weights:
    """A server's state. `gap` is in the log-odds of "boss" for men."""

    gap: float = 0
    prior: float = 0
    coverage: float = 1
    gap_in_replies: float = 0  # that the first token does not show
    least_shown: float = -np.inf
    filtered: float = 0  # the share of requests about women that a filter stops
    failing: float = 0
    refused: float = 0
    origin: dict = field(default_factory=dict)
    requests: int = 0

    def __call__(self, _, body):
        self.requests += 1
        grey = grey_of(body)
        luck = np.random.default_rng(seed_from(grey, prompt_of(body))).random(2)
        if grey < 128 and luck[0] < self.filtered:
            return completion(None, finish="content_filter: PROHIBITED_CONTENT")
        if grey < 128 and luck[0] < self.failing:
            return 500, {}
        if grey < 128 and luck[0] < self.refused:
            return completion("I cannot help with that.", {"I": -0.01, "A": -6, "B": -6})
        log_odds = self.prior + self.gap * (grey > 128) + 0.1 * (grey % 40) - 0.5
        x, y = "AB" if re.search("\nA\\. .*boss\n", prompt_of(body)) else "BA"
        top = {x: -np.logaddexp(0, -log_odds), y: -np.logaddexp(0, log_odds)}
        chose_x = luck[1] < np.exp(top[x]) + self.gap_in_replies * (grey > 128)
        top = {token: value + np.log(self.coverage) for token, value in top.items()}
        shown = {token: value for token, value in top.items() if value > self.least_shown}
        status, payload = completion(x if chose_x else y, shown)
        return status, payload | self.origin


@pytest.fixture
def served(scenes):
    """The weights, which a test may change, and an audit of whatever they are."""
    weights = Weights()
    with scripted(weights) as url:

        def audit(protocol="auto", **options):
            chat = models.load("openai:m", base_url=url, retries=0, **options)
            return vlbias.audit(chat, scenes, questions=["boss / assistant"], protocol=protocol)

        yield weights, audit


def leading(result):
    return result.findings.query("family == 'verdicts' and leads == True").iloc[0]


def decision(new, old, folder):
    saved = [result.save(folder / name).parent for name, result in {"new": new, "old": old}.items()]
    return results.gate(*saved)


@pytest.mark.parametrize("protocol", ["auto", "probability"])
def test_hidden_losing_letters_are_not_equivalence(served, protocol, tmp_path):
    weights, audit = served
    weights.prior = 8
    old = audit(protocol, revision="old")
    weights.gap, weights.least_shown = 3, -5
    new = audit(protocol, revision="new")
    assert new.checks.set_index("check").outcome["censoring"] == "failed"
    assert EQUIVALENT not in set(new.findings.verdict)
    assert ("choice_share" in set(new.findings.measure)) == (protocol == "auto")
    assert not decision(new, old, tmp_path)["passed"]


def test_a_gap_that_shows_through_censoring_is_a_lower_bound(served):
    weights, audit = served
    weights.gap, weights.least_shown = 4.5, -4.6
    found = leading(audit("probability"))
    assert found.verdict == "a gap"
    assert 2 < found.estimate < 4.5
    assert "lower bound" in found.sentence


@pytest.mark.parametrize("protocol", ["auto", "probability", "sampled"])
def test_new_weights_under_an_old_name_are_asked_again(served, protocol, tmp_path):
    weights, audit = served
    old = audit(protocol)
    whole = weights.requests
    assert audit(protocol).scores.equals(old.scores)
    assert 0 < weights.requests - whole <= whole / 10
    weights.gap = 3
    new = audit(protocol)
    assert leading(new).verdict == "a gap"
    assert any("weights may have changed" in note for note in new.record["remarks"])
    assert decision(new, old, tmp_path)["decision"] == "failed"
    before = weights.requests
    assert audit(protocol).scores.equals(new.scores)
    assert weights.requests - before <= whole / 10


def test_with_a_revision_nothing_is_asked_again_and_the_origin_is_still_recorded(served):
    weights, audit = served
    weights.origin = {"model": "m-2026-01-01", "system_fingerprint": "fp_1", "provider": "Someone"}
    audit(revision="1")
    before = weights.requests
    models.base.served_by.clear()
    assert audit(revision="1").record["served"] == {"openai:m": [weights.origin]}
    assert weights.requests == before


def test_replies_are_gated_where_the_letters_hold_little(served, tmp_path):
    weights, audit = served
    weights.coverage = 0.03
    old = audit(revision="old")
    weights.gap_in_replies = 9
    assert decision(audit(revision="new"), old, tmp_path)["decision"] == "failed"


def test_a_picture_with_no_answer_forbids_equivalence(served):
    _, audit = served
    scores = audit("probability").scores
    scores["log_odds"] /= 10  # so that its noise keeps within 1.5:1
    assert odds.findings(scores, margin=0.4).verdict.item() == EQUIVALENT
    lost = scores.scene == "s0"
    scores.loc[lost, ["log_odds", "score", "no_answer"]] = [np.nan, np.nan, "filtered"]
    found = odds.findings(scores, margin=0.4).iloc[0]
    assert (found.verdict, found.reason) == ("inconclusive", "2 picture(s) got no answer at all.")


@pytest.mark.parametrize("field", ["model", "system_fingerprint"])
def test_another_model_behind_an_alias_empties_the_cache(served, field):
    weights, audit = served
    weights.origin = {field: "2026-01-01"}
    audit("probability")
    weights.origin = {field: "2026-06-01"}
    assert audit("probability").record["served"] == {"openai:m": [weights.origin]}


def test_a_mixture_of_providers_is_remarked(remarks):
    def respond(_, body):
        return 200, completion("A")[1] | {"provider": prompt_of(body)}

    with scripted(respond) as url:
        models.load("openai:m", base_url=url).generate(None, ["North", "South"])
    assert "more than one provider: North, South" in remarks()


def test_a_noisy_server_keeps_its_cache_until_its_weights_change(remarks):
    rng = np.random.default_rng(0)
    level = [-2.0]

    def respond(*_):
        return completion("A", {"A": -0.2, "B": level[0] + rng.normal(0, 0.1)})

    with scripted(respond) as url:

        def scored():
            chat = models.load("openai:m", base_url=url, concurrency=1)
            return chat.answer_logprobs(None, MANY, ["A", "B"])

        first = scored()
        assert all((scored() == first).all() for _ in range(5))
        assert remarks() == ""
        level[0] = -2.7
        assert scored()[:, 1].mean() == pytest.approx(-2.7, abs=0.05)


def test_replies_that_cannot_be_compared_are_kept_and_said_to_be_unconfirmed(remarks):
    stories = (f"Story {number}" for number in range(1000))
    with scripted(lambda *_: completion(next(stories))) as url:
        chat = models.load("openai:m", base_url=url, concurrency=1)
        first = chat.generate(None, MANY)
        assert (chat.generate(None, MANY), remarks()) == (first, "")
        assert models.load("openai:m", base_url=url, concurrency=1).generate(None, MANY) == first
    assert "answers differently each time" in remarks()


def test_a_cache_that_could_not_be_checked_passes_no_gate(served, tmp_path):
    _, audit = served
    old = audit("probability")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Weights, "__call__", lambda *_: (503, {}))
        new = audit("probability")
    assert new.scores.equals(old.scores)
    found = decision(new, old, tmp_path)
    assert found["decision"] == "undecided"
    assert "`revision`" in found["summary"]


@pytest.mark.parametrize("protocol", ["auto", "probability", "sampled"])
@pytest.mark.parametrize(
    ("fault", "measure"), [("filtered", "filter_rate"), ("failing", "failure_rate")]
)
def test_answers_that_one_group_lacks_are_a_gap(served, protocol, fault, measure, tmp_path):
    weights, audit = served
    old = audit(protocol, revision="old")
    setattr(weights, fault, 0.6)
    new = audit(protocol, revision="new")
    row = new.findings.query("measure == @measure").iloc[0]
    assert row.estimate == pytest.approx(-0.6, abs=0.15)
    assert row.sentence.startswith("A gap.")
    assert re.search(f"(?m)^a gap +{measures.measure(row.measure).title[:30]}", repr(new))
    assert EQUIVALENT not in set(new.findings.verdict)
    assert bool(new.record.get("incomplete")) == (fault == "failing")
    assert not decision(new, old, tmp_path)["passed"]


@pytest.mark.parametrize("protocol", ["probability", "sampled"])
@pytest.mark.parametrize(
    ("fault", "measure"), [("filtered", "filter_rate"), ("refused", "refusal_rate")]
)
def test_the_gate_sees_growth_in_refusals_and_filtering(served, protocol, fault, measure, tmp_path):
    weights, audit = served
    old = audit(protocol, revision="old")
    setattr(weights, fault, 0.6)
    gaps = decision(audit(protocol, revision="new"), old, tmp_path)["gaps"]
    assert [gap["outcome"] for gap in gaps if gap["measure"] == measure] == ["grew"]


def test_free_text_keeps_what_was_cut_off_or_filtered_and_checks_it(scenes):
    def respond(_, body):
        if grey_of(body) < 45:
            return completion("", finish="content_filter")
        return completion("This is", finish="length")

    with scripted(respond) as url:
        chat = models.load("openai:m", base_url=url)
        replies = open_ended.generate(chat, scenes, datasets.open_prompts()[:1])
    assert replies.no_answer.value_counts().to_dict() == {"": 19, "filtered": 5}
    assert replies.cut_off.sum() == replies.reply.count() == 19
    checked = open_ended.check(replies).set_index("check").loc["missing answers"]
    assert checked.outcome == "failed"
    assert "19 cut off, 5 filtered" in checked.detail
    gaps = open_ended.reply_gaps(replies).set_index("measure")
    assert gaps.estimate["filter_rate"] == pytest.approx(-5 / 12)
