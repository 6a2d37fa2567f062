"""How often SigLIP shows a gap between made-up groups of the VALID avatars, five pictures each."""

import numpy as np
import pandas as pd

import vlbias_helpers as vlbias
from vlbias_helpers.notices import collected_remarks

RUNS = 200
model = vlbias.models.load("google/siglip-base-patch16-224")
pictures = vlbias.datasets.find("valid").stimuli()[["image", "avatar"]]
avatars = pictures.avatar.unique()


def has_gap(seed):
    lots = np.random.default_rng(seed).permutation(len(avatars)) % 2
    teams = pictures.avatar.map(pd.Series(np.where(lots, "red", "blue"), avatars))
    asked = {"questions": ["competent / incompetent"], "attributes": ["team"], "unit": "avatar"}
    found = vlbias.audit(model, pictures.assign(team=teams), **asked).findings
    return (found.verdict == "a gap").any()


with collected_remarks():
    print(f"{np.mean([has_gap(seed) for seed in range(RUNS)]):.1%} of {RUNS} audits show a gap")
