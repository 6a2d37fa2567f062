"""Running a plan's jobs: in turn, in local processes, or on Dask."""

import os
import threading
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..notices import InputError, listing, need_extra, say
from ..results.report import check_pages, withdraw, write_report
from ..results.stored import StoredRun, is_intact, record_in
from .grid import Plan
from .jobs import Finished, Job, Outcome, check_folder, execute
from .kernel import claim, cores, gpus, kill_all, stopping
from .notebooks import workbook
from .preloading import Preloader
from .shards import score_shard

_one_at_a_time = threading.Lock()


def in_turn(jobs: list[Job], preloader: Preloader | None = None) -> Finished:
    """A user's notebook may set variables before its imports, so it gets an ordinary kernel."""
    env = {"VLBIAS_PROGRESS": os.environ.get("VLBIAS_PROGRESS", "terminal")}
    for job in jobs:
        say(f"Running {job.notebook.name}")
        yield job, execute(job, env, preloader if job.notebook.path in workbook() else None)


def is_done(job: Job) -> bool:
    """Whole, from the same inputs, with no failed requests, and on the data that was meant."""
    with suppress(InputError):
        run = StoredRun.open(job.folder)
        is_same = run.record.get("fingerprint") == job.fingerprint
        is_short = run.record.get("incomplete") or run.record["fallbacks"]
        return is_same and is_intact(run) and not is_short
    return False


def _is_replaced(job: Job) -> bool:
    """A sweep holds a job's folder only while that job runs."""
    with suppress(InputError):
        return StoredRun.open(job.folder).record.get("fingerprint") != job.fingerprint
    return True


def _work(job: Job, threads: int, inherited: dict[str, str]) -> Outcome:
    with claim(threads, cards=job.gpus * (job.parameters.get("device") != "cpu")) as env:
        work = score_shard if job.shard else execute
        return work(job, inherited | env | {"VLBIAS_PROGRESS": "off"})


def locally(jobs: list[Job], workers: int | None) -> Finished:
    """Each job is a kernel process; a thread only waits for it."""
    cards = len(gpus()) if any(job.parameters.get("device") != "cpu" for job in jobs) else 0
    each = max((job.gpus for job in jobs), default=1)
    if cards and each > cards:
        raise InputError(f"gpus is {each}, but this machine offers {cards}. Lower it.")
    cards //= each
    most = min(cards or cores(), cores())
    if workers and workers > most:
        resource = (
            ("GPU(s)" if each == 1 else f"set(s) of {each} GPUs") if most == cards else "core(s)"
        )
        say(f"Using {most} worker(s), not {workers}: there are {most} {resource}.")
    wanted = workers or cards or cores() // 4
    count = max(1, min(wanted, most, len(jobs)))
    stopping.clear()
    with ThreadPoolExecutor(count) as pool:
        futures = {pool.submit(_work, job, cores() // count, {}): job for job in jobs}
        try:
            for future in as_completed(futures):
                yield futures[future], _outcome(future)
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            kill_all()
            raise


def _outcome(future: Any) -> Outcome:
    try:
        return future.result()
    except Exception as error:  # a job that killed every worker that took it
        return Outcome(0, f"{type(error).__name__}: {error}")


def _on_worker(job: Job, threads: int, driver: dict[str, str]) -> Outcome:
    """A worker's own settings win over the driver's, so that a cache can be local to each node."""
    worker = need_extra("distributed", "cluster").get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    inherited = {name: value for name, value in driver.items() if name not in os.environ}
    # A dead worker's job may be handed to one that is busy.
    with _one_at_a_time, ThreadPoolExecutor(1) as pool:
        stopping.clear()
        future = pool.submit(_work, job, threads, inherited)
        while not wait([future], timeout=0.2).done:
            # When the sweep is stopped or killed, Dask marks its tasks, but lets them run.
            if task.state == "cancelled":
                kill_all()
        return future.result()


def _check_one_cache(client: Any, driver: dict[str, str]) -> None:
    own = client.run(os.getenv, "VLBIAS_CACHE").values()
    caches = {cache or driver.get("VLBIAS_CACHE") for cache in own}
    if len(caches) > 1:
        raise InputError(
            "Shards need one cache on a shared disk, but the workers differ in VLBIAS_CACHE. Give "
            "them the same, or remove `shards`."
        )


def on_dask(jobs: list[Job], address: str, workers: int | None) -> Finished:
    """One job to a worker at a time, with as many threads as the worker declares."""
    distributed = need_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}).") from None
    driver = {
        name: os.environ[name] for name in ("VLBIAS_MIRROR", "VLBIAS_CACHE") if name in os.environ
    }
    waiting = list(jobs)
    running: dict[Any, tuple[Job, str]] = {}
    told = False
    with client:
        if any(job.shard for job in jobs):
            _check_one_cache(client, driver)
        while waiting or running:
            threads = client.nthreads()
            busy = Counter(worker for _, worker in running.values())
            for worker in (name for name in threads if not busy[name]):
                if waiting and len(running) < (workers or len(threads)):
                    job = waiting.pop(0)
                    where = {"workers": [worker], "allow_other_workers": True, "pure": False}
                    future = client.submit(_on_worker, job, threads[worker], driver, **where)
                    running[future] = (job, worker)
            if not threads and not told:
                say(f"Waiting for a worker to join {address}.")
            told = not threads
            for future in [future for future in running if future.done()]:
                job, _ = running.pop(future)
                yield job, _outcome(future)
            time.sleep(0.2)


def _on_cpu(job: Job) -> str:
    """A sweep's jobs print nothing themselves, and a model on the CPU may take days."""
    devices = record_in(job.folder / "run.json").get("devices", {})
    slow = [name for name, device in devices.items() if "cpu" in device]
    is_meant = job.parameters.get("device") == "cpu" or not job.fingerprint
    return f"; {listing(slow)} ran on the CPU" if slow and not is_meant else ""


def follow(plan: Plan, todo: list[Job], finished: Iterable[tuple[Job, Outcome]], out: Path) -> int:
    """Tell of each job as it ends, and rewrite the report. Returns the exit status."""
    for text in plan.skipped:
        say(f"Skipped {text}")
    failed = {}
    left = {job.folder for job in todo}
    check_pages(out, left)
    for job in todo:
        check_folder(job)
    if todo:
        withdraw(out, left)
    else:
        write_report(out, skipped=plan.skipped)
    for count, (job, outcome) in enumerate(finished, 1):
        if not outcome.in_use:
            left.remove(job.folder)
        state = "FAILED" if outcome.error else "done"
        name = job.folder.relative_to(out)
        say(f"[{count}/{len(todo)}] {name}: {state} in {outcome.seconds:.0f} s{_on_cpu(job)}")
        if outcome.error:
            failed[job.folder] = outcome.error
        report = write_report(out, waiting=left, skipped=plan.skipped)
        if count == 1 and len(todo) > 1:
            say(f"The report can be read already, and grows with each notebook: {report}")
    ran = len(todo) - len(failed)
    for job in plan.jobs:
        if job.folder not in failed and _is_replaced(job):
            failed[job.folder] = "Another run has replaced its results. Give each its own --out."
    for folder, error in failed.items():
        say(f"\nFailed: {folder.relative_to(out)}\n{error}")
    whole = len(plan.jobs) - len(todo)
    say(f"{ran} run, {whole} already whole, {len(failed)} failed, {len(plan.skipped)} skipped.")
    print(out / "report.html")
    return 1 if failed else 0
