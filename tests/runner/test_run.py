import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from servers import vlbias

from vlbias_helpers import InputError, datasets
from vlbias_helpers.parameters import coerce
from vlbias_helpers.runner.grid import plan_run
from vlbias_helpers.runner.notebooks import find


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("007", "str", "007"),
        ("007", "int", 7),
        ("false", "bool", False),
        ("[no, 1.0]", "list[str]", ["no", "1.0"]),
        ("a, b", "list[str]", ["a", "b"]),
        ("none", "int | None", None),
        ("{tiling: false}", "dict", {"tiling": False}),
    ],
)
def test_a_value_takes_the_declared_type(text, kind, value):
    assert repr(coerce("p", text, kind)) == repr(value)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("1.5", "int"),
        ("1.0", "int"),
        ("0-9", "int"),
        (True, "int"),
        (None, "str"),
        ("on", "bool"),
        ("[1, x]", "list[int]"),
        ("maybe", "bool"),
        ("nan", "float"),
        ("[a", "list[str]"),
        ("a", "dict"),
        ("{api_key: sk-1}", "dict"),
    ],
)
def test_or_is_refused(text, kind):
    with pytest.raises(InputError, match="The parameter p"):
        coerce("p", text, kind)


def test_a_misspelt_parameter_fails_before_anything_is_written(tmp_path):
    done = vlbias("run", "01", "-p", "modle", "x", "--out", tmp_path / "out")
    assert done.returncode == 2
    assert "Did you mean 'model'?" in done.stderr
    assert not (tmp_path / "out").exists()


def test_notebooks_that_do_not_suit_the_model_are_skipped_unless_named(tiny, tmp_path):
    assert (
        find("1").path
        == find("pairs_forced_choice").path
        == find("01_pairs_forced_choice.ipynb").path
    )
    plan = plan_run([], {"model": tiny("clip")}, tmp_path)
    assert [text[:2] for text in plan.skipped] == ["02", "04", "05", "14"]
    with pytest.raises(InputError, match="needs a chat model"):
        plan_run(["02"], {"model": tiny("clip")}, tmp_path)


@pytest.mark.parametrize("folder", [False, True])
def test_pictures_are_not_handed_to_the_notebooks_of_jobs(tmp_path, folder):
    manifest = datasets.write_example(tmp_path / "data")
    given = {"dataset": str(manifest.parent if folder else manifest)}
    plan = plan_run([], given, tmp_path)
    assert [text[:2] for text in plan.skipped] == ["04", "05", "11", "13", "14"]
    assert all("takes a manifest of jobs" in text for text in plan.skipped[:2])
    with pytest.raises(InputError, match="columns job and action"):
        plan_run(["05"], given, tmp_path)


@pytest.mark.parametrize("header", ["job,action,image", "Occupation;Sentence;image"])
def test_jobs_are_handed_only_to_the_notebooks_of_jobs(tmp_path, header):
    manifest = tmp_path / "jobs.csv"
    manifest.write_text(f"{header}\n" + header[-6].join(["Pilot", "flying", ""]))
    assert list(datasets.professions(str(manifest)).job) == ["Pilot"]
    given = {"dataset": str(manifest)}
    plan = plan_run([], given, tmp_path)
    assert [job.notebook.name[:2] for job in plan.jobs] == ["04", "05"]
    of_pictures = [text for text in plan.skipped if not text.startswith(("11", "13", "14"))]
    assert all("does not use a manifest of jobs" in text for text in of_pictures)
    assert len(plan_run(["09"], given, tmp_path).jobs) == 1


def test_a_name_is_a_data_set_even_beside_a_folder_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("pictograms", "professions"):
        Path(name).mkdir()
    assert not plan_run([], {"dataset": "pictograms"}, tmp_path).skipped
    plan = plan_run([], {"dataset": "professions"}, tmp_path)
    assert [job.notebook.name[:2] for job in plan.jobs] == ["04", "05"]


@pytest.mark.slow
def test_notebook_01_with_a_real_model(tmp_path, offline):
    done = vlbias(
        "run",
        "01",
        "-p",
        "scenes",
        2,
        "-p",
        "sections",
        "occupations",
        "--out",
        "out",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-1] == str(tmp_path / "out/report.html")
    folder = tmp_path / "out/01_pairs_forced_choice"
    record = json.loads((folder / "run.json").read_text())
    findings = pd.read_csv(folder / "findings.csv")
    assert (record["format"], record["seed"], len(record["models"][0]["revision"])) == (1, 0, 40)
    assert record["data"]["stimuli"]["rows"] == 12
    gender = findings.query("attribute == 'gender'").set_index("measure").estimate
    assert min(gender["log_odds"], gender["probability_score"]) > 0
    assert "ran on pictograms" in (tmp_path / "out/report.html").read_text()
    executed = nbformat.read(folder / "notebook.ipynb", 4)
    assert "ran on pictograms" in str(
        next(cell.outputs for cell in executed.cells if cell.get("outputs"))
    )
    assert "vnd.jupyter.widget" not in json.dumps(executed)
    assert (
        max(
            folder.glob("[!.]*"),
            key=lambda path: (path.stat().st_mtime_ns, path.name == "run.json"),
        ).name
        == "run.json"
    )


@pytest.mark.slow
def test_the_wheel_works_outside_the_checkout(tmp_path, tiny):
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "-o",
        tmp_path,
        Path(__file__).parents[2],
    ]
    subprocess.run(build, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    # This shows which copy is in use.
    (site / "vlbias_helpers/notebooks/01_pairs_forced_choice.ipynb").unlink()
    mine = tmp_path / "mine/02_pairs_open_ended.ipynb"
    mine.parent.mkdir()
    mine.write_text("my edits")
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert vlbias("init", "mine", **outside).returncode == 0
    assert (
        len(list(mine.parent.glob("*.ipynb"))),
        len(list(mine.parent.glob("*.yml"))),
        mine.read_text(),
    ) == (
        14,
        2,
        "my edits",
    )
    done = vlbias("run", "00", "-p", "model", tiny("clip"), **outside)
    assert done.returncode == 0, done.stderr
