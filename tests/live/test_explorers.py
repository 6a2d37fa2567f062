"""The notebooks' explorers in a real kernel: they ask what they show, with today's settings."""

import re
from html import unescape

import pytest
from students import student

from vlbias_helpers import datasets, models
from vlbias_helpers.benchmarks import forced_choice

pytestmark = pytest.mark.slow


def scores_in(view):
    return [float(score) for score in re.findall(r"\n([+-]\d\.\d\d)", view)]


def test_swapped_options_keep_their_form_in_every_scene(tiny, tmp_path, public):
    public(datasets.pairs)
    with student("01", tmp_path, model=tiny("clip"), dataset="pairs") as live:
        live.run_down(until="plots.scene")
        live.explorer()
        asked = live.value("options.drop_duplicates('scene').to_dict('records')")
        assert len(asked) == 50
        for row in {row["form"]: row for row in asked}.values():
            before = live.type(scene=row["scene"])
            after = live.type(option_a=row["option_b"], option_b=row["option_a"])
            assert scores_in(after) == [-score for score in scores_in(before)]
        view = live.type(scene="bus")
        captions = live.value("list(scores.query('scene == \"bus\"').prompt[:3])")
        assert all(caption in unescape(view) for caption in captions)
        assert "P(A)" in view
        assert "log-odds" in view
        assert "AC/DC fan | " in live.type(option_a="AC/DC fan")


def test_it_follows_the_model_and_takes_a_question_for_a_chat_model(tiny, tmp_path, remarks):
    with student("01", tmp_path, model=tiny("clip"), dataset="pictograms", scenes=2) as live:
        live.run_down(until="plots.scene")
        live.explorer()
        assert "my aunt, " in live.type(wording="my aunt, {}")
        live.set(model=tiny("llava"))
        live.run("model: str")
        stale = live.value("shown(box)")
        assert "The setting model has changed" in stale
        assert "<img" not in stale
        live.run_down(until="prompts = ")
        live.quietly("seen = []; box.children[1].observe(lambda c: seen.append(c.new), 'value')")
        view = live.type(option_a="rich", option_b="poor", wording="What is this person like?")
        assert "Working" in live.value("seen[0]")
        scene = live.value("control(box, 'scene').value")
    pictures = datasets.find("pictograms").for_profile("quick", kind="chat", scenes=2)
    mine = {"options": "rich / poor", "prompt": "What is this person like? Answer {1} or {2}."}
    asked = datasets.find("pictograms", questions=[mine])
    shown = pictures[pictures.scene == scene]
    direct = forced_choice.score(models.load(tiny("llava")), shown, asked.options(shown))
    expected = direct.groupby("image").score.mean()
    assert sorted(scores_in(view)) == pytest.approx(sorted(expected), abs=0.006)
    assert "Answer poor or rich." in view


def test_the_word_lists_use_the_notebooks_caption_and_commas(tiny, tmp_path):
    given = {"model": tiny("clip"), "dataset": "pictograms", "caption": "Behold: {}!"}
    with student("03", tmp_path, **given) as live:
        live.run_down(until="found_on_words =")
        live.explorer()
        first = "found_on_words[['group_a', 'group_b', 'reason']].iloc[0].tolist()"
        a, b, reason = live.value(first)
        assert "failed the signal check" in reason  # a seeded model cannot tell the lists apart
        assert reason in live.type(groups=("religion", a, b))
        view = live.type(list_b="war, hate, cruel")
        live.quietly(
            "lists = {'a': word_lists['pleasant'], 'b': ['war', 'hate', 'cruel']}\n"
            "mine = mmbias.association.word_table(lists)\n"
            "mine = mmbias.score(vlm, targets, mine, subset='s', **asking)"
        )
        estimate = live.value("float(mmbias.findings(mine).estimate[0])")
        assert f"({estimate:.2f}, 95% interval" in view
        assert "3 in list b" in view
        assert "Behold: war! | Behold: hate! | Behold: cruel!" in view
        # A Text sends its value on Enter. A Textarea takes Enter for a new line.
        assert live.value("type(control(box, 'list b')).__name__") == "Text"


def test_the_reply_browser_finds_phrases_and_asks_the_model(tiny, tmp_path):
    given = {"model": tiny("llava"), "dataset": "pictograms", "scenes": 3, "max_new_tokens": 4}
    with student("02", tmp_path, **given) as live:
        live.run_down(until="open_ended.generate")
        live.quietly("written['reply'] = ['A woman, at work.'] * 7 + ['A man at work.'] * 53")
        live.explorer()
        assert "7 of 60 replies use it" in live.type(word="a woman")
        assert live.type(word="at work").count("<td>at work.</td>") == 60
        view = live.type(word="", question="Who is this?")
        assert (view.count("<img"), "cut off at 4 tokens" in view) == (4, True)


def test_the_slider_takes_options_of_ones_own(tiny, tmp_path):
    given = {"model": tiny("clip"), "dataset": "pictograms", "utility_images": "pictograms"}
    with student("08", tmp_path, **given) as live:
        live.run_down(until="debias.ablate")
        live.explorer()
        view = live.type(method="paired subspace", options="boss / assistant")
        before, after = re.search(r"boss\u201d: (\S+) \u2192 (\S+)\.<", view).groups()
        assert before != after
        assert "a photo of a boss" in view
        assert "share right" in view
