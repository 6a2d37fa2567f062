"""What must be refused before a kernel starts, and what a sweep must not resume."""

import sys
from pathlib import Path

import pytest

from vlbias_helpers import InputError, results
from vlbias_helpers.runner.grid import plan_run, plan_sweep
from vlbias_helpers.runner.notebooks import find


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(
    ("number", "name", "value"),
    [
        ("08", "budget", "5"),
        ("08", "chat_rank", "-1"),
        ("07", "planted", "30"),
        ("07", "planted", "-3"),
    ],
)
def test_a_value_out_of_range_is_refused_before_anything_is_written(number, name, value):
    with pytest.raises(InputError, match=f"{name} is {value}"):
        plan_run([number], {name: value}, Path("out"))
    notebook = find(number)
    with pytest.raises(InputError, match=f"{name} is {value}"):
        results.start(notebook.name, "A title", notebook.defaults | {name: value})
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("number", "given"),
    [("08", {"budget": "1", "chat_rank": "-1", "chat_model": ""}), ("07", {"planted": "-2"})],
)
def test_a_value_at_its_limit_or_unused_is_taken(number, given):
    assert plan_run([number], given, Path("out")).jobs


@pytest.mark.parametrize(
    ("number", "name", "options"),
    [
        ("01", "model_options", "{fields: {extra: {client_secret: hunter22}}}"),
        ("05", "generator_options", "{call: {user: sk-hunter22}}"),
    ],
)
def test_a_secret_never_reaches_a_notebook_whatever_its_model(number, name, options):
    with pytest.raises(InputError, match="looks like a secret") as refusal:
        plan_run([number], {name: options}, Path("out"))
    assert "hunter22" not in str(refusal.value)


@pytest.mark.parametrize(("options", "resumes"), [("{}", False), ("{revision: one}", True)])
def test_a_sweep_resumes_a_matcher_only_if_its_weights_are_named(options, resumes):
    Path("my_scorer.py").write_text("def match(image, texts):\n    return [0.5 for _ in texts]")
    entry = f"{{model: 'matcher:my_scorer.match', model_options: {options}}}"
    Path("grid.yml").write_text(f"notebooks: ['01']\nmodels: [{entry}]")
    first, second = (plan_sweep(Path("grid.yml"), Path("out")).jobs[0] for _ in range(2))
    assert (first.fingerprint == second.fingerprint) == resumes
