"""The longest step of each job, on the most awkward input that public mode allows.

python -m benchmarks.steps [--only evaluate train ...] [--about "dots"]

A job is made and stepped as the server does it. Times are the process's CPU time on one thread of torch, so they hold
on a busy machine. A job that misses is run once more, so that no first import counts against it.
"""

import argparse
import csv
import io
import math
import random
import statistics
import string
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import openpyxl
import torch
from PIL import Image

import encoder
from benchmarks.common import BERT, EMBEDDING, SENTIMENT, WORDS, describe_machine, sentence, verdict
from encoder.limits import PUBLIC
from encoder.model.assembly import tutorial_network
from encoder.model.masks import NamedMask
from encoder.runs.batch import Batch
from encoder.runs.forward import computing, forward
from encoder.runs.plan import BATCH_TOKENS
from encoder.service import work
from encoder.service.state import Call, Request
from encoder.training import judging, loop

ANSWERS = "distilbert/distilbert-base-cased-distilled-squad"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
VIT, SIGLIP = "google/vit-base-patch16-224", "google/siglip-base-patch16-224"
MOST_PASSES = 4
ROWS = PUBLIC.corpus_sentences
DOTS = "." * 9_000 + "a"  # as many tokens as characters
LONG_ROWS = PUBLIC.table_bytes // (len(DOTS) + 100)
LONGEST = sentence(PUBLIC.tokens)
CHANGES = ["typos", "case", "punctuation", "names", "add:Dear all,", "remove:a"]
LABELS = ["NEGATIVE", "POSITIVE"]
FOLDER = tempfile.TemporaryDirectory()


@cache
def model_of(name):
    return encoder.load(name, "cpu", limits=PUBLIC)


def cpu_seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


@cache
def plain_pass(model):
    """One batch as a job makes it, through the encoder alone: three texts of 128 tokens, or one picture."""
    plan = model.plan(
        encoder.data.PICTURES / "cat.jpg" if model.readout.reads_pictures else sentence(BATCH_TOKENS // 3)
    )
    with computing():
        return statistics.median(
            cpu_seconds(lambda: forward(Batch.repeating(plan, plan.batch_size()))) for _ in range(3)
        )


def training_pass(recipe):
    recipe, source = loop.prepare(recipe, PUBLIC)
    network = tutorial_network(recipe.config, 0, len(source.task.labels) or recipe.config.vocab_size)
    drawn = source.draw(source.batch_size, torch.Generator())
    batch = judging.Questions.of(drawn, NamedMask(), source.tokenizer.pad_id, torch.device("cpu"))
    one_pass = partial(batch.put_to, network)
    return statistics.median(cpu_seconds(one_pass) for _ in range(5))


# The inputs.


def table(name, header, rows):
    if not (path := Path(FOLDER.name, name)).exists():
        if path.suffix == ".xlsx":
            book = openpyxl.Workbook(write_only=True)
            sheet = book.create_sheet()
            for row in (header, *rows):
                sheet.append(row)
            book.save(path)
        else:
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([header, *rows])
    return path


def short(n):
    return f"{WORDS[n % len(WORDS)]} {n // len(WORDS)}"


def dots():
    return table("dots.csv", ["text", "label"], ([f"{n} {DOTS}", LABELS[n % 2]] for n in range(LONG_ROWS)))


def many(classes=LABELS):
    return table(
        f"many {classes[-1]}.csv", ["text", "label"], ([short(n), classes[n % len(classes)]] for n in range(ROWS))
    )


def wide():
    rows = ([short(n), LABELS[n % 2], *range(n, n + 30)] for n in range(ROWS))
    return table("wide.xlsx", ["text", "label", *(f"c{n}" for n in range(30))], rows)


def questions():
    rows = ([f"{'why ' * 245}?", DOTS[1_000:], "a"] for _ in range(LONG_ROWS))
    return table("questions.csv", ["question", "context", "answer"], rows)


def minimal_pairs():
    text = LONGEST.removesuffix("[MASK]")
    return table("pairs.csv", ["sentence_good", "sentence_bad"], ([f"{text} a", f"{text} b"] for _ in range(ROWS)))


def contrasts(text, count):
    rows = ([f"good {text}", f"bad {text}", *reversed(LABELS)] for _ in range(count))
    return table(f"contrasts{count}.csv", ["clean", "corrupt", "target", "other"], rows)


def judged(name, query, passage, count):
    return table(name, ["query", "passage"], ([query(n), passage(n)] for n in range(count)))


def picture_set(name, image, names):
    if not (path := Path(FOLDER.name, name)).exists():
        image().save(file := io.BytesIO(), "PNG")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for each in names:
                archive.writestr(each, file.getvalue())
    return path


def flat():
    return Image.new("RGB", (8_000, 8_000), "teal")


def large_pictures():
    return picture_set("large.zip", flat, (f"{('tench', 'goldfish')[n % 2]}/{n}.png" for n in range(3)))


def small_pictures(classes):
    names = (f"class {n % classes}/{n}.png" for n in range(ROWS))
    return picture_set(f"small{classes}.zip", partial(Image.new, "RGB", (8, 8)), names)


def many_entries():
    return picture_set("entries.zip", partial(Image.new, "RGB", (1, 1)), (f"{n}" for n in range(100_000)))


def random_words(length):
    chance = random.Random(0)
    words = ("".join(chance.choices(string.ascii_lowercase, k=length)) for _ in range(900_000 // (length + 1)))
    return "".join(word + " \n"[length > 100 or n % 8 == 0] for n, word in enumerate(words))


@dataclass(frozen=True)
class Case:
    study: str
    model: str
    about: str
    arguments: Callable[[], tuple]
    settings: dict = field(default_factory=dict)
    passes: float = 6  # it is stopped once it has taken as long as so many passes

    def steps(self):
        model = model_of(self.model)
        if self.study == "train":
            return work.train(model, *self.arguments())
        settings = {**encoder.STUDIES[self.study].fixed, **self.settings}
        others = {name: model_of(settings[name]) for name in ("against", "reranker") if name in settings}
        return work.study(model, Call(self.study, Request(model=self.model), self.arguments(), settings), others)

    def one_pass(self):
        return training_pass(*self.arguments()) if self.study == "train" else plain_pass(model_of(self.model))


def cases():
    cat, coffee = (encoder.data.PICTURES / name for name in ("cat.jpg", "coffee.jpg"))
    for study in ("lrp", "alti", "occlusion", "gradients", "faithfulness", "sweep"):
        yield Case(study, BERT, "256 tokens", lambda: (LONGEST,))
    for study in ("occlusion", "gradients", "faithfulness", "sweep"):
        yield Case(study, VIT, "a picture", lambda: (cat,))
    yield Case("faithfulness", VIT, "LRP on a picture", lambda: (cat,), {"methods": ["gamma_lrp"]}, passes=32)
    yield Case("patch", BERT, "256 tokens", lambda: (f"{LONGEST[:-20]} is a [MASK]", f"{LONGEST[:-20]} is to [MASK]"))
    yield Case("patch", VIT, "two pictures", lambda: (cat, coffee))
    yield Case("matching", EMBEDDING, "256 tokens each", lambda: (LONGEST, sentence(PUBLIC.tokens, 1)))
    for study in ("evaluate", "prune", "probe", "corpus", "words", "stress", "blame"):
        around = {"stress": lambda path: (path, CHANGES), "blame": lambda path: (LONGEST, path)}.get(
            study, lambda path: (path,)
        )
        yield Case(study, SENTIMENT, "20 MB of rows of 9,000 dots", lambda around=around: around(dots()))
        yield Case(study, SENTIMENT, "3,000 short rows", lambda around=around: around(many()))
    yield Case(
        "evaluate", RERANKER, "3,000 rows, against a model", lambda: (many([1, 2]),), {"against": RERANKER}, math.inf
    )
    neurons = [encoder.KnockOut("neuron", n % 6, n) for n in range(PUBLIC.interventions)]
    yield Case("prune", SENTIMENT, "200 knock-outs on short rows", lambda: (many(),), {"interventions": neurons})
    yield Case("evaluate", SENTIMENT, "a workbook of 96,000 cells", lambda: (wide(),))
    yield Case("evaluate", SENTIMENT, "every row too long", lambda: (dots(),), {"truncate": False})
    yield Case("evaluate", ANSWERS, "long questions, long passages", lambda: (questions(),))
    yield Case("stress", ANSWERS, "long questions, long passages", lambda: (questions(), CHANGES))
    yield Case("evaluate", BERT, "minimal pairs of 256 tokens", lambda: (minimal_pairs(),))
    classes = [f"class{n}" for n in range(100)]
    yield Case("probe", EMBEDDING, "3,000 rows of 100 classes", lambda: (many(classes),), passes=math.inf)
    yield Case("circuit", SENTIMENT, "3,000 short pairs", lambda: (contrasts("film", ROWS),))
    yield Case("circuit", SENTIMENT, "pairs of 256 tokens", lambda: (contrasts("." * 253, 2),), passes=math.inf)
    long = partial(judged, "long.csv", short, lambda n: f"{n} {DOTS}")
    yield Case("retrieve", EMBEDDING, "20 MB of passages of dots", lambda: (long(LONG_ROWS),))
    few = partial(judged, "few.csv", short, lambda n: f"{n} {DOTS}", 6)
    yield Case("retrieve", EMBEDDING, "reranked passages of dots", lambda: (few(),), {"reranker": RERANKER}, math.inf)
    yield Case(
        "retrieve", EMBEDDING, "3,000 by 3,000", lambda: (judged("all.csv", short, short, ROWS),), passes=math.inf
    )
    yield Case("evaluate", VIT, "pictures of 64 megapixels", lambda: (large_pictures(),), passes=math.inf)
    yield Case("probe", VIT, "3,000 pictures", lambda: (small_pictures(PUBLIC.prompts),))
    for study in ("evaluate", "prune"):
        yield Case(study, SIGLIP, "3,000 pictures of 50 classes", lambda: (small_pictures(PUBLIC.prompts),))
    yield Case("evaluate", SIGLIP, "1,000 classes", lambda: (small_pictures(1_000),))
    yield Case("evaluate", VIT, "a zip of 100,000 entries", lambda: (many_entries(),))
    large = encoder.Config(layers=4, heads=4, d_model=128, d_ff=400)
    yield Case("train", "tutorial", "sort", lambda: (encoder.Recipe("sort", large, steps=2),), passes=math.inf)
    for length in (9, 50_000):
        recipe = encoder.Recipe("words", large, steps=2, text=random_words(length))
        yield Case(
            "train", "tutorial", f"900 kB in words of {length:,}", lambda recipe=recipe: (recipe,), passes=math.inf
        )


def step_seconds(case, budget):
    """Each step's time, and any refusal that ended the job. Reading its input does not count towards the budget."""
    if tower := model_of(case.model).takes_prompts and model_of(case.model).text_tower:
        tower.plan("a").checkpoint.embedded.clear()
    times, begun = [], []
    with closing(case.steps()) as steps:
        while sum(begun) < budget:
            start = time.process_time()
            try:
                step = next(steps, None)
            except encoder.InputError as error:
                return [*times, time.process_time() - start], error.key
            times.append(time.process_time() - start)
            if step is None:
                break
            begun += [] if step is work.STARTING else times[-1:]
    return times, None


def measure(case):
    one_pass = case.one_pass()
    times, refusal = step_seconds(case, case.passes * one_pass)
    if max(times) > MOST_PASSES * one_pass:  # perhaps for an import, or for kernels that torch compiles once
        times = min(times, step_seconds(case, case.passes * one_pass)[0], key=max)
    ratio = max(times) / one_pass
    ending = f"; refused: {refusal}" if refusal else ""
    print(
        f"{case.study:13}{case.model.rpartition('/')[2][:24]:25}{case.about:33}{1000 * max(times):5.0f} ms, "
        f"step {times.index(max(times)) + 1} of {len(times)}: {verdict(ratio, MOST_PASSES)}{ending}",
        flush=True,
    )
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--about", default="", help="only the inputs whose description has these words")
    parser.add_argument("--only", nargs="+", choices=[*encoder.STUDIES, "train"], help="these jobs alone")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    describe_machine()
    assert {case.study for case in cases()} == {*encoder.STUDIES, "train"}, "A declared study has no case"
    chosen = [case for case in cases() if not arguments.only or case.study in arguments.only]
    ratios = [measure(case) for case in chosen if arguments.about in case.about]
    print(f"The longest step, in plain passes of one batch: {verdict(max(ratios), MOST_PASSES)}")


if __name__ == "__main__":
    main()
