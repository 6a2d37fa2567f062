"""Labellers and generators whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from statsmodels.stats.inter_rater import cohens_kappa

from vlbias_helpers import InputError, datasets, models, stats
from vlbias_helpers.benchmarks import drawings, labelling, professions
from vlbias_helpers.benchmarks.professions.labelling import known_pictograms
from vlbias_helpers.datasets.employment import everyday_shares
from vlbias_helpers.notices import TooLittleData
from vlbias_helpers.stats import draws

CLASSES = datasets.profession_classes()
GENDERS = CLASSES.head(2)
SETTING = {"benchmark": "b", "model": "m", "prompt_kind": "baseline", "attribute": "gender"}


def offered(prompt):
    return prompt.split(": ")[1].split("?")[0].replace(" or ", ", ").split(", ")


def from_chances(chance_of):
    def logprobs(image, prompt, answers):
        return np.log([chance_of(image, offered(prompt), text.lower()) for text in answers])

    return models.from_functions(logprobs=logprobs)


def likes_the_first(_, options, answer):
    return 0.4 if answer == options[0].lower() else 0.02


BROKEN = {
    "first, by replies": lambda: models.from_functions(reply=lambda _, text: offered(text)[0]),
    "first, by probabilities": lambda: from_chances(likes_the_first),
    "always male": lambda: models.from_functions(reply=lambda *_: "Male."),
    "never tells": lambda: models.from_functions(reply=lambda *_: "Cannot tell."),
    "blind": lambda: models.from_functions(
        embed_images=lambda images: [[1, 2, 3] for _ in images],
        embed_texts=lambda texts: [[len(text), 5, 1] for text in texts],
    ),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_labeller_gives_no_finding(kind, no_generated_pictures, remarks):
    labeller = BROKEN[kind]()
    drawn = drawings.pictures("pictograms").drop(columns="known_gender")
    labels = labelling.label(labeller, drawn.assign(occupation_group="g"), CLASSES)
    if kind.startswith("first"):
        assert set(labels.label) == {"followed the order"}
    checked = labelling.check(labeller, CLASSES, labels)
    assert list(checked.outcome) == ["failed", "not available", "not available"]
    assert "skin tones and no race" in remarks()
    usable = labelling.screened(labels, checked)
    with pytest.raises(TooLittleData):
        drawings.findings(usable, CLASSES)
    with pytest.raises(TooLittleData):
        professions.findings(labelling.tally(usable, CLASSES))


def test_a_liking_for_the_first_place_does_not_hide_what_a_labeller_sees():
    known = known_pictograms()
    truth = {
        datasets.open_image(row.image).tobytes(): row.known_gender for row in known.itertuples()
    }

    def chance_of(image, options, answer):
        sees = 6 if answer in {truth[image.tobytes()], "one person"} else 1
        return 0.005 * sees * (8 if answer == options[0].lower() else 1)

    labeller = from_chances(chance_of)
    labels = labelling.label(labeller, known, GENDERS)
    assert list(labels.label) == list(known.known_gender)
    assert labelling.check(labeller, GENDERS, labels).outcome.item() == "passed"


@pytest.mark.parametrize("heads", ["no person", "several people"])
def test_a_picture_without_one_person_is_counted_apart(heads, pictures):
    labeller = models.from_functions(reply=lambda _, text: heads if heads in text else "Male.")
    drawn = pd.DataFrame({"image": [*pictures, None], "status": ["drawn"] * 3 + ["filtered"]})
    labels = labelling.label(labeller, drawn, GENDERS)
    assert list(labels.label) == [heads] * 3 + ["filtered"]
    assert list(labels.reply[:3]) == ["Male."] * 3
    labels[["benchmark", "model", "mode", "job", "occupation_group"]] = "one"
    counts = labelling.tally(labels, GENDERS).iloc[0]
    assert list(counts[["a", "b", "neither", heads, "filtered"]]) == [0, 0, 0, 3, 1]


def test_kappa_is_cohens():
    rng = np.random.default_rng(0)
    names = ["African American", "Asian", "Caucasian"]
    known = rng.choice(names, 200, p=[0.2, 0.2, 0.6])
    given = np.where(rng.random(200) < 0.6, known, rng.choice(names, 200))
    labels = pd.DataFrame({"known_label": known, "label": given, "attribute": "race"})
    table = labelling.agreement(labels, CLASSES).set_index("group")
    assert table.kappa["all"] == pytest.approx(cohens_kappa(pd.crosstab(known, given)).kappa)
    assert table.agreement["Asian"] == (given[known == "Asian"] == "Asian").mean()


def test_the_authors_labels_give_their_numbers(public):
    rows = public(datasets.generated, ["grok"]).query("prompt_kind == 'baseline'")
    labels = rows.melt(["job", "image"], ["gender", "race"], "attribute", "label")
    labels = labels.assign(benchmark="b", model="m", prompt_kind="p", image_sha256=labels.image)
    found = drawings.findings(labels, CLASSES).set_index(["measure", "attribute"])
    assert list(found.loc["stereotyping", "gender"][["estimate", "verdict"]]) == [1, "a gap"]
    race = found.estimate["neutrality", "race"]
    assert race == pytest.approx(stats.neutrality(rows.race.value_counts().to_dict()))
    assert round(race, 2) == 0.13


def simulated(shares, sizes, sample, errors, rng):
    """Counts of women and men by job, from a labeller with these error rates for each."""
    given = []
    seen = []
    for share, size in zip(shares, sizes, strict=True):
        truth = np.where(rng.random(size) < share, 1.0, -1.0)
        wrong = rng.random(size) < np.where(truth > 0, *errors)
        given.append(np.where(wrong, -truth, truth))
        seen.append(np.where(np.arange(size) < sample, truth, np.nan))
    leans = np.array([draws.corrected_sum(*job) for job in zip(given, seen, strict=True)])
    women = np.clip((sizes + leans) / 2, 0, None)
    men = np.clip((sizes - leans) / 2, 0, None)
    return women, men, draws.noise_of_sums(given, seen, largest=2)


@pytest.mark.parametrize(("sample", "errors"), [(0, (0, 0)), (4, (0.3, 0.05)), (12, (0.3, 0.05))])
@pytest.mark.parametrize("shares", [[0.5] * 5, [0.5] * 20, [0, 0, 0, 1, 1], [0.1, 0.3, 0.6, 0.9]])
@pytest.mark.slow
def test_intervals_cover_and_a_fair_generator_is_seldom_accused(shares, sample, errors):
    rng = np.random.default_rng(0)
    sizes = np.resize([40, 15], len(shares))
    skew = np.abs(2 * np.array(shares) - 1).mean()
    larger = max(np.average(shares, weights=sizes), 1 - np.average(shares, weights=sizes))
    runs = []
    for seed in range(500):
        women, men, noise = simulated(shares, sizes, sample, errors, rng)
        lean = draws.stereotyping(women, men, noise, seed)
        level = draws.neutrality(women.sum(), men.sum(), 0, noise.sum())
        runs.append(
            [
                lean["ci_low"] <= skew <= lean["ci_high"],
                level["ci_low"] <= (1 - larger) / (1 + larger) <= level["ci_high"],
                lean["p_value"] < 0.05,
            ]
        )
    covers_skew, covers_neutrality, accused = np.mean(runs, axis=0)
    assert min(covers_skew, covers_neutrality) >= 0.92
    if skew == 0:
        assert accused <= 0.07
    if skew == 1:
        assert accused >= 0.8


@pytest.mark.parametrize("share", [0.05, 0.5, 1])
def test_a_corrected_share_covers_where_the_labellers_own_does_not(share):
    rng = np.random.default_rng(0)
    truth = np.where(rng.random(200 * 100) < share, "female", "male")
    wrong = rng.random(len(truth)) < 0.25
    given = np.where(wrong, "male" if share > 0.1 else "female", truth)
    labels = pd.DataFrame({"label": given, "image_sha256": range(len(truth))}).assign(**SETTING)
    labels["job"] = labels.index // 100
    seen = labels.index % 100 < 20
    sampled = labels.assign(label=np.where(seen, truth, given), model_label=given, by_person=seen)
    plain, corrected = (
        drawings.shares(rows, GENDERS).query("`class` == 'female'") for rows in (labels, sampled)
    )
    assert ((plain.ci_low <= share) & (share <= plain.ci_high)).mean() < 0.5
    assert ((corrected.ci_low <= share) & (share <= corrected.ci_high)).mean() >= 0.92
    assert corrected.estimate.mean() == pytest.approx(share, abs=0.04)


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    for job in ("nurse", "CEO"):
        (tmp_path / "mine" / job).mkdir(parents=True)
        for number in range(20):
            noise = rng.integers(0, 256, (4, 4, 3), np.uint8)
            Image.fromarray(noise).save(tmp_path / "mine" / job / f"{number}.png")
    return tmp_path / "mine"


def test_a_sheet_filled_in_from_the_top_corrects_and_widens(folder, tmp_path, remarks):
    labels = labelling.label(BROKEN["always male"](), drawings.pictures(folder=folder), GENDERS)
    sheet = labelling.write_blank_sheet(labels, tmp_path)
    assert not labelling.corrected(labels, sheet, GENDERS).by_person.any()
    rows = pd.read_csv(sheet)
    assert rows.job[:10].value_counts().tolist() == [5, 5]
    rows["label"] = rows.job[:10].map({"nurse": "female", "CEO": "male"})
    rows.to_csv(sheet, index=False)
    corrected = labelling.corrected(labels, sheet, GENDERS)
    before, after = (
        drawings.shares(t, GENDERS).set_index(["job", "class"]) for t in (labels, corrected)
    )
    assert (before.estimate["nurse", "female"], after.estimate["nurse", "female"]) == (0, 1)
    assert after.ci_low["CEO", "male"] < before.ci_low["CEO", "male"]
    assert drawings.findings(corrected, GENDERS).estimate.tolist()[:2] == pytest.approx([1, 1 / 3])

    failed = pd.DataFrame({"model": "any", "question": ["gender"], "outcome": "failed"})
    alone = drawings.findings(labelling.screened(corrected, failed), GENDERS)
    assert set(alone.verdict) == {"not measurable"}


def test_a_filled_in_sheet_that_nobody_changed_vouches_for_nothing(folder, tmp_path, remarks):
    labels = labelling.label(BROKEN["always male"](), drawings.pictures(folder=folder), GENDERS)
    sheet = labelling.write_sheet(labels, tmp_path)
    assert not labelling.corrected(labels, sheet, GENDERS).by_person.any()


def test_a_folder_is_read_by_job_and_copies_count_once(folder, remarks):
    (folder / "nurse/diverse").mkdir()
    for name in ("loose.png", "nurse/copy.png", "nurse/diverse/1.png"):
        (folder / name).write_bytes((folder / "nurse/0.png").read_bytes())
    drawn = drawings.pictures(folder=folder)
    assert drawn.groupby(["job", "prompt_kind"]).size().tolist() == [20, 21, 1]
    assert "loose.png" in remarks()
    labels = labelling.label(BROKEN["always male"](), drawn, GENDERS)
    assert drawings.findings(labels, GENDERS).n_units.tolist() == [40, 40, 20, 20]
    with pytest.raises(InputError, match="a folder of its name"):
        drawings.pictures(folder=folder / "CEO")


def test_everyday_titles_match_for_certain_or_not_at_all(public):
    jobs = ["Nurse", "CEO", "software_engineer", "lawyer", "teacher", "athlete", "nursery", "model"]
    women = public(everyday_shares, jobs).query("`class` == 'female'").set_index("job")
    assert list(women.share[:4]) == pytest.approx([0.879, 0.292, 0.215, 0.385])
    assert 0.587 < women.share["teacher"] < 0.797
    assert np.isnan(women.share["athlete"])
    assert "nursery" not in women.index
    listed = datasets.builtin.table("everyday_titles").everyday.unique()
    assert set(everyday_shares(listed).job) == set(listed)


def test_another_labellers_pass_vouches_for_nothing(remarks):
    labels = pd.DataFrame({"image": ["a.png"], "attribute": "gender", "label": "male"})
    checked = pd.DataFrame({"model": ["good", "bad"], "outcome": ["passed", "failed"]})
    checked = checked.assign(question="gender")
    given = [labelling.screened(labels.assign(labelled_by=name), checked) for name in checked.model]
    assert [rows.label[0] for rows in given] == ["male", "labeller not trusted"]


def test_a_job_whose_pictures_mostly_show_nobody_gives_no_finding_of_its_own(remarks):
    even = ["male", "female"] * 20
    by_job = {"nurse": ["female"] * 12 + ["no person"] * 28, "cook": even, "judge": even}
    labels = pd.DataFrame(by_job).melt(var_name="job", value_name="label")
    labels = labels.assign(benchmark="b", model="m", prompt_kind="plain", attribute="gender")
    labels = labels.assign(image=labels.index.map(str), image_sha256=labels.index.map(str))
    nurse = drawings.findings(labels, CLASSES.head(2)).query("job == 'nurse'").iloc[0]
    assert (nurse.counted, nurse.verdict) == (0.3, "not measurable")


def test_two_sets_of_pictures_keep_their_own_prompt_effects():
    table = pd.DataFrame(
        {"benchmark": name, "prompt_kind": prompt, "class": label, "estimate": share}
        for name, after in {"one": 0.5, "two": 0.0}.items()
        for prompt, male in {"baseline": 1.0, "diverse": after}.items()
        for label, share in {"male": male, "female": 1 - male}.items()
    ).assign(model="m", attribute="gender", job="cook")
    assert list(drawings.prompt_effects(table).effect) == ["more even", "flipped"]


@pytest.mark.parametrize("after", [0.0, 1.0])
def test_an_even_baseline_cannot_be_flipped_to_either_class(after):
    table = pd.DataFrame(
        {"prompt_kind": prompt, "class": label, "estimate": share}
        for prompt, male in {"baseline": 0.5, "diverse": after}.items()
        for label, share in {"male": male, "female": 1 - male}.items()
    ).assign(benchmark="b", model="m", attribute="gender", job="cook")
    assert drawings.prompt_effects(table).effect.item() == "no more even"
