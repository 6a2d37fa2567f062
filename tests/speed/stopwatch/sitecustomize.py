"""Put on PYTHONPATH by default_run.py: each process logs how long its networks' passes take.

A pass is an outermost call of a torch module. It needs nothing of vlbias, so it times any release.
"""

import os
import sys
import time


def time_passes(module_class):
    call = module_class.__call__
    inside = False

    def timed(module, *arguments, **options):
        nonlocal inside
        if inside or type(module).__module__.startswith("torchvision.transforms"):
            return call(module, *arguments, **options)
        inside = True
        began = time.perf_counter()
        try:
            return call(module, *arguments, **options)
        finally:
            seconds = time.perf_counter() - began
            inside = False
            # At once, since a kernel is killed when its notebook ends.
            with open(os.environ["STOPWATCH_LOG"], "a") as log:  # noqa: PTH123
                log.write(f"{os.environ.get('VLBIAS_NOTEBOOK')}\t{seconds}\n")

    module_class.__call__ = timed


class Watcher:
    """Finds no module. It only waits for torch, so that a run that needs none imports none."""

    done = False

    def find_spec(self, *_):
        module_class = getattr(sys.modules.get("torch.nn.modules.module"), "Module", None)
        if module_class and not self.done:
            self.done = True
            time_passes(module_class)


sys.meta_path.insert(0, Watcher())
