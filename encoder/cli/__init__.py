"""The `encoder-explorer` command."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import encoder
from encoder import InputError, Recipe, own_process
from encoder.analysis.one_trace.heads import describe_heads
from encoder.catalogue import say
from encoder.cli import architecture, datasets, records
from encoder.cli.flags import (
    ENCODING_HELP,
    MODEL_HELP,
    OPTIONS,
    Parser,
    add_model_flags,
    add_options,
    load_model,
    run_options,
)
from encoder.errors import refuse
from encoder.service.models import FOR_LESSONS
from encoder.service.startup import open_host
from encoder.studies.declaration import table_studies

if TYPE_CHECKING:
    from encoder.ui.web.server import Demo


def parser() -> Parser:
    top = Parser(prog="encoder-explorer", description="See, change and measure what a Transformer encoder does.")
    commands = top.add_subparsers(dest="command", required=True)
    added = {
        name: commands.add_parser(name, help=function.__doc__, description=function.__doc__)
        for name, function in COMMANDS.items()
    }
    for name, study in table_studies().items():
        added[name] = commands.add_parser(name, help=study.command.help, description=study.command.help)
        datasets.add_flags(added[name], study)
    serve, run, train = (added[name] for name in ("serve", "run", "train"))
    serve.add_argument(
        "--model",
        action="append",
        default=[],
        help=f"{MODEL_HELP}; a folder of checkpoints; or '{FOR_LESSONS}'. Repeat it to offer several",
    )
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
    run.add_argument("text", help="or a picture's file, for a picture model")
    add_options(run, OPTIONS)
    run.add_argument("--save", metavar="FILE", help="write the trace as safetensors")
    train.add_argument("task", choices=list(Recipe.TASKS))
    train.add_argument("--out", required=True, metavar="FOLDER")
    train.add_argument("--text", metavar="FILE", help="for the words task: a sentence on each line")
    add_options(train, ["mask"])
    train.add_argument("--seed", type=int, default=0)
    train.add_argument("--steps", type=int)
    architecture.add_flags(train)
    train.add_argument("--encoding", help=ENCODING_HELP)
    records.add_flags(added.pop("records"))  # it is the one command that runs no model
    for name, command in added.items():
        if name not in ("serve", "train"):
            add_model_flags(command)
        if name != "serve":
            command.add_argument("--json", action="store_true", help="print one JSON object")
        if name != "train":
            command.add_argument("--dtype", help="float32 (the default), bfloat16, float16 or float64")
        command.add_argument("--device", default="auto", help="auto, cpu, cuda or mps")
    return top


def serve(arguments: argparse.Namespace) -> None:
    """Open the page."""
    from encoder.ui.web import server

    server.serve(make_demo(arguments))


def make_demo(arguments: argparse.Namespace) -> "Demo":
    from encoder.ui.web.server import Demo  # Gradio takes seconds to import, which the other commands need not pay

    written = arguments.login or filter(None, os.environ.get("ENCODER_LOGINS", "").split(","))
    logins = [name_and_password(each) for each in written]
    chosen = {name: getattr(arguments, name) for name in ("tokenizer", "public", "device", "dtype", "lessons")}
    host = open_host(arguments.model, wait=False, **chosen)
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
    """Run one text or picture."""
    if arguments.save:
        encoder.check_save(arguments.save, "trace")
    is_picture = arguments.text.lower().endswith(encoder.data.PICTURE_ENDINGS) and os.path.isfile(arguments.text)
    given = Path(arguments.text) if is_picture else arguments.text  # a text model then refuses it, and not its name
    trace = load_model(arguments).run(given, **run_options(arguments, OPTIONS))
    if arguments.save:
        encoder.save_trace(trace, arguments.save)
    if arguments.json:
        return print(json.dumps(trace.to_json()))
    print(say("cli.run", model=trace.model_name, layers=trace.layers, heads=trace.heads, tokens=len(trace.tokens)))
    print(trace.picture or "  ".join(f"{token}:{id_}" for token, id_ in zip(trace.tokens, trace.ids, strict=True)))
    for prediction in trace.predictions():
        print(prediction.describe(trace.tokens))
    if trace.stored_attention is None:
        return print(say("cli.too_long_for_heads"))
    if rows := trace.blocked_rows():
        print(say("blocked_rows", count=len(rows), tokens=len(trace.tokens)))
    print(f"\n{describe_heads(encoder.analysis.head_statistics(trace))}")


def train(arguments: argparse.Namespace) -> None:
    """Train the tutorial's encoder. Ctrl-C stops it and saves what it has learnt."""
    encoder.check_save(arguments.out, "model", inputs=[arguments.text] if arguments.text else [])
    if (arguments.task == "words") != bool(arguments.text):
        raise refuse("training_file")
    text = encoder.data.read_text(arguments.text, arguments.encoding) if arguments.text else None
    config = architecture.config_of(arguments)

    def show(snapshot: encoder.Snapshot) -> None:
        print(say("cli.step", step=snapshot.step, loss=snapshot.loss, accuracy=snapshot.accuracy), file=sys.stderr)

    options = {name: getattr(arguments, name) for name in ("seed", "steps", "device")}
    options["mask"] = arguments.mask or "full"
    own_process.collect_garbage_as_usual()
    result = encoder.train(arguments.task, config, text=text, on_snapshot=show, **options)
    result.model.save(arguments.out)
    summary = {"steps": result.steps, "accuracy": result.accuracy, "loss": result.snapshots[-1].loss}
    if arguments.json:
        return print(json.dumps(summary | {"longest": result.longest, "by_length": result.by_length}))
    if result.by_length:
        print(say("cli.by_length", longest=result.longest))
        print(*(f"{length:6}  {share:6.1%}" for length, share in result.by_length.items()), sep="\n")
    print(say("cli.trained", out=arguments.out, **summary))


COMMANDS = {"serve": serve, "run": run, "train": train, "records": records.records}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        own_process.restore_ctrl_c()
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name or a text that the terminal cannot show ends no command
            sys.stdout.reconfigure(errors="backslashreplace")
        arguments = parser().parse_args(argv)
        COMMANDS.get(arguments.command, datasets.run_study)(arguments)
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
