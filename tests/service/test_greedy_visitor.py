"""A visitor who takes all that they can leaves the others their share. `benchmarks/crowd.py` shows it at full size."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
import torch
from fastapi import FastAPI
from gradio import mount_gradio_app

import encoder
from encoder.limits import MB, PUBLIC
from encoder.progress import Progress
from encoder.service import jobs as jobs_module
from encoder.service import worker as worker_module
from encoder.service.cache import ByteCache
from encoder.service.host import Host
from encoder.service.jobs import Job, Jobs
from encoder.service.state import Request
from encoder.service.worker import Worker
from encoder.ui.examples import EXAMPLES
from encoder.ui.web.api_calls import ApiCalls, Call
from encoder.ui.web.server import Demo
from tests.live import running
from tests.pages import Visitor
from tests.service.test_host import until
from tests.service.test_sharing import kept_busy


@pytest.fixture
def host():
    return Host(["tutorial"], public=True, device="cpu")


@pytest.fixture
def clock(monkeypatch):
    """The schedulers' time, which passes only when a test says so."""
    clock = SimpleNamespace(now=worker_module.time.monotonic(), monotonic=lambda: clock.now)
    for module in (worker_module, jobs_module):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_one_entry_as_large_as_the_cache_pushes_out_nobody_elses_and_is_the_next_to_go():
    cache = ByteCache(MB)
    for name in "abc":
        cache.put(name, torch.zeros(1), owner=name)
    cache.put("huge", bytes(MB), owner="greedy")
    assert cache.stored() == ["a", "b", "c", "huge"]
    cache.put("d", torch.zeros(1), owner="d")
    assert cache.stored() == ["a", "b", "c", "d"]


def test_an_example_on_a_visitors_own_model_is_not_kept_for_everybody(host):
    visitor = Visitor(host, view__tab="train", view__steps=1).click("train-job").wait().click("open-model")
    host.traces.clear()
    assert not visitor.set(request__text=EXAMPLES[0].text).errors
    assert host.traces.recent.stored() and not host.traces.common.stored()


def test_large_unread_calls_push_out_no_small_one(host):
    calls = ApiCalls(host)
    small = calls.keep(Call('{"text": "a cat"}'))
    large = [calls.keep(Call("a" * 10 * MB)) for _ in range(6)]
    assert list(calls.waiting) == [small, *large[2:]]


def test_a_visitors_encoders_are_built_one_at_a_time_and_hold_up_nobody_elses(host, small, monkeypatch):
    begun, release = [], threading.Event()

    def build(config, seed, **_):
        begun.append(seed)
        assert seed == 0 or release.wait(30)
        return small

    monkeypatch.setattr(encoder, "build", build)
    for seed in range(1, PUBLIC.requests_waiting + 1):
        host.fetch(Request(model="tutorial", seed=seed), "greedy", timeout=0)
    assert host.fetch(Request(model="tutorial"), "modest", timeout=20) is small
    threading.Timer(0.05, release.set).start()
    host.model(Request(model="tutorial", seed=7), "greedy")
    assert sorted(begun) == [0, 1, 7]


def test_jobs_that_are_stopped_but_have_not_ended_cannot_fill_the_queue(host):
    release = threading.Event()

    def one_long_step():
        release.wait(30)
        yield Progress(1, 1, None)

    with pytest.raises(encoder.InputError, match="busy"):
        for _ in range(2 * PUBLIC.jobs_each + 1):
            host.jobs.start(job := Job("greedy", "sweep", None), one_long_step())
            until(lambda job=job: job.status == "running")
    release.set()


def test_three_jobs_get_their_visitor_no_more_time_than_one(clock):
    jobs, order = Jobs(PUBLIC, ByteCache(MB)), []
    everybody = [Job(visitor, "", None) for visitor in ("greedy", "greedy", "greedy", "modest")]

    def step_until_the_end(job, stack):
        with stack:
            while len(order) < 120:
                with jobs.turn(job):
                    clock.now += 1
                    order.append(job.visitor)

    stacks = [ExitStack() for _ in everybody]
    for job, stack in zip(everybody, stacks, strict=True):
        stack.enter_context(jobs.taking_turns(job))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(step_until_the_end, everybody, stacks))
    assert order[:120].count("modest") == pytest.approx(60, abs=2)


def test_requests_past_a_visitors_share_wait_for_a_jobs_steps_and_others_do_not(clock, monkeypatch):
    monkeypatch.setattr(worker_module, "NEXT_STEP_SECONDS", 30)
    worker, order = Worker("test"), []

    def taking(name, seconds):
        def task():
            clock.now += seconds
            order.append(name)

        return task

    def job():
        for _ in range(3):
            worker.call(taking("step", 0.01), background=True)
        clock.now += 10  # by now the greedy visitor is within their share again
        worker.call(lambda: None, background=True)

    with kept_busy(worker) as queue:
        for _ in range(2):
            queue(worker.call, taking("greedy", 10), visitor="greedy")
        queue(worker.call, taking("modest", 0.01), visitor="modest")
        queue(job)
        worker._background[0].arrival += 10  # as if it came while the first request ran
        queue(worker.call, taking("modest", 0.01), visitor="modest")
    assert order == ["greedy", "modest", "modest", "step", "step", "step", "greedy"]


def test_a_visitor_past_their_share_goes_after_the_others(clock):
    worker, order = Worker("test"), []

    def take(name):
        clock.now += 10 if name == "greedy" else 0.01
        order.append(name)

    with kept_busy(worker) as queue:
        for name in ("greedy", "greedy", "modest", "modest"):
            queue(worker.call, partial(take, name), visitor=name)
    assert order == ["greedy", "modest", "modest", "greedy"]


def test_one_visitors_requests_cannot_fill_the_queue_and_everybodys_are_bounded(small):
    host = Host(["tutorial"], public=True, device="cpu", limits=replace(PUBLIC, requests_each=2, requests_waiting=3))
    host.share_model(small)
    demo = Demo(host)
    with running(mount_gradio_app(FastAPI(), demo, "/", **demo.gradio_options({}))) as url:

        def ask(visitor):
            return httpx.post(f"{url}/explorer/update", json={"visitor": visitor}, timeout=20).json()

        with kept_busy(host.compute_thread) as queue:
            admitted = [queue(ask, "greedy") for _ in range(2)]
            assert ask("greedy")["again"]
            admitted.append(queue(ask, "modest"))
            assert ask("latecomer")["again"]
        assert all("tree" in reply for reply in [*(each.result() for each in admitted), ask("greedy")])
