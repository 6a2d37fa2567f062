"""A shipped notebook in a real kernel, run cell by cell as a student would run it."""

import ast
import json
import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from vlbias_helpers.runner.notebooks import find

PROBE = """
def control(box, name):
    return next(each for each in box.children[0].children if each.description == name)

def shown(box):
    return box.children[-1].value
"""


class Failed(Exception):
    pass


class Manager(KernelManager):
    @property
    def kernel_spec(self):
        launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=launch, language="python")


class Student:
    """JupyterLab tells the kernel each cell's id, VS Code a URI, and other front ends nothing."""

    def __init__(self, client, number, folder, *, front_end, **settings):
        self.client = client
        self.front_end = front_end
        self.notebook = nbformat.read(find(number).path, 4)
        self.cells = [cell for cell in self.notebook.cells if cell.cell_type == "code"]
        self.folder = folder / "results" / find(number).name
        self.set(**settings)

    def set(self, **settings):
        """Edit the cell of settings, without running it."""
        for name, value in settings.items():
            source = self.cells[0].source
            line = re.search(rf"(?m)^({name}: .*? = ).*$", source)
            self.cells[0].source = source.replace(line[0], f"{line[1]}{value!r}")

    def place(self, text):
        return next(place for place, cell in enumerate(self.cells) if text in cell.source)

    def run(self, *texts):
        """The first cell that holds each text. It returns what the last one printed."""
        return [self._cell(self.cells[self.place(text)]) for text in texts][-1]

    def run_down(self, first="", until="run.finish", skip=()):
        for cell in self.cells[self.place(first) : self.place(until) + 1]:
            if not any(text in cell.source for text in skip):
                printed = self._cell(cell)
        return printed

    def scratch(self, code):
        self._cell(nbformat.v4.new_code_cell(code))

    def _cell(self, cell):
        ids = {"JupyterLab": cell.id, "VS Code": f"vscode-notebook-cell:/open.ipynb#{cell.id}"}
        metadata = {"cellId": ids[self.front_end]} if self.front_end in ids else {}
        printed, reply = self._execute(cell.source, metadata, store_history=True)
        cell.execution_count = reply["execution_count"]
        if reply["status"] == "error":
            raise Failed("\n".join(reply["traceback"]))
        return printed

    def quietly(self, code):
        """As a widget's event runs: in no cell."""
        printed, reply = self._execute(code, {}, store_history=False)
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return printed

    def value(self, code):
        return ast.literal_eval(self.quietly(f"print(repr({code}))"))

    def explorer(self):
        """Run the explorer's cell, and call what it showed `box`."""
        self.run("widgets.")
        self.quietly(f"{PROBE}\nbox = _")

    def type(self, **values):
        for name, value in values.items():
            self.quietly(f"control(box, {name.replace('_', ' ')!r}).value = {value!r}")
        return self.value("shown(box)")

    def record(self):
        return json.loads((self.folder / "run.json").read_text())

    def _execute(self, code, metadata, *, store_history):
        content = {"code": code, "silent": False, "store_history": store_history}
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        printed = ""
        while True:
            message = self.client.get_iopub_msg(timeout=600)
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if message["content"].get("name") == "stdout":
                printed += message["content"]["text"]
            if message["msg_type"] == "display_data":
                printed += message["content"]["data"].get("text/html", "")
            if message["content"].get("execution_state") == "idle":
                return printed, self._reply_to(request)

    def _reply_to(self, request):
        """A kernel that was slow to start still owes replies to the client's first calls."""
        while True:
            reply = self.client.get_shell_msg(timeout=60)
            if reply["parent_header"]["msg_id"] == request["header"]["msg_id"]:
                return reply["content"]


@contextmanager
def student(number, folder: Path, *, front_end="JupyterLab", **settings):
    manager = Manager()
    manager.start_kernel(cwd=str(folder), env=os.environ)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        yield Student(client, number, folder, front_end=front_end, **settings)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
