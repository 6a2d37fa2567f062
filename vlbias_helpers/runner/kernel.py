"""The kernel that a batch run uses, and its share of the machine's cores and GPUs."""

import getpass
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner

from .preloading import Preloader

_LAUNCHER = [sys.executable, "-m", "ipykernel_launcher"]
_live: set[Any] = set()
stopping = threading.Event()


def kill_all() -> None:
    """Ctrl-C does not reach a kernel. If this process is killed, kernels exit by themselves."""
    stopping.set()
    for process in list(_live):
        process.kill()


class _Forking(LocalProvisioner):
    preloader: Preloader

    async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
        forked = self.preloader.fork(cmd[len(_LAUNCHER) :], options["cwd"], dict(options["env"]))
        self.process = forked  # type: ignore[assignment]
        self.pid = forked.pid
        self.pgid = forked.pid
        return self.connection_info


@contextmanager
def manager_class(
    cwd: str, env: dict[str, str], preloader: Preloader | None = None
) -> Iterator[type]:
    started: list[Any] = []
    if preloader and not preloader.is_ready():
        preloader = None

    class Manager(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            # Sockets in a private folder cannot race for ports, or be reached by other users.
            sockets = {"transport": "ipc", "ip": str(Path(folder) / "k")}
            local = {} if sys.platform == "win32" else sockets
            super().__init__(**options, **local, connection_file=str(Path(folder) / "kernel.json"))
            if preloader:
                self.provisioner = _Forking(kernel_spec=self.kernel_spec, parent=self)
                self.provisioner.preloader = preloader

        @property
        def kernel_spec(self) -> KernelSpec:
            # Without capture_fd_output, progress bars on the real stderr reach the terminal.
            arguments = ["-f", "{connection_file}", "--IPKernelApp.capture_fd_output=False"]
            return KernelSpec(argv=[*_LAUNCHER, *arguments], language="python")

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(**options | {"cwd": cwd, "env": os.environ | env})
            process = self.provisioner.process  # type: ignore[union-attr]
            started.append(process)
            _live.add(process)
            if stopping.is_set():
                process.kill()

    # A socket's path may be about 100 characters long, which a cluster's TMPDIR can exceed.
    parent = "/tmp" if len(tempfile.gettempdir()) > 60 else None
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        try:
            yield Manager
        finally:
            for process in started:
                process.kill()
                process.wait()
                _live.discard(process)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def gpus() -> list[str]:
    """The UUIDs of the NVIDIA GPUs that this process may use."""
    try:
        query = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
        lines = subprocess.run(
            query, capture_output=True, text=True, check=True, timeout=60
        ).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
    by_index = dict(line.split(", ") for line in lines if ", " in line)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(by_index)).split(",")
    return [
        by_index.get(name.strip(), name.strip())
        for name in visible
        if name.strip() not in {"", "-1"}
    ]


@contextmanager
def claim(threads: int, *, cards: int) -> Iterator[dict[str, str]]:
    """One job's environment: its share of the cores, and GPUs that no job of this user holds."""
    limits = ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"]
    env = dict.fromkeys(limits, str(threads))
    names = gpus() if cards else []
    while True:
        with ExitStack() as locks:  # all or none, so that two jobs cannot wait for each other
            held: list[str] = []
            for name in names:
                file = f"vlbias-{getpass.getuser()}-{name.replace('/', '-')}.lock"
                with suppress(Timeout):
                    if len(held) < cards:
                        locks.enter_context(FileLock(Path(tempfile.gettempdir()) / file, timeout=0))
                        held.append(name)
            if len(held) == min(cards, len(names)) or stopping.is_set():
                yield env | ({"CUDA_VISIBLE_DEVICES": ",".join(held)} if held else {})
                return
        time.sleep(random.uniform(0.1, 0.3))
