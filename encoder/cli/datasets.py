"""The commands that study a table."""

import argparse
import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

import encoder
from encoder import Result
from encoder.catalogue import LANGUAGES, say
from encoder.cli.flags import ENCODING_HELP, Parser, add_options, label_mapping, load_model, progress_bar, run_options
from encoder.errors import refuse
from encoder.storage import resolved

TABLE_OPTIONS = ("mask", "layers", "interventions", "truncate", "prompt")
FILE_HELP = "plain text, CSV, TSV, JSON, Excel, Parquet, CoNLL or CoNLL-U; or a folder or zip of class folders"
CHANGES_HELP = "typos, case, punctuation, names, add:PHRASE or remove:WORD; repeat it (default: the first four)"
COLLECTION_HELP = {
    "text": "the queries' texts: its name or number",
    "pair": "the documents' texts",
    "label": "the grades; '' if every row is relevant",
    "title": "what goes before each document's text; '' for none",
    "query_id": "the ids, in the queries' table",
    "document_id": "the ids, in the corpus",
    "judged_query": "the queries' ids, in the judgments",
    "judged_document": "the documents' ids, in the judgments",
}


def add_flags(commands: Mapping[str, Parser]) -> None:
    corpus, evaluate, words, stress, blame, retrieve = (commands[name] for name in COMMANDS)
    blame.add_argument("example", help="the text whose answer is asked about")
    blame.add_argument("--second", metavar="TEXT", help="its second text, where the rows are pairs")
    for command in (corpus, evaluate, words, stress, blame):
        command.add_argument("file", help=FILE_HELP)
    retrieve.add_argument("file", help="a folder or zip in BEIR's layout, a table of judged pairs, or the queries")
    retrieve.add_argument("corpus", nargs="?", help="with the queries: a table of ids and texts")
    retrieve.add_argument("judgments", nargs="?", help="with the queries: a query's id, a document's id and a grade")
    retrieve.add_argument("--split", help="which file of qrels/ to use (default: test)")
    retrieve.add_argument("--reranker", metavar="MODEL", help="rescores each query's first documents")
    retrieve.add_argument("--rerank", type=int, default=30, metavar="COUNT", help="how many of them (default: 30)")
    retrieve.add_argument("--passage-prompt", help="the documents' prefix, where --prompt is the queries'")
    for name, content in COLLECTION_HELP.items():
        retrieve.add_argument(f"--{name.replace('_', '-')}", metavar="COLUMN", help=f"the column of {content}")
    corpus.add_argument("--column", help="the column or field that holds the sentences")
    for command in (evaluate, words, stress, blame):
        for name, content in (("text", "the text"), ("pair", "a second text"), ("label", "the label")):
            command.add_argument(f"--{name}", metavar="COLUMN", help=f"the column of {content}: its name or number")
        command.add_argument(
            "--labels",
            type=label_mapping,
            metavar="MAPPING",
            help="the table's values to the model's labels, as {1: 'World', 9: None} or 1=World,9=",
        )
    evaluate.add_argument("--by", metavar="COLUMN", help="score each slice of a column, or of 'length'")
    evaluate.add_argument(
        "--prompts", nargs="+", metavar="TEXT", help="a template such as 'a photo of a {}', or one for each class"
    )
    stress.add_argument("--change", action="append", help=CHANGES_HELP)
    stress.add_argument("--seed", type=int, default=0)
    for command in (evaluate, retrieve):
        command.add_argument("--against", metavar="MODEL", help="a second model to compare with")
    for command in (corpus, evaluate, words, stress, blame, retrieve):
        add_options(command, TABLE_OPTIONS)
        if command is not corpus:
            command.set_defaults(truncate=None)  # they cut, where the task allows
        command.add_argument("--sheet", help="a workbook's sheet: its name, or its number from 0")
        command.add_argument("--encoding", help=ENCODING_HELP)
        command.add_argument("--csv", metavar="FILE", help="write the whole table of results")
        command.add_argument("--html", metavar="FILE", help="write a report that works offline")
        command.add_argument("--language", choices=LANGUAGES, default="en", help="of the report and the printed text")


def measured(arguments: argparse.Namespace, study: str, *inputs: Any, models: tuple[str, ...] = (), **own: Any) -> Any:
    """Runs the study, and saves its result. A place where it could not be saved is refused before the work."""
    files = [file for name in ("file", "corpus", "judgments") if (file := getattr(arguments, name, None))]
    for path, kind in ((arguments.csv, "results"), (arguments.html, "report")):
        if path:
            encoder.check_save(path, kind, inputs=files)
    if arguments.csv and arguments.html and resolved(arguments.csv) == resolved(arguments.html):
        raise refuse("same_file", path=arguments.csv)
    model = load_model(arguments)
    for name in filter(vars(arguments).get, models):
        own[name] = encoder.load(getattr(arguments, name), arguments.device, arguments.dtype)
    names = [*TABLE_OPTIONS, "sheet", "encoding", *(["labels"] if "labels" in arguments else [])]
    with progress_bar("") as advance:
        result = getattr(model, study)(*inputs, on_progress=advance, **own, **run_options(arguments, names))
    if arguments.csv:
        result.save_csv(arguments.csv)
    if arguments.html:
        result.write_html(arguments.html, language=arguments.language)
    return result


def show(result: Result, arguments: argparse.Namespace, as_json: Callable[[], dict[str, Any]] | None = None) -> None:
    if not arguments.json:
        return print(result.report(arguments.language))
    print(*result.notes(arguments.language), sep="\n", file=sys.stderr)
    print(json.dumps((as_json or result.to_json)()))


def columns(arguments: argparse.Namespace) -> tuple[str | None, ...]:
    return arguments.text, arguments.pair, arguments.label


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
    report = measured(arguments, "corpus", arguments.file, arguments.column)
    if arguments.json:
        return show(report, arguments)
    print(*report.notes(arguments.language), sep="\n")
    print(say("corpus.size", arguments.language, sentences=report.sentences, tokens=report.tokens))
    print_heads(report.statistics)
    if report.relations:
        print(f"\n{say('syntax.read', arguments.language)}\n{say('cli.relations', arguments.language)}")
    for name, best in report.relations.items():
        accuracy, baseline = (
            "–" if each is None else f"{each:.3f}" for each in (best.held_out, best.held_out_baseline)
        )
        print(f"{name:14} {best.layer:5} {best.head:5} {accuracy:>9} {baseline:>9} {best.count:6}")


def evaluate(arguments: argparse.Namespace) -> None:
    """Score a model on a labelled file, and list its worst errors."""
    own = {"by": arguments.by} | ({"prompts": arguments.prompts} if arguments.prompts else {})
    result = measured(arguments, "evaluate", arguments.file, *columns(arguments), models=("against",), **own)
    show(result, arguments, result.summary)


def words(arguments: argparse.Namespace) -> None:
    """List the words that a classifier leans on, for each label."""
    show(measured(arguments, "words", arguments.file, *columns(arguments)), arguments)


def stress(arguments: argparse.Namespace) -> None:
    """Count the answers that flip under changes that should not matter."""
    inputs = arguments.file, arguments.change, *columns(arguments)
    show(measured(arguments, "stress", *inputs, seed=arguments.seed), arguments)


def blame(arguments: argparse.Namespace) -> None:
    """List the training rows that are most behind one answer."""
    example = arguments.example, arguments.second
    show(measured(arguments, "blame", example, arguments.file, *columns(arguments)), arguments)


def retrieve(arguments: argparse.Namespace) -> None:
    """Score an embedding model's search, and list its worst queries."""
    own = {name: getattr(arguments, name) for name in ("split", "rerank", "passage_prompt", *COLLECTION_HELP)}
    inputs = arguments.file, arguments.corpus, arguments.judgments
    show(measured(arguments, "retrieve", *inputs, models=("against", "reranker"), **own), arguments)


COMMANDS = {function.__name__: function for function in (corpus, evaluate, words, stress, blame, retrieve)}
