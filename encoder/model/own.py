"""A student's own encoder, assembled from our parts. It may mix the tutorial's choices with a checkpoint's."""

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from encoder.errors import quote, refuse, true_or_false, whole_number
from encoder.model.assembly import checkpoint_network
from encoder.model.config import SIZES, CheckpointConfig, Config, Rotation
from encoder.model.linear import Linear
from encoder.model.network import Head, Network
from encoder.model.norms import NormalizationLayer
from encoder.model.positions import FixedPositions, clock_speeds


@dataclass(frozen=True, kw_only=True)
class OwnConfig(Config):
    """Fields mean what they do in `CheckpointConfig`. `positions=True` is any table that is not learned."""

    ACTIVATIONS: ClassVar = CheckpointConfig.ACTIVATIONS

    dropout: float = 0.0
    d_head: int
    scaled_embeddings: bool
    embedding_norm: bool
    final_norm: bool
    causal: bool
    attention_bias: bool
    output_bias: bool
    feed_forward_bias: bool
    down_bias: bool
    norm_bias: bool
    tutorial_norm: bool  # whether the deviation is the unbiased one, with ε outside the root
    epsilons: tuple[float, ...]  # one for each of `norm_paths`
    eps: float = 1e-6  # of the norms on q and k
    theta: int = 10_000  # of rotary positions
    padding_id: int | None  # the id that the module masks by itself, wherever it stands
    takes_mask: bool  # without a mask or a `padding_id`, it reads padding as it reads any token

    def __post_init__(self) -> None:
        whole_number("d_head", self.d_head, 1, SIZES["d_model"])
        super().__post_init__()
        object.__setattr__(self, "epsilons", tuple(self.epsilons))
        for field in fields(self):
            if field.type is bool:
                true_or_false(field.name, getattr(self, field.name))
        if self.padding_id is not None:
            whole_number("padding_id", self.padding_id, 0, self.vocab_size - 1)
        whole_number("theta", self.theta, 1, 10**9)
        for eps in (self.eps, *self.epsilons):
            if not isinstance(eps, int | float) or not 0 <= eps < math.inf:
                raise refuse("option", option="eps", value=quote(eps))

    @property
    def head_width(self) -> int:
        return self.d_head

    @property
    def norm_paths(self) -> list[str]:
        """Where the norms of the stream are in the network, in the order in which they run."""
        layers = [f"encoder.encoder_layers.{n}.sublayers.{side}.norm" for n in range(self.layers) for side in (0, 1)]
        return ["embeddings.norm"] * self.embedding_norm + layers + ["encoder.norm_layer"] * self.final_norm


def own_network(config: OwnConfig, outputs: int = 0) -> Network:
    """The network, still to be filled with its weights. With `outputs`, it ends in one linear layer."""
    shared: dict[str, Any] = {
        field.name: getattr(config, field.name) for field in fields(CheckpointConfig) if field.name in vars(config)
    }
    if config.positions is True:
        shared["positions"] = "learned"
    if config.positions == "rotary":
        shared["rotations"] = (Rotation(tuple(clock_speeds(config.d_head, config.theta).tolist())),) * config.layers
    network: Any = checkpoint_network(CheckpointConfig(**shared))
    if config.positions is True:
        network.embeddings.positions = FixedPositions(network.embeddings.positions.table)
    for path, eps in zip(config.norm_paths, config.epsilons, strict=True):
        if config.tutorial_norm:
            network.set_submodule(path, NormalizationLayer(config.d_model))
        network.get_submodule(path).eps = eps
    network.head = Head(Linear(config.d_model, outputs)) if outputs else None
    return network
