"""All of the GPU's tests and benchmarks, as tables for the manual: `python -m benchmarks.gpu [PART ...]`.

The model is BERT-base with random weights, so it needs no network. `--device cpu` times the CPU in the same way.
"""

import argparse
import json
import subprocess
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

TINY = {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 16, "intermediate_size": 16}
TINY["initializer_range"] = 0.5  # or no word would change its answer


def table(*header):
    print()
    row(*header)
    row(*("---" for _ in header))


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def save_random_bert(folder, **sizes):
    transformers = quiet_transformers()
    config = transformers.BertConfig(**sizes)
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    samples = " ".join(file.read_text() for file in (ASSETS / "samples").glob("*.t*"))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *samples.lower().replace(".", " ").split()]
    pieces = list(dict.fromkeys([*words, *(f"[unused{n}]" for n in range(config.vocab_size))]))
    Path(folder, "vocab.txt").write_text("\n".join(pieces[: config.vocab_size]))


def their_model(folder, device, dtype="float32", kind="AutoModel", attention="eager"):
    maker = getattr(quiet_transformers(), kind)
    return maker.from_pretrained(folder, attn_implementation=attention, dtype=dtype).to(device).requires_grad_(False)


def tests(folder, device, rounds):
    """They need CUDA, and skip without it."""
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests/test_gpu.py"], check=True, cwd=Path(__file__).parents[1]
    )


def runs(folder, device, rounds):
    table("Type", "Tokens", "Ours, ms", "Eager `transformers`, ms", "Ratio", "Largest difference")
    for dtype in ("float32", "bfloat16"):
        model = encoder.load(folder, device, dtype)
        theirs = peers.WithAllOutputs(their_model(folder, device, dtype))
        for tokens in LENGTHS:
            text = sentence(tokens)
            trace = model.run(text)
            ids = torch.tensor([trace.ids], device=device)
            ours, their_time = interleaved(rounds, partial(model.run, text), partial(theirs, ids))
            gap = peers.largest_difference(trace, theirs(ids))
            row(dtype, tokens, ours * 1e3, their_time * 1e3, ours / their_time, f"{gap:.0e}")


def many_runs(folder, device, rounds):
    model, tokenizer = encoder.load(folder, device), quiet_transformers().AutoTokenizer.from_pretrained(folder)
    body, whole = (
        their_model(folder, device, attention="sdpa"),
        their_model(folder, device, kind="AutoModelForMaskedLM"),
    )
    ids = torch.tensor([model.run(sentence(16)).ids], device=device)
    texts = [sentence(10 + n % 30, n) for n in range(16 * rounds)]

    def batched_loop():
        ordered = sorted(texts, key=len)
        for first in range(0, len(texts), 128):
            inputs = tokenizer(ordered[first : first + 128], padding=True, return_tensors="pt").to(device)
            (body(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)

    passes = model.config.layers * model.config.heads
    cases = {
        f"A sweep, against {passes} passes": (
            partial(model.sweep, sentence(16)),
            lambda: [whole(ids) for _ in range(passes)],
        ),
        f"{len(texts):,} embeddings, against a batched loop": (partial(model.embed, texts), batched_loop),
    }
    table("Work", "Ours, ms", "`transformers`, ms", "Ratio")
    for name, functions in cases.items():
        ours, theirs = interleaved(min(rounds, 5), *functions)
        row(name, ours * 1e3, theirs * 1e3, ours / theirs)


def jobs(folder, device, rounds):
    """Each job's time beside what it would declare to ZeroGPU, less the seconds allowed for starting."""
    from encoder.service import work
    from encoder.service.gpu_seconds import study_seconds, training_seconds
    from encoder.service.state import Call, Request

    model = encoder.load(folder, device)
    (corpus := Path(folder, "corpus.txt")).write_text(
        "\n".join(sentence(10 + n % 20, n)[:-7] for n in range(16 * rounds))
    )
    grammar, agreement = (encoder.data.SAMPLES / name for name in ("grammar.tsv", "agreement.tsv"))
    usual_columns = grammar, None, None, None
    tables = {"corpus": (corpus, None), "evaluate": usual_columns, "prune": usual_columns, "circuit": (agreement,)}
    calls = {name: Call(name, Request(model=""), arguments) for name, arguments in tables.items()}
    for tokens, (name, study) in product((16, 128, 256), encoder.STUDIES.items()):
        if study.passes and not study.reads_table:
            texts = tuple(sentence(tokens, 3 * place) for place in range(len(study.inputs)))
            metric = {"metric": encoder.Logit("dog")} if "metric" in study.keywords else {}
            calls[f"{name} {tokens}"] = Call(name, Request(model=""), texts, {**study.fixed, **metric})
    cases = {name: (work.study, study_seconds, call) for name, call in calls.items()}
    cases["train"] = work.train, training_seconds, encoder.Recipe("reverse", steps=10 * rounds)
    table("Job, with its tokens", "Seconds", "Declared", "Share")
    for name, (task, estimated, argument) in cases.items():
        took = seconds(partial(finish, task(model, argument)))  # with any first use of a kernel, as in a new fork
        estimate = estimated(model, argument)
        row(name, took, estimate, took / estimate)


def copied_to_the_host(function):
    """How many copies the function makes, and their bytes."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        function()
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profile.export_chrome_trace(file.name)
        events = json.loads(Path(file.name).read_text())["traceEvents"]
    sizes = [event["args"]["bytes"] for event in events if event.get("name", "").startswith("Memcpy DtoH")]
    return len(sizes), sum(sizes)


def page(folder, device, rounds):
    """A whole tab from nothing, as after a keystroke."""
    from benchmarks.tabs import VIEWS, show
    from encoder.service.host import Host
    from encoder.service.state import Request

    host = Host([folder], device=device)
    model = host.model(Request(model=host.models.default))
    cases = [(tokens, name, partial(show, host, tokens, view)) for tokens in (16, 512) for name, view in VIEWS.items()]
    times = [interleaved(min(rounds, 9), partial(model.run, sentence(tokens)), tab) for tokens, _, tab in cases]
    table("Tab", "Tokens", "ms", "Plain runs", "MB copied to the host", "Copies")
    for (tokens, name, tab), (plain, whole) in zip(cases, times, strict=True):  # the profiler slows what comes after it
        copies, size = copied_to_the_host(tab) if device == "cuda" else (0, 0)
        row(name, tokens, whole * 1e3, whole / plain, size / 1e6, copies)


def main():
    parts = {part.__name__: part for part in (tests, runs, many_runs, jobs, page)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; all, if none is named")
    parser.add_argument("--device", default="cuda", choices=("cuda", "cpu"))
    parser.add_argument("--tiny", action="store_true", help="a tiny model and one round, to see that it all runs")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no CUDA device; --device cpu times the CPU")
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part {min(unknown)}")
    describe_machine()
    print(torch.cuda.get_device_name() if arguments.device == "cuda" else "No GPU is used")
    with tempfile.TemporaryDirectory() as folder:
        save_random_bert(folder, **TINY if arguments.tiny else {})
        for name in arguments.parts or parts:
            parts[name](folder, arguments.device, 1 if arguments.tiny else 60)


if __name__ == "__main__":
    main()
