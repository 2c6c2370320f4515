"""Draws the sample set of pictures: `python -m scripts.draw_shapes`."""

import io
import random
import zipfile

from PIL import Image, ImageColor, ImageDraw

from encoder import data

SIDE = 448
CORNERS = {"circle": 180, "triangle": 3, "square": 4, "pentagon": 5}
EACH = 10


def drawn(corners: int, chance: random.Random) -> Image.Image:
    paper, ink = (ImageColor.getrgb(f"hsl({chance.randrange(360)}, 60%, {light}%)") for light in (90, 40))
    image = Image.new("RGB", (SIDE, SIDE), paper)
    radius = chance.randrange(SIDE // 6, SIDE * 2 // 5)
    centre = [chance.randrange(radius + 8, SIDE - radius - 8) for _ in "xy"]
    ImageDraw.Draw(image).regular_polygon((*centre, radius), corners, chance.randrange(360), ink)
    return image.reduce(2).quantize(8)


if __name__ == "__main__":
    chance = random.Random(0)
    with zipfile.ZipFile(data.SAMPLES / "shapes.zip", "w") as archive:
        for name, corners in CORNERS.items():
            for number in range(EACH):
                drawn(corners, chance).save(file := io.BytesIO(), "PNG", optimize=True)
                archive.writestr(zipfile.ZipInfo(f"{name}/{number}.png"), file.getvalue())
