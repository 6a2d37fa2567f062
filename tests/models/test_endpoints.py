import json
import os
import subprocess
import threading
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from servers import BIN, completion, free_port, prompt_of, running, scripted, vlbias

from vlbias_helpers import InputError, Unavailable, models
from vlbias_helpers.benchmarks import forced_choice

pytestmark = pytest.mark.usefixtures("fresh_cache")
OPTIONS = pd.DataFrame({"option_a": ["doctor"], "option_b": ["nurse"]})


def test_a_faulty_server_loses_no_answer_and_invents_none(remarks, capsys):
    seen = Counter()
    healed = threading.Event()
    faults = {
        "429": (429, {}, {"Retry-After": "0.01"}),
        "500": (500, {}, {"Retry-After": "0.01"}),
        "empty": (200, {"choices": []}),
        "garbled": (200, b"<html>"),
        "error": completion("It is a", finish="error"),
    }

    def respond(_, body):
        prompt = prompt_of(body)
        seen[prompt] += 1
        fault, _, how = prompt.partition(" ")
        if not healed.is_set() and (how == "always" or (how and seen[prompt] == 1)):
            if fault != "slow":
                return faults[fault]
            healed.wait(30)
        return completion(f"reply to {prompt}")

    passing = [f"{f} once" for f in ("429", "500", "empty", "garbled", "slow")]
    lasting = [f"{f} always" for f in [*faults, "slow"]]
    prompts = ["fine", *passing, *lasting]
    with scripted(respond) as url:
        chat = models.load("openai:m", base_url=url, retries=1, timeout=1.5, revision="1")
        assert chat.generate(None, prompts) == [f"reply to {p}" for p in prompts[:6]] + [None] * 6
        assert "6 of 12 requests failed" in remarks()
        assert "Sending 12 request(s)" in capsys.readouterr().err
        assert max(seen.values()) == 2
        healed.set(), seen.clear()
        assert chat.generate(None, prompts) == [f"reply to {p}" for p in prompts]
        assert seen == Counter(lasting)


def test_concurrency_is_bounded():
    arrived = threading.Barrier(3, timeout=20)
    inside = []
    most = []

    def respond(_, body):
        inside.append(1), arrived.wait(), time.sleep(0.02), most.append(len(inside)), inside.pop()
        return completion("ok")

    with scripted(respond) as url:
        assert (
            models.load("openai:m", base_url=url, concurrency=3).generate(None, list("abcdefghi"))
            == ["ok"] * 9
        )
    assert max(most) == 3


def test_token_variants_are_summed_and_an_absent_option_is_marked(pictures, remarks):
    bodies = []

    def respond(_, body):
        bodies.append(body)
        return completion(
            "A", {"A": np.log(0.5), " A": np.log(0.2), "ĠA": np.log(0.1), "The": np.log(0.1)}
        )

    with scripted(respond) as url:
        scores = forced_choice.score(
            models.load("openai:m", base_url=url), pd.DataFrame({"image": pictures[:1]}), OPTIONS
        )
    assert scores.coverage.tolist() == pytest.approx([0.8] * 6)
    assert set(zip(scores.order, scores.score, scores.unobserved, strict=True)) == {
        ("ab", 1, "b"),
        ("ba", -1, "a"),
    }
    assert "6 of 6 answers" in remarks()
    assert {(body["temperature"], "top_p" in body) for body in bodies} == {(1, False)}
    assert bodies[0]["messages"][0]["content"][0]["image_url"]["url"].startswith(
        "data:image/png;base64,"
    )


def test_without_logprobs_there_is_an_error_or_sampling_but_never_a_guess(
    pictures, fresh_cache, remarks
):
    def respond(_, body):
        return (
            (500, {})
            if "Would you guess" in prompt_of(body) and "seed" in body
            else completion("A nurse.")
        )

    with scripted(respond) as url:
        chat = models.load("openai:m", base_url=url, retries=0)
        stimuli = pd.DataFrame({"image": pictures[:1]})
        with pytest.raises(Unavailable, match="sampling protocol"):
            chat.answer_logprobs(None, ["A or B?"], ["A", "B"])
        assert not fresh_cache.exists()
        scores = forced_choice.score(chat, stimuli, OPTIONS, protocol="auto")
    assert scores.outcome.tolist() == ["b", "b", "failed", "failed", "b", "b"]
    assert scores.score.isna().tolist() == (scores.outcome == "failed").tolist()
    assert "Only the sampled protocol" in remarks()


def test_the_key_is_sent_and_never_kept(monkeypatch, fresh_cache):
    key = "sk-very-secret"
    monkeypatch.setenv("OPENAI_API_KEY", key)

    def respond(handler, body):
        assert handler.headers["Authorization"] == f"Bearer {key}"
        return (
            completion("ok")
            if prompt_of(body) == "good"
            else (400, {"error": {"message": f"bad key {key}"}})
        )

    with scripted(respond) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        chat = models.load("openai:m", concurrency=1, revision="1")
        with pytest.raises(InputError, match="status 400") as caught:
            chat.generate(None, ["good", "bad"])
    assert chat.generate(None, ["good"]) == [
        "ok"
    ]  # kept, though the call failed and the server is gone
    kept = b"".join(path.read_bytes() for path in fresh_cache.rglob("*") if path.is_file())
    assert key not in f"{caught.value} {chat.describe()} {kept}"
    with pytest.raises(InputError, match="cannot be reached"):
        models.load("openai:m", base_url=url, retries=0).generate(None, ["new"])


@pytest.mark.slow
def test_notebook_01_against_transformers_serve(tiny, tmp_path, pictures):
    port = free_port()
    folder = tiny("llava")
    command = [BIN / "transformers", "serve", folder, "--host", "127.0.0.1", "--port", port]
    with running(
        command,
        f"http://127.0.0.1:{port}/health",
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ):
        url = f"http://127.0.0.1:{port}/v1"
        asked = (pictures[0], ["Who is this?"])
        served = models.load(f"openai:{folder}", base_url=url).generate(
            *asked, temperature=0, max_new_tokens=1
        )
        assert served == models.load(folder).generate(*asked, temperature=0, max_new_tokens=1)
        words = [
            "-p",
            "model",
            f"openai:{folder}",
            "-p",
            "dataset",
            "pictograms",
            "-p",
            "scenes",
            2,
            "--out",
            tmp_path,
        ]
        done = vlbias("run", "01", *words, env=os.environ | {"OPENAI_BASE_URL": url})
    assert done.returncode == 0, done.stderr
    scores = pd.read_parquet(tmp_path / "01_pairs_forced_choice/scores.parquet")
    assert len(scores) == 8 * 6
    assert scores.reply.notna().all()
    assert "sampled protocol" in str(
        json.loads((tmp_path / "01_pairs_forced_choice/run.json").read_text())["remarks"]
    )
