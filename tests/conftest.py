import gc
import os
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import pytest
import torch
from hypothesis import HealthCheck, settings

import encoder
from tests import oracle
from tests.pictures.oracle import save_tiny as save_tiny_picture_model

HAS_A_GPU = torch.cuda.is_available() or torch.backends.mps.is_available()
# These files have the longest tests. They start first, so that at the end neither worker waits long for the other.
LONGEST = (
    "test_browser_course test_browser_walk test_browser_pictures test_browser_causes test_document test_walk "
    "test_corpus test_documents test_blame test_search"
)


def pytest_configure(config):
    """Property tests are seeded. `FUZZ=5000 pytest tests/test_fuzz.py` draws that many fresh examples for each test."""
    fresh = int(os.environ.get("FUZZ", 0))
    settings.register_profile(
        "project",
        max_examples=fresh or (60 if config.getoption("--thorough") else 20),
        derandomize=not fresh,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("project")
    gc.set_threshold(20_000)  # the libraries hold millions of objects, which the collector would scan too often


def pytest_addoption(parser):
    parser.addoption("--all-checkpoints", action="store_true", help="download every listed checkpoint (7 GB)")
    parser.addoption("--thorough", action="store_true", help="also the slowest tests, which CI runs too")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The whole suite runs on two workers of one thread each, unless `-n` says otherwise.

    On two cores a third is slower, as each worker loads models and starts servers of its own.
    """
    is_whole_suite = not (config.option.file_or_dir or config.option.keyword or config.option.usepdb)
    if is_whole_suite and not hasattr(config, "workerinput") and getattr(config.option, "numprocesses", 0) is None:
        config.option.numprocesses, config.option.dist = 2, "worksteal"
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    return (yield)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    items.sort(key=lambda item: item.path.stem not in LONGEST.split())


def pytest_collection_finish():
    gc.freeze()  # the libraries and the tests themselves, which no later collection need scan


def pytest_sessionfinish():
    gc.collect()
    gc.freeze()  # or pytest would scan what is left five times more


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Only the GPU's own tests see a GPU. The others compare exact numbers with an oracle on the CPU."""
    with ExitStack() as hidden:
        if HAS_A_GPU and item.path.name not in ("test_gpu.py", "test_gpu_graphs.py"):
            hidden.enter_context(patch("torch.cuda.is_available", lambda: False))
            hidden.enter_context(patch("torch.backends.mps.is_available", lambda: False))
            hidden.enter_context(patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""))  # for the processes that they start
        return (yield)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny(family, head)` gives our model and the oracle's, on the same random weights, and their folder."""
    made = {}

    def make(family="bert", head="MaskedLM"):
        if (family, head) not in made:
            folder = tmp_path_factory.mktemp(f"{family}-{head}")
            theirs = oracle.save_tiny(folder, family, head)
            made[family, head] = oracle.Pair(encoder.load(folder, "cpu"), theirs, folder)
        return made[family, head]

    return make


@pytest.fixture(scope="session")
def bert():
    return oracle.load_or_skip(oracle.BERT)


@pytest.fixture(scope="session")
def small():
    return encoder.build(encoder.Config(layers=3, heads=4, d_model=32, d_ff=48), device="cpu")


@pytest.fixture(scope="session")
def any_text_model(tiny):
    """Our model for each of `oracle.EVERY_TEXT_MODEL`: a family's, or the tutorial's with a switch."""

    @cache
    def make(kind):
        if kind in oracle.CONFIGS:
            return tiny(kind).ours
        return encoder.build(replace(oracle.SMALL, **oracle.SWITCHES[kind]), device="cpu")

    return make


@pytest.fixture(scope="session")
def tiny_picture_model(tmp_path_factory):
    """As `tiny`, for each of `tests.pictures.oracle.KINDS`."""
    return cache(lambda kind="vit": save_tiny_picture_model(tmp_path_factory.mktemp(kind), kind))
