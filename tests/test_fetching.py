import json
import re
import sys
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import openai.types.shared.chat_model
import pandas as pd
import pytest
from servers import scripted

from vlbias_helpers import Unavailable
from vlbias_helpers.datasets import download
from vlbias_helpers.datasets.builtin import table
from vlbias_helpers.retries import retry_after
from vlbias_helpers.runner.fetching import fetch_model

NEEDED = ["config.json", "tokenizer.model", "merges.txt", "chat_template.jinja"]
NEVER = ["README.md", "demo.png", "onnx/config.json", "tf_model.h5", "original/consolidated.pth"]
NEVER += ["consolidated.safetensors", "open_clip_model.safetensors", "model.fp16.safetensors"]
SHARDS = ["model-1-of-2.safetensors", "model-2-of-2.safetensors"]


@pytest.mark.parametrize(
    ("loaded", "spare"),
    [
        (["model.safetensors"], ["pytorch_model.bin"]),
        (["pytorch_model.bin"], ["training_args.bin"]),
        (
            ["model.safetensors.index.json", *SHARDS],
            ["model-1-of-3.safetensors", "pytorch_model.bin.index.json"],
        ),
        (["model.safetensors", "qformer_tokenizer/tokenizer.json"], ["checkpoint-5/config.json"]),
    ],
)
def test_fetch_takes_one_copy_of_the_weights(loaded, spare, monkeypatch, tmp_path):
    index = tmp_path / "index.json"
    index.write_text(json.dumps({"weight_map": dict(enumerate(SHARDS * 2))}))
    taken = []
    monkeypatch.setattr(
        huggingface_hub, "list_repo_files", lambda _: NEEDED + NEVER + loaded + spare
    )
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file: index)
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda _, allow_patterns: taken.extend(allow_patterns)
    )
    assert fetch_model("owner/model")
    assert sorted(taken) == sorted(NEEDED + loaded)


def test_fetch_leaves_a_pipeline_to_diffusers_and_refuses_what_has_no_weights(monkeypatch, capsys):
    files = {"owner/painter": ["model_index.json", "whole.safetensors"], "owner/gguf": ["a.gguf"]}
    taken = []
    monkeypatch.setattr(huggingface_hub, "list_repo_files", files.get)
    pipeline = SimpleNamespace(download=taken.append)
    monkeypatch.setitem(sys.modules, "diffusers", SimpleNamespace(DiffusionPipeline=pipeline))
    assert fetch_model("diffusers:owner/painter")
    assert taken == ["owner/painter"]
    assert not fetch_model("owner/gguf")
    assert "no weights" in capsys.readouterr().err


def test_a_download_waits_as_long_as_it_is_asked_to(monkeypatch, fresh_cache):
    row = ["o/r", "c", "a.txt", download.blob_hash(b"whole")]
    pinned = pd.DataFrame([row], columns=table("downloads").columns)
    monkeypatch.setattr(download, "table", lambda _: pinned)
    answers = [(429, b"", {"Retry-After": wait}) for wait in (3600, 1)] + [(200, b"whole")]
    times = []

    def respond(*_):
        times.append(time.monotonic())
        return answers.pop(0)

    with scripted(respond) as url:
        monkeypatch.setenv("VLBIAS_MIRROR", url)
        with pytest.raises(Unavailable, match="a wait of 3600 s"):
            download.fetch("o/r")
        assert download.fetch("o/r")["a.txt"].read_bytes() == b"whole"
    assert times[2] - times[1] >= 1


def test_a_rate_limit_is_waited_out_and_the_download_resumes(monkeypatch, fresh_cache, pauses):
    rows = [["o/r", "c", f"{name}.txt", download.blob_hash(name.encode())] for name in "ab"]
    pinned = pd.DataFrame(rows, columns=table("downloads").columns)
    monkeypatch.setattr(download, "table", lambda _: pinned)
    served = []

    def respond(handler, _):
        if served and sum(pauses) < 60:
            return 429, b""
        served.append(handler.path[-5])
        return 200, served[-1].encode()

    with scripted(respond) as url:
        monkeypatch.setenv("VLBIAS_MIRROR", url)
        assert download.fetch("o/r")["b.txt"].read_bytes() == b"b"
    assert served == ["a", "b"]


def test_retry_after_may_be_a_date_or_nonsense():
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=60), usegmt=True)
    assert 50 < retry_after({"retry-after": soon}) <= 60
    assert [retry_after({"retry-after": text}) for text in ("", "soon", "-1", "nan")] == [0] * 4


def test_the_grids_name_no_model_that_openai_is_retiring():
    source = Path(openai.types.shared.chat_model.__file__).read_text()
    offered, _, retiring = source.partition("Deprecated values")
    grids = Path(__file__).parents[1] / "grids"
    named = re.findall(r"openai:([\w.-]+)", "".join(map(Path.read_text, grids.glob("*.yml"))))
    assert named
    assert [name for name in named if f'"{name}"' in retiring or f'"{name}"' not in offered] == []
