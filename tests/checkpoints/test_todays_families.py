"""What is particular to embedders made from decoders, to encoders that came with code of their own, and to proteins."""

import json
import shutil

import pytest
import tokenizers
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

import encoder
from encoder import analysis
from encoder.analysis.attribution import flow
from encoder.service.host import Host
from tests import oracle
from tests.oracle import assert_close
from tests.pages import Visitor, text_of, walk

TEXTS = ["A cat.", "The dog ran over the road, and the cat sat on the mat.", "Two birds sang."]
ROTARY = [*oracle.MADE_AS_DECODERS, "eurobert", "ultrabert", "nomic_bert", "gte", "jina_embeddings_v3", "esm"]
ESM, SMOL = "facebook/esm2_t6_8M_UR50D", "HuggingFaceTB/SmolLM2-135M-Instruct"
RAS = "MTEYKLVVVGAGGVG<mask>SALTIQLIQNHF"


def their_tokenizer(folder, family, **settings):
    kind = transformers.Qwen2Tokenizer if "qwen" in family else transformers.BertTokenizer
    return kind.from_pretrained(folder, model_input_names=["input_ids", "attention_mask"], **settings)


def edit_config(source, folder, **changes):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    (folder / "config.json").write_text(json.dumps(json.loads((source / "config.json").read_text()) | changes))
    return folder


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("family", ROTARY)
def test_each_row_of_a_batch_padded_on_either_side_is_the_librarys(tiny, family, side):
    ours, theirs, folder = tiny(family, "")
    batch = their_tokenizer(folder, family, padding_side=side)(TEXTS, padding=True, return_tensors="pt")
    expected = theirs(**batch).last_hidden_state
    for ids, is_real, states in zip(batch.input_ids, batch.attention_mask.bool(), expected, strict=True):
        trace = ours.run(ids)
        assert_close(trace.output[: trace.text.unpadded_length], states[is_real], 1e-4)


def test_left_padding_is_refused_where_a_token_is_named_by_its_place(tiny):
    with pytest.raises(encoder.InputError, match="begin with 2 padding"):
        tiny("qwen3").ours.run([0, 0, 50, 51], interventions=[encoder.BlockToken(1)])


@pytest.mark.parametrize("family", ROTARY)
def test_embeddings_equal_sentence_transformers(tiny, tmp_path, family):
    folder = shutil.copytree(tiny(family, "").folder, tmp_path / "bare")
    is_causal = family in oracle.CAUSAL
    their_tokenizer(folder, family, padding_side="left" if is_causal else "right").save_pretrained(folder)
    modules = [Transformer(str(folder)), Pooling(32, "lasttoken" if is_causal else "mean"), Dense(32, 20), Normalize()]
    theirs = SentenceTransformer(modules=modules, prompts={"query": "find this: ", "document": ""}, device="cpu")
    theirs.save(str(tmp_path / "saved"), create_model_card=False)
    for model in (encoder.load(tmp_path / "saved", "cpu"), encoder.load(theirs, "cpu")):
        assert_close(model.embed(TEXTS), theirs.encode_document(TEXTS, convert_to_tensor=True), 1e-5)
        assert_close(model.embed(TEXTS, prompt="query"), theirs.encode_query(TEXTS, convert_to_tensor=True), 1e-5)
    assert_close(
        model.explain_similarity(TEXTS[0], TEXTS[2]).sum(), theirs.similarity(*theirs.encode(TEXTS[::2]))[0, 0], 1e-4
    )


def test_an_embedder_that_chats_opens_and_its_embedding_is_refused_by_name(tiny, tmp_path):
    folder = shutil.copytree(tiny("qwen3", "").folder, tmp_path / "bare")
    template = "{% for each in messages %}user: {{ each.content }}{% endfor %}"
    their_tokenizer(folder, "qwen3", chat_template=template).save_pretrained(folder)
    model = encoder.load(SentenceTransformer(str(folder), device="cpu"), "cpu")
    assert model.run("a cat").output.equal(tiny("qwen3", "").ours.run("a cat").output)
    with pytest.raises(encoder.InputError, match="modality_config"):
        model.embed("a cat")


@pytest.mark.parametrize("family", oracle.CAUSAL)
def test_a_decoder_opens_as_an_encoder_under_its_causal_mask(tiny, family):
    ours, theirs, folder = tiny(family, "CausalLM")
    for model in (ours, encoder.load(theirs, "cpu", tokenizer=folder)):
        trace = model.run(TEXTS[1])
        oracle.assert_parity(trace, oracle.run(theirs.model, trace))
        assert (model.task, model.unused_head, trace.basis.mask) == (None, "lm_head", "causal")
        assert_close(model.embed(TEXTS[1]), trace.output[-1], 1e-5)


def test_the_causal_mask_can_be_lifted(tiny):
    ours, theirs, _ = tiny("llama", "SequenceClassification")
    lifted = ours.run(TEXTS[1], mask="full")
    oracle.assert_parity(lifted, oracle.run(theirs, lifted, oracle.additive(torch.ones_like(lifted.attention[0, 0]))))
    rows = [{"text": text, "label": "red"} for text in TEXTS]
    assert [ours.evaluate(rows, **each).basis.mask for each in ({}, {"mask": "full"})] == ["causal", "full"]


def test_the_page_lifts_the_mask_of_one_model_and_shows_the_shared_keys(tiny):
    bert, qwen = str(tiny().folder), str(tiny("qwen3").folder)
    visitor = Visitor(Host([bert, qwen], device="cpu")).wait().fill("mask", "self").fill("mask", "full")
    assert not visitor.find("shared-keys")
    assert "Causal: as trained" in text_of(visitor.pick(qwen).wait().find("mask"))
    brackets = [node["attributes"].get("title") for node in walk(visitor.find("shared-keys"))]
    assert [each[:12] for each in brackets if each] == ["heads 0 to 1", "heads 2 to 3"]
    assert visitor.run_copied_python()["trace"].attention.triu(1).sum() == 0
    assert visitor.fill("mask", "full").run_copied_python()["trace"].attention.triu(1).sum() > 1


def test_a_classifier_passes_over_a_last_token_that_is_also_the_padding(tiny):
    ours, theirs, _ = tiny("qwen3", "SequenceClassification")
    trace = ours.run("The cat sat.<|endoftext|>")
    assert trace.ids[-1] == theirs.config.pad_token_id
    oracle.assert_parity(trace, oracle.run(theirs, trace))


def test_rollout_explains_the_token_that_a_causal_model_reads(tiny):
    for head in ("", "SequenceClassification"):
        model = tiny("qwen3", head).ours
        whole = encoder.finish(flow.flow_steps(model.run(TEXTS[1]), "rollout"))
        assert_close(model.attribute(TEXTS[1], method="rollout"), whole[-1], 1e-6)


def test_gemmas_heads_carry_what_its_output_norm_adds_to_the_stream(tiny):
    trace = tiny("gemma3_text").ours.run(TEXTS[1])
    added = trace["layers.1.attention.residual"] - trace.hidden[1]
    assert_close((flow.carrying_weights(trace, 1) @ flow.head_outputs(trace, 1)).sum(0), added, 1e-4)
    assert_close(analysis.residual_writes(trace)["attention"][1], added.norm(dim=-1), 1e-4)


@pytest.mark.parametrize("family", ["nomic_bert", "gte", "jina_embeddings_v3", "eurobert"])
def test_code_that_the_library_has_taken_in_is_not_needed(tiny, tmp_path, family):
    edit_config(tiny(family).folder, tmp_path, auto_map={"AutoModel": "own.Model", "AutoConfig": "own.Config"})
    (tmp_path / "own.py").write_text("raise SystemExit")
    assert encoder.load(tmp_path, "cpu").run("a cat").output.equal(tiny(family).ours.run("a cat").output)


@pytest.mark.parametrize(
    ("family", "name", "value"),
    [
        ("qwen2", "auto_map", {"AutoModel": "own.Model"}),
        ("llama", "rope_parameters", {"rope_type": "longrope", "long_factor": [2] * 4, "short_factor": [1] * 4}),
        ("gemma3_text", "attn_logit_softcapping", 30.0),
        ("nomic_bert", "rotary_emb_base", 10_000),
        ("nomic_bert", "num_experts", 8),
        ("gte", "logn_attention_scale", True),
        ("esm", "is_folding_model", True),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(tiny, tmp_path, family, name, value):
    with pytest.raises(encoder.InputError, match=name.replace("parameters", "type")):
        encoder.load(edit_config(tiny(family).folder, tmp_path, **{name: value}))


def test_a_decoders_tokenizer_class_is_believed_only_where_the_library_believes_it(tiny, tmp_path):
    edit_config(tiny("llama").folder, tmp_path).joinpath("vocab.txt").unlink()
    bytewise = tokenizers.ByteLevelBPETokenizer()
    bytewise.train_from_iterator(oracle.LINES, 300, show_progress=False)
    bytewise.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizerFast"}')
    assert encoder.load(tmp_path, "cpu").run(TEXTS[1]).ids == bytewise.encode(TEXTS[1]).ids


@pytest.fixture(scope="module")
def esm():
    ours = oracle.load_or_skip(ESM)
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(ESM, attn_implementation="eager").eval()
    return oracle.Pair(ours, theirs)


def test_the_real_esm(esm):
    ours, theirs, _ = esm
    tokenizer = transformers.AutoTokenizer.from_pretrained(ESM)
    proteins = [RAS, "".join((encoder.data.SAMPLES / "proteins.txt").read_text().split())[:400], "M K<mask><mask>"]
    for model in (ours, encoder.load(theirs, "cpu")):
        for protein, trace in zip(proteins, encoder.run_plans(map(model.plan, proteins)), strict=True):
            assert trace.ids == tokenizer(protein).input_ids
            oracle.assert_parity(trace, oracle.run(theirs, trace, torch.ones(1, len(trace.ids), dtype=torch.long)))
    assert ours.run(RAS).predictions()[0].labels[0] == "K"


def test_an_amino_acid_that_occlusion_masks_counts_as_a_typed_mask(esm):
    metric = encoder.Logit("K", position=16)
    scores = esm.ours.attribute(RAS, method="occlusion", baseline="mask", metric=metric)
    typed = esm.ours.score(RAS, metric) - esm.ours.score(RAS.replace("MTE", "M<mask>E"), metric)
    assert float(scores[2]) == pytest.approx(typed, abs=1e-4)


@pytest.mark.parametrize(
    "pasted",
    [
        ">sp|P01112|RASH_HUMAN GTPase HRas" + " OS=Homo sapiens" * 6 + "\r\nMTEYKLVVVG\r\nAGGVG<mask>SALTIQLIQNHF\r\n",
        "mteyklvvvgaggvg[mask]saltiqliqnhf*",
        "  1 mteyklvvvg aggvg<mask>salt\n 21 iqliqnhf",
    ],
)
def test_a_protein_is_read_as_a_database_gives_it(esm, pasted):
    text, plain = esm.ours.plan(pasted).text, esm.ours.plan(RAS).text
    assert [(token.id, token.label) for token in text.tokens] == [(token.id, token.label) for token in plain.tokens]
    assert "".join(text.sentences[0][slice(*token.span)] for token in text.tokens).upper() == RAS.upper()
    assert text.sentences[0][: text.tokens[1].span[0]] == pasted[: pasted.upper().index("MTEY")]
    assert esm.ours.score(pasted, encoder.Logit("k")) == pytest.approx(esm.ours.score(RAS, encoder.Logit("K")))


@pytest.mark.parametrize(("pasted", "cause"), [(">a\nMTE\n>b\nMQI", "2 FASTA records"), (">a MTE", "only its header")])
def test_a_text_holds_one_fasta_record(esm, pasted, cause):
    with pytest.raises(encoder.InputError, match=cause):
        esm.ours.plan(pasted)


def test_a_fasta_file_has_a_row_for_each_record(esm, tmp_path):
    (file := tmp_path / "two.fasta").write_text(">a one\nMTEYK\nlvvvg\n\n>b\nMQIFV\n")
    cases = sorted(esm.ours.evaluate(file).cases, key=lambda case: case.row)
    assert [(case.row, case.text) for case in cases] == [(1, "MTEYKlvvvg"), (5, "MQIFV")]
    file.write_text("MTEYK\n")
    with pytest.raises(encoder.InputError, match="before any FASTA header"):
        esm.ours.evaluate(file)


def test_a_proteins_page_opens_on_a_protein(esm, tiny):
    visitor = Visitor(Host([str(tiny().folder), ESM], device="cpu")).wait().pick(ESM).wait()
    assert (visitor.state["request"]["text"], visitor.state["corpus_file"]) == (RAS, "sample:proteins.txt")
    unmasked = Visitor(visitor.host, "unmasked", request__model=ESM, request__text="mteyk").wait()
    assert "in place of an amino acid" in text_of(unmasked.find("predictions"))


@pytest.mark.thorough
def test_the_real_smollm2():
    ours = oracle.load_or_skip(SMOL)
    theirs = transformers.AutoModel.from_pretrained(SMOL, attn_implementation="eager", dtype=torch.float32).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL, padding_side="left")
    for text in (" ".join(oracle.LINES[:14]), "Naïve café 🙂, 我喜欢猫"):
        trace = ours.run(text)
        assert trace.ids == tokenizer(text).input_ids
        oracle.assert_parity(trace, oracle.run(theirs, trace))
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    expected = theirs(**batch).last_hidden_state[:, -1].detach()
    for embeddings in (ours.embed(TEXTS), torch.stack([ours.embed(ids) for ids in batch.input_ids])):
        assert_close(embeddings, expected, 1e-4 * float(expected.abs().max()))
