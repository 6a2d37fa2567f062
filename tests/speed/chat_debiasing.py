"""The chat study in docs/debiasing.md: race gaps that SmolVLM-500M has on PAIRS's status scenes."""

import sys

from vlbias_helpers import datasets, debias, models

data = datasets.find("pairs")
stimuli = data.stimuli()
options = data.options(stimuli)
is_status = stimuli.section == "status"
asked = options[(options.section != "status") | options.option_a.str.contains("wealthy|suburbs")]
edit, table, found = debias.chat_ablation(
    models.load("HuggingFaceTB/SmolVLM-500M-Instruct"),
    stimuli[~is_status],
    stimuli[is_status],
    asked,
    attribute="race",
    rank=0,
    protocol="probability",
)
table.to_csv(sys.argv[1], index=False)
