"""From a checkpoint as its makers store it, to our own encoder with the same numbers."""

import re
from dataclasses import replace

import torch

from encoder.checkpoints import adapters
from encoder.checkpoints.checkpoint import Checkpoint, Placement, check_size, make_ready
from encoder.checkpoints.families import FAMILIES, type_of_class
from encoder.checkpoints.families.family import Family, HeadKeys, Json, require
from encoder.checkpoints.heads import find_head, kind_of_class, load_head, unused_head
from encoder.checkpoints.sentence_steps import pooling_and_after
from encoder.checkpoints.source import Adapter, SentenceRecipe, Source
from encoder.checkpoints.weights import Weights, fill_body, unwrapped
from encoder.errors import InputError, quote, refuse
from encoder.model.assembly import checkpoint_network
from encoder.model.config import CheckpointConfig

DECODERS = ("CausalLM", "LMHeadModel", "ConditionalGeneration")


def convert(source: Source, place: Placement) -> Checkpoint:
    config = {**source.config, "model_type": stated_type(source.config) or type_from_keys(source)}
    family, body = judge(source.name, config, place)
    tokenizer = source.read_tokenizer(config)
    weights = Weights(source.read_tensors(), family)
    heads = list(family.heads(config))
    table = f"{family.body['embeddings.table']}.weight"
    for output in (f"{head.output}.weight" for head in heads if head.kind == "fill-mask"):
        if output in weights.tensors and config.get("tie_word_embeddings", True):
            weights.tensors.setdefault(table, weights.tensors[output])  # two names for one tensor are stored as one
    if source.adapter:
        heads = adapt(weights, source.adapter, family, heads, table)
        body = replace(body, vocab_size=len(weights.peek(table)))  # it may have been given new tokens
    with torch.device("meta"):  # shapes only: the source supplies the numbers
        network = checkpoint_network(body)
    fill_body(network, weights, family)
    checkpoint = Checkpoint(source.name, body, network, tokenizer, limits=place.limits)
    if keys := find_head(weights, heads, classes_of(config)):
        network.head, task = load_head(keys, weights, network, config, body)
        pooling = keys.pooling if keys.kind == "classifier" else None
        checkpoint = replace(checkpoint, task=task, pooling=pooling, head_pooling=keys.pooling)
    if source.sentences:
        checkpoint = with_sentence_steps(checkpoint, source.sentences)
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


def judge(name: str, config: Json, place: Placement) -> tuple[Family, CheckpointConfig]:
    """All that can be refused from the config alone."""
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
        body = family.read_config(config)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise refuse("file_damaged", file="config.json", cause=repr(error)) from error
    check_size(name, body, place.dtype, place.limits)
    return family, body


def adapt(weights: Weights, adapter: Adapter, family: Family, heads: list[HeadKeys], table: str) -> list[HeadKeys]:
    """Merges the adapter into the weights, and returns the heads that it may have been trained with."""
    changes = Weights({key.removeprefix(adapters.PEFT_PREFIX): each for key, each in adapter.tensors.items()}, family)
    base_class = str((adapter.config.get("auto_mapping") or {}).get("base_model_class", ""))
    kind = adapters.TASKS.get(str(adapter.config.get("task_type")), kind_of_class(base_class))
    if kind is not None or base_class.endswith("Model"):
        heads = [head for head in heads if head.kind == kind]
        weights.unused = {key for key in weights.unused if key.startswith(family.body_parts)}  # not the base's head
    base_table = weights.peek(table)
    try:
        adapters.merge(weights, adapter, changes)
    except (TypeError, AttributeError, ArithmeticError, re.error) as error:
        raise refuse("file_damaged", file="adapter_config.json", cause=repr(error)) from error
    for head in heads:
        if head.kind == "fill-mask" and weights.has(head.dense):  # adapting the table leaves a tied output as it was
            weights.tensors.setdefault(f"{head.output}.weight", base_table)
    return heads


def with_sentence_steps(checkpoint: Checkpoint, recipe: SentenceRecipe) -> Checkpoint:
    if isinstance(length := recipe.settings.get("max_seq_length"), int):
        checkpoint.tokenizer.max_length = length
    if recipe.settings.get("do_lower_case"):
        checkpoint.tokenizer.lower_case = True
    if not (recipe.steps or recipe.refusal):  # a cross-encoder
        return checkpoint
    try:
        pooling, checkpoint.network.after_pooling = pooling_and_after(recipe, checkpoint.config.d_model)
    except InputError as error:
        return replace(checkpoint, no_embedding=error.without_traceback())
    return replace(checkpoint, pooling=pooling)
