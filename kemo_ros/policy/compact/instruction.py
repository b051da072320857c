"""An instruction as numbers, for a policy with no language model."""

import functools
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from kemo_ros.errors import KemoError

FEATURES = 64
_LISTED = 12


def _words(text: str) -> tuple[str, ...]:
    """Case, spacing and punctuation make no difference."""
    letters = (
        " " if unicodedata.category(it)[0] == "P" else it for it in unicodedata.normalize("NFKC", text)
    )
    return tuple(re.findall(r"\S+", "".join(letters).casefold()))


def _code(words: Sequence[str]) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(hashlib.sha256(repr(tuple(words)).encode()).digest(), np.uint8))
    return 2.0 * bits[:FEATURES] - 1.0


@functools.lru_cache(1024)
def instruction_features(text: str) -> np.ndarray:
    """(FEATURES,), from fixed random codes.

    Those of its words and word pairs let instructions share what they learn. That of the whole keeps two
    apart that differ in a single word.
    """
    words = _words(text)
    parts = [_code(part) for part in (*zip(words), *itertools.pairwise(words))]
    shared = np.sum(parts, axis=0) / np.sqrt(max(len(parts), 1))
    return ((shared + _code(("", *words))) / np.sqrt(2)).astype(np.float32)


def told_apart(instructions: Sequence[str]) -> tuple[str, ...]:
    """One spelling of each; none if they all say the same, as then there is nothing to learn from them."""
    distinct = tuple({_words(text): text for text in instructions}.values())
    return distinct if len(distinct) > 1 else ()


@functools.lru_cache(16)
def check_instruction(text: str, known: tuple[str, ...]) -> None:
    """Such a policy cannot follow words that it has not been trained on, and would move all the same."""
    if not known or _words(text) in map(_words, known):
        return
    quoted = [repr(each) for each in known[:_LISTED]]
    choices = ", ".join(quoted) + f" and {len(known) - _LISTED} more" * (len(known) > _LISTED)
    if not text:
        raise KemoError(f"this model needs one of the instructions that it was trained on: {choices}")
    raise KemoError(f"this model was not trained on the instruction {text!r:.200}; it knows {choices}")
