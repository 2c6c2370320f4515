"""From text to token ids, with a label for each token that a person can read."""

import re
from dataclasses import dataclass, field, replace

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
    sentences: tuple[str, ...] = field(default=(), compare=False)  # as the tokenizer read them; spans point into these

    def __len__(self) -> int:
        return len(self.tokens)

    def positions(self, *roles: str) -> list[int]:
        return [index for index, token in enumerate(self.tokens) if token.role in roles]

    @property
    def unpadded_length(self) -> int:
        return len(self.tokens) - len(self.positions("padding"))

    def without_padding(self) -> "Encoded":
        padding = len(self) - self.unpadded_length
        return replace(self, tokens=self.tokens[: len(self) - padding], words=self.words[: len(self.words) - padding])

    def groups(self, words: bool = False, special: bool = True) -> list[list[int]]:
        """The positions of each word's pieces, or of each token alone, with or without the special tokens."""
        groups: dict[int, list[int]] = {}
        for position, token in enumerate(self.tokens):
            if special or not token.special:
                groups.setdefault(token.word if words else position, []).append(position)
        return list(groups.values())

    def text_before(self, position: int) -> str:
        """What was typed before this token in its sentence. A gap before the token is one space."""
        token = self.tokens[position]
        sentence = self.sentences[token.sentence]
        start, end = token.span
        before = sentence[:start].rstrip()
        has_gap = sentence[len(before) : end][:1].isspace()
        return f"{before} " if before and has_gap else before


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
        sentence = 0
        previous = None  # the last token's sentence and word, or None if the tokenizer added it
        start = 0  # of the current word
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
        return Encoded(
            tuple(tokens if self.word_pieces else number_shared_characters(tokens)), tuple(words), tuple(sentences)
        )

    def pad(self, text: Encoded, length: int) -> Encoded:
        label = self.name(self.pad_id)
        sentence = text.tokens[-1].sentence
        padding = [
            Token(self.pad_id, label, "padding", sentence, word=len(text.words) + n) for n in range(length - len(text))
        ]
        return replace(text, tokens=(*text.tokens, *padding), words=(*text.words, *(label for _ in padding)))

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

    def find(self, word: str, before: str) -> int:
        """The one token that this word would be after the text `before`.

        Many vocabularies spell a word in one way after a space, and in another at the start or after a quote.
        """
        context = self._ids(before.rstrip())
        ids = self._ids(before + word.strip())
        # A word that merges with the text before it has no token of its own there, so it is spelt alone.
        pieces = ids[len(context) :] if ids[: len(context)] == context else self._ids(word.strip())
        if len(pieces) == 1 and self.roles.get(pieces[0]) != "unknown":
            return pieces[0]
        if word.isprintable() and (exact := self.backend.token_to_id(word)) is not None:
            return exact  # a piece as the vocabulary writes it, such as `##ing`
        raise refuse("target_token", target=quote(word), pieces=quote([self.name(id_) for id_ in pieces]))

    def _ids(self, text: str) -> list[int]:
        return self.backend.encode(text.encode(errors="replace").decode(), add_special_tokens=False).ids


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
