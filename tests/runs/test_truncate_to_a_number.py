"""`truncate=N` keeps what `max_length=N` keeps, wherever a run's options are taken."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

import encoder
from encoder import analysis, api
from encoder.cli import main
from encoder.limits import LOCAL
from encoder.runs import trace_file
from encoder.service.host import Host
from encoder.service.links import from_fragment, to_fragment
from encoder.service.state import Request, Shared
from tests import oracle
from tests.pages import Visitor
from tests.pictures.oracle import CAT

LONG = "the cat sat on the mat " * 13  # 80 tokens
OTHER = "a dog ran to the old house " * 9


def cut_by_the_oracle(folder, *texts, length=64, how=True):
    return transformers.AutoTokenizer.from_pretrained(folder)(*texts, truncation=how, max_length=length)


@torch.no_grad()
def logits_of(theirs, inputs):
    return theirs(**{name: torch.tensor([value]) for name, value in inputs.items()}).logits[0]


@pytest.mark.parametrize("texts", [[LONG], [LONG, OTHER], ["a cat"]])
@pytest.mark.parametrize("length", [64, np.int64(9), 100_000])
def test_a_number_is_the_most_tokens_to_keep(tiny, texts, length):
    ours, _, folder = tiny()
    trace = ours.run(*texts, truncate=length, layers=1)
    assert trace.ids == cut_by_the_oracle(folder, *texts, length=length).input_ids
    assert f"at most {length:,} tokens" in trace.basis.describe()


def test_a_number_past_the_models_limit_cuts_to_that_limit(tiny):
    assert len(tiny().ours.plan(LONG * 4, truncate=1_000).tokens) == 260


def test_a_question_stays_whole_or_is_refused(tiny):
    ours, _, folder = tiny("bert", "QuestionAnswering")
    expected = cut_by_the_oracle(folder, OTHER, LONG, length=90, how="only_second").input_ids
    assert ours.run(OTHER, LONG, truncate=90).ids == expected
    with pytest.raises(encoder.InputError, match="Cutting to 20 tokens leaves no room"):
        ours.run(OTHER, LONG, truncate=20)


@pytest.mark.parametrize("length", [10, 40])
def test_embeddings_are_the_librarys_with_that_max_seq_length(tiny, length):
    theirs = SentenceTransformer(
        modules=[Transformer(str(tiny("bert", "").folder), max_seq_length=20), Pooling(32)], device="cpu"
    )
    ours = encoder.load(theirs, "cpu")
    theirs.max_seq_length = length
    vectors = torch.tensor(theirs.encode([LONG, OTHER]))
    cosine = pytest.approx(float(torch.cosine_similarity(*vectors, dim=0)), abs=1e-5)
    oracle.assert_close(ours.embed([LONG, OTHER], truncate=length), vectors, 1e-5)
    ours.rank(LONG, [OTHER], truncate=True)  # whose embeddings are kept, and must not be taken for these
    assert float(ours.rank(LONG, [OTHER], truncate=length).scores) == cosine
    assert ours.score(LONG, encoder.Similarity(OTHER), truncate=length) == cosine
    found = ours.retrieve([{"query": LONG, "passage": OTHER}], truncate=length)
    assert found.queries[0].similarities[0] == cosine


def test_a_study_cuts_each_row_and_says_to_what(tiny):
    ours, theirs, folder = tiny("bert", "SequenceClassification")
    result = ours.evaluate([{"text": LONG, "label": "red"}, {"text": "a cat", "label": "blue"}], truncate=8)
    expected = logits_of(theirs, cut_by_the_oracle(folder, LONG, length=8)).softmax(0).max()
    assert result.cases[0].confidence == pytest.approx(float(expected), abs=1e-5)
    assert (result.settings["truncate"], result.basis.cut) == (8, 1)
    assert "Rows whose text was cut to the length that was asked for: 1." in result.notes()


def test_a_passage_is_read_in_windows_of_that_length_and_a_question_that_fills_one_is_counted(tiny):
    lengths = []
    rows = [{"question": question, "context": LONG, "answer": "cat"} for question in ("who sat", OTHER)]
    hooks = {"output": lambda states: lengths.append(len(states))}
    result = tiny("bert", "QuestionAnswering").ours.evaluate(rows, truncate=32, hooks=hooks)
    assert (max(lengths), result.basis.measured, result.basis.too_long) == (32, 1, 1) and sum(lengths) > 80


def test_a_search_cuts_what_its_reranker_reads_too(tiny, tmp_path):
    theirs = oracle.save_tiny(tmp_path, head="SequenceClassification", id2label={0: "LABEL_0"})
    rows = [{"query": LONG, "passage": OTHER}]
    found = tiny("bert", "").ours.retrieve(rows, reranker=encoder.load(tmp_path, "cpu"), truncate=16)
    expected = logits_of(theirs, cut_by_the_oracle(tmp_path, LONG, OTHER, length=16))
    assert found.queries[0].similarities[0] == pytest.approx(float(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("before", "after", "count"),
    [
        (["--truncate", "64"], [], 64),
        ([], ["--truncate=64"], 64),
        (["--truncate"], [], 260),
        ([], ["--truncate"], 260),
    ],
)
def test_the_flag_takes_a_number_or_none(tiny, capsys, before, after, count):
    assert main(["run", "--json", "--layers", "1", "--model", str(tiny().folder), *before, LONG * 4, *after]) == 0
    assert len(json.loads(capsys.readouterr().out)["ids"]) == count


def test_a_commands_table_is_cut_to_the_number_or_not_at_all(tiny, tmp_path, capsys):
    (tmp_path / "rows.csv").write_text(f"text,label\n{LONG},red\na cat,blue\n")
    command = ["evaluate", str(tmp_path / "rows.csv"), "--model", str(tiny("bert", "SequenceClassification").folder)]
    for flags, expected in (([], (True, 0)), (["--truncate", "8"], (8, 1)), (["--no-truncate"], (False, 0))):
        assert main([*command, "--json", *flags]) == 0
        settings = json.loads(capsys.readouterr().out)["settings"]
        assert (settings["truncate"], settings["cut"]) == expected


def test_http_a_link_the_page_and_its_script_keep_the_number(tiny):
    folder = str(tiny().folder)
    host, expected = Host([folder], device="cpu"), cut_by_the_oracle(folder, LONG).input_ids
    assert api.answer(host, text=LONG, truncate=64, layers=1)["ids"] == expected
    link = to_fragment(Shared(request=Request(model=folder, text=LONG, truncate=64)), LOCAL)
    visitor = Visitor(host, request__text=LONG, request__truncate=from_fragment(link, LOCAL).request.truncate)
    assert (len(visitor.tokens), visitor.run_copied_python()["trace"].ids) == (64, expected)
    assert "no room" in visitor.set(request__truncate=2).errors[0]
    assert len(visitor.click("uncut").tokens) == 80


def test_a_saved_trace_keeps_the_number_and_an_older_one_its_meaning(tiny, tmp_path):
    path = tmp_path / "trace"
    encoder.save_trace(tiny().ours.run(LONG, truncate=64, layers=1), path)
    assert encoder.load_trace(path).settings.truncate == 64
    with safetensors.safe_open(path, "pt") as file:
        header = json.loads(file.metadata()[trace_file.FORMAT]) | {"version": 4}
    safetensors.torch.save_file(
        safetensors.torch.load(path.read_bytes()), path, {trace_file.FORMAT: json.dumps(header)}
    )
    assert encoder.load_trace(path).settings.truncate is True


@pytest.mark.parametrize("value", [0, 1, -5, 64.0, "64", "longest_first", [64]])
def test_what_is_neither_a_switch_nor_a_length_is_refused(tiny, value):
    for attempt in (
        lambda: tiny().ours.run("a", truncate=value),
        lambda: Request.parse({"model": "a", "truncate": value}),
    ):
        with pytest.raises(encoder.InputError, match="truncate must be True, False, or the most tokens"):
            attempt()


def test_a_picture_has_no_length_to_cut_to(tiny_picture_model):
    with pytest.raises(encoder.InputError, match="truncate means nothing for a picture"):
        tiny_picture_model().ours.run(CAT, truncate=8)


@pytest.mark.parametrize("value", ["false", 64, [0], torch.ones(3)])
def test_no_other_switch_takes_a_value_that_only_counts_as_true(tiny, value):
    model = tiny().ours
    trace, pairs = model.run("a [MASK]"), [{"text": "a cat", "bad": "cat a"}]
    attempts = {
        "mask_padding": lambda **switch: model.run("a", **switch),
        "attention": lambda **switch: encoder.run_plans([trace.plan], **switch),
        "words": lambda **switch: analysis.attention_map(trace, 0, **switch),
        "special": lambda **switch: analysis.head_tiles(trace, **switch),
        "weighted": lambda **switch: analysis.attention_maps(trace, **switch),
        "against": lambda **switch: analysis.relevance(trace).strongest_neurons(**switch),
        "header": lambda **switch: encoder.data.preview(encoder.data.SAMPLES / "reviews.tsv", **switch),
        "halves": lambda **switch: model.prune(pairs, pair="bad", **switch),
    }
    for name, attempt in attempts.items():
        with pytest.raises(encoder.InputError, match=f"{name} cannot be .*; choose from True, False"):
            attempt(**{name: value})
