"""A test collection for retrieval: queries, a corpus, and judgments of which documents answer which query."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from encoder.archives import open_zip
from encoder.data.examples import Example, Preview, cell_of, counted, preview, read_dataset, text_of
from encoder.data.label_rules import as_number, spelt
from encoder.data.opening import FILE_ENDINGS, open_table
from encoder.data.packed import check_size, damage_named
from encoder.data.table import TEXT_COLUMNS, Column, Table, is_blank
from encoder.errors import quote, refuse
from encoder.limits import LOCAL, Limits

ID_COLUMNS = ("_id", "id", "qid", "query_id", "query-id", "docid", "doc_id", "pid", "corpus-id", "docno")
BODY_COLUMNS = (*TEXT_COLUMNS, "query", "question", "passage", "contents", "document", "body")
JUDGMENT_COLUMNS = (
    ("query-id", "query_id", "qid", "query"),
    ("corpus-id", "corpus_id", "doc_id", "docid", "document_id", "pid", "docno", "document"),
    ("score", "relevance", "grade", "label", "rel"),
)
Judgments = dict[str, dict[str, float]]  # each query's grades, by the document's id


@dataclass(frozen=True)
class Collection:
    """An example's label is its id."""

    name: str
    queries: list[Example]  # those that have judgments
    documents: list[Example]
    judgments: Judgments
    unjudged: int = 0  # queries that were left out
    empty: int = 0  # queries and documents that have no text
    absent: int = 0  # judgments that call a document relevant which the corpus lacks
    part: str | None = None  # the split, or the sheet


@dataclass(frozen=True)
class Reading:
    limits: Limits = LOCAL
    sheet: Column | None = None
    encoding: str | None = None

    def table(self, data: Any, wanted: Sequence[Column] = ()) -> Table:
        is_workbook = is_path(data) and str(data).lower().endswith(".xlsx")
        return open_table(data, wanted, self.limits, self.sheet if is_workbook else None, self.encoding)


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_collection(data: Any) -> bool:
    """Whether it is a folder or a zip, and so no single table."""
    return is_path(data) and (os.path.isdir(os.path.expanduser(data)) or str(data).lower().endswith(".zip"))


def read_collection(data: Any, corpus: Any, judgments: Any, split: str | None, reading: Reading) -> Collection:
    """From a folder or a zip in BEIR's layout, from three parts, or from one table of queries and passages."""
    if (corpus is None) != (judgments is None):
        raise refuse("collection_parts")
    if corpus is None and is_collection(data):
        with unpacked(Path(os.path.expanduser(data)), split, reading.limits) as (name, files):
            queries, documents, judged = files
            return replace(from_parts(queries, documents, judged, reading), name=name, part=judged.stem)
    if split is not None:
        raise refuse("no_splits")
    return from_pairs(data, reading) if corpus is None else from_parts(data, corpus, judgments, reading)


def preview_collection(path: Path, encoding: str | None = None, limits: Limits = LOCAL) -> Preview:
    """Of its queries."""
    with unpacked(path, None, limits) as (name, (queries, _, _)):
        return replace(preview(queries, encoding=encoding, limits=limits), name=name)


@contextmanager
def unpacked(path: Path, split: str | None, limits: Limits) -> Iterator[tuple[str, list[Path]]]:
    """Its name, and the files of its queries, its corpus and its judgments."""
    name = path.resolve().name
    if path.is_dir():
        listed = [file.relative_to(path).as_posix() for file in (*path.glob("*"), *path.glob("*/*"))]
        yield name, [path / each for each in chosen_files(name, listed, split)]
        return
    with TemporaryDirectory() as folder:
        with damage_named(path), open_zip(path, limits) as archive:
            members = [archive.getinfo(each) for each in chosen_files(name, archive.namelist(), split)]
            check_size(name, sum(each.file_size for each in members), limits)
            files = [Path(archive.extract(each, folder)) for each in members]
        yield name, files


def chosen_files(name: str, listed: Iterable[str], split: str | None) -> list[str]:
    files = {each: PurePosixPath(each.lower()) for each in sorted(listed)}
    files = {each: file for each, file in files.items() if file.suffix in FILE_ENDINGS and file.name[0] != "."}
    queries, corpus = ([each for each, file in files.items() if file.stem == stem] for stem in ("queries", "corpus"))
    splits = {file.stem: each for each, file in files.items() if "qrels" in (file.parent.name, file.stem)}
    if len(queries) != 1 or len(corpus) != 1 or not splits:
        raise refuse("not_collection", file=quote(name))
    wanted = (next(iter(splits)) if len(splits) == 1 else "test") if split is None else str(split).lower()
    if wanted not in splits:
        raise refuse("choice", name="split", value=quote(wanted), choices=", ".join(splits))
    return [*queries, *corpus, splits[wanted]]


def from_parts(queries: Any, corpus: Any, judgments: Any, reading: Reading) -> Collection:
    asked, documents = (texts_by_id(each, reading) for each in (queries, corpus))
    grades = grades_of(judgments, reading)
    name = ", ".join(Path(each).name for each in (queries, corpus, judgments) if is_path(each)) or "collection"
    return joined(name, asked, documents, grades)


def from_pairs(data: Any, reading: Reading) -> Collection:
    """Every passage of the table is a document for every query. Without a label, a row says that it is relevant."""
    dataset = read_dataset(data, None, None, None, reading.limits, reading.sheet, reading.encoding)
    if dataset.columns.pair is None:
        raise refuse("not_collection", file=quote(dataset.name))
    queries: dict[str, Example] = {}
    documents: dict[str, Example] = {}
    grades: Judgments = {}
    is_graded = dataset.columns.label is not None and not str(dataset.columns.label).lower().startswith("answer")
    for each in dataset.examples:
        query = queries.setdefault(each.text, Example(each.row, each.text, label=str(each.row)))
        document = documents.setdefault(each.pair or "", Example(each.row, each.pair or "", label=str(each.row)))
        if not is_graded or each.label is not None:
            grades.setdefault(query.label, {})[document.label] = grade_in(each.label, each.row) if is_graded else 1
    found = joined(dataset.name, list(queries.values()), list(documents.values()), grades)
    return replace(found, empty=dataset.empty, part=dataset.sheet)


def joined(name: str, queries: list[Example], documents: list[Example], grades: Judgments) -> Collection:
    judged = [each for each in queries if each.text and each.label in grades]
    filled = [each for each in documents if each.text]
    ids = {each.label for each in filled}
    relevant = [document for each in judged for document, grade in grades[each.label].items() if grade > 0]
    absent = sum(document not in ids for document in relevant)
    if absent == len(relevant):
        raise refuse("ids_differ", file=quote(name))
    empty = sum(not each.text for each in (*queries, *documents))
    unjudged = sum(bool(each.text) for each in queries) - len(judged)
    return Collection(
        name, judged, filled, {each.label: grades[each.label] for each in judged}, unjudged, empty, absent
    )


def texts_by_id(data: Any, reading: Reading) -> list[Example]:
    """As in BEIR, a title goes before its text."""
    if isinstance(data, Mapping):
        data = [{"id": key, **(each if isinstance(each, Mapping) else {"text": each})} for key, each in data.items()]
    table = reading.table(data)
    id_column, body = table.find(*ID_COLUMNS), table.find(*BODY_COLUMNS)
    if is_path(data) and len(table.columns) == 2 and id_column is None and body is None:  # MS MARCO's has no header
        table = reading.table(data, [0, 1])
        id_column, body = table.columns
    id_column, body = id_column or table.require("id"), body or table.require("text")
    title = table.find("title")
    examples: dict[str, Example] = {}
    for index, row, record in counted(table, reading.limits):
        id_ = cell_of(record, id_column, row)
        if id_ is None or spelt(id_) in examples:
            raise refuse("id_twice", file=quote(table.name), row=row, id=quote(id_ or ""))
        heading = record.get(title or "")
        text = f"{'' if is_blank(heading) else heading} {text_of(cell_of(record, body, row), row)}".strip()
        examples[spelt(id_)] = Example(row, text, label=spelt(id_), index=index)
    return list(examples.values())


def grades_of(data: Any, reading: Reading) -> Judgments:
    grades: Judgments = {}
    for row, cells in judgment_rows(data, reading):
        if len(cells) == 4:  # TREC's second column is unused
            cells = [cells[0], *cells[2:]]
        if len(cells) not in (2, 3):
            raise refuse("not_judgment", row=row, value=quote(cells))
        grades.setdefault(spelt(cells[0]), {})[spelt(cells[1])] = grade_in(cells[2], row) if cells[2:] else 1
    return grades


def judgment_rows(data: Any, reading: Reading) -> Iterator[tuple[int, Sequence[Any]]]:
    if isinstance(data, Mapping) and all(isinstance(each, Mapping) for each in data.values()):
        data = [(query, *judged) for query, grades in data.items() for judged in grades.items()]
    if isinstance(data, Iterable) and not (is_path(data) or hasattr(data, "columns") or hasattr(data, "features")):
        data = list(islice(data, reading.limits.corpus_sentences + 1))
        if all(isinstance(each, list | tuple) for each in data):
            data = [dict(enumerate(each)) for each in data]
    table = reading.table(data, [name for names in JUDGMENT_COLUMNS for name in names])
    named = [table.find(*names) for names in JUDGMENT_COLUMNS]
    if is_path(data) and None in named[:2]:
        table = reading.table(data, [0])
    # There may be many judgments for each document.
    for _, row, record in counted(
        table, replace(reading.limits, corpus_sentences=10 * reading.limits.corpus_sentences)
    ):
        cells = list(record.values()) if None in named[:2] else [cell_of(record, each, row) for each in named if each]
        yield row, str(cells[0]).split() if len(cells) == 1 else cells


def grade_in(cell: Any, row: int) -> float:
    if not math.isfinite(grade := as_number(cell)):
        raise refuse("label_not_number", row=row, value=quote(cell))
    return grade
