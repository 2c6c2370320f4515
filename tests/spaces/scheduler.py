"""A stand-in for ZeroGPU's scheduler: the four calls that the `spaces` package makes of it."""

import base64
import json
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import psutil

DAILY_SECONDS = 120
MARGIN = 1.5  # a call is admitted if this many times its declared duration is left


def token_of(visitor):
    """Shaped like the JWT that Hugging Face's proxy adds."""
    return f"header.{base64.urlsafe_b64encode(json.dumps({'user': visitor}).encode()).decode()}.signature"


@dataclass
class Call:
    token: str | None
    seconds: int
    outcome: str = "refused"  # or "admitted", and then "done" or "failed"


class Scheduler(HTTPServer):
    """It charges the whole declared duration, which is the most that a call can cost."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.left = defaultdict(lambda: DAILY_SECONDS)
        self.calls = []
        self.has_started = False
        self.has_gpu = True
        self.worker = None  # the Space's fork that holds the GPU

    def end_worker(self):
        """As when the GPU goes to another Space. The next call needs a new fork."""
        if self.worker:
            with suppress(psutil.NoSuchProcess):
                self.worker.kill()
        self.worker = None

    def answer(self, path, query):
        match path:
            case "/startup-report":
                self.has_started = True
            case "/schedule":
                return self.schedule(Call(query.get("token"), int(query["durationSeconds"])))
            case "/allow":
                self.worker = psutil.Process(int(query["pid"]))
            case "/release":
                self.calls[int(query["allowToken"])].outcome = "failed" if query["fail"] == "true" else "done"
        return 200, {}

    def schedule(self, call):
        self.calls.append(call)
        if not self.has_gpu:
            return 503, {}
        if call.seconds * MARGIN > self.left[call.token]:
            return 429, {"left": self.left[call.token], "wait": 3600}
        self.left[call.token] -= call.seconds
        call.outcome = "admitted"
        gpu = {"nvidiaIndex": 0, "nvidiaUUID": "0", "allowToken": str(len(self.calls) - 1)}
        return 200, gpu | {"idle": self.worker is not None}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        address = urlsplit(self.path)
        status, content = self.server.answer(address.path, dict(parse_qsl(address.query)))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@contextmanager
def scheduling():
    with Scheduler() as scheduler:
        threading.Thread(target=scheduler.serve_forever, daemon=True).start()
        yield scheduler
        scheduler.shutdown()
