"""The one way to open a zip. A small zip can stand for gigabytes, so its list of entries is judged first."""

import zipfile
from pathlib import Path
from typing import IO, Any

from encoder.errors import quote, refuse
from encoder.limits import MB, Limits

METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}  # Python unpacks the others whole, however little is asked for
ENCRYPTED_FLAG = 0x1
ENTRY_SIGNATURE = b"PK\x01\x02"  # each entry of the list starts with it
ENTRY_BYTES = 200  # an entry's mean size in the list, with its name, at the limit on entries
SEARCHED_TAIL = 2**17  # `zipfile` looks for the list's place within this many bytes of the end


def open_zip(source: Path | IO[bytes], limits: Limits, most_bytes: int | None = None) -> zipfile.ZipFile:
    """Open a zip for reading, or refuse it before anything is unpacked.

    Its members may declare `most_bytes` together, or else `limits.archive_bytes`, and none is unpacked past the size
    that it declares. A damaged file raises what `zipfile` raises, as the caller knows what it should have been.
    """
    name = quote(Path(str(source if isinstance(source, Path) else getattr(source, "name", "zip"))).name)
    most_bytes = limits.archive_bytes if most_bytes is None else most_bytes
    if isinstance(source, Path):
        with source.open("rb") as file:
            entries = _entries(file, name, limits)
    else:
        entries = _entries(source, name, limits)
    if any(entry.compress_type not in METHODS for entry in entries):
        raise refuse("zip_method", file=name)
    if any(entry.flag_bits & ENCRYPTED_FLAG for entry in entries):
        raise refuse("zip_password", file=name)
    if sum(entry.file_size for entry in entries) > most_bytes:
        raise refuse("archive_size", file=name, limit=most_bytes // MB)
    return _Archive(source)


def _entries(file: IO[bytes], name: str, limits: Limits) -> list[zipfile.ZipInfo]:
    with zipfile.ZipFile(_CountedFile(file, name, limits.archive_entries)) as archive:
        return archive.infolist()


class _CountedFile:
    """`zipfile` reads the whole list and then parses it, whatever count the zip declares. This counts in between."""

    def __init__(self, file: IO[bytes], name: str, most_entries: int) -> None:
        self.file, self.shown_name, self.most_entries = file, name, most_entries
        self.seek, self.tell = file.seek, file.tell

    def read(self, size: int = -1) -> bytes:
        if size <= SEARCHED_TAIL + ENTRY_BYTES * self.most_entries:
            content = self.file.read(size)
            if content.count(ENTRY_SIGNATURE) <= self.most_entries:
                return content
        raise refuse("zip_entries", file=self.shown_name, limit=self.most_entries)


class _Archive(zipfile.ZipFile):
    def open(self, name: str | zipfile.ZipInfo, *arguments: Any, **keywords: Any) -> IO[bytes]:
        """A member's `read()` unpacks `MAX_N` bytes, a gigabyte, before it looks at the declared size."""
        entry = name if isinstance(name, zipfile.ZipInfo) else self.getinfo(name)
        member: Any = super().open(entry, *arguments, **keywords)
        member.MAX_N = min(member.MAX_N, entry.file_size + 1)
        return member
