"""Each tab's and each analysis's time, and their memory at 512 tokens: `python -m benchmarks.analyses`."""

from functools import partial

import torch
from captum.attr import LayerIntegratedGradients

import encoder
from benchmarks.common import (
    BERT,
    EMBEDDING,
    describe_machine,
    in_new_process,
    interleaved,
    quiet_transformers,
    sentence,
    verdict,
)
from benchmarks.tabs import VIEWS, show
from encoder.service.host import Host
from encoder.service.state import Request


def views(host, model):
    for name, view in VIEWS.items():
        plain, whole = interleaved(
            15,
            lambda: host.compute_thread.call(lambda: model.run(sentence(16))),
            lambda view=view: show(host, 16, view),
        )
        print(f"{name:15} {whole * 1e3:4.0f} ms; in plain runs {verdict(whole / plain, 4)}")


def gradients(model, theirs):
    ids = torch.tensor([model.run(sentence(16)).ids])
    baseline = ids.clone()
    baseline[0, 1:-2] = 0
    # captum too applies the head at the mask only.
    captum = LayerIntegratedGradients(
        lambda ids: theirs.cls(theirs.bert(ids)[0][:, -2])[:, 3000], theirs.get_input_embeddings()
    )
    ours, their_time = interleaved(
        5, lambda: model.attribute(sentence(16), "paris"), lambda: captum.attribute(ids, baseline, n_steps=64)
    )
    print(
        f"integrated gradients: {ours:.2f} s against captum's {their_time:.2f}; ratio {verdict(ours / their_time, 1)}"
    )


def relevance(model):
    for tokens in (16, 128):
        text = sentence(tokens)
        plain, ours = interleaved(9, partial(model.run, text), partial(model.attribute, text, method="lrp"))
        print(f"AttnLRP at {tokens} tokens: {ours * 1e3:.0f} ms; in plain runs {verdict(ours / plain, 4)}")


def similarity(model):
    matrix = partial(encoder.load(EMBEDDING, "cpu").explain_similarity, sentence(12), sentence(12, start=5))
    plain, ours = interleaved(9, partial(model.run, sentence(16)), matrix)
    print(f"a similarity matrix on MiniLM: {ours * 1e3:.0f} ms; in plain runs of BERT {verdict(ours / plain, 25)}")


@torch.no_grad()
def sweep(model, theirs):
    ids = torch.tensor([model.run(sentence(12)).ids])
    ours, their_time = interleaved(
        3, lambda: model.sweep(sentence(12), "paris"), lambda: [theirs(ids) for _ in range(144)]
    )
    print(f"sweep: {ours:.2f} s against {their_time:.1f}; times faster {verdict(their_time / ours, least=6)}")


def memory():
    start = "from benchmarks.analyses import *\nfrom itertools import islice\nhost = Host([BERT], device='cpu')\n"
    start += "model = host.model(Request(model=BERT))\nmark()\n"
    jobs = {f"{name} tab": f"show(host, 512, {view})" for name, view in VIEWS.items()} | {
        "ALTI": "model.attribute(sentence(512), method='alti')",
        "integrated gradients": "model.attribute(sentence(512), steps=6)",  # two steps at a time, so more cost no more
        "AttnLRP": "model.attribute(sentence(512), method='lrp')",
        # Every pass of these three is as large as the first.
        "sweep": "list(islice(encoder.analysis.sweep_steps(model.run(sentence(512))), 2))",
        "occlusion": "list(islice(encoder.analysis.attribution_steps(model.run(sentence(512)), 'occlusion'), 3))",
        "similarity matrix": "list(islice(encoder.analysis.matching_steps(*model.run_batch(2 * [sentence(512)])), 2))",
    }
    for name, code in jobs.items():
        _, (loaded, peak) = in_new_process(start + code)
        print(f"{name:22} at 512 tokens, GB above the model: {verdict((peak - loaded) / 1e3, 2)}")


if __name__ == "__main__":
    describe_machine()
    host = Host([BERT], device="cpu")
    model = host.model(Request(model=BERT))
    views(host, model)
    theirs = (
        quiet_transformers()
        .AutoModelForMaskedLM.from_pretrained(BERT, attn_implementation="eager")
        .requires_grad_(False)
    )
    host.compute_thread.call(lambda: relevance(model))
    host.compute_thread.call(lambda: similarity(model))
    host.compute_thread.call(lambda: gradients(model, theirs))
    host.compute_thread.call(lambda: sweep(model, theirs))
    memory()
