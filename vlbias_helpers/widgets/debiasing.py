"""What each debiaser gains and costs, at each strength."""

from html import escape

import pandas as pd
from ipywidgets import Dropdown, SelectionSlider, VBox

from .. import debias
from ..benchmarks import forced_choice, odds
from ..datasets.options import assigned
from ..debias.ablation import fit_on_study
from ..debias.splits import COSTS
from ..models import Encoder
from ..plots.words import readable
from .frame import current, explorer, paragraph, typed

_UNITS = {"size": "as a share of the model's signal", "gap": "in the paper's score"}


def _bar(name: str, before: float, after: float, full: float, form: str) -> str:
    meter = f'<progress max="{full}" value="{after}" style="width:16em"></progress>'
    change = f"{before:{form}} \u2192 <b>{after:{form}}</b>"
    return f"<tr><td>{escape(name)}</td><td>{meter}</td><td>{change}</td></tr>"


def _asked(model: Encoder, study: debias.SceneStudy, edit: debias.Transform, options: str) -> str:
    """The gaps on a question that the study never saw."""
    pictures, _ = study.held_out()
    asked = assigned(pictures, [options])
    gaps = {}
    for name, scorer in {"before": model, "after": debias.wrap(model, edit)}.items():
        scores = forced_choice.score(scorer, pictures, asked)
        by_scene = odds.scene_gaps(scores, study.attribute)
        gaps[name] = by_scene.groupby(["group_a", "group_b"]).gap.mean()
    lines = [
        f"On the held-out pictures, {readable(a)} less {readable(b)}, in log-odds of your first "
        f"option: {before:+.2f} \u2192 {after:+.2f}."
        for (a, b), before, after in pd.DataFrame(gaps).itertuples()
    ]
    lines.append("Log-odds also shrink where a method only makes the model less sure.")
    lines.append(f"The model was given: {'; '.join(scores.prompt.unique())}")
    return "".join(map(paragraph, lines))


@current
def debiasing_slider(
    ablation: pd.DataFrame,
    *,
    model: Encoder | None = None,
    study: debias.SceneStudy | None = None,
    seed: int = 0,
) -> VBox:
    """Pick a method and slide its strength, to see the held-out gaps and the costs together.

    Args:
        ablation: From `debias.ablate`.
        model: With `study`, it lets you type options of your own, and see their gap.
        study: The one that `ablate` was given.
        seed: The one that `ablate` was given.

    Example:
        >>> study = debias.SceneStudy(encoder, stimuli, options, held_out="random")
        >>> utility = debias.Utility(encoder, datasets.class_images("pictograms"))
        >>> table = debias.ablate(study, utility, methods=["biased prompts"])
        >>> controls, view = widgets.debiasing_slider(table).children
        >>> "accuracy" in view.value
        True
    """
    rows = ablation[ablation.split == "held_out"]
    size = "size" if "size_after" in rows else "gap"  # 0.2.0 stored only the paper's score
    largest_gap = rows[[f"{size}_before", f"{size}_after"]].max(axis=None)

    def render(method: str, strength: float, options: str = "") -> str:
        chosen = rows[(rows.method == method) & (rows.strength == strength)]
        bars = []
        for row in chosen.to_dict("records"):
            unit = "as a share of the scores' spread" if row.get("relative_to") == "spread" else ""
            name = f"{readable(row['attribute'])} gap, {unit or _UNITS[size]}"
            sizes = (row[f"{size}_before"], row[f"{size}_after"])
            bars.append(_bar(name, *sizes, largest_gap, ".3f"))
        for row in chosen.head(1).to_dict("records"):  # every attribute's row has the same costs
            for name in (name for name in COSTS if f"{name}_after" in row):
                shares = (row[f"{name}_before"], row[f"{name}_after"])
                bars.append(_bar(f"{COSTS[name].title}, share right", *shares, 1, ".1%"))
        known = debias.METHODS.get(method)
        meaning = f" Its strength is the {known.strength}." if known else ""
        body = paragraph(f"Held out, before \u2192 after.{meaning}")
        body += f"<table>{''.join(bars)}</table>"
        if model and study and options.strip():
            edit = fit_on_study(method, study.examples(), strength, seed)
            body += _asked(model, study, edit, options)
        return body

    def strengths(method: str) -> list[tuple[str, float]]:
        tried = sorted(rows.strength[rows.method == method].unique())
        return [(f"{strength:g}", strength) for strength in tried]

    picker = Dropdown(options=list(rows.method.unique())[::-1])
    slider = SelectionSlider(options=strengths(picker.value), continuous_update=False)

    def offer_strengths(_: object) -> None:
        slider.options = strengths(picker.value)

    picker.observe(offer_strengths, "value")
    own = {"options": typed(hint="your own, such as: boss / assistant")} if model and study else {}
    return explorer(render, method=picker, strength=slider, **own)
