"""Ties what a lesson says to the numbers that its page shows, and to what its own settings compute."""

import re
from functools import cache, cached_property

import torch

from encoder import analysis
from encoder.data import SAMPLES
from encoder.service.lessons import course, plain_text
from tests.course.sharing import host, require
from tests.pages import Visitor, text_of, walk

NUMBER = re.compile(r"[0-9]+(?:[.,/][0-9]+)*")


def model_of(request):
    require(request.model)
    return host().model(request)


def first_model(language):
    """The BERT that the course opens with."""
    return model_of(course(language)["tokens"].steps[0].page.request)


@cache
def run(request):
    return model_of(request).run(request.input, **request.options())


def paragraphs(step):
    """All that the reader can be shown."""
    blocks = [*step.body, *step.response]
    for choice in step.choices:
        blocks += [choice.words, *choice.response]
    return [step.title, *map(plain_text, blocks)]


class Shown:
    """The page at one moment of a step. Only what the step looks at can be read, as nothing else need be in view."""

    def __init__(self, step, reader):
        self.step = step
        self.reader = reader

    def evidence(self, place):
        assert place in self.step.look_at, f"“{self.step.title}” does not look at {place}"
        return self.reader.find(place)

    def text(self, place):
        return text_of(self.evidence(place))

    def figure(self, place):
        return self.evidence(place) and self.reader.figure(place)

    def drawn(self, place, axis="z"):
        self.evidence(place)
        return self.reader.drawn(place, axis)

    @property
    def tokens(self):
        return self.evidence("tokens") and self.reader.tokens

    @property
    def ids(self):
        return [int(token["note"]) for token in self.evidence("tokens") and self.reader.scene["sentence"]["tokens"]]

    def bars(self, place="predictions"):
        """Each bar's words and its number, as printed."""
        bars = [node for node in walk(self.evidence(place)) if node["attributes"].get("class") == "guess"]
        return [tuple(map(text_of, bar["children"])) for bar in bars]

    def rows(self, place):
        """The cells of a table's rows, as printed."""
        rows = [node["children"] for node in walk(self.evidence(place)) if node["tag"] == "tr"]
        return [list(map(text_of, row)) for row in rows[1:]]

    def probability(self, word):
        return dict(self.bars())[word]

    @property
    def answer(self):
        return self.bars()[0][0]

    def cosine(self, one, other=None):
        """Between two tokens, or between the two places of one."""
        first, second = places(self.reader, one) + places(self.reader, other)
        return float(self.drawn("similarity")[first, second])

    @property
    def head(self):
        return self.evidence("head") and self.reader.weights

    @property
    def lit(self):
        """The weight under each token."""
        return dict(zip(self.tokens, self.reader.weights[self.reader.selection["token"]].tolist(), strict=True))

    @property
    def arithmetic(self):
        """The results of a cell's dot product, of its scaling and of its softmax."""
        sums = [text_of(node) for node in walk(self.evidence("cell")) if node["tag"] == "code"]
        return [float(each.rpartition("= ")[2]) for each in (sums[0], sums[1], sums[-1])]

    @property
    def softmax(self):
        """The scores and the weights in the row's table."""
        _, *rows, _ = [node["children"] for node in walk(self.evidence("cell-row")) if node["tag"] == "tr"]
        return [torch.tensor([float(text_of(row[column])) for row in rows]) for column in (1, -1)]

    @property
    def lengths(self):
        """[depth, token]. The chart has one broken line, with a gap after each token."""
        return self.drawn("norms", "y").view(len(self.reader.tokens), -1)[:, :-1].T

    @property
    def result(self):
        slot = self.reader.state["run"] if self.step.job == "train" else self.step.job
        return host().jobs.find(self.reader.message().owner, slot).result


class CheckedStep:
    """A step, its runs and pages before and after its task, and the phrases that have been shown to hold."""

    def __init__(self, language, lesson, index):
        self.step = step = course(language)[lesson].steps[index]
        self.language = language
        self.opening = {"do": "lesson", "lesson": lesson, "step": index}
        self.has_looked = False
        self.prose = "\n".join(paragraphs(step))
        self.view = step.ending.view
        self.claimed = []
        self.answered = False

    def open(self):
        self.has_looked = True
        model = self.step.page.request.model
        require(model)
        name = f"{self.language}-{self.opening['lesson']}"
        return Visitor(host(), name, language=self.language, request__model=model).send(self.opening).wait()

    @cached_property
    def shown_before(self):
        return Shown(self.step, self.open())

    @cached_property
    def shown(self):
        """Once the task is done."""
        return Shown(self.step, self.open().send({"do": "solve"}).wait(seconds=600))

    def shown_with(self, **changes):
        """After the task, with something that the prose supposes."""
        return Shown(self.step, self.open().send({"do": "solve"}).set(**changes))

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
    def cell(self):
        view = self.view
        return analysis.cell_arithmetic(self.after, view.layer, view.head, view.token, view.key)

    @property
    def cell_tokens(self):
        return self.after.tokens[self.view.token], self.after.tokens[self.view.key]

    @property
    def training(self):
        return self.shown.result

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
        assert self.has_looked, f"“{title}” has no claim on what the page shows"
        assert self.answered or not self.step.choices, f"“{title}” has an unchecked answer"
        assert not self.unclaimed_numbers(), f"“{title}” has unchecked numbers: {self.unclaimed_numbers()}"


def lesson_in(language):
    """Makes a test of a function that is named after a lesson and takes its steps, and checks that it misses none."""

    def decorate(check):
        def test():
            name = check.__name__.removeprefix("test_").replace("_", "-")
            steps = [CheckedStep(language, name, index) for index in range(len(course(language)[name].steps))]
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


def places(trace, token):
    return [at for at, each in enumerate(trace.tokens) if each == token]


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


def separator_share(weights):
    return float(weights[:, -1].sum() / weights.sum())


def separator_leads_no_row(weights):
    """Whichever word is selected."""
    return bool((weights[1:-2].argmax(-1) != len(weights) - 1).all())


def separator_values_are_short(step):
    lengths = step.value("attention.v").norm(dim=-1).mean(0)
    return lengths[-1] < lengths[:-1].mean() / 2


def is_lowest(scores):
    return scores == torch.finfo(scores.dtype).min


def future_is_blocked(step):
    scores = step.value("attention.masked")
    return torch.equal(is_lowest(scores), torch.ones_like(scores).triu(1) == 1)


def future_is_grey(weights):
    return torch.equal(weights.isnan(), torch.ones_like(weights).triu(1) == 1)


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


def patterns_differ(activations):
    return len((activations > 0).unique(dim=0)) == len(activations)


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


def loss_falls_a_little(shown):
    first, *_, last = shown.figure("loss-curves")["data"][-1]["y"]
    return first / 4 < last < first * 0.9


def accuracy_of(shown):
    """The same in the step's response as on the tab."""
    percent = re.search(r"[\d.]+%", shown.text("accuracy"))[0]
    assert percent in text_of(shown.reader.find("response"))
    return float(percent[:-1]) / 100


def mirror_heads(snapshot):
    return int((snapshot.attention.flip(-1).diagonal(dim1=-2, dim2=-1)[..., 1:-1].mean(-1) > 0.5).sum())


def circuit_of(step):
    """With what its curve shows the top heads and random ones to restore, by their number."""
    lines = step.shown.figure("circuit-curve")["data"]
    random, restored = (dict(zip(line["x"], line["y"], strict=True)) for line in lines)
    return step.shown.result, restored, random


def genres_of(step):
    """How many rows each genre has, once it is checked that all have the same remarks."""
    assert "A comedy film." in step.shown.text("preview")
    remarks = {}
    for line in (SAMPLES / step.step.page.sample).read_text().splitlines()[1:]:
        text, label, genre = line.split("\t")
        remarks.setdefault(genre, []).append((text.replace(genre, ""), label))
    assert all(each == remarks["comedy"] for each in remarks.values())
    return {genre: len(each) for genre, each in remarks.items()}


def rows_of_chart(shown, place):
    """Each row's number by its name, less any count in brackets."""
    figure = shown.figure(place)
    names = [name.split(" (")[0] for name in figure["layout"]["yaxis"]["ticktext"]]
    return dict(zip(names, figure["data"][0]["x"], strict=True))


def words_listed(shown):
    """The relevance of the first words in the list, and how many of the rows with "disaster" have each label."""
    rows = {word: rest for word, *rest in shown.rows("word-list")[:7]}
    labels = {label.lower(): int(count) for label, count in map(str.split, rows["disaster"][-1].split(" · "))}
    return {word: float(rest[0]) for word, rest in rows.items()}, labels


def first_head_listed(shown):
    return tuple(map(int, NUMBER.findall(shown.rows("verified")[0][0])))


def distance_printed(shown):
    assert shown.evidence("facts")
    return float(re.findall(r"\d+\.\d+", shown.reader.head["facts"])[1])


def intervals_overlap(step):
    weakest, second, *_ = (each.scores["accuracy"] for each in step.shown.result.slices.values())
    return weakest.high > second.low


def distances_of(trace):
    """[layer, head], and how far apart two random patches lie."""
    cells = torch.cartesian_prod(*map(torch.arange, trace.grid)).float()
    return analysis.head_statistics(trace)["distance"], float(torch.cdist(cells, cells).mean())


def share_within(shown, steps):
    """Of what the chosen patch reads among the patches, on the page."""
    token = shown.reader.selection["token"]
    row, column = divmod(token - 1, 14)
    weights = shown.reader.weights[token, 1:].view(14, 14)
    return float(weights[row - steps : row + steps + 1, column - steps : column + steps + 1].sum() / weights.sum())
