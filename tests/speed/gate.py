"""How often the gate passes and fails made-up next releases of SigLIP, on all of PAIRS."""

import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from releases import CHANGES, FINE_TUNE, RETRAINING, decisions

import vlbias_helpers as vlbias

RUNS = 100
DECISIONS = ["passed", "undecided", "failed"]

if __name__ == "__main__":
    scores = vlbias.audit("google/siglip-base-patch16-224", "pairs").scores
    print(f"Runs {', '.join(DECISIONS)}: of a fine-tune, and then of a retraining")
    for change in CHANGES:
        counts = [Counter(decisions(scores, change, rho, RUNS)) for rho in (FINE_TUNE, RETRAINING)]
        cells = [str(count[decision]) for count in counts for decision in DECISIONS]
        print(f"| {change} | {' | '.join(cells)} |", flush=True)
