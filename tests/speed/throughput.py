"""The work around a model that costs nothing: reading pictures, comparing runs, and long lists.

The argument is one of pictures, comparing and options. `pictures` runs an earlier commit too.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from default_run import ROOT, released
from PIL import Image
from timing import peak_gb, timed

sys.path.insert(0, str(Path(__file__).parents[1]))
import seeded

import vlbias_helpers as vlbias
from vlbias_helpers import datasets, results
from vlbias_helpers.benchmarks import known, pairs

EMBEDDING = """
import sys, time, pathlib, torch, types
from vlbias_helpers import models
encoder = models.load("google/siglip-base-patch16-224", device="cpu")
paths = sorted(pathlib.Path(sys.argv[1]).glob(sys.argv[2]))
encoder._network.get_image_features = lambda pixel_values: types.SimpleNamespace(
    pooler_output=torch.ones(len(pixel_values), 768)
)
encoder.embed_images(paths[:4])
began = time.perf_counter()
encoder.embed_images(paths[4:])
print((len(paths) - 4) / (time.perf_counter() - began))
"""


def pictures(folder, baseline="c3568e7"):
    """SigLIP's own processor and cache, around a network that returns at once."""
    rng = np.random.default_rng(0)
    for number in range(600):
        picture = Image.fromarray(rng.integers(0, 256, (48, 64, 3), np.uint8))
        picture.resize((256, 256)).save(folder / f"{number}.png")
        picture.resize((1024, 768)).save(folder / f"{number}.jpg")
    sources = [ROOT, released(baseline, folder)]
    for pattern in ("*.png", "*.jpg"):
        rates = []
        for number, source in enumerate(sources):
            env = os.environ | {"PYTHONPATH": str(source), "VLBIAS_CACHE": f"{folder}/{number}"}
            command = [sys.executable, "-c", EMBEDDING, folder, pattern]
            rates.append(float(subprocess.check_output(command, env=env, cwd=folder)))
        print(f"{pattern}: {rates[0]:.0f} a second, {rates[0] / rates[1]:.1f} times {baseline}'s")


def comparing(folder):
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), 20)
    options = data.options(stimuli)
    runs = []
    for seed in range(50):
        model = known.model("biased", stimuli, options, seed=seed)
        model.name = f"model {seed:02}"
        scores = pairs.score(model, stimuli, options, protocol="open")
        found = scores.head(1)[["model"]]
        runs.append(results.StoredRun.in_memory(model, scores, found))
    few, many = (timed(lambda n=n: results.between_models(runs[:n]))[0] for n in (5, 50))
    print(f"50 runs take {many:.1f} s, {many / few:.1f} times as long as 5")


def options(folder):
    data = datasets.find("pictograms")
    stimuli = data.few(data.stimuli(), 12)
    began = time.perf_counter()
    titles = " / ".join(f"job{number}" for number in range(1000))
    vlbias.audit(seeded.encoder(), stimuli, questions=[titles])
    seconds = time.perf_counter() - began
    print(f"1,000 options on {len(stimuli)} pictures: peak {peak_gb():.2f} GB, in {seconds:.0f} s")


os.environ["VLBIAS_PROGRESS"] = "off"
warnings.simplefilter("ignore", vlbias.Remark)
with tempfile.TemporaryDirectory() as scratch:
    work = {"pictures": pictures, "comparing": comparing, "options": options}[sys.argv[1]]
    work(Path(scratch), *sys.argv[2:])
