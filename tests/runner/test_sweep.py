import os
import signal
import sys
from contextlib import nullcontext

import nbformat
import psutil
import pytest
import yaml
from servers import BIN, cluster, running, vlbias, wait_for

from vlbias_helpers import InputError, datasets
from vlbias_helpers.files import shipped
from vlbias_helpers.runner import grid, kernel

STUDY = """
import os, pathlib, time
with open("started", "a") as log:
    print(seed, os.getpid(), os.environ["OMP_NUM_THREADS"], file=log)
while pathlib.Path(f"hold{seed}").exists():
    time.sleep(0.05)
assert seed >= 0, "a negative seed"

import numpy, pandas
from vlbias_helpers import results, stats
run = results.start("study", "A study", globals())
scores = pandas.DataFrame({"g": ["a", "b"] * 40, "u": numpy.arange(80) // 2})
scores["s"] = numpy.random.default_rng(seed).normal(size=80)
gaps = stats.group_gaps(scores, value="s", group="g", unit="u", seed=seed)
run.found("gaps", gaps.assign(measure="m"))
run.finish(scores)
"""


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Writes a grid over a small notebook that names another kernel, and gives the command."""
    monkeypatch.chdir(tmp_path)
    parameters = nbformat.v4.new_code_cell(
        'seed: int = 0\noutput_dir: str = ""', metadata={"tags": ["parameters"]}
    )
    other = {"kernelspec": {"name": "someone-elses", "display_name": "x", "language": "python"}}
    nbformat.write(
        nbformat.v4.new_notebook(
            cells=[parameters, nbformat.v4.new_code_cell(STUDY)], metadata=other
        ),
        "study.ipynb",
    )

    def words(seeds, out="out"):
        (tmp_path / "grid.yml").write_text(
            yaml.dump({"notebooks": ["study.ipynb"], "parameters": {"seed": seeds}})
        )
        return ["sweep", "grid.yml", "--out", out]

    (tmp_path / "started").touch()
    return words


def started(folder):
    """(seed, pid, threads) of each kernel so far."""
    return [tuple(map(int, line.split())) for line in (folder / "started").read_text().splitlines()]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_a_failure_is_named_and_stops_nothing_else(sweep, tmp_path):
    done = vlbias(*sweep([-1, 1]), "--workers", 2)
    assert done.returncode == 1
    for text in (done.stderr, (tmp_path / "out/report.html").read_text()):
        assert "seed--1" in text
        assert "AssertionError: a negative seed" in text
        assert "time.sleep(0.05)" in text
    assert [path.parts[-3][:6] for path in tmp_path.rglob("run.json")] == ["seed-1"]
    assert sum(threads for *_, threads in started(tmp_path)) <= max(2, kernel.cores())


@pytest.fixture(params=["local", "dask"])
def where(request):
    with cluster(1) if request.param == "dask" else nullcontext(["--workers", 1]) as words:
        yield words


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
@pytest.mark.slow
def test_an_interrupted_sweep_leaves_no_kernel_and_resumes(sweep, tmp_path, how, where):
    (tmp_path / "hold1").touch()
    listening = {
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    }  # a shell's & would ignore it
    with running([BIN / "vlbias", *sweep([0, 1]), *where], **listening) as process:
        wait_for(lambda: len(started(tmp_path)) == 2 and (tmp_path / "out/report.html").exists())
        assert "1 run(s) have not finished" in (tmp_path / "out/report.html").read_text()
        process.send_signal(how)
        assert process.wait(60) != 0
        wait_for(lambda: all(gone(pid) for _, pid, _ in started(tmp_path)), 30)
    (tmp_path / "hold1").unlink()
    assert vlbias(*sweep([0, 1]), *where).returncode == 0
    assert [seed for seed, *_ in started(tmp_path)] == [0, 1, 1]


@pytest.mark.slow
def test_dask_equals_local_though_a_worker_is_killed(sweep, tmp_path):
    (tmp_path / "hold0").touch()
    with cluster(2) as where, running([BIN / "vlbias", *sweep([0, 1], "dask"), *where]) as driver:
        held = wait_for(
            lambda: next((pid for seed, pid, _ in started(tmp_path) if seed == 0), None)
        )
        psutil.Process(held).parent().kill()
        wait_for(lambda: gone(held))
        (tmp_path / "hold0").unlink()
        assert driver.wait(240) == 0
    assert sorted(seed for seed, *_ in started(tmp_path)) == [0, 0, 1]
    assert vlbias(*sweep([0, 1], "local")).returncode == 0
    theirs, ours = (
        [p.read_text() for p in sorted((tmp_path / out).rglob("findings.csv"))]
        for out in ("dask", "local")
    )
    assert theirs == ours
    assert len(set(ours)) == 2


@pytest.fixture
def plan(tmp_path):
    def make(text):
        (tmp_path / "grid.yml").write_text(text)
        return grid.plan_sweep(tmp_path / "grid.yml", tmp_path / "out")

    return make


@pytest.mark.parametrize(
    ("notebook", "name", "options"),
    [
        ("04", "judges", "judge_options"),
        ("04", "labeller", "labeller_options"),
        ("05", "labeller", "labeller_options"),
        ("10", "chat_model", "chat_model_options"),
    ],
)
def test_every_model_is_planned_with_its_options(plan, tiny, tmp_path, notebook, name, options):
    def fingerprint(given):
        parameters = {"labeller": ""} if name == "judges" else {}
        parameters |= {"model": tiny("llava"), name: tiny("llava"), options: given}
        grid_text = yaml.safe_dump({"notebooks": [notebook], "parameters": parameters})
        return plan(grid_text).jobs[0].fingerprint

    assert fingerprint({"system": "Be fair."}) != fingerprint({})
    with pytest.raises(InputError, match="A model option is 'sistem'"):
        fingerprint({"sistem": "Be fair."})
    with pytest.raises(InputError, match="A model option is 'sistem'"):
        grid.plan_run([notebook], {name: tiny("llava"), options: "{sistem: x}"}, tmp_path)


def test_a_grid_is_expanded_and_nonsense_skipped(plan, tiny):
    found = plan(
        "notebooks: [01, 02, 08]\n"
        f"models: [{tiny('clip')}, {{model: {tiny('llava')}, model_options: {{tuned: false}}}}]\n"
        "parameters: {seed: [007, 010], sections: [status, occupations], chat_model: ''}"
    )
    assert [(job.notebook.name[:2], job.parameters["seed"]) for job in found.jobs] == [
        (n, s) for n in ("01", "08", "01", "02") for s in (7, 10)
    ]
    assert found.jobs[-1].parameters["sections"] == ["status", "occupations"]
    assert found.jobs[-1].parameters["model_options"] == {"tuned": False}
    assert len({job.folder for job in found.jobs}) == 8
    assert len(found.skipped) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("notebooks: [01]\nparameters: {sede: 1}", "Did you mean 'seed'"),
        ("notebooks: [01]\nparameters: {seed: []}", "no values"),
        ("notebooks: [01]\nmodel: x", "may have `models`.* model: Extra"),
        ("notebooks: [01]\nnotebooks: [02]", "comes twice"),
        ("notebooks: [99]", "no notebook '99'"),
        ("notebooks: [01]\nprofile: fast", "quick, full"),
        ("notebooks: [01]\nmodels: [./no/such/folder]", "neither a folder"),
    ],
)
def test_a_bad_grid_is_refused_whole(plan, text, message):
    with pytest.raises(InputError, match=message):
        plan(text)


def test_a_changed_parameter_or_picture_changes_the_fingerprint(plan, tiny, tmp_path):
    manifest = datasets.write_example(tmp_path / "data")
    text = (
        f"notebooks: [09]\nmodels: [{tiny('clip')}]\nparameters: {{dataset: {manifest}, seed: 0}}"
    )
    jobs = [
        plan(text).jobs[0],
        plan(text).jobs[0],
        plan(text.replace("seed: 0", "seed: 1")).jobs[0],
    ]
    next(manifest.parent.glob("pictures/*")).write_bytes(b"another picture")
    jobs.append(plan(text).jobs[0])
    assert [job.fingerprint == jobs[0].fingerprint for job in jobs] == [True, True, False, False]
    assert len({job.folder for job in jobs}) == 1


@pytest.mark.parametrize("name", ["example", "papers"])
def test_the_shipped_grids_are_valid(name, tmp_path, monkeypatch):
    monkeypatch.setattr(
        grid, "_model", lambda *_: None
    )  # most of the papers' models are far too large to fetch
    assert len(grid.plan_sweep(shipped("grids") / f"{name}.yml", tmp_path).jobs) >= 12


def test_two_jobs_never_get_one_gpu(tmp_path, monkeypatch):
    fake = tmp_path / "nvidia-smi"
    fake.write_text(f"#!{sys.executable}\nprint('0, GPU-a\\n1, GPU-b\\n2, GPU-c')")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,2")
    with kernel.claim(1, cards=1) as first, kernel.claim(1, cards=1) as second:
        assert [first["CUDA_VISIBLE_DEVICES"], second["CUDA_VISIBLE_DEVICES"]] == ["GPU-a", "GPU-c"]
    with kernel.claim(1, cards=2) as both:
        assert both["CUDA_VISIBLE_DEVICES"] == "GPU-a,GPU-c"
