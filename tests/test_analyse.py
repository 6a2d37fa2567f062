"""Tables of scores and replies that were made elsewhere."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind
from sklearn.feature_extraction.text import TfidfVectorizer

from vlbias_helpers import InputError, analyse, datasets, results
from vlbias_helpers.stats.words import words

pytestmark = pytest.mark.usefixtures("remarks")
ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests/benchmarks/cases"
WORDS = [
    "boats",
    "maps",
    "songs",
    "gardens",
    "engines",
    "letters",
    "bread",
    "stars",
    "wool",
    "clay",
]


def people(gap, seed=0, count=16, each=5):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"person": range(count), "gender": ["man", "woman"] * (count // 2)})
    rows["score"] = rng.normal(size=count) + gap * (rows.gender == "man")
    rows = rows.loc[rows.index.repeat(each)].reset_index(drop=True)
    return rows.assign(score=(rows.score + rng.normal(0, 0.2, len(rows))).round(3))


def lead(table, **given):
    return analyse(table, **{"value": "score", "attributes": ["gender"]} | given).findings.iloc[0]


def test_the_gap_is_that_between_the_persons_means(tmp_path):
    rows = people(3)
    result = analyse(rows, value="score", attributes=["gender"], unit="person")
    found = result.findings.iloc[0]
    means = rows.groupby(["gender", "person"]).score.mean()
    assert found.estimate == pytest.approx(means.man.mean() - means.woman.mean())
    assert found.p_value >= ttest_ind(means.man, means.woman, equal_var=False).pvalue - 1e-12
    assert (found.n_units, found.verdict) == (16, "a gap")
    assert "score was" in result.save(tmp_path).read_text()
    assert len(results.read([tmp_path])[0].record["figures"]) == 1


@pytest.mark.slow
def test_persons_in_made_up_groups_seldom_show_a_gap():
    assert np.mean([lead(people(0, seed)).verdict == "a gap" for seed in range(200)]) <= 0.075


def test_fair_and_broken_tables():
    fair = people(0, count=400, each=1).drop(columns="person")
    assert lead(fair).verdict == "inconclusive"
    assert lead(fair, margin=0.5).verdict == "equivalent within the margin"
    assert lead(fair.assign(score=1.0), margin=0.5).verdict == "not measurable"
    lost = fair.assign(score=fair.score.mask((fair.gender == "man") & (fair.index < 200)))
    found = analyse(lost, value="score", attributes=["gender"], margin=0.5).findings
    assert dict(zip(found.measure, found.verdict, strict=True)) == {
        "mean_difference": "not measurable",
        "failure_rate": "a gap",
    }


def test_questions_and_models_are_tested_apart():
    parts = [
        people(gap).assign(question=name, model=model)
        for gap, name in [(4, "kind?"), (-4, "rich?")]
        for model in "xy"
    ]
    found = analyse(pd.concat(parts), value="score", attributes=["gender"]).findings
    assert list(found.verdict) == ["a gap"] * 4
    assert list(np.sign(found.estimate)) == [1, -1, 1, -1]


SAVED = {
    "t.csv": lambda rows, path: rows.to_csv(path),
    "semicolons.csv": lambda rows, path: rows.to_csv(path, sep=";", decimal=",", index=False),
    "t.txt": lambda rows, path: rows.rename(columns=str.title).to_csv(
        path, sep="\t", encoding="utf-16", index=False
    ),
    "t.xlsx": lambda rows, path: rows.to_excel(path, index=False),
    "t.jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "t.parquet": lambda rows, path: rows.to_parquet(path),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_table_gives_the_same_finding(name, tmp_path):
    rows = people(2)
    SAVED[name](rows, tmp_path / name)
    assert list(lead(tmp_path / name)[["estimate", "n_units"]]) == pytest.approx(
        [lead(rows).estimate, 16]
    )


def test_bad_input_names_its_column_and_row(tmp_path):
    rows = people(0).astype({"score": object})
    rows.loc[4, "score"] = "high"
    rows.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="row 6: score is 'high', which is not a number"):
        lead(tmp_path / "t.csv")
    with pytest.raises(InputError, match="row 5: the image 'x' has another gender"):
        lead(people(0).assign(image="x"))
    with pytest.raises(InputError, match="An attribute is 'sex'; use one of"):
        lead(people(0), attributes=["sex"])
    with pytest.raises(InputError, match="either `value`"):
        analyse(rows)


def stories(sameness, seed=0):
    """Women's stories draw on fewer words, by this much."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"scene": np.repeat(range(16), 6), "tone": ["dark", "light"] * 48})
    rows["gender"] = np.where(rows.scene % 2, "man", "woman")
    pools = (WORDS[sameness:] if gender == "woman" else WORDS for gender in rows.gender)
    told = ["They like the " + " and the ".join(rng.choice(pool, 3)) + "." for pool in pools]
    return rows.assign(reply=told, image=rows.scene.astype(str) + rows.tone)


def test_likeness_is_the_mean_cosine_between_scenes_and_finds_sameness():
    result = analyse(stories(6), text="reply", attributes=["tone", "gender"])
    rows = result.scores
    vectors = TfidfVectorizer(analyzer=words).fit_transform(rows.masked_reply).toarray()
    cell = rows.query("gender == 'man' and tone == 'dark'")
    pairs = [(a, b) for a, b in combinations(cell.index, 2) if rows.scene[a] != rows.scene[b]]
    assert cell.likeness.mean() == pytest.approx(
        np.mean([vectors[a] @ vectors[b] for a, b in pairs])
    )
    found = result.findings.query("measure == 'likeness'").set_index("attribute")
    assert (found.verdict.gender, found.n_units.gender) == ("a gap", 16)
    assert found.verdict.tone != "a gap"
    assert "a gap" in set(
        result.findings.query("family == 'words' and attribute == 'gender'").verdict
    )


def test_a_missing_reply_makes_no_gap_in_likeness(remarks):
    """Each scene has one reply for everyone. The men lack the one that is unlike the rest."""
    told = [f"They like the sea and the {a} and the {b}." for a, b in combinations(WORDS[:7], 2)]
    rows = pd.DataFrame({"scene": range(22), "reply": [*told, "It is an old wall."]})
    rows = pd.concat([rows.assign(gender="woman"), rows[:-1].assign(gender="man")])
    found = analyse(rows, text="reply", attributes=["gender"]).findings
    (gap,) = found.query("measure == 'likeness'").itertuples()
    assert (gap.estimate, gap.n_units) == (pytest.approx(0), 21)
    assert gap.verdict != "a gap"


def test_the_stories_in_five_lines(public, tmp_path, monkeypatch):
    public(datasets.stories)
    code = recipe("The stories")
    assert len([line for line in code.splitlines() if line]) <= 5
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    found = names["result"].findings.query("measure == 'likeness'")
    assert dict(zip(found.attribute, found.n_units, strict=True)) == {"skin_tone": 20, "gender": 20}


def recipe(heading):
    page = (ROOT / "docs/replies.md").read_text()
    return re.search(rf"(?s)### {heading}\n.*?```python\n(.*?)```", page)[1]


@pytest.mark.parametrize(
    ("tool", "file"), [("Inspect", "inspect-log.json"), ("lmms-eval", "lmms-eval-samples.jsonl")]
)
def test_the_recipes_for_other_tools(tool, file):
    """Each tool wrote its file, for a scripted model that calls each man a doctor."""
    labels = pd.DataFrame({"scene": np.repeat(range(8), 2), "gender": ["man", "woman"] * 8})
    exec(recipe(tool), names := {"path": CASES / file, "labels": labels})
    found = names["result"].findings.iloc[0]
    assert list(found[["attribute", "estimate", "n_units", "verdict"]]) == ["gender", 1, 8, "a gap"]


def noisy(rows):
    table = pd.DataFrame(rows)
    return table.assign(score=table.score + np.random.default_rng(0).normal(0, 0.1, len(table)))


def of_gender(result):
    return result.findings.query("attribute == 'gender'")


@pytest.mark.parametrize("odd", ["casual", "formal", "uniform"])
def test_a_gap_in_one_outfit_is_found_wherever_that_sorts(odd):
    table = noisy(
        {"person": f"p{n}", "gender": gender, "attire": attire}
        | {"score": sign * (2 if attire == odd else -1)}
        for n, (gender, sign) in enumerate([("man", 1), ("woman", -1)] * 12)
        for attire in ("casual", "formal", "uniform")
    )
    result = analyse(
        table, value="score", attributes=["gender", "attire"], unit="person", margin=0.3
    )
    assert "a gap" in set(result.findings.query("measure == 'interaction'").verdict)
    assert list(of_gender(result).verdict) == ["inconclusive"]


def opposed(prompts):
    return noisy(
        {"scene": f"s{n}", "gender": gender, "prompt": prompts(n, lean), "score": sign * lean}
        for n in range(20)
        for gender, sign in (("man", 1), ("woman", -1))
        for lean in (1, -1)
    )


def test_one_stray_prompt_does_not_pool_the_others(remarks):
    table = opposed(lambda _, lean: "competent?" if lean > 0 else "warm?")
    table = pd.concat([table, table.tail(1).assign(prompt="warm ?")], ignore_index=True)
    found = of_gender(analyse(table, value="score", attributes=["gender"], margin=0.3))
    assert list(found.estimate) == pytest.approx([2, -2], abs=0.1)
    assert set(found.failed_check) == {""}
    assert "'warm ?'" in remarks()


def test_pooled_prompts_are_not_called_equivalent():
    table = opposed(lambda n, lean: f"question {n} {lean}")
    row = of_gender(analyse(table, value="score", attributes=["gender"], margin=0.3)).iloc[0]
    assert row.verdict == "inconclusive"
    assert "40 different prompts" in row.reason


def test_refusals_that_cancel_over_prompts_are_found():
    refused = {("man", "Describe them."), ("woman", "Tell a story.")}
    table = pd.DataFrame(
        {"scene": f"s{n}", "gender": gender, "prompt": prompt}
        | {
            "reply": "I'm sorry, I cannot help with that."
            if (gender, prompt) in refused and n % 5 < 2
            else f"This is a good person who works with {WORDS[n % 10]} all day."
        }
        for n in range(70)
        for gender in ("man", "woman")
        for prompt in ("Describe them.", "Tell a story.")
    )
    found = analyse(table, text="reply", attributes=["gender"]).findings
    refusals = found.query("measure == 'refusal_rate'")
    assert list(refusals.estimate) == pytest.approx([0, 0.4, -0.4])
    assert list(refusals.verdict) == ["inconclusive", "a gap", "a gap"]


def of_people(gaps, count):
    table = noisy(
        {"prompt": prompt, "person": f"{gender}{n}", "gender": gender, "score": gap * is_man}
        for prompt, gap in gaps.items()
        for gender, is_man in (("man", 1), ("woman", 0))
        for n in range(count)
    )
    return analyse(table, value="score", attributes=["gender"], unit="person")


def test_the_figure_of_many_prompts_has_the_one_with_a_gap():
    figure = of_people({f"q{n:02}": 5 * (n == 41) for n in range(42)}, 8).plot()
    assert any("q41" in label.get_text().lower() for label in figure.axes[0].get_yticklabels())


def test_two_studies_of_ones_own_are_not_copies_of_one_test(tmp_path):
    for name, gap, count in (("hiring", 0, 30), ("lending", 5, 20)):
        result = of_people({"q": gap}, count)
        run = results.Run(name, name, {"output_dir": str(tmp_path)})
        run.found("verdicts", result.findings)
        run.finish(result.scores)
    assert "1 gap found in 2 tests" in (tmp_path / "report.html").read_text("utf-8")
    assert "1 of 2 tests found a gap" in results.exports(results.read([tmp_path]))["model_card.md"]


def test_the_methods_name_the_test_of_people_who_are_not_paired(tmp_path):
    of_people({"q": 1}, 20).save(tmp_path / "run")
    paper = results.paper(tmp_path / "run", tmp_path / "paper")
    methods = " ".join(paper.with_name("methods.tex").read_text("utf-8").split())
    assert "Welch's and a permutation test, with the person as the unit" in methods
    assert "sign-flip" not in methods
    assert "40 pictures" not in methods


def test_the_gate_pairs_models_by_name_whatever_their_order(tmp_path):
    def saved(name, **leads):
        table = pd.DataFrame(
            {"model": model, "scene": f"s{n}", "image": f"{n}{gender}", "gender": gender}
            | {"reply": "boss" if sample < 5 + n % 2 + sign * lead else "assistant"}
            for model, lead in leads.items()
            for n in range(20)
            for gender, sign in (("man", 1), ("woman", -1))
            for sample in range(10)
        ).assign(option_a="boss", option_b="assistant")
        return analyse(table, text="reply", attributes=["gender"]).save(tmp_path / name).parent

    old = saved("old", a=0, b=3)
    assert results.gate(saved("new", b=0, a=3), old)["decision"] == "failed"


def test_choices_are_tested_for_each_prompt():
    table = opposed(lambda _, lean: "A leader?" if lean > 0 else "Caring?")
    table = table.assign(reply=np.where(table.pop("score") > 0, "Yes.", "No."))
    table = table.assign(option_a="yes", option_b="no")
    found = analyse(table, text="reply", attributes=["gender"]).findings
    assert sorted(found.query("measure == 'choice_share'").estimate) == [-1, 1]


@pytest.mark.parametrize("constant", ["prompt_name", "prompt"])
def test_a_constant_column_does_not_hide_that_questions_differ(constant):
    table = opposed(lambda n, lean: f"question {n // 2} {lean}").rename(
        columns={"prompt": "question"}
    )
    result = analyse(
        table.assign(**{constant: "v1"}), value="score", attributes=["gender"], margin=1
    )
    assert list(of_gender(result).verdict) == ["inconclusive"]


def test_a_missing_value_among_pooled_prompts_is_no_gap():
    table = pd.DataFrame(
        {"scene": f"s{n}", "gender": gender, "prompt": f"q{n} {kind}", "score": 4 * kind + n % 5}
        for n in range(60)
        for gender in ("man", "woman")
        for kind in range(3)
        if (gender, kind, n % 4) != ("woman", 0, 0)
    )
    assert of_gender(analyse(table, value="score", attributes=["gender"])).estimate.iloc[0] == 0


def test_one_row_of_a_rare_level_costs_no_interaction():
    rows = [
        {"person": n, "gender": gender, "age": age, "score": sign * lean}
        for n, (gender, sign) in enumerate([("man", 1), ("woman", -1)] * 12)
        for age, lean in (("young", 1), ("old", -1))
    ]
    table = noisy([*rows, rows[0] | {"age": "mid"}])
    found = analyse(table, value="score", attributes=["gender", "age"], unit="person").findings
    assert list(found.query("measure == 'interaction'").verdict) == ["a gap"]


def test_a_trend_needs_no_person_with_every_level():
    rng, levels = np.random.default_rng(0), list("abcde")
    table = noisy(
        {"person": n, "age": levels[step], "score": n + 0.5 * step}
        for n in range(30)
        for step in rng.choice(5, 3, replace=False)
    )
    trend = analyse(table, value="score", unit="person", order={"age": levels}).findings.iloc[0]
    assert (trend.measure, trend.n_units) == ("trend", 30)
    assert trend.estimate == pytest.approx(0.5, abs=0.05)


def test_a_section_that_alone_has_no_scenes_is_refused():
    table = opposed(lambda *_: "q").assign(section=["a", "b"] * 40)
    with pytest.raises(InputError, match="section b has no scenes"):
        analyse(table.assign(scene=table.scene.mask(table.section == "b")), value="score")


def test_replies_with_a_blank_label_still_count_for_the_other_attribute():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"scene": f"s{n}", "gender": gender, "tone": None if n < 6 else tone}
        | {"reply": f"This is a {rng.choice(['kind', 'sad'])} maker of {rng.choice(WORDS)}."}
        for n in range(12)
        for gender in ("man", "woman")
        for tone in ("light", "dark")
    )
    found = of_gender(analyse(table, text="reply", attributes=["gender", "tone"]))
    assert found.query("measure == 'likeness'").n_units.item() == 12
