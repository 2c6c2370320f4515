"""Cuts an input to a number of tokens, as `transformers` does."""

from encoder.checkpoints.tokens.pieces import Split


def longest_first(first: int, second: int, room: int, ties_go_to: int) -> list[int]:
    """How many tokens each sentence keeps. The longer one is cut; if both must be, they share the room evenly."""
    half = room // 2
    if first <= half:
        return [first, room - first]
    if second <= half:
        return [room - second, second]
    return [room - half, half] if ties_go_to == 0 else [half, room - half]


def keep_only(split: Split, counts: list[int], side: str) -> Split:
    """Keeps so many tokens of each sentence, and drops the rest from this side."""
    lost: set[int] = set()
    cut_text = []
    for sentence, text in enumerate(split.sentences):
        positions = split.positions_in(sentence)
        spans = [split.pieces[position].span for position in positions]
        excess = len(positions) - counts[sentence]
        if excess <= 0:
            cut_text.append("")
        elif side == "left":
            lost.update(positions[:excess])
            cut_text.append(text[: spans[excess - 1][1]])
        else:
            lost.update(positions[-excess:])
            cut_text.append(text[spans[-excess][0] :])
    kept = [piece for position, piece in enumerate(split.pieces) if position not in lost]
    return Split(kept, split.sentences, len(lost), tuple(cut_text))
