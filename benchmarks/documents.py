"""Long texts and many texts: `python -m benchmarks.documents [embedding|relevance|evaluation|sentences ...]`."""

import sys
from functools import partial

import torch

import encoder
from benchmarks.common import (
    EMBEDDING,
    SENTIMENT,
    WORDS,
    describe_machine,
    in_new_process,
    interleaved,
    quiet_transformers,
    sentence,
    verdict,
)

MODERNBERT = "answerdotai/ModernBERT-base"
TARGETS = {2_048: (1.0, 500), 8_192: (0.7, 1_500)}  # by tokens: of `transformers`' time, and megabytes above the model


def megabytes_above_the_model(call):
    """In a new process, after one short run. Loading has a peak of its own, so the kernel's mark is reset."""
    script = f"""
from benchmarks.documents import *
model = encoder.load(MODERNBERT, 'cpu')
model.attribute(sentence(16), method='lrp')
open('/proc/self/clear_refs', 'w').write('5')
mark()
{call}"""
    before, peak = in_new_process(script)[1]
    return peak - before


@torch.no_grad()
def embedding():
    model = encoder.load(MODERNBERT, "cpu")
    theirs = quiet_transformers().AutoModel.from_pretrained(MODERNBERT, attn_implementation="sdpa")
    theirs(torch.ones(1, 16, dtype=torch.long))
    for tokens, (share, megabytes) in TARGETS.items():
        ids = torch.tensor([[token.id for token in model.plan(sentence(tokens)).text.tokens]])
        assert ids.size(1) == tokens
        runs = partial(model.embed, sentence(tokens)), lambda ids=ids: theirs(ids).last_hidden_state.mean(1)
        ours, their_time = interleaved(3 if tokens < 4_000 else 1, *runs, warm_up=False)
        print(f"{tokens} tokens: {ours:.1f} s against {their_time:.1f}; ratio {verdict(ours / their_time, share)}")
        print(
            f"  MB above the model: {verdict(megabytes_above_the_model(f'model.embed(sentence({tokens}))'), megabytes)}"
        )


def relevance():
    model, text = encoder.load(MODERNBERT, "cpu"), sentence(2_048)
    plain, ours = interleaved(2, partial(model.run, text), partial(model.attribute, text, method="lrp"))
    print(f"AttnLRP at 2,048 tokens: {ours:.1f} s; in plain runs {verdict(ours / plain, 4)}")
    above = megabytes_above_the_model("model.attribute(sentence(2_048), method='lrp')")
    print(f"  GB above the model: {verdict(above / 1e3, 2)}")


def evaluation():
    rows = [{"text": sentence(512, start), "label": start % 2} for start in range(16)]
    model = encoder.load(SENTIMENT, "cpu")
    pipeline = quiet_transformers().pipeline("text-classification", SENTIMENT, device="cpu")
    theirs = [partial(pipeline, [row["text"] for row in rows], batch_size=size) for size in (1, 4)]
    ours, *their_times = interleaved(1, lambda: model.evaluate(rows).scores, *theirs)
    best = min(their_times)
    print(f"16 texts of 512 tokens: {ours:.1f} s against the pipeline's {best:.1f}; ratio {verdict(ours / best, 1)}")


def sentences():
    from sentence_transformers import SentenceTransformer

    texts = [" ".join(WORDS[(start + n) % len(WORDS)] for n in range(5 + start % 31)) for start in range(1_000)]
    model, theirs = encoder.load(EMBEDDING, "cpu"), SentenceTransformer(EMBEDDING, device="cpu")
    ours, their_time = interleaved(3, partial(model.embed, texts), partial(theirs.encode, texts))
    gap = (model.embed(texts) - theirs.encode(texts, convert_to_tensor=True)).abs().max()
    print(
        f"1,000 sentences: {ours:.1f} s against {their_time:.1f}; ratio {verdict(ours / their_time, 1)}; gap {gap:.0e}"
    )


if __name__ == "__main__":
    describe_machine()
    for name in sys.argv[1:] or ("embedding", "relevance", "evaluation", "sentences"):
        globals()[name]()
