"""The `encoder-explorer` command."""

import argparse
import ast
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from tqdm import tqdm

import encoder
from encoder import InputError, Options, Recipe, ctrl_c
from encoder.catalogue import say
from encoder.errors import quote, refuse
from encoder.progress import OnProgress
from encoder.service.models import default_model
from encoder.service.startup import open_host

if TYPE_CHECKING:
    from encoder.ui.web.server import Demo

SMALL = Recipe.config
OPTIONS = {option.name: option for option in fields(Options)}
TABLE_OPTIONS = ("mask", "layers", "interventions", "truncate", "prompt")
FILE_HELP = "plain text, CSV, TSV, JSON, Excel, Parquet, CoNLL or CoNLL-U"
ARCHITECTURE = ("layers", "heads", "d_model", "d_ff", "dropout", "norm", "activation", "positions")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise refuse("usage", cause=message, command=self.prog)


def parser() -> Parser:
    top = Parser(prog="encoder-explorer", description="See, change and measure what a Transformer encoder does.")
    commands = top.add_subparsers(dest="command", required=True)
    serve, run, corpus, evaluate, train = (
        commands.add_parser(name, help=function.__doc__, description=function.__doc__)
        for name, function in COMMANDS.items()
    )
    model_help = "a hub id, a folder, or 'tutorial'"
    serve.add_argument("--model", action="append", default=[], help=f"{model_help}; repeat it to offer several")
    serve.add_argument("--tokenizer", help="a hub id or a folder, in place of the first model's own")
    serve.add_argument("--host", help="the address to listen on (default: localhost, or all when public)")
    serve.add_argument("--port", type=int)
    serve.add_argument("--public", action="store_true", help="only the listed models, and tighter limits")
    serve.add_argument(
        "--lessons", type=Path, metavar="FOLDER", help="Markdown lessons of your own, for the course menu"
    )
    serve.add_argument(
        "--login", action="append", metavar="NAME:PASSWORD", help="ask for a login; repeat it for several people"
    )
    serve.add_argument("--root-path", metavar="PREFIX", help="the path under which a proxy shows the page")
    run.add_argument("text")
    add_options(run, OPTIONS)
    run.add_argument("--save", metavar="FILE", help="write the trace as safetensors")
    corpus.add_argument("file", help=FILE_HELP)
    corpus.add_argument("--column", help="the column or field that holds the sentences")
    add_options(corpus, TABLE_OPTIONS)
    corpus.add_argument("--csv", metavar="FILE", help="write the table of heads")
    evaluate.add_argument("file", help=FILE_HELP)
    for name, content in (("text", "the text"), ("pair", "a second text"), ("label", "the label")):
        evaluate.add_argument(f"--{name}", metavar="COLUMN", help=f"the name of the column of {content}, or its number")
    add_options(evaluate, TABLE_OPTIONS)
    evaluate.set_defaults(truncate=None)  # it cuts, where the task allows
    evaluate.add_argument("--against", metavar="MODEL", help="a second model to compare with")
    evaluate.add_argument("--csv", metavar="FILE", help="write every example with its prediction")
    evaluate.add_argument(
        "--labels",
        type=label_mapping,
        metavar="MAPPING",
        help="the table's values to the model's labels, as {1: 'World', 9: None} or 1=World,9=",
    )
    for command in (corpus, evaluate):
        command.add_argument("--sheet", help="a workbook's sheet: its name, or its number from 0")
    for command in (corpus, evaluate, train):
        command.add_argument("--encoding", help="a text file's, such as gbk, cp1252 or utf-16 (default: utf-8)")
    train.add_argument("task", choices=list(Recipe.TASKS))
    train.add_argument("--out", required=True, metavar="FOLDER")
    train.add_argument("--text", metavar="FILE", help="for the words task: a sentence on each line")
    add_options(train, ["mask"])
    train.add_argument("--seed", type=int, default=0)
    train.add_argument("--steps", type=int)
    for name in ("layers", "heads", "d_model", "d_ff", "dropout"):
        train.add_argument(f"--{name.replace('_', '-')}", type=type(getattr(SMALL, name)), default=getattr(SMALL, name))
    train.add_argument("--norm", choices=("pre", "post"), default=SMALL.norm)
    train.add_argument("--activation", choices=SMALL.ACTIVATIONS, default=SMALL.activation)
    train.add_argument("--no-positions", dest="positions", action="store_false")
    for command in (run, corpus, evaluate):
        command.add_argument(
            "--model", help=f"{model_help} (default: bert-base-uncased if cached, else the tutorial's)"
        )
        command.add_argument("--tokenizer", help="a hub id or a folder, in place of the model's own")
        command.add_argument("--revision", help="a hub model's branch, tag or commit")
        command.add_argument("--subfolder", default="", help="the folder of the repository that holds the model")
        command.add_argument("--knock-out", type=head, action="append", default=[], metavar="LAYER.HEAD")
    for command in (run, corpus, evaluate, train):
        command.add_argument("--json", action="store_true", help="print one JSON object")
    for command in (serve, run, corpus, evaluate):
        command.add_argument("--dtype", help="float32 (the default), bfloat16, float16 or float64")
    for command in (serve, run, corpus, evaluate, train):
        command.add_argument("--device", default="auto", help="auto, cpu, cuda or mps")
    return top


def add_options(command: Parser, names: Iterable[str]) -> None:
    """A flag for each of these options of a run."""
    for name in names:
        option = OPTIONS[name]
        ways_to_read: dict[object, dict[str, Any]] = {
            bool: {"action": argparse.BooleanOptionalAction},
            int: {"type": int},
            list: {"type": json_list, "metavar": "JSON"},
        }
        reading = ways_to_read.get(option.metadata["kind"], {})
        command.add_argument(
            f"--{name.replace('_', '-')}", default=option.default, help=option.metadata["about"], **reading
        )


def run_options(arguments: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in (*names, "knock_out")}


def json_list(text: str) -> Any:
    try:
        return json.loads(text or "[]")
    except (json.JSONDecodeError, RecursionError):
        raise argparse.ArgumentTypeError(f"{quote(text)} is not JSON") from None


def label_mapping(text: str) -> Any:
    """As a refusal writes it, as JSON, or as `value=label` with commas between."""
    try:
        if not text.lstrip().startswith("{"):
            return {value: label.strip() or None for value, label in (each.split("=") for each in text.split(","))}
        with suppress(json.JSONDecodeError):
            return json.loads(text)
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        raise argparse.ArgumentTypeError(f"{quote(text)} is not a mapping such as 0=NEGATIVE,1=POSITIVE") from None


def head(text: str) -> tuple[int, int]:
    layer, index = text.replace(",", ".").split(".")
    return int(layer), int(index)


@contextmanager
def progress_bar(unit: str) -> Iterator[OnProgress]:
    with tqdm(unit=unit, unit_scale=unit == "B", delay=1, leave=False, mininterval=0.5) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def load_model(arguments: argparse.Namespace) -> encoder.Model:
    with progress_bar("B") as show:
        name = arguments.model or default_model()
        chosen = {option: getattr(arguments, option) for option in ("tokenizer", "revision", "subfolder")}
        model = encoder.load(name, arguments.device, arguments.dtype, on_progress=show, **chosen)
    if model.unused_head:
        print(say("unused_head", head=model.unused_head), file=sys.stderr)
    if model.name == "tutorial" and not arguments.model:
        print(say("cli.untrained"), file=sys.stderr)
    return model


def serve(arguments: argparse.Namespace) -> None:
    """Open the page."""
    from encoder.ui.web import server

    server.serve(make_demo(arguments))


def make_demo(arguments: argparse.Namespace) -> "Demo":
    from encoder.ui.web.server import Demo  # Gradio takes seconds to import, which the other commands need not pay

    written = arguments.login or filter(None, os.environ.get("ENCODER_LOGINS", "").split(","))
    logins = [name_and_password(each) for each in written]
    chosen = {name: getattr(arguments, name) for name in ("tokenizer", "public", "device", "dtype", "lessons")}
    host = open_host(arguments.model, **chosen)
    address = arguments.host or ("0.0.0.0" if host.public else "127.0.0.1")
    prefix = arguments.root_path and arguments.root_path.rstrip("/")
    return Demo(host, server_name=address, server_port=arguments.port, auth=logins or None, root_path=prefix)


@cache  # `gradio app.py` runs that file twice as it starts, and the model should load once
def demo_from_flags(*flags: str) -> "Demo":
    return make_demo(parser().parse_args(["serve", *flags]))


def name_and_password(login: str) -> tuple[str, str]:
    name, _, password = login.strip().partition(":")
    if not name or not password:
        raise refuse("login_form")  # which does not quote it, as a log is no place for a password
    return name, password


def run(arguments: argparse.Namespace) -> None:
    """Run one text."""
    if arguments.save:
        encoder.check_save(arguments.save, "trace")
    trace = load_model(arguments).run(arguments.text, **run_options(arguments, OPTIONS))
    if arguments.save:
        encoder.save_trace(trace, arguments.save)
    if arguments.json:
        return print(json.dumps(trace.to_json()))
    print(say("cli.run", model=trace.model_name, layers=trace.layers, heads=trace.heads, tokens=len(trace.tokens)))
    print("  ".join(f"{token}:{id_}" for token, id_ in zip(trace.tokens, trace.ids, strict=True)))
    for prediction in trace.predictions():
        print(prediction.describe(trace.tokens))
    if trace.stored_attention is None:
        return print(say("cli.too_long_for_heads"))
    if rows := trace.blocked_rows():
        print(say("blocked_rows", count=len(rows), tokens=len(trace.tokens)))
    print_heads(encoder.analysis.head_statistics(trace))


def print_heads(statistics: dict) -> None:
    roles = encoder.analysis.head_roles(statistics)
    print(f"\n{say('cli.heads')}")
    for layer, (entropy, distance) in enumerate(zip(statistics["entropy"], statistics["distance"], strict=True)):
        groups = {
            role: [str(head) for (at, head), has in roles.items() if (at, has) == (layer, role)]
            for role in sorted(set(roles.values()))
        }
        notable = "; ".join(f"{role}: {' '.join(heads)}" for role, heads in groups.items() if heads)
        print(f"{layer:5} {entropy.mean():8.2f} {distance.mean():9.2f}  {notable}".rstrip())


def corpus(arguments: argparse.Namespace) -> None:
    """Measure every head over a file of sentences."""
    if arguments.csv:
        encoder.check_save(arguments.csv, "table", inputs=[arguments.file])
    model = load_model(arguments)
    options = run_options(arguments, [*TABLE_OPTIONS, "sheet", "encoding"])
    with progress_bar("") as show:
        report = model.corpus(arguments.file, arguments.column, on_progress=show, **options)
    if arguments.csv:
        report.save_csv(arguments.csv)
    print(*report.notes(), sep="\n", file=sys.stderr if arguments.json else sys.stdout)
    if arguments.json:
        return print(json.dumps(report.to_json()))
    print(say("corpus.size", sentences=report.sentences, tokens=report.tokens))
    print_heads(report.statistics)
    if report.relations:
        print(f"\n{say('cli.relations')}")
    for name, best in report.relations.items():
        print(f"{name:14} {best.layer:5} {best.head:5} {best.accuracy:9.3f} {best.baseline:9.3f} {best.count:6}")


def evaluate(arguments: argparse.Namespace) -> None:
    """Score a model on a labelled file, and list its worst errors."""
    if arguments.csv:
        encoder.check_save(arguments.csv, "results", inputs=[arguments.file])
    model = load_model(arguments)
    against = arguments.against and encoder.load(arguments.against, arguments.device, arguments.dtype)
    columns = arguments.text, arguments.pair, arguments.label
    options = run_options(arguments, [*TABLE_OPTIONS, "labels", "sheet", "encoding"])
    with progress_bar("") as show:
        result = model.evaluate(arguments.file, *columns, against=against, on_progress=show, **options)
    for note in result.notes() if arguments.json else ():  # a report begins with them
        print(note, file=sys.stderr)
    if arguments.csv:
        result.save_csv(arguments.csv)
    print(json.dumps(result.summary()) if arguments.json else result.report())


def train(arguments: argparse.Namespace) -> None:
    """Train the tutorial's encoder. Ctrl-C stops it and saves what it has learnt."""
    encoder.check_save(arguments.out, "model", inputs=[arguments.text] if arguments.text else [])
    if (arguments.task == "words") != bool(arguments.text):
        raise refuse("training_file")
    text = encoder.data.read_text(arguments.text, arguments.encoding) if arguments.text else None
    config = replace(SMALL, **{name: getattr(arguments, name) for name in ARCHITECTURE})

    def show(snapshot: encoder.Snapshot) -> None:
        print(say("cli.step", step=snapshot.step, loss=snapshot.loss, accuracy=snapshot.accuracy), file=sys.stderr)

    options = {name: getattr(arguments, name) for name in ("mask", "seed", "steps", "device")}
    result = encoder.train(arguments.task, config, text=text, on_snapshot=show, **options)
    result.model.save(arguments.out)
    summary = {"steps": result.steps, "accuracy": result.accuracy, "loss": result.snapshots[-1].loss}
    print(json.dumps(summary) if arguments.json else say("cli.trained", out=arguments.out, **summary))


COMMANDS = {"serve": serve, "run": run, "corpus": corpus, "evaluate": evaluate, "train": train}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        ctrl_c.restore()
        arguments = parser().parse_args(argv)
        COMMANDS[arguments.command](arguments)
        sys.stdout.flush()
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has had enough; Python must not flush to it as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    return 0
