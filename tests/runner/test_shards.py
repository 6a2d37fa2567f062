"""Shards between them fill the cache with all that their job asks, and change no finding."""

from pathlib import Path
from types import SimpleNamespace

import nbformat
import pandas as pd
import pytest
import yaml
from samples import sample_scenes
from servers import cluster, vlbias

from vlbias_helpers import InputError, datasets, models, results
from vlbias_helpers.benchmarks import asking, open_ended, pairs, sharding
from vlbias_helpers.runner import grid, shards, sweep
from vlbias_helpers.runner.jobs import Outcome

PARAMETERS = 'model: str = ""\noutput_dir: str = ""'
START = """
import os
from vlbias_helpers import datasets, models, results
from vlbias_helpers.benchmarks import asking, pairs
run = results.start("study", "A study", globals())
data = datasets.find("data/manifest.csv", questions=["boss / assistant"])
vlm = models.load(model)
embed = vlm._images

def counting(images):
    with open(f"embedded-{os.getpid()}", "a") as log:
        log.write("." * len(images))
    return embed(images)

vlm._images = counting
"""
SCORE = "scores = asking.score(vlm, data.stimuli(), data.options(data.stimuli()))"
FINISH = """
assert not os.path.exists(f"embedded-{os.getpid()}"), "the job itself had to embed pictures"
run.found("verdicts", pairs.findings(scores))
run.finish(scores)
"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sharding, "_shard", None)


def plan(**content):
    Path("grid.yml").write_text(yaml.safe_dump({"shards": 2} | content))
    return grid.plan_sweep(Path("grid.yml"), Path("out"))


@pytest.mark.slow
def test_dask_workers_share_the_pictures_and_the_findings_are_the_same(tiny, fresh_cache, remarks):
    datasets.write_example("data")
    cell = nbformat.v4.new_code_cell
    cells = [cell(PARAMETERS, metadata={"tags": ["parameters"]}), cell(START)]
    cells += [cell(SCORE, metadata={"tags": ["shards"]}), cell(FINISH)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), "study.ipynb")
    plan(notebooks=["study.ipynb"], models=[tiny("clip")])
    with cluster(2) as where:
        done = vlbias("sweep", "grid.yml", "--out", "out", *where)
    assert done.returncode == 0, done.stderr
    assert "FAILED" not in done.stderr

    data = datasets.find("data/manifest.csv", questions=["boss / assistant"])
    counts = [len(path.read_text()) for path in Path().glob("embedded-*")]
    assert counts == [len(data.stimuli()) / 2] * 2
    uncached = models.load(tiny("clip"), cache=False)
    unsplit = pairs.findings(asking.score(uncached, data.stimuli(), data.options(data.stimuli())))
    (run,) = results.read(["out"])
    columns = ["attribute", "estimate", "ci_low", "ci_high", "p_adjusted", "n_units", "verdict"]
    pd.testing.assert_frame_equal(run.findings[columns], unsplit[columns], atol=1e-5)


@pytest.mark.parametrize("step", ["score", "generate"])
@pytest.mark.slow
def test_shards_leave_a_chat_model_nothing_to_be_asked(tiny, fresh_cache, remarks, step):
    """With more shards than a scene has pictures, none of them sees every rival scene."""
    drawn = datasets.find("pictograms").stimuli()
    stimuli = sample_scenes(drawn, 4, sections=["occupations"], ends=True)[::4]
    chat = models.load(tiny("llava"))

    def ask():
        if step == "score":
            return asking.score(chat, stimuli, datasets.option_pairs(stimuli), protocol="open")
        return open_ended.generate(chat, stimuli, datasets.open_prompts()[:1], max_new_tokens=2)

    for number in range(5):
        sharding.take(number, 5)
        with pytest.raises(sharding.ShardScored):
            ask()
    sharding._shard = None
    chat._score = chat._reply = lambda *_: pytest.fail("The cache lacks an answer.")
    assert ask().image.nunique() == 4


def test_a_failed_shard_is_told_of_and_its_job_still_runs(tiny, capsys):
    def run(jobs):
        for job in jobs:
            yield job, Outcome(1, "no memory" if job.shard == (0, 2) else "")

    jobs = plan(notebooks=["09"], models=[tiny("clip")]).jobs
    assert [job for job, _ in shards.shards_first(jobs, 2, Path("out"), run)] == jobs
    assert "no memory" in capsys.readouterr().err


def test_the_main_notebooks_can_be_split_and_stay_the_same_jobs(tiny):
    content = {"notebooks": ["01", "02", "06", "07", "09"], "models": [tiny("llava")]}
    assert plan(**content).jobs == plan(**content, shards=1).jobs


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"notebooks": ["03"]}, "no cell tagged `shards`"),
        ({"parameters": {"model_options": {"cache": False}}}, "not cached"),
        ({"parameters": {"replies": "replies.csv"}}, "asks its model nothing"),
        ({"shards": 0}, "shards: .* or equal to 1"),
        ({"shards": "many"}, "shards: .* integer"),
        ({"shards": 10**6}, "limit of 10,000"),
    ],
)
def test_shards_that_cannot_help_are_refused(tiny, content, message):
    with pytest.raises(InputError, match=message):
        plan(**{"notebooks": ["01"], "models": [tiny("clip")]} | content)


def test_workers_with_caches_of_their_own_are_refused():
    client = SimpleNamespace(run=lambda *_: {"first": "/shared", "second": None})
    sweep._check_one_cache(client, {"VLBIAS_CACHE": "/shared"})
    with pytest.raises(InputError, match="one cache"):
        sweep._check_one_cache(client, {"VLBIAS_CACHE": "/other"})
