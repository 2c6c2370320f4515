import itertools
import os
import zlib
from collections import Counter
from pathlib import Path

import conllu
import pytest
import torch
from scipy.spatial.distance import jensenshannon

import encoder
from encoder.catalogue import ASSETS
from encoder.data.examples import read_texts
from encoder.studies.common import batching
from encoder.studies.corpus.clusters import cluster
from tests import oracle
from tests.oracle import assert_close

TREEBANK = ASSETS / "samples" / "treebank.conllu"
WEB_TREEBANK = Path(os.environ.get("TREEBANK") or Path(__file__).parents[3] / "shared/data/en_ewt-ud-dev.conllu")
TEXTS = ["One, two.", 'She said "猫"; yes']
WORD = "{}\t{}\t_\t_\t_\t_\t{}\t{}\t_\t_\n".format


def read(tmp_path, name, content, column=None):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_texts(tmp_path / name, column, encoder.Limits(), None, None).examples


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        str.rstrip,
        lambda text: "\n" + text.replace("\n", "\n\n"),
    ],
    ids=["clean", "bom", "crlf", "no final newline", "empty rows"],
)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.TXT", 'One, two.\n  She said "猫"; yes\n'),
        ("a.csv", 'id,text\n1,"One, two."\n2,"She said ""猫""; yes"\n'),
        ("a.csv", 'My sentences, 2026;;\n;;\nID; Text ;\n1;One, two.;\n;;\n2;"She said ""猫""; yes";\n'),
        ("a.csv", 'sep=;\nsentence\nOne, two.\n"She said ""猫""; yes"\n'),
        ("a.tsv", 'label\t句子\n1\tOne, two.\n0\tShe said "猫"; yes\n'),
        ("a.jsonl", '{"id": 1, "Text": "One, two."}\n"She said \\"猫\\"; yes"\n'),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, name, content, save):
    assert [sentence.text for sentence in read(tmp_path, name, save(content))] == TEXTS


def test_quotation_marks_in_unquoted_tsv_are_text(tmp_path):
    found = read(tmp_path, "a.tsv", 'id\ttext\n1\t"Hello," she said.\n2\t"She said ""hi"" twice"\n')
    assert [each.text for each in found] == ['"Hello," she said.', 'She said "hi" twice']


def test_the_column_can_be_chosen(tmp_path):
    assert [each.text for each in read(tmp_path, "a.csv", "text,Review\nno,yes\n", "review")] == ["yes"]


def test_a_treebank_skips_ranges_and_empty_nodes(tmp_path):
    content = (
        "# text = x\n"
        + WORD("1-2", "don't", "_", "_")
        + WORD(1, "do", 0, "root")
        + WORD(2, "n't", 1, "advmod")
        + WORD("2.1", "go", "_", "_")
    )
    for saved in (content, "\ufeff\n" + content.replace("\n", "\r\n").rstrip()):
        (sentence,) = read(tmp_path, "a.conllu", saved)
        assert (sentence.words, sentence.heads, sentence.relations) == (("do", "n't"), (None, 0), ("root", "advmod"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "id,text\n1,fine\n2,one, two\n", "Line 3 has 3 fields"),
        ("a.csv", 'id,text\n1,"a\nb"\n2,"never closed\n3,x\n', "Line 4 is malformed"),
        ("a.csv", "Title\nid,review\n1,x\n", "id, review"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": \n', "Line 3 is malformed"),
        ("a.jsonl", '{"body": "a"}\n', "Line 1 has no field 'text'"),
        ("a.jsonl", '{"text": 3}\n', "Line 1 holds 3"),
        ("a.conllu", WORD(1, "a", 0, "root") + "2\tb\n", "Line 2 has 2 fields"),
        ("a.conllu", WORD(1, "a", 0, "root") + WORD(2, "b", 9, "det"), "Line 2 should be"),
        ("a.conllu", WORD(1, "a", 0, "root") + WORD(1, "b", 0, "root"), "Line 2 should be"),
        ("a.conllu", WORD(1, "a", "x", "root"), "Line 1 is malformed"),
        ("a.txt", "我喜欢猫".encode("gbk"), "UTF-8"),
        ("a.txt", "cat".encode("utf-16-le"), "UTF-8"),
        ("a.xlsx", "", r"\.csv"),
        ("a.parquet", "PAR1", "damaged"),
        ("a.docx", "", r"\.xlsx"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, name, content, cause):
    with pytest.raises(encoder.InputError, match=cause):
        read(tmp_path, name, content)


def test_sentences_that_are_too_long_are_counted(tiny, tmp_path):
    (tmp_path / "a.txt").write_text("a cat\n\n" + "a " * 300 + "\na dog\n")
    report = tiny().ours.corpus(tmp_path / "a.txt")
    assert (report.sentences, report.too_long, report.too_long_lines) == (2, 1, [3])
    assert "Rows left out as too long: 1 (3)." in report.notes()


def test_a_corpus_takes_the_options_of_the_other_studies(tiny):
    model, rows = tiny().ours, [{"text": "a cat"}, {"text": "a " * 300}]
    report = model.corpus(rows, truncate=True, prompt="the ", batch_tokens=8, interventions=[encoder.BlockToken(1)])
    traces = model.run_batch(
        [row["text"] for row in rows], truncate=True, prompt="the ", interventions=[encoder.BlockToken(1)]
    )
    entropy = sum(encoder.analysis.head_statistics(each)["entropy"] * len(each.tokens) for each in traces)
    assert_close(report.statistics["entropy"], entropy / sum(len(each.tokens) for each in traces), 1e-5)
    assert (report.too_long, report.settings["cut"], report.settings["prompt"]) == (0, 1, "the ")


def test_statistics_distances_and_examples_equal_a_sentence_at_a_time(tiny, monkeypatch):
    monkeypatch.setattr(batching, "FIRST_WINDOW", 25)
    model = tiny().ours
    report, traces = model.corpus(ASSETS / "samples" / "sentences.txt"), [model.run(line) for line in oracle.LINES]
    for name, found in report.statistics.items():
        total = sum(encoder.analysis.head_statistics(trace)[name] * len(trace.ids) for trace in traces)
        assert_close(found, total / sum(len(trace.ids) for trace in traces), 1e-5)

    squares = []
    for line, trace in zip(oracle.LINES, traces, strict=True):
        for query in (zlib.crc32(line.encode()) + step for step in (0, len(trace.ids) // 2)):
            rows = trace.attention[:, :, query % len(trace.ids)].double()
            squares.append(jensenshannon(rows[0, 1], rows[2, 3]) ** 2)
    assert float(report.distances[11, 1]) == pytest.approx((sum(squares) / len(squares)) ** 0.5, abs=1e-5)
    assert len(report.clusters(3).unique()) == 3

    peaks = [
        (float(trace["layers.1.feed_forward.activations"][1:-1, 7].max()), trace.settings.text) for trace in traces
    ]
    assert [example.text for example in report.neuron_examples(1, 7)] == [text for _, text in sorted(peaks)[:-6:-1]]
    best = report.head_examples(2, 0)[0]
    assert best.strength == pytest.approx(float(model.run(best.text).attention[2, 0, best.token, best.key]), abs=1e-5)
    others = max(float(trace.attention[2, 0, 1:-1, 1:-1].clone().fill_diagonal_(0).max()) for trace in traces)
    assert best.strength == pytest.approx(others, abs=1e-5)


def test_heads_are_grouped_by_their_average_distance():
    # Once 0 and 2 have joined, 5 is nearer to one of them than to 8.5, but further on average.
    points = torch.tensor([0, 2, 5, 8.5])
    groups = cluster((points - points[:, None]).abs(), 2)
    assert groups[0] == groups[1] != groups[2] == groups[3]


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_syntax_heads_equal_a_plain_loop(tiny, family):
    model, hits, counts = tiny(family).ours, Counter(), Counter()
    in_fold = [Counter() for _ in range(10)]
    for sentence in conllu.parse(TREEBANK.read_text()):
        words = [word["form"] for word in sentence]
        attention = model.run(" ".join(words)).attention
        ends = [1] + [len(model.run(" ".join(words[: n + 1]), layers=1).ids) - 1 for n in range(len(words))]
        spans = [slice(*pair) for pair in itertools.pairwise(ends)]
        counts.update(word["deprel"] for word in sentence if word["head"])
        before = hits.copy()
        for layer, head in itertools.product(range(3), range(4)):
            weights = attention[layer, head]
            choice, chosen_by = [], []
            for own in range(len(words)):
                others = set(range(len(words))) - {own}
                choice.append(max(others, key=lambda k: weights[spans[own], spans[k]].sum(1).mean()))
                chosen_by.append(max(others, key=lambda q: weights[spans[q], spans[own]].sum(1).mean()))
            for dependent, word in enumerate(sentence):
                if word["head"]:
                    hits[word["deprel"], layer, head, "dependent_to_head"] += choice[dependent] == word["head"] - 1
                    hits[word["deprel"], layer, head, "head_to_dependent"] += chosen_by[dependent] == word["head"] - 1
        in_fold[zlib.crc32(" ".join(words).encode()) % 10] += hits - before
    relations = model.corpus(TREEBANK).relations
    assert {name: best.count for name, best in relations.items()} == counts
    for name, best in relations.items():
        most = max(count for key, count in hits.items() if key[0] == name)
        assert (hits[name, best.layer, best.head, best.direction], best.accuracy) == (most, most / best.count)
        held_out = 0
        for own in in_fold:
            elsewhere = {key: count - own[key] for key, count in hits.items() if key[0] == name}
            chosen = [key for key, count in elsewhere.items() if count == max(elsewhere.values())]
            held_out += sum(own[key] for key in chosen) / len(chosen)
        assert best.held_out in (None, pytest.approx(held_out / best.count))
    assert all(best.held_out is None for best in relations.values() if best.count == 1)
    assert relations["det"].held_out_baseline == 17 / 24 and relations["det"].held_out < relations["det"].accuracy
    assert (relations["det"].offset, relations["det"].baseline) == (1, 17 / 24)


@pytest.mark.skipif(not WEB_TREEBANK.exists(), reason="the English Web Treebank is absent; set $TREEBANK")
@pytest.mark.thorough
def test_berts_syntax_heads_on_the_english_web_treebank(bert):
    report = bert.corpus(WEB_TREEBANK)
    found = report.relations
    expected = {
        "det": (7, 10, 0.939),
        "obj": (7, 9, 0.828),
        "nmod:poss": (6, 5, 0.801),
        "aux:pass": (3, 9, 0.920),
        "case": (7, 10, 0.829),
    }
    for name, (layer, head, accuracy) in expected.items():
        assert (found[name].layer, found[name].head, found[name].accuracy) == (
            layer,
            head,
            pytest.approx(accuracy, abs=0.01),
        )
    assert (found["det"].held_out, found["aux:pass"].held_out) == pytest.approx((0.939, 0.889), abs=0.01)
    assert (report.sentences, found["det"].count, found["obj"].count) == (2001, 1817, 1211)
    assert_close(torch.tensor([found["det"].baseline, found["obj"].baseline]), torch.tensor([0.596, 0.358]), 0.001)
