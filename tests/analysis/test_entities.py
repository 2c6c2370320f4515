"""Tags are compared as entities, with `seqeval` as the oracle."""

import json
import shutil

import pyarrow
import pytest
import transformers
from hypothesis import assume, given
from hypothesis import strategies as st
from pyarrow import parquet
from seqeval import metrics, scheme

import encoder
from encoder.data.entities import entities, in_scheme_of
from encoder.tasks import scores
from tests import oracle
from tests.checkpoints.test_tokenizers import sentencepiece_file

TYPES = ("PER", "LOC")
# The prefixes of an entity of one word, and of the first, the middle and the last word of a longer one.
SCHEMES = {
    "IOB1": "IIII",
    "IOB2": "BBII",
    "IOE1": "IIII",
    "IOE2": "EIIE",
    "IOBES": "SBIE",
    "BILOU": "UBIL",
    "BMES": "SBME",
}
RUNS = st.lists(st.tuples(st.sampled_from([None, *TYPES]), st.integers(1, 3)), min_size=1, max_size=4)


def written(runs, name):
    """Tags for runs of words, each of which is an entity or is outside."""
    only, first, middle, last = SCHEMES[name]
    tags = []
    for at, (kind, length) in enumerate(runs):
        prefixes = [only] if length == 1 else [first, *middle * (length - 2), last]
        if name == "IOB1" and at and runs[at - 1][0] == kind:
            prefixes[0] = "B"
        if name == "IOE1" and runs[at + 1 :] and runs[at + 1][0] == kind:
            prefixes[-1] = "E"
        tags += [f"{prefix}-{kind}" if kind else "O" for prefix in prefixes]
    return tags


def padded(sides):
    length = max(map(len, sides))
    return [[*tags, *"O" * (length - len(tags))] for tags in sides]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SCHEMES)
@given(sentences=st.lists(st.tuples(RUNS, RUNS), min_size=1, max_size=3))
def test_entity_f1_is_seqevals_in_every_scheme(name, sentences):
    def sides(scheme_name):
        pairs = [
            padded([written(start, scheme_name), written(start[:1] + other, scheme_name)]) for start, other in sentences
        ]
        return [true for true, _ in pairs], [predicted for _, predicted in pairs]

    if name in ("IOB1", "IOE1"):  # its strict mode loses some of these schemes' entities
        expected = metrics.f1_score(*sides(name))
    else:  # it has no M, which is its I
        known = "IOBES" if name == "BMES" else name
        expected = metrics.f1_score(*sides(known), mode="strict", scheme=getattr(scheme, known))
    assert scores.entity_f1(*sides(name))[1].value == pytest.approx(expected)


@given(st.lists(st.sampled_from(["O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in TYPES)]), max_size=8))
def test_tags_in_any_order_are_read_as_seqeval_reads_them(tags):
    assert entities(tags) == set(metrics.sequence_labeling.get_entities(tags))
    backwards = ["-".join(reversed(tag.split("-"))) for tag in tags]
    assert entities(backwards) == set(metrics.sequence_labeling.get_entities(backwards, suffix=True))


@given(RUNS, st.sampled_from(list(SCHEMES)), st.sampled_from(list(SCHEMES)))
def test_entities_outlast_a_change_of_scheme(runs, first, second):
    labels = ["O", *(f"{prefix}-{kind}" for prefix in SCHEMES[second] for kind in TYPES)]
    tags = in_scheme_of(labels, written(runs, first))
    assert entities(tags) == entities(written(runs, "IOB2"))
    assume(not second.endswith("1"))
    assert list(tags) == written(runs, second)


def answering(folder, labels, tags):
    """A tagger, with a hook that makes it give these tags to the words `a b c …`."""
    oracle.save_tiny(folder, "bert", "TokenClassification", id2label=dict(enumerate(labels)))
    model = encoder.load(folder, "cpu")
    head = model.network.head.output
    head.weight.data.zero_().fill_diagonal_(9)

    def answer(states):
        states = states * 0
        for at, tag in enumerate(tags, 1):
            states[..., at, labels.index(tag)] = 1
        return states

    return model, {"output": answer}


@pytest.mark.parametrize("prefixes", ["BMES", "BI"])
def test_a_bmes_file_is_one_sentence_with_one_of_its_two_entities_right(tmp_path, prefixes):
    labels = ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("ORG", "LOC"))]
    predicted = written([("ORG", 4), (None, 1), ("ORG", 2)], "BMES" if "M" in prefixes else "IOB2")
    model, hooks = answering(tmp_path, labels, predicted)
    true = "B-ORG M-ORG M-ORG E-ORG O B-LOC E-LOC"
    (tmp_path / "a.txt").write_text(
        "".join(f"{word} {tag}\n" for word, tag in zip("abcdefg", true.split(), strict=True))
    )
    result = model.evaluate(tmp_path / "a.txt", hooks=hooks)
    assert (result.count, result.scores["entity_f1"].value, result.accuracy) == (1, 0.5, 5 / 7)


@pytest.mark.parametrize("predicted", ["B-PER I-PER O B-LOC", "I-PER I-PER O I-LOC"])
def test_a_file_that_begins_entities_with_i_is_compared_as_entities(tmp_path, predicted):
    model, hooks = answering(tmp_path, ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"], predicted.split())
    rows = [{"text": "a b c d", "label": tags} for tags in ("I-PER I-PER O I-LOC", "I-PER I-PER O I-PER")]
    result = model.evaluate(rows, hooks=hooks)
    assert ([case.is_right for case in result.cases], result.accuracy) == ([True, False], 7 / 8)
    rows = [{"text": "a b c d", "label": "B-person E-person O S-DATE"}]
    with pytest.raises(encoder.InputError, match=r"'B-person'.*labels="):
        model.evaluate(rows)
    (case,) = model.evaluate(rows, labels={"person": "PER", "DATE": "O"}).cases
    assert case.label == ("B-PER", "I-PER", "O", "O")


@pytest.mark.parametrize("wrap", [lambda each: {"feature": each, "_type": "List"}, lambda each: [each]])
def test_a_parquet_files_tags_go_by_its_own_names(tmp_path, wrap):
    model, hooks = answering(tmp_path, ["O", "B-LOC", "I-LOC", "B-PER", "I-PER"], ["B-PER", "I-PER", "O", "B-LOC"])
    names = {"names": ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"], "_type": "ClassLabel"}
    about = {"huggingface": json.dumps({"info": {"features": {"ner_tags": wrap(names)}}})}
    content = pyarrow.table({"tokens": [list("abcd")], "ner_tags": [[1, 2, 0, 3]]})
    parquet.write_table(content.replace_schema_metadata(about), tmp_path / "a.parquet")
    assert model.evaluate(tmp_path / "a.parquet", hooks=hooks).scores["entity_f1"].value == 1


def test_a_words_tag_is_its_first_pieces_even_if_that_is_only_a_space(tmp_path):
    labels = [f"T{n}" for n in range(20)]
    theirs = oracle.save_tiny(tmp_path, "deberta-v2", "TokenClassification", id2label=dict(enumerate(labels)))
    folder = shutil.copytree(tmp_path, tmp_path / "model", ignore=shutil.ignore_patterns("vocab.txt"))
    special = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    (folder / "spm.model").write_bytes(sentencepiece_file(pad_id=0, bos_id=1, eos_id=2, unk_id=3, **special))
    words = ["Zq", "the", "欢", "cat", "(", "Xylo", "sat"]
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(words, is_split_into_words=True, return_tensors="pt")
    firsts = [inputs.word_ids().index(word) for word in range(len(words))]
    assert [inputs.tokens()[at] for at in firsts].count("▁") > 2
    expected = tuple(labels[index] for index in theirs(**inputs).logits[0, firsts].argmax(-1))
    (case,) = encoder.load(folder, "cpu").evaluate([{"tokens": words, "tags": expected}]).cases
    assert case.predicted == expected


def test_a_table_with_a_word_on_each_row_is_not_scored_a_word_at_a_time(tmp_path):
    model, _ = answering(tmp_path, ["O", "B-LOC", "I-LOC"], [])
    with pytest.raises(encoder.InputError, match="holds one word"):
        model.evaluate([{"words": "new", "labels": "B-LOC"}, {"words": "york", "labels": "I-LOC"}])
    with pytest.raises(encoder.InputError, match=r"labels=\{'LOC': 'I-LOC'\}"):
        model.evaluate([{"text": "new york", "labels": "LOC LOC"}])
