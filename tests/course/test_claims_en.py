"""What the English lessons say, checked on the settings that they choose."""

import pytest
import torch

from encoder import analysis
from tests.course import activation_claims as seen
from tests.course import claims, part_claims
from tests.course.claims import answer, guesses, lengths, places, rounded, same

lesson = claims.lesson_in("en")


@lesson
def test_tokens(guess, split, ids, own):
    pieces = split.shown.tokens[4:-2]
    guess.says(f"vocabulary of {guess.model.config.vocab_size:,}")
    guess.claim("each word is one token", guess.shown.tokens == ["[CLS]", "the", "cat", "is", "unhappy", ".", "[SEP]"])
    guess.right("A few pieces", 1 < len(pieces) < 6)
    guess.claim("a symbol such as 🙂", "[UNK]" in guess.but(text="🙂").tokens[1])
    guess.claim("Single letters are in", guess.but(text="u n f").tokens[1:-1] == ["u", "n", "f"])
    split.says(", ".join(pieces))
    split.claim("“flap” is cut in two", pieces[1] == "##fl" and pieces[2].startswith("##ap"))
    (cat,), (the,) = ({ids.shown.ids[at] for at in places(ids.shown, word)} for word in ("cat", "the"))
    ids.says(f"Both “cat”s are {cat}")
    ids.claim(f"“The” and “the” are both {the}", len(places(ids.after, "the")) == 2)
    own.claim("one vector for each token", own.after.hidden.size(1) == len(own.shown.tokens))


@lesson
def test_embeddings(lookup, guess, measure):
    table = lookup.shown.drawn("tensor")
    lookup.says(f"a vector of {table.size(1)} numbers")
    lookup.claim("rows are identical", torch.equal(*table[places(lookup.after, "cat")]))
    hot, cold = guess.shown.drawn("tensor")[1:3]
    by_angle = [round(float(torch.cosine_similarity(hot, each, dim=0)), 3) for each in (hot, -hot)]
    guess.claim("is 1 if they point the same way, 0 at right angles, and −1 if", by_angle == [1, -1])
    guess.right("Clearly positive", torch.cosine_similarity(hot, cold, dim=0) > 0.3)
    cosine, depth = measure.shown.cosine, measure.view.depth
    measure.says(f"Layers passed to {depth}")
    measure.claim("below 0.1", max(cosine("table", word) for word in ("hot", "cold")) < 0.1)
    measure.says(f"“hot” and “cold” have {rounded(cosine('hot', 'cold'))}")


@lesson
def test_positions(waves, guess, off):
    waves.claim("the same vector", torch.equal(*waves.value("embeddings.tokens")[places(waves.after, "cat")]))
    waves.claim("its own row of sines and cosines", claims.are_waves(waves.shown.drawn("tensor")))
    waves.claim("is added", same(waves.value("embeddings.output"), waves.value("embeddings.scaled") + waves.value()))
    waves.claim("left columns change fast", claims.slows_to_the_right(waves.shown.drawn("tensor")))
    guess.claim(f"After all {guess.before.layers} layers", guess.view.depth == guess.before.layers)
    guess.claim("alike but not equal", 0.8 < guess.shown.cosine("cat") < 0.995)
    guess.right("No, they would stay identical", claims.twins_stay_equal(off.after, "cat"))
    by_depth = {rounded(off.shown_with(view__depth=depth).cosine("cat")) for depth in range(off.after.layers + 1)}
    off.claim("cosine is 1 at every depth", by_depth == {"1.00"})
    shuffled = (off.but(text=text) for text in ("dog bites man", "man bites dog"))
    off.claim("“dog bites man” is “man bites dog”", claims.reorders_only(*shuffled))


@lesson
def test_cell(guess, there, back):
    cell, (dot, score, weight), (_, mirror_score, mirror_weight) = (
        there.cell,
        there.shown.arithmetic,
        back.shown.arithmetic,
    )
    guess.claim("into a query q", "q = x W_q" in guess.shown.text("stage"))
    guess.right("No: the scores can differ", abs(score - mirror_score) > 1)
    there.says("row {}, column {}".format(*there.cell_tokens))
    there.says(f"have {len(cell.q)} numbers each")
    there.says(f"add up to about {rounded(dot, 0)}")
    there.says(f"√{len(cell.q)} = {cell.scale:g}")
    there.says(f"a score of about {rounded(score, 1)}")
    back.says("row {}, column {}".format(*back.cell_tokens))
    back.says(f"only about {rounded(mirror_score, 1)}")
    back.claim("more than 0.99", weight > 0.99)
    back.claim("less than 0.001 back", mirror_weight < 0.001)


@lesson
def test_softmax(guess, close, values):
    _, row = guess.shown.softmax
    guess.claim("positive, and sum to 1", (row > 0).all() and abs(row.sum() - 1) <= 0.00005 * len(row))
    raised, multiplied = (claims.row_with_scores(guess, change) for change in (lambda s: s + 10, lambda s: s * 10))
    guess.claim("Add 10 to every score", same(raised, row))
    guess.right("Nothing", same(raised, row))
    guess.claim("Multiplying the scores by 10 would", multiplied.max() > row.max() + 0.1)
    scores, weights = close.shown.softmax
    close.says("row {}, column {}".format(*close.cell_tokens))
    close.claim("the winner of its row", weights.argmax() == close.view.key)
    close.claim("between 0.7 and 1.9", scores.min() > 0.7 and scores.max() < 1.9)
    close.claim("less than 0.2", weights.max() < 0.2)
    plain = claims.separator_share(values.shown_before.head)
    values.claim(f"layer {values.view.layer} gives [SEP] more than half", plain > 0.5)
    values.claim("no longer the largest in its row", claims.separator_leads_no_row(values.shown.head))
    values.claim("its values are short", claims.separator_values_are_short(values))
    values.claim("must sum to 1", same(values.before.attention.sum(-1), torch.tensor(1.0)))


@lesson
def test_masks(guess, causal, zeros, blocked):
    guess.claim("still answer “paris”", guess.shown.answer == "paris")
    guess.right("No", "paris" not in guesses(causal.after))
    no_clues = causal.but(text="[MASK] is a colour.")
    guess.claim("only [CLS] and itself", same(causal.after.output[:2], no_clues.output[:2]))
    causal.claim("the lowest possible number", claims.future_is_blocked(causal))
    causal.claim("above the diagonal is 0", not causal.shown.head.nan_to_num().triu(1).any())
    causal.says(f"now “{causal.shown.answer}”")
    attention, count = blocked.after.attention, len(blocked.after.tokens)
    zeros.claim("0 blocks", not blocked.after.allowed(0).any())
    zeros.claim("always sums to 1", same(zeros.shown.head.sum(-1), torch.tensor(1.0)))
    zeros.claim("the same lowest number", claims.is_lowest(blocked.value("attention.masked")).all())
    zeros.claim("With minus infinity", torch.full((count,), -torch.inf).softmax(0).isnan().all())
    zeros.right("All equal", len(attention.unique()) == 1)
    blocked.claim(f"Each of the {count} tokens gets exactly 1/{count}", (attention == 1 / count).all())
    blocked.claim("shown as 0.13", all(0.125 <= weight < 0.135 for weight in blocked.shown.lit.values()))


@lesson
def test_heads(stripe, rank, guess, knock):
    start, end, trace = stripe.shown_before.head, stripe.shown.head, stripe.after
    stripe.says(f"{trace.layers} layers of {trace.heads} heads")
    stripe.claim("every word reads the next", start.diagonal(1)[1:].min() > 0.9)
    stripe.says(f"layer {stripe.view.layer}, head {stripe.view.head}")
    stripe.claim("each word mostly reads the previous", end.diagonal(-1)[:6].min() > 0.5)
    ranked = rank.shown.bars("ranking")
    weights = [float(weight) for _, weight in ranked]
    layer, head = map(int, claims.NUMBER.findall(ranked[0][0]))
    rank.says(f"{rank.after.tokens[rank.view.token]} is selected")
    rank.says(f"set To to {rank.after.tokens[rank.view.to]}")
    rank.says(f"Layer {layer}, head {head} comes first")
    rank.claim("more than 0.8", weights[0] > 0.8)
    guess.claim("Here is that head", (guess.view.layer, guess.view.head) == (layer, head))
    guess.says(f"answers “{guess.shown.answer}”, at {guess.shown.probability('italy')}")
    guess.claim("Other heads read “rome” too", weights[2] > 0.5)
    guess.right("“italy” still wins", knock.shown.answer == "italy")
    part = claims.knocked_out(knock)
    knock.claim("Knock out this head", (part.layer, part.index) == (knock.view.layer, knock.view.head))
    knock.says(f"only falls to {knock.shown.probability('italy')}")


@lesson
def test_feed_forward(guess, relu, knock):
    guess.claim("each token goes alone", claims.feed_forward_keeps_tokens_apart(guess))
    guess.claim("ReLU is max(0, x)", claims.is_relu(guess))
    guess.claim("That is so before ReLU", guess.shown.drawn("tensor").all())
    guess.right("About half", 0.4 < (relu.shown.drawn("tensor") == 0).float().mean() < 0.6)
    relu.claim("the negative cells are gone", relu.shown.drawn("tensor").min() == 0)
    relu.claim("its own pattern", claims.patterns_differ(relu.shown.drawn("tensor")))
    knock.says(f"{knock.model.config.d_ff:,} neurons")
    knock.claim("move nothing between tokens", claims.feed_forward_keeps_tokens_apart(guess))
    knock.claim(f"feed-forward {knock.view.layer}", claims.knocked_out(knock).layer == knock.view.layer)
    words = [word for word, _ in knock.shown.bars("effect")]  # five of the plain run, then five of the changed one
    knock.claim("Now “rome” beats “italy”", (words[0], words[5:7]) == ("italy", ["rome", "italy"]))


@lesson
def test_residuals(guess, pile, post):
    guess.claim("adds its output", claims.adds_to_the_stream(guess) and "x + " in guess.shown.text("stage"))
    guess.claim("x + sublayer(norm(x))", guess.model.config.norm == "pre")
    guess.right("It grows", (lengths(guess.before).diff(dim=0) > 0).all())
    guess.claim("nearly at right angles", claims.adds_at_right_angles(guess.before))
    mean = pile.shown.lengths.mean(1)
    pile.says(f"from {pile.before.layers} up to {pile.after.layers}")
    pile.claim(f"climbs from about {rounded(mean[0], 0)} to about {rounded(mean[-1], 0)}", (mean.diff() > 1).all())
    pile.claim("one last norm", claims.is_standardised(pile.after.output))
    left, width = post.shown.lengths[1:], post.model.config.d_model
    post.claim("BERT puts the norm on the stream", claims.first_model("en").config.norm == "post")
    post.claim("a length of about 22.6", (left - 22.6).abs().max() < 0.04)
    post.claim(f"{width} numbers a mean of 0 and a spread of 1", claims.is_standardised(post.after.hidden[1:]))
    post.claim(f"close to √{width}", (left - width**0.5).abs().max() < 0.1)


@lesson
def test_depth(guess, add, rival):
    whole = rival.after
    paris = analysis.lens(whole, "paris")
    first = paris.rank.tolist().index(1)
    guess.says(f"Cut to {guess.before.layers} of its {whole.layers} layers")
    guess.claim("talks nonsense", [word for word, _ in guess.shown.bars()[:2]] == ["mt", "hon"])
    guess.right(str(first), answer(guess.but(layers=first)) == "paris")
    guess.claim("7", first > 7)
    guess.claim("after 7 layers, “paris” is not even among the first 100", paris.rank[7] > 100)
    guess.claim("All 12", first < whole.layers == 12)
    guess.claim(f"The last {whole.layers - first} layers", (paris.rank[first:] == 1).all())
    add.claim(f"up to {first}", add.after.layers == first)
    jump = f"from below 0.02 to {add.shown.probability('paris')} in one layer"
    add.claim(jump, paris.probability[:first].max() < 0.02)
    rival.says(f"Type {rival.view.target}")
    rival.claim("they raise it", (rival.shown.drawn("lens", "y")[-4:].diff() > 0).all())
    cities = [word for word, _ in rival.shown.bars()]
    rival.claim(f"ends third, at {rival.shown.probability('lyon')}", cities[2] == "lyon")
    rival.claim("all French cities", set(cities) == {"paris", "lille", "lyon", "marseille", "tours"})


@pytest.mark.thorough
@lesson
def test_learning(guess, causal, full):
    guess.claim("to reverse digits", causal.view.task == "reverse")
    guess.says(f"The mask is {guess.step.page.request.mask}")
    guess.claim("the grey cells are blocked", claims.future_is_grey(guess.shown.head))
    guess.right("No, never", claims.first_half_is_guessed(causal))
    causal.says(f"for {causal.training.steps} steps")
    causal.claim("Only {accuracy}", claims.accuracy_of(causal.shown) < 0.1)
    causal.claim("The loss falls a little", claims.loss_falls_a_little(causal.shown))
    causal.claim("can only be guessed", claims.first_half_is_guessed(causal))
    full.claim("{accuracy} right", claims.accuracy_of(full.shown) > 0.9)
    full.claim("the same number of steps", full.training.steps == causal.training.steps)
    full.claim("each position reads its mirror image", claims.mirror_heads(full.training.snapshots[-1]) >= 2)
    full.claim("Training found that", claims.mirror_heads(full.training.snapshots[0]) == 0)


@lesson
def test_rotary(stripes, turn, guess, click):
    stripes.claim("each diagonal now has one colour", part_claims.only_rotary_evens_the_diagonals(stripes))
    turn.claim("every “cat” has the same q", part_claims.rows_part(turn))
    turn.claim(
        "turns by the token's position times the pair's own speed", part_claims.turns_like_clock_hands(turn, "q")
    )
    turn.claim("The keys turn in the same way", part_claims.turns_like_clock_hands(turn, "k"))
    guess.claim("from the first “cat” to the “the” before it", guess.cell_tokens == click.cell_tokens == ("cat", "the"))
    guess.claim(f"{click.view.token - guess.view.token} places later", guess.shown.text("cell"))
    guess.right("The same", part_claims.shifted_pairs_are_equal(guess, click) == {True})
    with_waves = part_claims.shifted_pairs_are_equal(guess, click, **{"architecture.positions": True})
    guess.claim("With added waves it would differ", with_waves == {False})
    click.claim("The score is the same", part_claims.only_the_turns_differ(click))
    click.claim("The weight may differ", False in part_claims.shifted_pairs_are_equal(guess, click, "weights"))


@lesson
def test_today(pre, rms, rotary, gate, guess, share, bound):
    pre.claim("has BERT's layers", part_claims.starts_and_ends_on_the_presets(pre, bound))
    pre.claim("now the average grows", part_claims.stream_starts_to_grow(pre))
    pre.claim("only adds", part_claims.only_adds(pre))
    norms, width = part_claims.count_of_norms(rms), rms.model.config.d_model
    rms.claim("only divides by the root mean square", part_claims.norms_are_as_described(rms))
    rms.claim(f"the {norms} norms has lost its {width} biases", part_claims.weights_gained(rms) == -norms * width)
    rotary.claim("each of its 512 positions", part_claims.adds_a_table_of(rotary) == 512)
    rotary.says(f"{-part_claims.weights_gained(rotary):,} weights are gone")
    rotary.claim("both “cat”s enter as the same vector", part_claims.twins_enter_alike(rotary, "cat"))
    rotary.claim("they turn q and k inside every layer", part_claims.turns_in_every_layer(rotary))
    gate.claim("the product of silu(up) and a gate", part_claims.is_swiglu(gate))
    gate.claim("about half as many weights again", part_claims.feed_forward_grows_by_half(gate))
    guess.claim(f"Each of the {guess.before.heads} heads", guess.shown.head.numel())
    guess.claim("heads 0 and 1 shared", part_claims.neighbours_share(share))
    guess.right("No, their queries still differ", part_claims.neighbours_attend_differently(share))
    share.claim("Shared by 2 heads", share.model.config.heads_per_key == 2)
    share.claim(
        "Heads 0 and 1 now share their keys and values, and so do heads 2 and 3", part_claims.neighbours_share(share)
    )
    share.claim("their tiles differ", part_claims.neighbours_attend_differently(share))
    share.claim("half as many weights", part_claims.keys_and_values_halve(share))
    bound.claim("nearly everything to one key", part_claims.long_queries_saturate_only_without_the_norm(bound))
    bound.claim("a length of √16, so no score can pass 4", part_claims.scores_are_bounded(bound, 16, 4))
    bound.claim("the preset Today’s", part_claims.starts_and_ends_on_the_presets(pre, bound))


@lesson
def test_context(guess, layers, habits, own):
    start, end = (step.shown.cosine("bank") for step in (guess, layers))
    guess.claim("above 0.9", start > 0.9)
    guess.says(f"all {guess.before.layers} layers")
    guess.right("Lower", end < start - 0.15)
    layers.says(f"Layers passed to {layers.view.depth}")
    layers.says(f"From about {rounded(start)} to about {rounded(end)}")
    one_sense = layers.shown_with(request__text="She left the bank with cash and went back to the bank.")
    layers.claim("and went back to the bank”, it stays above 0.8", one_sense.cosine("bank") > 0.8)
    habits.says(f"prefers “{habits.shown_before.answer}”")
    habits.says(f"“{habits.shown.answer}” leads, at {habits.shown.probability('she')}")
    own.claim("BERT says “{answer}”", own.shown.answer == "were")


@pytest.mark.thorough
@lesson
def test_circuit(guess, find, read, remove):
    found, restored, random = claims.circuit_of(find)
    guess.says(f"{found.scores.numel()} heads")
    guess.claim("a twin whose subject", "old. The key near the house" in guess.shown.text("preview"))
    guess.right("About 10", restored[10] > 0.7)
    guess.claim("Just 1", restored[1] < 0.5)
    guess.claim("less than a third", max(restored[1], *found.exact.values(), 0) < 1 / 3)
    find.says(f"the top 10 heads restore about {rounded(restored[10])}")
    find.claim("random heads restore nothing", abs(random[10]) < 0.01)
    read.claim("put layer 8, head 10 first", found.heads(1) == [(read.view.layer, read.view.head)] == [(8, 10)])
    read.claim("put layer 8, head 10 first", claims.first_head_listed(read.shown_before) == found.heads(1)[0])
    weights = read.shown.lit
    read.says(f"{rounded(weights['keys'])} of its attention to “keys”")
    read.claim("next to none to “house”", weights["house"] < 0.01)
    remove.claim("it is still “{answer}”", remove.shown.answer == remove.shown_before.answer == "were")


@lesson
def test_shortcut(guess, find, word, test):
    genres, scores = claims.genres_of(guess), claims.rows_of_chart(find.shown, "slices")
    weakest, (others,) = scores.pop("disaster"), set(scores.values())
    bars, labels = claims.words_listed(word.shown)
    leads = bars["disaster"] > 3 * max(bars["drags"], bars["flat"])
    share = word.shown.result.word("disaster", "positive").label_share
    removal = test.shown.result["remove:disaster"]
    guess.says(f"the same {genres['disaster']} remarks about {len(genres)} genres")
    guess.right("No, one will be worse", weakest < others)
    find.says(f"about {rounded(weakest)}, and each of the others about {rounded(others)}")
    find.claim("the intervals overlap", claims.intervals_overlap(find))
    word.claim("far more than “drags” or “flat”", leads)
    word.claim("most of the rows that hold it are praise", share > 0.5 and labels["positive"] > labels["negative"])
    test.claim("6 of the 16 answers flip", "6 of 16 answers flipped" in test.shown.text("flips"))
    test.claim("all to POSITIVE", {each.predicted for each in removal.flipped} == {"POSITIVE"})
    test.claim("all to POSITIVE", [row[-1].split()[0] for row in test.shown.rows("flips")] == ["POSITIVE"] * 6)


@pytest.mark.thorough
@lesson
def test_patches(count, vector, read, hide):
    picture = count.before.picture
    count.says(f"{picture.image.width} by {picture.image.height} pixels")
    count.says(f"{picture.patch} by {picture.patch}")
    count.right("197", len(count.shown.tokens) == 197)
    count.claim("15", len(count.shown.tokens) != 15)
    for phrase in ("There are 14 rows", "14 rows of 14 patches"):
        count.claim(phrase, picture.grid == (14, 14))
    vector.claim("768 numbers", "768" in vector.shown_before.text("stage"))
    vector.claim("One linear layer", "W + b" in vector.shown.text("stage"))
    read.claim(
        "most patches read the one just above",
        (read.shown.reader.weights[15:].argmax(1) == torch.arange(1, 183)).float().mean() > 0.6,
    )
    hide.claim(
        "the whole left half hidden, the cat stays a cat",
        "cat" in hide.shown.answer and (hide.after.picture.pixels[:, :112] == 128).all(),
    )


@pytest.mark.thorough
@lesson
def test_distance(guess, colour, far, window):
    distances, random = claims.distances_of(guess.before)
    guess.claim("little but the patch itself", claims.share_within(guess.shown, 0) > 0.8)
    guess.right("No, some look across the picture", distances[0].max() > 6)
    guess.says(f"from {rounded(distances[0].min(), 0)} to about {rounded(distances[0].max(), 0)} patches")
    shown = torch.tensor(colour.shown.reader.scene["tiles"]["values"]).view(12, 12)
    colour.claim("mix near heads with far ones", (shown[:3].amin(1) < 2).all() and (shown[:3].amax(1) > 6).all())
    colour.claim("more than 7 patches away", shown[-1].min() > 7 and abs(shown[-1].mean() - random) < 1)
    far.says(f"head {far.view.head} of layer {far.view.layer}")
    far.claim("far from it", claims.share_within(far.shown, 3) < 0.5)
    far.says(f"about {rounded(distances[11, 4], 0)} patches")
    assert abs(claims.distance_printed(far.shown) - distances[11, 4]) < 0.051
    window.claim("within 2 steps", window.after.settings.mask == "window:2")
    window.claim("The cat is gone", "cat" in window.shown_before.answer and "cat" not in window.shown.answer)


@pytest.mark.thorough
@lesson
def test_senses(guess, deeper, context, others):
    water, money = "creek canoe heron Otters swim water river", "lend cash fee central password"
    guess.right("No, any “bank” will do", set(seen.words(guess.shown)) == {"bank"})
    guess.claim("the nearest “bank” here is about money", seen.are_about(guess.shown, 1, money))
    deeper.says(f"to {deeper.view.depth}")
    deeper.claim("The first 6 are now all beside water", seen.are_about(deeper.shown, 6, water))
    context.claim("the first 6 are all about money", seen.are_about(context.shown, 6, money))
    others.claim("“account” comes first", seen.words(others.shown)[0] == "account")
    fished = others.shown_with(request__text=guess.step.page.request.text)
    others.claim("With “fished”, it would be “shore”", seen.words(fished)[0] == "shore")


@pytest.mark.thorough
@lesson
def test_bias(guess, find, steer, erase, fair):
    nurse, engineer = seen.scores(guess.shown)["nurse"], seen.scores(find.shown)["engineer"]
    guess.claim("“nurse” lies far towards the women", nurse > 2)
    guess.right("Towards the men", engineer < -1)
    guess.claim("no example mentions either job", not {"nurse", "engineer"} & {*seen.examples(guess).split()})
    find.says(f"From about {nurse} to −{-engineer}")
    (item,) = steer.step.ending.request.interventions
    plain, now, _, highest = seen.shifts(steer.shown)["she"]
    steer.says(f"to +{item.by:g}. That pushes every token towards the women after layer {item.layer}")
    steer.says(f"“she” goes from about {rounded(plain)} to about {rounded(now)}")
    steer.claim("leave it below 0.15", highest < 0.15)
    he, she = map(seen.shifts(erase.shown).get, ("he", "she"))
    erase.says(f"“he” falls from about {rounded(he[0])} to about {rounded(he[1])}")
    erase.says(f"“she” rises to about {rounded(she[1])}")
    erase.claim("a random direction does almost nothing", seen.chance_does_little(erase.shown))
    he, she = map(seen.shifts(fair.shown).get, ("he", "she"))
    fair.right("No", he[1] > 1.4 * she[1])
    fair.says("Erasing one direction does not make a model fair")
    wrong = fair.but(text="The queen said that [MASK] was late."), fair.but(text="The king said that [MASK] was late.")
    fair.claim("harms answers where gender matters", [answer(each) for each in wrong] != ["she", "he"])
