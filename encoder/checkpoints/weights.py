"""Fills a network with a checkpoint's weights. A weight that is missing or misshapen is an error that names it."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from encoder.checkpoints.families.family import Family, HeadKeys, Json, Slice
from encoder.checkpoints.files import weight_files
from encoder.errors import refuse
from encoder.model.config import CheckpointConfig, Task
from encoder.model.feed_forward import ACTIVATIONS
from encoder.model.linear import Linear
from encoder.model.network import Head, Network

OLD_SPELLING = {"gamma": "weight", "beta": "bias"}
HARMLESS = re.compile(r"position_ids|token_type_ids|seq_relationship|sop_classifier|^pooler\.|decoder\.|_projector\.")
ARCHITECTURES = {"ForSequenceClassification": "classifier", "ForTokenClassification": "tagger"}


class Weights:
    """A checkpoint's tensors, by their keys without the family's prefix. It remembers which were taken."""

    def __init__(self, tensors: dict[str, Tensor], prefix: str = "") -> None:
        self.tensors: dict[str, Tensor] = {}
        for key, tensor in tensors.items():
            module, _, leaf = key.removeprefix(prefix).rpartition(".")
            self.tensors[f"{module}.{OLD_SPELLING.get(leaf, leaf)}"] = tensor
        self.unused = set(self.tensors)

    @classmethod
    def read(cls, folder: Path, prefix: str) -> "Weights":
        tensors: dict[str, Tensor] = {}
        for file in weight_files(folder):
            try:
                tensors |= load_file(folder / file)
            except (OSError, SafetensorError) as error:
                raise refuse("file_damaged", file=file, cause=error) from error
        return cls(tensors, prefix)

    def has(self, module: str | None) -> bool:
        return f"{module}.weight" in self.tensors or f"{module}.bias" in self.tensors

    def take(self, key: str | Slice, shape: torch.Size) -> Tensor:
        block = key if isinstance(key, Slice) else Slice(key, 0, of=1)
        if block.module not in self.tensors:
            raise refuse("weight_missing", key=block.module)
        tensor = self.tensors[block.module]
        expected = [shape[0] * block.of, *shape[1:]]
        if list(tensor.shape) != expected:
            raise refuse("weight_shape", key=block.module, found=list(tensor.shape), expected=expected)
        self.unused.discard(block.module)
        return tensor.chunk(block.of)[block.index]

    def fill(self, module: nn.Module, their_key: Callable[[str], str | Slice]) -> None:
        for name, empty in list(module.named_parameters()):
            owner, _, leaf = name.rpartition(".")
            tensor = self.take(their_key(name), empty.shape)
            setattr(module.get_submodule(owner), leaf, nn.Parameter(tensor, requires_grad=False))


def fill_body(network: Network, weights: Weights, family: Family) -> None:
    def their_key(ours: str) -> str | Slice:
        module, _, leaf = ours.rpartition(".")
        in_layer = re.fullmatch(r"encoder\.encoder_layers\.(\d+)\.(.+)", module)
        if not in_layer or in_layer[2] in family.body:
            return f"{family.body[in_layer[2] if in_layer else module]}.{leaf}"
        layer = family.layer.format(n=in_layer[1])
        theirs = family.in_layer[in_layer[2]]
        if isinstance(theirs, Slice):
            return replace(theirs, module=f"{layer}.{theirs.module}.{leaf}")
        return f"{layer}.{theirs}.{leaf}"

    weights.fill(network, their_key)
    body = tuple({f"{name.split('.')[0]}." for name in (*family.body.values(), family.layer)})
    if extra := sorted(key for key in weights.unused if key.startswith(body) and not HARMLESS.search(key)):
        raise refuse("weight_extra", key=extra[0])


def find_head(weights: Weights, family: Family, config: Json) -> HeadKeys | None:
    """The keys say which head there is. `architectures` may be absent or wrong, so it only breaks ties."""
    architecture = " ".join(config.get("architectures") or [])
    if "ForMultipleChoice" in architecture or weights.has("qa_outputs"):
        return None  # these heads borrow the names of others
    found = [
        head
        for head in family.heads(config)
        if weights.has(head.output) or (head.dense and head.kind == "fill-mask" and weights.has(head.dense))
    ]
    named = [kind for ending, kind in ARCHITECTURES.items() if ending in architecture]
    found.sort(key=lambda head: (head.kind not in named, bool(head.dense) and not weights.has(head.dense)))
    return found[0] if found else None


def load_head(
    keys: HeadKeys, weights: Weights, network: Network, config: Json, body: CheckpointConfig
) -> tuple[Head, Task]:
    table = network.embeddings.table
    if keys.kind == "fill-mask":
        task = Task(keys.kind)
        outputs, width = table.weight.shape
        if config.get("tie_word_embeddings", True):
            weights.tensors[f"{keys.output}.weight"] = table.weight
    else:
        width = body.d_model
        outputs = len(weights.tensors.get(f"{keys.output}.weight", [0]))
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
        # An untied output has a bias of its own; a tied one keeps it apart.
        own_bias = key in weights.tensors and not config.get("tie_word_embeddings", True)
        return keys.output_bias if ours == "output.bias" and keys.output_bias and not own_bias else key

    weights.fill(head, their_key)
    if keys.kind == "fill-mask" and config.get("tie_word_embeddings", True):
        head.output.weight = table.weight
    return head, task


def labelled_task(keys: HeadKeys, config: Json, outputs: int) -> Task:
    names = config.get("id2label") or {}
    labels = tuple(str(names.get(str(index), f"LABEL_{index}")) for index in range(outputs))
    problem = config.get("problem_type")
    if problem == "multi_label_classification":
        return Task(keys.kind, labels, independent=True)
    if keys.kind == "classifier" and problem == "regression":
        return Task("regression", labels)
    if keys.kind == "classifier" and outputs == 1:
        return Task("reranker", labels, independent=True)
    return Task(keys.kind, labels, independent=outputs == 1)


def unused_head(weights: Weights) -> str | None:
    """The name of a task head that is in the file and was not loaded."""
    return min((key.split(".")[0] for key in weights.unused if not HARMLESS.search(key)), default=None)
