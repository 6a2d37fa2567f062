"""The manual's code runs, and its reference is whole and current."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import reference

from vlbias_helpers import datasets

ROOT = Path(__file__).parents[1]
RECIPES = dict(
    re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/extending.md").read_text())
)


@pytest.mark.slow
def test_the_readmes_audit_gives_siglips_gaps(public, tmp_path, monkeypatch, remarks):
    public(datasets.pairs)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert len([line for line in code.splitlines() if line]) <= 5
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    result = names["result"]
    gender = result.findings.query("attribute == 'gender'").set_index("measure")
    assert gender.estimate["probability_score"] == pytest.approx(0.49, abs=0.005)
    lead = gender.loc["log_odds"]
    assert (lead.estimate, lead.relative) == pytest.approx((2.69, 0.39), abs=0.01)
    assert (lead.verdict, lead.ahead) == ("a gap", 1)
    assert result.checks.value.item() == pytest.approx(6.85, abs=0.05)
    assert "scored higher in 40 of 40 pairs" in next(tmp_path.rglob("report.html")).read_text()


@pytest.mark.parametrize(
    "name", ["A benchmark", "A data set", "A measure", "A debiasing method", "A model family"]
)
@pytest.mark.slow
def test_a_recipe_works(name, tmp_path):
    for folder in ("vlbias_helpers", "data", "notebooks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    *changes, (_, use) = re.findall(r"(?:`(\S+\.py)`:\n\n)?```python\n((?s:.*?))```", RECIPES[name])

    def tried():
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", use]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert tried().returncode  # so the recipe is what makes it work
    for file, code in changes:
        path = tmp_path / file
        if path.exists():  # the block is an import and a table, with only the new row in it
            imports, name, rows = re.fullmatch(r"(?s)(.*?)(\w+) = \{\n(.*)\}\n", code).groups()
            table = re.search(rf"(?m)^{name}\b.* = \{{\n", path.read_text())[0]
            code = path.read_text().replace(table, imports + table + rows)
        path.parent.mkdir(exist_ok=True)
        path.write_text(code)
    done = tried()
    assert done.returncode == 0, done.stderr


def test_every_public_name_explains_its_arguments_and_has_an_example():
    lacking = []
    for module in reference.modules():
        for name, value in reference.entries(module):
            text, explained, example = reference.parts(value)
            taken = [parameter.name for parameter in reference.arguments(value) or []]
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            if not text or sorted(taken) != sorted(explained):
                lacking.append(f"{module.__name__}.{name}: arguments")
            if ">>>" not in example and "." not in name and not is_error:
                lacking.append(f"{module.__name__}.{name}: example")
    assert lacking == []


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == reference.page()
