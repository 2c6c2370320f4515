"""Runs the library's own model on an example, and keeps what each of its stages gave."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from encoder.checkpoints.classes import is_a
from encoder.checkpoints.families import FAMILIES
from encoder.checkpoints.library import library_turn
from encoder.checkpoints.original import Original
from encoder.errors import quote, refuse

EVERYTHING = {"output_hidden_states": True, "output_attentions": True, "return_dict": True}


@dataclass(frozen=True)
class Stages:
    """What one of the library's encoders gave for a batch of one."""

    layer_inputs: list[Tensor]  # [1, token, d] for each layer
    attention: list[Tensor]  # [1, head, query, key] for each layer
    last: Tensor  # [1, token, d]
    is_last_normed: bool  # whether `last` has been through any final norm


@dataclass(frozen=True)
class Reference:
    encoder: Stages
    logits: Tensor | None = None
    text_tower: Stages | None = None


@contextmanager
def failure_named(original: Original) -> Iterator[None]:
    try:
        with library_turn():
            yield
    except MemoryError:
        raise
    except Exception as error:  # a user's hook or module may raise anything
        raise refuse("proof_failed", model=original.name, cause=quote(repr(error))) from error


def run_reference(original: Original, inputs: dict[str, Any], with_head: bool) -> Reference:
    """Without `with_head` only the encoder is run, since a head that we do not offer may need other inputs."""
    model, family = original.loaded.model, FAMILIES[original.loaded.config["model_type"]]
    body = family.library_encoder(model)
    tower = model.text_model if "input_ids" in inputs and "pixel_values" in inputs else None
    is_bare = body is model or type(model).__name__.endswith("EncoderModel")
    whole = original.loaded.peft_model or model
    found: dict[Any, Stages] = {}

    def keep(part: Any, _: object, output: Any) -> None:
        layer_inputs = list(output.hidden_states[: len(output.attentions)])
        is_normed = part is tower or family.norms_last_state
        found[part] = Stages(layer_inputs, list(output.attentions), output.last_hidden_state, is_normed)

    with failure_named(original), torch.compiler.set_stance("force_eager"), ExitStack() as hooks:
        for part in (body, tower) if tower else (body,):
            hooks.enter_context(part.register_forward_hook(keep))
        output = (whole if with_head or is_bare else body)(**inputs, **EVERYTHING)
        if is_bare:
            keep(body, inputs, output)  # PEFT's wrapper passes the model's hooks by
        return Reference(found[body], logits_of(output) if with_head else None, found.get(tower))


def logits_of(output: Any) -> Tensor | None:
    if "start_logits" in output:
        return torch.stack([output.start_logits, output.end_logits], dim=-1)
    return next((output[name] for name in ("logits", "prediction_logits", "logits_per_image") if name in output), None)


def to_float64(original: Original) -> None:
    """An encoder that was converted from the original before keeps the tensors that it has."""
    for model in (original.loaded.model, original.sentence_model):
        if model is not None:
            model.double()


def is_cross_encoder(original: Original) -> bool:
    return is_a(original.sentence_model, "sentence_transformers", "CrossEncoder")


def sentence_answer(original: Original, texts: tuple[str, str]) -> Tensor:
    """The first text's embedding, or a cross-encoder's scores for the pair, with the library's own tokens."""
    theirs, quietly = original.sentence_model, {"convert_to_tensor": True, "show_progress_bar": False}
    with failure_named(original):
        return theirs.predict([texts], **quietly) if is_cross_encoder(original) else theirs.encode(texts[0], **quietly)


def sentence_answer_from(original: Original, inputs: dict[str, Any]) -> Tensor:
    """The same answer, from pixels or from the ids of a tokenizer that is not the sentence model's own."""
    theirs = original.sentence_model
    with failure_named(original):
        features = theirs(inputs | {"modality": "image" if "pixel_values" in inputs else "text"})
        if is_cross_encoder(original):
            return theirs.activation_fn(features["scores"])
        return features["sentence_embedding"][..., : theirs.truncate_dim]
