"""Reads the vocabulary in a SentencePiece `.model` file, which is one Protocol Buffers message."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# Field numbers, from SentencePiece's `sentencepiece_model.proto`.
PIECE, TRAINER, NORMALIZER = 1, 2, 3
PIECE_NAME, PIECE_SCORE, PIECE_KIND = 1, 2, 3
TRAINER_UNKNOWN_ID = 40
NORMALIZER_CHARACTER_MAP = 2
CONTROL = 3  # the kind of a piece such as `</s>`

# How a field's value is stored.
NUMBER, EIGHT_BYTES, COUNTED_BYTES, FOUR_BYTES = 0, 1, 2, 5


@dataclass(frozen=True)
class SentencePieceFile:
    scores: list[tuple[str, float]]  # in the order of their ids
    control_tokens: list[str]
    unknown_id: int
    character_map: bytes | None  # how it normalises text


def read_sentencepiece(content: bytes) -> SentencePieceFile:
    parts = list(fields(content))
    pieces = [dict(fields(value)) for number, value in parts if number == PIECE]
    trainer, normalizer = (dict(fields(dict(parts)[number])) for number in (TRAINER, NORMALIZER))
    return SentencePieceFile(
        [(each[PIECE_NAME].decode(), struct.unpack("<f", each.get(PIECE_SCORE, bytes(4)))[0]) for each in pieces],
        [each[PIECE_NAME].decode() for each in pieces if each.get(PIECE_KIND) == CONTROL],
        trainer.get(TRAINER_UNKNOWN_ID, 0),
        normalizer.get(NORMALIZER_CHARACTER_MAP) or None,
    )


def fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, and its value as a whole number or as bytes."""
    at = 0
    while at < len(message):
        tag, at = read_number(message, at)
        field, storage = divmod(tag, 8)
        if storage == NUMBER:
            number, at = read_number(message, at)
            yield field, number
            continue
        if storage == COUNTED_BYTES:
            size, at = read_number(message, at)
        else:
            size = {EIGHT_BYTES: 8, FOUR_BYTES: 4}[storage]
        if at + size > len(message):
            raise ValueError("cut short")
        yield field, message[at : at + size]
        at += size


def read_number(message: bytes, at: int) -> tuple[int, int]:
    """A number and the place after it. Each byte holds seven bits, and its top bit says that more follow."""
    number = 0
    for count, byte in enumerate(message[at : at + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    raise ValueError("cut short")
