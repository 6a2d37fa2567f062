"""A process that imports the libraries once, and forks a kernel for each notebook of a run.

Importing takes longer than most notebooks' own statistics. This process never runs a cell or a
model, so every kernel starts from the same state, and none sees what another did.
"""

import gc
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

_MODULES = [
    "ipykernel.kernelapp",
    *[f"vlbias_helpers.{part}" for part in ("benchmarks", "debias", "plots", "results")],
    "vlbias_helpers.models.local.paths",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.processing_auto",
    "transformers.modeling_utils",
]
# A GPU's driver does not survive a fork, and some libraries wake it as they are imported.
_GPU_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def can_fork() -> bool:
    return sys.platform == "linux" and not any(Path(file).exists() for file in _GPU_FILES)


class Forked:
    """A forked kernel, with as much of `subprocess.Popen` as jupyter_client uses."""

    stdin = stdout = stderr = None

    def __init__(self, line: Connection) -> None:
        self._line = line
        self.pid: int = line.recv()
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None and self._line.poll():
            self.wait()
        return self.returncode

    def wait(self) -> int:
        if self.returncode is None:
            try:
                self.returncode = int(self._line.recv())
            except (EOFError, OSError):  # the kernel holds the line too, so both have gone
                self.returncode = -signal.SIGKILL
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


class Preloader:
    """The runner's end of the line. It serves one kernel at a time."""

    def __init__(self, process: subprocess.Popen, line: Connection) -> None:
        self._process = process
        self._line = line

    @cached_property
    def _has_imported(self) -> bool:
        with suppress(EOFError, OSError):
            return self._line.recv()
        return False

    def is_ready(self) -> bool:
        """Waits for the imports. If they failed, an ordinary kernel will say why."""
        return self._has_imported and self._process.poll() is None

    def fork(self, arguments: list[str], cwd: str, env: dict[str, str]) -> Forked:
        self._line.send((arguments, cwd, env))
        return Forked(self._line)


@contextmanager
def preloading() -> Iterator[Preloader]:
    """Begin the imports, and return at once."""
    ours, theirs = Pipe()
    # ipykernel sets this too late for a matplotlib that is already imported.
    inline = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    # As in an ordinary kernel, the current folder joins the path only later, behind Python's own.
    code = "import sys; sys.path[:] = filter(None, sys.path)\n"
    code += f"from {__name__} import serve; serve({theirs.fileno()})"
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-c", code],
            env=inline | os.environ,
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is the runner's to handle
        )
    with process, ours:
        try:
            yield Preloader(process, ours)
        finally:
            process.kill()


def serve(descriptor: int) -> None:
    """For each request: the kernel's process id, and later its exit status."""
    line = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    gc.disable()  # imports make millions of objects, and hardly any garbage
    try:
        for name in _MODULES:
            import_module(name)
        gc.freeze()
        gc.enable()
        line.send(True)
        while True:
            request = line.recv()
            pid = os.fork()
            if pid == 0:
                break
            line.send(pid)
            line.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    except Exception:  # the runner has gone, or will start its kernels in the ordinary way
        os._exit(1)
    threading.Thread(target=_end_with_runner, args=[line], daemon=True).start()
    _become_kernel(*request)


def _end_with_runner(line: Connection) -> None:
    """The runner says nothing while a kernel lives, so all that can come is the line's end."""
    line.poll(None)
    os._exit(1)


def _become_kernel(arguments: list[str], cwd: str, env: dict[str, str]) -> None:
    import pandas as pd
    from ipykernel.kernelapp import IPKernelApp

    os.setsid()
    os.chdir(cwd)
    os.environ.update(env)
    terminal = sys.stderr
    kernel = IPKernelApp.instance(parent_handle=os.getppid())
    kernel.initialize(arguments)
    # What the libraries would have chosen, had they been imported inside a kernel.
    pd.set_option("display.max_columns", 20)
    for library in ("huggingface_hub", "transformers"):
        for handler in logging.getLogger(library).handlers:
            if isinstance(handler, logging.StreamHandler) and handler.stream is terminal:
                handler.setStream(sys.stderr)
    kernel.start()
