"""Three well-known choices of parts for the configurable encoder. A preset says nothing about sizes."""

from math import gcd
from typing import Any

from encoder.errors import one_of

SWITCHES = ("positions", "norm", "norm_kind", "activation", "gated", "kv_heads", "qk_norm")
PRESETS: dict[str, tuple[Any, ...]] = {
    "tutorial": (True, "pre", "layer", "relu", False, None, False),
    "bert": ("learned", "post", "layer", "gelu", False, None, False),
    "today": ("rotary", "pre", "rms", "silu", True, 2, True),  # the block of Qwen3
}


def switches_of(preset: str, heads: int) -> dict[str, Any]:
    """The preset's settings. An odd number of heads cannot share two keys equally, so those share one."""
    switches = dict(zip(SWITCHES, PRESETS[one_of("preset", preset, PRESETS)], strict=True))
    return switches | {"kv_heads": switches["kv_heads"] and gcd(switches["kv_heads"], heads)}
