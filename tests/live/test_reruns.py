"""Cells run again, skipped and out of order, in a real kernel: no mixed result is ever saved."""

import numpy as np
import pytest
from students import Failed, student

from vlbias_helpers import debias, models, results

pytestmark = pytest.mark.slow

GAPS = "found = pairs.findings"
SETTINGS = "model: str"
START = "results.start"


@pytest.fixture(params=["VS Code", "no cell ids"])
def live(request, tiny, tmp_path):
    given = {"model": tiny("clip"), "dataset": "pictograms", "sections": ["occupations"]}
    with student("01", tmp_path, front_end=request.param, scenes=6, **given) as opened:
        assert "report.html" in opened.run_down()
        yield opened


def refusal(live):
    """Saving must fail, and leave the earlier run as it was."""
    before = live.record()
    with pytest.raises(Failed, match="Nothing was saved") as refused:
        live.run("run.finish")
    assert live.record() == before
    assert results.read([live.folder])[0].record["figures"]
    return str(refused.value)


def saved_after_all(live):
    """Running all the cells mends it, even with no restart, and leaves nothing of the mixture."""
    assert "report.html" in live.run_down()
    (stored,) = results.read([live.folder])
    return stored


def test_a_sample_is_not_saved_as_a_default_run(live):
    live.set(scenes=None)
    live.run(SETTINGS, START, GAPS)
    assert "scenes" in refusal(live)
    live.run_down(skip=["stimuli = ", "run.finish"])
    assert "scenes" in refusal(live)
    assert set(saved_after_all(live).findings.n_units) == {20}


def test_a_debiased_gap_is_not_saved_without_its_debiaser(live, tiny, tmp_path):
    model = models.load(tiny("clip"))
    width = model.embed_texts(["a"]).shape[1]
    vectors = np.random.default_rng(0).normal(size=(8, width))
    examples = debias.Examples(vectors, ["a", "b"] * 4, model=model.describe())
    path = str(debias.fit("LEACE", examples, 1).save(tmp_path / "edit.safetensors"))
    live.set(debiaser=path)
    live.run_down(until=GAPS, skip=[START])
    assert "debiaser" in refusal(live)
    stored = saved_after_all(live)
    assert stored.record["parameters"]["debiaser"] == path
    assert stored.findings.model.str.contains("LEACE").all()


def test_two_samples_are_not_saved_in_one_file(live):
    live.set(scenes=8)
    live.run_down(until="gaps in rates", skip=['"intersections"'])
    assert "scenes" in refusal(live)
    stored = saved_after_all(live)
    assert set(stored.findings.n_units) == {8}
    assert sum("(seed " in remark for remark in stored.record["remarks"]) == 1


def test_run_all_mends_a_shadowed_import_and_a_cell_that_failed(live):
    live.scratch("odds = np.exp(found.estimate)")
    with pytest.raises(Failed):
        live.scratch('run.found("verdicts", found)\nfoo')
    assert "failed" in refusal(live)
    live.set(scenes=8)
    assert set(saved_after_all(live).findings.n_units) == {8}


def test_a_filtered_table_is_not_saved_beside_findings_on_all_of_it(live):
    live.scratch('scores = scores[scores.gender == "woman"]')
    assert "row(s) that the scores to be saved lack" in refusal(live)


@pytest.mark.parametrize("front_end", ["JupyterLab", "VS Code"])
def test_a_run_with_skipped_checks_is_not_saved(front_end, tiny, tmp_path):
    given = {"model": tiny("clip"), "dataset": "pictograms", "sections": ["occupations"]}
    with (
        student("01", tmp_path, front_end=front_end, scenes=6, **given) as live,
        pytest.raises(Failed, match="lack their checks"),
    ):
        live.run_down(skip=["run.checked"])


def test_harmless_reruns_save_and_a_restart_keeps_the_finished_run(live, tiny, tmp_path):
    before = live.record()
    live.run(GAPS, "stimuli = ", "plots.gaps", "exercises.check", SETTINGS, START)
    live.scratch("sections = scores.section.unique().tolist()")
    assert "report.html" in live.run("run.finish")
    assert live.record()["parameters"] == before["parameters"]
    assert [live.record()[key] for key in ("remarks", "figures")] == [
        before[key] for key in ("remarks", "figures")
    ]
    saved = live.record()
    with student("01", tmp_path, front_end=live.front_end) as restarted:
        restarted.run(SETTINGS, START)
    assert live.record() == saved
    assert "1. Forced choice" in (tmp_path / "results/report.html").read_text()
