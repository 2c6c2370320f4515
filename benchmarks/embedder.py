"""Qwen3-Embedding-0.6B's shape, with random weights, beside its own libraries: `python -m benchmarks.embedder`."""

import tempfile
from functools import partial
from itertools import cycle, islice

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

import encoder
from benchmarks.common import BERT, describe_machine, interleaved, quiet_transformers, sentence, verdict
from benchmarks.forward import linear_layers
from encoder.limits import LOCAL, MB

SHAPE = {
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "vocab_size": 151_669,
    "rope_theta": 1e6,
}
OF_EAGER = 0.8
SENTENCES = 200


def save_random_embedder(folder):
    """It borrows BERT's tokenizer, which the timing does not depend on."""
    transformers = quiet_transformers()
    transformers.AutoModel.from_config(transformers.Qwen3Config(**SHAPE)).save_pretrained(folder)
    names = ["input_ids", "attention_mask"]
    transformers.AutoTokenizer.from_pretrained(BERT, padding_side="left", model_input_names=names).save_pretrained(
        folder
    )
    modules = [Transformer(folder), Pooling(SHAPE["hidden_size"], "lasttoken"), Normalize()]
    SentenceTransformer(modules=modules, device="cpu").save(folder, create_model_card=False)


def compare_runs(ours, folder):
    eager = quiet_transformers().AutoModel.from_pretrained(folder, attn_implementation="eager")
    for tokens in (16, 128):
        trace = ours.run(sentence(tokens))
        everything = {"output_attentions": True, "output_hidden_states": True, "use_cache": False}
        theirs = partial(eager, torch.tensor([trace.ids]), **everything)
        jobs = partial(ours.run, sentence(tokens)), theirs, linear_layers(ours, tokens)
        our_time, their_time, linear_time = interleaved(9, *jobs)
        gap = (trace.attention - torch.cat(theirs().attentions)).abs().max()
        print(f"{tokens} tokens: {our_time * 1e3:.0f} ms, and eager transformers {their_time * 1e3:.0f}:", end=" ")
        print(f"{verdict(our_time / their_time, OF_EAGER)}; attention differs by {gap:.0e}")
        print(f"  our linear layers alone take {linear_time / their_time:.2f} of its time")


def compare_embeddings(ours, folder):
    theirs = SentenceTransformer(folder, device="cpu")
    lines = list(islice(cycle((encoder.data.SAMPLES / "sentences.txt").read_text().splitlines()), SENTENCES))
    gap = (ours.embed(lines[:8]) - theirs.encode(lines[:8], convert_to_tensor=True)).abs().max()
    our_time, their_time = interleaved(1, partial(ours.embed, lines), partial(theirs.encode, lines), warm_up=False)
    print(f"{SENTENCES} sentences: {our_time:.1f} s, and encode {their_time:.1f}:", end=" ")
    print(f"{verdict(our_time / their_time, 1)}; embeddings differ by {gap:.0e}")


def main():
    describe_machine()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        save_random_embedder(folder)
        ours = encoder.load(folder, "cpu")
        held = ours.readout.checkpoint.nbytes
        print(f"It holds {held // MB} MB, and the default cache of models has {LOCAL.model_cache_bytes // MB}.")
        compare_runs(ours, folder)
        compare_embeddings(ours, folder)


if __name__ == "__main__":
    main()
