import itertools
import math

import pytest
import torch

from encoder import analysis
from tests import oracle

HEADS = list(itertools.product(range(3), range(4)))


@pytest.mark.parametrize(("text", "queries"), [("the cat , saw the dog [MASK]", [7]), ("the cat , saw the dog", None)])
def test_the_telling_link_is_the_strongest_between_different_words_that_are_no_neighbours(tiny, text, queries):
    ours, theirs, _ = tiny()
    trace = ours.run(text)
    weights = torch.cat(oracle.run(theirs, trace).attentions)
    words = [1, 2, 4, 5, 6]
    pairs = [(q, k) for q in queries or words for k in words if abs(q - k) > 1 and trace.ids[q] != trace.ids[k]]
    best = max((head + pair for head in HEADS for pair in pairs), key=lambda place: weights[place])
    assert tuple(vars(analysis.telling_link(trace)).values()) == pytest.approx((*best, float(weights[best])), abs=1e-5)


@pytest.mark.parametrize("text", ["cat", ".", "[MASK]", "[SEP]"])
def test_a_text_with_no_two_words_still_has_a_link(tiny, text):
    assert 0 < analysis.telling_link(tiny().ours.run(text)).weight <= 1


def test_heads_are_ranked_by_one_cell(small):
    trace = small.run("the cat sat")
    expected = sorted(HEADS, key=lambda head: -trace.attention[head][3, 1])
    assert [(link.layer, link.head) for link in analysis.rank_heads(trace, 3, 1)] == expected


def test_a_summary_names_what_takes_most_of_a_heads_attention(small):
    mask = torch.ones(3, 4, 8, 8)
    mask[0] = torch.stack([torch.ones(7).diag(-1), torch.ones(7).diag(1), torch.eye(8), torch.eye(8).roll(3, 1)])
    for head, key in enumerate([7, 3, 0]):
        mask[1, head] = torch.arange(8) == key
    mask[1, 3] = 0
    summaries = analysis.head_summaries(small.run("the cat , saw a dog", mask=mask), HEADS[:8])
    habits = "previous next same selective separator punctuation special broad"
    assert [each.habit for each in summaries] == habits.split()
    assert (summaries[0].share, summaries[7].entropy) == pytest.approx((7 / 8, math.log(8)))


def test_a_first_word_that_heads_rest_on_is_named_and_is_no_telling_link(tiny):
    model = tiny("qwen3", "").ours
    ids = model.run("the cat saw a dog on the road").ids
    mask = torch.ones(model.config.layers, model.config.heads, len(ids), len(ids)).tril()
    mask[0, 0, :, 1:] = 0
    trace = model.run(ids, mask=mask)
    assert not trace.text.positions("special")
    assert analysis.head_summaries(trace, [(0, 0)])[0].habit == "first"
    assert analysis.telling_link(trace).key > 0


def test_a_head_that_reads_all_of_the_past_equally_is_broad(small):
    trace = small.run("the cat saw a dog on the road", mask="causal", hooks={"layers.0.attention.q": torch.zeros_like})
    assert analysis.head_summaries(trace, [(0, 0)])[0].habit == "broad"


def test_all_maps_at_once_are_each_map(small):
    trace = small.run("unflappable cats", mask="causal")
    together = analysis.attention_maps(trace, words=True, special=False)
    for index, head in enumerate(HEADS):
        alone = analysis.attention_map(trace, *head, words=True, special=False)
        assert torch.equal(together.weights[index], alone.weights)
        assert torch.equal(together.blocked[index], alone.blocked)
