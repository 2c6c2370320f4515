"""Takes the speeds of rotary positions from the library's model, which knows every way of stretching them."""

from typing import Any

from encoder.checkpoints.families.family import Json
from encoder.errors import quote, refuse
from encoder.model.config import Rotation

# Any other kind changes its speeds with the text's length. "dynamic" does so only past the model's limit.
FIXED_KINDS = ("default", "linear", "dynamic", "yarn", "llama3", "proportional")


def check_rope_kinds(config: Json) -> None:
    """The settings stand once, or once for each kind of layer."""
    settings = config.get("rope_parameters") or {}
    for each in (settings, *(inner for inner in settings.values() if isinstance(inner, dict))):
        if each.get("rope_type", "default") not in FIXED_KINDS:
            raise refuse("option", option="rope_type", value=quote(each["rope_type"]))


def rotations_of(their_encoder: Any, layers: int) -> tuple[Rotation, ...]:
    """One for each layer."""
    rotary = their_encoder.rotary_emb

    def rotation(prefix: str) -> Rotation:
        speeds = getattr(rotary, f"{prefix}original_inv_freq", getattr(rotary, f"{prefix}inv_freq"))
        return Rotation(tuple(speeds.tolist()), getattr(rotary, f"{prefix}attention_scaling"))

    if hasattr(rotary, "inv_freq"):
        return (rotation(""),) * layers
    return tuple(rotation(f"{kind}_") for kind in their_encoder.config.layer_types[:layers])
