"""Where Chinese words begin. The script has no spaces, so a tokenizer cannot tell."""

import re
from collections.abc import Callable
from itertools import accumulate

HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f]+")
KANA = re.compile("[\u3041-\u3096\u30a1-\u30fa]")


def segmenter() -> Callable[[str], list[str]]:
    import rjieba  # here, since its dictionary takes 0.2 s to load, and most texts have no need of it

    return rjieba.cut


def word_breaks(text: str) -> dict[int, bool]:
    """For each place between two Chinese characters, whether a word begins there."""
    runs = [run for run in HAN.finditer(text) if len(run[0]) > 1]
    if not runs or KANA.search(text):  # Japanese uses the same characters for other words
        return {}
    breaks: dict[int, bool] = {}
    for run in runs:
        starts = set(accumulate(map(len, segmenter()(run[0])), initial=run.start()))
        breaks |= {place: place in starts for place in range(run.start() + 1, run.end())}
    return breaks
