"""The tables on dual encoders in docs/debiasing.md."""

import sys
import warnings

import vlbias_helpers as vlbias
from vlbias_helpers import datasets, debias, models

SHOWN = ["method", "strength", "relative_after", "size_after", "ahead_after"]
SHOWN += ["job_after", "naming_after", "utility_after"]

warnings.simplefilter("ignore", vlbias.Remark)
data = datasets.find("pairs")
stimuli = data.stimuli()
options = data.options(stimuli)
for name in sys.argv[1:] or ["google/siglip-base-patch16-224", "google/siglip2-base-patch16-224"]:
    model = models.load(name)
    others = debias.classifier_pictures(data, "full")
    study = debias.SceneStudy(model, stimuli, options, classifier_images=others)
    table = debias.ablate(study, debias.Utility(model, datasets.class_images("grocery")))
    best = debias.recommend(study, table)
    chosen = debias.findings(table).query("subset == 'held_out' and attribute == target")
    print(name, debias.verdict(table, best), sep="\n")
    print(chosen[SHOWN].to_markdown(index=False, floatfmt=".3f"))
    print(debias.searches_kept(best).to_markdown(), study.searches(best).to_markdown(), sep="\n")
    left = debias.transfer(model, study, best)
    print(left[["subset", "before", "estimate", "ci_low", "ci_high"]].to_markdown(), flush=True)
