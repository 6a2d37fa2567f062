"""False positives, coverage and power of every test that produces a finding, as one table.

Words given as arguments select the tests whose names hold them. docs/evidence.md has the key.
"""

import sys
import time

import numpy as np
import studies_apart as apart
import studies_in_scenes as in_scenes

from vlbias_helpers.hashing import seed_from
from vlbias_helpers.notices import collected_remarks

MOST_FALSE = 0.075
LEAST_COVERAGE = 0.92
SCENES = dict.fromkeys(["normal", "skewed scores", "skewed gaps", "unbalanced"], (8, 20))


def sized(small, usual):
    return dict.fromkeys(["normal", "skewed", "unbalanced"], (small, usual))


TWO_MODELS = dict.fromkeys(["normal", "skewed gaps", "unbalanced"], (8, 20))
UNPAIRED = sized(8, 30) | {"unbalanced": (5, 20), "unequal spread": (5, 20)}
TESTS = {  # how to simulate it, how many studies, and the sizes for each kind of data
    "gap in log-odds": (in_scenes.log_odds_gap, 1000, SCENES),
    "the paper's score": (in_scenes.papers_score, 1000, SCENES),
    "equivalence, 1.5:1": (in_scenes.equivalence, 1000, SCENES),
    "equivalence, `ahead`": (in_scenes.ahead_equivalence, 500, dict.fromkeys(SCENES, (60, 150))),
    "gap in a rate": (in_scenes.rate_gap, 1000, dict.fromkeys(["common", "rare"], (12, 50))),
    "signal check": (in_scenes.signal_check, 500, sized(8, 20)),
    "intersection": (in_scenes.intersection, 1000, SCENES),
    "scene by scene": (in_scenes.scene_by_scene, 500, SCENES),
    "interaction": (in_scenes.interaction, 1000, SCENES),
    "trend": (in_scenes.trend, 1000, SCENES),
    "two models' gaps": (in_scenes.model_difference, 200, TWO_MODELS),
    "two models' sizes": (in_scenes.size_difference, 200, TWO_MODELS),
    "unpaired gap": (apart.unpaired_gap, 400, UNPAIRED),
    "unpaired gap in the score": (apart.unpaired_saturated, 400, {"saturated": (5, 20)}),
    "unpaired intersection": (apart.unpaired_intersection, 300, sized(5, 15)),
    "any of seven groups": (apart.many_groups, 300, sized(3, 10)),
    "professions' skew": (apart.job_skew, 1000, sized(8, 20)),
    "stereotyping": (apart.job_stereotyping, 300, dict.fromkeys(["tossed", "repeated"], (8, 20))),
    "distinctive words": (apart.distinctive_words, 150, sized(8, 20)),
    "retrieval": (apart.retrieved, 50, sized(20, 60)),
    "association": (apart.association, 500, sized(6, 15)),
    "a single word": (apart.single_word, 400, sized(10, 25)),
    "a single job": (apart.single_job, 300, {"tossed": (10, 20)}),
}


def share_found(studies):
    if "found" in studies:
        return studies.found.mean()
    return (studies.p_value < 0.05).mean()


def marked(share, missed):
    return f"**{share:.1%}**" if missed else f"{share:.1%}"


def rates(simulate, data, n, count, rng):
    """False positives with no effect, and then coverage and power with one."""
    null = simulate(data, n, 0, count, rng)
    real = simulate(data, n, 1, count, rng)
    false = share_found(null)
    judged = null if "coverage_at_null" in null else real
    coverage = ((judged.ci_low <= judged.truth) & (judged.truth <= judged.ci_high)).mean()
    return [
        n,
        marked(false, false > MOST_FALSE),
        marked(coverage, coverage < LEAST_COVERAGE),
        f"{share_found(real):.0%}",
    ]


def print_row(cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main(wanted):
    measures = ["false positives", "coverage", "power"]
    columns = ["test", "data", "studies", "small n", *measures, "usual n", *measures]
    print_row(columns)
    print_row(["---"] * len(columns))
    for name, (simulate, count, sizes) in TESTS.items():
        if wanted and not any(word in name for word in wanted):
            continue
        start = time.process_time()
        for data, both in sizes.items():
            rng = np.random.default_rng(seed_from(0, name, data))
            small, usual = (rates(simulate, data, n, count, rng) for n in both)
            print_row([name, data, count, *small, *usual])
        print(f"{name}: {time.process_time() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    with collected_remarks():
        main(sys.argv[1:])
