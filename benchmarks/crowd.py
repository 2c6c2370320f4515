"""A hundred visitors and a greedy one on a public server with the default limits: `python -m benchmarks.crowd`.

Each of the hundred trains a model, uploads a table and finishes a job on it, and then types now and then. Meanwhile the
greedy one fills every cache, and then keeps every queue full while short jobs are timed. A miss gives exit status 1.
"""

import argparse
import io
import json
import random
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from statistics import median

import torch
from starlette.responses import JSONResponse
from starlette.routing import Route

import encoder
from benchmarks.classroom import Server
from benchmarks.common import BERT, WORDS, describe_machine, sentence, verdict
from benchmarks.public import CALL, Visitors
from encoder.limits import MB, PUBLIC
from encoder.service.startup import open_host
from encoder.service.traces import TRACE
from encoder.ui.web import server
from tests.live import ROOT, serving
from tests.pages import Visitor, text_of

VISITORS = 100
PERIOD = 20  # seconds between one visitor's sentences
SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
LARGEST_BUILT = {"layers": 12, "d_model": 512, "d_ff": 2_048}
LARGEST_TRAINED = {"layers": 4, "d_model": 160, "d_ff": 384}  # just under `training_parameters`
TRAIN = {"do": "start", "job": "train"}
STOP = {"do": "stop"}


class Tab(Visitor):
    """The tests' visitor, over HTTP. `host` is the client of `benchmarks.public`."""

    refusals = 0

    def send(self, *events):
        """A refused request is sent again, as the page would send it."""
        while "refused" in (reply := json.loads(Server(self.host.url).ask(self.name, self.state, events)[1])):
            assert reply["again"], reply
            self.refusals += 1
            time.sleep(0.5)
        vars(self).update(reply)
        return self

    def wait(self):
        deadline = time.monotonic() + 120
        while self.poll:
            assert time.monotonic() < deadline
            time.sleep(0.05)
            self.send()
        return self

    def upload(self, name, content):
        about = {"name": name, "visitor": self.name}
        return self.host.http.post("explorer/upload", params=about, content=content).json()["path"]

    def open(self, kind, path, times=1):
        return self.send(*[{"do": "upload", "kind": kind, "value": path}] * times)

    def download(self, kind):
        reply = self.host.http.post(f"explorer/download/{kind}", json={"visitor": self.name, "state": self.state})
        return reply.content if "X-File-Name" in reply.headers else None


class Ordinary(Tab):
    def __init__(self, client, number):
        self.number = number
        self.chance = random.Random(number)
        super().__init__(client, f"visitor {number}", request__seed=number, view__tab="train", view__steps=1)
        if number % 10 == 0:  # the seed is theirs, so this builds an encoder for them alone
            self.set(request__model="tutorial").wait().set(request__model=SMALL_BERT)
        self.send(TRAIN).wait().click("open-model")
        self.model = self.state["request"]["model"]
        self.copy = encoder.load(io.BytesIO(self.download("model")), "cpu")
        rows = "".join(f"{self.digits()},{'a remark ' * 2_000}\n" for _ in range(20))  # 360 kB, like 3,000 reviews
        self.table = self.upload("mine.csv", f"text,remark\n{rows}")
        self.open("corpus", self.table)
        self.set(view__tab="corpus", view__study="corpus").click("corpus-job")
        self.result = self.wait().download("corpus_json")
        assert self.result and not self.errors, self.errors
        self.answers = []
        self.type()

    def digits(self):
        return " ".join(self.chance.choices("0123456789", k=8))

    def type(self):
        text = self.digits()
        self.set(request__text=text, view__tab="attention", view__layer=1, view__head=0)
        self.answers.append((text, self.state["request"]["text"], self.scene and self.weights))

    def keep_typing(self, is_over):
        pause = PERIOD * self.number / VISITORS
        while not is_over.wait(pause):
            self.type()
            pause = PERIOD

    def wrong_replies(self):
        """Those that are not what this visitor's model, run here, gives for the text that they sent."""
        wrong = 0
        for text, echoed, weights in self.answers:
            expected = self.copy.run(text).attention[1, 0]
            is_alike = echoed == text and weights is not None and weights.shape == expected.shape
            wrong += not (is_alike and torch.allclose(weights, expected, atol=1e-4))
        return wrong

    def losses(self):
        self.type()
        return {
            "models": self.state["request"]["model"] != self.model,
            "results": self.download("corpus_json") != self.result,
            "uploads": bool(self.open("corpus", self.table).state["error"]),
        }


class Greedy(Tab):
    """Each `fill_` method says whether it reached the limit, which shows in the loss or refusal of its own things."""

    def __init__(self, client):
        super().__init__(client, "greedy")
        self.chance = random.Random(0)

    def longest_text(self):
        return " ".join(self.chance.choices(WORDS, k=PUBLIC.tokens - 2))

    def fill_uploads(self):
        lost = []
        for size, number in (
            (PUBLIC.upload_bytes, PUBLIC.uploads_kept_bytes // PUBLIC.upload_bytes),
            (1, PUBLIC.uploads_kept),
        ):
            paths = [self.upload("filler.txt", bytes(size)) for _ in range(number + 1)]
            lost.append("expired" in self.open("corpus", paths[0]).state["error"])
        return all(lost)

    def fill_models_and_results(self):
        """They share a cache. Uploads fill it soonest, and a trained model and its result then go on top."""
        model = encoder.build(encoder.Config(layers=2, d_model=128, d_ff=512), device="cpu")  # nearly the largest
        model.save(saved := io.BytesIO())
        path = self.upload("model.zip", saved.getvalue())
        first = self.open("model", path).state["request"]["model"]
        for _ in range(PUBLIC.result_cache_bytes // model.nbytes // PUBLIC.actions + 1):
            assert not self.open("model", path, PUBLIC.actions).state["error"], self.state["error"]
        self.start_training(steps=1).wait().click("open-model")
        return "not here" in self.send({"do": "open_trained", "name": first}).state["error"]

    def fill_built_models(self):
        seeds = range(1_000, 1_005)
        for seed in seeds:
            self.set(request__model="tutorial", request__architecture=LARGEST_BUILT, request__seed=seed).wait()
        return set(seeds) & set(held(self.host)["seeds"]) in [set(seeds[start:]) for start in range(1, 5)]

    def fill_traces(self):
        """The Activations tab makes the largest."""
        texts = [self.longest_text() for _ in range(4)]
        for text, tab in zip(texts, ("attention", "attention", "inside", "activations"), strict=True):
            self.set(request__model=BERT, request__text=text, view__tab=tab).wait()
        return not self.errors and texts[0] not in held(self.host)["texts"]

    def fill_unread_calls(self):
        first, *_ = [self.host.post("a") for _ in range(PUBLIC.unread_calls + 1)]
        return "expired" in read_call(self.host, first)

    def fill_unread_bytes(self):
        size = PUBLIC.upload_bytes
        ids = [self.host.post("a" * size) for _ in range(PUBLIC.unread_calls_bytes // size + 1)]
        return "expired" in read_call(self.host, ids[0])

    def start_training(self, steps=PUBLIC.training_steps):
        self.set(request__model=SMALL_BERT, request__text="a", request__architecture=LARGEST_TRAINED)
        return self.set(view__tab="train", view__steps=steps).send(TRAIN)

    def step_seconds(self):
        """Of one of its jobs, alone."""

        def steps_done():
            found = re.search(r"(\d+) of", text_of(self.send().find("train-job")))
            return int(found[1]) if found else 0

        self.start_training()
        while not (before := steps_done()):
            assert not self.errors, self.errors
            time.sleep(0.2)
        start = time.perf_counter()
        time.sleep(2)
        seconds = (time.perf_counter() - start) / (steps_done() - before)
        self.send(STOP).wait()
        return seconds

    def fill_job_queue(self):
        """A job that is stopped at once also holds a place for a while."""
        self.start_training()
        for _ in range(10):
            self.send(*[TRAIN, STOP] * (PUBLIC.actions // 2))
        for _ in range(PUBLIC.jobs_running + PUBLIC.jobs_waiting):
            self.send(TRAIN)
            if self.state["error"] and held(self.host)["jobs"] == PUBLIC.jobs_each:
                return True
        return False

    @contextmanager
    def filling_request_queue(self):
        """With more connections than the queue has places. Yields the list of their refusals."""
        is_over, refusals = threading.Event(), []

        def keep_asking(number):
            while not is_over.is_set():
                state = {"request": {"model": BERT, "text": self.longest_text()}}
                if (reply := Server(self.host.url).ask(self.name, state)[1]).startswith(b'{"refused"'):
                    refusals.append(reply)
                    is_over.wait(self.chance.uniform(5, 15))

        with in_background(keep_asking, range(PUBLIC.requests_waiting + 50), is_over):
            yield refusals


@contextmanager
def in_background(function, items, is_over):
    with ThreadPoolExecutor(len(items)) as threads:
        results = threads.map(function, items)
        try:
            yield
        finally:
            is_over.set()
        list(results)


def held(client):
    return client.http.get("explorer/held").json()


def read_call(client, id_):
    return client.http.get(f"{CALL}/{id_}").text


def sweep_seconds(client, model, rounds, names=count()):  # noqa: B008
    """From the click to the reply that shows the result, for a new visitor each time."""
    times = []
    for number in (next(names) for _ in range(rounds)):
        text = sentence(8, number)
        tab = Tab(client, f"brief {number}", request__model=model, request__text=text, view__tab="experiment")
        tab.wait().set(view__experiment="sweep")
        start = time.perf_counter()
        tab.click("sweep-job").wait()
        times.append(time.perf_counter() - start)
        assert tab.find("sweep-job")["attributes"]["data-status"] == "done" and not tab.refusals, tab.errors
    return median(times)


def measure(client):
    """Yields the lines of the report."""

    def none(what, number):
        return f"{what}: {number} (target 0: {'MISSED' if number else 'met'})"

    def filled(what, is_full):
        return f"  {what}: {'filled' if is_full else 'MISSED the limit'}"

    greedy = Greedy(client)
    rounds = {SMALL_BERT: 5, BERT: 3}
    lone = {model: sweep_seconds(client, model, rounds[model]) for model in rounds}
    step = greedy.step_seconds()
    with ThreadPoolExecutor(4) as threads:
        crowd = list(threads.map(lambda number: Ordinary(client, number), range(VISITORS)))
    yield f"{VISITORS} visitors take {held(client)['result_bytes'] / MB:.0f} MB of the cache of results"

    is_over = threading.Event()
    with in_background(lambda each: each.keep_typing(is_over), crowd, is_over):
        yield "the greedy visitor:"
        yield filled("uploads", greedy.fill_uploads())
        yield filled("models and results", greedy.fill_models_and_results())
        yield filled("built models", greedy.fill_built_models())
        yield filled("traces", greedy.fill_traces())
        latest = [each.answers[-1][0] for each in crowd]
        kept = held(client)
        lost = {"latest traces": len(set(latest) - set(kept["texts"]))}
        lost["built models"] = len(set(range(0, VISITORS, 10)) - set(kept["seeds"]))
        yield filled("unread calls, by number", greedy.fill_unread_calls())
        calls = [client.post(sentence(8, number)) for number in range(10)]
        yield filled("unread calls, by size", greedy.fill_unread_bytes())
        lost["calls"] = sum("event: complete" not in read_call(client, id_) for id_ in calls)
        yield filled("jobs", greedy.fill_job_queue())

        def timings(beside):
            for model in rounds:
                took = sweep_seconds(client, model, rounds[model])
                allowed = 3 * lone[model] + PUBLIC.jobs_each * step
                yield f"a sweep of {model} beside {beside}: {took:.2f} s, and {lone[model]:.2f} alone"
                yield f"  over 3 lone times and {PUBLIC.jobs_each} steps of {step:.2f} s: {verdict(took / allowed, 1)}"

        yield from timings("its jobs")
        with greedy.filling_request_queue() as refusals:
            time.sleep(3)
            yield filled("requests", refusals)
            yield from timings("its jobs and requests")
        yield none("of its jobs, ended before the timing did", PUBLIC.jobs_each - held(client)["jobs"])
        greedy.send(STOP)

    losses = [each.losses() for each in crowd]
    lost |= {kind: sum(each[kind] for each in losses) for kind in losses[0]}
    yield from (none(f"others' {kind} lost", number) for kind, number in lost.items())
    yield none("others' requests refused", sum(each.refusals for each in crowd))
    replies = sum(len(each.answers) for each in crowd)
    yield none(f"of {replies} replies, crossed or wrong", sum(each.wrong_replies() for each in crowd))


def main():
    describe_machine()
    torch.set_num_threads(1)  # the cores are for the server
    start, report = time.monotonic(), []
    with serving(command=[sys.executable, "-m", "benchmarks.crowd", "--serve"], cwd=ROOT) as served:
        for line in measure(Visitors(served.url, VISITORS)):
            print(f"{time.monotonic() - start:4.0f} s  {line}", flush=True)
            report.append(line)
        assert "Traceback" not in served.log.read_text(), served.log.read_text()
    return any("MISSED" in line for line in report)


def serve(arguments):
    """With one more route, since the page does not show whether a trace or a built model was kept or made again."""
    host = open_host([SMALL_BERT, BERT], public=True, device="cpu")

    async def holdings(_):
        texts = [request.text for request, what in host.traces.stored() if what == TRACE]
        seeds = [seed for _, seed in host.models.built.stored()]
        jobs = sum(not job.stop_asked for job in host.jobs.of("greedy"))
        return JSONResponse({"texts": texts, "seeds": seeds, "jobs": jobs, "result_bytes": host.results.used})

    routes = [Route("/explorer/held", holdings)]
    server.serve(server.Demo(host, routes, server_name=arguments.host, server_port=arguments.port))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--serve", action="store_true", help="be the server, which the benchmark starts by itself")
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    arguments = parser.parse_args()
    sys.exit(serve(arguments) if arguments.serve else main())
