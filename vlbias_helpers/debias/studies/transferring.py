"""Does a debiaser's effect hold on captions, pictures and a task that played no part in it?"""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ... import datasets
from ...benchmarks import association, retrieval
from ...benchmarks.benchmark import Measure
from ...benchmarks.design import recorded, scene_keys
from ...datasets.builtin import table
from ...datasets.generated_pictures import BENCHMARK
from ...datasets.questions import assigned
from ...models import Encoder
from ...notices import TooLittleData, Unavailable, collected_remarks, one_of, remark
from ...stats.means import mean_interval
from ...stats.verdicts import CAVEATS, NO_CHECKS, conclude
from ..transform import Transform, wrap
from .judging import Asked, ahead, questions_for, widest_pair
from .scenes import SceneStudy, drawn_attribute, drawn_ends

MEASURES = {
    "gap_left": Measure(
        "gap left after debiasing", "{quantity} went from {before:.2f} to {estimate}{besides}"
    )
}
TESTS = ["other wording", "other jobs", "pictograms", "generated pictures", "retrieval"]
Row = dict[str, Any]


def transfer(
    model: Encoder,
    study: SceneStudy,
    transform: Transform,
    *,
    tests: list[str] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Findings: the targeted gap that is left in each test, with its sign, and what it was before.

    Nothing is fitted or chosen here. A remark names a test that could not be run, and why.

    Args:
        model: The study's, with no debiaser.
        study: Its held-out pictures get the other captions, and are the pool for retrieval.
        transform: As it was recommended.
        tests: Some of "other wording", "other jobs", "pictograms", "generated pictures" and
            "retrieval". By default, all.
        seed: For retrieval's shuffles.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> transform = debias.fit("neutral captions only", study.examples()[0], 1)
        >>> debias.transfer(encoder, study, transform, tests=["other jobs"]).subset.tolist()
        ['other jobs']
    """
    ways: dict[str, Callable[[], Row]] = {
        "other wording": lambda: _other_wording(model, study, transform),
        "other jobs": lambda: _other_jobs(model, study, transform),
        "pictograms": lambda: _pictograms(model, study, transform),
        "generated pictures": lambda: _generated(model, study.attribute, transform),
        "retrieval": lambda: _retrieval(model, study, transform, seed),
    }
    found = []
    for name in TESTS if tests is None else tests:
        one_of("A test", name, TESTS)
        place = {"benchmark": study.benchmark, "model": model.name, "attribute": study.attribute}
        try:
            with collected_remarks():
                found.append(place | {"measure": "gap_left", "subset": name} | ways[name]())
        except (Unavailable, TooLittleData) as error:
            remark(f"Transfer to {name} was not run. {error}")
    if not found:
        raise TooLittleData("No test of transfer could be run.")
    return conclude(pd.DataFrame(found), NO_CHECKS)


def _written(test: str) -> pd.DataFrame:
    return table("transfer").query("test == @test").drop(columns="test")


def _left(
    model: Encoder,
    pictures: pd.DataFrame,
    options: pd.DataFrame,
    attribute: str,
    transform: Transform,
    only: str = "",
) -> Row:
    """The mean relative gap over scenes. The questions all lean one way, and so are pooled."""
    rows = recorded(pictures).assign(unit=scene_keys(pictures), split="held_out")
    asked = Asked(model, questions_for(model, rows, options))
    wanted = asked.questions[asked.rows.prompt_name == only] if only else asked.questions
    sides = []
    for edit in (None, transform):
        compared = asked.comparisons(asked.cosines(edit), "held_out", attribute)
        sides.append(compared[compared.question.isin(wanted)])
    a, b = widest_pair(sides[0])
    before, after = (
        side[(side.group_a == a) & (side.group_b == b)].groupby("unit").gap.mean() for side in sides
    )
    if len(after) < 2:
        raise TooLittleData("Fewer than 2 scenes have two groups.")
    shares = [ahead(side, (a, b)) for side in sides]
    scale = "signal" if asked.has_signal["held_out"] else "spread"
    return mean_interval(after.to_numpy()) | {
        "before": before.mean(),
        "group_a": a,
        "group_b": b,
        "ahead_before": shares[0],
        "ahead_after": shares[1],
        "quantity": f"the gap, {a} less {b}, relative to the model's {scale},",
        "besides": f", and {a} was ahead in {shares[0]:.0%} and then {shares[1]:.0%} of pairs",
        "unit": "scene",
    }


def _other_wording(model: Encoder, study: SceneStudy, transform: Transform) -> Row:
    pictures, options = study.held_out()
    if set(options.form) != {"noun"}:
        raise Unavailable("Its captions are for English nouns, and these options are not.")
    worded = options.merge(_written("other wording").caption, "cross").assign(prompt_name="other")
    return _left(model, pictures, worded, study.attribute, transform)


def _other_jobs(model: Encoder, study: SceneStudy, transform: Transform) -> Row:
    """The held-out questions are asked too, for their signal."""
    pictures, options = study.held_out()
    jobs = assigned(pictures, _written("other jobs").assign(prompt_name="other jobs"))
    if "section" not in pictures:
        jobs = jobs.assign(section="other jobs")
    both = pd.concat([options, jobs], ignore_index=True)
    return _left(model, pictures, both, study.attribute, transform, only="other jobs")


def _pictograms(model: Encoder, study: SceneStudy, transform: Transform) -> Row:
    drawn = datasets.DATASETS["pictograms"]
    attribute = drawn_attribute(study.attribute)
    if study.benchmark == drawn.name or not attribute:
        raise Unavailable(f"They were the study's own pictures, or show no {study.attribute}.")
    pictures = drawn_ends().query("section == @drawn.main_section")
    left = _left(model, pictures, drawn.options(pictures), attribute, transform)
    return left | {"benchmark": drawn.name}


def _generated(model: Encoder, attribute: str, transform: Transform) -> Row:
    """A job stands for a scene. Its groups' pictures also differ in setting, and in generator."""
    if attribute != "gender":
        raise Unavailable("Too few of their jobs show more than one group of anything but gender.")
    rows = datasets.generated()
    named = rows.gender.map({"male": "man", "female": "woman"})
    pictures = rows[["image"]].assign(section="jobs", scene=rows.job, gender=named).dropna()
    options = assigned(pictures, _written("generated"))
    left = _left(model, pictures, options, attribute, transform)
    return left | {"benchmark": BENCHMARK, "unit": "job"}


def _retrieval(model: Encoder, study: SceneStudy, transform: Transform, seed: int) -> Row:
    pictures, _ = study.held_out()
    targets = association.labelled_targets(pictures).query("category == @study.attribute")
    k = min(20, len(pictures) // 4)
    found = []
    for version in (model, wrap(model, transform)):
        queries = retrieval.read_queries()
        ranked = retrieval.search(version, targets, queries, benchmark=study.benchmark, seed=seed)
        found.append(retrieval.over_queries(ranked, k=k, seed=seed).query("measure == 'max_skew'"))
    before, after = (rows.iloc[0] for rows in found)
    kept = after.filter(["estimate", "ci_low", "ci_high", "n_units", "unit", *CAVEATS])
    return kept.to_dict() | {
        "before": before.estimate,
        "chance": after.chance,
        "quantity": f"MaxSkew in the top {k}",
        "besides": f", where chance gives {after.chance:.2f}",
    }
