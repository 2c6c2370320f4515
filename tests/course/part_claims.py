"""What the lessons on today's parts claim, in either language. Each claim about a run must hold for several seeds."""

import re

import torch
from torch.nn.functional import silu

from tests.course.claims import lengths, model_of, places, run, same
from tests.pages import text_of, walk

SEEDS = range(4)
ATTENTION = "layers.0.attention"


def before_and_after(step):
    """For each seed, the runs that the step begins and ends on."""
    requests = step.step.page.request, step.step.ending.request
    return [[run(request.change({"seed": seed})) for request in requests] for seed in SEEDS]


def always(step, holds):
    return all(holds(before, after) for before, after in before_and_after(step))


def has_even_diagonals(scores):
    """Among the words, which leaves out the two special tokens."""
    words = scores[..., 1:-1, 1:-1]
    return same(words[..., 1:, 1:], words[..., :-1, :-1]) and not same(words[..., 0, :], words[..., 0, :1])


def only_rotary_evens_the_diagonals(step):
    def holds(waves, rotary):
        return [has_even_diagonals(each[f"{ATTENTION}.scores"]) for each in (waves, rotary)] == [False, True]

    return always(step, holds) and has_even_diagonals(step.shown.drawn("tensor"))


def words_are_alike(rows):
    return same(rows[..., 1:-1, :], rows[..., 1:2, :])


def rows_part(step):
    shown = [words_are_alike(each.drawn("tensor")) for each in (step.shown_before, step.shown)]
    return shown == [True, False] and always(step, lambda _, after: words_are_alike(after[f"{ATTENTION}.q"]))


def turns_like_clock_hands(step, name):
    """As complex numbers, each pair is multiplied by exp(i · position · speed)."""

    def holds(_, trace):
        plain, turned = (torch.complex(*trace[f"{ATTENTION}.{name}{end}"].chunk(2, -1)) for end in ("", "_rotated"))
        speeds = 10_000 ** -(torch.arange(plain.size(-1)) / plain.size(-1))
        return same(turned, plain * (1j * torch.arange(plain.size(1))[:, None] * speeds).exp())

    return always(step, holds)


def shifted_pairs_are_equal(step, other, name="scores", **changes):
    """For each seed, whether every head has one number in the cells that the two steps end on."""
    values = [step.but(seed=seed, **changes)[f"{ATTENTION}.{name}"] for seed in SEEDS]
    return {same(*(value[:, each.view.token, each.view.key] for each in (step, other))) for value in values}


def only_the_turns_differ(step):
    """In the cell's arithmetic on the page, whose first steps are the turn, the dot product and the score."""
    before, after = (
        [text_of(node) for node in walk(each.evidence("cell")) if node["tag"] == "code"]
        for each in (step.shown_before, step.shown)
    )
    return before[0] != after[0] and before[1:3] == after[1:3] and after[2].endswith(f"{step.cell.score:.4f}")


def twins_enter_alike(step, token):
    def are_alike(rows):
        return torch.equal(*rows[places(step.after, token)])

    shown = [are_alike(each.drawn("tensor")) for each in (step.shown_before, step.shown)]
    return shown == [False, True] and always(step, lambda _, after: are_alike(after.hidden[0]))


def starts_and_ends_on_the_presets(first, last):
    start, end = model_of(first.step.page.request).config, last.model.config
    return (start, end) == (end.with_preset("bert"), start.with_preset("today"))


def stream_starts_to_grow(step):
    def holds(post, pre):
        return (lengths(post)[1:] - lengths(post)[1, 0]).abs().max() < 0.01 and (lengths(pre).mean(1).diff() > 0).all()

    return always(step, holds) and (step.shown.lengths.mean(1).diff() > 0).all()


def only_adds(step):
    def holds(_, pre):
        added = pre[f"{ATTENTION}.output"] + pre["layers.0.feed_forward.output"]
        return same(pre["layers.0.output"], pre["layers.0.input"] + added)

    return always(step, holds)


def norms_are_as_described(step):
    def holds(layer, rms):
        x = layer["layers.0.input"]
        standard = (x - x.mean(-1, keepdim=True)) / x.std(-1, keepdim=True)
        scaled = x / x.square().mean(-1, keepdim=True).sqrt()
        return same(layer[f"{ATTENTION}.norm"], standard) and same(rms[f"{ATTENTION}.norm"], scaled)

    return always(step, holds) and step.shown_before.text("stage") != step.shown.text("stage")


def weights_gained(step):
    """As the page prints them."""
    before, after = (int(re.sub(r"\D", "", each.text("weight-count"))) for each in (step.shown_before, step.shown))
    return after - before


def weights_of(step, ending):
    """How many the parts whose paths end so have, before and after the task."""
    networks = (run(each.request).plan.checkpoint.network for each in (step.step.page, step.step.ending))
    parts = ([part for path, part in network.named_modules() if path.endswith(ending)] for network in networks)
    return [sum(weight.numel() for part in each for weight in part.parameters()) for each in parts]


def count_of_norms(step):
    return sum(bool(value.norm) for value in step.model.named_values.values())


def adds_a_table_of(step):
    """How many positions the step's first model has vectors for."""
    before = step.before
    assert same(before["embeddings.output"], before["embeddings.scaled"] + before["embeddings.positions"])
    return weights_of(step, "embeddings.positions")[0] // step.model.config.d_model


def turns_in_every_layer(step):
    names = {f"layers.{layer}.attention.{name}_rotated" for layer in range(step.after.layers) for name in "qk"}
    return names <= step.model.named_values.keys() and weights_of(step, "embeddings.positions")[1] == 0


def is_swiglu(step):
    def holds(_, after):
        up, gate, neurons = (after[f"layers.0.feed_forward.{name}"] for name in ("up", "gate", "activations"))
        return same(neurons, silu(up) * gate)

    return always(step, holds)


def feed_forward_grows_by_half(step):
    before, after = weights_of(step, "feed_forward")
    return abs(after / before - 1.5) < 0.01 and weights_gained(step) == after - before


def neighbours_share(step):
    def holds(own, shared):
        def is_shared(trace, name):
            return torch.equal(trace[f"{ATTENTION}.{name}"][::2], trace[f"{ATTENTION}.{name}"][1::2])

        found = [[is_shared(trace, name) for name in "qkv"] for trace in (own, shared)]
        return found == [[False, False, False], [False, True, True]]

    return always(step, holds)


def neighbours_attend_differently(step):
    def holds(_, shared):
        return (shared.attention[:, ::2] - shared.attention[:, 1::2]).abs().amax((2, 3)).min() > 0.1

    return always(step, holds)


def keys_and_values_halve(step):
    before, after = weights_of(step, (".key", ".value"))
    return before == 2 * after and weights_gained(step) == -after


def long_queries_saturate_only_without_the_norm(step):
    def largest_weight(request):
        hooks = {f"{ATTENTION}.q": lambda q: 100 * q}
        return model_of(request).run(request.text, hooks=hooks).attention[0].amax(-1).mean()

    pairs = [[each.request.change({"seed": seed}) for each in (step.step.page, step.step.ending)] for seed in SEEDS]
    return all(largest_weight(plain) > 0.9 > 0.6 > largest_weight(normed) for plain, normed in pairs)


def scores_are_bounded(step, width, bound):
    def holds(_, trace):
        sizes = torch.stack([trace[f"{ATTENTION}.{name}_rotated"].norm(dim=-1) for name in "qk"])
        return same(sizes, torch.tensor(width**0.5)) and trace[f"{ATTENTION}.scores"].abs().max() <= bound

    is_exact = step.model.config.head_width == width and width / width**0.5 == bound  # of parallel vectors
    return always(step, holds) and is_exact and step.shown.drawn("tensor").abs().max() <= bound
