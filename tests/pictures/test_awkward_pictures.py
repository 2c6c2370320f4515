"""No file of a set is passed over in silence, and no picture of more than eight bits is seen as black."""

import io
import json
import shutil
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

import encoder
from encoder.cli import main
from encoder.limits import PUBLIC
from encoder.service import uploads
from encoder.service.host import Host
from tests.pages import Visitor, text_of
from tests.pictures.oracle import CAT
from tests.pictures.test_picture_files import SHAPES_ZIP

GREY = np.array(Image.open(CAT).convert("L").resize((32, 32)), np.float64)
GREY[0, :2] = 0, 255
# By name: the values that stand for the same grey picture, and the range that the basis then names.
DEEP = {
    "float.tif": ((GREY / 255).astype(np.float32), "0 … 1"),
    "float-bytes.tif": (GREY.astype(np.float32), "0 … 255"),
    "overshoot.tif": ((GREY / 255 * 1.5).astype(np.float32), "0 … 1.5"),
    "signed.tif": ((GREY * 8 - 1024).astype(np.int32), "-1024 … 1016"),
    "bytes.tif": (GREY.astype(np.uint16), "0 … 255"),
    "bytes.png": (GREY.astype(np.uint16), "0 … 255"),
    "twelve.tif": ((GREY / 255 * 4095).round().astype(np.uint16), "0 … 4095"),
    "sixteen.pgm": ((GREY * 257).astype(np.uint16), "0 … 65535"),
}
BAD = {"circle/cut.jpg": "damaged", "square/thin.png": "narrow", "square/phone.HEIC": "HEIC"}


@pytest.fixture
def model(tiny_picture_model):
    return tiny_picture_model().ours


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(SHAPES_ZIP, tmp_path / "shapes")
    return tmp_path / "shapes"


@pytest.fixture
def with_bad(folder):
    (folder / "circle/cut.jpg").write_bytes(CAT.read_bytes()[:9_000])
    Image.new("L", (1, 50_000)).save(folder / "square/thin.png")
    (folder / "square/phone.HEIC").write_bytes(b"ftypheic")
    return folder


def caveat_on(result, name):
    (caveat,) = [each for each in result.caveats() if name in each]
    return caveat


@pytest.mark.parametrize("name", DEEP)
def test_a_deep_picture_is_scaled_by_its_range_and_the_basis_says_so(model, tmp_path, name):
    values, spelt = DEEP[name]
    Image.fromarray(values).save(tmp_path / name)
    trace = model.run(tmp_path / name)
    assert np.array_equal(trace.picture.pixels[..., 0], GREY)
    encoder.save_trace(trace, tmp_path / "trace.safetensors")
    swept = next(model.sweep_steps(tmp_path / name)).result
    for each in (trace, encoder.load_trace(tmp_path / "trace.safetensors"), swept):
        assert f"values scaled from {spelt}" in each.basis.describe()
    assert "scaled" not in model.run(CAT).basis.describe()


def test_the_page_says_that_an_upload_was_scaled(tiny_picture_model, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    Image.fromarray(DEEP["twelve.tif"][0]).save(file := io.BytesIO(), "TIFF")
    upload = {"do": "upload", "kind": "picture", "value": str(uploads.keep("scan.tif", file.getvalue(), PUBLIC))}
    visitor = Visitor(Host([str(tiny_picture_model().folder)], device="cpu")).wait()
    assert "scaled" not in text_of(visitor.find("credit"))
    assert "values scaled from 0 … 4095" in text_of(visitor.send(upload).find("credit"))


def test_values_that_are_not_finite_are_black_and_leave_the_range_alone(model):
    values = (GREY / 255).astype(np.float32)
    values[5, :3] = np.nan, np.inf, -np.inf
    expected = GREY.copy()
    expected[5, :3] = 0
    assert np.array_equal(model.run(Image.fromarray(values)).picture.pixels[..., 0], expected)


def colour_png(values):
    """Pillow cannot write 16 bits in each colour."""

    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    rows = b"".join(b"\0" + row.repeat(3).astype(">u2").tobytes() for row in values)
    parts = b"IHDR" + struct.pack(">IIBBBBB", 32, 32, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def test_sixteen_bits_of_colour_are_read_if_they_are_filled_and_refused_if_they_would_look_black(model, tmp_path):
    for scale in (1, 16, 257):
        (tmp_path / f"{scale}.png").write_bytes(colour_png(GREY * scale))
    assert np.array_equal(model.run(tmp_path / "257.png").picture.pixels[..., 0], GREY)
    for scale in (1, 16):
        with pytest.raises(encoder.InputError, match="save it with 8 bits"):
            model.run(tmp_path / f"{scale}.png")


def test_a_form_that_is_decoded_in_python_has_a_lower_limit(tiny_picture_model, tmp_path):
    (tmp_path / "text.ppm").write_bytes(b"P3 2000 2000 255 0 0 0")
    with pytest.raises(encoder.InputError, match="more than 2 megapixels"):
        encoder.load(tiny_picture_model().folder, "cpu", limits=PUBLIC).run(tmp_path / "text.ppm")


def test_a_set_counts_its_scaled_pictures(model, folder):
    for name in ("float.tif", "twelve.tif"):
        Image.fromarray(DEEP[name][0]).save(folder / "circle" / name)
    result = model.evaluate(folder)
    assert caveat_on(result, "more than 8 bits").endswith(": 2.")
    assert "scaled from 0 … 1; 0 … 4095" in result.basis.describe()


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_every_file_of_a_zip_is_a_row_or_is_counted(model, tmp_path):
    names = ["circle/a.ppm", "circle/b.jpe", *3 * ["square/same.png"], "square/.hidden.png", "square/raw.dng", "README"]
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for shade, name in enumerate([*names, "__MACOSX/square/._same.png", "square/Thumbs.db", ".git/HEAD"]):
            kind = {"ppm": "PPM", "jpe": "JPEG"}.get(name[-3:], "PNG")
            Image.new("RGB", (32, 32), (20 * shade,) * 3).save(file := io.BytesIO(), kind)
            archive.writestr(name, file.getvalue())
    result = model.evaluate(tmp_path / "set.zip")
    assert [int(model.run(case.text).picture.pixels[0, 0, 0]) for case in result.cases] == [0, 20, 40, 60, 80]
    assert [case.text for case in result.cases][2:] == ["square/same.png", "square/same.png #2", "square/same.png #3"]
    assert caveat_on(result, "README").endswith("3 (README, square/.hidden.png, square/raw.dng).")


@pytest.mark.parametrize("kind", ["vit", "siglip"])
@pytest.mark.parametrize("study", [name for name, each in encoder.STUDIES.items() if each.reads_table])
def test_every_study_of_a_set_leaves_out_a_bad_picture_by_name(tiny_picture_model, with_bad, study, kind):
    model, declared = tiny_picture_model(kind).ours, encoder.STUDIES[study]
    if declared.needs_text:
        assert not declared.applies(model.readout)
        return
    (with_bad / "circle/link.png").symlink_to("nowhere")
    result = encoder.finish(getattr(model, declared.method)(with_bad, layers=1))
    for name, cause in (BAD | {"circle/link.png": "broken links"}).items():
        assert cause in caveat_on(result, name)
    assert result.basis.complete and len(result.caveats()) == len(result.caveats("zh"))
    assert result.basis.measured + (result.curve.count if study == "prune" else 0) == 40


def test_the_others_are_scored_as_if_the_bad_ones_were_not_there(model, with_bad):
    ours, clean = model.evaluate(with_bad, against=model), model.evaluate(SHAPES_ZIP)
    assert [(case.text, case.predicted) for case in ours.cases] == [(case.text, case.predicted) for case in clean.cases]
    assert ours.baseline.count == 40 and "40 of 43 rows" in ours.basis.describe()


def test_the_command_its_report_and_the_page_name_them(tiny_picture_model, with_bad, tmp_path, capsys, monkeypatch):
    source, report = str(tiny_picture_model().folder), tmp_path / "report.html"
    main(["evaluate", str(with_bad), "--model", source, "--device", "cpu", "--html", str(report)])
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    with open(shutil.make_archive(with_bad, "zip", with_bad), "rb") as file:
        upload = {"do": "upload", "kind": "corpus", "value": str(uploads.keep("set.zip", file.read(), PUBLIC))}
    visitor = Visitor(Host([source], public=True, device="cpu"), view__tab="corpus").send(upload)
    shown = text_of(visitor.click("evaluate-job").wait().find("evaluate-result"))
    exported = json.dumps(visitor.host.jobs.find(visitor.name, "evaluate").result.to_json())
    for words in (capsys.readouterr().out, report.read_text("utf-8"), shown, exported):
        assert all(name in words for name in BAD)


def test_a_set_of_which_nothing_can_be_read_is_refused(model, folder):
    for file in folder.glob("*/*"):
        file.write_bytes(b"no picture")
    for study in (model.evaluate, model.prune, model.probe):
        with pytest.raises(encoder.InputError, match="No picture in 'shapes' can be read"):
            study(folder)


@pytest.mark.parametrize("target", ["..", ".", "../..", "../square"])
def test_links_that_lead_back_are_refused(model, folder, target):
    for name in ("one", "two"):
        (folder / "circle" / name).symlink_to(target)
    with pytest.raises(encoder.InputError, match="remove that link"):
        model.evaluate(folder)


def test_a_class_folder_may_be_a_link_to_somewhere_else(model, folder, tmp_path):
    (folder / "circle").rename(tmp_path / "elsewhere")
    (folder / "circle").symlink_to(tmp_path / "elsewhere")
    assert model.evaluate(folder).count == 40
