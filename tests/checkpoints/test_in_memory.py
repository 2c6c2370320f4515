"""Models that a user holds in memory, and LoRA adapters, against their own libraries."""

import copy
import json
import shutil

import peft
import pytest
import torch
import transformers
from torch import nn

import encoder
from tests import oracle


def fresh(tiny, family="bert", head="SequenceClassification"):
    maker = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    return maker.from_pretrained(tiny(family, head).folder, attn_implementation="eager")


def assert_gives_the_same(ours, theirs):
    trace = ours.run(oracle.CAPITAL)
    oracle.assert_parity(trace, oracle.run(theirs.eval(), trace))


def test_the_users_model_is_left_as_it_was_and_later_training_does_not_reach_our_copy(tiny):
    theirs = fresh(tiny).train().half()
    before = copy.deepcopy(theirs.state_dict()), theirs.config.to_dict(), torch.get_rng_state()
    encoder.load(theirs, "cpu").run(oracle.CAPITAL)
    assert theirs.training and all(each.requires_grad and each.dtype == torch.half for each in theirs.parameters())
    assert all(torch.equal(value, before[0][key]) for key, value in theirs.state_dict().items())
    assert theirs.config.to_dict() == before[1]
    assert torch.equal(torch.get_rng_state(), before[2])
    theirs = fresh(tiny)
    ours = encoder.load(theirs, "cpu")
    logits = ours.run(oracle.CAPITAL).logits
    for weight in theirs.parameters():
        weight.data.zero_()
    assert torch.equal(ours.run(oracle.CAPITAL).logits, logits)


def test_a_pipeline_brings_its_tokenizer(tiny):
    theirs = fresh(tiny)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny().folder)
    theirs.config.name_or_path = ""
    pipeline = transformers.pipeline("text-classification", theirs, tokenizer=tokenizer, device="cpu")
    (expected,) = pipeline("The cat sat.")
    (best,) = encoder.load(pipeline, "cpu").run("The cat sat.").predictions()
    assert (best.labels[0], best.probabilities[0]) == (expected["label"], pytest.approx(expected["score"], abs=1e-5))


def test_a_tokenizer_is_asked_for_where_the_original_one_is_unknown_or_outgrown(tiny):
    resized = fresh(tiny)
    resized.resize_token_embeddings(resized.config.vocab_size + 2, mean_resizing=False)
    for theirs in (tiny().theirs, resized):
        with pytest.raises(encoder.InputError, match="tokenizer=tokenizer"):
            encoder.load(theirs)


def test_wrappers_are_looked_through_and_an_own_class_gives_its_body_with_a_notice(tiny):
    class Renamed(transformers.BertForSequenceClassification):
        pass

    class BertForSequenceClassification(transformers.BertForSequenceClassification):
        def forward(self, **inputs):
            return self.classifier(self.bert(**inputs).last_hidden_state.mean(1))

    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = fresh(tiny, head="")
            self.classifier = nn.Linear(32, 2)

    folder = tiny("bert", "SequenceClassification").folder
    for wrapped in (nn.DataParallel(fresh(tiny)), Renamed.from_pretrained(folder)):
        assert_gives_the_same(encoder.load(wrapped, "cpu"), fresh(tiny))
    for own in (Own(), BertForSequenceClassification.from_pretrained(folder)):
        model = encoder.load(own, "cpu")
        assert (model.task, model.unused_head) == (None, "classifier")
    with pytest.raises(encoder.InputError, match=r"encoder\.observe"):
        encoder.load(nn.Linear(2, 2))


def trained(model):
    """A new adapter changes nothing, so its weights are drawn at random."""
    torch.manual_seed(1)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data.add_(0.1 * torch.randn_like(weight))
    return model.eval()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("family", "head", "options"),
    [
        ("bert", "SequenceClassification", {"task_type": "SEQ_CLS", "lora_alpha": 24}),
        ("bert", "TokenClassification", {"task_type": "TOKEN_CLS", "use_rslora": True, "bias": "all"}),
        ("bert", "QuestionAnswering", {"task_type": "QUESTION_ANS", "use_dora": True}),
        ("bert", "", {"task_type": "FEATURE_EXTRACTION", "lora_bias": True}),
        ("bert", "MaskedLM", {"target_modules": ["word_embeddings", "query"]}),
        ("bert", "MaskedLM", {"modules_to_save": ["decoder"]}),
        ("bert", "MaskedLM", {"modules_to_save": ["cls"]}),
        ("bert", "MaskedLM", {"target_modules": ["decoder", "query"]}),
        ("bert", "MaskedLM", {"bias": "all"}),
        ("bert", "MaskedLM", {"target_modules": ["word_embeddings", "query"], "use_dora": True}),
        ("roberta", "MaskedLM", {"modules_to_save": ["decoder", "word_embeddings"]}),
        ("distilbert", "MaskedLM", {"target_modules": ["vocab_projector", "q_lin"]}),
        ("modernbert", "MaskedLM", {"target_modules": ["decoder", "Wqkv"]}),
        ("roberta", "SequenceClassification", {"task_type": "SEQ_CLS", "rank_pattern": {"value": 2}}),
        ("roberta", "", {"alpha_pattern": {"layer.1.attention.self.query": 40}}),
        ("modernbert", "SequenceClassification", {"task_type": "SEQ_CLS", "target_modules": ["Wqkv", "Wi"]}),
        ("deberta-v2", "SequenceClassification", {"task_type": "SEQ_CLS"}),
    ],
)
def test_lora_equals_pefts_own_output_from_memory_and_from_a_folder(tiny, tmp_path, family, head, options):
    theirs = trained(peft.get_peft_model(fresh(tiny, family, head), peft.LoraConfig(r=4, **options)))
    theirs.save_pretrained(tmp_path)
    before = copy.deepcopy(theirs.state_dict())
    for source in (theirs, tmp_path):
        ours = encoder.load(source, "cpu")
        assert_gives_the_same(ours, theirs)
        assert ours.unused_head is None
    assert all(torch.equal(value, before[key]) for key, value in theirs.state_dict().items())
    unadapted = tiny(family, head).ours.run(oracle.CAPITAL).attention
    assert (ours.run(oracle.CAPITAL).attention - unadapted).abs().max() > 0.01


@pytest.mark.parametrize(
    "config",
    [
        peft.IA3Config("SEQ_CLS"),
        peft.LoHaConfig("SEQ_CLS", target_modules=["query"]),
        peft.LoraConfig("SEQ_CLS", init_lora_weights="pissa"),
        peft.LoraConfig("SEQ_CLS", layer_replication=[(0, 2), (1, 3)]),
    ],
)
def test_any_adapter_that_peft_can_merge_loads_from_its_folder(tiny, tmp_path, config):
    theirs = trained(peft.get_peft_model(fresh(tiny), config))
    theirs.save_pretrained(tmp_path)
    assert_gives_the_same(encoder.load(tmp_path, "cpu"), theirs)


def test_an_adapter_for_questions_reads_a_pair_as_peft_does(tiny):
    theirs = trained(peft.get_peft_model(fresh(tiny, head="QuestionAnswering"), peft.LoraConfig("QUESTION_ANS")))
    pair = ("Who sat?", "The cat sat.")
    inputs = transformers.AutoTokenizer.from_pretrained(tiny().folder)(*pair, return_tensors="pt")
    oracle.assert_close(encoder.load(theirs, "cpu").run(*pair).logits[:, 0], theirs(**inputs).start_logits[0], 1e-3)


def test_an_adapter_may_add_a_head_that_its_base_lacks(tiny, tmp_path):
    base = transformers.AutoModelForSequenceClassification.from_pretrained(
        tiny("distilbert").folder, num_labels=2, attn_implementation="eager"
    )
    theirs = trained(peft.get_peft_model(base, peft.LoraConfig("SEQ_CLS", target_modules=["q_lin"])))
    theirs.save_pretrained(tmp_path)
    ours = encoder.load(tmp_path, "cpu")
    assert_gives_the_same(ours, theirs)
    assert (ours.labels, ours.unused_head) == (["LABEL_0", "LABEL_1"], None)


def test_an_adapter_in_memory_is_taken_as_it_stands(tiny):
    theirs = trained(peft.get_peft_model(fresh(tiny), peft.IA3Config("SEQ_CLS")))
    assert_gives_the_same(encoder.load(theirs, "cpu"), theirs)
    with theirs.disable_adapter():
        assert_gives_the_same(encoder.load(theirs, "cpu"), theirs)
    theirs.merge_adapter()
    assert_gives_the_same(encoder.load(theirs, "cpu"), theirs)
    with pytest.raises(encoder.InputError, match="PROMPT_TUNING"):
        encoder.load(peft.get_peft_model(fresh(tiny), peft.PromptTuningConfig("SEQ_CLS", num_virtual_tokens=2)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"peft_type": "IA3"}, "no weight named .*ia3_l"),
        ({"megatron_config": {"x": 1}, "megatron_core": "this"}, "megatron_config"),
        ({"alora_invocation_tokens": [5]}, "alora_invocation_tokens"),
        ({"target_modules": ["query"]}, "value.*has no place for"),
        ({"base_model_name_or_path": "./moved"}, r"adapter of '\./moved'"),
        ({"lora_alpha": "many"}, r"adapter_config\.json"),
    ],
)
def test_an_adapter_that_cannot_be_honoured_is_refused_by_name(tiny, tmp_path, change, cause):
    peft.get_peft_model(fresh(tiny), peft.LoraConfig()).save_pretrained(tmp_path)
    config = tmp_path / "adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(encoder.InputError, match=cause):
        encoder.load(tmp_path)


def test_a_folder_with_full_weights_and_an_adapter_uses_its_own_weights(tiny, tmp_path):
    theirs = trained(peft.get_peft_model(trained(fresh(tiny)), peft.LoraConfig("SEQ_CLS")))
    trained(fresh(tiny)).save_pretrained(tmp_path)
    theirs.save_pretrained(tmp_path)
    shutil.copy(tiny().folder / "vocab.txt", tmp_path)
    assert_gives_the_same(encoder.load(tmp_path, "cpu"), theirs)


def test_an_adapter_whose_pooler_was_never_saved_says_how_to_save_it(tiny, tmp_path):
    base = transformers.AutoModelForSequenceClassification.from_pretrained(
        tiny("deberta-v2").folder, attn_implementation="eager"
    )
    theirs = trained(peft.get_peft_model(base, peft.LoraConfig("SEQ_CLS")))
    theirs.save_pretrained(tmp_path)
    with pytest.raises(encoder.InputError, match=r'modules_to_save=\["pooler"\]'):
        encoder.load(tmp_path)
    assert_gives_the_same(encoder.load(theirs, "cpu"), theirs)


def test_lora_in_memory_is_taken_as_it_stands(tiny):
    config = {"trainable_token_indices": [2, 3]}
    theirs = peft.get_peft_model(fresh(tiny), peft.LoraConfig(**config))
    theirs.add_adapter("second", peft.LoraConfig(r=2, target_modules=["query", "key"]))
    theirs.base_model.set_adapter(["default", "second"])
    assert_gives_the_same(encoder.load(trained(theirs), "cpu"), theirs)
    theirs = trained(peft.get_peft_model(fresh(tiny), peft.LoraConfig("SEQ_CLS")))
    with theirs.disable_adapter():
        assert_gives_the_same(encoder.load(theirs, "cpu"), theirs)
    theirs.merge_adapter()
    assert_gives_the_same(encoder.load(theirs, "cpu"), theirs)
    with theirs.disable_adapter():
        assert_gives_the_same(encoder.load(theirs, "cpu"), theirs)


@pytest.mark.filterwarnings("ignore")
def test_an_adapter_with_new_tokens_asks_for_their_tokenizer(tiny, tmp_path):
    base, tokenizer = fresh(tiny), transformers.AutoTokenizer.from_pretrained(tiny().folder)
    tokenizer.add_tokens(["[E1]"])
    base.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    theirs = trained(peft.get_peft_model(base, peft.LoraConfig("SEQ_CLS")))
    theirs.save_pretrained(tmp_path)
    with pytest.raises(encoder.InputError, match=r"new tokens.*tokenizer="):
        encoder.load(tmp_path)
    trace = encoder.load(tmp_path, "cpu", tokenizer=tokenizer).run("a [E1] cat")
    oracle.assert_parity(trace, oracle.run(theirs, trace))
