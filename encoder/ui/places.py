"""Where a token lies, in terms that outlast its position: characters of a word, or a region of the picture.

`Layout` turns a position into a place, and a place into the positions that it has in another text, or on another grid.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal
from zlib import crc32

from encoder.service.state import Frozen, Index

Box = Literal["text", "pair", "picture"]
Rectangle = tuple[float, float, float, float]  # top, left, bottom and right, as shares of the whole picture
NEARBY = 24  # characters, in which a word's neighbours are looked for


def joins_a_word(character: str) -> bool:
    """Chinese and Japanese put no spaces between words, so each of their characters stands alone."""
    return character.isalnum() and unicodedata.east_asian_width(character) != "W"


def checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def neighbours(sentence: str, start: int, end: int) -> list[str]:
    """The last few characters before a word and the first few after it, without the spaces."""
    before, after = sentence[max(start - NEARBY, 0) : start].split(), sentence[end : end + NEARBY].split()
    return [before[-1][-4:] if before else "", after[0][:4] if after else ""]


class Characters(Frozen):
    """A token's characters in its word, and enough of the rest of the text to know that word again."""

    box: Box
    label: str  # the whole word
    first: Index  # with `last`, the token's slice of the word
    last: Index
    start: Index  # how many characters stand before the word
    rest: Index  # and how many after it
    checksums: list[int]  # of those two stretches
    neighbours: list[str]

    @classmethod
    def at(cls, box: Box, sentence: str, first: int, last: int) -> "Characters":
        start, end = first, last
        while start and joins_a_word(sentence[start : start + 1] or " ") and joins_a_word(sentence[start - 1]):
            start -= 1
        while 0 < end < len(sentence) and joins_a_word(sentence[end - 1]) and joins_a_word(sentence[end]):
            end += 1
        return cls(
            box=box,
            label=sentence[start:end],
            first=first - start,
            last=last - start,
            start=start,
            rest=len(sentence) - end,
            checksums=[checksum(sentence[:start]), checksum(sentence[end:])],
            neighbours=neighbours(sentence, start, end),
        )

    def found_in(self, sentence: str) -> "Characters | None":
        """The same word in an edited text.

        An edit on one side leaves the other side as it was. After edits on both, the word must be the only one that
        still stands between its two neighbours.
        """

        def whole_word_at(start: int) -> Characters | None:
            if start < 0 or not sentence.startswith(self.label, start):
                return None
            place = Characters.at(self.box, sentence, start + self.first, start + self.last)
            return place if (place.label, place.start) == (self.label, start) else None

        for side, start in enumerate([self.start, len(sentence) - self.rest - len(self.label)]):
            if (place := whole_word_at(start)) and place.checksums[side : side + 1] == self.checksums[side : side + 1]:
                return place
        matches = re.finditer(re.escape(self.label), sentence)
        starts = [match.start() for match in matches if neighbours(sentence, *match.span()) == self.neighbours]
        return whole_word_at(starts[0]) if len(starts) == 1 else None


class Region(Frozen):
    """A patch, as shares of the whole picture's height and width. Models crop and cut a picture differently."""

    box: Box = "picture"
    label: str
    top: float
    left: float
    bottom: float
    right: float


class Added(Frozen):
    """A token that nobody typed, such as a class token, a separator or padding."""

    box: Box
    label: str
    role: str  # the same for the tokens of two models that do the same job


Place = Characters | Region | Added


@dataclass(frozen=True)
class Layout:
    """One run's tokens. `boxes` says which of the page's boxes each of its sentences came from."""

    text: Any  # a plan's or a trace's `text`
    boxes: tuple[Box, ...] = ("text", "pair")
    seen: Rectangle = (0.0, 0.0, 1.0, 1.0)  # the part of the picture that the model's grid covers

    def place_of(self, position: int) -> Place:
        token, picture = self.text.tokens[position], self.text.picture
        if position in self._added:
            return self._added[position]
        if picture:
            top, left, bottom, right = self._patches[position]
            return Region(label=token.label, top=top, left=left, bottom=bottom, right=right)
        box = self.boxes[token.sentence]
        return Characters.at(box, self._sentences[box], *self._span(position))

    def find(self, place: Place) -> tuple[Place, list[int]]:
        """The place as it is now, and the positions of its tokens. There are none if it is not in this run."""
        if isinstance(place, Added):
            same = (place.box, place.role)
            return place, [position for position, each in self._added.items() if (each.box, each.role) == same]
        if isinstance(place, Region):
            return place, self._patches_in(place)
        if not (found := place.found_in(self._sentences.get(place.box, ""))):
            return place, []
        first, last = found.start + found.first, found.start + found.last
        sentence = self.boxes.index(place.box)
        near = [
            position
            for position, token in enumerate(self.text.tokens)
            if token.span[0] < last and first < token.span[1] and token.sentence == sentence
        ]
        typed = [(position, *self._span(position)) for position in near if position not in self._added]
        return found, [position for position, start, end in typed if start < last and first < end]

    @cached_property
    def _sentences(self) -> dict[Box, str]:
        """Each model spells the mask in its own way, and the page takes either spelling."""
        spelt_alike = [sentence.replace("<mask>", "[MASK]") for sentence in self.text.sentences]
        return dict(zip(self.boxes, spelt_alike, strict=False))

    def _span(self, position: int) -> tuple[int, int]:
        """A token's characters, without the space that some tokenizers count as its first."""
        token = self.text.tokens[position]
        start, end = token.span
        typed = self.text.sentences[token.sentence][start:end]
        return (end - len(typed.lstrip()), end) if typed.strip() else (start, end)

    @cached_property
    def _added(self) -> dict[int, Added]:
        added: dict[int, Added] = {}
        previous = None  # the last token of the text itself
        for position, token in enumerate(self.text.tokens):
            if self.text.picture:
                role = token.label if token.special else None
            elif token.role == "padding":
                role = f"padding {position}"
            elif token.special or token.span[0] == token.span[1]:
                role = f"first {position}" if previous is None else f"after {position - previous}"
            else:
                role, previous = None, position
            if role:
                box: Box = "picture" if self.text.picture else self.boxes[token.sentence]
                added[position] = Added(box=box, label=token.label, role=role)
        return added

    @cached_property
    def _patches(self) -> dict[int, Rectangle]:
        if (picture := self.text.picture) is None:
            return {}
        (rows, columns), (top, left, bottom, right) = picture.grid, self.seen
        ys = [round(top + (bottom - top) * row / rows, 4) for row in range(rows + 1)]
        xs = [round(left + (right - left) * column / columns, 4) for column in range(columns + 1)]
        return {
            picture.leading + row * columns + column: (ys[row], xs[column], ys[row + 1], xs[column + 1])
            for row in range(rows)
            for column in range(columns)
        }

    def _patches_in(self, region: Region) -> list[int]:
        """The patch under the region's middle, and then all the others whose own middle lies in the region."""

        def has_middle_in(inner: Rectangle, outer: Rectangle) -> bool:
            y, x = (inner[0] + inner[2]) / 2, (inner[1] + inner[3]) / 2
            return outer[0] <= y < outer[2] and outer[1] <= x < outer[3]

        marked = (region.top, region.left, region.bottom, region.right)
        under = [position for position, patch in self._patches.items() if has_middle_in(marked, patch)]
        within = [position for position, patch in self._patches.items() if has_middle_in(patch, marked)]
        return list(dict.fromkeys([*under, *within]))
