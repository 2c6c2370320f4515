"""A command for each study of a dataset, made from its declaration."""

import argparse
import json
import sys
from typing import Any

import encoder
from encoder import Result, Study
from encoder.catalogue import LANGUAGES
from encoder.cli.flags import ENCODING_HELP, Parser, add_options, label_mapping, load_model, progress_bar, run_options
from encoder.errors import refuse
from encoder.storage import resolved

TABLE_OPTIONS = ("mask", "layers", "interventions", "truncate", "dimensions", "prompt")
FILE_HELP = "plain text, CSV, TSV, JSON, Excel, Parquet, CoNLL or CoNLL-U; or a folder or zip of class folders"
LABELS_HELP = "the table's values to the model's labels, as {1: 'World', 9: None} or 1=World,9="
PROMPTS_HELP = "a template such as 'a photo of a {}', or one for each class"
COLUMN_FLAGS = {
    "text_column": ("--text", "the text"),
    "pair_column": ("--pair", "a second text"),
    "label_column": ("--label", "the label"),
}


def add_flags(command: Parser, study: Study) -> None:
    own = [command.add_argument(name, **how).dest for name, how in study.command.arguments.items()]
    if "file" not in own:
        command.add_argument("file", help=FILE_HELP)
    for name, (flag, content) in COLUMN_FLAGS.items():
        if name in study.inputs and name not in own:
            about = f"the column of {content}: its name or number"
            command.add_argument(flag, dest=name, metavar="COLUMN", help=about)
    if "label_column" in study.inputs:
        command.add_argument("--labels", type=label_mapping, metavar="MAPPING", help=LABELS_HELP)
    if "prompts" in study.keywords:
        command.add_argument("--prompts", nargs="+", metavar="TEXT", help=PROMPTS_HELP)
    for name, mark in study.settings.inputs().items():
        if mark.has_flag:
            command.add_argument(f"--{name.replace('_', '-')}", **flag_for(study, name))
    add_options(command, TABLE_OPTIONS)
    command.set_defaults(truncate=None, own=[name for name in own if name != "file"])  # None leaves it to the study
    command.add_argument("--sheet", help="a workbook's sheet: its name, or its number from 0")
    command.add_argument("--encoding", help=ENCODING_HELP)
    command.add_argument("--csv", metavar="FILE", help="write the whole table of results")
    command.add_argument("--html", metavar="FILE", help="write a report that works offline")
    command.add_argument("--language", choices=LANGUAGES, default="en", help="of the report and the printed text")


def flag_for(study: Study, setting: str) -> dict[str, Any]:
    """How argparse is to read one of the study's settings."""
    field, among = study.settings.model_fields[setting], study.settings.inputs()[setting].among
    if among:
        return {"metavar": among.removesuffix("s").upper(), "help": field.description}
    default = "" if field.default in (None, "") else f" (default: {field.default})"
    how = {"default": field.default, "help": f"{field.description or ''}{default}".replace("%", "%%")}
    if field.annotation is bool:
        return how | {"action": argparse.BooleanOptionalAction}
    return how | {"type": study.settings.kind_of(setting), "choices": study.settings.choices_of(setting) or None}


def run_study(arguments: argparse.Namespace) -> None:
    """Runs the study, and saves and prints its result. A place where it could not be saved is refused first."""
    study = encoder.STUDIES[arguments.command]
    files = [file for name in study.command.files if (file := getattr(arguments, name))]
    for path, kind in ((arguments.csv, "results"), (arguments.html, "report")):
        if path:
            encoder.check_save(path, kind, inputs=files)
    if arguments.csv and arguments.html and resolved(arguments.csv) == resolved(arguments.html):
        raise refuse("same_file", path=arguments.csv)
    model = load_model(arguments)
    keywords = keywords_of(arguments, study)
    inputs = [keywords.pop(name, None) for name in study.arguments]
    with progress_bar("") as advance:
        result: Result = getattr(model, study.name)(*inputs, on_progress=advance, **keywords)
    if arguments.csv:
        result.save_csv(arguments.csv)
    if arguments.html:
        result.write_html(arguments.html, language=arguments.language)
    if not arguments.json:
        return print(study.command.text(result, arguments.language))
    print(*result.notes(arguments.language), sep="\n", file=sys.stderr)
    print(json.dumps(study.command.json(result)))


def keywords_of(arguments: argparse.Namespace, study: Study) -> dict[str, Any]:
    """All that the flags give the study's method, by name, with any other models loaded."""
    given = vars(arguments)
    flagged = {name: mark for name, mark in study.settings.inputs().items() if mark.has_flag}
    values = {name: given.get(name) for name in (*COLUMN_FLAGS, "labels", "prompts", "sheet", "encoding", *flagged)}
    values |= study.command.prepare({name: given[name] for name in arguments.own})
    for name, mark in flagged.items():
        if mark.among == "models" and given[name] == "":
            values[name] = None
        elif mark.names_a_model(given[name]):
            values[name] = encoder.load(given[name], arguments.device, arguments.dtype)
    values |= run_options(arguments, TABLE_OPTIONS) | {"table": arguments.file}
    return {name: value for name, value in values.items() if value is not None}
