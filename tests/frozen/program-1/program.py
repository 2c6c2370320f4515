"""A user's program for Encoder Explorer 0.1.0, over all that its docs describe. Never edit it to suit a later release.

Each function in `PARTS` returns named results. It is given `models`, a folder of tiny checkpoints, and `work`, an empty
folder. `commands` is also given the command line's `main`, and `http` the address of a server with `serve_flags`.
"""

import csv
import io
import json
import urllib.request
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

import torch
from gradio_client import Client

import encoder

TEXT = "The capital of France is [MASK]."
PLAIN = "The cat chased a mouse."
PAIR = "It barked."
SOURCE, DESTINATION = "Paris is the capital of [MASK].", "Rome is the capital of [MASK]."
SENTENCES = [PLAIN, "My brother reads a long book.", "The dog sat on the red mat."]
LINES = "\n".join(f"The {who} sat on {what}." for who in ("cat", "dog", "man", "mouse") for what in ("it", "one", "me"))
TREES = [
    "The/2/det cat/3/nsubj chased/0/root a/5/det mouse/3/obj ./3/punct",
    "A/2/det man/3/nsubj reads/0/root the/6/det long/6/amod book/3/obj ./3/punct",
]
CHANGES = [
    {"kind": "knock_out", "part": "neuron", "layer": 0, "index": 5, "fill": "mean"},
    {"kind": "block", "cells": [[2, 1], [3, 0]], "layer": 1, "head": None},
    {"kind": "block_token", "token": 2},
]
OPTIONS = {
    "pair": PAIR,
    "mask": "window:6",
    "layers": 2,
    "knock_out": [(0, 1)],
    "interventions": CHANGES,
    "pad_to": 16,
    "mask_padding": False,
    "dropout_seed": None,
}
ARCHITECTURE = {
    "layers": 2,
    "heads": 4,
    "d_model": 16,
    "d_ff": 24,
    "dropout": 0.1,
    "norm": "post",
    "activation": "gelu",
    "positions": False,
    "vocab_size": 9000,
    "max_tokens": 64,
}
LIMITS = (
    "characters tokens trace_bytes model_bytes interventions painted_cells link_characters unpacked_link_bytes "
    "reply_numbers upload_bytes upload_seconds line_characters corpus_sentences training_steps training_parameters "
    "training_characters model_cache_bytes trace_cache_bytes result_cache_bytes loads_at_once requests_waiting "
    "jobs_running jobs_waiting visitor_seconds"
)
SHOWN = {"words": True, "special": False, "weighted": True}


def brief(value):
    """As plain JSON. A tensor becomes its shape and then a sum in which each place has a weight of its own."""
    if isinstance(value, torch.Tensor):
        numbers = value.detach().cpu().double().flatten()
        return [*value.shape, float(numbers @ torch.arange(len(numbers), dtype=torch.float64).cos())]
    if isinstance(value, encoder.Prediction):
        return fields(value, "position labels probabilities indices")
    if isinstance(value, encoder.Trace):
        return brief([value.attention, value.output])
    if isinstance(value, dict):
        return {name: brief(item) for name, item in value.items()}
    return [brief(item) for item in value] if isinstance(value, list | tuple) else value


def fields(thing, names):
    return {name: brief(getattr(thing, name)) for name in names.split()}


def both_ways(function, read=brief, /, **arguments):
    """Calls it with the arguments in order and then by name. What is read from the two results must agree."""
    in_order, by_name = read(function(*arguments.values())), read(function(**arguments))
    assert in_order == by_name, (function, in_order, by_name)
    return by_name


def refused(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except encoder.InputError:
        return True
    return False


def cancels(function, *arguments):
    """Whether it reports its progress up to the total, and stops when the callback raises."""
    heard = []
    function(*arguments, on_progress=lambda done, total: heard.append((done, total)))
    try:
        function(*arguments, on_progress=lambda done, total: 1 / 0)
    except ZeroDivisionError:
        return heard == sorted(heard) and heard[-1][0] == heard[-1][1]
    return False


def load(models, name="fill-mask"):
    return encoder.load(models / name, "cpu")


def write(path, text):
    path.write_bytes(text.encode())
    return path


def write_treebank(work):
    rows = []
    for tree in TREES:
        for number, (word, head, relation) in enumerate((word.split("/") for word in tree.split()), 1):
            rows.append(f"{number}\t{word}\t_\t_\t_\t_\t{head}\t{relation}\t_\t_")
        rows.append("")
    return write(work / "trees.conllu", "\n".join(rows) + "\n")


def read_csv(content):
    """The columns by name, each as a list of words or as numbers."""
    assert content.startswith(b"\xef\xbb\xbf")
    columns = {}
    for name, *cells in zip(*csv.reader(io.StringIO(content.decode("utf-8-sig"))), strict=True):
        try:
            columns[name] = brief(torch.tensor([float(cell) for cell in cells]))
        except ValueError:
            columns[name] = cells
    return columns


def read_run(reply):
    return reply | {"attention": brief(torch.tensor(reply["attention"])), "predictions": reply["predictions"][:1]}


def read_corpus(reply):
    """A group's number means nothing by itself, and a folder's name depends on where it is."""
    heads = reply["heads"]
    return reply | {
        "model": "fill-mask" in reply["model"],
        "heads": [len(heads), heads[-1] | {"cluster": type(heads[-1]["cluster"]) is int}],
    }


def is_double(reply):
    attention = torch.tensor(reply["attention"], dtype=torch.float64)
    return not torch.equal(attention, attention.float().double())


def loading(models, work):
    def describe(model):
        weights = list(model.network.parameters())
        return fields(model, "task labels unused_head") | {
            "name": model.name.rpartition("/")[2],
            "config": fields(model.config, "layers heads d_model d_ff"),
            "device": model.device.type,
            "hook_names": {"embeddings.output", "layers.1.attention.q", "output"} <= set(model.hook_names),
            "network": [isinstance(model.network, torch.nn.Module), any(weight.requires_grad for weight in weights)],
            "dtype": str(model.run(PLAIN).output.dtype),
            "class": isinstance(model, encoder.Model),
        }

    def read_config(config):
        return fields(config, " ".join(ARCHITECTURE))

    small, short = encoder.Config(**ARCHITECTURE), encoder.Limits(tokens=4)
    limits = {name: 1000 + n for n, name in enumerate(LIMITS.split())}
    first, again, other = (encoder.build(small, seed, "cpu").run(PLAIN).output for seed in (1, 1, 2))
    tutorial = encoder.load("tutorial")
    return {
        "Model": both_ways(encoder.load, describe, source=str(models / "fill-mask"), device="cpu", dtype="float64"),
        "classifier": describe(encoder.load(models / "classifier", "cpu", on_progress=lambda done, total: None)),
        "tagger": describe(encoder.load(models / "tagger", "cpu", torch.bfloat16)),
        "unused head": describe(load(models, "mpnet")),
        "tutorial": [tutorial.name, tutorial.task, tutorial.config == encoder.build().config == encoder.Config()],
        "build": both_ways(encoder.build, describe, config=small, seed=3, device="cpu", dtype=torch.float64),
        "seeds": [torch.equal(first, again), torch.equal(first, other)],
        "Config": both_ways(encoder.Config, read_config, **ARCHITECTURE),
        "default Config": read_config(encoder.Config()),
        "Limits": fields(encoder.Limits(**limits), LIMITS),
        "limits hold": [
            refused(encoder.load(models / "fill-mask", "cpu", limits=short).run, TEXT),
            refused(encoder.build(small, device="cpu", limits=short).run, TEXT),
            refused(encoder.load(models / "fill-mask", "cpu", limits=encoder.Limits()).run, TEXT),
        ],
    }


def refusals(models, work):
    model = load(models)
    try:
        model.run(TEXT, layers=99)
    except encoder.InputError as error:
        said = [isinstance(error, ValueError), error.message() == str(error)]
        said.append(both_ways(error.message, language="zh") != str(error))
    return {
        "InputError": said,
        "folder": refused(encoder.load, work / "missing"),
        "config": refused(encoder.Config, heads=7),
        "mask": refused(model.run, TEXT, mask="sideways"),
        "hook": refused(model.run, TEXT, capture="no.such.name"),
        "intervention": refused(encoder.Interventions, [{"kind": "no_such_kind"}]),
        "target": refused(load(models, "classifier").sweep, PLAIN, "no such label"),
        "trace": refused(encoder.load_trace, write(work / "notes.txt", "Not a trace.")),
    }


def runs(models, work):
    model, classifier, tagger = (load(models, name) for name in ("fill-mask", "classifier", "tagger"))
    trace, blocked = model.run(TEXT), model.run(TEXT, mask="blocked")
    custom = torch.arange(3 * 4 * 9 * 9).view(3, 4, 9, 9) % 7 % 3 > 0
    names = ("full", "causal", "self", "window:2", "segments", "blocked")
    texts = [PLAIN, ("A man plays.", "Someone makes music.")]
    tutorial = encoder.build(encoder.Config(**ARCHITECTURE), device="cpu")
    dropped = [tutorial.run(PLAIN, dropout_seed=seed).output for seed in (1, 1, 2, None)]
    with ThreadPoolExecutor(2) as pool:
        threaded = list(pool.map(lambda mask: model.run(TEXT, mask=mask), ["full", "causal"]))
    return {
        "Trace": fields(trace, "tokens ids attention hidden output logits") | {"names": "output" in trace.names},
        "Prediction": brief(trace.predictions()[0]),
        "top": both_ways(trace.predictions, top=2),
        "to_json": read_run(json.loads(json.dumps(trace.to_json()))),
        "in order": both_ways(model.run, text=TEXT, pair=PAIR, mask="causal", layers=2, knock_out=[(1, 0)]),
        "options": {name: model.run(TEXT, **{name: value}) for name, value in OPTIONS.items()},
        "all options": model.run(TEXT, **OPTIONS),
        "named masks": {name: model.run(TEXT, PAIR, name) for name in names},
        "custom masks": [model.run(TEXT, mask=mask) for mask in (custom[0, 0].int().tolist(), custom[0].int(), custom)],
        "allowed": both_ways(model.run(TEXT, mask=custom).allowed, layer=1),
        "blocked_rows": [trace.blocked_rows(), blocked.blocked_rows(), float(blocked.attention.max())],
        "unknown token": model.run("猫 sat").tokens,
        "classifier": [classifier.run(PLAIN).logits, classifier.run(PLAIN).predictions()],
        "tagger": [tagger.run(PLAIN).logits, [each.labels[0] for each in tagger.run(PLAIN).predictions()]],
        "no head": [tutorial.run(PLAIN).logits, tutorial.run(PLAIN).predictions()],
        "dropout": [torch.equal(dropped[0], output) for output in dropped[1:]],
        "threads": threaded,
        "run_batch": both_ways(model.run_batch, texts=texts),
        "run_batch options": model.run_batch(texts, capture="layers.0.attention.q", **OPTIONS),
        "embed": [both_ways(model.embed, text=PLAIN), model.embed(PLAIN, **OPTIONS)],
        "similarity": [both_ways(model.similarity, first=PLAIN, second=TEXT), model.similarity(PLAIN, TEXT, **OPTIONS)],
    }


def hooks(models, work):
    model, seen = load(models), []
    hooked = model.run(
        PLAIN,
        capture="layers.*.attention.q",
        hooks={"layers.0.attention.k": torch.zeros_like, "layers.*.feed_forward.output": seen.append},
    )
    names = ["embeddings." + name for name in ("tokens", "positions", "segments", "norm", "output")]
    names += ["layers.1.input", "layers.1.output", "output"]
    for name in ("norm", "q", "k", "v", "scores", "weights", "mixed", "output", "residual"):
        names.append(f"layers.1.attention.{name}")
    names += [f"layers.1.feed_forward.{name}" for name in ("norm", "up", "activations", "output", "residual")]
    trace, modern = model.run(PLAIN, mask="causal"), load(models, "modernbert").run(PLAIN, capture=["output"])
    tutorial = encoder.build(encoder.Config(**ARCHITECTURE), device="cpu").run(PLAIN)
    return {
        "replaced": [hooked, hooked["layers.2.attention.q"]],
        "watched": seen,
        "values": {name: trace[name] for name in names},
        "masked": trace["layers.1.attention.masked"] == torch.finfo(torch.float32).min,
        "read": both_ways(trace.read, patterns="layers.*.attention.v"),
        "modernbert": modern.read(["layers.1.attention.*_rotated", "layers.1.feed_forward.gate"]),
        "mpnet": load(models, "mpnet").run(PLAIN)["layers.1.attention.bias"],
        "tutorial": torch.allclose(tutorial["embeddings.scaled"], tutorial["embeddings.tokens"] * 4),
    }


def interventions(models, work):
    model = load(models)

    def tried(change):
        changes = encoder.Interventions([change])
        return [changes.to_json(), brief(model.run(TEXT, interventions=changes).output)]

    changes = encoder.Interventions(CHANGES)
    return {
        "head": both_ways(encoder.KnockOut, tried, part="head", layer=1, index=2, fill="mean"),
        "neuron": tried(encoder.KnockOut("neuron", 0, 7)),
        "attention": tried(encoder.KnockOut("attention", 1)),
        "feed_forward": tried(encoder.KnockOut("feed_forward", 2, fill="mean")),
        "cells": [both_ways(encoder.Block, tried, cells=[(1, 2)], layer=0, head=3), tried(encoder.Block([(4, 0)]))],
        "token": [both_ways(encoder.BlockToken, tried, token=4, layer=2, head=1), tried(encoder.BlockToken(4))],
        "from JSON": both_ways(encoder.Interventions, lambda made: made.to_json(), items=CHANGES),
        "round trip": encoder.Interventions(json.loads(json.dumps(changes.to_json()))) == changes,
        "none": encoder.Interventions().to_json(),
    }


def experiments(models, work):
    model, classifier, tagger = (load(models, name) for name in ("fill-mask", "classifier", "tagger"))

    def read(result):
        assert isinstance(result, encoder.Patching)
        return fields(result, "by_token by_head answers difference")

    methods = ("alti", "rollout", "norm", "integrated_gradients")
    return {
        "attribute": {name: both_ways(model.attribute, text=TEXT, target="paris", method=name) for name in methods},
        "attribute defaults": model.attribute(TEXT),
        "attribute options": model.attribute(TEXT, "rome", position=2, steps=4, **OPTIONS),
        "attribute label": classifier.attribute(PLAIN, "green", steps=8),
        "sweep": both_ways(model.sweep, text=TEXT, target="paris"),
        "sweep defaults": [model.sweep(TEXT), model.sweep(PLAIN)],
        "sweep options": model.sweep(TEXT, position=2, **OPTIONS),
        "sweep label": [classifier.sweep(PLAIN, "blue"), tagger.sweep(PLAIN, "red", position=2)],
        "Patching": both_ways(model.patch, read, source=SOURCE, destination=DESTINATION, answers=("france", "italy")),
        "patch defaults": read(model.patch(SOURCE, DESTINATION)),
        "patch options": read(model.patch(SOURCE, DESTINATION, position=1, **OPTIONS)),
        "progress": [
            cancels(model.attribute, TEXT),
            cancels(model.sweep, TEXT),
            cancels(model.patch, SOURCE, DESTINATION),
        ],
    }


def analyses(models, work):
    model = load(models)
    trace, causal = model.run(TEXT), model.run(TEXT, mask="causal")

    def read_map(shown):
        return fields(shown, "labels weights blocked")

    def read_cell(cell):
        return fields(cell, "q k products dot scale bias score weight scores weights weighted_values")

    def read_lens(result):
        return fields(result, "logits probability rank") | {"top": [each.labels[0] for each in result.top]}

    def read_comparison(result):
        return fields(result, "a b labels change") | {"ranking": brief(result.ranking()[:3])}

    cell = {"layer": 1, "head": 2, "query": 4, "key": 3}
    return {
        "analysis.attention_map": both_ways(encoder.analysis.attention_map, read_map, trace=causal, layer=1, head=2),
        "mean over words": read_map(encoder.analysis.attention_map(model.run(PLAIN), 1, **SHOWN)),
        "head_statistics": both_ways(encoder.analysis.head_statistics, trace=trace),
        "analysis.cell_arithmetic": both_ways(encoder.analysis.cell_arithmetic, read_cell, trace=causal, **cell),
        "cell with a bias": encoder.analysis.cell_arithmetic(load(models, "mpnet").run(PLAIN), **cell).bias,
        "analysis.lens": both_ways(encoder.analysis.lens, read_lens, trace=trace, target="paris", position=2),
        "lens defaults": read_lens(encoder.analysis.lens(trace)),
        "similarity": both_ways(encoder.analysis.similarity, trace=trace, layer=2),
        "token_paths": both_ways(encoder.analysis.token_paths, trace=trace),
        "residual_writes": both_ways(encoder.analysis.residual_writes, trace=trace),
        "top_neurons": both_ways(encoder.analysis.top_neurons, trace=trace, layer=1, token=2, count=3),
        "ten neurons": len(encoder.analysis.top_neurons(trace, 1, 2)),
        "effect": both_ways(encoder.analysis.effect, plain=trace, changed=causal),
        "analysis.compare": both_ways(encoder.analysis.compare, read_comparison, a=trace, b=causal),
        "two texts": encoder.analysis.compare(model.run(SOURCE), model.run(DESTINATION)).change,
    }


def corpora(models, work):
    model, lines = load(models), "\n".join(SENTENCES)
    files = {
        "few.txt": "\ufeff" + lines.replace("\n", "\r\n\r\n"),
        "few.md": lines,
        "few": lines,
        "few.csv": "n;Sentence\n" + "\n".join(f"{n};{text}" for n, text in enumerate(SENTENCES)),
        "few.tsv": "文本\tn\n" + "\n".join(f"{text}\t{n}" for n, text in enumerate(SENTENCES)),
        "few.jsonl": "\n".join(json.dumps({"text": text}) for text in SENTENCES),
        "few.ndjson": "\n".join(json.dumps(text) for text in SENTENCES),
    }
    table = write(work / "table.csv", f"n,quote\n1,{PLAIN}\n2,{'cat ' * 100}\n3,{PAIR}\n")
    report = model.corpus(write_treebank(work))

    def summary(report):
        return [report.sentences, report.tokens, report.too_long, brief(report.statistics["entropy"])]

    def texts(examples):
        return [example.text for example in examples]

    def together(groups):
        return brief(groups[..., None, None] == groups)

    return {
        "CorpusReport": fields(report, "sentences tokens too_long statistics distances")
        | {"relations": sorted(report.relations), "class": isinstance(report, encoder.CorpusReport)},
        "files": {name: summary(model.corpus(str(write(work / name, text)))) for name, text in files.items()},
        "column": both_ways(model.corpus, summary, path=table, column="quote"),
        "options": summary(model.corpus(work / "few.txt", mask="causal", layers=2, knock_out=[(0, 1)])),
        "progress": cancels(model.corpus, work / "few.txt"),
        "clusters": [both_ways(report.clusters, together, count=3), together(report.clusters())],
        "head_examples": both_ways(report.head_examples, texts, layer=2, head=1),
        "neuron_examples": both_ways(report.neuron_examples, texts, layer=1, neuron=5),
        "relation_examples": both_ways(report.relation_examples, texts, relation="nsubj"),
        "table": report.table() == report.to_json()["heads"],
        "to_json": read_corpus(json.loads(json.dumps(report.to_json()))),
    }


def training(models, work):
    config, heard = encoder.Config(**ARCHITECTURE), []

    def read(run):
        return {
            "model": [run.model.task, run.model.labels, run.model.config.d_model],
            "steps": run.steps,
            "accuracy": 0 <= run.accuracy == run.snapshots[-1].accuracy <= 1,
            "snapshots": all(isinstance(each, encoder.Snapshot) for each in run.snapshots),
            "class": isinstance(run, encoder.TrainingRun),
        }

    def interrupt(snapshot):
        raise KeyboardInterrupt

    options = {"mask": "causal", "seed": 1, "steps": 1, "device": "cpu"}
    run = encoder.train("reverse", config, steps=2, device="cpu", on_snapshot=heard.append)
    stopped, last = encoder.train("copy", on_snapshot=interrupt), run.snapshots[-1]
    return {
        "TrainingRun": both_ways(partial(encoder.train, **options), read, task="sort", config=config),
        "Snapshot": {
            "step": [last.step, heard[-1].step],
            "loss": last.loss > 0,
            "accuracy": 0 <= last.accuracy <= 1,
            "attention": [last.attention.shape[:2], float(last.attention.sum(-1).mean())],
        },
        "words": read(encoder.train("words", config, text=LINES, **options)),
        "interrupted": [0 < stopped.steps < 100, len(stopped.model.run("3 1 4").predictions())],
    }


def files(models, work):
    built = encoder.build(encoder.Config(**ARCHITECTURE), device="cpu")
    (work / "empty").mkdir()
    built.save(work / "saved")
    write(work / "saved" / "notes.txt", "Mine.")
    places = [work / "saved", str(work / "empty"), work / "saved.zip"]
    for place in places:
        both_ways(built.save, path=place)
    with zipfile.ZipFile(work / "saved.zip") as archive:
        zipped = archive.namelist()

    def reopened(trace):
        return fields(trace, "tokens ids attention hidden output logits") | {
            "captured": brief(trace["layers.0.attention.q"]),
            "allowed": brief(trace.allowed(1)),
            "predictions": brief(trace.predictions()),
            "settings": fields(trace.settings, "text pair layers pad_to"),
        }

    trace = load(models).run(TEXT, PAIR, torch.ones(16, 16).tril(), 2, pad_to=16, capture="layers.0.attention.q")
    path = write(work / "trace.safetensors", "")
    both_ways(encoder.save_trace, trace=trace, path=path)
    content = path.read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    about = json.loads(header.pop("__metadata__")["encoder-explorer-trace"])
    return {
        "same": [
            torch.equal(encoder.load(place, "cpu").run(PLAIN).output, built.run(PLAIN).output) for place in places
        ],
        "folder": dict.fromkeys((path.name for path in (work / "saved").iterdir()), True),
        "zip": dict.fromkeys(zipped, True),
        "config.json": {"format", "version"} <= json.loads((work / "saved" / "config.json").read_text()).keys(),
        "load_trace": both_ways(encoder.load_trace, reopened, path=str(path)),
        "tensors": dict.fromkeys(sorted(header), True),
        "metadata": {"version", "model", "request"} <= about.keys(),
        "no model": refused(encoder.analysis.lens, encoder.load_trace(path)),
    }


def charts(models, work):
    model = load(models)
    trace, plain, report = model.run(TEXT), model.run(PLAIN), model.corpus(write_treebank(work))
    run = encoder.train("copy", encoder.Config(**ARCHITECTURE), steps=1, device="cpu")
    sentence = report.relation_examples("det")[0]
    statistics, cell = encoder.analysis.head_statistics(trace), encoder.analysis.cell_arithmetic(trace, 1, 2, 4, 3)
    compared = encoder.analysis.compare(trace, model.run(TEXT, mask="causal"))

    def figures(drawn):
        return list(drawn) if isinstance(drawn, tuple | list) else [drawn]

    def content(drawn):
        return [figure.to_json() for figure in figures(drawn)]

    def draw(view, required, **optional):
        """For each of its figures, whether it has data and differs in Chinese."""
        english = figures(view(**required))
        both_ways(partial(view, language="en"), content, **required, **optional)
        chinese = content(view(**required, language="zh"))
        return [bool(figure.data) and figure.to_json() != other for figure, other in zip(english, chinese, strict=True)]

    def heatmap(figure):
        return torch.tensor(figure.data[0].z.tolist())

    one, in_layer = {"trace": trace}, {"trace": trace, "layer": 1}
    arcs = {"trace": model.run(sentence.text), "sentence": sentence, "name": "det", "relation": report.relations["det"]}
    scaled = encoder.views.head(plain, 1, 2, top=0.75, **SHOWN).update_layout(width=600)
    encoder.views.overview(plain, **SHOWN).write_html(work / "heads.html", include_plotlyjs=False)
    pages = encoder.views.report(trace, language="zh"), encoder.views.report(trace)
    heads = read_csv(encoder.views.corpus_csv(report))
    return {
        "overview": [draw(encoder.views.overview, one), (work / "heads.html").exists()],
        "head": [draw(encoder.views.head, in_layer, head=2), heatmap(scaled), scaled.data[0].zmax],
        "lines": [draw(encoder.views.lines, in_layer, head=2), bool(encoder.views.lines(plain, 1, **SHOWN).data)],
        "statistic": draw(encoder.views.statistic, {"statistics": statistics, "name": "entropy"}),
        "corpus statistic": heatmap(encoder.views.statistic(report.statistics, "next")),
        "value": draw(encoder.views.value, one | {"name": "layers.1.attention.q"}, head=2),
        "norms": draw(encoder.views.norms, one, token=2),
        "paths": draw(encoder.views.paths, one, token=2),
        "similarity": draw(encoder.views.similarity, in_layer),
        "layer_writes": draw(encoder.views.layer_writes, one),
        "cell_products": draw(encoder.views.cell_products, {"cell": cell}),
        "lens": draw(encoder.views.lens, {"result": encoder.analysis.lens(trace)}),
        "attribution": draw(
            encoder.views.attribution, {"tokens": trace.tokens, "scores": {"alti": model.attribute(TEXT, None, "alti")}}
        ),
        "sweep": draw(encoder.views.sweep, {"scores": model.sweep(TEXT, "paris")}, target="paris"),
        "patching": draw(encoder.views.patching, {"result": model.patch(SOURCE, DESTINATION)}),
        "comparison": draw(encoder.views.comparison, {"result": compared, "layer": 1, "head": 2}),
        "clusters": draw(encoder.views.clusters, {"report": report}),
        "arcs": draw(encoder.views.arcs, arcs),
        "curves": draw(encoder.views.curves, {"runs": {"copier": run}}, measure="loss"),
        "snapshot": draw(encoder.views.snapshot, {"run": run}, index=0, head=(1, 2)),
        "head_csv": both_ways(encoder.views.head_csv, read_csv, trace=model.run("cat = dog"), layer=1, head=2),
        "words' csv": read_csv(encoder.views.head_csv(plain, 1, **SHOWN)),
        "corpus_csv": heads | {"cluster": heads["cluster"][0]},
        "relations' csv": both_ways(encoder.views.corpus_csv, read_csv, report=report, relations=True),
        "report": [
            both_ways(
                encoder.views.report, lambda page: TEXT in page and "<html" in page, trace=trace, figures=[scaled]
            ),
            [f'lang="{language}' in page for language, page in zip(("zh", "en"), pages, strict=True)],
        ],
    }


def tutorial_parts(models, work):
    ids, causal = torch.tensor([[1, 2, 3, 4], [4, 3, 2, 1]]), torch.ones(4, 4).tril()
    x = (torch.arange(64.0) ** 2).sin().view(2, 4, 8)

    def fixed(module):
        """Without dropout, and with weights that depend on nothing but their shape."""
        for weight in module.parameters():
            weight.data = (torch.arange(1.0, weight.numel() + 1) ** 2).sin().view(weight.shape) / 2
        return module.eval()

    def on(**inputs):
        return lambda module: both_ways(fixed(module), **inputs)

    attend, encode = on(query=x, key=x.flip(1), value=x.flip(2), mask=causal), on(input_tensor=x, mask=causal)
    attention, feed_forward = encoder.MultiHeadedAttention(2, 8), encoder.FeedForwardLayer(8, 12)
    layer = encoder.EncoderLayer(8, attention, feed_forward, 0.2)
    stack, seen = fixed(encoder.TransformerEncoder(layer, 3)), {}
    with encoder.listen(lambda name, value: seen.update({name: value})):
        stack(x, torch.zeros(2, 4, 4))
    with encoder.listen(lambda name, value: value * 0 if name == "layers.0.attention.v" else None):
        replaced = stack(x, causal)
    connection = encoder.SublayerConnectionWithNormalization(8, norm=torch.nn.Identity())
    gated = encoder.FeedForwardLayer(8, 12, activation=torch.nn.GELU(), gate=torch.nn.Linear(8, 12), bias=False)
    unbiased = encoder.MultiHeadedAttention(2, 8, bias=False, rotary=None, score_bias=None, window=None)
    return {
        "TextEmbeddings": both_ways(encoder.TextEmbeddings, on(ids=ids), vocab_size=10, embedding_dim=8),
        "PositionalEncoding": [
            both_ways(encoder.PositionalEncoding, on(x=x), embedding_dim=8, dropout=0.2, max_sequence_length=100),
            fixed(encoder.PositionalEncoding(8))(x),
        ],
        "MultiHeadedAttention": [
            both_ways(encoder.MultiHeadedAttention, attend, heads=2, d_model=8, dropout=0.2),
            fixed(attention)(x, x, x, torch.stack([causal, causal.T])),
            fixed(unbiased)(x, x, x),
        ],
        "FeedForwardLayer": [
            both_ways(encoder.FeedForwardLayer, on(x=x), d_model=8, d_ff=12, dropout=0.2),
            fixed(gated)(x),
        ],
        "NormalizationLayer": [
            both_ways(encoder.NormalizationLayer, on(x=x), embedding_dim=8, eps=0.5),
            encoder.NormalizationLayer(8)(x),
        ],
        "SublayerConnectionWithNormalization": both_ways(
            encoder.SublayerConnectionWithNormalization, on(x=x, sublayer=torch.tanh), embedding_dim=8, dropout=0.2
        ),
        "EncoderLayer": [
            both_ways(
                encoder.EncoderLayer,
                encode,
                embedding_dim=8,
                self_attention=attention,
                feed_forward=feed_forward,
                dropout=0.2,
            ),
            encode(encoder.EncoderLayer(8, attention, feed_forward, 0.2, sublayers=[connection, connection])),
        ],
        "TransformerEncoder": [
            both_ways(encoder.TransformerEncoder, encode, encoder_layer=layer, num_layers=2),
            stack(x, None, layers=2, start=1),
        ],
        "from_layers": [
            both_ways(
                encoder.TransformerEncoder.from_layers, encode, layers=[layer, layer], norm_layer=torch.nn.Tanh()
            ),
            encode(encoder.TransformerEncoder.from_layers([layer])),
        ],
        "clones": both_ways(encoder.clones, lambda copies: len(list(copies.parameters())), module=feed_forward, n=3),
        "listen": [seen["layers.0.attention.weights"], seen["output"], replaced],
    }


def commands(models, work, command):
    def call(*words):
        """The exit status, stdout and stderr."""
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            status = command([str(word) for word in words])
        return status, out.getvalue(), err.getvalue()

    def reply(*words):
        status, out, err = call(*words, "--json")
        assert status == 0, err
        return json.loads(out)

    def prints(*words):
        status, out, _ = call(*words)
        return [status, bool(out)]

    def refusal(*words):
        status, out, err = call(*words)
        return [status, out, len(err.splitlines())]

    model = ["--model", models / "fill-mask", "--device", "cpu"]
    changed = [*model, "--mask", "causal", "--layers", 2, "--knock-out", "0.1", "--knock-out", "1.3"]
    changed += ["--dtype", "float64"]
    rest = ["--pair", PAIR, "--pad-to", 16, "--interventions", json.dumps(CHANGES), "--save", work / "run.safetensors"]
    ran = reply("run", TEXT, *changed, *rest)
    table = write(work / "table.csv", f"n,quote\n1,{PLAIN}\n2,{'cat ' * 100}\n3,{PAIR}\n")
    surveyed = reply("corpus", table, *changed, "--column", "quote", "--csv", work / "heads.csv")
    size = ["--layers", 1, "--heads", 2, "--d-model", 8, "--d-ff", 12, "--steps", 1, "--device", "cpu"]
    recipe = ["--seed", 5, "--mask", "causal", "--dropout", 0.25, "--norm", "post", "--activation", "silu"]
    trained = reply("train", "reverse", "--out", work / "reverser", *size, *recipe, "--no-positions")
    config = encoder.load(work / "reverser", "cpu").config
    in_python = encoder.train("reverse", config, mask="causal", seed=5, steps=1, device="cpu")
    return {
        "run": [read_run(ran), is_double(ran)],
        "run defaults": read_run(reply("run", TEXT, *model)),
        "run --save": encoder.load_trace(work / "run.safetensors"),
        "corpus": read_corpus(surveyed),
        "corpus --csv": read_csv((work / "heads.csv").read_bytes())["entropy"],
        "treebank": read_corpus(reply("corpus", write_treebank(work), *model))["relations"]["nsubj"],
        "train": [
            trained["steps"],
            trained["accuracy"] - in_python.accuracy,
            trained["loss"] - in_python.snapshots[-1].loss,
        ],
        "train --out": fields(config, "layers heads d_model d_ff dropout norm activation positions"),
        "for people": [
            prints("run", TEXT, "--model", "tutorial"),
            prints("corpus", work / "trees.conllu", *model),
            prints("train", "sort", "--out", work / "digits", *size),
            prints("train", "copy", "--out", work / "digits", *size),
            prints("train", "words", "--out", work / "words", "--text", write(work / "lines.txt", LINES), *size),
        ],
        "refusals": [
            refusal("run", TEXT, *model, "--layers", 99, "--json"),
            refusal("run", TEXT, *model, "--no-such-flag"),
            refusal("corpus", work / "missing.txt", *model),
            refusal("train", "words", "--out", work / "no-text"),
            refusal("serve", "--port", "none"),
        ],
    }


def serve_flags(models):
    offered = ["--model", str(models / "fill-mask"), "--model", str(models / "classifier")]
    return [*offered, "--public", "--device", "cpu", "--dtype", "float64"]


def http(models, work, url):
    client = Client(url, verbose=False, analytics_enabled=False)
    explore = partial(client.predict, api_name="/explore")

    def call(route, body):
        """The two requests that curl makes. Returns the last event and its data."""
        post = urllib.request.Request(url + route, json.dumps(body).encode(), {"Content-Type": "application/json"})
        with urllib.request.urlopen(post, timeout=60) as queued:
            event = queued.read().decode().split('"')[3]
        with urllib.request.urlopen(f"{url}gradio_api/call/explore/{event}", timeout=60) as stream:
            lines = dict(line.split(": ", 1) for line in stream.read().decode().splitlines() if line)
        return lines["event"], json.loads(lines["data"])

    def result(route, body):
        event, data = call(route, body)
        assert event == "complete", data
        return read_run(data[0])

    def complaint(**request):
        try:
            explore(**request)
        except ValueError as error:
            return str(error)
        return None

    request = {
        "text": PLAIN,
        "model": "local:classifier",
        "pair": PAIR,
        "mask": "causal",
        "layers": 2,
        "interventions": CHANGES,
        "pad_to": 16,
    }
    try:
        load(models).run(TEXT, layers=99)
    except encoder.InputError as error:
        sentence = str(error)
    first, tutorial = explore(TEXT), explore(text="a cat", model="tutorial", layers=1)
    results = {
        "client": both_ways(explore, read_run, **request),
        "client defaults": [read_run(first), is_double(first)],
        "nested mask": read_run(explore(text=TEXT, mask=torch.ones(9, 9).triu().int().tolist()))["attention"],
        "tutorial": [len(tutorial["attention"]), len(tutorial["attention"][0]), tutorial["predictions"]],
        "by name": result("gradio_api/call/v2/explore", request),
        "by name, defaults": result("gradio_api/call/v2/explore", {"text": TEXT, "layers": 1}),
        "seven values": result("gradio_api/call/explore", {"data": list(request.values())}),
        "seven values, defaults": result("gradio_api/call/explore", {"data": [TEXT, *[None] * 6]})["attention"],
        "refusal": [
            complaint(text=TEXT, layers=99) == sentence,
            call("gradio_api/call/v2/explore", {"text": TEXT, "layers": 99})[0],
        ],
        "public limits": bool(complaint(text="cat " * 300, model="tutorial", layers=1)),
    }
    client.close()
    return results


PARTS = [
    loading,
    refusals,
    runs,
    hooks,
    interventions,
    experiments,
    analyses,
    corpora,
    training,
    files,
    charts,
    tutorial_parts,
    commands,
    http,
]
