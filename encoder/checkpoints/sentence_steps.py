"""Makes our own parts and settings from the modules of a `SentenceTransformer` or a `CrossEncoder`."""

from dataclasses import replace
from typing import Any

from torch import nn

from encoder.checkpoints.checkpoint import Checkpoint
from encoder.checkpoints.classes import is_a, is_from, running_class
from encoder.checkpoints.sentences import SentenceSettings
from encoder.checkpoints.weights import Weights
from encoder.errors import InputError, quote, refuse
from encoder.model.pooling import ACTIVATIONS, SIMILARITIES, FirstUnits, UnitLength

KNOWN_MODULES = ("Pooling", "Dense", "LayerNorm", "Normalize", "Dropout")
POOLINGS = {  # their name for each pooling, and ours
    "cls": "first",
    "max": "max",
    "mean": "mean",
    "mean_sqrt_len_tokens": "root_mean",
    "weightedmean": "weighted_mean",
    "lasttoken": "last",
}
UNIMPLEMENTED = ("processing_kwargs", "query_length", "document_length", "query_expansion")
SENTENCE = "sentence_embedding"


def with_sentence_model(checkpoint: Checkpoint, theirs: Any, weights: Weights) -> Checkpoint:
    """A setting that is not implemented spoils only the embedding, so its refusal is kept for whoever asks for one."""
    if tokenizer := checkpoint.tokenizer_if_any:
        tokenizer.max_length = theirs.max_seq_length or tokenizer.max_length
        tokenizer.lower_case = bool(getattr(theirs[0], "do_lower_case", False))
    if is_a(theirs, "sentence_transformers", "CrossEncoder"):
        for module in later_modules(theirs):
            raise unimplemented("module", kind_of(module))
        return replace(checkpoint, sentences=read_settings(theirs))
    try:
        settings = read_settings(theirs)
        pooling, parts = pooling_and_after(checkpoint, theirs, weights)
    except InputError as error:
        return replace(checkpoint, no_embedding=error.without_traceback())
    for network in (each.network for each in (checkpoint, checkpoint.text_tower) if each):
        own = [] if isinstance(network.after_pooling, nn.Identity) else [network.after_pooling]
        network.after_pooling = nn.Sequential(*own, *parts)
    return replace(checkpoint, pooling=pooling, sentences=settings)


def later_modules(theirs: Any) -> list[Any]:
    """The modules that follow the encoder and do something in inference."""
    activation = getattr(theirs, "activation_fn", None)  # a cross-encoder's
    return [each for each in list(theirs.children())[1:] if each is not activation and kind_of(each) != "Dropout"]


def kind_of(module: nn.Module) -> str:
    """The name of the library's class that the module runs as, or else the whole path of the user's own."""
    kind = running_class(module)
    return kind.__name__ if is_from(kind, "sentence_transformers") else path_of(module)


def path_of(part: object) -> str:
    return f"{type(part).__module__}.{type(part).__name__}"


def read_settings(theirs: Any) -> SentenceSettings:
    for name in UNIMPLEMENTED:
        if value := getattr(theirs[0], name, None):
            raise unimplemented(name, value)
    if "message" in getattr(theirs[0], "modality_config", {}):  # every text would go through a chat template
        raise unimplemented("modality_config", "message")
    if not all(isinstance(prefix, str | None) for prefix in theirs.prompts.values()):
        raise unimplemented("prompts", theirs.prompts)
    if (similarity := str(getattr(theirs, "similarity_fn_name", None) or "cosine")) not in SIMILARITIES:
        raise unimplemented("similarity_fn_name", similarity)
    activation = activation_named(path_of(getattr(theirs, "activation_fn", None) or nn.Identity()))
    return SentenceSettings(
        prompts={name: prefix for name, prefix in theirs.prompts.items() if prefix is not None},
        default_prompt=theirs.prompts.get(theirs.default_prompt_name) or "",
        pools_prompt=all(getattr(module, "include_prompt", True) for module in later_modules(theirs)),
        similarity=similarity,
        activation=None if activation == "Identity" else activation,
        is_cut=True,
    )


def pooling_and_after(checkpoint: Checkpoint, theirs: Any, weights: Weights) -> tuple[str, list[nn.Module]]:
    """The name of the pooling, and the parts that then act on its vector."""
    modules = later_modules(theirs)
    modality = getattr(theirs[0], "modality_config", {}).get("image" if checkpoint.processor else "text", {})
    output = modality.get("method_output_name", "last_hidden_state")
    if output == "pooler_output":  # the encoder's own pooling, which in BERT and ViT ends in a dense layer
        pooling = (checkpoint.processor and checkpoint.pooling) or "first"
        pooler = next(filter(weights.has, ("pooler.dense", "pooler")), None)
        parts: list[nn.Module] = [weights.linear(pooler), nn.Tanh()] if pooler else []
    elif output != "last_hidden_state":
        raise unimplemented("method_output_name", output)
    elif not modules or kind_of(modules[0]) != "Pooling":
        raise unimplemented("module", kind_of(modules[0] if modules else theirs[0]))
    else:
        pooling, parts = pooling_of(modules.pop(0)), []
    parts += map(part_for, modules)
    return pooling, parts if theirs.truncate_dim is None else [*parts, FirstUnits(theirs.truncate_dim)]


def pooling_of(module: Any) -> str:
    modes = [module.pooling_mode] if isinstance(module.pooling_mode, str) else module.pooling_mode
    if not modes or not all(mode in POOLINGS for mode in modes):
        raise unimplemented("pooling_mode", modes)
    return "+".join(POOLINGS[mode] for mode in modes)


def part_for(module: Any) -> nn.Module:
    usual = {"module_input_name": SENTENCE, "module_output_name": SENTENCE, "use_residual": False}
    for setting, value in usual.items():
        if getattr(module, setting, None) not in (value, None):
            raise unimplemented(setting, getattr(module, setting))
    weights = Weights({name: weight.detach() for name, weight in module.named_parameters()})
    match kind_of(module):
        case "Normalize":
            return UnitLength()
        case "LayerNorm":
            norm = nn.LayerNorm(module.norm.normalized_shape, module.norm.eps)
            weights.fill(norm, lambda leaf: f"norm.{leaf}")
            return norm
        case "Dense":
            dense = weights.linear("linear")
            return nn.Sequential(dense, ACTIVATIONS[activation_named(path_of(module.activation_function))]())
    raise unimplemented("module", kind_of(module))


def activation_named(path: object) -> str:
    """The name of one of our activations, from a class's path such as `torch.nn.modules.activation.Tanh`."""
    library, _, kind = str(path).rpartition(".")
    if not library.startswith("torch.nn") or kind not in ACTIVATIONS:
        raise unimplemented("activation_fn", path)
    return kind


def unimplemented(setting: str, value: object) -> InputError:
    return refuse("embedding_setting", setting=setting, value=quote(value))
