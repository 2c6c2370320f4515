"""What the property tests draw."""

from hypothesis import strategies as st

ODD = [
    "[MASK]",
    "<mask>",
    "[SEP]",
    "[PAD]",
    "</s>",
    "the",
    "猫",
    "🙂",
    "<b>",
    "$x$",
    "=1+1",
    "\n",
    " ",
    "\0",
    "\u200b",
    "\u202e",
    "\ud83d",
    '"',
    "%{x}",
]
texts = st.text(max_size=20) | st.lists(st.sampled_from(ODD), max_size=8).map("".join)
indices = st.integers(0, 6)
optional = st.none() | indices
masks = st.sampled_from(["full", "causal", "self", "segments", "blocked", "window:0", "window:3"])
anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(-1, 13)
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts
    | masks,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=5,
)
place = {"layer": optional, "head": optional}
interventions = st.lists(
    st.fixed_dictionaries(
        {
            "kind": st.just("knock_out"),
            "part": st.sampled_from(["head", "neuron"]),
            "layer": indices,
            "index": indices,
            "fill": st.sampled_from(["zero", "mean"]),
        }
    )
    | st.fixed_dictionaries(
        {"kind": st.just("knock_out"), "part": st.sampled_from(["attention", "feed_forward"]), "layer": indices}
    )
    | st.fixed_dictionaries(
        {"kind": st.just("block"), "cells": st.lists(st.tuples(indices, indices), max_size=9), **place}
    )
    | st.fixed_dictionaries({"kind": st.just("block_token"), "token": indices, **place}),
    max_size=3,
)
architectures = st.fixed_dictionaries(
    {"d_model": st.just(16)},
    optional={
        "layers": st.integers(1, 3),
        "heads": st.sampled_from([1, 2, 16]),
        "norm": st.just("post"),
        "positions": st.sampled_from([True, False, "learned", "alibi"]),
        "norm_kind": st.just("rms"),
        "gated": st.booleans(),
        "kv_heads": st.just(1),
        "qk_norm": st.booleans(),
        "dropout": st.sampled_from([0, 0.5]),
    },
)
views = st.fixed_dictionaries(
    {
        "tab": st.sampled_from(["attention", "inside", "activations", "explain", "experiment", "corpus", "train"]),
        "experiment": st.sampled_from(["paint", "knock_out", "sweep", "patch", "compare"]),
    },
    optional=dict.fromkeys(
        ["layer", "head", "token", "key", "neuron", "depth", "to", "step", "choice"], st.integers(0, 99)
    )
    | dict.fromkeys(
        ["mean", "words", "hide_special", "weighted", "auto_head", "ids", "pair_open", "padding_open"], st.booleans()
    )
    | dict.fromkeys(["target", "other", "similar_to", "source", "stage", "passages"], texts)
    | {"method": st.sampled_from(["lrp", "occlusion", "integrated_gradients", "alti", "norm", "rollout"])}
    | {"study": st.sampled_from(["evaluate", "prune", "circuit", "probe", "corpus"])}
    | {"without": st.lists(st.integers(0, 9), max_size=2), "baseline": st.sampled_from(["mask", "pad", "zero"])}
    | {"lesson": texts | st.sampled_from(["positions", "masks"]), "colour": st.sampled_from(["", "entropy", "x"])}
    | {"metric": st.sampled_from(["", "probability", "log_probability", "logit", "logit_difference", "similarity"])},
)
studies = st.fixed_dictionaries(
    {},
    optional={
        "corpus": st.fixed_dictionaries({"statistic": texts}),
        "evaluate": st.fixed_dictionaries({"against": texts, "by": texts}),
    },
)


def mostly(usual, rare):
    return st.integers(0, 4).flatmap(lambda draw: rare if draw == 2 else usual)


def states(models):
    requests = st.fixed_dictionaries(
        {"model": st.sampled_from(models), "text": texts, "architecture": architectures},
        optional={
            "pair": texts,
            "mask": masks,
            "layers": optional,
            "pad_to": st.integers(0, 30),
            "mask_padding": st.booleans(),
            "interventions": interventions,
            "seed": st.integers(0, 1),
        },
    )
    return st.fixed_dictionaries(
        {"request": requests, "view": views, "studies": studies, "pinned": st.none() | requests}
    )
