"""A checkpoint's own picture processor, from `transformers`. It resizes and crops, and says how to normalise."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from encoder.checkpoints.families.family import Json
from encoder.errors import InputError, quote, refuse
from encoder.inputs.picture import GREY, Picture, written
from encoder.inputs.picture_files import (
    DECODING,
    KEPT_PICTURES,
    SCALE,
    PictureFile,
    as_seen,
    name_of,
    read_picture,
    stamp_of,
)
from encoder.limits import Limits

FILES = ("preprocessor_config.json", "processor_config.json")
USUAL_KINDS = {"vit": "ViT", "deit": "DeiT", "siglip": "Siglip", "clip": "CLIP"}
LARGEST_SIDE = 2_048
LONGEST_RATIO = 100  # of a picture's sides; resizing the shorter one makes the longer one that many times as long


def has_processor(folder: Path) -> bool:
    return any((folder / name).is_file() for name in FILES)


def read_processor(folder: Path, config: Json) -> Any:
    if not has_processor(folder):
        raise refuse("no_processor")
    from transformers import ImageProcessingMixin

    try:
        settings, _ = ImageProcessingMixin.get_image_processor_dict(folder, local_files_only=True)
    except Exception as error:  # the library raises nothing narrower
        raise refuse("file_damaged", file=" / ".join(FILES), cause=repr(error)[:200]) from error
    return processor_from(settings, config)


def processor_from(settings: Json, config: Json) -> Any:
    """The class that its settings name, in the form that runs on Pillow."""
    import transformers

    named = settings.get("image_processor_type") or settings.get("feature_extractor_type")
    usual = USUAL_KINDS.get(str(config.get("model_type")), "Bit")
    kind = str(named or usual).partition("ImageProcessor")[0].partition("FeatureExtractor")[0]
    if not hasattr(transformers, f"{kind}ImageProcessorPil") or settings.get("auto_map") or settings.get("do_pad"):
        raise refuse("option", option="image_processor_type", value=quote(named))
    try:
        return getattr(transformers, f"{kind}ImageProcessorPil").from_dict(dict(settings))
    except Exception as error:  # the library raises nothing narrower
        raise refuse("file_damaged", file=FILES[0], cause=repr(error)[:200]) from error


def processor_of_object(given: Any, config: Json) -> Any:
    """From a processor in memory, or from one that also holds a tokenizer."""
    inner = getattr(given, "image_processor", given)
    if not hasattr(inner, "do_resize"):
        raise refuse("no_processor")
    return processor_from(inner.to_dict(), config)


@dataclass(eq=False)
class PictureProcessor:
    theirs: Any
    patch: int
    leading: tuple[str, ...]  # the names of the tokens before the patches
    limits: Limits
    _from_file: Callable[..., Picture] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._from_file = lru_cache(KEPT_PICTURES)(self._read)
        sides = [*dict(self.theirs.size or {}).values(), *dict(self.theirs.crop_size or {}).values()]
        try:
            if not all(0 < side <= LARGEST_SIDE for side in sides if side is not None):
                raise refuse("processor_size")
            self.grey = self.picture(Image.new("RGB", (30, 20), (GREY, GREY, GREY)), "")
            if self.picture(Image.new("RGB", (20, 30)), "").pixels.shape != self.grey.pixels.shape:
                raise refuse("processor_size")
            self.normalised(self.grey)
        except InputError:
            raise
        except Exception as error:
            raise refuse("file_damaged", file=FILES[0], cause=repr(error)[:200]) from error

    def read(self, given: object) -> Picture:
        """A file is decoded once, as a page asks about the same picture on every click."""
        if isinstance(given, Picture):
            fits = (given.pixels.shape, given.patch, given.leading) == (
                self.grey.pixels.shape,
                self.patch,
                len(self.leading),
            )
            return given if fits else self.picture(given.image, given.name)
        if isinstance(given, Image.Image):
            name = str(written(given))
            return self.picture(as_seen(given, name, self.limits), name)
        assert isinstance(given, PictureFile)
        return self._from_file(given, stamp_of(given))

    def _read(self, file: PictureFile, _stamp: object) -> Picture:
        with DECODING:
            return self.picture(read_picture(file, self.limits), name_of(file))

    def picture(self, image: Image.Image, name: str) -> Picture:
        if max(image.size) > LONGEST_RATIO * min(image.size):
            raise refuse("picture_shape", file=quote(name), limit=LONGEST_RATIO)
        (pixels,) = self.theirs(image, do_rescale=False, do_normalize=False)["pixel_values"]
        _, height, width = pixels.shape
        whole_patches = pixels[:, : height - height % self.patch, : width - width % self.patch]  # no patch has the rest
        colours_last = np.ascontiguousarray(np.moveaxis(whole_patches, 0, -1), dtype=np.uint8)
        tall, wide = self._size_before_crop(image) if self.theirs.do_center_crop else (height, width)
        top, left = (tall - height) // 2, (wide - width) // 2
        seen = top / tall, left / wide, (top + whole_patches.shape[1]) / tall, (left + whole_patches.shape[2]) / wide
        with torch.inference_mode(False):
            pixels = torch.from_numpy(colours_last)
            return Picture(name, pixels, self.patch, len(self.leading), None, image.info.get(SCALE), seen)

    def _size_before_crop(self, image: Image.Image) -> tuple[int, int]:
        """The height and width to which the processor resizes a picture."""
        size = dict(self.theirs.size or {}) if self.theirs.do_resize else {}
        scale = (size.get("shortest_edge") or min(image.size)) / min(image.size)
        return size.get("height") or int(image.height * scale), size.get("width") or int(image.width * scale)

    def normalised(self, picture: Picture) -> Tensor:
        """[token, pixel]: each patch as one vector. A leading token has no pixels, and gets zeros."""
        theirs = self.theirs
        values = picture.patches().float() * (theirs.rescale_factor if theirs.do_rescale else 1)
        if theirs.do_normalize:
            mean, deviation = (torch.tensor(each).reshape(-1, 1, 1) for each in (theirs.image_mean, theirs.image_std))
            values = (values - mean) / deviation
        return torch.cat([values.new_zeros(picture.leading, values[0].numel()), values.flatten(1)])
