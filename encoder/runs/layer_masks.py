"""The mask in force in each layer of one run."""

import torch
from torch import Tensor

from encoder.checkpoints.tokenizer import Encoded
from encoder.model.masks import FAR, NamedMask
from encoder.runs.options import Settings


def is_square_window(mask: NamedMask, text: Encoded) -> bool:
    return text.picture is not None and 0 < mask.before == mask.after < FAR


def named_mask(mask: NamedMask, text: Encoded) -> Tensor:
    """[query, key]. In a picture a window is a square of patches, and a token that has no place is in every one."""
    if text.picture and is_square_window(mask, text):
        return text.picture.offsets().abs().nan_to_num().amax(-1) <= mask.before
    return mask.allows(torch.tensor([token.sentence for token in text.tokens]))


def layer_masks(settings: Settings, text: Encoded, layers: int, heads: int) -> list[Tensor]:
    """For each layer, booleans [head or 1, query, key]: the chosen mask, less padding and painted blocks.

    Layers with the same mask share one tensor.
    """
    if isinstance(settings.mask, str):
        chosen = named_mask(NamedMask.parse(settings.mask), text)[None, None]
    else:
        assert settings.mask is not None  # a plan has put in the model's own
        chosen = settings.mask
    if settings.mask_padding and text.positions("padding"):
        chosen = chosen & torch.tensor([token.role != "padding" for token in text.tokens])
    given = list(chosen)
    masks = [given[0] if len(given) == 1 else given[layer] for layer in range(layers)]
    for layer in range(layers):
        if here := settings.interventions.masking(layer):
            is_alike = all(item.paints_heads_alike for item in here)
            masks[layer] = (masks[layer] if is_alike else masks[layer].expand(heads, -1, -1)).clone()
            for item in here:
                item.paint(masks[layer])
    return masks
