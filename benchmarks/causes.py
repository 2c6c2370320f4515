"""From an error to its cause: `python -m benchmarks.causes FOLDER [shortcut|chance|words|blame|retrieval ...]`.

The folder holds `sst2-train-part.tsv`, `sst2-dev-half.tsv` and `cranfield/`.
"""

import gc
import json
import statistics
import sys
from functools import partial
from itertools import combinations
from pathlib import Path

from scipy.stats import binom

import encoder
from benchmarks.common import (
    EMBEDDING,
    SENTIMENT,
    describe_machine,
    in_new_process,
    interleaved,
    quiet_transformers,
    seconds,
    verdict,
)
from tests import shortcut as planting

SEEDS = 3
PLAIN_SEEDS = 6
FEW_ROWS = 150


def tables(folder):
    return [planting.reviews(folder / name) for name in ("sst2-train-part.tsv", "sst2-dev-half.tsv")]


def shortcut(folder):
    for seed in range(SEEDS):
        found = planting.hunt(*tables(folder), seed)
        blamed = found["planted in the top ten"]
        print(f"seed {seed}: the top words are {', '.join(found['top words'])}")
        print(f"  the name among them: {verdict(planting.NAME in found['top words'], least=1)}")
        print(f"  positive rows that it flips: {verdict(found['flipped'], least=0.5)}")
        print(f"  planted rows in the top ten, over {len(blamed)} errors: mean {statistics.mean(blamed):.1f}", end="")
        print(f", fewest {verdict(min(blamed), least=8)}")
        print(f"  retrained: {found['difference'].signed()}; its low end {verdict(found['difference'].low, least=0)}")


def chance(folder):
    """The pairs share their models, so the count is only roughly binomial."""
    train, held_out = tables(folder)
    results = [planting.fine_tuned(train, seed).evaluate(held_out) for seed in range(PLAIN_SEEDS)]
    called = [one.compared_with(other).difference.excludes_zero for one, other in combinations(results, 2)]
    print("accuracies with nothing planted:", ", ".join(f"{each.accuracy:.3f}" for each in results))
    print(
        f"  of {len(called)} pairs, called different: {verdict(sum(called), int(binom.ppf(0.95, len(called), 0.05)))}"
    )


def growth(setup, call):
    """`call` reads `rows`, of which `setup` has made `few` and ten times as `many`. Each size has a new process."""
    found = []
    for size, repeats in (("few", 3), ("many", 1)):
        code = f"import encoder, time\n{setup}\nrows = {size}\ntimes = []\n"
        code += f"for _ in range({repeats}):\n  result = model = None; model = load(); model.run('a')\n"
        code += "  start = time.perf_counter()\n"
        code += f"  result = {call}; times.append(time.perf_counter() - start)\n  if len(times) == 1: mark()\n"
        code += "peaks[1:] = [sorted(times)[len(times) // 2], result.nbytes / 1e6]"
        found.append(in_new_process(code)[1][:3])
    (small, once, kept_once), (large, tenfold, kept_tenfold) = found
    print(f"  ten times the rows: {once:.1f} s, then {tenfold:.1f}; ratio {verdict(tenfold / once, 11)}")
    print(
        f"  peak memory {small:.0f} MB, then {large:.0f}, of which results are {kept_once:.1f} and {kept_tenfold:.1f}"
    )


def with_reviews(folder):
    rows = f"planting.reviews({str(folder / 'sst2-train-part.tsv')!r})[:{FEW_ROWS}]"
    setup = f"from tests import shortcut as planting\nfew = {rows}\nmany = few * 10\n"
    return setup + f"load = lambda: encoder.load({SENTIMENT!r}, 'cpu')"


def words(folder):
    model, rows = encoder.load(SENTIMENT, "cpu"), tables(folder)[1]
    evaluation, ours = interleaved(3, lambda: model.evaluate(rows).scores, lambda: model.words(rows).summary())
    print(f"words on {len(rows)} rows: {ours:.1f} s; in evaluations {verdict(ours / evaluation, 4)}")
    growth(with_reviews(folder), "model.words(rows)")


def blame(folder):
    train, held_out = tables(folder)
    for name, model in (
        ("DistilBERT", encoder.load(SENTIMENT, "cpu")),
        ("tiny BERT", planting.fine_tuned(train, 0, 1)),
    ):
        gc.collect()
        first, *later = (
            seconds(lambda row=row, model=model: model.blame(row["text"], train).rows) for row in held_out[:6]
        )
        second = statistics.median(later)
        print(f"blame, {name}: {first:.1f} s, then {second:.3f}; times quicker {verdict(first / second, least=20)}")
    growth(with_reviews(folder), "model.blame('a fine film', rows)")


def retrieval(folder):
    from sentence_transformers import SentenceTransformer

    collection = folder / "cranfield"
    lines = [line for name in ("queries", "corpus") for line in (collection / f"{name}.jsonl").read_text().splitlines()]
    model, theirs = encoder.load(EMBEDDING, "cpu"), SentenceTransformer(EMBEDDING, device="cpu")
    encode = partial(theirs.encode, [json.loads(line)["text"] for line in lines])
    results = []
    ours, their_time = interleaved(1, lambda: results.append(model.retrieve(collection).scores), encode, warm_up=False)
    print(f"retrieval: {ours:.1f} s against {their_time:.1f}; ratio {verdict(ours / their_time, 1.1)}")
    print(" ", ", ".join(f"{name} {each}" for name, each in results[0].items()))
    setup = f"import json\nlines = open({str(collection / 'corpus.jsonl')!r}).readlines()[:{FEW_ROWS}]\n"
    setup += "texts = [json.loads(line)['text'] for line in lines]\n"
    setup += (
        f"few, many = (dict(enumerate(texts * n)) for n in (1, 10))\nload = lambda: encoder.load({EMBEDDING!r}, 'cpu')"
    )
    growth(setup, "model.retrieve({n: texts[n][:80] for n in range(20)}, rows, [(n, n, 1) for n in range(20)])")


if __name__ == "__main__":
    describe_machine()
    quiet_transformers()
    for name in sys.argv[2:] or ("shortcut", "chance", "words", "blame", "retrieval"):
        globals()[name](Path(sys.argv[1]))
