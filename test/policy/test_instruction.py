import numpy as np
import pytest

from kemo_ros.errors import KemoError
from kemo_ros.policy.compact.instruction import check_instruction, instruction_features, told_apart

RED, BLUE = "put the red block on the left plate", "put the blue block on the left plate"


def test_case_spacing_and_punctuation_make_no_difference():
    typed = " Put the RED block\N{NO-BREAK SPACE}on the left plate. "
    assert np.array_equal(instruction_features(typed), instruction_features(RED))
    assert told_apart([RED, typed]) == ()
    check_instruction(typed, told_apart([RED, BLUE]))


def test_one_word_sets_two_apart_yet_leaves_them_alike():
    red, blue, other = map(instruction_features, (RED, BLUE, "wipe up a spill"))
    assert abs(np.corrcoef(red, other)[0, 1]) < 0.3 < np.corrcoef(red, blue)[0, 1] < 0.8


@pytest.mark.parametrize(
    ("text", "cause"), [("", "needs one of"), ("put the block down", "was not trained on")]
)
def test_an_unknown_instruction_is_refused_with_the_known_ones(text, cause):
    with pytest.raises(KemoError, match=f"{cause}.*'{RED}', '{BLUE}'"):
        check_instruction(text, (RED, BLUE))
    check_instruction(text, ())
