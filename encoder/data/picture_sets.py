"""Pictures in a folder for each class, on the disk or in a zip. They are listed here, and decoded when they run."""

import os
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any, cast

from encoder.archives import open_zip
from encoder.data.examples import Columns, Dataset, Example, Preview
from encoder.data.label_rules import listed
from encoder.data.packed import damage_named
from encoder.errors import InputError, quote, refuse
from encoder.inputs.picture_files import PICTURE_ENDINGS, StoredPicture, undecoded
from encoder.limits import LOCAL, Limits

COLUMNS = Columns("picture", None, "folder")
UTF_8_FLAG = 0x800
UNREAD_ENDINGS = (".heic", ".heif")  # listed all the same, so that they are named and not silently missing


def read_pictures(data: Any, limits: Limits = LOCAL, encoding: str | None = None) -> Dataset:
    """A picture's label is the name of the folder that it is in. `encoding` is that of a zip's names."""
    place = Path(os.path.expanduser(data)).absolute() if isinstance(data, str | os.PathLike) else None
    if place is None or not (place.is_dir() or place.suffix.lower() == ".zip"):
        raise refuse("not_picture_set", value=quote(place.name if place else data))
    members = in_folder(place) if place.is_dir() else in_zip(place, limits, encoding)
    if len(names := sorted(members)) > limits.corpus_sentences:
        raise refuse("corpus_size", limit=limits.corpus_sentences)
    if not names:
        raise refuse("not_picture_set", value=quote(place.name))
    folders = [PurePosixPath(name).parent for name in names]
    if len({len(folder.parts) for folder in folders}) > 1 or len(set(folders)) > len({each.name for each in folders}):
        raise refuse("picture_folders", file=quote(place.name), first=quote(names[0]), last=quote(names[-1]))
    examples = [
        Example(index + 1, StoredPicture.at(place, name, members[name]), label=folder.name or None, index=index)
        for index, (name, folder) in enumerate(zip(names, folders, strict=True))
    ]
    classes = {example.index: example.label for example in examples}
    return Dataset(place.name, COLUMNS, examples, others={"folder": classes}, column_names=["picture", "folder"])


def holds_pictures(data: Any, limits: Limits = LOCAL) -> bool:
    """Whether it is a zip or a folder with pictures in it, though perhaps too many or wrongly sorted."""
    try:
        return bool(read_pictures(data, limits))
    except InputError as error:
        return error.key in ("picture_folders", "archive_size", "corpus_size", "zip_names")


def check_headers(dataset: Dataset, limits: Limits) -> None:
    """So that all the files that are no pictures are named at once, and before any has run."""
    refused = []
    for example in dataset.examples:
        try:
            with undecoded(cast(StoredPicture, example.text), limits):
                pass
        except InputError as error:
            refused.append((example.text, error.without_traceback()))
    if refused:
        files = listed([name for name, _ in refused])
        raise refuse("unread_pictures", count=len(refused), files=files, cause=refused[0][1])


def is_picture(name: str) -> bool:
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)
    return name.lower().endswith(PICTURE_ENDINGS + UNREAD_ENDINGS) and not is_hidden


def in_folder(folder: Path) -> dict[str, int]:
    files = (
        Path(root, name).relative_to(folder).as_posix()
        for root, _, names in os.walk(folder, followlinks=True)
        for name in names
    )
    return dict.fromkeys(filter(is_picture, files), 0)


def in_zip(path: Path, limits: Limits, encoding: str | None) -> dict[str, int]:
    """Each picture's place among the entries, by its name."""
    with damage_named(path), open_zip(path, limits) as archive:
        entries = {at: each for at, each in enumerate(archive.infolist()) if is_picture(each.filename)}
    try:
        return {name_of_entry(each, encoding or "utf-8"): at for at, each in entries.items()}
    except UnicodeError:
        raise refuse("zip_names", file=quote(path.name), encoding=encoding or "utf-8") from None
    except (LookupError, TypeError):
        raise refuse("unknown_encoding", encoding=quote(encoding)) from None


def name_of_entry(entry: zipfile.ZipInfo, encoding: str) -> str:
    """Windows writes names in its local encoding without saying which, and `zipfile` then reads them as cp437."""
    name = entry.orig_filename
    is_decoded = entry.flag_bits & UTF_8_FLAG or entry.filename != name  # or it has a second name, in Unicode
    return (entry.filename if is_decoded else name.encode("cp437").decode(encoding)).replace("\\", "/")


def preview_pictures(path: Path, limits: Limits = LOCAL, encoding: str | None = None) -> Preview:
    examples = read_pictures(path, limits, encoding).examples
    shown = [*examples[:3], *examples[3:][-2:]]
    rows = [(each.row, [str(each.text), each.label or ""]) for each in shown]
    return Preview(path.name, ["picture", "folder"], COLUMNS, rows, len(examples))
