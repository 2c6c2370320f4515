"""Ties what a lesson says to what its own settings compute."""

import re
from functools import cache

import torch

import encoder
from encoder import Recipe, analysis
from encoder.catalogue import ASSETS
from encoder.service.host import Host
from encoder.service.lessons import course, plain_text
from encoder.service.state import TUTORIAL
from tests import oracle

NUMBER = re.compile(r"[0-9]+(?:[.,/][0-9]+)*")


@cache
def host():
    return Host(device="cpu")


@cache
def require(name):
    if name != TUTORIAL:
        oracle.load_or_skip(name)


def model_of(request):
    require(request.model)
    return host().model(request)


def first_model(language):
    """The BERT that the course opens with."""
    return model_of(course(language)["tokens"].steps[0].page.request)


@cache
def run(request):
    return model_of(request).run(request.text, **request.options())


@cache
def train(task, config, mask, seed, steps):
    return encoder.train(task, config, mask=mask, seed=seed, steps=steps, device="cpu")


def paragraphs(step):
    """All that the reader can be shown."""
    blocks = [*step.body, *step.response]
    for choice in step.choices:
        blocks += [choice.words, *choice.response]
    return [step.title, *map(plain_text, blocks)]


class CheckedStep:
    """A step, the runs before and after its task, and the phrases that have been shown to hold."""

    def __init__(self, step):
        self.step = step
        self.prose = "\n".join(paragraphs(step))
        self.view = step.ending.view
        self.claimed = []
        self.answered = False

    @property
    def before(self):
        return run(self.step.page.request)

    @property
    def after(self):
        return run(self.step.ending.request)

    @property
    def model(self):
        return model_of(self.step.ending.request)

    def but(self, **changes):
        """The run after the task, with something that the prose supposes."""
        return run(self.step.ending.request.change(changes))

    def hooked(self, name, hook):
        request = self.step.ending.request
        return self.model.run(request.text, **request.options(), hooks={name: hook})

    def value(self, stage=None):
        """The tensor that the step ends on, or another of that layer."""
        return self.after[self.view.change({"stage": stage or self.view.stage}).stage_name]

    @property
    def head(self):
        return self.after.attention[self.view.layer, self.view.head]

    @property
    def cell(self):
        view = self.view
        return analysis.cell_arithmetic(self.after, view.layer, view.head, view.token, view.key)

    @property
    def cell_tokens(self):
        return self.after.tokens[self.view.token], self.after.tokens[self.view.key]

    @property
    def training(self):
        request = self.step.ending.request
        config = request.architecture.over(Recipe.config)
        return train(self.view.task, config, request.mask, request.seed, self.view.steps)

    def claim(self, phrase, holds):
        assert phrase in self.prose, f"“{self.step.title}” does not say: {phrase}"
        assert holds, f"“{self.step.title}” is wrong to say: {phrase}"
        self.claimed.append(phrase)

    def says(self, phrase):
        """For a phrase into which the computed values have been written."""
        self.claim(phrase, True)

    def right(self, words, holds):
        assert [plain_text(choice.words) for choice in self.step.choices if choice.is_right] == [words]
        self.claim(words, holds)
        self.answered = True

    def unclaimed_numbers(self):
        spans = [found.span() for phrase in self.claimed for found in re.finditer(re.escape(phrase), self.prose)]
        numbers = NUMBER.finditer(self.prose)
        return [n[0] for n in numbers if not any(start <= n.start() and n.end() <= end for start, end in spans)]

    def check_complete(self):
        title = self.step.title
        assert self.claimed, f"“{title}” has no claim"
        assert self.answered or not self.step.choices, f"“{title}” has an unchecked answer"
        assert not self.unclaimed_numbers(), f"“{title}” has unchecked numbers: {self.unclaimed_numbers()}"


def lesson_in(language):
    """Makes a test of a function that is named after a lesson and takes its steps, and checks that it misses none."""

    def decorate(check):
        def test():
            name = check.__name__.removeprefix("test_").replace("_", "-")
            steps = [CheckedStep(step) for step in course(language)[name].steps]
            check(*steps)
            for step in steps:
                step.check_complete()

        return test

    return decorate


def rounded(value, places=2):
    """As prose gives it. A value on the edge between two roundings should not be quoted."""
    value = float(value)
    assert abs(value - round(value, places)) < 0.49 * 10**-places, f"{value} could round either way"
    return f"{value:.{places}f}"


def guesses(trace):
    return trace.predictions()[0].labels


def answer(trace):
    return guesses(trace)[0]


def probability(trace, word):
    return float(analysis.lens(trace, word).probability[-1])


def places(trace, token):
    return [at for at, each in enumerate(trace.tokens) if each == token]


def cosine(trace, depth, one, other=None):
    """Between two tokens, or between the two places of one."""
    first, second = places(trace, one) + places(trace, other)
    return float(analysis.similarity(trace, depth)[first, second])


def same(one, other):
    return torch.allclose(one, other, atol=1e-4)


def twins_stay_equal(trace, token):
    return same(*trace.hidden[:, places(trace, token)].unbind(1))


def reorders_only(one, other):
    """Whether each token comes out as the same vector from both texts."""
    order = [other.tokens.index(token) for token in one.tokens]
    return one.tokens != other.tokens and same(one.output, other.output[order])


def are_waves(table):
    """Pairs of a sine and a cosine, with no two rows alike."""
    return same(table[:, ::2] ** 2 + table[:, 1::2] ** 2, torch.tensor(1.0)) and torch.pdist(table).min() > 1


def slows_to_the_right(table):
    left, *_, right = table.diff(dim=0).abs().chunk(4, dim=1)
    return left.mean() > 100 * right.mean()


def row_with_scores(step, change):
    """The chosen row's weights, had its layer's scores been changed."""
    view = step.view
    return step.hooked(f"layers.{view.layer}.attention.scores", change).attention[view.layer, view.head, view.token]


def separator_share(trace, view):
    weights = analysis.attention_map(
        trace, view.layer, None if view.mean else view.head, weighted=view.weighted
    ).weights
    return float(weights[:, -1].sum() / weights.sum())


def separator_leads_no_row(trace, view):
    """In the numbers on screen, whichever word is selected."""
    weights = analysis.attention_map(trace, view.layer, None, weighted=view.weighted).weights
    return bool((weights[1:-2].argmax(-1) != len(weights) - 1).all())


def separator_values_are_short(step):
    lengths = step.value("attention.v").norm(dim=-1).mean(0)
    return lengths[-1] < lengths[:-1].mean() / 2


def is_lowest(scores):
    return scores == torch.finfo(scores.dtype).min


def future_is_blocked(step):
    scores = step.value("attention.masked")
    return torch.equal(is_lowest(scores), torch.ones_like(scores).triu(1) == 1)


def readers(step):
    """[layer, head]: the weight from the selected token to the one that the heads are ranked by."""
    return step.after.attention[:, :, step.view.token, step.view.to]


def first_reader(step):
    return divmod(int(readers(step).argmax()), step.after.heads)


def knocked_out(step):
    (part,) = step.step.ending.request.interventions
    return part


def feed_forward_keeps_tokens_apart(step):
    """Changing one token's neurons moves that token alone."""
    layer = f"layers.{step.view.layer}"
    changed = step.hooked(f"{layer}.feed_forward.up", lambda up: up.index_fill(0, torch.tensor([1]), 1.0))
    moved = (changed[f"{layer}.output"] - step.after[f"{layer}.output"]).norm(dim=-1) > 1e-3
    return moved.nonzero().flatten().tolist() == [1]


def is_relu(step):
    return torch.equal(step.value("feed_forward.activations"), step.value("feed_forward.up").clamp(min=0))


def zero_share(step):
    return float((step.value("feed_forward.activations") == 0).float().mean())


def patterns_differ(step):
    return len((step.value() > 0).unique(dim=0)) == len(step.after.tokens)


def lengths(trace):
    """[depth, token]"""
    return trace.hidden.norm(dim=-1)


def adds_to_the_stream(step):
    return same(step.value("attention.residual"), step.value("input") + step.value("attention.output"))


def adds_at_right_angles(trace):
    return torch.cosine_similarity(trace.hidden[:-1], trace.hidden.diff(dim=0), dim=-1).abs().max() < 0.25


def is_standardised(states):
    return states.mean(-1).abs().max() < 0.01 and (states.std(-1) - 1).abs().max() < 0.01


def first_half_is_guessed(step):
    """Whatever the weights, the first half's outputs ignore the digits that they must give."""
    request, model = step.step.ending.request, step.training.model
    digits = request.text.split()
    half = len(digits) // 2
    one, other = (model.run(" ".join(each), mask=request.mask) for each in (digits, digits[:half] + ["0"] * half))
    return same(one.logits[: half + 1], other.logits[: half + 1]) and not same(one.logits, other.logits)


def loss_falls_a_little(training):
    first, *_, last = training.snapshots
    return first.loss / 4 < last.loss < first.loss * 0.9


def mirror_heads(snapshot):
    return int((snapshot.attention.flip(-1).diagonal(dim1=-2, dim2=-1)[..., 1:-1].mean(-1) > 0.5).sum())


def circuit_of(step):
    """As the page finds it, with what its top heads and random ones restore, by their number."""
    *_, last = step.model.circuit_steps(ASSETS / "samples" / step.step.page.sample)
    curve = last.result.curve
    return (
        last.result,
        dict(zip(curve.kept, curve.restored, strict=True)),
        dict(zip(curve.kept, curve.random, strict=True)),
    )
