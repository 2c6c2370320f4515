"""BERT-base on a GPU, with random weights and no network: `python -m benchmarks.gpu [runs] [jobs] [page]`.

`runs` needs only the core and `transformers`.
"""

import json
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import torch

import encoder
from benchmarks import peers
from benchmarks.common import LENGTHS, WORDS, describe_machine, interleaved, quiet_transformers, seconds, sentence
from encoder.catalogue import ASSETS
from encoder.progress import finish


def save_random_bert(folder):
    transformers = quiet_transformers()
    config = transformers.BertConfig()
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    samples = " ".join(file.read_text() for file in (ASSETS / "samples").glob("*.t*"))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *samples.lower().replace(".", " ").split()]
    pieces = list(dict.fromkeys([*words, *(f"[unused{n}]" for n in range(config.vocab_size))]))
    Path(folder, "vocab.txt").write_text("\n".join(pieces[: config.vocab_size]))


def their_model(folder, dtype="float32", kind="AutoModel"):
    maker = getattr(quiet_transformers(), kind)
    return maker.from_pretrained(folder, attn_implementation="eager", dtype=dtype).cuda().requires_grad_(False)


def runs(folder):
    for dtype in ("float32", "bfloat16"):
        model = encoder.load(folder, "cuda", dtype)
        theirs = peers.WithAllOutputs(their_model(folder, dtype))
        for tokens in LENGTHS:
            text = sentence(tokens)
            trace = model.run(text)
            ids = torch.tensor([trace.ids], device="cuda")
            ours, their_time = interleaved(60, partial(model.run, text), partial(theirs, ids))
            gap = peers.largest_difference(trace, theirs(ids))
            print(
                f"{dtype} {tokens:3} tokens: transformers {their_time * 1e3:.2f} ms;",
                f"ours {ours * 1e3:.2f} ({ours / their_time:.2f}); largest difference {gap:.0e}",
            )
    model, theirs = encoder.load(folder, "cuda"), their_model(folder, kind="AutoModelForMaskedLM")
    ids = torch.tensor([model.run(sentence(16)).ids], device="cuda")
    ours, their_time = interleaved(5, partial(model.sweep, sentence(16)), lambda: [theirs(ids) for _ in range(144)])
    print(f"sweep: {ours * 1e3:.0f} ms, {their_time / ours:.1f} times faster than 144 transformers passes")


def jobs(folder):
    """Each job's time beside what it would declare to ZeroGPU, less the seconds allowed for starting."""
    from encoder.service import work
    from encoder.service.gpu_seconds import study_seconds, training_seconds
    from encoder.service.state import Call, Request

    model = encoder.load(folder, "cuda")
    (corpus := Path(folder, "corpus.txt")).write_text("\n".join(sentence(10 + n % 20, n)[:-7] for n in range(1000)))
    grammar, agreement = (encoder.data.SAMPLES / name for name in ("grammar.tsv", "agreement.tsv"))
    tables = {"corpus": (corpus,), "evaluate": (grammar, None), "prune": (grammar, None), "circuit": (agreement,)}
    calls = {name: Call(name, Request(model=""), arguments) for name, arguments in tables.items()}
    for tokens, (name, study) in product((16, 128, 256), encoder.STUDIES.items()):
        if study.passes and not study.reads_table:
            texts = tuple(sentence(tokens, 3 * place) for place in range(len(study.inputs)))
            metric = {"metric": encoder.Logit("dog")} if "metric" in study.settings else {}
            calls[f"{name} {tokens}"] = Call(name, Request(model=""), texts, {**study.fixed, **metric})
    cases = {name: (work.study, study_seconds, call) for name, call in calls.items()}
    cases["train"] = work.train, training_seconds, encoder.Recipe("reverse")
    for name, (task, estimated, argument) in cases.items():
        took = seconds(partial(finish, task(model, argument)))  # with any first use of a kernel, as in a new fork
        estimate = estimated(model, argument)
        print(f"{name:17} {took:6.2f} s; estimated {estimate:6.2f}; share {took / estimate:.2f}")


def copied_to_the_host(function):
    """How many copies the function makes, and their bytes."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        function()
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profile.export_chrome_trace(file.name)
        events = json.loads(Path(file.name).read_text())["traceEvents"]
    sizes = [event["args"]["bytes"] for event in events if event.get("name", "").startswith("Memcpy DtoH")]
    return len(sizes), sum(sizes)


def page(folder):
    """A whole tab from nothing, as after a keystroke."""
    from benchmarks.tabs import VIEWS, show
    from encoder.service.host import Host
    from encoder.service.state import Request

    host = Host([folder], device="cuda")
    model = host.model(Request(model=host.models.default))
    cases = [(tokens, name, partial(show, host, tokens, view)) for tokens in (16, 512) for name, view in VIEWS.items()]
    times = [interleaved(9, partial(model.run, sentence(tokens)), tab) for tokens, _, tab in cases]
    for (tokens, name, tab), (plain, whole) in zip(cases, times, strict=True):  # the profiler slows what comes after it
        copies, size = copied_to_the_host(tab)
        trace = model.run(sentence(tokens))
        print(
            f"{name:15} {len(trace.ids):3} tokens: {whole * 1e3:4.0f} ms, {whole / plain:.1f} plain runs;",
            f"{size / 1e6:.2f} MB to the host in {copies} copies, of a trace of {trace.nbytes / 1e6:.0f}",
        )


if __name__ == "__main__":
    describe_machine()
    print(torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as folder:
        save_random_bert(folder)
        for part in (runs, jobs, page):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(folder)
