import pytest

from kemo_ros.errors import KemoError
from kemo_ros.evaluation.scorecard import Scorecard, parse_stages


@pytest.mark.parametrize(
    ("marks", "state"),
    [
        ("passed", "1 of 2 stages; due: place"),
        ("passed passed passed failed", "2 of 2 stages: success"),
        ("passed failed passed", "1 of 2 stages: the operator saw an error"),
        ("passed failed undo", "1 of 2 stages; due: place"),
        ("passed undo undo", "0 of 2 stages; due: pick"),
        ("passed void", "void: this run will not be counted"),
        ("passed void undo", "1 of 2 stages; due: place"),
    ],
)
def test_stages_count_until_the_first_error(marks, state):
    card = Scorecard(parse_stages(" pick, place"))
    for mark in marks.split():
        card.mark(mark)
    assert card.state == state


def test_stages_may_be_given_as_a_count():
    assert parse_stages("2") == ("stage 1", "stage 2")


@pytest.mark.parametrize(
    ("text", "cause"), [("0", "not 0"), ("9" * 12, "from 1 to 100"), ("a,,b", "2 is empty")]
)
def test_bad_stages_are_named(text, cause):
    with pytest.raises(KemoError, match=cause):
        parse_stages(text)
