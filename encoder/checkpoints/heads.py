"""Finds which task head a checkpoint has, and loads it."""

from collections.abc import Sequence

import torch
from torch import nn

from encoder.checkpoints.families import type_of_class
from encoder.checkpoints.families.family import HeadKeys, Json
from encoder.checkpoints.weights import HARMLESS, Weights
from encoder.model.config import CheckpointConfig, Task
from encoder.model.feed_forward import ACTIVATIONS
from encoder.model.linear import Linear
from encoder.model.network import Head, Network

CLASS_ENDINGS = {
    "ForMaskedLM": "fill-mask",
    "ForSequenceClassification": "classifier",
    "ForTokenClassification": "tagger",
    "ForQuestionAnswering": "question-answering",
}
OTHER_ENDINGS = ("Model", "ForPreTraining", "ForNextSentencePrediction")


def kind_of_class(name: str) -> str | None:
    return next((kind for ending, kind in CLASS_ENDINGS.items() if name.endswith(ending)), None)


def find_head(weights: Weights, heads: Sequence[HeadKeys], classes: Sequence[str]) -> HeadKeys | None:
    """The keys say which head there is. The config's `architectures` may be absent or wrong, so it breaks ties."""
    found = [head for head in heads if weights.has(head.dense if head.kind == "fill-mask" else head.output)]
    found = [head for head in found if head.kind != "question-answering" or has_two_outputs(weights, head)]
    if not all(type_of_class(name) and name.endswith((*CLASS_ENDINGS, *OTHER_ENDINGS)) for name in classes):
        # Any class may have a layer called `classifier`, and only its code says what that layer reads.
        found = [head for head in found if head.kind == "fill-mask" and (head.output_bias or weights.has(head.output))]
    named = [kind_of_class(name) for name in classes]
    found.sort(key=lambda head: (head.kind not in named, bool(head.dense) and not weights.has(head.dense)))
    return found[0] if found else None


def has_two_outputs(weights: Weights, head: HeadKeys) -> bool:
    """One for an answer's start and one for its end. What a third would mean is not known."""
    return len(weights.peek(f"{head.output}.weight")) == 2


def load_head(
    keys: HeadKeys, weights: Weights, network: Network, config: Json, body: CheckpointConfig
) -> tuple[Head, Task]:
    table = network.get_parameter("embeddings.table.weight")
    stored = weights.tensors.get(f"{keys.output}.weight")
    is_tied = config["tie_word_embeddings"]
    if keys.kind == "fill-mask":
        task = Task(keys.kind)
        outputs, width = table.shape
        if is_tied and (stored is None or stored.shape == table.shape and torch.equal(stored, table)):  # noqa: RUF021
            stored = weights.tensors[f"{keys.output}.weight"] = table
    else:
        width = body.d_model
        outputs = len(weights.peek(f"{keys.output}.weight"))
        task = labelled_task(keys, config, outputs)
    with torch.device("meta"):
        head = Head(
            Linear(width, outputs, "output" not in keys.unbiased),
            dense=Linear(body.d_model, width, "dense" not in keys.unbiased) if keys.dense else None,
            activation=ACTIVATIONS[keys.activation]() if keys.activation else None,
            norm=nn.LayerNorm(width, body.eps, bias="norm" not in keys.unbiased) if keys.norm else None,
        )

    def their_key(ours: str) -> str:
        part, leaf = ours.split(".")
        key = f"{getattr(keys, part)}.{leaf}"
        if ours != "output.bias" or not keys.output_bias:
            return key
        # An untied output has a bias of its own, and a tied one keeps it apart. A file may hold either alone.
        is_own = key in weights.tensors and not (is_tied and keys.output_bias in weights.tensors)
        return key if is_own else keys.output_bias

    weights.fill(head, their_key)
    weights.unused.discard(keys.output_bias or "")
    if stored is table:
        head.output.weight = table
    return head, task


def labelled_task(keys: HeadKeys, config: Json, outputs: int) -> Task:
    if keys.kind == "question-answering":
        return Task(keys.kind)
    if keys.labels:
        return Task(keys.kind, keys.labels, independent=True)
    names = config.get("id2label") or {}
    names = names if len(names) == outputs else {}  # those of the model that this one was made from
    labels = tuple(str(names.get(str(index), f"LABEL_{index}")) for index in range(outputs))
    problem = config.get("problem_type")
    if problem == "multi_label_classification":
        return Task(keys.kind, labels, independent=True)
    if keys.kind == "classifier" and problem == "regression":
        return Task("regression", labels)
    if keys.kind == "classifier" and outputs == 1:
        return Task("cross-encoder", labels, independent=True)
    return Task(keys.kind, labels, independent=outputs == 1)


def unused_head(weights: Weights) -> str | None:
    """The name of a task head that is in the file and was not loaded."""
    return min((key.split(".")[0] for key in weights.unused if not HARMLESS.search(key)), default=None)
