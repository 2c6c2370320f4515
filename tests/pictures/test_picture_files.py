"""Pictures as people have them, alone and in sets."""

import copy
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile

import encoder
from encoder.limits import LOCAL, PUBLIC
from tests.pictures.oracle import CAT, COFFEE, PROMPTS, SHAPES

SHAPES_ZIP = encoder.data.SAMPLES / "shapes.zip"
UPRIGHT = Image.open(CAT).convert("RGB")
GREY = UPRIGHT.convert("L")


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # "turn me a quarter clockwise"
    UPRIGHT.rotate(90, expand=True).save(path, exif=exif, quality=95)


def half_clear(mode):
    """Black under what is clear, as drawing programs leave it, and the picture that people see."""
    seen, alpha = np.array(GREY if mode == "LA" else UPRIGHT), np.full(UPRIGHT.size[::-1], 255, np.uint8)
    stored = seen.copy()
    stored[:, :200], alpha[:, :200], seen[:, :200] = 0, 0, 255
    return Image.fromarray(np.dstack([stored, alpha])).save, Image.fromarray(seen)


# By file name: how it is saved, what people see in it, and by how many levels of 255 a lossy form may differ.
FORMS = {
    "turned.JPG": (turned, UPRIGHT, 2),
    "clear.png": (*half_clear("RGBA"), 0),
    "clear-grey.png": (*half_clear("LA"), 0),
    "grey.png": (GREY.save, GREY, 0),
    "palette.gif": (UPRIGHT.quantize().save, UPRIGHT.quantize(), 0),
    "sixteen.png": (Image.fromarray(np.array(GREY).astype(np.uint16) * 257).save, GREY, 0),
    "sixteen.tif": (Image.fromarray(np.array(GREY).astype(np.uint16) * 257).save, GREY, 0),
    "print.jpg": (lambda path: UPRIGHT.convert("CMYK").save(path, quality=95), UPRIGHT, 2),
    "web.webp": (lambda path: UPRIGHT.save(path, lossless=True), UPRIGHT, 0),
    "猫 misnamed.jpg": (lambda path: UPRIGHT.save(path, "PNG"), UPRIGHT, 0),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_is_read_as_the_picture_that_people_see(tiny_picture_model, tmp_path, name):
    both = tiny_picture_model()
    save, seen, within = FORMS[name]
    save(tmp_path / name)
    (expected,) = both.processor(seen.convert("RGB"), do_rescale=False, do_normalize=False)["pixel_values"]
    for given in (tmp_path / name, str(tmp_path / name), Image.open(tmp_path / name)):
        pixels = both.ours.run(given).picture.pixels.permute(2, 0, 1)
        assert (pixels.int() - torch.tensor(expected).int()).abs().max() <= within


def test_a_file_that_is_saved_again_is_read_again(tiny_picture_model, tmp_path):
    model, path = tiny_picture_model().ours, tmp_path / "one.png"
    for colour in ((255, 0, 0), (0, 0, 255)):
        Image.new("RGB", (40, 40), colour).save(path)
        assert model.run(path).picture.pixels[0, 0].tolist() == list(colour)


def test_a_damaged_file_is_named(tiny_picture_model, tmp_path):
    contents = {
        "cut.jpg": CAT.read_bytes()[:9_000],
        "empty.png": b"",
        "page.jpg": b"<html>",
        "program.jpg": b"%!PS-Adobe-3.0",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(encoder.InputError, match=f"{name}.* is damaged"):
            tiny_picture_model().ours.run(tmp_path / name)


def test_fifty_megapixels_run_in_public_and_more_than_the_limit_are_not_decoded(
    tiny_picture_model, tmp_path, monkeypatch
):
    model = encoder.load(tiny_picture_model().folder, "cpu", limits=PUBLIC)
    Image.new("L", (8160, 6144), 200).save(tmp_path / "phone.jpg")
    assert model.run(tmp_path / "phone.jpg").picture.pixels.unique().tolist() == [200]
    Image.new("1", (9000, 8000)).save(tmp_path / "huge.png")
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("It was decoded"))
    with pytest.raises(encoder.InputError, match=r"huge\.png.*65 megapixels"):
        model.run(tmp_path / "huge.png")
    small = encoder.load(tiny_picture_model().folder, "cpu", limits=replace(LOCAL, archive_bytes=10_000))
    with pytest.raises(encoder.InputError, match="once unpacked"):
        small.evaluate(SHAPES_ZIP)


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(SHAPES_ZIP, tmp_path / "shapes")
    return tmp_path / "shapes"


@pytest.mark.parametrize("kind", ["vit", "siglip", "clip"])
def test_a_folder_and_its_zip_are_scored_as_transformers_scores_them(tiny_picture_model, folder, kind):
    both = tiny_picture_model(kind)
    files = sorted(folder.glob("*/*.png"))
    pixels = torch.cat([both.pixels(Image.open(file).convert("RGB")) for file in files])
    prompts = [f"a {name}" for name in SHAPES]
    answers = both.logits(pixels, prompts).argmax(1).tolist()
    # As a Mac zips a folder: inside its own name, and with files of its own.
    (folder / ".DS_Store").write_text("x")
    (folder / "notes.txt").write_text("x")
    with zipfile.ZipFile(shutil.make_archive(folder, "zip", folder.parent, "shapes"), "a") as archive:
        archive.writestr("__MACOSX/shapes/circle/._0.png", "x")
    names = prompts if both.ours.takes_prompts else SHAPES
    ways = ["a {}", prompts, dict(zip(SHAPES, prompts, strict=True))] if both.ours.takes_prompts else [None] * 3
    for data, given in zip((folder, str(folder.with_suffix(".zip")), SHAPES_ZIP), ways, strict=True):
        result = both.ours.evaluate(data, **({"prompts": given} if given else {}))
        cases = sorted(result.cases, key=lambda case: case.row)
        assert [case.predicted for case in cases] == [names[at] for at in answers]
        assert [case.label for case in cases] == [names[SHAPES.index(file.parent.name)] for file in files]


def test_a_set_that_is_not_one_level_of_classes_is_refused(tiny_picture_model, folder):
    model = tiny_picture_model().ours
    for split in ("train", "test"):
        shutil.copytree(folder, folder.parent / "splits" / split)
    with pytest.raises(encoder.InputError, match="give one split"):
        model.evaluate(folder.parent / "splits")
    with pytest.raises(encoder.InputError, match="no set of pictures"):
        model.evaluate(encoder.data.SAMPLES / "reviews.tsv")
    with pytest.raises(encoder.InputError, match="no classes to score"):
        tiny_picture_model("dinov2").ours.evaluate(SHAPES_ZIP)
    with pytest.raises(encoder.InputError, match="circle"):
        tiny_picture_model("clip").ours.evaluate(SHAPES_ZIP, prompts=PROMPTS)


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_a_zips_names_are_read_in_their_encoding_or_it_is_asked_for(tiny_picture_model, tmp_path, encoding):
    """Neither Windows nor a Mac marks its names as UTF-8, which `zipfile` would do."""
    names = {"帽子/1.jpg": "A", "连衣裙/2.jpg": "B"}
    with zipfile.ZipFile(path := tmp_path / "mine.zip", "w") as archive:
        for (name, letter), file in zip(names.items(), (CAT, COFFEE), strict=True):
            archive.write(file, letter * len(name.encode(encoding)))
    for name, letter in names.items():
        path.write_bytes(path.read_bytes().replace(letter.encode() * len(name.encode(encoding)), name.encode(encoding)))
    model = tiny_picture_model("clip").ours
    if encoding == "gbk":
        with pytest.raises(encoder.InputError, match="not utf-8; name their encoding"):
            model.evaluate(path)
    hat, dress = model.evaluate(path, encoding=encoding, prompts="{}").cases
    assert (hat.label, dress.label) == ("帽子", "连衣裙") and model.run(dress.text).picture == model.run(COFFEE).picture


def test_a_folder_may_be_named_by_one_of_its_classs_synonyms(tiny_picture_model, folder):
    both = tiny_picture_model()
    listed = copy.deepcopy(both.theirs)
    listed.config.id2label = dict(enumerate(["disc, circle", "pentagon", "square, box", "box, wedge"]))
    model = encoder.load(listed, "cpu", processor=both.processor)
    result = model.evaluate(folder, labels={"triangle": "wedge"})
    assert result.accuracy == both.ours.evaluate(folder).accuracy
    with pytest.raises(encoder.InputError, match="box"):  # two classes have it
        model.evaluate(folder, labels={"triangle": "box"})
