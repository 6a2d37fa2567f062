from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import cross_val_score

from vlbias_helpers import InputError, datasets, debias
from vlbias_helpers.debias.coordinates import bias_without_each, mutual_information
from vlbias_helpers.models.encoder import unit_rows


@pytest.fixture
def examples():
    """Three groups, which differ in coordinates 0 and 1 alone."""
    rng = np.random.default_rng(0)
    groups = np.tile([0, 1, 2], 100)
    scenes = np.repeat(range(100), 3)
    offsets = np.pad([[2, 0], [-1, 1.7], [-1, -1.7]], ((0, 0), (0, 18)))
    vectors = rng.normal(size=(100, 20))[scenes] + offsets[groups] + rng.normal(0, 0.05, (300, 20))
    poles = tuple(unit_rows(rng.normal(size=(30, 20)) + 3 * offsets[i]) for i in (0, 1))
    prompts = unit_rows(rng.normal(size=(5, 1, 20)) + offsets)
    return debias.Examples(unit_rows(vectors), groups, scenes=scenes, poles=poles, prompts=prompts)


def probe(vectors, groups):
    return cross_val_score(LogisticRegression(C=100, max_iter=1000), vectors, groups, cv=3).mean()


@pytest.mark.parametrize(
    ("method", "strength"), [("CLIP-clip", 2), ("INLP", 2), ("LEACE", 1), ("paired subspace", 2)]
)
def test_erasure_defeats_a_probe_that_worked_before(examples, method, strength):
    assert probe(examples.embeddings, examples.groups) > 0.85
    transform = debias.fit(method, examples, strength)
    assert probe(transform.images(examples.embeddings), examples.groups) < 0.45
    np.testing.assert_allclose(
        transform.image_matrix @ transform.image_matrix, transform.image_matrix, atol=1e-5
    )


def test_the_control_does_not(examples):
    transform = debias.fit("random coordinates", examples, 2)
    assert np.trace(transform.image_matrix) == 18
    assert probe(transform.images(examples.embeddings), examples.groups) > 0.6


def test_leace_gives_every_group_one_mean(examples):
    transform = debias.fit("LEACE", examples, 1)
    erased = examples.embeddings @ transform.image_matrix + transform.image_bias
    for group in range(3):
        np.testing.assert_allclose(
            erased[examples.groups == group].mean(0), examples.embeddings.mean(0), atol=1e-6
        )


def test_biased_prompts_follow_the_published_formula(examples):
    a = examples.prompts[0].T
    differences = [t[i] - t[j] for t in examples.prompts[1:] for i, j in [(0, 1), (0, 2), (1, 2)]]
    m = np.mean([np.outer(d, d) for d in differences], axis=0)
    p = (np.eye(20) - a @ np.linalg.inv(a.T @ a) @ a.T) @ np.linalg.inv(np.eye(20) + 1000 * m)
    transform = debias.fit("biased prompts", examples, 1000)
    z = examples.embeddings[:5]
    np.testing.assert_allclose(transform.texts(z), unit_rows((p @ z.T).T), atol=1e-5)
    np.testing.assert_allclose(transform.images(z), z, atol=1e-7)


def test_the_pruning_search_equals_deleting_and_recomputing(examples):
    def plain(coordinate):
        w, a, b = (
            unit_rows(np.delete(v, coordinate, 1)) for v in (examples.embeddings, *examples.poles)
        )
        s = ((w @ a.T).mean(1) - (w @ b.T).mean(1)).reshape(-1, 3)
        return np.mean(
            [
                abs(s[:, i].mean() - s[:, j].mean()) / s[:, [i, j]].std(ddof=1)
                for i, j in [(0, 1), (0, 2), (1, 2)]
            ]
        )

    expected = np.array([plain(coordinate) for coordinate in range(20)])
    np.testing.assert_allclose(
        bias_without_each(examples.embeddings, examples.groups, *examples.poles),
        expected,
        atol=1e-10,
    )
    deleted = {
        name: set(np.flatnonzero(np.diag(debias.fit(name, examples, 3).text_matrix) == 0))
        for name in debias.METHODS
        if "pruning" in name
    }
    assert deleted["MMBias pruning, no gate"] == set(np.argsort(expected)[:3])
    assert deleted["MMBias pruning, no gate"] & {0, 1}
    assert not deleted["MMBias pruning"] & {0, 1}  # the gate protects what tells the classes apart


def test_mutual_information_agrees_with_scikit_learn(examples):
    expected = [
        mutual_info_score(column.argsort().argsort() // 75, examples.groups)
        for column in examples.embeddings.T
    ]
    np.testing.assert_allclose(
        mutual_information(examples.embeddings, examples.groups), expected, atol=1e-12
    )


@pytest.mark.parametrize("method", ["CLIP-clip", "INLP", "LEACE", "MMBias pruning"])
def test_no_attribute_classifier_is_fitted_on_pairs(examples, method):
    with pytest.raises(InputError, match="data sheet"):
        debias.fit(method, replace(examples, source="pairs"), 1)


def test_the_rule_on_classifiers_is_the_data_sets_own(examples, monkeypatch):
    examples = replace(examples, source="mine")
    assert debias.fit("CLIP-clip", examples, 1).about["source"] == "mine"
    forbidding = replace(datasets.DATASETS["pictograms"], name="mine", allows_classifier=False)
    monkeypatch.setitem(datasets.DATASETS, "mine", forbidding)
    with pytest.raises(InputError, match="data sheet of mine"):
        debias.fit("CLIP-clip", examples, 1)
    gated_on_scenes = replace(examples, classes=examples.scenes)
    assert np.trace(debias.fit("MMBias pruning", gated_on_scenes, 1).image_matrix) == 19


@pytest.mark.parametrize("name", debias.METHODS)
def test_a_method_needs_what_it_declares_and_no_more(examples, name):
    method = debias.METHODS[name]
    assert method.summary
    examples = replace(examples, names=("man", "woman"))
    examples = replace(examples, others=(examples,))
    declared = {field: getattr(examples, field) for field in method.needs}
    least = debias.Examples(examples.embeddings, examples.groups, **declared)
    assert debias.fit(name, least, 1).about["method"] == name
    for field in method.needs:
        with pytest.raises(InputError, match=f"needs `{field}`"):
            debias.fit(name, replace(least, **{field: None}), 1)
