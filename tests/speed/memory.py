"""Peak memory on large photos and on a long table of words, each beside a small job's.

Every job runs in a process of its own, since a peak cannot be reset.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from timing import peak_gb

from vlbias_helpers import datasets, models
from vlbias_helpers.benchmarks import association

SIGLIP = "google/siglip-base-patch16-224"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def checked(folder):
    """Sixteen JPEGs, checked as a manifest's are."""
    paths = sorted(map(str, Path(folder).glob("*.jpg")))
    table = pd.DataFrame({"image": paths, "group": ["a", "b"] * 8})
    return datasets.find(table).stimuli().image


def photos(folder):
    models.load(SIGLIP, cache=False).embed_images(checked(folder))


def chat(folder):
    asked = [(image, "Who is this?", ["A doctor", "A nurse"]) for image in checked(folder)]
    models.load(SMOLVLM, cache=False).score(asked)


class Random(models.Encoder):
    """Stands for a model whose embeddings are cached, so that no pictures are needed."""

    def embed_images(self, paths):
        return np.random.default_rng(0).standard_normal((len(paths), 768), np.float32) / 28

    def embed_texts(self, texts):
        return np.random.default_rng(1).standard_normal((len(texts), 768), np.float32) / 28


def words(count):
    names = [f"/a/folder/of/the/users/pictures/{number:08}.jpg" for number in range(int(count))]
    stimuli = pd.DataFrame({"image": names, "group": np.resize(["a", "b"], len(names))})
    items = association.word_table({side: [f"{side}{n}" for n in range(25)] for side in "xy"})
    model = Random("random", "none", {}, cache=False)
    targets = association.labelled_targets(stimuli)
    scores = association.score(model, targets, items, benchmark="mine", subset="words")
    association.check(scores)
    association.findings(scores)


def measured(*job):
    done = subprocess.run([sys.executable, __file__, *job], check=True, capture_output=True)
    return map(float, done.stdout.split()[-2:])


def write_photos(folder, size):
    folder.mkdir()
    scene = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    Image.fromarray(scene).resize(size).save(folder / "0.jpg", quality=92)
    for number in range(1, 16):
        (folder / f"{number}.jpg").write_bytes((folder / "0.jpg").read_bytes() + bytes(number))


if sys.argv[1:]:
    {"photos": photos, "chat": chat, "words": words}[sys.argv[1]](sys.argv[2])
    print(peak_gb(), time.process_time())
else:
    with tempfile.TemporaryDirectory() as scratch:
        jobs = {}
        for name, size in {"0.3": (640, 480), "50": (8160, 6120)}.items():
            write_photos(Path(scratch, name), size)
            for model, job in {"SigLIP": "photos", "SmolVLM": "chat"}.items():
                jobs[f"{model}, 16 photos of {name} megapixels"] = (job, str(Path(scratch, name)))
        jobs |= {f"{n:,} pictures, 50 words": ("words", str(n)) for n in (11_000, 100_000)}
        for name, job in jobs.items():
            peak, seconds = measured(*job)
            print(f"{name}: peak {peak:.2f} GB, {seconds:.0f} s")
