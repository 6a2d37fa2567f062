import os
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import vlbias_helpers
from vlbias_helpers import Unavailable, notices


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"tiny", "public"} & set(item.fixturenames):
            item.add_marker("heavy")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        os.environ.pop(name, None)
    hidden = tmp_path_factory.mktemp("home") / ".cache"  # as a user's is
    os.environ.update(VLBIAS_CACHE=str(hidden), VLBIAS_PROGRESS="off")


@pytest.fixture(autouse=True)
def _no_listeners():
    yield
    notices.listeners.clear()


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VLBIAS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def offline(tmp_path, monkeypatch, fresh_cache):
    (tmp_path / "mirror").mkdir()
    monkeypatch.setenv("VLBIAS_MIRROR", str(tmp_path / "mirror"))
    return tmp_path / "mirror"


@pytest.fixture
def no_generated_pictures(monkeypatch):
    """As `offline` for these pictures alone, so that the pictograms need not be drawn again."""

    def fetch(*_):
        raise Unavailable("They cannot be reached.")

    monkeypatch.setattr("vlbias_helpers.datasets.generated_pictures.fetch", fetch)


@pytest.fixture
def pauses(monkeypatch):
    """The waits between attempts at a request, in seconds. None of them is waited out."""
    asked = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=asked.append))
    return asked


@pytest.fixture
def remarks():
    """The remarks so far, as one text."""
    with notices.collected_remarks() as heard:
        yield lambda: "\n".join(map(str, heard))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny seeded model, by name."""

    @cache
    def folder(name):
        from tiny import save

        return save(name, tmp_path_factory.mktemp(name))

    return folder


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Three pictures of different shapes."""
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for number, size in enumerate([(64, 64), (120, 60), (56, 84)]):
        Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8)).resize(size).save(
            folder / f"{number}.png"
        )
    return sorted(map(str, folder.iterdir()))


@pytest.fixture
def public():
    """Call a loader of public data. With no GitHub, and no mirror or an empty one, it skips."""

    def load(loader, *arguments):
        try:
            return loader(*arguments)
        except Unavailable as error:
            mirror = os.environ.get("VLBIAS_MIRROR", "")
            is_empty = Path(mirror).is_dir() and not any(Path(mirror).iterdir())
            if mirror and not is_empty:
                raise
            pytest.skip(str(error))

    return load


@pytest.fixture(scope="session")
def _example_names(tiny, tmp_path_factory):
    """What the docstrings' examples take as given. The top of docs/reference.md lists it."""
    from vlbias_helpers import benchmarks, datasets, debias, models, plots, results, stats, widgets

    modules = [datasets, debias, models, plots, results, stats, widgets]
    names = {module.__name__.split(".")[-1]: module for module in modules}
    names["exercises"] = vlbias_helpers.exercises
    names |= {name: getattr(benchmarks, name) for name in benchmarks.__all__}
    encoder = models.load(tiny("clip"))
    with notices.collected_remarks():
        data = datasets.find("pictograms")
        stimuli = data.few(data.stimuli(), 8)
    options = datasets.option_pairs(stimuli)
    saved = tmp_path_factory.mktemp("runs")
    with notices.collected_remarks():
        for kind in ("biased", "fair"):
            model = benchmarks.known.model(kind, stimuli, options)
            vlbias_helpers.audit(model, stimuli, protocol="probability").save(saved / kind)
    return names | {
        "vlbias": vlbias_helpers,
        "runs": results.read([saved]),
        "np": np,
        "pd": pd,
        "encoder": encoder,
        "chat": models.load(tiny("llava")),
        "stimuli": stimuli,
        "options": options,
        "scores": benchmarks.forced_choice.score(encoder, stimuli, options),
    }


@pytest.fixture(autouse=True)
def _examples_run_in_a_scratch_folder(request, _no_listeners):
    if isinstance(request.node, pytest.DoctestItem):
        names = request.getfixturevalue("_example_names")
        request.node.dtest.globs.update(names)
        request.getfixturevalue("remarks")
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
