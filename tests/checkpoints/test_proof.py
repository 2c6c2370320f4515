"""The proof of a load passes for what we implement, and fails by stage for what we do not."""

import copy
import gc
import re
import shutil
import weakref
from dataclasses import replace

import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
from torch import nn

import encoder
from encoder.checkpoints import library
from encoder.checkpoints.families import FAMILIES
from encoder.facade import proof
from encoder.model.fast import packing
from encoder.service.host import Host
from tests import oracle
from tests.pages import Visitor, text_of

PICTURE_KINDS = ["vit", "deit", "dinov2", "dinov2-registers", "siglip", "clip"]
EVERY_FAMILY = [*oracle.CONFIGS, *PICTURE_KINDS]


@pytest.fixture
def changeable(tiny, tiny_picture_model):
    """For any family, a copy of the library's tiny model, its family, and a function that loads the copy."""

    def make(kind, head="MaskedLM"):
        if kind in oracle.CONFIGS:
            _, theirs, folder = tiny(kind, head)
            options = {"tokenizer": folder}
        else:
            both = tiny_picture_model(kind)
            theirs, options = both.theirs, {"processor": both.processor, "tokenizer": both.tokenizer}
        theirs = copy.deepcopy(theirs)
        return theirs, FAMILIES[theirs.config.model_type], lambda: encoder.load(theirs, "cpu", **options)

    return make


def their_part(theirs, family, ours, layer):
    """The library's module that stands for one of ours in this layer."""
    module = family.in_layer[ours]
    name = f"{family.layer.format(n=layer)}.{getattr(module, 'module', module)}"
    return next(part for key, part in theirs.named_modules() if family.spelling(f"{key}.") == f"{name}.")


def then(part, change):
    """Changes what a module gives, in a way that leaves no sign in its weights or its config."""
    own = type(part)
    part.__class__ = type(own.__name__, (own,), {"forward": lambda *given: change(own.forward(*given))})


def turned_a_little(x):
    """A mere change of length would be undone by any norm that follows."""
    return x + 0.02 * x.flip(-1)


def first_changed(kind):
    return 0 if kind == "albert" else 1  # its layers are one


def test_every_family_is_covered(changeable):
    assert {changeable(kind)[0].config.model_type for kind in EVERY_FAMILY} == set(FAMILIES)


@pytest.mark.parametrize("kind", EVERY_FAMILY)
@pytest.mark.parametrize(
    ("part", "change", "stage"),
    [
        ("feed_forward.up", torch.tanh, "the output of layer"),  # in effect, another activation
        ("feed_forward.down", turned_a_little, "the output of layer"),
        ("self_attention.output", turned_a_little, "the output of layer"),
        ("self_attention.query", turned_a_little, "the attention weights of layer"),
    ],
)
def test_a_change_that_the_conversion_does_not_know_is_refused_by_its_stage(changeable, kind, part, change, stage):
    theirs, family, load = changeable(kind)
    then(their_part(theirs, family, part, first_changed(kind)), change)
    with pytest.raises(encoder.InputError, match=f"first at {stage} {first_changed(kind)} ") as refusal:
        load()
    assert f"第 {first_changed(kind)} 层" in refusal.value.message("zh")


@pytest.mark.parametrize("kind", EVERY_FAMILY)
def test_other_embeddings_are_refused_and_an_unchanged_model_says_how_close_it_is(changeable, kind):
    theirs, family, load = changeable(kind)
    model = load()
    assert model.proof.difference <= float(model.proof.bound) <= proof.TOLERANCE
    assert f"within {model.proof.bound} of transformers" in repr(model)
    body = family.library_encoder(theirs)
    first = next(part for part in body.modules() if isinstance(part, nn.Embedding | nn.Conv2d))
    then(first, lambda x: x + 0.1 * x.flip(-1))
    with pytest.raises(encoder.InputError, match="first at the embeddings"):
        load()


@pytest.mark.parametrize("family", oracle.CONFIGS)
def test_another_pooling_is_refused(tiny, tmp_path, family):
    folder = shutil.copytree(tiny(family, "").folder, tmp_path / "model")
    kind = transformers.BertTokenizer if (folder / "vocab.txt").exists() else transformers.RobertaTokenizer
    kind = transformers.Qwen2Tokenizer if "qwen" in family else kind
    kind.from_pretrained(folder).save_pretrained(folder)
    theirs = SentenceTransformer(modules=[Transformer(str(folder)), Pooling(32)], device="cpu")
    assert encoder.load(theirs, "cpu").proof.library == "sentence-transformers"
    pooling = theirs[1]
    pooling.forward = lambda features: features | {"sentence_embedding": features["token_embeddings"][:, 1]}
    with pytest.raises(encoder.InputError, match="sentence-transformers, first at the pooled embedding"):
        encoder.load(theirs, "cpu")


def test_the_two_gelus_of_a_real_model_are_told_apart():
    name = oracle.load_or_skip("google/bert_uncased_L-2_H-128_A-2").name
    theirs = transformers.AutoModel.from_pretrained(oracle.cached_folder(name))
    theirs.encoder.layer[0].intermediate.intermediate_act_fn = nn.GELU("tanh")
    with pytest.raises(encoder.InputError, match="first at the output of layer 0"):
        encoder.load(theirs, "cpu")


@pytest.mark.parametrize(
    "kind", [*oracle.families_with("SequenceClassification"), "vit", "deit", "dinov2-registers", "siglip-classifier"]
)
def test_if_only_the_head_differs_the_encoder_loads_alone_and_says_so(changeable, kind):
    theirs, _, load = changeable(kind, "SequenceClassification")
    then(theirs.score if kind in oracle.MADE_AS_DECODERS else theirs.classifier, lambda logits: 2 * logits)
    model = load()
    assert (model.task, model.unused_head) == (None, "classifier")


@pytest.mark.parametrize("kind", ["siglip", "clip"])
def test_the_text_tower_and_the_pooling_of_a_picture_are_proved_too(changeable, kind):
    theirs, _, load = changeable(kind)
    then(theirs.vision_model.head.mlp if kind == "siglip" else theirs.visual_projection, torch.tanh)
    assert (load().takes_prompts, load().unused_head) == (False, "zero-shot")
    then(theirs.text_model.encoder.layers[1].mlp, torch.tanh)
    with pytest.raises(encoder.InputError, match="layer 1, in the text tower"):
        load()


def test_a_cross_encoders_score_is_proved(tmp_path):
    oracle.save_tiny(tmp_path, head="SequenceClassification", id2label={0: "LABEL_0"})
    theirs = CrossEncoder(str(tmp_path), device="cpu")
    theirs.activation_fn.forward = torch.tanh
    with pytest.raises(encoder.InputError, match="first at the cross-encoder's score"):
        encoder.load(theirs, "cpu")


@pytest.mark.parametrize("place", ["bert.encoder.layer.1.output", "bert.pooler", "classifier", ""])
def test_a_hook_that_changes_an_output_is_refused_and_one_that_only_looks_is_not(changeable, place):
    theirs, _, load = changeable("bert", "SequenceClassification")
    module = theirs.get_submodule(place)
    module.register_forward_hook(lambda *_: None)
    assert load().task == "classifier"

    def doubled(_module, _inputs, output):
        return 2 * output if place else replace(output, logits=2 * output.logits)

    module.register_forward_hook(doubled)
    with pytest.raises(encoder.InputError, match=f"forward hook on {re.escape(place)}"):
        load()


def test_float32s_rounding_alone_refuses_nothing(changeable, monkeypatch):
    load = changeable("vit")[-1]
    monkeypatch.setattr(proof, "TOLERANCE", load().proof.difference / 2)
    model = load()
    assert model.dtype == torch.float32 and model.proof.difference < proof.TOLERANCE


@pytest.mark.parametrize("kind", EVERY_FAMILY)
def test_a_model_in_bfloat16_passes_and_is_left_as_it_was(changeable, kind):
    theirs, _, load = changeable(kind)
    theirs.to(torch.bfloat16).train()

    def facts():
        attributes = [(sorted(vars(part)), len(part._forward_hooks), part.training) for part in theirs.modules()]
        return attributes, {name: value.tolist() for name, value in theirs.state_dict().items()}, str(theirs.config)

    before = facts()
    assert load().proof
    assert facts() == before


def test_a_model_that_a_trainer_left_in_mixed_precision_passes(changeable):
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    theirs, _, load = changeable("bert", "SequenceClassification")
    try:
        Accelerator(mixed_precision="bf16", cpu=True).prepare(theirs)
        assert load().task == "classifier"
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


def test_the_librarys_model_is_let_go_and_its_settings_are_left_as_they_were(tiny, monkeypatch, capfd):
    folder, made, load_as = tiny("bert", "MultipleChoice").folder, [], library.Stored.load_as

    def noting(*given, **options):
        made.append(weakref.ref((loaded := load_as(*given, **options)).model))
        return loaded

    monkeypatch.setattr(library.Stored, "load_as", noting)
    transformers.logging.set_verbosity_warning()
    before = torch.get_rng_state()
    gc.disable()
    try:
        model = encoder.load(folder, "cpu")
        assert model.proof and made and not any(each() for each in made)
        assert transformers.logging.get_verbosity() == transformers.logging.WARNING
    finally:
        gc.enable()
        transformers.logging.set_verbosity_error()
    assert torch.equal(torch.get_rng_state(), before)
    assert capfd.readouterr() == ("", "")


def test_a_sentence_model_is_let_go_too(tmp_path):
    oracle.save_tiny(tmp_path, head="")
    oracle.add_pooling(tmp_path, {"pooling_mode": "mean"})
    gc.disable()
    try:
        assert encoder.load(tmp_path, "cpu").proof.library == "sentence-transformers"
        held = [each for each in gc.get_objects() if type(each) is transformers.BertModel]
        assert str(tmp_path) not in [each.name_or_path for each in held]
    finally:
        gc.enable()


def test_the_model_menu_says_how_close_the_model_is(tiny):
    visitor = Visitor(Host([str(tiny().folder)], device="cpu")).wait()
    assert float(re.search(r"within ([\d.]+) of transformers 5", text_of(visitor.find("proof")))[1]) == float(
        tiny().ours.proof.bound
    )
    assert not visitor.send({"do": "model", "value": "tutorial"}).wait().find("proof")


def test_a_missing_packed_kernel_gives_the_plain_product(monkeypatch):
    config = encoder.Config(layers=1, d_model=256)
    expected = encoder.build(config, device="cpu").run("a cat").output
    for kind in (packing.ForMkl, packing.ForOneDnn):
        monkeypatch.setattr(kind, "__init__", lambda *_: torch.ops.mkldnn.no_such_kernel)
    oracle.assert_close(encoder.build(config, device="cpu").run("a cat").output, expected, 1e-4)
