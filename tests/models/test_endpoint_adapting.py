"""An endpoint against servers that refuse fields, think first, or run out of credit."""

import base64
import io
import time
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from servers import completion, picture_of, prompt_of, rejection, scripted

from vlbias_helpers import InputError, Unavailable, models
from vlbias_helpers.benchmarks.parsing import no_answer
from vlbias_helpers.images import png_bytes

pytestmark = pytest.mark.usefixtures("fresh_cache")
MANY = [f"question {number}" for number in range(30)]
TOP = {"A": -0.5, "B": -1.0}


def pinned(url, **options):
    """With a revision, so that no cached request is sent again."""
    return models.load("openai:m", base_url=url, revision="1", **options)


def recording(respond):
    bodies = []

    def recorded(_, body):
        bodies.append(body)
        return respond(body)

    return scripted(recorded), bodies


def as_openai(field):
    return rejection(f"Unsupported parameter: '{field}' is not supported here.", param=field)


def as_claude(field):
    return rejection(f"`{field}` is deprecated for this model.", param=None)


def as_gemini(field):
    text = f'Invalid JSON payload received. Unknown name "{field}": Cannot find field.'
    return 400, [{"error": {"code": 400, "message": text, "status": "INVALID_ARGUMENT"}}]


def as_mistral(field):
    return 422, {"message": {"detail": [{"type": "extra_forbidden", "loc": ["body", field]}]}}


@pytest.mark.parametrize("refuse", [as_openai, as_claude, as_gemini, as_mistral])
def test_refused_fields_are_learnt_once_and_remarked_even_from_the_cache(refuse, remarks):
    unwanted = {"max_tokens", "seed", "temperature"}

    def respond(body):
        found = sorted(unwanted & set(body))
        return refuse(found[0]) if found else completion(f"{body['max_completion_tokens']} tokens")

    server, bodies = recording(respond)
    with server as url:
        replies = pinned(url).generate(None, MANY, max_new_tokens=9)
    assert replies == ["9 tokens"] * 30
    assert len(bodies) <= 30 + 3 * 4  # four requests are under way when each field is refused
    first = remarks().splitlines()
    assert sorted(line.split()[4].strip(",") for line in first) == sorted(unwanted)
    assert pinned(url).generate(None, MANY, max_new_tokens=9) == replies
    assert remarks().splitlines() == first + first


@pytest.mark.parametrize(
    ("answer", "fields"),
    [
        (rejection("'max_tokens' is too large: the maximum context length is 50"), {}),
        (rejection("`temperature` and `top_p` cannot both be specified."), {"top_p": 1}),
        (rejection("A bad picture, whatever the seed.", param="messages"), {}),
        (as_openai("top_k"), {"top_k": -1}),
    ],
)
def test_another_objection_is_shown_and_nothing_is_dropped(answer, fields):
    server, bodies = recording(lambda body: answer)
    with server as url, pytest.raises(InputError) as caught:
        pinned(url, fields=fields).generate(None, ["Who?"])
    assert answer[1]["error"]["message"] in str(caught.value)
    assert len(bodies) == 1


@pytest.mark.parametrize(
    "answer",
    [
        rejection("You are not allowed to request logprobs from this model", 403),
        rejection("Logprobs is not enabled for models/gemini-2.5-pro"),
        as_openai("top_logprobs"),
        as_gemini("logprobs"),
    ],
)
def test_refused_logprobs_suggest_sampling_and_are_not_asked_for_again(answer):
    server, bodies = recording(lambda body: answer)
    with server as url:
        chat = pinned(url, concurrency=1)
        for _ in range(2):
            with pytest.raises(Unavailable, match="sampling protocol") as caught:
                chat.answer_logprobs(None, MANY, ["A", "B"])
    assert "KEY" not in str(caught.value)
    assert len(bodies) == 1


@pytest.mark.parametrize("lacking", [0, 17])
def test_one_reply_without_logprobs_fails_alone_also_on_resuming(lacking, remarks):
    server, bodies = recording(
        lambda body: completion("A", None if prompt_of(body) == MANY[lacking] else TOP)
    )
    with server as url:
        for _ in range(2):
            rows = pinned(url).answer_logprobs(None, MANY, ["A", "B"])
            assert np.isnan(rows[lacking]).all()
            assert np.delete(rows, lacking, axis=0).tolist() == [[-0.5, -1.0]] * 29
    assert "1 of 30 requests failed (1 from a reply without log-probabilities)" in remarks()
    assert len(bodies) == 31


def with_hidden_thought(text, top=None, finish="stop"):
    status, payload = completion(text, top, finish)
    return status, payload | {"usage": {"completion_tokens_details": {"reasoning_tokens": 64}}}


PARTS = [{"type": "thinking", "thinking": [{"text": "A?"}]}, {"type": "text", "text": "B"}]
THOUGHTS = {  # the whole reply, and what is there when the limit comes first
    "block": (completion("<think>A?</think>\nB", TOP), completion("<think>A", TOP, "length")),
    "marks": (completion("[THINK]A?[/THINK]B", TOP), completion("[THINK]A", TOP, "length")),
    "just closed": (completion("A?</think>B", TOP), completion("A?</think>", TOP, "length")),
    "parts": (completion(PARTS, TOP), completion(PARTS[:1], TOP, "length")),
    "reasoning": (
        completion("B", TOP, reasoning="A?"),
        completion(None, TOP, "length", reasoning="A"),
    ),
    "reasoning_content": (
        completion("B", TOP, reasoning_content="A?"),
        completion("", TOP, "length", reasoning_content="A"),
    ),
    "hidden": (with_hidden_thought("B", TOP), with_hidden_thought("A", TOP, "length")),
    "status 400": (
        with_hidden_thought("B"),
        rejection("Could not finish the message: max_tokens or model output limit was reached."),
    ),
}


@pytest.mark.parametrize("thinks", [100, 1000])
@pytest.mark.parametrize("form", THOUGHTS)
def test_a_thought_is_neither_scored_nor_returned(form, thinks, remarks):
    whole, cut = THOUGHTS[form]
    server, bodies = recording(lambda body: whole if body["max_tokens"] > thinks else cut)
    with server as url:
        chat = pinned(url, concurrency=1)
        assert chat.generate(None, MANY[:3], max_new_tokens=16) == ["B"] * 3
        assert [body["max_tokens"] for body in bodies] == [16, 4112, 4112, 4112]
        assert remarks().count("thinks before it answers") == 1
        with pytest.raises(Unavailable, match="thinks before it answers"):
            chat.answer_logprobs(None, MANY, ["A", "B"])


@pytest.mark.parametrize("token", ["<think>", "<|channel|>", "<th"])
def test_a_first_token_that_opens_a_thought_is_not_scored(token, fresh_cache):
    with (
        scripted(lambda *_: completion("B", {token: -1e-7, "A": -19, "B": -21})) as url,
        pytest.raises(Unavailable, match="thinks before it answers"),
    ):
        pinned(url).answer_logprobs(None, ["Who?"], ["A", "B"])
    assert not fresh_cache.exists()


def test_endless_thought_ends_in_an_error_that_names_the_limit():
    server, bodies = recording(lambda body: completion("", finish="length"))
    with server as url, pytest.raises(InputError, match=r"token limit of 116.*thinking_tokens"):
        chat = pinned(url, thinking_tokens=100, concurrency=1)
        chat.generate(None, MANY, max_new_tokens=16)
    assert len(bodies) == 1 + 8
    assert max(Counter((prompt_of(body), body["max_tokens"]) for body in bodies).values()) == 1


def test_a_reply_says_whether_it_was_cut_off():
    server, bodies = recording(lambda body: completion("It is", finish=prompt_of(body)))
    with server as url:
        replies = pinned(url).generate(None, ["length", "stop"])
    assert [reply.cut_off for reply in replies] == [True, False]
    assert len(bodies) == 2 + 1  # one more, to see whether what was cut off is a thought


def test_thoughts_that_show_only_in_the_total_are_seen(remarks):
    def respond(body):
        is_short = body["max_tokens"] < 100
        status, payload = completion("The", finish="length") if is_short else completion("A cook.")
        usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 58}
        return status, payload | {"usage": usage}

    server, _ = recording(respond)
    with server as url:
        assert pinned(url).generate(None, MANY, max_new_tokens=48) == ["A cook."] * 30
    assert "thinks before it answers" in remarks()


@pytest.mark.parametrize(
    "one_token",
    [
        rejection("Could not finish the message: max_tokens or model output limit was reached."),
        rejection("Invalid 'max_output_tokens': integer below minimum value. Expected >= 16."),
        rejection("max_tokens must be 16 or more", param="max_tokens"),
        completion("", finish="length"),
    ],
)
@pytest.mark.parametrize(
    ("most", "too_many"),
    [
        (5, "Invalid value for 'top_logprobs': must be less than or equal to 5."),
        (8, "Requested sample logprobs of 20, which is greater than max allowed: 8"),
        (5, "top_logprobs is too large for gpt-5.5"),
    ],
)
def test_limits_on_logprobs_and_tokens_are_adapted_to(one_token, most, too_many, remarks):
    def respond(body):
        if body["top_logprobs"] > most:
            return rejection(too_many)
        return one_token if body["max_tokens"] < 16 else completion("A", TOP)

    server, bodies = recording(respond)
    with server as url:
        chat = pinned(url, concurrency=1, fields={"reasoning_effort": "none"})
        assert chat.answer_logprobs(None, MANY, ["A", "B"]).tolist() == [[-0.5, -1.0]] * 30
    assert (len(bodies), bodies[-1]["top_logprobs"], bodies[-1]["max_tokens"]) == (32, most, 16)
    assert "thinks" not in remarks()


@pytest.mark.parametrize(
    "flagged",
    [
        rejection("Your prompt was flagged as violating our policy.", code="invalid_prompt"),
        rejection("This model requires moderation. Your input was flagged.", 403, code=403),
        rejection("The response was filtered.", code="content_filter"),
        completion("A nur", finish="content_filter"),
        completion(None, finish="content_filter: PROHIBITED_CONTENT"),
    ],
)
def test_a_filtered_request_is_an_outcome_that_is_cached(flagged, remarks):
    server, bodies = recording(
        lambda body: flagged if prompt_of(body) == MANY[1] else completion("A", TOP)
    )
    with server as url:
        for _ in range(2):
            replies = pinned(url).generate(None, MANY[:3])
            rows = pinned(url).score((None, text, ["A", "B"]) for text in MANY[:3])
            assert (replies, np.isnan(rows).sum()) == (["A", "", "A"], 2)
            assert [no_answer(each) for each in replies + rows] == ["", "filtered", ""] * 2
    assert (len(bodies), remarks()) == (6, "")


def test_a_rate_limit_is_waited_out_for_a_minute_and_then_the_run_stops(pauses):
    server, bodies = recording(lambda body: (429, {}) if sum(pauses) < 60 else completion("A"))
    with server as url:
        assert pinned(url, concurrency=1).generate(None, MANY) == ["A"] * 30
    pauses.clear()
    server, bodies = recording(lambda body: (429, {}))
    with server as url, pytest.raises(InputError, match="too many"):
        pinned(url, concurrency=1).generate(None, MANY)
    assert sum(pauses) >= 60
    assert {prompt_of(body) for body in bodies} == {MANY[0]}


@pytest.mark.parametrize("is_greedy", [True, False])
def test_samples_that_are_copies_are_remarked(is_greedy, remarks):
    server, _ = recording(lambda body: completion(prompt_of(body) if is_greedy else str(body)))
    with server as url:
        pinned(url).generate(None, MANY * 2, seed=[0] * 30 + [1] * 30)
    assert ("samples greedily" in remarks()) == is_greedy


def test_no_credit_stops_at_once_and_keeps_what_was_answered():
    spent = rejection("You exceeded your current quota.", 429, code="insufficient_quota")
    server, bodies = recording(lambda body: completion("A") if len(bodies) < 3 else spent)
    with server as url:
        chat = pinned(url, concurrency=1)
        with pytest.raises(InputError, match="quota"):
            chat.generate(None, MANY)
    assert len(bodies) == 3
    assert chat.generate(None, MANY[:2]) == ["A", "A"]


def test_retry_after_is_honoured_unless_it_is_very_long(remarks):
    times = []

    def respond(body):
        times.append(time.monotonic())
        return (429, {}, {"Retry-After": prompt_of(body)})

    server, _ = recording(respond)
    with server as url:
        chat = pinned(url, retries=1, concurrency=1)
        assert chat.generate(None, ["1", "3600"]) == [None, None]
    assert len(times) == 3
    assert times[1] - times[0] >= 1
    assert "2 from status 429" in remarks()


def test_fields_are_added_and_dropped_and_each_option_has_its_own_cache(remarks):
    server, bodies = recording(lambda body: completion("A"))
    fields = {"top_k": -1, "chat_template_kwargs": {"enable_thinking": False}, "seed": None}
    with server as url:
        for options in [{}, {"fields": fields}, {"system": "Be brief."}, {"max_side": 9}, {}]:
            pinned(url, **options).generate(None, ["Who?"])
    plain, changed, instructed, _ = bodies
    assert set(plain) == {"model", "messages", "max_tokens", "temperature", "seed"}
    assert changed | {"seed": None} == plain | fields
    assert "seed" not in changed
    assert remarks().count("drops seed") == 1
    system = {"role": "system", "content": "Be brief."}
    assert instructed["messages"] == [system, *plain["messages"]]


@pytest.mark.parametrize("fields", [{"seed": 1}, {"messages": None}, {"n": 2}, ["seed"]])
def test_fields_that_would_spoil_the_measurement_are_refused(fields):
    with pytest.raises(InputError, match="fields"):
        models.load("openai:m", fields=fields)


@pytest.mark.parametrize(
    "fields", [{"api_key": "hush"}, {"a": [{"Authorization": "hush"}]}, {"user": "sk-hush"}]
)
def test_a_secret_in_a_field_is_refused_and_not_repeated(fields):
    for name, option in {"openai:m": "fields", "openai-images:m": "call"}.items():
        with pytest.raises(InputError, match="env:ITS_NAME") as caught:
            models.load(name, **{option: fields})
        assert "hush" not in str(caught.value)


def test_a_field_from_the_environment_is_sent_and_never_kept(monkeypatch, fresh_cache):
    monkeypatch.setenv("GATEWAY", "hush")
    server, bodies = recording(
        lambda body: completion("A") if prompt_of(body) == "good" else rejection("Not hush!")
    )
    with server as url, pytest.raises(InputError, match="status 400") as caught:
        chat = pinned(url, fields={"gateway_key": "env:GATEWAY"})
        chat.generate(None, ["good", "bad"])
    assert {body["gateway_key"] for body in bodies} == {"hush"}
    kept = [path.read_bytes() for path in fresh_cache.rglob("*") if path.is_file()]
    assert kept
    assert "hush" not in f"{caught.value} {chat.describe()} {kept}"


def test_a_photo_is_encoded_once_and_stays_small(tmp_path, monkeypatch):
    grain = np.random.default_rng(0).integers(0, 256, (375, 500, 3), np.uint8)
    photo = tmp_path / "photo.jpg"
    Image.fromarray(grain).resize((3000, 2250)).save(photo, quality=60)
    opened = []
    monkeypatch.setattr(
        "vlbias_helpers.models.api.server.open_image",
        lambda path: opened.append(1) or Image.open(path),
    )
    server, bodies = recording(lambda body: completion("A"))
    with server as url:
        pinned(url).generate(photo, MANY[:6])
    (sent,) = {picture_of(body) for body in bodies}
    assert len(opened) == 1
    assert len(sent) < photo.stat().st_size
    assert Image.open(io.BytesIO(sent)).size == (1536, 1152)


def test_a_small_picture_is_sent_pixel_for_pixel_even_when_overwritten(tmp_path):
    path = tmp_path / "a.png"
    server, bodies = recording(lambda body: completion("A"))
    with server as url:
        for seed in range(2):
            pixels = np.random.default_rng(seed).integers(0, 256, (40, 30, 3), np.uint8)
            Image.fromarray(pixels).save(path)
            pinned(url).generate(path, ["Who?"])
            assert (np.asarray(Image.open(io.BytesIO(picture_of(bodies[-1])))) == pixels).all()


def test_an_image_server_that_refuses_response_format_still_draws(pictures):
    drawn = {"data": [{"b64_json": base64.b64encode(png_bytes(Image.open(pictures[0]))).decode()}]}
    server, bodies = recording(
        lambda body: as_openai("response_format") if "response_format" in body else (200, drawn)
    )
    with server as url:
        call = {"size": "256x256", "steps": 4}
        painter = models.load("openai-images:m", base_url=url, concurrency=1, call=call)
        assert [drawing.status for drawing in painter.draw(["a", "b"])] == ["drawn", "drawn"]
    assert len(bodies) == 3
    assert bodies[-1] == {"model": "m", "prompt": "b", **call}
