"""One function opens every zip, and judges it before anything is unpacked."""

import ast
import io
import struct
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest

import encoder
from encoder.archives import open_zip
from encoder.data.collections import Reading, read_collection
from encoder.inputs.picture_files import read_picture
from encoder.limits import MB, PUBLIC
from tests.archives import zipped

PACKAGE = Path(encoder.__file__).parent
HIDDEN = 20 * MB


def workbook_parts():
    openpyxl.Workbook().save(file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def first_picture(path):
    return read_picture(encoder.data.read_pictures(path, PUBLIC).examples[0].text, PUBLIC)


# For each kind of zip: its name, the member that is read first, the other members, and its reader.
KINDS = {
    "pictures": ("a.zip", "cat/1.webp", {}, first_picture),
    "collection": (
        "a.zip",
        "queries.jsonl",
        {"corpus.jsonl": b"", "qrels/test.tsv": b""},
        lambda path: read_collection(path, None, None, None, Reading(PUBLIC)),
    ),
    "workbook": ("a.xlsx", "[Content_Types].xml", workbook_parts(), lambda path: encoder.data.sheets(path, PUBLIC)),
    "model": ("a.zip", "config.json", {}, lambda path: encoder.load(path, "cpu", limits=PUBLIC)),
}


def test_no_other_source_file_opens_a_zip_for_reading():
    openers = {"ZipFile", "PyZipFile", "load_workbook", "ExcelReader", "unpack_archive"}
    found = {
        (path.name, ast.unparse(node.func))
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).rpartition(".")[2] in openers
        and "'w'" not in map(ast.unparse, node.args)
    }
    # openpyxl's reader is handed the archive that `open_zip` gives, as the next test shows.
    assert found == {("archives.py", "zipfile.ZipFile"), ("packed.py", "ExcelReader")}


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("kind", KINDS)
def test_a_member_that_holds_more_than_it_declares_is_never_unpacked(kind, method, tmp_path):
    name, member, others, read = KINDS[kind]
    content = zipped(others | {member: bytes(HIDDEN)}, method).getvalue()
    (tmp_path / name).write_bytes(content.replace(struct.pack("<I", HIDDEN), struct.pack("<I", 5_000)))
    words = "damaged|not a whole" if method == zipfile.ZIP_DEFLATED else "Deflate"
    tracemalloc.start()
    try:
        with pytest.raises(encoder.InputError, match=words):
            read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < HIDDEN / 10
    finally:
        tracemalloc.stop()


def test_too_many_entries_are_refused_before_any_is_parsed_whatever_count_the_zip_declares(monkeypatch):
    content = zipped({str(number): b"" for number in range(10_001)}, zipfile.ZIP_STORED).getvalue()
    understated = content[:-14] + struct.pack("<HH", 1, 1) + content[-10:]
    assert len(zipfile.ZipFile(io.BytesIO(understated)).infolist()) == 10_001
    monkeypatch.setattr(zipfile, "ZipInfo", None)
    with pytest.raises(encoder.InputError, match="more than 10,000 files"):
        open_zip(io.BytesIO(understated), PUBLIC)


def test_a_list_that_is_long_for_its_names_is_refused():
    with pytest.raises(encoder.InputError, match="names are too long"):
        open_zip(zipped({f"{number:060000}": b"" for number in range(50)}), PUBLIC)


def test_the_declared_sizes_count_together():
    file = zipped({"a": bytes(MB), "b": bytes(MB)})
    assert open_zip(file, PUBLIC, 2 * MB).read("b") == bytes(MB)
    with pytest.raises(encoder.InputError, match="more than 1 MB once unpacked"):
        open_zip(file, PUBLIC, 2 * MB - 1)


def test_a_password_is_named():
    content = bytearray(zipped({"a": b"a"}).getvalue())
    content[content.index(b"PK\x01\x02") + 8] |= 1
    with pytest.raises(encoder.InputError, match="password"):
        open_zip(io.BytesIO(content), PUBLIC)
