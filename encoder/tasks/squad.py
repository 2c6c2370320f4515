"""How an answer is compared with the accepted ones, as SQuAD defines it (Rajpurkar et al. 2016)."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

from encoder.checkpoints.tokens.chinese import HAN

ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def words_of(answer: str) -> list[str]:
    """In lower case, without punctuation or articles. Chinese is compared character by character, as in CMRC."""
    text = "".join(each for each in answer.lower() if each not in string.punctuation)
    if HAN.search(text):
        text = "".join(each for each in text if not unicodedata.category(each).startswith("P"))
        text = HAN.sub(lambda run: f" {' '.join(run[0])} ", text)
    return ARTICLE.sub(" ", text).split()


def accepted(answers: Sequence[str]) -> list[list[str]]:
    """Where there is none, only saying nothing is right."""
    return [words for words in map(words_of, answers) if words] or [[]]


def is_exact(predicted: str, answers: Sequence[str]) -> bool:
    return words_of(predicted) in accepted(answers)


def overlap(predicted: str, answers: Sequence[str]) -> float:
    """The F1 of its words against those of the nearest answer."""
    ours = words_of(predicted)

    def f1(theirs: list[str]) -> float:
        return 2 * (Counter(ours) & Counter(theirs)).total() / (len(ours) + len(theirs)) if ours or theirs else 1.0

    return max(map(f1, accepted(answers)))
