"""Our ids are `AutoTokenizer`'s, from a folder and from memory."""

import io
import json
import random
import shutil
from functools import cache

import pytest
import sentencepiece
import tokenizers
import transformers

import encoder
from encoder.checkpoints import hub
from encoder.checkpoints.tokenizer_files import USUAL_FILES, has_tokenizer, read_tokenizer
from encoder.checkpoints.vocabulary import tokenizer_from_object
from tests import oracle

FRAGMENTS = [
    *["The", "the", "cat", "CAT", "sat", "unbelievable", "don't", "U.S.", "3.14", "1000", ",", "!", "``", "''", "--"],
    *["café", "Café", "cafe\u0301", "naïve", "Ångström", "İstanbul", "ß", "ΟΔΟΣ", "привет", "ﬁn", "Ｆｕｌｌ", "½"],
    *["我", "我喜欢猫", "北京大学", "犇", "𠮷", "。", "こんにちは", "ｶﾀｶﾅ", "한국어", "مرحبا"],
    *["🙂", "👩‍👩‍👧", "🇫🇷", "❤️", "\x00", "\ufffd", "▁", "##ing", "Ġ"],
    *["[E1]", "[/E1]", "[e1]", "<ent>", "covid", "Covid19", "{mask}", "{mask}", "[SEP]", "</s>", "<s>", "<unk>"],
    *["[UNK]", "[PAD]", "<pad>", "<extra_id_0>", "<extra_id_7>", "<s>NOTUSED"],
]
GAPS = [" ", " ", " ", " ", "", "", "  ", "\t", "\n", "\r\n", "\u00a0", "\u3000", "\u200b", "\u2028", "\x85", " \n "]
CORPUS = [*oracle.LINES, *(" ".join(FRAGMENTS[:40]) for _ in range(3))]


@cache
def seeded_inputs(mask):
    """1,000 texts, of which every third has a second sentence."""
    draw = random.Random(0)

    def text():
        parts = [draw.choice(GAPS) + draw.choice(FRAGMENTS) for _ in range(draw.randint(1, 5))]
        return "".join([*parts, draw.choice(GAPS)]).replace("{mask}", mask or "")

    return [(text(), text() + "." if number % 3 == 0 else None) for number in range(1000)]


def sentencepiece_file(**options):
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=file, vocab_size=300, minloglevel=2, num_threads=1, **options
    )
    return file.getvalue()


@pytest.fixture(scope="module")
def vocabularies(tmp_path_factory):
    """For each kind of vocabulary, its files."""
    folder = tmp_path_factory.mktemp("vocabularies")
    oracle.save_tokenizer(folder, "bert")
    oracle.save_tokenizer(folder, "roberta")
    pieces = (folder / "vocab.txt").read_bytes() + "café\nCafé\nThe\n我\n喜\n##喜\n欢\n猫\n\u2028\nπ\n".encode()
    control = {"bos_id": -1, "eos_id": -1, "pad_id": 0}
    deberta = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    deberta |= {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    plain = {"sentencepiece.bpe.model": sentencepiece_file()}
    albert = sentencepiece_file(**control, unk_id=1, control_symbols="[CLS],[SEP],[MASK]", user_defined_symbols="-,.")
    return {
        **{name: {"vocab.txt": pieces} for name in ("bert", "distilbert", "electra", "ernie")},
        "mpnet": {"vocab.txt": b"<s>\n<pad>\n</s>\n<unk>\n" + pieces + b"<mask>\n"},
        "roberta": {name: (folder / name).read_bytes() for name in ("vocab.json", "merges.txt")},
        "xlm-roberta": plain,
        "camembert": plain,
        "albert": {"spiece.model": albert},
        "t5": {"spiece.model": sentencepiece_file(bos_id=-1, pad_id=0, eos_id=1, unk_id=2)},
        "deberta-v2": {"spm.model": sentencepiece_file(**deberta)},
        "modernbert": {"tokenizer.json": modern_tokenizer().to_str().encode()},
    }


def modern_tokenizer():
    backend = tokenizers.ByteLevelBPETokenizer(unicode_normalizer="nfc")
    backend.train_from_iterator(CORPUS, 400, special_tokens=["[UNK]", "[CLS]", "[SEP]", "[PAD]"], show_progress=False)
    backend.add_special_tokens([tokenizers.AddedToken("[MASK]", lstrip=True)])
    backend.add_tokens(["  "])
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", [("[CLS]", 1), ("[SEP]", 2)]
    )
    backend = tokenizers.Tokenizer.from_str(backend.to_str())
    backend.enable_truncation(6, direction="left")
    backend.enable_padding(length=9, pad_id=3)
    return backend


@pytest.fixture
def write(vocabularies, tmp_path):
    def write(model_type, settings=None, **files):
        for name, content in vocabularies[model_type].items():
            (tmp_path / name).write_bytes(content)
        files = {"config": {"model_type": model_type}, "tokenizer_config": settings} | files
        for name, content in files.items():
            if content is not None:
                (tmp_path / f"{name}.json").write_text(json.dumps(content))
        return tmp_path

    return write


def read(folder):
    return read_tokenizer(folder, json.loads((folder / "config.json").read_text()))


def assert_same_ids(theirs, *ours):
    inputs = seeded_inputs(theirs.mask_token)
    expected = theirs([text if pair is None else (text, pair) for text, pair in inputs], verbose=False)
    all_segments = expected.get("token_type_ids") or [[0] * len(ids) for ids in expected.input_ids]
    for tokenizer in ours:
        for each, ids, segments in zip(inputs, expected.input_ids, all_segments, strict=True):
            split = tokenizer.split(*each)
            assert split.ids == ids, each
            if type(theirs).__name__ != "AlbertTokenizer":  # it gives no segments, though ALBERT reads them
                assert [piece.segment * tokenizer.has_segments for piece in split.pieces] == segments, each
        assert tokenizer.max_length == (theirs.model_max_length if theirs.model_max_length < 1e9 else None)
        assert tokenizer.truncation_side == theirs.truncation_side


def assert_read_alike(folder):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    assert_same_ids(theirs, read(folder), tokenizer_from_object(theirs))


MARKERS = {"additional_special_tokens": ["[E1]", "[/E1]"]}
DECODER = {
    "added_tokens_decoder": {
        "2001": {"content": "covid", "special": False, "normalized": True, "single_word": True},
        "2000": {"content": "[E1]", "special": True, "normalized": False, "lstrip": True, "rstrip": True},
    }
}
OLD_MASK = {"mask_token": {"__type": "AddedToken", "content": "<mask>", "lstrip": True, "normalized": True}}
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast", "mask_token": "[MASK]"}
SETTINGS = [
    ("bert", None),
    ("bert", {"do_lower_case": False, "strip_accents": True, "model_max_length": 64, **MARKERS}),
    ("bert", {"strip_accents": False, "tokenize_chinese_chars": False, "max_len": 32, **DECODER}),
    ("bert", {"extra_special_tokens": {"entity_token": "<ent>"}, "marker_token": "[E1]", "model_max_length": 1e30}),
    ("bert", {"split_special_tokens": True, "model_input_names": ["input_ids"], **MARKERS}),
    ("bert", {"cls_token": "<s>", "sep_token": "</s>", "mask_token": "<ent>", "truncation_side": "left"}),
    ("distilbert", {"tokenizer_class": "DistilBertTokenizerFast", "extra_special_tokens": ["<ent>"]}),
    ("electra", {"tokenizer_class": "ElectraTokenizer", "do_lower_case": False}),
    ("ernie", {"extra_special_tokens": {}, **MARKERS}),
    ("mpnet", MARKERS),
    ("roberta", {"add_prefix_space": True, **MARKERS}),
    ("roberta", OLD_MASK | DECODER),
    ("xlm-roberta", None),
    ("xlm-roberta", {"add_prefix_space": False, **MARKERS}),
    ("camembert", None),
    ("albert", None),
    ("albert", {"keep_accents": True, "do_lower_case": False, **DECODER}),
    ("t5", None),
    ("t5", {"extra_ids": 4, **MARKERS}),
    ("deberta-v2", {"do_lower_case": False, "vocab_type": "spm"}),
    ("deberta-v2", {"do_lower_case": True, "split_by_punct": True, "add_prefix_space": False, **MARKERS}),
    ("modernbert", GENERIC | MARKERS | {"add_prefix_space": True}),
]


@pytest.mark.parametrize(("model_type", "settings"), SETTINGS)
def test_ids_equal_the_oracles(write, model_type, settings):
    assert_read_alike(write(model_type, settings))


@pytest.mark.parametrize("model_type", ["bert", "roberta", "xlm-roberta", "camembert", "albert", "t5", "deberta-v2"])
def test_a_tokenizer_that_a_user_extended_and_saved_gives_the_oracles_ids(write, tmp_path, model_type):
    theirs = transformers.AutoTokenizer.from_pretrained(write(model_type))
    theirs.add_tokens(["covid"])
    theirs.add_special_tokens(MARKERS.copy())
    theirs.save_pretrained(tmp_path / "saved")
    shutil.copy(tmp_path / "config.json", tmp_path / "saved")
    assert_read_alike(tmp_path / "saved")
    assert "▁" not in "".join(token.label for token in describe(read(tmp_path / "saved"), "the cat").tokens)


@pytest.mark.parametrize("model_type", ["bert", "roberta"])
def test_the_older_files_for_added_tokens_give_the_oracles_ids(write, model_type):
    names = {"mask_token": {"content": "<mask>", "lstrip": True}, "additional_special_tokens": ["[E1]", "<ent>"]}
    assert_read_alike(write(model_type, special_tokens_map=names, added_tokens={"[E1]": 2001, "covid": 2000}))


def test_the_models_config_may_name_the_class(write):
    assert_read_alike(write("bert", config={"model_type": "roberta", "tokenizer_class": "BertTokenizer"}))


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name", [oracle.BERT, "google-bert/bert-base-chinese", "FacebookAI/roberta-base", "google-t5/t5-small"]
)
def test_published_tokenizers_give_the_oracles_ids(name):
    with oracle.downloading(name):
        assert_read_alike(hub.tokenizer_folder(hub.Repository(name)))


def test_the_listed_files_are_all_that_is_needed(vocabularies, tmp_path):
    assert {name for files in vocabularies.values() for name in files} <= set(USUAL_FILES)
    (tmp_path / "tokenizer_config.json").write_text("{}")
    assert not has_tokenizer(tmp_path)
    (tmp_path / "spm.model").write_bytes(vocabularies["deberta-v2"]["spm.model"])
    assert has_tokenizer(tmp_path)
    assert read_tokenizer(tmp_path, {}).mask_token == "[MASK]"


def describe(tokenizer, *sentences):
    return tokenizer.describe(tokenizer.split(*sentences))


@pytest.mark.parametrize("model_type", ["bert", "roberta", "t5", "deberta-v2"])
def test_a_marker_is_a_token_of_the_text(write, model_type):
    tokenizer = read(write(model_type, MARKERS))
    text = describe(tokenizer, "the [E1] cat")
    marker = next(token for token in text.tokens if token.label == "[E1]")
    assert (marker.role, text.words[marker.word], tokenizer.name(marker.id)) == ("text", "[E1]", "[E1]")
    assert text.tokens[-1].special


@pytest.mark.parametrize(("inputs", "last"), [(["input_ids"], 0), (["input_ids", "token_type_ids"], 1)])
def test_a_pair_has_segments_only_if_the_model_is_given_them(write, inputs, last):
    assert describe(read(write("bert", {"model_input_names": inputs})), "a", "b").tokens[-1].segment == last


def test_both_spellings_stand_for_a_mask_of_any_name_and_t5_has_none(write):
    tokenizer = read(write("bert", {"mask_token": "\\blank"}))
    assert describe(tokenizer, "[MASK] a <mask> \\blank").positions("mask") == [1, 3, 4]
    assert not describe(read(write("t5", {})), "a [MASK] <mask> <extra_id_0>").positions("mask")


def test_robertas_mask_takes_the_space_before_it_where_there_are_no_settings(write):
    """The one place where we keep to the published model, and `transformers` 5 gives the space a token."""
    assert describe(read(write("roberta")), "a <mask>").positions("mask") == [2]


def test_lower_case_keeps_the_mask_and_the_spans(write):
    tokenizer = read(write("bert", {"do_lower_case": False}))
    cased, lowered = tokenizer.split("The CAT [MASK]").ids, tokenizer.split("the cat [MASK]").ids
    tokenizer.lower_case = True
    assert cased != tokenizer.split("The CAT [MASK]").ids == lowered
    assert describe(tokenizer, "İ CAT").words[2] == "CAT"
    tokenizer.lower_case = False
    assert tokenizer.split("The CAT [MASK]").ids == cased


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"tokenizer_class": "BertJapaneseTokenizer", "word_tokenizer_type": "jumanpp"}, "not installed.*rhoknp"),
        ({"tokenizer_class": "AutoModel"}, "AutoModel.*tokenizer="),
        ({"vocab": "/etc/hostname"}, "vocab.*tokenizer="),
        ({"tokenizer_class": "MyTokenizer"}, "MyTokenizer.*tokenizer="),
        ({"auto_map": {"AutoTokenizer": ["mine.Mine", None]}}, "auto_map.*tokenizer="),
        ({"fast_tokenizer_files": ["tokenizer.4.0.json"]}, "fast_tokenizer_files"),
        ({"model_max_length": "long"}, "model_max_length"),
        ({"truncation_side": "middle"}, "truncation_side"),
        ({"added_tokens_decoder": [1]}, "tokenizer_config.json"),
        ({"additional_special_tokens": "[E1]"}, "special_tokens must be a list"),
        ({"unk_token": "[NONE]"}, "NONE"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(write, settings, named):
    with pytest.raises(encoder.InputError, match=named):
        read(write("bert", settings))


def test_a_sentencepiece_file_that_is_cut_short_or_has_no_class_is_named(write):
    file = write("t5") / "spiece.model"
    with pytest.raises(encoder.InputError, match=r"spiece\.model.*tokenizer_class"):
        read_tokenizer(file.parent, {})
    file.write_bytes(file.read_bytes()[:-1000])
    with pytest.raises(encoder.InputError, match=r"spiece\.model could not be read"):
        read(file.parent)


def test_an_object_in_memory_is_left_as_it_was_and_anything_else_is_refused():
    bare = modern_tokenizer()
    before = bare.to_str()
    ours = tokenizer_from_object(bare)
    ours.lower_case = True
    assert bare.to_str() == before
    bare.no_padding()
    bare.no_truncation()
    assert ours.split("The cat sat on the [MASK].").ids == bare.encode("the cat sat on the [MASK].").ids
    with pytest.raises(encoder.InputError, match="dict is not a tokenizer"):
        tokenizer_from_object({})


def test_a_subclass_that_changes_the_text_is_called(write):
    class Swapping(transformers.BertTokenizer):
        def __call__(self, *texts, **options):
            return super().__call__(*(text.replace("cat", "dog") for text in texts), **options)

    theirs = Swapping.from_pretrained(write("bert"))
    assert tokenizer_from_object(theirs).split("a cat", "sat").ids == theirs("a dog", "sat").input_ids


def japanese(folder):
    return transformers.BertJapaneseTokenizer(str(folder / "vocab.txt"), word_tokenizer_type="basic")


def bertweet(folder):
    pieces = ["the", "cat", "sat", *(letter + end for letter in "abcdefghijklmnopqrstuvwxyz." for end in ("", "@@"))]
    (folder / "tweets.txt").write_text("".join(f"{piece} 1\n" for piece in pieces))
    (folder / "bpe.codes").write_text("t h 1\nth e</w> 1\na t</w> 1\nc at</w> 1\ns at</w> 1\n")
    return transformers.BertweetTokenizer(str(folder / "tweets.txt"), str(folder / "bpe.codes"))


@pytest.mark.parametrize("make", [japanese, bertweet])
def test_a_tokenizer_written_in_python_gives_its_own_ids_and_readable_words(write, make):
    theirs = make(write("bert"))
    ours = tokenizer_from_object(theirs)
    assert_same_ids(theirs, ours)
    text = describe(ours, "the 🙂 zq [MASK]", "cat sat")
    assert [word for word in text.words if word not in theirs.all_special_tokens] == ["the", "🙂", "zq", "cat", "sat"]
    assert text.text_before(text.positions("mask")[0]) == "the 🙂 zq "
    assert [token.sentence for token in text.tokens if not token.special][-3:] == [0, 1, 1]
    assert ours.find("cat", "the ") == theirs.convert_tokens_to_ids("cat")
    ids = theirs("the zq cat", "sat").input_ids
    assert ours.describe(ours.split_ids(ids)) == describe(ours, "the zq cat", "sat")
    for pair in [("the cat " * 4, "sat " * 8), ("the cat " * 4, "sat " * 9), ("the cat " * 5, "sat " * 8)]:
        for limit in (10, 11):
            assert (
                ours.truncate(ours.split(*pair), limit).ids
                == theirs(*pair, truncation=True, max_length=limit).input_ids
            )
    ours.lower_case = True
    assert ours.split("THE [MASK]").ids == theirs(f"the {theirs.mask_token}").input_ids


@pytest.mark.parametrize("make", [japanese, bertweet, lambda _: transformers.ByT5Tokenizer()])
def test_any_class_of_transformers_is_read_from_its_folder(write, tmp_path, make):
    make(write("bert")).save_pretrained(tmp_path / "saved")
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path / "saved")
    assert_same_ids(theirs, read_tokenizer(tmp_path / "saved", {"model_type": "bert"}))


def test_a_path_in_the_settings_is_never_read(write, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "private.txt"
    elsewhere.write_text("[UNK]\nsecret\n")
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "vocab_file": str(elsewhere), "gguf_file": str(elsewhere)}
    assert read(write("modernbert", settings)).backend.token_to_id("secret") is None


def test_a_tokenizers_own_code_is_never_run(write):
    folder = write("bert", config={"model_type": "bert", "auto_map": {"AutoTokenizer": ["mine.Mine", None]}})
    (folder / "mine.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    assert read(folder).mask_token == "[MASK]"
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("model_type", ["albert", "roberta", "xlm-roberta"])
def test_a_vocabulary_of_another_kind_decides_in_either_file(write, tmp_path, model_type):
    theirs = transformers.AutoTokenizer.from_pretrained(write("bert"))
    assert_same_ids(theirs, read_tokenizer(tmp_path, {"model_type": model_type}))
    (tmp_path / "vocab.txt").unlink()
    theirs.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert read_tokenizer(tmp_path, {"model_type": model_type}).split("The cat").ids == theirs("The cat").input_ids


@pytest.mark.parametrize("model_type", ["bert", "roberta", "mpnet", "t5", "deberta-v2", "modernbert"])
def test_ids_are_described_as_their_text_is(write, model_type):
    tokenizer = read(write(model_type, MARKERS | (OLD_MASK if model_type == "roberta" else {})))

    def facts(text):
        return [(token.id, token.label, token.role, token.sentence, token.segment) for token in text.tokens], text.words

    for sentences in [("the zqx cat sat.",), ("who sat?", "the [E1] cat sat"), ("我喜欢猫 café",)]:
        typed = describe(tokenizer, *sentences)
        from_ids = tokenizer.describe(tokenizer.split_ids([token.id for token in typed.tokens]))
        if not typed.positions("unknown") and "café" not in sentences[0]:
            assert facts(from_ids) == facts(typed)
            assert from_ids.sentences == typed.sentences or tokenizer.word_pieces
        elif model_type in ("roberta", "modernbert"):  # bytes spell any character
            assert (facts(from_ids), from_ids.sentences) == (facts(typed), sentences)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("model_type", ["bert", "roberta", "t5"])
def test_truncation_equals_the_oracles(write, model_type, side):
    folder = write(model_type, {"truncation_side": side})
    ours, theirs = read(folder), transformers.AutoTokenizer.from_pretrained(folder)
    draw = random.Random(1)
    for text, pair in seeded_inputs(theirs.mask_token)[:300]:
        limit = draw.randint(6, 30)
        whole = ours.split(text, pair)
        cut = ours.truncate(whole, limit)
        assert cut.ids == theirs(text, pair, truncation=True, max_length=limit).input_ids, (text, pair, limit)
        assert cut.truncated == len(whole) - len(cut)
        if pair and len(cut := ours.truncate(whole, limit, only_second=True)) <= limit:
            assert cut.ids == theirs(text, pair, truncation="only_second", max_length=limit).input_ids


@pytest.mark.parametrize("model_type", ["bert", "roberta"])
def test_chinese_pieces_merge_into_words(write, model_type):
    tokenizer = read(write(model_type))
    assert describe(tokenizer, "我喜欢北京大学").words[1:-1] == ("我", "喜欢", "北京大学")
    assert describe(tokenizer, "北京 大学[MASK]喜欢").words[1:-1] == ("北京", "大学", tokenizer.mask_token, "喜欢")


def test_japanese_is_not_cut_into_chinese_words(write):
    assert describe(read(write("bert")), "大学の").words[1:3] == ("大", "学")
