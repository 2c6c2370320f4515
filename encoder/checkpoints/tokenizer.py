"""From text to token ids, with a label for each token that a person can read."""

import re
from dataclasses import dataclass, replace

import tokenizers

from encoder.errors import quote, refuse

MASK_SPELLINGS = re.compile(r"\[MASK\]|<mask>", re.IGNORECASE)


@dataclass(frozen=True)
class Token:
    id: int
    label: str
    role: str = "text"  # or "special", "mask", "unknown", "padding"
    sentence: int = 0
    segment: int = 0  # what the tokenizer asks the model to add
    word: int = 0  # counted over the whole input; a special token is a word by itself
    span: tuple[int, int] = (0, 0)  # in its sentence

    @property
    def special(self) -> bool:
        return self.role in ("special", "padding")


@dataclass(frozen=True)
class Encoded:
    tokens: tuple[Token, ...]
    words: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.tokens)

    def positions(self, *roles: str) -> list[int]:
        return [index for index, token in enumerate(self.tokens) if token.role in roles]


class Tokenizer:
    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        backend.no_padding()
        backend.no_truncation()
        self.backend = backend
        self.word_pieces = isinstance(backend.model, tokenizers.models.WordPiece)
        added = {token.content: id_ for id_, token in backend.get_added_tokens_decoder().items() if token.special}
        self.mask_token = next((name for name in ("[MASK]", "<mask>") if name in added), None)
        self.pad_id = added.get("[PAD]", added.get("<pad>", 0))
        self.roles = {id_: "unknown" if name in ("[UNK]", "<unk>") else "special" for name, id_ in added.items()}
        if self.mask_token:
            self.roles[added[self.mask_token]] = "mask"
            # The mask stands for a word with its leading space, so that space must not become a token.
            backend.add_special_tokens([tokenizers.AddedToken(self.mask_token, lstrip=True, normalized=False)])

    def split(self, text: str, pair: str | None = None) -> tuple[tokenizers.Encoding, list[str]]:
        """The backend's encoding, and the sentences as it read them."""
        sentences = [text] if pair is None else [text, pair]
        if self.mask_token:
            sentences = [MASK_SPELLINGS.sub(self.mask_token, sentence) for sentence in sentences]
        try:
            for sentence in sentences:
                sentence.encode()
        except UnicodeEncodeError:
            raise refuse("surrogate") from None
        return self.backend.encode(sentences[0], None if pair is None else sentences[1]), sentences

    def describe(self, encoding: tokenizers.Encoding, sentences: list[str]) -> Encoded:
        tokens: list[Token] = []
        words: list[str] = []
        sentence, previous, start = 0, None, 0
        columns = encoding.ids, encoding.tokens, encoding.offsets, encoding.sequence_ids, encoding.word_ids
        for id_, piece, span, source, word, segment in zip(*columns, encoding.type_ids, strict=True):
            if source is None and len(tokens) > 1 and previous is None and len(sentences) == 2:
                sentence = 1  # of two separators in a row, the later one opens the second sentence
            sentence = sentence if source is None else source
            role = "special" if source is None else self.roles.get(id_, "text")
            text = sentences[sentence]
            piece = piece if role == "text" else self.name(id_)
            if source is None or (source, word) != previous:
                words.append(piece)
                start = span[0]
            if role in ("text", "unknown"):
                words[-1] = visible(text[start : span[1]])
            previous = None if source is None else (source, word)
            label = self._label(piece, role, text[span[0] : span[1]])
            tokens.append(Token(id_, label, role, sentence, segment, len(words) - 1, span))
        return Encoded(tuple(tokens if self.word_pieces else number_shared_characters(tokens)), tuple(words))

    def pad(self, text: Encoded, length: int) -> Encoded:
        label, extra = self.name(self.pad_id), range(length - len(text))
        padding = [
            Token(self.pad_id, label, "padding", text.tokens[-1].sentence, 0, len(text.words) + n) for n in extra
        ]
        return Encoded((*text.tokens, *padding), (*text.words, *[label] * len(padding)))

    def _label(self, piece: str, role: str, typed: str) -> str:
        if role == "unknown":
            return piece if typed == piece else f"{visible(typed)} {piece}"
        # Byte-level pieces such as `Ġcaf` and `Ã©` are unreadable; the text behind them is not.
        return piece if self.word_pieces or role != "text" else visible("" if piece == "▁" else typed)

    def name(self, id_: int) -> str:
        """A vocabulary entry, as a prediction shows it."""
        piece = self.backend.id_to_token(id_)
        if piece is None or self.word_pieces or id_ in self.roles:
            return piece or f"#{id_}"
        return visible(self.backend.decode([id_]))

    def find(self, word: str) -> int:
        """The one token that spells this word in the middle of a sentence."""
        ids = self.backend.encode(f" {word.strip()}".encode(errors="replace").decode(), add_special_tokens=False).ids
        if len(ids) == 1 and self.roles.get(ids[0]) != "unknown":
            return ids[0]
        if word.isprintable() and (exact := self.backend.token_to_id(word)) is not None:
            return exact
        raise refuse("target_token", target=quote(word), pieces=quote([self.name(id_) for id_ in ids]))


def visible(text: str) -> str:
    return text.strip() or ("↵" if "\n" in text else "␣")


def number_shared_characters(tokens: list[Token]) -> list[Token]:
    """Where several tokens split the bytes of one character, say which part each is: `🙂 1/2`, `🙂 2/2`."""
    groups: list[list[Token]] = []
    for token in tokens:
        last = groups[-1][-1] if groups else None
        if last and last.role == token.role == "text" and last.label != "␣" and token.span[0] < last.span[1]:
            groups[-1].append(token)
        else:
            groups.append([token])
    return [
        replace(token, label=f"{token.label} {part}/{len(group)}") if len(group) > 1 else token
        for group in groups
        for part, token in enumerate(group, 1)
    ]
