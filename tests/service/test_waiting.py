"""A visitor who waits is never taken for gone, and no file is read on a thread that every visitor needs."""

import asyncio
import json
import multiprocessing
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from PIL import Image

import encoder
from encoder import data
from encoder.inputs import picture_files
from encoder.limits import MB, PUBLIC
from encoder.progress import Progress
from encoder.service import jobs, uploads
from encoder.service.host import Host
from encoder.service.jobs import Job
from encoder.service.worker import Worker
from encoder.studies.evaluate import shading
from encoder.ui import page
from encoder.ui.web import downloads
from encoder.ui.web.exchange import Exchange
from tests.live import ROOT
from tests.pages import Visitor, walk
from tests.pictures.oracle import CAT
from tests.service.test_expiry import until


@pytest.fixture
def host(tiny_picture_model, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    return Host([str(tiny_picture_model().folder)], public=True, device="cpu")


@pytest.fixture
def decoded(monkeypatch):
    """Each picture's size as it is decoded, and the thread that does it."""
    seen = []
    as_seen = picture_files.as_seen

    def noting(image, *more):
        seen.append((image.size, threading.current_thread().name))
        return as_seen(image, *more)

    monkeypatch.setattr(picture_files, "as_seen", noting)
    return seen


def test_a_job_goes_on_while_its_visitors_request_is_open_and_stops_once_they_have_gone(host, monkeypatch):
    clock = SimpleNamespace(now=time.monotonic(), monotonic=lambda: clock.now)
    monkeypatch.setattr(jobs, "time", clock)
    job = Job("patient", "train", None)

    def endless():
        while True:
            time.sleep(0.001)
            yield Progress(job.progress.done + 1 if job.progress else 0, 10**9, None)

    def goes_on():
        before = job.progress.done
        until(lambda: job.progress.done > before + 2 or not job.active)
        return job.active

    def slow_answer(_):
        clock.now += 2 * PUBLIC.visitor_seconds
        return goes_on()

    async def body():
        return json.dumps({"visitor": "patient"})

    async def nobody(_):
        return None

    host.jobs.start(job, endless())
    until(lambda: job.progress)
    request = SimpleNamespace(body=body, headers={}, app=SimpleNamespace(get_current_user=nobody))
    with ThreadPoolExecutor(1) as pool:  # after a browser's test, Playwright's loop is running on this thread
        assert pool.submit(asyncio.run, Exchange(host).respond(request, slow_answer)).result() is True
    clock.now += PUBLIC.visitor_seconds - 1  # from the reply, and not from the request
    assert goes_on()
    clock.now += 2
    assert not goes_on() and job.status == "stopped"


def test_an_uploaded_picture_is_decoded_once_however_many_requests_name_it(host, decoded, tmp_path):
    Image.new("RGB", (77, 55), "red").save(tmp_path / "mine.jpg")
    path = uploads.keep("mine.jpg", (tmp_path / "mine.jpg").read_bytes(), PUBLIC)
    visitor = Visitor(host).send({"do": "upload", "kind": "picture", "value": str(path)})
    for layer in (0, 1, 2):
        visitor.set(view__layer=layer)
    assert [size for size, _ in decoded].count((77, 55)) == 1


def test_a_preview_and_a_page_of_thumbnails_are_read_on_neither_shared_thread(host, decoded, monkeypatch):
    readers = []
    preview = data.preview_pictures

    def noting(*arguments):
        readers.append(threading.current_thread())
        return preview(*arguments)

    monkeypatch.setattr(data, "preview_pictures", noting)
    path = uploads.keep("set.zip", (data.SAMPLES / "shapes.zip").read_bytes(), PUBLIC)
    visitor = Visitor(host, view__tab="corpus")
    decoded.clear()
    visitor.send({"do": "upload", "kind": "corpus", "value": str(path)}).click("evaluate-job").wait()
    assert sum(node["tag"] == "img" for node in walk(visitor.find("cases"))) == 10
    assert set(readers) == {threading.current_thread()}
    assert len(decoded) == 40 + 10 and "encoder-drawing" not in {thread for _, thread in decoded}


def test_a_reports_errors_are_shaded_a_pass_at_a_time_while_the_drawing_thread_is_free(host, monkeypatch):
    visitor = Visitor(host, view__tab="corpus", corpus_file="sample:shapes.zip").click("evaluate-job").wait()
    relevance, call, events = shading.token_relevance, host.compute_thread.call, []

    def one_gradient(*arguments):
        events.append(host.drawing.call(lambda: "g"))  # which would hang if that thread waited for the shading
        return relevance(*arguments)

    monkeypatch.setattr(shading, "token_relevance", one_gradient)
    monkeypatch.setattr(encoder.Plan, "batch_size", lambda *_: 1)
    monkeypatch.setattr(host.compute_thread, "call", lambda *given, **more: events.append("|") or call(*given, **more))
    screen = page.ready_screen(host, visitor.message())
    report = host.drawing.call(lambda: downloads.make(screen, "results")).decode()
    assert report.count('<img alt="" src="data:') == 20
    assert events.count("g") == 10 and "gg" not in "".join(events)


def test_a_worker_serves_others_during_an_errand_and_does_each_errand_once():
    worker, done = Worker("shared"), []

    def errand(name):
        done.append(name)
        return worker.call(lambda: name.upper(), visitor="another")

    assert worker.call(lambda: [worker.elsewhere(name, lambda name=name: errand(name)) for name in "aba"]) == [*"ABA"]
    assert done == ["a", "b"]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="ZeroGPU forks, on Linux")
def test_a_fork_decodes_a_picture_though_another_thread_was_decoding_one():
    child = multiprocessing.get_context("fork").Process(target=data.thumbnail, args=(CAT, PUBLIC), daemon=True)
    picture_files._thumbnail.cache_clear()
    with picture_files.DECODING:
        child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_the_manuals_nginx_recipe_lets_the_largest_upload_through():
    (megabytes,) = re.findall(r"client_max_body_size (\d+)m;", (ROOT / "docs/guides/hosting.md").read_text("utf-8"))
    assert PUBLIC.upload_bytes + MB <= int(megabytes) * 2**20 < 1.2 * PUBLIC.upload_bytes
