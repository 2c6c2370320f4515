"""Reads token ids backwards: which sentence each belongs to, and what text it stands for."""

from bisect import bisect_right
from collections.abc import Collection, Sequence

import tokenizers

from encoder.checkpoints.tokens.chinese import HAN
from encoder.checkpoints.tokens.pieces import Piece, Split

INCOMPLETE = "\ufffd"  # what a decoder writes for some of a character's bytes
MOST_BYTES = 4  # in one character


def find_padding(ids: Sequence[int], example: Split, pad_id: int) -> tuple[int, int]:
    """How many ids are padding, before the text and after it. `example` shows what is added around one sentence."""
    others = [at for at, id_ in enumerate(ids) if id_ != pad_id]
    if not others:
        return 0, 0
    added = [piece.id if piece.sentence is None else None for piece in example.pieces] or [None]
    first, last = others[0], others[-1]
    if added[-1] == pad_id:  # CLIP pads with its end token, of which the first belongs to the text
        last = min(last + 1, len(ids) - 1)
    # Ids such as `range(10)` may begin with the padding's by chance, so what follows must be a tokenizer's text.
    # A tokenizer that adds nothing, as Qwen's, leaves no such sign.
    is_tokenised = added[-1] in (ids[last], None) if added[0] is None else ids[first] == added[0]
    return first if is_tokenised else 0, len(ids) - 1 - last


def find_sentences(ids: Sequence[int], example: Split) -> list[Piece]:
    """Gives each id its sentence and segment, by looking for the tokens that were added around an example pair."""
    first, second = example.positions_in(0), example.positions_in(1)
    if not first or not second:
        return [Piece(id_, "", 0) for id_ in ids]
    opening = example.pieces[: first[0]]
    between = example.pieces[first[-1] + 1 : second[0]]
    closing = example.pieces[second[-1] + 1 :]

    def found(added: list[Piece], start: int, end: int) -> list[Piece]:
        return added if list(ids[start:end]) == [piece.id for piece in added] else []

    def sentence(number: int, start: int, end: int) -> list[Piece]:
        segment = example.pieces[(second if number else first)[0]].segment
        return [Piece(id_, "", number, segment) for id_ in ids[start:end]]

    opening = found(opening, 0, len(opening))
    start, end = len(opening), len(ids)
    closing = found(closing, max(start, end - len(closing)), end)
    end -= len(closing)
    for at in range(start, end - len(between) + 1):
        if found(between, at, at + len(between)):
            pair = [*sentence(0, start, at), *between, *sentence(1, at + len(between), end)]
            return [*opening, *pair, *closing]
    closing = [Piece(piece.id, piece.name) for piece in closing]  # after one sentence, these are in segment 0
    return [*opening, *sentence(0, start, end), *closing]


def spell(backend: tokenizers.Tokenizer, ids: Sequence[int], whole: Collection[int]) -> tuple[str, list[Piece]]:
    """The text that these ids of one sentence stand for, and the span and word of each in it.

    The tokens in `whole`, such as the mask, are words by themselves.
    """
    text = ""
    spans: list[tuple[int, int]] = []
    word_starts = set()
    while len(spans) < len(ids):
        at = len(spans)
        if ids[at] in whole or backend.id_to_token(ids[at]) is None:
            gap = " " if text and not text[-1].isspace() else ""
            count, written = 1, gap + (backend.id_to_token(ids[at]) or f"#{ids[at]}")
            word_starts |= {len(text), len(text) + len(written)}
        else:
            count, written = next_characters(backend, ids[at : at + MOST_BYTES], after_han=bool(HAN.match(text[-1:])))
        if not text and written != " ":
            written = written.removeprefix(" ")
        text += written
        spans += [(len(text) - len(written.lstrip() or written), len(text)) for _ in range(count)]
    words = word_numbers(backend, text, spans, word_starts)
    columns = zip(ids, words, spans, strict=True)
    return text, [Piece(id_, backend.id_to_token(id_) or f"#{id_}", 0, 0, word, span) for id_, word, span in columns]


def next_characters(backend: tokenizers.Tokenizer, ids: Sequence[int], after_han: bool) -> tuple[int, str]:
    """How many of these ids make up the next whole characters, and those characters, with any space before them."""
    names = [backend.id_to_token(id_) or "" for id_ in ids]
    if isinstance(backend.model, tokenizers.models.WordPiece) or backend.decoder is None:
        prefix = getattr(backend.model, "continuing_subword_prefix", None)
        if prefix and names[0].startswith(prefix) and names[0] != prefix:
            return 1, names[0].removeprefix(prefix)
        return 1, names[0] if after_han and HAN.match(names[0]) else f" {names[0]}"
    # A decoder drops the space that opens a text, so something has to stand before it.
    spellings = [backend.decoder.decode(["a", *names[:count]])[1:] for count in range(1, len(names) + 1)]
    complete = (each for each in enumerate(spellings, 1) if not each[1].endswith(INCOMPLETE))
    return next(complete, (1, spellings[0]))


def word_numbers(backend: tokenizers.Tokenizer, text: str, spans: list[tuple[int, int]], known: set[int]) -> list[int]:
    """Words begin at the `known` places, and wherever the tokenizer would begin one in this text."""
    splitter = backend.pre_tokenizer or tokenizers.pre_tokenizers.WhitespaceSplit()
    starts = sorted(known | {start for _, (start, _) in splitter.pre_tokenize_str(text)})
    return [bisect_right(starts, start) for start, _ in spans]
