"""A server that is left running in public: all that it keeps for a visitor has a bound and an expiry."""

import json
import logging
import os
import socket
import time
import tracemalloc
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from fastapi import FastAPI
from gradio import mount_gradio_app
from gradio_client import Client
from gradio_client.exceptions import AppError
from starlette.responses import Response
from starlette.routing import Route

from encoder import api
from encoder.limits import MB, PUBLIC
from encoder.service import uploads
from encoder.service.host import Host
from encoder.ui.web import api_calls, server, transfers
from tests.archives import lying_archive
from tests.live import running

LIMITS = replace(PUBLIC, upload_bytes=MB, uploads_kept_bytes=3 * MB, transfers_bytes=40 * MB, unread_calls_bytes=5 * MB)
CALL = "/gradio_api/call/v2/explore"
JSON = {"Content-Type": "application/json"}
LARGE_REPLY = bytes(30 * MB)  # more than the system's own buffers take


@pytest.fixture(scope="module")
def site(small, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(tmp_path_factory.mktemp("uploads")))
        patch.setattr(server, "TIDY_SECONDS", 0.05)
        host = Host(["tutorial"], public=True, device="cpu", limits=LIMITS)
        host.share_model(small)
        demo = server.Demo(host, [Route("/explorer/large", lambda _: Response(LARGE_REPLY))])
        app = mount_gradio_app(FastAPI(), demo, "/", **demo.gradio_options({}))
        with running(app) as url, httpx.Client(base_url=url, headers=JSON) as http:
            http.get("/config")  # the first request builds the layers
            layer = app.routes[-1].app.middleware_stack
            while not isinstance(layer, transfers.Transfers):
                layer = layer.app
            yield SimpleNamespace(url=url, http=http, demo=demo, host=host, transfers=layer)


@pytest.fixture(autouse=True)
def no_traceback_is_logged(caplog):
    yield
    records = [record for record in caplog.get_records("call") if record.levelno >= logging.WARNING]
    assert [record for record in records if record.exc_info or "\n" in record.getMessage()] == []


def eventually(holds):
    for _ in range(2_000):
        if holds():
            return True
        time.sleep(0.01)
    return False


def read(site, id_):
    lines = site.http.get(f"/gradio_api/call/explore/{id_}").text.splitlines()
    return lines[0].removeprefix("event: "), json.loads(lines[1].removeprefix("data: "))


def post(site, **fields):
    return site.http.post(CALL, json=fields).json()["event_id"]


def connect(site, request):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(site.url).port), timeout=20)
    connection.sendall(request)
    return connection


def half_a_request(site, path, size):
    return connect(
        site, f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {2 * size}\r\n\r\n".encode() + bytes(size)
    )


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        (CALL, "{}", "'text' is missing; the fields are text, model, pair, mask, layers"),
        (CALL, '{"text": "a", "layer": 1}', "no field 'layer'; the fields are text, model, pair, mask, layers"),
        (CALL, "[]", "must be a JSON object"),
        (CALL, '{"text": ', "must be a JSON object"),
        pytest.param(CALL, "[" * 50_000, "must be a JSON object", id="deep"),
        ("/gradio_api/call/explore", "{}", "'data' must be a list"),
        ("/gradio_api/call/explore", '{"data": []}', "'text' is missing"),
        ("/gradio_api/call/explore", json.dumps({"data": ["a"] * 30}), "in this order: text, model"),
        ("/gradio_api/queue/join", "{}", "'data' must be a list"),
    ],
)
def test_a_malformed_call_is_refused_at_once_and_again_to_whoever_reads_on(site, route, body, named):
    refused = site.http.post(route, content=body)
    assert refused.status_code == 422
    assert named in refused.json()["error"]
    event, data = read(site, refused.text.split('"')[3])  # as the manual's `cut` does
    assert (event, data["error"]) == ("error", refused.json()["error"])


@pytest.mark.parametrize("field", api.FIELDS)
def test_a_field_of_the_wrong_kind_is_refused_and_is_no_fault_of_ours(site, field):
    event, data = read(site, post(site, **{"text": "a", field: {"a": [1.5]}}))
    assert event == "error"
    assert "[1.5]" in data["error"]


def test_no_reply_is_kept_whether_it_was_read_or_not(site, small):
    text = "a cat " * 30
    expected = small.run(text).to_json()
    assert read(site, post(site, text=text)) == ("complete", [expected])
    tracemalloc.start()
    try:
        for _ in range(5):
            post(site, text=text)
            site.http.get(f"/gradio_api/call/explore/{post(site, text=text)}").close()
        kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, "*/httpx*")])
    finally:
        tracemalloc.stop()
    assert sum(trace.size for trace in kept.traces) < 2 * len(json.dumps(expected))  # of ten


def test_a_call_is_read_once_and_unread_calls_are_bounded_and_expire(site, monkeypatch):
    id_ = post(site, text="a")
    assert read(site, id_)[0] == "complete"
    assert "read already" in read(site, id_)[1]["error"]
    waiting = site.demo.calls.waiting
    for _ in range(8):
        post(site, text="a" * 900_000)
    assert 4 * MB < sum(len(call.arguments) for call in waiting.values()) <= LIMITS.unread_calls_bytes
    monkeypatch.setattr(site.host, "limits", replace(LIMITS, unread_calls=3))
    ids = [post(site, text="a") for _ in range(5)]
    assert list(waiting) == ids[2:]
    for call in waiting.values():
        call.posted -= LIMITS.unread_call_seconds
    assert eventually(lambda: not waiting)  # with no further request


def test_a_client_gets_each_of_many_replies_and_leaves_no_session(site, small, monkeypatch):
    monkeypatch.setattr(api_calls, "HEARTBEAT_SECONDS", 0.001)
    client = Client(site.url, verbose=False)
    texts = ["a cat " * count for count in range(1, 7)]
    jobs = [client.submit(text, api_name="/explore") for text in texts]
    assert [job.result(60)["ids"] for job in jobs] == [small.run(text).ids for text in texts]
    with pytest.raises(AppError, match="layers must be"):
        client.predict("a", layers=9, api_name="/explore")
    assert not [call for call in site.demo.calls.waiting.values() if call.session]
    assert not site.demo.state_holder.session_data


def test_a_cancelled_call_is_dropped(site):
    id_ = site.http.post("/gradio_api/queue/join", json={"data": ["a"], "session_hash": "s"}).json()["event_id"]
    assert id_ in site.demo.calls.waiting
    site.http.post("/gradio_api/cancel", json={"event_id": id_})
    assert "process_completed" not in site.http.get("/gradio_api/queue/data?session_hash=s").text


@pytest.mark.parametrize(
    "route",
    [
        *(f"POST {path}" for path in ("upload", "component_server", "process_recording", "run/explore", "call/other")),
        *(f"GET {path}" for path in ("file=x", "heartbeat/s", "deep_link?session_hash=s", "upload_progress")),
    ],
)
def test_gradios_routes_that_keep_or_fetch_things_are_closed(site, route):
    method, path = route.split()
    answer = site.http.request(method, f"/gradio_api/{path}")
    assert (answer.status_code, "no such route" in answer.json()["refused"]) == (404, True)


def test_the_icon_is_not_resized_on_request(site):
    assert "no such route" in site.http.get("/pwa_icon/64").json()["refused"]


@pytest.mark.parametrize("kind", [None, "text/plain", "application/x-www-form-urlencoded", "multipart/form-data; a=b"])
def test_no_route_takes_a_body_that_a_form_on_another_site_could_send(site, kind):
    paths = [route.path for route in site.demo.routes if "POST" in route.methods]
    assert {"/explorer/update", "/explorer/upload", "/explorer/download/{kind}", CALL} <= set(paths)
    with httpx.Client(base_url=site.url, headers={"Content-Type": kind} if kind else {}) as form:
        for path in paths:
            refused = form.post(path, content='{"visitor": "v", "text": "a"}')
            assert (refused.status_code, "application/json" in refused.json()["refused"]) == (415, True)
        assert form.post("/explorer/ahead/v").json() == 0  # which has no body


def test_a_visitor_cannot_name_what_another_gradio_app_has_stored(site):
    (theirs := uploads.folder().with_name("theirs.txt")).write_text("A private sentence.")
    event = {"do": "upload", "kind": "corpus", "value": str(theirs)}
    assert "expired" in site.http.post("/explorer/update", json={"visitor": "v", "events": [event]}).text


def test_no_file_outside_the_pages_own_is_served(site, tmp_path):
    (tmp_path / "private.js").write_text("private")
    assert site.http.get(f"/explorer/web/{tmp_path}/private.js").status_code == 404
    assert site.http.get("/explorer/web/styles/%2e%2e/page.js").status_code == 200
    assert site.http.get("/explorer/web/%2e%2e/tokenizer.json").status_code == 404


@pytest.mark.parametrize("path", ["/explorer/download/head", "/explorer/update", "/explorer/upload", CALL, "/login"])
def test_hanging_up_halfway_through_a_request_logs_nothing_and_leaves_nothing(site, path, caplog):
    files = set(uploads.folder().rglob("*"))
    with half_a_request(site, path, 100_000):
        assert eventually(lambda: site.transfers.requests)
    assert eventually(lambda: not site.transfers.requests)
    assert set(uploads.folder().rglob("*")) == files
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_unfinished_requests_are_bounded_together_and_typing_goes_on(site):
    with ExitStack() as connections:
        for _ in range(4):
            connections.enter_context(half_a_request(site, "/explorer/update", MB))
        assert eventually(lambda: sum(site.transfers.requests.values()) == LIMITS.transfers_bytes)
        refused = site.http.post("/explorer/update", content=bytes(100_000))
        assert (refused.status_code, refused.json()["again"]) == (503, True)
        assert "tree" in site.http.post("/explorer/update", json={"visitor": "v"}).json()
    assert eventually(lambda: not site.transfers.requests)


def test_a_request_that_is_too_large_or_never_ends_is_refused(site, monkeypatch):
    for path, size in [("/explorer/upload", MB + 1), ("/explorer/update", 2 * MB + 1)]:
        refused = site.http.post(path, content=iter([bytes(size)]))  # which declares no length
        assert (refused.status_code, "limit of 1 MB" in refused.json()["refused"]) == (413, True)
    monkeypatch.setattr(site.transfers, "limits", replace(LIMITS, upload_seconds=0.05))
    with half_a_request(site, "/explorer/update", 10) as connection:
        assert b" 408 " in connection.recv(100)


def test_replies_that_nobody_reads_are_bounded_together_and_expire(site, monkeypatch):
    assert site.http.get("/explorer/large").content == LARGE_REPLY
    request = b"GET /explorer/large HTTP/1.1\r\nHost: x\r\n\r\n"

    def received(connection):
        return sum(map(len, iter(lambda: connection.recv(MB), b"")))

    with connect(site, request) as first:
        assert eventually(lambda: site.transfers.replies)
        (oldest,) = site.transfers.replies
        with connect(site, request):
            assert eventually(oldest.cancelled)
            assert received(first) < len(LARGE_REPLY)
    assert eventually(lambda: not site.transfers.replies)
    monkeypatch.setattr(site.transfers, "limits", replace(LIMITS, visitor_seconds=0.2))
    with connect(site, request) as silent:
        silent.recv(1)
        assert eventually(lambda: site.transfers.replies)
        assert eventually(lambda: not site.transfers.replies)
        assert received(silent) < len(LARGE_REPLY)


def test_uploads_are_bounded_in_size_and_number_and_expire(site, monkeypatch):
    def upload(size, name="a.txt"):
        return Path(site.http.post("/explorer/upload", params={"name": name}, content=bytes(size)).json()["path"])

    for name in ("../../up.txt", "..", "", "a\0b", "猫" * 300 + ".csv"):
        assert upload(1, name).resolve().parents[1] == uploads.folder().resolve()
    large = [upload(MB) for _ in range(5)]
    assert [path.exists() for path in large] == [False, False, True, True, True]
    monkeypatch.setattr(site.host, "limits", replace(LIMITS, uploads_kept=2))
    newest = upload(1)
    assert set(uploads.folder().glob("*/*")) == {large[-1], newest}
    for path in (large[-1], newest):
        os.utime(path.parent, (time.time() - LIMITS.upload_seconds - 1,) * 2)
    assert eventually(lambda: not os.listdir(uploads.folder()))  # with no further request
    event = {"do": "upload", "kind": "corpus", "value": str(newest)}
    assert "expired" in site.http.post("/explorer/update", json={"visitor": "v", "events": [event]}).text


def test_a_fault_in_one_round_of_tidying_does_not_end_expiry(site, monkeypatch, caplog):
    rounds = []

    def tidy(limits):
        rounds.append(limits)
        if len(rounds) == 1:
            raise OSError

    monkeypatch.setattr(uploads, "tidy", tidy)
    assert eventually(lambda: len(rounds) > 1)
    assert "OSError" in caplog.text
    caplog.clear()


def test_the_archive_that_holds_more_than_it_says_is_refused_as_an_upload(site):
    path = site.http.post("/explorer/upload?name=model.zip", content=lying_archive(20 * MB)).json()["path"]
    message = {"visitor": "v", "events": [{"do": "upload", "kind": "model", "value": path}]}
    assert (
        "'model.zip' is compressed in a way"
        in site.http.post("/explorer/update", json=message).json()["state"]["error"]
    )


def test_the_pages_replies_are_compressed(site):
    reply = site.http.post("/explorer/update", json={"visitor": "v"})
    assert reply.headers["Content-Encoding"] == "gzip"
    assert reply.num_bytes_downloaded < len(reply.content) * 0.8
