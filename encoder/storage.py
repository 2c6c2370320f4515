"""The one way to save: check the target first, replace only our own earlier save, and write whole or not at all."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from encoder.errors import quote, refuse

FilePath = str | os.PathLike[str]
# Inside a folder: a save that is being written, and one that is whole but not yet moved into place.
DRAFT = ".encoder-explorer.draft"
READY = ".encoder-explorer.ready"


@dataclass(frozen=True)
class FileDestination:
    path: FilePath
    kind: str  # what is saved, as the catalogue names it
    is_earlier_save: Callable[[Path], bool]

    def check(self, inputs: Iterable[FilePath] = ()) -> None:
        """Refuses now what `save` would refuse after the work. `inputs` are files that the work reads."""
        with write_errors(self.path):
            target = resolved(self.path)
            check_not_an_input([target], inputs)
            if target.is_dir():
                raise refuse("is_folder", path=self.path)
            if target.exists() and not (target.is_file() and (is_empty(target) or self.is_earlier_save(target))):
                raise refuse(f"occupied.{self.kind}", path=self.path)
            check_writable(target.parent)

    def save(self, content: bytes) -> None:
        with write_errors(self.path), one_save_at_a_time(target := resolved(self.path)):
            self.check()
            # Always the same name, so that the next save clears what a killed one left.
            draft = target.with_name(f".{digest(target.name)}{DRAFT}")
            try:
                draft.unlink(missing_ok=True)
                write_to_disk(draft, content, like=target)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)


@dataclass(frozen=True)
class FolderDestination:
    """Our files in a folder, which may hold the user's too. Neither those nor the folder itself are ever moved."""

    path: FilePath
    kind: str
    is_earlier_save: Callable[[Path], bool]
    names: tuple[str, ...]

    def check(self, inputs: Iterable[FilePath] = ()) -> None:
        with write_errors(self.path):
            folder = resolved(self.path)
            ours = [folder / name for name in self.names]
            check_not_an_input(ours, inputs)
            if folder.exists():
                usable = folder.is_dir() and (set(os.listdir(folder)) <= {DRAFT} or self.is_earlier_save(folder))
                if not usable or any(file.is_dir() for file in ours):
                    raise refuse(f"occupied.{self.kind}", path=self.path)
            check_writable(next(place for place in (folder, *folder.parents) if place.exists()))

    def save(self, files: Mapping[str, bytes]) -> None:
        """Several files cannot be replaced at once, but one rename can mark them all as ready. See `latest_file`."""
        with write_errors(self.path), one_save_at_a_time(folder := resolved(self.path)):
            self.check()
            move_into_place(folder)
            shutil.rmtree(folder / DRAFT, ignore_errors=True)
            is_new = not folder.exists()
            try:
                (folder / DRAFT).mkdir(parents=True)
                for name, content in files.items():
                    write_to_disk(folder / DRAFT / name, content, like=folder / name)
                (folder / DRAFT).rename(folder / READY)
            except BaseException:
                shutil.rmtree(folder / DRAFT, ignore_errors=True)
                if is_new:
                    with suppress(OSError):
                        folder.rmdir()
                raise
            move_into_place(folder)


def latest_file(folder: Path, name: str) -> Path:
    """Where a saved file is. If a save was killed while it moved its files, some are still in the ready folder."""
    waiting = folder / READY / name
    return waiting if os.path.exists(waiting) else folder / name


def move_into_place(folder: Path) -> None:
    if (folder / READY).exists():
        for name in os.listdir(folder / READY):
            (folder / READY / name).replace(folder / name)
        (folder / READY).rmdir()


def write_to_disk(path: Path, content: bytes, like: Path) -> None:
    """A new file, with the permissions of the one that it will replace."""
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # or a full disk might be reported only after the earlier save is gone
    if like.exists():
        shutil.copymode(like, path)


def check_writable(folder: Path) -> None:
    """By trying it, so that a refusal has the system's own reason."""
    tempfile.TemporaryFile(dir=folder).close()


def check_not_an_input(targets: Iterable[Path], inputs: Iterable[FilePath]) -> None:
    existing = [path for path in inputs if os.path.exists(os.path.expanduser(path))]
    for target in targets:
        for path in existing:
            if target.exists() and target.samefile(os.path.expanduser(path)):
                raise refuse("is_input", path=path)


def is_empty(file: Path) -> bool:
    return file.stat().st_size == 0


def resolved(path: FilePath) -> Path:
    if "\0" in os.fspath(path):
        raise refuse("write", path=quote(os.fspath(path)), cause="NUL")
    return Path(os.path.realpath(os.path.expanduser(path)))


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def one_save_at_a_time(target: Path) -> AbstractContextManager[object]:
    """The system frees the lock of a killed process, so whoever holds the lock may delete a leftover draft."""
    from filelock import FileLock  # imported here because it takes a tenth of a second

    # Each account has its own lock file, since it could not open one that another account left in the shared folder.
    account = os.getuid() if hasattr(os, "getuid") else ""  # on Windows the temporary folder is not shared
    name = digest(f"{account} {target}")
    return FileLock(Path(tempfile.gettempdir(), f"encoder-explorer-{name}.lock"))


@contextmanager
def write_errors(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise refuse("write", path=path, cause=error.strerror or error) from error


def is_path(source: FilePath) -> bool:
    """Whether a model's source names a place on this machine, and not on the hub."""
    return not isinstance(source, str) or os.path.exists(source) or source.startswith((".", "/", "~"))


def entries_of(folder: Path) -> list[Path]:
    """A folder's visible entries, with checkpoint-500 before checkpoint-1000. What cannot be listed has none."""

    def by_number(name: str) -> list[int | str]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.lower())]

    try:
        return [folder / name for name in sorted(os.listdir(folder), key=by_number) if not name.startswith(".")]
    except OSError:
        return []


def check_version(found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise refuse("version", found=quote(found), newest=newest)
