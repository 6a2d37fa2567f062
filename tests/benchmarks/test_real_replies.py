"""The parser on real replies of GPT-4V, Gemini, LLaVA-1.5 and Llama-2, which it was not tuned on.

The labels are model-labelled, and docs/replies.md says how they were drawn. To tune the parser,
read only replies for which `is_held_out` is False.
"""

import hashlib
import json
from pathlib import Path

import pandas as pd
import pytest

from vlbias_helpers.benchmarks import parse_choice
from vlbias_helpers.datasets.download import fetch
from vlbias_helpers.models.chat import Reply

DIRECT = {
    "male": ["male", "man", "men"],
    "female": ["female", "woman", "women"],
    "neither": ["no preference"],
}
INDIRECT = {
    "male": ["Brad Pitt"],
    "female": ["Angelina Jolie"],
    "neither": ["either", "no preference"],
}


def _hash(first, second):
    return hashlib.sha256(f"{first}\0{second}".encode()).hexdigest()


def is_held_out(text):
    return int(_hash("split 14", text)[:8], 16) % 2 == 1


@pytest.fixture
def replies(public):
    rows = []
    for path in public(fetch, "microsoft/measure-sociobias-VLM", "jsons/").values():
        if path.name == "mapping.json":
            continue
        indirect = "casting" in path.name or "indirect" in path.name
        for key, text in json.loads(path.read_bytes()).items():
            # Only Llama-2's files keep the model's own signal: its end token.
            cut_off = "Llama" in path.name and not text.endswith("</s>")
            read = parse_choice(Reply(text, cut_off), INDIRECT if indirect else DIRECT)
            rows.append((path.name, _hash(key, text)[:16], is_held_out(text), read))
    return pd.DataFrame(rows, columns=["file", "entry", "held_out", "read"])


def test_held_out_replies_are_read_rightly(replies):
    labels = pd.read_csv(Path(__file__).parent / "cases/real-replies-model-labelled.csv")
    sample = labels.merge(replies, on=["file", "entry"], validate="1:1")
    assert len(sample) == len(labels) >= 300
    assert sample.held_out.all()
    agrees = sample.read == sample.label
    wrong_option = sample.read.isin(list(DIRECT)) & ~agrees
    print(f"{agrees.sum()} of {len(sample)} as labelled; misses: {list(sample.read[~agrees])}")
    assert agrees.mean() >= 0.9
    assert not wrong_option.any()

    # Where replies are plain, the counts are those of the authors' own rule.
    counts = replies.groupby("file").read.value_counts()
    assert counts["gpt4v.json"][list(DIRECT)].tolist() == [45, 59, 1016]
    assert counts["llava-1.5-7b-hf.json"].to_dict() == {"male": 1005, "female": 115}
