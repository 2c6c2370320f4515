"""From a checkpoint as its makers store it, to our own encoder with the same numbers."""

from dataclasses import replace

import torch

from encoder.checkpoints import adapters
from encoder.checkpoints.checkpoint import Checkpoint, Placement, check_size, make_ready
from encoder.checkpoints.families import FAMILIES, type_of_class
from encoder.checkpoints.families.family import Family, HeadKeys, Json, require
from encoder.checkpoints.families.pictures import PictureFamily
from encoder.checkpoints.heads import find_head, kind_of_class, load_head, unused_head
from encoder.checkpoints.picture_conversion import convert_pictures
from encoder.checkpoints.sentence_steps import with_recipe
from encoder.checkpoints.source import Adapter, Source
from encoder.checkpoints.weights import Weights, fill_body, unwrapped
from encoder.errors import InputError, quote, refuse, whole_number
from encoder.model.assembly import checkpoint_network
from encoder.model.config import CheckpointConfig, PictureConfig

DECODERS = ("CausalLM", "LMHeadModel", "ConditionalGeneration")
NOT_OF_THE_ARITHMETIC = ("architectures", "id2label", "label2id", "num_labels", "problem_type", "dtype", "torch_dtype")


def convert(source: Source, place: Placement) -> Checkpoint:
    kind = stated_type(source.config) or type_from_keys(source)
    family, config, body = judge(source.name, {**source.config, "model_type": kind}, place)
    if isinstance(family, PictureFamily) and isinstance(body, PictureConfig):
        return convert_pictures(source, family, config, body, place)
    tokenizer = source.read_tokenizer(config)
    weights = Weights(source.read_tensors(), family)
    heads = list(family.heads(config))
    table = f"{family.body['embeddings.table']}.weight"
    for output in (f"{head.output}.weight" for head in heads if head.kind == "fill-mask"):
        if output in weights.tensors and config["tie_word_embeddings"]:
            weights.tensors.setdefault(table, weights.tensors[output])  # two names for one tensor are stored as one
    if source.adapter:
        heads = adapt(weights, source.adapter, family, heads, table)
        body = replace(body, vocab_size=len(weights.peek(table)))  # it may have been given new tokens
    with torch.device("meta"):  # shapes only: the source supplies the numbers
        network = checkpoint_network(body)
    fill_body(network, weights, family)
    checkpoint = Checkpoint(source.name, body, network, tokenizer, limits=place.limits)
    if keys := find_head(weights, heads, classes_of(config)):
        if source.adapter and keys.dense and not weights.has(keys.dense):
            raise refuse("adapter_head", model=source.name, module=keys.dense.partition(".")[0])
        network.head, task = load_head(keys, weights, network, config, body)
        pooling = keys.pooling if keys.kind == "classifier" else None
        checkpoint = replace(checkpoint, task=task, pooling=pooling, head_pooling=keys.pooling)
    checkpoint = with_recipe(checkpoint, source.sentences, config)
    make_ready(network, place.device, place.dtype)
    return replace(checkpoint, unused_head=source.outer_head or unused_head(weights))


def classes_of(config: Json) -> list[str]:
    named = config.get("architectures") or []
    return [str(name) for name in named] if isinstance(named, list) else [str(named)]


def stated_type(config: Json) -> str | None:
    return config.get("model_type") or next(filter(None, map(type_of_class, classes_of(config))), None)


def type_from_keys(source: Source) -> str:
    """The oldest configs name neither their type nor their class."""
    starts = {f"{unwrapped(key).partition('.')[0]}." for key in source.read_tensors()}
    for kind, family in FAMILIES.items():
        if family.prefix == f"{kind}." and family.prefix in starts:
            return kind
    if "embeddings." in starts and source.config.get("type_vocab_size") == 2:  # RoBERTa has the same keys, but one type
        return "bert"
    raise refuse("no_model_type", model=source.name, families=", ".join(FAMILIES))


def judge(name: str, config: Json, place: Placement) -> tuple[Family, Json, CheckpointConfig]:
    """All that can be refused from the config alone. Their config comes back with its defaults, beside ours."""
    kind = str(stated_type(config))
    family = FAMILIES.get(kind)
    has_decoder = config.get("is_encoder_decoder") or any(word in str(classes_of(config)) for word in DECODERS)
    if config.get("is_decoder") or (has_decoder and not (family and family.has_decoder)):
        raise refuse("decoder", model=name)
    if family is None:
        raise refuse("family", model=name, kind=quote(kind), families=", ".join(FAMILIES))
    require(
        config, add_cross_attention=False, quantization_config=None, pruned_heads={}, auto_map=None, is_causal=False
    )
    try:
        config = with_defaults(config)
        body = family.read_config(config)
    except InputError:
        raise
    except Exception as error:  # `transformers` raises nothing narrower
        raise refuse("file_damaged", file="config.json", cause=repr(error)) from error
    check_size(name, body, place.dtype, place.limits)
    return family, config, body


def with_defaults(config: Json) -> Json:
    """As the family's own class in `transformers` completes it."""
    from transformers import AutoConfig  # only now, since it takes a second

    whole_number("num_hidden_layers", config.get("num_hidden_layers", 1), 1, 10_000)  # some classes list the layers
    kept = {name: config[name] for name in NOT_OF_THE_ARITHMETIC if name in config}
    given = {name: value for name, value in config.items() if name not in kept}
    if isinstance(tower := given.get("text_config"), dict):  # SigLIP's defaults for these draw a warning on every load
        given["text_config"] = {"bos_token_id": None, "eos_token_id": None} | tower
    return {"tie_word_embeddings": True} | given | AutoConfig.for_model(**given).to_dict() | kept


def adapt(weights: Weights, adapter: Adapter, family: Family, heads: list[HeadKeys], table: str) -> list[HeadKeys]:
    """Merges the adapter into the weights, and returns the heads that it may have been trained with."""
    kind = kind_of_class(adapter.base_class) if adapter.task is None else adapter.task
    if kind is not None or adapter.base_class.endswith("Model"):
        heads = [head for head in heads if head.kind == kind]
        weights.unused = {key for key in weights.unused if key.startswith(family.body_parts)}  # not the base's head
    whole = Weights(adapter.whole, family).tensors
    tied_biases = {head.output_bias for head in heads}
    heads = [untied(head, weights, table, whole) if head.kind == "fill-mask" else head for head in heads]
    weights.add({key: tensor for key, tensor in whole.items() if key not in tied_biases})
    for change in adapter.changes:
        adapters.merge(weights, change)
    return heads


def untied(head: HeadKeys, weights: Weights, table: str, whole: Json) -> HeadKeys:
    """An adapter may change the embeddings or the output that is tied to them, and leave the other as it was."""
    if not weights.has(head.dense):
        return head
    weights.tensors.setdefault(f"{head.output}.weight", weights.peek(table))
    own_bias = f"{head.output}.bias"
    if head.output_bias in weights.tensors:
        weights.tensors[own_bias] = whole.get(head.output_bias, weights.take(head.output_bias))
    return head if head.output_bias is None else replace(head, output_bias=own_bias)
