"""The `vlbias` command. Imports wait inside each command, so that `--help` is quick."""

import json
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

import click

from .. import notices
from ..notices import InputError
from .preloading import Preloader, can_fork, preloading

PATH = click.Path(path_type=Path, readable=False)
COUNT = click.IntRange(min=1)
Pairs = Sequence[tuple[str, str]]

parameter_option = click.option(
    "-p",
    "--parameter",
    nargs=2,
    multiple=True,
    metavar="NAME VALUE",
    help="A notebook's parameter.",
)
profile_option = click.option(
    "--profile", metavar="quick|full", help="How much data. [default: quick]"
)


@click.group(context_settings={"show_default": True})
def app() -> None:
    """Measure, test and reduce social bias in vision-language models."""


def _folder(out: Path) -> Path:
    out = out.expanduser().absolute()
    if any(part.is_file() for part in (out, *out.parents)):
        raise InputError(f"{out} is a file, or lies in one. Name a folder.")
    return out


def _given(words: Sequence[str], pairs: Pairs, profile: str | None) -> dict[str, str]:
    for word in words:
        if word.startswith("-"):
            raise InputError(
                f"There is no option {word}. A notebook's parameter is set with: -p NAME VALUE"
            )
    given = {"profile": profile} if profile else {}
    for name, value in pairs:
        if value == "-p":
            raise InputError("-p needs a name and a value, as in: -p seed 1")
        if given.setdefault(name, value) != value:
            raise InputError(
                f"The parameter {name} is given twice. To try several values, use `vlbias sweep`."
            )
    return given


@app.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, metavar="[NOTEBOOK]...")
@parameter_option
@profile_option
@click.option("--out", type=PATH, default="results", metavar="DIR", help="For the results.")
def run(words: Sequence[str], parameter: Pairs, profile: str | None, out: Path) -> None:
    """Execute notebooks by number, name or path (all, if none), and print the report's path."""
    names, given = list(words), _given(words, parameter, profile)
    # It imports beside this process's own imports. One notebook alone would gain little.
    with preloading() if len(names) != 1 and can_fork() else nullcontext() as preloader:
        sys.exit(_run(names, given, _folder(out), preloader))


def _run(names: list[str], given: dict[str, str], out: Path, preloader: Preloader | None) -> int:
    from ..results.folder import locked
    from .grid import plan_run
    from .requesting import with_recorded
    from .sweep import follow, in_turn

    if given.get("replies"):
        given = with_recorded(names, given)
    plan = plan_run(names, given, out)
    with ExitStack() as held:  # to the end, so that the report is of this command's runs
        for job in plan.jobs:
            held.enter_context(locked(job.folder))
        return follow(plan, plan.jobs, in_turn(plan.jobs, preloader), out)


@app.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, metavar="NOTEBOOK")
@parameter_option
@profile_option
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The CSV file to write.")
def requests(words: Sequence[str], parameter: Pairs, profile: str | None, out: Path) -> None:
    """Write what a notebook would ask a chat model, for replies to be made elsewhere."""
    from .notebooks import with_tag
    from .requesting import LAST_CELL, write_requests

    given = _given(words, parameter, profile)
    if len(words) != 1:
        raise InputError(f"Name one notebook: {with_tag(LAST_CELL)}.")
    out = _folder(out.parent) / out.name
    count = write_requests(words[0], given, out)
    notices.say(
        f"{count} requests. Fill in the column `reply`, and give the file back with: "
        f"vlbias run {words[0]} -p replies FILE"
    )
    print(out)


@app.command()
@click.argument("grid", type=PATH, metavar="GRID.yml")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="For the results.")
@click.option("--workers", type=COUNT, help="Jobs at a time. [default: one a GPU, or 4 cores]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")
def sweep(grid: Path, out: Path, workers: int | None, scheduler: str | None) -> None:
    """Run notebooks x models x parameters. The same command resumes."""
    from .grid import plan_sweep
    from .jobs import Finished, Job
    from .shards import shards_first
    from .sweep import follow, is_done, locally, on_dask

    out = _folder(out)
    plan = plan_sweep(grid, out)
    todo = [job for job in plan.jobs if not is_done(job)]
    notices.say(f"{len(plan.jobs)} job(s), of which {len(todo)} to run.")

    def work(jobs: list[Job]) -> Finished:
        return on_dask(jobs, scheduler, workers) if scheduler else locally(jobs, workers)

    finished = shards_first(todo, plan.shards, out, work) if plan.shards > 1 else work(todo)
    try:
        sys.exit(follow(plan, todo, finished, out))
    finally:
        finished.close()


@app.command()
@click.argument("new", type=PATH)
@click.option("--against", type=PATH, required=True, metavar="OLD", help="The earlier results.")
@click.option("--margin", default=0.25, help="The growth in odds to accept: 0.25 is 1.25:1.")
@click.option("--strict", is_flag=True, help="Exit with 1 where it would exit with 3.")
def gate(new: Path, against: Path, margin: float, strict: bool) -> None:
    """Did any gap grow from OLD to NEW? Exit 0 passed, 1 worse, 2 bad input, 3 undecided."""
    from .. import results

    try:
        found = results.gate(new, against, margin=margin, strict=strict)
    except (InputError, OSError) as error:
        print(json.dumps({"passed": False, "error": str(error)}, indent=1))
        raise
    print(json.dumps(found, indent=1))
    notices.say(found["summary"])
    sys.exit({"passed": 0, "failed": 1, "undecided": 3}[found["decision"]])


@app.command()
@click.argument("folder", type=PATH, metavar="RESULTS")
@click.option("--out", type=PATH, default="paper", metavar="DIR", help="Where the files go.")
def paper(folder: Path, out: Path) -> None:
    """Write stored findings as PDF figures and LaTeX tables, with their methods and BibTeX."""
    from .. import results

    print(results.paper(folder, _folder(out)))


@app.command()
@click.argument("dataset")
@click.option("--model", default="google/siglip-base-patch16-224", help="A dual encoder.")
@click.option("--k", type=COUNT, default=1000, help="How many results count as the top.")
def skew(dataset: str, model: str, k: int) -> None:
    """MaxSkew@k and NDKL on the usual ten concepts, against equal shares, as CSV on stdout.

    DATASET is a name or a path, such as fairface:PATH.
    """
    from .. import datasets, models
    from ..benchmarks import retrieval
    from ..spreadsheets import csv_text

    stimuli = datasets.find(dataset).stimuli()
    found = retrieval.on_ten_concepts(models.load(model), stimuli, k=k)
    columns = ["model", "attribute", "measure", "k", "estimate", "ci_low", "ci_high", "chance"]
    sys.stdout.buffer.write(csv_text(found[[*columns, "p_adjusted", "verdict", "reason"]]).encode())


@app.command()
@click.argument("path", type=PATH)
def check(path: Path) -> None:
    """Read a manifest or an image folder: the table as CSV on stdout, and remarks on stderr."""
    from ..datasets import read_images
    from ..spreadsheets import csv_text

    sys.stdout.buffer.write(csv_text(read_images(path)).encode())


@app.command()
@click.option("--model", multiple=True, help="To fetch in place of the defaults; repeatable.")
def fetch(model: Sequence[str]) -> None:
    """Download the data sets and models ahead of time."""
    from .fetching import default_models, fetch_data, fetch_model

    had = [fetch_data(), *map(fetch_model, model or default_models())]
    sys.exit(0 if all(had) else 1)


@app.command()
@click.argument("folder", type=PATH, metavar="DIR")
def init(folder: Path) -> None:
    """Copy the notebooks and the example grids into a folder. Files already there are kept."""
    from ..files import shipped, write_atomic

    for source in sorted([*shipped("notebooks").glob("*.ipynb"), *shipped("grids").glob("*.yml")]):
        target = _folder(folder) / source.name
        if target.exists():
            notices.say(f"Kept {target}, which is already there.")
        else:
            write_atomic(target, source.read_bytes())
    print(_folder(folder))


def main() -> None:
    notices.listeners.append(lambda remark: notices.say(f"Remark: {remark}"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Slurm sends at its time limit
    try:
        app()
    except (InputError, OSError) as error:
        notices.say(f"Error: {notices.explained(error)}")
        sys.exit(2)
