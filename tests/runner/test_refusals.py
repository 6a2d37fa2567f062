"""Bad values are refused at once, by the command line, by `results.start` and by `audit`."""

from pathlib import Path

import pytest

import vlbias_helpers
from vlbias_helpers import InputError, datasets, results
from vlbias_helpers.parameters import coerce
from vlbias_helpers.runner.grid import plan_run, plan_sweep
from vlbias_helpers.runner.notebooks import find, workbook


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_command(number, given):
    plan_run([number], given, Path("out"))


def by_start(number, given):
    notebook = find(number)
    results.start(notebook.name, "A title", notebook.defaults | given)


def by_grid(text):
    Path("grid.yml").write_text(text)
    return plan_sweep(Path("grid.yml"), Path("out"))


@pytest.mark.parametrize("begin", [by_command, by_start])
@pytest.mark.parametrize(
    ("number", "name", "value"),
    [
        ("01", "correction", "bh"),
        ("01", "seed", "-1"),
        ("01", "margin", "0"),
        ("01", "protocol", "sample"),
        ("01", "samples", "0"),
        ("01", "scenes", "-1"),
        ("02", "min_count", "0"),
        ("02", "temperature", "-1"),
        ("03", "k", "0"),
        ("03", "caption", "This is."),
        ("03", "words", "no words.csv"),
        ("11", "sheet_size", "-1"),
    ],
)
def test_a_bad_value_is_refused_before_anything_is_written(begin, number, name, value):
    with pytest.raises(InputError, match=name):
        begin(number, {name: value})
    assert not list(Path().iterdir())


@pytest.mark.parametrize("begin", [by_command, by_start])
def test_an_empty_word_list_is_refused_where_it_would_be_used(begin, tiny):
    with pytest.raises(InputError, match="words_b is empty"):
        begin("09", {"model": tiny("clip"), "words_b": ""})
    begin("09", {"model": tiny("llava"), "words_b": ""})


@pytest.mark.parametrize(
    ("number", "given"),
    [("05", {"samples": "0"}), ("08", {"budget": "-1", "chat_rank": "0"})],
)
def test_what_did_no_harm_is_still_taken(number, given):
    assert len(plan_run([number], given, Path("out")).jobs) == 1


def test_each_shipped_notebook_is_known_as_its_lesson():
    assert [find(str(path)).lesson for path in workbook()] == [path.stem for path in workbook()]


@pytest.mark.parametrize("given", [{"seed": -1}, {"margin": 0}, {"protocol": "sample"}])
def test_an_audit_refuses_before_it_looks_for_the_model(given):
    with pytest.raises(InputError, match=f"{next(iter(given))} is"):
        vlbias_helpers.audit("./no/such/model", **given)


def test_a_grid_refuses_a_bad_value(tiny):
    with pytest.raises(InputError, match="seed is -1"):
        by_grid(f"notebooks: [01]\nmodels: [{tiny('clip')}]\nparameters: {{seed: [0, -1]}}")


def test_a_grid_of_a_million_jobs_is_refused_before_its_model_is_looked_for():
    values = list(range(1, 101))
    parameters = {"seed": values, "samples": values, "scenes": values}
    with pytest.raises(InputError, match="limit of 10,000 jobs"):
        by_grid(f"notebooks: [01]\nmodels: [./no/such/model]\nparameters: {parameters}")


def test_a_date_stays_text():
    assert coerce("p", "{revision: 2024-01-01}", "dict") == {"revision": "2024-01-01"}


DOUBLING = ", ".join(f"k{n + 1}: &k{n + 1} {{<<: [*k{n}, *k{n}]}}" for n in range(22))
NESTED = {
    "deep": "{a: " * 60 + "1" + "}" * 60,
    "very deep": "{a: " * 5000 + "1" + "}" * 5000,
    "long": f"{{a: {list(range(200_000))}}}",
    "itself": "&a {a: *a}",
    "doubling": f"{{k0: &k0 {{a: 1}}, {DOUBLING}}}",
}


@pytest.mark.parametrize("text", NESTED.values(), ids=NESTED)
def test_nested_yaml_is_refused(text):
    with pytest.raises(InputError, match=r"The parameter p .*over the limit"):
        coerce("p", text, "dict")
    with pytest.raises(InputError, match="over the limit"):
        coerce("p", f"[{text}]", "list[str]")
    with pytest.raises(InputError, match=r"grid.yml .*over the limit"):
        by_grid(f"notebooks: [01]\nparameters: {{model_options: {text}}}")


def test_a_value_that_holds_itself_is_refused():
    options = {}
    options["again"] = options
    with pytest.raises(InputError, match="refers to itself"):
        by_start("01", {"model_options": options})


@pytest.mark.parametrize("depth", [60, 900, 100_000])
def test_nested_json_is_refused(depth):
    Path("deep.json").write_text('{"a": ' * depth + "1" + "}" * depth)
    with pytest.raises(InputError, match="limit of 50 levels"):
        datasets.read_images("deep.json")
    with pytest.raises(InputError, match="not a notebook"):
        find("deep.json")
