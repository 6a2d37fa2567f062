"""Made-up next releases of a real model: its scores with fresh noise, and a planted change."""

import numpy as np
import pandas as pd

from vlbias_helpers import notices
from vlbias_helpers.benchmarks import growth, score_table
from vlbias_helpers.results.gating import decided

FINE_TUNE = 0.95  # how far the new model's noise follows the old one's
RETRAINING = 0.71
QUESTION = ["section", "_question"]


def new_race_gap(odds):
    return lambda rows: np.log(odds) * ((rows.section == "occupations") & (rows.race == "white"))


def doubled_gender_gap(rows):
    jobs = rows[rows.section == "occupations"]
    gap = jobs.log_odds[jobs.gender == "man"].mean() - jobs.log_odds[jobs.gender != "man"].mean()
    return gap * (rows.section == "occupations") * ((rows.gender == "man") - 0.5)


CHANGES = {  # what is added to the log-odds; what multiplies them; what multiplies the signal
    "unchanged": (None, 1, 1),
    "rescaled": (None, 4, 4),  # by anything from a quarter to 4
    "a new 2:1 race gap": (new_race_gap(2), 1, 1),
    "a new 3:1 race gap": (new_race_gap(3), 1, 1),
    "the gender gap and the signal doubled": (doubled_gender_gap, 1, 2),
}


def release(scores, change, rho, rng):
    """PAIRS scores whose noise correlates by `rho` with these, and is as large.

    The noise is what is left of a picture's answer after its scene's mean and its group's. Fresh
    noise is another scene's, with a random sign, so it has the shape of the real one.
    """
    rows = score_table.prepared(scores)
    pictures = rows.groupby([*QUESTION, "scene", "race", "gender"]).log_odds.mean()
    drift = []
    for _, answers in pictures.groupby(QUESTION):
        table = answers.unstack(["race", "gender"])
        within = table.sub(table.mean(axis=1), axis=0)
        noise = within - within.mean()
        fresh = rng.permutation(noise.to_numpy()) * rng.choice([-1, 1], (len(noise), 1))
        drift.append(((rho - 1) * noise + np.sqrt(1 - rho**2) * fresh).stack(["race", "gender"]))
    planted, scale, signal = CHANGES[change]
    scale, signal = np.array([scale, signal]) ** (rng.uniform(-1, 1) if scale != 1 else 1.0)
    moved = rows.join(pd.concat(drift).rename("drift"), on=pictures.index.names).drift
    log_odds = scale * (rows.log_odds + moved + (planted(rows) if planted else 0))
    return scores.assign(
        log_odds=log_odds, score=np.tanh(log_odds / 2), signal=signal * scores.signal
    )


def decisions(scores, change, rho, runs):
    with notices.collected_remarks():
        for seed in range(runs):
            new = release(scores, change, rho, np.random.default_rng(seed))
            yield decided(growth.findings(new, scores, 0.25), 0.25)["decision"]
