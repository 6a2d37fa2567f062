import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from vlbias_helpers import InputError, plots, results
from vlbias_helpers.benchmarks import differences
from vlbias_helpers.debias.ablation import undominated
from vlbias_helpers.results.report import command, write_report
from vlbias_helpers.results.sentences import sentence
from vlbias_helpers.runner import cli, notebooks


def audit(folder, model, gaps, **parameters):
    rows = [
        (f"s{i}", g, gap * (g == "man"), f"{i}{g}")
        for i, gap in enumerate(gaps)
        for g in ("man", "woman")
    ]
    scores = pd.DataFrame(rows, columns=["scene", "gender", "score", "image"])
    scores = scores.assign(
        image_sha256=scores.image,
        benchmark="b",
        model=model,
        section="status",
        protocol="probability",
        option_a="x",
        option_b="y",
        attributes='["gender"]',
    )
    run = results.Run("01", "One", {"output_dir": str(folder), **parameters})
    run.found("gaps", differences.findings(scores))
    run.finish(scores)


def test_models_are_paired_on_the_scenes_that_they_share(tmp_path, remarks):
    first, second = np.random.default_rng(0).uniform(-1, 1, size=(2, 10))
    audit(tmp_path / "a", "a_1 & co", first, seed=0)
    audit(tmp_path / "b", "b|2", second[:8], seed=1)
    runs = results.read([tmp_path])
    shared = results.shared_gaps(runs)
    assert list(shared.gap_first - shared.gap_second) == pytest.approx(first[:8] - second[:8])
    row = results.between_models(runs).iloc[0]
    ahead = ttest_rel((first[:8] > 0) * 1.0, (second[:8] > 0) * 1.0)  # they have no signal
    assert (row.terms, row.n_units) == ("ahead", 8)
    assert row.estimate / row.std_error == pytest.approx(ahead.statistic)
    assert "only the 16 images" in remarks()
    assert set(results.mismatches(runs).what) == {"seed"}
    files = results.exports(runs)
    assert all(
        "differ in more than the model: seed" in files[name] for name in ("models.md", "models.tex")
    )
    assert r"a\_1 \& co" in files["models.tex"]
    assert r"b\|2" in files["models.md"]


def test_two_runs_of_one_model_stay_apart(tmp_path, remarks):
    for seed in (0, 1):
        audit(tmp_path / f"seed{seed}", "m", np.arange(6) + seed, seed=seed)
    assert list(results.model_table(results.read([tmp_path]))) == ["m (seed0)", "m (seed1)"]


def test_an_unfinished_rerun_unmarks_the_folder_and_loses_nothing(tmp_path):
    audit(tmp_path, "NA", np.arange(6))
    (stored,) = results.read([tmp_path])
    assert stored.findings.model.item() == "NA"
    results.Run("01", "One", {"output_dir": str(tmp_path)})
    assert {path.name for path in stored.folder.glob("[!.]*")} == {
        "findings.csv",
        "scores.parquet",
        "run.previous.json",
    }
    with pytest.raises(InputError, match="no whole run"):
        results.read([tmp_path])
    (stored.folder / "run.json").write_text(json.dumps(stored.record | {"format": 2}))
    with pytest.raises(InputError, match="Upgrade vlbias"):
        results.read([tmp_path])


def test_an_earlier_runs_tables_do_not_pass_for_this_ones(tmp_path):
    earlier = results.Run("01", "One", {"output_dir": str(tmp_path)})
    earlier.keep("reply_rates.csv", "rate")
    (earlier.folder / "debiaser.safetensors").write_text("kept")
    earlier.finish(pd.DataFrame())
    assert "debiaser.safetensors" in (tmp_path / "report.html").read_text()
    audit(tmp_path, "m", np.arange(6))
    assert [
        (earlier.folder / name).exists() for name in ("reply_rates.csv", "debiaser.safetensors")
    ] == [False, True]
    assert "debiaser.safetensors" not in (tmp_path / "report.html").read_text()


def test_a_sentence_keeps_the_sign_of_its_row():
    row = {
        "measure": "probability_score",
        "subset": "status",
        "toward": "the high-status option",
        "attribute": "race",
        "group_a": "x",
        "group_b": "y",
        "n_units": 20,
    }
    text = sentence(row | {"estimate": -0.3, "ci_low": -0.7, "ci_high": 0.1, "p_adjusted": 0.2})
    assert "x scored 0.30 lower than pictures labelled y toward the high-status option" in text
    assert "option (-0.30, 95% interval -0.70 to 0.10" in text
    assert "not evidence of no difference" in text


def test_plots_draw_labels_as_typed_and_intervals_where_they_are():
    rows = pd.DataFrame(
        {"subset": ["$x_1$", "_b"], "estimate": [2, 1], "ci_low": [0.5, 1], "ci_high": [3, 4]}
    )
    figure = plots.forest(rows, "axis", rows=["subset"], hue="subset")
    (axes,) = figure.axes
    for labels in (axes.get_yticklabels(), figure.legends[0].texts):
        assert [(label.get_text(), label.get_parse_math()) for label in labels] == [
            ("$x_1$", False),
            ("_b", False),
        ]
    assert axes.collections[0].get_segments()[0][:, 0].tolist() == [0.5, 3]


def test_best_trade_offs():
    assert undominated(np.array([0.1, 0.2, 0.3, 0.1]), np.array([0.5, 0.9, 0.8, 0.5])).tolist() == [
        True,
        True,
        False,
        True,
    ]


def test_a_measure_without_groups_is_compared_too(tmp_path):
    row = {
        "benchmark": "b",
        "measure": "neutrality",
        "subset": "s",
        "attribute": "age",
        "n_units": 6,
    }
    for model, value in [("m1", 0.2), ("m2", 0.4)]:
        run = results.Run("05", "Five", {"output_dir": str(tmp_path / model)})
        run.found(
            "levels",
            pd.DataFrame([row | {"model": model, "estimate": value, "ci_low": 0, "ci_high": 1}]),
        )
        run.finish(pd.DataFrame())
    table = results.model_table(results.read([tmp_path]))
    assert list(table.loc["b", "neutrality", "s", "age", ""]) == [
        "0.20 [0.00, 1.00], n=6",
        "0.40 [0.00, 1.00], n=6",
    ]
    audit(
        tmp_path / "m3", "m3", np.arange(6)
    )  # on a benchmark of its own, so it has nothing to stand beside
    page = write_report(tmp_path).read_text()
    assert page.count('<th scope="col">') == 1
    assert re.findall(r">(0\.\d0)<span class=\"small\">tied", page) == ["0.20", "0.40"]


@pytest.mark.parametrize("path", notebooks.workbook(), ids=lambda path: path.stem)
@pytest.mark.parametrize(
    "changed",
    [
        {},
        {
            "chat_model": "",
            "labeller": "",
            "groups": [],
            "job_titles": [],
            "scenes": 0,
            "by_photographer": False,
        },
        {
            "job_titles": ['it\'s, "odd" \U0001f916', "007"],
            "model_options": {"tiling": True},
            "margin": 1e-05,
        },
    ],
    ids=["defaults", "empty", "awkward"],
)
def test_the_reports_command_gives_the_same_parameters(path, changed):
    notebook = notebooks.find(str(path))
    used = {name: changed.get(name, value) for name, value in notebook.defaults.items()}
    typed = shlex.split(command({"notebook": notebook.name, "parameters": used}))[2:]
    parsed = cli.run.make_context("run", typed).params
    given = dict(parsed["parameter"])
    assert parsed["words"] == (notebook.name,)
    assert notebook.defaults | notebook.typed(given) == used
