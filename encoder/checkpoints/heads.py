"""Finds which task head a checkpoint has, and loads it."""

from collections.abc import Collection, Sequence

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
    "ForImageClassification": "classifier",
    "ForImageClassificationWithTeacher": "classifier",
    "ForTokenClassification": "tagger",
    "ForQuestionAnswering": "question-answering",
}
OTHER_ENDINGS = ("Model", "ForPreTraining", "ForNextSentencePrediction")


def kind_of_class(name: str) -> str | None:
    return next((kind for ending, kind in CLASS_ENDINGS.items() if name.endswith(ending)), None)


def is_library_class(name: str) -> bool:
    """Whether this is the name of a class in `transformers` of which we know what its head reads."""
    import transformers

    return bool(type_of_class(name)) and name.endswith((*CLASS_ENDINGS, *OTHER_ENDINGS)) and hasattr(transformers, name)


def find_head(keys: Collection[str], heads: Sequence[HeadKeys], classes: Sequence[str]) -> HeadKeys | None:
    """The weights' `keys` say which head there is. A config's `classes` may be absent or wrong, so they break ties."""

    def has(module: str | None) -> bool:
        return any(key in keys for key in (module, f"{module}.weight", f"{module}.bias"))

    found = [head for head in heads if has((head.kind == "fill-mask" and head.dense) or head.output)]
    if not all(map(is_library_class, classes)):
        # Any class may have a layer called `classifier`, and only its code says what that layer reads.
        found = [head for head in found if head.kind in ("fill-mask", "zero-shot")]
        found = [head for head in found if head.output_bias or has(head.output)]
    named = [kind_of_class(name) for name in classes]
    found.sort(key=lambda head: (head.kind not in named, bool(head.dense) and not has(head.dense)))
    return found[0] if found else None


def offered_head(weights: Weights, heads: Sequence[HeadKeys], classes: Sequence[str]) -> HeadKeys | None:
    """The head to load. One that answers questions has two outputs, as what a third would mean is not known."""
    misshapen = [key for key, refusal in weights.made_up.items() if refusal.key != "weight_missing"]
    head = find_head({*weights.tensors, *misshapen}, heads, classes)
    is_odd = head and head.kind == "question-answering" and len(weights.peek(f"{head.output}.weight")) != 2
    return None if is_odd else head


def load_head(
    keys: HeadKeys, weights: Weights, network: Network, config: Json, body: CheckpointConfig
) -> tuple[Head, Task]:
    table = network.get_parameter("embeddings.table.weight")
    stored = weights.tensors.get(f"{keys.output}.weight")
    if keys.kind == "fill-mask":
        task = Task(keys.kind)
        outputs, width = table.shape
        is_tied = f"{keys.output}.weight" not in weights.made_up if stored is None else stored.is_set_to(table)
        if is_tied:
            stored = weights.tensors[f"{keys.output}.weight"] = table
    else:
        width = body.d_model
        outputs = len(weights.peek(f"{keys.output}.weight"))
        task = labelled_task(keys, config, outputs)
    has_one_dense = keys.dense and not keys.first_dense
    with torch.device("meta"):
        head = Head(
            Linear(width, outputs, "output" not in keys.unbiased),
            dense=Linear(body.d_model, width, "dense" not in keys.unbiased) if has_one_dense else None,
            activation=ACTIVATIONS[keys.activation]() if keys.activation else None,
            norm=nn.LayerNorm(width, body.eps, bias="norm" not in keys.unbiased) if keys.norm else None,
        )

    def their_key(ours: str) -> str:
        part, leaf = ours.split(".")
        key = f"{getattr(keys, part)}.{leaf}"
        has_own_bias = key in weights.tensors or key in weights.made_up
        return keys.output_bias if ours == "output.bias" and keys.output_bias and not has_own_bias else key

    weights.fill(head, their_key)
    if keys.first_dense and keys.dense:
        head.dense = nn.Sequential(weights.linear(keys.first_dense), head.activation, weights.linear(keys.dense))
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
