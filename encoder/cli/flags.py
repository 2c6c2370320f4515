"""What several commands share: their flags, the model that those name, and a progress bar."""

import argparse
import ast
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from itertools import pairwise
from typing import Any, NoReturn

from tqdm import tqdm

import encoder
from encoder import Options, own_process
from encoder.catalogue import say
from encoder.errors import quote, refuse
from encoder.progress import OnProgress
from encoder.service.models import default_model

OPTIONS = {option.name: option for option in fields(Options)}
MODEL_HELP = "a hub id, a folder, or 'tutorial'"
ENCODING_HELP = "a text file's, such as gbk, cp1252 or utf-16 (default: utf-8)"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise refuse("usage", cause=message, command=self.prog)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """`--truncate` takes the next word only if that is a number, so that it may stand before a text or a file."""
        words = list(sys.argv[1:] if args is None else args)
        for at, (word, following) in enumerate(pairwise([*words, ""])):
            if word == "--truncate" and not re.fullmatch(r"-?\d+", following):
                words[at] = "--truncate="
        return super().parse_known_args(words, namespace)


def add_model_flags(command: Parser) -> None:
    command.add_argument("--model", help=f"{MODEL_HELP} (default: bert-base-uncased if cached, else the tutorial's)")
    command.add_argument("--tokenizer", help="a hub id or a folder, in place of the model's own")
    command.add_argument("--processor", help="the same for a picture model")
    command.add_argument("--revision", help="a hub model's branch, tag or commit")
    command.add_argument("--subfolder", default="", help="the folder of the repository that holds the model")
    command.add_argument("--knock-out", type=head, action="append", default=[], metavar="LAYER.HEAD")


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
        if name == "prompts":
            reading = {"nargs": "+", "metavar": "TEXT"}
        if name == "truncate":
            reading = {"nargs": "?", "const": True, "type": tokens_to_keep, "metavar": "TOKENS"}
        command.add_argument(
            f"--{name.replace('_', '-')}", default=option.default, help=option.metadata["about"], **reading
        )
        if name == "truncate":
            command.add_argument("--no-truncate", dest=name, action="store_false", default=False, help="cut no text")


def tokens_to_keep(text: str) -> bool | int:
    return int(text) if text else True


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
        chosen = {option: getattr(arguments, option) for option in ("tokenizer", "processor", "revision", "subfolder")}
        model = encoder.load(name, arguments.device, arguments.dtype, on_progress=show, **chosen)
    own_process.collect_garbage_as_usual()
    if model.unused_head:
        print(say("unused_head", head=model.unused_head), file=sys.stderr)
    if model.name == "tutorial" and not arguments.model:
        print(say("cli.untrained"), file=sys.stderr)
    return model
