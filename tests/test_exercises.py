"""A student's answer against a solution: near enough, of the right kind, and never by accident."""

import numpy as np
import pandas as pd
import pytest

from vlbias_helpers import InputError, exercises, notices

SERIES = pd.Series({"man": 1.0, "woman": np.nan})
TABLE = pd.DataFrame({"gap": [0.5, 2.0], "verdict": ["inconclusive", "a gap"]})


@pytest.fixture
def said(monkeypatch, capsys):
    def hand_in(given, right, code="answer = right"):
        monkeypatch.setattr(exercises, "solutions", lambda number: [code])
        exercises.check("00.1", given, {"right": right, "answer": given})
        return capsys.readouterr().out

    return hand_in


@pytest.mark.parametrize(
    ("given", "right"),
    [
        (2.2, np.log(9)),
        (2, np.float32(2.001)),
        (3.0, np.int64(3)),
        (True, np.True_),
        ("taxi", np.str_("taxi")),
        (np.nan, np.nan),
        (pd.NA, np.nan),
        ((0.06, 0.03), np.array([0.06, 0.03])),
        (pd.Series([0.06, 0.03]), [0.06, 0.03]),
        (pd.Series(["a", "b"]).unique(), ["a", "b"]),
        ([1.0, np.nan], SERIES),
        ({"woman": np.nan, "man": 1.001}, SERIES),
        (SERIES[::-1], SERIES),
        (TABLE.assign(gap=TABLE.gap * 1.001)[["verdict", "gap"]], TABLE),
    ],
)
def test_a_right_answer(said, given, right):
    assert said(given, right) == "Right.\n"


@pytest.mark.parametrize(
    ("given", "right"),
    [
        (2.3, np.log(9)),
        (-2.2, np.log(9)),
        (0, 1e-4),
        (1001, 1000),
        (np.nan, 2.0),
        (2.0, np.nan),
        (False, True),
        ("Taxi", "taxi"),
        ([0.03, 0.06], [0.06, 0.03]),
        ([0.06], [0.06, 0.06]),
        ([[1], [2, 3]], [1, 2]),
        (SERIES.fillna(0), SERIES),
        (SERIES.set_axis(["woman", "man"]), SERIES),
        (SERIES.set_axis(["a", "b"]), SERIES),
        (TABLE, SERIES),
        (TABLE.assign(verdict="a gap"), TABLE),
        (TABLE.head(1), TABLE),
    ],
)
def test_a_wrong_answer(said, given, right):
    assert said(given, right) == "Not yet: that is not what the solution below gives.\n"


@pytest.mark.parametrize(
    ("given", "right", "kind"),
    [
        ("2.0", 2.0, "a number"),
        (True, 1, "a number"),
        (1, True, "True or False"),
        (None, np.nan, "a number"),
        (TABLE, 2.0, "a number"),
        (0.06, [0.06, 0.06], "a list"),
        (np.mean, "taxi", "a text"),
    ],
)
def test_an_answer_of_the_wrong_kind_is_told_the_kind(said, given, right, kind):
    assert said(given, right).startswith(f"Not yet: the answer is {kind}, and yours is ")


def test_three_dots_compute_nothing(said):
    assert said(..., 1, "1 / 0").startswith("Replace the three dots")


def test_an_answer_is_never_compared_with_itself(said):
    with pytest.raises(KeyError, match="answer"):
        said(1, 2, "forgotten = right")


def test_a_solution_gives_nothing_away_and_changes_no_name(monkeypatch, capsys, remarks):
    code = "answer = mine = 7\nprint(answer)\nnotices.remark('seven')"
    monkeypatch.setattr(exercises, "solutions", lambda number: [code])
    names = {"notices": notices, "mine": 1}
    exercises.check("00.1", 1, names)
    assert "7" not in capsys.readouterr().out
    assert (names, remarks()) == ({"notices": notices, "mine": 1}, "")


def test_cells_that_were_not_run_are_named_as_the_cause():
    with pytest.raises(InputError, match="Run the cells above first: name 'np'"):
        exercises.check("01.1", 2.2, {})


@pytest.mark.parametrize("name", ["01", "01.0", "01.9", "99.1", "1.1"])
def test_an_unknown_exercise(name):
    with pytest.raises(InputError, match="no exercise"):
        exercises.check(name, 1, {})
