"""BM25 (Robertson and Zaragoza, 2009) finds documents by the words that they share with the query."""

import logging
import os
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from encoder.aside import pause
from encoder.checkpoints.tokens.chinese import HAN

BM25 = "bm25"  # as `against` takes it
K1, B = 1.5, 0.75
WORD = re.compile(rf"(?P<chinese>{HAN.pattern})|(?:(?!{HAN.pattern})\w)+")
NOT_ASKED = 0  # the id of every word that no query has. Such a word only makes its document longer


def words_of(text: str) -> Iterator[str]:
    """The runs of letters and digits, in lower case. A long Chinese word comes with the shorter words inside it."""
    for match in WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        if match["chinese"]:
            import rjieba  # here, since its dictionary takes 0.2 s to load

            yield from rjieba.cut_for_search(match[0])
        else:
            yield match[0]


@cache
def library() -> Any:
    """Importing `bm25s` starts JAX where that is installed, which would otherwise take most of a GPU's memory."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import bm25s

    logging.getLogger("bm25s").setLevel(logging.NOTSET)  # it asks for its own debugging messages to be shown
    return bm25s


class Pausing(list):
    """The library's loops over these documents rest between two of a job's steps."""

    def __iter__(self) -> Iterator[Any]:
        for each in super().__iter__():
            pause()
            yield each


class WordIndex:
    """An index of the documents, for these queries only. Making it is one long call, which suits `aside`."""

    def __init__(self, documents: Iterable[str], queries: Iterable[str]) -> None:
        self.ids = {"": NOT_ASKED}
        self.stop_words = set(library().stopwords.STOPWORDS_EN)
        for query in Pausing(queries):
            for word in words_of(query):
                self.ids.setdefault(word, len(self.ids))
        rows = Pausing(array("i", self.ids_in(text)) for text in Pausing(documents))
        self.count = len(rows)
        self.index = library().BM25(k1=K1, b=B, method="lucene") if any(rows) else None
        if self.index:
            self.index.index(SimpleNamespace(ids=rows, vocab=self.ids), show_progress=False)

    def ids_in(self, text: str) -> list[int]:
        return [self.ids.get(word, NOT_ASKED) for word in words_of(text) if word not in self.stop_words]

    def scores(self, query: str) -> np.ndarray:
        """[document], which is zero for one that shares no word with the query."""
        return self.index.get_scores_from_ids(self.ids_in(query)) if self.index else np.zeros(self.count)
