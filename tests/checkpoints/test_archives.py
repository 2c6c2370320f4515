"""A small archive cannot take much memory."""

import gc
import io
import json
import tracemalloc
import weakref
import zipfile
from dataclasses import replace

import pytest

import encoder
from encoder.limits import MB, PUBLIC
from encoder.service.host import Host
from tests.archives import lying_archive, zipped


@pytest.fixture(scope="module")
def saved():
    config = encoder.Config(layers=1, heads=1, d_model=4, d_ff=4)
    encoder.build(config, device="cpu").save(file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def peak_while_refused(action, words):
    tracemalloc.start()
    try:
        with pytest.raises(encoder.InputError, match=words):
            action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("method", "words"),
    [(zipfile.ZIP_BZIP2, "Deflate"), (zipfile.ZIP_LZMA, "Deflate"), (zipfile.ZIP_DEFLATED, "not a whole saved model")],
)
def test_an_entry_that_lies_about_its_size_is_refused_without_being_unpacked(method, words, tmp_path):
    content = lying_archive(20 * MB, method)
    assert peak_while_refused(lambda: encoder.load(io.BytesIO(content), "cpu"), words) < MB
    (tmp_path / "m.zip").write_bytes(content)
    assert peak_while_refused(lambda: encoder.check_save(tmp_path / "m.zip", "model"), "other than a saved") < MB


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json"])
def test_json_far_larger_than_ours_is_not_parsed(saved, name):
    archive = zipped(saved | {name: saved[name] + b" " * 5 * MB})
    assert peak_while_refused(lambda: encoder.load(archive, "cpu"), name) < MB


DOUBLING = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}


@pytest.mark.parametrize(
    "change",
    [
        {"normalizer": {"type": "Sequence", "normalizers": [DOUBLING] * 3}},
        {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [BYTES] * 3}},
        {"decoder": DOUBLING},
    ],
)
def test_a_tokenizer_with_steps_that_can_multiply_a_text_is_refused(saved, change):
    tokenizer = json.dumps(json.loads(saved["tokenizer.json"]) | change)
    with pytest.raises(encoder.InputError, match=r"tokenizer\.json"):
        encoder.load(zipped(saved | {"tokenizer.json": tokenizer}), "cpu")


def test_an_uploads_tokenizer_counts_towards_the_bound_on_visitors_models(saved, tmp_path):
    tokenizer = json.loads(saved["tokenizer.json"])
    tokenizer["model"]["vocab"] |= {f"word{id_}": id_ for id_ in range(10_000, 50_000)}  # some 10 MB in memory
    (tmp_path / "m.zip").write_bytes(zipped(saved | {"tokenizer.json": json.dumps(tokenizer)}).getvalue())
    host = Host(["tutorial"], device="cpu", limits=replace(PUBLIC, result_cache_bytes=20 * MB))
    for visitor in ("first", "second"):
        host.open_upload(visitor, "mine", tmp_path / "m.zip")
    assert (host.opened("first"), host.opened("second")) == ([], ["mine"])


def test_the_parts_of_a_deep_and_narrow_encoder_count_towards_its_size():
    gc.collect()
    tracemalloc.start()
    try:
        model = encoder.build(encoder.Config(layers=24, heads=1, d_model=2, d_ff=2), device="cpu")
        with_model = tracemalloc.get_traced_memory()[0]
        counted = model.nbytes
        del model
        gc.collect()
        assert MB / 2 < with_model - tracemalloc.get_traced_memory()[0] < counted
    finally:
        tracemalloc.stop()


def test_a_saved_folder_that_an_ordinary_archiver_has_zipped_opens(saved):
    archive = zipped({f"mine/{name}": content for name, content in saved.items()})
    assert encoder.load(archive, "cpu").run("a cat").tokens == ["[CLS]", "a", "cat", "[SEP]"]


def test_saved_models_share_a_tokenizer_only_if_it_is_the_same_and_do_not_keep_it_alive(saved):
    def tokenizer_with(new_piece):
        content = json.loads(saved["tokenizer.json"])
        vocabulary = content["model"]["vocab"]
        vocabulary[new_piece] = vocabulary.pop("~")
        archive = zipped(saved | {"tokenizer.json": json.dumps(content).encode()})
        return encoder.load(io.BytesIO(archive.getvalue()), "cpu").plan("a").checkpoint.tokenizer

    first, same, other = map(tokenizer_with, ["zzzy", "zzzy", "zzzx"])
    assert first is same
    assert (first.backend.token_to_id("zzzx"), other.backend.token_to_id("zzzy")) == (None, None)
    alive = weakref.ref(first)
    del first, same
    gc.collect()
    assert alive() is None
