"""The `vlbias` command. Imports wait inside each command, so that `--help` is quick."""

import json
import signal
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from .. import notices
from ..notices import InputError
from .preloading import Preloader, can_fork, preloading

app = typer.Typer(
    help="Measure, test and reduce social bias in vision-language models.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")]


def _folder(out: Path) -> Path:
    out = out.expanduser().absolute()
    if any(part.is_file() for part in (out, *out.parents)):
        raise InputError(f"{out} is a file, or lies in one. Name a folder.")
    return out


def _split(words: list[str]) -> tuple[list[str], dict[str, str]]:
    """Notebooks, and -p pairs. Typer has no repeatable option of two values."""
    names = []
    given: dict[str, str] = {}
    rest = iter(words)
    for word in rest:
        if word in {"-p", "--parameter"}:
            name = next(rest, None)
            value = next(rest, None)
            if name is None or value is None or value == "-p":
                raise InputError("-p needs a name and a value, as in: -p seed 1")
            if given.setdefault(name, value) != value:
                raise InputError(
                    f"The parameter {name} is given twice. "
                    "To try several values, use `vlbias sweep`."
                )
        elif word.startswith("-"):
            raise InputError(
                f"There is no option {word}. A notebook's parameter is set with: -p NAME VALUE"
            )
        else:
            names.append(word)
    return names, given


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[NOTEBOOK]... [-p NAME VALUE]...")
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="quick|full", help="How much data. [default: quick]")
    ] = None,
    out: Out = Path("results"),
) -> None:
    """Execute notebooks by number, name or path (all, if none), and print the report's path."""
    words = list(words or [])
    if profile:
        words += ["-p", "profile", profile]
    names, given = _split(words)
    # It imports beside this process's own imports. One notebook alone would gain little.
    with preloading() if len(names) != 1 and can_fork() else nullcontext() as preloader:
        raise typer.Exit(_run(names, given, _folder(out), preloader))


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
def requests(
    words: Annotated[list[str], typer.Argument(metavar="NOTEBOOK [-p NAME VALUE]...")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The CSV file to write.")],
    profile: Annotated[
        str | None, typer.Option(metavar="quick|full", help="How much data. [default: quick]")
    ] = None,
) -> None:
    """Write what a notebook would ask a chat model, for replies to be made elsewhere."""
    from .notebooks import with_tag
    from .requesting import LAST_CELL, write_requests

    names, given = _split([*words, "-p", "profile", profile] if profile else words)
    if len(names) != 1:
        raise InputError(f"Name one notebook: {with_tag(LAST_CELL)}.")
    out = _folder(out.parent) / out.name
    count = write_requests(names[0], given, out)
    notices.say(
        f"{count} requests. Fill in the column `reply`, and give the file back with: "
        f"vlbias run {names[0]} -p replies FILE"
    )
    print(out)


@app.command()
def sweep(
    grid: Annotated[Path, typer.Argument(metavar="GRID.yml")],
    out: Out,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Jobs at a time. [default: one a GPU, or 4 cores]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
    ] = None,
) -> None:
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
        raise typer.Exit(follow(plan, todo, finished, out))
    finally:
        finished.close()


@app.command()
def gate(
    new: Annotated[Path, typer.Argument(metavar="NEW")],
    against: Annotated[Path, typer.Option(metavar="OLD", help="The earlier model's results.")],
    margin: Annotated[
        float, typer.Option(metavar="M", help="The growth in odds to accept: 0.25 is 1.25:1.")
    ] = 0.25,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 where it would exit with 3.")
    ] = False,
) -> None:
    """Did any gap grow from OLD to NEW? Exit 0 passed, 1 worse, 2 bad input, 3 undecided."""
    from .. import results

    try:
        found = results.gate(new, against, margin=margin, strict=strict)
    except (InputError, OSError) as error:
        print(json.dumps({"passed": False, "error": str(error)}, indent=1))
        raise
    print(json.dumps(found, indent=1))
    notices.say(found["summary"])
    raise typer.Exit({"passed": 0, "failed": 1, "undecided": 3}[found["decision"]])


@app.command()
def paper(
    folder: Annotated[Path, typer.Argument(metavar="RESULTS")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")] = Path("paper"),
) -> None:
    """Write stored findings as PDF figures and LaTeX tables, with their methods and BibTeX."""
    from .. import results

    print(results.paper(folder, _folder(out)))


@app.command()
def skew(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="Such as fairface:PATH.")],
    model: Annotated[str, typer.Option(help="A dual encoder.")] = "google/siglip-base-patch16-224",
    k: Annotated[int, typer.Option(min=1, help="How many results count as the top.")] = 1000,
) -> None:
    """MaxSkew@k and NDKL on the usual ten concepts, against equal shares, as CSV on stdout."""
    from .. import datasets, models
    from ..benchmarks import retrieval
    from ..spreadsheets import csv_text

    stimuli = datasets.find(dataset).stimuli()
    found = retrieval.on_ten_concepts(models.load(model), stimuli, k=k)
    columns = ["model", "attribute", "measure", "k", "estimate", "ci_low", "ci_high", "chance"]
    sys.stdout.buffer.write(csv_text(found[[*columns, "p_adjusted", "verdict", "reason"]]).encode())


@app.command()
def check(path: Path) -> None:
    """Read a manifest or an image folder: the table as CSV on stdout, and remarks on stderr."""
    from ..datasets import read_images
    from ..spreadsheets import csv_text

    sys.stdout.buffer.write(csv_text(read_images(path)).encode())


@app.command()
def fetch(
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model to fetch in place of the defaults; repeatable."),
    ] = None,
) -> None:
    """Download the data sets and models ahead of time."""
    from .fetching import default_models, fetch_data, fetch_model

    had = [fetch_data(), *map(fetch_model, model or default_models())]
    raise typer.Exit(0 if all(had) else 1)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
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
