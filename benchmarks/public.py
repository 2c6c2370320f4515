"""The memory of a public server over 2,000 mixed calls, some of them abandoned.

    python -m benchmarks.public [--model ID] [--visitors 30] [--cache-mb 20]

No text comes twice, so the caches of traces and results grow until they are full. That is not a leak, but it is memory,
and nothing here subtracts it. With a smaller model, or more visitors, they go on filling long after 200 calls.
`--cache-mb` makes both caches that small, so that what still grows is a leak.
"""

import argparse
import io
import json
import random
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle

import httpx
import psutil
from gradio_client import Client

import encoder
from benchmarks.common import BERT, WORDS, describe_machine, verdict
from encoder.limits import MB, PUBLIC
from encoder.service.host import Host
from encoder.service.memory import RETURN_EVERY_SECONDS, bound_process_memory
from encoder.ui.web import server
from tests.archives import lying_archive
from tests.live import ROOT, serving

MARKS = (200, 500, 1_000, 1_500, 2_000)
AT_ONCE = 4
CALL = "gradio_api/call/v2/explore"
# How many of each in a hundred calls.
MIX = {
    "page": 32,
    "curl": 14,
    "client": 8,
    "download": 8,
    "corpus_upload": 4,
    "model_upload": 2,
    "bad_input": 9,
    "lying_archive": 1,
    "unread_call": 10,
    "half_read_reply": 6,
    "half_sent_request": 6,
}


def saved_model():
    encoder.build(encoder.Config(layers=1, heads=2, d_model=16, d_ff=16), device="cpu").save(file := io.BytesIO())
    return file.getvalue()


class Visitors:
    """Each method is one kind of call, by the next visitor with a new text, and checks its answer."""

    def __init__(self, url, count):
        self.url = url
        self.names = cycle([f"visitor-{number}" for number in range(count)])
        # By default the client and the server both give an idle connection 5 seconds, and a call could meet the close.
        limits = httpx.Limits(keepalive_expiry=1)
        self.http = httpx.Client(base_url=url, timeout=120, headers={"Content-Type": "application/json"}, limits=limits)
        self.saved_model = saved_model()
        self.archive = lying_archive(200 * MB)

    def message(self, text, *events):
        typing = {"do": "bind", "field": "request.text", "value": text}
        return {"visitor": next(self.names), "events": [typing, *events]}

    def update(self, text, *events):
        return self.http.post("explorer/update", json=self.message(text, *events)).json()["state"]

    def post(self, text):
        return self.http.post(CALL, json={"text": text}).json()["event_id"]

    def upload(self, text, kind, name, content, *then):
        path = self.http.post("explorer/upload", params={"name": name}, content=content).json()["path"]
        return self.update(text, {"do": "upload", "kind": kind, "value": path}, *then)

    def connect(self, request):
        connection = socket.create_connection(("127.0.0.1", httpx.URL(self.url).port))
        connection.sendall(request.encode())
        return connection

    def page(self, text):
        tab = ("attention", "attention", "inside", "activations")[len(text) % 4]
        state = self.update(text, {"do": "bind", "field": "view.tab", "value": tab})
        assert (state["request"]["text"], state["error"]) == (text, "")

    def curl(self, text):
        assert "event: complete" in self.http.get(f"gradio_api/call/explore/{self.post(text)}").text

    def client(self, text):
        client = Client(self.url, verbose=False, analytics_enabled=False)  # a new session each time
        assert client.predict(text, api_name="/explore")["tokens"][1:-1] == text.split()
        client.close()

    def download(self, text):
        kind = ("trace", "head", "overview", "report")[len(text) % 4]
        assert "X-File-Name" in self.http.post(f"explorer/download/{kind}", json=self.message(text)).headers

    def corpus_upload(self, text):
        """Its job is left to run, and nobody comes back for the result."""
        assert (
            self.upload(text, "corpus", "mine.txt", f"{text}\n" * 10, {"do": "start", "job": "corpus"})["error"] == ""
        )

    def model_upload(self, text):
        assert self.upload(text, "model", "model.zip", self.saved_model)["request"]["model"].startswith("trained")

    def lying_archive(self, text):
        assert "Deflate" in self.upload(text, "model", "model.zip", self.archive)["error"]

    def bad_input(self, text):
        match len(text) % 4:
            case 0:
                assert self.http.post(CALL, json={"text": text, "layer": 1}).status_code == 422
            case 1:
                assert "event: error" in self.http.get(f"gradio_api/call/explore/{self.post(text * 50)}").text
            case 2:
                assert "refused" in self.http.post("explorer/update", content=json.dumps([text])[:-1]).json()
            case 3:
                assert self.http.post("gradio_api/upload", json=text).status_code == 404

    def unread_call(self, text):
        self.post(text)

    def half_read_reply(self, text):
        with self.connect(f"GET /gradio_api/call/explore/{self.post(text)} HTTP/1.1\r\nHost: x\r\n\r\n") as connection:
            assert connection.recv(1_000)

    def half_sent_request(self, text):
        path = ("explorer/download/trace", "explorer/upload", "explorer/update", CALL)[len(text) % 4]
        self.connect(f"POST /{path} HTTP/1.1\r\nHost: x\r\nContent-Length: {MB}\r\n\r\n{text * 500}").close()


def calls():
    """Every hundred has the same mix, in another order, with texts of 8 to 64 tokens."""
    chance = random.Random(0)
    for _ in range(MARKS[-1] // 100):
        for kind in chance.sample(list(Counter(MIX).elements()), 100):
            yield kind, " ".join(chance.choices(WORDS, k=chance.randint(6, 62)))


def measure(arguments):
    describe_machine()
    caches = f"{arguments.cache_mb} MB" if arguments.cache_mb else "a public server"
    print(f"{arguments.model}, {arguments.visitors} visitors, caches of {caches}")
    command = [sys.executable, "-m", "benchmarks.public", "--serve", *sys.argv[1:]]
    with serving(command=command, cwd=ROOT) as served, ThreadPoolExecutor(AT_ONCE) as threads:
        visitors = Visitors(served.url, arguments.visitors)
        process, everything = psutil.Process(served.pid), list(calls())
        held = []
        for start, end in zip((0, *MARKS), MARKS, strict=False):
            list(threads.map(lambda call: getattr(visitors, call[0])(call[1]), everything[start:end]))
            busy = process.memory_info().rss / MB
            time.sleep(RETURN_EVERY_SECONDS + 2)  # the jobs that were left running end, and free memory goes back
            held.append(process.memory_info().rss / MB)
            print(f"after {end:5,} calls: {held[-1]:4.0f} MB resident at rest,", end=" ")
            print(f"{busy:4.0f} at the last call, {process.num_fds()} open files", flush=True)
        assert "Traceback" not in served.log.read_text(), served.log.read_text()
    print(f"at the end, against the first {MARKS[0]}: {verdict(held[-1] / held[0], most=1.1)}")


def serve(arguments):
    size = arguments.cache_mb * MB
    limits = replace(PUBLIC, trace_cache_bytes=size, result_cache_bytes=size) if size else PUBLIC
    bound_process_memory()
    host = Host([arguments.model], public=True, device="cpu", limits=limits)
    server.serve(server.Demo(host, server_name=arguments.host, server_port=arguments.port))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default=BERT)
    parser.add_argument("--visitors", type=int, default=30)
    parser.add_argument("--cache-mb", type=int, default=0)
    parser.add_argument("--serve", action="store_true", help="be the server, which the benchmark starts by itself")
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    arguments = parser.parse_args()
    serve(arguments) if arguments.serve else measure(arguments)
