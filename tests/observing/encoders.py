"""Whole encoders, from token ids on, in the styles that students learn from. Each keeps its attention weights."""

import math

import torch
from torch import nn
from torch.nn import functional

import encoder
from tests.observing.students import HEADS, WIDTH, Attention, Stack, merge, split

VOCABULARY, LONGEST, D_HEAD = 30, 40, WIDTH // HEADS


def waves(length=LONGEST, interleaved=True):
    angle = torch.arange(length)[:, None] * torch.exp(torch.arange(0, WIDTH, 2) * -math.log(10_000) / WIDTH)
    return torch.stack([angle.sin(), angle.cos()], -1 if interleaved else 1).flatten(1)


def trained(module):
    """With gains and biases that differ from unit to unit, as after training."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += torch.randn_like(parameter) * 0.1
    return module


def kept_weights(module):
    """[layer, head, query, key], from the last call."""
    kept = [part.weights for part in module.modules() if hasattr(part, "weights")]
    return torch.stack(kept).reshape(-1, HEADS, *kept[0].shape[-2:])


class HandNorm(nn.Module):
    def __init__(self, unbiased=True, eps_inside=False, eps=1e-2, size=WIDTH):
        super().__init__()
        self.a_2, self.b_2 = nn.Parameter(torch.ones(size)), nn.Parameter(torch.zeros(size))
        self.unbiased, self.eps_inside, self.eps = unbiased, eps_inside, eps

    def forward(self, x):
        centred = x - x.mean(-1, keepdim=True)
        if self.eps_inside:
            return (
                centred / torch.sqrt(x.var(-1, keepdim=True, unbiased=self.unbiased) + self.eps) * self.a_2 + self.b_2
            )
        return self.a_2 * centred / (x.std(-1, keepdim=True, unbiased=self.unbiased) + self.eps) + self.b_2


class Annotated(nn.Module):
    """Pre-norm, with a hand-written norm, a final one, a buffer of waves and a mask that must be given."""

    def __init__(self, mistake=None, pre_norm=True, norm=HandNorm, scale=WIDTH**0.5):
        super().__init__()
        self.lut, self.scale = nn.Embedding(VOCABULARY, WIDTH), scale
        self.register_buffer("pe", waves()[None])
        self.stack, self.last, self.drop = Stack(mistake, pre_norm), norm(), nn.Dropout(0.1)
        for layer in self.stack.layers if mistake != "norm over tokens" else ():
            layer.c, layer.d = norm(), norm()

    def forward(self, src, mask):
        x = self.drop(self.lut(src) * self.scale + self.pe[:, : src.size(1)])
        return self.last(self.stack(x, mask.unsqueeze(1)))

    def on(self, ids):
        return self(ids, torch.ones(1, 1, ids.size(1)))


class Classroom(nn.Module):
    """Post-norm, with no biases in attention, convolutions, norms made on the spot and a mask made from id 0."""

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.W_K, self.W_V, self.W_Q = (nn.Linear(WIDTH, HEADS * 6, bias=False) for _ in range(3))
            self.fc = nn.Linear(HEADS * 6, WIDTH, bias=False)
            self.conv1, self.conv2 = nn.Conv1d(WIDTH, 20, 1), nn.Conv1d(20, WIDTH, 1)

        def forward(self, x, is_padding):
            v, k, q = split(self.W_V(x)), split(self.W_K(x)), split(self.W_Q(x))
            scores = torch.matmul(q, k.transpose(-1, -2)) / math.sqrt(6)
            scores.masked_fill_(is_padding, -1e9)
            self.weights = nn.Softmax(dim=-1)(scores)
            x = nn.LayerNorm(WIDTH).to(x)(self.fc(merge(self.weights @ v)) + x)
            return nn.LayerNorm(WIDTH).to(x)(self.conv2(nn.ReLU()(self.conv1(x.mT))).mT + x)

    def __init__(self, padding=0):
        super().__init__()
        self.pos_emb = nn.Embedding.from_pretrained(waves(interleaved=False), freeze=True)
        self.src_emb, self.padding = nn.Embedding(VOCABULARY, WIDTH), padding
        self.layers = nn.ModuleList(self.Layer() for _ in range(2))

    def forward(self, ids):
        x = self.pos_emb(torch.arange(1, ids.size(1) + 1)) + self.src_emb(ids)
        for layer in self.layers:
            x = layer(x, ids.data.eq(self.padding)[:, None, None])
        return x, [layer.weights for layer in self.layers]


class Block(nn.Module):
    def __init__(self, attention, norm=lambda: nn.LayerNorm(WIDTH), feed_forward=None):
        super().__init__()
        self.attention, self.first, self.second = attention, norm(), norm()
        self.mlp = feed_forward or nn.Sequential(nn.Linear(WIDTH, 32), nn.GELU("tanh"), nn.Linear(32, WIDTH))

    def forward(self, x):
        x = x + self.attention(self.first(x))
        return x + self.mlp(self.second(x))


class Blocks(nn.Module):
    """Learned positions and `nn.Sequential`, around any attention."""

    def __init__(self, attention, positions=True, **parts):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Embedding(LONGEST, WIDTH) if positions else None
        feed_forward = parts.pop("feed_forward", lambda: None)
        self.blocks = nn.Sequential(*(Block(attention(), feed_forward=feed_forward(), **parts) for _ in range(2)))

    def forward(self, idx):
        x = self.words(idx)
        return self.blocks(x + self.places(torch.arange(idx.size(1))) if self.places else x)


class OneLinearPerHead(nn.Module):
    """Causal, with the keys first."""

    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.key, self.query, self.value = (nn.Linear(WIDTH, D_HEAD, bias=False) for _ in range(3))
            self.register_buffer("tril", torch.ones(LONGEST, LONGEST).tril())

        def forward(self, x):
            k, q, tokens = self.key(x), self.query(x), x.size(1)
            scores = q @ k.transpose(-2, -1) * D_HEAD**-0.5
            self.weights = scores.masked_fill(self.tril[:tokens, :tokens] == 0, -math.inf).softmax(-1)
            return self.weights @ self.value(x)

    def __init__(self, projects=True):
        super().__init__()
        self.heads = nn.ModuleList(self.Head() for _ in range(HEADS))
        self.proj = nn.Linear(WIDTH, WIDTH) if projects else nn.Identity()

    def forward(self, x):
        return self.proj(torch.cat([head(x) for head in self.heads], -1))


class FusedByHead(nn.Module):
    """One matrix, in which each head's q, k and v lie together, and torch's kernel."""

    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        q, k, v = split(self.qkv(x)).chunk(3, -1)
        self.weights = (q @ k.mT / 2).softmax(-1)
        return self.out(merge(functional.scaled_dot_product_attention(q, k, v)))


class BareParameters(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.randn(3, HEADS, WIDTH, D_HEAD) / 4)
        self.w_o, self.b_o = nn.Parameter(torch.randn(WIDTH, WIDTH) / 4), nn.Parameter(torch.zeros(WIDTH))

    def forward(self, x):
        q, k, v = (torch.einsum("btd,hdu->bhtu", x, w) for w in self.w)
        self.weights = (torch.einsum("bhqu,bhku->bhqk", q, k) / 2).softmax(-1)
        return merge(self.weights @ v) @ self.w_o + self.b_o


class TorchAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)

    def forward(self, x):
        x, self.weights = self.inner(x, x, x, average_attn_weights=False)
        return x


class HandRms(nn.Module):
    def __init__(self, size=WIDTH):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(size))

    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-3) * self.scale


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.both, self.down = nn.Linear(WIDTH, 48, bias=False), nn.Linear(24, WIDTH, bias=False)

    def forward(self, x):
        plain, activated = self.both(x).chunk(2, -1)
        return self.down(functional.silu(activated) * plain)


class Rotary(nn.Module):
    """Two heads share each key, q and k are normalised, and neighbouring units turn together as complex numbers."""

    def __init__(self):
        super().__init__()
        self.wq, self.wk, self.wv, self.wo = (nn.Linear(WIDTH, WIDTH // each, bias=False) for each in (1, 2, 2, 1))
        self.q_norm, self.k_norm = HandRms(D_HEAD), HandRms(D_HEAD)

    def forward(self, x):
        q, k, v = (w(x).unflatten(-1, (-1, D_HEAD)).transpose(1, 2) for w in (self.wq, self.wk, self.wv))
        angle = torch.outer(torch.arange(x.size(1)), 500_000 ** -(torch.arange(0, D_HEAD, 2) / D_HEAD))
        turn = torch.polar(torch.ones_like(angle), angle)
        q, k = (
            torch.view_as_real(torch.view_as_complex(each.unflatten(-1, (-1, 2))) * turn).flatten(-2)
            for each in (self.q_norm(q), self.k_norm(k))
        )
        self.weights = (q @ k.repeat_interleave(2, 1).mT / 2).softmax(-1)
        return self.wo(merge(self.weights @ v.repeat_interleave(2, 1)))


class Alibi(Attention):
    def forward(self, x):
        q, k, v = (split(linear(x)) for linear in self.linears[:3])
        place, slopes = torch.arange(x.size(1)), 4.0 ** -torch.arange(1, HEADS + 1)
        self.weights = (q @ k.mT / 2 - slopes[:, None, None] * (place[:, None] - place).abs()).softmax(-1)
        return self.linears[3](merge(self.weights @ v))


class Folded(nn.Module):
    """In the manner of Dive into Deep Learning: heads in the batch, lengths for a mask, and waves in no buffer."""

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.W = nn.ModuleList(nn.LazyLinear(WIDTH, bias=False) for _ in range(4))
            self.ln1, self.ln2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH, eps=1e-2)
            self.dense1, self.dense2 = nn.Linear(WIDTH, 24), nn.Linear(24, WIDTH)

        def forward(self, x):
            q, k, v = (split(linear(x)).flatten(0, 1) for linear in self.W[:3])
            self.weights = functional.softmax(torch.bmm(q, k.transpose(1, 2)) / math.sqrt(D_HEAD), dim=-1)
            y = self.ln1(self.W[3](merge(torch.bmm(self.weights, v).unflatten(0, (-1, HEADS)))) + x)
            return self.ln2(self.dense2(functional.gelu(self.dense1(y))) + y)

    def __init__(self):
        super().__init__()
        self.embedding, self.P = nn.Embedding(VOCABULARY, WIDTH), waves()[None]
        self.norm, self.blks = nn.LayerNorm(WIDTH), nn.Sequential(self.Layer(), self.Layer())
        self(torch.ones(1, 2, dtype=torch.long), None)

    def forward(self, X, valid_lens):
        return self.blks(self.norm(self.embedding(X) * math.sqrt(WIDTH) + self.P[:, : X.shape[1]]))

    def on(self, ids):
        return self(ids, None)


class OnTorch(nn.Module):
    """PyTorch's tutorial: the tokens come before the batch, unless `batch_first`."""

    def __init__(self, head=None, padding=None, **settings):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.register_buffer("pe", waves()[:, None])
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 24, **settings)
        final = nn.LayerNorm(WIDTH, eps=1e-2) if settings.get("norm_first") else None
        self.body = nn.TransformerEncoder(layer, 2, final, enable_nested_tensor=not settings.get("norm_first"))
        self.batch_first, self.head, self.padding = settings.get("batch_first", False), head, padding

    def forward(self, src, src_mask=None):
        pe = self.pe.transpose(0, 1)[:, : src.size(1)] if self.batch_first else self.pe[: src.size(0)]
        is_padding = None if self.padding is None else src == self.padding
        x = self.body(self.embedding(src) * math.sqrt(WIDTH) + pe, src_mask, src_key_padding_mask=is_padding)
        return self.head(x, is_padding) if self.head else x

    def on(self, ids):
        """Torch's layers keep no weights, so their attention is asked again for them."""

        def keep(attention, args, kwargs, _):
            attention.weights = attention.forward(*args, **kwargs | asked)[1]

        asked = {"need_weights": True, "average_attn_weights": False}
        hooks = [layer.self_attn.register_forward_hook(keep, with_kwargs=True) for layer in self.body.layers]
        output = self(ids if self.batch_first else ids.T)
        for hook in hooks:
            hook.remove()
        return output


class Head(nn.Module):
    def __init__(self, pool, outputs=3, after=lambda logits: logits):
        super().__init__()
        self.pool, self.fc, self.after = pool, nn.Linear(WIDTH, outputs), after

    def forward(self, x, is_padding):
        return self.after(self.fc(self.pool(x, is_padding)))


def of_our_parts():
    """The tutorial's example, typed in with the classes that we export."""
    attention, feed_forward = encoder.MultiHeadedAttention(HEADS, WIDTH), encoder.FeedForwardLayer(WIDTH, 24)
    stack = encoder.TransformerEncoder(encoder.EncoderLayer(WIDTH, attention, feed_forward, 0.1), 2)
    return nn.Sequential(encoder.TextEmbeddings(VOCABULARY, WIDTH), encoder.PositionalEncoding(WIDTH), stack)
