"""What to run: everything in a request but the model."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from encoder.checkpoints.tokenizer import Encoded
from encoder.errors import quote, refuse
from encoder.model.masks import named_mask
from encoder.runs.interventions import Intervention, Interventions, KnockOut


@dataclass(frozen=True, eq=False)
class Settings:
    text: str
    pair: str | None = None
    mask: str | Tensor = "full"
    layers: int | None = None
    interventions: Interventions = field(default_factory=Interventions)
    pad_to: int | None = None
    mask_padding: bool = True
    dropout_seed: int | None = None  # None leaves dropout off

    @classmethod
    def of(
        cls,
        text: str,
        knock_out: Iterable[tuple[int, int]] | None = (),
        interventions: Iterable[Intervention | dict[str, Any]] | None = (),
        **options: Any,
    ) -> "Settings":
        """From the keywords of `Model.run`, where `knock_out` is short for zeroed heads."""
        try:
            pairs = [(layer, head) for layer, head in knock_out or ()]
        except (TypeError, ValueError):
            raise refuse("knock_out", value=quote(knock_out)) from None
        heads = [KnockOut("head", layer, head) for layer, head in pairs]
        return cls(text, interventions=Interventions([*Interventions(interventions or ()), *heads]), **options)


def layer_masks(settings: Settings, text: Encoded, layers: int, heads: int) -> list[Tensor]:
    """For each layer, booleans [head or 1, query, key]: the chosen mask, less padding and painted blocks."""
    if isinstance(settings.mask, str):
        chosen = named_mask(settings.mask, [token.sentence for token in text.tokens])[None, None]
    else:
        chosen = settings.mask
    if settings.mask_padding and text.positions("padding"):
        chosen = chosen & torch.tensor([token.role != "padding" for token in text.tokens])
    masks = [chosen[0]] * layers if len(chosen) == 1 else list(chosen[:layers])
    blocks = [item for item in settings.interventions if not isinstance(item, KnockOut)]
    for layer in range(layers):
        if here := [block for block in blocks if block.layer in (None, layer)]:
            per_head = any(block.head is not None for block in here)
            masks[layer] = (masks[layer].expand(heads, -1, -1) if per_head else masks[layer]).clone()
            for block in here:
                block.paint(masks[layer] if block.head is None else masks[layer][block.head])
    return masks
