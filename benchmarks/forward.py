"""One pass of BERT-base beside other CPU runtimes: `python -m benchmarks.forward`, with the `benchmarks` extra."""

import tempfile
from functools import partial
from statistics import median
from time import sleep

import torch

import encoder
from benchmarks import peers
from benchmarks.common import BERT, LENGTHS, describe_machine, quiet_transformers, seconds, sentence, verdict

OF_ONNX_RUNTIME = 1.05


def main():
    describe_machine()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        ours = encoder.load(BERT, "cpu")
        theirs = quiet_transformers().AutoModel.from_pretrained(BERT, attn_implementation="eager")
        file = peers.export(theirs, folder)
        others = {"transformers": peers.WithAllOutputs(theirs)}
        others |= {"ONNX Runtime": peers.onnx_runtime(file), "OpenVINO": peers.openvino(file)}
        square = torch.randn(2048, 2048)
        peak = 2 * 2048**3 / min(map(seconds, 15 * [peers.quickest_product(square)])) / 1e9
        print(f"matmul peak {peak:.0f} GFLOP/s")
        for tokens in LENGTHS:
            compare(ours, others, tokens, peak)
        if torch.cpu.get_capabilities().get("avx512_bf16"):
            compare_bfloat16(ours, encoder.load(BERT, "cpu", "bfloat16"))


def rounds(tokens):
    return 12 if tokens < 512 else 4


def in_turns(count, *functions):
    """Each function's median time. A turn is a pause, in which the last runtime's threads fall idle, and four calls.

    The first of them wakes this runtime's threads, and is not counted.
    """
    times = [[] for _ in functions]
    for _ in range(count):
        for function, its_times in zip(functions, times, strict=True):
            sleep(0.02)
            its_times += [seconds(function) for _ in range(4)][1:]
    return [median(each) for each in times]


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


def compare(ours, others, tokens, peak):
    text = sentence(tokens)
    trace = ours.run(text)
    ids = torch.tensor([trace.ids])
    runs = [partial(run, ids) for run in others.values()]
    our_time, linear_time, *times = in_turns(rounds(tokens), lambda: ours.run(text), linear_layers(ours, tokens), *runs)
    work = 12 * 2 * tokens * (4 * 768**2 + 2 * 768 * 3072 + 2 * tokens * 768) / 1e9
    print(f"{tokens} tokens: {our_time * 1e3:.1f} ms; its linear layers alone {linear_time * 1e3:.1f}", end="; ")
    print(f"at the matmul peak it would be {work / peak * 1e3:.1f}")
    for name, run, time in zip(others, runs, times, strict=True):
        ratio = verdict(our_time / time, OF_ONNX_RUNTIME) if name == "ONNX Runtime" else f"{our_time / time:.2f}"
        gap = peers.largest_difference(trace, run())
        print(f"  {name:13} {time * 1e3:6.1f} ms; largest difference {gap:.0e}; ours over theirs {ratio}")


def compare_bfloat16(exact, rounded):
    for tokens in LENGTHS:
        runs = [partial(model.run, sentence(tokens)) for model in (exact, rounded)]
        exact_time, time = in_turns(rounds(tokens), *runs)
        first, second = (run() for run in runs)
        gaps = (first.attention - second.attention).abs()
        print(
            f"bfloat16, {tokens} tokens: {time * 1e3:.1f} ms, {time / exact_time:.2f} of float32's time;",
            f"attention differs by at most {gaps.max():.3f}, and the output by",
            f"{(first.output - second.output).norm() / first.output.norm():.1%}",
        )


if __name__ == "__main__":
    main()
