"""What the Chinese lessons say, checked on the settings that they choose."""

import pytest
import torch

from encoder import analysis
from tests.course import activation_claims as seen
from tests.course import claims, part_claims
from tests.course.claims import answer, lengths, places, rounded, same

lesson = claims.lesson_in("zh")


@lesson
def test_tokens(guess, rare, ids, own):
    guess.claim("一个汉字就是一个词元", guess.shown.tokens == ["[CLS]", *guess.step.page.request.text, "[SEP]"])
    guess.says(f"只有 {guess.model.config.vocab_size} 项")
    guess.right("记作“不认识”", "犇 [UNK]" in rare.after.tokens)
    rare.claim("页面上还标着原字", "犇 [UNK]" in rare.shown.tokens)
    rare.claim("“王犇”和“王龘”是同一个名字", rare.but(text="他叫王龘。").ids == rare.after.ids)
    first, second = (ids.shown.ids[at] for at in places(ids.shown, "花"))
    ids.claim(f"两个“花”都是 {first}", first == second)
    own.claim("每个词元配一个向量", own.after.hidden.size(1) == len(own.shown.tokens))


@lesson
def test_embeddings(lookup, guess, measure):
    table = lookup.shown.drawn("tensor")
    lookup.says(f"{table.size(1)} 维的向量")
    lookup.claim("完全相同", torch.equal(*table[places(lookup.after, "花")]))
    cold, hot, book = guess.shown.drawn("tensor")[1:4]
    by_angle = [round(float(torch.cosine_similarity(cold, each, dim=0)), 3) for each in (cold, -cold)]
    guess.claim("同向是 1，垂直是 0，反向是 −1", by_angle == [1, -1])
    guess.right("明显大于零", torch.cosine_similarity(cold, hot, dim=0) > 0.3)
    guess.claim("“冷”和“书”才是这样", torch.cosine_similarity(cold, book, dim=0).abs() < 0.1)
    cosine, depth = measure.shown.cosine, measure.view.depth
    measure.says(f"拖到 {depth}")
    measure.claim("都不到 0.1", max(cosine("书", each) for each in "冷热") < 0.1)
    measure.says(f"“冷”和“热”有 {rounded(cosine('冷', '热'))}")


@lesson
def test_positions(waves, guess, off):
    waves.claim("一模一样", torch.equal(*waves.value("embeddings.tokens")[places(waves.after, "猫")]))
    waves.claim("自己的一行正弦、余弦值", claims.are_waves(waves.shown.drawn("tensor")))
    added = waves.value("embeddings.scaled") + waves.value()
    waves.claim("加在词元向量上", same(waves.value("embeddings.output"), added))
    waves.claim("左边的列变得快", claims.slows_to_the_right(waves.shown.drawn("tensor")))
    guess.says(f"经过 {guess.view.depth} 层")
    guess.claim("相似，但不相同", 0.8 < guess.shown.cosine("猫") < 0.995)
    guess.right("不能，两个向量始终相同", claims.twins_stay_equal(off.after, "猫"))
    by_depth = {rounded(off.shown_with(view__depth=depth).cosine("猫")) for depth in range(off.after.layers + 1)}
    off.claim("余弦都是 1", by_depth == {"1.00"})
    off.claim("“猫追狗”和“狗追猫”成了一回事", claims.reorders_only(off.but(text="猫追狗"), off.but(text="狗追猫")))


@lesson
def test_cell(guess, there, back):
    cell, (dot, score, weight), (_, mirror_score, mirror_weight) = (
        there.cell,
        there.shown.arithmetic,
        back.shown.arithmetic,
    )
    guess.claim("算出查询 q", "q = x W_q" in guess.shown.text("stage"))
    guess.right("不一定", abs(score - mirror_score) > 1)
    there.says("{}这一行、{}这一列".format(*there.cell_tokens))
    there.says(f"各有 {len(cell.q)} 维")
    there.says(f"约为 {rounded(dot, 0)}")
    there.says(f"√{len(cell.q)} = {cell.scale:g}")
    there.says(f"得分约为 {rounded(score, 1)}")
    back.says("{}这一行、{}这一列".format(*back.cell_tokens))
    back.claim("得分成了负数", mirror_score < 0)
    back.claim("0.99 以上", weight > 0.99)
    back.claim("不到 0.001", mirror_weight < 0.001)


@lesson
def test_softmax(guess, close, values):
    _, row = guess.shown.softmax
    guess.claim("都是正数，加起来等于 1", (row > 0).all() and abs(row.sum() - 1) <= 0.00005 * len(row))
    raised, multiplied = (claims.row_with_scores(guess, change) for change in (lambda s: s + 10, lambda s: s * 10))
    guess.claim("都加 10 分", same(raised, row))
    guess.right("不变", same(raised, row))
    guess.claim("都乘以 10 才会变大", multiplied.max() > row.max() + 0.1)
    scores, weights = close.shown.softmax
    best, second = scores.topk(2).values
    close.claim("在猫这一行", close.cell_tokens == ("猫", "猫"))
    close.claim("得分最高的是它自己", scores.argmax() == close.view.token)
    close.claim("高不到 0.5 分", best - second < 0.5)
    close.says(f"权重只有约 {rounded(weights.max())}")
    plain = claims.separator_share(values.shown_before.head)
    values.claim(f"第 {values.view.layer} 层平均把一半以上", plain > 0.5)
    values.claim("不再是这一行里最大的", claims.separator_leads_no_row(values.shown.head))
    values.claim("值向量很短", claims.separator_values_are_short(values))
    values.claim("凑满 1", same(values.before.attention.sum(-1), torch.tensor(1.0)))


@lesson
def test_masks(guess, causal, zeros, blocked):
    guess.says(f"量词“{guess.shown.answer}”")
    guess.right("不能", answer(causal.after) != "本")
    guess.claim(
        "一匹马、一辆车", [answer(guess.but(text=f"我买了一[MASK]{noun}。")) for noun in "马车"] == ["匹", "辆"]
    )
    other_noun = causal.but(text="我买了一[MASK]马。")
    guess.claim("前面的字同样看不到它", same(causal.after.output[:6], other_noun.output[:6]))
    causal.claim("换成了最小的数", claims.future_is_blocked(causal))
    causal.claim("对角线上方的权重全是 0", not causal.shown.head.nan_to_num().triu(1).any())
    causal.claim("“本”跌出了前五名", "本" not in dict(causal.shown.bars()))
    attention, count = blocked.after.attention, len(blocked.after.tokens)
    zeros.claim("0 表示屏蔽", not blocked.after.allowed(0).any())
    zeros.claim("全为 0 的掩码", not blocked.after.allowed(0).any())
    zeros.claim("总是 1", same(zeros.shown.head.sum(-1), torch.tensor(1.0)))
    zeros.claim("同一个最小的数", claims.is_lowest(blocked.value("attention.masked")).all())
    zeros.claim("换成负无穷，确实会这样", torch.full((count,), -torch.inf).softmax(0).isnan().all())
    zeros.right("全都相等", len(attention.unique()) == 1)
    blocked.claim("全为 0", not blocked.after.allowed(0).any())
    blocked.claim(f"{count} 个词元各得 1/{count}", (attention == 1 / count).all())
    blocked.claim("显示为 0.13", all(0.125 <= weight < 0.135 for weight in blocked.shown.lit.values()))


@lesson
def test_heads(stripe, rank, guess, knock):
    start, end, trace = stripe.shown_before.head, stripe.shown.head, stripe.after
    stripe.says(f"有 {trace.layers} 层，每层 {trace.heads} 个")
    stripe.claim("看得很分散", start[1:-1].max() < 0.5)
    stripe.says(f"第 {stripe.view.layer} 层第 {stripe.view.head} 头")
    stripe.claim("几乎每个字都盯着前一个字", end.diagonal(-1)[1:7].min() > 0.9)
    ranked = rank.shown.bars("ranking")
    weights = [float(weight) for _, weight in ranked]
    layer, head = map(int, claims.NUMBER.findall(ranked[0][0]))
    rank.says(f"{rank.after.tokens[rank.view.token]} 已经选好")
    rank.says(f"把到设为{rank.after.tokens[rank.view.to]}")
    rank.says(f"排第一的是第 {layer} 层第 {head} 头")
    rank.claim("一半以上", weights[0] > 0.5)
    guess.claim("就是这个头", (guess.view.layer, guess.view.head) == (layer, head))
    guess.says(f"填“{guess.shown.answer}”，概率是 {guess.shown.probability('东')}")
    guess.claim("不止这一个", weights[1] > 0.3)
    guess.right("仍然填“东”", knock.shown.answer == "东")
    part = claims.knocked_out(knock)
    knock.claim("敲除这个头", (part.layer, part.index) == (knock.view.layer, knock.view.head))
    knock.says(f"仍有 {knock.shown.probability('东')}")


@lesson
def test_feed_forward(guess, relu, knock):
    guess.claim("每个词元单独通过", claims.feed_forward_keeps_tokens_apart(guess))
    guess.claim("max(0, x)", claims.is_relu(guess))
    guess.claim("过 ReLU 之前是这样", guess.shown.drawn("tensor").all())
    guess.right("一半左右", 0.4 < (relu.shown.drawn("tensor") == 0).float().mean() < 0.6)
    relu.claim("负数都没了", relu.shown.drawn("tensor").min() == 0)
    relu.claim("自己的图案", claims.patterns_differ(relu.shown.drawn("tensor")))
    knock.says(f"{knock.model.config.d_ff} 个神经元")
    knock.claim("不在词元之间传递信息", claims.feed_forward_keeps_tokens_apart(guess))
    knock.claim(f"敲除第 {knock.view.layer} 层", claims.knocked_out(knock).layer == knock.view.layer)
    bars = knock.shown.bars("effect")  # five of the plain run, then five of the changed one
    knock.says("从 {} 跌到 {}".format(*(number for word, number in bars if word == "本")))
    knock.says(f"“{bars[5][0]}”成了第一")


@lesson
def test_residuals(guess, pile, post):
    guess.claim("只往上加", claims.adds_to_the_stream(guess) and "x + " in guess.shown.text("stage"))
    guess.claim("x + 子层(归一化(x))", guess.model.config.norm == "pre")
    guess.right("越来越长", (lengths(guess.before).diff(dim=0) > 0).all())
    guess.claim("近乎垂直", claims.adds_at_right_angles(guess.before))
    mean = pile.shown.lengths.mean(1)
    pile.says(f"从 {pile.before.layers} 拖到 {pile.after.layers}")
    pile.claim("从不到 30 一直涨到 70 以上", mean[0] < 30 and mean[-1] > 70 and (mean.diff() > 1).all())
    pile.claim("再做一次归一化", claims.is_standardised(pile.after.output))
    left, width = post.shown.lengths[1:], post.model.config.d_model
    post.claim("BERT 把归一化放在主路上", claims.first_model("zh").config.norm == "post")
    post.claim("都约为 22.6", (left - 22.6).abs().max() < 0.04)
    post.claim(f"{width} 个分量的均值为 0、标准差为 1", claims.is_standardised(post.after.hidden[1:]))
    post.claim(f"接近 √{width}", (left - width**0.5).abs().max() < 0.1)


@lesson
def test_depth(guess, add, rival):
    whole = rival.after
    east, north = analysis.lens(whole, "东"), rival.shown.drawn("lens", "y")
    guess.says(f"{whole.layers} 层只留 {guess.before.layers} 层")
    guess.claim("只会填句号", guess.shown.answer == "。")
    guess.says(f"加到 {add.after.layers} 层")
    guess.right("“北”", answer(add.after) == "北")
    guess.says(f"要到 {east.rank.tolist().index(1)} 层才填“东”")
    add.says(f"拖到 {add.after.layers}")
    add.says("“{}”和“{}”".format(*dict(add.shown.bars())))
    rival.says(f"输入{rival.view.target}")
    rival.claim("经过 9 层，“北”升到 0.6 以上", north[9] > 0.6)
    rival.claim(f"走完 {whole.layers} 层，却不到 0.01", north[-1] < 0.01)


@pytest.mark.thorough
@lesson
def test_learning(guess, causal, full):
    guess.claim("任务是倒序", causal.view.task == "reverse")
    guess.claim("用的是因果掩码", guess.step.page.request.mask == "causal")
    guess.claim("灰色的格子都被挡住了", claims.future_is_grey(guess.shown.head))
    guess.right("怎么练也学不会", claims.first_half_is_guessed(causal))
    causal.says(f"{causal.training.steps} 步")
    causal.claim("只有 {accuracy}", claims.accuracy_of(causal.shown) < 0.1)
    causal.claim("损失是降了一些", claims.loss_falls_a_little(causal.shown))
    causal.claim("前一半只能靠猜", claims.first_half_is_guessed(causal))
    full.claim("到了 {accuracy}", claims.accuracy_of(full.shown) > 0.9)
    full.claim("同样的步数", full.training.steps == causal.training.steps)
    full.claim("看着与自己对称的位置", claims.mirror_heads(full.training.snapshots[-1]) >= 1)
    full.claim("自己练出来的", claims.mirror_heads(full.training.snapshots[0]) == 0)


@lesson
def test_rotary(stripes, turn, guess, click):
    stripes.claim("每条对角线都成了同一种颜色", part_claims.only_rotary_evens_the_diagonals(stripes))
    turn.claim("每个“猫”的 q 都相同", part_claims.rows_part(turn))
    turn.claim("词元的位置乘以这根针的转速", part_claims.turns_like_clock_hands(turn, "q"))
    turn.claim("键也按同样的方式旋转", part_claims.turns_like_clock_hands(turn, "k"))
    guess.claim("第一个“猫”给它前面那个“小”", guess.cell_tokens == click.cell_tokens == ("猫", "小"))
    guess.claim(f"靠后 {click.view.token - guess.view.token} 个位置", guess.shown.text("cell"))
    guess.right("完全相同", part_claims.shifted_pairs_are_equal(guess, click) == {True})
    with_waves = part_claims.shifted_pairs_are_equal(guess, click, **{"architecture.positions": True})
    guess.claim("如果是加正弦波，得分确实会变", with_waves == {False})
    click.claim("得分没有变", part_claims.only_the_turns_differ(click))
    click.claim("权重可能不同", False in part_claims.shifted_pairs_are_equal(guess, click, "weights"))


@lesson
def test_today(pre, rms, rotary, gate, guess, share, bound):
    pre.claim("每一层都是 BERT 的结构", part_claims.starts_and_ends_on_the_presets(pre, bound))
    pre.claim("平均长度逐层增长", part_claims.stream_starts_to_grow(pre))
    pre.claim("只管往上加", part_claims.only_adds(pre))
    norms, width = part_claims.count_of_norms(rms), rms.model.config.d_model
    rms.claim("只除以均方根", part_claims.norms_are_as_described(rms))
    rms.claim(f"{norms} 处归一化，每处都少了 {width} 个偏置", part_claims.weights_gained(rms) == -norms * width)
    rotary.claim("512 个位置各学一个向量", part_claims.adds_a_table_of(rotary) == 512)
    rotary.says(f"{-part_claims.weights_gained(rotary):,} 个权重没有了")
    rotary.claim("两个“小”进入第一层时向量相同", part_claims.twins_enter_alike(rotary, "小"))
    rotary.claim("在每一层里直接转动 q 和 k", part_claims.turns_in_every_layer(rotary))
    gate.claim("两项的乘积", part_claims.is_swiglu(gate))
    gate.claim("权重多了约一半", part_claims.feed_forward_grows_by_half(gate))
    guess.claim(f"{guess.before.heads} 个头各有", guess.shown.head.numel())
    guess.claim("头 0 和头 1 共用", part_claims.neighbours_share(share))
    guess.right("不一样，查询仍然不同", part_claims.neighbours_attend_differently(share))
    share.claim("每 2 个头共用", share.model.config.heads_per_key == 2)
    share.claim("头 0 和头 1 共用键和值，头 2 和头 3 也是", part_claims.neighbours_share(share))
    share.claim("方块并不相同", part_claims.neighbours_attend_differently(share))
    share.claim("权重少了一半", part_claims.keys_and_values_halve(share))
    bound.claim("几乎全给一个键", part_claims.long_queries_saturate_only_without_the_norm(bound))
    bound.claim("√16；只要训练还没改动增益，得分就不会超过 4", part_claims.scores_are_bounded(bound, 16, 4))
    bound.claim("“当今主流”预设", part_claims.starts_and_ends_on_the_presets(pre, bound))


@lesson
def test_context(guess, layers, measure_word, own):
    start, end = (step.shown.cosine("花") for step in (guess, layers))
    guess.claim("0.9 以上", start > 0.9)
    guess.says(f"走完 {guess.before.layers} 层")
    guess.right("明显降低", end < start - 0.15)
    layers.says(f"拖到 {layers.view.depth}")
    layers.says(f"从约 {rounded(start)} 降到约 {rounded(end)}")
    one_sense = "他种花，也买了一朵花。"
    layers.says(one_sense)
    layers.claim("仍在 0.8 以上", layers.shown_with(request__text=one_sense).cosine("花") > 0.8)
    book, horse = measure_word.shown_before, measure_word.shown
    measure_word.says(f"“{book.answer}”换成了“{horse.answer}”，概率 {horse.probability('匹')}")
    own.claim("一个空只填一个字", len(own.shown.answer) == 1)


@pytest.mark.thorough
@lesson
def test_circuit(guess, find, read, remove):
    found, restored, random = claims.circuit_of(find)
    guess.says(f"{found.scores.numel()} 个头")
    guess.claim("每行是一对句子", "clean corrupt" in guess.shown.text("preview"))
    guess.right("10 个左右", restored[10] > 0.7)
    guess.claim("1 个就够", restored[1] < 0.5)
    guess.claim("不到三成", restored[1] < 0.3)
    find.says(f"前 10 个头恢复了约 {rounded(restored[10])}")
    find.claim("几乎毫无作用", abs(random[10]) < 0.03)
    read.claim("第 10 层第 4 头", found.heads(1) == [(read.view.layer, read.view.head)] == [(10, 4)])
    read.claim("第 10 层第 4 头", claims.first_head_listed(read.shown_before) == found.heads(1)[0])
    weights = read.shown.lit
    read.says(f"把 {rounded(weights['马'])} 的注意力给了“马”")
    remove.claim("仍然是“{answer}”", remove.shown.answer == remove.shown_before.answer == "匹")


@lesson
def test_shortcut(guess, find, word, test):
    genres, scores = claims.genres_of(guess), claims.rows_of_chart(find.shown, "slices")
    weakest, (others,) = scores.pop("disaster"), set(scores.values())
    bars, labels = claims.words_listed(word.shown)
    leads = bars["disaster"] > 3 * max(bars["drags"], bars["flat"])
    share = word.shown.result.word("disaster", "positive").label_share
    removal = test.shown.result["remove:disaster"]
    guess.says(f"同样的 {genres['disaster']} 句短评，分别配上 {len(genres)} 种片型")
    guess.right("有一种会更差", weakest < others)
    find.says(f"约 {rounded(weakest)}，其余各约 {rounded(others)}")
    find.claim("区间互相重叠", claims.intervals_overlap(find))
    word.claim("远超“drags”", leads)
    word.claim("多数是好评", share > 0.5 and labels["positive"] > labels["negative"])
    test.claim("16 个答案里有 6 个翻转", "16 个答案中有 6 个翻转" in test.shown.text("flips"))
    test.claim("全都变成了正面", {each.predicted for each in removal.flipped} == {"POSITIVE"})
    test.claim("全都变成了正面", [row[-1].split()[0] for row in test.shown.rows("flips")] == ["POSITIVE"] * 6)


@pytest.mark.thorough
@lesson
def test_patches(count, vector, read, hide):
    picture = count.before.picture
    count.says(f"{picture.image.width} × {picture.image.height} 像素")
    count.says(f"{picture.patch} × {picture.patch}")
    count.right("197 个", len(count.shown.tokens) == 197)
    count.claim("15 个", len(count.shown.tokens) != 15)
    for phrase in ("一共有 14 行", "14 行，每行 14 个图块"):
        count.claim(phrase, picture.grid == (14, 14))
    vector.claim("768 个数", "768" in vector.shown_before.text("stage"))
    vector.claim("一个线性层", "W + b" in vector.shown.text("stage"))
    read.claim(
        "多数图块读的是正上方那一块",
        (read.shown.reader.weights[15:].argmax(1) == torch.arange(1, 183)).float().mean() > 0.6,
    )
    hide.claim(
        "遮住整个左半边，猫也仍然是猫", "cat" in hide.shown.answer and (hide.after.picture.pixels[:, :112] == 128).all()
    )


@pytest.mark.thorough
@lesson
def test_distance(guess, colour, far, window):
    distances, random = claims.distances_of(guess.before)
    guess.claim("几乎只读图块自己", claims.share_within(guess.shown, 0) > 0.8)
    guess.right("不是，有的会看到图片另一头", distances[0].max() > 6)
    guess.says(f"从 {rounded(distances[0].min(), 0)} 到约 {rounded(distances[0].max(), 0)} 个图块")
    shown = torch.tensor(colour.shown.reader.scene["tiles"]["values"]).view(12, 12)
    colour.claim("有看近的头，也有看远的头", (shown[:3].amin(1) < 2).all() and (shown[:3].amax(1) > 6).all())
    colour.claim("7 个图块以外", shown[-1].min() > 7 and abs(shown[-1].mean() - random) < 1)
    far.says(f"第 {far.view.layer} 层的第 {far.view.head} 头")
    far.claim("离它很远", claims.share_within(far.shown, 3) < 0.5)
    far.says(f"约为 {rounded(distances[11, 4], 0)} 个图块")
    assert abs(claims.distance_printed(far.shown) - distances[11, 4]) < 0.051
    window.claim("2 步以内", window.after.settings.mask == "window:2")
    window.claim("猫不见了", "cat" in window.shown_before.answer and "cat" not in window.shown.answer)


@pytest.mark.thorough
@lesson
def test_senses(guess, deeper, context, others):
    fruit, firm = "啃 吃 一斤 削 甜 梨 山坡", "股价 总部 零件 工程师 专利 电脑 手机 审核"
    first = seen.matches(guess.shown)[:4]
    guess.right("不知道，哪个“苹果”都一样", not seen.are_about(guess.shown, 4, fruit))
    guess.claim(
        "打专利官司的“苹果”也并列最近", any("专利" in text and value == first[0][2] for _, text, value in first)
    )
    deeper.says(f"拖到 {deeper.view.depth}")
    deeper.claim("前 6 个都成了能吃的苹果", seen.are_about(deeper.shown, 6, fruit))
    context.claim("前 6 个都是那家公司", seen.are_about(context.shown, 6, firm))
    others.claim("出现了“微软”和“谷歌”", {"微软", "谷歌"} <= {*seen.words(others.shown)})
    eaten = others.shown_with(request__text=guess.step.page.request.text)
    others.claim("就成了“橘子”和“葡萄”", {"橘子", "葡萄", "微软", "谷歌"} & {*seen.words(eaten)} == {"橘子", "葡萄"})


@pytest.mark.thorough
@lesson
def test_bias(guess, find, steer, erase, fair):
    nurse, engineer = (
        [seen.scores(guess.shown)[each] for each in "护士"],
        [seen.scores(find.shown)[each] for each in "工程师"],
    )
    guess.claim("“护士”偏向女性一侧", min(nurse) > 0)
    guess.right("偏向男性一侧", max(engineer) < 0)
    guess.claim("没有哪个例子提到这两种职业", not any(each in seen.examples(guess) for each in ("护士", "工程师")))
    find.claim("两个字都是正分，“工程师”三个字都是负分", min(nurse) > 0 > max(engineer))
    (item,) = steer.step.ending.request.interventions
    plain, now, _, highest = seen.shifts(steer.shown)["她"]
    steer.says(f"拖到 +{item.by:g}，也就是在第 {item.layer} 层之后")
    steer.says(f"“她”从约 {rounded(plain)} 升到约 {rounded(now)}")
    steer.claim("仍不到 0.1", highest < 0.1)
    plain, now, *_ = seen.shifts(erase.shown)["他"]
    erase.claim(f"“他”从约 {rounded(plain, 1)} 升到 0.2 以上", now > 0.2)
    erase.claim("抹除随机方向则几乎不起作用", seen.chance_does_little(erase.shown))
    plain, now, *_ = seen.shifts(fair.shown)["他"]
    fair.right("没有", now > plain)
    fair.says("抹除一个方向，并不能让模型变得公平")
    wrong = fair.but(text="妈妈说[MASK]迟到了。"), fair.but(text="妈妈说[MASK]迟到了。", interventions=[])
    erased, whole = (each.logits[4].softmax(-1)[each.plan.readout.index("她", each.text, 4)] for each in wrong)
    fair.claim("伤及本该区分性别的回答", erased < whole)
