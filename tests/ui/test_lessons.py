"""Each lesson's claims, checked on the model and the settings that the lesson chooses."""

import pytest
import torch

import encoder
from encoder import analysis
from encoder.analysis import head_roles
from encoder.service.host import Host
from encoder.service.runnable import fit
from encoder.training.loop import SMALL
from encoder.ui.lessons import LESSONS
from tests import oracle


@pytest.fixture(scope="module")
def run():
    host = Host(device="cpu")

    def run_lesson(name, **changes):
        request = LESSONS[name].request.change({key.replace("__", "."): value for key, value in changes.items()})
        if request.model != "tutorial":
            oracle.load_or_skip(request.model)
        return host.trace(fit(host.model(request), request))

    return run_lesson


def test_every_lesson_is_checked_here():
    assert {f"test_{name}" for name in LESSONS} <= set(globals())


def test_positions(run):
    without, placed = run("positions"), run("positions", architecture__positions=True)
    assert without.tokens[2] == without.tokens[6] == "cat"
    for depth in range(5):
        assert float(analysis.similarity(without, depth)[2, 6]) == pytest.approx(1, abs=1e-6)
        assert analysis.similarity(placed, depth)[2, 6] < 0.995


def test_cell(run):
    trace, view = run("cell"), LESSONS["cell"].view
    cell = analysis.cell_arithmetic(trace, view.layer, view.head, view.token, view.key)
    assert (trace.tokens[view.token], trace.tokens[view.key]) == ("cat", "sat")
    assert cell.weight > 0.99


def test_heads(run):
    trace = run("heads")
    roles = head_roles(analysis.head_statistics(trace))
    assert (roles[2, 0], roles[3, 5]) == ("next", "previous")
    assert sum(role == "separator" for (layer, _), role in roles.items() if 5 <= layer <= 9) > 30
    for layer in range(5, 10):
        plain, weighted = (analysis.attention_map(trace, layer, weighted=on).weights for on in (False, True))
        assert weighted[:, -1].sum() / weighted.sum() < plain[:, -1].sum() / plain.sum() / 2


def test_masks(run):
    assert torch.equal(run("masks").attention, torch.full((4, 8, 8, 8), 1 / 8))
    assert not run("masks", mask="causal").attention.triu(1).any()


def test_residuals(run):
    lengths = run("residuals").hidden.norm(dim=-1)
    assert (lengths[-1] > lengths[0]).all()
    assert ((run("residuals", architecture__norm="post").hidden[1:].norm(dim=-1) - 22.6).abs() < 0.05).all()


def test_depth(run):
    lens = analysis.lens(run("depth"), "paris")
    assert (lens.probability[:7] < 0.01).all()
    assert (int(lens.rank[12]), round(float(lens.probability[12]), 3)) == (1, 0.417)
    assert "paris" not in run("depth", layers=6).predictions()[0].labels


def test_context(run):
    trace = run("context")
    first, second = (at for at, token in enumerate(trace.tokens) if token == "bank")
    assert analysis.similarity(trace, 0)[first, second] > 0.9
    assert analysis.similarity(trace, 12)[first, second] < 0.7


def test_learning():
    lesson = LESSONS["learning"]

    def train(**changes):
        request = lesson.request.change({key.replace("__", "."): value for key, value in changes.items()})
        return encoder.train(
            lesson.view.task, request.architecture.over(SMALL), mask=request.mask, steps=lesson.view.steps, device="cpu"
        )

    assert train().accuracy < 0.1
    assert train(mask="full", architecture__positions=False).accuracy < 0.1
    full = train(mask="full")
    assert full.accuracy > 0.9
    assert full.snapshots[-1].attention.flip(-1).diagonal(dim1=-2, dim2=-1)[..., 1:-1].mean(-1).max() > 0.6
