"""Pictures of more than eight bits. Few files fill the range of their type, so the range is read from the values."""

import numpy as np
from PIL import Image

USUAL_TOPS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
FILLED = 0.25  # of a usual range; values that stay below this would look black in it
Range = tuple[float, float]  # the values that stand for black and for white


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def is_deep_colour(image: Image.Image) -> bool:
    """Whether it has 16 bits in each colour, of which Pillow keeps the top 8. Only an undecoded file can tell."""
    return image.mode.startswith("RGB") and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def is_dark(image: Image.Image) -> bool:
    return int(np.asarray(image)[..., :3].max()) + 1 < 256 * FILLED


def range_of(low: float, high: float) -> Range:
    """The usual range that these extremes fill, or else the extremes themselves."""
    for top in USUAL_TOPS:
        if low >= 0 and FILLED * top <= high <= top:
            return 0, top
    return (low, high) if low < high else (min(low, 0), max(high, 0) or 1)


def in_eight_bits(image: Image.Image) -> tuple[Image.Image, Range]:
    """A grey picture scaled by its range, and that range. A value that is not finite is black."""
    values = np.array(image, dtype=np.float32)
    is_finite = np.isfinite(values)
    if not is_finite.any():
        values[:], is_finite[:] = 0, True
    black, white = range_of(
        float(values.min(where=is_finite, initial=np.inf)), float(values.max(where=is_finite, initial=-np.inf))
    )
    values[~is_finite] = black
    values *= 255 / (white - black)
    values -= 255 * black / (white - black)
    return Image.fromarray(values.round(out=values).clip(0, 255, out=values).astype(np.uint8)), (black, white)


def spelt(scale: Range) -> str:
    return " … ".join(f"{end:.6g}" for end in scale)
