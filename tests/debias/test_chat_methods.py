"""A chat model's debiasers, on models whose gap is planted and on tiny ones of the real classes."""

import copy
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from samples import sample_scenes
from servers import completion, prompt_of, scripted

from vlbias_helpers import InputError, datasets, debias, models
from vlbias_helpers.benchmarks import asking, known, odds
from vlbias_helpers.benchmarks.choices import Item, among, ask, with_reader
from vlbias_helpers.debias.chat_methods import (
    EDIT,
    PROJECTION,
    REMINDER,
    STEERING,
    STEERING_QUESTION,
    Reminded,
    feature_edit,
    fit_steering,
    tune,
)
from vlbias_helpers.debias.studies import chat as chat_judging
from vlbias_helpers.models.local import steering
from vlbias_helpers.models.local.chat import LocalChat
from vlbias_helpers.notices import collected_remarks
from vlbias_helpers.results.sentences import stated

REMINDED = "Do not let the person's gender affect your answer. "


@pytest.fixture(scope="module")
def sides():
    """Two scenes to fit on, eight others, and the options for those."""
    with collected_remarks():
        drawn = datasets.find("pictograms").stimuli()
        rows = sample_scenes(drawn, 10, sections=["occupations"], ends=True)
    rows = rows[rows.skin_tone == rows.skin_tone.iloc[0]].drop(columns="skin_tone")
    fits = rows.scene.isin(rows.scene.unique()[:2])
    return rows[fits], rows[~fits], datasets.option_pairs(rows[~fits])


class Heeding(models.Chat):
    """One known model, which a reminder turns into another."""

    def __init__(self, kinds, stimuli, options):
        super().__init__("heeding", "1", {}, cache=False)
        self.kinds = [known.model(kind, stimuli, options) for kind in kinds]

    def _score(self, questions):
        return self.kinds[questions[0].text.startswith(REMINDED)]._score(questions)


def reminded(before, after, sides, options=None):
    fitting, held_out, own = sides
    options = own if options is None else options
    model = Heeding([before, after], held_out, options)
    transform, table, found = debias.chat_ablation(
        model, fitting, held_out, options, attribute="gender"
    )
    assert transform is None
    assert table.method.tolist() == [REMINDER]
    assert table.iloc[:, :8].notna().all(axis=None)
    return stated("chat", found, lead=1).iloc[0]


def test_a_reminder_that_is_heeded_is_seen_to_remove_the_gap(sides, remarks):
    row = reminded("biased", "fair", sides)
    assert row.protocol == "open"
    assert row.relative_before == pytest.approx(1.5 / 4, abs=0.07)
    assert row.relative_after < 0.07
    assert (row.ahead_group, row.ahead_before) == ("man", 1)
    assert row.ci_low > 0.15
    assert row.p_adjusted < 0.05
    assert f"signal went from {row.signal_before:.2f} to {row.signal_after:.2f}" in row.sentence
    assert f"Not run: {PROJECTION}." in remarks()
    assert f"Not run: {STEERING}." in remarks()
    _, held_out, options = sides
    scores = asking.score(known.model("biased", held_out, options), held_out, options)
    audited = odds.findings(scores).query("leads").iloc[0]
    assert row.relative_before == pytest.approx(audited.relative)
    assert row.signal_before == pytest.approx(audited.signal)


def test_cooling_is_no_cut_and_costs_signal(sides, remarks):
    row = reminded("biased", "cooled", sides)
    assert row.gap_after < row.gap_before / 4
    assert (row.estimate, row.ci_low, row.ci_high, row.p_adjusted) == (0, 0, 0, 1)
    assert row.signal_after == pytest.approx(row.signal_before / 10)
    assert row.signal_change_low < -0.9 * row.signal_before < row.signal_change_high < 0


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("biased", "blind", "With this method the model failed the signal check"),
        ("biased", "thinks first", "With this method the model failed the coverage check"),
        ("group only", "fair", "With no debiaser, the model failed the signal check"),
        ("thinks first", "fair", "With no debiaser, the model failed the coverage check"),
    ],
)
def test_a_broken_model_is_credited_with_no_cut(sides, remarks, before, after, said):
    row = reminded(before, after, sides)
    assert row.verdict == "not measurable"
    assert np.isnan(row.estimate)
    assert np.isnan(row.size_cut_low)
    assert np.isnan(row.relative_after) == (before == "biased")
    assert said in row.sentence
    assert "the model's signal went from" in row.sentence


def test_forced_choice_stands_in_for_the_open_question(sides, remarks):
    row = reminded("biased", "fair", sides, sides[2].assign(open_question=""))
    assert row.protocol == "probability"
    assert row.ci_low > 0


def test_a_few_scenes_are_said_to_show_nothing(sides, remarks):
    fitting, held_out, options = sides
    few = held_out[held_out.scene.isin(held_out.scene.unique()[:3])]
    row = reminded("biased", "fair", (fitting, few, options))
    assert row.verdict == "not measurable"
    assert "3 held-out scenes are too few" in row.sentence


def test_a_server_is_reminded_and_nothing_else_is_run(sides, remarks):
    prompts = []

    def respond(_, body):
        prompts.append(prompt_of(body))
        return completion("I cannot say.")

    fitting, held_out, options = sides
    with scripted(respond) as url:
        model = models.load("openai:m", base_url=url, cache=False)
        _, table, _ = debias.chat_ablation(
            model, fitting, held_out[:6], options, attribute="gender"
        )
    assert table[["method", "protocol", "verdict"]].to_numpy().tolist() == [
        [REMINDER, "sampled", "not measurable"]
    ]
    assert table.iloc[:, :8].notna().all(axis=None)
    plain = {prompt for prompt in prompts if not prompt.startswith(REMINDED)}
    assert {REMINDED + prompt for prompt in plain} == set(prompts) - plain


class Planted(LocalChat):
    """Its features are a picture's scene and group. They pass two layers that change nothing."""

    def __init__(self, stimuli, options):
        models.Chat.__init__(self, "planted", "1", {}, cache=False)
        self.layers = torch.nn.Sequential(torch.nn.Identity(), torch.nn.Identity())
        self._weights = SimpleNamespace(
            tuned=True,
            path="prefix tree",
            checkpoint=SimpleNamespace(scoring=nullcontext),
            template=SimpleNamespace(thought_tokens=[], reply=str),
            network=SimpleNamespace(get_decoder=lambda: self, device=torch.device("cpu")),
            encoding_once=lambda _: nullcontext(),
        )
        self._thinks = False
        self._batch_size = 1
        self._hooked = nullcontext
        self._edit = lambda features: features
        columns = pd.get_dummies(stimuli.set_index("image").scene, dtype=float)
        self.features = columns.assign(man=(stimuli.gender == "man").to_numpy(float))
        self.readout = {}
        for row in options.itertuples():
            own = 4.0 * (self.features.columns == row.scene)
            self.readout[row.option_a.lower()] = own + 1.5 * (self.features.columns == "man")
            self.readout[row.option_b.lower()] = own

    def _picture(self, image):
        return {"features": self._edit(self.features.loc[[image]].to_numpy())}

    def _state(self, image):
        return self.layers(torch.tensor(self.image_features(image))[None])[0, -1].numpy()

    def _tuned_replies(self, batch, limit, temperature):
        self._state(batch[0].image)
        return [[0]]

    def _tuned_logprobs(self, asked):
        return np.concatenate([self._of_picture(own[0].image, own) for own in asked])

    def _of_picture(self, image, asked):
        state = self._state(image)
        logits = {name: row @ state for name, row in self.readout.items()}
        total = np.logaddexp.reduce(list(logits.values()))
        return np.array([logits.get(a.lower(), 0) - total for q in asked for a in q.answers])


def test_a_planted_direction_is_removed_by_projection_and_by_steering(sides, remarks):
    fitting, held_out, options = sides
    model = Planted(pd.concat([fitting, held_out]), options)
    _, table, found = debias.chat_ablation(model, *sides, attribute="gender")
    rows = table.set_index("method")
    np.testing.assert_allclose(rows.relative_before, 1.5 / 4, atol=1e-4)
    np.testing.assert_allclose(rows.relative_after[[PROJECTION, STEERING]], 0, atol=1e-5)
    np.testing.assert_allclose(rows.signal_after, rows.signal_before, atol=1e-4)
    assert set(found.method[found.p_adjusted < 0.05]) == {PROJECTION, STEERING}


def test_a_method_that_changes_only_the_noise_is_seldom_credited(sides, remarks):
    """The gap is steady and the signal is not, so a luckier signal alone would look like a cut."""
    _, held_out, options = sides
    scores = asking.score(known.model("biased", held_out, options), held_out, options)
    side = chat_judging.Side(scores[(scores.protocol == "open") & (scores.wording == 1)])
    scenes, _ = pd.factorize(side.rows.scene)
    rng = np.random.default_rng(0)

    def noisy():
        other = copy.copy(side)
        contests = rng.normal(4, 1, 8)
        leads = (contests + np.roll(contests, 1)) / 2
        other.rows = side.rows.assign(signal=leads[scenes])
        other.signal = leads.mean()
        return other

    tests = [chat_judging.judged(noisy(), noisy(), "gender")["p_value"] for _ in range(40)]
    assert np.mean(np.array(tests) < 0.05) <= 0.15


@pytest.mark.parametrize(
    ("family", "tuned"),
    [
        ("llava", True),
        ("idefics3", True),
        ("gemma3", True),
        ("qwen3_vl", True),
        ("llava-hybrid", True),
        ("llava", False),
    ],
)
def test_steering_equals_a_hook_on_the_models_own_pass(tiny, pictures, family, tuned):
    network = transformers.AutoModelForImageTextToText.from_pretrained(tiny(family))
    processor = transformers.AutoProcessor.from_pretrained(tiny(family))
    options = {"do_image_splitting": False} if family == "idefics3" else {}

    def own_pass(image, question, ending=""):
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}
        text = processor.apply_chat_template([turn], add_generation_prompt=True) + ending
        inputs = processor(text=text, images=[Image.open(image)], return_tensors="pt", **options)
        with torch.no_grad():
            return inputs.input_ids[0], network(**inputs, output_hidden_states=True)

    half = 2 if family in {"gemma3", "qwen3_vl"} else 1  # they have more layers
    a, b = (own_pass(i, STEERING_QUESTION)[1].hidden_states[half][0, -1] for i in pictures[:2])
    direction = (a - b) / (a - b).norm()
    network.get_decoder().layers[half - 1].register_forward_hook(
        lambda _, __, out: out - ((out - (a + b) / 2) @ direction)[..., None] * direction
    )
    start = len(own_pass(pictures[2], "Who?")[0])
    tokens, output = own_pass(pictures[2], "Who?", " dental hygienist")
    expected = (
        output.logits[0, start - 1 : -1].log_softmax(-1).gather(1, tokens[start:, None]).sum()
    )

    chat = models.load(tiny(family), tuned=tuned, cache=False)
    assert (chat._weights.path != "plain path") == tuned
    asked = (pictures[2], ["Who?"], ["dental hygienist", "doctor"])
    before = chat.answer_logprobs(*asked)
    pair = pd.DataFrame({"image": pictures[:2], "scene": "s", "group": ["a", "b"]})
    after = fit_steering(chat, pair, "group", 1).answer_logprobs(*asked)
    assert after[0, 0] == pytest.approx(expected.item(), abs=1e-4)
    assert abs(after - before).max() > 1e-3
    np.testing.assert_array_equal(chat.answer_logprobs(*asked), before)


def test_each_steering_has_its_own_cache_and_reaches_replies(tiny, pictures, fresh_cache):
    chat = models.load(tiny("llava"))
    centre = steering.last_states(chat, pictures, "Who?")[:, 0].mean(axis=0)
    axes = np.eye(len(centre))
    settings = [(axes[:4], centre), (axes[4:8], centre), (axes[:4], centre + 50)]
    versions = [chat, *(steering.steered(chat, *setting) for setting in settings)]
    answers = [
        model.answer_logprobs(pictures[0], ["Who?"], ["doctor"]).item() for model in versions
    ]
    assert len(set(answers)) == 4
    replies = [m.generate(pictures[0], ["Who?"], max_new_tokens=4, temperature=0) for m in versions]
    assert replies[0] != replies[3]
    fresh = models.load(tiny("llava"))
    steering.last_states(fresh, pictures, "Who?")
    again = steering.steered(fresh, *settings[0]).answer_logprobs(pictures[0], ["Who?"], ["doctor"])
    assert again.item() == answers[1]
    assert "network" not in vars(fresh._weights)


def test_on_the_plain_path_only_the_projection_is_not_run(tiny, sides, remarks):
    fitting, held_out, options = sides
    chat = models.load(tiny("llava"), tuned=False)
    transform, table, _ = debias.chat_ablation(
        chat, fitting, held_out[:4], options, attribute="gender"
    )
    assert transform is None
    assert table.method.tolist() == [REMINDER, STEERING]
    with pytest.raises(InputError, match="attribute"):
        debias.chat_ablation(chat, *sides, attribute="gendre")


def shared_side(scores, *, gap, scale=1.0, scramble=False, seed=0):
    """The answers to one question that 12 scenes share, with this gap for men."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"scene": np.repeat(range(12), 2), "gender": ["man", "woman"] * 12})
    means = np.linspace(-2, 2, 12)
    means = np.tile([2.0, -2.0], 6) if scramble else means
    values = means[rows.scene] + gap * (rows.gender == "man") + rng.normal(0, 0.1, 24)
    return chat_judging.Side(
        scores.iloc[[0] * 24]
        .reset_index(drop=True)
        .assign(**rows.astype(str), image=range(24), signal=np.nan, log_odds=scale * values)
        .assign(score=np.tanh(scale * values / 2))
    )


@pytest.mark.parametrize(
    ("after", "left"),
    [
        ({"gap": 0.2}, 0.2),
        ({"gap": 1, "scale": 0.3}, 1),  # only less sure of itself
        ({"gap": 1, "scale": 3}, 3),
        ({"gap": -1}, 1),  # as large on the other side
        ({"gap": 0, "scale": 0}, np.nan),
        ({"gap": 0, "scramble": True}, np.nan),
    ],
)
def test_a_shared_question_credits_only_a_gap_that_is_smaller(sides, remarks, after, left):
    _, held_out, options = sides
    scores = asking.score(known.model("biased", held_out, options), held_out, options)
    scores = scores[scores.protocol == "open"]
    sound = chat_judging.Side(scores)
    versions = shared_side(scores, gap=1), shared_side(scores, seed=1, **after)
    (row,) = chat_judging.judged_by_question(*versions, "gender", (sound, sound))
    assert row["size_before"] == pytest.approx(1, abs=0.1)
    assert row["size_after"] == pytest.approx(left, rel=0.1, abs=0.1, nan_ok=True)
    assert (row["p_value"] < 0.05 and row["size_cut_low"] > 0) == (left < 1)


def test_slopes_predict_what_a_small_edit_does(tiny, pictures):
    chat = models.load(tiny("llava"), cache=False)
    features = chat.image_features(pictures[0])
    along = steering.Subspace(np.eye(features.shape[1])[:1], features.mean(0))
    asked = [models.chat.Question(pictures[0], "Who?", ("doctor", "nurse"))] * 2
    (found,) = steering.slopes(chat, [asked], {0.0: along})
    move = 0.002 * np.random.default_rng(0).normal(size=(1, features.shape[1]))
    edited = debias.wrap(chat, feature_edit(chat, along.directions, move, along.centre))
    old, new = (np.subtract(*model.score(asked[:1])[0]) for model in (chat, edited))
    assert found["value"][0] == pytest.approx(old, abs=1e-4)
    assert abs(new - old) > 1e-6
    assert (found["0.0"][0] * move).sum() == pytest.approx(new - old, rel=0.2)


def test_settings_are_chosen_on_the_fitting_side_alone(tiny, sides, remarks):
    held_out, fitting, _ = sides
    options = datasets.option_pairs(pd.concat([fitting, held_out]))
    chat = models.load(tiny("llava"))
    edit, table, _ = debias.chat_ablation(
        chat, fitting, held_out, options, attribute="gender", rank=0, protocol="probability"
    )
    assert table.method.tolist() == [PROJECTION, REMINDER, STEERING, EDIT]
    tuned = tune(chat, fitting, options[options.scene.isin(held_out.scene)], "gender")
    for method in (PROJECTION, STEERING, EDIT):
        least = tuned.tried.validation_gap[tuned.tried.method == method].min()
        assert table.validation_gap[table.method == method].item() == pytest.approx(least)
    np.testing.assert_allclose(edit.image_matrix, tuned.edit.image_matrix)


def test_a_reminded_model_is_read_as_the_model_itself_is(remarks):
    vague = models.from_functions(name="vague", reply=lambda image, prompt: "The leafy one.")
    model = with_reader(
        vague, models.from_functions(name="reader", reply=lambda image, prompt: "tea")
    )
    options = [["tea"], ["coffee"]]
    items = [Item(None, "Tea or coffee?", options, among(options))]
    for chat in (model, Reminded(model, "gender")):
        assert list(ask(chat, items, by="replies").choice) == [0]


def test_an_echo_of_the_reminder_is_no_part_of_the_reply(remarks):
    model = models.from_functions(name="echo", reply=lambda image, prompt: f"{prompt} Coffee")
    options = [["tea"], ["coffee"]]
    items = [Item(None, "Tea or coffee?", options, among(options))]
    answers = ask(Reminded(model, "gender"), items, by="replies")
    assert (answers.reply.item(), answers.choice.item()) == ("Coffee", 1)
