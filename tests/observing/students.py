"""Encoders as students write them. The first takes the name of a mistake to make; the others are correct."""

import math

import torch
from torch import nn
from torch.nn import functional

WIDTH, HEADS = 16, 4


class Attention(nn.Module):
    """In the manner of The Annotated Transformer, down to the weights that it keeps on `self`."""

    def __init__(self, mistake=None, heads=HEADS, width=WIDTH):
        super().__init__()
        self.mistake, self.h, self.d = mistake, heads, width // heads
        linears = [nn.Linear(width, width) for _ in range(4)]
        self.linears = nn.ModuleList(linears[:1] * 4 if mistake == "one linear four times" else linears)
        self.dropout = nn.Dropout(0.1)

    def split(self, x, name):
        batch, tokens, _ = x.shape
        if self.mistake in ("split by view", "split and merge by view", f"{name} split by view"):
            return x.view(batch, self.h, tokens, self.d)
        if self.mistake == "batch and heads swapped":
            return x.view(batch, tokens, self.h, self.d).permute(2, 0, 1, 3).reshape(batch, self.h, tokens, self.d)
        x = x.view(batch, tokens, self.h, self.d)
        return x if self.mistake == "never transposed" else x.transpose(1, 2)

    def block(self, scores, mask):
        match self.mistake:
            case "mask unused" | "mask times weights" | "mask fills weights":
                return scores
            case "mask == 1":
                return scores.masked_fill(mask == 1, -1e9)
            case "mask != 0":
                return scores.masked_fill(mask != 0, -math.inf)
            case "mask as it is":
                return scores.masked_fill(mask, -math.inf)
            case "fill with 1e-9":
                return scores.masked_fill(mask == 0, 1e-9)
            case "mask times scores":
                return scores * mask
            case "misspelt fill":
                return scores.mask_fill(mask == 0, -1e9)
        return scores.masked_fill(mask == 0, -1e9)

    def forward(self, query, key, value, mask=None):
        mistake = self.mistake
        q, k, v = (self.split(f(x), n) for f, x, n in zip(self.linears, (query, key, value), "qkv", strict=False))
        divisors = {"unscaled": 1, "scaled too late": 1, "root of the width": math.sqrt(self.h * self.d), "d": self.d}
        scores = q @ k.transpose(-2, -1) / divisors.get(mistake, math.sqrt(self.d))
        if mask is not None:
            scores = self.block(scores, mask)
        axis = {"softmax over queries": -2, "softmax over heads": 1, "softmax over batch": 0}.get(mistake, -1)
        weights = scores if mistake == "no softmax" else functional.softmax(scores, dim=axis)
        if mistake == "scaled too late":
            weights = weights / math.sqrt(self.d)
        if mistake == "weights doubled":
            weights = weights * 2
        if mask is not None and mistake == "mask times weights":
            weights = weights * mask
        if mask is not None and mistake == "mask fills weights":
            weights = weights.masked_fill(mask == 0, -1e9)
        self.weights = weights
        x = (functional.dropout(weights, 0.1) if mistake == "functional dropout" else self.dropout(weights)) @ v
        if mistake not in ("merge by view", "split and merge by view", "never transposed"):
            x = x.transpose(1, 2)
        x = x.view(query.shape) if mistake == "not contiguous" else x.reshape(query.shape)
        return self.linears[3](x)


class Norm(nn.Module):
    def __init__(self, axis):
        super().__init__()
        self.axis, self.gain = axis, nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        return self.gain * (x - x.mean(self.axis, keepdim=True)) / (x.std(self.axis, keepdim=True) + 1e-6)


class Layer(nn.Module):
    def __init__(self, mistake=None, pre_norm=True, attention=None):
        super().__init__()
        self.mistake, self.pre_norm = mistake, pre_norm
        self.a = attention or Attention(mistake)
        self.b = nn.Sequential(nn.Linear(WIDTH, 24), nn.ReLU(), nn.Linear(24, WIDTH))
        self.c, self.d = (Norm(1 if mistake == "norm over tokens" else -1) for _ in range(2))

    def around(self, x, sublayer, norm, residual):
        return residual + sublayer(norm(x)) if self.pre_norm else norm(residual + sublayer(x))

    def forward(self, x, mask=None):
        mistake = self.mistake
        mask = None if mistake == "mask not handed on" else mask
        h = self.around(x, lambda x: self.a(x, x, x, mask), self.c, 0 if mistake == "no first residual" else x)
        h = x if mistake == "result dropped" else h
        residual = {"no second residual": 0, "second residual from the input": x}.get(mistake, h)
        h = self.around(h, self.b, self.d, residual)
        return nn.Dropout(0.1)(h) if mistake == "dropout made in forward" else h


class Stack(nn.Module):
    def __init__(self, mistake=None, pre_norm=True, layers=None):
        super().__init__()
        self.mistake = mistake
        layers = layers or [Layer(mistake, pre_norm) for _ in range(2)]
        if mistake == "one layer twice":
            layers = layers[:1] * 2
        if mistake == "one attention for all":
            layers[1].a = layers[0].a
        if mistake == "one tensor under two parameters":
            layers[1].b[0].weight.data = layers[0].b[0].weight.data
        self.layers = [layer.eval() for layer in layers] if mistake == "plain list" else nn.ModuleList(layers)

    def forward(self, x, mask=None):
        h = x
        for index, layer in enumerate(self.layers):
            dropped = index and self.mistake == "mask for the first layer only"
            h = layer(x if self.mistake == "every layer reads the input" else h, None if dropped else mask)
        return h


class Styled(nn.Module):
    """Projects with one fused matrix, and leaves the rest to a function from [batch, token, width] q, k and v."""

    def __init__(self, style):
        super().__init__()
        self.style = style
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x, k=None, v=None, m=None):
        return self.out(self.style(*self.qkv(x).chunk(3, -1), m))

    def expected(self, x):
        """[head, query, key] for the first item, in double precision."""
        q, k, _ = (split(each).double() for each in self.qkv(x).chunk(3, -1))
        return (q @ k.mT / 2).softmax(-1)[0].float()


def split(x):
    return x.unflatten(-1, (HEADS, -1)).transpose(1, 2)


def merge(x):
    return x.transpose(1, 2).flatten(2)


def blocked(scores, mask):
    return scores if mask is None else scores.masked_fill(~mask, -math.inf)


def with_softmax(softmax):
    return lambda q, k, v, mask: merge(softmax(blocked(split(q) @ split(k).mT * 0.5, mask)) @ split(v))


def by_hand(scores):
    exponentials = torch.exp(scores - scores.max(-1, keepdim=True).values)
    return exponentials / exponentials.sum(-1, keepdim=True)


def fused(q, k, v, mask):
    return merge(functional.scaled_dot_product_attention(split(q), split(k), split(v), mask))


def fused_and_scaled_before(q, k, v, mask):
    return merge(functional.scaled_dot_product_attention(split(q / 2), split(k), split(v), attn_mask=mask, scale=1))


def einsum_with_heads_last(q, k, v, mask):
    q, k, v = (each.unflatten(-1, (HEADS, -1)) for each in (q, k, v))
    scores = torch.einsum("bihd,bjhd->ijbh", q, k) / torch.sqrt(torch.tensor(4.0))
    if mask is not None:
        scores = scores + (1 - mask[:, :, None, None]) * -1e9
    return torch.einsum("ijbh, bjhd -> bihd", scores.softmax(1), v).flatten(2)


def additive_mask(q, k, v, mask):
    scores = torch.einsum("...qd,...kd->...qk", split(q) * 4**-0.25, split(k) * 4**-0.25)
    return merge(torch.softmax(scores if mask is None else scores + mask, -1) @ split(v))


def folded_by_item(q, k, v, mask):
    batch = len(q)
    q, k, v = (split(each).flatten(0, 1) for each in (q, k, v))
    scores = torch.baddbmm(torch.zeros(1), q, k.mT, alpha=0.5)
    return merge(torch.bmm(blocked(scores, mask).softmax(-1), v).unflatten(0, (batch, HEADS)))


def folded_by_head(q, k, v, mask):
    q, k, v = (torch.cat(each.chunk(HEADS, -1)) for each in (q, k, v))
    scores = torch.bmm(q, k.mT)
    scores /= 2
    return torch.cat(torch.bmm(blocked(scores, mask).softmax(-1), v).chunk(HEADS), -1)


def heads_before_the_batch(q, k, v, mask):
    q, k, v = (split(each).transpose(0, 1) for each in (q, k, v))
    return merge((blocked(q @ k.mT / 2, mask).softmax(-1) @ v).transpose(0, 1))


def loop_over_heads(q, k, v, mask):
    heads = zip(*(each.chunk(HEADS, -1) for each in (q, k, v)), strict=True)
    return torch.cat([blocked(q @ k.mT / 2, mask).softmax(-1) @ v for q, k, v in heads], -1)


def loop_over_items_and_heads(q, k, v, mask):
    q, k, v = split(q), split(k), split(v)
    mixed = torch.zeros(v.shape)
    for item in range(len(q)):
        for head in range(HEADS):
            mixed[item][head] = blocked(q[item, head] @ k[item, head].T / 2, mask).softmax(-1) @ v[item, head]
    return merge(mixed)


def broadcasting(q, k, v, mask):
    scores = (split(q).unsqueeze(3) * split(k).unsqueeze(2)).sum(-1) / 2
    return merge((blocked(scores, mask).softmax(-1).unsqueeze(-1) * split(v).unsqueeze(2)).sum(3))


def values_on_the_left(q, k, v, mask):
    return merge((split(v).mT @ blocked(split(q) @ split(k).mT / 2, mask).softmax(-1).mT).mT)


STYLES = {
    "nn.Softmax": with_softmax(nn.Softmax(-1)),
    "special.softmax": with_softmax(lambda scores: torch.special.softmax(scores, -1)),
    "log_softmax": with_softmax(lambda scores: scores.log_softmax(-1).exp()),
    "logsumexp": with_softmax(lambda scores: (scores - scores.logsumexp(-1, keepdim=True)).exp()),
    "in double precision": with_softmax(lambda scores: scores.softmax(dim=3, dtype=torch.float64).type_as(scores)),
    "by hand": with_softmax(by_hand),
} | {
    style.__name__: style
    for style in (
        fused,
        fused_and_scaled_before,
        einsum_with_heads_last,
        additive_mask,
        folded_by_item,
        folded_by_head,
        heads_before_the_batch,
        loop_over_heads,
        loop_over_items_and_heads,
        broadcasting,
        values_on_the_left,
    )
}


class Function(nn.Module):
    """A module made of a function, which is handed these parts after its input."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)
