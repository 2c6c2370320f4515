"""Judges a checkpoint by its config alone, so that one which we cannot open costs no download and no memory."""

from typing import Any

from encoder.checkpoints.checkpoint import Placement, check_size
from encoder.checkpoints.families import FAMILIES, type_of_class
from encoder.checkpoints.families.family import Family, Json, require
from encoder.checkpoints.rotations import check_rope_kinds
from encoder.errors import InputError, quote, refuse, whole_number
from encoder.model.config import CheckpointConfig

DECODERS = ("CausalLM", "LMHeadModel", "ConditionalGeneration")
# The library checks these against each other, and many published configs fail that check to no harm.
NOT_OF_THE_ARITHMETIC = ("architectures", "id2label", "label2id", "num_labels", "problem_type", "dtype", "torch_dtype")
# The oldest configs name neither their type nor their class. The first of these settings that one has tells its type.
TELLING_SETTINGS = {"n_layers": "distilbert", "num_hidden_groups": "albert", "embedding_size": "electra"}


def classes_of(config: Json) -> list[str]:
    named = config.get("architectures") or []
    return [str(name) for name in named] if isinstance(named, list) else [str(named)]


def stated_type(config: Json) -> str | None:
    return config.get("model_type") or next(filter(None, map(type_of_class, classes_of(config))), None)


def model_type(name: str, config: Json) -> str:
    """The stated type, or else the one that the settings suggest. A wrong suggestion finds none of its weights."""
    if kind := stated_type(config) or next((kind for key, kind in TELLING_SETTINGS.items() if key in config), None):
        return str(kind)
    if "type_vocab_size" in config:
        return "roberta" if config["type_vocab_size"] == 1 else "bert"
    if "pretrained_cfg" in config or "architecture" in config:
        raise refuse("timm", model=name)
    raise no_model_type(name)


def no_model_type(name: str) -> InputError:
    return refuse("no_model_type", model=name, families=", ".join(FAMILIES))


def judge(name: str, config: Json, place: Placement) -> tuple[Family, Json, CheckpointConfig]:
    """Returns the checkpoint's family, its config with every default filled in, and our config."""
    kind = model_type(name, config)
    family = FAMILIES.get(kind)
    if family is None and config.get("is_encoder_decoder"):
        raise refuse("encoder_decoder", model=name, kind=quote(kind))
    has_decoder = config.get("is_encoder_decoder") or any(word in str(classes_of(config)) for word in DECODERS)
    if config.get("is_decoder") or (has_decoder and not (family and (family.has_decoder or family.may_be_causal))):
        raise refuse("decoder", model=name)
    if kind == "timm_wrapper":
        raise refuse("timm", model=name)
    if family is None:
        raise refuse("family", model=name, kind=quote(kind), families=", ".join(FAMILIES))
    require(config, add_cross_attention=False, pruned_heads={}, quantization_config=None, fusion_config=None)
    if not family.may_be_causal:
        require(config, is_causal=False)
    if not family.had_own_code:
        require(config, auto_map=None)
    try:
        config = {**config, "model_type": kind}
        kept = {setting: config[setting] for setting in NOT_OF_THE_ARITHMETIC if setting in config}
        config = {"tie_word_embeddings": True} | config | library_config(config).to_dict() | kept
        check_rope_kinds(config)
        body = family.read_config(config)
    except InputError:
        raise
    except Exception as error:  # `transformers` raises nothing narrower
        raise refuse("file_damaged", file="config.json", cause=repr(error)) from error
    check_size(name, body, place.dtype, place.limits)
    return family, config, body


def library_config(config: Json, **changes: object) -> Any:
    """The config as an object of the family's own class in `transformers`."""
    from transformers import AutoConfig  # only now, since it takes a second

    whole_number("num_hidden_layers", config.get("num_hidden_layers", 1), 1, 10_000)  # some classes list the layers
    given = {name: value for name, value in config.items() if name not in NOT_OF_THE_ARITHMETIC}
    if isinstance(tower := given.get("text_config"), dict) and given["model_type"] == "siglip":
        given["text_config"] = {"bos_token_id": None, "eos_token_id": None} | tower  # the defaults draw a warning
    return AutoConfig.for_model(**given | changes)
