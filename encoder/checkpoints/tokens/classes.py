"""The tokenizer classes of `transformers` 5 that we can rebuild.

Each takes only the vocabulary from a checkpoint's files. The steps around it come from the class and its settings.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers

from encoder.checkpoints.tokens.added import ADDITIONAL, content

Settings = Mapping[str, Any]
Scores = list[tuple[str, float]]


@dataclass(frozen=True)
class Vocabulary:
    entries: Any  # each piece's id, or for a Unigram model a list of pieces with their scores
    merges: list[Any] = field(default_factory=list)
    character_map: bytes | None = None  # SentencePiece's normalisation


def word_piece(vocabulary: Vocabulary, settings: Settings) -> tokenizers.Tokenizer:
    unknown = content(settings["unk_token"])
    if unknown not in vocabulary.entries:  # or else the first rare word would raise
        raise ValueError(f"no {unknown}")
    backend = tokenizers.Tokenizer(models.WordPiece(vocabulary.entries, unk_token=unknown))
    backend.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents"),
        lowercase=bool(settings.get("do_lower_case", True)),
    )
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece()
    return backend


def byte_pairs(vocabulary: Vocabulary, settings: Settings) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer(models.BPE(vocabulary.entries, vocabulary.merges))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=bool(settings.get("add_prefix_space")))
    backend.decoder = decoders.ByteLevel()
    return backend


def unigram(
    vocabulary: Vocabulary, unknown_id: int, prefix_space: bool, first_steps: tuple[normalizers.Normalizer, ...] = ()
) -> tokenizers.Tokenizer:
    """SentencePiece's model, in which `▁` stands for the space before a word."""
    backend = tokenizers.Tokenizer(models.Unigram(vocabulary.entries, unknown_id))
    mapped = [normalizers.Precompiled(vocabulary.character_map)] if vocabulary.character_map else []
    backend.normalizer = normalizers.Sequence([*first_steps, *mapped])
    mark_spaces = pre_tokenizers.Metaspace(prepend_scheme="always" if prefix_space else "never")
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), mark_spaces])
    backend.decoder = decoders.Metaspace()
    return backend


def xlm_roberta(vocabulary: Vocabulary, settings: Settings) -> tokenizers.Tokenizer:
    return unigram(vocabulary, 3, settings.get("add_prefix_space", True))


def camembert(vocabulary: Vocabulary, settings: Settings) -> tokenizers.Tokenizer:
    unknown_id = [piece for piece, _ in vocabulary.entries].index(content(settings["unk_token"]))
    return unigram(vocabulary, unknown_id, settings.get("add_prefix_space", True))


def t5(vocabulary: Vocabulary, _: Settings) -> tokenizers.Tokenizer:
    return unigram(vocabulary, 2, prefix_space=True)


def albert(vocabulary: Vocabulary, settings: Settings) -> tokenizers.Tokenizer:
    steps: list[normalizers.Normalizer] = [normalizers.Replace("``", '"'), normalizers.Replace("''", '"')]
    if not settings.get("keep_accents"):
        steps += [normalizers.NFKD(), normalizers.StripAccents()]
    if settings.get("do_lower_case", True):
        steps.append(normalizers.Lowercase())
    return unigram(vocabulary, 1, settings.get("add_prefix_space", True), tuple(steps))


def deberta(vocabulary: Vocabulary, settings: Settings) -> tokenizers.Tokenizer:
    unknown = (content(settings["unk_token"]), 0.0)
    unknown_id = vocabulary.entries.index(unknown) if unknown in vocabulary.entries else settings.get("unk_id", 1)
    backend = tokenizers.Tokenizer(models.Unigram(vocabulary.entries, unknown_id))
    steps: list[normalizers.Normalizer] = [normalizers.Lowercase()] if settings.get("do_lower_case") else []
    strip = normalizers.Strip(left=False, right=True)
    if vocabulary.character_map:
        steps += [normalizers.Precompiled(vocabulary.character_map), strip, normalizers.Replace(Regex(" {2,}"), " ")]
    else:
        steps += [normalizers.Replace(Regex(r"\s{2,}|[\n\r\t]"), " "), normalizers.NFC(), strip]
    backend.normalizer = normalizers.Sequence(steps)
    splits = [pre_tokenizers.Punctuation()] if settings.get("split_by_punct") else []
    scheme = "always" if settings.get("add_prefix_space", True) else "first"
    backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, pre_tokenizers.Metaspace(prepend_scheme=scheme)])
    backend.decoder = decoders.Metaspace()
    return backend


# These models number their tokens differently from their SentencePiece files.


def unscored(*tokens: Any) -> Scores:
    return [(content(token), 0.0) for token in tokens]


def xlm_roberta_order(scores: Scores, settings: Settings) -> Scores:
    first = unscored(*(settings[f"{name}_token"] for name in ("bos", "pad", "eos", "unk")))
    return [*first, *scores[3:], *unscored(settings["mask_token"])]


def camembert_order(scores: Scores, settings: Settings) -> Scores:
    first = unscored("<s>NOTUSED", settings["pad_token"], "</s>NOTUSED", settings["unk_token"])
    return [*first, ("<unk>NOTUSED", -100.0), *scores[1:], *unscored(settings["mask_token"])]


def t5_order(scores: Scores, settings: Settings) -> Scores:
    return [*scores, *unscored(*reversed(t5_sentinels(settings)))]


def t5_sentinels(settings: Settings) -> list[str]:
    """The tokens that stand for T5's blanks. It has no mask."""
    count = settings.get("extra_ids", 100)
    if count > 100_000:
        raise ValueError(f"extra_ids is {count}")
    return [f"<extra_id_{number}>" for number in range(count)]


@dataclass(frozen=True)
class TokenizerClass:
    model: str  # as `tokenizer.json` names it
    build: Callable[[Vocabulary, Settings], tokenizers.Tokenizer]
    defaults: Settings
    pair: str  # the tokens around two sentences, with `:1` on those of the second segment
    reorder: Callable[[Scores, Settings], Scores] | None = None
    has_segments: bool = True


BERT_TOKENS = {f"{name}_token": f"[{name.upper()}]" for name in ("unk", "sep", "pad", "cls", "mask")}
ROBERTA_TOKENS = {f"{name}_token": f"<{name}>" for name in ("unk", "pad", "mask")}
ROBERTA_TOKENS |= {"bos_token": "<s>", "cls_token": "<s>", "eos_token": "</s>", "sep_token": "</s>"}
DEBERTA_TOKENS = BERT_TOKENS | {"bos_token": "[CLS]", "eos_token": "[SEP]"}
CAMEMBERT_TOKENS = {**ROBERTA_TOKENS, ADDITIONAL: ["<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"]}
T5_TOKENS = {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}

BERT_PAIR = "cls_token $A sep_token $B:1 sep_token:1"
ROBERTA_PAIR = "cls_token $A sep_token sep_token $B sep_token"
XLM_PAIR = "bos_token $A eos_token eos_token $B eos_token"

BERT = TokenizerClass("WordPiece", word_piece, BERT_TOKENS, BERT_PAIR)
ROBERTA = TokenizerClass("BPE", byte_pairs, ROBERTA_TOKENS, ROBERTA_PAIR)
MPNET = TokenizerClass("WordPiece", word_piece, ROBERTA_TOKENS | {"unk_token": "[UNK]"}, ROBERTA_PAIR)
ALBERT = TokenizerClass("Unigram", albert, DEBERTA_TOKENS | {"unk_token": "<unk>", "pad_token": "<pad>"}, BERT_PAIR)
DEBERTA = TokenizerClass("Unigram", deberta, DEBERTA_TOKENS, BERT_PAIR)
XLM_ROBERTA = TokenizerClass("Unigram", xlm_roberta, ROBERTA_TOKENS, XLM_PAIR, xlm_roberta_order)
CAMEMBERT = TokenizerClass("Unigram", camembert, CAMEMBERT_TOKENS, XLM_PAIR, camembert_order)
T5 = TokenizerClass("Unigram", t5, T5_TOKENS, "$A eos_token $B eos_token", t5_order)

BY_NAME = {
    "BertTokenizer": BERT,
    "DistilBertTokenizer": replace(BERT, has_segments=False),
    "ElectraTokenizer": BERT,
    "RobertaTokenizer": ROBERTA,
    "MPNetTokenizer": MPNET,
    "AlbertTokenizer": ALBERT,
    "DebertaV2Tokenizer": DEBERTA,
    "XLMRobertaTokenizer": XLM_ROBERTA,
    "CamembertTokenizer": CAMEMBERT,
    "T5Tokenizer": T5,
}
BY_MODEL_TYPE = {
    **dict.fromkeys(["bert", "distilbert", "electra", "ernie"], BERT),
    "roberta": ROBERTA,
    "mpnet": MPNET,
    "albert": ALBERT,
    "deberta-v2": DEBERTA,
    "xlm-roberta": XLM_ROBERTA,
    "camembert": CAMEMBERT,
    "t5": T5,
}
GENERIC = ("PreTrainedTokenizer", "TokenizersBackend")  # these run `tokenizer.json` just as it is written
