"""Syntax heads over a treebank, against a sentence-at-a-time loop: `python -m benchmarks.corpus FILE.conllu`."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import conllu
import torch

import encoder
from benchmarks.common import BERT, describe_machine, in_new_process, quiet_transformers, seconds, verdict


@torch.no_grad()
def one_at_a_time(model, tokenizer, path):
    """Only the syntax counts, where ours also gathers statistics, clusters and examples."""
    correct = Counter()
    for sentence in conllu.parse(path.read_text(encoding="utf-8")):
        words = sentence.filter(id=lambda id_: isinstance(id_, int))
        inputs = tokenizer([word["form"] for word in words], is_split_into_words=True, return_tensors="pt")
        attention = torch.cat(model(**inputs, output_attentions=True).attentions)
        member = torch.tensor([[owner == word for owner in inputs.word_ids()] for word in range(len(words))]).float()
        merged = (member / member.sum(1, keepdim=True)) @ attention @ member.T
        merged = merged.masked_fill(torch.eye(len(words), dtype=torch.bool), -1)
        choice = torch.stack([merged.argmax(-1), merged.argmax(-2)])
        for index, word in enumerate(words):
            if head := word["head"]:
                correct[word["deprel"]] += (choice[..., index] == head - 1).long()
    return correct


def speed(path):
    transformers = quiet_transformers()
    theirs = (
        transformers.AutoModel.from_pretrained(BERT, attn_implementation="eager"),
        transformers.AutoTokenizer.from_pretrained(BERT),
    )
    ours = encoder.load(BERT, "cpu")
    found = []
    before = seconds(lambda: found.append(ours.corpus(path)))
    their_time = seconds(lambda: found.append(one_at_a_time(*theirs, path)))
    our_time = (before + seconds(lambda: ours.corpus(path))) / 2
    report, correct = found
    gap = max(abs(best.accuracy - int(correct[name].max()) / best.count) for name, best in report.relations.items())
    print(f"{report.sentences} sentences: {our_time:.0f} s against {their_time:.0f}")
    print(f"times faster: {verdict(their_time / our_time, least=2.5)}")
    print(f"largest difference in any relation's accuracy: {gap:.4f}")
    for name in report.relations.keys() & {"det", "obj", "nmod:poss", "aux:pass", "case"}:
        print(name, report.relations[name])


def growth(path):
    """A quarter of the file, and the same ten times over."""
    quarter = "\n\n".join(path.read_text(encoding="utf-8").strip().split("\n\n")[::4]) + "\n\n"
    with tempfile.TemporaryDirectory() as folder:
        results = []
        for copies in (0, 1, 10):
            (file := Path(folder, "part.conllu")).write_text(quarter * copies, encoding="utf-8")
            job = f".corpus({str(file)!r})" if copies else ""
            results.append(in_new_process(f"import encoder; encoder.load({BERT!r}, 'cpu'){job}"))
    (start, _), (once, [small]), (tenfold, [large]) = results
    print(f"ten times the sentences: {(tenfold - start) / (once - start):.1f} times the time")
    print(f"peak memory {small:.0f} MB, then {large:.0f}; ratio {verdict(large / small, 1.1)}")


if __name__ == "__main__":
    describe_machine()
    speed(Path(sys.argv[1]))
    growth(Path(sys.argv[1]))
