"""Cells run again, skipped and out of order, in a real kernel: no mixed result is ever saved."""

import numpy as np
import pandas as pd
import pytest
from students import Failed, student

from vlbias_helpers import debias, models, results

GAPS = "found = odds.findings"
SETTINGS = "model: str"
START = "results.start"


@pytest.fixture(params=[True, False], ids=["JupyterLab", "no cell ids"])
def live(request, tiny, tmp_path):
    given = {"model": tiny("clip"), "dataset": "pictograms", "sections": ["occupations"]}
    with student("01", tmp_path, in_lab=request.param, scenes=6, **given) as opened:
        assert "Report: " in opened.run_down()
        yield opened


def refusal(live):
    """Saving must fail, and leave the earlier run as it was."""
    before = live.record()
    with pytest.raises(Failed, match="Nothing was saved") as refused:
        live.run("run.finish")
    assert live.record() == before
    assert results.read([live.folder])[0].record["figures"]
    return str(refused.value)


def saved_after(live, refused):
    """Doing as the message says must give what a run from the top gives."""
    live.follow(refused)
    assert "Report: " in live.run("run.finish")
    (mended,) = results.read([live.folder])
    findings, record = mended.findings, mended.record
    live.run_down()
    (fresh,) = results.read([live.folder])
    pd.testing.assert_frame_equal(findings, fresh.findings)
    for key in ("parameters", "remarks", "figures", "models", "data", "not_run"):
        assert record[key] == fresh.record[key]
    return fresh


def test_a_sample_is_not_saved_as_a_default_run(live):
    live.set(scenes=None)
    live.run(SETTINGS, START, GAPS)
    refused = refusal(live)
    assert 'sample = {"scenes": scenes' in refused
    assert "toy" not in refused.replace("toy_scores", "")
    assert set(saved_after(live, refused).findings.n_units) == {20}


def test_a_debiased_gap_is_not_saved_without_its_debiaser(live, tiny, tmp_path):
    model = models.load(tiny("clip"))
    width = model.embed_texts(["a"]).shape[1]
    vectors = np.random.default_rng(0).normal(size=(8, width))
    examples = debias.Examples(vectors, ["a", "b"] * 4, model=model.describe())
    path = str(debias.fit("LEACE", examples, 1).save(tmp_path / "edit.safetensors"))
    live.set(debiaser=path)
    live.run_down(until=GAPS, skip=[START])
    refused = refusal(live)
    assert "debiaser is now" in refused
    stored = saved_after(live, refused)
    assert stored.record["parameters"]["debiaser"] == path
    assert stored.findings.model.str.contains("LEACE").all()


def test_two_samples_are_not_saved_in_one_file(live):
    live.set(scenes=8)
    live.run_down(until="rates.apply_to", skip=['"intersections"'])
    refused = refusal(live)
    assert refused.count('with run.optional("intersections")') == 2
    stored = saved_after(live, refused)
    assert set(stored.findings.n_units) == {8}
    assert sum("(seed " in remark for remark in stored.record["remarks"]) == 1


def test_harmless_reruns_save_and_a_restart_keeps_the_finished_run(live, tiny, tmp_path):
    before = live.record()
    live.run(GAPS, "stimuli = ", "plots.gaps", "exercises.check", SETTINGS, START)
    assert "Report: " in live.run("run.finish")
    assert [live.record()[key] for key in ("remarks", "figures")] == [
        before[key] for key in ("remarks", "figures")
    ]
    saved = live.record()
    with student("01", tmp_path, in_lab=live.in_lab) as restarted:
        restarted.run(SETTINGS, START)
    assert live.record() == saved
    assert "1. Forced choice" in (tmp_path / "results/report.html").read_text()
