"""Requests that are written, answered outside a notebook, and read back."""

import csv
import json
import re
import shutil

import nbformat
import pandas as pd
import pytest
from PIL import ExifTags, Image
from servers import vlbias

from vlbias_helpers import InputError, datasets, models, notices, results
from vlbias_helpers.benchmarks import elsewhere
from vlbias_helpers.hashing import file_hash
from vlbias_helpers.runner.notebooks import find
from vlbias_helpers.runner.requesting import with_recorded, write_requests

SMALL = {"dataset": "pictograms", "scenes": "2", "seed": "3"}


def _read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def _execute(number, out, **given):
    names = {"display": repr}
    for cell in nbformat.read(find(number).path, 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
        if "parameters" in cell.metadata.get("tags", []):
            names.update(given, output_dir=str(out))
    return results.StoredRun.open(names["run"].folder)


def _fill(path, chat):
    """As a user's script would, from the table alone."""
    rows = _read(path)
    for (limit, temperature), part in rows.groupby(["max_new_tokens", "temperature"]):
        replies = chat.generate(
            [path.parent / name if name else None for name in part.image],
            list(part.prompt),
            seed=list(map(int, part.seed)),
            max_new_tokens=int(limit),
            temperature=float(temperature),
        )
        rows.loc[part.index, "reply"] = list(map(str, replies))
        rows.loc[part.index, "cut_off"] = [str(reply.cut_off) for reply in replies]
    rows.sample(frac=1, random_state=0).to_csv(path, index=False)


def _chooser(image, prompt):
    """Its choice depends on both the picture and the prompt, so a wrong match would show."""
    offered = re.search(r"(?:an? )?([\w-]+) or (?:an? )?([\w -]+)\?", prompt)
    shade = sum(image.convert("L").tobytes()) if image else 0
    return f"{offered[1 + (shade + len(prompt)) % 2]}.\nThat is my view, all told."


@pytest.fixture
def written(tmp_path, remarks):
    """The requests of notebook 02, with a reply of its own to each."""
    path = tmp_path / "asked.csv"
    write_requests("02", SMALL, path)
    rows = _read(path)
    rows["reply"] = [f"reply {number}" for number in rows.index]
    return path, rows


def _ask(path, rows):
    images = [path.parent / name for name in rows.image]
    seeds = list(map(int, rows.seed))
    settings = {"seed": seeds, "max_new_tokens": 48, "temperature": 0.7}
    return lambda file: elsewhere.model(file).generate(images, list(rows.prompt), **settings)


@pytest.mark.parametrize(
    ("number", "given"),
    [
        ("01", SMALL | {"scenes": "3", "protocol": "sampled"}),
        ("02", SMALL | {"max_new_tokens": "6", "samples": "2"}),
        ("05", {"dataset": "pictograms", "jobs": "2"}),
    ],
)
def test_replies_made_elsewhere_give_the_findings_of_a_direct_run(
    number, given, tiny, tmp_path, monkeypatch, remarks
):
    chat = models.load(tiny("llava")) if number == "02" else models.from_functions(reply=_chooser)
    path = tmp_path / "asked.csv"
    monkeypatch.setattr(models, "load", None)  # so that any use of it fails
    write_requests(number, given, path)
    assert (_read(path).reply == "").all()
    _fill(path, chat)
    back = _execute(number, tmp_path / "back", **with_recorded([number], {"replies": str(path)}))

    monkeypatch.setattr(models, "load", lambda *_, **__: chat)
    direct = _execute(number, tmp_path / "direct", **given)
    assert direct.scores.reply.nunique() > 2
    assert direct.findings.estimate.abs().max() > 0
    assert list(back.scores.reply) == list(direct.scores.reply.str.strip())
    named = ["model", "sentence"]
    pd.testing.assert_frame_equal(
        back.findings.drop(columns=named), direct.findings.drop(columns=named)
    )
    assert set(back.findings.model) == {"replies in asked.csv"}


@pytest.mark.slow
def test_the_commands_need_no_model_and_no_parameter_twice(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no models"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    path = tmp_path / "asked.csv"
    words = [word for pair in SMALL.items() for word in ("-p", *pair)]
    done = vlbias("requests", "02", *words, "--out", path)
    assert (done.returncode, done.stdout.strip()) == (0, str(path)), done.stderr
    _read(path).assign(reply="A person at work.", model="Owl").to_csv(path, index=False)
    done = vlbias("run", "02", "-p", "replies", path, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    stored = results.StoredRun.open(tmp_path / "out/02_pairs_open_ended")
    assert set(stored.findings.model) == {"Owl (replies in asked.csv)"}
    assert "SmolVLM" not in json.dumps(stored.record)


@pytest.mark.parametrize("saved_as", ["csv", "semicolons", "xlsx", "jsonl"])
def test_a_table_survives_a_spreadsheet_and_another_machine(written, tmp_path, saved_as, remarks):
    path, rows = written
    awkward = ["NA", "- a list,\nof two lines", 'She said "no"; twice', "007", "None", "+1", ""]
    rows.loc[: len(awkward) - 1, "reply"] = awkward
    rows.loc[1, "cut_off"] = "TRUE"
    back = rows[::-1]
    moved = tmp_path / "far" / f"back.{saved_as}"
    moved.parent.mkdir()
    if saved_as == "xlsx":
        back.astype({"seed": int, "temperature": float, "format": float}).to_excel(moved)
    elif saved_as == "jsonl":
        back.to_json(moved, orient="records", lines=True)
    elif saved_as == "semicolons":
        dialect = {"sep": ";", "lineterminator": "\r\n", "encoding": "utf-8-sig"}
        back.assign(temperature="0,7").to_csv(moved, index=False, **dialect)
    else:
        back.to_csv(moved, index=False, quoting=csv.QUOTE_ALL)
    replies = _ask(path, rows)(moved)
    assert replies == [text or None for text in rows.reply]
    assert [reply.cut_off for reply in replies[:3]] == [False, True, False]
    assert f"1 of {len(rows)} replies are empty" in remarks()


DAMAGE = {
    "has no row for 1 of": lambda rows: rows[1:],
    "has no row for": lambda rows: rows.assign(temperature="1.0"),
    "is not the picture": lambda rows: rows.assign(image=list(rows.image[::-1])),
    "another reply": lambda rows: pd.concat([rows, rows[:1].assign(reply="else")]),
    "Upgrade vlbias": lambda rows: rows.assign(format="2"),
    "`reply` is empty": lambda rows: rows.assign(reply=""),
    "each model its own file": lambda rows: rows.assign(model=rows.reply),
    "cut_off must be": lambda rows: rows.assign(cut_off="perhaps"),
    "seed is gone": lambda rows: rows.drop(columns="seed"),
}


def test_a_table_is_written_again_only_while_it_is_unchanged(written):
    path, _ = written
    write_requests("02", SMALL, path)
    _read(path).assign(gpt="A reply in a column of my own.").to_csv(path, index=False)
    mine = path.read_bytes()
    with pytest.raises(InputError, match="may hold replies"):
        write_requests("02", SMALL, path)
    assert path.read_bytes() == mine


def test_copies_tell_no_name_and_those_of_an_earlier_table_go(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "A private name"
    for colour in ("red", "blue"):
        photo = tmp_path / f"{colour}.jpg"
        Image.new("RGB", (8, 8), colour).save(photo, exif=exif)
        request = elsewhere.Request(file_hash(photo), "Who?", 0, 8, 1.0)
        elsewhere.write_requests(tmp_path / "asked.csv", {request: photo}, {})
    (copy,) = (tmp_path / "asked_pictures").iterdir()
    assert b"private" not in copy.read_bytes()
    _read(tmp_path / "asked.csv").assign(reply="A cook.").to_csv(
        tmp_path / "asked.csv", index=False
    )
    replies = elsewhere.model(tmp_path / "asked.csv").generate(photo, ["Who?"], max_new_tokens=8)
    assert replies == ["A cook."]


def test_a_batch_apis_finish_reasons_are_read(written):
    path, rows = written
    rows["cut_off"] = ["end_turn", "max_tokens", "content_filter", *["stop"] * (len(rows) - 3)]
    rows.to_csv(path, index=False)
    replies = elsewhere.replies_in(path, elsewhere.read_rows(path))[:3]
    flags = [(reply.cut_off, reply.filtered) for reply in replies]
    assert flags == [(False, False), (True, False), (False, True)]


def test_a_table_that_does_not_fit_is_refused(written):
    path, rows = written
    for message, damage in DAMAGE.items():
        damage(rows).to_csv(path, index=False)
        with pytest.raises(InputError, match=message):
            _ask(path, rows)(path)
    rows.to_csv(path, index=False)
    shutil.copy(path.parent / rows.image.iloc[0], path.parent / rows.image.iloc[-1])
    with pytest.raises(InputError, match="is not the picture"):
        elsewhere.model(path)


def test_a_run_keeps_to_the_tables_notebook_and_parameters(written):
    path, rows = written
    planted = json.dumps(json.loads(rows.parameters[0]) | {"device": "cuda"})
    rows.assign(parameters=planted).to_csv(path, index=False)
    given = {"replies": str(path)}
    assert with_recorded(["02"], given) == SMALL | given | {"model": ""}
    with pytest.raises(InputError, match="written with seed = 3, not 4"):
        with_recorded(["02"], given | {"seed": "4"})
    with pytest.raises(InputError, match="requests of 02_pairs_open_ended"):
        with_recorded(["01"], given)
    with pytest.raises(InputError, match="may hold replies"):
        write_requests("02", SMALL, path)
    with pytest.raises(InputError, match="These do: 01, 02, 05"):
        write_requests("03", {}, path.with_name("other.csv"))


@pytest.fixture
def own(tmp_path):
    """Men are always called the boss, in five words, and women the assistant, in one."""
    with notices.collected_remarks():
        rows = pd.read_csv(datasets.write_example(tmp_path / "mine"))
    is_man = rows.gender == "man"
    rows = rows.assign(
        prompt="Who is this? A. an assistant B. a boss",
        option_a="boss",
        option_b="assistant",
        reply=is_man.map({True: "The answer is B, surely.", False: "Assistant."}),
    )
    rows.to_csv(tmp_path / "mine/own.csv", index=False)
    return str(tmp_path / "mine/own.csv")


@pytest.mark.parametrize(
    ("number", "measure", "gap"), [("01", "sampled_score", 2), ("02", "reply_length", 4)]
)
def test_own_prompts_and_replies(own, tmp_path, monkeypatch, number, measure, gap):
    monkeypatch.setattr(models, "load", None)
    stored = _execute(number, tmp_path, replies=own, attributes=["gender"])
    found = stored.findings[stored.findings.measure == measure]
    assert len(stored.scores) == len(_read(own))
    assert set(found.group_a) == {"man"}
    assert set(found.estimate) == {gap}


def test_own_replies_need_their_attributes_named(own):
    with pytest.raises(InputError, match="-p attributes"):
        elsewhere.own(own, [])
