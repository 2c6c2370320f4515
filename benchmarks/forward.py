"""One pass beside other CPU runtimes: `python -m benchmarks.forward [MODEL ...]`, with the `benchmarks` extra."""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from time import sleep

import torch

import encoder
from benchmarks import peers
from benchmarks.common import BERT, EMBEDDING, describe_machine, quiet_transformers, seconds, sentence, verdict

MODELS = {"bert": BERT, "modernbert": "answerdotai/ModernBERT-base", "minilm": EMBEDDING}
TURNS = {16: 30, 128: 16, 512: 5}  # for each length in tokens
OF_ONNX_RUNTIME = 1.0  # from 128 tokens on
OF_THE_LINEAR_LAYERS = 1.35  # at 16 tokens, for the two larger models


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}; all, if none is named")
    parser.add_argument("--exports", help="a folder in which the ONNX files are kept for the next time")
    parser.add_argument("--all-peers", action="store_true", help="also eager `transformers` and OpenVINO")
    arguments = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        for name in arguments.models or MODELS:
            ours = encoder.load(MODELS[name], "cpu")
            theirs = quiet_transformers().AutoModel.from_pretrained(MODELS[name], attn_implementation="eager")
            file = peers.export(theirs, Path(arguments.exports or temporary, f"{name}.onnx"))
            others = {"ONNX Runtime": peers.onnx_runtime(file)}
            if arguments.all_peers:
                others |= {"transformers": peers.WithAllOutputs(theirs), "OpenVINO": peers.openvino(file)}
            for tokens in TURNS:
                compare(name, ours, others, tokens)
        if torch.cpu.get_capabilities().get("avx512_bf16"):
            compare_bfloat16(encoder.load(BERT, "cpu"), encoder.load(BERT, "cpu", "bfloat16"))


def in_turns(count, *functions):
    """Each function's time in each of its turns.

    A turn is a pause, in which the last runtime's threads fall idle, and four calls. The first of them wakes this
    runtime's threads, and is not counted.
    """
    times = [[] for _ in functions]
    for _ in range(count):
        for function, its_times in zip(functions, times, strict=True):
            sleep(0.02)
            its_times.append(median([seconds(function) for _ in range(4)][1:]))
    return times


def ratio(ours, theirs):
    """Turn by turn, so that a slow spell of the machine falls on both sides."""
    return median(one / other for one, other in zip(ours, theirs, strict=True))


def milliseconds(times):
    return f"{median(times) * 1e3:.1f} ms"


def linear_layers(model, tokens):
    """The encoder's products and nothing else, which no run that uses torch's kernels can beat."""
    layers = [
        each for each in model.plan("a").checkpoint.network.encoder.modules() if isinstance(each, torch.nn.Linear)
    ]
    inputs = {width: torch.randn(1, tokens, width) for width in {each.in_features for each in layers}}

    def products():
        for layer in layers:
            layer(inputs[layer.in_features])

    return products


def compare(model_name, ours, others, tokens):
    text = sentence(tokens)
    trace = ours.run(text)
    assert len(trace.ids) == tokens
    ids = torch.tensor([trace.ids])
    runs = [partial(run, ids) for run in others.values()]
    our_times, linear, *their_times = in_turns(
        TURNS[tokens], lambda: ours.run(text), linear_layers(ours, tokens), *runs
    )
    over = ratio(our_times, linear)
    over = verdict(over, OF_THE_LINEAR_LAYERS) if tokens == 16 and model_name != "minilm" else f"{over:.2f}"
    print(f"{model_name}, {tokens} tokens: {milliseconds(our_times)}; linear layers {milliseconds(linear)}; {over}")
    for name, run, times in zip(others, runs, their_times, strict=True):
        has_target = name == "ONNX Runtime" and tokens >= 128
        over = ratio(our_times, times)
        over = verdict(over, OF_ONNX_RUNTIME) if has_target else f"{over:.2f}"
        gap = peers.largest_difference(trace, run())
        print(f"  {name:13} {milliseconds(times)}; largest difference {gap:.0e}; ours over theirs {over}")


def compare_bfloat16(exact, rounded):
    for tokens in TURNS:
        runs = [partial(model.run, sentence(tokens)) for model in (exact, rounded)]
        exact_times, times = in_turns(TURNS[tokens], *runs)
        first, second = (run() for run in runs)
        gaps = (first.attention - second.attention).abs()
        print(
            f"bfloat16, {tokens} tokens: {milliseconds(times)}, {ratio(times, exact_times):.2f} of float32's time;",
            f"attention differs by at most {gaps.max():.3f}, and the output by",
            f"{(first.output - second.output).norm() / first.output.norm():.1%}",
        )


if __name__ == "__main__":
    main()
