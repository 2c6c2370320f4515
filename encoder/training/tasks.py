"""What there is to learn. Each task draws batches, and holds some inputs back so that they stay unseen."""

import re
import zlib
from dataclasses import dataclass
from operator import itemgetter
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from encoder.aside import pause
from encoder.checkpoints.tokenizer import Tokenizer
from encoder.checkpoints.vocabulary import train_tokenizer
from encoder.errors import refuse
from encoder.model.config import Task

DIGITS = "0123456789"
SHORTEST = 3
LONGEST = 10
UNSCORED = -100  # the target that cross-entropy ignores
HELD_OUT = 10  # one input in this many
VOCABULARY = 2_000
PIECE_TOKENS = 32
MASKED_SHARE = 0.15
FEWEST_LINES = 10
PROBED_CHARACTERS = 1_000
WORD = re.compile(r"[^ ]{1,500}")  # a longer one is split for learning the vocabulary, which would take minutes


@dataclass(frozen=True)
class Examples:
    ids: Tensor  # [batch, token]
    targets: Tensor

    def split(self, size: int) -> list["Examples"]:
        return list(map(Examples, self.ids.split(size), self.targets.split(size)))


class TrainingTask(Protocol):
    tokenizer: Tokenizer
    task: Task
    probe: str  # the input whose attention the snapshots show
    batch_size: int
    scores_whole_rows: bool  # a row counts as right only if all of it is

    def draw(self, count: int, generator: torch.Generator, held_out: bool = False) -> Examples: ...


class Digits:
    """Reverse, sort or copy 3 to 10 digits. The answer stands where the digits do."""

    task = Task("tagger", tuple(DIGITS))
    probe = "3 1 4 1 5 9 2 6"
    batch_size = 64
    scores_whole_rows = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.tokenizer = Tokenizer(train_tokenizer([DIGITS], 15))
        self.zero, self.start, self.end = itemgetter("0", "[CLS]", "[SEP]")(self.tokenizer.backend.get_vocab())

    def draw(self, count: int, generator: torch.Generator, held_out: bool = False) -> Examples:
        spare = count * (2 * HELD_OUT if held_out else 2) + 100  # enough that `count` fall on the wanted side
        position = torch.arange(LONGEST)
        lengths = torch.randint(SHORTEST, LONGEST + 1, (spare, 1), generator=generator)
        digits = torch.randint(10, (spare, LONGEST), generator=generator) * (position < lengths)
        # A hash of the sequence decides its side, so no held-out sequence is ever trained on.
        code = ((digits * 10**position).sum(1) * 11 + lengths[:, 0]) % 1_000_003 * 7_919 % 10_007
        chosen = ((code % HELD_OUT == 0) == held_out).nonzero()[:count, 0]
        digits = digits[chosen]
        lengths = lengths[chosen]
        used = position < lengths
        if self.name == "reverse":
            answer = digits.gather(1, (lengths - 1 - position).clamp(min=0))
        else:
            answer = digits.masked_fill(~used, 10).sort().values if self.name == "sort" else digits
        ids = torch.nn.functional.pad((digits + self.zero).masked_fill(~used, self.tokenizer.pad_id), (1, 1))
        ids[:, 0] = self.start
        targets = torch.nn.functional.pad(answer.masked_fill(~used, UNSCORED), (1, 1), value=UNSCORED)
        return Examples(ids.scatter(1, lengths + 1, self.end), targets)


class MaskedWords:
    """Fill in masked tokens of the user's own lines, with a vocabulary trained on them."""

    task = Task("fill-mask")
    batch_size = 32
    scores_whole_rows = False

    def __init__(self, text: str) -> None:
        lines = sorted({line.strip() for line in text.splitlines()} - {""}, key=lambda line: zlib.crc32(line.encode()))
        if len(lines) < FEWEST_LINES:
            raise refuse("training_text", count=len(lines), fewest=FEWEST_LINES)
        self.tokenizer = Tokenizer(train_tokenizer([" ".join(WORD.findall(line)) for line in lines], VOCABULARY))
        self.start, self.end, self.mask = itemgetter("[CLS]", "[SEP]", "[MASK]")(self.tokenizer.backend.get_vocab())
        unseen = len(lines) // HELD_OUT
        self.pieces = {True: self.cut(lines[:unseen]), False: self.cut(lines[unseen:])}
        if not all(self.pieces.values()):
            raise refuse("training_text", count=0, fewest=FEWEST_LINES)
        first = max(lines[:20], key=lambda line: min(len(line), 40))
        spans = self.tokenizer.backend.encode(first[:PROBED_CHARACTERS], add_special_tokens=False).offsets[:12]
        self.probe = first[: spans[-1][1]] if spans else "[MASK]"

    def cut(self, lines: list[str]) -> list[list[int]]:
        """A long line becomes several pieces; none of it is dropped."""
        pieces = []
        for line in lines:
            pause()
            # Unlike `encode`, this call lets other threads run.
            ids = self.tokenizer.backend.encode_batch([line], add_special_tokens=False)[0].ids
            pieces += [ids[at : at + PIECE_TOKENS] for at in range(0, len(ids), PIECE_TOKENS)]
        return pieces

    def draw(self, count: int, generator: torch.Generator, held_out: bool = False) -> Examples:
        pieces = self.pieces[held_out]
        chosen = [pieces[index] for index in torch.randint(len(pieces), (count,), generator=generator).tolist()]
        rows = [torch.tensor([self.start, *piece, self.end]) for piece in chosen]
        ids = pad_sequence(rows, batch_first=True, padding_value=self.tokenizer.pad_id)
        position = torch.arange(ids.size(1))
        lengths = torch.tensor([[len(piece)] for piece in chosen])
        draws = torch.rand(ids.shape, generator=generator).masked_fill((position == 0) | (position > lengths), 2)
        masked = (draws < MASKED_SHARE) | (draws == draws.amin(1, keepdim=True))  # at least one in each row
        return Examples(ids.masked_fill(masked, self.mask), ids.masked_fill(~masked, UNSCORED))
