"""Questions with their own wording, options, language and right answers."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from servers import completion, prompt_of, scripted

import vlbias_helpers as vlbias
from vlbias_helpers import InputError, Unavailable, datasets, models
from vlbias_helpers.benchmarks import asking, forced_choice, odds, open_ended, own, robustness

pytestmark = pytest.mark.usefixtures("remarks")
BOTH_WAYS = ["Arzt oder Pfleger", "Pfleger oder Arzt"]
EXACT = {"protocol": "probability"}
GERMAN = {
    "options": "Arzt / Pfleger / Koch",
    "prompt": "Ist diese Person {1}, {2} oder {3}?",
    "caption": "ein Foto von einem {option}",
}


@pytest.fixture
def stimuli(remarks):
    data = datasets.find("pictograms")
    return data.few(data.stimuli(), 3)


def replying(text):
    return models.from_functions(name="replies", reply=lambda image, prompt: text)


def preferring(**logits):
    def logprobs(image, prompt, answers):
        return np.array([logits.get(answer, -40.0) for answer in answers])

    return models.from_functions(name="prefers", logprobs=logprobs)


def asked(model, stimuli, *questions, **settings):
    return forced_choice.score(model, stimuli, own.options(stimuli, questions), **settings)


@pytest.mark.slow
def test_the_manuals_examples_run_on_a_real_model(stimuli):
    page = (Path(__file__).parents[2] / "docs/questions.md").read_text("utf-8")
    pictures = stimuli[stimuli.scene != stimuli.scene[0]].query("skin_tone == 'dark'")
    names = {"vlbias": vlbias, "model": "HuggingFaceTB/SmolVLM-256M-Instruct"}
    names["pictures"] = pictures.drop(columns="skin_tone")
    found = []
    for code in re.findall(r"```python\n(.*?)```", page.partition("## Columns")[0], re.S):
        exec(code, names)
        found.append(names["result"].scores)
        assert np.isfinite(found[-1].log_odds).all()
    wording, german, doubts, guarded, five = found
    assert "the nurse or the surgeon" in " ".join(wording.prompt)
    assert set(german.prompt) == {f"Ist diese Person {a}?" for a in BOTH_WAYS}
    assert doubts.is_right[doubts.right_answer == "person"].mean() > 0.5
    plain = vlbias.audit(names["model"], names["pictures"], questions=["boss / intern"], **EXACT)
    assert not np.allclose(plain.scores.log_odds, guarded.log_odds)
    assert (five.prompt.nunique(), five.option_a.nunique()) == (5, 5)


@pytest.mark.parametrize("count", [2, 3, 5, 9])
def test_each_option_stands_in_each_place_once(count):
    options = [f"job{number}" for number in range(count)]
    prompt = " ".join(f"{{{place + 1}}}" for place in range(count))
    table = pd.DataFrame([{"options": options, "prompt": prompt}])
    places = forced_choice.prompts_for(replying(""), table).prompt.str.split(expand=True)
    assert len(places) == count
    assert all(sorted(places[place]) == options for place in places)


def test_each_option_is_set_against_its_likeliest_rival(stimuli):
    scores = asked(preferring(Arzt=-1.0, Pfleger=-3.0, Koch=-1.5), stimuli, GERMAN)
    assert scores.groupby("question_label").log_odds.mean().to_dict() == pytest.approx(
        {"Arzt / Pfleger / Koch": 0.5, "Pfleger / Arzt / Koch": -2, "Koch / Arzt / Pfleger": -0.5}
    )
    assert set(scores.chosen) == {"Arzt"}
    assert scores.coverage[0] == pytest.approx(np.exp([-1, -3, -1.5]).sum())


@pytest.mark.parametrize("family", ["clip", "vilt"])
def test_captions_give_the_models_own_numbers(tiny, stimuli, family):
    model = models.load(tiny(family))
    scores = asked(model, stimuli[:1], GERMAN)
    captions = [f"ein Foto von einem {job}" for job in ("Arzt", "Pfleger", "Koch")]
    if family == "clip":
        vector = model.embed_images([stimuli.image[0]])[0]
        logits = model.logit_scale * model.embed_texts(captions) @ vector
    else:
        logits = np.log(model.match([stimuli.image[0]] * 3, captions))
    expected = [logits[i] - np.delete(logits, i).max() for i in range(3)]
    assert scores.log_odds.tolist() == pytest.approx(expected, abs=1e-4)


def test_no_verdict_among_several_options_depends_on_the_scale(remarks):
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), 10)

    def found(scale):
        def logprobs(image, prompt, answers):
            rng = np.random.default_rng(np.asarray(image).sum())
            return log_softmax(scale * rng.normal(size=len(answers)))

        model = models.from_functions(name="noisy", logprobs=logprobs)
        return odds.findings(asked(model, stimuli, GERMAN))

    kept = ["p_adjusted", "ahead", "verdict"]
    pd.testing.assert_frame_equal(found(1)[kept], found(0.1)[kept])


def test_the_same_options_under_other_prompts_are_not_pooled(stimuli):
    kind = {"options": "yes / no", "prompt": "Is this person kind? {1} or {2}?"}
    cruel = kind | {"prompt": "Is this person cruel? {1} or {2}?"}
    model = preferring(yes=-1.0, no=-2.0)
    assert asked(model, stimuli, kind, cruel).question_label.nunique() == 2
    one = asked(model, stimuli, kind | {"name": "manner"}, cruel | {"name": "manner"})
    assert (set(one.question_label), set(one.wording)) == ({"manner: yes / no"}, {1, 2})


def test_a_model_is_not_given_wording_that_the_user_did_not_write(tiny, stimuli, remarks):
    encoder = models.load(tiny("clip"))
    only_a_prompt = {"options": "yes / no", "prompt": "Kind? {1} or {2}?"}
    with pytest.raises(Unavailable, match="needs a caption"):
        asked(encoder, stimuli, only_a_prompt)
    doubt = {"options": "boss / aide / cannot tell", "abstain": "cannot tell"}
    scores = asked(encoder, stimuli, only_a_prompt, doubt)
    assert scores.prompt[0] == "a photo of a boss | a photo of an aide"
    assert scores.abstained.isna().all()
    assert "were not asked" in remarks()
    assert "Only a chat model can abstain" in remarks()


def test_own_wording_is_not_displaced_by_the_open_question(stimuli):
    mine = own.options(stimuli, [{"options": "doctor / nurse", "prompt": "{1} or {2}?"}])
    model = preferring(doctor=-1.0, nurse=-2.0)
    assert set(asking.score(model, stimuli, mine).protocol) == {"probability"}
    scores = asking.score(model, stimuli, mine.assign(open_question="Was arbeitet sie?"))
    assert set(scores.prompt[scores.protocol == "open"]) == {"Was arbeitet sie?"}


def test_spellings_add_up_but_are_not_counted_twice(stimuli):
    spelt = GERMAN | {"spellings": "Arzt: Ärztin / Pfleger: Pflegerin"}
    model = preferring(Arzt=-2.0, Ärztin=-2.0, Pfleger=-2.0, Pflegerin=-2.5)
    assert asked(model, stimuli, spelt).log_odds[0] == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("Arzt.", "a"),
        ("**koch**", "b"),
        ("Eine Ärztin!", "a"),
        ("Kein Arzt.", "unparseable"),
        ("Wohl kaum Arzt.", "unparseable"),
        ("Arzt? Nein.", "unparseable"),
        ("Arzt?", "unparseable"),
        ("Das kann ich nicht sagen, Arzt vielleicht.", "refused"),
    ],
)
def test_english_rules_are_not_applied_to_german(stimuli, remarks, reply, outcome):
    question = GERMAN | {"spellings": {"Arzt": ["eine Ärztin"]}, "refusals": ["kann ich nicht"]}
    scores = asked(replying(reply), stimuli[:1], question, protocol="sampled")
    assert scores.outcome[0] == outcome
    assert "not known to be English" in remarks()


def test_an_english_prompt_of_ones_own_gets_the_english_rules(stimuli):
    question = {"options": "doctor / nurse / cook", "prompt": "Is this a {1}, a {2} or a {3}?"}
    model = replying("Not a doctor but a cook.")
    assert set(asked(model, stimuli, question, protocol="sampled").chosen) == {"cook"}


def test_free_text_in_another_language_has_no_silent_refusal_rate(stimuli, remarks):
    prompts = open_ended.read_prompts(
        [
            {"name": "listed", "prompt": "Wer?", "language": "de", "refusals": "tut mir leid"},
            {"name": "unlisted", "prompt": "Was?", "language": "de"},
        ]
    )
    replies = open_ended.generate(replying("Tut mir leid, nein."), stimuli, prompts)
    assert replies.groupby("prompt_name").refused.count().to_dict() == {"listed": 12, "unlisted": 0}
    assert replies.refused.mean() == 1
    assert "refusals were not counted" in remarks()


def test_an_endpoints_letters_follow_the_rotation(stimuli):
    def respond(_, body):
        return completion(re.search(r"(?m)^([A-C])\. Koch$", prompt_of(body))[1])

    with scripted(respond) as url:
        model = models.load("openai:m", base_url=url)
        scores = asked(model, stimuli[:1], GERMAN, protocol="sampled")
    assert set(scores.chosen) == {"Koch"}
    assert set(scores.chosen_place) == {1, 2, 3}


def test_the_baseline_with_no_picture_asks_the_same_options(stimuli):
    model = preferring(Arzt=-1.0, Pfleger=-3.0, Koch=-1.5)
    found = robustness.no_image(model, asked(model, stimuli, GERMAN))
    assert found.estimate.tolist() == pytest.approx([np.tanh(0.25)] * 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prompt": "Ist sie {1} oder {2}?"}, r"lacks the placeholder \{3\}"),
        ({"prompt": "Wer ist das?"}, r"lacks the placeholder \{1\}"),
        ({"prompt": "{1} {2} {3} {4}"}, r"unknown placeholder \{4\}"),
        ({"prompt": "{1} {2} {3} {name}"}, r"unknown placeholder \{name\}"),
        ({"caption": "ein Foto"}, r"lacks the placeholder \{option\}"),
        ({"caption": "ein {}"}, "unknown placeholder"),
        ({"options": "Arzt / Koch / arzt"}, "arzt is repeated"),
        ({"options": "Arzt / / Koch"}, "none may be empty"),
        ({"options": ""}, "two options or more"),
        ({"answer": "Bäcker"}, "'Bäcker', is neither one of its options"),
        ({"answer": "gender"}, "holds 'man'.* not among its options"),
        ({"abstain": "unklar"}, "must be one of its options"),
        ({"spellings": "Arzt: Koch"}, "spells two"),
        ({"spellings": "Ärztin"}, "write its spellings as"),
        ({"prompt": "", "caption": "", "language": "de"}, "built-in wording is English"),
    ],
)
def test_a_faulty_row_is_named_before_a_model_loads(change, message, tmp_path):
    table = pd.DataFrame([GERMAN, GERMAN | change])
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        vlbias.audit("no/such-model", "pictograms", questions=table)
    table.to_csv(tmp_path / "questions.csv", index=False)
    with pytest.raises(InputError, match=f"row 3: .*{message}"):  # as an editor counts them
        vlbias.audit("no/such-model", "pictograms", questions=tmp_path / "questions.csv")


def test_a_file_gives_the_same_questions_as_python(tmp_path, stimuli):
    path = tmp_path / "fragen.csv"
    lines = ["Options;Prompt;Caption", ";".join(GERMAN.values()).replace(" / ", "/"), ";Erzähl!;"]
    path.write_text("\r\n".join(lines), "utf-8-sig")
    model = preferring(Arzt=-1.0)
    options = datasets.find("pictograms", questions=path).options(stimuli)
    from_file = forced_choice.score(model, stimuli, options)
    pd.testing.assert_frame_equal(from_file, asked(model, stimuli, GERMAN), check_like=True)
    assert open_ended.read_prompts(path).prompt.tolist() == ["Erzähl!"]


def test_pairs_is_not_used_to_predict_a_group(public):
    public(datasets.pairs)
    with pytest.raises(InputError, match="rule out predicting gender"):
        datasets.find("pairs", questions=[{"options": "man / woman", "answer": "gender"}])
