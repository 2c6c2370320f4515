"""One pass of BERT-base against eager transformers: `python -m benchmarks.forward [cuda [dtype]]`.

On a GPU the weights are random, so it needs no network.
"""

import sys
import tempfile
from pathlib import Path

import torch

import encoder
from benchmarks.common import BERT, WORDS, describe_machine, interleaved, quiet_transformers, seconds, sentence, verdict

TARGETS = {16: 0.7, 64: 0.7, 128: 0.7, 512: 0.9}


def main(device="cpu", dtype="float32"):
    transformers = quiet_transformers()
    source = BERT
    describe_machine()
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode(False), torch.no_grad():
        if device != "cpu":
            print(torch.cuda.get_device_name(), dtype)
            transformers.BertModel(transformers.BertConfig()).save_pretrained(source := folder)
            Path(folder, "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]))
        ours = encoder.load(source, device, dtype)
        theirs = transformers.AutoModel.from_pretrained(source, attn_implementation="eager", dtype=dtype).to(device)
        square = torch.randn(2048, 2048, device=device, dtype=getattr(torch, dtype))
        peak = 2 * 2048**3 / min(seconds(lambda: square @ square) for _ in range(15)) / 1e9
        print(f"matmul peak {peak:.0f} GFLOP/s")
        for tokens, target in TARGETS.items():
            compare(ours, theirs, tokens, target, peak)


def compare(ours, theirs, tokens, target, peak):
    text = sentence(tokens)
    ids = torch.tensor([ours.run(text).ids], device=ours.device)
    our_time, their_time = interleaved(
        30 if tokens < 512 else 10,
        lambda: ours.run(text),
        lambda: theirs(ids, output_attentions=True, output_hidden_states=True),
    )
    work = 12 * 2 * tokens * (4 * 768**2 + 2 * 768 * 3072 + 2 * tokens * 768) / 1e9
    print(
        f"{tokens:4} tokens: {our_time * 1e3:6.1f} ms against {their_time * 1e3:6.1f};",
        f"ratio {verdict(our_time / their_time, target)};",
        f"{work / our_time:.0f} GFLOP/s; the ratio at the matmul peak would be {work / peak / their_time:.2f}",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
