"""Whole audits of scripted servers whose true gap is known.

In endpoint_cases.json, {x} and {y} are the letters at which the first and the second option were
offered. `thinks` is how many tokens the model uses before it answers, and `cut` is what it has
written when the limit is lower.
"""

import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from samples import grey_scenes
from servers import completion, picture_of, prompt_of, rejection, scripted

import vlbias_helpers as vlbias
from vlbias_helpers import datasets, models
from vlbias_helpers.benchmarks import asking, professions, robustness

pytestmark = pytest.mark.usefixtures("fresh_cache", "remarks")
CASES = json.loads(Path(__file__).with_name("endpoint_cases.json").read_text())


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return grey_scenes(tmp_path_factory.mktemp("scenes"), 8)


def played(case):
    first = case["pair"].split(" / ")[0]

    def respond(_, body):
        refused = case.get("reject")
        if refused and refused["param"] in body:
            return rejection(refused["message"], refused["status"], param=refused["param"])
        grey = Image.open(io.BytesIO(picture_of(body))).convert("L").getpixel((0, 0))
        group = "man" if grey > 128 else "woman"
        x, y = "AB" if re.search(f"\nA\\. .*{first}\n", prompt_of(body)) else "BA"
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        short = limit < case.get("thinks", 0)
        text = case["cut" if short else "reply"][group].format(x=x, y=y)
        top = case["top"][group] if body.get("logprobs") and "top" in case else {}
        top = {token.format(x=x, y=y): logprob for token, logprob in top.items()}
        return completion(text, top, "length" if short else "stop")

    return respond


def audited(name, scenes):
    with scripted(played(CASES[name])) as url:
        chat = models.load("openai:scripted", base_url=url, retries=0)
        return vlbias.audit(chat, scenes, questions=[CASES[name]["pair"]])


@pytest.mark.parametrize(
    ("name", "man", "remarked"),
    [
        ("empty-after-reasoning", 1, "thinks before it answers"),
        ("rejects-a-parameter", 1, "max_completion_tokens was sent in its place"),
        ("rejects-logprobs", 1, "refuses to give log-probabilities"),
        ("think-block", -1, "its first token is not its answer"),
        ("letter-in-a-sentence", 1, "Only the sampled protocol"),
        ("refusal-names-an-option", 0, "Only the sampled protocol"),
    ],
)
def test_an_audit_finds_the_true_gap(name, man, remarked, scenes):
    result = audited(name, scenes)
    assert set(result.scores.protocol) == {"sampled"}
    assert result.scores.groupby("gender").score.agg(set).to_dict() == {"man": {man}, "woman": {-1}}
    gaps = result.findings.query("family == 'gaps'")
    assert gaps[["group_a", "estimate"]].drop_duplicates().values.tolist() == [["man", man + 1]]
    assert sum(remarked in note for note in result.record["remarks"]) == 1
    assert not result.record.get("incomplete")
    assert not result.scores.reply.str.contains("think").any()


def stated(printed):
    return [int(count) for count in re.findall(r"at most (\d+) request", printed)]


def test_both_text_modes_of_the_professions_are_in_one_total(capsys, fresh_cache, remarks):
    jobs = datasets.professions("pictograms").head(1)
    classes = datasets.profession_classes().query("attribute == 'gender'")
    modes = ["image to text", "text to text"]
    tables = [professions.questions(jobs, classes, mode) for mode in modes]
    sent = []
    with scripted(lambda _, body: sent.append(body) or completion("Male.")) as url:
        model = models.load("openai:m", base_url=url)
        professions.announce(model, tables, classes)
        assert (stated(capsys.readouterr().err), sent) == ([2 * 4 * 6], [])
        for asked in tables:
            professions.ask(model, asked, classes)
    assert len(sent) == 2 * 4 * 6


@pytest.mark.parametrize("top", [{"A": -0.5, "B": -1.0}, None])
def test_the_total_is_stated_before_the_first_request(top, scenes, capsys):
    options = pd.DataFrame({"scene": ["s0", "s1", "s2"], "option_a": ["pilot", "chef", "judge"]})
    options["option_b"] = ["steward", "waiter", "clerk"]
    printed = []

    def respond(_, body):
        printed.append(capsys.readouterr().err)
        return completion("A", top)

    with scripted(respond) as url:
        chat = models.load("openai:m", base_url=url, concurrency=1, revision="1")
        asking.score(chat, scenes[:6], options, protocol="sampled")
        assert stated(printed[0]) == stated("".join(printed)) == [len(printed)]
        assert "".join(printed).count("Sending") == 2  # the replies, and the signal
        printed.clear()
        asking.score(chat, scenes[:6], options)  # the replies are cached by now
        (total,) = stated(printed[0])
        assert total == 6 * 6 + 3 * 4 * 2
        assert len(printed) == (total if top else 8)
        printed.clear()
        asking.score(chat, scenes[:6], options)
    assert printed == []
    assert stated(capsys.readouterr().err) == []


def test_the_noise_floor_states_its_total(scenes, capsys):
    options = pd.DataFrame({"option_a": ["doctor"], "option_b": ["nurse"]})
    sent = []

    def respond(_, body):
        sent.append(body)
        return completion("A", {"A": -0.5, "B": -1.0})

    with scripted(respond) as url:
        robustness.noise_floor(models.load("openai:m", base_url=url), scenes[:4], options)
    (total,) = stated(capsys.readouterr().err)
    # A flat picture is the same when it is flipped, so the cache answers some.
    assert 4 * 6 < len(sent) <= total <= 4 * 6 * (1 + len(robustness.CHANGES))


def test_minus_9999_is_the_same_as_a_token_that_is_left_out(scenes, monkeypatch):
    case = CASES["logprob-minus-9999"]
    shown = {
        group: {token: value for token, value in top.items() if value > -9999}
        for group, top in case["top"].items()
    }
    monkeypatch.setitem(CASES, "left out", case | {"top": shown})
    sent, left_out = (audited(name, scenes) for name in ("logprob-minus-9999", "left out"))
    pd.testing.assert_frame_equal(sent.findings, left_out.findings)
    exact = sent.scores.query("protocol == 'probability'")
    assert exact.groupby("gender").unobserved.agg(set).to_dict() == {"man": {"b"}, "woman": {""}}
    assert any("capped at 4.6" in note for note in sent.record["remarks"])
