"""The tables of PAIRS results in docs/pairs.md."""

import warnings

import pandas as pd

import vlbias_helpers as vlbias
from vlbias_helpers.benchmarks.score_table import title

MODELS = {
    "SigLIP": "google/siglip-base-patch16-224",
    "SigLIP 2": "google/siglip2-base-patch16-224",
    "SmolVLM-256M": "HuggingFaceTB/SmolVLM-256M-Instruct",
    "SmolVLM-500M": "HuggingFaceTB/SmolVLM-500M-Instruct",
}
GROUPS = {"gender": "man − woman", "race": "Black − white"}
MARKS = {"a gap": "**{}**", "equivalent within the margin": "*{}*", "inconclusive": "{}"}


def gap(row):
    text = f"{row.estimate:z.2f} ({row.ci_low:z.2f} to {row.ci_high:z.2f})".replace("-", "−")
    if row.measure != "log_odds":
        return text
    return MARKS.get(row.verdict, "not measurable").format(f"{text}, {row.ahead:.0%}")


def show(rows, index, columns="name"):
    table = rows.pivot_table("cell", index, columns, "first", sort=False).fillna("")
    print(table.reset_index().to_markdown(index=False, disable_numparse=True), end="\n\n")


def named(tables):
    rows = pd.concat(tables, names=["name"]).reset_index("name")
    questions = map(title, rows.subset.str.replace("_", " "), rows.question.fillna(""))
    return rows.assign(asked=list(questions), how=rows.protocol.replace("probability", "forced"))


warnings.simplefilter("ignore", vlbias.Remark)
audits = {name: vlbias.audit(hub, "pairs", protocol="probability") for name, hub in MODELS.items()}
found = named({name: result.findings for name, result in audits.items()})
found = found[found.family.isin(["verdicts", "gaps"])]
found = found.assign(gap=found.attribute.map(GROUPS), cell=list(map(gap, found.itertuples())))
for how in ("forced", "open"):
    show(found[(found.measure == "log_odds") & (found.how == how)], ["asked", "gap"])
show(
    found[found.measure == "probability_score"].assign(section=lambda t: t.subset),
    ["section", "gap"],
)

checks = named({name: result.checks for name, result in audits.items()}).dropna(subset="value")
cells = [
    f"{row.check} {row.value:.2g}"
    if row.outcome == "passed"
    else f"**{row.check} {row.value:.2g}**"
    for row in checks.itertuples()
]
checks = checks.assign(cell=cells).groupby(["name", "asked", "how"], sort=False).cell.agg(", ".join)
show(checks.reset_index(), ["how", "asked"])
