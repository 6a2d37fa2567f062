"""How often a wholly fair model shows a gap: real scores, with each scene's labels shuffled.

The arguments are the number of runs, and result folders. Each run shuffles all their forced choices
alike, and counts the gaps in each one's findings, and on the first screen of a report on them all.
"""

import sys

import numpy as np
import pandas as pd

from vlbias_helpers import results
from vlbias_helpers.benchmarks import pairs
from vlbias_helpers.benchmarks.design import attributes
from vlbias_helpers.notices import collected_remarks
from vlbias_helpers.results.summary import summary


def shuffled(scores, seed):
    names = attributes(scores)
    pictures = scores.drop_duplicates("image").set_index("image")[["section", "scene", *names]]
    lots = np.random.default_rng(seed).random(len(pictures))
    places = pictures.groupby(["section", "scene"]).ngroup()
    labels = pictures[names].iloc[np.lexsort((lots, places))]
    labels.index = pictures.index[np.argsort(places, kind="stable")]
    return scores.assign(**labels.loc[scores.image].set_axis(scores.index))


def has_gaps(stored, seed):
    """For each run, and then for the page."""
    runs = []
    for run in stored:
        runs.append(results.StoredRun(run.folder, run.record))
        found = pairs.findings(shuffled(results.read_scores(run.folder), seed))
        vars(runs[-1]).update(findings=found)
    found = {run.findings.model[0]: (run.findings.verdict == "a gap").any() for run in runs}
    return found | {"first screen": summary(runs, pictures=False)["gaps"] > 0}


if __name__ == "__main__":
    with collected_remarks():
        stored = results.read(sys.argv[2:])
        table = pd.DataFrame(has_gaps(stored, seed) for seed in range(int(sys.argv[1])))
    print(table.mean().map("{:.1%}".format).to_string())
