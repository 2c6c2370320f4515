"""A picture knows which part of its file the model sees."""

import numpy as np
import pytest
from PIL import Image


@pytest.mark.parametrize("kind", ["vit", "deit", "dinov2"])
@pytest.mark.parametrize("size", [(300, 200), (120, 400)])
def test_the_seen_part_is_where_the_pixels_came_from(tiny_picture_model, kind, size):
    """Red rises from the top of the file to its bottom, and green from its left to its right."""
    y, x = np.meshgrid(*(np.linspace(0, 255, side) for side in reversed(size)), indexing="ij")
    ramp = Image.fromarray(np.stack([y, x, x], -1).round().astype(np.uint8))
    picture = tiny_picture_model(kind).ours.plan(ramp).text.picture
    corners = [*picture.pixels[0, 0, :2].tolist(), *picture.pixels[-1, -1, :2].tolist()]
    assert picture.seen_part == pytest.approx([each / 255 for each in corners], abs=0.02)
