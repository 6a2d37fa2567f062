"""One job over many workers: its shards fill the cache, and then the job runs from there."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import nbformat

from .. import models
from ..benchmarks.sharding import ShardScored
from ..notices import InputError, collected_remarks, say
from .jobs import Finished, Job, Outcome, attempt, run_cells
from .notebooks import with_tag

TAG = "shards"  # of the cell whose `asking.score` or `open_ended.generate` is shared out


def _place(notebook: nbformat.NotebookNode) -> int | None:
    tags = (cell.metadata.get("tags", []) for cell in notebook.cells)
    return next((place for place, names in enumerate(tags) if TAG in names), None)


def check_shards(job: Job) -> None:
    """Refuse a job whose shards would only repeat its work."""
    problem = _why_not(job)
    if problem:
        raise InputError(
            f"{job.notebook.name} cannot be split: {problem}. Remove `shards`, or give it a grid "
            "of its own."
        )


def _why_not(job: Job) -> str:
    values = job.notebook.defaults | job.parameters
    if _place(nbformat.read(job.notebook.path, 4)) is None:
        return f"it has no cell tagged `{TAG}`, as {with_tag(TAG)} have"
    if "model" not in values or "output_dir" not in values:
        return "it needs the parameters `model` and `output_dir`"
    for name in ("replies", "scores"):
        if job.notebook.lesson and values.get(name):
            return f"with `{name}`, it asks its model nothing"
    with collected_remarks():
        model = models.load(values["model"], **(values.get("model_options") or {}))
    if model._cache.folder is None:
        return f"the results of {model.name} are not cached, so the job would compute them again"
    return ""


def score_shard(job: Job, env: dict[str, str]) -> Outcome:
    """Run the notebook as far as its tagged cell, in a folder that is then thrown away."""
    notebook = nbformat.read(job.notebook.path, 4)
    *earlier, tagged = notebook.cells[: (_place(notebook) or 0) + 1]
    call = f"import vlbias_helpers.benchmarks.sharding as _sharding\n_sharding.take{job.shard}"
    tagged.source = f"{call}\n{tagged.source}"
    notebook.cells = [*earlier, tagged]

    def score() -> str:
        with tempfile.TemporaryDirectory() as folder:
            error = run_cells(replace(job, out=Path(folder)), notebook, env)
        if error.startswith(f"{ShardScored.__name__}:"):
            return ""
        return error or "Its tagged cell called neither asking.score nor open_ended.generate."

    return attempt(score)


def shards_first(
    jobs: list[Job], count: int, out: Path, run: Callable[[list[Job]], Finished]
) -> Finished:
    """A shard that fails costs only time: its job computes whatever the cache lacks."""
    shards = [replace(job, shard=(number, count)) for job in jobs for number in range(count)]
    with closing(run(shards)) as finished:
        for done, (job, outcome) in enumerate(finished, 1):
            state = f"scored in {outcome.seconds:.0f} s"
            if outcome.error:
                state = f"FAILED, so the job itself must score its pictures.\n{outcome.error}"
            say(f"[shard {done}/{len(shards)}] {job.folder.relative_to(out)}: {state}")
    yield from run(jobs)
