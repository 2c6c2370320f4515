"""Every study and every tab over its floor, from Python and on the page.

python -m benchmarks.floors [--only patch tab ...] [--models classifier ...] [--sizes small] [--commit COMMIT]

A floor is the passes that the method needs, at the rate of the model's linear layers alone. The page is timed on the
server's side, from the click to the finished result, and a tab in Python is its copied script. Each trial has a new
input, and a quick case is the best of three.
"""

import argparse
import gc
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path
from random import Random
from statistics import geometric_mean
from unittest.mock import patch

import sklearn.linear_model  # noqa: F401  (so that no study is timed with its first import)
import torch

import encoder
from benchmarks import samples
from benchmarks.common import SENTIMENT, describe_machine, quiet_transformers, unpack_commit
from encoder.service import pictures, uploads
from encoder.service.host import Host
from encoder.service.state import Request
from encoder.ui import frame, page
from encoder.ui.study_inputs import call_of
from tests.pages import Visitor

MODELS = {
    "classifier": SENTIMENT,
    "embedder": "ibm-granite/granite-embedding-small-english-r2",
    "pictures": "facebook/dinov2-small",
}
FULL_BATCH = 512  # tokens, with which the linear layers reach their best rate
TRIAL_SECONDS = 0.4  # a case is tried again, up to three times, until it has taken this long
GRADIENT = 2  # passes: one forward and one back, as the weights need no gradient
INTEGRATED = 64 * GRADIENT


@dataclass(frozen=True)
class Size:
    tokens: int
    pixels: int
    rows: int
    query: int = 0  # the tokens of the first text, where two are compared


SIZES = {"small": Size(16, 56, 12, 16), "large": Size(200, 224, 96, 20)}
COSTLY_SIZES = SIZES | {"large": Size(40, 84, 48)}  # for the methods that take a hundred passes or more
COSTLY = ("occlusion", "gradients", "faithfulness", "sweep", "patch", "prune", "circuit")


@dataclass(frozen=True)
class Input:
    """What a floor is worked out from."""

    tokens: int  # in the text, in both texts, or in the whole table
    layers: int
    heads: int
    words: int = 0
    query: int = 0

    def variants(self, per_layer):
        """A variant starts at its own layer, so on average it runs about half of them."""
        return per_layer * (self.layers + 1) / 2


def pruning_passes(given, result):
    """The page ranks the heads on half of the rows, and scores two orders of them on the other half."""
    return (GRADIENT + 2 * len(result.usual_points) - 1) / 2 if result.basis.halves else GRADIENT


def circuit_passes(given, result):
    """The page verifies its top heads on half of the pairs, and keeps two orders of them on the other half."""
    tests = given.variants(len(result.exact)) / given.layers + 2 * len(result.usual_sizes)
    return (1 + GRADIENT + tests) / 2 if result.basis.halves else 1 + GRADIENT


# The passes over its whole input that each method needs, from that input and the result.
NEEDS = {
    "lrp": lambda given, result: GRADIENT,
    "alti": lambda given, result: 1,
    "occlusion": lambda given, result: 1 + given.words,
    "gradients": lambda given, result: 2 + INTEGRATED,
    "faithfulness": lambda given, result: GRADIENT + INTEGRATED + given.tokens + 5 * (len(result.ranking) + 5),
    "sweep": lambda given, result: 1 + given.variants(given.heads),
    "patch": lambda given, result: 2 + given.variants(given.heads + given.tokens),
    "matching": lambda given, result: 1 + given.query,
    "evaluate": lambda given, result: 1,
    "words": lambda given, result: GRADIENT,
    "stress": lambda given, result: 1 + sum(test.count for test in result.tests.values()) / result.basis.measured,
    "blame": lambda given, result: GRADIENT,
    "retrieve": lambda given, result: 1,
    "prune": pruning_passes,
    "circuit": circuit_passes,
    "probe": lambda given, result: 1,
    "corpus": lambda given, result: 1,
}
UNBATCHED = ("lrp", "alti")  # like a tab, these have only one row to give the linear layers


@dataclass(frozen=True)
class Case:
    name: str  # of a study, or of a tab and then " tab"
    kind: str  # of model
    size_name: str

    @property
    def study(self):
        return encoder.STUDIES.get(self.name)

    @property
    def size(self):
        return (COSTLY_SIZES if self.name in COSTLY else SIZES)[self.size_name]

    @property
    def host(self):
        if self.kind != "pictures":
            return host_of(MODELS[self.kind])
        sizes = COSTLY_SIZES if self.study and self.study.reads_table else {}
        return host_of(samples.with_fewer_pixels(MODELS[self.kind], sizes.get(self.size_name, self.size).pixels))

    @property
    def model(self):
        return self.host.model(Request(model=self.host.models.default))

    @property
    def applies(self):
        if not self.study:
            return True
        if self.name == "matching" and self.model.task:  # the page gives such a model its two texts as one input
            return False
        method = self.study.fixed.get("method")
        return self.study.applies(self.model.readout) and method in (None, *self.model.reader.explanations)


@cache
def host_of(name):
    return Host([name], device="cpu")


@cache
def seconds_per_token(model, tokens, clock):
    """For the encoder's linear layers alone, when they are given this many tokens at a time."""
    network = model.plan(model.reader.example()).checkpoint.network
    layers = [each for each in network.encoder.modules() if isinstance(each, torch.nn.Linear)]
    inputs = {each.in_features: torch.randn(1, tokens, each.in_features) for each in layers}
    return (
        min(timed(lambda: [each(inputs[each.in_features]).shape for each in layers], clock)[0] for _ in range(5))
        / tokens
    )


def timed(function, clock):
    gc.freeze()  # as the server does with its libraries, since one scan of them takes half a second
    start = clock()
    result = function()
    return clock() - start, result


# A visitor who is about to ask, the changes of state that ask, and the input.


def about_one_input(case, visitor, chance):
    model, size, study = case.model, case.size, case.study
    view = {"tab": case.name.removesuffix(" tab")}
    if study:
        is_tool = case.name in ("sweep", "patch")
        view = {"tab": "experiment", "experiment": case.name} if is_tool else {"tab": "explain"}
        view["method"] = study.fixed.get("method", "")
    if case.kind == "pictures":
        first, second = (pictures.SAMPLE + each.name for each in chance.sample(samples.PHOTOGRAPHS, 2))
        request, plan = {"picture": first, "second_picture": second}, model.plan(model.reader.example())
    else:
        plan = model.plan(text := samples.text_of(model, size.tokens, chance))
        request = {"text": text}
        view |= {
            "source": samples.with_another_word(model, text, chance),
            "similar_to": chance.choice(samples.SENTENCES),
        }
    query = size.query if case.name == "matching" else 0
    if query:
        request = {"text": samples.text_of(model, query, chance), "pair": text}
    elif not model.task:
        view["metric"] = "similarity"
    words = sum(not plan.text.tokens[group[0]].special for group in plan.text.groups(case.kind != "pictures"))
    changes = {f"{part}.{name}": each[name] for part, each in (("request", request), ("view", view)) for name in each}
    return changes, Input(len(plan.text) + query, model.config.layers, model.config.heads, words, query)


def about_a_table(case, visitor, chance):
    model, rows = case.model, case.size.rows
    if case.kind == "pictures":
        name, content = "pictures.zip", samples.picture_set(rows, chance)
        tokens = rows * len(model.plan(model.reader.example()).text)
    else:
        is_scored = not model.task and case.name not in ("probe", "corpus")
        usual = samples.scored_pairs if is_scored else samples.reviews
        table = {"circuit": samples.contrasts, "retrieve": samples.searches}.get(case.name, usual)(rows, chance)
        name, content = "table.csv", samples.as_csv(table)
        columns = 2 if is_scored else 1
        tokens = sum(len(model.plan(text).text) for row in table[1:] for text in row[:columns])
    visitor.set(view__tab="corpus", view__study=case.name)
    visitor.send({"do": "upload", "kind": "corpus", "value": str(uploads.keep(name, content, case.host.limits))})
    return {"view.study": case.name}, Input(tokens, model.config.layers, model.config.heads)


# Each gives its seconds and any study's result.


def on_the_page(case, visitor, asking, clock):
    case.host.traces.clear()
    seconds, _ = timed(lambda: visitor.send(asking).wait(600), clock)
    result = None
    if case.study and visitor.find(button := f"{case.name}-job"):  # or else the tab has just computed it
        seconds, _ = timed(lambda: visitor.click(button).wait(600), clock)
        result = case.host.jobs.find(visitor.message().owner, case.name).result
    assert not visitor.errors, (case, visitor.errors)
    return seconds, result


def from_python(case, visitor, asking, clock):
    in_turn = case.host.compute_thread.call
    if not case.study:
        script = visitor.send(asking).set(panel="python").find("copied")["behaviour"]["value"]
        with patch("encoder.load", return_value=case.model), redirect_stdout(io.StringIO()):
            return in_turn(partial(timed, partial(exec, script, {}), clock))
    call = call_of(page.ready_screen(case.host, visitor.message(asking)), case.name)
    keywords = {name: value for name, value in call.keywords.items() if name != "estimate"}  # which is for the page
    at_once = getattr(case.model, case.study.method.removesuffix("_steps"))
    return in_turn(partial(timed, partial(at_once, *call.arguments, **keywords), clock))


def tab_passes(case):
    """The Explain tab explains the answer too. A picture's gamma rule takes five passes, and its second picture one."""
    return 1 if case.name != "explain tab" else 5 + 1 if case.kind == "pictures" else GRADIENT


def over_floor(case, way, seed, clock):
    """The seconds of the best trial, and those over its floor."""
    trials = []
    while len(trials) < 3 and sum(seconds for seconds, _ in trials) < TRIAL_SECONDS:
        label = f"{case} {way.__name__} {seed} {len(trials)}"
        visitor = Visitor(case.host, label[-60:]).wait()
        prepare = about_a_table if case.study and case.study.reads_table else about_one_input
        changes, given = prepare(case, visitor, Random(label))
        seconds, result = way(case, visitor, {"do": "set", "values": changes}, clock)
        passes = NEEDS[case.name](given, result) if case.study else tab_passes(case)
        at_once = FULL_BATCH if case.study and case.name not in UNBATCHED else given.tokens
        rate = case.host.compute_thread.call(partial(seconds_per_token, case.model, at_once, clock))
        trials.append((seconds, seconds / (passes * given.tokens * rate)))
        case.host.results.clear()
    return min(trials, key=lambda trial: trial[1])


def in_commit(commit, arguments):
    """Runs this same benchmark, with its inputs, on the code of that commit."""
    with tempfile.TemporaryDirectory() as folder:
        unpack_commit(commit, folder)
        for file in (__file__, samples.__file__):
            shutil.copy(file, Path(folder, "benchmarks"))
        command = [sys.executable, "-m", "benchmarks.floors", *arguments, "--commit", ""]
        subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": folder}, check=True)


def main():
    names = [*(f"{tab} tab" for tab in frame.TABS), *encoder.STUDIES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="the studies and tabs with any of these in their name")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--seed", type=int, default=0, help="of the inputs")
    parser.add_argument("--commit", help="time that commit's code, and not this tree's")
    parser.add_argument(
        "--busy", action="store_true", help="count CPU time on one thread, for a machine that is in use"
    )
    arguments = parser.parse_args()
    if arguments.commit:
        return in_commit(arguments.commit, sys.argv[1:])
    assert NEEDS.keys() == encoder.STUDIES.keys(), "A declared study has no floor in NEEDS"
    if arguments.busy:
        torch.set_num_threads(1)
    clock = time.process_time if arguments.busy else time.perf_counter
    os.environ["GRADIO_TEMP_DIR"] = samples.FOLDER.name
    quiet_transformers()
    describe_machine()
    print("| Study or tab | Model | Input | Python, ms | Over its floor | The page, ms | Over its floor |")
    print("|---|---|---|---|---|---|---|")
    chosen = [name for name in names if any(word in name for word in arguments.only)]
    ratios = {}
    for kind, name, size in product(arguments.models, chosen, arguments.sizes):
        if (case := Case(name, kind, size)).applies:
            # Such a tab's script is a study or a training, and not the tab.
            ways = [from_python, on_the_page][name in [f"{tab} tab" for tab in frame.WITHOUT_SENTENCE] :]
            found = {way: over_floor(case, way, arguments.seed, clock) for way in ways}
            cells = [f"{1e3 * seconds:.0f} | {ratio:.2f}" for seconds, ratio in found.values()]
            print(f"| {name} | {kind} | {size} | {' | '.join(['|', *cells][-2:])} |", flush=True)
            ratios |= {f"{name}, {kind}, {size}, {way.__name__}": ratio for way, (_, ratio) in found.items()}
    worst = max(ratios, key=ratios.get)
    print(f"\nThe geometric mean is {geometric_mean(ratios.values()):.2f}. The worst is {ratios[worst]:.2f}: {worst}")


if __name__ == "__main__":
    main()
