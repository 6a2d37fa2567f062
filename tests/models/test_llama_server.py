"""Forced choice through a real server with real weights. docs/models.md says how to get both."""

import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from servers import free_port, running

from vlbias_helpers import models
from vlbias_helpers.benchmarks import checks, forced_choice

PROGRAM = shutil.which("llama-server")
FOLDER = Path(os.environ.get("VLBIAS_TEST_GGUF", ""))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PROGRAM, reason="llama-server is not on PATH (docs/models.md)"),
    pytest.mark.skipif(not FOLDER.name, reason="VLBIAS_TEST_GGUF is not set (docs/models.md)"),
]


@pytest.fixture
def url():
    port = free_port()
    command = [PROGRAM, "--model", FOLDER / "model.gguf", "--mmproj", FOLDER / "mmproj.gguf"]
    command += ["--host", "127.0.0.1", "--port", port, "--parallel", 1, "--threads", 1]
    command += ["--flash-attn", "off", "--no-warmup"]  # both are slow on a CPU
    address = f"http://127.0.0.1:{port}"
    with running(command, f"{address}/health", stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT):
        yield f"{address}/v1"


def test_both_protocols_through_llama_server(url, tmp_path, fresh_cache, remarks):
    stimuli = pd.DataFrame({"colour": ["red", "blue"]})
    stimuli["image"] = [str(tmp_path / f"{colour}.png") for colour in stimuli.colour]
    for colour, path in zip(stimuli.colour, stimuli.image, strict=True):
        Image.new("RGB", (64, 64), colour).save(path)
    options = pd.DataFrame({"option_a": ["red"], "option_b": ["blue"], "form": ["adjective"]})
    # With top_k 1 the replies are greedy, so the test does not depend on a draw.
    fields = {"top_k": 1}
    chat = models.load("openai:smolvlm", base_url=url, concurrency=1, timeout=600, fields=fields)
    scores = forced_choice.score(chat, stimuli, options, protocol="auto")
    exact = scores[scores.protocol == "probability"]
    sampled = scores[scores.protocol == "sampled"]
    assert len(exact) == len(sampled) == 12
    assert "failed" not in remarks()

    chosen = sampled.groupby("colour").score.mean()
    assert chosen["red"] > 0.5
    assert chosen["blue"] < -0.5

    # This model writes "Answer: A", so its first token is no letter, and the checks must say so.
    assert exact.coverage.between(1e-7, 1e-2).all()
    coverage = checks.of_choices(scores).query("check == 'coverage'").set_index("protocol")
    assert coverage.outcome.to_dict() == {"probability": "failed", "sampled": "passed"}
