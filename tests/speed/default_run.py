"""`make run` from an empty cache: its CPU time, and the share that is the models' own arithmetic.

That is the wall time inside the outermost calls of torch modules, in the kernels: towers, decoders
and heads, with the few passes of the check on first use. Imports, loading, reading and preparing
pictures, tokenising, masks made outside a network, softmax and sampling are not. It is right on
the CPU only, since a GPU works on after a call returns. Download the models first: `vlbias fetch`.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
DEFAULT = ["01", "03", "05", "06", "08"]


@dataclass
class Timing:
    seconds: float
    first_report: float
    peak_gb: float
    notebooks: dict[str, int]
    passes: Counter
    cpu: float


def memory_gb(process):
    """Of it and all that it started. Where the system can tell, a shared page counts once."""
    total = 0
    with suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            info = each.memory_full_info()
            total += getattr(info, "pss", info.rss)
    return total / 1e9


def watch(process, report):
    """Seconds to the end and to the first report, and the peak memory, sampled every 2 s."""
    began = time.perf_counter()
    first_report = None
    peak = 0
    for tick in count():
        ended = process.poll() is not None
        if first_report is None and report.exists():
            first_report = time.perf_counter() - began
        if ended:
            return time.perf_counter() - began, first_report, peak
        if tick % 20 == 0:
            peak = max(peak, memory_gb(process))
        time.sleep(0.1)


def run(source, notebooks, folder):
    folder.mkdir(parents=True)
    log = folder / "passes.tsv"
    log.touch()
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(source), str(ROOT / "tests/speed/stopwatch")]),
        "VLBIAS_CACHE": str(folder / "cache"),
        "STOPWATCH_LOG": str(log),
    }
    main = "from vlbias_helpers.runner.cli import main; main()"
    command = [sys.executable, "-c", main, "run", *notebooks, "--profile", "quick"]
    before = sum(os.times()[2:4])
    with (folder / "output.txt").open("w") as output:
        process = psutil.Popen(command, cwd=folder, env=env, stdout=output, stderr=output)
        measured = watch(process, folder / "results/report.html")
    said = (folder / "output.txt").read_text()
    if process.returncode:
        sys.exit(f"The run of {source} failed:\n{said[-4000:]}")
    passes = Counter()
    for line in log.read_text().splitlines():
        name, seconds = line.split("\t")
        passes[name] += float(seconds)
    times = {name: int(seconds) for name, seconds in re.findall(r"(\w+): done in (\d+) s", said)}
    return Timing(*measured, times, passes, sum(os.times()[2:4]) - before)


def show(title, timing):
    print(f"{title}\n{'notebook':32}{'seconds':>8}{'passes':>8}{'the rest':>10}")
    rows = {name: (seconds, timing.passes[name]) for name, seconds in timing.notebooks.items()}
    rows["start, reports and end"] = (timing.seconds - sum(timing.notebooks.values()), 0)
    rows["all"] = (timing.seconds, timing.passes.total())
    for name, (seconds, passes) in rows.items():
        print(f"{name:32}{seconds:8.0f}{passes:8.0f}{seconds - passes:10.0f}")
    print(
        f"The models' own arithmetic: {timing.passes.total() / timing.seconds:.1%}. "
        f"CPU time: {timing.cpu:.0f} s. "
        f"First report: {timing.first_report:.0f} s. Peak memory: {timing.peak_gb:.2f} GB.\n",
        flush=True,
    )


def released(commit, folder):
    archive = folder / "baseline.tar"
    subprocess.run(["git", "archive", "--output", archive, commit], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, folder / "source", filter="data")
    return folder / "source"


def main(notebooks, baseline, folder):
    ours = run(ROOT, notebooks or DEFAULT, folder / "now")
    show("This checkout", ours)
    if baseline:
        theirs = run(released(baseline, folder), notebooks, folder / "baseline")
        show(baseline, theirs)
        print(f"{ours.cpu / theirs.cpu:.0%} of the baseline's CPU time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "notebooks", nargs="*", help="by number; by default, each side's `make run`"
    )
    parser.add_argument("--baseline", metavar="COMMIT", help="also run this; 0.3.0 is c3568e7")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the results")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(given.notebooks, given.baseline, (given.keep or Path(scratch)).absolute())
