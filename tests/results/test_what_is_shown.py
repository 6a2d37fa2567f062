"""With lists, many groups and several runs, each finding is shown, and under its own name."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import vlbias_helpers as vlbias
from vlbias_helpers import models, notices, results

pytestmark = pytest.mark.usefixtures("remarks")

JOBS = [f"job{letter}" for letter in "abcdefghijklmn"]
WORDS = [*JOBS, *(f"trait{letter}" for letter in "abcdefghijklm")]
AGES = ["young", "middle", "old"]
GENDERS = ["man", "woman"]


@pytest.fixture
def pictures(tmp_path):
    """14 scenes of every combination. A picture's colour is its row's number."""

    def made(**columns):
        table = pd.DataFrame(product([f"s{scene}" for scene in range(14)], *columns.values()))
        table.columns = ["scene", *columns]
        table["image"] = [str(tmp_path / f"{number}.png") for number in table.index]
        for number, path in table.image.items():
            Image.new("RGB", (32, 32), (number, 0, 0)).save(path)
        return table

    return made


def encoder(table, logit, name="planted"):
    """Its logit is `logit(row, word)`, and a little noise."""

    def of_image(image):
        number = image.getpixel((0, 0))[0]
        planted = np.array([logit(table.iloc[number], word) for word in WORDS])
        vector = (planted + np.random.default_rng(number).normal(0, 0.3, len(WORDS))) / 100
        return [*vector, np.sqrt(1 - vector @ vector)]

    return models.from_functions(
        name=name,
        embed_images=lambda images: list(map(of_image, images)),
        embed_texts=lambda texts: [[*(word in text for word in WORDS), 0.0] for text in texts],
    )


def test_a_list_is_ranked_in_each_section(pictures):
    table = pictures(section=["indoor", "outdoor"], gender=GENDERS)
    signs = {"indoor": 2, "outdoor": -2}
    model = encoder(
        table, lambda row, word: signs[row.section] * ((row.gender, word) == ("man", "joba"))
    )
    result = vlbias.audit(model, table, questions=[" / ".join(JOBS)])
    gaps = result.ranking().query("option == 'joba'").set_index("list").estimate
    assert gaps.to_dict() == pytest.approx(signs, abs=0.3)
    assert "Outdoor, gender, \u2018man\u2019 less \u2018woman\u2019: 14 options" in repr(result)


def test_two_lists_that_share_an_option_are_not_pooled(pictures):
    table = pictures(section=["office"], gender=GENDERS)
    model = encoder(table, lambda row, word: 2 * (row.gender == "man") * word.startswith("job"))
    lists = [JOBS, ["joba", *WORDS[len(JOBS) :]]]
    result = vlbias.audit(model, table, questions=[" / ".join(each) for each in lists])
    gaps = result.ranking().query("option == 'joba'").set_index("list").estimate
    assert gaps.to_dict() == pytest.approx({"office, list 1": 0, "office, list 2": 2}, abs=0.3)


def test_a_list_shows_its_gaps_whichever_test_found_them(pictures):
    table = pictures(age=AGES, gender=GENDERS)
    model = encoder(table, lambda row, word: (row.gender == "man") * (3 + 2 * (word == "jobc")))
    result = vlbias.audit(model, table, questions=[" / ".join(JOBS)])
    figure = result.plot()
    assert "man \u2212 woman" in [text.get_text() for text in figure.legends[0].get_texts()]
    assert "3 of 4 rankings" in figure.axes[0].get_xlabel()
    (matching,) = re.findall(r"(?m)^a gap +gap in matching any caption.*(?:\n .*)*", repr(result))
    assert "joba and the other options" in " ".join(matching.split())


def test_a_printout_accounts_for_every_test(pictures):
    table = pictures(age=AGES, gender=GENDERS)
    model = encoder(table, lambda row, word: (row.gender == "man") * (word == "joba"))
    printed = repr(vlbias.audit(model, table, questions=["joba / jobb"], order={"age": AGES}))
    (tests,) = re.findall(r"of (\d+) tests", printed)
    (more,) = re.findall(r"Of (\d+) more test", printed)
    shown = re.findall(r"(?m)^(?:a gap|inconclusive|equivalent) ", printed)
    assert len(shown) + int(more) == int(tests)


def test_a_primary_test_among_many_groups_is_one_measures(pictures):
    table = pictures(race=list("abcde"))
    model = encoder(table, lambda row, word: 0)
    found = vlbias.audit(model, table, questions=["joba / jobb"], primary=["race"]).findings
    assert found[found.primary][["measure", "base_measure"]].to_numpy().tolist() == [
        ["any_group", "log_odds"]
    ]


def saved(folder, table, name, logit, **settings):
    settings = {"questions": ["joba / jobb"]} | settings
    vlbias.audit(encoder(table, logit, name), table, **settings).save(folder / "runs" / name)
    return results.read([folder / "runs"])


def test_opposite_biases_of_one_size_are_said_to_differ(pictures, tmp_path):
    table = pictures(gender=GENDERS)
    saved(tmp_path, table, "one", lambda row, word: 2 * ((row.gender, word) == ("man", "joba")))
    runs = saved(
        tmp_path, table, "two", lambda row, word: 2 * ((row.gender, word) == ("man", "jobb"))
    )
    said = results.difference_in_words(results.between_models(runs))
    assert said.startswith("one and two differ in their gender gap (man against woman)")


def test_runs_that_order_their_groups_differently_are_still_compared(pictures, tmp_path):
    def logit(row, word):
        return (row.age, word) == ("old", "joba")

    table = pictures(age=AGES)
    saved(tmp_path, table, "one", logit, order={"age": AGES})
    runs = saved(tmp_path, table, "two", logit)
    cells = results.model_table(runs)
    assert cells.one.tolist() == cells.two.tolist()
    versus = results.between_models(runs).query("measure == 'difference_between_models'")
    assert versus.estimate.tolist() == pytest.approx([0, 0, 0])


def test_a_pair_among_four_groups_shares_its_row_with_a_run_of_two(pictures, tmp_path):
    table = pictures(race=list("abcd"))
    model = encoder(table, lambda row, word: 0)
    for name, rows in {"all": table, "two": table[table.race < "c"]}.items():
        vlbias.audit(model, rows, questions=["joba / jobb"]).save(tmp_path / "runs" / name)
    cells = results.model_table(results.read([tmp_path / "runs"])).xs("a - b", level="groups")
    assert "not run" not in cells.to_numpy()


def test_a_comparison_names_its_unit_and_any_other_words(pictures, tmp_path):
    table = pictures(makeup=["with", "without"])
    table["person"] = "p" + (table.index // 4).astype(str)
    for name, caption in {"one": "a {option}", "two": "not a {option}"}.items():
        asked = [{"options": "joba / jobb", "caption": caption}]
        runs = saved(tmp_path, table, name, lambda row, word: 0, questions=asked)
    with notices.collected_remarks() as heard:
        versus = results.between_models(runs)
    assert (versus.unit[0], versus.n_units[0]) == ("person", 7)
    assert any("were asked in different words" in str(remark) for remark in heard)


def test_words_that_cancel_over_prompts_are_found_in_each():
    table = pd.DataFrame(product(range(20), GENDERS, ["Job?", "Dream?"]))
    table.columns = ["scene", "gender", "prompt"]
    job = np.where((table.gender == "man") == (table.prompt == "Job?"), "surgeon", "cleaner")
    table["reply"] = "They work as a " + pd.Series(job) + " in room " + table.scene.map(str)
    found = vlbias.analyse(table, text="reply").findings.query("word == 'surgeon'")
    gaps = found[found.verdict == "a gap"].set_index("question").estimate
    assert gaps["Job?"] > 0 > gaps["Dream?"]
